//! From `C S Cᴴ` to `L`, `D` and the permutation.
//!
//! With a slab's rows and columns in the order of its pivots, its square of `C` is lower triangular but for the 2 × 2 pivots.
//! If `B` is the block diagonal of that, then `L = C B⁻¹` and `D = B S Bᴴ`. The panels hold the square's inverse `G`, whose block diagonal is `B⁻¹`.

use std::ops::Range;

use super::{
    Symmetry,
    engine::{Engine, Scaled},
    slab::Step,
};
use crate::{
    Bsr, Complex64, Coo, Csr, Result, Scalar,
    device::host,
    matrix::indices::{gather, invert_permutation},
    multifrontal::{SLAB, Supernodes},
    random,
};

/// A factorization `A[p][:, p] = L D Lᴴ`, on the host. For a complex symmetric matrix it is `L D Lᵀ`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parts<T> {
    /// `p`: row `k` of the factor belongs to row `p[k]` of the matrix.
    pub permutation: Vec<u32>,
    /// `L`, with its diagonal of ones. It stores no zeros.
    pub lower: Csr<'static, T>,
    /// `D`, with blocks of 1 × 1 and 2 × 2. A pivot that is zero to working precision is left out.
    pub diagonal: Csr<'static, T>,
}

impl<T: Scalar> Parts<T> {
    /// The relative error of their product, as a random vector shows it. The matrix is on the host, and is taken as scaled.
    pub(super) fn error(&self, a: &Bsr<T>, Scaled { scales, symmetry }: Scaled) -> Result<f64> {
        let (scales, p) = (scales.as_slice()?, &self.permutation);
        let v = host::tabulate(p.len(), |i| Complex64::from(random::normal(3, i as u64) * scales[i]))?;
        let exact = product(a.entries()?, &v)?;

        let adjoint = self.lower.entries()?.map(|(i, j, value)| (j, i, symmetry.mirror(value)));
        let inner = product(self.diagonal.entries()?, &product(adjoint, &gather(&v, p)?)?)?;
        let (mut error, mut size) = (0.0, f64::MIN_POSITIVE);
        for (found, &row) in product(self.lower.entries()?, &inner)?.into_iter().zip(p) {
            let (exact, scale) = (exact[row as usize], scales[row as usize]);
            error = f64::max(error, (found - exact).norm() * scale);
            size = f64::max(size, exact.norm() * scale);
        }
        Ok(error / size)
    }
}

/// A square matrix, given by its entries, times `x`.
fn product<T: Scalar>(
    entries: impl Iterator<Item = (usize, usize, T)>,
    x: &[Complex64],
) -> Result<Vec<Complex64>> {
    let mut y = host::zeros(x.len())?;
    entries.for_each(|(i, j, value)| y[i] += value.widen() * x[j]);
    Ok(y)
}

pub(super) fn parts<T: Scalar>(
    supernodes: &Supernodes,
    engine: &dyn Engine<T>,
    scaled: Scaled,
    lost: &[usize],
) -> Result<Parts<T>> {
    let (n, steps) = (supernodes.order.len(), engine.pivots().steps()?);
    let (panels, mut signs) =
        (engine.panels()?.moved_to(&crate::Device::cpu())?, engine.pivots().signs.to_vec()?);
    lost.iter().for_each(|&column| signs[column] = 0.0);
    let slabs = || {
        (0..supernodes.len()).flat_map(|s| {
            let columns = supernodes.columns(s);
            columns.clone().step_by(SLAB).map(move |first| (s, first..columns.end.min(first + SLAB)))
        })
    };
    let positions = Vec::from_iter(
        slabs()
            .flat_map(|(_, slab)| slab.clone().map(move |column| (slab.start, column)))
            .map(|(first, column)| (first + steps[column].rank()) as u32),
    );
    let columns = invert_permutation(&positions)?;
    let permutation = gather(&supernodes.order, &columns)?;
    let scales = gather(&scaled.scales.to_vec()?, &permutation)?;

    // Undoing the scaling Σ gives Σ⁻¹ L Σ and Σ⁻¹ D Σ⁻¹.
    let (mut lower, mut diagonal) = (Coo::new((n, n))?, Coo::new((n, n))?);
    let push = |to: &mut Coo<T>, i, j, value: Complex64| {
        if value == Complex64::ZERO { Ok(()) } else { to.push(i, j, T::narrow(value)) }
    };
    for (s, slab) in slabs() {
        let (first, height) = (supernodes.columns(s).start, supernodes.height(s));
        let (panel, own) = (&panels.as_slice()?[supernodes.panel(s)], &columns[slab.clone()]);
        // In a row of the front, and the column that was the slab's j-th pivot.
        let entry = |row: usize, j: usize| panel[(own[j] as usize - first) * height + row].widen();
        let g = |i: usize, j: usize| entry(own[i] as usize - first, j);
        let blocks = blocks(&Vec::from_iter(own.iter().map(|&column| steps[column as usize])));
        let square = unit_lower(&g, &blocks);

        for j in 0..slab.len() {
            let (column, block) = (slab.start + j, blocks[j].clone());
            for i in block.clone() {
                let term = |k| {
                    inverse(&g, &block, i, k)
                        * signs[own[k] as usize]
                        * Symmetry::mirror(scaled.symmetry, inverse(&g, &block, j, k))
                };
                let value: Complex64 = block.clone().map(term).sum();
                push(&mut diagonal, slab.start + i, column, value / scales[slab.start + i] / scales[column])?;
            }
            for i in j..slab.len() {
                push(
                    &mut lower,
                    slab.start + i,
                    column,
                    square[i][j] * (scales[column] / scales[slab.start + i]),
                )?;
            }
            for below in slab.end - first..height {
                let row = positions[supernodes.row_at(s, below)] as usize;
                let value: Complex64 = block.clone().map(|k| entry(below, k) * g(k, j)).sum();
                push(&mut lower, row, column, value * (scales[column] / scales[row]))?;
            }
        }
    }
    Ok(Parts { permutation, lower: lower.into_csr()?, diagonal: diagonal.into_csr()? })
}

/// For each pivot of a slab in turn, those of its block.
fn blocks(steps: &[Step]) -> Vec<Range<usize>> {
    let block = |j: usize| match j.checked_sub(1) {
        Some(before) if steps[before].starts_pair() => before..j + 1,
        _ => j..j + 1 + usize::from(steps[j].starts_pair()),
    };
    (0..steps.len()).map(block).collect()
}

/// Entry `(i, j)` of `B`, the inverse of a block on the diagonal of `G`.
fn inverse(g: &impl Fn(usize, usize) -> Complex64, block: &Range<usize>, i: usize, j: usize) -> Complex64 {
    let (p, q) = (block.start, block.end - 1);
    if p == q {
        return g(p, p).inv();
    }
    let cofactor = if i == j { g(p + q - i, p + q - i) } else { -g(i, j) };
    cofactor / (g(p, p) * g(q, q) - g(p, q) * g(q, p))
}

/// A slab's square of `L`, by rows. It solves `(B G) L = I`, where `B G` is lower triangular with identities on its diagonal.
fn unit_lower(g: &impl Fn(usize, usize) -> Complex64, blocks: &[Range<usize>]) -> Vec<[Complex64; SLAB]> {
    let mut rows = vec![[Complex64::ZERO; SLAB]; blocks.len()];
    for (i, block) in blocks.iter().enumerate() {
        rows[i][i] = Complex64::ONE;
        for k in 0..block.start {
            let multiple: Complex64 = block.clone().map(|l| inverse(g, block, i, l) * g(l, k)).sum();
            for j in 0..=k {
                rows[i][j] = rows[i][j] - multiple * rows[k][j];
            }
        }
    }
    rows
}
