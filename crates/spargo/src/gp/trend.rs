//! The mean, which is linear in some *regressors*: perhaps a constant, perhaps the Cartesian coordinates, and then the covariates.

use rayon::prelude::*;

use super::{
    MAX_COEFFICIENTS,
    sites::{Table, middle_and_radius},
    small::{Square, dot},
};
use crate::{
    Error, Result,
    device::host,
    error::require,
    names::{counted, named},
};

/// The part of the mean that needs no covariates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trend {
    /// Zero.
    None,
    /// One coefficient.
    #[default]
    Constant,
    /// A constant, and a slope along each coordinate. On the sphere, these are the x, y and z of a sphere whose radius is 180/π.
    Linear,
}
named!(Trend, "trend", None = "none", Constant = "constant", Linear = "linear");

impl Trend {
    /// Its coefficients, with so many Cartesian coordinates.
    pub(super) fn terms(self, axes: usize) -> usize {
        match self {
            Self::None => 0,
            Self::Constant => 1,
            Self::Linear => 1 + axes,
        }
    }
}

/// A regressor is collinear if the earlier ones leave less than this fraction of it, as rounding to single precision might.
const COLLINEAR: f64 = 1e-6;

/// Numbers that differ by less than this fraction of their size differ by rounding alone.
const ROUNDING: f64 = 1e-13;

#[derive(Clone, Copy)]
pub(super) struct Regressors<'a> {
    pub trend: Trend,
    pub points: &'a Table,
    pub covariates: &'a Table,
}

impl Regressors<'_> {
    fn has_constant(self) -> bool {
        self.trend != Trend::None
    }

    fn first_covariate(self) -> usize {
        self.trend.terms(self.points.width)
    }

    pub fn count(self) -> usize {
        self.first_covariate() + self.covariates.width
    }

    fn at(self, site: usize, j: usize) -> f64 {
        match j.checked_sub(self.first_covariate()) {
            Some(covariate) => self.covariates.row(site)[covariate],
            None if j == 0 => 1.0,
            None => self.points.row(site)[j - 1],
        }
    }

    /// The error for a regressor that depends on the earlier ones.
    fn collinear(self, j: usize) -> Error {
        let (kind, table, column, remedy) = match j.checked_sub(self.first_covariate()) {
            Some(covariate) => ("covariate", self.covariates, covariate, "remove it"),
            None => ("coordinate", self.points, j - 1, "take a constant trend"),
        };
        let name =
            table.names.get(column).map_or(format!("{column}, counted from 0,"), |name| format!("{name:?}"));
        Error::Invalid(format!(
            "the trend's terms are collinear: the {kind} {name} is constant, or a linear combination of the terms before it; {remedy}"
        ))
    }
}

/// A fitted mean: `Σ slope × (regressor − center)`. The constant's centre is 0, so its slope is the mean at the others' centres.
#[derive(Clone)]
pub(super) struct Mean {
    pub centers: Vec<f64>,
    pub slopes: Vec<f64>,
}

impl Mean {
    pub fn at(&self, regressors: Regressors, site: usize) -> f64 {
        (0..self.slopes.len()).map(|j| self.slopes[j] * (regressors.at(site, j) - self.centers[j])).sum()
    }

    /// The coefficients of the regressors as they were given.
    pub fn coefficients(&self) -> Vec<f64> {
        let mut coefficients = self.slopes.clone();
        if let Some(intercept) = coefficients.first_mut() {
            *intercept -= dot(&self.slopes, &self.centers);
        }
        coefficients
    }
}

/// The regressors X and the values y in an orthogonal basis: `[X y] = Q R` after centring.
///
/// The passes see only `Q`, whose columns have a mean square of 1. So no offset or unit costs digits in their sums of squares.
pub(super) struct Basis {
    /// Its last column is the residual of ordinary least squares.
    pub q: Table,
    r: Square,
    centers: Vec<f64>,
}

impl Basis {
    pub fn new(regressors: Regressors, values: &[f64]) -> Result<Self> {
        let (n, p) = (values.len(), regressors.count());
        require!(
            p <= MAX_COEFFICIENTS,
            "a trend of {p} coefficients is past the limit of {MAX_COEFFICIENTS}"
        );
        require!(
            n >= p + 2,
            "a trend of {} needs {} rows with a value, but the data have {}",
            counted(p, "coefficient"),
            p + 2,
            counted(n, "sample")
        );
        let (middle, radius) = middle_and_radius(values.iter().copied());
        require!(
            radius > ROUNDING * middle.abs(),
            "the field is constant: every value is {middle}, so it has no covariance to fit"
        );
        require!(
            (1e-140..1e140).contains(&radius),
            "the values vary by {radius:e}, whose square is past the range of double precision; scale them"
        );

        let (mut columns, mut r, mut centers) =
            (Vec::<Vec<f64>>::new(), Square::new(p + 1, |_, _| 0.0), Vec::new());
        for j in 0..=p {
            // Centre and scale the column.
            let entry = |site: usize| if j < p { regressors.at(site, j) } else { values[site] };
            let (middle, radius) = middle_and_radius((0..n).map(entry));
            let size = middle.abs() + radius;
            let (center, unit) =
                if regressors.has_constant() && j > 0 { (middle, radius) } else { (0.0, size) };
            if unit <= ROUNDING * size {
                return Err(regressors.collinear(j));
            }
            let mut column = host::tabulate(n, |site| (entry(site) - center) / unit)?;

            // Modified Gram-Schmidt, twice for orthogonality.
            let before = mean_product(&column, &column).sqrt();
            for (k, earlier) in columns.iter().enumerate().cycle().take(2 * j) {
                let projection = mean_product(earlier, &column);
                column
                    .par_iter_mut()
                    .zip(earlier)
                    .with_min_len(PIECE)
                    .for_each(|(x, q)| *x -= projection * q);
                r[(k, j)] += unit * projection;
            }
            let after = mean_product(&column, &column).sqrt();
            if j < p && after < COLLINEAR * before {
                return Err(regressors.collinear(j));
            }
            require!(
                j < p || unit * after > ROUNDING * size,
                "the trend explains the values exactly, so they have no covariance to fit"
            );
            column.par_iter_mut().with_min_len(PIECE).for_each(|x| *x /= after);
            r[(j, j)] = unit * after;
            columns.push(column);
            centers.push(center);
        }
        // The values' centre goes back into the constant.
        r[(0, p)] += centers.pop().unwrap_or_default();
        Ok(Self { q: Table::new(n, p + 1, |site, j| columns[j][site])?, r, centers })
    }

    /// The unit of the last column, in that of the values.
    pub fn unit(&self) -> f64 {
        self.r[(self.r.n - 1, self.r.n - 1)]
    }

    /// The mean, given the coefficients of the last column of `Q` on the others.
    pub fn mean(&self, coefficients: &[f64]) -> Mean {
        let p = self.centers.len();
        self.solve((0..p).map(|j| self.r[(j, p)] + self.unit() * coefficients[j]).collect())
    }

    /// The standard errors of the mean's coefficients, given the covariance of those in this basis.
    pub fn standard_errors(&self, covariance: &Square) -> Vec<f64> {
        let p = self.centers.len();
        let of_unit_vector =
            |k| self.solve((0..p).map(|j| f64::from(j == k) * self.unit()).collect()).coefficients();
        let jacobian = Vec::from_iter((0..p).map(of_unit_vector));
        let row = |j: usize| Vec::from_iter(jacobian.iter().map(|column| column[j]));
        (0..p).map(|j| dot(&row(j), &covariance.apply(&row(j))).sqrt()).collect()
    }

    /// Back substitution with the regressors' part of `R`.
    fn solve(&self, mut slopes: Vec<f64>) -> Mean {
        for j in (0..slopes.len()).rev() {
            let later: f64 = (j + 1..slopes.len()).map(|k| self.r[(j, k)] * slopes[k]).sum();
            slopes[j] = (slopes[j] - later) / self.r[(j, j)];
        }
        Mean { centers: self.centers.clone(), slopes }
    }
}

/// The entries that a thread takes at a time. A sum's order depends on it, but not on the threads.
const PIECE: usize = 1 << 13;

fn mean_product(x: &[f64], y: &[f64]) -> f64 {
    let sums: Vec<f64> = x.par_chunks(PIECE).zip(y.par_chunks(PIECE)).map(|(x, y)| dot(x, y)).collect();
    sums.iter().sum::<f64>() / x.len() as f64
}
