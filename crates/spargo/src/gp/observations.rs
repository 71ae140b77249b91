//! Which of the user's rows count.

use super::{Options, Ordering, Sites, space};
use crate::{
    Error, Result,
    error::require,
    matrix::indices::{checked_inverse, gather, indices_where, places_in},
    names::counted,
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
            rows = without_copies(rows, sites, values, options)?;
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
fn without_copies(rows: Vec<u32>, sites: &Sites, values: &[f64], options: &Options) -> Result<Vec<u32>> {
    let firsts = space::points(&sites.coordinates.select(&rows)?, options.sphere)?.first_equal_rows()?;
    let data = |row: usize| (values[row], sites.covariates.row(row));
    let mut pairs =
        rows.iter().zip(&firsts).map(|(&row, &first)| (rows[first as usize] as usize, row as usize));
    let Some((first, row)) = pairs.find(|&(first, row)| first != row && data(first) != data(row)) else {
        return gather(&rows, &indices_where(rows.len(), |k| firsts[k] as usize == k)?);
    };
    require!(
        options.nugget.is_none(),
        "rows {first} and {row}, counted from 0, differ at one site, so the nugget cannot be 0; leave it to be estimated"
    );
    Ok(rows)
}
