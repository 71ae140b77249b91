//! The preconditioner that a [`Survey`] of some rows suggests, and the iterations that it should take.
//!
//! An iteration is one of BiCGSTAB, or two of conjugate gradients.

use super::options::Family;
use crate::{
    Bsr, Result, Scalar,
    matrix::{Survey, is_expander},
};

/// With fewer unknowns, coarse levels do not repay their setup.
const FEW_UNKNOWNS: usize = 10_000;

/// An unknown with a smaller defect is coupled across the domain. Below the looser bound, it may be.
const SMALL_DEFECT: f64 = 0.01;
const MODEST_DEFECT: f64 = 0.1;

/// Row sums below this are those of waves, and no rounding error.
const NEGATIVE_ROW_SUM: f64 = -1e-5;

/// The iterations that are expected of multigrid or CPR, of ILU(0) where nothing speaks against it, and of ILU(0) elsewhere.
const FEW_ITERATIONS: f64 = 15.0;
pub(super) const SOME_ITERATIONS: f64 = 60.0;
pub(super) const MANY_ITERATIONS: f64 = 150.0;

/// With the dominance δ, the condition number is about 1 / δ, and ILU(0) takes this many iterations times its square root.
const ITERATIONS_PER_ROOT: f64 = 4.0;

pub(super) struct Suggestion {
    pub family: Family,
    pub iterations: f64,
    /// What to try next.
    pub alternative: Option<Family>,
    /// Whether something in the matrix speaks for the family.
    pub is_promising: bool,
    pub why: &'static str,
}

/// Whether nothing shows a symmetric matrix to have eigenvalues of both signs. The rows of a system may have any sum.
pub(super) fn may_be_definite(survey: &Survey) -> bool {
    survey.has_diagonal_of_one_sign
        && (survey.row_sum >= NEGATIVE_ROW_SUM || unknowns_within(survey, SMALL_DEFECT) > 1)
}

fn unknowns_within(survey: &Survey, most_defect: f64) -> usize {
    survey.defects.iter().filter(|&&defect| defect <= most_defect).count()
}

impl Suggestion {
    pub fn new<T: Scalar>(a: &Bsr<T>, survey: &Survey, is_symmetric: bool) -> Result<Self> {
        let multilevel = |most_defect: f64| match unknowns_within(survey, most_defect) {
            count if count == 0 || a.pattern().global_shape().0 < FEW_UNKNOWNS => None,
            count if is_symmetric || count == survey.defects.len() => (!survey.has_zero_on_diagonal
                && (count > 1 || may_be_definite(survey)))
            .then_some(Family::Amg),
            1 => Some(Family::Cpr),
            _ => None,
        };
        // A reservoir's Jacobian is so ill-conditioned that even a modest defect makes ILU(0) slow.
        let first =
            multilevel(SMALL_DEFECT).or(multilevel(MODEST_DEFECT).filter(|&family| family == Family::Cpr));
        if let Some(family) = first {
            let (family, alternative, why) = match family {
                Family::Cpr => (family, Family::Incomplete, "one unknown of each block acts as a pressure"),
                // Its coarse levels would fill in, and it needs none, since a few steps lead everywhere.
                _ if is_expander(a)? => {
                    (Family::Incomplete, family, "its graph is an expander or has a hub, which suits ILU(0)")
                }
                _ => (family, Family::Incomplete, "its rows sum to nearly zero, which suits multigrid"),
            };
            return Ok(Self {
                family,
                iterations: FEW_ITERATIONS,
                alternative: Some(alternative),
                is_promising: true,
                why,
            });
        }

        // ILU(0) of a symmetric matrix that is not dominant, such as a structure's, is often indefinite. It pivots only within a block.
        let is_doubtful = is_symmetric || survey.has_zero_on_diagonal && a.block_size() == 1;
        let by_dominance = ITERATIONS_PER_ROOT / survey.dominance.max(0.0).sqrt();
        let is_promising = by_dominance < SOME_ITERATIONS;
        let iterations = by_dominance.min(if is_doubtful { MANY_ITERATIONS } else { SOME_ITERATIONS });
        let why = if is_promising {
            "its diagonal dominates, which suits ILU(0)"
        } else {
            "nothing suggests a better preconditioner than ILU(0)"
        };
        Ok(Self {
            family: Family::Incomplete,
            iterations,
            alternative: multilevel(MODEST_DEFECT),
            is_promising,
            why,
        })
    }
}
