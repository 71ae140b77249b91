//! The small levels of a distributed hierarchy. Their cost would be all in messages, so every rank has them whole, and they need just one gather.

use std::ops::Range;

use super::setup::Levels;
use crate::{Pattern, Result, Scalar, Vector, device::host, ranks::Ranks};

/// A level is gathered if it has at most this many unknowns, or the second number for each rank.
const FEW_UNKNOWNS: (usize, usize) = (2000, 32);

pub(super) fn is_due(pattern: &Pattern) -> bool {
    let (in_all, for_each_rank) = FEW_UNKNOWNS;
    pattern.halo().is_some() && pattern.global_shape().0 <= in_all.max(for_each_rank * pattern.ranks().size())
}

pub(super) struct Gathered<T: Scalar> {
    pub levels: Levels<T>,
    ranks: Ranks,
    /// The unknowns of each rank, and where this one's are among all.
    counts: Vec<usize>,
    own: Range<usize>,
    /// This rank's part of the right-hand side and the whole of it, on the host.
    own_b: Vec<T>,
    whole_b: Vec<T>,
    /// The whole right-hand side and solution, on the device.
    b: Vector<'static, T>,
    x: Vector<'static, T>,
}

impl<T: Scalar> Gathered<T> {
    /// `levels` are those of the whole matrix, of which this rank had the rows with this pattern.
    pub fn new(levels: Levels<T>, pattern: &Pattern) -> Result<Self> {
        let (ranks, owned, all) = (pattern.ranks().clone(), pattern.shape().0, pattern.global_shape().0);
        let counts = ranks.gather(&[owned])?;
        let first: usize = counts[..ranks.rank()].iter().sum();
        let vector = || Vector::for_overwrite(all, pattern.device());
        let (own_b, whole_b) = (host::zeros(owned)?, host::zeros(all)?);
        Ok(Self {
            levels,
            ranks,
            counts,
            own: first..first + owned,
            own_b,
            whole_b,
            b: vector()?,
            x: vector()?,
        })
    }

    /// One cycle, for this rank's parts of `b` and `x`. Errors are [deferred](crate::ranks).
    pub fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.ranks.defer(Vector::from(&mut self.own_b[..]).copy_from(b))?;
        self.ranks.gather_into(&self.own_b, &self.counts, &mut self.whole_b)?;
        let mut solve = || {
            self.b.copy_from(&self.whole_b[..].into())?;
            self.levels.cycle(&self.b, &mut self.x)?;
            x.copy_from(&self.x.slice(self.own.clone())?)
        };
        let outcome = solve();
        self.ranks.defer(outcome)
    }
}
