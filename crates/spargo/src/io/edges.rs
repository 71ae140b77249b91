//! Edge lists as they are published, and matrices as graphs.

use std::{fs::File, io::Read, path::Path};

use super::{
    MatrixFile,
    archive::Archive,
    edge_table,
    failure::{Failure, Outcome},
    file::is_plausible,
    format::Format,
    npy, npz,
    text::Text,
};
use crate::{Coo, Error, MAX_DIMENSION, Progress, Result, error::require, names::counted};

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
pub(super) fn node(id: f64, nodes: Option<usize>) -> Result<u32, String> {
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

impl EdgeList {
    /// Reads a file, in the format that its extension names. `.edges`, `.edgelist` and `.el` are tables too.
    ///
    /// A list has this many `nodes`, or else one more than its largest id. A matrix has its own shape.
    pub fn read(path: impl AsRef<Path>, nodes: Option<usize>, progress: &Progress) -> Result<Self> {
        let path = path.as_ref();
        let stated = nodes.unwrap_or(0);
        require!(stated <= MAX_DIMENSION, "{stated} nodes are past the limit of {MAX_DIMENSION}");
        let read = || -> Outcome<_> {
            let file = File::open(path)?;
            let list = match Format::of_edges(path)? {
                Format::Table { gzip, .. } => {
                    Some(edge_table::read(Text::new(&file, gzip, progress)?, nodes)?)
                }
                Format::Npy => match npy::Array::open(file)? {
                    square if square.shape == [2, 2] => None,
                    array => Self::read_pairs(array, nodes)?,
                },
                Format::Npz => Self::read_archive(npz::open(file)?, nodes)?,
                Format::MatrixMarket { .. } => None,
            };
            list.map(|list| list.with_nodes(nodes)).transpose()
        };
        match read().map_err(|failure| failure.in_file(path))? {
            Some(list) => Ok(list),
            None => Self::read_matrix(MatrixFile::read(path, progress)?),
        }
    }

    /// `None` if the array is a matrix.
    fn read_pairs(array: npy::Array<impl Read>, nodes: Option<usize>) -> Outcome<Option<Self>> {
        let (edges, step, gap) = match array.shape[..] {
            [2, edges] if array.is_integer() => (edges, 1, edges),
            [edges, 2] if array.is_integer() => (edges, 2, 1),
            _ => return Ok(None),
        };
        let ids = array.numbers_in_c_order::<f64>()?;
        let ends = [0, gap].map(|first| (0..edges).map(|e| ids[first + e * step]).collect());
        let notes = vec!["the integers are taken as pairs of a source and a destination".into()];
        Ok(Some(Self { notes, ..Self::from_ids(ends, nodes)? }))
    }

    /// `None` if the archive holds a matrix.
    fn read_archive(mut archive: Archive, nodes: Option<usize>) -> Outcome<Option<Self>> {
        if archive.has("edge_index") {
            let pairs = Self::read_pairs(archive.array("edge_index")?, nodes)?;
            return pairs.map(Some).ok_or_else(|| Failure::new("edge_index must be two rows of integers"));
        }
        if !archive.has("src") || !archive.has("dst") {
            return Ok(None);
        }
        let sources = archive.array("src")?.numbers()?;
        Self::from_ids([sources, archive.array("dst")?.numbers()?], nodes).map(Some)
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
