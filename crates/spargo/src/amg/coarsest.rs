//! The inverse of the coarsest matrix. It is so small that the host computes it, and a cycle then needs one product.

use super::level::Level;
use crate::{
    Bsr, Error, Result, Scalar,
    matrix::build,
    scalar::{convert, modulus, quotient},
};

/// A level with no more unknowns is the coarsest.
pub(super) const MOST_UNKNOWNS: usize = 100;

/// `A⁻¹`, with all its entries stored, on the device of `A`. Where `A` is singular, as with a constant null space, the unknowns whose
/// pivots are lost stay at zero. That still solves every system that has a solution, and keeps the symmetry. It also returns their number.
///
/// `finer` is the level that `A` was made from, if this rank has that whole.
pub(super) fn inverse<T: Scalar>(
    a: &Bsr<T>,
    finer: Option<&Level<T>>,
    is_finest: bool,
) -> Result<(Bsr<'static, T>, usize)> {
    let (on_host, n) = (a.on_host()?, a.shape().0);
    match on_host.check_finite() {
        Err(_) if !is_finest => {
            return Err(Error::UnsuitedToMultigrid { cause: "its coarse levels overflow", row: None });
        }
        checked => checked?,
    }
    let mut rows = vec![vec![T::Wide::default(); n]; n];
    on_host.entries()?.for_each(|(i, j, value)| rows[i][j] = convert(value));
    let is_hollow =
        |&i: &usize| modulus(rows[i][i]) == 0.0 && rows[i].iter().any(|&value| modulus(value) > 0.0);
    if let Some(row) = (0..n).find(is_hollow).filter(|_| is_finest) {
        return Err(Error::UnsuitedToMultigrid { cause: "has a zero on the diagonal", row: Some(row) });
    }

    // A whole null vector may have become one unknown. Its diagonal entry is then rounding alone, which only the finer level can show.
    let mut sizes = finer.map_or_else(|| Ok(vec![0.0; n]), Level::coarse_sizes)?;
    (0..n).for_each(|i| sizes[i] = sizes[i].max(modulus(rows[i][i])));

    // The products that led here leave a null vector with a pivot far above ε, so a true pivot may be dropped with it.
    let is_kept = invert_in_place(&mut rows, &sizes, T::EPSILON.powf(2.0 / 3.0));
    let dropped = (0..n).filter(|&i| !is_kept[i] && sizes[i] > 0.0).count();
    let fill = |i: usize, columns: &mut [u32], values: &mut [T]| {
        for j in 0..n {
            columns[j] = j as u32;
            values[j] = if is_kept[i] && is_kept[j] { convert(rows[i][j]) } else { T::default() };
        }
    };
    Ok((build((n, n), 1, |_| n, fill)?.to(a.device())?, dropped))
}

/// Gauss-Jordan elimination. Each pivot is the diagonal entry that has kept the largest fraction of its row's size, for as long as
/// that exceeds `least_fraction`. Returns which rows had a pivot; among those, `rows` then holds the inverse.
fn invert_in_place<T: Scalar>(rows: &mut [Vec<T>], sizes: &[f64], least_fraction: f64) -> Vec<bool> {
    let n = rows.len();
    let mut is_kept = vec![false; n];
    loop {
        let fractions = (0..n).filter(|&i| !is_kept[i]).map(|i| (i, modulus(rows[i][i]) / sizes[i]));
        let usable = fractions.filter(|&(_, fraction)| fraction > least_fraction && fraction.is_finite());
        let Some((k, _)) = usable.max_by(|a, b| a.1.total_cmp(&b.1)) else { return is_kept };
        is_kept[k] = true;

        let mut pivot_row = std::mem::take(&mut rows[k]);
        let reciprocal = quotient(T::ONE, std::mem::replace(&mut pivot_row[k], T::ONE));
        pivot_row.iter_mut().for_each(|value| *value = *value * reciprocal);
        for row in rows.iter_mut().filter(|row| !row.is_empty()) {
            let multiple = std::mem::take(&mut row[k]);
            row.iter_mut().zip(&pivot_row).for_each(|(value, &above)| *value -= multiple * above);
        }
        rows[k] = pivot_row;
    }
}
