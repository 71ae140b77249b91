use std::path::Path;

use super::failure::{Failure, Outcome};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    MatrixMarket { gzip: bool },
    Table { gzip: bool, separator: u8 },
    Npy,
    Npz,
}

/// The extension in lower case, and whether `.gz` follows it.
fn extension(path: &Path) -> (String, bool) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, gzip) = name.strip_suffix(".gz").map_or((&*name, false), |rest| (rest, true));
    (name.rsplit_once('.').unwrap_or_default().1.into(), gzip)
}

impl Format {
    /// Edge lists go by a few more names.
    pub fn of_edges(path: &Path) -> Outcome<Self> {
        let (extension, gzip) = extension(path);
        match &*extension {
            "edges" | "edgelist" | "el" => Ok(Self::Table { gzip, separator: b' ' }),
            _ => Self::of(path).map_err(|_| {
                Failure::new("unknown extension; use .txt, .csv, .tsv or .edges for an edge list, also with .gz, or .mtx, .npy or .npz")
            }),
        }
    }

    pub fn of(path: &Path) -> Outcome<Self> {
        let (extension, gzip) = extension(path);
        match &*extension {
            "mtx" | "mm" => Ok(Self::MatrixMarket { gzip }),
            "csv" => Ok(Self::Table { gzip, separator: b',' }),
            "tsv" => Ok(Self::Table { gzip, separator: b'\t' }),
            "txt" => Ok(Self::Table { gzip, separator: b' ' }),
            "npy" if !gzip => Ok(Self::Npy),
            "npz" if !gzip => Ok(Self::Npz),
            _ => Err(Failure::new(
                "unknown extension; use .mtx, .npy, .npz, .csv, .tsv or .txt, the text ones also with .gz",
            )),
        }
    }
}
