//! Message passing by its definition, an element at a time, and the comparison of a graph's results with that.

use spargo::{
    Device, Feature, Result, Tensor,
    graph::{Graph, Message, Op, Operand, Reduce},
};

use crate::support::Random;

pub const OPS: [Op; 6] = [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::CopyLhs, Op::CopyRhs];
pub const REDUCERS: [Reduce; 4] = [Reduce::Sum, Reduce::Mean, Reduce::Max, Reduce::Min];

pub const SHAPES: [[&[usize]; 2]; 13] = [
    [&[], &[]],
    [&[7], &[]],
    [&[3, 3], &[1, 3]],
    [&[1], &[3]],
    [&[8, 16], &[8, 1]],
    [&[1, 2, 1, 3, 1], &[4, 1, 3, 1, 1]],
    [&[602], &[1]],
    [&[16], &[16]],
    [&[], &[2, 8]],
    [&[3, 1], &[3, 40]],
    [&[47], &[47]],
    [&[5, 8], &[8]],
    [&[4, 2], &[4, 1]],
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum At {
    Source,
    Destination,
    Edge,
}

/// The sources, and then the destinations.
pub struct Edges {
    pub nodes: [usize; 2],
    pub ends: [Vec<u32>; 2],
}

#[derive(Clone, Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

/// An operator with its operands.
#[derive(Clone)]
pub struct Recipe(pub Op, pub [(At, Array); 2]);

impl Array {
    pub fn new(rows: usize, features: &[usize], value: impl FnMut() -> f64) -> Self {
        let shape = [&[rows], features].concat();
        Self { values: std::iter::repeat_with(value).take(shape.iter().product()).collect(), shape }
    }

    /// Eighths from ±¼ to ±2, which every type holds exactly, and among which ties are common.
    pub fn coarse(rows: usize, features: &[usize], random: &mut Random) -> Self {
        Self::new(rows, features, || (2 + random.below(15)) as f64 / [8.0, -8.0][random.below(2)])
    }

    pub fn of<T: Feature>(tensor: &Tensor<T>) -> Result<Self> {
        let values = tensor.to(&Device::cpu())?.cast::<f64>()?.into_values().into_vec()?;
        Ok(Self { shape: tensor.shape().to_vec(), values })
    }

    pub fn upload<T: Feature>(&self, device: &Device) -> Result<Tensor<'static, T>> {
        Tensor::new(&self.shape, &self.values[..])?.cast()?.to(device)
    }

    fn width(&self) -> usize {
        self.shape[1..].iter().product()
    }

    /// The element of a row that meets element `k` of a row with the shape `whole`.
    fn get(&self, row: usize, whole: &[usize], mut k: usize) -> f64 {
        let (mut offset, mut stride) = (0, 1);
        for (&extent, &own) in whole.iter().rev().zip(self.shape[1..].iter().rev()) {
            offset += k % extent % own * stride;
            (k, stride) = (k / extent, stride * own);
        }
        self.values[row * stride + offset]
    }

    /// Agreement up to the rounding of the result to `T`, and of some hundreds of terms in its sum.
    #[track_caller]
    pub fn assert_matches<T: Feature>(&self, found: &Tensor<T>, context: impl std::fmt::Debug) {
        let (found, name) = (Self::of(found).unwrap(), std::any::type_name::<T>());
        let (relative, absolute) = match size_of::<T>() {
            8 => (1e-13, 1e-12),
            4 => (1e-5, 2e-4),
            _ => (if name.ends_with("bf16") { 4e-3 } else { 5e-4 }, 2e-4),
        };
        assert_eq!(found.shape, self.shape, "{context:?}");
        for (k, (&found, &expected)) in found.values.iter().zip(&self.values).enumerate() {
            let is_same = found == expected || (found.is_nan() && expected.is_nan());
            let is_close =
                expected.is_finite() && (found - expected).abs() <= relative * expected.abs() + absolute;
            assert!(is_same || is_close, "{context:?} in {name}: element {k} is {found}, not {expected}");
        }
    }
}

impl Edges {
    /// Bipartite and in no order, with repeated edges, nodes that have none, and a hub at each end.
    pub fn random(edges: usize, seed: u64) -> Self {
        let (mut random, nodes) = (Random(seed), [37, 45]);
        let mut end = |nodes: usize| (random.signed().powi(4) * (nodes - 3) as f64) as u32 + 1;
        Self { nodes, ends: nodes.map(|nodes| (0..edges).map(|_| end(nodes)).collect()) }
    }

    /// The same edges by destination, so that an id is a position.
    pub fn sorted(self) -> Self {
        let mut order = Vec::from_iter(0..self.len());
        order.sort_by_key(|&e| self.ends[1][e]);
        Self { ends: self.ends.map(|end| order.iter().map(|&e| end[e]).collect()), ..self }
    }

    pub fn len(&self) -> usize {
        self.ends[0].len()
    }

    pub fn graph(&self, device: &Device) -> Result<Graph> {
        let [sources, destinations] =
            self.ends.each_ref().map(|end| spargo::Vector::from(&end[..]).to(device));
        Graph::from_coo(self.nodes[0], self.nodes[1], &sources?, &destinations?)
    }

    pub fn rows(&self, at: At) -> usize {
        if at == At::Edge { self.len() } else { self.nodes[at as usize] }
    }

    fn row(&self, at: At, e: usize) -> usize {
        if at == At::Edge { e } else { self.ends[at as usize][e] as usize }
    }

    pub fn recipe(&self, op: Op, places: [At; 2], shapes: [&[usize]; 2]) -> Recipe {
        let mut random = Random(7);
        Recipe(op, [0, 1].map(|k| (places[k], Array::coarse(self.rows(places[k]), shapes[k], &mut random))))
    }

    pub fn gsddmm(&self, Recipe(op, operands): &Recipe) -> Array {
        let [left, right] = operands.each_ref().map(|operand| &operand.1.shape[1..]);
        let extent = |shape: &[usize], axis| shape.iter().nth_back(axis).copied().unwrap_or(1);
        let larger = |axis| if extent(left, axis) == 1 { extent(right, axis) } else { extent(left, axis) };
        let mut whole: Vec<_> = match op {
            Op::CopyLhs => left.to_vec(),
            Op::CopyRhs => right.to_vec(),
            _ => (0..left.len().max(right.len())).rev().map(larger).collect(),
        };
        let term = |e, k| {
            let operand = |side: usize| operands[side].1.get(self.row(operands[side].0, e), &whole, k);
            match op {
                Op::Add => operand(0) + operand(1),
                Op::Sub => operand(0) - operand(1),
                Op::Div => operand(0) / operand(1),
                Op::CopyLhs => operand(0),
                Op::CopyRhs => operand(1),
                _ => operand(0) * operand(1),
            }
        };
        let width = whole.iter().product::<usize>();
        let mut values: Vec<_> = (0..self.len() * width).map(|k| term(k / width, k % width)).collect();
        if let (Op::Dot, Some(last)) = (op, whole.last_mut()) {
            values = values.chunks(std::mem::replace(last, 1)).map(|terms| terms.iter().sum()).collect();
        }
        Array { shape: [&[self.len()], &whole[..]].concat(), values }
    }

    /// The reduced messages, and the winning edges.
    pub fn reduce(&self, messages: &Array, reduce: Reduce) -> (Array, Vec<i64>) {
        let (mut out, width) = (Array::new(self.nodes[1], &messages.shape[1..], || 0.0), messages.width());
        let (mut winners, mut degrees) = (vec![-1; out.values.len()], vec![0.0; self.nodes[1]]);
        self.ends[1].iter().for_each(|&v| degrees[v as usize] += 1.0);
        for (k, &message) in messages.values.iter().enumerate() {
            let (e, v) = (k / width, self.ends[1][k / width] as usize);
            let (best, winner) =
                (&mut out.values[v * width + k % width], &mut winners[v * width + k % width]);
            let is_better = if reduce == Reduce::Max { message > *best } else { message < *best };
            match reduce {
                Reduce::Sum => *best += message,
                Reduce::Mean => *best += message / degrees[v],
                _ if *winner < 0 || is_better || (message.is_nan() && !best.is_nan()) => {
                    (*best, *winner) = (message, e as i64)
                }
                _ => {}
            }
        }
        (out, winners)
    }

    pub fn softmax(&self, scores: &Array) -> Array {
        let width = scores.width();
        let at_node =
            |array: &Array, k: usize| array.values[self.ends[1][k / width] as usize * width + k % width];
        let (top, mut weights) = (self.reduce(scores, Reduce::Max).0, scores.clone());
        weights
            .values
            .iter_mut()
            .enumerate()
            .for_each(|(k, score)| *score = (*score - at_node(&top, k)).exp());
        let totals = self.reduce(&weights, Reduce::Sum).0;
        weights.values.iter_mut().enumerate().for_each(|(k, weight)| *weight /= at_node(&totals, k));
        weights
    }
}

impl Recipe {
    /// Runs `work` with this message on a device.
    pub fn with<T: Feature, R>(
        &self,
        device: &Device,
        work: impl FnOnce(&Message<T>) -> Result<R>,
    ) -> Result<R> {
        let tensors = [self.1[0].1.upload(device)?, self.1[1].1.upload(device)?];
        let [lhs, rhs] = [0, 1].map(|k| match self.1[k].0 {
            At::Source => Operand::Source(&tensors[k]),
            At::Destination => Operand::Destination(&tensors[k]),
            At::Edge => Operand::Edge(&tensors[k]),
        });
        work(&Message::new(self.0, lhs, rhs)?)
    }

    pub fn describe(&self) -> String {
        format!("{} of {:?}", self.0, self.1.each_ref().map(|(at, array)| (at, &array.shape)))
    }

    /// Compares SpMM with the definition, winners included.
    pub fn check_reduced<T: Feature>(&self, edges: &Edges, graph: &Graph, reduce: Reduce) -> Result<()> {
        let ((expected, winners), device) = (edges.reduce(&edges.gsddmm(self), reduce), graph.device());
        let (mut out, context) = (poisoned::<T>(&expected.shape, device)?, (reduce, self.describe()));
        let [mut nodes, mut ids] = [(); 2].map(|()| Tensor::<i32>::zeros(&expected.shape, device).unwrap());
        self.with(device, |message| match reduce.has_winners() {
            true => {
                graph.gspmm_with_winners_into(message, reduce, &mut out, Some(&mut nodes), Some(&mut ids))
            }
            false => graph.gspmm_into(message, reduce, &mut out),
        })?;
        expected.assert_matches(&out, &context);
        if reduce.has_winners() {
            let source = |&e: &i64| if e < 0 { -1 } else { edges.ends[0][e as usize] as i32 };
            assert!(
                ids.values().to_vec()?.into_iter().map(i64::from).eq(winners.iter().copied()),
                "{context:?}"
            );
            assert!(nodes.values().to_vec()?.into_iter().eq(winners.iter().map(source)), "{context:?}");
        }
        Ok(())
    }
}

/// An output that shows what was not written.
pub fn poisoned<T: Feature>(shape: &[usize], device: &Device) -> Result<Tensor<'static, T>> {
    Array::new(shape[0], &shape[1..], || f64::NAN).upload(device)
}

pub fn check_gspmm<T: Feature>(
    edges: &Edges,
    graph: &Graph,
    op: Op,
    reduce: Reduce,
    shapes: [&[usize]; 2],
) -> Result<()> {
    edges.recipe(op, [At::Source, At::Edge], shapes).check_reduced::<T>(edges, graph, reduce)
}

pub fn check_softmax<T: Feature>(edges: &Edges, graph: &Graph, features: &[usize]) -> Result<()> {
    let scores = Array::coarse(edges.len(), features, &mut Random(3));
    let mut out = poisoned::<T>(&scores.shape, graph.device())?;
    graph.edge_softmax_into(&scores.upload(graph.device())?, &mut out)?;
    edges.softmax(&scores).assert_matches(&out, features);
    Ok(())
}
