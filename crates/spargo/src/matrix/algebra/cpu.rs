//! Sparse algebra on the CPU. A product is formed row by row, in an array as wide as the result (Gustavson, 1978).

use std::{cmp::Ordering, ops::Range};

use num_complex::{Complex32, Complex64};

use crate::{
    Bsr, MAX_BLOCK_SIZE, Pattern, Result, Scalar,
    device::{
        host, parallel,
        threads::{SharedSlice, map_ranges},
    },
    matrix::{Rows, build, collect_rows, for_each_block_size},
    scalar::table_of,
};

pub(super) fn transpose<T: Scalar>(a: &Bsr<T>, conjugate: bool) -> Result<Bsr<'static, T>> {
    let ((rows, positions), values, b) =
        (a.pattern.rows().transposed()?, a.values.as_slice()?, a.block_size());
    let mirrored = host::tabulate(values.len(), |k| {
        let (block, i, j) = if b == 1 { (k, 0, 0) } else { (k / (b * b), k / b % b, k % b) };
        let mirror = values[(positions[block] as usize * b + j) * b + i];
        if conjugate { mirror.conj() } else { mirror }
    })?;
    Bsr::new(Pattern::on_host(rows, b), mirrored)
}

/// The pattern of `A B`, unless it has more than `most_blocks` blocks.
pub(super) fn symbolic(a: &Rows, b: &Rows, most_blocks: usize) -> Result<Option<Rows>> {
    // For each column, one more than the last row that had it; and the columns of the current row.
    let workspace = || Ok((host::zeros::<u32>(b.width)?, host::zeros::<u32>(b.width + 1)?));
    let rows = collect_rows::<_, ()>(
        (a.len(), b.width),
        most_blocks,
        workspace,
        |(last_rows, listed), i, columns, _| {
            let (mark, mut count) = (i as u32 + 1, 0);
            for &k in a.row(i) {
                for &j in b.row(k as usize) {
                    // Whether a column is new is unpredictable, so it is listed without a branch.
                    listed[count] = j;
                    count += usize::from(std::mem::replace(&mut last_rows[j as usize], mark) != mark);
                }
            }
            listed[..count].sort_unstable();
            host::reserve(columns, count).map(|()| columns.extend_from_slice(&listed[..count]))
        },
    )?;
    Ok(rows.map(|(rows, _)| rows))
}

/// The patterns and the values of the two factors.
type Factors<'a, T> = [(&'a Rows, &'a [T]); 2];

type Products<T> = [fn(Factors<T>, &Rows, Range<usize>, &mut [T], &mut [T]); MAX_BLOCK_SIZE];

static F32: Products<f32> = for_each_block_size!(multiply_rows::<f32>);
static F64: Products<f64> = for_each_block_size!(multiply_rows::<f64>);
static C32: Products<Complex32> = for_each_block_size!(multiply_rows::<Complex32>);
static C64: Products<Complex64> = for_each_block_size!(multiply_rows::<Complex64>);

/// The `values` of `A B`, whose pattern is `product`.
pub(super) fn numeric<T: Scalar>(a: &Bsr<T>, b: &Bsr<T>, product: &Rows, values: &mut [T]) -> Result<()> {
    let factors = [(a.pattern.rows(), a.values.as_slice()?), (b.pattern.rows(), b.values.as_slice()?)];
    let multiply = table_of::<Products<T>>(&[&F32, &F64, &C32, &C64])[a.block_size() - 1];
    let (area, values) = (a.block_size().pow(2), SharedSlice::new(values));
    let workspace = || host::zeros::<T>(product.width * area);
    map_ranges(product.len(), workspace, |sums, range| {
        let [start, end] = [range.start, range.end].map(|row| product.offsets[row] as usize * area);
        // SAFETY: the ranges of rows are disjoint.
        multiply(factors, product, range, sums, unsafe { values.part(start..end) });
        Ok(())
    })
    .map(drop)
}

/// `sums` has a block for each column. They are zero before and after.
fn multiply_rows<T: Scalar, const B: usize>(
    factors: Factors<T>,
    product: &Rows,
    range: Range<usize>,
    sums: &mut [T],
    values: &mut [T],
) {
    let [(a, left), (b, right)] =
        factors.map(|(rows, values)| (rows, values.as_chunks::<B>().0.as_chunks::<B>().0));
    let sums = &mut sums.as_chunks_mut::<B>().0.as_chunks_mut::<B>().0[..b.width];
    let mut results = values.as_chunks_mut::<B>().0.as_chunks_mut::<B>().0.iter_mut();
    for i in range {
        for (&k, left) in a.row(i).iter().zip(&left[a.range(i)]) {
            let row = b.range(k as usize);
            for (&j, right) in b.columns[row.clone()].iter().zip(&right[row]) {
                // SAFETY: a pattern's columns are below its width.
                let sum = unsafe { sums.get_unchecked_mut(j as usize) };
                for r in 0..B {
                    for t in 0..B {
                        for c in 0..B {
                            sum[r][c] += left[r][t] * right[t][c];
                        }
                    }
                }
            }
        }
        for (&j, result) in product.row(i).iter().zip(&mut results) {
            *result = std::mem::replace(&mut sums[j as usize], [[T::default(); B]; B]);
        }
    }
}

/// The union of row `i` of two patterns, in order: each column with its position in either.
fn merged<'a>(a: &'a Rows, b: &'a Rows, i: usize) -> impl Iterator<Item = (u32, [Option<usize>; 2])> + 'a {
    let (mut left, mut right) = (a.range(i), b.range(i));
    let head =
        |rows: &Rows, rest: &Range<usize>| if rest.is_empty() { u32::MAX } else { rows.columns[rest.start] };
    std::iter::from_fn(move || {
        let (j, k) = (head(a, &left), head(b, &right));
        let positions = match j.cmp(&k) {
            Ordering::Less => [left.next(), None],
            Ordering::Equal => [left.next(), right.next()],
            Ordering::Greater => [None, right.next()],
        };
        (positions != [None; 2]).then_some((j.min(k), positions))
    })
}

pub(super) fn add_scaled<T: Scalar>(a: &Bsr<T>, beta: T, b: &Bsr<T>) -> Result<Bsr<'static, T>> {
    let (left, right, area) = (a.pattern.rows(), b.pattern.rows(), a.block_size().pow(2));
    let (own, added) = (a.values.as_slice()?, b.values.as_slice()?);
    let fill = |i, columns: &mut [u32], sums: &mut [T]| {
        if left.range(i).is_empty() {
            columns.copy_from_slice(right.row(i));
            let terms = &added[right.range(i).start * area..];
            return sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += beta * term);
        }
        let blocks = columns.iter_mut().zip(sums.chunks_exact_mut(area));
        for ((j, [in_a, in_b]), (column, sum)) in merged(left, right, i).zip(blocks) {
            *column = j;
            if let Some(k) = in_a {
                sum.copy_from_slice(&own[k * area..][..area]);
            }
            if let Some(k) = in_b {
                sum.iter_mut().zip(&added[k * area..]).for_each(|(sum, &term)| *sum += beta * term);
            }
        }
    };
    let length =
        |i| if left.range(i).is_empty() { right.range(i).len() } else { merged(left, right, i).count() };
    build((left.len(), left.width), a.block_size(), length, fill)
}

pub(super) fn scale<T: Scalar>(
    a: &mut Bsr<T>,
    of_rows: Option<&[T]>,
    of_columns: Option<&[T]>,
) -> Result<()> {
    let (pattern, values) = (&a.pattern, SharedSlice::new(a.values.as_mut_slice()?));
    parallel::for_each(pattern.shape().0, 1, |i| {
        pattern.for_each_in_row(i, |j, position| {
            // SAFETY: each position belongs to one row.
            let value = unsafe { &mut values.part(position..position + 1)[0] };
            *value = of_rows.map_or(*value, |factors| factors[i] * *value);
            *value = of_columns.map_or(*value, |factors| *value * factors[j]);
        });
    });
    Ok(())
}
