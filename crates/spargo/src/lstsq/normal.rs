//! Solving the augmented system: refinement, in which each correction comes from conjugate gradients on `BᴴB`.
//!
//! An ill-conditioned augmented matrix has no factor that is both stable and sparse: all rows of `B` would wait for the root. So `−σ² I` takes
//! the place of its zeros, with `σ²` just above rounding. A solve with that factor applies `(BᴴB + σ² I)⁻¹`, without forming `BᴴB`.
//! As a preconditioner it is exact but for the singular values of `B` below `σ`, and each of those costs at most one iteration.

use super::{Options, augmented::Augmented};
use crate::{
    Bsr, Complex64, Device, Error, Matrix, Placement, Progress, Result, Scalar, Vector,
    dense::pivots::{LEAST_COMPONENT, SINGULAR_ROUNDINGS},
    device::placement::{flops_gain, on_best_device},
    ldl,
    matrix::{Columns, Residuals},
    scalar::{modulus, scaled},
};

/// `σ²` in roundings. Each is tried only if the factorization's errors have swamped the one before.
const SHIFTS: [f64; 4] = [64.0, 1024.0, 16_384.0, 262_144.0];

const MAX_REFINEMENTS: usize = 16;

/// For one correction.
const MAX_ITERATIONS: usize = 5000;

/// The scalars in the earlier residuals that each new one is made orthogonal to. Past these, the iteration only takes longer.
const KEPT_SCALARS: usize = 1 << 25;

/// The largest relative error of a solution that is returned.
const MOST_ERROR: f64 = 1e-2;

/// The matrix and the factor are on the device, and the vectors on the host.
pub(super) struct Solver<'a, T: Scalar> {
    augmented: &'a Augmented<T>,
    matrix: Bsr<'static, T>,
    pub factor: ldl::Factor<T>,
    progress: &'a Progress,
    pub iterations: usize,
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
            auto => on_best_device(auto.candidate().filter(|_| flops_gain(flops)), factor_on),
        };
        Ok((Self { augmented, matrix: matrix?, factor, progress: &options.progress, iterations: 0 }, note))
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
        let largest = (0..v.len()).max_by(|&i, &j| modulus(v[i]).total_cmp(&modulus(v[j])));
        Err(self.augmented.deficiency(largest.unwrap_or(0)))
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
            if error <= SINGULAR_ROUNDINGS * T::EPSILON || error.is_nan() || has_stalled {
                break;
            }
        }

        let (x, error) = (augmented.solution(&whole, unit), errors[2] + T::EPSILON);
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

    /// Solves `BᴴB d = g` to half of the digits. Rounding would let the few small eigenvalues come back again and again, so the residuals are kept orthogonal.
    fn solve_normal(&mut self, mut g: Vec<T>) -> Result<Vec<T>> {
        let (mut d, mut direction) = (vec![T::default(); g.len()], vec![T::default(); g.len()]);
        // A correction can be so small that its squares would underflow.
        let length = norm(&g)?;
        if length == 0.0 {
            return Ok(d);
        }
        g.iter_mut().for_each(|entry| *entry = T::narrow(entry.widen() / length));

        // Each earlier residual g, with z = M⁻¹ g and zᴴ g.
        let mut earlier = Vec::<(Vec<T>, Vec<T>, f64)>::new();
        let (mut first_energy, mut last_energy) = (None, f64::INFINITY);
        for iteration in 0..MAX_ITERATIONS {
            self.progress.report("least squares", 0.0, format_args!("iteration {iteration}"))?;
            for (old, preconditioned, energy) in &earlier {
                let overlap = T::narrow(dot(preconditioned, &g) / energy);
                add_multiple(&mut g, -overlap, old);
            }
            let z = self.preconditioned(&g)?;
            let energy = dot(&z, &g).re;
            if energy.is_nan() || energy <= T::EPSILON * *first_energy.get_or_insert(energy) {
                break;
            }
            direction
                .iter_mut()
                .zip(&z)
                .for_each(|(entry, &z)| *entry = z + scaled(*entry, energy / last_energy));
            let product = self.product(&direction)?;
            let step = energy / dot(&product, &product).re;
            if !step.is_finite() {
                break;
            }
            if 2 * (earlier.len() + 1) * g.len() <= KEPT_SCALARS {
                earlier.push((g.clone(), z, energy));
            }
            add_multiple(&mut d, scaled(T::ONE, step), &direction);
            add_multiple(&mut g, scaled(T::ONE, -step), &self.adjoint_product(&product)?);
            last_energy = energy;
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
