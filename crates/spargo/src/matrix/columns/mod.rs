//! Blocks of vectors on either device: their norms, their updates, and their residuals in twice the working precision.
//!
//! Each sum is in a fixed order. A residual is that of Ogita, Rump and Oishi (2005): the rounding error of every product and
//! addition is found exactly, and those errors are added up apart.

mod cpu;
mod cuda;

use bytemuck::{Pod, Zeroable};

use super::Matrix;
use crate::{Device, Result, Scalar, Vector, device::host, ranks::Ranks};

/// The rows whose norm one task takes. The host merges those of a column.
const CHUNK: usize = 2048;

/// The numbers in [`Measures`].
const MEASURES: usize = 7;

/// The shape of a block: for each matrix of a batch, `width` columns one after another. It is `Columns` in columns.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Columns {
    pub matrices: usize,
    pub width: usize,
    pub rows: usize,
}

/// The 2-norm of a vector as it is, and with each entry multiplied by its row's weight.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Norms {
    pub plain: f64,
    pub scaled: f64,
}

/// How well one column solves its system.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Measures {
    pub rhs: Norms,
    pub residual: Norms,
    /// Of `|A||x| + |b|`. Rounding `x` alone changes the residual by up to ε / 2 times that vector.
    pub magnitude: Norms,
    /// The largest `|b − Ax|ᵢ / (|A||x| + |b|)ᵢ`, in which 0 / 0 is 0 (Oettli and Prager, 1964).
    pub backward_error: f64,
}

/// A block's residuals, with what is needed to judge them.
pub(crate) struct Residuals<T> {
    pub columns: Columns,
    /// `b − A x`, rounded once.
    pub values: Vector<'static, T>,
    /// `|A||x| + |b|`.
    pub magnitudes: Vector<'static, f64>,
    /// For each row of each matrix, the reciprocal of its largest entry. An empty row has no scale, and gets 0.
    pub weights: Vector<'static, f64>,
    /// Those that share the last matrix. The measures are of all their rows.
    pub ranks: Ranks,
}

impl Columns {
    pub fn single(rows: usize) -> Self {
        Self { matrices: 1, width: 1, rows }
    }

    pub fn count(self) -> usize {
        self.matrices * self.width
    }

    pub fn len(self) -> usize {
        self.count() * self.rows
    }

    fn chunks(self) -> usize {
        self.rows.div_ceil(CHUNK)
    }

    /// The 2-norm of each column, also where its square is out of range. This waits.
    pub fn norms<T: Scalar>(self, v: &Vector<T>) -> Result<Vec<f64>> {
        assert_eq!(v.len(), self.len());
        let partial = match v.device().gpu() {
            Some(gpu) => cuda::norms(gpu, self, v)?,
            None => cpu::kernels().norms(self, v.as_slice()?)?,
        };
        let chunks = self.chunks();
        host::tabulate(self.count(), |column| {
            merge_norms(partial[column * chunks..][..chunks].iter().copied())
        })
    }

    /// The same for columns that these ranks share. It is collective.
    pub fn norms_across<T: Scalar>(self, ranks: &Ranks, v: &Vector<T>) -> Result<Vec<f64>> {
        let (partial, count) = (ranks.gather(&self.norms(v)?)?, self.count());
        host::tabulate(count, |column| merge_norms(partial[column..].iter().step_by(count).copied()))
    }

    /// Multiplies each entry by its row's factor, of which each matrix has its own, and by its column's, if those are given.
    pub fn scale<T: Scalar>(
        self,
        v: &mut Vector<T>,
        of_rows: &Vector<f64>,
        of_columns: Option<&[f64]>,
    ) -> Result<()> {
        assert!(v.len() == self.len() && of_columns.is_none_or(|factors| factors.len() == self.count()));
        of_rows.expect(self.matrices * self.rows, v.device(), "the rows' factors")?;
        match v.device().gpu() {
            Some(gpu) => cuda::scale(gpu, self, v, of_rows, of_columns),
            None => {
                cpu::kernels().scale(self, v.as_mut_slice()?, of_rows.as_slice()?, of_columns);
                Ok(())
            }
        }
    }

    /// Multiplies each column by its factor.
    pub fn scale_columns<T: Scalar>(self, v: &mut Vector<T>, factors: &[f64]) -> Result<()> {
        let ones = Vector::ones(self.matrices * self.rows, v.device())?;
        self.scale(v, &ones, Some(factors))
    }

    /// `x += d` in the chosen columns.
    pub fn add<T: Scalar>(self, x: &mut Vector<T>, d: &Vector<T>, chosen: &[bool]) -> Result<()> {
        assert!(x.len() == self.len() && chosen.len() == self.count());
        d.expect(x.len(), x.device(), "the correction")?;
        match x.device().gpu() {
            Some(gpu) => cuda::add(gpu, self, x, d, chosen),
            None => {
                cpu::kernels().add(self, x.as_mut_slice()?, d.as_slice()?, chosen);
                Ok(())
            }
        }
    }
}

/// The norm of a vector, from those of its parts. Unlike `hypot`, it lets no infinity hide a NaN.
fn merge_norms(parts: impl Iterator<Item = f64>) -> f64 {
    parts.reduce(|norm, part| if (norm + part).is_nan() { f64::NAN } else { norm.hypot(part) }).unwrap_or(0.0)
}

impl<T: Scalar> Residuals<T> {
    pub fn new(columns: Columns, device: &Device) -> Result<Self> {
        Ok(Self {
            columns,
            values: Vector::for_overwrite(columns.len(), device)?,
            magnitudes: Vector::for_overwrite(columns.len(), device)?,
            weights: Vector::for_overwrite(columns.matrices * columns.rows, device)?,
            ranks: Ranks::default(),
        })
    }

    /// Computes the residuals of `x`, for a zero `b` if there is none, and measures each column. This waits.
    ///
    /// With a distributed matrix it is collective, and takes one column.
    pub fn compute(&mut self, a: &Matrix<T>, x: &Vector<T>, b: Option<&Vector<T>>) -> Result<Vec<Measures>> {
        let Columns { matrices, rows, .. } = self.columns;
        assert!(a.count() == matrices && a.shape().0 == rows);
        for vector in [Some(x), b, Some(&self.values)].into_iter().flatten() {
            vector.expect(self.columns.len(), a.device(), "the right-hand side")?;
        }
        let extended = a.distributed_pattern().map(|pattern| pattern.extended(x)).transpose()?;
        let x = extended.as_ref().unwrap_or(x);
        assert_eq!(x.len(), self.columns.count() * a.shape().1);
        self.ranks = a.ranks().clone();
        match a.device().gpu() {
            _ if self.columns.len() == 0 => {}
            Some(gpu) => cuda::residuals(gpu, a, x, b, self)?,
            None => cpu::kernels().residuals(a, x.as_slice()?, b.map(Vector::as_slice).transpose()?, self)?,
        }
        self.measure(b, &self.weights)
    }

    /// The measures of the last residuals, with any weights.
    pub fn measure(&self, b: Option<&Vector<T>>, weights: &Vector<f64>) -> Result<Vec<Measures>> {
        weights.expect(self.weights.len(), self.weights.device(), "the weights")?;
        let partial = match weights.device().gpu() {
            Some(gpu) => cuda::measures(gpu, self, b, weights)?,
            None => {
                cpu::kernels().measures(self, b.map(Vector::as_slice).transpose()?, weights.as_slice()?)?
            }
        };
        let (partial, chunks) = (partial.as_chunks::<MEASURES>().0, self.columns.chunks());
        let of_columns = host::tabulate(self.columns.count(), |column| {
            merge_measures(&partial[column * chunks..][..chunks])
        })?;
        if self.ranks.is_alone() {
            return host::tabulate(of_columns.len(), |column| of_columns[column].into());
        }
        Ok(vec![merge_measures(&self.ranks.gather(&of_columns)?).into()])
    }
}

/// The measures of a column, from those of its parts: six norms and a maximum.
fn merge_measures(parts: &[[f64; MEASURES]]) -> [f64; MEASURES] {
    let of_parts = |k: usize| parts.iter().map(move |part| part[k]);
    std::array::from_fn(|k| {
        if k + 1 < MEASURES { merge_norms(of_parts(k)) } else { of_parts(k).fold(0.0, f64::max) }
    })
}

impl From<[f64; MEASURES]> for Measures {
    fn from(numbers: [f64; MEASURES]) -> Self {
        let norms = |k: usize| Norms { plain: numbers[k], scaled: numbers[k + 1] };
        Self { rhs: norms(0), residual: norms(2), magnitude: norms(4), backward_error: numbers[6] }
    }
}
