//! Tables of numbers, a matrix's row to a line, as programs and spreadsheets save them.

use std::io::Write;

use super::{
    cells::{
        Cells, Decimals, HEADER_LINES, Headers, for_each_line, is_comment, is_label, is_missing, is_numbered,
    },
    coordinates::coordinate_columns,
    failure::{Failure, Outcome, quoted},
    file::{Contents, Stored, Values},
    number::{parse_complex, write_real},
    text::{Text, write_items},
};
use crate::{Complex64, Dense, Layout, Progress, Scalar, names::counted};

/// What a table holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Matrix,
    Samples,
    SamplesWithGaps {
        sites: usize,
    },
    Locations {
        sphere: bool,
    },
}

/// A first row of samples that counts up to this many sites or more is their header.
const COUNTED_SITES: usize = 4;

#[derive(Default)]
struct Table {
    kind: Kind,
    real: Vec<f64>,
    /// Empty until a complex number comes.
    imaginary: Vec<f64>,
    /// The columns that the first row of numbers fills.
    columns: Vec<usize>,
    headers: Headers,
    /// The cells of the last header.
    names: Vec<(usize, String)>,
    /// Whether the names say which columns are coordinates, so that the others are skipped.
    picks_columns: bool,
    /// Whether the last header has an empty corner, as above row labels.
    has_empty_corner: bool,
    has_row_labels: bool,
    decimals: Decimals,
    /// Among samples with gaps: the last one's line, and the first line between two that holds none.
    last_line: Option<usize>,
    skipped_line: Option<usize>,
}

pub(super) fn read(text: Text, kind: Kind) -> Outcome<Contents> {
    let mut table = Table { kind, ..Table::default() };
    for_each_line(text, |cells, line, width| table.push(cells, line, width))?;
    table.finish()
}

impl Table {
    fn push(&mut self, mut cells: &Cells, line: usize, width: usize) -> Outcome<()> {
        if is_comment(cells[0].1) {
            return Ok(());
        }
        if let (Kind::Locations { sphere }, true) = (self.kind, self.columns.is_empty()) {
            self.pick_coordinates(cells, width, sphere);
        }
        if self.picks_columns {
            return self.push_picked(cells, line);
        }
        if self.columns.is_empty() {
            self.has_row_labels = self.has_empty_corner && cells[0].0 == 0 && cells.len() > 1;
            if !self.has_row_labels && self.take_header(cells, line, width)? {
                return Ok(());
            }
        }
        cells = &cells[usize::from(self.has_row_labels && cells[0].0 == 0)..];
        if let Kind::SamplesWithGaps { sites } = self.kind {
            return self.push_with_gaps(cells, line, width, sites);
        }
        if self.columns.is_empty() {
            self.columns = cells.iter().map(|cell| cell.0).collect();
        }
        if !cells.iter().map(|cell| &cell.0).eq(&self.columns) {
            let lacking = self.columns.iter().find(|&&column| cells.iter().all(|cell| cell.0 != column));
            let extra = cells.iter().map(|cell| cell.0).find(|column| !self.columns.contains(column));
            let cause = match (lacking, extra) {
                (Some(column), _) => format!("here column {} is empty", column + 1),
                (None, extra) => format!("none in column {}, which is filled here", extra.unwrap_or(0) + 1),
            };
            return Err(Failure::on_line(
                line,
                format!("the first row has {}, but {cause}", counted(self.columns.len(), "number")),
            ));
        }
        cells.iter().try_for_each(|&(column, cell)| self.push_number(cell, line, column))
    }

    /// The columns up to the last header's last name.
    fn named_width(&self) -> usize {
        self.names.last().map_or(0, |name| name.0 + 1)
    }

    /// Goes by the names in the last header, if this line is as wide, and has a number for a coordinate.
    fn pick_coordinates(&mut self, cells: &Cells, width: usize, sphere: bool) {
        let names = Vec::from_iter(self.names.iter().map(|name| name.1.clone()));
        let Some(picked) = coordinate_columns(&names, sphere) else { return };
        let columns = Vec::from_iter(picked.into_iter().map(|k| self.names[k].0));
        let is_as_wide = (cells[cells.len() - 1].0 + 1..=width).contains(&self.named_width());
        if is_as_wide && cells.iter().any(|cell| columns.contains(&cell.0) && !is_label(cell.1)) {
            (self.columns, self.picks_columns) = (columns, true);
        }
    }

    fn push_picked(&mut self, cells: &Cells, line: usize) -> Outcome<()> {
        if let Some((column, _)) = cells.last().filter(|cell| cell.0 >= self.named_width()) {
            return Err(Failure::on_line(line, format!("column {} has no name in the header", column + 1)));
        }
        for k in 0..self.columns.len() {
            let column = self.columns[k];
            let at = cells.binary_search_by_key(&column, |cell| cell.0);
            let at = at.map_err(|_| Failure::on_line(line, format!("column {} is empty", column + 1)))?;
            self.push_number(cells[at].1, line, column)?;
        }
        Ok(())
    }

    fn push_with_gaps(&mut self, cells: &Cells, line: usize, width: usize, sites: usize) -> Outcome<()> {
        let first = usize::from(self.has_row_labels);
        let filled = cells.last().map_or(first, |cell| cell.0 + 1);
        if filled > first + sites || width < first + sites {
            let message = format!(
                "this row has {}, but needs {sites}, one for each site",
                counted(width.min(filled.max(first + sites)) - first, "cell")
            );
            return Err(Failure::on_line(line, message));
        }
        if self.columns.is_empty() {
            self.columns = (first..first + sites).collect();
        }
        let after_last = self.last_line.replace(line).map(|last| last + 1);
        self.skipped_line = self.skipped_line.or(after_last.filter(|&next| next < line));
        let start = self.real.len();
        for &(column, cell) in cells.iter().filter(|cell| !is_missing(cell.1)) {
            self.real.resize(start + column - first, f64::NAN);
            self.push_number(cell, line, column)?;
        }
        self.real.resize(start + sites, f64::NAN);
        Ok(())
    }

    /// Notes a line above the numbers, or returns false if it is their first.
    fn take_header(&mut self, cells: &Cells, line: usize, width: usize) -> Outcome<bool> {
        // A title may stand above the columns' numbers, but a header as wide as they are may not.
        let numbered = is_numbered(cells) && self.names.last().is_none_or(|name| name.0 < cells.len());
        let labels = cells.iter().filter(|cell| is_label(cell.1)).count();
        let counts_from =
            |first: usize| cells.iter().zip(first..).all(|(cell, k)| cell.1 == k.to_string().as_bytes());
        let has_sites = matches!(self.kind, Kind::Samples | Kind::SamplesWithGaps { .. });
        let may_count_sites = has_sites && cells.len() >= COUNTED_SITES && self.names.len() < cells.len();
        let counts_sites = may_count_sites && (counts_from(0) || counts_from(1));
        if !numbered && !counts_sites && !is_label(cells[0].1) {
            return Ok(false);
        }
        let names: Vec<_> = cells.iter().map(|cell| cell.1.to_ascii_lowercase()).collect();
        if matches!(&names[..], [row, column, _] if row.starts_with(b"row") && column.starts_with(b"col")) {
            return Err(Failure::on_line(
                line,
                "this lists entries by row and column, but a table must hold the whole matrix; use .mtx",
            ));
        }
        if self.headers.is_full() {
            return Err(Failure::new(format!(
                "none of the first {HEADER_LINES} rows is all numbers; remove any column of labels"
            )));
        }
        self.has_empty_corner = cells[0].0 == 1 && (numbered || counts_sites || labels == cells.len());
        let count =
            if let Kind::SamplesWithGaps { sites } = self.kind { width.min(sites) } else { cells.len() };
        self.headers.push(if counts_sites { &[] } else { cells }, count, line);
        self.names = cells.iter().map(|cell| (cell.0, String::from_utf8_lossy(cell.1).into())).collect();
        Ok(true)
    }

    fn push_number(&mut self, cell: &[u8], line: usize, column: usize) -> Outcome<()> {
        if let Some(value) = self.decimals.parse(cell, line) {
            self.real.push(value);
            return Ok(());
        }
        let not_a_number =
            || Failure::on_line(line, format!("{} in column {} is not a number", quoted(cell), column + 1));
        let value = parse_complex(cell).ok_or_else(not_a_number)?;
        self.imaginary.resize(self.real.len(), 0.0);
        self.imaginary.push(value.im);
        self.real.push(value.re);
        Ok(())
    }

    fn finish(self) -> Outcome<Contents> {
        let Self { real, mut imaginary, columns, headers, decimals, names, .. } = self;
        if real.is_empty() {
            return Err(Failure::new("the file has no row that is all numbers; remove any column of labels"));
        }
        headers.check(columns.len(), "row")?;
        decimals.check()?;
        let shape = (real.len() / columns.len(), columns.len());
        let counts_up =
            shape.0.min(shape.1) > 1 && real.iter().zip(0..).take(shape.1).all(|(&x, k)| x == f64::from(k));
        let values = if imaginary.is_empty() {
            Values::Real(Stored::Dense(Dense::new(shape, Layout::RowMajor, real)?))
        } else {
            imaginary.resize(real.len(), 0.0);
            let values: Vec<_> =
                real.into_iter().zip(imaginary).map(|(re, im)| Complex64::new(re, im)).collect();
            Values::Complex(Stored::Dense(Dense::new(shape, Layout::RowMajor, values)?))
        };
        let labels = if self.has_row_labels { ", and the first column as labels" } else { "" };
        let header = headers.note().map(|note| note + labels).or_else(|| {
            let last = shape.1 - 1;
            counts_up.then(|| format!("the first row, 0 to {last}, is taken as values; if it is pandas's header, save without it"))
        });
        let gap = columns.windows(2).find(|pair| pair[0] + 1 < pair[1]);
        let name = |&column: &usize| {
            names.iter().find(|name| name.0 == column).map(|name| quoted(name.1.as_bytes()))
        };
        let left_out = match self.picks_columns {
            true => Some(format!(
                "the coordinates are {}",
                Vec::from_iter(columns.iter().filter_map(name)).join(", ")
            )),
            false => {
                gap.map(|pair| format!("skipped the columns that are empty, from column {}", pair[0] + 2))
            }
        };
        let skipped = self.skipped_line.map(|line| {
            format!(
                "skipped the lines without a value, from line {line}; to have one filled, write NaN in it"
            )
        });
        Ok(Contents {
            one_dimensional: shape.1 == 1,
            notes: header.into_iter().chain(left_out).chain(skipped).collect(),
            ..values.into()
        })
    }
}

pub(super) fn write<T: Scalar>(
    out: &mut dyn Write,
    matrix: &Dense<T>,
    separator: u8,
    progress: &Progress,
) -> Outcome<()> {
    let ((rows, columns), entry) = (matrix.shape(), matrix.entries()?);
    write_items(out, rows * columns, progress, &|positions, text| {
        for k in positions {
            let value = entry(k / columns, k % columns).widen();
            write_real(text, value.re);
            if T::IS_COMPLEX {
                text.push(if value.im.is_sign_negative() { b'-' } else { b'+' });
                write_real(text, value.im.abs());
                text.push(b'j');
            }
            text.push(if (k + 1) % columns == 0 { b'\n' } else { separator });
        }
    })
}
