//! Lists of (row, column, value), as Octave, MATLAB and R write sparse matrices.

use std::{collections::HashSet, io::Write};

use super::{
    failure::{Failure, Outcome, quoted, refuse},
    file::Contents,
    number::{parse_whole, write_real, write_whole},
    numbers::Numbers,
    reader::Purpose,
    symmetry::blocks_beside_triangle,
    table::{self, Column, Row, Table, names::Role},
    text::write_items,
};
use crate::{Bsr, MAX_DIMENSION, Progress, Scalar, device::host, matrix::check_dimensions, names::counted};

/// The names of a list's columns. The real part's may be any.
const ROW: [&str; 6] = ["i", "row", "rows", "row_id", "row_index", "row_ind"];
const COLUMN: [&str; 9] =
    ["j", "col", "col_id", "cols", "column", "columns", "col_index", "col_ind", "column_index"];
const IMAGINARY: [&str; 3] = ["im", "imag", "imaginary"];

/// The refusal of three or four columns that may list entries.
fn both_readings(columns: &[Column]) -> Failure {
    let names = "id,".repeat(columns[0].index)
        + if columns.len() == 3 { "row,column,value" } else { "row,column,real,imag" };
    let (first, last) = (columns[0].index + 1, columns[columns.len() - 1].index + 1);
    Failure::new(format!(
        "this may list a sparse matrix's entries (--header no --columns {names}), or be the matrix itself (--columns {first}-{last})"
    ))
}

/// A table that lists entries.
pub(super) struct List {
    /// Those of the row, the column, the value and any imaginary part.
    columns: Vec<Column>,
    /// The rows, columns and entries that Octave's comments state.
    stated: Option<[usize; 3]>,
    /// Whether only its looks make it one.
    is_unnamed: bool,
}

impl List {
    /// Whether Octave's comments say that a table is a sparse matrix.
    pub fn is_declared(table: &Table) -> Outcome<bool> {
        Ok(matches!(octave_variable(table)?, Some(Octave::Sparse(_))))
    }

    /// `None` if the table is itself the matrix.
    pub fn in_table(table: &Table) -> Outcome<Option<Self>> {
        let mut columns = table.chosen.clone().unwrap_or_else(|| table.columns.clone());
        columns.retain(|column| column.role != Role::Label && column.name != "id");
        if let Some(Octave::Sparse(stated)) = octave_variable(table)? {
            return Ok(Some(Self { columns, stated: Some(stated), is_unnamed: false }));
        }
        let is_displayed = |row: &Row| {
            row.cell(0).starts_with('(')
                && !row.cell(0).contains(['.', 'j', 'i'])
                && !row.cell(1).starts_with('(')
        };
        if columns.len() == 2 && table.head.first().is_some_and(is_displayed) {
            refuse!(
                "this looks like MATLAB's display of a sparse matrix, which is rounded; save [i j v] from find"
            );
        }
        let count = columns.len();
        let mut move_to = |names: &[&str], place: usize| {
            let found = columns.iter().position(|column| names.contains(&&*column.name.to_lowercase()));
            found.map(|found| columns.swap(found, place)).is_some()
        };
        let is_named = matches!(count, 3 | 4)
            && move_to(&ROW, 0)
            && move_to(&COLUMN, 1)
            && (count == 3 || move_to(&IMAGINARY, 3));
        let is_list = match table.purpose {
            Purpose::Matrix | Purpose::Square | Purpose::Vectors if is_named => true,
            Purpose::Matrix | Purpose::Square
                if (count == 3 || (count == 4 && table.head.len() > 4)) && table.chosen.is_none() =>
            {
                looks_like_list(table, &columns)?
            }
            _ => false,
        };
        Ok(is_list.then_some(Self { columns, stated: None, is_unnamed: !is_named }))
    }

    pub fn read(self, mut table: Table) -> Outcome<Contents> {
        if !table.head.is_empty() && !matches!(self.columns.len(), 3 | 4) {
            refuse!("an entry has a row, a column and a value, but here are {} columns", self.columns.len());
        }
        let (mut places, mut values, mut first_value) = ([Vec::new(), Vec::new()], Numbers::default(), None);
        let (first, last) =
            self.stated.map_or((0, [MAX_DIMENSION; 2]), |[rows, columns, _]| (1, [rows, columns]));
        table.for_each(&self.columns, |row, numbers| {
            for (k, &(index, imaginary)) in numbers[..2].iter().enumerate() {
                if index.fract() != 0.0 || imaginary.is_some() || !(first as f64..=last[k] as f64).contains(&index) {
                    refuse!(line row.line, "{index} in {} is not an index from {first} to {}", self.columns[k], last[k]);
                }
                host::push(&mut places[k], index as u32)?;
            }
            first_value.get_or_insert(numbers[2].0);
            values.extend(&[(numbers[2].0, numbers.get(3).map(|part| part.0).or(numbers[2].1))])
        })?;
        // Octave's comments on a second variable come only now.
        octave_variable(&table)?;

        let (count, base) =
            (places[0].len(), usize::from(places.iter().all(|indices| !indices.contains(&0))));
        let extents =
            places.each_ref().map(|indices| indices.iter().max().map_or(0, |&last| last as usize + 1 - base));
        let [rows, columns, promised] = self.stated.unwrap_or([extents[0], extents[1], count]);
        let opens_with_size = count > 2
            && first_value == Some(count as f64 - 1.0)
            && places.iter().all(|it| it.iter().max() == it.first());
        if promised != count {
            refuse!("the header promises {}, but the file has {count}", counted(promised, "entry"));
        } else if count == 0 && self.stated.is_none() {
            refuse!("the file lists no entries, and does not give the matrix's size");
        } else if opens_with_size && self.stated.is_none() && table.notes.is_empty() {
            refuse!(
                "the first line may give the size; if so put a Matrix Market banner above it, and if not a header `row column value`"
            );
        } else if self.is_unnamed && (rows != columns || rows > count) {
            return Err(both_readings(&self.columns));
        }
        check_dimensions(rows, columns)?;
        places.iter_mut().flatten().for_each(|index| *index -= base as u32);
        let [row_of, column_of] = places;
        let note = format!("each line is taken as a row, a column and a value, counted from {base}");
        // Octave and SciPy list every entry. R, whose header is `i,j,x` if it has one, lists half of a symmetric matrix.
        let may_be_from_r = self.stated.is_none() && (table.notes.is_empty() || self.columns[0].name == "i");
        let blocks =
            (may_be_from_r && rows == columns).then(|| blocks_beside_triangle(rows, &row_of, &column_of));
        Ok(Contents {
            notes: Vec::from_iter(self.stated.is_none().then_some(note)),
            may_be_half: blocks.flatten().filter(|&size| size == 1),
            index_base: base,
            ..values.into_sparse((rows, columns), row_of, column_of)?.into()
        })
    }
}

/// Three columns that could be entries are a list where a square matrix is wanted and they are none. Elsewhere they are refused.
fn looks_like_list(table: &Table, columns: &[Column]) -> Outcome<bool> {
    let cells = table.head.iter().map(|row| [0, 1].map(|k| row.cell(columns[k].index)));
    let is_marked = cells.clone().take(1).any(|[first, _]| first.ends_with(".0") || first.starts_with('+'));
    let places = cells.map(|[i, j]| parse_whole(i.as_bytes()).zip(parse_whole(j.as_bytes())));
    let Some(places) = Option::<Vec<_>>::from_iter(places).filter(|_| !is_marked) else { return Ok(false) };
    match could_be_entries(&places) {
        true if table.purpose == Purpose::Square && places.len() > 3 && columns.len() == 3 => Ok(true),
        true => Err(both_readings(columns)),
        false => Ok(false),
    }
}

/// Whether pairs of whole numbers could be the places of the first entries of a matrix.
pub(super) fn could_be_entries(places: &[(usize, usize)]) -> bool {
    let [rows, columns] = [0, 1].map(|k| HashSet::<_>::from_iter(places.iter().map(|&(i, j)| [i, j][k])));
    let is_sorted = places.is_sorted() || places.is_sorted_by_key(|&(i, j)| (j, i));
    let last = rows.union(&columns).copied().max().unwrap_or(0);
    // A small dense matrix often has small whole entries, so a short list must look just as a program's would.
    let is_plausible = match places.len() {
        ..=3 => is_sorted && last > 1 && rows == columns && rows == HashSet::from_iter(1..=last),
        count @ ..100 => last <= count,
        _ => true,
    };
    // MATLAB's `spconvert` takes the size from a last entry of zero, which may repeat a place.
    let distinct = &places[..places.len() - usize::from(places.len() > 4)];
    // Places repeat where the elements of a mesh are yet to be added up.
    let is_from_mesh = places.len() > 3 && last > 1 && rows == columns;
    is_plausible && (is_from_mesh || HashSet::<_>::from_iter(distinct).len() == distinct.len())
}

/// Reads a table that is itself the matrix, and holds it to any size that Octave's comments state.
pub(super) fn read_full(mut table: Table) -> Outcome<Contents> {
    let contents = table::matrix::read(&mut table)?;
    match (octave_variable(&table)?, contents.shape().0) {
        (Some(Octave::Full { rows }), found) if rows != found => {
            refuse!("the header promises {}, but the file has {found}", counted(rows, "row"))
        }
        _ => Ok(contents),
    }
}

/// What the comments of Octave's `save` state.
enum Octave {
    Full {
        rows: usize,
    },
    /// The rows, the columns and the entries.
    Sparse([usize; 3]),
}

fn octave_variable(table: &Table) -> Outcome<Option<Octave>> {
    let all = |key: &'static str| {
        table
            .rest
            .comments
            .iter()
            .filter_map(move |(line, text)| Some((*line, text.strip_prefix(key)?.trim())))
    };
    let number = |key| all(key).next()?.1.parse().ok();
    let has_size = ["rows:", "ndims:", "base,"].into_iter().any(|key| all(key).next().is_some());
    let Some((line, kind)) = all("type:").next().filter(|_| has_size) else { return Ok(None) };
    if let Some((line, _)) = all("name:").nth(1) {
        refuse!(line line, "a second variable starts here; save only one in a file");
    }
    match (kind.trim_start_matches("float "), number("rows:"), number("columns:"), number("nnz:")) {
        (_, Some(rows), Some(columns), Some(entries)) => Ok(Some(Octave::Sparse([rows, columns, entries]))),
        ("matrix" | "complex matrix", Some(rows), Some(_), None) => Ok(Some(Octave::Full { rows })),
        _ => {
            refuse!(line line, "Octave's {} is not read; save a full or a sparse matrix of two dimensions", quoted(kind))
        }
    }
}

/// Writes as Octave's `save` does, with the comment mark that MATLAB's `load` skips too.
pub(super) fn write<T: Scalar>(out: &mut dyn Write, matrix: &Bsr<T>, progress: &Progress) -> Outcome<()> {
    let ((rows, columns), transposed) = (matrix.shape(), matrix.to_csr()?.transpose()?);
    let (values, kind) = (transposed.values().as_slice()?, if T::IS_COMPLEX { "complex " } else { "" });
    writeln!(
        out,
        "% name: A\n% type: sparse {kind}matrix\n% nnz: {}\n% rows: {rows}\n% columns: {columns}",
        values.len()
    )?;
    write_items(out, values.len(), progress, &|positions, text| {
        for ((column, row), value) in transposed.pattern().places(positions.clone()).zip(&values[positions]) {
            for index in [row, column] {
                write_whole(text, index + 1);
                text.push(b' ');
            }
            text.extend(T::IS_COMPLEX.then_some(b'('));
            write_real(text, value.widen().re);
            if T::IS_COMPLEX {
                text.push(b',');
                write_real(text, value.widen().im);
                text.push(b')');
            }
            text.push(b'\n');
        }
    })
}
