//! Where `T` has entries.

use std::{cmp::Reverse, fmt, sync::Arc};

use rayon::prelude::*;

use super::{
    Choice, Model, Options,
    columns::Columns,
    fitting,
    gaps::{Records, allowing_gaps},
    samples::Samples,
    validation::{self, Neighborhoods, Units},
};
use crate::{
    Coo, Dense, Device, Error, Index, Pattern, Real, Result,
    device::host,
    error::require,
    matrix::{self, Rows, indices::invert_permutation},
    spatial::check_neighbors,
};

/// Kernels are specialised for columns of a multiple of this many entries.
const GRANULE: usize = 4;

/// A pattern for `T`, planned for fits on one device. Clones share it.
#[derive(Clone)]
pub struct Analysis {
    pub(super) columns: Arc<Columns>,
    order: Arc<Vec<u32>>,
    neighbors: usize,
    /// Those that its neighbours were picked to suit.
    pub(super) records: Option<Arc<Records>>,
}

impl Analysis {
    /// Takes the pattern of `T`: lower or upper triangular, with the whole diagonal. The result is on its device.
    pub fn new(pattern: &Pattern) -> Result<Self> {
        let (sites, width) = pattern.shape();
        require!(sites == width, "the pattern must be square, not {sites} × {width}");
        let rows = pattern.scalar_rows()?;
        let analysis = Self::from_entries(sites, rows.owners()?, rows.columns.clone())?;
        analysis.to(pattern.device())
    }

    /// Takes such a pattern as the entries `(rows[k], columns[k])`, in any order and perhaps repeated.
    pub fn from_coo<I: Index>(sites: usize, rows: &[I], columns: &[I]) -> Result<Self> {
        matrix::check_dimensions(sites, sites)?;
        require!(
            rows.len() == columns.len(),
            "there are {} row indices and {} column indices",
            rows.len(),
            columns.len()
        );
        let checked = |indices, axis| matrix::checked_indices(indices, sites, axis);
        Self::from_entries(sites, checked(rows, "row")?, checked(columns, "column")?)
    }

    /// Takes such a pattern in compressed columns: column `j` has the rows `rows[offsets[j]..offsets[j + 1]]`.
    pub fn from_csc<I: Index>(sites: usize, offsets: &[I], rows: &[I]) -> Result<Self> {
        matrix::check_dimensions(sites, sites)?;
        let columns = matrix::checked_lines((sites, sites), 0, offsets, rows, ["column", "row"])?;
        let owners = columns.owners()?;
        Self::from_entries(sites, columns.columns, owners)
    }

    /// A lower band: the neighbours of site `j` are the `bandwidth` sites from `j + 1` on.
    pub fn banded(sites: usize, bandwidth: usize) -> Result<Self> {
        matrix::check_dimensions(sites, sites)?;
        let size = check_neighbors(sites, bandwidth)? + 1;
        matrix::check_entry_count(sites * size - size * (size - 1) / 2)?;
        let rows = Rows::build(
            sites,
            sites,
            |j| size.min(sites - j),
            |j, row| row.iter_mut().zip(j as u32..).for_each(|(slot, site)| *slot = site),
        )?;
        Self::in_order(rows, Arc::new(host::tabulate(sites, |rank| (sites - 1 - rank) as u32)?))
    }

    fn from_entries(sites: usize, rows: Vec<u32>, columns: Vec<u32>) -> Result<Self> {
        let find = |is_there: fn(&u32, &u32) -> bool| {
            let k = rows.par_iter().zip(&columns).position_first(|(row, column)| is_there(row, column))?;
            Some((rows[k] as usize, columns[k] as usize))
        };
        let is_lower = match (find(u32::gt), find(u32::lt)) {
            (Some(below), Some(above)) => return Err(Error::NotTriangular { below, above }),
            (_, above) => above.is_none(),
        };
        require!(sites <= rows.len() + (1 << 24), "{} entries cannot fill a diagonal of {sites}", rows.len());
        let values = host::zeros::<f32>(rows.len())?;
        let transposed = Coo { shape: (sites, sites), rows: columns, columns: rows, values }.into_csr()?;
        let order = host::tabulate(sites, |rank| if is_lower { sites - 1 - rank } else { rank } as u32)?;
        Self::in_order(transposed.into_rows(), Arc::new(order))
    }

    /// Row `j` lists the sites of column `j`, of which none comes after `j` in the order.
    pub(super) fn in_order(columns: Rows, order: Arc<Vec<u32>>) -> Result<Self> {
        let sites = || (0..columns.len()).into_par_iter();
        require!(!order.is_empty(), "there must be at least one site");
        if let Some(row) = sites().find_first(|&j| columns.find(j, j).is_none()) {
            return Err(Error::MissingDiagonal { row });
        }
        let longest = sites().map(|j| columns.range(j).len()).max().unwrap_or(1);
        let neighbors = check_neighbors(usize::MAX, longest - 1)?;
        Ok(Self {
            columns: Arc::new(Columns::new(columns, |j| j, GRANULE)?),
            order,
            neighbors,
            records: None,
        })
    }

    /// The same pattern on `device`.
    pub fn to(&self, device: &Device) -> Result<Self> {
        let columns =
            if device == self.device() { self.columns.clone() } else { Arc::new(self.columns.to(device)?) };
        Ok(Self { columns, ..self.clone() })
    }

    /// Fits `T` to samples on this device, one in each row. Unless the options fix λ, it is [chosen](Self::choose) first.
    ///
    /// A NaN is a gap. A site then keeps only the neighbours that share enough samples with it, and first those nearest in the order.
    ///
    /// Samples that are not column-major are copied once, as on a GPU are those whose columns do not start on a pair.
    pub fn fit<T: Real>(&self, samples: &Dense<T>, options: &Options) -> Result<Model> {
        allowing_gaps(&Samples::new(samples, self.num_sites(), self.device())?, options.center, |samples| {
            fitting::fit(self, samples, &validation::choose(self, samples, options, Units::Own)?)
        })
    }

    /// Chooses λ by cross-validation, unless the options fix it.
    pub fn choose<T: Real>(&self, samples: &Dense<T>, options: &Options) -> Result<Choice> {
        allowing_gaps(&Samples::new(samples, self.num_sites(), self.device())?, options.center, |samples| {
            validation::choose(self, samples, options, Units::Own)
        })
    }

    /// The pattern in which each site keeps those of at most `wanted` neighbours that these records bear.
    pub(super) fn thinned(&self, records: &Arc<Records>, wanted: usize) -> Result<Self> {
        if self.records.as_ref() == Some(records) && self.neighbors <= wanted {
            return Ok(self.clone());
        }
        let (all, ranks) = (self.columns.rows(), invert_permutation(&self.order)?);
        let columns = rows_of(self.num_sites(), self.num_sites(), |site| {
            let mut by_rank = all.row(site).to_vec();
            by_rank.sort_unstable_by_key(|&other| Reverse(ranks[other as usize]));
            // No neighbour comes as late as the site itself.
            Ok(records.column(site as u32, &by_rank[1..], wanted))
        })?;
        Self { records: Some(records.clone()), ..Self::in_order(columns, self.order.clone())? }
            .to(self.device())
    }

    /// The number of sites.
    pub fn num_sites(&self) -> usize {
        self.order.len()
    }

    /// The most neighbours that a site has.
    pub fn neighbors(&self) -> usize {
        self.neighbors
    }

    /// The sites, each after its neighbours. With this `p`, `T[p][:, p]` is upper triangular.
    pub fn permutation(&self) -> &[u32] {
        &self.order
    }

    /// The pattern of `Tᵀ`, whose arrays are those of `T` in compressed columns.
    pub fn transposed_pattern(&self) -> &Pattern {
        &self.columns.pattern
    }

    /// Where fits run.
    pub fn device(&self) -> &Device {
        self.columns.device()
    }
}

impl Neighborhoods for Analysis {
    fn candidates(&self, _: &Options) -> Result<Vec<usize>> {
        Ok(vec![self.neighbors])
    }

    fn analyze(&self, _: usize) -> Result<Analysis> {
        Ok(self.clone())
    }

    fn columns_of(&self, sites: &[u32], _: usize) -> Result<Rows> {
        let all = self.columns.rows();
        let column = |k: usize| all.row(sites[k] as usize);
        Rows::build(sites.len(), all.width, |k| column(k).len(), |k, row| row.copy_from_slice(column(k)))
    }

    fn repeats_a_place(&self, _: u32) -> bool {
        false
    }
}

/// Rows whose lengths are not known before they are made.
pub(super) fn rows_of(
    len: usize,
    width: usize,
    row: impl Fn(usize) -> Result<Vec<u32>> + Sync + Send,
) -> Result<Rows> {
    let rows = (0..len).into_par_iter().map(row).collect::<Result<Vec<_>>>()?;
    Rows::build(len, width, |k| rows[k].len(), |k, row| row.copy_from_slice(&rows[k]))
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "Analysis({} sites, {} entries, on {})",
            self.num_sites(),
            self.columns.pattern.nnz(),
            self.device()
        )
    }
}
