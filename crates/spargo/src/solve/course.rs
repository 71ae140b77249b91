//! Whether a solve starts with a factorization or with an iteration, with which preconditioner, and what follows if that was wrong.
//!
//! A [`Survey`] of some rows suggests a preconditioner and its iterations. It goes first unless a factorization [costs](Costs) less.
//! It is then *watched*: after a set number of iterations, their rate says what the rest would cost, and a cheaper way takes over.

use super::{
    Method, Options,
    choice::{Choice, Factorization},
    cost::Costs,
    driver::Driver,
    options::Family,
    report::Outcome,
    rule::Verdict,
};
use crate::{Bsr, Error, Matrix, Result, Scalar, krylov::Stop, ldl::Symmetry, lu, matrix::Survey};

/// An unknown with a smaller defect is coupled across the domain. Below the looser bound, it may be.
const SMALL_DEFECT: f64 = 0.01;
const MODEST_DEFECT: f64 = 0.1;

/// With this dominance, ILU(0) converges quickly at any size.
const CLEAR_DOMINANCE: f64 = 0.02;

/// Row sums below this are those of waves, and no rounding error.
const NEGATIVE_ROW_SUM: f64 = -1e-5;

/// With fewer rows of blocks, coarse levels do not repay their setup.
const FEW_ROWS: usize = 10_000;

/// A matrix with so few entries is ordered in some hundredths of a second, whatever its pattern suggests. A network's suggests far too much.
const FEW_ENTRIES: usize = 400_000;

/// So few flops take no longer, and the factor's answer is right to rounding.
const FEW_FLOPS: f64 = 1e9;

/// With fewer blocks in the average row, the graph is nearly a tree, and its factor has next to no fill.
const THIN_ROW: f64 = 3.5;

/// The iterations that are expected of a preconditioner that suits the matrix, of CPR, and of one of which nothing is known.
const FEW_ITERATIONS: f64 = 15.0;
const CPR_ITERATIONS: f64 = 50.0;
const MANY_ITERATIONS: f64 = 150.0;

/// An iteration that has gained nothing is expected to need this many times what it has taken, unless it has taken the second number.
const PLATEAU_LENGTHS: f64 = 4.0;
const LONGEST_PLATEAU: usize = 900;

/// What to do with each matrix of one pattern and one symmetry. Each has its reason.
#[derive(Clone)]
pub(super) enum Course {
    Factor(String),
    Watch(Watch),
    /// No factorization is wanted or within reach, so the iteration goes on with all its means.
    Iterate(Family, String),
}

#[derive(Clone)]
pub(super) struct Watch {
    pub family: Family,
    /// The iterations after which the course is reconsidered, as it also is if the first method stalls.
    pub patience: usize,
    pub why: String,
    /// What to try next, if a factorization is dear.
    alternative: Option<Family>,
}

/// What a survey suggests.
struct Suggestion {
    family: Family,
    /// Those of BiCGSTAB, or half those of conjugate gradients.
    iterations: f64,
    alternative: Option<Family>,
    why: &'static str,
}

impl Suggestion {
    fn new(survey: &Survey, block_rows: usize, is_symmetric: bool) -> Self {
        let unknowns_within = |bound: f64| survey.defects.iter().filter(|&&defect| defect <= bound).count();
        let may_coarsen = block_rows >= FEW_ROWS && !survey.has_zero_on_diagonal;
        let multilevel = |bound: f64| match unknowns_within(bound) {
            _ if !may_coarsen => None,
            0 => None,
            count if is_symmetric || count == survey.defects.len() => {
                (survey.has_diagonal_of_one_sign && survey.row_sum >= NEGATIVE_ROW_SUM || count > 1)
                    .then_some(Family::Amg)
            }
            1 => Some(Family::Cpr),
            _ => None,
        };
        // A reservoir's Jacobian is so ill-conditioned that even a modest defect makes ILU(0) slow.
        let first =
            multilevel(SMALL_DEFECT).or(multilevel(MODEST_DEFECT).filter(|&family| family == Family::Cpr));
        let (family, iterations, why) = match first {
            Some(Family::Cpr) => {
                (Family::Cpr, CPR_ITERATIONS, "one unknown of each block acts as a pressure")
            }
            Some(family) => (family, FEW_ITERATIONS, "its rows sum to nearly zero, which suits multigrid"),
            None if survey.dominance >= CLEAR_DOMINANCE => {
                (Family::Incomplete, FEW_ITERATIONS, "its diagonal dominates, which suits ILU(0)")
            }
            None => {
                (Family::Incomplete, MANY_ITERATIONS, "nothing suggests a better preconditioner than ILU(0)")
            }
        };
        let alternative = if first.is_some() { Some(Family::Incomplete) } else { multilevel(MODEST_DEFECT) };
        Self { family, iterations, alternative, why }
    }
}

impl Options {
    /// Whether a factorization may take the place of an iteration on a matrix that would get this one.
    fn allows(&self, factorization: Option<Factorization>) -> bool {
        self.method == Method::Auto
            && factorization.is_some_and(|it| it != Factorization::Lu || !self.asks_for_iteration())
    }
}

impl<T: Scalar> Driver<T> {
    /// The course for the first matrix, whose symmetry has led to this choice.
    pub(super) fn first_course(&mut self, a: &Matrix<T>, choice: &Choice) -> Result<Course> {
        let (options, may_factor) = (&self.options, self.options.allows(choice.factorization));
        let factor = |why: &str| Ok(Course::Factor(why.into()));
        let sparse = match (options.fixed_family(), a) {
            (Some(family @ (Family::Amg | Family::Cpr)), _) => {
                return Ok(Course::Iterate(
                    family,
                    format!("the preconditioner {} was asked for", family.name(options)),
                ));
            }
            (None, Matrix::Sparse(a)) => a,
            (family, _) if !may_factor => {
                return Ok(Course::Iterate(family.unwrap_or(Family::Incomplete), String::new()));
            }
            (_, Matrix::Sparse(_)) => return factor(""),
            _ => {
                return factor(if choice.factorization == Some(Factorization::Lu) {
                    "it is dense"
                } else {
                    ""
                });
            }
        };
        let (pattern, is_symmetric) = (sparse.pattern(), choice.is_hermitian);
        let is_thin = (pattern.blocks() as f64) < THIN_ROW * pattern.block_rows() as f64;
        let is_small = pattern.block_rows() < FEW_ROWS && pattern.nnz() <= FEW_ENTRIES;
        let is_complex_symmetric = choice.factorization == Some(Factorization::Ldl(Symmetry::Symmetric));
        if may_factor
            && (options.needs_sparse_factor()
                || is_complex_symmetric
                || is_symmetric && (is_thin || is_small))
        {
            return factor("");
        }

        let survey = Survey::of(sparse)?;
        let Suggestion { family, iterations, alternative, why } =
            Suggestion::new(&survey, pattern.block_rows(), is_symmetric);
        let may_be_definite =
            survey.has_diagonal_of_one_sign && (survey.row_sum >= NEGATIVE_ROW_SUM || family == Family::Amg);
        if may_factor && is_symmetric && !may_be_definite {
            return factor("");
        }
        let costs = Costs::of(pattern);
        let iterating = costs.setup(family) + options.solves as f64 * iterations * costs.iteration(family);
        if may_factor && let Some(why) = self.reason_to_factor(a, sparse, choice, iterating)? {
            return factor(why);
        }
        Ok(match (may_factor, alternative, self.options.method) {
            (false, None, _) | (_, _, Method::Krylov(_)) => Course::Iterate(family, why.into()),
            _ => Course::Watch(Watch {
                family,
                patience: patience(iterations, choice),
                why: why.into(),
                alternative,
            }),
        })
    }

    /// Why a factorization should go first, if it costs less than `iterating`. The matrix is ordered only if that may well be so.
    fn reason_to_factor(
        &mut self,
        a: &Matrix<T>,
        sparse: &Bsr<T>,
        choice: &Choice,
        iterating: f64,
    ) -> Result<Option<&'static str>> {
        let (costs, is_lu) = (Costs::of(sparse.pattern()), choice.factorization == Some(Factorization::Lu));
        if sparse.nnz() <= FEW_ENTRIES || costs.guessed_factorization(!is_lu, iterating)? <= iterating {
            match self.planned_size(a, sparse, is_lu) {
                Err(Error::OutOfMemory { .. }) => return Ok(None),
                Ok(size @ (_, flops))
                    if flops <= FEW_FLOPS
                        || costs.planned_factorization(size, self.options.solves as f64) <= iterating =>
                {
                    return Ok(Some(if is_lu { "its LU factor is cheap" } else { "its factor is cheap" }));
                }
                planned => planned?,
            };
        }
        // ILU(0) would make it unsymmetric, and know nothing of its conditioning.
        let is_unpromising = iterating >= MANY_ITERATIONS * costs.iteration(Family::Incomplete);
        let has_definite_core =
            is_lu && is_unpromising && lu::has_definite_core(sparse, self.options.cholesky.tolerance::<T>())?;
        Ok(has_definite_core.then_some("it looks definite without its singletons"))
    }

    /// Orders the matrix, and gives the entries and the flops of its factor. LDLᵀ starts from Cholesky's ordering.
    fn planned_size(&mut self, a: &Matrix<T>, sparse: &Bsr<T>, is_lu: bool) -> Result<(u64, f64)> {
        if is_lu {
            return Ok(self.plan_lu(a)?.cost());
        }
        let analysis = self.analysis(sparse.pattern())?;
        Ok((analysis.factor_nnz(), analysis.factor_flops()))
    }

    /// What follows a watched iteration that came to this outcome. `choice` is the one that the matrix's symmetry leads to.
    pub(super) fn next_course(
        &mut self,
        a: &Matrix<T>,
        choice: &Choice,
        watch: Watch,
        outcome: &Outcome,
    ) -> Result<Course> {
        let Matrix::Sparse(sparse) = a else { unreachable!("only a sparse matrix is watched") };
        if self.ladder.multilevel.forget_if_reused() {
            return Ok(Course::Watch(watch));
        }
        let (costs, limit) = (Costs::of(sparse.pattern()), self.options.krylov.max_iterations);
        let per_iteration = |family| costs.iteration(family) * if choice.is_hermitian { 0.5 } else { 1.0 };
        let solves = self.options.solves as f64;

        // What each way would cost from here. A factorization is looked into only as far as it could win.
        let is_only_slow = outcome.verdict == Verdict::Failed(Stop::MaxIterations);
        let (done, left) = (watch.patience as f64, outcome.iterations_to_go());
        // Krylov methods often dwell on a plateau first. With nothing else to iterate with, that is not yet worth a dear factor.
        let may_be_plateau = watch.alternative.is_none() && watch.patience < LONGEST_PLATEAU;
        let left = if may_be_plateau { left.min(PLATEAU_LENGTHS * done) } else { left };
        let left = Some(left).filter(|left| is_only_slow && done + left <= limit as f64);
        let going_on = left.map_or(f64::INFINITY, |left| solves * left * per_iteration(watch.family));
        let changing = watch.alternative.map_or(f64::INFINITY, |family| {
            let iterations =
                if family == Family::Incomplete { 2.0 * MANY_ITERATIONS } else { CPR_ITERATIONS };
            costs.setup(family) + solves * iterations * costs.iteration(family)
        });
        let most = if is_only_slow && outcome.was_converging() {
            solves * limit as f64 * per_iteration(watch.family)
        } else {
            f64::INFINITY
        };
        let (iterating, is_lu) =
            (going_on.min(changing).min(most), choice.factorization == Some(Factorization::Lu));

        let setback = outcome.setbacks.first().map_or("the iteration failed", String::as_str);
        if let Some(factorization) =
            choice.factorization.filter(|_| self.options.allows(choice.factorization))
            && (iterating.is_infinite()
                || sparse.nnz() <= FEW_ENTRIES
                || costs.guessed_factorization(!is_lu, iterating)? <= iterating)
        {
            match self.planned_size(a, sparse, is_lu) {
                Ok(size) if costs.planned_factorization(size, solves) <= iterating => {
                    return Ok(Course::Factor(format!("{} took over since {setback}", factorization.name())));
                }
                Ok(_) | Err(Error::OutOfMemory { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(match watch.alternative {
            _ if going_on < changing => {
                Course::Watch(Watch { patience: (2 * watch.patience).min(limit), ..watch })
            }
            Some(family) => {
                let why = format!("{} took over since {setback}", family.name(&self.options));
                Course::Watch(Watch {
                    family,
                    patience: patience(MANY_ITERATIONS, choice),
                    why,
                    alternative: None,
                })
            }
            None => Course::Iterate(watch.family, watch.why),
        })
    }
}

/// The iterations to allow before a first look, if so many are expected.
fn patience(expected: f64, choice: &Choice) -> usize {
    /// Enough to see a rate, also after a slow start.
    const LEAST: f64 = 40.0;
    (expected.max(LEAST) * if choice.is_hermitian { 2.0 } else { 1.0 }) as usize
}
