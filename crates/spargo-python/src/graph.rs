//! Message passing. A result is written into `out` if the caller has allocated that, and is otherwise returned.

use pyo3::prelude::*;
use spargo::{
    Device, Error, Feature, Layout, Result, Tensor, Vector, gallery,
    graph::{self, Message, Operand},
};

use crate::{
    array::{Array, Place},
    call,
    dtype::{DType, Typed, typed_as},
    errors::Outcome,
};

#[pyclass(frozen, module = "spargo._native")]
pub struct Graph(graph::Graph);

/// An operator, where its operands are read as two of DGL's letters `u`, `e` and `v`, and the operands.
struct Operands<'a> {
    op: &'a str,
    targets: &'a str,
    arrays: [Option<&'a Array>; 2],
}

impl Operands<'_> {
    fn first(&self) -> Result<&Array> {
        self.arrays[0]
            .or(self.arrays[1])
            .ok_or_else(|| Error::Invalid(format!("{} needs an operand", self.op)))
    }

    fn with_message<T: Feature + Typed, R>(
        &self,
        device: &Device,
        work: impl FnOnce(&Message<T>) -> Result<R>,
    ) -> Result<R> {
        let [lhs, rhs] = self.arrays.map(|array| array.map(|array| features::<T>(array, device)).transpose());
        let tensors = [lhs?, rhs?];
        let [lhs, rhs] = [0, 1].map(|side| {
            tensors[side].as_ref().map(match self.targets.as_bytes()[side] {
                b'u' => Operand::Source,
                b'e' => Operand::Edge,
                _ => Operand::Destination,
            })
        });
        work(&Message::new(self.op.parse()?, lhs, rhs)?)
    }
}

/// Features on the host follow the graph to a GPU. Those on a GPU stay, so that no training loop copies them unnoticed.
fn features<'a, T: Typed>(array: &'a Array, device: &Device) -> Result<Tensor<'a, T>> {
    array.tensor_on(if array.place.device.cuda_ordinal().is_none() { device } else { &array.place.device })
}

fn result<T: Typed>(tensor: Tensor<'static, T>, like: &Array) -> Result<Option<Array>> {
    let shape = tensor.shape().to_vec();
    Array::of(tensor.into_values(), &shape, Layout::RowMajor, &like.place).map(Some)
}

#[pymethods]
impl Graph {
    #[staticmethod]
    fn from_coo(
        py: Python,
        num_src: usize,
        num_dst: usize,
        src: &Array,
        dst: &Array,
        device: &str,
    ) -> Outcome<Self> {
        let device = call::open(py, device)?;
        call::brief(py, &device, &[&src.place, &dst.place], || {
            typed_as!(src.dtype, I: Index => {
                graph::Graph::from_coo::<I>(num_src, num_dst, &src.vector_on(&device, "src")?, &dst.vector_on(&device, "dst")?).map(Self)
            })
        })
    }

    #[staticmethod]
    fn from_csr(
        py: Python,
        num_src: usize,
        offsets: &Array,
        sources: &Array,
        ids: Option<&Array>,
        device: &str,
    ) -> Outcome<Self> {
        let device = call::open(py, device)?;
        call::brief(py, &device, &[&offsets.place, &sources.place, &ids.unwrap_or(sources).place], || {
            typed_as!(sources.dtype, I: Index => {
                let (offsets, sources) = (offsets.vector_on(&device, "offsets")?, sources.vector_on(&device, "sources")?);
                let ids = ids.map(|ids| ids.vector_on(&device, "edge_ids")).transpose()?;
                graph::Graph::from_csr::<I>(num_src, &offsets, &sources, ids.as_ref()).map(Self)
            })
        })
    }

    #[staticmethod]
    fn from_gallery(py: Python, name: &str) -> Outcome<Self> {
        call::brief(py, &Device::cpu(), &[], || gallery::graph(name).map(Self))
    }

    /// The sources, the destinations and the edges.
    #[getter]
    fn sizes(&self) -> (usize, usize, usize) {
        (self.0.num_sources(), self.0.num_destinations(), self.0.num_edges())
    }

    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    #[getter]
    fn gpu(&self) -> Option<usize> {
        self.0.device().cuda_ordinal()
    }

    fn to(&self, py: Python, device: &str) -> Outcome<Self> {
        let device = call::open(py, device)?;
        call::brief(py, &device, &[], || self.0.to(&device).map(Self))
    }

    fn reverse(&self, py: Python) -> Outcome<Self> {
        call::brief(py, self.0.device(), &[], || self.0.reverse().map(Self))
    }

    fn edges(&self, py: Python, place: &Place) -> Outcome<(Array, Array)> {
        let signed = |nodes: Vector<u32>| {
            // SAFETY: the types have one size, and every node is below 2³¹.
            let signed =
                unsafe { Vector::from_raw_parts(nodes.as_ptr().cast::<i32>(), nodes.len(), nodes.device()) };
            Array::of_vector(signed.to(&place.device)?, place)
        };
        call::brief(py, self.0.device(), &[place], || {
            self.0.edges().and_then(|(src, dst)| Ok((signed(src)?, signed(dst)?)))
        })
    }

    #[pyo3(signature = (op, reduce, lhs, rhs, out=None, winners=None))]
    fn gspmm(
        &self,
        py: Python,
        op: &str,
        reduce: &str,
        lhs: Option<&Array>,
        rhs: Option<&Array>,
        out: Option<&Array>,
        winners: Option<&Array>,
    ) -> Outcome<Option<Array>> {
        let (operands, reduce) = (Operands { op, targets: "ue", arrays: [lhs, rhs] }, reduce.parse()?);
        self.run(py, &operands, |dtype, device| {
            typed_as!(dtype, T: Feature => operands.with_message::<T, _>(device, |message| match (out, winners) {
                (None, _) => result(self.0.gspmm(message, reduce)?, operands.first()?),
                (Some(out), None) => self.0.gspmm_into(message, reduce, &mut out.output()?).map(|()| None),
                (Some(out), Some(winners)) => typed_as!(winners.dtype, I: Index => {
                    let edges = &mut winners.output::<I>()?;
                    self.0.gspmm_with_winners_into(message, reduce, &mut out.output()?, None, Some(edges)).map(|()| None)
                }),
            }))
        })
    }

    #[pyo3(signature = (op, targets, lhs, rhs, out=None))]
    fn gsddmm(
        &self,
        py: Python,
        op: &str,
        targets: &str,
        lhs: Option<&Array>,
        rhs: Option<&Array>,
        out: Option<&Array>,
    ) -> Outcome<Option<Array>> {
        let operands = Operands { op, targets, arrays: [lhs, rhs] };
        self.run(py, &operands, |dtype, device| {
            typed_as!(dtype, T: Feature => operands.with_message::<T, _>(device, |message| match out {
                None => result(self.0.gsddmm(message)?, operands.first()?),
                Some(out) => self.0.gsddmm_into(message, &mut out.output()?).map(|()| None),
            }))
        })
    }

    #[pyo3(signature = (scores, out=None))]
    fn edge_softmax(&self, py: Python, scores: &Array, out: Option<&Array>) -> Outcome<Option<Array>> {
        call::brief(py, self.0.device(), &[&scores.place], || {
            typed_as!(scores.dtype, T: Feature => {
                let values = features::<T>(scores, self.0.device())?;
                match out {
                    None => result(self.0.edge_softmax(&values)?, scores),
                    Some(out) => self.0.edge_softmax_into(&values, &mut out.output()?).map(|()| None),
                }
            })
        })
    }

    /// Writes the gradient of the operand on one side, for `gspmm`, or without a reducer for `gsddmm`.
    fn backward(
        &self,
        py: Python,
        op: &str,
        targets: &str,
        reduce: Option<&str>,
        lhs: Option<&Array>,
        rhs: Option<&Array>,
        winners: Option<&Array>,
        gradient: &Array,
        side: usize,
        out: &Array,
    ) -> Outcome<()> {
        let (operands, reduce) =
            (Operands { op, targets, arrays: [lhs, rhs] }, reduce.map(str::parse).transpose()?);
        self.run(py, &operands, |dtype, device| {
            typed_as!(dtype, T: Feature => operands.with_message::<T, _>(device, |message| {
                let (gradient, out) = (features(gradient, device)?, &mut out.output()?);
                let (lhs, rhs) = if side == 0 { (Some(out), None) } else { (None, Some(out)) };
                match (reduce, winners) {
                    (None, _) => self.0.gsddmm_backward_into(message, &gradient, lhs, rhs),
                    (Some(reduce), None) => self.0.gspmm_backward_into(message, reduce, &gradient, lhs, rhs),
                    (_, Some(winners)) => typed_as!(winners.dtype, I: Index => {
                        self.0.gspmm_backward_with_winners_into(message, &features::<I>(winners, device)?, &gradient, lhs, rhs)
                    }),
                }
            }))
        })
    }

    fn edge_softmax_backward(
        &self,
        py: Python,
        weights: &Array,
        gradient: &Array,
        out: &Array,
    ) -> Outcome<()> {
        let device = self.0.device();
        call::brief(py, device, &[&weights.place], || {
            typed_as!(weights.dtype, T: Feature => {
                self.0.edge_softmax_backward_into::<T>(&features(weights, device)?, &features(gradient, device)?, &mut out.output()?)
            })
        })
    }
}

impl Graph {
    fn run<R: Send>(
        &self,
        py: Python,
        operands: &Operands,
        work: impl FnOnce(DType, &Device) -> Result<R> + Send,
    ) -> Outcome<R> {
        let (first, device) = (operands.first()?, self.0.device());
        call::brief(py, device, &[&first.place, &operands.arrays[1].unwrap_or(first).place], || {
            work(first.dtype, device)
        })
    }
}
