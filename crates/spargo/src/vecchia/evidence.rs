//! Observations `y = H x + noise` of a field, and the way in which each enters the posterior.

use super::conditional::rows_of;
use crate::{
    Bsr, Csr, Dense, Device, Error, Pattern, Result,
    device::host,
    error::require,
    matrix::{self, Rows},
    names::counted,
};

/// What was observed.
#[derive(Clone, Copy, Debug)]
pub enum Observed<'a> {
    /// The field at these sites, which may repeat.
    Sites(&'a [u32]),
    /// `H x`, for this matrix `H` on any device. It has a column for each site.
    Combinations(&'a Bsr<'a, f64>),
}

/// A combination whose precision is more than this many times a site's own would swamp that in a sum.
const STIFF: f64 = 1e6;

/// A single site's is harmless. But past this ratio, the noise is below the rounding of the site's own variation.
const EXACT: f64 = 1e32;

/// The most observations for the Kalman update, each of which takes a solve and a dense vector.
const MOST_DENSE: usize = 8192;

pub(super) struct Evidence {
    /// On the host.
    pub h: Csr<'static, f64>,
    /// `y − H μ` of each set.
    pub innovations: Vec<Vec<f64>>,
    pub noise_variances: Vec<f64>,
    /// The observations that fix a site, each with that site and its entry of `H`.
    pub exact: Vec<(usize, usize, f64)>,
    /// Those that are added to the precision matrix.
    pub sparse: Vec<usize>,
    /// Those that would make it dense or ill-conditioned, and so are left to a Kalman update.
    pub dense: Vec<usize>,
}

impl Evidence {
    /// For a field with these means, and this diagonal of its precision matrix.
    pub fn new(
        observed: Observed,
        values: &Dense<f64>,
        noise_variances: &[f64],
        means: &[f64],
        precisions: &[f64],
    ) -> Result<Self> {
        let (h, sites) = (operator(observed, means.len())?, means.len());
        let (count, (sets, width)) = (h.shape().0, values.shape());
        require!(
            width == count && sets > 0,
            "the values must have a row for each set and a column for each of {}, but are {sets} × {width}",
            counted(count, "observation")
        );
        let given = noise_variances.len();
        require!(
            given == 1 || given == count,
            "there are {given} noise variances, but there must be 1 or {count}"
        );
        let noise_variances = host::tabulate(count, |k| noise_variances[k.min(given - 1)])?;
        let values = values.to(&Device::cpu())?;
        let (value, row) = (values.entries()?, rows_of(&h)?);
        let entries = |k: usize| {
            row(k).0.iter().map(|&site| site as usize).zip(row(k).1).filter(|entry| *entry.1 != 0.0)
        };

        // A row of `len` entries costs len² in the precision matrix, and `sites` in a Kalman update.
        let is_wide = |k: usize| row(k).0.len().pow(2) > usize::max(4 * sites, 1 << 12);
        let spares_wide = (0..count).filter(|&k| is_wide(k)).count() <= sites.min(MOST_DENSE / 2);
        let (mut exact, mut sparse, mut dense, mut is_fixed) =
            (Vec::new(), Vec::new(), Vec::new(), host::zeros::<bool>(sites)?);
        for k in (0..count).filter(|&k| !(0..sets).all(|set| value(set, k).is_nan())) {
            if let Some(set) = (0..sets).find(|&set| !value(set, k).is_finite()) {
                require!(
                    !value(set, k).is_nan(),
                    "observation {k} is missing in set {set} but not in all, both counted from 0; condition on sets with other gaps apart"
                );
                return Err(Error::not_finite("the array of values", set, k));
            }
            let noise = noise_variances[k];
            require!(
                (0.0..f64::INFINITY).contains(&noise),
                "the noise variance of observation {k}, counted from 0, must be finite and not negative, not {noise}"
            );
            if let Some((site, _)) = entries(k).find(|&(site, _)| means[site].is_nan()) {
                return Err(Error::Invalid(format!(
                    "observation {k} needs site {site}, both counted from 0, which the model leaves out"
                )));
            }
            let stiffness = entries(k).map(|(site, h)| h * h / precisions[site] / noise).fold(0.0, f64::max);
            match (entries(k).next(), entries(k).nth(1)) {
                (Some((site, &h)), None) if stiffness > EXACT && !is_fixed[site] => {
                    is_fixed[site] = true;
                    exact.push((k, site, h));
                }
                (Some(_), None) if stiffness <= EXACT => sparse.push(k),
                _ if noise == 0.0 || stiffness > STIFF || (spares_wide && is_wide(k)) => dense.push(k),
                _ => sparse.push(k),
            }
        }
        require!(
            dense.len() <= MOST_DENSE,
            "{} combinations of sites have no noise to speak of, which is past the limit of {MOST_DENSE}; give them a larger noise variance",
            dense.len()
        );
        let expected = host::tabulate(count, |k| entries(k).map(|(site, h)| h * means[site]).sum::<f64>())?;
        let innovations = (0..sets)
            .map(|set| host::tabulate(count, |k| value(set, k) - expected[k]))
            .collect::<Result<_>>()?;
        Ok(Self { h, innovations, noise_variances, exact, sparse, dense })
    }
}

fn operator(observed: Observed, sites: usize) -> Result<Csr<'static, f64>> {
    match observed {
        Observed::Sites(listed) => {
            let rows =
                Rows { width: sites, ..Rows::singles(matrix::checked_indices(listed, sites, "site")?)? };
            Csr::new(Pattern::on_host(rows, 1), host::tabulate(listed.len(), |_| 1.0)?)
        }
        Observed::Combinations(h) => {
            let columns = h.shape().1;
            require!(
                columns == sites,
                "H has {}, but the model has {}",
                counted(columns, "column"),
                counted(sites, "site")
            );
            h.check_finite().map_err(|error| error.of_operand("H"))?;
            h.on_host()?.to_csr()
        }
    }
}
