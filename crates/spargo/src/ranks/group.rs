//! Several ranks' calls to their communicator, in bytes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice_mut};

use super::{Communicator, Route, failure, node::Node};
use crate::{Error, Result};

/// MPI counts a message's bytes in an `int`.
pub(super) const LONGEST_MESSAGE: usize = 1 << 30;

pub(super) struct Group {
    communicator: Box<dyn Communicator>,
    pub rank: usize,
    pub size: usize,
    pub node: Node,
    /// The first error since the last gather.
    deferred: Mutex<Option<Error>>,
}

/// What each rank sends first in a gather.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    has_failed: u32,
    /// The bytes of the rank's contribution, or of its error if it has failed.
    length: u32,
    /// The contribution itself if it fits, as most do.
    inline: [u8; 56],
}

impl Header {
    pub fn length(&self) -> usize {
        self.length as usize
    }

    pub fn contribution(&self) -> Option<&[u8]> {
        self.inline.get(..self.length())
    }
}

impl Group {
    pub fn new(communicator: Box<dyn Communicator>) -> Result<Self> {
        let (rank, size, node) = (communicator.rank(), communicator.size(), Node::find(&*communicator)?);
        Ok(Self { communicator, rank, size, node, deferred: Mutex::default() })
    }

    pub fn defer(&self, error: Error) {
        self.deferred().get_or_insert(error);
    }

    fn deferred(&self) -> MutexGuard<'_, Option<Error>> {
        self.deferred.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each rank's header for its `own` contribution, or else the error of the first rank that has deferred one.
    pub fn gather_headers(&self, own: &[u8]) -> Result<Vec<Header>> {
        let failure = self.deferred().take().map(|error| failure::encode(&error));
        let own = failure.as_ref().map_or(own, String::as_bytes);
        let length = u32::try_from(own.len()).unwrap_or(u32::MAX);
        let mut header = Header { has_failed: failure.is_some().into(), length, ..Header::zeroed() };
        if let Some(room) = header.inline.get_mut(..own.len()) {
            room.copy_from_slice(own);
        }
        let mut headers = vec![Header::zeroed(); self.size];
        self.all_gather(
            bytes_of(&header),
            &vec![size_of::<Header>(); self.size],
            cast_slice_mut(&mut headers),
        )?;
        match headers.iter().position(|header| header.has_failed != 0) {
            Some(first) => Err(self.share_failure(first, &headers, &failure.unwrap_or_default())?),
            None => Ok(headers),
        }
    }

    /// The error of the `first` rank that has failed. It names no rank if all have failed alike.
    fn share_failure(&self, first: usize, headers: &[Header], own: &str) -> Result<Error> {
        let lengths = Vec::from_iter(
            headers.iter().map(|header| if header.has_failed != 0 { header.length() } else { 0 }),
        );
        let mut all = vec![0; lengths.iter().sum()];
        self.all_gather(own.as_bytes(), &lengths, &mut all)?;
        let encoded = &all[..lengths[first]];
        let rank = (all != encoded.repeat(self.size)).then_some(first);
        Ok(Error::OnRank { rank, cause: failure::decode(&String::from_utf8_lossy(encoded)).into() })
    }

    pub fn all_gather(&self, own: &[u8], lengths: &[usize], all: &mut [u8]) -> Result<()> {
        // An empty slice may have the address 1, which Open MPI takes for `MPI_IN_PLACE`.
        let own = if own.is_empty() { &[0][..0] } else { own };
        self.as_shared(self.communicator.all_gather(own, lengths, all))
    }

    pub fn all_to_all(&self, sent: &[u64], received: &mut [u64]) -> Result<()> {
        self.as_shared(self.communicator.all_to_all(sent, received))
    }

    pub fn exchange(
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
        self.as_shared(self.communicator.exchange(&sends, &mut receives, meanwhile))
    }

    /// The communicator's own error cannot be shared, so it is marked as if it had been.
    fn as_shared(&self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| Error::OnRank { rank: Some(self.rank), cause: error.into() })
    }
}
