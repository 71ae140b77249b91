//! Whether a solve starts with a factorization or with an iteration, with which preconditioner, and what follows if that was wrong.
//!
//! The [`Suggestion`] for the matrix goes first unless a factorization [costs](Costs) less.
//! It is then *watched*: after a set number of iterations, their rate says what the rest would cost, and a cheaper way takes over.

use super::{
    Method, Options,
    choice::{Choice, Factorization},
    cost::Costs,
    driver::{Driver, timed},
    options::Family,
    report::Outcome,
    rule::Verdict,
    suggestion::{MANY_ITERATIONS, SOME_ITERATIONS, Suggestion, may_be_definite},
};
use crate::{
    Bsr, Error, Matrix, Result, Scalar, krylov::Stop, ldl::Symmetry, lu, matrix::Survey, ranks::Ranks,
};

/// A matrix with so few entries is ordered in some hundredths of a second.
const FEW_ENTRIES: usize = 400_000;

/// A matrix with few entries, and fewer rows of blocks than this, is ordered without a guess at its factor.
const FEW_ROWS: usize = 10_000;

/// A network, unlike a mesh, has rows that are this many times as long as the average.
const HUB_RATIO: usize = 4;

/// So few flops take no longer, and the factor's answer is right to rounding.
const FEW_FLOPS: f64 = 1e9;

/// With fewer blocks in the average row, the graph is nearly a tree, and its factor has next to no fill.
const THIN_ROW: f64 = 3.5;

/// ILU(0) needs a probe of its error, which gains more digits than a solve, and so costs this many.
const PROBE_SOLVES: f64 = 1.5;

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
    costs: Costs,
}

impl Options {
    /// Whether a factorization may take the place of an iteration on a matrix that would get this one.
    fn allows(&self, factorization: Option<Factorization>, ranks: &Ranks) -> bool {
        self.method == Method::Auto
            && ranks.is_alone()
            && factorization.is_some_and(|it| it != Factorization::Lu || !self.asks_for_iteration())
    }
}

impl<T: Scalar> Driver<T> {
    /// The course for the first matrix, whose symmetry has led to this choice.
    pub(super) fn first_course(&mut self, a: &Matrix<T>, choice: &Choice) -> Result<Course> {
        let (options, may_factor) = (&self.options, self.options.allows(choice.factorization, a.ranks()));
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
        // Even a dense factor of it is cheap.
        let is_small = (pattern.shape().0 as f64).powi(3) / 3.0 <= FEW_FLOPS;
        let is_complex_symmetric = choice.factorization == Some(Factorization::Ldl(Symmetry::Symmetric));
        if may_factor
            && (options.needs_sparse_factor()
                || is_complex_symmetric
                || is_symmetric && (is_thin || is_small))
        {
            return factor("");
        }

        let survey = Survey::of(sparse)?;
        if may_factor && is_symmetric && !may_be_definite(&survey) {
            return factor("");
        }
        let Suggestion { family, iterations, alternative, is_promising, why } =
            Suggestion::new(sparse, &survey, is_symmetric)?;
        // Where ranks cut strong couplings, CPR is slow because its ILU(0) is. That alone would be far slower.
        let alternative = alternative.filter(|_| family != Family::Cpr || a.ranks().is_alone());
        // On a GPU the levels decide what ILU(0) costs. The iteration will use the analysis that counts them.
        if may_factor && family == Family::Incomplete && pattern.device().gpu().is_some() {
            timed(&mut self.setup.analyze, || self.ladder.analyze(pattern, options))?;
        }
        let costs = Costs::new(pattern, survey.node_size, is_symmetric, self.ladder.gpu_levels())?;
        let solves = options.solves as f64 + if family == Family::Incomplete { PROBE_SOLVES } else { 0.0 };
        let iterating = costs.setup(family) + solves * iterations * costs.iteration(family);
        let is_lu = choice.factorization == Some(Factorization::Lu);
        if may_factor && self.factor_costs_less(a, sparse, is_lu, &costs, iterating)? {
            return factor(if is_lu { "its LU factor is cheap" } else { "its factor is cheap" });
        }
        // ILU(0) would make it unsymmetric, and know nothing of its conditioning.
        if may_factor
            && is_lu
            && !is_promising
            && lu::has_definite_core(sparse, self.options.cholesky.tolerance::<T>())?
        {
            return factor("it looks definite without its singletons");
        }
        Ok(match (may_factor, alternative, self.options.method) {
            (false, None, _) | (_, _, Method::Krylov(_)) => Course::Iterate(family, why.into()),
            _ => Course::Watch(Watch {
                family,
                patience: patience(iterations, choice),
                why: why.into(),
                alternative,
                costs,
            }),
        })
    }

    /// Whether a factor fits, and costs less than `iterating`. A large matrix is ordered only if that may well be so.
    fn factor_costs_less(
        &mut self,
        a: &Matrix<T>,
        sparse: &Bsr<T>,
        is_lu: bool,
        costs: &Costs,
        iterating: f64,
    ) -> Result<bool> {
        // The guess suits a mesh. For a network it is far too high.
        let (pattern, rows) = (sparse.pattern(), sparse.pattern().block_rows());
        let is_worth_ordering = iterating.is_infinite()
            || pattern.nnz() <= FEW_ENTRIES
                && (rows < FEW_ROWS || pattern.longest_row() * rows > HUB_RATIO * pattern.blocks())
            || costs.factor_may_beat(iterating)?;
        if !is_worth_ordering {
            return Ok(false);
        }
        match self.planned_size(a, sparse, is_lu) {
            Ok(size @ (_, flops)) => Ok(flops <= FEW_FLOPS
                || costs.planned_factorization(size, self.options.solves as f64) <= iterating),
            Err(Error::OutOfMemory { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Orders the matrix, and gives the entries and the flops of its factor. LDLᵀ starts from Cholesky's ordering.
    fn planned_size(&mut self, a: &Matrix<T>, sparse: &Bsr<T>, is_lu: bool) -> Result<(u64, f64)> {
        if is_lu {
            return Ok(self.plan_lu(a)?.cost());
        }
        let analysis = self.analysis(sparse.pattern())?;
        Ok((analysis.factor_nnz(), analysis.factor_flops()))
    }

    /// What follows a watched iteration that came to this outcome, with `spent` iterations on all courses together.
    /// `choice` is the one that the matrix's symmetry leads to.
    pub(super) fn next_course(
        &mut self,
        a: &Matrix<T>,
        choice: &Choice,
        watch: Watch,
        outcome: &Outcome,
        spent: usize,
    ) -> Result<Course> {
        let Matrix::Sparse(sparse) = a else { unreachable!("only a sparse matrix is watched") };
        if self.ladder.multilevel.forget_if_reused() {
            return Ok(Course::Watch(watch));
        }
        let (costs, limit, solves) =
            (&watch.costs, self.options.krylov.max_iterations, self.options.solves as f64);
        let per_iteration = costs.iteration(watch.family) * if choice.is_hermitian { 0.5 } else { 1.0 };
        let is_only_slow = outcome.verdict == Verdict::Failed(Stop::MaxIterations);
        // On a definite matrix for which multigrid is slow, ILU(0) is slower.
        // One that has stalled gives way to a factor, but ranks have only ILU(0) to turn to.
        let has_stalled_on_ranks = !a.ranks().is_alone() && !outcome.was_converging();
        let is_best_family =
            is_only_slow && choice.is_hermitian && watch.family == Family::Amg && !has_stalled_on_ranks;
        let alternative = watch.alternative.filter(|_| !is_best_family && spent < limit);

        // Krylov methods often dwell on a plateau first. With nothing else to iterate with, that is not yet worth a dear factor.
        let (done, left) = (spent as f64, outcome.iterations_to_go());
        let may_be_plateau = alternative.is_none() && spent < LONGEST_PLATEAU;
        let left = if may_be_plateau { left.min(PLATEAU_LENGTHS * done) } else { left };

        // What each way would cost from here. The other solves are still to come, and so is a probe.
        let room = limit as f64 - done;
        let going_on = match is_only_slow && room > 0.0 && (left <= room || outcome.was_converging()) {
            true => (left.min(room) + solves * (done + left.min(room))) * per_iteration,
            false => f64::INFINITY,
        };
        let changing = alternative.map_or(f64::INFINITY, |family| {
            let iterations =
                if family == Family::Incomplete { 2.0 * MANY_ITERATIONS } else { SOME_ITERATIONS };
            costs.setup(family) + solves * iterations * costs.iteration(family)
        });
        let iterating = going_on.min(changing);

        let setback = outcome.setbacks.first().map_or("the iteration failed", String::as_str);
        if let Some(factorization) =
            choice.factorization.filter(|_| self.options.allows(choice.factorization, a.ranks()))
            && self.factor_costs_less(a, sparse, factorization == Factorization::Lu, costs, iterating)?
        {
            return Ok(Course::Factor(format!("{} took over since {setback}", factorization.name())));
        }
        Ok(match alternative {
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
                    ..watch
                })
            }
            None => Course::Iterate(watch.family, watch.why),
        })
    }
}

/// The iterations to allow before a first look, if so many are expected.
fn patience(expected: f64, choice: &Choice) -> usize {
    /// Enough to see a rate, also after a slow start.
    const LEAST: f64 = 25.0;
    // Conjugate gradients take two steps for each of BiCGSTAB, and lose more by a new start.
    ((1.5 * expected).clamp(LEAST, MANY_ITERATIONS) * if choice.is_hermitian { 3.0 } else { 1.0 }) as usize
}
