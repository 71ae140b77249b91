//! The format that a file's name asks for.

use std::path::Path;

use super::failure::{Outcome, refuse};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    MatrixMarket,
    Table {
        separator: u8,
    },
    Npy,
    Npz,
    HarwellBoeing,
    Petsc,
    /// A list of (row, column, value).
    Entries,
    Tar,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    Gzip,
    Bzip2,
}

#[derive(Clone, Copy)]
pub(super) struct Format {
    pub kind: Kind,
    pub compression: Option<Compression>,
}

impl Format {
    pub fn of(path: &Path) -> Outcome<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (extension, compression) = match Vec::from_iter(name.split('.').skip(1))[..] {
            [.., "tgz"] => ("tar", Some(Compression::Gzip)),
            [.., extension, "gz"] => (extension, Some(Compression::Gzip)),
            [.., extension, "bz2"] => (extension, Some(Compression::Bzip2)),
            [.., extension] => (extension, None),
            [] => ("", None),
        };
        let kind = match extension {
            "mtx" | "mm" => Kind::MatrixMarket,
            "csv" => Kind::Table { separator: b',' },
            "tsv" => Kind::Table { separator: b'\t' },
            "txt" => Kind::Table { separator: b' ' },
            "npy" if compression.is_none() => Kind::Npy,
            "npz" if compression.is_none() => Kind::Npz,
            "rb" | "hb" | "rua" | "cua" => Kind::HarwellBoeing,
            "petsc" => Kind::Petsc,
            "ijv" => Kind::Entries,
            "tar" => Kind::Tar,
            _ => refuse!(
                "unknown extension; use .npy or .npz, or, also with .gz or .bz2, one of .mtx, .csv, .tsv, .txt, .rb, .hb, .petsc, .ijv and .tar"
            ),
        };
        Ok(Self { kind, compression })
    }

    pub fn is_npy(path: &Path) -> bool {
        Self::of(path).is_ok_and(|format| format.kind == Kind::Npy)
    }
}

/// Whether a file of this name is expected to be a table, which is any name that no other format has.
pub fn is_named_as_table(path: &Path) -> bool {
    Format::of(path).map_or(true, |format| matches!(format.kind, Kind::Table { .. }))
}
