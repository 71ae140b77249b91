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
mod node;

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

pub use self::communicator::Communicator;
use self::node::Node;
use crate::{Error, Result, device::host, error::require};

/// MPI counts a message's bytes in an `int`.
const LONGEST_MESSAGE: usize = 1 << 30;

/// The allocation of so few bytes is taken to succeed.
const FEW_BYTES: usize = 1 << 16;

/// The processes that share a matrix. Clones share the communicator. The default is this process alone.
///
/// A call that is *collective* must be made by all of them, in the same order.
#[derive(Clone, Default)]
pub struct Ranks(Option<Arc<Group>>);

/// The ranks of a matrix that is not distributed.
pub(crate) static ALONE: Ranks = Ranks(None);

struct Group {
    communicator: Box<dyn Communicator>,
    rank: usize,
    size: usize,
    node: Node,
    /// The first error since the last gather.
    deferred: Mutex<Option<Error>>,
}

/// What each rank sends first in a gather. Most contributions fit in it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    has_failed: u32,
    /// The bytes of the contribution, which is the rank's error if it has failed.
    length: u32,
    contribution: [u8; 56],
}

/// How the items of a buffer are shared out: each rank in turn, with the number that go to it or come from it.
pub(crate) type Route = Vec<(usize, usize)>;

impl Ranks {
    /// Collective. It also finds out which ranks share a machine.
    pub fn new(communicator: impl Communicator + 'static) -> Result<Self> {
        let communicator: Box<dyn Communicator> = Box::new(communicator);
        let (rank, size) = (communicator.rank(), communicator.size());
        require!(rank < size, "the communicator gives this process the rank {rank} of {size}");
        if size == 1 {
            return Ok(Self(None));
        }
        let node = Node::find(&*communicator)?;
        Ok(Self(Some(Arc::new(Group { communicator, rank, size, node, deferred: Mutex::default() }))))
    }

    /// This process's number, counting from 0.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |group| group.rank)
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(1, |group| group.size)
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
                group.deferred().get_or_insert(error);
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
        let failure = group.deferred().take().map(|error| failure::encode(&error));
        let own_bytes = failure.as_ref().map_or(cast_slice(own), String::as_bytes);
        let headers = group.gather_headers(own_bytes, failure.is_some())?;
        if headers.iter().any(|header| header.has_failed != 0) {
            return Err(group.share_failures(&headers, failure.as_deref().unwrap_or_default())?);
        }

        let lengths = Vec::from_iter(headers.iter().map(|header| header.length as usize));
        let total: usize = lengths.iter().sum();
        require!(
            total <= LONGEST_MESSAGE,
            "the ranks would have to gather {total} bytes, which is past the limit"
        );
        let mut all = match total / size_of::<P>() {
            len if total <= FEW_BYTES => vec![P::zeroed(); len],
            len => self.together(|| host::zeros(len))?,
        };
        let inline = headers.iter().map(|header| header.contribution.get(..header.length as usize));
        match inline.collect::<Option<Vec<_>>>() {
            Some(contributions) => cast_slice_mut(&mut all).copy_from_slice(&contributions.concat()),
            None => {
                group.checked(group.communicator.all_gather(own_bytes, &lengths, cast_slice_mut(&mut all)))?
            }
        }
        Ok(all)
    }

    /// A gather in an iteration, where rank `k` is known to have `counts[k]` items. It has no header, so rule 3 above holds for it.
    pub(crate) fn gather_into<P: Pod>(&self, own: &[P], counts: &[usize], all: &mut [P]) -> Result<()> {
        let group = self.0.as_ref().expect("a process that is alone gathers nothing");
        let lengths = Vec::from_iter(counts.iter().map(|count| count * size_of::<P>()));
        group.checked(group.communicator.all_gather(cast_slice(own), &lengths, cast_slice_mut(all)))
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

    /// Collective. The first rank whose `value` differs from that of rank 0, if any does.
    pub(crate) fn first_to_differ(&self, value: &str) -> Result<Option<usize>> {
        let digests = self.gather(&[node::digest(value.as_bytes())])?;
        Ok(digests.iter().position(|&digest| digest != digests[0]))
    }

    /// Collective. Refuses a `value` that is not the same on all ranks. The message calls it `what`.
    pub(crate) fn expect_same(&self, what: &str, value: impl fmt::Display) -> Result<()> {
        let value = value.to_string();
        let Some(other) = self.first_to_differ(&value)? else { return Ok(()) };
        let all = self.gather(format!("{value}\n").as_bytes())?;
        let values = Vec::from_iter(all.split(|&byte| byte == b'\n').map(String::from_utf8_lossy));
        Err(Error::Invalid(format!(
            "{what} must be the same on all ranks, but is {} on rank 0 and {} on rank {other}",
            values[0], values[other]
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
        group.checked(group.communicator.all_to_all(&sent, &mut received))?;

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

impl Group {
    fn deferred(&self) -> MutexGuard<'_, Option<Error>> {
        self.deferred.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The communicator's own error cannot be shared, so it is marked as if it had been.
    fn checked(&self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| Error::OnRank { rank: Some(self.rank), cause: error.into() })
    }

    fn gather_headers(&self, own: &[u8], has_failed: bool) -> Result<Vec<Header>> {
        let length = u32::try_from(own.len()).unwrap_or(u32::MAX);
        let mut header = Header { has_failed: has_failed.into(), length, ..Header::zeroed() };
        if let Some(room) = header.contribution.get_mut(..own.len()) {
            room.copy_from_slice(own);
        }
        let (lengths, mut headers) =
            (vec![size_of::<Header>(); self.size], vec![Header::zeroed(); self.size]);
        self.checked(self.communicator.all_gather(
            bytemuck::bytes_of(&header),
            &lengths,
            cast_slice_mut(&mut headers),
        ))?;
        Ok(headers)
    }

    /// The error of the first rank that has failed. It names no rank if all have failed alike.
    fn share_failures(&self, headers: &[Header], own: &str) -> Result<Error> {
        let lengths =
            Vec::from_iter(headers.iter().map(|header| (header.has_failed * header.length) as usize));
        let mut all = vec![0; lengths.iter().sum()];
        self.checked(self.communicator.all_gather(own.as_bytes(), &lengths, &mut all))?;

        let first = lengths.iter().position(|&length| length > 0).expect("a rank has failed");
        let encoded = &all[..lengths[first]];
        let are_alike = all == encoded.repeat(self.size);
        Ok(Error::OnRank {
            rank: (!are_alike).then_some(first),
            cause: failure::decode(&String::from_utf8_lossy(encoded)).into(),
        })
    }

    fn exchange(
        &self,
        (mut outgoing, targets): (&[u8], &Route),
        (mut incoming, sources): (&mut [u8], &Route),
        item_bytes: usize,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for &(rank, count) in targets {
            let part = outgoing.split_off(..count * item_bytes).expect("a route covers its buffer");
            sends.extend(part.chunks(LONGEST_MESSAGE).map(|message| (rank, message)));
        }
        for &(rank, count) in sources {
            let part = incoming.split_off_mut(..count * item_bytes).expect("a route covers its buffer");
            receives.extend(part.chunks_mut(LONGEST_MESSAGE).map(|message| (rank, message)));
        }
        self.checked(self.communicator.exchange(&sends, &mut receives, meanwhile))
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Ranks({} of {})", self.rank(), self.size())
    }
}
