use std::{io, path::PathBuf};

use num_complex::Complex64;

/// The result of every operation that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and where. Rows and columns count from 0, and the lines of a file from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is unusable: sizes that disagree, an index out of range, a size past a limit.
    #[error("{0}")]
    Invalid(String),

    /// An input holds a NaN or an infinity.
    #[error("{operand} holds a NaN or an infinity in row {row}{}", rest_of_place(*column, *matrix))]
    #[non_exhaustive]
    NotFinite {
        /// Which input, in words.
        operand: &'static str,
        /// The row of the first such entry.
        row: usize,
        /// Its column, if the input is a matrix.
        column: Option<usize>,
        /// Its matrix's place in a batch, if that has several.
        matrix: Option<usize>,
    },

    /// A matrix has another shape than the pattern that was analyzed, or a nonzero entry outside it.
    #[error("{}", pattern_changed(*entry))]
    #[non_exhaustive]
    PatternChanged {
        /// The row and the column of the first such entry, if that is the cause.
        entry: Option<(usize, usize)>,
    },

    /// A matrix that stores both triangles differs from its conjugate transpose by more than rounding.
    #[error("{} is not {}", which(*matrix), not_hermitian(*row, *column, *value, *mirror))]
    #[non_exhaustive]
    NotHermitian {
        /// The row of such an entry: of a sparse matrix the first, and of a dense one that which differs most.
        row: usize,
        /// Its column.
        column: usize,
        /// Its value.
        value: Complex64,
        /// That of its mirror image.
        mirror: Complex64,
        /// The matrix's place in its batch, if that has several.
        matrix: Option<usize>,
    },

    /// A pattern that must be triangular has entries on both sides of the diagonal.
    #[error(
        "the pattern is not triangular: it has the entry {below:?} below the diagonal, and {above:?} above it"
    )]
    #[non_exhaustive]
    NotTriangular {
        /// The row and the column of one below.
        below: (usize, usize),
        /// Those of one above.
        above: (usize, usize),
    },

    /// A pattern that must have the whole diagonal does not.
    #[error("the pattern lacks the diagonal entry ({row}, {row})")]
    #[non_exhaustive]
    MissingDiagonal {
        /// The first row without one.
        row: usize,
    },

    /// A pivot is zero, or a pivot block singular, to working precision.
    #[error("{}", singular_pivot(*row, *block_size))]
    #[non_exhaustive]
    SingularPivot {
        /// The first row of the pivot block.
        row: usize,
        /// The number of rows in the pivot block.
        block_size: usize,
    },

    /// A Cholesky factorization met a pivot that is not a positive number. A NaN or an infinity in a row does that too.
    /// Or the pivots are positive by rounding alone.
    #[error("{} is {}", which(*matrix), not_definite(*row, *is_singular))]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The first row that fails. The rows and columns that were eliminated before it are positive definite.
        /// Of a singular matrix, the row whose pivot is the least fraction of its diagonal entry.
        row: usize,
        /// Whether every pivot is positive, but the matrix is singular to working precision.
        is_singular: bool,
        /// The matrix's place in its batch, if that has several.
        matrix: Option<usize>,
    },

    /// An LDLᵀ or LU factorization has found the matrix singular, or no order of pivots in which it is not.
    #[error("the matrix is singular to working precision: the pivot in row {row} is lost in rounding")]
    #[non_exhaustive]
    Singular {
        /// The row of the first such pivot.
        row: usize,
    },

    /// The block that a Schur complement must eliminate is singular to working precision.
    #[error(
        "there is no Schur complement, since the block of the unknowns to eliminate is singular to working precision in row {row}; keep that unknown too"
    )]
    #[non_exhaustive]
    SingularInterior {
        /// A row of the whole matrix whose pivot is lost or missing.
        row: usize,
    },

    /// The nonzero entries are so placed that the matrix is singular whatever their values: not every row can have a column of its own.
    #[error(
        "the matrix is structurally singular: no choice of nonzero pivots covers every row and column, and row {row} and column {column} are left unmatched"
    )]
    #[non_exhaustive]
    StructurallySingular {
        /// A row that a largest matching leaves without a column.
        row: usize,
        /// A column that it leaves without a row.
        column: usize,
    },

    /// The matrix of a least-squares problem is not of full rank to working precision.
    #[error("the matrix is rank-deficient to working precision: {} {index} depends on the others; remove it, or give a larger damp", if *is_row { "row" } else { "column" })]
    #[non_exhaustive]
    RankDeficient {
        /// A column of a tall matrix that is a combination of its others, or such a row of a wide one.
        index: usize,
        /// Whether it is a row.
        is_row: bool,
    },

    /// A model's precision matrix is singular to working precision on the sites to fill.
    #[error(
        "the model does not determine the missing site {site} to working precision; fit it with a larger lambda"
    )]
    #[non_exhaustive]
    Undetermined {
        /// One such site.
        site: usize,
    },

    /// An entry of a factor is too large for the type that stores it.
    #[error("the factor overflows {precision} in row {row}; scale the unknowns or store it in a wider type")]
    #[non_exhaustive]
    FactorOverflow {
        /// The first row of the block that overflows.
        row: usize,
        /// The name of the type.
        precision: &'static str,
    },

    /// A matrix has no multigrid hierarchy.
    #[error("multigrid does not suit the matrix: {}{cause}", row.map_or(String::new(), |row| format!("row {row} ")))]
    #[non_exhaustive]
    UnsuitedToMultigrid {
        /// What is wrong with the matrix, or with the row.
        cause: &'static str,
        /// The row to blame, if one is.
        row: Option<usize>,
    },

    /// A solve found no answer that it can vouch for.
    #[error("no convergence: {reason}, at a relative residual of {relative_residual:.2e}")]
    #[non_exhaustive]
    NotConverged {
        /// Why it ended, in words.
        reason: String,
        /// `‖b − Ax‖₂ / ‖b‖₂` at the end.
        relative_residual: f64,
        /// Whether the matrix was found to be singular to working precision.
        is_singular: bool,
        /// The row of a pivot that a factorization lost, if any did.
        row: Option<usize>,
    },

    /// The search for a likelihood's maximum has failed.
    #[error("the fit does not converge: {reason}")]
    #[non_exhaustive]
    FitNotConverged {
        /// Why and where it ended, in words.
        reason: String,
    },

    /// The operands of one operation are on different devices.
    #[error("{operand} is on {found} but is needed on {expected}; move it with `to`")]
    #[non_exhaustive]
    DeviceMismatch {
        /// Which operand, in words.
        operand: &'static str,
        /// Where it is.
        found: String,
        /// Where the operation runs.
        expected: String,
    },

    /// The GPU, its driver or NVRTC is missing. The message says how to get it.
    #[error("{0}")]
    DeviceUnavailable(String),

    /// The driver, the kernel compiler or a kernel reported a fault.
    #[error("{0}")]
    DeviceFault(String),

    /// An allocation does not fit.
    #[error("out of memory on {device}: {}", shortfall(*needed, *available, *limit))]
    #[non_exhaustive]
    OutOfMemory {
        /// Where the memory was wanted.
        device: String,
        /// The bytes asked for. Both counts are 0 where CUDA itself has run out, and does not say.
        needed: usize,
        /// The bytes that were free.
        available: usize,
        /// What leaves no more on the host, if it is not the machine's own memory: `ulimit` or a cgroup.
        limit: Option<&'static str>,
    },

    /// A file's contents or name are unusable.
    #[error("{}{}: {message}", path.display(), line.map_or(String::new(), |line| format!(", line {line}")))]
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// The line, where one is to blame.
        line: Option<usize>,
        /// What is wrong.
        message: String,
    },

    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system or the decompressor reported.
        cause: io::Error,
    },

    /// The [`Progress`](crate::Progress) callback asked to stop.
    #[error("cancelled")]
    Cancelled,

    /// A [distributed](crate::distributed) call has failed, and every rank returns this same error. Its rows and columns are global.
    #[error("{}{cause}", rank.map_or(String::new(), |rank| format!("on rank {rank}: ")))]
    #[non_exhaustive]
    OnRank {
        /// The first rank that failed. There is none if all failed alike.
        rank: Option<usize>,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    /// The cause of an [`Error::OnRank`], and any other error itself.
    pub fn without_rank(&self) -> &Self {
        if let Self::OnRank { cause, .. } = self { cause } else { self }
    }

    /// The row that the error blames, if it names one.
    pub fn row(&self) -> Option<usize> {
        match *self.without_rank() {
            Self::NotConverged { row, .. } | Self::UnsuitedToMultigrid { row, .. } => row,
            Self::PatternChanged { entry: Some((row, _)) }
            | Self::NotFinite { row, .. }
            | Self::NotHermitian { row, .. }
            | Self::MissingDiagonal { row }
            | Self::SingularPivot { row, .. }
            | Self::NotPositiveDefinite { row, .. }
            | Self::Singular { row }
            | Self::SingularInterior { row }
            | Self::StructurallySingular { row, .. }
            | Self::FactorOverflow { row, .. } => Some(row),
            _ => None,
        }
    }

    /// Renumbers the rows and columns that the error names so that the first is `base`.
    #[must_use]
    pub fn counting_from(self, base: usize) -> Self {
        self.renumbered(|index| index + base)
    }

    pub(crate) fn renumbered(mut self, new: impl Fn(usize) -> usize) -> Self {
        let own = if let Self::OnRank { cause, .. } = &mut self { cause } else { &mut self };
        match own {
            Self::NotFinite { row, column, .. } => (*row, *column) = (new(*row), column.map(&new)),
            Self::NotHermitian { row, column, .. }
            | Self::StructurallySingular { row, column }
            | Self::PatternChanged { entry: Some((row, column)) } => {
                (*row, *column) = (new(*row), new(*column))
            }
            Self::NotTriangular { below, above } => {
                [below, above].into_iter().for_each(|place| *place = (new(place.0), new(place.1)));
            }
            Self::NotConverged { row: Some(row), .. }
            | Self::UnsuitedToMultigrid { row: Some(row), .. }
            | Self::MissingDiagonal { row }
            | Self::Singular { row }
            | Self::SingularInterior { row }
            | Self::RankDeficient { index: row, .. }
            | Self::Undetermined { site: row }
            | Self::SingularPivot { row, .. }
            | Self::NotPositiveDefinite { row, .. }
            | Self::FactorOverflow { row, .. } => *row = new(*row),
            _ => {}
        }
        self
    }

    /// A copy of an error that a matrix's values cause. Any other keeps only its message.
    pub(crate) fn duplicate(&self) -> Self {
        match *self {
            Self::NotFinite { operand, row, column, matrix } => {
                Self::NotFinite { operand, row, column, matrix }
            }
            Self::NotHermitian { row, column, value, mirror, matrix } => {
                Self::NotHermitian { row, column, value, mirror, matrix }
            }
            Self::NotPositiveDefinite { row, is_singular, matrix } => {
                Self::NotPositiveDefinite { row, is_singular, matrix }
            }
            Self::SingularPivot { row, block_size } => Self::SingularPivot { row, block_size },
            Self::Singular { row } => Self::Singular { row },
            Self::UnsuitedToMultigrid { cause, row } => Self::UnsuitedToMultigrid { cause, row },
            Self::StructurallySingular { row, column } => Self::StructurallySingular { row, column },
            Self::FactorOverflow { row, precision } => Self::FactorOverflow { row, precision },
            Self::NotConverged { ref reason, relative_residual, is_singular, row } => {
                Self::NotConverged { reason: reason.clone(), relative_residual, is_singular, row }
            }
            Self::OnRank { rank, ref cause } => Self::OnRank { rank, cause: cause.duplicate().into() },
            _ => Self::Invalid(self.to_string()),
        }
    }

    /// The same error for a matrix in which each row has become a row of blocks.
    pub(crate) fn in_blocks_of(self, block_size: usize) -> Self {
        match self {
            Self::UnsuitedToMultigrid { cause, row } => {
                Self::UnsuitedToMultigrid { cause, row: row.map(|row| row * block_size) }
            }
            Self::OnRank { rank, cause } => {
                Self::OnRank { rank, cause: cause.in_blocks_of(block_size).into() }
            }
            other => other,
        }
    }

    /// Whether a preconditioner has failed for a reason that another one might not share.
    pub(crate) fn is_of_preconditioner(&self) -> bool {
        matches!(
            self.without_rank(),
            Self::UnsuitedToMultigrid { .. } | Self::SingularPivot { .. } | Self::FactorOverflow { .. }
        )
    }

    /// For a factor that is used after its factorization has failed.
    pub(crate) fn no_values() -> Self {
        Self::Invalid("the factor has no values until a refactor succeeds".into())
    }

    /// The same error, in which what is not finite has this name.
    pub(crate) fn of_operand(mut self, name: &'static str) -> Self {
        if let Self::NotFinite { operand, .. } = &mut self {
            *operand = name;
        }
        self
    }

    pub(crate) fn not_finite(operand: &'static str, row: usize, column: impl Into<Option<usize>>) -> Self {
        Self::NotFinite { operand, row, column: column.into(), matrix: None }
    }
}

fn rest_of_place(column: Option<usize>, matrix: Option<usize>) -> String {
    let named = |words, index: Option<usize>| index.map_or(String::new(), |index| format!("{words} {index}"));
    named(", column", column) + &named(" of matrix", matrix)
}

fn shortfall(needed: usize, available: usize, limit: Option<&str>) -> String {
    let limit = limit.map_or(String::new(), |limit| format!(" under {limit}"));
    match needed {
        0 => "too little is left for CUDA's own needs".into(),
        _ => format!("{needed} bytes are needed and {available} are available{limit}"),
    }
}

fn which(matrix: Option<usize>) -> String {
    matrix.map_or("the matrix".into(), |matrix| format!("matrix {matrix} of the batch"))
}

/// A number as NumPy writes it, with an exponent where it is far from 1.
pub(crate) fn show(z: Complex64) -> String {
    if z.im == 0.0 { format!("{:?}", z.re) } else { format!("{:?}{:+?}j", z.re, z.im) }
}

fn not_hermitian(i: usize, j: usize, value: Complex64, mirror: Complex64) -> String {
    let (word, fault) = match (value.im == 0.0 && mirror.im == 0.0, i == j) {
        (true, _) => ("symmetric", format!("but ({j}, {i}) is {}", show(mirror))),
        (false, true) => ("Hermitian", "which is not real".into()),
        (false, false) => {
            ("Hermitian", format!("but the conjugate of ({j}, {i}) is {}", show(mirror.conj())))
        }
    };
    format!("{word}: its entry ({i}, {j}) is {}, {fault}", show(value))
}

fn pattern_changed(entry: Option<(usize, usize)>) -> String {
    match entry {
        Some(entry) => format!(
            "the entry {entry:?} is outside the analyzed pattern; make a new factor or solver, or store a zero there from the start. For A D Aᴴ, whose entries can cancel, Python has cholesky_aat and Rust has cholesky::NormalFactor"
        ),
        None => {
            "the matrix has another shape or pattern than the one that was analyzed; analyze it anew".into()
        }
    }
}

fn not_definite(row: usize, is_singular: bool) -> String {
    match is_singular {
        true => format!(
            "singular to working precision, and so not positive definite: the pivot in row {row} is lost in rounding"
        ),
        false => format!("not positive definite: the pivot in row {row} is not a positive number"),
    }
}

fn singular_pivot(row: usize, block_size: usize) -> String {
    match block_size {
        1 => {
            format!("singular pivot in row {row} (if unknowns come in groups, a larger block size may help)")
        }
        _ => format!("singular pivot block in rows {row} to {}", row + block_size - 1),
    }
}

/// Returns [`Error::Invalid`] with the given message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::Error::Invalid(format!($($message)+))),
        }
    };
}
pub(crate) use require;
