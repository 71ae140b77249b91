//! Stopping a factorization before a *border* of unknowns. They are the columns of a root whose front is assembled but not eliminated,
//! so its panel ends up with their Schur complement.

use super::Supernodes;
use crate::{
    Dense, Result, Scalar, Vector,
    dense::{self, Region, View},
    matrix::symmetry::Symmetry,
    scalar::is_single,
};

impl Supernodes {
    fn border_panel<'a, T: Scalar>(&self, panels: &'a Vector<T>) -> Result<(Vector<'a, T>, usize)> {
        let s = self.border.expect("the analysis was made with a border");
        Ok((panels.slice(self.panel(s))?, self.height(s)))
    }

    /// The Schur complement, whole and by columns, on the device of the panels.
    ///
    /// Those are the two triangles of square fronts. With a symmetry, they are the one triangle twice.
    pub fn schur_complement<T: Scalar>(
        &self,
        panels: [&Vector<T>; 2],
        symmetry: Option<Symmetry>,
    ) -> Result<Dense<'static, T>> {
        let ((lower, size), (upper, _)) = (self.border_panel(panels[0])?, self.border_panel(panels[1])?);
        dense::of_triangles([&lower, &upper].map(|panel| View::by_columns(panel, size, size)), symmetry)
    }

    /// Gives the border of a Cholesky factor huge pivots, which hold its unknowns at zero. A solve is then one with the interior alone.
    pub fn fix_border<T: Scalar>(&self, mut panels: Vector<T>) -> Result<()> {
        let Some(s) = self.border else { return Ok(()) };
        let (mut panel, size) = (panels.slice_mut(self.panel(s))?, self.height(s));
        panel.fill_bytes(0)?;
        // A solve divides by it twice, which underflows.
        let huge = 2f64.powi(if is_single::<T>() { 120 } else { 1000 });
        let huge = Vector::from(vec![T::narrow(huge.into()); size]).moved_to(panel.device())?;
        // SAFETY: the panel is borrowed mutably.
        unsafe {
            View::by_columns(&panel, size, size)
                .diagonal()
                .copy_from(View::by_columns(&huge, size, 1), Region::All)
        }
    }
}
