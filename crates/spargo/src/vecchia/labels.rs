//! The sites' names, and samples that have them in another order.

use super::Model;
use crate::{
    Dense, Device, Error, Layout, Real, Result,
    device::host,
    error::require,
    io::matching::{are_placeholders, have_some_in_common, places_of},
};

/// Names for the sites. A table's are one axis. A grid has several, and its sites are numbered with the last varying fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    /// Such as `lat`. It is empty for a table's columns.
    pub name: String,
    /// One for each place along it.
    pub labels: Vec<String>,
}

impl Axis {
    /// The axes of a table with this header: one, or none if the header is empty.
    pub fn of_columns(names: &[String]) -> Vec<Self> {
        Vec::from_iter((!names.is_empty()).then(|| Self { name: String::new(), labels: names.to_vec() }))
    }
}

/// Which column of some samples each site of a model has.
#[derive(Clone, Debug)]
pub struct Matching {
    columns: Vec<usize>,
}

impl Model {
    /// The sites that have these names, which may repeat. The model must have been fitted to a table with a header.
    pub fn sites_named(&self, names: &[String]) -> Result<Vec<u32>> {
        let [axis] = &self.axes[..] else {
            return Err(Error::Invalid("the model's sites have no names; give their numbers".into()));
        };
        require!(!names.is_empty(), "the observations name no sites; give their numbers");
        let mut distinct = names.to_vec();
        distinct.sort();
        distinct.dedup();
        let sites = places_of(&distinct, &axis.labels).map_err(|name| {
            Error::Invalid(format!("{name:?} is not the name of exactly one site of the model"))
        })?;
        Ok(names.iter().map(|name| sites[distinct.partition_point(|other| other < name)] as u32).collect())
    }

    /// Gives the sites names, which are saved with the model.
    pub fn with_axes(self, axes: Vec<Axis>) -> Result<Self> {
        let (named, sites) = (sites_on(&axes), self.analysis.num_sites());
        require!(
            axes.is_empty() || named == sites,
            "there are names for {named} sites, but the model has {sites}"
        );
        Ok(Self { axes: axes.into(), ..self })
    }

    /// The sites' names, if they have any.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// Finds the model's sites among the columns of samples with these names. A name that only one side has is an error.
    ///
    /// The result is `None` if the columns are in the model's order, or go by position since either side has no real names.
    pub fn match_sites(&self, given: &[Axis]) -> Result<Option<Matching>> {
        let are_unnamed = |axes: &[Axis]| axes.iter().all(|axis| are_placeholders(&axis.labels));
        let shapes_agree = self.axes.len() == given.len() && !given.is_empty();
        if !shapes_agree && (are_unnamed(&self.axes) || are_unnamed(given)) {
            return Ok(None);
        }
        let listed = |axes: &[Axis]| Vec::from_iter(axes.iter().map(|axis| axis.name.clone()));
        let mismatch = || {
            Error::Invalid(format!(
                "the model's sites have the axes {:?}, but the samples' have {:?}",
                listed(&self.axes),
                listed(given)
            ))
        };
        let mut columns = vec![0];
        for axis in self.axes.iter() {
            let place = given.iter().position(|other| given.len() == 1 || other.name == axis.name);
            let place = place.filter(|_| shapes_agree).ok_or_else(mismatch)?;
            let (along, step) = (places_along(axis, &given[place])?, sites_on(&given[place + 1..]));
            columns = host::tabulate(columns.len() * along.len(), |k| {
                columns[k / along.len()] + step * along[k % along.len()]
            })?;
        }
        Ok((!columns.is_sorted()).then_some(Matching { columns }))
    }
}

fn sites_on(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |sites, axis| sites.saturating_mul(axis.labels.len()))
}

/// For each label of the model's axis, its place on the samples'.
fn places_along(own: &Axis, given: &Axis) -> Result<Vec<usize>> {
    let (len, name) = (own.labels.len(), if own.name.is_empty() { "column" } else { &own.name });
    // A count that shares some labels with the other side is no placeholder: longitudes from 0 are not those from −180.
    let is_unnamed = match [own, given].map(|axis| are_placeholders(&axis.labels)) {
        [true, true] if own.name.is_empty() => true,
        [false, false] => false,
        _ => !have_some_in_common(&own.labels, &given.labels),
    };
    let problem = match (places_of(&own.labels, &given.labels), given.labels.len() == len) {
        (Ok(places), true) => return Ok(places),
        (Err(_), true) if is_unnamed => return Ok((0..len).collect()),
        (Err(label), _) if !is_unnamed => {
            format!("the model has the {name} {label:?}, which the samples must have exactly once")
        }
        _ => {
            format!("the model has {len} labels for its {name}, but the samples have {}", given.labels.len())
        }
    };
    Err(Error::Invalid(problem))
}

impl Matching {
    /// The column of each site.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The samples with their columns in the model's order, on the host.
    pub fn to_sites<T: Real>(&self, samples: &Dense<T>) -> Result<Dense<'static, T>> {
        pick_columns(samples, &self.columns)
    }

    /// A result of the model with its columns in the samples' order, on the host.
    pub fn to_columns<T: Real>(&self, result: &Dense<T>) -> Result<Dense<'static, T>> {
        let mut sites = host::zeros(self.columns.len())?;
        self.columns.iter().enumerate().for_each(|(site, &column)| sites[column] = site);
        pick_columns(result, &sites)
    }
}

fn pick_columns<T: Real>(matrix: &Dense<T>, columns: &[usize]) -> Result<Dense<'static, T>> {
    let ((count, width), on_host) = (matrix.shape(), matrix.to(&Device::cpu())?);
    super::samples::check_shape((count, width), columns.len())?;
    let entry = on_host.entries()?;
    Dense::new(
        (count, width),
        Layout::RowMajor,
        host::tabulate(count * width, |k| entry(k / width, columns[k % width]))?,
    )
}
