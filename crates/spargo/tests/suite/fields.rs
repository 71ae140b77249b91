//! Random fields and patterns, and plain references for Vecchia estimation.

use spargo::{
    Dense, Device, Layout, Real, Result,
    vecchia::{Analysis, Model, Options},
};

use crate::support::Random;

/// Samples in rows, on the host.
#[derive(Clone)]
pub struct Field {
    pub sites: usize,
    pub values: Vec<f64>,
}

impl Field {
    /// Each site leans on the one before, and has a mean of its own. The values are exact in f32.
    pub fn random(samples: usize, sites: usize, random: &mut Random) -> Self {
        let mut values = random.vector(samples * sites);
        (1..values.len()).for_each(|k| values[k] += 0.9 * values[k - 1]);
        Self { sites, values }.map(|_, site, x| f64::from((x + (site % 5) as f64) as f32))
    }

    pub fn of<T: Real + Into<f64>>(matrix: &Dense<T>) -> Result<Self> {
        let values = matrix.to(&Device::cpu())?.to_layout(Layout::RowMajor)?.into_values().into_vec()?;
        Ok(Self { sites: matrix.shape().1, values: values.into_iter().map(Into::into).collect() })
    }

    pub fn rows(&self) -> std::slice::Chunks<'_, f64> {
        self.values.chunks(self.sites)
    }

    pub fn pick(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let row = |row: usize| self.values[row * self.sites..][..self.sites].to_vec();
        Self { sites: self.sites, values: rows.into_iter().flat_map(row).collect() }
    }

    /// With each value replaced by `change(sample, site, value)`.
    pub fn map(&self, change: impl Fn(usize, usize, f64) -> f64) -> Self {
        let values = self.values.iter().enumerate().map(|(k, &x)| change(k / self.sites, k % self.sites, x));
        Self { sites: self.sites, values: values.collect() }
    }

    pub fn on(&self, device: &Device) -> Dense<'static, f64> {
        Dense::new((self.rows().len(), self.sites), Layout::RowMajor, &self.values[..])
            .and_then(|x| x.to(device))
            .unwrap()
    }

    pub fn means(&self) -> Vec<f64> {
        (0..self.sites)
            .map(|site| self.rows().map(|row| row[site]).sum::<f64>() / self.rows().len() as f64)
            .collect()
    }

    pub fn fit(&self, analysis: &Analysis, options: &Options) -> Result<Model> {
        analysis.fit(&self.on(analysis.device()), options)
    }
}

/// A triangular pattern whose column `j` has up to `neighbors(j)` scattered neighbours.
pub fn scattered(
    sites: usize,
    is_lower: bool,
    random: &mut Random,
    neighbors: impl Fn(usize) -> usize,
) -> Result<Analysis> {
    let (mut rows, mut columns) = (Vec::new(), Vec::new());
    for j in 0..sites {
        let mut others = Vec::from_iter(if is_lower { j + 1..sites } else { 0..j });
        let chosen =
            (0..neighbors(j).min(others.len())).map(|_| others.swap_remove(random.below(others.len())));
        rows.extend(chosen.chain([j, j]));
        columns.resize(rows.len(), j);
    }
    Analysis::from_coo(sites, &rows, &columns)
}

/// Each column's sites and weights.
pub fn columns(model: &Model) -> Vec<Vec<(usize, f64)>> {
    let mut columns = vec![Vec::new(); model.analysis().num_sites()];
    model.factor().unwrap().entries().unwrap().for_each(|(i, j, weight)| columns[j].push((i, weight)));
    columns
}

pub fn weights(model: &Model) -> Vec<f64> {
    model.transposed_factor().values().to_vec().unwrap()
}

/// `(x − μ) T`.
pub fn whitened(model: &Model, field: &Field) -> Field {
    let (columns, means) = (columns(model), model.mean().to_vec().unwrap());
    let white =
        |row: &[f64], j: usize| columns[j].iter().map(|&(i, weight)| weight * (row[i] - means[i])).sum();
    field.map(|sample, j, _| white(&field.values[sample * field.sites..], j))
}

/// Checks the conditions of the optimum, `B w = (M/d) e_j` with an inequality at a bound, and the objective.
#[track_caller]
pub fn assert_optimal(model: &Model, field: &Field, bounds: impl Fn(usize) -> [f64; 2]) {
    let (white, means, samples) =
        (whitened(model, field), model.mean().to_vec().unwrap(), field.rows().len() as f64);
    let (mut objective, mut rounding, mut clamped) = (0.0, 0.0, Vec::new());
    for (j, column) in columns(model).iter().enumerate() {
        let diagonal = column.iter().find(|entry| entry.0 == j).unwrap().1;
        let [lower, upper] = bounds(j);
        assert!(lower <= diagonal && diagonal <= upper);
        clamped.extend((diagonal == lower || diagonal == upper).then_some(j as u32));
        for &(i, weight) in column {
            let terms = field
                .rows()
                .zip(white.rows())
                .map(|(x, z)| (x[i] - means[i]) * z[j])
                .chain([model.lambda() * weight]);
            let (product, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            let slope = (product - if i == j { samples / diagonal } else { 0.0 }) / size;
            let is_held = i == j && (diagonal == lower && slope > 0.0 || diagonal == upper && slope < 0.0);
            assert!(
                is_held || slope.abs() < 1e-10,
                "entry ({i}, {j}) of a column of {} has the slope {slope:e}",
                column.len()
            );
            objective += weight * product / 2.0;
            rounding += 1e-14 * field.rows().map(|x| (weight * (x[i] - means[i])).powi(2)).sum::<f64>();
        }
        objective -= samples * diagonal.ln();
    }
    assert_eq!(model.clamped(), clamped);
    assert!((model.objective() - objective).abs() < 1e-13 * objective.abs() + rounding);
}
