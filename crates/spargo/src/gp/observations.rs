//! Which of the user's rows count.

use rayon::prelude::*;

use super::{Options, Ordering, Sites, space};
use crate::{
    Error, Result,
    device::host,
    error::require,
    matrix::indices::{checked_inverse, indices_where, places_in},
    names::counted,
    random::mix,
};

pub(super) struct Observations {
    /// The user's rows that count, in ascending order.
    pub rows: Vec<u32>,
    /// The numbers of those that are left out.
    pub missing: usize,
    pub copies: usize,
}

impl Observations {
    pub fn new(sites: &Sites, values: &[f64], options: &Options) -> Result<Self> {
        let len = sites.len();
        require!(values.len() == len, "there are {len} sites, but {}", counted(values.len(), "value"));
        if let Some(row) = values.iter().position(|value| value.is_infinite()) {
            return Err(Error::not_finite("the array of values", row, None));
        }
        let has_value = |row: usize| !values[row].is_nan();
        sites.check_finite(has_value)?;
        if options.sphere {
            space::check_sphere(&sites.coordinates, has_value)?;
        }
        let mut rows = indices_where(len, has_value)?;
        let with_values = rows.len();
        if options.nugget.is_none_or(|nugget| nugget == 0.0) {
            rows = without_copies(rows, sites, values)?;
        }
        Ok(Self { missing: len - with_values, copies: with_values - rows.len(), rows })
    }

    /// An order of all the user's `len` rows, as one of those that count.
    pub fn restrict(&self, ordering: &Ordering, len: usize) -> Result<Ordering> {
        let Ordering::Given(order) = ordering else { return Ok(ordering.clone()) };
        checked_inverse(order, len, 0, 0)?;
        let numbers = places_in(&self.rows, len)?;
        let counting =
            order.iter().map(|&row| numbers[row as usize]).filter(|&it| (it as usize) < self.rows.len());
        Ok(Ordering::Given(counting.collect()))
    }
}

/// If no two rows at one site differ, they are copies and not replicates, and only the first is kept.
///
/// Otherwise they would prove that there is no noise, whatever the other rows say: the likelihood would be unbounded as the nugget vanishes.
fn without_copies(rows: Vec<u32>, sites: &Sites, values: &[f64]) -> Result<Vec<u32>> {
    let point = |row: u32| sites.coordinates.row(row as usize);
    // Adding 0 turns −0 into 0.
    let hash = |row: u32| point(row).iter().fold(1, |hash, x| mix(hash ^ (x + 0.0).to_bits()));
    let mut by_site = host::tabulate(rows.len(), |k| (hash(rows[k]), rows[k]))?;
    by_site.par_sort_unstable();

    let data = |row: u32| (values[row as usize], sites.covariates.row(row as usize));
    let mut is_copy = host::zeros::<bool>(values.len())?;
    for pair in by_site.windows(2) {
        let [(earlier_hash, earlier), (hash, row)] = [pair[0], pair[1]];
        if hash == earlier_hash && point(row) == point(earlier) {
            if data(row) != data(earlier) {
                return Ok(rows);
            }
            is_copy[row as usize] = true;
        }
    }
    Ok(rows.into_iter().filter(|&row| !is_copy[row as usize]).collect())
}
