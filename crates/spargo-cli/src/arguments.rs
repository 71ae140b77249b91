use std::{path::PathBuf, str::FromStr};

use clap::{
    Args, Parser, Subcommand, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use spargo::{Device, Error, Method, Result, cholesky, graph, ldl::Symmetry};

use crate::{
    console::Console,
    files::{Inputs, Tables, Triangle},
    gp,
    solve::settings::Settings,
    vecchia,
};

const ORDERINGS: &[&str] = &["auto", "dissection", "amd", "natural"];

/// Fast, reproducible sparse linear algebra on NVIDIA GPUs and CPUs.
///
/// A MATRIX is a file: Matrix Market, Harwell-Boeing, PETSc's, .npy, .npz, a table, a list of entries or a .tar.gz of the
/// SuiteSparse collection, also compressed with gzip or bzip2. Or it is gallery:NAME, such as gallery:waterflood, gallery:poisson-3d-64 or
/// gallery:elasticity-2d-100. An unknown NAME lists them all.
///
/// Exit status: 0 for success, 1 when the mathematics or the device fails, 2 for bad arguments or files.
#[derive(Parser)]
#[command(
    name = "spargo",
    version,
    after_help = "Example: spargo solve gallery:waterflood --plot convergence.png"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object, also on failure
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// Use this many threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", display_order = 100)]
    pub threads: Option<usize>,
}

/// Solves a sparse system on the ranks of an MPI job.
///
/// Rank 0 reads the files, partitions the matrix by dissection, and writes the solution in the files' own numbering.
/// The arguments and the exit status are those of `spargo solve`. A direct method needs one rank.
#[derive(Parser)]
#[command(
    name = "spargo-mpi",
    version,
    after_help = "Example: mpirun -n 4 spargo-mpi solve gallery:poisson-3d-100"
)]
pub struct ArgumentsOnRanks {
    #[command(subcommand)]
    pub command: CommandOnRanks,
    /// Print one JSON object, also on failure
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// Use this many threads in each rank [default: its share of the cores]
    #[arg(long, global = true, value_name = "N", display_order = 100)]
    pub threads: Option<usize>,
}

#[derive(Subcommand)]
pub enum CommandOnRanks {
    /// Solve A x = b
    Solve(Solve),
}

#[derive(Subcommand)]
pub enum Command {
    /// Solve A x = b
    Solve(Solve),
    /// Factor a matrix by Cholesky, LDLᵀ or LU, or each of a batch by Cholesky
    Factor(Factor),
    /// Eliminate all unknowns but some, which leaves their dense Schur complement
    Schur(Schur),
    /// Minimise ‖A x − b‖ for a rectangular matrix, with the shortest x if several do
    Lstsq(Lstsq),
    /// Reduce the features that reach each node of a graph along its incoming edges
    Aggregate(Aggregate),
    /// Learn a sparse precision matrix from samples of a field, and use it
    #[command(subcommand)]
    Vecchia(vecchia::arguments::Command),
    /// Fit a Gaussian process to one value at each site, and predict with it
    #[command(subcommand)]
    Gp(gp::arguments::Command),
    /// Describe a matrix: its size, symmetry, block structure and pattern
    Info(Info),
    /// Write a matrix or a vector in another format
    Convert(Convert),
    /// List the devices, and say what is missing for a GPU
    Devices,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Solve {
    /// A file, or gallery:NAME
    pub matrix: PathBuf,
    /// The right-hand side, or one in each column. -o needs it, except for the gallery [default: A times a vector of ones]
    pub rhs: Option<PathBuf>,
    /// Write the solution here, if the solve converges
    #[arg(short, long, value_name = "X")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub settings: Settings,
    /// Eliminate the rows in the order that this file lists, counted from 0 or from 1
    #[arg(long, value_name = "FILE", conflicts_with = "ordering")]
    pub ordering_file: Option<PathBuf>,
    /// For multigrid on an elastic body, a row of 2 or 3 coordinates for each node; or gallery:NAME
    #[arg(long, value_name = "FILE", conflicts_with = "null_space")]
    pub coordinates: Option<PathBuf>,
    /// For multigrid, up to 16 columns that the matrix maps to zero or nearly so [default: constant]
    #[arg(long, value_name = "constant|FILE")]
    pub null_space: Option<PathBuf>,
    /// The precision to compute in
    #[arg(long, default_value = "f64", ignore_case = true)]
    pub precision: Precision,
    /// Start from this, which has the shape of RHS [default: zeros]
    #[arg(long, value_name = "FILE")]
    pub guess: Option<PathBuf>,
    /// Plot the convergence, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Factor and solve N more times, and report the median times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub repeat: usize,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub triangle: Triangle,
}

#[derive(Args)]
pub struct Factor {
    /// A file, or gallery:NAME. An .npy of three dimensions is a batch
    pub matrix: PathBuf,
    /// cholesky for a positive definite matrix, ldl for any symmetric or Hermitian one, or lu for any regular one
    #[arg(long, default_value = "cholesky", ignore_case = true)]
    pub method: Factorization,
    /// Write the lower triangular factor here, with zeros above. A permuted one needs --permutation too
    #[arg(short, long, value_name = "L")]
    pub output: Option<PathBuf>,
    /// Write the 1 × 1 and 2 × 2 pivots of ldl here, which its L needs
    #[arg(long, value_name = "D")]
    pub diagonal: Option<PathBuf>,
    /// Write the upper triangular factor of lu here
    #[arg(long, value_name = "U")]
    pub upper: Option<PathBuf>,
    /// For ldl, what one triangle of a complex matrix stands for, if its diagonal is real
    #[arg(long, ignore_case = true, value_parser = one_of::<Symmetry>(&["hermitian", "symmetric"]))]
    pub symmetry: Option<Symmetry>,
    /// Write p here, with A[p][:, p] = L Lᴴ or L D Lᴴ. It counts from 0 in .npy, and from 1 in text
    #[arg(long, value_name = "FILE")]
    pub permutation: Option<PathBuf>,
    /// For lu, write q here, with A[p][:, q] = L U
    #[arg(long, value_name = "FILE")]
    pub column_permutation: Option<PathBuf>,
    /// For cholesky and ldl, write the diagonal of A⁻¹ here
    #[arg(long, value_name = "FILE")]
    pub inverse_diagonal: Option<PathBuf>,
    /// For cholesky and ldl, write the entries of A⁻¹ on the pattern of A here
    #[arg(long, value_name = "FILE")]
    pub selected_inverse: Option<PathBuf>,
    /// Lift the pivots that a singular matrix loses in rounding, and count them. ldl always does
    #[arg(long)]
    pub regularize: bool,
    /// Only analyze: print the factor's entries and flops, and the memory that it needs
    #[arg(long)]
    pub dry_run: bool,
    /// Draw the permuted pattern and the factor's fill, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub ordering: Ordering,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub triangle: Triangle,
}

#[derive(Args)]
pub struct Schur {
    /// A file, or gallery:NAME
    pub matrix: PathBuf,
    /// The unknowns that remain, in the order of the rows of S. They count from 0 in .npy, and from 1 in text that has no 0
    pub keep: PathBuf,
    /// Write S = A₂₂ − A₂₁ A₁₁⁻¹ A₁₂ here, where 2 stands for the unknowns that remain
    #[arg(short, long, value_name = "S")]
    pub output: Option<PathBuf>,
    /// The right-hand side of the whole system, or one in each column [default: zeros]
    #[arg(long, value_name = "B")]
    pub rhs: Option<PathBuf>,
    /// Write the right-hand side of the system with S here
    #[arg(long, value_name = "FILE", requires = "rhs")]
    pub condensed: Option<PathBuf>,
    /// The solution of the system with S
    #[arg(long, value_name = "FILE", requires = "expanded")]
    pub kept_solution: Option<PathBuf>,
    /// Write the solution of the whole system here
    #[arg(long, value_name = "X", requires = "kept_solution")]
    pub expanded: Option<PathBuf>,
    /// The factorization of A₁₁. auto takes the first of the three that suits the matrix
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = one_of::<Method>(&["auto", "cholesky", "ldl", "lu"]))]
    pub method: Method,
    /// The order of elimination
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = one_of::<cholesky::Ordering>(ORDERINGS))]
    pub ordering: cholesky::Ordering,
    /// The seed of the dissection
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// The precision to compute in
    #[arg(long, default_value = "f64", ignore_case = true)]
    pub precision: Precision,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub triangle: Triangle,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Lstsq {
    /// A file, or gallery:NAME
    pub matrix: PathBuf,
    /// The right-hand side, or one in each column
    pub rhs: PathBuf,
    /// Write the solution here
    #[arg(short, long, value_name = "X")]
    pub output: Option<PathBuf>,
    /// Minimise ‖A x − b‖² + D² ‖x‖², for which the matrix may have any rank
    #[arg(long, value_name = "D", default_value_t = 0.0)]
    pub damp: f64,
    /// The precision to compute in
    #[arg(long, default_value = "f64", ignore_case = true)]
    pub precision: Precision,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub triangle: Triangle,
}

#[derive(Args)]
#[command(
    after_help = "Example: spargo aggregate edges.csv features.npy -o out.npy --reduce mean --undirected"
)]
pub struct Aggregate {
    /// An edge list, with a line `source destination` for each edge, counted from 0; or a matrix, whose entry (i, j) is an
    /// edge from j to i; or gallery:NAME, also with arxiv-like, reddit-like, products-like or products-local
    pub graph: PathBuf,
    /// The left operand, with a row for each source node [default: a 1 for each]
    pub features: Option<PathBuf>,
    /// Write a row for each destination node here
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// The right operand, with a row for each edge, in the order of GRAPH [default: its weights]
    #[arg(long, value_name = "FILE")]
    pub edge_features: Option<PathBuf>,
    /// How a message comes from the two [default: mul with both operands, and else a copy of the one]
    #[arg(long, ignore_case = true, value_parser = one_of::<graph::Op>(&["add", "sub", "mul", "div", "copy_lhs", "copy_rhs"]))]
    pub op: Option<graph::Op>,
    /// How the messages to a node are combined
    #[arg(long, default_value = "sum", ignore_case = true, value_parser = one_of::<graph::Reduce>(&["sum", "mean", "max", "min"]))]
    pub reduce: graph::Reduce,
    /// The nodes of an edge list [default: the rows of FEATURES, or else one more than the largest id]
    #[arg(long, value_name = "N")]
    pub nodes: Option<usize>,
    /// Let each edge also run the other way, with the same id and features, unless that way is listed too
    #[arg(long)]
    pub undirected: bool,
    /// Write each element's winning source node here, for max or min. It is -1 where no edge comes in
    #[arg(long, value_name = "FILE")]
    pub arg_node: Option<PathBuf>,
    /// Write each element's winning edge id here, likewise
    #[arg(long, value_name = "FILE")]
    pub arg_edge: Option<PathBuf>,
    /// Round the features to this type. f16 and bf16 are added up in f32 [default: the widest of their files, and with the graph's weights f32 at least]
    #[arg(long, ignore_case = true)]
    pub precision: Option<FeatureType>,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub triangle: Triangle,
}

/// Parses these names of one of the library's enums.
pub fn one_of<T: FromStr<Err = Error> + Clone + Send + Sync + 'static>(
    names: &'static [&str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| name.to_lowercase().parse())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Factorization {
    Cholesky,
    Ldl,
    Lu,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FeatureType {
    F64,
    F32,
    F16,
    Bf16,
}

/// How a sparse factorization orders the rows.
#[derive(Args)]
pub struct Ordering {
    /// The order of elimination [default: auto]
    #[arg(long, ignore_case = true, value_parser = one_of::<cholesky::Ordering>(ORDERINGS))]
    ordering: Option<cholesky::Ordering>,
    /// Eliminate the rows in the order that this file lists, counted from 0 or from 1
    #[arg(long, value_name = "FILE", conflicts_with = "ordering")]
    pub ordering_file: Option<PathBuf>,
    /// The seed of the dissection
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
}

impl Ordering {
    /// Whether one is asked for, so that even a dense file is taken as sparse.
    pub fn is_given(&self) -> bool {
        self.ordering.is_some() || self.ordering_file.is_some()
    }

    pub fn read(&self, inputs: &Inputs) -> Result<cholesky::Ordering> {
        match &self.ordering_file {
            Some(path) => {
                inputs.read(path, |reader, path| reader.permutation(path)).map(cholesky::Ordering::Given)
            }
            None => Ok(self.ordering.clone().unwrap_or_default()),
        }
    }

    pub fn options(&self, ordering: cholesky::Ordering, console: &Console) -> cholesky::Options {
        cholesky::Options::default().ordering(ordering).seed(self.seed).progress(console.progress.clone())
    }
}

/// The options of every command that computes.
#[derive(Args)]
pub struct Computing {
    /// auto, cpu, cuda or cuda:N. auto takes the GPU if there is one and the problem is large enough to gain
    #[arg(long, default_value = "auto")]
    device: String,
    /// Run the numeric phases N more times, and report their median times
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub repeat: usize,
}

impl Computing {
    /// The device, unless it is still to be chosen.
    pub fn device(&self) -> Result<Option<Device>> {
        (self.device != "auto").then(|| self.device.parse()).transpose()
    }
}

/// The options of a command that can also draw from its result.
#[derive(Args)]
#[group(skip)]
pub struct Draws {
    /// Write a row for each joint draw here
    #[arg(long, value_name = "FILE")]
    pub draws: Option<PathBuf>,
    /// How many to draw
    #[arg(long, value_name = "N", default_value_t = 1, requires = "draws", value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// The same seed gives the same draws
    #[arg(long, value_name = "S", default_value_t = 0, requires = "draws")]
    pub seed: u64,
}

impl Draws {
    pub fn wanted(&self) -> usize {
        if self.draws.is_some() { self.count as usize } else { 0 }
    }
}

#[derive(Args)]
pub struct Info {
    /// A file, or gallery:NAME
    pub matrix: PathBuf,
    /// Draw the pattern, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub triangle: Triangle,
}

#[derive(Args)]
pub struct Convert {
    /// A file, or gallery:NAME
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// The file to write, in the format of its extension
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    pub tables: Tables,
    #[command(flatten)]
    pub triangle: Triangle,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Precision {
    F64,
    F32,
}
