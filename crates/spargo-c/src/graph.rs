//! Message passing.

use std::ffi::{c_char, c_void};

use spargo::{
    Device, MAX_DIMENSION, MAX_ENTRIES, Result, Tensor, Vector,
    graph::{Graph, Message, Op, Operand, Reduce},
};

use crate::{
    arguments::{self, device_or_that_of, size, text},
    context::{Arrays, Context},
    handle::{self, Handle},
    status::{guard, require, spargo_status},
    types::{spargo_index_type, spargo_value_type, with_type},
};

/// Directed edges from one set of nodes to another, which may be the same. Repeated edges and self loops are allowed.
#[derive(Clone)]
pub struct spargo_graph {
    context: Context,
    graph: Graph,
}

impl Handle for spargo_graph {
    const NAME: &'static str = "spargo_graph";
}

/// Where the caller's indices are needed: on the graph's device, or on the host if they must first be counted from 0.
fn reader_of_indices(context: &Context) -> Device {
    if context.index_base == 0 { context.device.clone() } else { Device::cpu() }
}

/// Makes the graph that `build` reads, for these numbers of sources and destinations.
unsafe fn built(
    (num_sources, num_destinations): (i64, i64),
    index_base: i64,
    sources: *const c_void,
    device: *const c_char,
    build: impl FnOnce(&Context, &Arrays, (usize, usize)) -> Result<Graph>,
) -> Result<spargo_graph> {
    let nodes = (size(num_sources, "num_sources")?, size(num_destinations, "num_destinations")?);
    let most = nodes.0.max(nodes.1);
    require!(most <= MAX_DIMENSION, "{most} nodes are past the limit of {MAX_DIMENSION}");
    let context = Context::new(
        device_or_that_of(text(device, "device")?, sources)?,
        arguments::index_base(index_base)?,
    );
    let graph = context.run(|arrays| build(&context, arrays, nodes))?;
    Ok(spargo_graph { context, graph })
}

/// Makes the graph whose edge e goes from sources[e] to destinations[e]. Nodes count from `index_base`: 0 or 1.
/// `device` is where the graph is kept and its work runs: "cpu", "cuda", "cuda:N", or NULL for the device that has
/// `sources`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_graph_from_edges(
    graph: *mut *mut spargo_graph,
    index_type: spargo_index_type,
    num_sources: i64,
    num_destinations: i64,
    num_edges: i64,
    index_base: i64,
    sources: *const c_void,
    destinations: *const c_void,
    device: *const c_char,
) -> spargo_status {
    handle::create(graph, "graph", || {
        let edges = size(num_edges, "num_edges")?;
        require!(edges <= MAX_ENTRIES, "{edges} edges are past the limit of {MAX_ENTRIES}");
        built((num_sources, num_destinations), index_base, sources, device, |context, arrays, (from, to)| {
            with_type!(index_type, I: Index => {
                let given = |indices, name| arrays.input_on::<I>(&reader_of_indices(context), indices, edges, name);
                let (sources, destinations) = (given(sources, "sources")?, given(destinations, "destinations")?);
                if context.index_base == 0 {
                    return Graph::from_coo(from, to, &sources, &destinations);
                }
                let shifted = |indices, bound, name| Vector::from(arrays.counted_from_zero(indices, bound, name)?).to(&context.device);
                Graph::from_coo(from, to, &shifted(&sources, from, "sources")?, &shifted(&destinations, to, "destinations")?)
            })
        })
    })
}

/// Makes a graph from compressed rows (CSR), with a row for each destination. `offsets` has num_destinations + 1
/// indices, and `sources` has one for each edge. The rest is as for spargo_graph_from_edges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_graph_from_rows(
    graph: *mut *mut spargo_graph,
    index_type: spargo_index_type,
    num_sources: i64,
    num_destinations: i64,
    index_base: i64,
    offsets: *const c_void,
    sources: *const c_void,
    device: *const c_char,
) -> spargo_status {
    handle::create(graph, "graph", || {
        built((num_sources, num_destinations), index_base, sources, device, |context, arrays, (from, to)| {
            with_type!(index_type, I: Index => {
                let (offsets, edges) = arrays.offsets::<I>(offsets, to)?;
                let sources = arrays.input_on::<I>(&reader_of_indices(context), sources, edges, "sources")?;
                if context.index_base == 0 {
                    return Graph::from_csr(from, &offsets.to(&context.device)?, &sources, None);
                }
                let shifted = |indices, bound, name| Vector::from(arrays.counted_from_zero(indices, bound, name)?).to(&context.device);
                Graph::from_csr(from, &shifted(&offsets, edges + 1, "offsets")?, &shifted(&sources, from, "sources")?, None)
            })
        })
    })
}

/// Generalised SpMM: row v of `out` is the reduction of op(lhs[u], rhs[e]) over the edges e from any u to v, or 0 if
/// there are none. `op` is add, sub, mul, div, copy_lhs or copy_rhs, and `reduce` is sum, mean, max or min. With "mul"
/// and "sum", and one weight for each edge, this is a sparse matrix times a dense one.
///
/// `lhs` has `lhs_width` consecutive features for each source, and `rhs` has `rhs_width` for each edge, in the order in
/// which the edges were given. An operand that `op` does not use may be NULL. `out` has the larger width for each
/// destination. The smaller width must divide the larger, and each of its features then serves so many consecutive
/// ones, as an attention head's weight does. The type is SPARGO_F32, SPARGO_F64, SPARGO_F16 or SPARGO_BF16. A NaN
/// passes into the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_gspmm(
    graph: *const spargo_graph,
    value_type: spargo_value_type,
    op: *const c_char,
    reduce: *const c_char,
    lhs_width: i64,
    lhs: *const c_void,
    rhs_width: i64,
    rhs: *const c_void,
    out: *mut c_void,
) -> spargo_status {
    guard(|| {
        let spargo_graph { context, graph } = handle::with(graph, "graph", |it| Ok(it.clone()))?;
        let (op, reduce): (Op, Reduce) = (text(op, "op")?.parse()?, text(reduce, "reduce")?.parse()?);
        let lhs_width = (op != Op::CopyRhs).then(|| size(lhs_width, "lhs_width")).transpose()?;
        let rhs_width = (op != Op::CopyLhs).then(|| size(rhs_width, "rhs_width")).transpose()?;
        let widths = || lhs_width.into_iter().chain(rhs_width);
        let (heads, width) = (widths().min().unwrap_or_default(), widths().max().unwrap_or_default());
        require!(heads > 0, "an operand that {op} uses must have a width of at least 1");
        require!(
            width.is_multiple_of(heads),
            "the widths are {heads} and {width}, but the smaller must divide the larger"
        );

        context.queue(|arrays| {
            with_type!(value_type, T: Feature => {
                let (device, destinations) = (&context.device, graph.num_destinations());
                let out = arrays.output::<T>(out, destinations.saturating_mul(width), "out")?;
                let operand = |start, rows: usize, width: usize, name| {
                    let features = out.apart_from(arrays.input_on(device, start, rows.saturating_mul(width), name)?)?;
                    Tensor::new(&[rows, heads, width / heads], features)
                };
                let lhs = lhs_width.map(|width| operand(lhs, graph.num_sources(), width, "lhs")).transpose()?;
                let rhs = rhs_width.map(|width| operand(rhs, graph.num_edges(), width, "rhs")).transpose()?;
                let message = Message::new(op, lhs.as_ref().map(Operand::Source), rhs.as_ref().map(Operand::Edge))?;
                out.compute_on(device, |out| {
                    graph.gspmm_into(&message, reduce, &mut Tensor::new(&[destinations, heads, width / heads], out.view_mut())?)
                })
            })
        })
    })
}

/// Frees a graph.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_graph_destroy(graph: *mut spargo_graph) -> spargo_status {
    handle::destroy(graph, "graph")
}
