//! One rank's rows of a distributed matrix.
//!
//! They are an ordinary [`Bsr`] whose pattern has a [`Halo`]. The rank's *own* columns come first, so the diagonal is where it always is.
//! The *ghosts* follow: the other ranks' columns in which these rows have entries. A vector is *extended* if it has room for the ghosts after its own
//! entries, and then every kernel works on it unchanged. The *border* is the own indices that are ghosts of other ranks.
//!
//! Indices count blocks. Every function here that takes a matrix with a halo is collective, unless it says otherwise.

mod cpu;
mod cuda;
mod exchange;
mod import;
mod kernels;
mod numbering;
mod product;
mod reshape;
mod subdomain;

use std::sync::Arc;

use bytemuck::Pod;
use once_cell::sync::OnceCell;

pub(crate) use self::{
    exchange::Exchange,
    import::Overhang,
    numbering::Numbering,
    product::OverlappedProduct,
    subdomain::{Reach, Subdomain},
};
use super::{Bsr, Pattern, indices::gather};
use crate::{
    Error, Result, Scalar, Vector,
    device::host,
    ranks::{ALONE, Ranks, Route},
};

/// What a pattern's columns stand for, and how the ghosts' values get here.
pub(crate) struct Halo {
    pub columns: Numbering,
    /// It is made on first use, so a matrix that only brings new values makes none.
    plan: OnceCell<Plan>,
}

/// Who sends what to whom.
struct Plan {
    /// The ranks that own the ghosts, and each ghost's position among the ghosts, in the order of their messages.
    owners: Route,
    arrivals: Vec<u32>,
    /// In ascending order.
    border: Vec<u32>,
    /// The ranks that read the border, and the positions in the border of what they read, in the order of their messages.
    readers: Route,
    departures: Vec<u32>,
}

impl Halo {
    /// Not collective.
    pub fn new(columns: Numbering) -> Arc<Self> {
        Arc::new(Self { columns, plan: OnceCell::new() })
    }

    pub fn ranks(&self) -> &Ranks {
        &self.columns.ranks
    }

    fn plan(&self) -> Result<&Plan> {
        // Either all ranks keep a plan or none does.
        self.plan.get_or_try_init(|| self.ranks().together(|| Plan::new(&self.columns)))
    }

    /// For each ghost, what its owner gives for it. `value` takes an own index.
    pub fn fetch<P: Pod + Send + Sync>(&self, value: impl Fn(usize) -> P + Sync) -> Result<Vec<P>> {
        let border = &self.plan()?.border;
        self.send_to_readers(&host::tabulate(border.len(), |k| value(border[k] as usize))?)
    }

    /// The same with the entries of an array on either device.
    pub fn fetch_from(&self, array: &Vector<u32>) -> Result<Vec<u32>> {
        self.send_to_readers(&kernels::picked(array, &self.plan()?.border)?)
    }

    /// Gives the ghosts of an extended array their owners' entries.
    pub fn update(&self, array: &mut Vector<u32>) -> Result<()> {
        let of_ghosts = self.fetch_from(array)?;
        array.slice_mut(self.columns.owned()..self.columns.len())?.copy_from(&of_ghosts.into())
    }

    fn send_to_readers<P: Pod + Send + Sync>(&self, of_border: &[P]) -> Result<Vec<P>> {
        let Plan { owners, arrivals, readers, departures, .. } = self.plan()?;
        let incoming = self.ranks().transfer(&gather(of_border, departures)?, readers, owners, 1)?;
        let mut of_ghosts = host::zeros(incoming.len())?;
        arrivals.iter().zip(incoming).for_each(|(&ghost, value)| of_ghosts[ghost as usize] = value);
        Ok(of_ghosts)
    }
}

impl Plan {
    fn new(columns: &Numbering) -> Result<Self> {
        // Ask each owner for its ghosts, in ascending order.
        let ghosts = columns.ghosts();
        let mut arrivals = host::tabulate(ghosts.len(), |k| k as u32)?;
        arrivals.sort_unstable_by_key(|&k| ghosts[k as usize]);
        let wanted = gather(ghosts, &arrivals)?;
        let runs = wanted.chunk_by(|&a, &b| columns.owner(a) == columns.owner(b));
        let owners = Route::from_iter(runs.map(|run| (columns.owner(run[0]), run.len())));
        let (asked, readers) = columns.ranks.deliver(&wanted, &owners)?;

        // Several ranks may have asked for one index.
        let asked = host::tabulate(asked.len(), |k| (asked[k] - columns.first()) as u32)?;
        let mut border = host::tabulate(asked.len(), |k| asked[k])?;
        border.sort_unstable();
        border.dedup();
        let departures =
            host::tabulate(asked.len(), |k| border.partition_point(|&index| index < asked[k]) as u32)?;
        Ok(Self { owners, arrivals, border, readers, departures })
    }
}

// None of these is collective, and each also serves a pattern without a halo.
impl Pattern {
    /// The processes that share the matrix.
    pub(crate) fn ranks(&self) -> &Ranks {
        self.halo().map_or(&ALONE, |halo| halo.ranks())
    }

    /// The rows and columns of scalars of the whole matrix.
    pub(crate) fn global_shape(&self) -> (usize, usize) {
        let order = |halo: &Arc<Halo>| halo.columns.total() as usize * self.block_size();
        self.halo().map(order).map_or(self.shape(), |order| (order, order))
    }

    /// The global number of a row or a column of scalars.
    pub(crate) fn global_index(&self, index: usize) -> usize {
        let b = self.block_size();
        self.halo().map_or(index, |halo| halo.columns.global(index / b) as usize * b + index % b)
    }

    /// An error about these rows, with global numbers for its rows and columns. One that the ranks have shared has them already.
    pub(crate) fn locate(&self, error: Error) -> Error {
        if matches!(error, Error::OnRank { .. }) {
            error
        } else {
            error.renumbered(|index| self.global_index(index))
        }
    }

    /// The first rank whose rows of scalars cannot be cut into groups of this size, if there is one.
    pub(crate) fn first_rank_not_in_groups(&self, size: usize) -> Option<usize> {
        let is_cut = |rows: usize| !rows.is_multiple_of(size);
        match self.halo() {
            Some(halo) => halo.columns.counts().position(|count| is_cut(count * self.block_size())),
            None => is_cut(self.shape().0).then_some(0),
        }
    }
}

impl<'a, T: Scalar> Bsr<'a, T> {
    /// The same rows with another halo, or none. Not collective.
    pub(crate) fn with_halo(self, halo: Option<Arc<Halo>>) -> Bsr<'a, T> {
        Bsr { pattern: self.pattern.with_halo(halo), values: self.values }
    }
}
