//! A graph from a file or from the gallery.

use std::f64::consts::SQRT_2;

use spargo::{
    Device, Error, Result, Tensor, Vector, gallery,
    graph::{Graph, Op},
    io::EdgeList,
};

use crate::{arguments::Aggregate, files::Inputs, input, report::Report};

pub struct Edges {
    pub list: EdgeList,
    /// For an undirected graph, the id in the file of each edge of the list.
    ids: Option<Vec<u32>>,
    /// The number of edges in the file.
    pub listed: usize,
}

impl Edges {
    /// `rows` is the number of nodes that have features, if any do.
    pub fn open(
        arguments: &Aggregate,
        rows: Option<usize>,
        inputs: &Inputs,
        report: &mut Report,
    ) -> Result<Self> {
        let name = &arguments.graph;
        let mut list = match input::in_gallery(name) {
            Some(name) if gallery::is_graph(name) => generated(name, arguments)?,
            Some(name) => gallery::matrix::<f64>(name)?.to_coo()?.into(),
            None => inputs.read(name, |reader, path| reader.edges(path, arguments.nodes.or(rows)))?,
        };
        report.notes_on(name, &list.notes);
        let (rows, columns) = (list.num_destinations, list.num_sources);
        let refusal = |option: &str| {
            Err(Error::Invalid(format!("{} is {rows} × {columns}, but {option}", name.display())))
        };
        match arguments.nodes {
            Some(nodes) if (rows, columns) != (nodes, nodes) => refusal(&format!("--nodes is {nodes}")),
            _ if arguments.undirected && rows != columns => refusal("--undirected needs a square matrix"),
            _ => {
                let listed = list.sources.len();
                let ids = arguments.undirected.then(|| list.make_undirected()).transpose()?;
                Ok(Self { list, ids, listed })
            }
        }
    }

    /// From a row for each edge in the file, to one for each edge of the list.
    pub fn spread(&self, features: Tensor<'static, f64>) -> Result<Tensor<'static, f64>> {
        let Some(ids) = &self.ids else { return Ok(features) };
        let (values, width) =
            (features.values().as_slice()?, features.shape()[1..].iter().product::<usize>());
        let rows: Vec<_> =
            ids.iter().flat_map(|&id| &values[id as usize * width..][..width]).copied().collect();
        Tensor::new(&[&[ids.len()], &features.shape()[1..]].concat(), rows)
    }

    pub fn id_in_file(&self, edge: u32) -> u32 {
        self.ids.as_ref().map_or(edge, |ids| ids[edge as usize])
    }

    /// The sources and the destinations, which the CPU borrows.
    pub fn upload(&self, device: &Device) -> Result<[Vector<'_, u32>; 2]> {
        let [sources, destinations] =
            [&self.list.sources, &self.list.destinations].map(|ends| Vector::from(&ends[..]));
        Ok(match device.cuda_ordinal() {
            Some(_) => [sources.to(device)?, destinations.to(device)?],
            None => [sources, destinations],
        })
    }

    pub fn plan(&self, [sources, destinations]: &[Vector<u32>; 2]) -> Result<Graph> {
        Graph::from_coo(self.list.num_sources, self.list.num_destinations, sources, destinations)
    }
}

/// A graph of the gallery gets weights, spread evenly over `(0, 1)`, only if the operator would otherwise lack them.
fn generated(name: &str, arguments: &Aggregate) -> Result<EdgeList> {
    let (graph, mut list) = (gallery::graph(name)?, EdgeList::default());
    let (sources, destinations) = graph.edges()?;
    (list.num_sources, list.num_destinations) = (graph.num_sources(), graph.num_destinations());
    (list.sources, list.destinations) = (sources.into_vec()?, destinations.into_vec()?);
    if arguments.edge_features.is_none() && arguments.op.is_some_and(|op| op != Op::CopyLhs) {
        list.weights = Some((1..=graph.num_edges()).map(|e| (e as f64 * SQRT_2).fract()).collect());
    }
    Ok(list)
}
