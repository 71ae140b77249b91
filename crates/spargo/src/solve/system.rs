use std::{fmt, time::Instant};

use super::{
    Options, Setup, Solution,
    choice::{Choice, Factorization},
    complete::Complete,
    driver::{Driver, check_square},
    options::Family,
};
use crate::{
    Batch, Device, Error, Matrix, Placement, Result, Scalar, Vector, amg, cholesky,
    device::placement::{Work, gpu_is_not_used, iterations_gain, on_best_device},
    error::require,
    ilu,
    krylov::Preconditioner,
    ldl::{self, Symmetry},
    lu,
    matrix::{Columns, Storage, in_blocks},
};

/// A GPU spends as long on a level of a triangular solve as one core does on this many entries.
const GPU_ENTRIES_PER_LEVEL: usize = 1000;

/// A matrix of any kind with its factor, for many solves. The command and Python are thin layers over it.
///
/// It chooses the method and, if asked, the device. Right-hand sides may be anywhere, and each solution goes where its own is.
///
/// ```
/// use spargo::{Dense, Layout, System, gallery};
///
/// let a = gallery::matrix::<f64>("reservoir-3-6x6x6")?; // or a Dense, or a Batch
/// let mut system = System::new(a, &"device=auto transpose=true".parse()?)?;
/// let x = system.solve(&vec![1.0; 648].into())?;
///
/// let b = Dense::new((648, 2), Layout::RowMajor, vec![1.0; 1296])?;
/// let solution = system.solve_many(&b.into(), None)?;
/// solution.report.check()?;
/// assert_eq!(solution.x.matrix(0)?.get(7, 1)?, x.as_slice()?[7]);
/// # Ok::<(), spargo::Error>(())
/// ```
pub struct System<'a, T: Scalar> {
    /// The matrix to solve with: the one that was given, transposed and regrouped as the options say.
    matrix: Matrix<'a, T>,
    /// Where the work runs, and the matrix's copy there if it is somewhere else.
    device: Device,
    moved: Option<Matrix<'static, T>>,
    driver: Driver<T>,
    /// Why [`Placement::Auto`] has not taken a GPU that it might have.
    device_note: Option<String>,
    adjoint: Option<Adjoint<T>>,
}

/// How systems with `Aᴴ` are solved.
enum Adjoint<T: Scalar> {
    /// `A` is Hermitian.
    Itself,
    /// `A` has an LU factor, or is so nearly Hermitian that its complete factor serves this matrix too.
    WithSameFactor(Matrix<'static, T>),
    Apart(Box<System<'static, T>>),
}

impl<'a, T: Scalar> System<'a, T> {
    /// Analyzes and factors a square matrix, or each of a batch.
    pub fn new(a: impl Into<Matrix<'a, T>>, options: &Options) -> Result<Self> {
        Self::build(a.into(), Driver::new(options)?)
    }

    /// The system behind an [`lu::Factor`]. Whoever asks for a factor gets a backward stable answer, however ill-conditioned the matrix.
    pub(crate) fn for_factor(a: Matrix<'a, T>, options: &Options) -> Result<Self> {
        let mut driver = Driver::new(options)?;
        driver.accepts_stability = true;
        Self::build(a, driver)
    }

    /// The same for an iterative solve with a preconditioner of your own. It gets vectors on the system's [`device`](Self::device).
    pub fn with_preconditioner(
        a: impl Into<Matrix<'a, T>>,
        options: &Options,
        m: impl Preconditioner<T> + Send + 'static,
    ) -> Result<Self> {
        let method = options.method;
        require!(!method.is_direct(), "the method {method} takes no preconditioner");
        let mut driver = Driver::new(options)?;
        driver.ladder.given = Some(Box::new(m));
        Self::build(a.into(), driver)
    }

    fn build(a: Matrix<'a, T>, mut driver: Driver<T>) -> Result<Self> {
        let options = &driver.options.clone();
        check_square(a.global_shape())?;
        in_blocks(a.shape(), options.block_size.unwrap_or(1))?;
        if options.device == Placement::WithMatrix
            || (options.device.candidate().is_some() && a.device().gpu().is_some())
        {
            driver.options.device = Placement::On(a.device().clone());
        }
        let matrix = match oriented(a, options)? {
            Matrix::Sparse(a) if options.block_size.is_none_or(|size| size == a.block_size()) => a.into(),
            Matrix::Sparse(a) => a.with_block_size(options.block_size.unwrap_or(1))?.into(),
            a @ Matrix::Dense(_) if options.needs_sparse_factor() => a.to_sparse(options.block_size)?.into(),
            a => a,
        };
        let mut system =
            Self { matrix, device: Device::cpu(), moved: None, driver, device_note: None, adjoint: None };
        match system.driver.options.device.clone() {
            Placement::On(device) => system.factor_on(&device, None)?,
            _ => system.factor_on_best_device()?,
        }
        Ok(system)
    }

    fn factor_on_best_device(&mut self) -> Result<()> {
        let (choice, solves) = (self.driver.choose(&self.matrix)?, self.driver.options.solves);
        let factor_gains = |flops: f64, entries: u64| {
            Work::factorization(flops + 4.0 * entries as f64 * solves as f64).gains_from_gpu()
        };
        let gains = match (self.matrix.storage(), choice.factorization) {
            (_, None) => iterations_gain(self.matrix.nnz() as f64 * solves as f64),
            (Storage::Dense(a), _) => Work::dense(a.count(), a.shape().0, solves).gains_from_gpu(),
            (Storage::Sparse(a), Some(Factorization::Cholesky)) => {
                let analysis = self.driver.analysis(a.pattern())?;
                factor_gains(analysis.factor_flops(), analysis.factor_nnz())
            }
            (Storage::Sparse(_), Some(Factorization::Lu)) => {
                let (entries, flops) = self.driver.plan_lu(&self.matrix)?.cost();
                factor_gains(flops, entries / 2)
            }
            (Storage::Sparse(a), Some(Factorization::Ldl(_))) => {
                let (entries, flops) = self.driver.plan_ldl(a)?.cost();
                factor_gains(flops, entries)
            }
        };
        if gains && choice.factorization.is_none() && Device::cuda_count().is_ok() {
            self.device_note = self.too_many_levels(choice.family)?;
        }
        let gpu = self.driver.options.device.candidate().filter(|_| gains && self.device_note.is_none());
        let (outcome, note) = on_best_device(gpu, |device| {
            self.driver.leave_device()?;
            self.moved = None;
            self.factor_on(device, Some(choice.clone()))
        });
        self.device_note = self.device_note.take().or(note);
        outcome
    }

    /// Why the triangular solves would be slower on a GPU, if they would.
    fn too_many_levels(&self, family: Family) -> Result<Option<String>> {
        let options = &self.driver.options;
        if matches!(family, Family::Amg | Family::None)
            || options.incomplete.kind == ilu::Kind::Jacobi
            || self.driver.ladder.given.is_some()
        {
            return Ok(None);
        }
        let (lower, upper) = match &self.matrix {
            Matrix::Sparse(a) => ilu::levels(a.pattern())?,
            dense => dense.shape(),
        };
        let why =
            format!("a chain of {} dependent rows leaves it too little to do at once", lower.max(upper));
        Ok((self.matrix.nnz() < GPU_ENTRIES_PER_LEVEL * (lower + upper)).then(|| gpu_is_not_used(why)))
    }

    /// Brings the matrix to a device and factors it there, by the method that is chosen there unless it has been already.
    fn factor_on(&mut self, device: &Device, choice: Option<Choice>) -> Result<()> {
        (self.device, self.driver.choice, self.adjoint) = (device.clone(), None, None);
        let start = Instant::now();
        match (&mut self.moved, &self.matrix) {
            (_, a) if a.device() == device => self.moved = None,
            (Some(Matrix::Sparse(moved)), Matrix::Sparse(a)) => moved.values_mut().copy_from(a.values())?,
            (moved, a) => *moved = Some(a.to(device)?),
        }
        let upload =
            self.moved.as_ref().map(|_| device.synchronize().map(|()| start.elapsed())).transpose()?;

        let (a, may_move) = (self.moved.as_ref().unwrap_or(&self.matrix), self.may_move());
        let choice = choice.map_or_else(|| self.driver.choose(a), Ok)?;
        self.driver.setup.upload = upload;
        self.driver.factor(a, choice, may_move)
    }

    /// Whether the CPU should take over if the work does not fit.
    fn may_move(&self) -> bool {
        self.driver.options.device.candidate().is_some() && self.device().gpu().is_some()
    }

    /// Runs `work`, and if the GPU that was chosen runs out of memory, runs it again on the CPU.
    fn or_on_cpu<R>(&mut self, work: impl Fn(&mut Self) -> Result<R>) -> Result<R> {
        match work(self) {
            Err(error @ Error::OutOfMemory { .. }) if self.may_move() => {
                self.device_note = Some(gpu_is_not_used(error));
                self.driver.leave_device()?;
                self.factor_on(&Device::cpu(), None)?;
                work(self)
            }
            outcome => outcome,
        }
    }

    /// Takes a matrix of the same shape, with other values. If the first was sparse, this one has its entries, or fewer.
    /// After a failure, the solves fail until this succeeds.
    pub fn refactor(&mut self, a: impl Into<Matrix<'a, T>>) -> Result<()> {
        self.driver.choice = None;
        let a = oriented(a.into(), &self.driver.options)?;
        if (a.count(), a.shape()) != (self.matrix.count(), self.matrix.shape()) {
            return Err(Error::PatternChanged { entry: None });
        }
        let conformed = match (&self.matrix, a) {
            (Matrix::Sparse(first), Matrix::Sparse(a)) if a.pattern() == first.pattern() => a.into(),
            (Matrix::Sparse(first), Matrix::Sparse(a)) => match a.with_block_size(first.block_size())? {
                regrouped if regrouped.pattern() == first.pattern() => regrouped.into(),
                regrouped => regrouped.on_pattern(first.pattern())?.into(),
            },
            (Matrix::Sparse(first), a) => a.to_sparse(None)?.on_pattern(first.pattern())?.into(),
            (Matrix::Dense(_), Matrix::Sparse(a)) => a.on_host()?.to_dense()?.into(),
            (Matrix::Dense(_), a @ Matrix::Dense(_)) | (Matrix::Batch(_), a @ Matrix::Batch(_)) => a,
            _ => return Err(Error::PatternChanged { entry: None }),
        };
        self.matrix = conformed;
        self.or_on_cpu(|system| system.factor_on(&system.device.clone(), None))
    }

    /// Has the solves fail until a refactorization succeeds.
    pub(crate) fn forget_values(&mut self) {
        self.driver.choice = None;
    }

    /// Where the work runs.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The matrix that is solved with, on that device: transposed and in blocks as the options say.
    pub fn matrix(&self) -> &Matrix<'a, T> {
        self.moved.as_ref().unwrap_or(&self.matrix)
    }

    /// The analysis of the sparse Cholesky factor, if the solves use one.
    pub fn analysis(&self) -> Option<&cholesky::Analysis> {
        self.driver.analysis.as_ref().filter(|_| matches!(self.driver.complete, Some(Complete::Sparse(_))))
    }

    /// What is known of the LDLᵀ factor, if the solves use one.
    pub fn ldl(&self) -> Option<&ldl::Summary> {
        self.driver.complete.as_ref()?.ldl()?.summary().ok()
    }

    /// What is known of the LU factor, if the solves use one.
    pub fn lu(&self) -> Option<&lu::Summary> {
        self.lu_decomposition().ok()?.summary().ok()
    }

    /// The size of the hierarchy if the solves start with multigrid or CPR, and for CPR the index of the pressure.
    pub fn hierarchy(&self) -> Option<(&amg::Summary, Option<usize>)> {
        self.driver.ladder.multilevel.summary()
    }

    /// Has the LU factor find out whether the matrix is singular.
    pub(crate) fn reveal_rank(&mut self) -> Result<()> {
        let decomposition = self.driver.complete.as_mut().and_then(Complete::lu_mut);
        decomposition.ok_or_else(Error::no_values)?.reveal_rank(&self.matrix)
    }

    pub(crate) fn lu_decomposition(&self) -> Result<&lu::Decomposition<T>> {
        let complete = self.driver.complete.as_ref().filter(|_| self.driver.choice.is_some());
        complete.and_then(Complete::lu).ok_or_else(Error::no_values)
    }

    /// Why the matrix has no Cholesky factor of its own, if one was tried: it is indefinite or singular, or the factor does not fit.
    pub fn cholesky_failure(&self) -> Option<&Error> {
        self.driver.cholesky_failure.as_ref()
    }

    /// What the last factorization took.
    pub fn setup(&self) -> &Setup {
        &self.driver.setup
    }

    /// `A⁻¹ b`. The answer is right, or else an error.
    pub fn solve(&mut self, b: &Vector<T>) -> Result<Vector<'static, T>> {
        let Solution { x, report } = self.solve_many(&b.view().into(), None)?;
        report.check().map(|()| x.into_values())
    }

    /// Solves for each column of `b`, from zero or from a guess. `b` has a matrix for each of a batch, and otherwise one.
    ///
    /// A failure is no error here, since it comes with the best iterates: see [`Report::check`](super::Report::check).
    pub fn solve_many(&mut self, b: &Batch<T>, guess: Option<&Batch<T>>) -> Result<Solution<T>> {
        let mut solution = self.or_on_cpu(|system| {
            system.driver.solve_batch(system.moved.as_ref().unwrap_or(&system.matrix), b, guess)
        })?;
        solution.report.notes.extend(self.device_note.clone());
        Ok(solution)
    }

    /// The same with `Aᴴ`. An LU factor serves for that too, as does that of a Hermitian matrix. Any other is made on first need.
    ///
    /// `atol` is in the units of the other right-hand sides, so it does not apply, and an `rtol` of 0 stands for the default.
    pub fn solve_adjoint(&mut self, b: &Batch<T>) -> Result<Solution<T>> {
        self.ignoring_atol(|system| system.with_adjoint(|driver, a| driver.solve_batch(a, b, None)))
    }

    /// The same for a derivative in reverse mode. If `b` is tiny or huge, the result may underflow or overflow, as any other gradient does.
    pub fn solve_gradient(&mut self, b: &Batch<T>) -> Result<Solution<T>> {
        self.ignoring_atol(|system| system.with_adjoint(|driver, a| driver.solve_derivatives(a, b)))
    }

    /// The same with `A`, for a derivative in forward mode.
    pub fn solve_tangent(&mut self, b: &Batch<T>) -> Result<Solution<T>> {
        self.ignoring_atol(|system| {
            system.or_on_cpu(|system| {
                system.driver.solve_derivatives(system.moved.as_ref().unwrap_or(&system.matrix), b)
            })
        })
    }

    fn ignoring_atol<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let own = self.driver.options.krylov.clone();
        self.driver.options = without_atol(&self.driver.options);
        let result = work(self);
        self.driver.options.krylov = own;
        result
    }

    /// `M⁻¹ r` for each column, or with `adjoint` `M⁻ᴴ r`, with the factor that the solves start with. This does not wait for a GPU.
    pub fn precondition(&mut self, r: &Batch<T>, adjoint: bool) -> Result<Batch<'static, T>> {
        require!(!matches!(self.matrix, Matrix::Batch(_)), "a batch has no preconditioner");
        let apply = |driver: &mut Driver<T>, a: &Matrix<T>| {
            let columns = Columns::of(a, r)?;
            let (packed, mut z) =
                (columns.pack(r, a.device())?, Vector::for_overwrite(columns.len(), a.device())?);
            for rows in (0..columns.width).map(|k| k * columns.rows..(k + 1) * columns.rows) {
                driver.precondition_into(&packed.slice(rows.clone())?, &mut z.slice_mut(rows)?)?;
            }
            columns.unpack(z, r.device())
        };
        if adjoint {
            self.with_adjoint(apply)
        } else {
            apply(&mut self.driver, self.moved.as_ref().unwrap_or(&self.matrix))
        }
    }

    /// `z = M⁻¹ r` for vectors on the system's [`device`](Self::device), with no allocation. This does not wait for a GPU either.
    pub fn precondition_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        require!(!matches!(self.matrix, Matrix::Batch(_)), "a batch has no preconditioner");
        r.expect(self.matrix.shape().0, &self.device, "the residual")?;
        z.expect(r.len(), &self.device, "the correction")?;
        self.driver.precondition_into(r, z)
    }

    /// Calls `work` with `Aᴴ` and a driver that is ready for it.
    fn with_adjoint<R>(&mut self, work: impl FnOnce(&mut Driver<T>, &Matrix<T>) -> Result<R>) -> Result<R> {
        self.driver.ready_choice()?;
        let a = self.moved.as_ref().unwrap_or(&self.matrix);
        let is_hermitian =
            |factor: &Complete<T>| factor.ldl().is_none_or(|ldl| ldl.symmetry() == Symmetry::Hermitian);
        let has_lu = self.driver.complete.as_ref().is_some_and(|factor| factor.lu().is_some());
        let adjoint = match (self.adjoint.take(), a) {
            // LU may have taken over since the adjoint got a system of its own.
            (Some(Adjoint::Apart(_)), _) if has_lu => Adjoint::WithSameFactor(a.adjoint()?),
            (Some(known), _) => known,
            (None, Matrix::Sparse(a)) if a.is_hermitian()? => Adjoint::Itself,
            _ if self.driver.complete.as_ref().is_some_and(is_hermitian) => {
                Adjoint::WithSameFactor(a.adjoint()?)
            }
            _ => {
                let options =
                    without_atol(&self.driver.options).transpose(false).device(Placement::WithMatrix);
                Adjoint::Apart(Box::new(System::new(a.adjoint()?, &options)?))
            }
        };
        match self.adjoint.insert(adjoint) {
            Adjoint::Itself => work(&mut self.driver, a),
            Adjoint::WithSameFactor(adjoint) if has_lu => {
                self.driver.turn(true);
                let outcome = work(&mut self.driver, adjoint);
                self.driver.turn(false);
                outcome
            }
            Adjoint::WithSameFactor(adjoint) => work(&mut self.driver, adjoint),
            Adjoint::Apart(system) => {
                work(&mut system.driver, system.moved.as_ref().unwrap_or(&system.matrix))
            }
        }
    }
}

fn without_atol(options: &Options) -> Options {
    let mut options = options.clone();
    options.krylov.atol = 0.0;
    options.krylov.rtol.take_if(|rtol| *rtol == 0.0);
    options
}

/// The matrix, or its transpose if the options say so.
fn oriented<'a, T: Scalar>(a: Matrix<'a, T>, options: &Options) -> Result<Matrix<'a, T>> {
    Ok(match a {
        a if !options.transpose => a,
        Matrix::Sparse(a) => a.transpose()?.into(),
        Matrix::Dense(a) => a.transposed().into(),
        Matrix::Batch(a) => a.transposed().into(),
    })
}

impl<T: Scalar> fmt::Debug for System<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("System")
            .field("matrix", self.matrix())
            .field("options", &self.driver.options)
            .finish_non_exhaustive()
    }
}
