//! A split of a graph into two parts and the separator between them.

use crate::{
    Result,
    device::host,
    matrix::indices::{gather, indices_where},
    ordering::graph::Graph,
};

/// A part may weigh three times the other. No vertex can then be too heavy for a part and too light for the separator.
const MAX_IMBALANCE: f32 = 0.5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
    Separator,
    Outside,
}

impl Side {
    pub fn opposite(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }
}

/// The weights of the left part, the right part and the separator.
#[derive(Clone, Copy)]
pub(super) struct Weights(pub [u32; 3]);

impl Weights {
    #[inline]
    pub fn shift(&mut self, weight: u32, from: Side, to: Side) {
        self.0[from as usize] -= weight;
        self.0[to as usize] += weight;
    }

    pub fn total(self) -> u32 {
        self.0.iter().sum()
    }

    /// `|left − right|`, as a share of the whole.
    #[inline]
    pub fn imbalance(self) -> f32 {
        self.0[0].abs_diff(self.0[1]) as f32 / self.total() as f32
    }

    #[inline]
    pub fn is_balanced(self) -> bool {
        self.imbalance() <= MAX_IMBALANCE
    }

    /// The separator's weight, with a penalty for uneven parts. Any balanced cut costs less than any other.
    #[inline]
    pub fn cost(self) -> f32 {
        let (separator, imbalance) = (self.0[Side::Separator as usize] as f32, self.imbalance());
        if self.is_balanced() { (separator + 0.5) * (1.0 + imbalance * imbalance) } else { 1e12 * imbalance }
    }
}

/// No edge joins the left part to the right.
pub(super) struct Cut {
    /// Of each vertex, and of the outside.
    pub sides: Vec<Side>,
    pub separator: Vec<u32>,
    pub weights: Weights,
}

impl Cut {
    pub fn new(graph: &Graph, weights: Weights, side: impl Fn(usize) -> Side + Sync) -> Result<Self> {
        let sides =
            host::tabulate(graph.len() + 1, |v| if v < graph.len() { side(v) } else { Side::Outside })?;
        Ok(Self { separator: members(&sides, Side::Separator)?, sides, weights })
    }

    pub fn cost(&self) -> f32 {
        self.weights.cost()
    }

    pub fn or_cheaper(self, other: Self) -> Self {
        if other.cost() < self.cost() { other } else { self }
    }

    /// The same cut of the next finer graph.
    pub fn project(&self, parents: &[u32]) -> Result<Self> {
        let sides = gather(&self.sides, parents)?;
        Ok(Self { separator: members(&sides, Side::Separator)?, sides, weights: self.weights })
    }
}

pub(super) fn members(sides: &[Side], side: Side) -> Result<Vec<u32>> {
    indices_where(sides.len(), |v| sides[v] == side)
}
