//! The unknowns that should be a 2 × 2 pivot together (Duff and Pralet, 2005).

use super::scaling::{equilibrate, largest_scale, weak_below};
use crate::{
    Bsr, Progress, Result, Scalar, Vector,
    device::{host, parallel, threads::SharedSlice},
    matrix::indices::NONE,
    ordering::matching::Matching,
    scalar::modulus,
};

/// Each unknown's partner, or [`NONE`]. The matrix has scalar entries and is on the host, as are its equilibrating `scales`.
/// Those become the matching's own.
pub(super) fn find<T: Scalar>(
    a: &Bsr<T>,
    scales: &mut Vector<'static, f64>,
    progress: &Progress,
) -> Result<Vec<u32>> {
    let (rows, values, n) = (a.pattern().rows(), a.values().as_slice()?, scales.len());
    let scaled = |scales: &[f64], i: usize, k: usize| {
        modulus(values[k]) * scales[rows.columns[k] as usize] * scales[i]
    };

    // 1. Match the scaled matrix.
    let mut moduli = host::zeros(values.len())?;
    let (shared, old) = (SharedSlice::new(&mut moduli), scales.as_mut_slice()?);
    // SAFETY: each row writes the positions of its own entries.
    parallel::for_each(n, 1, |i| rows.range(i).for_each(|k| unsafe { shared.write(k, scaled(old, i, k)) }));
    let matching = Matching::symmetric(rows, &moduli, progress)?;

    // 2. Take over its scaling.
    let limit = largest_scale::<T>();
    parallel::for_each_chunk(old, 1, 1, |i, scale| {
        scale[0] = (scale[0] * matching.log_scale(i).floor().exp2()).clamp(limit.recip(), limit);
    });
    equilibrate(a, scales)?;
    let scales = scales.as_slice()?;
    let diagonal = host::tabulate(n, |i| rows.find(i, i).map_or(0.0, |k| scaled(scales, i, k)))?;
    let weak = weak_below::<T>();
    let is_weak = |i: usize| diagonal[i] < weak;

    // 3. The matching leads from each unknown to a neighbour, in paths and cycles. Split those, the paths from their starts.
    let (mut partners, mut is_seen, mut chain) =
        (host::tabulate(n, |_| NONE)?, host::zeros::<bool>(n)?, Vec::new());
    for start in (0..n).filter(|&i| matching.row_of[i] == NONE).chain(0..n) {
        chain.clear();
        let mut next = start;
        while is_seen.get(next) == Some(&false) {
            is_seen[next] = true;
            chain.push(next);
            next = matching.column_of[next] as usize;
        }
        // An odd cycle leaves one unknown alone, which should have a strong diagonal.
        if next == start && chain.len() % 2 == 1 {
            let strongest =
                (0..chain.len()).max_by(|&k, &l| diagonal[chain[k]].total_cmp(&diagonal[chain[l]]));
            chain.rotate_left(strongest.map_or(0, |k| k + 1));
        }
        for &[i, j] in chain.as_chunks().0.iter().filter(|pair| pair.iter().any(|&i| is_weak(i))) {
            (partners[i], partners[j]) = (j as u32, i as u32);
        }
    }
    Ok(partners)
}
