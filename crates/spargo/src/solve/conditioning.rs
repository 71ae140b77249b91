//! What a few solves with a complete factor show of its matrix: whether it is ill-conditioned, and whether it has a null space.
//!
//! A Laplacian and a fine beam can both be within rounding of a singular matrix. But the Laplacian's least eigenvalue stands far below the
//! next, and any multiple of its eigenvector may be added to a solution. The beam's rise without a gap, and such a multiple is an error.
//!
//! Eigenvalues are measured by the *quotient* `|vᴴ A v| / |v|ᵀ |A| |v|`, which no scaling changes. With `A v` in twice the working
//! precision it resolves far less than ε, since the rounding errors of an eigenvector count only by their squares.

use super::{
    complete::Complete,
    rule::{Rule, STABLE_ROUNDINGS, ratio},
};
use crate::{
    Complex64, Device, Matrix, Result, Scalar, Vector,
    dense::pivots::{GAP, SINGULAR_ROUNDINGS},
    matrix::{Columns, Measures, Residuals},
    ranks::Ranks,
    scalar::modulus,
};

/// The least eigenvalue is taken to be this many times below the quotient of a vector that mixes several eigenvectors.
pub(super) const MIXING: f64 = 10.0;

/// The steps of each iteration. Where there is a gap, they converge quickly.
const STEPS: usize = 3;

pub(super) fn one_column_each<T: Scalar>(a: &Matrix<T>) -> Columns {
    Columns { matrices: a.count(), width: 1, rows: a.shape().0 }
}

/// Whether a solve with each matrix may lose more than half of the digits. No pivot need be small for that.
pub(super) fn are_ill_conditioned<T: Scalar>(a: &Matrix<T>, factor: &mut Complete<T>) -> Result<Vec<bool>> {
    let columns = one_column_each(a);
    let mut residuals = Residuals::new(columns, a.device())?;

    // A random right-hand side, with each entry in the unit of its row.
    let mut b = noise(columns, 0, a.device())?;
    residuals.compute(a, &b, None)?;
    columns.scale(&mut b, &residuals.magnitudes, None)?;
    let mut x = b.to(a.device())?;
    factor.solve_in_place(columns, &mut x)?;

    // Its growth, times √n, estimates the Frobenius norm of the inverse of the matrix with its rows scaled.
    let is_ill_conditioned = |Measures { rhs, magnitude, .. }: Measures| {
        let condition = ratio(magnitude.scaled, rhs.scaled) * (columns.rows as f64).sqrt();
        condition.is_nan() || condition * T::EPSILON.sqrt() > 1.0
    };
    Ok(residuals.compute(a, &x, Some(&b))?.into_iter().map(is_ill_conditioned).collect())
}

/// Whether the rows of a single matrix add up to zero, but for rounding.
pub(super) fn has_constant_null_vector<T: Scalar>(a: &Matrix<T>, rule: Rule) -> Result<bool> {
    let (rows, device) = (a.shape().0, a.device());
    let measures =
        Residuals::new(Columns::single(rows), device)?.compute(a, &Vector::ones(rows, device)?, None)?[0];
    Ok(rule.are_rounding(&measures, STABLE_ROUNDINGS)[1])
}

/// Whether the lifted pivots of each matrix stand for its null space, and for nothing else.
pub(super) fn have_null_spaces<T: Scalar>(a: &Matrix<T>, factor: &mut Complete<T>) -> Result<Vec<bool>> {
    let mut residuals = Residuals::new(one_column_each(a), a.device())?;
    let null = lifted_directions(a, factor, 0, &mut residuals)?;
    let scales = factor.ldl().map(|decomposition| decomposition.scales().to_vec()).transpose()?;
    let mut least = quotients_beside(scales.as_deref(), a, &null, &mut residuals)?;
    let is_exact_zero = |least: f64| least <= GAP * T::EPSILON * T::EPSILON;
    if least.iter().all(|&least| is_exact_zero(least)) {
        return Ok(vec![true; least.len()]);
    }

    // Of several directions, the first can be the least by chance. What a second has beyond it must be null too, unless that vanishes.
    let (columns, complement) = (one_column_each(a), Complement::of(&null, &residuals)?);
    let second = lifted_directions(a, factor, 1, &mut residuals)?;
    let beyond = complement.project(&second)?;
    let (whole, remaining) = (columns.norms(&second)?, columns.norms(&beyond)?);
    for (matrix, quotient) in
        quotients_beside(scales.as_deref(), a, &beyond, &mut residuals)?.into_iter().enumerate()
    {
        if remaining[matrix] * GAP > whole[matrix] {
            least[matrix] = least[matrix].max(quotient);
        }
    }

    let next = complement.least_quotients(a, factor, &mut residuals)?;
    let has_gap = |least: f64, next: f64| least <= SINGULAR_ROUNDINGS * T::EPSILON && least * GAP <= next;
    Ok(least.iter().zip(next).map(|(&least, next)| is_exact_zero(least) || has_gap(least, next)).collect())
}

/// The least eigenvalue of a single matrix after that of `v`, as far as its factor shows.
pub(super) fn next_eigenvalue<T: Scalar>(
    a: &Matrix<T>,
    v: &Vector<T>,
    factor: &mut Complete<T>,
) -> Result<f64> {
    let mut residuals = Residuals::new(one_column_each(a), a.device())?;
    residuals.compute(a, v, None)?;

    // Its eigenvector is among the lifted directions, or else the factor finds it. The former come mixed, and so overstate it.
    let complement = Complement::of(v, &residuals)?;
    let lifted = complement.project(&lifted_directions(a, factor, 0, &mut residuals)?)?;
    let of_lifted = quotients(a, &lifted, &mut residuals)?[0];
    Ok(complement.least_quotients(a, factor, &mut residuals)?[0].min(of_lifted / MIXING))
}

/// For each matrix, a random `v` with `A v = 0` in all rows but those of the lifted pivots.
pub(super) fn lifted_directions<T: Scalar>(
    a: &Matrix<T>,
    factor: &mut Complete<T>,
    seed: u64,
    residuals: &mut Residuals<T>,
) -> Result<Vector<'static, T>> {
    let columns = one_column_each(a);
    let mut v = noise(columns, seed, a.device())?;
    for _ in 0..STEPS {
        // v ← v − M⁻¹ A v, for the factor M.
        residuals.compute(a, &v, None)?;
        factor.solve_in_place(columns, &mut residuals.values)?;
        columns.add(&mut v, &residuals.values, &vec![true; columns.count()])?;
    }
    Ok(v)
}

/// The quotient of one column of `v` with each matrix.
pub(super) fn quotients<T: Scalar>(
    a: &Matrix<T>,
    v: &Vector<T>,
    residuals: &mut Residuals<T>,
) -> Result<Vec<f64>> {
    quotients_beside(None, a, v, residuals)
}

/// The same, given the `scales` that bring a single indefinite matrix's rows to about 1. The denominator is then at least the square of the
/// scaled `v`. For a null vector within a block of zeros, as of redundant constraints, it would otherwise be mere rounding errors.
fn quotients_beside<T: Scalar>(
    scales: Option<&[f64]>,
    a: &Matrix<T>,
    v: &Vector<T>,
    residuals: &mut Residuals<T>,
) -> Result<Vec<f64>> {
    residuals.compute(a, v, None)?;
    let (v, products, magnitudes) = (v.to_vec()?, residuals.values.to_vec()?, residuals.magnitudes.to_vec()?);
    let n = a.shape().0;
    let quotient = |matrix: usize| {
        let rows = matrix * n..(matrix + 1) * n;
        let energy: Complex64 = rows.clone().map(|i| v[i].widen().conj() * products[i].widen()).sum();
        let size: f64 = rows.map(|i| modulus(v[i]) * magnitudes[i]).sum();
        let square = v.iter().zip(scales.unwrap_or_default()).map(|(&v, scale)| (modulus(v) / scale).powi(2));
        let mut sums = [energy.re, energy.im, size];
        a.ranks().sum(&mut sums)?;
        Ok(ratio(sums[0].hypot(sums[1]), sums[2].max(square.sum())))
    };
    (0..a.count()).map(quotient).collect()
}

/// For each matrix, the vectors that are orthogonal to one `v`, in the inner product of the diagonal `D` of its rows' largest entries.
pub(super) struct Complement<T> {
    columns: Columns,
    ranks: Ranks,
    v: Vec<T>,
    scales: Vec<f64>,
}

impl<T: Scalar> Complement<T> {
    /// `residuals` are any of these matrices.
    pub fn of(v: &Vector<T>, residuals: &Residuals<T>) -> Result<Self> {
        let scales = residuals.weights.to_vec()?.into_iter().map(reciprocal).collect();
        Ok(Self { columns: residuals.columns, ranks: residuals.ranks.clone(), v: v.to_vec()?, scales })
    }

    /// The diagonal of `D`.
    pub fn scales(&self, device: &Device) -> Result<Vector<'static, f64>> {
        Vector::from(&self.scales[..]).to(device)
    }

    /// `w − v (vᴴ D w) / (vᴴ D v)`, which is in the complement.
    pub fn project(&self, w: &Vector<T>) -> Result<Vector<'static, T>> {
        self.subtract(w, |i| self.v[i].widen() * self.scales[i], |i| self.v[i].widen())
    }

    /// `r − D v (vᴴ r) / (vᴴ D v)`, which is the product of a Hermitian matrix with some vector if `v` spans its null space.
    pub fn project_residual(&self, r: &Vector<T>) -> Result<Vector<'static, T>> {
        self.subtract(r, |i| self.v[i].widen(), |i| self.v[i].widen() * self.scales[i])
    }

    /// Each column of `w`, less the multiple of `along` that makes it orthogonal to `normal`.
    fn subtract(
        &self,
        w: &Vector<T>,
        normal: impl Fn(usize) -> Complex64,
        along: impl Fn(usize) -> Complex64,
    ) -> Result<Vector<'static, T>> {
        let mut entries = w.to_vec()?;
        for matrix in 0..self.columns.matrices {
            let rows = matrix * self.columns.rows..(matrix + 1) * self.columns.rows;
            let of_w: Complex64 = rows.clone().map(|i| normal(i).conj() * entries[i].widen()).sum();
            let of_along: f64 = rows.clone().map(|i| (normal(i).conj() * along(i)).re).sum();
            let mut sums = [of_w.re, of_w.im, of_along];
            self.ranks.sum(&mut sums)?;
            let multiple = Complex64::new(sums[0], sums[1]) * reciprocal(sums[2]);
            rows.for_each(|i| entries[i] = T::narrow(entries[i].widen() - multiple * along(i)));
        }
        Vector::from(entries).to(w.device())
    }

    /// The least quotient in each complement that inverse iteration finds: `w ← M⁻¹ D w`, for the factor `M`.
    fn least_quotients(
        &self,
        a: &Matrix<T>,
        factor: &mut Complete<T>,
        residuals: &mut Residuals<T>,
    ) -> Result<Vec<f64>> {
        let (columns, scales) = (one_column_each(a), self.scales(a.device())?);
        let mut w = self.project(&noise(columns, 2, a.device())?)?;
        for _ in 0..STEPS {
            let to_unit_length = Vec::from_iter(columns.norms(&w)?.into_iter().map(reciprocal));
            columns.scale(&mut w, &scales, Some(&to_unit_length))?;
            factor.solve_in_place(columns, &mut w)?;
            w = self.project(&w)?;
        }
        let mut least = quotients(a, &w, residuals)?;

        // In an indefinite matrix, eigenvalues of both signs can cancel in the quotient. They cannot in ‖A w‖, which resolves only ε.
        if factor.ldl().is_some() {
            let Measures { residual, magnitude, .. } = residuals.measure(None, &residuals.weights)?[0];
            let of_norms = ratio(residual.scaled, magnitude.scaled);
            if of_norms >= GAP * SINGULAR_ROUNDINGS * T::EPSILON {
                least[0] = least[0].max(of_norms / MIXING);
            }
        }
        Ok(least)
    }
}

/// `1 / x` of a positive number, and otherwise 0.
pub(super) fn reciprocal(x: f64) -> f64 {
    if x > 0.0 { x.recip() } else { 0.0 }
}

/// The same random column for each matrix, so that none's verdict depends on its position in a batch.
fn noise<T: Scalar>(columns: Columns, seed: u64, device: &Device) -> Result<Vector<'static, T>> {
    if columns.count() == 1 {
        return Vector::noise(columns.rows, seed, device);
    }
    let column = Vector::<T>::noise(columns.rows, seed, &Device::cpu())?.into_vec()?;
    Vector::from(column.repeat(columns.count())).to(device)
}
