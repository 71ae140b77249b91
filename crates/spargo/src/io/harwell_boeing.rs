//! The Harwell-Boeing format and its successor, Rutherford-Boeing (Duff, Grimes and Lewis, 1989 and 1997).
//!
//! Four lines give a title, the counts of lines, the type and size, and the Fortran formats of what follows: each
//! column's offset, each entry's row, and the values. All count from 1.

use std::io::Write;

use super::{
    failure::{Failure, Outcome, quoted, refuse},
    file::{Contents, Stored, Values},
    number::{parse_real, parse_whole},
    symmetry::Symmetry,
    text::{Lines, split_line, write_items},
};
use crate::{
    Bsr, Complex64, Coo, Progress, Scalar,
    device::host,
    matrix::{check_dimensions, check_entry_count},
    names::counted,
};

/// A Fortran format such as `(1P,4E20.12)`.
#[derive(Clone, Copy)]
struct Fields {
    per_line: usize,
    width: usize,
    /// Fortran puts the point before this many digits of a number that has none.
    decimals: usize,
    /// It divides a number that has no exponent by ten to this power.
    scale: i32,
}

impl Fields {
    fn new(format: &str) -> Option<Self> {
        let format = format.to_lowercase().replace([' ', '(', ')', ','], "");
        let (scale, format) = format.split_once('p').unwrap_or(("0", &format));
        let (per_line, field) = format.split_once(['i', 'e', 'd', 'f', 'g'])?;
        let field = field.trim_start_matches(['s', 'n']).split('e').next()?;
        let (width, decimals) = field.split_once('.').unwrap_or((field, "0"));
        let per_line =
            if per_line.is_empty() { 1 } else { per_line.parse().ok().filter(|&count| count > 0)? };
        let (width, decimals) = (width.parse().ok().filter(|&width| width > 0)?, decimals.parse().ok()?);
        Some(Self { per_line, width, decimals, scale: scale.parse::<i8>().ok()?.into() })
    }

    /// Reads `count` numbers, which start on a new line.
    fn read<T>(
        self,
        lines: &mut Lines,
        count: usize,
        what: &str,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> Outcome<Vec<T>> {
        let mut numbers = Vec::new();
        while numbers.len() < count {
            let Some((line, text)) = lines.next()? else {
                refuse!("the file is truncated: it has {} of {}", numbers.len(), counted(count, what));
            };
            // Fields may touch. Yet many programs in C and Python keep to the spaces, and not to the widths.
            let (text, expected) = (text.trim_ascii_end(), self.per_line.min(count - numbers.len()));
            let mut fields =
                Vec::from_iter(text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
            if fields.len() != expected || fields.iter().any(|field| field.len() > self.width) {
                fields = text.chunks(self.width).take(expected).map(<[u8]>::trim_ascii).collect();
            }
            if !text.is_empty() && fields.len() < expected {
                refuse!(line line, "expected {}, but found {}", counted(expected, what), quoted(text));
            }
            for field in fields {
                let Some(number) = parse(field) else {
                    refuse!(line line, "{} is not a valid {what}", quoted(field))
                };
                host::push(&mut numbers, number)?;
            }
        }
        Ok(numbers)
    }

    fn value(self, field: &[u8]) -> Option<f64> {
        // Old compilers leave a blank for the plus of an exponent.
        let field = &Vec::from_iter(field.iter().map(|&byte| if byte == b' ' { b'+' } else { byte }));
        let (value, has_exponent) =
            (parse_real(field)?, field.iter().skip(1).any(|byte| b"eEdD+-".contains(byte)));
        // Without a point, Fortran would imply one where a program in C means none.
        let is_clear = field.contains(&b'.') || self.decimals == 0 || value == 0.0 || !value.is_finite();
        is_clear.then(|| if has_exponent { value } else { value / 10f64.powi(self.scale) })
    }
}

/// The type on the third line, such as `RUA`, in lower case.
fn type_on(line: &[u8]) -> Option<[u8; 3]> {
    let letters = line.first_chunk::<3>()?.map(|letter| letter.to_ascii_lowercase());
    let is_known =
        b"rcpiq".contains(&letters[0]) && b"suhzr".contains(&letters[1]) && b"ae".contains(&letters[2]);
    is_known.then_some(letters)
}

fn counts_on(line: &[u8]) -> Option<Vec<usize>> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(parse_whole).collect()
}

pub(super) fn is_one(mut text: &[u8]) -> bool {
    let [_, counts, size, formats] =
        [(); 4].map(|()| text.split_off(..split_line(text).0.len()).unwrap_or_default());
    counts_on(counts).is_some() && type_on(size).is_some() && formats.trim_ascii().starts_with(b"(")
}

pub(super) fn read(mut lines: Lines) -> Outcome<Contents> {
    let mut next = || {
        Outcome::Ok(
            lines
                .next()?
                .ok_or_else(|| Failure::new("the file is truncated: it ends within its header"))?
                .1
                .to_vec(),
        )
    };
    let [_, counts, size, formats] = [next()?, next()?, next()?, next()?];
    let Some(counts) = counts_on(&counts).filter(|counts| counts.len() >= 4) else {
        refuse!(line 2, "expected the four or five counts of lines of a Harwell-Boeing file, but found {}", quoted(counts.trim_ascii()));
    };
    let has_sides = counts.get(4).is_some_and(|&lines| lines > 0);
    if has_sides {
        next()?;
    }
    let (Some([field, symmetry, storage]), Some(&[rows, columns, entries, ..])) =
        (type_on(&size), size.get(3..).and_then(counts_on).as_deref())
    else {
        refuse!(line 3, "expected a type such as RUA, and the rows, columns and entries, but found {}", quoted(size.trim_ascii()));
    };
    let symmetry = match symmetry {
        b's' => Symmetry::Symmetric,
        b'h' => Symmetry::Hermitian,
        b'z' => Symmetry::Skew,
        _ => Symmetry::General,
    };
    if storage == b'e' {
        refuse!(line 3, "the matrix is stored as elements; only an assembled one is read");
    } else if symmetry != Symmetry::General && rows != columns {
        refuse!(line 3, "the type declares a symmetry, but {rows} × {columns} is not square");
    }
    check_dimensions(rows, columns)?;
    check_entry_count(entries)?;
    let formats = String::from_utf8_lossy(&formats).replace("))", ")");
    let mut formats = formats.split_inclusive(')');
    let mut fields = || {
        let format = formats.next().unwrap_or_default().trim();
        Fields::new(format).ok_or_else(|| {
            Failure::on_line(4, format!("{} is not a Fortran format for numbers", quoted(format)))
        })
    };

    let offsets = fields()?.read(&mut lines, columns + 1, "offset", parse_whole)?;
    if offsets[0] != 1 || !offsets.is_sorted() || offsets[columns] != entries + 1 {
        refuse!(
            "the columns' offsets must rise from 1 to {}, for {}",
            entries + 1,
            counted(entries, "entry")
        );
    }
    let row =
        |field: &[u8]| parse_whole(field).filter(|row| (1..=rows).contains(row)).map(|row| row as u32 - 1);
    let row_of = fields()?.read(&mut lines, entries, "row number", row)?;
    let mut column_of = host::room(entries)?;
    (0..columns).for_each(|column| column_of.resize(offsets[column + 1] - 1, column as u32));
    let parts = match field {
        b'p' | b'q' => host::tabulate(entries, |_| 1.0)?,
        _ => {
            let (fields, count) = (fields()?, entries * if field == b'c' { 2 } else { 1 });
            fields.read(&mut lines, count, "value", |field| fields.value(field))?
        }
    };
    let is_cut_off = entries > 0 && lines.is_last_unended();
    while let Some((line, text)) = lines.next()? {
        if !has_sides && !text.trim_ascii().is_empty() {
            refuse!(line line, "the header promises {}, but there are more", counted(entries, "entry"));
        }
    }
    if is_cut_off {
        refuse!("the file is truncated: its last line has no end");
    }

    let (shape, rows, columns) = ((rows, columns), row_of, column_of);
    let values = if field == b'c' {
        let values = host::tabulate(entries, |k| Complex64::new(parts[2 * k], parts[2 * k + 1]))?;
        Values::Complex(Stored::Sparse(symmetry.completed(Coo { shape, rows, columns, values })?))
    } else {
        Values::Real(Stored::Sparse(symmetry.completed(Coo { shape, rows, columns, values: parts })?))
    };
    let notes =
        Vec::from_iter(has_sides.then(|| "the right-hand sides after the matrix are not read".into()));
    Ok(Contents { notes, one_dimensional: shape.1 == 1, ..values.into() })
}

/// Writes every entry, in a form that the readers of both formats take.
pub(super) fn write<T: Scalar>(out: &mut dyn Write, matrix: &Bsr<T>, progress: &Progress) -> Outcome<()> {
    let ((rows, columns), transposed) = (matrix.shape(), matrix.to_csr()?.transpose()?);
    let (by_columns, values) = (transposed.pattern().rows(), transposed.values().as_slice()?);
    let (entries, parts) = (values.len(), 1 + usize::from(T::IS_COMPLEX));
    let lines = [(columns + 1).div_ceil(7), entries.div_ceil(7), (parts * entries).div_ceil(3)];
    let kind =
        format!("{}{}A", if T::IS_COMPLEX { 'C' } else { 'R' }, if rows == columns { 'U' } else { 'R' });
    writeln!(out, "{:<72}{:<8}", "A sparse matrix", "spargo")?;
    writeln!(out, "{:14}{:14}{:14}{:14}", lines.iter().sum::<usize>(), lines[0], lines[1], lines[2])?;
    writeln!(out, "{kind:<14}{rows:14}{columns:14}{entries:14}{:14}", 0)?;
    writeln!(out, "{:<16}{:<16}{:<20}", "(7I11)", "(7I11)", "(3E26.16)")?;
    let mut list = |count: usize, per_line: usize, field: &(dyn Fn(usize) -> String + Sync)| {
        write_items(out, count, progress, &|positions, text| {
            for k in positions {
                text.extend_from_slice(field(k).as_bytes());
                text.extend(((k + 1) % per_line == 0 || k + 1 == count).then_some(b'\n'));
            }
        })
    };
    list(columns + 1, 7, &|k| format!("{:11}", u64::from(by_columns.offsets[k]) + 1))?;
    list(entries, 7, &|k| format!("{:11}", by_columns.columns[k] + 1))?;
    list(parts * entries, 3, &|k| {
        let value = values[k / parts].widen();
        format!("{:26.16E}", [value.re, value.im][k % parts])
    })
}
