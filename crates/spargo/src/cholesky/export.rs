//! The factor as an ordinary sparse matrix.

use super::Analysis;
use crate::{
    Csr, Pattern, Result, Scalar,
    device::host,
    matrix::{
        Rows,
        indices::{gather, invert_permutation},
    },
};

/// `L` in the order of the analysis's permutation, without its zeros.
pub(super) fn lower<T: Scalar>(analysis: &Analysis, panels: &[T]) -> Result<Csr<'static, T>> {
    let (supernodes, n) = (&analysis.symbolic().supernodes, analysis.permutation().len());
    let places = gather(&invert_permutation(analysis.permutation())?, &supernodes.order)?;
    let (numbers, owners) = (invert_permutation(&places)?, supernodes.owners()?);
    let column = |j: usize| {
        let (number, s) = (numbers[j] as usize, owners[numbers[j] as usize] as usize);
        let (columns, height) = (supernodes.columns(s), supernodes.height(s));
        let values = &panels[supernodes.panel(s)][(number - columns.start) * (height + 1)..];
        let rows = (number as u32..columns.end as u32).chain(supernodes.rows(s).iter().copied());
        rows.map(|row| places[row as usize] as usize).zip(values).filter(|entry| *entry.1 != T::default())
    };
    let mut next = host::zeros::<u32>(n)?;
    (0..n).flat_map(column).for_each(|(i, _)| next[i] += 1);
    let mut rows = Rows::with_lengths(n, n, |i| next[i] as usize)?;
    let mut values = host::zeros(rows.columns.len())?;
    next.copy_from_slice(&rows.offsets[..n]);
    for j in 0..n {
        for (i, &value) in column(j) {
            (rows.columns[next[i] as usize], values[next[i] as usize]) = (j as u32, value);
            next[i] += 1;
        }
    }
    Csr::new(Pattern::on_host(rows, 1), values)
}
