//! Moving a vector's entries between their owners and their ghosts. Of a vector on a GPU, only those entries come to the host.

use std::{ops::Range, sync::Arc};

use super::{Halo, Plan, kernels};
use crate::{
    Device, Pattern, Result, Scalar, Vector,
    device::{Indices, host},
};

/// The buffers for the extended vectors of one pattern. Without a halo, it does nothing.
///
/// Its methods are for an iteration: they allocate nothing, and they [defer](crate::ranks) their errors.
pub(crate) struct Exchange<T>(Option<Box<Buffers<T>>>);

struct Buffers<T> {
    halo: Arc<Halo>,
    /// The entries of a vector for each index.
    width: usize,
    /// The plan's border, and the entries there, on the device.
    border: Indices,
    packed: Vector<'static, T>,
    /// The entries of the border and of the ghosts, on the host.
    of_border: Vec<T>,
    of_ghosts: Vec<T>,
    /// The same in the order of the messages.
    for_readers: Vec<T>,
    for_owners: Vec<T>,
}

impl<T: Scalar> Exchange<T> {
    pub fn new(pattern: &Pattern) -> Result<Self> {
        let buffers = pattern
            .halo()
            .map(|halo| Buffers::new(halo, pattern.block_size(), pattern.device()).map(Box::new));
        buffers.transpose().map(Self)
    }

    /// Gives the ghosts of `x` their owners' values.
    pub fn update(&mut self, x: &mut Vector<T>) -> Result<()> {
        let Some(buffers) = &mut self.0 else { return Ok(()) };
        buffers.fetch(x, &mut || {})?;
        let stored = x
            .slice_mut(buffers.ghosts())
            .and_then(|mut ghosts| ghosts.copy_from(&buffers.of_ghosts[..].into()));
        buffers.halo.ranks().defer(stored)
    }

    /// The same for an `x` that need not be extended, whose ghosts go elsewhere. It calls `meanwhile` while the messages travel.
    pub fn fetch_into(
        &mut self,
        x: &Vector<T>,
        ghosts: &mut Vector<T>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let Some(buffers) = &mut self.0 else {
            meanwhile();
            return Ok(());
        };
        buffers.fetch(x, meanwhile)?;
        buffers.halo.ranks().defer(ghosts.copy_from(&buffers.of_ghosts[..].into()))
    }

    /// Adds the ghosts of `x` to their owners' entries, in the order of the ranks.
    pub fn add_to_owners(&mut self, x: &mut Vector<T>) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |buffers| buffers.add_to_owners(x))
    }
}

impl<T: Scalar> Buffers<T> {
    fn new(halo: &Arc<Halo>, width: usize, device: &Device) -> Result<Self> {
        let Plan { arrivals, border, departures, .. } = halo.plan()?;
        Ok(Self {
            halo: halo.clone(),
            width,
            border: Vector::from(&border[..]).to(device)?,
            packed: Vector::for_overwrite(border.len() * width, device)?,
            of_border: host::zeros(border.len() * width)?,
            of_ghosts: host::zeros(arrivals.len() * width)?,
            for_readers: host::zeros(departures.len() * width)?,
            for_owners: host::zeros(arrivals.len() * width)?,
        })
    }

    /// Where the ghosts are in an extended vector.
    fn ghosts(&self) -> Range<usize> {
        self.halo.columns.owned() * self.width..self.halo.columns.len() * self.width
    }

    /// Fills `of_ghosts`.
    fn fetch(&mut self, x: &Vector<T>, meanwhile: &mut dyn FnMut()) -> Result<()> {
        let Self { halo, width, border, packed, of_border, of_ghosts, for_readers, for_owners } = self;
        let (ranks, plan, width) = (halo.ranks(), halo.plan()?, *width);
        ranks.defer(kernels::gather(x, border, width, packed))?;
        ranks.defer(Vector::from(&mut of_border[..]).copy_from(packed))?;
        super::cpu::gather(of_border, &plan.departures, width, for_readers);

        ranks.exchange((for_readers, &plan.readers), (for_owners, &plan.owners), width, meanwhile)?;
        for (item, &ghost) in for_owners.chunks_exact(width).zip(&plan.arrivals) {
            of_ghosts[ghost as usize * width..]
                .iter_mut()
                .zip(item)
                .for_each(|(entry, &value)| *entry = value);
        }
        Ok(())
    }

    fn add_to_owners(&mut self, x: &mut Vector<T>) -> Result<()> {
        let ghosts = self.ghosts();
        let Self { halo, width, border, packed, of_border, of_ghosts, for_readers, for_owners } = self;
        let (ranks, plan, width) = (halo.ranks(), halo.plan()?, *width);
        ranks
            .defer(x.slice(ghosts).and_then(|ghosts| Vector::from(&mut of_ghosts[..]).copy_from(&ghosts)))?;
        super::cpu::gather(of_ghosts, &plan.arrivals, width, for_owners);

        ranks.exchange((for_owners, &plan.owners), (for_readers, &plan.readers), width, &mut || {})?;
        of_border.fill(T::default());
        super::cpu::scatter_add(for_readers, &plan.departures, width, of_border);
        ranks.defer(packed.copy_from(&of_border[..].into()))?;
        ranks.defer(kernels::scatter_add(packed, border, width, x))
    }
}

impl Pattern {
    /// A copy of `x` with its ghosts. This is for a setup.
    pub(crate) fn extended<T: Scalar>(&self, x: &Vector<T>) -> Result<Vector<'static, T>> {
        let (mut exchange, mut extended) =
            (Exchange::new(self)?, Vector::for_overwrite(self.shape().1, self.device())?);
        extended.slice_mut(0..x.len())?.copy_from(x)?;
        self.ranks().agree()?;
        exchange.update(&mut extended).map(|()| extended)
    }
}
