//! The processes of a distributed solve, and how they fail together.
//!
//! A rank that fails must not leave the others waiting for it. Three rules see to that.
//!
//! 1. Every [gather](Ranks::gather) starts with a header of one fixed size, which says whether the rank has failed. If any has, all get its error.
//! 2. Work runs [together](Ranks::together). A rank that fails unwinds to the end of that, and sends a header. It meets whichever gather the others are at.
//! 3. So nothing may unwind between a gather and an [exchange](Ranks::exchange), whose messages have no header. A setup [agrees](Ranks::agree) just
//!    before each exchange. An iteration cannot afford that, so it [defers](Ranks::defer) its errors to its next inner product.

mod communicator;
mod failure;
mod group;
mod node;

use std::{fmt, sync::Arc};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

pub use self::communicator::Communicator;
use self::group::{Group, LONGEST_MESSAGE};
use crate::{Error, Result, device::host, error::require};

/// The allocation of so few bytes is taken to succeed.
const FEW_BYTES: usize = 1 << 16;

/// The processes that share a matrix. Clones share the communicator. The default is this process alone.
///
/// A call that is *collective* must be made by all of them, in the same order.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<Group>>);

/// The ranks of a matrix that is not distributed.
pub(crate) static ALONE: Ranks = Ranks(None);

/// How the items of a buffer are shared out: each rank in turn, with the number that go to it or come from it.
pub(crate) type Route = Vec<(usize, usize)>;

impl Ranks {
    /// Collective. It also finds out which ranks share a machine.
    pub fn new(communicator: impl Communicator + 'static) -> Result<Self> {
        let (rank, size) = (communicator.rank(), communicator.size());
        require!(rank < size, "the communicator gives this process the rank {rank} of {size}");
        Ok(Self((size > 1).then(|| Group::new(Box::new(communicator))).transpose()?.map(Arc::new)))
    }

    /// This process's number, counting from 0.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |group| group.rank)
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |group| group.size)
    }

    /// Whether the two came from one call of [`new`](Self::new), or are both alone.
    pub(crate) fn are(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.0.is_none()
    }

    /// Collective. Runs `work`, which may make collective calls itself. If it fails on any rank, all get the same [`Error::OnRank`].
    pub fn together<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        match work() {
            // The others have it already.
            shared @ Err(Error::OnRank { .. }) => shared,
            Ok(result) => self.agree().map(|()| result),
            Err(error) => {
                self.defer(Err(error))?;
                Err(self.agree().expect_err("a gather returns the error that was deferred"))
            }
        }
    }

    /// Keeps an error for the next gather, which returns it on all ranks. A process that is alone gets it back at once.
    pub(crate) fn defer(&self, outcome: Result<()>) -> Result<()> {
        match (&self.0, outcome) {
            (None, outcome) | (_, outcome @ (Ok(()) | Err(Error::OnRank { .. }))) => outcome,
            (Some(group), Err(error)) => {
                group.defer(error);
                Ok(())
            }
        }
    }

    /// Collective. Returns the error of any rank that has failed.
    pub(crate) fn agree(&self) -> Result<()> {
        self.gather::<u8>(&[]).map(drop)
    }

    /// Collective. The items of all ranks, in the order of the ranks.
    pub(crate) fn gather<P: Pod>(&self, own: &[P]) -> Result<Vec<P>> {
        let Some(group) = &self.0 else { return Ok(own.to_vec()) };
        let headers = group.gather_headers(cast_slice(own))?;
        let lengths = Vec::from_iter(headers.iter().map(|header| header.length()));
        let total: usize = lengths.iter().sum();
        require!(
            total <= LONGEST_MESSAGE,
            "the ranks would have to gather {total} bytes, which is past the limit"
        );
        let mut all = match total / size_of::<P>() {
            len if total <= FEW_BYTES => vec![P::zeroed(); len],
            len => self.together(|| host::zeros(len))?,
        };
        match headers.iter().map(|header| header.contribution()).collect::<Option<Vec<_>>>() {
            Some(contributions) => cast_slice_mut(&mut all).copy_from_slice(&contributions.concat()),
            None => group.all_gather(cast_slice(own), &lengths, cast_slice_mut(&mut all))?,
        }
        Ok(all)
    }

    /// A gather in an iteration, where rank `k` is known to have `counts[k]` items. It has no header, so rule 3 above holds for it.
    pub(crate) fn gather_into<P: Pod>(&self, own: &[P], counts: &[usize], all: &mut [P]) -> Result<()> {
        let group = self.0.as_ref().expect("a process that is alone gathers nothing");
        let lengths = Vec::from_iter(counts.iter().map(|count| count * size_of::<P>()));
        group.all_gather(cast_slice(own), &lengths, cast_slice_mut(all))
    }

    /// Collective. Replaces each of this rank's terms by the sum over all ranks. They are added in the order of the ranks, so all get the same bits.
    pub(crate) fn sum(&self, terms: &mut [f64]) -> Result<()> {
        if self.is_alone() {
            return Ok(());
        }
        let (all, count) = (self.gather(terms)?, terms.len());
        for (k, term) in terms.iter_mut().enumerate() {
            *term = all[k..].iter().step_by(count).sum();
        }
        Ok(())
    }

    /// Collective. The sum of the ranks' counts.
    pub(crate) fn total(&self, count: usize) -> Result<usize> {
        Ok(self.gather(&[count])?.into_iter().sum())
    }

    /// Collective. The largest of the ranks' counts.
    pub(crate) fn largest(&self, count: usize) -> Result<usize> {
        Ok(self.gather(&[count])?.into_iter().fold(0, usize::max))
    }

    /// Collective. Whether something holds on any rank.
    pub fn any(&self, holds: bool) -> Result<bool> {
        Ok(self.total(holds.into())? > 0)
    }

    /// Collective. Whether something holds on all ranks.
    pub(crate) fn all(&self, holds: bool) -> Result<bool> {
        Ok(!self.any(!holds)?)
    }

    /// Collective. Refuses a `value` that is not the same on all ranks. The message calls it `what`, and of a list shows the first item that differs.
    pub(crate) fn expect_same(&self, what: &str, value: impl fmt::Display) -> Result<()> {
        let value = value.to_string();
        let digests = self.gather(&[node::digest(value.as_bytes())])?;
        let Some(other) = digests.iter().position(|&digest| digest != digests[0]) else { return Ok(()) };
        let of_rank = |rank: usize| {
            let bytes = self.gather(if self.rank() == rank { value.as_bytes() } else { &[] })?;
            Ok::<_, Error>(String::from_utf8_lossy(&bytes).into_owned())
        };
        let values = [of_rank(0)?, of_rank(other)?];
        let [items, other_items] = values.each_ref().map(|value| value.split([',', '{', '}']).map(str::trim));
        let (item, other_item) = items.zip(other_items).find(|(a, b)| a != b).unwrap_or_default();
        Err(Error::Invalid(format!(
            "{what} must be the same on all ranks, but rank 0 has {item}, and rank {other} has {other_item}"
        )))
    }

    /// The seed of this rank's part of a random vector.
    pub(crate) fn own_seed(&self, seed: u64) -> u64 {
        seed + ((self.rank() as u64) << 32)
    }

    /// Sends and receives along two routes, with `width` elements to an item, and calls `meanwhile` while they travel. See rule 3 above.
    pub(crate) fn exchange<P: Pod>(
        &self,
        (outgoing, targets): (&[P], &Route),
        (incoming, sources): (&mut [P], &Route),
        width: usize,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let group = self.0.as_ref().expect("a process that is alone has no route");
        group.exchange(
            (cast_slice(outgoing), targets),
            (cast_slice_mut(incoming), sources),
            width * size_of::<P>(),
            meanwhile,
        )
    }

    /// Collective. Sends items to ranks that do not expect them. It returns those that come in, with their route.
    pub(crate) fn deliver<P: Pod>(&self, outgoing: &[P], targets: &Route) -> Result<(Vec<P>, Route)> {
        let group = self.0.as_ref().expect("a process that is alone has no route");
        let (mut sent, mut received) = (vec![0; group.size], vec![0; group.size]);
        targets.iter().for_each(|&(rank, count)| sent[rank] = count as u64);
        self.agree()?;
        group.all_to_all(&sent, &mut received)?;

        let sources = received.into_iter().map(|count| count as usize).enumerate();
        let sources = Route::from_iter(sources.filter(|&(_, count)| count > 0));
        let incoming = self.transfer(outgoing, targets, &sources, 1)?;
        Ok((incoming, sources))
    }

    /// Collective. An exchange in a setup: it allocates what comes in, and agrees first.
    pub(crate) fn transfer<P: Pod>(
        &self,
        outgoing: &[P],
        targets: &Route,
        sources: &Route,
        width: usize,
    ) -> Result<Vec<P>> {
        let mut incoming = host::zeros(width * sources.iter().map(|&(_, count)| count).sum::<usize>())?;
        self.agree()?;
        self.exchange((outgoing, targets), (&mut incoming, sources), width, &mut || {})?;
        Ok(incoming)
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Ranks({} of {})", self.rank(), self.size())
    }
}
