//! Edge lists as they are published, and matrices as graphs.

use std::{io::Read, path::Path};

use rayon::prelude::*;

use super::{
    MatrixFile, Reader,
    archive::Archive,
    entries,
    failure::{Failure, Outcome, refuse},
    file::is_plausible,
    npy,
    number::Number,
    reader::{Opened, Purpose},
    table,
};
use crate::{
    Coo, Error, MAX_DIMENSION, Progress, Result, device::host, error::require, matrix::check_entry_count,
    names::counted,
};

/// The edges in a file. An edge's id is its place there, counted from 0.
///
/// A table has a line `source destination` for each, perhaps with a weight after them. An `.npy` of integers that has
/// two rows or two columns, and is not square, lists such pairs too, as does an `.npz` with such an `edge_index`, or with
/// `src` and `dst`. Any other file is a matrix, whose entry `(i, j)`
/// is the weight of an edge from `j` to `i`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct EdgeList {
    /// The number of nodes that an edge can leave.
    pub num_sources: usize,
    /// The number of nodes that an edge can enter.
    pub num_destinations: usize,
    /// Each edge's source, counted from 0.
    pub sources: Vec<u32>,
    /// Each edge's destination.
    pub destinations: Vec<u32>,
    /// Each edge's weight, if the file has them.
    pub weights: Option<Vec<f64>>,
    /// What a user should know about how the file was understood.
    pub notes: Vec<String>,
}

/// A node's id, which is below the number of `nodes`.
fn node(id: f64, nodes: Option<usize>) -> Result<u32, String> {
    match nodes {
        _ if id < 0.0 || id.fract() != 0.0 => {
            Err(format!("{id} is not a node's id, which is a whole number from 0"))
        }
        Some(nodes) if id >= nodes as f64 => {
            Err(format!("there is no node {id} among {nodes}, numbered from 0"))
        }
        _ if id >= MAX_DIMENSION as f64 => {
            Err(format!("the node {id} is past the limit of {MAX_DIMENSION} nodes"))
        }
        _ => Ok(id as u32),
    }
}

impl Reader {
    /// Reads a graph. A list has this many `nodes`, or else one more than its largest id. A matrix has its own shape.
    pub fn edges(&self, path: impl AsRef<Path>, nodes: Option<usize>) -> Result<EdgeList> {
        let (path, stated) = (path.as_ref(), nodes.unwrap_or(0));
        require!(stated <= MAX_DIMENSION, "{stated} nodes are past the limit of {MAX_DIMENSION}");
        let read = |opened| {
            let list = match opened {
                Opened::Table(table) if !entries::List::is_declared(&table)? => {
                    table::edges::read(*table, nodes)?
                }
                Opened::Array(array) if holds_pairs(&array) && array.shape != [2, 2] => {
                    EdgeList::read_pairs(array, nodes)?
                }
                Opened::Archive(archive)
                    if archive.has("edge_index") || (archive.has("src") && archive.has("dst")) =>
                {
                    EdgeList::read_archive(archive, nodes)?
                }
                matrix => {
                    return Ok(EdgeList::read_matrix(MatrixFile::new(matrix, path, Purpose::Edges, self)?)?);
                }
            };
            if self.symmetric == Some(true) {
                refuse!("--symmetric is for a matrix; a list of edges takes --undirected");
            }
            list.with_nodes(nodes)
        };
        self.open(path, Purpose::Edges).and_then(read).map_err(|failure| failure.in_file(path))
    }
}

fn holds_pairs(array: &npy::Array<impl Read>) -> bool {
    array.is_integer() && matches!(array.shape[..], [2, _] | [_, 2])
}

impl EdgeList {
    /// Reads a whole file, as [`Reader::edges`] does.
    pub fn read(path: impl AsRef<Path>, nodes: Option<usize>, progress: &Progress) -> Result<Self> {
        Reader::default().progress(progress.clone()).edges(path, nodes)
    }

    /// Lets each edge also run the other way, unless the list has that direction already.
    ///
    /// A new edge follows its original, and has its weight. The result is the former id of each edge, or of its original.
    pub fn make_undirected(&mut self) -> Result<Vec<u32>> {
        let (rows, columns) = (self.num_destinations, self.num_sources);
        require!(rows == columns, "an undirected graph needs a square matrix, not {rows} × {columns}");
        let pairs = || self.sources.iter().copied().zip(self.destinations.iter().copied());
        let mut listed = host::room(self.sources.len())?;
        listed.extend(pairs());
        listed.par_sort_unstable();
        let lacks_reverse = host::tabulate(listed.len(), |e| {
            listed.binary_search(&(self.destinations[e], self.sources[e])).is_err()
        })?;
        let count = listed.len() + lacks_reverse.iter().filter(|&&lacks| lacks).count();
        check_entry_count(count)?;
        let (mut sources, mut destinations, mut ids) =
            (host::room(count)?, host::room(count)?, host::room(count)?);
        for (id, (u, v)) in pairs().enumerate() {
            for (source, destination) in [(u, v), (v, u)].into_iter().take(1 + usize::from(lacks_reverse[id]))
            {
                sources.push(source);
                destinations.push(destination);
                ids.push(id as u32);
            }
        }
        if let Some(weights) = &mut self.weights {
            *weights = host::tabulate(count, |e| weights[ids[e] as usize])?;
        }
        (self.sources, self.destinations) = (sources, destinations);
        Ok(ids)
    }

    /// Adds the edge on a table's `line`, from its two ends and any weight.
    pub(super) fn push(&mut self, line: usize, numbers: &[Number], nodes: Option<usize>) -> Outcome<()> {
        let real = |&(value, imaginary): &Number| imaginary.map_or(value, |_| f64::NAN);
        if let Some(weight) = numbers.get(2).map(real) {
            if !weight.is_finite() {
                refuse!(line line, "this edge has no finite real weight; to read none, list only the ends with --columns LIST");
            }
            host::push(self.weights.get_or_insert_default(), weight)?;
        }
        for (end, ids) in numbers.iter().zip([&mut self.sources, &mut self.destinations]) {
            host::push(ids, node(real(end), nodes).map_err(|reason| Failure::on_line(line, reason))?)?;
        }
        Ok(())
    }

    fn read_pairs(array: npy::Array<impl Read>, nodes: Option<usize>) -> Outcome<Self> {
        let (edges, step, gap) = match array.shape[..] {
            _ if !holds_pairs(&array) => refuse!("edge_index must be two rows of integers"),
            [2, edges] => (edges, 1, edges),
            _ => (array.shape[0], 2, 1),
        };
        let ids = array.numbers_in_c_order::<f64>()?;
        let end = |first| host::tabulate(edges, |e| ids[first + e * step]);
        let notes = vec!["the integers are taken as pairs of a source and a destination".into()];
        Ok(Self { notes, ..Self::from_ids([end(0)?, end(gap)?], nodes)? })
    }

    fn read_archive(mut archive: Archive, nodes: Option<usize>) -> Outcome<Self> {
        if archive.has("edge_index") {
            return Self::read_pairs(archive.array("edge_index")?, nodes);
        }
        let sources = archive.array("src")?.numbers()?;
        Self::from_ids([sources, archive.array("dst")?.numbers()?], nodes)
    }

    fn from_ids(ends: [Vec<f64>; 2], nodes: Option<usize>) -> Outcome<Self> {
        if let [sources, destinations] = ends.each_ref().map(Vec::len)
            && sources != destinations
        {
            return Err(Failure::new(format!(
                "there are {sources} sources, but {destinations} destinations"
            )));
        }
        let checked = |(e, id)| node(id, nodes).map_err(|reason| Failure::new(format!("edge {e}: {reason}")));
        let [sources, destinations] =
            ends.map(|ids| ids.into_iter().enumerate().map(checked).collect::<Outcome<_>>());
        Ok(Self { sources: sources?, destinations: destinations?, ..Self::default() })
    }

    fn with_nodes(self, nodes: Option<usize>) -> Outcome<Self> {
        let largest = self.sources.iter().chain(&self.destinations).max();
        let (edges, named) = (self.sources.len(), largest.map_or(0, |&id| id as usize + 1));
        if nodes.is_none() && !is_plausible(named, edges) {
            return Err(Failure::new(format!(
                "ids up to {} are implausible for only {}; number the nodes from 0, or state how many there are",
                named - 1,
                counted(edges, "edge")
            )));
        }
        let nodes = nodes.unwrap_or(named);
        Ok(Self { num_sources: nodes, num_destinations: nodes, ..self })
    }

    fn read_matrix(file: MatrixFile) -> Result<Self> {
        let (mut notes, base, (rows, columns)) = (file.notes.clone(), file.index_base, file.shape());
        if !file.is_sparse() {
            notes.push(format!(
                "the array is taken as a {rows} × {columns} matrix, and not as a list of edges"
            ));
        }
        let entries = file.into_coo()?;
        if let Some((row, column, _)) = entries.entries().find(|entry| !entry.2.is_finite()) {
            return Err(Error::not_finite("the matrix", row, column).counting_from(base));
        }
        Ok(Self { notes, ..entries.into() })
    }
}

/// The entry `(i, j)` is an edge from `j` to `i`, so that a weighted sum is the matrix's product.
impl From<Coo<f64>> for EdgeList {
    fn from(Coo { shape: (num_destinations, num_sources), rows, columns, values }: Coo<f64>) -> Self {
        let (weights, notes) = (Some(values), Vec::new());
        Self { num_sources, num_destinations, sources: columns, destinations: rows, weights, notes }
    }
}
