use std::path::Path;

use super::failure::{Failure, Outcome};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    MatrixMarket { gzip: bool },
    Table { gzip: bool, separator: u8 },
    Npy,
    Npz,
}

impl Format {
    pub fn of(path: &Path) -> Outcome<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, gzip) = name.strip_suffix(".gz").map_or((&*name, false), |rest| (rest, true));
        match name.rsplit_once('.').unwrap_or_default().1 {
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
