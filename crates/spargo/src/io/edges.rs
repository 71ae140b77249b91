//! Edge lists as they are published, and matrices as graphs.

use std::{fs::File, path::Path};

use super::{
    MatrixFile,
    failure::{Failure, Outcome},
    file::{Stored, Values, is_plausible},
    format::Format,
    npy, table,
    text::Text,
};
use crate::{Coo, Error, MAX_DIMENSION, Progress, Result};

/// The edges in a file. An edge's id is its place there, counted from 0.
///
/// A table has a line `source destination` for each, perhaps with a weight after them. An `.npy` of integers that has
/// two rows or two columns, and is not square, lists such pairs too. Any other file is a matrix, whose entry `(i, j)`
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
fn check_node(id: f64, nodes: Option<usize>) -> Result<(), String> {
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
        _ => Ok(()),
    }
}

fn check_edge(row: &[f64], nodes: Option<usize>) -> Result<(), String> {
    match row {
        [_, _, weight] if !weight.is_finite() => Err(format!("the weight is {weight}")),
        [_, _] | [_, _, _] => row[..2].iter().try_for_each(|&id| check_node(id, nodes)),
        _ => Err(format!(
            "an edge is a source, a destination and perhaps a weight, but there are {} columns; a matrix belongs in .mtx or .npy",
            row.len()
        )),
    }
}

impl EdgeList {
    /// Reads a file, in the format that its extension names. `.edges`, `.edgelist` and `.el` are tables too.
    ///
    /// A list has this many `nodes`, or else one more than its largest id. A matrix has its own shape.
    pub fn read(path: impl AsRef<Path>, nodes: Option<usize>, progress: &Progress) -> Result<Self> {
        let path = path.as_ref();
        let read = || -> Outcome<_> {
            let file = File::open(path)?;
            match Format::of_edges(path)? {
                Format::Table { gzip, .. } => {
                    Self::read_table(Text::new(&file, gzip, progress)?, nodes).map(Some)
                }
                Format::Npy => Self::read_pairs(npy::Array::open(file)?, nodes),
                _ => Ok(None),
            }
        };
        match read().map_err(|failure| failure.in_file(path))? {
            Some(list) => Ok(list),
            None => Self::read_matrix(MatrixFile::read(path, progress)?),
        }
    }

    fn read_table(text: Text, nodes: Option<usize>) -> Outcome<Self> {
        let table = table::scan(text, |row| check_edge(row, nodes))?;
        if table.is_blank() {
            return Self::from_ends(Vec::new(), Vec::new(), nodes);
        }
        let is_named = |column: usize, starts: &[&str]| {
            let name = table.names.get(column).map_or(&[][..], Vec::as_slice);
            starts.iter().any(|start| name.starts_with(start.as_bytes()))
        };
        let is_swapped =
            is_named(0, &["dst", "dest", "target", "to"]) && is_named(1, &["src", "source", "from"]);
        let contents = table.finish()?;
        let Values::Real(Stored::Dense(rows)) = &contents.values else {
            return Err(Failure::new("an edge list cannot hold complex numbers"));
        };
        let (values, width, mut notes) = (rows.values().as_slice()?, rows.shape().1, contents.notes);
        let column = |k: usize| values[k..].iter().step_by(width).copied();
        let [sources, destinations] =
            [is_swapped, !is_swapped].map(|k| column(k.into()).map(|id| id as u32).collect());
        notes.extend(is_swapped.then(|| "the header puts each edge's destination first".into()));
        notes.extend((width == 3).then(|| "the third column is taken as the edges' weights".into()));
        let weights = (width == 3).then(|| column(2).collect());
        Ok(Self { weights, notes, ..Self::from_ends(sources, destinations, nodes)? })
    }

    /// `None` if the array is a matrix.
    fn read_pairs(array: npy::Array<File>, nodes: Option<usize>) -> Outcome<Option<Self>> {
        let (edges, [step, gap]) = match array.shape[..] {
            [2, edges] if edges != 2 && array.is_integer() => (edges, [1, edges]),
            [edges, 2] if edges != 2 && array.is_integer() => (edges, [2, 1]),
            _ => return Ok(None),
        };
        let ids = array.numbers_in_c_order::<f64>()?;
        let [sources, destinations] = [0, gap].map(|first| {
            let checked =
                |e: usize| check_node(ids[first + e * step], nodes).map(|()| ids[first + e * step] as u32);
            let node = |e| checked(e).map_err(|reason| Failure::new(format!("edge {e}: {reason}")));
            (0..edges).map(node).collect::<Outcome<_>>()
        });
        let notes = vec!["the integers are taken as pairs of a source and a destination".into()];
        Ok(Some(Self { notes, ..Self::from_ends(sources?, destinations?, nodes)? }))
    }

    fn from_ends(sources: Vec<u32>, destinations: Vec<u32>, nodes: Option<usize>) -> Outcome<Self> {
        let (edges, named) =
            (sources.len(), sources.iter().chain(&destinations).max().map_or(0, |&id| id as usize + 1));
        if nodes.is_none() && !is_plausible(named, edges) {
            return Err(Failure::new(format!(
                "ids up to {} are implausible for only {edges} edges; number the nodes from 0, or state how many there are",
                named - 1
            )));
        }
        let nodes = nodes.unwrap_or(named);
        Ok(Self { num_sources: nodes, num_destinations: nodes, sources, destinations, ..Self::default() })
    }

    fn read_matrix(file: MatrixFile) -> Result<Self> {
        let (notes, base) = (file.notes().to_vec(), file.index_base());
        let entries = file.into_coo()?;
        if let Some((row, column, _)) = entries.entries().find(|entry| !entry.2.is_finite()) {
            return Err(
                Error::NotFinite { operand: "the matrix", row, column: Some(column) }.counting_from(base)
            );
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
