//! Each reader as a function from a table's text to its numbers, shown as text.

use std::fs;

use spargo::{
    Dense, Layout, Result,
    io::{MatrixFile, Reader, SampleFile, Samples},
};

/// Rows with `|` between them, or the error.
pub type Shown = Result<String>;

pub fn saved<R>(text: &str, read: impl FnOnce(&std::path::Path) -> Result<R>) -> Result<R> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("table"), text).unwrap();
    read(&folder.path().join("table"))
}

pub fn show(values: &[f64], width: usize) -> Shown {
    let row = |row: &[f64]| Vec::from_iter(row.iter().map(f64::to_string)).join(" ");
    Ok(Vec::from_iter(values.chunks(width).map(row)).join("|"))
}

pub fn show_dense(matrix: Dense<f64>) -> Shown {
    show(matrix.to_layout(Layout::RowMajor)?.values().as_slice()?, matrix.shape().1)
}

pub fn show_file(file: Result<MatrixFile>) -> Shown {
    show_dense(file?.into_dense()?)
}

pub fn show_samples(file: Result<SampleFile>) -> Shown {
    let Samples::Double(samples) = file?.samples else { panic!("text is read in f64") };
    show_dense(samples)
}

pub fn matrix(reader: &Reader, text: &str) -> Shown {
    saved(text, |path| show_file(reader.matrix(path)))
}

pub fn square(reader: &Reader, text: &str) -> Shown {
    saved(text, |path| show_file(reader.square_matrix(path)))
}

pub fn samples(reader: &Reader, text: &str) -> Shown {
    saved(text, |path| show_samples(reader.samples(path)))
}

pub fn gappy(reader: &Reader, text: &str) -> Shown {
    saved(text, |path| show_samples(reader.samples_with_gaps(path, 3)))
}

pub fn plane(reader: &Reader, text: &str) -> Shown {
    saved(text, |path| show_file(reader.locations(path, false)))
}

pub fn sphere(reader: &Reader, text: &str) -> Shown {
    saved(text, |path| show_file(reader.locations(path, true)))
}

pub fn features(reader: &Reader, text: &str) -> Shown {
    let tensor = saved(text, |path| reader.features(path))?.tensor;
    show(tensor.values().as_slice()?, tensor.shape()[1..].iter().product())
}

pub fn edges(reader: &Reader, text: &str) -> Shown {
    let list = saved(text, |path| reader.edges(path, None))?;
    let weight = |e: usize| list.weights.as_ref().map(|weights| weights[e]);
    let edge = |e: usize| [list.sources[e].into(), list.destinations[e].into()].into_iter().chain(weight(e));
    show(&Vec::from_iter((0..list.sources.len()).flat_map(edge)), 2 + usize::from(list.weights.is_some()))
}

pub type Read = fn(&Reader, &str) -> Shown;

#[track_caller]
pub fn all_give(read: Read, expected: &str, texts: &[&str]) {
    for text in texts {
        assert_eq!(
            read(&Reader::default(), text).map_err(|error| error.to_string()).as_deref(),
            Ok(expected),
            "{text:?}"
        );
    }
}

#[track_caller]
pub fn all_fail(read: Read, cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        let outcome = read(&Reader::default(), text).map_err(|error| error.to_string());
        assert!(outcome.as_ref().is_err_and(|message| message.contains(cause)), "{text:?} gave {outcome:?}");
    }
}
