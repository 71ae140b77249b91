use std::path::PathBuf;

use clap::{Args, Subcommand};
use spargo::gp::{Ordering, Smoothness, Trend};

use crate::{
    arguments::{Computing, Draws, one_of},
    files::Tables,
};

#[derive(Subcommand)]
pub enum Command {
    /// Estimate a Matérn covariance and a trend from one value at each site
    Fit(Box<Fit>),
    /// Find the means, the standard deviations and joint draws at new sites
    Predict(Box<Predict>),
}

#[derive(Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example: spargo gp fit survey.csv survey.csv --columns x,y --value-column zinc -o model.npz --plot map.png"
)]
pub struct Fit {
    /// A row of coordinates for each site. They may repeat
    pub locations: PathBuf,
    /// A value for each site. A row with NaN, NA or an empty cell is left out
    pub values: PathBuf,
    /// Take the values from this column of VALUES, which may then be the table of the locations too
    #[arg(long, value_name = "NAME")]
    pub value_column: Option<String>,
    #[command(flatten)]
    pub covariates: Covariates,
    /// The Matérn parameter: 0.5, 1.5, 2.5 or inf
    #[arg(long, value_name = "NU", default_value = "1.5")]
    pub smoothness: Smoothness,
    /// The nearest earlier sites that each is conditioned on [default: 30]
    #[arg(long, value_name = "K", alias = "neighbours")]
    pub neighbors: Option<usize>,
    /// The mean, to which any covariates are added. linear is in the coordinates
    #[arg(long, default_value = "constant", ignore_case = true, value_parser = one_of::<Trend>(&["none", "constant", "linear"]))]
    pub trend: Trend,
    /// Give each coordinate a range of its own, as space and time need
    #[arg(long)]
    pub anisotropic: bool,
    /// The first two coordinates are a longitude and a latitude, in degrees
    #[arg(long)]
    pub sphere: bool,
    /// The order of the sites
    #[arg(long, default_value = "maximin", ignore_case = true, value_parser = one_of::<Ordering>(&["maximin", "natural"]))]
    pub ordering: Ordering,
    /// Fix the field's variance
    #[arg(long, value_name = "X")]
    pub variance: Option<f64>,
    /// Fix the range, or that of each coordinate
    #[arg(long, value_name = "X[,X...]", value_delimiter = ',')]
    pub range: Option<Vec<f64>>,
    /// Fix the variance of the noise
    #[arg(long, value_name = "X")]
    pub nugget: Option<f64>,
    /// Fail after so many iterations [default: 200]
    #[arg(long, value_name = "N")]
    pub max_iterations: Option<usize>,
    /// Write the model here
    #[arg(short, long, value_name = "MODEL.npz")]
    pub output: Option<PathBuf>,
    /// Map the mean and the standard deviation over the sites' extent, as .png or .svg
    #[arg(long, value_name = "FILE", conflicts_with_all = ["covariates", "covariate_columns"])]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
}

#[derive(Args, Clone)]
#[group(skip)]
pub struct Covariates {
    /// A row of covariates for each site, in which the mean is linear
    #[arg(long, value_name = "FILE")]
    pub covariates: Option<PathBuf>,
    /// Take the covariates from these columns of that file, or else of LOCATIONS. A prediction looks there for the model's own
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub covariate_columns: Vec<String>,
}

#[derive(Args)]
#[command(after_help = "Example: spargo gp predict model.npz grid.csv -o mean.csv --deviation deviation.csv")]
pub struct Predict {
    /// What `spargo gp fit -o` wrote
    pub model: PathBuf,
    /// A row of coordinates for each new site
    pub locations: PathBuf,
    #[command(flatten)]
    pub covariates: Covariates,
    /// Write the means here
    #[arg(short, long, value_name = "MEAN", required_unless_present_any = ["deviation", "draws", "plot"])]
    pub output: Option<PathBuf>,
    /// Write the standard deviations of new observations here, which include the nugget
    #[arg(long, value_name = "FILE")]
    pub deviation: Option<PathBuf>,
    /// Give the deviations and the draws of the field itself, without the nugget
    #[arg(long)]
    pub no_nugget: bool,
    #[command(flatten)]
    pub draws: Draws,
    /// Map the mean and the standard deviation, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub computing: Computing,
    #[command(flatten)]
    pub tables: Tables,
}
