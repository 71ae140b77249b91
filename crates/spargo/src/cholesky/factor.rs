//! The values of the factor, and the solves with it.

use std::fmt;

use super::{
    Analysis, cpu, cuda,
    engine::{Engine, Outcome},
    export,
    refinement::Refinement,
    update::KeptMatrix,
};
use crate::{
    Batch, Bsr, Csr, Dense, Device, Error, Result, Scalar, Vector,
    dense::{
        Triangle, View,
        pivots::{are_singular, suspect_ratio, thresholds},
    },
    error::require,
    krylov,
    ldl::Inertia,
    matrix::{
        Columns,
        symmetry::{Symmetry, asymmetry},
    },
    multifrontal::Substitutions,
    names::counted,
};

/// The Cholesky factor of a sparse matrix, on one device.
///
/// Right-hand sides and solutions are in the matrix's own numbering. So are the halves of a solve, which use
/// `G = Pᵀ L P`, for which `A = G Gᴴ`. The methods that do not return an array do not wait for a GPU, and look at no value.
pub struct Factor<T> {
    pub(super) analysis: Analysis,
    pub(super) device: Device,
    pub(super) engine: Box<dyn Engine<T>>,
    pub(super) refinement: Option<Refinement<T>>,
    /// For the values of a matrix that comes from another device.
    stage: Option<Vector<'static, T>>,
    pub(super) shift: f64,
    pub(super) state: State,
    pub(super) triangle: Option<Triangle>,
    /// What updates need: the matrix, and each row's number in the order of elimination.
    pub(super) kept: Option<KeptMatrix<T>>,
    pub(super) numbers: Option<Vec<u32>>,
    /// The Schur complement on the analysis's border, until it is taken.
    complement: Option<Dense<'static, T>>,
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Empty,
    Failed(Breakdown),
    Factored {
        lifted_pivots: usize,
        /// What would have happened without lifting them.
        avoided: Option<Breakdown>,
    },
}

/// The fields of [`Error::NotPositiveDefinite`].
#[derive(Clone, Copy)]
pub(super) struct Breakdown {
    row: usize,
    is_singular: bool,
}

impl Breakdown {
    fn error(self) -> Error {
        Error::NotPositiveDefinite { row: self.row, is_singular: self.is_singular, matrix: None }
    }
}

impl<T: Scalar> Factor<T> {
    /// Takes the memory for a factor, and plans its work. It has no values until a [`refactor`](Self::refactor).
    ///
    /// One that does not fit is refused with [`Error::OutOfMemory`], before any of it is touched.
    pub fn allocate(analysis: &Analysis, device: &Device) -> Result<Self> {
        let engine = match device.gpu() {
            Some(gpu) => cuda::engine(analysis, gpu)?,
            None => cpu::engine(analysis)?,
        };
        let steps = analysis.options().refinement;
        let refinement = (steps > 0).then(|| Refinement::new(analysis, steps, device)).transpose()?;
        Ok(Self {
            analysis: analysis.clone(),
            device: device.clone(),
            engine,
            refinement,
            stage: None,
            shift: 0.0,
            state: State::Empty,
            triangle: None,
            kept: None,
            numbers: None,
            complement: None,
        })
    }

    /// Factors a matrix of the analyzed pattern, in the same memory, and with the last shift that was given. Absent entries count
    /// as zeros. After a failure, the solves fail too until a refactor succeeds.
    ///
    /// The matrix may be on the host while the factor is on a GPU. Its values then go through a buffer, which the first such call allocates.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        self.refactor_shifted(a, self.shift)
    }

    /// Factors `A + shift I`. The pattern need not have the diagonal.
    pub fn refactor_shifted(&mut self, a: &Bsr<T>, shift: f64) -> Result<()> {
        self.forget();
        require!(shift.is_finite(), "the shift must be a finite number, not {shift}");
        self.shift = shift;
        if a.pattern() != self.analysis.pattern() {
            return self.refactor(&a.on_pattern(self.analysis.pattern())?);
        }
        self.triangle = self.analysis.stored_triangle().triangle();
        match self.factor_as_stored(a) {
            // A pattern of diagonal blocks does not show that only one triangle is filled.
            Err(Error::NotHermitian { .. }) if a.pattern().is_block_diagonal() && a.is_triangular()? => {
                let is_lower = a.on_host()?.entries()?.any(|(i, j, value)| i > j && value != T::default());
                self.refactor(&a.mirrored()?)?;
                self.triangle = Some(if is_lower { Triangle::Lower } else { Triangle::Upper });
            }
            Ok(()) if self.analysis.options().is_updatable => {
                let staged = self.stage.as_ref().filter(|_| *a.device() != self.device);
                let (pattern, values) = (self.engine.pattern(), staged.unwrap_or(a.values()));
                self.kept = Some(KeptMatrix::restart(self.kept.take(), pattern, values, shift)?);
            }
            outcome => outcome?,
        }
        Ok(())
    }

    /// Has the solves fail until the next refactor succeeds.
    pub(super) fn forget(&mut self) {
        self.state = State::Empty;
    }

    /// Factors a matrix that has the analyzed pattern.
    pub(super) fn factor_as_stored(&mut self, a: &Bsr<T>) -> Result<()> {
        self.forget();
        let mut state = self.eliminate(a, None)?;
        if let State::Failed(breakdown) = state
            && self.analysis.options().regularize
        {
            for threshold in thresholds::<T>(a.shape().0) {
                state = self.eliminate(a, Some(threshold))?;
                match &mut state {
                    State::Failed(Breakdown { is_singular: true, .. }) => continue,
                    State::Factored { avoided, .. } => *avoided = Some(breakdown),
                    _ => {}
                }
                break;
            }
        }
        self.state = state;
        self.check()
    }

    /// One factorization, which lifts pivots if it is given a threshold.
    fn eliminate(&mut self, a: &Bsr<T>, threshold: Option<f64>) -> Result<State> {
        let values = match (&mut self.refinement, &mut self.stage) {
            (Some(refinement), _) => {
                refinement.shift = self.shift;
                refinement.values.copy_from(a.values()).map(|()| &refinement.values)?
            }
            _ if *a.device() == self.device => a.values(),
            (_, Some(stage)) => stage.copy_from(a.values()).map(|()| &*stage)?,
            (_, none) => none.insert(a.values().to(&self.device)?),
        };
        let supernodes = &self.analysis.symbolic().supernodes;
        let (order, outcome) = (&supernodes.order, self.engine.factor(values, self.shift, threshold)?);
        if !matches!(outcome, Outcome::Factored { .. }) {
            a.check_finite()?;
        } else if supernodes.border.is_some() {
            self.complement =
                Some(supernodes.schur_complement([&self.engine.panels()?; 2], Some(Symmetry::Hermitian))?);
            supernodes.fix_border(self.engine.panels_mut()?)?;
        }
        let failed = |column: usize, is_singular| {
            State::Failed(Breakdown { row: order[column] as usize, is_singular })
        };
        Ok(match outcome {
            Outcome::Asymmetric(position) => {
                return Err(asymmetry(a.pattern(), &a.values().to_vec()?, position));
            }
            Outcome::Indefinite(column) => failed(column, false),
            Outcome::Factored { weakest: Some((column, ratio)), .. }
                if ratio < suspect_ratio::<T>() && {
                    let diagonal = self.engine.matrix_diagonal(values, self.shift)?;
                    is_singular(&mut *self.engine, &diagonal, order, &self.device)?
                } =>
            {
                failed(column, true)
            }
            Outcome::Factored { lifted_pivots, .. } => State::Factored { lifted_pivots, avoided: None },
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.state {
            State::Empty => Err(Error::no_values()),
            State::Failed(breakdown) => Err(breakdown.error()),
            State::Factored { .. } => Ok(()),
        }
    }

    /// The pivots that [`Options::regularize`](super::Options::regularize) had lifted in the last factorization.
    pub fn perturbed_pivots(&self) -> usize {
        if let State::Factored { lifted_pivots, .. } = self.state { lifted_pivots } else { 0 }
    }

    /// If pivots were lifted, the row in which the factorization would have failed without that.
    pub fn nearly_singular_row(&self) -> Option<usize> {
        self.avoided().map(|breakdown| breakdown.row)
    }

    /// If pivots were lifted, the error that this avoided.
    pub(crate) fn avoided_error(&self) -> Option<Error> {
        self.avoided().map(Breakdown::error)
    }

    fn avoided(&self) -> Option<Breakdown> {
        if let State::Factored { avoided, .. } = self.state { avoided } else { None }
    }

    /// The analysis, which has the permutation.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// The triangle of the pattern that stood for the whole of the last matrix, unless both were stored.
    pub fn stored_triangle(&self) -> Option<Triangle> {
        self.triangle
    }

    /// The Schur complement that the last factorization has left, if the analysis has a border.
    pub(crate) fn take_complement(&mut self) -> Result<Dense<'static, T>> {
        self.complement.take().ok_or_else(Error::no_values)
    }

    /// Where the factor is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// `A⁻¹ b`. This waits, and refuses a NaN or an infinity in `b` or in the result.
    pub fn solve(&mut self, b: &Vector<T>) -> Result<Vector<'static, T>> {
        b.check_finite("the right-hand side")?;
        let mut x = Vector::for_overwrite(b.len(), &self.device)?;
        self.solve_into(b, &mut x)?;
        x.check_finite("the solution").map(|()| x)
    }

    /// The same with a right-hand side in each column, on any device. The result is on the factor's.
    pub fn solve_many(&mut self, b: &Dense<T>) -> Result<Dense<'static, T>> {
        let mut x = b.to(&self.device)?;
        self.solve_in_place(&mut x)?;
        if let Err(error) = Batch::from(x.view()).check_finite("the solution") {
            Batch::from(b.view()).check_finite("the right-hand side")?;
            return Err(error);
        }
        Ok(x)
    }

    /// `x = A⁻¹ b`.
    pub fn solve_into(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let n = self.analysis.permutation().len();
        b.expect(n, &self.device, "the right-hand side")?;
        x.expect(n, &self.device, "the solution")?;
        x.copy_from(b)?;
        self.solve_in_place(&mut x.view_mut().into())
    }

    /// `B = A⁻¹ B`, with a right-hand side in each column. The first solve with several may allocate a workspace, which is kept.
    pub fn solve_in_place(&mut self, b: &mut Dense<T>) -> Result<()> {
        self.run(b, Substitutions::Both)
    }

    /// `B = G⁻¹ B`, the first half of a solve. It turns draws from N(0, A) into white noise.
    pub fn solve_forward_in_place(&mut self, b: &mut Dense<T>) -> Result<()> {
        self.run(b, Substitutions::Forward)
    }

    /// `B = G⁻ᴴ B`, the second half of a solve. It turns white noise into draws from N(0, A⁻¹).
    pub fn solve_backward_in_place(&mut self, b: &mut Dense<T>) -> Result<()> {
        self.run(b, Substitutions::Backward)
    }

    fn run(&mut self, b: &mut Dense<T>, substitutions: Substitutions) -> Result<()> {
        self.check()?;
        let (rows, n) = (b.shape().0, self.analysis.permutation().len());
        require!(rows == n, "the right-hand side has {}, but needs {n}", counted(rows, "row"));
        b.device().expect(&self.device, "the right-hand side")?;
        let mut b = b.view_mut().into();
        let b = View::of_mut(&mut b)?;
        // SAFETY: `b` has been checked, and is borrowed mutably.
        unsafe {
            match &mut self.refinement {
                _ if b.is_empty() => Ok(()),
                Some(refinement) if substitutions == Substitutions::Both => {
                    refinement.solve(&mut *self.engine, b)
                }
                _ => self.engine.solve(b, substitutions),
            }
        }
    }

    /// How many eigenvalues have each sign: all are positive. It is an error if pivots were lifted, since those may stand for any sign.
    pub fn inertia(&self) -> Result<Inertia> {
        self.check()?;
        require!(self.perturbed_pivots() == 0, "lifted pivots do not show the inertia; use an LDLᵀ factor");
        Ok(Inertia { positive: self.analysis.permutation().len(), ..Inertia::default() })
    }

    /// `ln det A = 2 Σ ln L[j,j]`.
    pub fn log_determinant(&self) -> Result<f64> {
        self.check()?;
        Ok(2.0 * self.engine.log_diagonal()?)
    }

    /// `L`, on the host, with `L Lᴴ = A[p][:, p]` for the analysis's permutation `p`. It stores no zeros.
    pub fn lower(&self) -> Result<Csr<'static, T>> {
        self.check()?;
        let panels = self.engine.panels()?;
        match self.device.gpu() {
            Some(_) => export::lower(&self.analysis, &panels.to_vec()?),
            None => export::lower(&self.analysis, panels.as_slice()?),
        }
    }
}

/// Whether the matrix that an engine has just factored is singular to working precision, given its diagonal in this order of rows.
fn is_singular<T: Scalar>(
    engine: &mut dyn Engine<T>,
    diagonal: &[f64],
    order: &[u32],
    device: &Device,
) -> Result<bool> {
    let (n, mut roots) = (order.len(), vec![1.0; order.len()]);
    for (&row, &entry) in order.iter().zip(diagonal).filter(|(_, entry)| **entry > 0.0) {
        roots[row as usize] = entry.sqrt();
    }
    // SAFETY: the vector has the factor's rows and device, and is borrowed mutably.
    let solve = |v: &mut Vector<T>| unsafe { engine.solve(View::by_columns(v, n, 1), Substitutions::Both) };
    Ok(are_singular(Columns::single(n), &Vector::from(roots).to(device)?, solve)?[0])
}

/// The factor of one matrix preconditions others that are near it.
impl<T: Scalar> krylov::Preconditioner<T> for Factor<T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        self.solve_into(r, z)
    }
}

impl<T: Scalar> fmt::Debug for Factor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Factor<{}>({:?} on {})", T::NAME, self.analysis, self.device)
    }
}
