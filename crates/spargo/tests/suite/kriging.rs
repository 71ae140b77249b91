//! A dense Gaussian process, by the textbook's formulas. It shares no code with the library.

use std::f64::consts::TAU;

use spargo::{
    Complex64, Dense, Layout, Result,
    gp::{Options, Parameters, Sites, Smoothness, Trend},
};

use crate::{
    reference::{Block, solve},
    support::Random,
};

#[derive(Clone)]
pub struct Process {
    pub smoothness: Smoothness,
    pub trend: Trend,
    pub sphere: bool,
    pub parameters: Parameters,
}

/// A site's coordinates and covariates.
#[derive(Clone)]
pub struct Site {
    pub coordinates: Vec<f64>,
    pub covariates: Vec<f64>,
}

pub fn scattered(count: usize, dimensions: usize, covariates: usize, random: &mut Random) -> Vec<Site> {
    (0..count)
        .map(|_| Site { coordinates: random.vector(dimensions), covariates: random.vector(covariates) })
        .collect()
}

pub fn sites(listed: &[Site]) -> Result<Sites> {
    let table = |row: fn(&Site) -> &Vec<f64>| {
        let entries = Vec::from_iter(listed.iter().flat_map(row).copied());
        Dense::new((listed.len(), row(&listed[0]).len()), Layout::RowMajor, entries)
    };
    Sites::new(&table(|site| &site.coordinates)?)?.with_covariates(&table(|site| &site.covariates)?)
}

pub fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

pub fn apply(a: &Block, x: &[f64]) -> Vec<f64> {
    a.iter().map(|row| dot(row, x)).collect()
}

pub fn tabulated(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Block {
    (0..rows).map(|i| (0..columns).map(|j| entry(i, j)).collect()).collect()
}

pub fn inverse(a: &Block) -> Block {
    solve(a, &tabulated(a.len(), a.len(), |i, j| f64::from(i == j)))
}

fn cholesky(a: &Block) -> Block {
    let mut l = tabulated(a.len(), a.len(), |_, _| 0.0);
    for i in 0..a.len() {
        for j in 0..=i {
            let rest = a[i][j] - dot(&l[i][..j], &l[j][..j]);
            l[i][j] = if i == j { rest.sqrt() } else { rest / l[j][j] };
        }
    }
    l
}

/// Standard normal numbers.
pub fn normals(count: usize, random: &mut Random) -> Vec<f64> {
    let mut normal = || (-2.0 * (0.5 - random.signed() / 2.0).ln()).sqrt() * (TAU * random.signed()).cos();
    (0..count).map(|_| normal()).collect()
}

impl Process {
    /// The options that leave the parameters to be estimated.
    pub fn options(&self) -> Options {
        let options = Options::default().smoothness(self.smoothness).trend(self.trend).sphere(self.sphere);
        options.anisotropic(self.parameters.ranges.len() > 1)
    }

    pub fn fixed(&self) -> Options {
        let Parameters { variance, ref ranges, nugget } = self.parameters;
        self.options().variance(variance).ranges(ranges).nugget(nugget)
    }

    /// Each Cartesian coordinate, with the number of its range.
    fn axes(&self, site: &Site) -> Vec<(f64, usize)> {
        let last = self.parameters.ranges.len() - 1;
        let own = |skipped: usize| {
            site.coordinates.iter().skip(skipped).zip(skipped / 2..).map(|(&x, k)| (x, k.min(last)))
        };
        if !self.sphere {
            return own(0).collect();
        }
        let [lon, lat] = [0, 1].map(|k| site.coordinates[k].to_radians());
        let on_sphere =
            [lat.cos() * lon.cos(), lat.cos() * lon.sin(), lat.sin()].map(|x| (x.to_degrees(), 0));
        on_sphere.into_iter().chain(own(2)).collect()
    }

    /// That of the field, if the logarithm of one parameter takes an imaginary step.
    fn stepped(&self, a: &Site, b: &Site, step: impl Fn(usize) -> Complex64) -> Complex64 {
        let Parameters { variance, ranges, .. } = &self.parameters;
        let scaled =
            |((x, k), (y, _)): ((f64, usize), (f64, usize))| ((x - y) / (ranges[k] * step(1 + k))).powi(2);
        let d = self.axes(a).into_iter().zip(self.axes(b)).map(scaled).sum::<Complex64>().sqrt();
        let correlation = match self.smoothness {
            Smoothness::Half => (-d).exp(),
            Smoothness::ThreeHalves => (1.0 + 3f64.sqrt() * d) * (-3f64.sqrt() * d).exp(),
            Smoothness::FiveHalves => (1.0 + 5f64.sqrt() * d + 5.0 / 3.0 * d * d) * (-5f64.sqrt() * d).exp(),
            Smoothness::Infinite => (-d * d / 2.0).exp(),
        };
        variance * step(0) * correlation
    }

    pub fn covariance(&self, a: &Site, b: &Site) -> f64 {
        self.stepped(a, b, |_| 1.0.into()).re
    }

    /// That of observations.
    pub fn matrix(&self, sites: &[Site]) -> Block {
        tabulated(sites.len(), sites.len(), |i, j| {
            self.covariance(&sites[i], &sites[j]) + self.parameters.nugget * f64::from(i == j)
        })
    }

    /// Its derivative by the logarithm of a parameter, by the complex step.
    fn derivative(&self, sites: &[Site], parameter: usize) -> Block {
        const STEP: f64 = 1e-9;
        let step = |k: usize| Complex64::new(1.0, STEP * f64::from(k == parameter));
        let of_nugget = self.parameters.nugget * f64::from(parameter == self.parameters.ranges.len() + 1);
        tabulated(sites.len(), sites.len(), |i, j| {
            self.stepped(&sites[i], &sites[j], step).im / STEP + of_nugget * f64::from(i == j)
        })
    }

    pub fn regressors(&self, site: &Site) -> Vec<f64> {
        let constant = (self.trend != Trend::None).then_some(1.0);
        let linear = self.axes(site).into_iter().map(|axis| axis.0).filter(|_| self.trend == Trend::Linear);
        constant.into_iter().chain(linear).chain(site.covariates.clone()).collect()
    }

    pub fn residuals(&self, sites: &[Site], values: &[f64], coefficients: &[f64]) -> Vec<f64> {
        sites
            .iter()
            .zip(values)
            .map(|(site, value)| value - dot(&self.regressors(site), coefficients))
            .collect()
    }

    /// The coefficients of generalised least squares, and their covariance.
    pub fn least_squares(&self, sites: &[Site], values: &[f64]) -> (Vec<f64>, Block) {
        let (precision, count) = (inverse(&self.matrix(sites)), self.regressors(&sites[0]).len());
        let columns = tabulated(count, sites.len(), |j, i| self.regressors(&sites[i])[j]);
        let covariance =
            inverse(&tabulated(count, count, |j, k| dot(&columns[j], &apply(&precision, &columns[k]))));
        (apply(&covariance, &apply(&columns, &apply(&precision, values))), covariance)
    }

    /// The negative log-likelihood of residuals, then its gradient, and then the Fisher information.
    pub fn likelihood(&self, sites: &[Site], residuals: &[f64]) -> Vec<f64> {
        let (n, matrix) = (sites.len(), self.matrix(sites));
        let (solved, l) = (apply(&inverse(&matrix), residuals), cholesky(&matrix));
        let value =
            (0..n).map(|i| l[i][i].ln()).sum::<f64>() + (n as f64 * TAU.ln() + dot(residuals, &solved)) / 2.0;
        let derivatives =
            Vec::from_iter((0..self.parameters.ranges.len() + 2).map(|k| self.derivative(sites, k)));
        let ratios = Vec::from_iter(derivatives.iter().map(|derivative| solve(&matrix, derivative)));
        let gradient = derivatives.iter().zip(&ratios).map(|(derivative, ratio)| {
            ((0..n).map(|i| ratio[i][i]).sum::<f64>() - dot(&solved, &apply(derivative, &solved))) / 2.0
        });
        let trace = |a: &Block, b: &Block| (0..n * n).map(|k| a[k / n][k % n] * b[k % n][k / n]).sum::<f64>();
        let information = ratios.iter().flat_map(|a| ratios.iter().map(|b| trace(a, b) / 2.0));
        [value].into_iter().chain(gradient).chain(information).collect()
    }

    /// The anomalies' mean and the field's covariance at new sites.
    pub fn predict(&self, sites: &[Site], residuals: &[f64], new: &[Site]) -> (Vec<f64>, Block) {
        let (precision, across) = (
            inverse(&self.matrix(sites)),
            tabulated(new.len(), sites.len(), |i, j| self.covariance(&new[i], &sites[j])),
        );
        let weights = Vec::from_iter(across.iter().map(|row| apply(&precision, row)));
        let covariance = tabulated(new.len(), new.len(), |i, j| {
            self.covariance(&new[i], &new[j]) - dot(&weights[i], &across[j])
        });
        (apply(&weights, residuals), covariance)
    }

    /// Observations with the mean 0.
    pub fn draw(&self, sites: &[Site], random: &mut Random) -> Vec<f64> {
        apply(&cholesky(&self.matrix(sites)), &normals(sites.len(), random))
    }
}
