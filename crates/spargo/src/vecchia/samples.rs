//! Samples as the kernels read them.

use std::ops::Range;

use super::{cuda, engine::engine};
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
        Ok(Self { values: wrap(x.into_values()), count, sites, stride })
    }

    pub fn device(&self) -> &Device {
        either!(&self.values, values => values.device())
    }

    /// Each site's sum of squares, about its mean if asked, or the error for the first site at which that is not finite.
    pub fn squares(&self, center: bool) -> Result<Vec<f64>> {
        let [_, squares] = engine(self.device()).moments(self, self.count..self.count, center)?;
        let squares = squares.into_vec()?;
        let Some(site) = squares.iter().position(|square| !square.is_finite()) else { return Ok(squares) };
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

fn too_large() -> Error {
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
    pub fn of_all(samples: &'a Samples, means: &'a Vector<f64>) -> Self {
        Self { samples, means: means.view(), held_out: samples.count..samples.count }
    }
}
