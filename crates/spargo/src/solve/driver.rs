//! What to run on a matrix, and the factors for it.

use std::time::{Duration, Instant};

use super::{
    Method, Options,
    complete::Complete,
    iteration::Tools,
    ladder::{Ladder, Rung},
};
use crate::{
    Batch, Bsr, Device, Error, Layout, Matrix, Pattern, Result, Scalar, Vector, cholesky,
    dense::{self, BatchFactor, Triangle},
    error::require,
    ilu,
    krylov::{
        self,
        Method::{BiCgStab, Cg, Fgmres, Gmres},
        Preconditioner,
    },
    matrix::Storage,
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
    pub methods: Vec<krylov::Method>,
    pub reason: String,
}

pub(super) struct Driver<T: Scalar> {
    pub options: Options,
    pub analysis: Option<cholesky::Analysis>,
    pub complete: Option<Complete<T>>,
    /// Why the last matrix has no complete factor, or one with lifted pivots.
    pub cholesky_failure: Option<Error>,
    /// For each matrix that Cholesky was tried on, whether it may be so ill-conditioned that a small residual says too little.
    pub doubts: Vec<bool>,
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
            doubts: Vec::new(),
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
        } else if is_given {
            // It may be unsymmetric, which CG does not allow, or itself an iteration, which GMRES does not.
            let reason = "a preconditioner was given".into();
            return Ok(Choice { is_direct: false, methods: vec![BiCgStab, Fgmres], reason });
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
        if looks_definite && method == Method::Auto {
            return Ok(direct(&reason));
        }
        let methods = if looks_definite { vec![Cg, BiCgStab, Gmres] } else { vec![BiCgStab, Gmres] };
        let reason = if method == Method::Auto { reason } else { format!("{asked}, and {reason}") };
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
        self.doubts.clear();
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
                    // Rounding makes a pivot negative in a definite matrix too, if that is ill-conditioned enough.
                    self.doubts = vec![matches!(error, Error::NotPositiveDefinite { .. })];
                    self.cholesky_failure = Some(error);
                }
                factored => factored?,
            }
        }
        if !choice.is_direct {
            self.complete = None;
            self.factor_incompletely(a)?;
            // Zeros that are stored on one side alone make an incomplete factor unsymmetric.
            if let ([Cg, _, ..], Matrix::Sparse(a)) = (&choice.methods[..], a)
                && !a.pattern().is_symmetric()
            {
                choice.methods.remove(0);
            }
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
        if let Some(complete) = &mut self.complete {
            self.doubts = timed(&mut self.setup.factor, || complete.doubts(a))?;
            self.cholesky_failure = complete.avoided_error(0, 1).filter(|_| !matches!(a, Matrix::Batch(_)));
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

    /// What the iteration on a column works with.
    pub fn tools<'a>(&'a mut self, a: &'a Matrix<T>, methods: &'a [krylov::Method]) -> Result<Tools<'a, T>> {
        let mut rungs = Vec::from_iter(self.complete.is_some().then_some(Rung::Complete));
        if self.complete.is_none() || self.may_iterate(a) {
            rungs.extend(self.ladder.rungs(&self.options));
        }
        let is_in_doubt = self.doubts.contains(&true);
        let Self { options, krylov, complete, ladder, sparse_copy, .. } = self;
        let a = in_compressed_rows(a, sparse_copy, options)?;
        Ok(Tools { a, options, krylov, complete: complete.as_mut(), ladder, rungs, methods, is_in_doubt })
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
