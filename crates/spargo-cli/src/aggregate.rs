//! `spargo aggregate`.

use std::{path::Path, time::Instant};

use serde_json::json;
use spargo::{
    Device, Error, Feature, Result, Tensor, Vector, Work, bf16, f16,
    graph::{Message, Op, Operand},
    internal::counted,
    io::{self, TensorFile},
};

use crate::{
    arguments::{Aggregate, FeatureType},
    console::Console,
    devices,
    edges::Edges,
    files::{Inputs, Written},
    report::{Report, count, count_of},
    timing::{self, Times, timed},
};

/// The operands that the operator uses, each with its origin in words.
type Operands = [Option<(String, Tensor<'static, f64>)>; 2];

pub fn run(arguments: &Aggregate, report: &mut Report, console: &Console) -> Result<()> {
    check(arguments)?;
    let inputs = [Some(&*arguments.graph), arguments.features.as_deref(), arguments.edge_features.as_deref()];
    let inputs = Inputs::new(&inputs, &outputs(arguments), &arguments.tables, console)?
        .symmetric(&arguments.graph, arguments.triangle.symmetric)?;
    let (device, started) = (arguments.computing.device()?, Instant::now());
    let mut read = |path: &Path| {
        inputs
            .read(path, |reader, path| reader.features(path))
            .inspect(|file| report.notes_on(path, &file.notes))
    };
    let at_nodes = arguments.features.as_deref().map(&mut read).transpose()?;
    let at_edges = arguments.edge_features.as_deref().map(&mut read).transpose()?;
    let rows = at_nodes.as_ref().and_then(|file| file.tensor.shape().first().copied());
    let mut edges = Edges::open(arguments, rows, &inputs, report).inspect_err(|_| {
        if let (Some(rows), Some(path), None) = (rows, &arguments.features, arguments.nodes) {
            report.note(format!("{} has features for {rows} nodes", path.display()));
        }
    })?;

    let op = arguments.op.unwrap_or(
        match (at_nodes.is_some(), at_edges.is_some() || edges.list.weights.is_some()) {
            (true, true) => Op::Mul,
            (false, true) => Op::CopyRhs,
            (_, false) => Op::CopyLhs,
        },
    );
    let files = [at_nodes.filter(|_| op != Op::CopyRhs), at_edges.filter(|_| op != Op::CopyLhs)];
    let precision = arguments.precision.unwrap_or(match files.iter().flatten().map(|file| file.bits).max() {
        Some(16) if files[1].is_some() || op == Op::CopyLhs => FeatureType::F16,
        Some(16 | 32) => FeatureType::F32,
        _ => FeatureType::F64,
    });
    let operands = operands(arguments, op, files, &mut edges, report)?;
    let (name, aggregate): (_, fn(Job, &mut Report) -> _) = match precision {
        FeatureType::F64 => ("float64", aggregate::<f64>),
        FeatureType::F32 => ("float32", aggregate::<f32>),
        FeatureType::F16 => ("float16", aggregate::<f16>),
        FeatureType::Bf16 => ("bfloat16", aggregate::<bf16>),
    };

    let (sources, destinations, total) =
        (edges.list.num_sources, edges.list.num_destinations, edges.list.sources.len());
    report.fields(json!({ "sources": sources, "destinations": destinations, "edges": total }));
    report.fields(json!({ "op": op.to_string(), "reduce": arguments.reduce.to_string(), "type": name }));
    let from = if sources == destinations {
        "among".into()
    } else {
        format!("from {} to", count_of(sources, "node"))
    };
    report
        .line("graph", format_args!("{} {from} {}", count_of(total, "edge"), count_of(destinations, "node")));
    report.line("messages", format_args!("{op}, reduced by {}, in {name}", arguments.reduce));
    aggregate(Job { arguments, op, edges, operands, device, started }, report)
}

fn outputs(arguments: &Aggregate) -> [(&'static str, Option<&Path>); 3] {
    [
        ("the result", Some(&arguments.output)),
        ("the winning nodes", arguments.arg_node.as_deref()),
        ("the winning edges", arguments.arg_edge.as_deref()),
    ]
}

fn check_outputs(arguments: &Aggregate, shape: &[usize]) -> Result<()> {
    outputs(arguments)
        .iter()
        .filter_map(|output| output.1)
        .try_for_each(|path| io::check_output(path, io::Output::Tensor(shape)))
}

fn check(arguments: &Aggregate) -> Result<()> {
    let Aggregate { reduce, arg_node, arg_edge, .. } = arguments;
    if (arg_node.is_some() || arg_edge.is_some()) && !reduce.has_winners() {
        return Err(Error::Invalid(format!(
            "--arg-node and --arg-edge need --reduce max or min, not {reduce}"
        )));
    }
    check_outputs(arguments, &[])
}

/// The files that the operator uses, or what stands in for them.
fn operands(
    arguments: &Aggregate,
    op: Op,
    [at_nodes, at_edges]: [Option<TensorFile>; 2],
    edges: &mut Edges,
    report: &mut Report,
) -> Result<Operands> {
    let (nodes, graph) = (edges.list.num_sources, arguments.graph.display());
    let mut fitting =
        |file: Option<TensorFile>, path: Option<&Path>, rows: usize, what: &str| match (file, path) {
            (Some(file), Some(path)) if file.tensor.shape().first() != Some(&rows) => {
                Err(Error::Invalid(format!(
                    "{} has {}, but needs one for each of the {rows} {what} of {graph}",
                    path.display(),
                    counted(file.tensor.shape().first().copied().unwrap_or(0), "row")
                )))
            }
            (Some(file), Some(path)) => Ok(Some((path.display().to_string(), file.tensor))),
            (_, unused) => {
                unused.inspect(|path| report.note(format!("{op} does not use {}", path.display())));
                Ok(None)
            }
        };
    let mut lhs = fitting(at_nodes, arguments.features.as_deref(), nodes, "source nodes")?;
    let rhs = fitting(at_edges, arguments.edge_features.as_deref(), edges.listed, "edges")?;
    if lhs.is_none() && op != Op::CopyRhs {
        report.note("no features were given, so each node has the feature 1");
        let mut ones = Vector::zeros(nodes, &Device::cpu())?;
        ones.as_mut_slice()?.fill(1.0);
        lhs = Some((String::new(), Tensor::new(&[nodes], ones)?));
    }
    let mut rhs =
        rhs.map(|(origin, tensor)| edges.spread(tensor).map(|tensor| (origin, tensor))).transpose()?;
    match (&rhs, edges.list.weights.take()) {
        _ if op == Op::CopyLhs => {}
        (None, Some(weights)) => rhs = Some((graph.to_string(), Tensor::new(&[weights.len()], weights)?)),
        (None, None) => {
            return Err(Error::Invalid(format!("{op} needs --edge-features, since {graph} has no weights")));
        }
        (Some(_), Some(_)) => {
            report.note(format!("the edge features take the place of the weights in {graph}"))
        }
        (Some(_), None) => {}
    }
    Ok([lhs, rhs])
}

struct Job<'a> {
    arguments: &'a Aggregate,
    op: Op,
    edges: Edges,
    operands: Operands,
    device: Option<Device>,
    started: Instant,
}

fn message<'a, T: Feature>(op: Op, [lhs, rhs]: &'a [Option<Tensor<T>>; 2]) -> Result<Message<'a, T>> {
    Message::new(op, lhs.as_ref().map(Operand::Source), rhs.as_ref().map(Operand::Edge))
}

fn aggregate<T: Feature>(job: Job, report: &mut Report) -> Result<()> {
    let Job { arguments, op, edges, operands, device, started } = job;
    let [lhs, rhs] = operands.map(|operand| {
        let (origin, tensor) = operand?;
        Some(tensor.cast::<T>().map_err(|error| match error {
            Error::OutOfMemory { .. } => error,
            _ => Error::Invalid(format!("{origin}: {error}")),
        }))
    });
    let operands = [lhs.transpose()?, rhs.transpose()?];
    let shape = [&[edges.list.num_destinations], message(op, &operands)?.shape()].concat();
    check_outputs(arguments, &shape)?;
    report.time("read", started.elapsed());
    report.field("shape", &shape[..]);

    let size = Work::sparse_product(edges.list.sources.len(), shape[1..].iter().product());
    let (out, [nodes, ids]) = devices::work_on(device, size, report, |device, report| {
        let (ends, uploaded) = timing::upload(device, report, || {
            let upload = |k: usize| operands[k].as_ref().map(|operand| operand.to(device)).transpose();
            Ok((
                edges.upload(device)?,
                device.cuda_ordinal().map(|_| Ok([upload(0)?, upload(1)?])).transpose()?,
            ))
        })?;
        let (graph, planning) = timed(device, || edges.plan(&ends))?;
        report.time("analyze", planning);

        let (message, reduce) = (message(op, uploaded.as_ref().unwrap_or(&operands))?, arguments.reduce);
        let wanted =
            |path: &Option<_>| path.as_ref().map(|_| Tensor::<u32>::zeros(&shape, device)).transpose();
        let (mut nodes, mut ids) = (wanted(&arguments.arg_node)?, wanted(&arguments.arg_edge)?);
        let (mut out, mut times) = (Tensor::zeros(&shape, device)?, Times::default());
        while times.len() <= arguments.computing.repeat {
            times.run(device, || match reduce.has_winners() {
                true => {
                    graph.gspmm_with_winners_into(&message, reduce, &mut out, nodes.as_mut(), ids.as_mut())
                }
                false => graph.gspmm_into(&message, reduce, &mut out),
            })?;
        }
        report.time("compute", times.typical());
        devices::report_memory(device, report)?;
        let download = |tensor: Tensor<u32>| tensor.into_values().into_vec();
        Ok((
            if device.cuda_ordinal().is_some() { out.to(&Device::cpu())? } else { out },
            [nodes.map(download).transpose()?, ids.map(download).transpose()?],
        ))
    })?;

    note_special_values(&out, report)?;
    let mut written = Written::default();
    written.add(Some(&arguments.output), |path| io::write_tensor(path, &out))?;
    let mut write = |winners: Option<Vec<u32>>, path: Option<&Path>, name: &dyn Fn(u32) -> u32| {
        let named = winners.into_iter().flatten().map(|it| if it == u32::MAX { -1 } else { name(it).into() });
        written.add(path, |path| io::write_indices(path, &Tensor::new(&shape, Vec::from_iter(named))?))
    };
    write(nodes, arguments.arg_node.as_deref(), &|node| node)?;
    write(ids, arguments.arg_edge.as_deref(), &|edge| edges.id_in_file(edge))?;
    written.commit(report)
}

/// They are kept, but not in silence.
fn note_special_values<T: Feature>(out: &Tensor<T>, report: &mut Report) -> Result<()> {
    let wide = out.cast::<f64>()?;
    let values = wide.values().as_slice()?;
    let mut special = (0..values.len()).filter(|&k| !values[k].is_finite());
    if let Some(first) = special.next() {
        let (total, node) = (count(1 + special.count()), first / (values.len() / out.shape()[0]));
        report.note(format!("the result has NaNs or infinities: {total}, the first at node {node}"));
    }
    Ok(())
}
