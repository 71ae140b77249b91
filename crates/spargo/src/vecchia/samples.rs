//! Samples as the kernels read them.

use std::{ops::Range, sync::Arc};

use rayon::prelude::*;

use super::{
    cuda,
    engine::{Numbers, engine},
    gaps::{Gap, Gaps},
};
use crate::{Dense, Device, Error, Layout, MAX_DIMENSION, Real, Result, Vector, error::require};

pub(super) enum Values<'a> {
    Single(Vector<'a, f32>),
    Double(Vector<'a, f64>),
}

/// Evaluates an expression for the values of either type.
macro_rules! either {
    ($values:expr, $vector:ident => $expression:expr) => {
        match $values {
            $crate::vecchia::samples::Values::Single($vector) => $expression,
            $crate::vecchia::samples::Values::Double($vector) => $expression,
        }
    };
}
pub(super) use either;

/// Each site's samples are consecutive. On a GPU they also start on a pair, and fill whole pairs.
pub(super) struct Samples<'a> {
    pub values: Values<'a>,
    pub count: usize,
    pub sites: usize,
    pub stride: usize,
    /// Those that a survey has found and filled.
    pub gaps: Option<Arc<Gaps>>,
}

impl<'a> Samples<'a> {
    /// Borrows a matrix with a sample in each row if it is stored so, and else copies it.
    pub fn new<T: Real>(x: &'a Dense<T>, sites: usize, device: &Device) -> Result<Self> {
        check_shape(x.shape(), sites)?;
        x.device().expect(device, "the array of samples")?;
        match size_of::<T>() {
            4 => Self::arranged(retyped(x)?, Values::Single),
            _ => Self::arranged(retyped(x)?, Values::Double),
        }
    }

    fn arranged<T: Real>(x: Dense<'a, T>, wrap: fn(Vector<'a, T>) -> Values<'a>) -> Result<Self> {
        let x = match (x.device().gpu(), x.layout()) {
            (Some(gpu), _) => cuda::in_pairs(gpu, x)?,
            (None, Layout::ColumnMajor) => x,
            (None, Layout::RowMajor) => x.to_layout(Layout::ColumnMajor)?,
        };
        let ((count, sites), stride) = (x.shape(), x.stride());
        Ok(Self { values: wrap(x.into_values()), count, sites, stride, gaps: None })
    }

    /// The same samples, with other guesses in their gaps.
    pub fn with_values<'b>(&self, values: Numbers<'b>) -> Samples<'b> {
        let Self { count, sites, stride, .. } = *self;
        Samples { values: Values::Double(values), count, sites, stride, gaps: self.gaps.clone() }
    }

    /// Which values are guesses, if any are.
    pub fn mask(&self) -> Option<&Vector<'static, Gap>> {
        self.gaps.as_ref()?.mask.as_ref()
    }

    pub fn device(&self) -> &Device {
        either!(&self.values, values => values.device())
    }

    /// Each site's mean if asked, or else 0, and its sum of squares about that.
    pub fn moments(&self, center: bool) -> Result<[Numbers<'static>; 2]> {
        match self.gaps.as_ref().map(|gaps| &gaps.moments) {
            Some([means, squares]) => Ok([means.to(self.device())?, squares.to(self.device())?]),
            None => engine(self.device()).moments(self, self.count..self.count, center),
        }
    }

    /// Those sums of squares, [checked](Self::checked).
    pub fn squares(&self, center: bool) -> Result<Vec<f64>> {
        let [_, squares] = self.moments(center)?;
        self.checked(&squares)
    }

    /// The sites' sums of squares on the host, or the error for the first site at which one is not finite.
    pub fn checked(&self, squares: &Numbers) -> Result<Vec<f64>> {
        let squares = squares.to_vec()?;
        let Some(site) =
            squares.par_iter().with_min_len(1 << 14).position_first(|square| !square.is_finite())
        else {
            return Ok(squares);
        };
        let range = site * self.stride..site * self.stride + self.count;
        let row = either!(&self.values, values => values.slice(range)?.to_vec()?.iter().position(|x| !x.is_finite()));
        Err(row.map_or_else(too_large, |row| Error::not_finite("the array of samples", row, site)))
    }

    /// The reason for a result that is not finite.
    pub fn blame(&self) -> Error {
        self.squares(false).err().unwrap_or_else(too_large)
    }
}

pub(super) fn check_shape((count, columns): (usize, usize), sites: usize) -> Result<()> {
    let turned = match count {
        _ if count == sites => "; is their array transposed?",
        _ if count.checked_mul(columns) == Some(sites) => "; one map needs a first axis of 1",
        _ => "",
    };
    require!(
        columns == sites,
        "the samples need a column for each of {sites} sites, but have {columns}{turned}"
    );
    require!((1..=MAX_DIMENSION).contains(&count), "there must be 1 to {MAX_DIMENSION} samples, not {count}");
    Ok(())
}

pub(super) fn too_large() -> Error {
    Error::Invalid("the samples are so large, beside the factor or its bounds, that their products overflow; rescale them".into())
}

/// The same matrix, under the name that its type turns out to have.
fn retyped<'a, T: Real, U: Real>(x: &'a Dense<T>) -> Result<Dense<'a, U>> {
    assert_eq!(T::NAME, U::NAME);
    // SAFETY: the types are one, and the result borrows from `x`.
    let values = unsafe { Vector::from_raw_parts(x.values().as_ptr().cast(), x.values().len(), x.device()) };
    Dense::with_stride(x.shape(), x.layout(), x.stride(), values)
}

/// Samples less their means.
pub(super) struct Anomalies<'a> {
    pub samples: &'a Samples<'a>,
    pub means: Vector<'a, f64>,
    /// Whether those are estimated. A site with gaps is then regressed about the means of the samples that have it.
    pub center: bool,
    /// The samples that a fit leaves out, and that a score takes. If there are none, this is at their end.
    pub held_out: Range<usize>,
}

/// The means of the samples that are not held out, or zeros.
pub(super) fn means(samples: &Samples, held_out: Range<usize>, center: bool) -> Result<Vector<'static, f64>> {
    if !center {
        return Vector::zeros(samples.sites, samples.device());
    }
    engine(samples.device()).moments(samples, held_out, true).map(|[means, _]| means)
}

impl<'a> Anomalies<'a> {
    /// With none held out.
    pub fn of_all(samples: &'a Samples, means: &'a Vector<f64>, center: bool) -> Self {
        Self { samples, means: means.view(), center, held_out: samples.count..samples.count }
    }

    /// The number of samples that are not held out.
    pub fn training(&self) -> usize {
        self.samples.count - self.held_out.len()
    }
}
