//! `spargo info`.

use serde_json::json;
use spargo::{Complex64, Csr, MAX_BLOCK_SIZE, Result, Scalar, ilu};

use crate::{
    arguments::Info,
    console::Console,
    files::Inputs,
    input::{self, Input},
    plot::{self, Picture},
    report::{Report, count},
};

/// The side of the picture in the terminal, in dots. A character has 2 × 4 of them.
const TEXT_DOTS: usize = 64;

/// Blocks are suggested if the matrix's entries fill at least this share of them.
const FULL_ENOUGH: f64 = 0.65;

pub fn run(arguments: &Info, report: &mut Report, console: &Console) -> Result<()> {
    arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;
    let outputs = [("the plot", arguments.plot.as_deref())];
    let inputs = Inputs::new(&[Some(&arguments.matrix)], &outputs, &arguments.tables, console)?
        .symmetric(&arguments.matrix, arguments.triangle.symmetric)?;
    let input = Input::open(&arguments.matrix, &inputs, report)?;
    if let Some(batch) = input.batch_count().filter(|_| arguments.plot.is_none()) {
        let ((rows, columns), field) = (input.shape(), if input.is_complex() { "complex" } else { "real" });
        report.fields(json!({ "batch": batch, "rows": rows, "columns": columns, "field": field }));
        report
            .line("size", format_args!("{} of {} × {}, {field}", count(batch), count(rows), count(columns)));
        return Ok(());
    }
    if input.is_complex() {
        describe::<Complex64>(input, arguments, report)
    } else {
        describe::<f64>(input, arguments, report)
    }
}

fn describe<T: Scalar>(input: Input, arguments: &Info, report: &mut Report) -> Result<()> {
    let (declared, base) = (input.block_size().filter(|&size| size > 1), input.index_base());
    let a = input.into_csr::<T>()?;
    let ((rows, columns), nnz, field) = (a.shape(), a.nnz(), if T::IS_COMPLEX { "complex" } else { "real" });
    let lengths = || a.pattern().row_ranges().map(|row| row.len());
    let (shortest, longest) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
    report.fields(json!({ "rows": rows, "columns": columns, "nnz": nnz, "field": field, "shortest_row": shortest, "longest_row": longest }));
    report.line("size", format_args!("{} × {}, {field}", count(rows), count(columns)));
    report.line(
        "entries",
        format_args!("{}, from {} to {} in a row", count(nnz), count(shortest), count(longest)),
    );
    if let Err(error) = a.check_finite() {
        report.note(error.counting_from(base).to_string());
    }

    let block_size = describe_blocks(&a, declared, report)?;
    if rows == columns {
        describe_square(&a, block_size, report)?;
    }
    for (k, line) in Picture::new(a.pattern(), TEXT_DOTS).braille().into_iter().enumerate() {
        report.line(if k == 0 { "pattern" } else { "" }, format_args!("│{line}│"));
    }
    if let Some(path) = &arguments.plot {
        plot::pattern(path, &input::title(&arguments.matrix), a.pattern(), base)?;
        report.line("written", path.display());
    }
    Ok(())
}

/// Returns the block size that a solve would use.
fn describe_blocks<T: Scalar>(a: &Csr<T>, declared: Option<usize>, report: &mut Report) -> Result<usize> {
    let fill = |size| a.nnz_in_blocks(size).ok().map(|stored| (size, a.nnz() as f64 / stored as f64));
    let fullest = || {
        (2..=MAX_BLOCK_SIZE)
            .filter_map(fill)
            .filter(|it| it.1 >= FULL_ENOUGH)
            .max_by(|a, b| a.1.total_cmp(&b.1))
    };
    let given = declared.and_then(fill);
    let found = given.or_else(fullest);
    report.fields(json!({ "block_size": found.map_or(1, |it| it.0), "block_fill": found.map_or(1.0, |it| it.1), "declared_block_size": declared }));
    report.line(
        "blocks",
        found.map_or("none".into(), |(size, fill)| {
            let source = if given.is_some() {
                "as declared".into()
            } else {
                format!("not declared; try --block-size {size}")
            };
            format!("{size} × {size}, {:.0}% full, {source}", 100.0 * fill)
        }),
    );
    Ok(given.map_or(1, |it| it.0))
}

fn describe_square<T: Scalar>(a: &Csr<T>, block_size: usize, report: &mut Report) -> Result<()> {
    let (hermitian, pattern) = (a.is_hermitian()?, a.pattern().is_symmetric());
    report.fields(json!({ "symmetric": hermitian, "pattern_symmetric": pattern }));
    report.line(
        "symmetry",
        match (hermitian, pattern) {
            (true, _) if T::IS_COMPLEX => "Hermitian",
            (true, _) => "symmetric",
            (false, true) => "of the pattern only",
            (false, false) => "none",
        },
    );

    let (mut bandwidth, mut zeros) = (0, a.shape().0);
    for (row, column, value) in a.entries()? {
        bandwidth = bandwidth.max(row.abs_diff(column));
        zeros -= usize::from(row == column && value != T::default());
    }
    let (lower, upper) = ilu::levels(a.to_bsr(block_size)?.pattern())?;
    report.fields(json!({ "bandwidth": bandwidth, "zero_diagonals": zeros, "levels_lower": lower, "levels_upper": upper }));
    report.line(
        "diagonal",
        format_args!("{} zero or absent; entries lie up to {} from it", count(zeros), count(bandwidth)),
    );
    report.line(
        "levels",
        format_args!("{} in L and {} in U, at block size {block_size}", count(lower), count(upper)),
    );
    Ok(())
}
