//! Smoothed aggregation (Vaněk, Mandel and Brezina, 1996).
//!
//! 1. **Strength.** Two nodes have the coupling `‖A[i,j]‖₂ / √(‖A[i,i]‖₁ ‖A[j,j]‖₁)`, with each block taken as a vector. Those that reach a fraction of
//!    the row's largest are strong. A node of several rows of blocks is represented by its first.
//! 2. **Roots** are a maximal set of nodes that are more than two strong couplings apart (Bell, Dalton and Olson, 2012). In each round,
//!    an undecided node looks two couplings far. It drops out if it sees a root, and becomes one if its hash is the largest that it sees.
//! 3. **Aggregates.** Each root starts one. Twice, every other node joins that of the neighbour to which it is coupled most
//!    strongly. A node with no strong coupling is left to the smoother.
//! 4. **The tentative prolongation** `T` has, for each aggregate, an orthonormal basis of the modes `B` there. So `B = T C`, and the
//!    coefficients `C` are the next level's modes. A mode that depends on the others gives a column of zeros.
//! 5. **Smoothing** lowers the energy of its columns by a step of Jacobi's method: `P = (I − ω W A) T`, with `ω` about `4 / (3 ρ(W A))`.

mod cpu;
mod cuda;

use super::{level::Level, modes::Modes, setup::bounded_product};
use crate::{Bsr, Result, Scalar, Vector, matrix::halo::Numbering, scalar::convert};

/// A node whose couplings are all below the reciprocal of this is as good as isolated, as under a penalty.
const WEAKEST_RECIPROCAL: usize = 1000;

/// `ω` times the bound on `ρ(W A)`. It is above 4/3 because the bound is above `ρ`.
const SMOOTHING_LENGTH: f64 = 1.5;

/// `T`, and the next level's modes. A node is `node_rows` rows of blocks. Without modes, each unknown of a block has its constant.
pub(super) fn tentative_prolongation<T: Scalar>(
    a: &Bsr<T>,
    strength: f64,
    node_rows: usize,
    modes: Option<&Modes<T>>,
) -> Result<(Bsr<'static, T>, Modes<T>)> {
    let width = modes.map_or(a.block_size(), |modes| modes.width);
    let modes = modes.map(|modes| &modes.values);
    let cut = match a.device().gpu() {
        Some(gpu) => cuda::cut_modes(gpu, a, strength, node_rows, modes, width)?,
        None => cpu::cut_modes(a, strength, node_rows, modes.map(Vector::as_slice).transpose()?, width)?,
    };

    // In the transpose, the modes on one aggregate are consecutive rows with one pattern.
    let mut bases = cut.transpose()?;
    let mut coefficients = Vector::zeros(bases.shape().0 * width, a.device())?;
    let least_fraction = T::EPSILON.sqrt();
    match a.device().gpu() {
        Some(gpu) => cuda::orthonormalize(gpu, &mut bases, width, least_fraction, &mut coefficients)?,
        None => cpu::orthonormalize(&mut bases, width, least_fraction, coefficients.as_mut_slice()?)?,
    }
    Ok((bases.transpose()?, Modes { values: coefficients, width }))
}

/// `P`, with at most `most_blocks` blocks. `level` is that of `a`. If `a` has a halo, `P` also has a row for each ghost.
pub(super) fn smoothed<T: Scalar>(
    tentative: &Bsr<T>,
    a: &Bsr<T>,
    level: &Level<T>,
    most_blocks: usize,
) -> Result<Bsr<'static, T>> {
    // `own` has the rank's own rows of T, and `extended` those of the ghosts too.
    let smooth = |own: &Bsr<T>, extended: &Bsr<T>| {
        let mut step = bounded_product(a, extended.pattern(), most_blocks)?.multiply(a, extended)?;
        step.scale(Some(level.operator.weights()), None)?;
        own.add_scaled(convert(-SMOOTHING_LENGTH / level.smoothing.spectral_bound), &step)
    };
    let Some(halo) = a.pattern().halo() else { return smooth(tentative, tentative) };
    let extended = tentative
        .with_rows_of_ghosts(halo, Numbering::new(halo.ranks(), tentative.pattern().block_columns())?)?;
    let columns = extended.pattern().halo().expect("the ghosts' rows come with a halo").columns.clone();
    smooth(&tentative.resized(halo.columns.owned(), columns.len())?, &extended)?
        .with_rows_of_ghosts(halo, columns)
}
