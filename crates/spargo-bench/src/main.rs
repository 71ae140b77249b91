//! Times spargo beside its peers, checks the results, and renders the tables of docs/performance.md.

mod analysis;
mod cases;
mod chart;
mod checks;
mod cholesky;
mod cusolver;
mod cusparse;
mod dense;
mod graph;
mod ilu;
mod python;
mod reading;
mod record;
mod recorded;
mod render;
mod vecchia;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser};
use spargo::Device;

/// Times spargo beside its peers.
#[derive(Parser)]
enum Command {
    /// Times the preconditioner, the product and whole solves beside cuSPARSE or PETSc, and prints JSON lines.
    Ilu(Setting),
    /// Times dense Cholesky beside cuSOLVER, OpenBLAS or NumPy. A case is f64:N or f64:COUNTxN, or the same in f32, and
    /// may end in :rows for row-major storage, or in a condition number such as :1e12.
    Dense(Setting),
    /// Times the analysis for sparse Cholesky beside PARDISO and CHOLMOD, or beside the recorded times of cuDSS.
    Analysis(Setting),
    /// Times sparse Cholesky factorizations and solves beside the same peers.
    Cholesky(Setting),
    /// Times whole solves with the rule for success, beside the same steps without it.
    Checks(Setting),
    /// Times SpMM and its relatives beside cuSPARSE or MKL. A case is a graph of the gallery, with 16, 64, 128 and 256
    /// features, or NAME:FEATURES.
    Graph(Setting),
    /// Times Vecchia fits beside PyTorch or NumPy. A case is SIDE:NEIGHBORS:SAMPLES for a square grid, or SIDE:NEIGHBORS for
    /// the order and the neighbours of as many scattered sites, beside SciPy's cKDTree.
    Vecchia(Setting),
    /// Times reading a Matrix Market file into CSR beside SciPy, and prints a JSON line.
    Read(Setting),
    /// Prints the time of each launch shape that the autotuner tries.
    Tune(Setting),
    /// Rewrites the marked tables of a Markdown page, and the chart beside it, from the JSON lines in the folder `results` there.
    Render { page: PathBuf },
}

#[derive(Args)]
struct Setting {
    /// Gallery names, `shuffled:NAME`, `chain-N`, or matrix files. A file X.mtx may have a right-hand side X_b.mtx.
    #[arg(required = true)]
    cases: Vec<String>,
    /// cpu, cuda or cuda:N.
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// The thread counts to run spargo with. The default is one for each core.
    #[arg(long, value_delimiter = ',')]
    threads: Vec<usize>,
    /// A Python that has the peers. Without it, spargo is timed alone.
    #[arg(long)]
    python: Option<PathBuf>,
}

impl Setting {
    /// Runs `work` with each thread count.
    fn for_each_thread_count(&self, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
        match self.threads.is_empty() {
            true => spargo::with_threads(self.device.threads(), &work)?,
            false => self.threads.iter().try_for_each(|&threads| spargo::with_threads(threads, &work)?),
        }
    }
}

fn main() -> Result<()> {
    let each_case = |setting: Setting, run: fn(&str, &Setting) -> Result<()>| {
        setting.cases.iter().try_for_each(|case| run(case, &setting))
    };
    match Command::parse() {
        Command::Ilu(setting) => each_case(setting, ilu::compare),
        Command::Dense(setting) => each_case(setting, dense::compare),
        Command::Analysis(setting) => each_case(setting, analysis::compare),
        Command::Cholesky(setting) => each_case(setting, cholesky::compare),
        Command::Checks(setting) => each_case(setting, checks::compare),
        Command::Graph(setting) => each_case(setting, graph::compare),
        Command::Vecchia(setting) => each_case(setting, vecchia::compare),
        Command::Read(setting) => each_case(setting, reading::compare),
        Command::Tune(setting) => each_case(setting, ilu::tune),
        Command::Render { page } => render::rewrite(&page),
    }
}
