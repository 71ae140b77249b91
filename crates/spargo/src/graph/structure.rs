//! Building a graph from a caller's indices.

use std::{fmt, sync::Arc};

use once_cell::race::OnceBox;

use super::{
    adjacency::Adjacency,
    indices::{self, Inspected},
};
use crate::{Device, Error, Index, MAX_DIMENSION, MAX_ENTRIES, Result, Vector, error::require};

/// Directed edges from one set of nodes to another, which may be the same. Repeated edges and self loops are allowed.
///
/// A graph is checked, sorted and planned on the device of its indices, and keeps its own copy of them. Clones
/// share everything.
#[derive(Clone)]
pub struct Graph {
    incoming: Arc<Adjacency>,
    /// It is set without a lock, on which a forked process could wait for ever.
    outgoing: Arc<OnceBox<Arc<Adjacency>>>,
}

fn check_size(sources: usize, destinations: usize, edges: usize) -> Result<()> {
    let nodes = sources.max(destinations);
    require!(nodes <= MAX_DIMENSION, "{nodes} nodes are past the limit of {MAX_DIMENSION}");
    require!(edges <= MAX_ENTRIES, "{edges} edges are past the limit of {MAX_ENTRIES}");
    Ok(())
}

fn element<I: Index>(given: &Vector<I>, k: usize) -> Result<I> {
    Ok(given.slice(k..k + 1)?.to_vec()?[0])
}

/// Indices that are below `bound`. `fault` words the error for the place and the value of one that is not.
fn checked<I: Index>(
    given: &Vector<I>,
    bound: usize,
    fault: impl Fn(usize, I) -> String,
) -> Result<Inspected> {
    let inspected = indices::inspect(given, bound)?;
    match inspected.outside {
        Some(k) => Err(Error::Invalid(fault(k, element(given, k)?))),
        None => Ok(inspected),
    }
}

fn checked_nodes<I: Index>(given: &Vector<I>, count: usize, item: &str, end: &str) -> Result<Inspected> {
    checked(given, count, |k, node| {
        format!("{item} {k} has the {end} {node}, but there are {count} {end} nodes, numbered from 0")
    })
}

impl Graph {
    /// The graph whose edge `e` goes from `sources[e]` to `destinations[e]`. The edges may come in any order.
    pub fn from_coo<I: Index>(
        num_sources: usize,
        num_destinations: usize,
        sources: &Vector<I>,
        destinations: &Vector<I>,
    ) -> Result<Self> {
        check_size(num_sources, num_destinations, sources.len())?;
        destinations.expect(sources.len(), sources.device(), "the array of destinations")?;
        let sources = checked_nodes(sources, num_sources, "edge", "source")?;
        let destinations = checked_nodes(destinations, num_destinations, "edge", "destination")?;
        let (ends, is_sorted) = ([destinations.values, sources.values], destinations.descent.is_none());
        Adjacency::from_ends((num_destinations, num_sources), ends, is_sorted).map(Self::new)
    }

    /// The graph whose edges into node `v` come from `sources[offsets[v]..offsets[v + 1]]`, in any order.
    ///
    /// The edge at position `p` of `sources` has the id `edge_ids[p]`, or else `p`.
    pub fn from_csr<I: Index>(
        num_sources: usize,
        offsets: &Vector<I>,
        sources: &Vector<I>,
        edge_ids: Option<&Vector<I>>,
    ) -> Result<Self> {
        require!(!offsets.is_empty(), "there are no offsets; n destination nodes need n + 1");
        let (rows, edges, device) = (offsets.len() - 1, sources.len(), offsets.device());
        check_size(num_sources, rows, edges)?;
        sources.device().expect(device, "the array of sources")?;
        let (first, last) = (element(offsets, 0)?, element(offsets, rows)?);
        let spans = first.to_usize() == 0 && last.to_usize() == edges;
        require!(spans, "the offsets run from {first} to {last}, but must run from 0 to the {edges} edges");
        let offsets = checked(offsets, edges + 1, |k, offset| {
            format!("offset {k} is {offset}, but there are {edges} edges")
        })?;
        let falling = offsets.descent.unwrap_or_default();
        require!(offsets.descent.is_none(), "offset {falling} is less than the one before it");
        let sources = checked_nodes(sources, num_sources, "position", "source")?.values;
        let Some(ids) = edge_ids else {
            return Adjacency::new(offsets.values, sources, None, num_sources).map(Self::new);
        };

        ids.expect(edges, device, "the array of edge ids")?;
        let ids = checked(ids, edges, |k, id| {
            format!("position {k} has the edge id {id}, but there are {edges} edges, numbered from 0")
        })?;
        let destinations = indices::scatter(&indices::ungroup(&offsets.values, edges)?, &ids.values)?;
        let destinations = checked(&destinations, rows, |id, _| {
            format!("no position has the edge id {id}, so another is repeated")
        })?;
        let ends = [destinations.values, indices::scatter(&sources, &ids.values)?];
        Adjacency::from_ends((rows, num_sources), ends, destinations.descent.is_none()).map(Self::new)
    }

    fn new(incoming: Adjacency) -> Self {
        Self { incoming: Arc::new(incoming), outgoing: Arc::default() }
    }

    /// The number of nodes that an edge can leave.
    pub fn num_sources(&self) -> usize {
        self.incoming.columns
    }

    /// The number of nodes that an edge can enter.
    pub fn num_destinations(&self) -> usize {
        self.incoming.rows()
    }

    /// The number of edges.
    pub fn num_edges(&self) -> usize {
        self.incoming.edges()
    }

    /// Where the graph is.
    pub fn device(&self) -> &Device {
        self.incoming.device()
    }

    /// The same graph on `device`.
    pub fn to(&self, device: &Device) -> Result<Self> {
        if device == self.device() { Ok(self.clone()) } else { self.incoming.to(device).map(Self::new) }
    }

    /// Each edge's source and destination, in the order of the ids, on the graph's device.
    pub fn edges(&self) -> Result<(Vector<'static, u32>, Vector<'static, u32>)> {
        self.incoming.ends().map(|[destinations, sources]| (sources, destinations))
    }

    /// The graph with every edge turned round, and its id kept.
    ///
    /// That takes a sort, which is done once: here, or for the first gradient of an operand at the sources.
    pub fn reverse(&self) -> Result<Self> {
        Ok(Self {
            incoming: self.outgoing()?.clone(),
            outgoing: Arc::new(OnceBox::with_value(self.incoming.clone().into())),
        })
    }

    pub(super) fn incoming(&self) -> &Adjacency {
        &self.incoming
    }

    pub(super) fn outgoing(&self) -> Result<&Arc<Adjacency>> {
        if let Some(outgoing) = self.outgoing.get() {
            return Ok(outgoing);
        }
        let outgoing = Arc::new(self.incoming.transposed()?);
        // Another thread may use it on another stream.
        self.device().synchronize()?;
        Ok(self.outgoing.get_or_init(|| outgoing.into()))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (edges, sources, destinations) = (self.num_edges(), self.num_sources(), self.num_destinations());
        write!(f, "Graph({edges} edges from {sources} nodes to {destinations}, on {})", self.device())
    }
}
