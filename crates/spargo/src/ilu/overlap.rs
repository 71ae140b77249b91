//! The Schwarz methods, in which each rank's factor covers its ghosts too.
//!
//! The *restricted* one (Cai and Sarkis, 1999) keeps only the own entries of each rank's solution. It is the better one, but not
//! symmetric. So for conjugate gradients the ranks add up their solutions. Each weighs an unknown that `m` of them have by
//! `1 / √m`, before and after its solve.

use super::Options;
use crate::{
    Pattern, Result, Scalar, Vector,
    device::host,
    matrix::{Columns, halo::Exchange},
    ranks::Ranks,
    scalar::modulus,
};

pub(super) struct Overlap<T> {
    ranks: Ranks,
    exchange: Exchange<T>,
    /// The weights of the symmetric method.
    weights: Option<Vector<'static, f64>>,
    /// Both are extended.
    r: Vector<'static, T>,
    z: Vector<'static, T>,
}

impl<T: Scalar> Overlap<T> {
    /// There is none unless the matrix is distributed and the options ask for it.
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Option<Self>> {
        if pattern.halo().is_none() || !options.overlaps {
            return Ok(None);
        }
        let (len, device, ranks) = (pattern.shape().1, pattern.device(), pattern.ranks().clone());
        let (mut exchange, mut weights) = (Exchange::new(pattern)?, None);
        if options.keeps_symmetry {
            let mut counts = Vector::<T>::ones(len, device)?;
            ranks.agree()?;
            exchange.add_to_owners(&mut counts)?;
            exchange.update(&mut counts)?;
            let counts = counts.into_vec()?;
            weights =
                Some(Vector::from(host::tabulate(len, |i| modulus(counts[i]).powf(-0.5))?).moved_to(device)?);
        }
        let (r, z) = (Vector::for_overwrite(len, device)?, Vector::for_overwrite(len, device)?);
        Ok(Some(Self { ranks, exchange, weights, r, z }))
    }

    /// `z = M⁻¹ r`, where `solve` applies the rank's factor. Errors are [deferred](crate::ranks).
    pub fn apply(
        &mut self,
        own_r: &Vector<T>,
        own_z: &mut Vector<T>,
        solve: impl FnOnce(&Vector<T>, &mut Vector<T>) -> Result<()>,
    ) -> Result<()> {
        let (Self { ranks, exchange, weights, r, z }, own) = (self, 0..own_r.len());
        let weigh = |v: &mut Vector<T>| {
            weights.as_ref().map_or(Ok(()), |weights| Columns::single(v.len()).scale(v, weights, None))
        };
        ranks.defer(r.slice_mut(own.clone())?.copy_from(own_r))?;
        exchange.update(r)?;
        ranks.defer(weigh(r).and_then(|()| solve(r, z)).and_then(|()| weigh(z)))?;
        if weights.is_some() {
            exchange.add_to_owners(z)?;
        }
        ranks.defer(own_z.copy_from(&z.slice(own)?))
    }
}
