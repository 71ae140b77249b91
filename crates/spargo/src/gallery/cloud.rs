//! A graph Laplacian on random points, which has no structure for an ordering or a cache to use.

use super::grid::Grid;
use crate::{
    Bsr, Coo, Result, Scalar, device::host, matrix::indices::group_by_key, random::uniform, scalar::convert,
};

/// The rows of the points below this x have their diagonal doubled.
const GROUNDED: f64 = 0.02;

/// One point for each cell of the grid. Two are tied, with the weight 1 / distance, if either is among the other's 4 × `axes` nearest.
pub(super) fn laplacian<T: Scalar>(grid: &Grid, axes: usize) -> Result<Bsr<'static, T>> {
    let (n, side) = (grid.checked_cells(8)?, grid.sides[0]);
    let coordinate = |i: usize, axis: usize| if axis < axes { uniform(axis as u64, i as u64) } else { 0.0 };
    let points = host::tabulate(n, |i| [0, 1, 2].map(|axis| coordinate(i, axis)))?;
    let distance = |i: usize, j: usize| {
        (0..3).map(|axis| (points[i][axis] - points[j][axis]).powi(2)).sum::<f64>().sqrt()
    };
    let cell_of = |i: usize| points[i].map(|x| (x * side as f64) as usize);
    let number = |[x, y, z]: [usize; 3]| x + side * (y + side * z);
    let by_cell = group_by_key(&host::tabulate(n, |i| number(cell_of(i)) as u32)?)?;

    // The cells within `reach` of a point's own hold every point within `reach / side` of it.
    let count = (4 * axes).min(n - 1);
    let nearest = host::tabulate(n, |i| {
        let within = |reach: usize| {
            let [xs, ys, zs] = [0, 1, 2].map(|axis| {
                cell_of(i)[axis].saturating_sub(reach)..grid.sides[axis].min(cell_of(i)[axis] + reach + 1)
            });
            let cells = zs
                .flat_map(|z| ys.clone().map(move |y| (y, z)))
                .flat_map(|(y, z)| xs.clone().map(move |x| number([x, y, z])));
            let others = cells
                .filter(|&cell| cell < by_cell.len())
                .flat_map(|cell| by_cell.row(cell))
                .map(|&j| (distance(i, j as usize), j));
            Vec::from_iter(others.filter(|&(far, j)| j as usize != i && far * side as f64 <= reach as f64))
        };
        let mut found = (2..)
            .map(within)
            .find(|found| found.len() >= count)
            .expect("a wide enough reach holds all points");
        found.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        Vec::from_iter(found[..count].iter().map(|&(_, j)| j))
    })?;

    let (mut whole, mut degrees) = (Coo::new((n, n))?, host::zeros::<f64>(n)?);
    for (i, j) in (0..n).flat_map(|i| nearest[i].iter().map(move |&j| (i, j as usize))) {
        if i < j || !nearest[j].contains(&(i as u32)) {
            let weight = 1.0 / distance(i, j);
            for (row, column) in [(i, j), (j, i)] {
                whole.push(row, column, convert(-weight))?;
                degrees[row] += weight;
            }
        }
    }
    (0..n).try_for_each(|i| {
        whole.push(i, i, convert(degrees[i] * if points[i][0] < GROUNDED { 2.0 } else { 1.0 }))
    })?;
    whole.into_csr().map(Bsr::from)
}
