use std::fmt;

use crate::{
    Device, Element, Feature, Result, Scalar as _, Vector,
    device::{parallel, threads::SharedSlice},
    error::require,
    scalar::{sealed::Real as _, widened},
};

/// An array with any number of axes, which owns or borrows its values. They have no gaps, and the last axis
/// changes fastest, as in C.
///
/// ```
/// let x = spargo::Tensor::new(&[2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// assert_eq!(x.cast::<spargo::bf16>()?.shape(), [2, 3]);
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Debug)]
pub struct Tensor<'a, T> {
    shape: Vec<usize>,
    values: Vector<'a, T>,
}

/// The product of the extents, or `usize::MAX` if that is less.
pub(crate) fn volume(shape: &[usize]) -> usize {
    shape.iter().fold(1, |volume, &extent| volume.saturating_mul(extent))
}

/// Shows a shape as NumPy does.
pub(crate) struct Shape<'a>(pub &'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let extents: Vec<_> = self.0.iter().map(usize::to_string).collect();
        write!(f, "({}{})", extents.join(", "), if extents.len() == 1 { "," } else { "" })
    }
}

impl<T: Element> Tensor<'static, T> {
    /// An array of zeros.
    pub fn zeros(shape: &[usize], device: &Device) -> Result<Self> {
        let mut zeros = Self::for_overwrite(shape, device)?;
        zeros.values.fill_bytes(0).map(|()| zeros)
    }

    /// It starts on a cache line, so that a row which is gathered spans no more lines than it must.
    pub(crate) fn for_overwrite(shape: &[usize], device: &Device) -> Result<Self> {
        Self::new(shape, Vector::aligned(volume(shape), device)?)
    }
}

impl<'a, T: Element> Tensor<'a, T> {
    /// Gives a shape to values. Nothing is copied.
    pub fn new(shape: &[usize], values: impl Into<Vector<'a, T>>) -> Result<Self> {
        let values = values.into();
        require!(
            volume(shape) == values.len(),
            "{} values do not fill the shape {}",
            values.len(),
            Shape(shape)
        );
        Ok(Self { shape: shape.to_vec(), values })
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Where the array is.
    pub fn device(&self) -> &Device {
        self.values.device()
    }

    /// The values.
    pub fn values(&self) -> &Vector<'a, T> {
        &self.values
    }

    /// The values, to change them in place.
    pub fn values_mut(&mut self) -> Vector<'_, T> {
        self.values.view_mut()
    }

    /// The values.
    pub fn into_values(self) -> Vector<'a, T> {
        self.values
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Tensor<'static, T>> {
        let mut copy = Tensor::for_overwrite(&self.shape, device)?;
        copy.values.copy_from(&self.values).map(|()| copy)
    }

    /// Checks that this operand has the given shape and device.
    pub(crate) fn expect(&self, shape: &[usize], device: &Device, operand: &'static str) -> Result<()> {
        let (found, needed) = (Shape(&self.shape), Shape(shape));
        require!(self.shape == shape, "{operand} has the shape {found}, but {needed} is needed");
        self.device().expect(device, operand)
    }
}

impl<T: Feature> Tensor<'_, T> {
    /// A copy of an array on the host, rounded to another type. A finite value that overflows it is an error.
    pub fn cast<U: Feature>(&self) -> Result<Tensor<'static, U>> {
        const PIECE: usize = 1 << 14;
        let (from, mut cast) = (self.values.as_slice()?, Tensor::for_overwrite(&self.shape, &Device::cpu())?);
        let to = SharedSlice::new(cast.values.as_mut_slice()?);
        let overflow = parallel::find_in_pieces(from.len(), PIECE, &|piece| {
            // SAFETY: the pieces are disjoint.
            let (to, from) = (unsafe { to.part(piece.clone()) }, &from[piece.clone()]);
            let exact: Vec<_> = from.iter().map(|&value| widened(value).to_f64()).collect();
            U::narrow_all(&Vec::from_iter(exact.iter().map(|&value| U::Sum::from_f64(value))), to);
            let overflows = |k: &usize| exact[*k].is_finite() && !widened(to[*k]).is_finite();
            (0..to.len()).find(overflows).map(|k| piece.start + k)
        });
        let k = overflow.unwrap_or_default();
        require!(overflow.is_none(), "element {k} is {:?}, which is too large for {}", from[k], U::NAME);
        Ok(cast)
    }
}
