//! The systems to time.

use std::path::Path;

use anyhow::Result;
use spargo::{Bsr, Coo, Csr, Element, Vector, gallery, io};

pub struct Case {
    pub name: String,
    pub a: Bsr<'static, f64>,
    pub b: Vector<'static, f64>,
}

/// A file's name without its folder and extensions.
pub fn short_name(case: &str) -> &str {
    case.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or(case)
}

/// Numbers in `[0, 1)` with no pattern that a matrix shares.
pub fn scattered(k: usize) -> f64 {
    let mixed = (k as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / (1u64 << 53) as f64
}

/// Fills an array with a block again and again, which is quick on a GPU.
pub fn fill<T: Element>(whole: &mut Vector<T>, block: &Vector<T>) -> Result<()> {
    let (block, len) = (block.to(whole.device())?, whole.len());
    for first in (0..len).step_by(block.len()) {
        let count = block.len().min(len - first);
        whole.slice_mut(first..first + count)?.copy_from(&block.slice(0..count)?)?;
    }
    Ok(())
}

impl Case {
    pub fn load(case: &str) -> Result<Self> {
        let a = if let Some(name) = case.strip_prefix("shuffled:") {
            shuffled(&gallery::matrix(name)?)?
        } else if let Some(length) = case.strip_prefix("chain-") {
            gallery::matrix(&format!("reservoir-1-{length}x1x1"))?
        } else if case.contains('.') {
            let file = io::MatrixFile::read(case, &Default::default())?;
            let block_size = file.block_size().unwrap_or(1);
            file.into_sparse()?.to_bsr(block_size)?
        } else {
            gallery::matrix(case)?
        };
        let rhs = case.replacen(".mtx", "_b.mtx", 1);
        let b = match rhs != case && Path::new(&rhs).exists() {
            true => io::read_vector(rhs)?,
            false => (0..a.shape().0).map(scattered).collect::<Vec<_>>().into(),
        };
        Ok(Self { name: short_name(case).into(), a, b })
    }

    /// What every side of a Cholesky factorization gets: one triangle, with no word of its blocks.
    pub fn lower_triangle(&self) -> Result<Csr<'static, f64>> {
        let mut lower = Coo::new(self.a.shape())?;
        self.a.entries()?.filter(|(i, j, _)| i >= j).try_for_each(|(i, j, value)| lower.push(i, j, value))?;
        Ok(lower.into_csr()?)
    }

    /// The bytes of the values and their column indices.
    pub fn matrix_bytes(&self) -> usize {
        8 * self.a.nnz() + 4 * self.a.pattern().columns().len()
    }

    /// The offsets and the columns, as the peers take them.
    pub fn indices(&self) -> [Vec<i32>; 2] {
        let offsets = [0].into_iter().chain(self.a.pattern().row_ranges().map(|row| row.end as i32));
        [offsets.collect(), self.a.pattern().columns().iter().map(|&column| column as i32).collect()]
    }
}

/// The same matrix with its rows and columns of blocks in a random order, which leaves no locality.
fn shuffled(a: &Bsr<f64>) -> Result<Bsr<'static, f64>> {
    let (b, mut order) = (a.block_size(), Vec::from_iter(0..a.pattern().block_rows()));
    order.sort_by(|&i, &j| scattered(i).total_cmp(&scattered(j)));
    let (moved, mut coo) = (|i: usize| order[i / b] * b + i % b, Coo::new(a.shape())?);
    a.entries()?.try_for_each(|(i, j, value)| coo.push(moved(i), moved(j), value))?;
    Ok(coo.into_csr()?.to_bsr(b)?)
}
