//! An estimate of the condition number in the 1-norm (Hager, 1984; Higham, 1988).

use crate::{
    Matrix, Result, Scalar,
    scalar::{modulus, position_of_largest, scaled},
};

/// The ascent nearly always ends after two steps.
const MAX_STEPS: usize = 5;

/// `‖A‖₁ ‖A⁻¹‖₁`, given `solved(b, is_adjoint)`. It is a lower bound, and hardly ever below a third of the truth.
pub(super) fn estimate<T: Scalar>(
    a: &Matrix<T>,
    mut solved: impl FnMut(Vec<T>, bool) -> Result<Vec<T>>,
) -> Result<f64> {
    let n = a.shape().0;
    let mut sums = vec![0.0; n];
    a.to_sparse(None)?.entries()?.for_each(|(_, j, value)| sums[j] += modulus(value));
    let of_matrix = sums.into_iter().fold(0.0, f64::max);
    let norm = |v: &[T]| v.iter().map(|&entry| modulus(entry)).sum::<f64>();

    // ‖A⁻¹ x‖₁ is convex, so on the unit ball it is largest at some eⱼ. The gradient A⁻ᴴ sign(A⁻¹ x) points to the next one to try.
    let (mut x, mut largest) = (vec![scaled(T::ONE, (n as f64).recip()); n], 0.0);
    for _ in 0..MAX_STEPS.min(n + 1) {
        let y = solved(x, false)?;
        if norm(&y) <= largest {
            break;
        }
        largest = norm(&y);
        let sign = |y: T| if y == T::default() { T::ONE } else { scaled(y, modulus(y).recip()) };
        let gradient = solved(y.into_iter().map(sign).collect(), true)?;
        let steepest = position_of_largest(&gradient);
        x = (0..n).map(|j| if j == steepest { T::ONE } else { T::default() }).collect();
    }

    // A vector of growing entries with alternating signs catches the matrices that mislead the ascent.
    let entry =
        |i: usize| scaled(if i.is_multiple_of(2) { T::ONE } else { -T::ONE }, 1.0 + i as f64 / n as f64);
    let alternating = Vec::from_iter((0..n).map(entry));
    let length = norm(&alternating);
    let of_alternating = norm(&solved(alternating, false)?) / length;
    // An overflow leaves a NaN.
    Ok(if largest.is_nan() { f64::INFINITY } else { of_matrix * largest.max(of_alternating) })
}
