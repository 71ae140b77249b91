use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use spargo::vecchia::Ordering;

use crate::{
    arguments::{Computing, Draws, one_of},
    files::Tables,
};

#[derive(Subcommand)]
pub enum Command {
    /// Learn a sparse T, whose T Tᵀ is the precision matrix of the samples
    Fit(Box<Fit>),
    /// Find how likely samples are under a model
    Score(Score),
    /// Draw samples from a model
    Sample(Sample),
    /// Replace the NaNs of samples by their conditional means
    Fill(Fill),
    /// Find the field's mean, standard deviations and draws, given noisy observations
    Condition(Box<Condition>),
}

/// A value, or `None` for `auto`.
#[derive(Clone, Copy)]
pub struct Auto<T>(pub Option<T>);

fn or_auto<T: std::str::FromStr>(expected: &'static str) -> impl Fn(&str) -> Result<Auto<T>, String> + Clone {
    move |text| match text.eq_ignore_ascii_case("auto") {
        true => Ok(Auto(None)),
        false => {
            text.parse().map(|value| Auto(Some(value))).map_err(|_| format!("expected {expected} or auto"))
        }
    }
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    group = ArgGroup::new("neighbours").required(true),
    after_help = "Example: spargo vecchia fit samples.npy --locations sites.csv -o model.npz"
)]
pub struct Fit {
    /// A row for each sample, and a column for each site
    pub samples: PathBuf,
    /// Where T has entries: a lower or upper triangular matrix with its whole diagonal, whose values are ignored
    #[arg(long, value_name = "FILE", group = "neighbours")]
    pub pattern: Option<PathBuf>,
    /// Give T this many diagonals below the main one
    #[arg(long, value_name = "K", group = "neighbours")]
    pub bandwidth: Option<usize>,
    /// A row of coordinates for each site. Its neighbours are the nearest of those before it
    #[arg(long, value_name = "FILE", group = "neighbours")]
    pub locations: Option<PathBuf>,
    /// How many neighbours a site has [default: auto, by cross-validation]
    #[arg(long, value_name = "K", alias = "neighbours", conflicts_with_all = PATTERNS, value_parser = or_auto::<usize>("a count"))]
    pub neighbors: Option<Auto<usize>>,
    /// The coordinates are a longitude and a latitude, in degrees
    #[arg(long, conflicts_with_all = PATTERNS)]
    pub sphere: bool,
    /// The order of the sites [default: maximin]
    #[arg(long, ignore_case = true, conflicts_with_all = PATTERNS, value_parser = one_of::<Ordering>(&["maximin", "natural"]))]
    pub ordering: Option<Ordering>,
    /// Take the sites in the order that this file lists, counted from 0 or from 1
    #[arg(long, value_name = "FILE", conflicts_with_all = ["pattern", "bandwidth", "ordering"])]
    pub ordering_file: Option<PathBuf>,
    /// What is added to the diagonal of each block of inner products. auto chooses a relative one by cross-validation
    #[arg(long, value_name = "X", default_value = "auto", allow_hyphen_values = true, value_parser = or_auto::<f64>("a number"))]
    pub lambda: Auto<f64>,
    /// In place of that, the share of its own sum of squares that is added to each site
    #[arg(long, value_name = "X", allow_hyphen_values = true, conflicts_with = "lambda")]
    pub relative_lambda: Option<f64>,
    /// Take the mean to be 0, and not that of the samples
    #[arg(long, alias = "no-centre")]
    pub no_center: bool,
    /// Bound T's diagonal from below, by a number or by a file with one for each site
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    pub min_diagonal: Option<PathBuf>,
    /// Bound it from above, likewise
    #[arg(long, value_name = "X", allow_hyphen_values = true)]
    pub max_diagonal: Option<PathBuf>,
    /// Write the model here
    #[arg(short, long, value_name = "MODEL.npz")]
    pub output: Option<PathBuf>,
    /// Write T here, in the sites' own order
    #[arg(long, value_name = "T.mtx")]
    pub factor: Option<PathBuf>,
    /// Write the precision matrix T Tᵀ here
    #[arg(long, value_name = "Q.mtx")]
    pub precision_matrix: Option<PathBuf>,
    /// Plot the cross-validation, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
}

/// The options that give a pattern without locations.
const PATTERNS: [&str; 2] = ["pattern", "bandwidth"];

#[derive(Args)]
pub struct Score {
    /// What `spargo vecchia fit -o` wrote
    pub model: PathBuf,
    /// A row for each sample, and a column for each site
    pub samples: PathBuf,
    /// Write each sample's log-likelihood here
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write (X − mean) T here, which is white noise if the samples follow the model
    #[arg(long, value_name = "FILE")]
    pub whitened: Option<PathBuf>,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
}

#[derive(Args)]
pub struct Sample {
    /// What `spargo vecchia fit -o` wrote
    pub model: PathBuf,
    /// How many samples to draw
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub count: u32,
    /// The same seed draws the same samples
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// Write a row for each sample here
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub computing: Computing,
}

#[derive(Args)]
pub struct Fill {
    /// What `spargo vecchia fit -o` wrote
    pub model: PathBuf,
    /// A row for each sample. A gap is a NaN, or in a table also an empty cell or NA
    pub samples: PathBuf,
    /// Write the filled samples here
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Write the standard deviation of each value here, which is 0 where it was given
    #[arg(long, value_name = "FILE")]
    pub deviation: Option<PathBuf>,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example: spargo vecchia condition model.npz readings.csv --sites gauges.csv --noise-variance 0.04 -o mean.npy"
)]
pub struct Condition {
    /// What `spargo vecchia fit -o` wrote
    pub model: PathBuf,
    /// A row for each set of values, and a column for each observation. By default, its header names the observed sites
    pub values: PathBuf,
    /// The observed sites, counted from 0 in an .npy, and in text from 1 unless there is a 0
    #[arg(long, value_name = "FILE")]
    pub sites: Option<PathBuf>,
    /// The matrix H of the observations y = H x + noise
    #[arg(long, value_name = "FILE", conflicts_with = "sites")]
    pub operator: Option<PathBuf>,
    /// A number, or a file with one for each observation
    #[arg(long, value_name = "X")]
    pub noise_variance: PathBuf,
    /// Write a row of means for each set here
    #[arg(short, long, value_name = "MEAN", required_unless_present_any = ["deviation", "draws"])]
    pub output: Option<PathBuf>,
    /// Write a row with each site's standard deviation here
    #[arg(long, value_name = "FILE")]
    pub deviation: Option<PathBuf>,
    #[command(flatten)]
    pub draws: Draws,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
}
