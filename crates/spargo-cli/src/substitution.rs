//! Solving with a Cholesky factor, and holding the solution to the matrix as it was given.

use faer::{ColRef, MatMut, MatRef, traits::ComplexField};
use rayon::prelude::*;
use spargo::{Batch, Device, Layout, Result};

use crate::{
    arguments::Solve,
    devices,
    number::{Number, as_faer},
    report::Report,
    timing::{Times, timed},
};

/// The types that a solve computes in.
pub trait Double: Number + ComplexField<Real = f64> {}

impl<T: Number + ComplexField<Real = f64>> Double for T {}

/// `R −= A X` on the host, for one matrix of a batch.
type SubtractProduct<'a, T> = dyn Fn(usize, MatRef<T>, MatMut<T>) -> Result<()> + Sync + 'a;

pub struct System<'a, T> {
    /// On the host, and without gaps.
    pub b: &'a Batch<'static, T>,
    /// Where the factors are.
    pub device: Device,
    pub subtract_product: &'a SubtractProduct<'a, T>,
    pub solve_in_place: &'a mut dyn FnMut(&mut Batch<T>) -> Result<()>,
}

impl<T: Double> System<'_, T> {
    /// Solves `1 + repeat` times. Returns the solutions on the host, and the relative residual of each matrix's worst.
    pub fn solve(mut self, arguments: &Solve, report: &mut Report) -> Result<(Batch<'static, T>, Vec<f64>)> {
        let (mut x, mut times) = (self.b.to(&self.device)?, Times::default());
        loop {
            times.run(&self.device, || (self.solve_in_place)(&mut x))?;
            if times.len() > arguments.computing.repeat {
                break;
            }
            x.values_mut().copy_from(self.b.values())?;
        }
        report.time("solve", times.typical());
        devices::report_memory(&self.device, report)?;
        let mut x = devices::download(x)?;
        let (r, mut shares) = self.residuals(&x)?;
        let (steps, time) = timed(&Device::cpu(), || self.correct(&mut x, r, &mut shares, arguments.rtol))?;
        report.field("iterations", 1 + steps);
        if steps > 0 {
            report.time("correct", time);
        }
        Ok((x, shares))
    }

    /// Repeats `X += A⁻¹ R` while that halves a residual above `rtol`, and returns how often.
    ///
    /// The factor is that of one triangle, from which the other may differ a little.
    fn correct(
        &mut self,
        x: &mut Batch<T>,
        mut r: Batch<'static, T>,
        shares: &mut [f64],
        rtol: f64,
    ) -> Result<usize> {
        let (area, mut steps) = (x.shape().0 * x.shape().1, 0);
        let is_wanting = |share: &f64| share.is_finite() && *share > rtol;
        while shares.iter().any(is_wanting) {
            let mut next = r.to(&self.device)?;
            (self.solve_in_place)(&mut next)?;
            let mut next = devices::download(next)?;
            next.values_mut()
                .as_mut_slice()?
                .iter_mut()
                .zip(x.values().as_slice()?)
                .for_each(|(next, &x)| *next += x);
            let found;
            (r, found) = self.residuals(&next)?;
            let improved = Vec::from_iter(
                (0..shares.len()).filter(|&m| is_wanting(&shares[m]) && found[m] < shares[m] / 2.0),
            );
            if improved.is_empty() {
                break;
            }
            for m in improved {
                let part = m * area..(m + 1) * area;
                x.values_mut().slice_mut(part.clone())?.copy_from(&next.values().slice(part)?)?;
                shares[m] = found[m];
            }
            steps += 1;
        }
        Ok(steps)
    }

    /// `B − A X`, and the largest `‖r‖₂ / ‖b‖₂` of each matrix, with infinity for a NaN.
    fn residuals(&self, x: &Batch<T>) -> Result<(Batch<'static, T>, Vec<f64>)> {
        let (mut r, (n, width), layout) = (self.b.to(&Device::cpu())?, x.shape(), x.layout());
        let (b, x, subtract_product) = (as_faer(self.b)?, as_faer(x)?, self.subtract_product);
        r.values_mut().as_mut_slice()?.par_chunks_mut((n * width).max(1)).enumerate().try_for_each(
            |(m, r)| {
                let r = match layout {
                    Layout::RowMajor => MatMut::from_row_major_slice_mut(r, n, width),
                    Layout::ColumnMajor => MatMut::from_column_major_slice_mut(r, n, width),
                };
                subtract_product(m, x(m), r)
            },
        )?;
        let share = |(r, b): (ColRef<T>, ColRef<T>)| {
            (r.norm_l2() / b.norm_l2().max(f64::MIN_POSITIVE)).min(f64::INFINITY)
        };
        let shares = as_faer(&r).map(|r| {
            let worst = |m| r(m).col_iter().zip(b(m).col_iter()).map(share).fold(0.0, f64::max);
            (0..self.b.count()).into_par_iter().map(worst).collect()
        })?;
        Ok((r, shares))
    }
}
