use super::{Dense, Layout, dense::span};
use crate::{
    Device, Result, Scalar, Vector,
    dense::{Region, View},
    error::require,
};

/// Dense matrices of one shape, evenly spaced in one array, which the batch owns or borrows.
#[derive(Debug)]
pub struct Batch<'a, T> {
    /// The first matrix, with the values of all.
    first: Dense<'a, T>,
    count: usize,
    shape: (usize, usize),
    spacing: usize,
}

impl<T: Scalar> Batch<'static, T> {
    /// `count` matrices of zeros.
    pub fn zeros(count: usize, shape: (usize, usize), layout: Layout, device: &Device) -> Result<Self> {
        Self::new(
            count,
            shape,
            layout,
            Vector::zeros(shape.0.saturating_mul(shape.1).saturating_mul(count), device)?,
        )
    }
}

impl<'a, T: Scalar> Batch<'a, T> {
    /// Gives a shape to values that have no gaps. Nothing is copied.
    pub fn new(
        count: usize,
        shape: (usize, usize),
        layout: Layout,
        values: impl Into<Vector<'a, T>>,
    ) -> Result<Self> {
        let (values, (rows, columns), area) = (values.into(), shape, shape.0.saturating_mul(shape.1));
        require!(
            area.checked_mul(count) == Some(values.len()),
            "{} values do not fill {count} × {rows} × {columns}",
            values.len()
        );
        Self::with_strides(count, shape, layout, layout.major_first(shape).1, area, values)
    }

    /// Gives a shape to values whose matrices start `spacing` elements apart. For `stride`, see [`Dense::with_stride`].
    pub fn with_strides(
        count: usize,
        shape: (usize, usize),
        layout: Layout,
        stride: usize,
        spacing: usize,
        values: impl Into<Vector<'a, T>>,
    ) -> Result<Self> {
        let (values, (lines, length)) = (values.into(), layout.major_first(shape));
        let one = span(lines, stride, length);
        require!(
            count <= 1 || spacing >= one,
            "matrices that span {one} elements overlap if they start {spacing} apart"
        );
        let needed = span(count, spacing, one);
        require!(
            values.len() >= needed,
            "this shape and these strides need {needed} values, not {}",
            values.len()
        );
        let first = Dense::with_stride(if count == 0 { (0, 0) } else { shape }, layout, stride, values)?;
        Ok(Self { first, count, shape, spacing })
    }

    /// The number of matrices.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The rows and columns of each.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// The order of a matrix's entries in memory.
    pub fn layout(&self) -> Layout {
        self.first.layout()
    }

    /// The distance between the starts of rows, or of columns if column-major.
    pub fn stride(&self) -> usize {
        self.first.stride()
    }

    /// The distance between the starts of matrices.
    pub fn spacing(&self) -> usize {
        self.spacing
    }

    /// Where the batch is.
    pub fn device(&self) -> &Device {
        self.first.device()
    }

    /// The values, with any gaps that the strides leave.
    pub fn values(&self) -> &Vector<'a, T> {
        self.first.values()
    }

    /// The values, to change them in place.
    pub fn values_mut(&mut self) -> Vector<'_, T> {
        self.first.values_mut()
    }

    /// The values, with any gaps that the strides leave.
    pub fn into_values(self) -> Vector<'a, T> {
        self.first.into_values()
    }

    /// One of the matrices, borrowed.
    pub fn matrix(&self, index: usize) -> Result<Dense<'_, T>> {
        require!(index < self.count, "there is no matrix {index} in a batch of {}", self.count);
        let len = self.values().len();
        let values = self.values().slice(len.min(index.saturating_mul(self.spacing))..len)?;
        Dense::with_stride(self.shape, self.layout(), self.stride(), values)
    }

    /// The same batch, borrowed.
    pub fn view(&self) -> Batch<'_, T> {
        Batch { first: self.first.view(), count: self.count, shape: self.shape, spacing: self.spacing }
    }

    /// The same batch, borrowed to change it in place.
    pub fn view_mut(&mut self) -> Batch<'_, T> {
        Batch { first: self.first.view_mut(), count: self.count, shape: self.shape, spacing: self.spacing }
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Batch<'static, T>> {
        Ok(Batch {
            first: self.first.to(device)?,
            count: self.count,
            shape: self.shape,
            spacing: self.spacing,
        })
    }

    /// Each `Aᵀ`, in the same memory.
    pub(crate) fn transposed(self) -> Self {
        Self { first: self.first.transposed(), shape: (self.shape.1, self.shape.0), ..self }
    }

    /// A copy by columns, with each entry conjugated.
    pub(crate) fn conjugated(&self) -> Result<Batch<'static, T>> {
        let mut copy = Batch::zeros(self.count, self.shape, Layout::ColumnMajor, self.device())?;
        // SAFETY: `copy` is ours.
        unsafe { View::of_mut(&mut copy)?.copy_from(View::of(self)?.conjugated(), Region::All) }?;
        Ok(copy)
    }

    /// The matrix of a batch of one.
    pub(crate) fn into_single(self) -> Dense<'a, T> {
        self.first
    }
}

/// A batch of one matrix of one column.
impl<'a, T: Scalar> From<Vector<'a, T>> for Batch<'a, T> {
    fn from(values: Vector<'a, T>) -> Self {
        Dense::from(values).into()
    }
}

/// A batch of one.
impl<'a, T: Scalar> From<Dense<'a, T>> for Batch<'a, T> {
    fn from(first: Dense<'a, T>) -> Self {
        Self { count: 1, shape: first.shape(), spacing: first.values().len(), first }
    }
}
