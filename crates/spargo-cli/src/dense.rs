//! What `spargo factor` and a direct `spargo solve` share for dense matrices: their checks, and their factors on a device.

use serde_json::{Value, json};
use spargo::{
    Batch, Device, Error, Progress, Result,
    dense::{BatchFactor, Triangle},
};

use crate::{
    devices,
    input::Input,
    number::Number,
    report::{Report, count},
    timing::{self, Times},
};

/// A smaller matrix takes as long to send to a GPU as the CPU takes to factor it.
const GPU_ROWS: usize = 1024;

/// Mirrored entries may differ by about √ε of their file, which a computed inverse often needs.
pub const SINGLE_TOLERANCE: f64 = 3e-4;
const DOUBLE_TOLERANCE: f64 = 1e-8;

/// What keeps a matrix from being factored, or its system from being solved.
#[derive(Clone, Copy)]
pub enum Flaw {
    NotFinite { row: usize },
    Asymmetric { row: usize },
    Indefinite { row: usize },
    Unsolved { residual: f64 },
}

/// The failure of a matrix that has a factor, but a solution of no use.
pub fn unsolved(matrix: Option<usize>, residual: f64) -> Error {
    let which = matrix.map_or("the matrix".into(), |matrix| format!("matrix {matrix} of the batch"));
    spargo::internal::not_converged(
        format!("{which} is singular to working precision, or its solution is beyond the range of f64"),
        residual,
    )
}

/// Square matrices on the host.
pub struct Matrices<T> {
    pub values: Batch<'static, T>,
    /// Whether the file had three dimensions, even if the first is 1.
    pub is_batch: bool,
    pub base: usize,
    progress: Progress,
    /// In the order of their matrices.
    flaws: Vec<(usize, Flaw)>,
    /// The first of them, in words.
    refusal: Option<String>,
}

/// Factors, of which those of the matrices with flaws are NaN.
pub struct Factored<T> {
    pub factors: BatchFactor<'static, T>,
    pub flaws: Vec<(usize, Flaw)>,
}

impl<T: Number> Matrices<T> {
    pub fn new(input: Input, progress: Progress) -> Result<Self> {
        let (is_batch, base) = (input.batch_count().is_some(), input.index_base());
        let tolerance = if input.is_single_precision() { SINGLE_TOLERANCE } else { DOUBLE_TOLERANCE };
        let (values, mut flaws, mut refusal) = (input.into_batch::<T>()?, Vec::new(), None);
        for flaw in values.flaws(tolerance)? {
            let (matrix, error) = flaw?;
            flaws.push(match error {
                Error::NotFinite { row, .. } => (matrix, Flaw::NotFinite { row }),
                Error::NotHermitian { row, .. } => (matrix, Flaw::Asymmetric { row }),
                failure => return Err(failure),
            });
            refusal.get_or_insert_with(|| error.counting_from(base).to_string());
        }
        Ok(Self { values, is_batch, base, progress, flaws, refusal })
    }

    fn flaw_of(&self, matrix: usize) -> Option<Flaw> {
        self.flaws.binary_search_by_key(&matrix, |flaw| flaw.0).ok().map(|found| self.flaws[found].1)
    }

    pub fn is_finite(&self, matrix: usize) -> bool {
        !matches!(self.flaw_of(matrix), Some(Flaw::NotFinite { .. }))
    }

    /// Whether the only matrix is Hermitian with a positive diagonal, and so worth a try.
    pub fn looks_definite(&self) -> Result<bool> {
        let a = self.values.matrix(0)?;
        Ok(self.flaws.is_empty()
            && (0..a.shape().0).all(|i| a.get(i, i).is_ok_and(|entry| entry.wide().re > 0.0)))
    }

    pub fn describe(&self, report: &mut Report) {
        let (matrices, n) = (self.values.count(), self.values.shape().0);
        report.fields(json!({ "n": n, "nnz": n * n, "type": T::DTYPE }));
        let each = format!("{0} × {0}, dense, {1}", count(n), T::DTYPE);
        if self.is_batch {
            report.fields(json!({ "batch": matrices }));
        }
        report.line("matrix", if self.is_batch { format!("{} of {each}", count(matrices)) } else { each });
    }

    /// Fails if a matrix is not finite and Hermitian.
    pub fn check(&self, report: &mut Report) -> Result<()> {
        self.refuse(&self.flaws, report)
    }

    /// Factors the lower triangles `1 + repeat` times. A single matrix that fails is an error.
    pub fn factor(
        &mut self,
        device: Option<Device>,
        repeat: usize,
        report: &mut Report,
    ) -> Result<Factored<T>> {
        if !self.is_batch {
            self.check(report)?;
        }
        // A flaw may be in the triangle that is not read, so the matrix is made to fail at once.
        let (spacing, mut values) = (self.values.spacing(), self.values.values_mut());
        self.flaws.iter().try_for_each(|&(matrix, _)| {
            values.as_mut_slice().map(|values| values[matrix * spacing] = T::NAN)
        })?;
        let (count, n) = (self.values.count(), self.values.shape().0);
        let flops = if n < GPU_ROWS { 0.0 } else { count as f64 * (n as f64).powi(3) / 3.0 };
        let factors = devices::work_on(device, flops, report, |device, report| {
            let (mut storage, mut times) =
                (timing::upload(device, report, || self.values.to(device))?, Times::default());
            loop {
                let factors = times.run(device, || {
                    BatchFactor::with_progress(storage, Triangle::Lower, self.progress.clone())
                })?;
                if times.len() > repeat {
                    report.time("factor", times.typical());
                    return Ok(factors);
                }
                storage = factors.into_storage();
                storage.values_mut().copy_from(self.values.values())?;
            }
        })?;
        if !self.is_batch {
            factors.check().map_err(|error| error.counting_from(self.base))?;
        }
        let flaw = |matrix, row| (matrix, self.flaw_of(matrix).unwrap_or(Flaw::Indefinite { row }));
        Ok(Factored {
            flaws: factors.failures().iter().map(|failure| flaw(failure.matrix, failure.row)).collect(),
            factors,
        })
    }

    /// Lists a batch's failures. The error is that of the first flawed input, or else of the first without a factor or a solution.
    pub fn conclude(&self, Factored { factors, flaws }: &Factored<T>, report: &mut Report) -> Result<()> {
        self.refuse(flaws, report)?;
        factors.check().map_err(|error| error.counting_from(self.base))?;
        match flaws.first() {
            Some(&(matrix, Flaw::Unsolved { residual })) => {
                Err(unsolved(self.is_batch.then_some(matrix), residual))
            }
            _ => Ok(()),
        }
    }

    fn refuse(&self, flaws: &[(usize, Flaw)], report: &mut Report) -> Result<()> {
        let entry = |&(matrix, flaw): &(usize, Flaw)| {
            let (row, cause) = match flaw {
                Flaw::NotFinite { row } => (Some(row), "not_finite"),
                Flaw::Asymmetric { row } => (Some(row), "not_symmetric"),
                Flaw::Indefinite { row } => (Some(row), "not_positive_definite"),
                Flaw::Unsolved { .. } => (None, "unsolved"),
            };
            json!({ "matrix": matrix, "row": row, "cause": cause })
        };
        if self.is_batch {
            report.field("failures", Value::from_iter(flaws.iter().map(entry)));
            if !flaws.is_empty() {
                let (failed, all) = (count(flaws.len()), count(self.values.count()));
                report.note(format!("{failed} of {all} matrices failed, and their results are NaN"));
            }
        }
        self.refusal.clone().map_or(Ok(()), |message| Err(Error::Invalid(message)))
    }
}
