//! What a solve says of itself.

use super::{
    Method, Options,
    ladder::Rung,
    rule::{KRYLOV_ROUNDINGS, Rule, Verdict, ratio},
};
use crate::{
    Error, Result, Scalar, amg,
    dense::Failure,
    krylov::{self, Stop},
    ldl::Inertia,
    matrix::Measures,
    scalar::is_single,
};

/// The setback of an answer whose residual is small or down to rounding, if it cannot be returned all the same.
pub(super) const UNPROVEN: &str = "refinement could not show two correct digits";

/// How a solve went. Of several right-hand sides, each residual and error is the largest, and the rest is that of the hardest one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use = "the solve may not have converged"]
pub struct Report {
    /// [`Method::Cholesky`], [`Method::Ldl`], [`Method::Lu`], or the Krylov method that ran last.
    pub method: Method,
    /// The preconditioner that ran last, in words. A direct solve has none.
    pub preconditioner: Option<String>,
    /// Why this method ran.
    pub reason: String,
    /// Why it ended. An answer that rounding keeps from the tolerance has [`Stop::Stagnation`].
    pub stop: Stop,
    /// Whether the residual met the tolerance, both as it is and with the rows scaled.
    pub met_tolerance: bool,
    /// An estimate of `‖x − x_true‖₂ / ‖x‖₂`, for an answer that is returned though it misses the tolerance. It is at most 0.01,
    /// unless the answer underflows.
    pub error_estimate: Option<f64>,
    /// The iterations of all attempts together. With a complete factor, each is one solve with it.
    pub iterations: f64,
    /// `‖b‖₂`.
    pub rhs_norm: f64,
    /// The `‖b − Ax‖₂` that was asked for.
    pub tolerance: f64,
    /// `‖b − Ax‖₂ / ‖b‖₂`, computed from the `x` that was returned, in twice its precision. It is 0 if `b` is.
    pub relative_residual: f64,
    /// The same with each equation divided by its largest coefficient.
    pub scaled_residual: f64,
    /// The largest `|b − Ax|ᵢ / (|A||x| + |b|)ᵢ`.
    pub backward_error: f64,
    /// The pivots of the complete factor that were lifted, because the matrix is singular.
    pub perturbed_pivots: usize,
    /// That of a real symmetric or Hermitian matrix that has an LDLᵀ factor.
    pub inertia: Option<Inertia>,
    /// The size of the hierarchy, if multigrid or CPR ran last.
    pub hierarchy: Option<amg::Summary>,
    /// The unknown of each block that CPR took for the pressure, counting from 0.
    pub pressure_index: Option<usize>,
    /// The report of each Krylov method that ran, in order. One that ran with the rows scaled has its own residuals, stretched
    /// to start where `‖b − Ax‖₂` stood.
    pub attempts: Vec<krylov::Report>,
    /// What failed on the way and was got round, and why a GPU was not used.
    pub notes: Vec<String>,
    /// The matrices of a batch that have no solution, in order. Each that has no factor comes with the reason.
    pub failures: Vec<(usize, Option<Failure>)>,
    pub(super) error: Option<Kept>,
}

/// An error that can be handed out more than once.
#[derive(Debug)]
pub(super) struct Kept(pub Error);

impl Clone for Kept {
    fn clone(&self) -> Self {
        Self(self.0.duplicate())
    }
}

impl PartialEq for Kept {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_string() == other.0.to_string()
    }
}

impl Report {
    /// Whether every answer may be used: it met the tolerance, or it has an [`error_estimate`](Self::error_estimate).
    pub fn converged(&self) -> bool {
        self.error.is_none()
    }

    /// Returns [`Error::NotConverged`] with the cause unless the solve converged. For a batch it can also be a factorization's error.
    pub fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), |Kept(error)| Err(error))
    }

    /// The report of a solve whose hardest column had this outcome, after so many solves with a complete factor.
    pub(super) fn new<T: Scalar>(hardest: Outcome, passes: usize, reason: &str, options: &Options) -> Self {
        let route = hardest.route.filter(|&(_, rung)| rung != Rung::Complete);
        Self {
            method: route.map_or(Method::Cholesky, |(method, _)| method.into()),
            preconditioner: route.map(|(_, rung)| rung.name(options)),
            reason: reason.into(),
            stop: match hardest.verdict {
                Verdict::Met => Stop::Converged,
                Verdict::Estimated(_) => Stop::Stagnation,
                Verdict::Failed(stop) => stop,
            },
            met_tolerance: true,
            error_estimate: None,
            iterations: passes as f64 + hardest.iterations(),
            rhs_norm: hardest.measures.rhs.plain,
            tolerance: Rule::new::<T>(&options.krylov).tolerances(&hardest.measures).plain,
            relative_residual: 0.0,
            scaled_residual: 0.0,
            backward_error: 0.0,
            perturbed_pivots: 0,
            inertia: None,
            hierarchy: None,
            pressure_index: None,
            notes: if hardest.has_failed() { Vec::new() } else { hardest.setbacks },
            attempts: hardest.attempts,
            failures: Vec::new(),
            error: None,
        }
    }

    /// Multiplies each norm in it by `unit`.
    pub(super) fn rescale(&mut self, unit: f64) {
        self.rhs_norm *= unit;
        self.tolerance *= unit;
        self.attempts.iter_mut().for_each(|attempt| attempt.rescale(unit));
    }

    /// Takes in one column's figures.
    pub(super) fn include(
        &mut self,
        verdict: Verdict,
        Measures { rhs, residual, backward_error, .. }: &Measures,
    ) {
        let worse = |known: f64, found: f64| if found.is_nan() { f64::INFINITY } else { known.max(found) };
        self.relative_residual = worse(self.relative_residual, ratio(residual.plain, rhs.plain));
        self.scaled_residual = worse(self.scaled_residual, ratio(residual.scaled, rhs.scaled));
        self.backward_error =
            worse(self.backward_error, if residual.plain.is_finite() { *backward_error } else { f64::NAN });
        self.met_tolerance &= verdict == Verdict::Met;
        if let Verdict::Estimated(error) = verdict {
            self.error_estimate = Some(error.max(self.error_estimate.unwrap_or(0.0)));
        }
    }
}

/// How the solve of one column went.
pub(super) struct Outcome {
    pub verdict: Verdict,
    pub measures: Measures,
    /// The method and the preconditioner that ran last, if any did.
    pub route: Option<(krylov::Method, Rung)>,
    pub attempts: Vec<krylov::Report>,
    /// What failed, in order and in words.
    pub setbacks: Vec<String>,
    /// Whether the matrix may be so ill-conditioned that a small residual says too little.
    pub is_in_doubt: bool,
    /// Whether the answer was found, and then lost to an underflow or an overflow.
    pub is_out_of_range: bool,
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            verdict: Verdict::Met,
            measures: Measures::default(),
            route: None,
            attempts: Vec::new(),
            setbacks: Vec::new(),
            is_in_doubt: false,
            is_out_of_range: false,
        }
    }
}

impl Outcome {
    pub fn iterations(&self) -> f64 {
        self.attempts.iter().fold(0.0, |sum, attempt| sum + attempt.iterations)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.verdict, Verdict::Failed(_))
    }

    /// Orders outcomes from the easiest to the hardest.
    pub fn hardness(&self) -> (bool, bool, f64) {
        (self.has_failed(), self.verdict != Verdict::Met, self.iterations())
    }

    /// Records an attempt on a correction, in the units of the plain residual that it started from.
    pub fn push_correction(&mut self, mut attempt: krylov::Report) {
        if attempt.converged() && attempt.iterations == 0.0 {
            return;
        }
        let Measures { rhs, residual, .. } = self.measures;
        attempt.rescale(ratio(residual.plain, attempt.rhs_norm));
        attempt.relative_residual *= ratio(residual.plain, rhs.plain);
        attempt.rhs_norm = rhs.plain;
        self.attempts.push(attempt);
    }

    /// The error of a failed solve at this place: its causes, and advice if any applies.
    pub fn error<T: Scalar>(
        &self,
        of_factorization: Option<&Error>,
        place: Option<String>,
        options: &Options,
    ) -> Error {
        let Measures { rhs, residual, magnitude, .. } = self.measures;
        let rule = Rule::new::<T>(&options.krylov);
        let is_singular = self.verdict == Verdict::Failed(Stop::Singular);
        let mut causes = Vec::from_iter(of_factorization.map(|error| options.describe(error)));
        if is_singular && self.is_in_doubt {
            causes.push(format!("the matrix seems singular, or too ill-conditioned for {}", T::NAME));
        } else if is_singular {
            causes.push(
                "the matrix seems singular, and the system to have no solution within the tolerance".into(),
            );
        } else {
            causes.extend(self.setbacks.first().cloned());
            let last = self.setbacks.last().filter(|&last| Some(last) != self.setbacks.first());
            causes.extend(last.map(|last| format!("in the end, {last}")));
            // With no cause on record, a method has converged to a correction that x could not hold.
            let sizes = residual.plain + magnitude.plain + rhs.scaled;
            if causes.is_empty() || !sizes.is_finite() || self.is_out_of_range {
                causes.push(format!("the solution may be beyond the range of {}", T::NAME));
            } else if rule.is_met(&self.measures) {
                let has_factor = self.route.is_none_or(|(_, rung)| rung == Rung::Complete);
                let or_else = if has_factor { "" } else { " or for this preconditioner" };
                causes.push(format!(
                    "the matrix is too ill-conditioned for {}{or_else}, so the small residual proves nothing",
                    T::NAME
                ));
            } else if residual.plain <= rule.tolerances(&self.measures).plain {
                let scaled = ratio(residual.scaled, rhs.scaled);
                causes.push(format!("with the rows scaled, the relative residual is still {scaled:.2e}"));
            }
        }

        let is_rounding = rule.is_limited_by_rounding(&self.measures, KRYLOV_ROUNDINGS);
        let advice = if self.verdict == Verdict::Failed(Stop::MaxIterations) && self.was_converging() {
            " (it was converging, so allow more iterations)"
        } else if is_single::<T>() && is_rounding && !is_singular {
            " (rounding is the limit, so try double precision)"
        } else if is_single::<T>() && is_singular {
            " (if it is only ill-conditioned, try double precision)"
        } else if !is_rounding && !is_singular && self.has_stalled_in_restarts(options) {
            " (a longer restart may help)"
        } else {
            ""
        };
        let place = place.map(|place| format!("for {place}, ")).unwrap_or_default();
        Error::NotConverged {
            reason: format!("{place}{}{advice}", causes.join("; ")),
            relative_residual: ratio(residual.plain, rhs.plain),
            is_singular,
            row: match of_factorization {
                Some(
                    &(Error::Singular { row }
                    | Error::StructurallySingular { row, .. }
                    | Error::NotPositiveDefinite { row, .. }),
                ) => Some(row),
                _ => None,
            },
        }
    }

    /// Whether the last attempt was a GMRES that filled its basis, and then gained nothing.
    fn has_stalled_in_restarts(&self, options: &Options) -> bool {
        self.attempts.last().is_some_and(|last| {
            let is_gmres = matches!(last.method, krylov::Method::Gmres | krylov::Method::Fgmres);
            is_gmres && last.stop == Stop::Stagnation && last.iterations >= options.krylov.restart as f64
        })
    }

    /// Whether the second half of the last attempt halved the least residual of its first half.
    pub fn was_converging(&self) -> bool {
        let [earlier, later] = self.least_residuals();
        later < earlier / 2.0
    }

    /// The iterations that the last attempt would still need, at the rate of its second half.
    pub fn iterations_to_go(&self) -> f64 {
        let [earlier, later] = self.least_residuals();
        match self.attempts.last() {
            Some(last) if later < earlier => {
                last.iterations / 2.0 * (later / last.tolerance).ln().max(0.0) / (earlier / later).ln()
            }
            _ => f64::INFINITY,
        }
    }

    /// Those of the two halves of the last attempt.
    fn least_residuals(&self) -> [f64; 2] {
        let history = self.attempts.last().map_or(&[][..], |attempt| &attempt.history);
        let least =
            |steps: &[krylov::Step]| steps.iter().map(|step| step.residual).fold(f64::INFINITY, f64::min);
        let (earlier, later) = history.split_at(history.len() / 2);
        [least(earlier), least(later)]
    }
}
