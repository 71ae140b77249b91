//! Gradients. Each is a walk of its own, over the edges of the operand's end, so nothing is added atomically.

use super::{
    Graph, Message, Op, Operand, Reduce,
    forward::placed,
    message::SIDES,
    walk::{Formula, Ids, Routing, Walk},
};
use crate::{Error, Feature, Index, Result, Tensor};

impl Graph {
    /// The backward pass of [`gspmm`](Self::gspmm). From the `gradient` of its result, this overwrites `lhs` and
    /// `rhs` with those of the operands. Each has its operand's shape, so the broadcast axes are summed.
    ///
    /// A maximum or a minimum is computed again for its winners, which
    /// [`gspmm_backward_with_winners_into`](Self::gspmm_backward_with_winners_into) avoids.
    pub fn gspmm_backward_into<T: Feature>(
        &self,
        message: &Message<T>,
        reduce: Reduce,
        gradient: &Tensor<T>,
        lhs: Option<&mut Tensor<T>>,
        rhs: Option<&mut Tensor<T>>,
    ) -> Result<()> {
        self.check_gradient_at_nodes(message, gradient)?;
        let routing = match reduce {
            Reduce::Sum => Routing::Whole,
            Reduce::Mean => Routing::Shared(&self.incoming().offsets),
            Reduce::Max | Reduce::Min => {
                let mut out = Tensor::for_overwrite(gradient.shape(), self.device())?;
                let mut winners = Tensor::<u32>::for_overwrite(gradient.shape(), self.device())?;
                self.gspmm_with_winners_into(message, reduce, &mut out, None, Some(&mut winners))?;
                return self.gspmm_backward_with_winners_into(message, &winners, gradient, lhs, rhs);
            }
        };
        self.backward(message, Operand::Destination(gradient), routing, lhs, rhs)
    }

    /// [`gspmm_backward_into`](Self::gspmm_backward_into) for a maximum or a minimum, with the winning `edges` that
    /// [`gspmm_with_winners_into`](Self::gspmm_with_winners_into) gave. The others get no gradient.
    pub fn gspmm_backward_with_winners_into<T: Feature, I: Index>(
        &self,
        message: &Message<T>,
        edges: &Tensor<I>,
        gradient: &Tensor<T>,
        lhs: Option<&mut Tensor<T>>,
        rhs: Option<&mut Tensor<T>>,
    ) -> Result<()> {
        self.check_gradient_at_nodes(message, gradient)?;
        self.check_winning_edges(edges, gradient.shape())?;
        self.backward(message, Operand::Destination(gradient), Routing::Won(&Ids::of(edges)), lhs, rhs)
    }

    /// The backward pass of [`gsddmm`](Self::gsddmm), in the manner of [`gspmm_backward_into`](Self::gspmm_backward_into).
    pub fn gsddmm_backward_into<T: Feature>(
        &self,
        message: &Message<T>,
        gradient: &Tensor<T>,
        lhs: Option<&mut Tensor<T>>,
        rhs: Option<&mut Tensor<T>>,
    ) -> Result<()> {
        self.check(message)?;
        gradient.expect(&message.stacked(self.num_edges()), self.device(), "the gradient")?;
        self.backward(message, Operand::Edge(gradient), Routing::Whole, lhs, rhs)
    }

    /// The backward pass of [`edge_softmax`](Self::edge_softmax). From its result `weights` and their `gradient`, this
    /// writes that of the scores: `out[e] = weights[e] (gradient[e] − Σ weights[f] gradient[f])`.
    pub fn edge_softmax_backward_into<T: Feature>(
        &self,
        weights: &Tensor<T>,
        gradient: &Tensor<T>,
        out: &mut Tensor<T>,
    ) -> Result<()> {
        self.softmax(weights, "the array of weights", Some(gradient), out)
    }

    fn check_gradient_at_nodes<T: Feature>(&self, message: &Message<T>, gradient: &Tensor<T>) -> Result<()> {
        self.check_reducible(message)?;
        gradient.expect(&message.stacked(self.num_destinations()), self.device(), "the gradient")
    }

    fn backward<T: Feature>(
        &self,
        message: &Message<T>,
        gradient: Operand<T>,
        routing: Routing,
        lhs: Option<&mut Tensor<T>>,
        rhs: Option<&mut Tensor<T>>,
    ) -> Result<()> {
        lhs.map_or(Ok(()), |out| self.differentiate(message, 0, gradient, routing, out))?;
        rhs.map_or(Ok(()), |out| self.differentiate(message, 1, gradient, routing, out))
    }

    /// `out = Σ gradient × ∂message/∂operand`, over the edges that read each element of the operand on this side.
    fn differentiate<T: Feature>(
        &self,
        message: &Message<T>,
        side: usize,
        gradient: Operand<T>,
        routing: Routing,
        out: &mut Tensor<T>,
    ) -> Result<()> {
        let unused =
            || Error::Invalid(format!("{} does not use {}, so it has no gradient", message.op, SIDES[side]));
        let own = message.operands[side].ok_or_else(unused)?;
        let name = ["the left operand's gradient", "the right operand's gradient"][side];
        out.expect(own.tensor().shape(), self.device(), name)?;

        let other = message.operands[1 - side];
        let (formula, factors) = match (message.op, side) {
            (Op::Sub, 1) => (Formula::Negate, [None, None]),
            (Op::Add | Op::Sub | Op::CopyLhs | Op::CopyRhs, _) => (Formula::Copy, [None, None]),
            (Op::Mul | Op::Dot, _) => (Formula::Mul, [other, None]),
            (Op::Div, 0) => (Formula::Div, [other, None]),
            (Op::Div, _) => (Formula::DivisorSlope, [other, Some(own)]),
        };
        let is_outgoing = matches!(own, Operand::Source(_));
        let factors = factors.into_iter().flatten().map(|factor| placed(factor, is_outgoing));
        let walk = Walk {
            adjacency: if is_outgoing { self.outgoing()? } else { self.incoming() },
            formula,
            operands: [placed(gradient, is_outgoing)].into_iter().chain(factors).collect(),
            routing,
            reduce: (!matches!(own, Operand::Edge(_))).then_some(Reduce::Sum),
        };
        walk.run(out, [None, None])
    }
}
