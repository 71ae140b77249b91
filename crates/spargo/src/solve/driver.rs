//! What to run on a matrix, and what to say of the answers.

use std::time::{Duration, Instant};

use super::{
    Method, Options, Report, Solution,
    block::Block,
    complete::{Complete, Direct, is_near, is_stable},
    iteration::Tools,
    ladder::{Ladder, Rung},
    report::{Kept, Outcome},
    rule::{Rule, Verdict},
};
use crate::{
    Batch, Bsr, Device, Error, Layout, Matrix, Pattern, Result, Scalar, Vector, cholesky,
    dense::{self, BatchFactor, Failure, Triangle},
    error::require,
    ilu,
    krylov::{
        self,
        Method::{BiCgStab, Cg, Fgmres, Gmres},
        Preconditioner, Stop,
    },
    matrix::{Columns, Measures, Storage, symmetry},
};

/// What the last factorization took.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// The time to bring the matrix to another device, if it was.
    pub upload: Option<Duration>,
    /// The time for work on the pattern, which is zero once that is known.
    pub analyze: Duration,
    /// The time for work on the values.
    pub factor: Duration,
    /// The time for tuning, and what it found.
    pub autotune: Option<(Duration, Vec<ilu::Tuned>)>,
}

/// What to run on one matrix.
#[derive(Clone)]
pub(super) struct Choice {
    pub is_direct: bool,
    /// The Krylov methods to try in turn, should it come to that.
    methods: Vec<krylov::Method>,
    reason: String,
}

pub(super) struct Driver<T: Scalar> {
    pub options: Options,
    pub analysis: Option<cholesky::Analysis>,
    pub complete: Option<Complete<T>>,
    /// Why the last matrix has no complete factor, or one with lifted pivots.
    pub cholesky_failure: Option<Error>,
    pub ladder: Ladder<T>,
    pub setup: Setup,
    /// That for the last matrix, once it is ready for solves.
    pub choice: Option<Choice>,
    /// A dense matrix in compressed rows, once a Krylov method has needed that.
    sparse_copy: Option<Bsr<'static, T>>,
    krylov: krylov::Solver<T>,
}

/// Adds the time of some work, which waits for its device, to a total.
fn timed<R>(total: &mut Duration, work: impl FnOnce() -> R) -> R {
    let start = Instant::now();
    let result = work();
    *total += start.elapsed();
    result
}

impl<T: Scalar> Driver<T> {
    pub fn new((rows, columns): (usize, usize), options: &Options) -> Result<Self> {
        require!(rows == columns, "only a square system can be solved, not one of {rows} × {columns}");
        options.check()?;
        Ok(Self {
            options: options.clone(),
            analysis: None,
            complete: None,
            cholesky_failure: None,
            ladder: Ladder::new(),
            setup: Setup::default(),
            choice: None,
            sparse_copy: None,
            krylov: krylov::Solver::new(BiCgStab, &options.krylov)?,
        })
    }

    /// Frees all that is on a device.
    pub fn leave_device(&mut self) -> Result<()> {
        let mut ladder = Ladder::new();
        ladder.given = self.ladder.given.take();
        *self = Self {
            analysis: self.analysis.take(),
            setup: self.setup.clone(),
            ladder,
            ..Self::new((0, 0), &self.options)?
        };
        Ok(())
    }

    /// Does the work on a pattern that the method is sure to need.
    pub fn analyze(&mut self, pattern: &Pattern) -> Result<()> {
        match self.options.method {
            Method::Auto => Ok(()),
            Method::Direct | Method::Cholesky => self.allocate(pattern).map(drop),
            Method::Iterative | Method::Krylov(_) => self.ladder.analyze(pattern, &self.options),
        }
    }

    /// Chooses the method for a new matrix, wherever that is.
    pub fn choose(&mut self, a: &Matrix<T>) -> Result<Choice> {
        (self.choice, self.setup) = (None, Setup::default());
        let (method, is_batch) = (self.options.method, matches!(a, Matrix::Batch(_)));
        let (is_given, asked) = (self.ladder.given.is_some(), format!("the method {method} was asked for"));
        let direct = |reason: &str| Choice {
            is_direct: true,
            methods: vec![Cg, BiCgStab, Gmres],
            reason: reason.into(),
        };
        match method {
            Method::Direct | Method::Cholesky => return Ok(direct(&asked)),
            Method::Auto if is_batch && !is_given => {
                return Ok(direct("a batch is solved by Cholesky factorization"));
            }
            _ => require!(!is_batch, "a batch is solved only by Cholesky factorization"),
        }
        if let Method::Krylov(method) = method {
            return Ok(Choice { is_direct: false, methods: vec![method], reason: asked });
        }

        let tolerance = self.options.cholesky.tolerance::<T>();
        let looks_definite = timed(&mut self.setup.factor, || match a.storage() {
            Storage::Sparse(a) => a.looks_definite_to(tolerance),
            Storage::Dense(a) => a.looks_definite(tolerance),
        })?;
        let word = if T::IS_COMPLEX { "Hermitian" } else { "symmetric" };
        let reason = format!(
            "the matrix is {}{word} with a positive diagonal",
            if looks_definite { "" } else { "not " }
        );
        if looks_definite && method == Method::Auto && !is_given {
            return Ok(direct(&reason));
        }
        // A caller's preconditioner may itself be an iteration, which only FGMRES allows.
        let methods =
            [Cg, BiCgStab, if is_given { Fgmres } else { Gmres }][usize::from(!looks_definite)..].into();
        let reason = match method {
            Method::Auto if is_given => format!("a preconditioner was given, and {reason}"),
            Method::Auto => reason,
            _ => format!("{asked}, and {reason}"),
        };
        Ok(Choice { is_direct: false, methods, reason })
    }

    /// The choice for the last matrix, or an error if its factorization failed.
    pub fn ready_choice(&self) -> Result<&Choice> {
        let missing = || Error::Invalid("the solver has no values until a factorization succeeds".into());
        self.choice.as_ref().ok_or_else(missing)
    }

    /// Whether lost pivots are lifted.
    fn regularizes(&self) -> bool {
        self.options.method != Method::Cholesky || self.options.cholesky.regularize
    }

    /// The analysis for a sparse Cholesky factor.
    pub fn analysis(&mut self, pattern: &Pattern) -> Result<cholesky::Analysis> {
        if let Some(analysis) = &self.analysis {
            return Ok(analysis.clone());
        }
        let options = self.options.cholesky.clone().regularize(self.regularizes());
        let analysis = timed(&mut self.setup.analyze, || cholesky::Analysis::new(pattern, &options))?;
        require!(
            self.options.method == Method::Auto || analysis.reading().is_whole(),
            "the matrix is triangular, and so not symmetric: a solve needs the whole matrix, and never takes one triangle for it"
        );
        Ok(self.analysis.insert(analysis).clone())
    }

    fn allocate(&mut self, pattern: &Pattern) -> Result<()> {
        if self.complete.is_none() {
            let analysis = self.analysis(pattern)?;
            let factor =
                timed(&mut self.setup.analyze, || cholesky::Factor::allocate(&analysis, pattern.device()))?;
            self.complete = Some(Complete::Sparse(factor));
        }
        Ok(())
    }

    /// Prepares for solves with a matrix, on its device. With `may_move`, a factor that does not fit there is an error even under
    /// [`Method::Auto`], since the caller has another device to try.
    pub fn factor(&mut self, a: &Matrix<T>, mut choice: Choice, may_move: bool) -> Result<()> {
        (self.choice, self.cholesky_failure, self.sparse_copy) = (None, None, None);
        self.ladder.reset();
        if choice.is_direct {
            match self.factor_completely(a) {
                Err(error @ Error::OutOfMemory { .. }) if may_move => return Err(error),
                Err(error @ (Error::NotPositiveDefinite { .. } | Error::OutOfMemory { .. }))
                    if self.may_iterate(a) =>
                {
                    choice.is_direct = false;
                    choice.reason = format!(
                        "Cholesky failed ({}), so an iterative method took over",
                        self.options.describe(&error)
                    );
                    self.cholesky_failure = Some(error);
                }
                factored => factored?,
            }
        }
        if !choice.is_direct {
            self.complete = None;
            self.factor_incompletely(a)?;
        } else if let Some(error) = &self.cholesky_failure {
            choice.reason += &format!("; lost pivots were lifted, since {}", self.options.describe(error));
        }
        self.choice = Some(choice);
        Ok(())
    }

    fn may_iterate(&self, a: &Matrix<T>) -> bool {
        self.options.method == Method::Auto && !matches!(a, Matrix::Batch(_))
    }

    fn factor_completely(&mut self, a: &Matrix<T>) -> Result<()> {
        match a.storage() {
            Storage::Sparse(a) => self.allocate(a.pattern())?,
            Storage::Dense(_) if self.complete.is_some() => {}
            Storage::Dense(batch) => {
                let cholesky = &self.options.cholesky;
                let mut options = dense::Options::default()
                    .regularize(self.regularizes())
                    .progress(cholesky.progress.clone());
                if !self.may_iterate(a) {
                    // Otherwise the choice of the method has checked it.
                    options = options.symmetry_tolerance(cholesky.tolerance::<T>());
                }
                // One layout for all, so that the bits do not depend on the matrix's.
                let storage =
                    Batch::zeros(batch.count(), batch.shape(), Layout::ColumnMajor, batch.device())?;
                self.complete =
                    Some(Complete::Dense(BatchFactor::unfactored(storage, Triangle::Lower, &options)));
            }
        }
        timed(&mut self.setup.factor, || match (&mut self.complete, a) {
            (Some(Complete::Sparse(factor)), Matrix::Sparse(a)) => factor.refactor(a),
            (Some(Complete::Dense(factors)), Matrix::Dense(a)) => {
                factors.refactor(&a.view().into()).and_then(|()| factors.check())
            }
            (Some(Complete::Dense(factors)), Matrix::Batch(a)) => factors.refactor(a),
            _ => unreachable!("a driver's matrices are all of one kind"),
        })?;
        if !matches!(a, Matrix::Batch(_)) {
            self.cholesky_failure = self.complete.as_ref().and_then(|complete| complete.avoided_error(0, 1));
        }
        Ok(())
    }

    fn factor_incompletely(&mut self, a: &Matrix<T>) -> Result<()> {
        let Self { options, ladder, setup, sparse_copy, .. } = self;
        let a = timed(&mut setup.analyze, || in_compressed_rows(a, sparse_copy, options))?;
        timed(&mut setup.analyze, || ladder.analyze(a.pattern(), options))?;
        timed(&mut setup.factor, || match ladder.rungs(options)[0] {
            first @ Rung::Incomplete(_) => ladder.prepare(first, a, options).map(drop),
            _ => a.check_finite(),
        })?;
        if std::mem::take(&mut options.autotune) {
            let start = Instant::now();
            let tuned = ladder.autotune(a)?;
            setup.autotune = Some((start.elapsed(), tuned));
        }
        Ok(())
    }

    /// `z = M⁻¹ r` with the complete factor, or else with the preconditioner that was asked for.
    pub fn precondition_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        self.ready_choice()?;
        let first = self.ladder.rungs(&self.options)[0];
        if let Some(complete) = &mut self.complete {
            complete.apply_into(r, z)
        } else if let Some(error) = self.ladder.failure(first) {
            Err(error.duplicate())
        } else {
            match self.ladder.get(first) {
                Some(m) => m.apply_into(r, z),
                None => z.copy_from(r),
            }
        }
    }

    /// Solves for right-hand sides in any layout and on any device.
    pub fn solve_batch(
        &mut self,
        a: &Matrix<T>,
        b: &Batch<T>,
        guess: Option<&Batch<T>>,
    ) -> Result<Solution<T>> {
        let columns = Columns::of(a, b)?;
        let mut x = columns.start(guess, a.device())?;
        let report = self.solve(&Block { a, columns, b: &columns.pack(b, a.device())? }, &mut x)?;
        Ok(Solution { x: columns.unpack(x, b.device())?, report })
    }

    /// Solves for each column of a block, from the guesses in `x`.
    pub fn solve(&mut self, block: &Block<T>, x: &mut Vector<T>) -> Result<Report> {
        let Choice { methods, reason, .. } = self.ready_choice()?.clone();
        let Block { a, columns, b } = *block;
        let rule = Rule::new::<T>(&self.options.krylov);
        let asymmetry = self.options.cholesky.tolerance::<T>().max(symmetry::rounding::<T>());
        let rhs_norms = columns.finite_norms(b, "the right-hand side")?;
        let has_guess = columns.finite_norms(x, "the starting guess")?.iter().any(|&norm| norm > 0.0);

        // With a complete factor, all columns share its passes, unless the guesses will do.
        let direct = match &mut self.complete {
            None => None,
            Some(complete) => {
                let may_keep = has_guess && !rhs_norms.contains(&0.0);
                let kept = may_keep.then(|| Direct::of_guess(block, x, rule)).transpose()?.flatten();
                Some(kept.map_or_else(|| complete.solve(block, x, rule, asymmetry), Ok)?)
            }
        };

        // Each column that this leaves unsettled is iterated on, and each gets a verdict.
        let (mut verdicts, mut hardest) = (Vec::with_capacity(columns.count()), None::<(usize, Outcome)>);
        for k in 0..columns.count() {
            let column = direct.as_ref().map(|direct| direct.columns[k]);
            let measures = column.map(|column| column.measures).unwrap_or_default();
            let verdict = column.and_then(|column| rule.accept(&measures, column.error_estimate));
            // Refinement has stalled short of what a stable solve gives, though the factor is this matrix's own.
            let polish = column.is_some_and(|column| column.error_estimate.is_none())
                && direct.as_ref().is_some_and(|direct| direct.passes > 1)
                && self.cholesky_failure.is_none()
                && is_near(&measures, asymmetry)
                && !is_stable(rule, &measures);
            let outcome = match verdict {
                _ if matches!(a, Matrix::Batch(_))
                    || (column.is_some() && !measures.residual.plain.is_finite()) =>
                {
                    Outcome {
                        verdict: verdict.unwrap_or(Verdict::Failed(Stop::Stagnation)),
                        measures,
                        ..Outcome::default()
                    }
                }
                Some(verdict) if !polish => Outcome { verdict, measures, ..Outcome::default() },
                _ => {
                    let rows = k * columns.rows..(k + 1) * columns.rows;
                    self.tools(a, &methods)?.solve(
                        &b.slice(rows.clone())?,
                        &mut x.slice_mut(rows)?,
                        polish,
                    )?
                }
            };
            verdicts.push((outcome.verdict, outcome.measures));
            if hardest.as_ref().is_none_or(|(_, hardest)| outcome.hardness() > hardest.hardness()) {
                hardest = Some((k, outcome));
            }
        }

        let (k, mut hardest) = hardest.unwrap_or_default();
        if direct.is_none() && hardest.route.is_none() {
            hardest.route = Some((methods[0], self.ladder.rungs(&self.options)[0]));
        }
        let error = hardest.has_failed().then(|| self.error(block, k, &mut hardest));
        let mut report =
            Report::new::<T>(hardest, direct.map_or(0, |direct| direct.passes), &reason, &self.options);
        report.perturbed_pivots = self.complete.as_ref().map_or(0, Complete::perturbed_pivots);
        report.error = error.map(Kept);
        match (&self.complete, a) {
            (Some(Complete::Dense(factors)), Matrix::Batch(_)) => {
                conclude_batch(factors, columns, &verdicts, x, &mut report)?
            }
            _ => verdicts.iter().for_each(|(verdict, measures)| report.include(*verdict, measures)),
        }
        Ok(report)
    }

    fn tools<'a>(&'a mut self, a: &'a Matrix<T>, methods: &'a [krylov::Method]) -> Result<Tools<'a, T>> {
        let mut rungs = Vec::from_iter(self.complete.is_some().then_some(Rung::Complete));
        if self.complete.is_none() || self.may_iterate(a) {
            rungs.extend(self.ladder.rungs(&self.options));
        }
        let Self { options, krylov, complete, ladder, sparse_copy, .. } = self;
        let a = in_compressed_rows(a, sparse_copy, options)?;
        Ok(Tools { a, options, krylov, complete: complete.as_mut(), ladder, rungs, methods })
    }

    /// The error for column `k`, which has failed.
    fn error(&self, Block { a, columns, .. }: &Block<T>, k: usize, outcome: &mut Outcome) -> Error {
        let (matrix, column) = (k / columns.width, k % columns.width + self.options.index_base);
        if matches!(a, Matrix::Batch(_)) {
            let avoided =
                self.complete.as_ref().and_then(|complete| complete.avoided_error(matrix, columns.matrices));
            if avoided.is_some() {
                outcome.verdict = Verdict::Failed(Stop::Singular);
            } else {
                outcome.setbacks.push("refinement could not show two correct digits".into());
            }
            return outcome.error::<T>(
                avoided.as_ref(),
                Some(format!("matrix {matrix} of the batch")),
                &self.options,
            );
        }
        let first_cause =
            self.cholesky_failure.as_ref().filter(|error| matches!(error, Error::NotPositiveDefinite { .. }));
        outcome.error::<T>(
            first_cause,
            (columns.width > 1).then(|| format!("right-hand side {column}")),
            &self.options,
        )
    }
}

/// The matrix itself if it is sparse, and otherwise its nonzero entries, which `copy` keeps.
fn in_compressed_rows<'a, T: Scalar>(
    a: &'a Matrix<T>,
    copy: &'a mut Option<Bsr<'static, T>>,
    options: &Options,
) -> Result<&'a Bsr<'a, T>> {
    match (a, copy) {
        (Matrix::Sparse(a), _) => Ok(a),
        (_, Some(copy)) => Ok(copy),
        (_, none) => {
            let on_host = a.to_sparse(options.block_size)?;
            Ok(none.insert(if *a.device() == Device::cpu() { on_host } else { on_host.to(a.device())? }))
        }
    }
}

/// Lists the matrices of a batch that failed, and gives them NaN. The report's figures are those of the others.
fn conclude_batch<T: Scalar>(
    factors: &BatchFactor<T>,
    columns: Columns,
    verdicts: &[(Verdict, Measures)],
    x: &mut Vector<T>,
    report: &mut Report,
) -> Result<()> {
    let mut spoiling = vec![1.0; columns.count()];
    for matrix in 0..columns.matrices {
        let (own, failure) =
            (matrix * columns.width..(matrix + 1) * columns.width, Failure::find(factors.failures(), matrix));
        if failure.is_some()
            || verdicts[own.clone()].iter().any(|(verdict, _)| matches!(verdict, Verdict::Failed(_)))
        {
            report.failures.push((matrix, failure));
            spoiling[own].fill(f64::NAN);
        } else {
            verdicts[own].iter().for_each(|(verdict, measures)| report.include(*verdict, measures));
        }
    }
    if report.failures.is_empty() {
        return Ok(());
    }
    report.met_tolerance = false;
    report.error = factors.check().err().map(Kept).or(report.error.take());
    let ones = Vector::from(vec![1.0; columns.matrices * columns.rows]).to(x.device())?;
    columns.scale(x, &ones, Some(&spoiling))
}
