//! Iterative refinement: `X += A⁻¹ (B − A X)`, a fixed number of times.

use rayon::prelude::*;

use super::{Analysis, cuda, engine::Engine};
use crate::{
    Device, Result, Scalar, Vector,
    dense::{Region, View},
    multifrontal::{
        Substitutions,
        entries::{Entry, Lines},
    },
};

pub(super) struct Refinement<T> {
    steps: usize,
    /// The rows of the whole matrix, as [`Lines`].
    pub offsets: Vector<'static, u32>,
    pub entries: Vector<'static, u64>,
    /// What was factored.
    pub values: Vector<'static, T>,
    pub shift: f64,
    /// For the right-hand sides and the residuals.
    scratch: Vector<'static, T>,
}

impl<T: Scalar> Refinement<T> {
    pub fn new(analysis: &Analysis, steps: usize, device: &Device) -> Result<Self> {
        let pattern = analysis.pattern();
        let Lines { offsets, entries } =
            Lines::new(pattern, analysis.stored_triangle(), |i, j| Some((i as u32, j as u32)))?;
        Ok(Self {
            steps,
            offsets: Vector::from(offsets).to(device)?,
            entries: Vector::from(bytemuck::cast_slice(&entries)).to(device)?,
            values: Vector::for_overwrite(pattern.nnz(), device)?,
            shift: 0.0,
            scratch: Vector::for_overwrite(2 * pattern.shape().0, device)?,
        })
    }

    /// # Safety
    /// As for [`Engine::solve`].
    pub unsafe fn solve(&mut self, engine: &mut dyn Engine<T>, x: View<T>) -> Result<()> {
        let (n, width) = (x.rows(), x.columns());
        if self.scratch.len() < 2 * n * width {
            self.scratch = Vector::for_overwrite(2 * n * width, self.values.device())?;
        }
        let both = View::by_columns(&self.scratch, n, 2 * width);
        let (b, r) = (both.part(0..n, 0..width), both.part(0..n, width..2 * width));
        // SAFETY: by the contract, and the scratch is ours.
        unsafe {
            b.copy_from(x, Region::All)?;
            engine.solve(x, Substitutions::Both)?;
            (0..self.steps).try_for_each(|_| match self.values.device().gpu() {
                Some(gpu) => cuda::refine(gpu, self, [x, b, r], || engine.solve(r, Substitutions::Both)),
                None => self.step_on_host([x, b, r], || engine.solve(r, Substitutions::Both)),
            })
        }
    }

    /// # Safety
    /// The views are equally shaped and on the host, and `x` and `r` may be written.
    unsafe fn step_on_host(&self, [x, b, r]: [View<T>; 3], solve: impl FnOnce() -> Result<()>) -> Result<()> {
        let (offsets, values) = (self.offsets.as_slice()?, self.values.as_slice()?);
        let (entries, shift) =
            (bytemuck::cast_slice::<_, Entry>(self.entries.as_slice()?), T::narrow(self.shift.into()));
        let places = || {
            (0..x.rows())
                .into_par_iter()
                .with_min_len(1 << 10)
                .flat_map_iter(|i| (0..x.columns()).map(move |c| (i, c)))
        };
        // SAFETY: by the contract, and each place is written by one thread.
        places().for_each(|(i, c)| unsafe {
            let row = &entries[offsets[i] as usize..offsets[i + 1] as usize];
            let start = *b.at(0, i, c) - shift * *x.at(0, i, c);
            *r.at(0, i, c) =
                row.iter().fold(start, |rest, entry| rest - entry.value(values) * *x.at(0, entry.index(), c));
        });
        solve()?;
        // SAFETY: as above.
        places().for_each(|(i, c)| unsafe { *x.at(0, i, c) += *r.at(0, i, c) });
        Ok(())
    }
}
