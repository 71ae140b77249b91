use std::{fmt, str::FromStr, sync::Arc};

use super::settings::METHODS;
use crate::{
    Error, MAX_BLOCK_SIZE, Placement, Progress, Result, amg, cholesky, cpr, error::require, ilu, krylov,
    matrix::symmetry,
};

/// How a system is solved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// [`Direct`](Self::Direct) or [`Iterative`](Self::Iterative), whichever is expected to take less time. It watches an iteration, and
    /// changes course if that is slow. If a factor does not fit in memory, an iteration takes over.
    #[default]
    Auto,
    /// Cholesky if the matrix [looks definite](crate::Bsr::looks_definite). Any other symmetric or Hermitian one gets [`Ldl`](Self::Ldl), and the rest [`Lu`](Self::Lu).
    /// A singular matrix has its lost pivots lifted, so a system that has a solution is solved.
    Direct,
    /// A Cholesky factorization, which a singular matrix does not have.
    Cholesky,
    /// An [LDLᵀ factorization](crate::ldl), of any symmetric or Hermitian matrix.
    Ldl,
    /// An [LU factorization](crate::lu), of any matrix.
    Lu,
    /// Conjugate gradients if the matrix looks definite, and otherwise BiCGSTAB.
    /// If one breaks down or stagnates, the next takes over from there, and GMRES comes last.
    Iterative,
    /// This method and no other.
    Krylov(krylov::Method),
}

impl Method {
    /// Whether it is sure to factor the matrix.
    pub(crate) fn is_direct(self) -> bool {
        matches!(self, Self::Direct | Self::Cholesky | Self::Ldl | Self::Lu)
    }
}

impl From<krylov::Method> for Method {
    fn from(method: krylov::Method) -> Self {
        Self::Krylov(method)
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Direct => f.pad("direct"),
            Self::Cholesky => f.pad("cholesky"),
            Self::Ldl => f.pad("ldl"),
            Self::Lu => f.pad("lu"),
            Self::Iterative => f.pad("iterative"),
            Self::Krylov(method) => method.fmt(f),
        }
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown =
            |_| Error::Invalid(format!("unknown method {name:?}; use one of {}", METHODS.join(", ")));
        match name {
            "auto" => Ok(Self::Auto),
            "direct" => Ok(Self::Direct),
            "cholesky" => Ok(Self::Cholesky),
            "ldl" => Ok(Self::Ldl),
            "lu" => Ok(Self::Lu),
            "iterative" => Ok(Self::Iterative),
            _ => name.parse().map(Self::Krylov).map_err(unknown),
        }
    }
}

/// The kinds of preconditioner that a solve can make for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Incomplete,
    Amg,
    Cpr,
    None,
}

impl Family {
    pub fn name(self, options: &Options) -> String {
        match self {
            Self::Incomplete => options.incomplete.kind.to_string(),
            Self::Amg => "amg".into(),
            Self::Cpr => "cpr".into(),
            Self::None => "none".into(),
        }
    }
}

/// What the caller has said of the preconditioner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Preconditioning {
    /// A named Krylov method then gets ILU(0), and any other method chooses.
    Unsaid,
    Auto,
    Named(Family),
}

/// The choices for a solve. The default is [`Method::Auto`], which also chooses the preconditioner.
///
/// Each can also be [`set`](Self::set) by the name that it has in Python and on the command line:
///
/// ```
/// let options: spargo::Options = "method=gmres rtol=1e-10 transpose=true".parse()?;
/// let options = options.set("restart", "50")?;
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) method: Method,
    pub(super) preconditioning: Preconditioning,
    pub(super) incomplete: ilu::Options,
    pub(crate) multigrid: amg::Options,
    /// CPR's two stages take their choices from the two fields above.
    pub(crate) pressure: cpr::Options,
    pub(crate) cholesky: cholesky::Options,
    pub(super) krylov: krylov::Options,
    pub(super) strict: bool,
    pub(super) autotune: bool,
    pub(super) index_base: usize,
    /// If the rows were permuted for a distributed solve, the number that each had before.
    pub(crate) row_names: Option<Arc<[u32]>>,
    pub(crate) device: Placement,
    pub(crate) block_size: Option<usize>,
    pub(crate) transpose: bool,
    pub(crate) solves: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            preconditioning: Preconditioning::Unsaid,
            incomplete: ilu::Options::default(),
            multigrid: amg::Options::default(),
            pressure: cpr::Options::default(),
            cholesky: cholesky::Options::default(),
            krylov: krylov::Options::default(),
            strict: false,
            autotune: false,
            index_base: 0,
            row_names: None,
            device: Placement::WithMatrix,
            block_size: None,
            transpose: false,
            solves: 1,
        }
    }
}

impl Options {
    /// Sets the method.
    #[must_use]
    pub fn method(self, method: impl Into<Method>) -> Self {
        Self { method: method.into(), ..self }
    }

    /// Sets the ordering and the other choices of a Cholesky factorization. LDLᵀ and LU take their ordering and symmetry tolerance from these too.
    #[must_use]
    pub fn cholesky(self, cholesky: cholesky::Options) -> Self {
        Self { cholesky, ..self }
    }

    /// Sets the ordering alone.
    #[must_use]
    pub fn ordering(self, ordering: cholesky::Ordering) -> Self {
        Self { cholesky: self.cholesky.ordering(ordering), ..self }
    }

    /// Sets an incomplete factor as the preconditioner of an iterative solve, or none.
    #[must_use]
    pub fn preconditioner(self, preconditioner: Option<ilu::Options>) -> Self {
        let family = if preconditioner.is_some() { Family::Incomplete } else { Family::None };
        Self {
            preconditioning: Preconditioning::Named(family),
            incomplete: ilu::Options {
                overlaps: self.incomplete.overlaps,
                ..preconditioner.unwrap_or_default()
            },
            ..self
        }
    }

    /// Sets algebraic multigrid as the preconditioner. [`Method::Auto`] then iterates.
    #[must_use]
    pub fn amg(self, multigrid: amg::Options) -> Self {
        Self { preconditioning: Preconditioning::Named(Family::Amg), multigrid, ..self }
    }

    /// Sets CPR as the preconditioner. [`Method::Auto`] then iterates.
    #[must_use]
    pub fn cpr(self, pressure: cpr::Options) -> Self {
        let incomplete = ilu::Options { overlaps: self.incomplete.overlaps, ..pressure.incomplete.clone() };
        let multigrid = pressure.multigrid.clone();
        Self { preconditioning: Preconditioning::Named(Family::Cpr), incomplete, multigrid, pressure, ..self }
    }

    /// Sets whether each rank of a [distributed](crate::distributed) solve extends its incomplete factor by one layer of its neighbours' unknowns.
    #[must_use]
    pub fn overlap(mut self, overlaps: bool) -> Self {
        self.incomplete.overlaps = overlaps;
        self
    }

    /// Gives multigrid a near-null space, should it run. This does not choose it.
    #[must_use]
    pub fn near_null_space(self, near_null_space: amg::NearNullSpace) -> Self {
        Self { multigrid: self.multigrid.near_null_space(near_null_space), ..self }
    }

    /// Gives CPR a [weight for each equation](cpr::Options::weights), should it run. This does not choose it.
    #[must_use]
    pub fn pressure_weights(self, weights: &[f64]) -> Self {
        Self { pressure: self.pressure.weights(weights), ..self }
    }

    /// Sets the tolerances, and the limit on the iterations of all methods together.
    #[must_use]
    pub fn krylov(self, krylov: krylov::Options) -> Self {
        Self { krylov, ..self }
    }

    /// Sets whether a preconditioner that fails ends the solve. By default a shifted one takes over, and then none.
    #[must_use]
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets whether the first incomplete factor is [tuned](ilu::Factor::autotune).
    #[must_use]
    pub fn autotune(self, autotune: bool) -> Self {
        Self { autotune, ..self }
    }

    /// Sets the callback that follows the analysis, the factorization and the iteration, and can cancel them.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self {
            cholesky: self.cholesky.progress(progress.clone()),
            multigrid: self.multigrid.progress(progress.clone()),
            krylov: self.krylov.progress(progress),
            ..self
        }
    }

    /// Says that the matrix was rounded to single precision, whatever its type now. It is then held to that symmetry, unless a tolerance is set.
    #[must_use]
    pub fn rounded_to_single(mut self) -> Self {
        self.cholesky.symmetry_tolerance.get_or_insert(symmetry::rounding::<f32>());
        self
    }

    /// Sets the number that a report's sentences give the first row. For an error's own fields, see [`Error::counting_from`].
    #[must_use]
    pub fn counting_from(self, index_base: usize) -> Self {
        Self { index_base, ..self }
    }

    /// Sets where a [`System`](super::System) works.
    #[must_use]
    pub fn device(self, device: Placement) -> Self {
        Self { device, ..self }
    }

    /// Has a [`System`](super::System) group the unknowns in blocks of this size. By default a matrix keeps its own.
    #[must_use]
    pub fn block_size(self, block_size: usize) -> Self {
        Self { block_size: Some(block_size), ..self }
    }

    /// Sets whether a [`System`](super::System) solves `Aᵀ x = b`. Nothing is conjugated.
    #[must_use]
    pub fn transpose(self, transpose: bool) -> Self {
        Self { transpose, ..self }
    }

    /// Says that at least so many right-hand sides will be solved, which [`Method::Auto`] and [`Placement::Auto`] weigh.
    #[must_use]
    pub fn solves(self, solves: usize) -> Self {
        Self { solves: solves.max(self.solves), ..self }
    }

    /// Says that a [`System`](super::System) is wanted only to [precondition](super::System::precondition_into) an iteration of your own.
    /// It then makes the factor of a direct method that is named, or else the preconditioner, ILU(0) by default. None takes over from one that fails.
    #[must_use]
    pub fn as_preconditioner(self) -> Self {
        if self.method.is_direct() { self } else { self.method(krylov::Method::BiCgStab).strict(true) }
    }

    /// Refuses what is out of range whatever the matrix.
    pub fn check(&self) -> Result<()> {
        let block_size = self.block_size.unwrap_or(1);
        require!(
            (1..=MAX_BLOCK_SIZE).contains(&block_size),
            "the block size must be from 1 to {MAX_BLOCK_SIZE}, not {block_size}"
        );
        self.krylov.check()?;
        self.multigrid.check()?;
        self.cholesky.check()
    }

    /// Whether something is asked for that only an iteration has.
    pub(super) fn asks_for_iteration(&self) -> bool {
        let (own, usual) = (&self.krylov, krylov::Options::default());
        let has_limits = (own.max_iterations, own.restart) != (usual.max_iterations, usual.restart);
        has_limits || self.fixed_family().is_some()
    }

    /// The preconditioner, unless it is left to the solve. Options that only an incomplete factor has ask for one.
    pub(super) fn fixed_family(&self) -> Option<Family> {
        let is_single = self.incomplete.precision != ilu::Precision::Full;
        let is_implied =
            matches!(self.method, Method::Krylov(_)) || self.strict || self.autotune || is_single;
        match self.preconditioning {
            Preconditioning::Named(family) => Some(family),
            Preconditioning::Unsaid if is_implied => Some(Family::Incomplete),
            Preconditioning::Unsaid | Preconditioning::Auto => None,
        }
    }

    pub(super) fn for_cpr(&self) -> cpr::Options {
        let multigrid = amg::Options { near_null_space: None, ..self.multigrid.clone() };
        self.pressure.clone().multigrid(multigrid).incomplete(self.incomplete.clone())
    }

    /// Refuses what does not suit a matrix of `n` rows, whichever method would run.
    pub(super) fn check_for(&self, n: usize) -> Result<()> {
        self.multigrid.near_null_space.as_ref().map_or(Ok(None), |space| space.node_size(n)).map(drop)
    }

    /// Whether something is asked for that only a sparse Cholesky factor has.
    pub(super) fn needs_sparse_factor(&self) -> bool {
        let cholesky::Options { symbolic, refinement, .. } = &self.cholesky;
        symbolic.ordering != cholesky::Ordering::Auto || symbolic.seed != 0 || *refinement > 0
    }

    /// In words, all that the ranks of a distributed solve must agree on.
    pub(crate) fn common_to_ranks(&self) -> String {
        let mut common =
            Self { device: Placement::WithMatrix, row_names: None, index_base: 0, ..self.clone() };
        common.cholesky.symbolic = Default::default();
        let space =
            common.multigrid.near_null_space.take().map_or("no near-null space".into(), |space| space.form());
        let weights = if common.pressure.weights.take().is_some() { "weights" } else { "no weights" };
        format!("{common:?}, {space}, {weights}")
    }

    /// An error's message, for a sentence of a report.
    pub(super) fn describe(&self, error: &Error) -> String {
        self.with_row_names(error.duplicate()).counting_from(self.index_base).to_string()
    }

    /// An error with the numbers that its rows had before they were permuted.
    pub(crate) fn with_row_names(&self, error: Error) -> Error {
        match &self.row_names {
            Some(names) => error.renumbered(|row| names[row] as usize),
            None => error,
        }
    }
}
