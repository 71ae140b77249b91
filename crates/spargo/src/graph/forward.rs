//! SpMM, SDDMM and the softmax.

use super::{
    Graph, Message, Op, Operand, Reduce, cpu, cuda,
    message::SIDES,
    space::MAX_FEATURES,
    walk::{Formula, Ids, Place, Routing, Walk, Winners},
};
use crate::{
    Feature, Index, Result, Tensor,
    error::require,
    matrix::{Shape, volume},
};

impl Graph {
    /// `out[v] = reduce message(e)` over the edges `e` into `v`, with a row for each destination node.
    pub fn gspmm<T: Feature>(&self, message: &Message<T>, reduce: Reduce) -> Result<Tensor<'static, T>> {
        self.check_reducible(message)?;
        let mut out = Tensor::for_overwrite(&message.stacked(self.num_destinations()), self.device())?;
        self.gspmm_into(message, reduce, &mut out).map(|()| out)
    }

    /// [`gspmm`](Self::gspmm) into the caller's array.
    pub fn gspmm_into<T: Feature>(
        &self,
        message: &Message<T>,
        reduce: Reduce,
        out: &mut Tensor<T>,
    ) -> Result<()> {
        self.reduce(message, reduce, out, [None, None])
    }

    /// [`gspmm_into`](Self::gspmm_into) for a maximum or a minimum, which also gives the source node and the id of
    /// each element's winning edge. Those arrays have the shape of `out`, and get −1 where no edge comes in; an unsigned type gets its largest value.
    pub fn gspmm_with_winners_into<T: Feature, I: Index>(
        &self,
        message: &Message<T>,
        reduce: Reduce,
        out: &mut Tensor<T>,
        nodes: Option<&mut Tensor<I>>,
        edges: Option<&mut Tensor<I>>,
    ) -> Result<()> {
        require!(reduce.has_winners(), "a {reduce} has no winners; only max and min do");
        let shape = message.stacked(self.num_destinations());
        nodes.iter().try_for_each(|it| it.expect(&shape, self.device(), "the array of winning nodes"))?;
        edges.iter().try_for_each(|it| self.check_winning_edges(it, &shape))?;
        let mut winners = [nodes.map(Tensor::values_mut), edges.map(Tensor::values_mut)];
        self.reduce(message, reduce, out, winners.each_mut().map(|values| values.as_mut().map(Ids::of_mut)))
    }

    /// `out[e] = message(e)`, with a row for each edge id.
    pub fn gsddmm<T: Feature>(&self, message: &Message<T>) -> Result<Tensor<'static, T>> {
        self.check(message)?;
        let mut out = Tensor::for_overwrite(&message.stacked(self.num_edges()), self.device())?;
        self.gsddmm_into(message, &mut out).map(|()| out)
    }

    /// [`gsddmm`](Self::gsddmm) into the caller's array.
    pub fn gsddmm_into<T: Feature>(&self, message: &Message<T>, out: &mut Tensor<T>) -> Result<()> {
        self.check(message)?;
        out.expect(&message.stacked(self.num_edges()), self.device(), "the output")?;
        self.walk(message, None).run(out, [None, None])
    }

    /// `out[e] = exp scores[e] / Σ exp scores[f]` over the edges `f` with the destination of `e`, for each feature.
    ///
    /// A score of −∞ gets 0, also if all at its node are. Scores of +∞ share the whole weight.
    pub fn edge_softmax<T: Feature>(&self, scores: &Tensor<T>) -> Result<Tensor<'static, T>> {
        let mut out = Tensor::for_overwrite(scores.shape(), self.device())?;
        self.edge_softmax_into(scores, &mut out).map(|()| out)
    }

    /// [`edge_softmax`](Self::edge_softmax) into the caller's array.
    pub fn edge_softmax_into<T: Feature>(&self, scores: &Tensor<T>, out: &mut Tensor<T>) -> Result<()> {
        self.softmax(scores, "the array of scores", None, out)
    }

    /// The softmax of `values`; or with a gradient, the backward pass of the softmax that gave them.
    pub(super) fn softmax<T: Feature>(
        &self,
        values: &Tensor<T>,
        name: &'static str,
        gradient: Option<&Tensor<T>>,
        out: &mut Tensor<T>,
    ) -> Result<()> {
        self.check_operand(Operand::Edge(values), name)?;
        gradient.iter().try_for_each(|it| it.expect(values.shape(), self.device(), "the gradient"))?;
        out.expect(values.shape(), self.device(), "the output")?;
        if values.values().is_empty() {
            return Ok(());
        }
        let (width, mut out) = (volume(&values.shape()[1..]), out.values_mut());
        require!(width <= MAX_FEATURES, "{width} features are past the limit of {MAX_FEATURES} for an edge");
        let (values, gradient) = (values.values(), gradient.map(Tensor::values));
        match self.device().gpu() {
            Some(gpu) => cuda::softmax(gpu, self.incoming(), width, values, gradient, &mut out),
            None => (cpu::kernels().softmax)(self.incoming(), width, values, gradient, &mut out),
        }
    }

    fn reduce<T: Feature>(
        &self,
        message: &Message<T>,
        reduce: Reduce,
        out: &mut Tensor<T>,
        winners: Winners,
    ) -> Result<()> {
        self.check_reducible(message)?;
        out.expect(&message.stacked(self.num_destinations()), self.device(), "the output")?;
        self.walk(message, Some(reduce)).run(out, winners)
    }

    fn walk<'a, T: Feature>(&'a self, message: &Message<'a, T>, reduce: Option<Reduce>) -> Walk<'a, T> {
        let formula = match message.op {
            Op::Add => Formula::Add,
            Op::Sub => Formula::Sub,
            Op::Mul | Op::Dot => Formula::Mul,
            Op::Div => Formula::Div,
            Op::CopyLhs | Op::CopyRhs => Formula::Copy,
        };
        let operands = message.operands.iter().flatten().map(|&operand| placed(operand, false)).collect();
        Walk { adjacency: self.incoming(), formula, operands, routing: Routing::Whole, reduce }
    }

    pub(super) fn check<T: Feature>(&self, message: &Message<T>) -> Result<()> {
        let mut used =
            message.operands.into_iter().zip(SIDES).filter_map(|(operand, side)| Some((operand?, side)));
        used.try_for_each(|(operand, side)| self.check_operand(operand, side))
    }

    pub(super) fn check_reducible<T: Feature>(&self, message: &Message<T>) -> Result<()> {
        require!(message.op != Op::Dot, "dot is an operator of gsddmm, and not of gspmm");
        self.check(message)
    }

    fn check_operand<T: Feature>(&self, operand: Operand<T>, name: &'static str) -> Result<()> {
        let (rows, what) = match operand {
            Operand::Source(_) => (self.num_sources(), "source nodes"),
            Operand::Edge(_) => (self.num_edges(), "edges"),
            Operand::Destination(_) => (self.num_destinations(), "destination nodes"),
        };
        let shape = operand.tensor().shape();
        require!(
            shape.first() == Some(&rows),
            "{name} has the shape {}, but needs a row for each of the {rows} {what}",
            Shape(shape)
        );
        operand.tensor().device().expect(self.device(), name)
    }

    pub(super) fn check_winning_edges<I: Index>(&self, edges: &Tensor<I>, shape: &[usize]) -> Result<()> {
        let count = self.num_edges() as u64;
        require!(
            count.saturating_sub(1) <= I::LARGEST,
            "the ids of {count} edges need a winner array of 64 bits"
        );
        edges.expect(shape, self.device(), "the array of winning edges")
    }
}

/// An operand as a walk over the incoming edges sees it, or over the outgoing ones.
pub(super) fn placed<'a, T: Feature>(
    operand: Operand<'a, T>,
    is_outgoing: bool,
) -> (Place, &'a Tensor<'a, T>) {
    let place = match (operand, is_outgoing) {
        (Operand::Edge(_), _) => Place::Edge,
        (Operand::Source(_), true) | (Operand::Destination(_), false) => Place::Row,
        _ => Place::Neighbour,
    };
    (place, operand.tensor())
}
