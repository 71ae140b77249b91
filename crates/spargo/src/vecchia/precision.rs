//! From the columns of `T` to its rows, and to `T Tᵀ`, on the host.

use rayon::prelude::*;

use crate::{
    Coo, Csr, Result,
    device::host,
    matrix::{self, Rows, indices::places_in},
};

pub(super) fn transpose(columns: &Rows, values: Vec<f64>) -> Result<Csr<'static, f64>> {
    let shape = (columns.width, columns.len());
    Coo { shape, rows: columns.columns.clone(), columns: columns.owners()?, values }.into_csr()
}

/// `T Tᵀ` in the rows and columns of these ascending sites, given their rows of `T`, and all its columns.
/// An entry and its mirror image add the same terms in the same order.
pub(super) fn among(
    own_rows: &Csr<f64>,
    columns: &Rows,
    weights: &[f64],
    sites: &[u32],
) -> Result<Csr<'static, f64>> {
    let (rows, values, len) = (own_rows.pattern().rows(), own_rows.values().as_slice()?, sites.len());
    let (places, piece) =
        (places_in(sites, columns.width)?, len.div_ceil(8 * rayon::current_num_threads()).max(1));
    let multiply = |first: usize| {
        // For each column of the product, its sum, and one more than the last row that touched it.
        let mut sums = host::zeros::<f64>(len)?;
        let (mut touched, mut product) = (host::zeros::<u32>(len)?, Vec::new());
        for row in first..len.min(first + piece) {
            let mut entries: Vec<(u32, f64)> = Vec::new();
            for k in rows.range(row) {
                for other in columns.range(rows.columns[k] as usize) {
                    let place = places[columns.columns[other] as usize] as usize;
                    if place < len {
                        if std::mem::replace(&mut touched[place], row as u32 + 1) != row as u32 + 1 {
                            entries.push((place as u32, 0.0));
                        }
                        sums[place] += values[k] * weights[other];
                    }
                }
            }
            entries.sort_unstable_by_key(|entry| entry.0);
            entries.iter_mut().for_each(|entry| entry.1 = std::mem::take(&mut sums[entry.0 as usize]));
            product.push(entries.into_boxed_slice());
        }
        Ok(product)
    };
    let pieces: Vec<_> = (0..len).into_par_iter().step_by(piece).map(multiply).collect::<Result<_>>()?;
    let entries = |row: usize| &pieces[row / piece][row % piece];
    let product = matrix::build(
        (len, len),
        1,
        |row| entries(row).len(),
        |row, places, sums| {
            entries(row).iter().enumerate().for_each(|(k, &entry)| (places[k], sums[k]) = entry)
        },
    )?;
    product.check_finite().map(|()| Csr::from_scalar_blocks(product))
}
