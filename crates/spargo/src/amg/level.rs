//! One level of a hierarchy, and the V-cycle.

use std::mem;

use super::{
    operator::{self, Operator},
    setup::bounded_product,
    smoother::{Recipe, Smoothing},
};
use crate::{Bsr, Error, Pattern, Product, Result, Scalar, Vector};

pub(super) struct Level<T: Scalar> {
    pub operator: Operator<T>,
    pub smoothing: Smoothing<T>,
    /// The last level may have none.
    pub transfer: Option<Transfer<T>>,
    scratch: Vector<'static, T>,
}

/// The way to the next coarser level and back.
pub(super) struct Transfer<T> {
    prolongation: Bsr<'static, T>,
    restriction: Bsr<'static, T>,
    /// The pattern of `Pᵀ A P`.
    coarse: Pattern,
    /// That of `A P` is a level's largest, so it is kept only from the first refactor on.
    half: Option<Product>,
    /// The coarser level's right-hand side and solution.
    b: Vector<'static, T>,
    x: Vector<'static, T>,
}

impl<T: Scalar> Level<T> {
    pub fn new(a: &Bsr<T>, recipe: &Recipe, is_finest: bool) -> Result<Self> {
        let (mut operator, scratch) =
            (Operator::allocate(a.pattern())?, Vector::for_overwrite(a.shape().0, a.device())?);
        take_values(&mut operator, a, is_finest)?;
        let smoothing = Smoothing::new(recipe, a, &operator, None)?;
        Ok(Self { operator, smoothing, transfer: None, scratch })
    }

    pub fn refactor(&mut self, a: &Bsr<T>, recipe: &Recipe, is_finest: bool) -> Result<()> {
        take_values(&mut self.operator, a, is_finest)?;
        self.smoothing = Smoothing::new(recipe, a, &self.operator, self.smoothing.take_dilu())?;
        Ok(())
    }
}

/// A coarse matrix is not checked: its flaws come to light on the coarsest level, or in the iteration.
fn take_values<T: Scalar>(operator: &mut Operator<T>, a: &Bsr<T>, is_finest: bool) -> Result<()> {
    let Some(row) = operator.take_values(a, is_finest)? else { return Ok(()) };
    a.check_finite()?;
    Err(Error::UnsuitedToMultigrid {
        cause: "has a zero on the diagonal, or entries that are out of range",
        row: Some(row),
    })
}

impl<T: Scalar> Transfer<T> {
    /// Also returns the coarse matrix. It has at most `room` blocks, and `A P` at most `most_blocks`.
    pub fn new(
        a: &Bsr<T>,
        prolongation: Bsr<'static, T>,
        [most_blocks, room]: [usize; 2],
    ) -> Result<(Self, Bsr<'static, T>)> {
        let restriction = prolongation.adjoint()?;
        let half = bounded_product(a, prolongation.pattern(), most_blocks)?;
        let coarse = bounded_product(&restriction, half.pattern(), room)?.pattern().clone();
        for matrix in [&prolongation, &restriction] {
            matrix.pattern().cut_tiles()?;
        }
        let vector = || Vector::for_overwrite(restriction.shape().0, a.device());
        let (b, x) = (vector()?, vector()?);
        let mut transfer = Self { prolongation, restriction, coarse, half: Some(half), b, x };
        let coarse_matrix = transfer.coarse_matrix(a.view())?;
        Ok((Self { half: None, ..transfer }, coarse_matrix))
    }

    /// `Pᵀ A P`. It takes `a`, to free that as soon as it can.
    pub fn coarse_matrix(&mut self, a: Bsr<T>) -> Result<Bsr<'static, T>> {
        let product = match &self.half {
            Some(product) => product,
            None => self.half.insert(Product::new(a.pattern(), self.prolongation.pattern())?),
        };
        let half = product.multiply(&a, &self.prolongation)?;
        drop(a);
        self.restriction.multiply_onto(&half, &self.coarse)
    }
}

/// `x ≈ A⁻¹ b` for the matrix of the first of these levels. Below the last comes the `inverse`, if that has a transfer.
pub(super) fn cycle<T: Scalar>(
    levels: &mut [Level<T>],
    inverse: Option<&Bsr<T>>,
    b: &Vector<T>,
    x: &mut Vector<T>,
) -> Result<()> {
    let Some((Level { operator, smoothing, transfer, scratch }, coarser)) = levels.split_first_mut() else {
        return inverse.expect("a transfer leads to a level or to the inverse").apply_into(b, x);
    };

    // Each step reads the iterate from one vector and writes it to the other. The first is chosen so that the last is x.
    let (mut iterate, mut next) = (x.view_mut(), scratch.view_mut());
    if transfer.is_none() {
        mem::swap(&mut iterate, &mut next);
    }

    smoothing.step(0, operator, b, None, &mut iterate)?;
    for sweep in 1..smoothing.sweeps() {
        smoothing.step(sweep, operator, b, Some(&iterate), &mut next)?;
        mem::swap(&mut iterate, &mut next);
    }

    if let Some(coarse) = transfer {
        let residual = &mut next;
        operator.residual(b, &iterate, residual)?;
        coarse.restriction.apply_into(residual, &mut coarse.b)?;
        cycle(coarser, inverse, &coarse.b, &mut coarse.x)?;
        operator::add_product(&iterate, &coarse.prolongation, &coarse.x, &mut next)?;
        mem::swap(&mut iterate, &mut next);
    }

    for sweep in (0..smoothing.sweeps()).rev() {
        smoothing.step(sweep, operator, b, Some(&iterate), &mut next)?;
        mem::swap(&mut iterate, &mut next);
    }
    Ok(())
}
