//! A Gaussian whose density is `exp(−½ ‖Aᵀx − b‖²)`, in some *free* sites `m`, given the others.
//!
//! Their precision is `A_m A_mᵀ`. So a step of `−(A_m A_mᵀ)⁻¹ A_m (Aᵀx − b)` in `x_m` reaches their mean from anywhere.

use rayon::prelude::*;

use super::{Model, model::gram_matrix};
use crate::{
    Bsr, Csr, Dense, Device, Error, Layout, Result, Vector, cholesky,
    matrix::{self, indices::gather},
};

/// The second step mends what forming `A_m A_mᵀ` lost to rounding.
const STEPS: usize = 2;

/// So many fields share a solve.
pub(super) const FIELDS_AT_ONCE: usize = 16;

/// A site that its neighbours determine has a huge column, beside which a factorization would lose the others. Scaled down to
/// this many times theirs, it still holds to about 10⁻⁸.
const STIFFEST: f64 = 1e4;

/// `A`, whose columns are `T`'s and then perhaps some observations'.
pub(super) struct Terms {
    /// `A` on the host, and `Aᵀ` on the device.
    by_sites: Csr<'static, f64>,
    transposed: Csr<'static, f64>,
}

impl Terms {
    /// Takes `Aᵀ` on the host.
    pub fn new(transposed: &Csr<f64>, device: &Device) -> Result<Self> {
        Ok(Self {
            by_sites: Csr::from_scalar_blocks(transposed.transpose()?),
            transposed: transposed.to(device)?,
        })
    }

    pub fn len(&self) -> usize {
        self.transposed.shape().0
    }
}

/// A matrix on the host with these rows, each of which is its columns and its values.
pub(super) fn of_rows<'a>(
    shape: (usize, usize),
    row: impl Fn(usize) -> (&'a [u32], &'a [f64]) + Sync,
) -> Result<Csr<'static, f64>> {
    let fill = |i: usize, columns: &mut [u32], values: &mut [f64]| {
        columns.copy_from_slice(row(i).0);
        values.copy_from_slice(row(i).1);
    };
    matrix::build(shape, 1, |i| row(i).0.len(), fill).map(Csr::from_scalar_blocks)
}

/// The columns and the values of each row of a matrix on the host.
pub(super) fn rows_of<'a>(a: &'a Bsr<f64>) -> Result<impl Fn(usize) -> (&'a [u32], &'a [f64]) + Sync + Copy> {
    let (rows, values) = (a.pattern().rows(), a.values().as_slice()?);
    Ok(move |i| (rows.row(i), &values[rows.range(i)]))
}

pub(super) struct Conditional {
    pub free: Vec<u32>,
    /// `A_m`, and the factor of the precision. Both are on the device.
    own_rows: Csr<'static, f64>,
    pub factor: cholesky::Factor<f64>,
}

impl Conditional {
    pub fn new(terms: &Terms, free: Vec<u32>) -> Result<Self> {
        let (device, row) = (terms.transposed.device(), rows_of(&terms.by_sites)?);
        let own_rows = of_rows((free.len(), terms.len()), |k| row(free[k] as usize))?;
        let precision = gram_matrix(&own_rows)?;
        let analysis = cholesky::Analysis::new(precision.pattern(), &cholesky::Options::default())?;
        let mut factor = cholesky::Factor::allocate(&analysis, device)?;
        factor.refactor(&precision).map_err(|error| match error {
            Error::NotPositiveDefinite { row, .. } => Error::Undetermined { site: free[row] as usize },
            other => other,
        })?;
        Ok(Self { free, own_rows: own_rows.to(device)?, factor })
    }

    /// Moves the free sites of each field to their mean. Each has its `b` in `targets`, or else that is 0.
    pub fn minimize(&mut self, terms: &Terms, fields: &mut [Vec<f64>], targets: &[Vec<f64>]) -> Result<()> {
        let (device, len) = (terms.transposed.device(), self.free.len());
        for _ in 0..STEPS {
            let mut steps = Vector::for_overwrite(len * fields.len(), device)?;
            for (k, field) in fields.iter().enumerate() {
                let mut misfits = terms.transposed.apply(&Vector::from(&field[..]).to(device)?)?;
                if let Some(target) = targets.get(k) {
                    let mut on_host = misfits.into_vec()?;
                    on_host.iter_mut().zip(target).for_each(|(misfit, target)| *misfit -= target);
                    misfits = Vector::from(on_host).moved_to(device)?;
                }
                self.own_rows.apply_into(&misfits, &mut steps.slice_mut(k * len..(k + 1) * len)?)?;
            }
            self.factor.solve_in_place(&mut Dense::new(
                (len, fields.len()),
                Layout::ColumnMajor,
                steps.view_mut(),
            )?)?;
            let (steps, free) = (steps.into_vec()?, &self.free);
            fields.par_iter_mut().enumerate().for_each(|(k, field)| {
                free.iter().zip(&steps[k * len..]).for_each(|(&site, step)| field[site as usize] -= step);
            });
        }
        let is_lost = |&&site: &&u32| fields.iter().any(|field| !field[site as usize].is_finite());
        self.free
            .iter()
            .find(is_lost)
            .map_or(Ok(()), |&site| Err(Error::Undetermined { site: site as usize }))
    }

    /// Those of the free sites, from the selected inverse.
    pub fn variances(&mut self) -> Result<Vec<f64>> {
        self.factor.inverse_diagonal()?.into_vec()
    }
}

/// The weights, with no singular site's column more than [`STIFFEST`] times the diagonal of a neighbour that it leans on.
pub(super) fn softened(model: &Model) -> Result<Vec<f64>> {
    let (columns, mut weights) = (model.analysis.columns.rows(), model.weights.to_vec()?);
    let mut diagonals = gather(&weights, &model.analysis.columns.diagonals.to_vec()?)?;
    for &site in
        model.analysis.permutation().iter().filter(|site| model.singular().binary_search(site).is_ok())
    {
        let (site, entries) = (site as usize, columns.range(site as usize));
        let ratio = |k: usize| weights[k].abs() / diagonals[columns.columns[k] as usize];
        let stiffness = entries.clone().map(ratio).fold(1.0, f64::max);
        weights[entries].iter_mut().for_each(|weight| *weight /= f64::max(1.0, stiffness / STIFFEST));
        // A copy of a copy is measured against the original.
        diagonals[site] /= stiffness;
    }
    Ok(weights)
}
