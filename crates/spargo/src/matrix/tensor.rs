use std::fmt;

use crate::{
    Device, Element, Feature, Result, Vector,
    device::host,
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
        Self::new(shape, Vector::zeros(volume(shape), device)?)
    }

    pub(crate) fn for_overwrite(shape: &[usize], device: &Device) -> Result<Self> {
        Self::new(shape, Vector::for_overwrite(volume(shape), device)?)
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
        Tensor::new(&self.shape, self.values.to(device)?)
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
        let from = self.values.as_slice()?;
        let to = host::tabulate(from.len(), |k| {
            let mut rounded = [U::zeroed()];
            U::narrow_all(&[U::Sum::from_f64(widened(from[k]).to_f64())], &mut rounded);
            rounded[0]
        })?;
        let overflows =
            |k: &usize| widened(to[*k]).to_f64().is_infinite() && widened(from[*k]).to_f64().is_finite();
        let overflow = (0..to.len()).find(overflows);
        let k = overflow.unwrap_or_default();
        require!(overflow.is_none(), "element {k} is {:?}, which is too large for {}", from[k], U::NAME);
        Tensor::new(&self.shape, to)
    }
}
