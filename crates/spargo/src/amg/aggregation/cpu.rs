//! Aggregation on the CPU, in the steps that mod.rs describes.

use super::WEAKEST_RECIPROCAL;
use crate::{
    Bsr, Result, Scalar,
    device::{host, parallel, threads::SharedSlice},
    matrix::{
        Rows, build, collect_all_rows,
        indices::{NONE, indices_where},
    },
    random::{rank, scramble},
    scalar::{modulus, scaled},
};

/// The modes, cut along the aggregates: `width` columns for each.
pub(super) fn cut_modes<T: Scalar>(
    a: &Bsr<T>,
    strength: f64,
    node_rows: usize,
    modes: Option<&[T]>,
    width: usize,
) -> Result<Bsr<'static, T>> {
    let (strong, couplings) = strong_couplings(a, strength, node_rows)?;
    let roots = roots(&strong)?;
    let mut aggregates = host::tabulate(strong.len(), |_| NONE)?;
    roots.iter().zip(0..).for_each(|(&root, number)| aggregates[root as usize] = number);
    for _ in 0..2 {
        aggregates = joined(&strong, &couplings, &aggregates)?;
    }

    let (b, blocks) = (a.block_size(), width / a.block_size());
    let aggregate = |i: usize| aggregates[i - i % node_rows];
    let fill = |i: usize, columns: &mut [u32], values: &mut [T]| {
        columns
            .iter_mut()
            .zip(0..)
            .for_each(|(column, block)| *column = aggregate(i) * blocks as u32 + block);
        for (k, value) in values.iter_mut().enumerate() {
            let (r, mode) = (k / b % b, k / (b * b) * b + k % b);
            let constant = if r == mode { T::ONE } else { T::default() };
            *value = modes.map_or(constant, |modes| modes[(i * b + r) * width + mode]);
        }
    };
    build((strong.len(), roots.len() * blocks), b, |i| if aggregate(i) == NONE { 0 } else { blocks }, fill)
}

fn strong_couplings<T: Scalar>(a: &Bsr<T>, strength: f64, node_rows: usize) -> Result<(Rows, Vec<f64>)> {
    let (rows, values, area) = (a.pattern().rows(), a.values().as_slice()?, a.block_size().pow(2));
    let block = |position: usize| &values[position * area..][..area];
    // The 1-norm of a diagonal block is in range, and with it the square of each scaled entry.
    let size = |i: usize| {
        rows.find(i, i).map_or(0.0, |position| block(position).iter().map(|&value| modulus(value)).sum())
    };
    let scales = host::tabulate(rows.len(), |i| {
        Some(size(i)).filter(|&size| size > 0.0).map_or(0.0, |size| size.powf(-0.5))
    })?;

    collect_all_rows(
        (rows.len(), rows.len()),
        || Ok(Vec::new()),
        |all, i, columns, couplings| {
            if i % node_rows != 0 {
                return Ok(());
            }
            all.clear();
            let neighbours = rows
                .row(i)
                .iter()
                .zip(rows.range(i))
                .filter(|&(&j, _)| j as usize != i && j % node_rows as u32 == 0);
            all.extend(neighbours.map(|(&j, position)| {
                let scale = scales[i] * scales[j as usize];
                (
                    j,
                    block(position)
                        .iter()
                        .map(|value| (value.widen() * scale).norm_sqr())
                        .sum::<f64>()
                        .sqrt(),
                )
            }));
            let largest = all.iter().fold(0.0, |largest, &(_, coupling)| f64::max(largest, coupling));
            let least = (strength * largest).max(1.0 / WEAKEST_RECIPROCAL as f64);
            let mut strong = all.iter().filter(|&&(_, coupling)| coupling >= least);
            strong.try_for_each(|&(j, coupling)| host::push(columns, j).and(host::push(couplings, coupling)))
        },
    )
}

/// In ascending order.
fn roots(strong: &Rows) -> Result<Vec<u32>> {
    // An undecided node's state lies between these two.
    const OUT: u32 = 0;
    const ROOT: u32 = u32::MAX;

    let largest_around = |values: &[u32], i: usize| {
        strong.row(i).iter().fold(values[i], |largest, &j| largest.max(values[j as usize]))
    };
    let is_undecided = |state: u32| state != OUT && state != ROOT;
    let mut states =
        host::tabulate(
            strong.len(),
            |i| if strong.row(i).is_empty() { OUT } else { 1 + scramble(i as u32) },
        )?;
    while states.iter().any(|&state| is_undecided(state)) {
        let near = host::tabulate(strong.len(), |i| largest_around(&states, i))?;
        states = host::tabulate(strong.len(), |i| match states[i] {
            state if !is_undecided(state) => state,
            state => match largest_around(&near, i) {
                ROOT => OUT,
                largest if largest == state => ROOT,
                _ => state,
            },
        })?;
    }
    indices_where(strong.len(), |i| states[i] == ROOT)
}

/// Each node's aggregate, after those without one have joined a neighbour's.
fn joined(strong: &Rows, couplings: &[f64], aggregates: &[u32]) -> Result<Vec<u32>> {
    host::tabulate(strong.len(), |i| {
        let members = strong
            .range(i)
            .filter(|&k| aggregates[i] == NONE && aggregates[strong.columns[k] as usize] != NONE);
        let strongest = members.max_by_key(|&k| rank(couplings[k], strong.columns[k]));
        aggregates[strongest.map_or(i, |k| strong.columns[k] as usize)]
    })
}

/// Modified Gram-Schmidt on each `width` consecutive rows. One that keeps less than `least_fraction` of its norm becomes zero.
pub(super) fn orthonormalize<T: Scalar>(
    bases: &mut Bsr<T>,
    width: usize,
    least_fraction: f64,
    coefficients: &mut [T],
) -> Result<()> {
    let (pattern, b, mut values) = (bases.pattern().clone(), bases.block_size(), bases.values_mut());
    let (rows, values) = (pattern.rows(), SharedSlice::new(values.as_mut_slice()?));
    parallel::for_each_chunk(coefficients, width * width, 1, |aggregate, coefficients| {
        let first_row = rows.range(aggregate * width / b);
        let (start, members) = (first_row.start * b * b, first_row.len());
        // SAFETY: the rows of the aggregates are disjoint, and those of one are equally long.
        let own = unsafe { values.part(start..start + members * b * width) };
        let strips =
            |mode: usize| (0..members).map(move |member| ((mode / b * members + member) * b + mode % b) * b);
        let positions = |mode: usize| strips(mode).flat_map(move |first| first..first + b);
        let dot = |own: &[T], p: usize, q: usize| {
            positions(p).zip(positions(q)).fold(T::default(), |sum, (i, j)| sum + own[i].conj() * own[j])
        };
        for q in 0..width {
            let first_norm = modulus(dot(own, q, q)).sqrt();
            for p in 0..q {
                let projection = dot(own, p, q);
                positions(p).zip(positions(q)).for_each(|(i, j)| own[j] -= projection * own[i]);
                coefficients[p * width + q] = projection;
            }
            let norm = modulus(dot(own, q, q)).sqrt();
            let is_independent = norm > least_fraction * first_norm;
            positions(q).for_each(|j| own[j] = scaled(own[j], if is_independent { 1.0 / norm } else { 0.0 }));
            coefficients[q * width + q] = scaled(T::ONE, if is_independent { norm } else { 0.0 });
        }
    });
    Ok(())
}
