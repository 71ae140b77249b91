//! The public factor, which keeps its matrix so that it can refine its solves.

use std::fmt;

use super::{
    Analysis, Decomposition, Inertia, Options, Parts, Planner, Selected, Summary, Symmetry, whole::Spreading,
};
use crate::{
    Bsr, Dense, Device, Error, Pattern, Result, Scalar, Solution, Vector, device::host, error::require,
    krylov, matrix::selection::Selection, multifrontal::Inverted, solve::Refiner,
};

/// The LDLᵀ factor of a matrix, on one device.
///
/// It owns its plan, and replaces that when pivots fail. So the same *sequence* of matrices gives the same bits.
pub struct Factor<T: Scalar> {
    spreading: Spreading,
    declared: Option<Symmetry>,
    /// `A + diag(shift)`, with both triangles.
    whole: Bsr<'static, T>,
    shift: Option<Vector<'static, f64>>,
    planner: Planner,
    index_base: usize,
    /// It comes with the first matrix, since a plan depends on the values.
    refiner: Option<Refiner<T>>,
    has_values: bool,
    /// The caller's pattern within the whole one, once a selected inverse has needed it.
    given: Option<Selection>,
}

impl<T: Scalar> Factor<T> {
    /// Plans for a matrix and factors it, on its device. It may hold its lower triangle, its upper or both.
    ///
    /// For a dense matrix, see [`Dense::to_full_csr`].
    pub fn new(a: &Bsr<T>, options: &Options) -> Result<Self> {
        let mut factor = Self::for_pattern(a.pattern(), options, a.device())?;
        factor.refactor(a).map(|()| factor)
    }

    /// A factor on a device that has no plan and no values until a [`refactor`](Self::refactor).
    pub fn for_pattern(pattern: &Pattern, options: &Options, device: &Device) -> Result<Self> {
        options.check(pattern.fetched()?)?;
        Self::empty(&Spreading::new(pattern, options.layout)?, options, device)
    }

    /// The same, with an order of elimination to start from.
    pub fn from_analysis(analysis: &Analysis, device: &Device) -> Result<Self> {
        let mut factor = Self::empty(&analysis.spreading, &analysis.options, device)?;
        factor.planner.known = Some(analysis.symbolic.clone());
        Ok(factor)
    }

    fn empty(spreading: &Spreading, options: &Options, device: &Device) -> Result<Self> {
        let spreading = spreading.to(device)?;
        Ok(Self {
            whole: Bsr::new(spreading.whole.clone(), Vector::for_overwrite(spreading.whole.nnz(), device)?)?,
            spreading,
            declared: options.symmetry,
            shift: None,
            planner: Planner { options: options.symbolic.clone(), signs: options.signs.clone(), known: None },
            index_base: options.index_base,
            refiner: None,
            has_values: false,
            given: None,
        })
    }

    /// Factors a matrix of the same pattern, with the last shift that was given. Absent entries count as zeros, and the matrix may be
    /// on any device. After a failure, all else fails too until a refactor succeeds.
    ///
    /// The plan is kept while its pivots pass. A factor that does not fit is refused with [`Error::OutOfMemory`] before it is allocated.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        let symmetry = self.take(a)?;
        self.refiner.as_mut().ok_or_else(Error::no_values)?.factor(&self.whole, symmetry)?;
        self.has_values = true;
        Ok(())
    }

    /// Makes the plan for a matrix, unless there is one, and factors nothing. Returns the entries of `L` and the flops that it predicts.
    pub fn plan(&mut self, a: &Bsr<T>) -> Result<(u64, f64)> {
        self.take(a)?;
        Ok(self.refiner.as_ref().ok_or_else(Error::no_values)?.decomposition().cost())
    }

    /// Has the next [`refactor`](Self::refactor) work on another device, with the same plan and shift. The values are lost.
    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        self.has_values = false;
        self.refiner.iter_mut().try_for_each(Refiner::release)?;
        let (spreading, shift) =
            (self.spreading.to(device)?, self.shift.as_ref().map(|shift| shift.to(device)).transpose()?);
        self.whole =
            Bsr::new(spreading.whole.clone(), Vector::for_overwrite(spreading.whole.nnz(), device)?)?;
        (self.spreading, self.shift) = (spreading, shift);
        Ok(())
    }

    /// Checks a matrix, copies it, and plans for it if it is the first.
    fn take(&mut self, a: &Bsr<T>) -> Result<Symmetry> {
        self.has_values = false;
        if *a.pattern() != self.spreading.given {
            return self.take(&a.on_pattern(&self.spreading.given)?);
        }
        a.check_finite()?;
        let is_hermitian = !T::IS_COMPLEX || self.declared == Some(Symmetry::Hermitian);
        let symmetry = match self.spreading.symmetry_of(a, self.declared) {
            // A pattern of diagonal blocks does not show that only one triangle is filled.
            Err(_) if is_hermitian && a.pattern().is_block_diagonal() && a.is_triangular()? => {
                return self.take(&a.mirrored()?);
            }
            symmetry => symmetry?,
        };
        let values = a.values().view().moved_to(self.whole.device())?;
        self.spreading.spread(&values, symmetry, self.shift.as_ref(), &mut self.whole.values_mut())?;
        if self.shift.is_some() {
            self.whole.check_finite()?;
        }
        if self.refiner.is_none() {
            self.refiner =
                Some(Refiner::new(Decomposition::plan(&self.whole, self.planner.clone())?, self.index_base)?);
        }
        Ok(symmetry)
    }

    /// Factors `A + diag(shift)`, given one shift for all rows or one for each. The pattern need not have the diagonal.
    pub fn refactor_shifted(&mut self, a: &Bsr<T>, shift: &[f64]) -> Result<()> {
        let n = self.whole.shape().0;
        self.has_values = false;
        require!(
            shift.len() == 1 || shift.len() == n,
            "the shift has {} entries, but needs 1 or {n}",
            shift.len()
        );
        if let Some(row) = shift.iter().position(|shift| !shift.is_finite()) {
            return Err(Error::not_finite("the shift", row, None));
        }
        if let Some(row) = shift.iter().position(|&shift| !T::narrow(shift.into()).is_finite()) {
            return Err(Error::Invalid(format!(
                "the shift {:e} in row {row} does not fit {}",
                shift[row],
                T::NAME
            )));
        }
        let for_each_row =
            || Vector::from(host::tabulate(n, |i| shift[i % shift.len()])?).moved_to(self.whole.device());
        self.shift = shift.iter().any(|&shift| shift != 0.0).then(for_each_row).transpose()?;
        self.refactor(a)
    }

    pub(crate) fn decomposition(&self) -> Result<&Decomposition<T>> {
        self.refiner
            .as_ref()
            .filter(|_| self.has_values)
            .map(Refiner::decomposition)
            .ok_or_else(Error::no_values)
    }

    /// The pattern of the matrices that it takes, on the host.
    pub fn pattern(&self) -> &Pattern {
        &self.spreading.given
    }

    /// Where the factor is.
    pub fn device(&self) -> &Device {
        self.whole.device()
    }

    /// The inertia, the perturbed pivots, and the size of the factor.
    pub fn summary(&self) -> Result<&Summary> {
        self.decomposition()?.summary()
    }

    /// That of the last matrix. A real one counts as Hermitian.
    pub fn symmetry(&self) -> Result<Symmetry> {
        Ok(self.decomposition()?.symmetry())
    }

    /// How many eigenvalues have each sign, also if the matrix is singular. It is an error for a complex symmetric matrix.
    pub fn inertia(&self) -> Result<Inertia> {
        let none =
            || Error::Invalid("a complex symmetric matrix has complex eigenvalues, and so no inertia".into());
        self.summary()?.inertia.ok_or_else(none)
    }

    /// `det A / |det A|` and `ln |det A|`. For a singular matrix they are 0 and −∞.
    pub fn log_determinant(&self) -> Result<(T, f64)> {
        self.decomposition()?.log_determinant()
    }

    /// `L`, `D` and the permutation, on the host. If their product would lose over a third of the digits of `A`, this factors again with stricter pivots.
    pub fn parts(&self) -> Result<Parts<T>> {
        self.decomposition()?.parts(&self.whole)
    }

    /// The diagonal of `A⁻¹`. It takes as long as the [`selected_inverse`](Self::selected_inverse).
    pub fn inverse_diagonal(&mut self) -> Result<Vector<'static, T>> {
        Ok(self.invert()?.diagonal)
    }

    /// `A⁻¹` on the pattern of `A`, on the factor's device. It takes twice the flops of a factorization, and is [`Error::Singular`] for a singular matrix.
    ///
    /// If it loses over a third of its digits, this factors again on the host, in double precision and with stricter pivots.
    /// An inverse that still has no two correct digits is refused.
    pub fn selected_inverse(&mut self) -> Result<Selected<T>> {
        let Inverted { diagonal, entries } = self.invert()?;
        let whole = Bsr::new(self.whole.pattern().clone(), entries)?;
        if self.spreading.sources.is_none() && !(T::IS_COMPLEX && self.spreading.stored.is_transposed()) {
            return Ok(Selected { entries: whole, diagonal });
        }
        let given = match &mut self.given {
            Some(given) => given,
            none => none.insert(self.spreading.given_within_whole()?),
        };
        given.move_to(whole.device())?;
        Ok(Selected { entries: given.of(&whole)?, diagonal })
    }

    fn invert(&mut self) -> Result<Inverted<T>> {
        let refiner = self.refiner.as_mut().filter(|_| self.has_values).ok_or_else(Error::no_values)?;
        refiner.decomposition_mut().selected_inverse(&self.whole)
    }

    /// `A⁻¹ b`, refined to a backward error of a few ε. With a singular matrix it is one solution, or an error if there is none.
    pub fn solve(&mut self, b: &Vector<T>) -> Result<Vector<'static, T>> {
        let Solution { x, report } = self.solve_many(&b.view().into())?;
        report.check().map(|()| x.into_values())
    }

    /// The same with a right-hand side in each column, on any device. A failure is no error here: see [`Report::check`](crate::Report::check).
    pub fn solve_many(&mut self, b: &Dense<T>) -> Result<Solution<T>> {
        let refiner = self.refiner.as_mut().filter(|_| self.has_values).ok_or_else(Error::no_values)?;
        refiner.solve(&self.whole, &b.view().into())
    }

    /// One pass of the factor over each column, for an iteration of your own. Nothing is refined or judged, and this does not wait for a GPU.
    pub fn precondition_in_place(&mut self, b: &mut Dense<T>) -> Result<()> {
        let (rows, n) = (b.shape().0, self.whole.shape().0);
        require!(rows == n, "the right-hand side has {}, but needs {n}", crate::names::counted(rows, "row"));
        let refiner = self.refiner.as_mut().filter(|_| self.has_values).ok_or_else(Error::no_values)?;
        refiner.decomposition_mut().solve_in_place(b)
    }
}

/// The factor of one matrix preconditions others that are near it.
impl<T: Scalar> krylov::Preconditioner<T> for Factor<T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        z.copy_from(r)?;
        self.precondition_in_place(&mut z.view_mut().into())
    }
}

impl<T: Scalar> fmt::Debug for Factor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Factor<{}>({:?})", T::NAME, self.whole.pattern())
    }
}
