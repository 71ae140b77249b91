//! The values of the factor, and the solves with it.

use std::fmt;

use super::{
    Analysis, cpu, cuda,
    engine::{Engine, Halves, Outcome},
    entries::asymmetry,
    export,
    refinement::Refinement,
};
use crate::{
    Bsr, Csr, Dense, Device, Error, Result, Scalar, Vector, dense::View, error::require, krylov,
    names::counted,
};

/// However many rows there are, a pivot that keeps this share of its diagonal entry is not lost.
const SOUND_SHARE: f64 = 0.01;

/// The Cholesky factor of a sparse matrix, on one device.
///
/// Right-hand sides and solutions are in the matrix's own numbering. So are the halves of a solve, which use
/// `G = Pᵀ L P`, for which `A = G Gᴴ`. The methods that do not return an array do not wait for a GPU, and look at no value.
pub struct Factor<T> {
    analysis: Analysis,
    device: Device,
    engine: Box<dyn Engine<T>>,
    refinement: Option<Refinement<T>>,
    /// For the values of a matrix that comes from another device.
    stage: Option<Vector<'static, T>>,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Empty,
    Indefinite { row: usize },
    Factored { nearly_singular_row: Option<usize> },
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
            state: State::Empty,
        })
    }

    /// Factors a matrix of the analyzed pattern, in the same memory. After a failure, the solves fail too until a refactor succeeds.
    ///
    /// The matrix may be on the host while the factor is on a GPU. Its values then go through a buffer, which the first such call allocates.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        self.refactor_shifted(a, 0.0)
    }

    /// Factors `A + shift I`. The pattern need not have the diagonal.
    pub fn refactor_shifted(&mut self, a: &Bsr<T>, shift: f64) -> Result<()> {
        self.state = State::Empty;
        require!(shift.is_finite(), "the shift must be a finite number, not {shift}");
        if a.pattern() != self.analysis.pattern() {
            return Err(Error::PatternChanged);
        }
        let values = match (&mut self.refinement, &mut self.stage) {
            (Some(refinement), _) => {
                refinement.shift = shift;
                refinement.values.copy_from(a.values()).map(|()| &refinement.values)?
            }
            _ if *a.device() == self.device => a.values(),
            (_, Some(stage)) => stage.copy_from(a.values()).map(|()| &*stage)?,
            (_, none) => none.insert(a.values().to(&self.device)?),
        };
        let (order, outcome) = (&self.analysis.fronts().order, self.engine.factor(values, shift)?);
        if !matches!(outcome, Outcome::Factored(_)) {
            a.check_finite()?;
        }
        self.state = match outcome {
            Outcome::Asymmetric(position) => {
                return Err(asymmetry(a.pattern(), &a.values().to_vec()?, position));
            }
            Outcome::Indefinite(column) => State::Indefinite { row: order[column] as usize },
            Outcome::Factored(weakest) => {
                let lost =
                    weakest.filter(|&(_, share)| share < (order.len() as f64 * T::EPSILON).min(SOUND_SHARE));
                State::Factored { nearly_singular_row: lost.map(|(column, _)| order[column] as usize) }
            }
        };
        self.check()
    }

    fn check(&self) -> Result<()> {
        match self.state {
            State::Empty => Err(Error::Invalid("the factor has no values until a refactor succeeds".into())),
            State::Indefinite { row } => Err(Error::NotPositiveDefinite { row, matrix: None }),
            State::Factored { .. } => Ok(()),
        }
    }

    /// The row whose pivot is positive but lost in rounding: below `n ε` of its diagonal entry. Of several, the one that kept least.
    ///
    /// The matrix is then singular to working precision, and a solution may be meaningless.
    pub fn nearly_singular_row(&self) -> Option<usize> {
        if let State::Factored { nearly_singular_row } = self.state { nearly_singular_row } else { None }
    }

    /// The analysis, which has the permutation.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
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
        self.run(b, Halves::Both)
    }

    /// `B = G⁻¹ B`, the first half of a solve. It turns draws from N(0, A) into white noise.
    pub fn solve_forward_in_place(&mut self, b: &mut Dense<T>) -> Result<()> {
        self.run(b, Halves::Forward)
    }

    /// `B = G⁻ᴴ B`, the second half of a solve. It turns white noise into draws from N(0, A⁻¹).
    pub fn solve_backward_in_place(&mut self, b: &mut Dense<T>) -> Result<()> {
        self.run(b, Halves::Backward)
    }

    fn run(&mut self, b: &mut Dense<T>, halves: Halves) -> Result<()> {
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
                Some(refinement) if halves == Halves::Both => refinement.solve(&mut *self.engine, b),
                _ => self.engine.solve(b, halves),
            }
        }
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

/// The factor of one matrix preconditions others that are near it. A complex vector comes as its real and imaginary parts in turn.
impl<T: Scalar> krylov::Preconditioner<T::Real> for Factor<T> {
    fn apply_into(&mut self, r: &Vector<T::Real>, z: &mut Vector<T::Real>) -> Result<()> {
        let parts = self.analysis.permutation().len() * size_of::<T>() / size_of::<T::Real>();
        r.expect(parts, &self.device, "the right-hand side")?;
        z.expect(parts, &self.device, "the solution")?;
        self.solve_into(&r.view_as(), &mut z.view_mut_as())
    }
}

impl<T: Scalar> fmt::Debug for Factor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Factor<{}>({:?} on {})", T::NAME, self.analysis, self.device)
    }
}
