//! Writing: always `general`, so that every entry stands as it is.

use std::io::Write;

use crate::{
    Progress, Scalar,
    io::{
        failure::Outcome,
        number::{write_real, write_whole},
        output::Source,
        text::write_items,
    },
};

pub(in crate::io) fn write<T: Scalar>(
    out: &mut dyn Write,
    source: Source<T>,
    progress: &Progress,
) -> Outcome<()> {
    let field = if T::IS_COMPLEX { "complex" } else { "real" };
    match source {
        Source::Sparse(matrix, block_size) => {
            let ((rows, columns), values) = (matrix.shape(), matrix.values().as_slice()?);
            writeln!(out, "%%MatrixMarket matrix coordinate {field} general")?;
            if block_size > 1 {
                writeln!(out, "% ISTL_STRUCT blocked {block_size} {block_size}")?;
            }
            writeln!(out, "{rows} {columns} {}", values.len())?;
            write_items(out, values.len(), progress, &|positions, text| {
                for ((row, column), &value) in
                    matrix.pattern().places(positions.clone()).zip(&values[positions])
                {
                    for index in [row, column] {
                        write_whole(text, index + 1);
                        text.push(b' ');
                    }
                    write_value(text, value);
                }
            })
        }
        Source::Dense(matrix, _) => {
            let ((rows, columns), entry) = (matrix.shape(), matrix.entries()?);
            writeln!(out, "%%MatrixMarket matrix array {field} general\n{rows} {columns}")?;
            write_items(out, rows * columns, progress, &|positions, text| {
                positions.for_each(|k| write_value(text, entry(k % rows, k / rows)));
            })
        }
    }
}

fn write_value<T: Scalar>(text: &mut Vec<u8>, value: T) {
    write_real(text, value.widen().re);
    if T::IS_COMPLEX {
        text.push(b' ');
        write_real(text, value.widen().im);
    }
    text.push(b'\n');
}
