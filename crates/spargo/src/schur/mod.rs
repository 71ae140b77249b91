//! The Schur complement `S = A₂₂ − A₂₁ A₁₁⁻¹ A₁₂` of a sparse matrix, on any unknowns that are kept.
//!
//! Those are the *border*, and the others the *interior*. Only `A₁₁` must be regular, so `S` may be singular or indefinite.
//!
//! ```
//! use spargo::{Dense, Vector, dense, gallery, schur};
//!
//! let a = gallery::matrix::<f64>("plane-10")?;
//! let b = Dense::from(Vector::from(vec![0.01; 100]));
//! let mut complement = schur::Complement::new(&a, &[0, 9, 90, 99], &schur::Options::default())?;
//!
//! let mut corners = complement.condense(&b)?;
//! let s = complement.matrix()?.to(a.device())?;
//! dense::Factor::new(s, dense::Triangle::Lower)?.solve_in_place(&mut corners)?;
//! let x = complement.expand(&corners, Some(&b))?;
//! assert!(x.values().to_vec()?.iter().all(|x| (x - 1.0).abs() < 1e-10));
//! # Ok::<(), spargo::Error>(())
//! ```
//!
//! `S` is the last front of a multifrontal factorization that stops before the border. LDLᵀ and LU first factor `A₁₁` alone, to find their
//! pivots. They tolerate a growth that only refinement makes up for, so their `S` is tested, and if it fails is found by refined solves.

mod interior;
mod options;
mod split;

use std::fmt;

pub use self::options::Options;
pub(crate) use self::split::Split;
use self::{interior::Interior, split::Part};
pub use crate::ordering::Ordering;
use crate::{
    Batch, Bsr, Dense, Device, Error, Layout, Matrix, Method, Placement, Result, Scalar, Vector, cholesky,
    dense::{self, View},
    device::placement::{Work, on_best_device},
    error::require,
    ldl::Symmetry,
    matrix::{Columns, Residuals, selection::take, symmetry},
    names::counted,
};

/// So many columns of `S` are found by one solve. With no more than that, it is sooner done than a second factorization.
const SOLVED_AT_ONCE: usize = 32;

/// Nothing refines `S`, so by default one triangle stands for the other only if they differ by no more than so many ε, as assembly leaves them.
const ASYMMETRY_ROUNDINGS: f64 = 64.0;

/// A Schur complement, with the factor that condenses right-hand sides and expands solutions.
pub struct Complement<T: Scalar> {
    options: Options,
    split: Split,
    border: Part,
    /// The last matrix, which is sparse and has both triangles, and its symmetry unless LU was asked for.
    a: Matrix<'static, T>,
    symmetry: Option<Symmetry>,
    interior: Option<Interior<T>>,
    /// There is none after a failure.
    s: Option<Dense<'static, T>>,
    is_by_solves: bool,
    note: Option<String>,
}

impl<T: Scalar> Complement<T> {
    /// Eliminates all unknowns of a square matrix but those to `keep`, whose order is that of the complement's rows and columns.
    ///
    /// If `A₁₁` is singular to working precision, this is [`Error::SingularInterior`]. If Cholesky was asked for, it is that one's error.
    pub fn new(a: &Bsr<T>, keep: &[u32], options: &Options) -> Result<Self> {
        let (n, columns) = a.shape();
        require!(n == columns, "a Schur complement needs a square matrix, not {n} × {columns}");
        options.check()?;
        let split = Split::new(keep, n)?;
        let (a, symmetry) = completed(a, options.method)?;
        let candidate = options.device.candidate().filter(|_| a.device().gpu().is_none());
        let weighs_gpu = candidate.is_some() && Device::cuda_count().is_ok();
        let analysis = weighs_gpu
            .then(|| cholesky::Analysis::bordered(a.pattern(), &split, &options.symbolic))
            .transpose()?;

        let on = |device: &Device| {
            let mut complement = Self {
                options: options.clone(),
                split: Split::new(keep, n)?,
                border: Part::new(keep, n, device)?,
                a: a.to(device)?.into(),
                symmetry,
                interior: None,
                s: None,
                is_by_solves: false,
                note: None,
            };
            // One that does not fit is refused before the work.
            drop(Vector::<T>::for_overwrite(keep.len().pow(2), device)?);
            complement.factor_anew(analysis.as_ref())?;
            complement.find_matrix().map(|()| complement)
        };
        let (complement, note) = match (&options.device, &analysis) {
            (Placement::On(device), _) => (on(device), None),
            (_, Some(analysis)) => {
                let gains = Work::factorization(analysis.factor_flops()).gains_from_gpu();
                on_best_device(candidate.filter(|_| gains), on)
            }
            _ => (on(a.device()), None),
        };
        Ok(Self { note, ..complement? })
    }

    /// Takes a matrix that has the entries of the first, or fewer, on any device. After a failure, all else fails too until this succeeds.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        self.s = None;
        let (a, symmetry) = completed(a, self.options.method)?;
        let Matrix::Sparse(own) = &mut self.a else { unreachable!("the matrix is sparse") };
        let conformed = if a.pattern() == own.pattern() { a } else { a.on_pattern(own.pattern())? };
        own.values_mut().copy_from(conformed.values())?;

        let is_alike = std::mem::replace(&mut self.symmetry, symmetry) == symmetry;
        match self.interior.as_mut().filter(|_| is_alike).map(|interior| interior.refactor(own, &self.split))
        {
            Some(Err(Error::NotPositiveDefinite { .. })) if self.options.chooses_method() => {
                self.factor_by_pivoting()?
            }
            Some(outcome) => outcome?,
            None => self.factor_anew(None)?,
        }
        self.find_matrix()
    }

    fn sparse(&self) -> &Bsr<'static, T> {
        let Matrix::Sparse(a) = &self.a else { unreachable!("the matrix is sparse") };
        a
    }

    /// Chooses the method, and factors. An `analysis` for Cholesky may have been made already.
    fn factor_anew(&mut self, analysis: Option<&cholesky::Analysis>) -> Result<()> {
        self.interior = None;
        let (a, chooses) = (self.sparse(), self.options.chooses_method());
        let is_promising = || {
            Ok::<_, Error>(
                a.looks_definite()? || self.split.interior_of(a.pattern())?.of(a)?.looks_definite()?,
            )
        };
        if self.options.method != Method::Cholesky
            && !(chooses && self.symmetry == Some(Symmetry::Hermitian) && is_promising()?)
        {
            return self.factor_by_pivoting();
        }
        let new = || cholesky::Analysis::bordered(a.pattern(), &self.split, &self.options.symbolic);
        match Interior::by_cholesky(a, &analysis.cloned().map_or_else(new, Ok)?) {
            Err(Error::NotPositiveDefinite { .. }) if chooses => self.factor_by_pivoting(),
            outcome => outcome.map(|interior| self.interior = Some(interior)),
        }
    }

    fn factor_by_pivoting(&mut self) -> Result<()> {
        self.interior = None;
        self.interior =
            Some(Interior::by_pivoting(self.sparse(), &self.split, self.symmetry, &self.options)?);
        Ok(())
    }

    fn find_matrix(&mut self) -> Result<()> {
        let (size, interior) =
            (self.split.border.len(), self.interior.as_mut().ok_or_else(Error::no_values)?);
        let is_stable = interior.method() == Method::Cholesky;
        let by_fronts = size > if is_stable { 0 } else { SOLVED_AT_ONCE };
        let mut s = by_fronts.then(|| interior.complement(&self.a, &self.split)).transpose()?;
        if let Some(found) = &s
            && !is_stable
            && !self.is_accurate(found)?
        {
            s = None;
        }
        self.is_by_solves = s.is_none();
        let s = s.map_or_else(|| self.by_solves(), Ok)?;
        Batch::from(s.view()).check_finite("the Schur complement")?;
        self.s = Some(s);
        Ok(())
    }

    /// Whether `S z` has two thirds of its digits, for a random `z`. If `x` expands `z`, that product is the border's part of `A x`.
    fn is_accurate(&mut self, s: &Dense<T>) -> Result<bool> {
        let size = s.shape().0;
        let z = Vector::noise(size, 0, s.device())?;
        let x = self.expanded(&z, None, 1)?;
        let of_whole = self.residuals(&x, None, 1)?;
        let mut of_border = Residuals::new(Columns::single(size), s.device())?;
        of_border.compute(&s.view().into(), &z, None)?;

        let (expected, magnitudes) = (of_whole.values.to_vec()?, of_whole.magnitudes.to_vec()?);
        let (found, own_magnitudes) = (of_border.values.to_vec()?, of_border.magnitudes.to_vec()?);
        Ok(self.split.border.iter().enumerate().all(|(k, &row)| {
            let allowed = T::EPSILON.powf(2.0 / 3.0) * (magnitudes[row as usize] + own_magnitudes[k]);
            allowed.is_finite() && (found[k] - expected[row as usize]).widen().norm() <= allowed
        }))
    }

    /// Each column of `S` is the border's residual for the expansion of a negated unit vector.
    fn by_solves(&mut self) -> Result<Dense<'static, T>> {
        let (size, device) = (self.split.border.len(), self.device().clone());
        let mut s = Vector::for_overwrite(size * size, &device)?;
        for first in (0..size).step_by(SOLVED_AT_ONCE) {
            let (width, fraction) = (SOLVED_AT_ONCE.min(size - first), first as f64 / size as f64);
            self.options.symbolic.progress.report(
                "Schur complement",
                fraction,
                format_args!("column {first}"),
            )?;
            let mut units = vec![T::default(); size * width];
            (0..width).for_each(|k| units[k * size + first + k] = -T::ONE);
            let x = self.expanded(&Vector::from(units).moved_to(&device)?, None, width)?;
            let columns = take(&self.residuals(&x, None, width)?.values, &self.border.list, width)?;
            s.slice_mut(first * size..(first + width) * size)?.copy_from(&columns)?;
        }
        match self.symmetry {
            Some(symmetry) => dense::of_triangles([View::by_columns(&s, size, size); 2], Some(symmetry)),
            None => Dense::new((size, size), Layout::ColumnMajor, s),
        }
    }

    /// `S`, whole and by columns, on the [`device`](Self::device). It has the symmetry of `A` exactly, unless LU was asked for.
    pub fn matrix(&self) -> Result<&Dense<'static, T>> {
        self.s.as_ref().ok_or_else(Error::no_values)
    }

    /// Where the work runs.
    pub fn device(&self) -> &Device {
        self.a.device()
    }

    /// Why [`Placement::Auto`] has not taken a GPU that it might have.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    /// The factorization of `A₁₁`.
    pub fn method(&self) -> Result<Method> {
        self.matrix().and(self.interior.as_ref().map(Interior::method).ok_or_else(Error::no_values))
    }

    /// Whether `S` was found by a solve for each of its columns, because they are few or the fronts were not accurate enough.
    pub fn is_by_solves(&self) -> bool {
        self.is_by_solves
    }

    /// `b₂ − A₂₁ A₁₁⁻¹ b₁` for each column of `b`: the right-hand side of the system with `S`. It is on the device of `b`, which may be any.
    pub fn condense(&mut self, b: &Dense<T>) -> Result<Dense<'static, T>> {
        let (packed, width) = (self.packed(b, self.split.len(), "the right-hand side")?, b.shape().1);
        let x = self.solve_interior(&packed, width)?;
        let condensed = take(&self.residuals(&x, Some(&packed), width)?.values, &self.border.list, width)?;
        unpacked(condensed, (self.split.border.len(), width), b.device(), "the condensed right-hand side")
    }

    /// The solution of `A x = b`, given its part `x₂` in the kept unknowns: `x₁ = A₁₁⁻¹ (b₁ − A₁₂ x₂)`. Without `b`, that is zero.
    /// It is on the device of `x₂`, which may be any.
    pub fn expand(&mut self, kept: &Dense<T>, b: Option<&Dense<T>>) -> Result<Dense<'static, T>> {
        let (n, width) = (self.split.len(), kept.shape().1);
        let b_width = b.map_or(width, |b| b.shape().1);
        require!(
            b_width == width,
            "the right-hand side has {}, but the kept solution {width}",
            counted(b_width, "column")
        );
        let packed = self.packed(kept, self.split.border.len(), "the kept solution")?;
        let b = b.map(|b| self.packed(b, n, "the right-hand side")).transpose()?;
        unpacked(self.expanded(&packed, b.as_ref(), width)?, (n, width), kept.device(), "the solution")
    }

    /// A checked copy of a caller's columns, one after another on the device.
    fn packed(&self, given: &Dense<T>, rows: usize, operand: &'static str) -> Result<Vector<'static, T>> {
        self.matrix()?;
        require!(
            given.shape().0 == rows,
            "{operand} has {}, but needs {rows}",
            counted(given.shape().0, "row")
        );
        let given = Batch::from(given.view());
        given.check_finite(operand)?;
        Columns { matrices: 1, width: given.shape().1, rows }.pack(&given, self.device())?.to(self.device())
    }

    fn expanded(
        &mut self,
        kept: &Vector<T>,
        b: Option<&Vector<T>>,
        width: usize,
    ) -> Result<Vector<'static, T>> {
        let mut x = take(kept, &self.border.positions, width)?;
        let residuals = self.residuals(&x, b, width)?;
        let correction = self.solve_interior(&residuals.values, width)?;
        residuals.columns.add(&mut x, &correction, &vec![true; width]).map(|()| x)
    }

    fn solve_interior(&mut self, b: &Vector<T>, width: usize) -> Result<Vector<'static, T>> {
        self.interior.as_mut().ok_or_else(Error::no_values)?.solve(b, width, &self.split)
    }

    /// `b − A x`.
    fn residuals(&self, x: &Vector<T>, b: Option<&Vector<T>>, width: usize) -> Result<Residuals<T>> {
        let mut residuals =
            Residuals::new(Columns { matrices: 1, width, rows: self.split.len() }, self.device())?;
        residuals.compute(&self.a, x, b).map(|_| residuals)
    }
}

/// A finite matrix with both triangles, and the symmetry that the method may use.
fn completed<'a, T: Scalar>(a: &'a Bsr<T>, method: Method) -> Result<(Bsr<'a, T>, Option<Symmetry>)> {
    a.check_finite()?;
    if method == Method::Lu {
        return Ok((a.view(), None));
    }
    let is_named = matches!(method, Method::Cholesky | Method::Ldl);
    let tolerance = if is_named { symmetry::rounding::<T>() } else { ASYMMETRY_ROUNDINGS * T::EPSILON };
    let symmetry_of = |a: &Bsr<T>| Ok::<_, Error>(a.symmetry(tolerance)?.map(|found| found.0));
    let found = symmetry_of(a)?;
    if found.is_some() || !is_named {
        return Ok((a.view(), found));
    }
    let whole = if a.is_triangular()? { a.mirrored()?.to(a.device())? } else { a.view() };
    match symmetry_of(&whole)? {
        None => Err(symmetry::asymmetry_of(&whole, Symmetry::Hermitian, tolerance)?),
        found => Ok((whole, found)),
    }
}

/// A result for the caller, which must be finite.
fn unpacked<T: Scalar>(
    values: Vector<'static, T>,
    shape: (usize, usize),
    device: &Device,
    operand: &'static str,
) -> Result<Dense<'static, T>> {
    let result = Dense::new(shape, Layout::ColumnMajor, values.moved_to(device)?)?;
    Batch::from(result.view()).check_finite(operand).map(|()| result)
}

impl<T: Scalar> fmt::Debug for Complement<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Complement<{}>({} of {:?})", T::NAME, self.split.border.len(), self.sparse().pattern())
    }
}
