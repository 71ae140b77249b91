//! The global indices behind one rank's local ones.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{MAX_DIMENSION, Result, device::host, error::require, ranks::Ranks};

/// Each rank owns a range of the global indices. Its local indices are those, and then its ghosts in the order in which they were met.
#[derive(Clone)]
pub(crate) struct Numbering {
    pub ranks: Ranks,
    /// Where each rank's range starts, and where the last one ends.
    starts: Arc<[u64]>,
    first: u64,
    owned: usize,
    ghosts: Vec<u64>,
    /// The local index of each ghost.
    locals: HashMap<u64, u32>,
}

impl Numbering {
    /// One without ghosts, in which this rank owns so many indices. Nothing else here is collective.
    pub fn new(ranks: &Ranks, owned: usize) -> Result<Self> {
        let mut starts = vec![0];
        for count in ranks.gather(&[owned as u64])? {
            starts.push(starts[starts.len() - 1] + count);
        }
        Ok(Self::with_starts(ranks, starts.into()))
    }

    fn with_starts(ranks: &Ranks, starts: Arc<[u64]>) -> Self {
        let (first, end) = (starts[ranks.rank()], starts[ranks.rank() + 1]);
        Self {
            ranks: ranks.clone(),
            starts,
            first,
            owned: (end - first) as usize,
            ghosts: Vec::new(),
            locals: HashMap::default(),
        }
    }

    /// The same ranges without ghosts, when blocks of the size `from` are regrouped in the size `to`.
    pub fn regrouped(&self, from: usize, to: usize) -> Self {
        Self::with_starts(
            &self.ranks,
            self.starts.iter().map(|start| start * from as u64 / to as u64).collect(),
        )
    }

    pub fn without_ghosts(&self) -> Self {
        Self::with_starts(&self.ranks, self.starts.clone())
    }

    /// The global index of the first own one.
    pub fn first(&self) -> u64 {
        self.first
    }

    /// The same for any rank.
    pub fn first_of(&self, rank: usize) -> u64 {
        self.starts[rank]
    }

    pub fn owned(&self) -> usize {
        self.owned
    }

    pub fn ghosts(&self) -> &[u64] {
        &self.ghosts
    }

    /// The number of local indices.
    pub fn len(&self) -> usize {
        self.owned + self.ghosts.len()
    }

    /// The number of global indices.
    pub fn total(&self) -> u64 {
        self.starts[self.ranks.size()]
    }

    /// How many each rank owns.
    pub fn counts(&self) -> impl Iterator<Item = usize> {
        self.starts.windows(2).map(|range| (range[1] - range[0]) as usize)
    }

    pub fn owner(&self, global: u64) -> usize {
        self.starts.partition_point(|&start| start <= global) - 1
    }

    #[inline]
    pub fn global(&self, local: usize) -> u64 {
        if local < self.owned { self.first + local as u64 } else { self.ghosts[local - self.owned] }
    }

    #[inline]
    pub fn owns(&self, global: u64) -> bool {
        global.wrapping_sub(self.first) < self.owned as u64
    }

    #[inline]
    pub fn local(&self, global: u64) -> Option<u32> {
        if self.owns(global) { Some((global - self.first) as u32) } else { self.locals.get(&global).copied() }
    }

    /// The local index, for which a ghost is appended if need be.
    #[inline]
    pub fn local_or_new(&mut self, global: u64) -> Result<u32> {
        if let Some(known) = self.local(global) {
            return Ok(known);
        }
        let new = self.len();
        require!(
            new < MAX_DIMENSION,
            "the rank's rows have entries in more than {MAX_DIMENSION} columns, which is the limit"
        );
        host::push(&mut self.ghosts, global)?;
        self.locals.insert(global, new as u32);
        Ok(new as u32)
    }
}

impl PartialEq for Numbering {
    fn eq(&self, other: &Self) -> bool {
        self.starts == other.starts && self.ghosts == other.ghosts
    }
}
