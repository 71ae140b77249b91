//! From coordinates to an order and a pattern.

use std::{fmt, sync::Arc};

use super::{
    Analysis, Choice, Model, Options, Ordering,
    analysis::rows_of,
    fitting,
    gaps::{Records, allowing_gaps},
    samples::Samples,
    validation::{self, Neighborhoods, Units},
};
use crate::{
    Dense, Device, Error, Progress, Real, Result,
    device::host,
    error::require,
    matrix::{
        self, Rows,
        indices::{checked_inverse, gather, indices_where, invert_permutation},
    },
    scalar::reciprocal_power_of_two,
    spatial::{self, Candidate, Finder, Tree, check_neighbors, maximin},
};

/// The candidates of cross-validation. The larger ones fill their kernels' tiles.
const NEIGHBORS: [usize; 16] = [0, 1, 2, 3, 4, 5, 7, 9, 11, 15, 19, 23, 31, 39, 47, 63];

/// Sites in an order, each of which can find its nearest earlier ones. This is on the host, whichever device fits.
///
/// In a few dimensions that takes about `n log n` time. From some tens of dimensions on, it nears `n²`.
#[derive(Clone)]
pub struct Locations {
    finder: Arc<Finder>,
    order: Arc<Vec<u32>>,
    is_maximin: bool,
    /// Those of the samples that the order is adapted to.
    records: Option<Arc<Records>>,
    progress: Progress,
}

impl Locations {
    /// Orders sites, given a row of coordinates for each. They may repeat.
    pub fn new<T: Real>(coordinates: &Dense<T>, options: &Options) -> Result<Self> {
        let (coordinates, (sites, dimensions)) = (coordinates.to(&Device::cpu())?, coordinates.shape());
        require!(sites > 0 && dimensions > 0, "the coordinates are empty: {sites} × {dimensions}");
        let entry = coordinates.entries()?;
        Self::of(
            host::tabulate(sites * dimensions, |k| entry(k / dimensions, k % dimensions).to_f64())?,
            dimensions,
            options,
        )
    }

    fn of(mut points: Vec<f64>, mut dimensions: usize, options: &Options) -> Result<Self> {
        let sites = points.len() / dimensions;
        matrix::check_dimensions(sites, sites)?;
        if let Some(k) = points.iter().position(|x| !x.is_finite()) {
            return Err(Error::not_finite("the array of coordinates", k / dimensions, k % dimensions));
        }
        if options.sphere {
            (points, dimensions) = (on_unit_sphere(&points, dimensions)?, 3);
        }
        // No squared distance then overflows, or vanishes for the choice of a unit.
        let scale = reciprocal_power_of_two(points.iter().fold(0.0, |largest, x| x.abs().max(largest)));
        points.iter_mut().for_each(|x| *x *= scale);

        let tree = Tree::new(&points, dimensions)?;
        let order = options.ordering.of(&tree, &options.progress)?;
        let finder = Finder::new(tree, &checked_inverse(&order, sites, 0, 0)?)?;
        Ok(Self {
            finder: finder.into(),
            order: order.into(),
            is_maximin: options.ordering == Ordering::Maximin,
            records: None,
            progress: options.progress.clone(),
        })
    }

    /// The same sites, in an order that suits these samples. [`choose`](Self::choose) and [`fit`](Self::fit) do this themselves.
    ///
    /// A site that is constant or never observed comes last, and neither has nor is a neighbour. With gaps, a site's neighbours are
    /// the nearest that share enough samples with it, and in the maximin order short records come after the long ones.
    pub fn adapted_to<T: Real>(&self, samples: &Dense<T>, options: &Options) -> Result<Self> {
        self.with_samples(samples, options, |adapted, _| Ok(adapted.clone()))
    }

    fn with_samples<T: Real, R>(
        &self,
        samples: &Dense<T>,
        options: &Options,
        work: impl Fn(&Self, &Samples) -> Result<R>,
    ) -> Result<R> {
        allowing_gaps(
            &Samples::new(samples, self.order.len(), samples.device())?,
            options.center,
            |samples| match Records::of(samples, options.center)? {
                Some(records) if self.records.as_ref() != Some(&records) => {
                    work(&self.for_records(records)?, samples)
                }
                records => work(&Self { records, ..self.clone() }, samples),
            },
        )
    }

    fn for_records(&self, records: Arc<Records>) -> Result<Self> {
        let (sites, dimensions) = (self.order.len(), self.finder.tree().dimensions);
        let (is_idle, mut order) = (|site: usize| records.length(site) == 0, self.order.to_vec());
        let tree_of = |listed: &[u32]| {
            let coordinate = |k: usize| self.finder.point(listed[k / dimensions])[k % dimensions];
            Tree::new(&host::tabulate(listed.len() * dimensions, coordinate)?, dimensions)
        };
        let varying = indices_where(sites, |site| !is_idle(site))?;
        if self.is_maximin && (1..sites).contains(&varying.len()) {
            order = gather(&varying, &maximin::order(&tree_of(&varying)?, &self.progress)?)?;
            order.extend(indices_where(sites, is_idle)?);
        }
        order.sort_by_key(|&site| {
            (is_idle(site as usize), self.is_maximin && records.is_short(site as usize))
        });
        let finder = match order == *self.order {
            true => self.finder.clone(),
            false => Finder::new(self.finder.tree().clone(), &invert_permutation(&order)?)?.into(),
        };
        Ok(Self { finder, order: order.into(), records: Some(records), ..self.clone() })
    }

    /// The entries in a site's column: its own, and one for each of the `wanted` neighbours that it gets.
    fn column_length(&self, site: u32, wanted: usize) -> usize {
        let most =
            self.records.as_ref().map_or(wanted, |records| records.most_neighbors(site as usize, wanted));
        1 + most.min(self.finder.ranks()[self.finder.position(site)] as usize)
    }

    /// At most so many earlier sites, from the nearest on.
    fn nearest(&self, site: u32, count: usize) -> Vec<u32> {
        let position = self.finder.position(site);
        let mut found = vec![Candidate::NONE; count.min(self.finder.ranks()[position] as usize)];
        self.finder.earlier(position, &mut found);
        found.iter().map(|candidate| self.order[candidate.rank() as usize]).collect()
    }

    /// Without gaps, the columns of all sites.
    fn all_columns(&self, wanted: usize) -> Result<Rows> {
        let sites = &self.finder.tree().sites;
        let list = |position: usize, found: &mut [Candidate], column: &mut [u32]| {
            self.finder.earlier(position, found);
            for (slot, candidate) in column.iter_mut().zip(&*found) {
                *slot = self.order[candidate.rank() as usize];
            }
            column[found.len()] = sites[position];
        };
        let length = |position: usize| self.column_length(sites[position], wanted);
        self.finder.rows(sites.len(), |position| sites[position] as usize, length, list, &self.progress)
    }

    /// With gaps, the columns of some sites. One that cannot use its nearest neighbours looks further.
    fn columns_with_gaps(&self, records: &Records, sites: &[u32], wanted: usize) -> Result<Rows> {
        /// It looks among this many times as many as it wants.
        const REACH: usize = 4;
        const SITES_PER_REPORT: usize = 1 << 10;
        let tally = self.progress.tally("searching", sites.len());
        rows_of(sites.len(), self.order.len(), |k| {
            let (site, most) = (sites[k], records.most_neighbors(sites[k] as usize, wanted));
            if k.is_multiple_of(SITES_PER_REPORT) {
                tally.add(SITES_PER_REPORT)?;
            }
            let among = |count| records.column(site, &self.nearest(site, count), wanted);
            Ok(Some(among(most)).filter(|column| column.len() > most).unwrap_or_else(|| among(REACH * most)))
        })
    }

    /// The sites, in their order.
    pub fn permutation(&self) -> &[u32] {
        &self.order
    }

    /// The pattern, on the host, in which each site has this many of its nearest earlier ones. Ties go to the earliest.
    pub fn analyze(&self, neighbors: usize) -> Result<Analysis> {
        let (sites, neighbors) = (self.order.len(), check_neighbors(self.order.len(), neighbors)?);
        let columns = match self.records.as_ref().filter(|records| records.has_gaps()) {
            Some(records) => {
                self.columns_with_gaps(records, &host::tabulate(sites, |site| site as u32)?, neighbors)?
            }
            None => self.all_columns(neighbors)?,
        };
        let mut analysis = Analysis::in_order(columns, self.order.clone())?;
        analysis.records = self.records.clone();
        Ok(analysis)
    }

    /// Chooses the number of neighbours and λ by cross-validation on the samples' device, unless the options fix them.
    pub fn choose<T: Real>(&self, samples: &Dense<T>, options: &Options) -> Result<Choice> {
        self.with_samples(samples, options, |adapted, samples| {
            validation::choose(adapted, samples, options, Units::Own)
        })
    }

    /// [Chooses](Self::choose), [analyzes](Self::analyze) and [fits](Analysis::fit), on the samples' device.
    pub fn fit<T: Real>(&self, samples: &Dense<T>, options: &Options) -> Result<Model> {
        self.with_samples(samples, options, |adapted, samples| {
            let choice = validation::choose(adapted, samples, options, Units::Own)?;
            fitting::fit(&adapted.analyze(choice.neighbors)?.to(samples.device())?, samples, &choice)
        })
    }
}

impl Neighborhoods for Locations {
    fn candidates(&self, options: &Options) -> Result<Vec<usize>> {
        let wanted = options.neighbors.as_ref().map_or(&NEIGHBORS[..], std::slice::from_ref);
        let mut candidates = wanted
            .iter()
            .map(|&count| check_neighbors(self.order.len(), count))
            .collect::<Result<Vec<_>>>()?;
        candidates.dedup();
        Ok(candidates)
    }

    fn analyze(&self, neighbors: usize) -> Result<Analysis> {
        Locations::analyze(self, neighbors)
    }

    fn columns_of(&self, sites: &[u32], neighbors: usize) -> Result<Rows> {
        match self.records.as_ref().filter(|records| records.has_gaps()) {
            Some(records) => self.columns_with_gaps(records, sites, neighbors),
            None => rows_of(sites.len(), self.order.len(), |k| {
                let mut column = self.nearest(sites[k], self.column_length(sites[k], neighbors) - 1);
                column.push(sites[k]);
                column.sort_unstable();
                Ok(column)
            }),
        }
    }

    fn repeats_a_place(&self, site: u32) -> bool {
        // No coordinate is much above 1, and on the sphere one place can have coordinates that differ by rounding.
        let is_same = |&other: &u32| {
            self.finder
                .point(site)
                .iter()
                .zip(self.finder.point(other))
                .all(|(a, b)| (a - b).abs() <= 16.0 * f64::EPSILON)
        };
        self.nearest(site, 1).iter().any(is_same)
    }
}

fn on_unit_sphere(degrees: &[f64], dimensions: usize) -> Result<Vec<f64>> {
    require!(
        dimensions == 2,
        "a site on the sphere has a longitude and a latitude, not {dimensions} coordinates"
    );
    let (sites, _) = degrees.as_chunks::<2>();
    spatial::check_latitudes(sites.iter().map(|&[_, latitude]| latitude))?;
    let point = |site: usize| spatial::on_unit_sphere(sites[site][0], sites[site][1]);
    Ok(host::tabulate(sites.len(), point)?.into_flattened())
}

impl fmt::Debug for Locations {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Locations({} sites)", self.order.len())
    }
}
