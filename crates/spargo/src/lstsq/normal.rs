//! Solving the augmented system: refinement, in which each correction comes from conjugate directions on `BᴴB`.
//!
//! An ill-conditioned augmented matrix has no factor that is both stable and sparse: all rows of `B` would wait for the root. So `−σ² I` takes
//! the place of its zeros, with `σ²` just above rounding. A solve with that factor applies `(BᴴB + σ² I)⁻¹`, without forming `BᴴB`.
//! As a preconditioner it is exact but for the singular values of `B` below `σ`, and each of those costs at most one iteration.

use super::{Options, augmented::Augmented};
use crate::{
    Bsr, Complex64, Device, Error, Matrix, Placement, Progress, Result, Scalar, Vector,
    dense::pivots::{LEAST_COMPONENT, SINGULAR_ROUNDINGS},
    device::placement::{Work, on_best_device},
    ldl,
    matrix::{Columns, Residuals},
    scalar::{position_of_largest, scaled},
};

/// `σ²` in roundings. Each is tried only if the factorization's errors have swamped the one before.
const SHIFTS: [f64; 4] = [64.0, 1024.0, 16_384.0, 262_144.0];

const MAX_REFINEMENTS: usize = 16;

/// The directions of one correction may hold this many scalars, but their number stays between the next two.
const KEPT_SCALARS: usize = 1 << 27;
const FEWEST_DIRECTIONS: usize = 32;
const MOST_DIRECTIONS: usize = 2048;

/// The largest relative error of a solution that is returned.
const MOST_ERROR: f64 = 1e-2;

/// The matrix and the factor are on the device, and the vectors on the host.
pub(super) struct Solver<'a, T: Scalar> {
    augmented: &'a Augmented<T>,
    matrix: Bsr<'static, T>,
    pub factor: ldl::Factor<T>,
    progress: &'a Progress,
    pub iterations: usize,
    /// The largest `‖z‖ / ‖B z‖` so far, which estimates `‖B⁺‖`.
    inverse_norm: f64,
}

impl<'a, T: Scalar> Solver<'a, T> {
    /// With the reason why a GPU was not taken, if there is one.
    pub fn new(
        augmented: &'a Augmented<T>,
        placement: &Placement,
        options: &'a Options,
    ) -> Result<(Self, Option<String>)> {
        let (on_host, factor_options) =
            (&augmented.matrix, options.factor.clone().symmetry(ldl::Symmetry::Hermitian));
        let first_device = if let Placement::On(device) = placement { device.clone() } else { Device::cpu() };
        let mut factor = ldl::Factor::for_pattern(on_host.pattern(), &factor_options, &first_device)?;
        let (_, flops) = factor.plan(on_host)?;
        let mut factor_on = |device: &Device| {
            if factor.device() != device {
                factor.move_to(device)?;
            }
            let matrix = on_host.to(device)?;
            factor_shifted(&mut factor, &matrix, augmented).map(|()| matrix)
        };
        let (matrix, note) = match placement {
            Placement::On(device) => (factor_on(device), None),
            auto => on_best_device(
                auto.candidate().filter(|_| Work::factorization(flops).gains_from_gpu()),
                factor_on,
            ),
        };
        let progress = &options.progress;
        Ok((Self { augmented, matrix: matrix?, factor, progress, iterations: 0, inverse_norm: 0.0 }, note))
    }

    /// Solves `B v = 0` from a random `v`. With full rank it vanishes, and otherwise a null vector remains.
    pub fn check_rank(&mut self) -> Result<()> {
        let (height, len) = (self.augmented.height, self.augmented.len());
        let mut v = Vector::<T>::noise(len - height, 0, &Device::cpu())?.into_vec()?;
        for _ in 0..MAX_REFINEMENTS {
            if norm(&v)? <= LEAST_COMPONENT {
                return Ok(());
            }
            // The columns of B have norms of about 1.
            let (mut residual, magnitude) = self.residual(&self.padded(&v, height), None)?;
            if norm(&residual)? <= SINGULAR_ROUNDINGS * T::EPSILON * magnitude.max(norm(&v)?) {
                break;
            }
            residual.truncate(height);
            let gradient = self.adjoint_product(&residual)?;
            add_multiple(&mut v, T::ONE, &self.solve_normal(gradient)?);
        }
        Err(self.augmented.deficiency(position_of_largest(&v)))
    }

    /// `x` for one right-hand side, and an estimate of its relative error.
    pub fn solve(&mut self, b: &[T]) -> Result<(Vec<T>, f64)> {
        let (augmented, height) = (self.augmented, self.augmented.height);
        let ((rhs, unit), wanted) = (augmented.right_hand_side(b), augmented.wanted());
        // A solution that should be zero has no digits to show.
        let least_size = T::EPSILON.sqrt();
        let (mut whole, mut errors) = (vec![T::default(); rhs.len()], [f64::INFINITY; 3]);
        for _ in 0..MAX_REFINEMENTS {
            // For the residual [f; g], the correction [dr; dx] has BᴴB dx = Bᴴ f − g, and dr = f − B dx.
            let (mut correction, _) = self.residual(&whole, Some(&rhs))?;
            let (f, g) = correction.split_at_mut(height);
            let mut gradient = self.adjoint_product(f)?;
            add_multiple(&mut gradient, -T::ONE, g);
            g.copy_from_slice(&self.solve_normal(gradient)?);
            add_multiple(f, -T::ONE, &self.product(g)?);
            add_multiple(&mut whole, T::ONE, &correction);

            // One correction can be far off, and the next then as large. So each is held against the one before the last.
            let error = norm(&correction[wanted.clone()])? / norm(&whole[wanted.clone()])?.max(least_size);
            errors = [errors[1], errors[2], error];
            let has_stalled = errors[0] <= MOST_ERROR && error > errors[0] / 2.0;
            let has_converged = error <= SINGULAR_ROUNDINGS * T::EPSILON && errors[1] <= T::EPSILON.sqrt();
            if has_converged || has_stalled || error.is_nan() {
                break;
            }
        }

        // The residual's own errors, of ε², need not show in any correction. They reach the first block through B⁺, and the second through (BᴴB)⁻¹.
        let gain = self.inverse_norm.powi(if wanted.start == 0 { 1 } else { 2 });
        let unseen = T::EPSILON.powi(2) * gain * norm(&whole)? / norm(&whole[wanted])?.max(least_size);
        let (x, error) = (augmented.solution(&whole, unit), errors[2] + unseen + T::EPSILON);
        let cause = match x.iter().all(|entry| entry.is_finite()) {
            true if error <= MOST_ERROR => return Ok((x, error)),
            true => format!(
                "the matrix is too ill-conditioned for {}, so refinement could not show two correct digits",
                T::NAME
            ),
            false => format!("the solution may be beyond the range of {}", T::NAME),
        };
        let relative_residual = norm(&self.residual(&whole, Some(&rhs))?.0)? / norm(&rhs)?;
        Err(Error::NotConverged { reason: cause, relative_residual, is_singular: false, row: None })
    }

    /// Solves `BᴴB d = g` by conjugate directions `z`, whose products `B z` are orthonormal.
    ///
    /// Rounding would let the few small singular values come back again and again, so each direction is made conjugate to all earlier ones.
    /// Those values hardly show in `g`, so the iteration goes on until all of its digits are gone.
    fn solve_normal(&mut self, mut g: Vec<T>) -> Result<Vec<T>> {
        // A correction can be so small that its squares would underflow.
        let (mut d, length) = (vec![T::default(); g.len()], norm(&g)?);
        if length == 0.0 {
            return Ok(d);
        }
        divide(&mut g, length);

        let (mut earlier, mut first_energy) = (Vec::<(Vec<T>, Vec<T>)>::new(), None);
        let room = (KEPT_SCALARS / self.augmented.len()).clamp(FEWEST_DIRECTIONS, MOST_DIRECTIONS);
        while earlier.len() < g.len() {
            self.progress.report("least squares", 0.0, format_args!("iteration {}", earlier.len()))?;
            let mut z = self.preconditioned(&g)?;
            let mut product = self.product(&z)?;
            let norm_before = norm(&product)?;
            // Gram–Schmidt needs two passes. The first can cancel most of z, so its product is then computed anew.
            if !earlier.is_empty() {
                for (old, old_product) in &earlier {
                    add_multiple(&mut z, -T::narrow(dot(old_product, &product)), old);
                }
                product = self.product(&z)?;
            }
            for (old, old_product) in &earlier {
                let overlap = T::narrow(dot(old_product, &product));
                add_multiple(&mut z, -overlap, old);
                add_multiple(&mut product, -overlap, old_product);
            }
            let (energy, norm_after) = (dot(&z, &g).norm(), norm(&product)?);
            let is_solved = energy <= T::EPSILON.powi(2) * *first_energy.get_or_insert(energy);
            if is_solved || energy.is_nan() || norm_after <= T::EPSILON * norm_before {
                break;
            }
            if earlier.len() == room {
                let reason = format!(
                    "the matrix has too many singular values that are tiny for {}, since {room} directions do not resolve them; a larger damp would lift them",
                    T::NAME
                );
                let relative_residual = norm(&g)?;
                return Err(Error::NotConverged { reason, relative_residual, is_singular: false, row: None });
            }
            divide(&mut z, norm_after);
            divide(&mut product, norm_after);
            self.inverse_norm = self.inverse_norm.max(norm(&z)?);
            earlier.push((z, product));

            // Only the newest direction should need a step. Those along the others take back the rounding errors in g, on which it would stall.
            let mut change = vec![T::default(); self.augmented.height];
            for (z, product) in &earlier {
                let step = T::narrow(dot(z, &g));
                add_multiple(&mut d, step, z);
                add_multiple(&mut change, step, product);
            }
            add_multiple(&mut g, -T::ONE, &self.adjoint_product(&change)?);
        }
        Ok(d.into_iter().map(|entry| scaled(entry, length)).collect())
    }

    /// A vector of the augmented system that is zero but for this part, from `first` on.
    fn padded(&self, part: &[T], first: usize) -> Vec<T> {
        let mut whole = vec![T::default(); self.augmented.len()];
        whole[first..first + part.len()].copy_from_slice(part);
        whole
    }

    fn on_device(&self, v: Vec<T>) -> Result<Vector<'static, T>> {
        Vector::from(v).moved_to(self.matrix.device())
    }

    /// `B x`.
    fn product(&self, x: &[T]) -> Result<Vec<T>> {
        let height = self.augmented.height;
        self.matrix.apply(&self.on_device(self.padded(x, height))?)?.slice(0..height)?.to_vec()
    }

    /// `Bᴴ r`.
    fn adjoint_product(&self, r: &[T]) -> Result<Vec<T>> {
        self.matrix.apply(&self.on_device(self.padded(r, 0))?)?.slice(r.len()..self.augmented.len())?.to_vec()
    }

    /// `(BᴴB + σ² I)⁻¹ g`.
    fn preconditioned(&mut self, g: &[T]) -> Result<Vec<T>> {
        let (height, negated) = (self.augmented.height, Vec::from_iter(g.iter().map(|&entry| -entry)));
        let mut whole = self.on_device(self.padded(&negated, height))?;
        self.factor.precondition_in_place(&mut whole.view_mut().into())?;
        self.iterations += 1;
        whole.slice(height..whole.len())?.to_vec()
    }

    /// The augmented system's residual in twice the working precision, and the norm of the moduli of its terms.
    fn residual(&self, whole: &[T], rhs: Option<&[T]>) -> Result<(Vec<T>, f64)> {
        let mut residuals = Residuals::new(Columns::single(whole.len()), self.matrix.device())?;
        let (whole, rhs) =
            (self.on_device(whole.to_vec())?, rhs.map(|rhs| self.on_device(rhs.to_vec())).transpose()?);
        let measures = residuals.compute(&Matrix::Sparse(self.matrix.view()), &whole, rhs.as_ref())?[0];
        Ok((residuals.values.into_vec()?, measures.magnitude.plain))
    }
}

/// Factors the matrix with the least `σ²` that leaves the preconditioner positive definite, which the inertia shows.
fn factor_shifted<T: Scalar>(
    factor: &mut ldl::Factor<T>,
    matrix: &Bsr<T>,
    augmented: &Augmented<T>,
) -> Result<()> {
    let mut shift = vec![0.0; augmented.len()];
    for roundings in SHIFTS {
        shift[augmented.height..].fill(-roundings * T::EPSILON);
        factor.refactor_shifted(matrix, &shift)?;
        if factor.inertia()?.negative == augmented.len() - augmented.height {
            return Ok(());
        }
    }
    let row = factor.summary()?.perturbed_row.unwrap_or(0);
    Err(augmented.deficiency(row.saturating_sub(augmented.height)))
}

pub(super) fn norm<T: Scalar>(v: &[T]) -> Result<f64> {
    Ok(Columns::single(v.len()).norms(&Vector::from(v))?[0])
}

/// `xᴴ y`.
fn dot<T: Scalar>(x: &[T], y: &[T]) -> Complex64 {
    x.iter().zip(y).map(|(&x, &y)| x.widen().conj() * y.widen()).sum()
}

/// `y += α x`.
fn add_multiple<T: Scalar>(y: &mut [T], alpha: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y += alpha * x);
}

fn divide<T: Scalar>(v: &mut [T], divisor: f64) {
    v.iter_mut().for_each(|entry| *entry = T::narrow(entry.widen() / divisor));
}
