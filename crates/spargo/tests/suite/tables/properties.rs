//! What holds for every table, tried on generated ones.

use std::fs;

use spargo::{
    Dense, Layout, Result, Tensor,
    io::{self, Reader},
};

use super::readers::*;
use crate::support::Random;

/// Seeded matrices, with any separator, decimal mark, line end, title, header and labels.
pub fn no_dress_changes_a_table() -> Result<()> {
    let mut random = Random(1);
    for _ in 0..500 {
        let (rows, columns) = (1 + random.below(6), 2 + random.below(4));
        let values = Vec::from_iter((0..rows * columns).map(|_| (random.below(4000) as f64 - 1999.5) / 8.0));
        let mut pick = |choices: &[&'static str]| choices[random.below(choices.len())];
        let (separator, end) = (pick(&[",", ";", "\t", "|", " ", ", "]), pick(&["\n", "\r\n", "\r", "\n\n"]));
        let point = if [";", "\t", "|"].contains(&separator) { pick(&[".", ","]) } else { "." };
        let mut text = pick(&[
            "",
            "\u{feff}",
            "# 2 March\n",
            "Results\n",
            "Loads of the bridge at noon on 2 March, in kN\n",
        ])
        .to_owned();
        let (name, label) = (pick(&["", "load", "V"]), pick(&["", "2020-01-0", "row"]));
        let mut push = |label: Option<String>, cells: Vec<String>| {
            text += &(Vec::from_iter(label.into_iter().chain(cells)).join(separator) + end)
        };
        if !name.is_empty() {
            push(
                (!label.is_empty()).then(|| "when".into()),
                (1..=columns).map(|k| format!("{name}{k}")).collect(),
            );
        }
        for (k, row) in values.chunks(columns).enumerate() {
            push(
                (!label.is_empty()).then(|| format!("{label}{k}")),
                row.iter().map(|value| value.to_string().replace('.', point)).collect(),
            );
        }
        all_give(matrix, &show(&values, columns)?, &[&text]);
        all_give(samples, &show(&values, columns)?, &[&text]);
    }
    Ok(())
}

/// Whatever stands in one cell, a table of values is read with all its rows, or refused.
pub fn no_row_is_dropped() -> Result<()> {
    let cells =
        ["", "x", "#NV", "####", "#DIV/0!", "NA", "-", "1 2", "\"", "1.5.", "5 %", "2020-01-01", "id"];
    for (rows, place, cell) in [2, 1200]
        .into_iter()
        .flat_map(|rows| (0..6).flat_map(move |place| cells.map(|cell| (rows, place, cell))))
    {
        let mut table = vec![["1.5", "2.5", "3.5"]; rows];
        table[place / 3 * (rows - 1)][place % 3] = cell;
        let text = String::from_iter(table.iter().map(|row| row.join(",") + "\n"));
        for read in [matrix, samples, gappy, plane, features] {
            let Ok(shown) = read(&Reader::default(), &text) else { continue };
            assert_eq!(shown.split(['|', ' ']).count(), 3 * rows, "{cell:?} at {place} of {rows} rows");
        }
    }
    Ok(())
}

pub fn integers_read_back() -> Result<()> {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Random(2));
    for first in [[2016, 2017, 2018], [260, 235, 280]] {
        let (path, values) = (folder.path().join("a.csv"), [&first[..], &[98, 106, 85].repeat(9)].concat());
        io::write_indices(&path, &Tensor::new(&[10, 3], values)?)?;
        assert_eq!(io::read_dense::<f64>(&path)?.shape(), (10, 3));
    }
    for round in 0..600 {
        let (shape, path) = (
            [1 + random.below(5), 1 + random.below(4)],
            folder.path().join(["a.csv", "a.txt", "a.tsv"][round % 3]),
        );
        let values = Vec::from_iter((0..shape[0] * shape[1]).map(|_| random.below(4) as f64));
        match round % 2 {
            0 => io::write_indices(
                &path,
                &Tensor::new(&shape, Vec::from_iter(values.iter().map(|&it| it as i64)))?,
            )?,
            _ => io::write_dense(&path, &Dense::new(shape.into(), Layout::RowMajor, &values[..])?)?,
        }
        let (text, expected) = (fs::read_to_string(&path).unwrap(), show(&values, shape[1])?);
        [matrix, square, features].into_iter().for_each(|read| all_give(read, &expected, &[&text]));
    }
    Ok(())
}
