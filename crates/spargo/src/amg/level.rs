//! One level of a hierarchy, and the V-cycle.
//!
//! On a distributed level, the iterates are [extended](crate::matrix::halo), and so is the prolongation, by a row for each ghost. A coarse correction then
//! brings the ghosts up to date by itself, so a level with one sweep exchanges once on its own halo, and twice on the coarser one.

use std::mem;

use super::{
    gathered::Gathered,
    operator::{self, Operator},
    setup::bounded_product,
    smoother::{Recipe, Smoothing},
};
use crate::{
    Bsr, Error, Pattern, Product, Result, Scalar, Vector,
    matrix::halo::{Exchange, Overhang},
    scalar::modulus,
};

pub(super) struct Level<T: Scalar> {
    pub operator: Operator<T>,
    pub smoothing: Smoothing<T>,
    /// The last level may have none.
    pub transfer: Option<Transfer<T>>,
    exchange: Exchange<T>,
    scratch: Vector<'static, T>,
    /// A distributed level needs a second one, since the caller's vector has no room for ghosts.
    second_scratch: Option<Vector<'static, T>>,
}

/// The way to the next coarser level and back.
pub(super) struct Transfer<T> {
    prolongation: Bsr<'static, T>,
    restriction: Bsr<'static, T>,
    /// The pattern of `Pᵀ A P`. Across ranks, that is this rank's term of a sum, some of whose rows are other ranks'.
    coarse: Pattern,
    overhang: Option<Overhang>,
    /// That of `A P` is a level's largest, so it is kept only from the first refactor on.
    half: Option<Product>,
    /// The coarser level's right-hand side and solution, with the prolongation's ghosts.
    b: Vector<'static, T>,
    x: Vector<'static, T>,
    exchange: Exchange<T>,
}

/// What solves the matrix of the last level's transfer, or the matrix itself if there is no level.
pub(super) enum Bottom<T: Scalar> {
    Inverse(Bsr<'static, T>),
    Gathered(Box<Gathered<T>>),
}

impl<T: Scalar> Level<T> {
    pub fn new(a: &Bsr<T>, recipe: &Recipe, is_finest: bool) -> Result<Self> {
        let vector = || Vector::for_overwrite(a.shape().1, a.device());
        let (mut operator, exchange) = (Operator::allocate(a.pattern())?, Exchange::new(a.pattern())?);
        let (scratch, second_scratch) = (vector()?, a.pattern().halo().map(|_| vector()).transpose()?);
        take_values(&mut operator, a, is_finest)?;
        let smoothing = Smoothing::new(recipe, a, &operator, None)?;
        Ok(Self { operator, smoothing, transfer: None, exchange, scratch, second_scratch })
    }

    pub fn refactor(&mut self, a: &Bsr<T>, recipe: &Recipe, is_finest: bool) -> Result<()> {
        take_values(&mut self.operator, a, is_finest)?;
        self.smoothing = Smoothing::new(recipe, a, &self.operator, self.smoothing.take_dilu())?;
        Ok(())
    }

    /// The size that each diagonal entry of `Pᵀ A P` would have if nothing cancelled: the diagonal of `Pᵀ D P`, where `D` has the 1-norms of the rows of `A`.
    pub fn coarse_sizes(&self) -> Result<Vec<f64>> {
        let restriction =
            self.transfer.as_ref().expect("a coarser level has a transfer").restriction.on_host()?;
        let (weights, mut sizes) = (self.operator.weights().to_vec()?, vec![0.0; restriction.shape().0]);
        for (coarse, fine, entry) in
            restriction.entries()?.filter(|&(_, fine, _)| weights[fine] != T::default())
        {
            sizes[coarse] += modulus(entry).powi(2) / modulus(weights[fine]);
        }
        Ok(sizes)
    }
}

/// A coarse matrix is not checked: its flaws come to light on the coarsest level, or in the iteration.
fn take_values<T: Scalar>(operator: &mut Operator<T>, a: &Bsr<T>, is_finest: bool) -> Result<()> {
    a.pattern().ranks().together(|| {
        let Some(row) = operator.take_values(a, is_finest)? else { return Ok(()) };
        a.check_finite()?;
        Err(Error::UnsuitedToMultigrid {
            cause: "has a zero on the diagonal, or entries that are out of range",
            row: Some(a.pattern().global_index(row)),
        })
    })
}

impl<T: Scalar> Transfer<T> {
    /// Also returns the coarse matrix. It has at most `room` blocks, and `A P` at most `most_blocks`.
    pub fn new(
        a: &Bsr<T>,
        prolongation: Bsr<'static, T>,
        [most_blocks, room]: [usize; 2],
    ) -> Result<(Self, Bsr<'static, T>)> {
        let halo = prolongation.pattern().halo();
        let restriction = match halo {
            Some(halo) => prolongation.resized(a.pattern().block_rows(), halo.columns.len())?.adjoint()?,
            None => prolongation.adjoint()?,
        };
        let half = bounded_product(a, prolongation.pattern(), most_blocks)?;
        let coarse = bounded_product(&restriction, half.pattern(), room)?.pattern().clone();
        let overhang = halo.map(|halo| Overhang::new(halo, &coarse, halo.columns.clone())).transpose()?;
        for matrix in [&prolongation, &restriction] {
            matrix.pattern().cut_tiles()?;
        }
        let vector = || Vector::for_overwrite(restriction.shape().0, a.device());
        let (b, x, exchange) = (vector()?, vector()?, Exchange::new(prolongation.pattern())?);
        let mut transfer =
            Self { prolongation, restriction, coarse, overhang, half: Some(half), b, x, exchange };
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
        let coarse = self.restriction.multiply_onto(&half, &self.coarse)?;
        drop(half);
        match &self.overhang {
            Some(overhang) => overhang.add_to_owners(&coarse),
            None => Ok(coarse),
        }
    }

    /// The coarser level's own unknowns.
    fn coarse_unknowns(&self) -> usize {
        let pattern = self.prolongation.pattern();
        pattern.halo().map_or(pattern.block_columns(), |halo| halo.columns.owned()) * pattern.block_size()
    }
}

/// `x ≈ A⁻¹ b` for the matrix of the first of these levels. Below the last comes the `bottom`, if that has a transfer.
///
/// Across ranks, errors are [deferred](crate::ranks).
pub(super) fn cycle<T: Scalar>(
    levels: &mut [Level<T>],
    bottom: Option<&mut Bottom<T>>,
    b: &Vector<T>,
    x: &mut Vector<T>,
) -> Result<()> {
    let Some((level, coarser)) = levels.split_first_mut() else {
        return match bottom.expect("a transfer leads to a level or to the bottom") {
            Bottom::Inverse(inverse) => inverse.apply_into(b, x),
            Bottom::Gathered(gathered) => gathered.apply(b, x),
        };
    };
    let Level { operator, smoothing, transfer, exchange, scratch, second_scratch } = level;
    let (ranks, own, sweeps) = (operator.pattern().ranks(), 0..b.len(), smoothing.sweeps());
    let mut smooth = |sweep: usize, iterate: Option<&Vector<T>>, next: &mut Vector<T>| {
        ranks.defer(smoothing.step(sweep, operator, b, iterate, &mut next.slice_mut(own.clone())?))
    };

    // Each step reads the iterate from one vector and writes it to the other. The first is chosen so that the last step reads `scratch`.
    let mut iterate = second_scratch.as_mut().map_or_else(|| x.view_mut(), Vector::view_mut);
    let mut next = scratch.view_mut();
    if transfer.is_none() {
        mem::swap(&mut iterate, &mut next);
    }

    // Smooth from zero.
    smooth(0, None, &mut iterate)?;
    exchange.update(&mut iterate)?;
    for sweep in 1..sweeps {
        smooth(sweep, Some(&iterate), &mut next)?;
        mem::swap(&mut iterate, &mut next);
        exchange.update(&mut iterate)?;
    }

    // x += P cycle(Pᵀ (b − A x))
    if let Some(coarse) = transfer {
        let (mut residual, own_coarse) = (next.slice_mut(own.clone())?, 0..coarse.coarse_unknowns());
        ranks.defer(operator.residual(b, &iterate, &mut residual))?;
        ranks.defer(coarse.restriction.apply_into(&residual, &mut coarse.b))?;
        coarse.exchange.add_to_owners(&mut coarse.b)?;
        cycle(coarser, bottom, &coarse.b.slice(own_coarse.clone())?, &mut coarse.x.slice_mut(own_coarse)?)?;
        coarse.exchange.update(&mut coarse.x)?;
        ranks.defer(operator::add_product(&iterate, &coarse.prolongation, &coarse.x, &mut next))?;
        mem::swap(&mut iterate, &mut next);
    }

    // Smooth again, with the steps in reverse.
    for sweep in (1..sweeps).rev() {
        smooth(sweep, Some(&iterate), &mut next)?;
        mem::swap(&mut iterate, &mut next);
        exchange.update(&mut iterate)?;
    }
    smooth(0, Some(scratch), x)
}
