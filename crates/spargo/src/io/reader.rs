//! Opening a file: how it is to be read, what for, and which format it has.

use std::{collections::HashMap, path::Path};

use super::{
    archive::Archive,
    entries,
    failure::{Outcome, quoted, refuse},
    file::Contents,
    format::{Format, Kind},
    harwell_boeing, matrix_market, npy, npz, petsc,
    stream::Stream,
    table::{Column, Row, Table},
    tarball,
    text::Lines,
};
use crate::Progress;

/// Reads files, with what it takes to settle one that has two readings.
///
/// An error that names `--header`, `--columns` or `--symmetric` asks for the method of that name.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("edges.csv");
/// std::fs::write(&path, "0,1\n2,3\n3,2\n").unwrap(); // pandas's header, or an edge
/// let reader = spargo::io::Reader::default();
/// assert!(reader.edges(&path, None).is_err());
/// assert_eq!(reader.header(true).edges(&path, None)?.sources, [2, 3]);
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Reader {
    pub(super) header: Option<bool>,
    pub(super) header_if_unclear: Option<bool>,
    pub(super) symmetric: Option<bool>,
    columns: Vec<String>,
    progress: Progress,
}

/// What a file is read for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Matrix,
    /// A matrix that should be square.
    Square,
    /// Vectors, with an entry for each row of something else.
    Vectors,
    /// A row for each node or edge.
    Features,
    /// A row for each sample, perhaps with gaps. If the number of sites is known, a row or a column may be all gaps.
    Samples {
        sites: Option<usize>,
    },
    Locations {
        sphere: bool,
    },
    /// A row for each location, perhaps with gaps.
    Values {
        keeps_empty_rows: bool,
    },
    Edges,
}

impl Purpose {
    pub fn known_sites(self) -> Option<usize> {
        match self {
            Self::Samples { sites } => sites,
            Self::Values { keeps_empty_rows: true } => Some(1),
            _ => None,
        }
    }

    pub fn may_be_one_column(self) -> bool {
        matches!(self, Self::Matrix | Self::Vectors | Self::Features | Self::Values { .. })
    }

    pub fn has_ids(self) -> bool {
        matches!(self, Self::Features | Self::Edges)
    }

    /// Whether a table of this shape has no column to spare.
    pub fn needs(self, rows: usize, columns: usize) -> bool {
        match self {
            Self::Square => columns == rows,
            Self::Locations { .. } => columns == 2,
            _ => self.known_sites() == Some(columns),
        }
    }
}

/// A file whose format is known. Those that not every purpose takes for a matrix are still to be read.
pub(super) enum Opened<'a> {
    Table(Box<Table<'a>>),
    Array(npy::Array<Stream<'a>>),
    Archive(Archive),
    Matrix(Contents),
}

impl Reader {
    /// Whether a line names the columns. Without one, lines of words above the numbers are titles.
    #[must_use]
    pub fn header(self, has_header: bool) -> Self {
        Self { header: Some(has_header), ..self }
    }

    /// Likewise, but only for a table that would otherwise be refused.
    #[must_use]
    pub fn header_if_unclear(self, has_header: bool) -> Self {
        Self { header_if_unclear: Some(has_header), ..self }
    }

    /// The columns to read, in this order. Each is a name, a number from 1, or a range such as `2-9` or `2-`.
    ///
    /// For a table without a header, names stand for one: `["row", "column", "value"]`, or `["lat", "lon"]`.
    #[must_use]
    pub fn columns<S: AsRef<str>>(self, columns: impl IntoIterator<Item = S>) -> Self {
        Self { columns: columns.into_iter().map(|item| item.as_ref().trim().into()).collect(), ..self }
    }

    /// Whether the file holds one triangle of a symmetric or Hermitian matrix, though it does not say so.
    #[must_use]
    pub fn symmetric(self, is_symmetric: bool) -> Self {
        Self { symmetric: Some(is_symmetric), ..self }
    }

    /// A callback for long files.
    #[must_use]
    pub fn progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// The list of columns, if it stands for the header of a table with this first row.
    pub(super) fn given_names(&self, first: Option<&Row>) -> Outcome<Option<Vec<&str>>> {
        let width = first.map_or(0, |row| row.filled);
        if self.columns.iter().all(|item| item.starts_with(char::is_numeric)) {
            return Ok(None);
        } else if width > self.columns.len() {
            refuse!("without a header, the list must name all {width} columns, or give their numbers");
        }
        Ok(Some(self.columns.iter().map(String::as_str).collect()))
    }

    /// Those of a table's columns that the list means, if there is one.
    pub(super) fn choose(&self, columns: &[Column]) -> Outcome<Option<Vec<Column>>> {
        let at = |number: &str| columns.binary_search_by_key(&number.parse().ok()?, |it| it.index + 1).ok();
        let by_name = HashMap::<_, _>::from_iter(columns.iter().rev().map(|it| (it.name.to_lowercase(), it)));
        let mut chosen = Vec::new();
        for item in &self.columns {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range =
                || columns.get(at(first)?..=if last.is_empty() { columns.len() - 1 } else { at(last)? });
            let named = by_name.get(&item.to_lowercase()).copied();
            let found = named.map(std::slice::from_ref).or_else(range).filter(|found| !found.is_empty());
            let Some(found) = found else { refuse!("the table has no column {}", quoted(item)) };
            chosen.extend_from_slice(found);
        }
        Ok(Some(chosen).filter(|chosen| !chosen.is_empty()))
    }

    pub(super) fn open(&self, path: &Path, purpose: Purpose) -> Outcome<Opened<'static>> {
        let stream = Stream::open(path, &self.progress)?;
        if tarball::is_one(&stream.start) {
            let read = |member: Stream<'_>, name: &Path| self.identify(member, name, purpose)?.into_matrix();
            return tarball::read(stream, &read).map(Opened::Matrix);
        }
        let opened = self.identify(stream, path, purpose)?;
        if !matches!(opened, Opened::Table(_)) && !self.columns.is_empty() {
            refuse!("only a table has columns to choose");
        }
        Ok(opened)
    }

    /// By a magic number or a banner, and only then by the name.
    fn identify<'a>(&self, stream: Stream<'a>, name: &Path, purpose: Purpose) -> Outcome<Opened<'a>> {
        if stream.start.starts_with(npy::MAGIC) {
            let len = stream.len.unwrap_or(u64::MAX);
            return npy::Array::new(stream, len).map(Opened::Array);
        } else if stream.start.starts_with(b"PK\x03\x04") {
            return npz::open(stream.into_seekable()?).map(Opened::Archive);
        } else if petsc::is_one(&stream.start) {
            return petsc::read(&stream.into_bytes()?, purpose == Purpose::Vectors).map(Opened::Matrix);
        }
        let lines = Lines::new(stream)?;
        match Format::of(name).map(|format| format.kind) {
            _ if matrix_market::is_one(lines.ahead()) => matrix_market::read(lines).map(Opened::Matrix),
            _ if harwell_boeing::is_one(lines.ahead()) => harwell_boeing::read(lines).map(Opened::Matrix),
            Ok(Kind::MatrixMarket) => matrix_market::read(lines).map(Opened::Matrix),
            Ok(Kind::HarwellBoeing) => harwell_boeing::read(lines).map(Opened::Matrix),
            Ok(Kind::Npy) => refuse!("not a NumPy array, or a damaged one: it does not start as one"),
            Ok(Kind::Npz) => refuse!("not an .npz archive, or a damaged one: it does not start as one"),
            Ok(Kind::Petsc) => refuse!("not a matrix or a vector of PETSc's: it does not start as one"),
            Ok(Kind::Tar) => refuse!("not a tar archive, or a damaged one: it does not start as one"),
            _ if lines.ahead().contains(&0) => {
                refuse!("this is neither text nor a binary format that spargo knows")
            }
            _ => Table::open(lines, purpose, self).map(|table| Opened::Table(table.into())),
        }
    }
}

impl Opened<'_> {
    pub fn into_matrix(self) -> Outcome<Contents> {
        match self {
            Self::Table(table) => match entries::List::in_table(&table)? {
                Some(list) => list.read(*table),
                None => entries::read_full(*table),
            },
            Self::Array(array) => npy::read(array),
            Self::Archive(archive) => npz::read(archive),
            Self::Matrix(contents) => Ok(contents),
        }
    }
}
