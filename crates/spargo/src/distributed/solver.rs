use std::fmt;

use super::{Matrix, Ranks};
use crate::{
    Batch, Bsr, Device, Error, Options, Pattern, Placement, Result, Scalar, Setup, Solution, System, Vector,
    device::placement::{gpu_is_not_used, iterations_gain},
    error::require,
};

/// A [`System`] whose rows are spread over ranks. Each rank gives and gets its own entries of every vector, and all get the same report.
///
/// With one rank it is that `System`, direct methods included. With more, [`Method::Auto`](crate::Method::Auto) always iterates.
pub struct Solver<T: Scalar> {
    system: System<'static, T>,
    ranks: Ranks,
    /// The options that are applied here, and not by the system.
    transposes: bool,
    block_size: usize,
    /// Why [`Placement::Auto`] has not taken the GPUs.
    device_note: Option<String>,
}

impl<T: Scalar> Solver<T> {
    /// Chooses a method, and makes its preconditioner. It keeps a copy of the matrix.
    ///
    /// All ranks have the same options, but for the device, and for their own rows of a near-null space or of CPR's weights.
    /// [`Placement::Auto`] takes [each rank's GPU](Ranks::gpu_ordinal) if every rank has one to itself, and the work repays that.
    pub fn new(a: &Matrix<T>, options: &Options) -> Result<Self> {
        let (ranks, block_size) = (a.ranks.clone(), options.block_size.unwrap_or(a.rows.block_size()));
        if ranks.is_alone() {
            let system = System::new(a.rows.to(a.device())?, options)?;
            return Ok(Self { system, ranks, transposes: false, block_size, device_note: None });
        }
        a.ranks.together(|| {
            ranks.expect_same("the call", "a new solver")?;
            options.check()?;
            ranks.expect_same("the options", options.common_to_ranks())?;
            check_method(options, &ranks)?;
            let rows = arranged(a, options.transpose, block_size)?;
            let mut as_it_is = options.clone().transpose(false).device(Placement::WithMatrix);
            as_it_is.block_size = None;
            let (system, device_note) = place(rows, options, |rows| System::new(rows, &as_it_is))?;
            Ok(Self { system, ranks, transposes: options.transpose, block_size, device_note })
        })
    }

    /// Takes a matrix with the same rows on each rank, and with the first one's entries or fewer. The plans of all messages are kept.
    /// After a failure, the solves fail until this succeeds.
    pub fn refactor(&mut self, a: &Matrix<T>) -> Result<()> {
        require!(a.ranks.are(&self.ranks), "the matrix was made with other ranks than the solver");
        if self.ranks.is_alone() {
            return self.system.refactor(a.rows.to(a.device())?);
        }
        self.system.forget_values();
        let outcome = self.ranks.together(|| {
            self.ranks.expect_same("the call", "a refactorization")?;
            let pattern =
                self.system.matrix().distributed_pattern().expect("several ranks have a halo").clone();
            let rows = arranged(a, self.transposes, self.block_size)?;
            let values =
                if *rows.pattern() == pattern { rows } else { rows.on_pattern(&pattern)? }.into_values();
            let values = values.moved_to(pattern.device())?;
            self.system.refactor(Bsr::new(pattern, values)?)
        });
        outcome.inspect_err(|_| self.system.forget_values())
    }

    /// This rank's entries of `A⁻¹ b`. The answer is right, or else an error.
    pub fn solve(&mut self, b: &Vector<T>) -> Result<Vector<'static, T>> {
        let Solution { x, report } = self.solve_many(&b.view().into(), None)?;
        report.check().map(|()| x.into_values())
    }

    /// Solves for each column of `b`, from zero or from a guess. A failure to converge is no error here: see [`Report::check`](crate::Report::check).
    pub fn solve_many(&mut self, b: &Batch<T>, guess: Option<&Batch<T>>) -> Result<Solution<T>> {
        let mut solution = self.ranks.together(|| {
            self.ranks.expect_same("the call", "a solve")?;
            self.ranks.expect_same("the number of right-hand sides", b.shape().1)?;
            self.system.solve_many(b, guess)
        })?;
        solution.report.notes.extend(self.device_note.clone());
        Ok(solution)
    }

    /// Has the solves fail until a refactorization succeeds, as they should once a new matrix could not be made.
    pub fn forget_values(&mut self) {
        self.system.forget_values();
    }

    /// The side of the blocks that it works on.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// Where this rank works.
    pub fn device(&self) -> &Device {
        self.system.device()
    }

    /// What the last factorization took on this rank.
    pub fn setup(&self) -> &Setup {
        self.system.setup()
    }
}

pub(super) fn check_method(options: &Options, ranks: &Ranks) -> Result<()> {
    require!(
        !options.method.is_direct(),
        "the method {} needs the whole matrix in one process, but there are {} ranks; use auto or an iterative method, or one rank",
        options.method,
        ranks.size()
    );
    Ok(())
}

/// A copy of the rows, transposed if asked, and in blocks of this size.
fn arranged<T: Scalar>(a: &Matrix<T>, transposes: bool, block_size: usize) -> Result<Bsr<'static, T>> {
    let rows = if transposes { a.rows.transposed_across_ranks() } else { a.rows.to(a.device()) }?;
    if rows.block_size() == block_size { Ok(rows) } else { rows.with_block_size(block_size) }
}

/// Has `build` work on the rows where the options say. It also gives the reason, if that is not on GPUs that it might have been on.
fn place<T: Scalar, R>(
    rows: Bsr<'static, T>,
    options: &Options,
    build: impl Fn(Bsr<'static, T>) -> Result<R>,
) -> Result<(R, Option<String>)> {
    let (ranks, mut note) = (rows.pattern().ranks().clone(), None);
    let may_move = options.device.candidate().is_some() && rows.device().gpu().is_none();
    if ranks.all(may_move)? && gpus_gain(rows.pattern(), options.solves)? {
        match ranks.together(|| build(rows.to(&Device::cuda(ranks.gpu_ordinal())?)?)) {
            Err(error)
                if matches!(
                    error.without_rank(),
                    Error::OutOfMemory { .. } | Error::DeviceUnavailable(_)
                ) =>
            {
                note = Some(gpu_is_not_used(error));
            }
            built => return Ok((built?, None)),
        }
    }
    let rows = match &options.device {
        Placement::On(device) if device != rows.device() => rows.to(device)?,
        _ => rows,
    };
    // The two kinds of device send different messages in a setup.
    ranks
        .expect_same("the kind of device", if rows.device().gpu().is_some() { "a GPU" } else { "the CPU" })?;
    Ok((build(rows)?, note))
}

/// Whether the work repays starting a GPU, and each rank has its own. Ranks that share one take turns on it, and wait for each other at every exchange.
fn gpus_gain(pattern: &Pattern, solves: usize) -> Result<bool> {
    let ranks = pattern.ranks();
    let has_work = ranks.any(iterations_gain(pattern.nnz() as f64 * solves as f64))?;
    Ok(has_work && ranks.all(ranks.rank_in_node() < Device::cuda_count().unwrap_or(0))?)
}

impl<T: Scalar> fmt::Debug for Solver<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Solver")
            .field("ranks", &self.ranks)
            .field("system", &self.system)
            .finish_non_exhaustive()
    }
}
