//! Message passing, beside cuSPARSE or MKL. Every result is checked against sums in f64, on a sample of its rows.

use std::ops::Range;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use spargo::{
    Device, Feature, Tensor, Vector, bf16, gallery,
    graph::{
        Graph, Message, Op,
        Operand::{Destination, Edge, Source},
        Reduce,
    },
};

use crate::{
    Setting,
    cases::{fill, scattered},
    cusparse, python,
    record::{Record, check_agreement, copy_bandwidth, kernel_ms, median, wall_ms},
};

const HEADS: usize = 8;

/// Features repeat after this many, which is prime, so that no two rows are alike.
const PERIOD: usize = 4_194_301;

/// Element `k` of the features at the nodes, and of the weights.
fn value(k: usize) -> f64 {
    f64::from(scattered(k % PERIOD) as f32)
}

/// A graph as the peers take it.
pub struct Rows {
    pub offsets: Vec<u32>,
    pub sources: Vec<u32>,
}

struct Case<'a> {
    setting: &'a Setting,
    rows: Rows,
    /// The longest row, and some others.
    sample: Vec<usize>,
    graph: Graph,
    /// The same edges in a random order, and the id of each in `graph`.
    shuffled: (Graph, Vec<u32>),
    peer: Option<cusparse::graph::Peer>,
    bandwidth: Option<f64>,
    block: Tensor<'static, f64>,
}

pub fn compare(case: &str, setting: &Setting) -> Result<()> {
    let (name, widths) = match case.split_once(':') {
        Some((name, width)) => (name, vec![width.parse()?]),
        None => (case, vec![16, 64, 128, 256]),
    };
    setting.for_each_thread_count(|| {
        let case = Case::plan(name, setting)?;
        widths.iter().try_for_each(|&width| case.measure(&format!("{name}:{width}"), width))
    })
}

impl<'a> Case<'a> {
    /// Times the planning too.
    fn plan(name: &str, setting: &'a Setting) -> Result<Self> {
        let (host, device) = (gallery::graph(name)?, &setting.device);
        let (nodes, (sources, destinations)) = (host.num_sources(), host.edges()?);
        let ends = [sources.into_vec()?, destinations.into_vec()?];
        let mut keys: Vec<_> =
            (0..ends[0].len()).into_par_iter().map(|e| ((scattered(e) * 4e9) as u32, e as u32)).collect();
        keys.par_sort_unstable();
        let order: Vec<_> = keys.into_par_iter().map(|key| key.1).collect();
        let mixed = ends.each_ref().map(|end| order.par_iter().map(|&e| end[e as usize]).collect());

        let plan = |phase, ends: &[Vec<u32>; 2]| {
            let [sources, destinations] =
                [Vector::from(&ends[0][..]).to(device)?, Vector::from(&ends[1][..]).to(device)?];
            let plan = || Graph::from_coo(nodes, nodes, &sources, &destinations);
            Record::new(name, phase, median(|| wall_ms(device, || Ok(plan().map(drop)?)))?, device)
                .print()?;
            anyhow::Ok(plan()?)
        };
        let (shuffled, graph) = (plan("plan-shuffled", &mixed)?, plan("plan-sorted", &ends)?);
        let [sources, destinations] = ends;
        let offsets: Vec<_> =
            (0..=nodes as u32).map(|v| destinations.partition_point(|&it| it < v) as u32).collect();
        let longest = (0..nodes).max_by_key(|&v| offsets[v + 1] - offsets[v]);
        let rows = Rows { offsets, sources };
        Ok(Self {
            setting,
            sample: (0..32).map(|k| (scattered(k) * nodes as f64) as usize).chain(longest).collect(),
            graph,
            shuffled: (shuffled, order),
            peer: device.cuda_ordinal().map(|_| cusparse::graph::Peer::new(&rows, device)).transpose()?,
            rows,
            bandwidth: copy_bandwidth(device)?,
            block: Tensor::new(&[PERIOD], Vec::from_iter((0..PERIOD).map(value)))?,
        })
    }

    fn features<T: Feature>(&self, shape: &[usize]) -> Result<Tensor<'static, T>> {
        let mut features = Tensor::zeros(shape, self.graph.device())?;
        fill(&mut features.values_mut(), self.block.cast()?.values()).map(|()| features)
    }

    fn edges(&self, v: usize) -> Range<usize> {
        self.rows.offsets[v] as usize..self.rows.offsets[v + 1] as usize
    }

    /// Checks the elements `part(v)` of each sampled node against `expected(v, k)`.
    fn check<T: Feature>(
        &self,
        what: &str,
        found: &Vector<T>,
        part: impl Fn(usize) -> Range<usize>,
        expected: impl Fn(usize, usize) -> f64,
    ) -> Result<()> {
        self.sample.iter().filter(|&&v| !self.edges(v).is_empty()).try_for_each(|&v| {
            let found = Tensor::new(&[part(v).len()], found.slice(part(v))?.to_vec()?)?.cast::<f64>()?;
            let expected = Vec::from_iter((0..part(v).len()).map(|k| expected(v, k)));
            check_agreement(
                what,
                found.values().as_slice()?,
                &expected,
                if size_of::<T>() == 2 { 1e-2 } else { 1e-5 },
            )
        })
    }

    fn measure(&self, name: &str, width: usize) -> Result<()> {
        let (graph, device): (_, &Device) = (&self.graph, self.graph.device());
        let (nodes, edges) = (graph.num_sources(), graph.num_edges());
        let record = |phase, ms| Record::new(name, phase, ms, device);
        let row = |v: usize| v * width..(v + 1) * width;
        let at_source = |e: usize, k: usize| value(self.rows.sources[e] as usize * width + k);
        let sum = |v, k| self.edges(v).map(|e| at_source(e, k) * value(e)).sum::<f64>();
        // The weighted sum's time, with that of a copy of so many more bytes.
        let with_bytes = |ms: f64, bytes: usize| self.bandwidth.map(|rate| ms + bytes as f64 / rate);

        let (x, w) = (self.features::<f32>(&[nodes, width])?, self.features::<f32>(&[edges])?);
        let (weighted, mut out) =
            (Message::new(Op::Mul, Source(&x), Edge(&w))?, Tensor::zeros(x.shape(), device)?);
        let beside_peer = |phase, x: &Tensor<f32>, out: &mut Tensor<f32>| {
            let message = Message::new(Op::Mul, Source(x), Edge(&w))?;
            let ms = kernel_ms(device, || Ok(graph.gspmm_into(&message, Reduce::Sum, out)?))?;
            self.check("the sum", out.values(), row, sum)?;
            let peer = match (&self.peer, &self.setting.python) {
                (Some(peer), _) => Some(("cuSPARSE", peer.spmm(x, &w)?)),
                (_, Some(python)) => Some(("MKL", python::spmm(python, &self.rows, x, &w)?)),
                _ => None,
            };
            peer.iter().try_for_each(|(name, (_, out))| self.check(name, out, row, sum))?;
            let (peer, peer_ms) = peer.map_or(("", None), |(name, (ms, _))| (name, Some(ms)));
            record(phase, ms).beside(peer, peer_ms).print().map(|()| (ms, peer, peer_ms))
        };
        let (ms, peer, peer_ms) = beside_peer("sum", &x, &mut out)?;
        if device.cuda_ordinal().is_none() {
            // A large array of NumPy's, or a `Vec`, starts 16 bytes into a cache line.
            let [x, mut out] = [x.values().to(device)?, x.values().to(device)?]
                .map(|values| Tensor::new(x.shape(), values).expect("the shape is the same"));
            beside_peer("unaligned", &x, &mut out)?;
        }

        let mut winners = Tensor::<i32>::zeros(x.shape(), device)?;
        let max = kernel_ms(device, || {
            Ok(graph.gspmm_with_winners_into(&weighted, Reduce::Max, &mut out, None, Some(&mut winners))?)
        })?;
        let largest = |v, k| self.edges(v).map(|e| at_source(e, k) * value(e)).fold(0.0, f64::max);
        self.check("the maximum", out.values(), row, largest)?;
        for &v in &self.sample {
            let mut named =
                winners.values().slice(row(v))?.to_vec()?.into_iter().map(|e| e as usize).zip(0..);
            let wins = |(e, k)| {
                self.edges(v).contains(&e) && (at_source(e, k) * value(e)) as f32 == largest(v, k) as f32
            };
            ensure!(self.edges(v).is_empty() || named.all(wins), "a winner at node {v} is wrong");
        }
        record("max", max).beside("sum and bytes", with_bytes(ms, 4 * nodes * width)).print()?;

        if width.is_multiple_of(HEADS) {
            let (shape, depth) = ([nodes, HEADS, width / HEADS], width / HEADS);
            let (x, w) = (Tensor::new(&shape, x.values().view())?, self.features(&[edges, HEADS, 1])?);
            let (message, mut out) =
                (Message::new(Op::Mul, Source(&x), Edge(&w))?, Tensor::new(&shape, out.values_mut())?);
            let heads = kernel_ms(device, || Ok(graph.gspmm_into(&message, Reduce::Sum, &mut out)?))?;
            let sum = |v, k| self.edges(v).map(|e| at_source(e, k) * value(e * HEADS + k / depth)).sum();
            self.check("the heads", out.values(), row, sum)?;
            record("heads", heads)
                .beside("sum and bytes", with_bytes(ms, 4 * (HEADS - 1) * edges))
                .print()?;
        }

        let [x16, w16, mut out16] =
            [self.features::<bf16>(x.shape())?, self.features(&[edges])?, self.features(x.shape())?];
        let message = Message::new(Op::Mul, Source(&x16), Edge(&w16))?;
        let half = kernel_ms(device, || Ok(graph.gspmm_into(&message, Reduce::Sum, &mut out16)?))?;
        self.check("the sum in bf16", out16.values(), row, sum)?;
        record("bf16", half).beside("f32", Some(ms)).print()?;

        let (shuffled, order) = &self.shuffled;
        let moved: Vec<_> = order.par_iter().map(|&e| value(e as usize) as f32).collect();
        let moved = Tensor::new(&[edges], moved)?.to(device)?;
        let message = Message::new(Op::Mul, Source(&x), Edge(&moved))?;
        let by_id = kernel_ms(device, || Ok(shuffled.gspmm_into(&message, Reduce::Sum, &mut out)?))?;
        self.check("the shuffled sum", out.values(), row, sum)?;
        record("shuffled", by_id).beside(peer, peer_ms).print()?;

        let (message, mut dots) =
            (Message::new(Op::Dot, Source(&x), Destination(&x))?, Tensor::zeros(&[edges, 1], device)?);
        let dot =
            |v, i| (0..width).map(|k| at_source(self.edges(v).start + i, k) * value(v * width + k)).sum();
        let sddmm = kernel_ms(device, || Ok(graph.gsddmm_into(&message, &mut dots)?))?;
        self.check("the dot products", dots.values(), |v| self.edges(v), dot)?;
        let mut dots = Tensor::zeros(&[edges], device)?;
        let peer_ms = self.peer.as_ref().map(|peer| peer.sddmm(&x, &mut dots)).transpose()?;
        peer_ms
            .map(|_| self.check("cuSPARSE's dot products", dots.values(), |v| self.edges(v), dot))
            .transpose()?;
        record("sddmm", sddmm).beside("cuSPARSE", peer_ms).print()
    }
}
