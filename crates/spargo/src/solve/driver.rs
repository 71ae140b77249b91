//! What to run on a matrix, and the factors for it.

use std::time::{Duration, Instant};

use super::{
    Method, Options,
    choice::{Choice, Factorization, Request, triangular},
    complete::Complete,
    course::Course,
    iteration::Tools,
    ladder::{Ladder, Rung},
    options::Family,
    report::Outcome,
};
use crate::{
    Batch, Bsr, Device, Error, Layout, Matrix, Pattern, Result, Scalar, Vector, cholesky,
    dense::{self, BatchFactor, Triangle},
    error::require,
    ilu,
    krylov::{
        self,
        Method::{BiCgStab, Cg},
        Preconditioner,
    },
    ldl::{Decomposition, Planner, Symmetry},
    lu,
    matrix::Storage,
    names::counted,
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

pub(super) struct Driver<T: Scalar> {
    pub options: Options,
    pub analysis: Option<cholesky::Analysis>,
    pub complete: Option<Complete<T>>,
    /// An LDLᵀ or LU that has its plan but no factor, while another method runs.
    idle: Option<Complete<T>>,
    /// It is set by the first matrix, and serves all whose symmetry leads to the same factorization. A slow iteration changes it.
    course: Option<(Option<Factorization>, Course)>,
    /// Why the last matrix has no Cholesky factor, or one with lifted pivots.
    pub cholesky_failure: Option<Error>,
    /// For each matrix that a factorization was tried on, whether it may be so ill-conditioned that a small residual says too little.
    pub doubts: Vec<bool>,
    /// Whether a backward stable answer is returned even if it misses the tolerance.
    pub accepts_stability: bool,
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

pub(super) fn check_square((rows, columns): (usize, usize)) -> Result<()> {
    require!(
        rows == columns,
        "only a square system can be solved, not one of {rows} × {columns}; for least squares, use lstsq"
    );
    Ok(())
}

impl<T: Scalar> Driver<T> {
    pub fn new(options: &Options) -> Result<Self> {
        options.check()?;
        Ok(Self {
            options: options.clone(),
            analysis: None,
            complete: None,
            idle: None,
            course: None,
            cholesky_failure: None,
            accepts_stability: false,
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
        self.put_aside()?;
        self.ladder.release();
        *self = Self {
            analysis: self.analysis.take(),
            idle: self.idle.take(),
            course: self.course.take(),
            accepts_stability: self.accepts_stability,
            setup: self.setup.clone(),
            ladder: std::mem::replace(&mut self.ladder, Ladder::new()),
            ..Self::new(&self.options)?
        };
        Ok(())
    }

    /// Does the work on a pattern that the method is sure to need.
    pub fn analyze(&mut self, pattern: &Pattern) -> Result<()> {
        match self.options.method {
            Method::Auto | Method::Ldl | Method::Lu => Ok(()),
            Method::Direct if !pattern.is_symmetric_on_device()? => Ok(()),
            Method::Direct | Method::Cholesky => self.allocate(pattern).map(drop),
            _ if self.options.fixed_family() == Some(Family::Incomplete) => {
                self.ladder.analyze(pattern, &self.options)
            }
            Method::Iterative | Method::Krylov(_) => Ok(()),
        }
    }

    /// Chooses the method for a new matrix, wherever that is.
    pub fn choose(&mut self, a: &Matrix<T>) -> Result<Choice> {
        (self.choice, self.setup) = (None, Setup::default());
        self.options.check_for(a.shape().0)?;
        let choice = self.choose_by_symmetry(a)?;
        let has_course = matches!(self.options.method, Method::Auto | Method::Iterative | Method::Krylov(_));
        if !has_course || self.ladder.given.is_some() || matches!(a, Matrix::Batch(_)) {
            return Ok(choice);
        }
        let course = match self.course.take() {
            Some((factorization, course)) if factorization == choice.factorization => course,
            _ => {
                self.ladder.multilevel = Default::default();
                self.first_course(a, &choice)?
            }
        };
        Ok(self.follow(choice, course))
    }

    fn choose_by_symmetry(&mut self, a: &Matrix<T>) -> Result<Choice> {
        let inertia = self.complete.as_ref().and_then(|complete| complete.ldl()?.summary().ok()?.inertia);
        let request = Request {
            method: self.options.method,
            has_preconditioner: self.ladder.given.is_some(),
            tolerance: self.options.cholesky.tolerance::<T>(),
            was_indefinite: inertia.is_some_and(|inertia| inertia.negative > 0),
        };
        timed(&mut self.setup.factor, || Choice::new(a, request))
    }

    fn follow(&mut self, choice: Choice, course: Course) -> Choice {
        let (_, course) = self.course.insert((choice.factorization, course));
        choice.on_course(course)
    }

    /// Prepares for what follows a watched iteration that came to this outcome, with `spent` iterations in all.
    pub fn change_course(&mut self, a: &Matrix<T>, outcome: &Outcome, spent: usize) -> Result<()> {
        let Some((_, Course::Watch(watch))) = self.course.clone() else {
            unreachable!("only a watch has patience")
        };
        let (choice, family) = (self.choose_by_symmetry(a)?, watch.family);
        let course = self.next_course(a, &choice, watch, outcome, spent)?;
        let choice = self.follow(choice, course);
        if choice.factorization.is_some() || choice.family != family {
            self.ladder.release();
            return self.factor(a, choice, false);
        }
        // The ladder prepares a rung when it is first needed. A plan that was made to learn its cost is kept for later.
        self.put_aside()?;
        (self.choice, self.ladder.growth) = (Some(choice), None);
        Ok(())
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
        if self.options.method != Method::Auto && !analysis.stored_triangle().is_whole() {
            return Err(triangular());
        }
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
        match self.factor_completely(a, &mut choice) {
            Err(error @ Error::OutOfMemory { .. }) if may_move => return Err(error),
            Err(error @ (Error::OutOfMemory { .. } | Error::FactorOverflow { .. }))
                if self.may_iterate(a) =>
            {
                let name = choice.factorization.take().map_or("", Factorization::name);
                choice.reason = format!(
                    "{name} failed ({}), so an iterative method took over",
                    self.options.describe(&error)
                );
                // Rounding makes a pivot negative in a definite matrix too, if that is ill-conditioned enough.
                self.doubts = vec![self.cholesky_failure.is_some()];
                self.cholesky_failure.get_or_insert(error);
            }
            factored => factored?,
        }
        if choice.factorization.is_none() {
            self.put_aside()?;
            self.complete = None;
            self.prepare_iteration(a, choice.family)?;
            // Zeros that are stored on one side alone make an incomplete factor unsymmetric.
            if let ([Cg, _, ..], Matrix::Sparse(a)) = (&choice.methods[..], a)
                && choice.family != Family::Amg
                && !a.pattern().is_symmetric_on_device()?
            {
                choice.methods.remove(0);
            }
        } else if let Some(error) = self.lifting(a) {
            choice.reason += &format!("; lost pivots were lifted, since {}", self.options.describe(&error));
        } else if let Some(Ok(summary @ lu::Summary { is_cholesky: true, .. })) =
            self.complete.as_ref().and_then(Complete::lu).map(lu::Decomposition::summary)
        {
            choice.reason += &format!(
                "; Cholesky factored what remains without {}",
                counted(summary.singletons, "singleton")
            );
        }
        self.choice = Some(choice);
        Ok(())
    }

    fn may_iterate(&self, a: &Matrix<T>) -> bool {
        self.options.method == Method::Auto && !matches!(a, Matrix::Batch(_))
    }

    /// If the complete factor of a single matrix has lifted pivots, the error that this avoided.
    fn lifting(&self, a: &Matrix<T>) -> Option<Error> {
        self.complete.as_ref()?.avoided_error(0, 1).filter(|_| !matches!(a, Matrix::Batch(_)))
    }

    /// Makes the factor that was chosen, if any was. LDLᵀ takes over where Cholesky proves indefinite, and the choice then says so.
    fn factor_completely(&mut self, a: &Matrix<T>, choice: &mut Choice) -> Result<()> {
        if choice.factorization == Some(Factorization::Cholesky) {
            let may_pivot = self.options.method != Method::Cholesky && !matches!(a, Matrix::Batch(_));
            let failure = match self.factor_by_cholesky(a) {
                Err(error @ Error::NotPositiveDefinite { .. }) if may_pivot => Some(error),
                factored => factored.map(|()| self.lifting(a))?,
            };
            // A pivot that is only just negative gets lifted, which is right only if it stands for a null vector.
            let is_indefinite =
                matches!(failure, Some(Error::NotPositiveDefinite { is_singular: false, .. }));
            let is_usable = self.doubts == [false] || (self.doubts == [true] && !is_indefinite);
            if let Some(error) = failure.as_ref().filter(|_| may_pivot && !is_usable) {
                choice.factorization = Some(Factorization::Ldl(Symmetry::Hermitian));
                choice.reason =
                    format!("Cholesky failed ({}), so LDLᵀ took over", self.options.describe(error));
            }
            self.cholesky_failure = failure;
        }
        match choice.factorization {
            Some(Factorization::Ldl(symmetry)) => self.factor_by_ldl(a, symmetry),
            Some(Factorization::Lu) => self.factor_by_lu(a),
            _ => Ok(()),
        }
    }

    /// Frees an LDLᵀ or LU factor, and keeps its plan for a later matrix.
    fn put_aside(&mut self) -> Result<()> {
        if let Some(mut complete) = self.complete.take_if(|complete| complete.pivots()) {
            complete.ldl_mut().into_iter().for_each(Decomposition::release);
            complete.lu_mut().map_or(Ok(()), lu::Decomposition::release)?;
            self.idle = Some(complete);
        }
        Ok(())
    }

    /// The LU of this matrix or of an earlier one, with at least its plan.
    pub fn plan_lu(&mut self, a: &Matrix<T>) -> Result<&mut lu::Decomposition<T>> {
        a.check_finite()?;
        let decomposition = match (self.complete.take(), self.idle.take()) {
            (Some(Complete::Lu(known)), _) | (_, Some(Complete::Lu(known))) => known,
            _ => {
                let (options, tries_cholesky) = (&self.options.cholesky, self.options.method != Method::Lu);
                Box::new(timed(&mut self.setup.analyze, || {
                    lu::Decomposition::plan(a, options, tries_cholesky)
                })?)
            }
        };
        Ok(self.complete.insert(Complete::Lu(decomposition)).lu_mut().expect("it was just put there"))
    }

    fn factor_by_lu(&mut self, a: &Matrix<T>) -> Result<()> {
        let decomposition = self.plan_lu(a)?;
        let start = Instant::now();
        decomposition.factor(a)?;
        if self.accepts_stability {
            self.doubts = vec![false];
        } else {
            self.assess(a)?;
        }
        self.setup.factor += start.elapsed();
        Ok(())
    }

    /// The LDLᵀ of this matrix or of an earlier one, with at least its plan. It starts from Cholesky's ordering, if there is one.
    pub fn plan_ldl(&mut self, a: &Bsr<T>) -> Result<&mut Decomposition<T>> {
        a.check_finite()?;
        let decomposition = match (self.complete.take(), self.idle.take()) {
            (Some(Complete::Ldl(known)), _) | (_, Some(Complete::Ldl(known))) => known,
            _ => {
                let known = self.analysis.as_ref().map(|analysis| analysis.symbolic().clone());
                let planner = Planner { options: self.options.cholesky.symbolic.clone(), signs: None, known };
                Box::new(Decomposition::plan(a, planner)?)
            }
        };
        Ok(self.complete.insert(Complete::Ldl(decomposition)).ldl_mut().expect("it was just put there"))
    }

    fn factor_by_ldl(&mut self, a: &Matrix<T>, symmetry: Symmetry) -> Result<()> {
        let rows = match a.storage() {
            Storage::Sparse(a) => a.view(),
            Storage::Dense(a) => a.matrix(0)?.to_full_csr()?.into(),
        };
        let decomposition = self.plan_ldl(&rows)?;
        let (start, earlier_planning) = (Instant::now(), decomposition.planning);
        decomposition.factor(&rows, symmetry)?;
        let planning = std::mem::take(&mut decomposition.planning);
        self.assess(a)?;
        self.setup.analyze += planning;
        self.setup.factor += start.elapsed().saturating_sub(planning - earlier_planning);
        Ok(())
    }

    fn assess(&mut self, a: &Matrix<T>) -> Result<()> {
        self.doubts = self.complete.as_mut().map_or(Ok(Vec::new()), |complete| complete.doubts(a))?;
        Ok(())
    }

    fn factor_by_cholesky(&mut self, a: &Matrix<T>) -> Result<()> {
        self.put_aside()?;
        match a.storage() {
            Storage::Sparse(a) => self.allocate(a.pattern())?,
            Storage::Dense(_) if self.complete.is_some() => {}
            Storage::Dense(batch) => {
                let cholesky = &self.options.cholesky;
                let mut options = dense::Options::default()
                    .regularize(self.regularizes())
                    .progress(cholesky.symbolic.progress.clone());
                if self.options.method == Method::Cholesky || matches!(a, Matrix::Batch(_)) {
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
        let start = Instant::now();
        self.assess(a)?;
        self.setup.factor += start.elapsed();
        Ok(())
    }

    /// Makes the first preconditioner of an iteration.
    fn prepare_iteration(&mut self, a: &Matrix<T>, family: Family) -> Result<()> {
        let Self { options, ladder, setup, sparse_copy, .. } = self;
        let a = timed(&mut setup.analyze, || in_compressed_rows(a, sparse_copy, options))?;
        let first = ladder.rungs(family, options)[0];
        if matches!(first, Rung::Incomplete(_)) {
            timed(&mut setup.analyze, || ladder.analyze(a.pattern(), options))?;
        }
        timed(&mut setup.factor, || match first {
            Rung::Incomplete(_) | Rung::Multilevel(_) => ladder.prepare(first, a, options).map(drop),
            _ => a.check_finite(),
        })?;
        if std::mem::take(&mut options.autotune) {
            let start = Instant::now();
            let tuned = ladder.autotune(a)?;
            setup.autotune = Some((start.elapsed(), tuned));
        }
        Ok(())
    }

    /// Has an LU factor solve with the adjoint, or no longer. What else was made of the matrix does not suit the other one.
    pub fn turn(&mut self, is_adjoint: bool) {
        if let Some(decomposition) = self.complete.as_mut().and_then(Complete::lu_mut) {
            decomposition.is_adjoint = is_adjoint;
            self.sparse_copy = None;
            self.ladder.reset();
        }
    }

    /// `z = M⁻¹ r` with the complete factor, or else with the preconditioner that was asked for.
    pub fn precondition_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        let first = self.ladder.rungs(self.ready_choice()?.family, &self.options)[0];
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

    /// What the iteration on a column works with, if it has `spent` so many iterations already.
    pub fn tools<'a>(
        &'a mut self,
        a: &'a Matrix<T>,
        choice: &'a Choice,
        spent: usize,
    ) -> Result<Tools<'a, T>> {
        let mut rungs = Vec::from_iter(self.complete.is_some().then_some(Rung::Complete));
        // Where the LU factor of a regular matrix does not lead to an answer, no incomplete one will.
        let is_final = |complete: &Complete<T>| complete.lu().is_some() && complete.perturbed_pivots() == 0;
        if self.complete.as_ref().is_none_or(|complete| self.may_iterate(a) && !is_final(complete)) {
            rungs.extend(self.ladder.rungs(choice.family, &self.options));
        }
        let (mut methods, mut max_iterations) = (&choice.methods[..], self.options.krylov.max_iterations);
        if let Some(patience) = choice.patience {
            rungs.truncate(1);
            (methods, max_iterations) = (&methods[..1], (spent + patience).min(max_iterations));
        }
        let is_in_doubt = self.doubts.contains(&true);
        let options = &self.options;
        let names_iteration = self.ladder.given.is_some()
            || if choice.is_hermitian {
                options.fixed_family().is_some()
            } else {
                options.asks_for_iteration()
            };
        let replaces_factor = self.may_iterate(a) && self.complete.is_none() && !names_iteration;
        let Self { options, krylov, complete, ladder, sparse_copy, .. } = self;
        let a = in_compressed_rows(a, sparse_copy, options)?;
        Ok(Tools {
            a,
            options,
            krylov,
            complete: complete.as_mut(),
            ladder,
            rungs,
            methods,
            max_iterations,
            spent,
            is_in_doubt,
            replaces_factor,
        })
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
