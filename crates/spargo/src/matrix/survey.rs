//! What a sample of rows says of the equations behind a matrix. It costs next to nothing, and is the same on every device.
//!
//! An unknown's *defect* is `‖Σⱼ A[i,j] e‖₁ / Σⱼ ‖A[i,j] e‖₁` for a typical row of blocks `i`, where `e` picks that unknown from each
//! block. It is near 0 if raising the unknown everywhere changes no equation, as for a pressure or a displacement. Such an unknown
//! is coupled across the whole domain, and an iteration then needs coarse levels.

use bytemuck::{Pod, Zeroable};

use super::{Bsr, Pattern, Product, build, halo::Reach};
use crate::{Complex64, Device, Result, Scalar, random, scalar::modulus};

const SAMPLED_ROWS: usize = 512;

/// Entries cancel exactly, or as nearly as single precision allows, if this fraction of them is left.
const CANCELLED: f64 = 1e-5;

/// In a mesh, at most this fraction of the paths of two steps have distinct ends, and no row is as long as a hub's.
const MOST_DISTINCT_ENDS: f64 = 0.7;
const HUB_LENGTH: usize = 2000;

/// Each figure is the median over the sampled rows that have entries off the diagonal.
#[derive(Clone, Debug)]
pub(crate) struct Survey {
    /// The defect of each unknown of a block.
    pub defects: Vec<f64>,
    /// `(|a[i,i]| − Σ |a[i,j]|) / (|a[i,i]| + Σ |a[i,j]|)`, which is 0 for a Laplacian and positive if the diagonal dominates.
    pub dominance: f64,
    /// `Σ a[i,j] / Σ |a[i,j]|`, with the diagonal taken as positive. It is negative for waves.
    pub row_sum: f64,
    /// Whether the diagonal entries are all positive or all negative.
    pub has_diagonal_of_one_sign: bool,
    pub has_zero_on_diagonal: bool,
    /// The unknowns of a node: the block size, or for a scalar matrix that of elasticity, 2 or 3.
    pub node_size: usize,
}

/// A row of scalars.
struct Row {
    index: usize,
    entries: Vec<(usize, Complex64)>,
}

impl Row {
    fn diagonal(&self) -> Complex64 {
        self.entries.iter().find(|&&(j, _)| j == self.index).map_or(Complex64::ZERO, |&(_, value)| value)
    }

    /// The sum and the sum of moduli of the entries in the columns `unknown`, `unknown + step` and so on.
    fn sums(&self, unknown: usize, step: usize) -> (Complex64, f64) {
        let own = self.entries.iter().filter(|&&(j, _)| j % step == unknown);
        own.fold((Complex64::ZERO, 0.0), |(sum, size), &(_, value)| (sum + value, size + modulus(value)))
    }

    fn is_coupled(&self) -> bool {
        self.entries.iter().any(|&(j, value)| j != self.index && value != Complex64::ZERO)
    }

    /// Whether the row depends on a node's other unknowns, but not on their translations.
    fn ignores_other_translations(&self, node_size: usize) -> bool {
        let others = (0..node_size).filter(|&unknown| unknown != self.index % node_size);
        let (left, size) = others
            .map(|unknown| self.sums(unknown, node_size))
            .fold((0.0, 0.0), |(left, total), (sum, size)| (left + modulus(sum), total + size));
        left < CANCELLED * size
    }
}

/// It is 1 if there are no values.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values.filter(|value| !value.is_nan()));
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(1.0)
}

impl Survey {
    /// For a square matrix on any device. With a halo it is collective, and samples the same rows however they are distributed.
    pub fn of<T: Scalar>(a: &Bsr<T>) -> Result<Self> {
        let (rows, b) = (sampled_rows(a)?, a.block_size());
        let coupled = || rows.iter().filter(|row| row.is_coupled());
        let defect = |unknown: usize| {
            median(rows.chunks(b).filter(|node| node.iter().any(Row::is_coupled)).map(|node| {
                let sums = || node.iter().map(|row| row.sums(unknown, b));
                sums().map(|(sum, _)| modulus(sum)).sum::<f64>() / sums().map(|(_, size)| size).sum::<f64>()
            }))
        };
        let is_node_size = |&size: &usize| {
            let agreeing = coupled().filter(|row| row.ignores_other_translations(size)).count();
            b == 1 && a.pattern().first_rank_not_in_groups(size).is_none() && 2 * agreeing > coupled().count()
        };
        let has_sign = |sign: f64| coupled().all(|row| sign * row.diagonal().re > 0.0);
        Ok(Self {
            defects: (0..b).map(defect).collect(),
            dominance: median(coupled().map(|row| 2.0 * modulus(row.diagonal()) / row.sums(0, 1).1 - 1.0)),
            row_sum: median(coupled().map(|row| {
                let (sum, size) = row.sums(0, 1);
                row.diagonal().re.signum() * sum.re / size
            })),
            has_diagonal_of_one_sign: has_sign(1.0) || has_sign(-1.0),
            has_zero_on_diagonal: coupled().any(|row| row.diagonal() == Complex64::ZERO),
            node_size: [3, 2].into_iter().find(is_node_size).unwrap_or(b),
        })
    }

    /// The unknown of a block that has the least defect, with that defect.
    pub fn least_defect(&self) -> (usize, f64) {
        let least = self.defects.iter().copied().enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        least.expect("a block has an unknown")
    }
}

/// Whether the graph of a square matrix is an expander, as a random or a social one is, and no mesh.
///
/// Two steps from a row of `k` blocks there are about `k²` paths. In a mesh, half of them or more end where another does.
/// Of a distributed matrix, each rank looks at its own unknowns, and has a vote for each.
pub(crate) fn is_expander<T: Scalar>(a: &Bsr<T>) -> Result<bool> {
    let ranks = a.pattern().ranks();
    if ranks.any(a.pattern().longest_row() > HUB_LENGTH)? {
        return Ok(true);
    }
    let votes = if has_distinct_paths(&a.subdomain(Reach::Own)?)? { a.shape().0 } else { 0 };
    Ok(2 * ranks.total(votes)? > a.pattern().global_shape().0)
}

fn has_distinct_paths<T: Scalar>(a: &Bsr<T>) -> Result<bool> {
    let sample = Product::new(selection(a, &picked(a.pattern()))?.pattern(), a.pattern())?;
    let paths: usize = sample.pattern().fetched()?.row_ranges().map(|row| row.len().pow(2)).sum();
    Ok(Product::within(sample.pattern(), a.pattern(), (MOST_DISTINCT_ENDS * paths as f64) as usize)?
        .is_none())
}

/// The rows of blocks that are sampled, one from each stretch of the whole matrix, as far as they are this rank's.
fn picked(pattern: &Pattern) -> Vec<u32> {
    let n = pattern.global_shape().0 / pattern.block_size();
    let (count, first) =
        (n.min(SAMPLED_ROWS), pattern.halo().map_or(0, |halo| halo.columns.first() as usize));
    let all = (0..count).map(|k| k * n / count + random::bits(0, k as u64) as usize % (n / count));
    all.filter(|row| (first..first + pattern.block_rows()).contains(row))
        .map(|row| (row - first) as u32)
        .collect()
}

/// The picked rows of the identity. A product with them takes the sample where the matrix is.
fn selection<T: Scalar>(a: &Bsr<T>, picked: &[u32]) -> Result<Bsr<'static, T>> {
    let (n, b) = (a.pattern().block_rows(), a.block_size());
    let identity = |k: usize, column: &mut [u32], block: &mut [T]| {
        column[0] = picked[k];
        block.iter_mut().step_by(b + 1).for_each(|diagonal| *diagonal = T::ONE);
    };
    build((picked.len(), n), b, |_| 1, identity)?.to(a.device())
}

/// A scalar of the sample, with its global row and column.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    row: usize,
    column: usize,
    value: Complex64,
}

/// The scalar rows of the picked rows of blocks, unless those are empty.
fn sampled_rows<T: Scalar>(a: &Bsr<T>) -> Result<Vec<Row>> {
    let (pattern, b) = (a.pattern(), a.block_size());
    let picked = picked(pattern);
    let sample = selection(a, &picked)?.multiply(a)?.to(&Device::cpu())?.to_csr()?;
    let own = Vec::from_iter(sample.entries()?.map(|(i, j, value)| Entry {
        row: pattern.global_index(picked[i / b] as usize * b + i % b),
        column: pattern.global_index(j),
        value: value.widen(),
    }));
    let row = |entries: &[Entry]| Row {
        index: entries[0].row,
        entries: entries.iter().map(|entry| (entry.column, entry.value)).collect(),
    };
    Ok(pattern.ranks().gather(&own)?.chunk_by(|a, b| a.row == b.row).map(row).collect())
}
