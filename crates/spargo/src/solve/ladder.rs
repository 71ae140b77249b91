//! The preconditioners of an iterative solve: the one that was asked for, and those that take over in turn if it fails.

use super::{Options, multilevel::Multilevel, options::Family};
use crate::{
    Bsr, Error, Matrix, Result, Scalar, Vector, ilu,
    krylov::Preconditioner,
    matrix::{Columns, Residuals},
    scalar::{modulus, scaled},
};

/// The fractions of each row's largest entry by which its diagonal entry is moved away from zero (Manteuffel, 1980).
const SHIFTS: [f64; 4] = [0.0, 0.01, 0.1, 1.0];

/// One preconditioner.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rung {
    /// The complete factor, which the driver holds.
    Complete,
    /// The caller's own.
    Given,
    /// Multigrid or CPR.
    Multilevel(Family),
    /// The incomplete factor with this one of [`SHIFTS`].
    Incomplete(usize),
    /// None at all.
    Identity,
    /// None, but with each row divided by its largest entry.
    Scaling,
}

/// An incomplete factor, with what became of it for the current matrix.
struct Incomplete<T> {
    factor: Option<ilu::Factor<T>>,
    outcome: Option<Result<()>>,
}

/// `M⁻¹ = diag(weights)`.
struct Scaling(Vector<'static, f64>);

impl<T: Scalar> Preconditioner<T> for Scaling {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        z.copy_from(r)?;
        Columns::single(r.len()).scale(z, &self.0, None)
    }
}

/// Each rung is made when it is first needed, and is kept. So a solve's result does not depend on the earlier ones with its matrix.
pub(super) struct Ladder<T> {
    pub given: Option<Box<dyn Preconditioner<T> + Send>>,
    pub multilevel: Multilevel<T>,
    /// By how much the error of a solve on this rung exceeds its residual, if a probe has shown that.
    pub growth: Option<(Rung, f64)>,
    analysis: Option<ilu::Analysis>,
    incomplete: [Incomplete<T>; SHIFTS.len()],
    scaling: Option<Scaling>,
}

impl<T: Scalar> Ladder<T> {
    pub fn new() -> Self {
        let incomplete = SHIFTS.map(|_| Incomplete { factor: None, outcome: None });
        Self {
            given: None,
            multilevel: Multilevel::default(),
            growth: None,
            analysis: None,
            incomplete,
            scaling: None,
        }
    }

    /// The rungs, in the order in which to try them, if the first is of this family.
    pub fn rungs(&self, family: Family, options: &Options) -> Vec<Rung> {
        let incomplete = (0..SHIFTS.len()).map(Rung::Incomplete);
        let mut rungs = match family {
            _ if self.given.is_some() => vec![Rung::Given],
            Family::Amg | Family::Cpr => {
                std::iter::once(Rung::Multilevel(family)).chain(incomplete).collect()
            }
            Family::Incomplete => incomplete.collect(),
            Family::None => vec![Rung::Identity],
        };
        rungs.push(Rung::Scaling);
        rungs.truncate(if options.strict { 1 } else { usize::MAX });
        rungs
    }

    /// Forgets what was made of the last matrix's values.
    pub fn reset(&mut self) {
        self.incomplete.iter_mut().for_each(|incomplete| incomplete.outcome = None);
        self.multilevel.reset();
        (self.growth, self.scaling) = (None, None);
    }

    /// Frees all that was made.
    pub fn release(&mut self) {
        *self = Self { given: self.given.take(), ..Self::new() };
    }

    /// Analyzes a pattern for the incomplete factors, unless that has been done.
    pub fn analyze(&mut self, pattern: &crate::Pattern, options: &Options) -> Result<()> {
        let is_known = self.analysis.as_ref().is_some_and(|analysis| analysis.pattern() == pattern);
        if !is_known {
            self.incomplete.iter_mut().for_each(|incomplete| incomplete.factor = None);
            self.analysis = Some(ilu::Analysis::new(pattern, &options.incomplete)?);
        }
        Ok(())
    }

    /// The levels of the incomplete factors, if the pattern has been analyzed on a GPU.
    pub fn gpu_levels(&self) -> Option<usize> {
        self.analysis.as_ref()?.gpu_levels()
    }

    /// Makes a rung ready. If its factorization fails for the matrix's values, that error is the result.
    pub fn prepare(&mut self, rung: Rung, a: &Bsr<T>, options: &Options) -> Result<Option<&Error>> {
        let level = match rung {
            Rung::Incomplete(level) => level,
            Rung::Multilevel(family) => {
                return self.multilevel.prepare(family, a, options).map(|()| self.failure(rung));
            }
            Rung::Scaling => return self.weights(a).map(|_| None),
            Rung::Complete | Rung::Given | Rung::Identity => return Ok(None),
        };
        if self.incomplete[level].outcome.is_none() {
            self.analyze(a.pattern(), options)?;
            let weights = (level > 0).then(|| self.weights(a)?.to_vec()).transpose()?;
            let shifted = weights.map(|weights| shifted(a, SHIFTS[level], &weights)).transpose()?;
            let (device, a) = (a.device(), shifted.as_ref().unwrap_or(a));
            let Incomplete { factor, outcome } = &mut self.incomplete[level];
            let factored = match (factor, &self.analysis) {
                (Some(factor), _) => factor.refactor(a),
                (none, Some(analysis)) if analysis.pattern() == a.pattern() => {
                    analysis.factor(a).map(|factor| *none = Some(factor))
                }
                // The shift has filled gaps in the diagonal.
                (none, _) => ilu::Analysis::new(&a.pattern().to(device)?, &options.incomplete)?
                    .factor(a)
                    .map(|factor| *none = Some(factor)),
            };
            *outcome = Some(match factored {
                Err(ref error) if error.is_of_preconditioner() && !options.strict => factored,
                other => Ok(other?),
            });
        }
        Ok(self.failure(rung))
    }

    /// Why a rung that has been prepared is of no use.
    pub fn failure(&self, rung: Rung) -> Option<&Error> {
        match rung {
            Rung::Incomplete(level) => self.incomplete[level].outcome.as_ref()?.as_ref().err(),
            Rung::Multilevel(_) => self.multilevel.failure(),
            _ => None,
        }
    }

    /// The reciprocal of each row's largest entry.
    fn weights(&mut self, a: &Bsr<T>) -> Result<&Vector<'static, f64>> {
        let scaling = match self.scaling.take() {
            Some(scaling) => scaling,
            None => {
                let n = a.shape().0;
                let mut residuals = Residuals::new(Columns::single(n), a.device())?;
                residuals.compute(&Matrix::Sparse(a.view()), &Vector::zeros(n, a.device())?, None)?;
                Scaling(residuals.weights)
            }
        };
        Ok(&self.scaling.insert(scaling).0)
    }

    /// A rung that has been prepared.
    pub fn get(&mut self, rung: Rung) -> Option<&mut dyn Preconditioner<T>> {
        match rung {
            Rung::Given => self.given.as_deref_mut().map(|given| given as _),
            Rung::Incomplete(level) => self.incomplete[level].factor.as_mut().map(|factor| factor as _),
            Rung::Multilevel(_) => self.multilevel.get(),
            Rung::Scaling => self.scaling.as_mut().map(|scaling| scaling as _),
            Rung::Complete | Rung::Identity => None,
        }
    }

    /// Tunes the unshifted factor, if the current matrix has one.
    pub fn autotune(&mut self, a: &Bsr<T>) -> Result<Vec<ilu::Tuned>> {
        match &mut self.incomplete[0] {
            Incomplete { factor: Some(factor), outcome: Some(Ok(())) } => factor.autotune(a),
            _ => Ok(Vec::new()),
        }
    }
}

impl Rung {
    pub fn name(self, options: &Options) -> String {
        match self {
            Self::Complete => "the complete factor".into(),
            Self::Given => "given".into(),
            Self::Multilevel(family) => family.name(options),
            Self::Incomplete(0) => options.incomplete.kind.to_string(),
            Self::Incomplete(level) => format!("{} shifted by {}", options.incomplete.kind, SHIFTS[level]),
            Self::Identity => "none".into(),
            Self::Scaling => "row scaling".into(),
        }
    }
}

/// The matrix with each diagonal entry moved away from zero, by `shift` over its row's weight. It is on the host.
fn shifted<T: Scalar>(a: &Bsr<T>, shift: f64, weights: &[f64]) -> Result<Bsr<'static, T>> {
    a.with_diagonal()?.mapped(|i, j, value| match (i == j, value == T::default()) {
        (false, _) => value,
        (true, _) if weights[i] == 0.0 => T::ONE,
        (true, true) => scaled(T::ONE, shift / weights[i]),
        (true, false) => value + T::narrow(value.widen() / modulus(value) * (shift / weights[i])),
    })
}
