//! The banner, the comments and the size line.

use crate::{
    io::{
        failure::{Failure, Outcome, quoted},
        number::parse_whole,
        symmetry::Symmetry,
    },
    matrix::{check_dimensions, check_entry_count},
};

/// How many lines of other text may stand above the banner.
const TITLE_LINES: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Banner {
    pub vector: bool,
    pub coordinate: bool,
    /// The numbers in a value: 0 for a pattern, 1 if real, 2 if complex.
    pub parts: usize,
    pub symmetry: Symmetry,
}

pub(super) struct Header {
    pub banner: Banner,
    pub block_size: Option<usize>,
    pub shape: (usize, usize),
    /// The entries that the file must list.
    pub entries: usize,
}

/// What is known of a header so far.
#[derive(Default)]
pub(super) struct Partial {
    banner: Option<Banner>,
    block_size: Option<usize>,
    pub lines: usize,
}

/// Spaces and tabs, and the commas and semicolons that a spreadsheet leaves.
#[inline]
pub(super) fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b',' | b';')
}

/// A line's words, up to any comment.
pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let before_comment = line.split(|&byte| byte == b'%').next().unwrap_or_default();
    before_comment
        .split(|&byte| is_separator(byte) || byte.is_ascii_whitespace())
        .filter(|word| !word.is_empty())
}

/// Whether text has a banner near its start. One too far down is then refused, and never skipped as a comment.
pub(in crate::io) fn is_one(text: &[u8]) -> bool {
    text.split(|byte| b"\r\n".contains(byte)).take(1000).any(|line| {
        let start = line.trim_ascii_start();
        let start = start[start.iter().take_while(|&&byte| byte == b'%').count()..].iter().take(100);
        let start = Vec::from_iter(start.map(u8::to_ascii_lowercase));
        matches!(Vec::from_iter(words(&start))[..], [b"matrixmarket", b"matrix" | b"vector", ..])
    })
}

impl Partial {
    /// Takes the next line, and returns the header once it is complete.
    pub fn push(&mut self, line: &[u8]) -> Outcome<Option<Header>> {
        self.lines += 1;
        let lowered = line.trim_ascii().to_ascii_lowercase();
        let marks = lowered.iter().take_while(|&&byte| byte == b'%').count();
        let fields: Vec<_> = words(&lowered[marks..]).collect();
        let on_line = |message| Failure::on_line(self.lines, message);
        match (self.banner, &fields[..]) {
            (None, [b"matrixmarket", rest @ ..]) => self.banner = Some(parse_banner(rest).map_err(on_line)?),
            (None, _) if self.lines > TITLE_LINES => return Err(self.incomplete()),
            (Some(banner), [_, ..]) if marks == 0 => {
                return self.complete(banner, &fields).map(Some).map_err(on_line);
            }
            (_, [b"istl_struct", b"blocked", rows, columns]) if rows == columns => {
                self.block_size = parse_whole(rows)
            }
            _ => {}
        }
        Ok(None)
    }

    /// What to say if the header ends here.
    pub fn incomplete(&self) -> Failure {
        Failure::new(match self.banner {
            None if self.lines == 0 => "the file is empty",
            None => {
                "no Matrix Market banner, such as \"%%MatrixMarket matrix coordinate real general\", opens the file"
            }
            Some(_) => "the file is truncated: it ends before its size line",
        })
    }

    fn complete(&self, banner: Banner, fields: &[&[u8]]) -> Result<Header, String> {
        let sizes: Option<Vec<_>> = fields.iter().map(|field| parse_whole(field)).collect();
        let ((rows, columns), listed) = match (banner.vector, banner.coordinate, sizes.as_deref()) {
            (false, true, Some(&[rows, columns, entries])) => ((rows, columns), Some(entries)),
            (false, false, Some(&[rows, columns])) => ((rows, columns), None),
            (true, true, Some(&[rows, entries])) => ((rows, 1), Some(entries)),
            (true, false, Some(&[rows])) => ((rows, 1), None),
            _ => {
                let [columns, entries] = [(!banner.vector, " columns"), (banner.coordinate, " entries")]
                    .map(|(has, word)| if has { word } else { "" });
                return Err(format!(
                    "expected the size line, \"rows{columns}{entries}\", but found {}",
                    quoted(fields.join(&b' '))
                ));
            }
        };
        check_dimensions(rows, columns).map_err(|error| error.to_string())?;
        let entries = listed.unwrap_or(match banner.symmetry {
            Symmetry::General => rows * columns,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
            Symmetry::Symmetric | Symmetry::Hermitian => rows * (rows + 1) / 2,
        });
        check_entry_count(entries).map_err(|error| error.to_string())?;
        if banner.symmetry != Symmetry::General && rows != columns {
            return Err(format!("the banner declares a symmetry, but {rows} × {columns} is not square"));
        }
        Ok(Header { banner, block_size: self.block_size, shape: (rows, columns), entries })
    }
}

fn parse_banner(fields: &[&[u8]]) -> Result<Banner, String> {
    fn choose<T: Copy>(field: Option<&&[u8]>, what: &str, choices: &[(&str, T)]) -> Result<T, String> {
        let word = field.copied().unwrap_or_default();
        choices.iter().find(|choice| choice.0.as_bytes() == word).map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
            format!("the banner's {what} is {}, and not one of {}", quoted(word), names.join(", "))
        })
    }
    use Symmetry::*;
    let kinds = [
        ("real", 1),
        ("double", 1),
        ("float", 1),
        ("integer", 1),
        ("unsigned-integer", 1),
        ("complex", 2),
        ("pattern", 0),
    ];
    let symmetries =
        [("general", General), ("symmetric", Symmetric), ("skew-symmetric", Skew), ("hermitian", Hermitian)];
    // Some programs leave the field out, and mean real values.
    let has_field = !fields.get(2).is_some_and(|word| symmetries.iter().any(|it| it.0.as_bytes() == *word));
    let banner = Banner {
        vector: choose(fields.first(), "object", &[("matrix", false), ("vector", true)])?,
        coordinate: choose(fields.get(1), "format", &[("coordinate", true), ("array", false)])?,
        parts: if has_field { choose(fields.get(2), "field", &kinds)? } else { 1 },
        symmetry: choose(fields.get(2 + usize::from(has_field)), "symmetry", &symmetries)?,
    };
    if banner.parts == 0 && !banner.coordinate {
        Err("an array cannot be a pattern".into())
    } else {
        Ok(banner)
    }
}
