//! What is sent along an edge, and how the messages to one node are combined.

use super::space;
use crate::{
    Error, Feature, Result, Tensor,
    error::require,
    matrix::{Shape, volume},
    names::named,
};

/// How a message comes from its two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// `lhs + rhs`
    Add,
    /// `lhs − rhs`
    Sub,
    /// `lhs × rhs`
    Mul,
    /// `lhs / rhs`
    Div,
    /// `lhs`
    CopyLhs,
    /// `rhs`
    CopyRhs,
    /// `Σ lhs × rhs` along the last axis, whose extent becomes 1. It is for [`gsddmm`](super::Graph::gsddmm) only.
    Dot,
}

named!(
    Op,
    "operator",
    Add = "add",
    Sub = "sub",
    Mul = "mul",
    Div = "div",
    CopyLhs = "copy_lhs",
    CopyRhs = "copy_rhs",
    Dot = "dot"
);

/// How the messages to one node are combined, element by element. No messages give 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduce {
    /// Their sum.
    Sum,
    /// Their sum over their number.
    Mean,
    /// The first NaN, or else the first of the largest.
    Max,
    /// The first NaN, or else the first of the smallest.
    Min,
}

named!(Reduce, "reducer", Sum = "sum", Mean = "mean", Max = "max", Min = "min");

impl Reduce {
    /// Whether the result is one of the messages.
    pub fn has_winners(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }
}

/// An array of features, and which of its rows an edge reads.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T> {
    /// That of the node that the edge leaves.
    Source(&'a Tensor<'a, T>),
    /// That of the edge's id.
    Edge(&'a Tensor<'a, T>),
    /// That of the node that the edge enters.
    Destination(&'a Tensor<'a, T>),
}

impl<'a, T: Feature> Operand<'a, T> {
    pub(super) fn tensor(self) -> &'a Tensor<'a, T> {
        let (Self::Source(tensor) | Self::Edge(tensor) | Self::Destination(tensor)) = self;
        tensor
    }

    /// The shape of one row.
    pub(super) fn features(self) -> &'a [usize] {
        self.tensor().shape().get(1..).unwrap_or_default()
    }
}

/// An operator with its operands. It describes a value on every edge, and computes nothing.
#[derive(Clone, Debug)]
pub struct Message<'a, T> {
    pub(super) op: Op,
    /// The left and the right one, where the operator uses them.
    pub(super) operands: [Option<Operand<'a, T>>; 2],
    shape: Vec<usize>,
}

pub(super) const SIDES: [&str; 2] = ["the left operand", "the right operand"];

impl<'a, T: Feature> Message<'a, T> {
    /// Checks that the operands broadcast. One that `op` does not use is ignored, and may be `None`.
    pub fn new(
        op: Op,
        lhs: impl Into<Option<Operand<'a, T>>>,
        rhs: impl Into<Option<Operand<'a, T>>>,
    ) -> Result<Self> {
        let (mut operands, used) = ([lhs.into(), rhs.into()], [op != Op::CopyRhs, op != Op::CopyLhs]);
        for side in 0..2 {
            require!(operands[side].is_some() || !used[side], "{op} needs {}", SIDES[side]);
            operands[side].take_if(|_| !used[side]);
        }
        let [left, right] = operands.map(|operand| operand.map_or(&[][..], Operand::features));
        let mut shape = space::broadcast(&[left, right]).ok_or_else(|| {
            let [left, right] = operands.map(|operand| Shape(operand.map_or(&[], |it| it.tensor().shape())));
            Error::Invalid(format!("the shapes {left} and {right} do not broadcast after their first axis"))
        })?;
        require!(
            volume(&shape) <= space::MAX_FEATURES,
            "features of the shape {} are past the limit of {} for a node or an edge",
            Shape(&shape),
            space::MAX_FEATURES
        );
        if let (Op::Dot, Some(last)) = (op, shape.last_mut()) {
            *last = 1;
        }
        Ok(Self { op, operands, shape })
    }

    /// The shape of one message, and so of a result after its first axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The shape of `rows` messages.
    pub(super) fn stacked(&self, rows: usize) -> Vec<usize> {
        [&[rows], self.shape()].concat()
    }
}
