//! Whether the matrix is singular, and which rows and columns to leave out if so.
//!
//! Without one row and one column for each null vector, what remains is regular. If a system has a solution, solving with that gives one.
//! A tiny pivot shows which to leave out. But a singular matrix need have none, and its null vectors then show it (Chan, 1984).
//!
//! Singular values are measured by `|wᴴ A v|`, for a left and a right vector. With `A v` in twice the working precision that resolves far less
//! than ε, since the vectors' errors count only by their product. As for a [Hermitian matrix](crate::solve), one counts as zero only if a
//! gap parts it from the next. Everything here is in terms of the scaled matrix.

use std::cmp::Reverse;

use super::{Frontal, PivotList};
use crate::{
    Complex64, Error, Matrix, Result, Scalar, Vector,
    dense::pivots::{GAP, SINGULAR_ROUNDINGS},
    lu::{engine::Limits, plan::Plan},
    matrix::{Columns, Residuals},
    random,
    scalar::{modulus, position_of_largest, reciprocal_power_of_two, scaled},
};

/// The factorizations in which rows and columns are left out. Each takes all that have tiny pivots, or else one pair.
const MAX_ROUNDS: usize = 12;

/// The pivots within this factor of the least are left out together.
const ALIKE: f64 = 64.0;

/// One of the plan's own pairs is left out if the null vectors have at least this fraction of their largest product there.
const OWN_PAIR: f64 = 0.01;

/// A row that is left out comes back if it is a combination of the others with a larger coefficient than this, and so does a column.
const MOST_COEFFICIENT: f64 = 1e3;

/// The factorizations in which one does.
const MAX_EXCHANGES: usize = 8;

/// The steps in which a null vector sheds the errors of the factorization.
const REFINEMENTS: usize = 3;

/// The random null vectors that are tested, since a single one can be small by chance.
const SAMPLES: u64 = 2;

/// From the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Regular,
    NullSpace,
    /// The matrix is within rounding of a singular one, but its least singular values rise without a gap.
    NoGap,
    /// Some of what was left out is needed.
    NotNull,
}

/// `|wᴴ A v|`, and the two sizes to hold it against: `‖w‖ ‖v‖`, and `|w|ᵀ |A| |v|`, which no scaling changes.
struct Product {
    value: f64,
    norms: f64,
    moduli: f64,
}

impl<T: Scalar> Frontal<T> {
    /// Leaves out what a singular matrix's null space allows. Any other keeps the factor that it has. `a` is the last matrix.
    pub fn reveal_rank(&mut self, a: &Matrix<T>) -> Result<()> {
        if self.has_null_space.is_some() {
            return Ok(());
        }
        // No plan of this matrix's is to be given up as stale.
        self.is_fresh = true;
        let finding = self.examine_in_both_scalings(a);
        self.is_fresh = false;
        self.has_null_space = Some(finding? == Finding::NullSpace);
        Ok(())
    }

    /// Units alone can make a matrix look singular under the plain scaling, and long chains under a matching's. So what one finds beyond
    /// the pattern's own defect, the other may overrule.
    fn examine_in_both_scalings(&mut self, a: &Matrix<T>) -> Result<Finding> {
        let first = self.examine(a)?;
        if first <= Finding::NullSpace && self.plan.len() == self.ordered.len() {
            return Ok(first);
        }
        let (plan, scales) = match (self.planned_scales.to_vec()?.iter().all(|&scale| scale == 1.0), a) {
            (false, _) => (self.ordered.clone(), vec![1.0; a.shape().0]),
            (true, Matrix::Dense(_)) => Plan::with_matching(a, &self.options)?,
            // The diagonal is strong, so a matching would change little.
            (true, _) => return Ok(first),
        };

        self.ready = None;
        let mut other =
            Self { plans: self.plans + 1, ..Self::unfactored(self.options.clone(), plan, scales) };
        match other.scale(a).and_then(|()| other.find_pivots(a)).and_then(|()| other.examine(a)) {
            Ok(second) if (second, Reverse(other.plan.len())) < (first, Reverse(self.plan.len())) => {
                *self = other;
                Ok(second)
            }
            Ok(_) | Err(Error::Singular { .. } | Error::FactorOverflow { .. }) => {
                drop(other);
                self.eliminate(a, Limits::unchecked::<T>()).map(|_| first)
            }
            Err(error) => Err(error),
        }
    }

    fn examine(&mut self, a: &Matrix<T>) -> Result<Finding> {
        let (start, plans) = (self.plan.clone(), self.plans);
        let was_by_threshold = self.is_by_threshold;
        let mut finding = self.leave_out_dependents(a)?;
        if finding == Finding::NotNull && !self.is_by_threshold {
            self.find_pivots_by_threshold(a)?;
            finding = self.leave_out_dependents(a)?;
        }
        if matches!(finding, Finding::NoGap | Finding::NotNull) && self.plans > plans {
            self.adopt(start);
            self.is_by_threshold = was_by_threshold;
            self.eliminate(a, Limits::unchecked::<T>())?;
        }
        Ok(finding)
    }

    fn leave_out_dependents(&mut self, a: &Matrix<T>) -> Result<Finding> {
        let mut exchanges = 0;
        for _ in 0..MAX_ROUNDS {
            let (mut w, mut v, mut least) = self.least_singular_triplet()?;
            while exchanges < MAX_EXCHANGES
                && let Some(plan) = self.better_conditioned_plan(a, [&w, &v])?
            {
                exchanges += 1;
                self.adopt(plan);
                self.find_pivots(a)?;
                (w, v, least) = self.least_singular_triplet()?;
            }
            let dependents = self.dependents(a, &w, &v)?;
            if dependents.is_empty() {
                return if self.plan.is_complete() {
                    Ok(Finding::Regular)
                } else {
                    self.test_left_out(a, least)
                };
            }
            self.adopt(self.plan.without(a, &dependents)?);
            self.find_pivots(a)?;
        }
        Ok(Finding::NoGap)
    }

    /// Estimates of the factor's least singular value, and of its left and its right vector, by a step of inverse iteration.
    fn least_singular_triplet(&mut self) -> Result<(Vec<T>, Vec<T>, f64)> {
        let noise = Vector::noise(self.scales[0].len(), 0, self.scales[0].device())?.into_vec()?;
        let (w, _) = normalized(self.solved_on_host(noise, true)?);
        let (v, length) = normalized(self.solved_on_host(w.clone(), false)?);
        Ok((w, v, length.recip()))
    }

    /// What remains is ill-conditioned if a row was left out in which the null vector is tiny, as in the tail of a Markov chain.
    /// `A v` is then far larger there than in all other rows, and that row takes the place of the one where `w` is largest. Likewise for a column.
    fn better_conditioned_plan(&self, a: &Matrix<T>, [w, v]: [&[T]; 2]) -> Result<Option<Plan>> {
        if self.plan.is_complete() {
            return Ok(None);
        }
        let (adjoint, left_out) = (a.adjoint()?, self.plan.left_out()?);
        for (axis, matrix, own, other) in [(0, a, w, v), (1, &adjoint, v, w)] {
            let (mut product, _) = self.residual(matrix, axis == 1, other)?;
            let outside =
                Vec::from_iter(left_out[axis].iter().map(|&k| std::mem::take(&mut product[k as usize])));
            let (best, inside) =
                (position_of_largest(&outside), product.into_iter().map(modulus).sum::<f64>());
            if modulus(outside[best]) > MOST_COEFFICIENT * inside {
                return self
                    .plan
                    .exchanged(a, axis, position_of_largest(own) as u32, left_out[axis][best])
                    .map(Some);
            }
        }
        Ok(None)
    }

    /// The pairs of a row and a column to leave out next, given the least singular vectors.
    fn dependents(&self, a: &Matrix<T>, w: &[T], v: &[T]) -> Result<Vec<[u32; 2]>> {
        let (product, rounding) = (self.product(a, w, v)?, SINGULAR_ROUNDINGS * T::EPSILON);
        let floor = Limits::floor::<T>();
        let tiny = (ALIKE * self.least_pivot).min(T::EPSILON.powf(2.0 / 3.0));
        if self.least_pivot <= floor
            || (self.least_pivot <= tiny && product.value <= rounding * product.norms)
        {
            let PivotList { rows, columns, values } = self.pivots()?;
            let lost = (0..values.len()).filter(|&k| modulus(values[k]) <= tiny);
            return Ok(lost.map(|k| [rows[k], columns[k]]).collect());
        }
        if !(product.value <= rounding * product.moduli && product.moduli > 0.0) {
            return Ok(Vec::new());
        }

        // What remains is the better conditioned, the larger the vectors are in the row and the column that go.
        let weight = |&[i, j]: &[u32; 2]| modulus(w[i as usize]) * modulus(v[j as usize]);
        let best = [position_of_largest(w) as u32, position_of_largest(v) as u32];
        let [rows, columns] = &self.plan.pairs;
        let own =
            rows.iter().zip(columns).map(|(&i, &j)| [i, j]).max_by(|x, y| weight(x).total_cmp(&weight(y)));
        Ok(vec![own.filter(|own| weight(own) >= OWN_PAIR * weight(&best)).unwrap_or(best)])
    }

    /// Whether the rows and columns that are left out stand for a null space, given the `next` singular value.
    fn test_left_out(&mut self, a: &Matrix<T>, next: f64) -> Result<Finding> {
        let (adjoint, [rows, columns]) = (a.adjoint()?, self.plan.left_out()?);
        let mut least: f64 = 0.0;
        for sample in 0..SAMPLES {
            let w = self.null_vector(&adjoint, true, &rows, 2 * sample)?;
            let v = self.null_vector(a, false, &columns, 2 * sample + 1)?;
            let Product { value, norms, moduli } = self.product(a, &w, &v)?;
            if value.is_nan() || value > SINGULAR_ROUNDINGS * T::EPSILON * norms.max(moduli) {
                return Ok(Finding::NotNull);
            }
            least = least.max(value / norms);
        }
        let has_gap = least <= GAP * T::EPSILON * T::EPSILON || least * GAP <= next;
        Ok(if has_gap { Finding::NullSpace } else { Finding::NoGap })
    }

    /// The vector that is random in the `free` entries, and whose product with `a` is zero in all rows that are not left out.
    fn null_vector(&mut self, a: &Matrix<T>, is_adjoint: bool, free: &[u32], seed: u64) -> Result<Vec<T>> {
        let mut v = vec![T::default(); a.shape().0];
        free.iter().for_each(|&k| v[k as usize] = scaled(T::ONE, random::normal(seed, k.into())));
        for _ in 0..REFINEMENTS {
            let (residual, _) = self.residual(a, is_adjoint, &v)?;
            v.iter_mut()
                .zip(self.solved_on_host(residual, is_adjoint)?)
                .for_each(|(entry, change)| *entry += change);
        }
        Ok(normalized(v).0)
    }

    fn product(&self, a: &Matrix<T>, w: &[T], v: &[T]) -> Result<Product> {
        let (residual, magnitudes) = self.residual(a, false, v)?;
        let value =
            w.iter().zip(residual).map(|(w, r)| w.widen().conj() * r.widen()).sum::<Complex64>().norm();
        let moduli = w.iter().zip(magnitudes).map(|(&w, magnitude)| modulus(w) * magnitude).sum();
        Ok(Product { value, norms: norm(w) * norm(v), moduli })
    }

    /// `−A v` in twice the working precision, and `|A| |v|`. `a` is the matrix as it was given, or else its adjoint.
    fn residual(&self, a: &Matrix<T>, is_adjoint: bool, v: &[T]) -> Result<(Vec<T>, Vec<f64>)> {
        let (columns, left) = (Columns::single(v.len()), usize::from(is_adjoint));
        let (mut v, mut residuals) = (Vector::from(v).to(a.device())?, Residuals::new(columns, a.device())?);
        columns.scale(&mut v, &self.scales[1 - left], None)?;
        residuals.compute(a, &v, None)?;
        columns.scale(&mut residuals.values, &self.scales[left], None)?;
        columns.scale(&mut residuals.magnitudes, &self.scales[left], None)?;
        Ok((residuals.values.into_vec()?, residuals.magnitudes.into_vec()?))
    }

    fn solved_on_host(&mut self, b: Vec<T>, is_adjoint: bool) -> Result<Vec<T>> {
        let b = Vector::from(b).moved_to(self.scales[0].device())?;
        self.solved_scaled(&b, is_adjoint)?.into_vec()
    }
}

fn norm<T: Scalar>(v: &[T]) -> f64 {
    let unit = reciprocal_power_of_two(v.iter().copied().map(modulus).fold(0.0, f64::max));
    v.iter().map(|entry| (entry.widen() * unit).norm_sqr()).sum::<f64>().sqrt() / unit
}

/// The vector of length 1 in the same direction, unless it is zero, and the length that it had.
fn normalized<T: Scalar>(mut v: Vec<T>) -> (Vec<T>, f64) {
    let length = norm(&v);
    if length > 0.0 {
        v.iter_mut().for_each(|entry| *entry = T::narrow(entry.widen() / length));
    }
    (v, length)
}
