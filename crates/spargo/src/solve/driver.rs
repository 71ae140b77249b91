//! What to run on a matrix, and the state that its solves share.

use std::time::{Duration, Instant};

use super::{
    Method, Options,
    barriers::Barrier,
    choice::{Choice, Factorization, Request},
    complete::{Complete, Doubt},
    course::Course,
    iteration::Tools,
    ladder::{Ladder, Rung},
    options::Family,
    report::Outcome,
};
use crate::{
    Bsr, Device, Error, Matrix, Pattern, Result, Scalar, Vector, cholesky,
    error::require,
    ilu,
    krylov::{
        self,
        Method::{BiCgStab, Cg},
        Preconditioner,
    },
    lu,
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
    pub idle: Option<Complete<T>>,
    /// It is set by the first matrix, and serves all whose symmetry leads to the same factorization. A slow iteration changes it.
    course: Option<(Option<Factorization>, Course)>,
    /// Why the last matrix has no Cholesky factor, or one with lifted pivots.
    pub cholesky_failure: Option<Error>,
    /// For each matrix that a factorization was tried on, how little a small residual says.
    pub doubts: Vec<Doubt>,
    /// What the complete factor of a single matrix has mistaken for a null space, if anything.
    pub barrier: Option<Barrier>,
    /// Whether a backward stable answer is returned even if it misses the tolerance.
    pub accepts_stability: bool,
    /// Whether the solve under way is for derivatives, which may underflow and overflow without an error.
    pub is_for_derivative: bool,
    pub ladder: Ladder<T>,
    pub setup: Setup,
    /// That for the last matrix, once it is ready for solves.
    pub choice: Option<Choice>,
    /// A dense matrix in compressed rows, once a Krylov method has needed that.
    sparse_copy: Option<Bsr<'static, T>>,
    krylov: krylov::Solver<T>,
}

/// Adds the time of some work, which waits for its device, to a total.
pub(super) fn timed<R>(total: &mut Duration, work: impl FnOnce() -> R) -> R {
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
            is_for_derivative: false,
            doubts: Vec::new(),
            barrier: None,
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

    /// Prepares for solves with a matrix, on its device. With `may_move`, a factor that does not fit there is an error even under
    /// [`Method::Auto`], since the caller has another device to try.
    pub fn factor(&mut self, a: &Matrix<T>, mut choice: Choice, may_move: bool) -> Result<()> {
        (self.choice, self.cholesky_failure, self.sparse_copy) = (None, None, None);
        self.doubts.clear();
        self.barrier = None;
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
                self.doubts = vec![if self.cholesky_failure.is_some() { Doubt::Grave } else { Doubt::None }];
                self.cholesky_failure.get_or_insert(error);
            }
            factored => factored?,
        }
        if choice.factorization.is_none() {
            self.put_aside()?;
            self.complete = None;
            self.options.incomplete.keeps_symmetry = choice.methods[0] == Cg;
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
        let is_in_doubt = self.doubts.contains(&Doubt::Grave);
        let options = &self.options;
        let names_iteration = self.ladder.given.is_some()
            || if choice.is_hermitian || !a.ranks().is_alone() {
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
            barrier: self.barrier,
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
