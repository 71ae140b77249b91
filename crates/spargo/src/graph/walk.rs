//! The one computation behind SpMM, SDDMM and all their gradients.
//!
//! A *walk* evaluates a formula on every edge of an adjacency, adds up the terms along the axes that its output
//! lacks, and either stores the result for each edge or reduces it over each row.

use super::{
    Reduce,
    adjacency::Adjacency,
    cpu, cuda,
    space::{OPERANDS, Space},
};
use crate::{Feature, Index, Result, Tensor, Vector};

/// A term, from the operands `a`, `b` and `c`. The kernels number these enums in the same way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Formula {
    Copy,
    Negate,
    Add,
    Sub,
    Mul,
    Div,
    /// `−a b / c²`
    DivisorSlope,
}

/// Which row of an operand an edge reads.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Row,
    Neighbour,
    Edge,
}

/// How much of the operand `a`, a gradient at the destinations, reaches an edge.
#[derive(Clone, Copy)]
pub(super) enum Routing<'a> {
    Whole,
    /// An equal share, by the offsets of the incoming edges.
    Shared(&'a Vector<'a, u32>),
    /// The elements at which this array has the edge's id.
    Won(&'a Ids<'a>),
}

/// A caller's array of node or edge ids, of either width.
pub(super) struct Ids<'a> {
    pub words: Vector<'a, u32>,
    pub is_wide: bool,
}

impl<'a> Ids<'a> {
    pub fn of<I: Index>(tensor: &'a Tensor<I>) -> Self {
        Self { words: tensor.values().view_as(), is_wide: size_of::<I>() == 8 }
    }

    pub fn of_mut<I: Index>(values: &'a mut Vector<I>) -> Self {
        Self { words: values.view_mut_as(), is_wide: size_of::<I>() == 8 }
    }
}

/// Where the neighbour and the id of each winning edge go.
pub(super) type Winners<'a> = [Option<Ids<'a>>; 2];

pub(super) struct Walk<'a, T> {
    pub adjacency: &'a Adjacency,
    pub formula: Formula,
    /// At most [`OPERANDS`]. Each has a row for every index of its place, and is on the adjacency's device.
    pub operands: Vec<(Place, &'a Tensor<'a, T>)>,
    pub routing: Routing<'a>,
    /// `None` for a result on each edge. One with winners has no axis to add up.
    pub reduce: Option<Reduce>,
}

impl<T: Feature> Walk<'_, T> {
    /// The caller has checked that the outputs fit the adjacency, and that all shapes broadcast.
    pub fn run(&self, out: &mut Tensor<T>, winners: Winners) -> Result<()> {
        debug_assert!(self.operands.len() <= OPERANDS);
        let shapes: Vec<_> = self.operands.iter().map(|(_, tensor)| &tensor.shape()[1..]).collect();
        let (space, mut out) = (Space::new(&shapes, &out.shape()[1..]), out.values_mut());
        if out.is_empty() || space.terms() == 0 {
            return out.fill_bytes(0);
        }
        match self.adjacency.device().gpu() {
            Some(gpu) => cuda::walk(gpu, self, &space, &mut out, winners),
            None => (cpu::kernels().walk)(self, &space, out.as_mut_slice()?, winners),
        }
    }
}
