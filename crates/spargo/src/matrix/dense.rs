use crate::{
    Device, Result, Scalar, Vector,
    device::{host, parallel, threads::SharedSlice},
    error::require,
};

/// The order of a dense matrix's entries in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Row after row, as in C.
    RowMajor,
    /// Column after column, as in Fortran.
    ColumnMajor,
}

/// A dense matrix, which owns or borrows its values.
#[derive(Debug)]
pub struct Dense<'a, T> {
    shape: (usize, usize),
    layout: Layout,
    stride: usize,
    values: Vector<'a, T>,
}

impl Layout {
    /// A pair of a row and a column, with the one that changes slower in memory first.
    pub(crate) fn major_first(self, (row, column): (usize, usize)) -> (usize, usize) {
        match self {
            Self::RowMajor => (row, column),
            Self::ColumnMajor => (column, row),
        }
    }
}

/// The elements from the first to the last of `lines` runs of `length`, which start `stride` apart.
pub(super) fn span(lines: usize, stride: usize, length: usize) -> usize {
    if lines == 0 || length == 0 { 0 } else { (lines - 1).saturating_mul(stride).saturating_add(length) }
}

impl<T: Scalar> Dense<'static, T> {
    /// A matrix of zeros.
    pub fn zeros(shape: (usize, usize), layout: Layout, device: &Device) -> Result<Self> {
        Self::new(shape, layout, Vector::zeros(shape.0.saturating_mul(shape.1), device)?)
    }
}

impl<'a, T: Scalar> Dense<'a, T> {
    /// Gives a shape to values that have no gaps. Nothing is copied.
    pub fn new(shape: (usize, usize), layout: Layout, values: impl Into<Vector<'a, T>>) -> Result<Self> {
        let (values, (rows, columns)) = (values.into(), shape);
        require!(
            rows.checked_mul(columns) == Some(values.len()),
            "{} values do not fill {rows} × {columns}",
            values.len()
        );
        Self::with_stride(shape, layout, layout.major_first(shape).1, values)
    }

    /// Gives a shape to values whose rows, or columns if column-major, start `stride` elements apart.
    pub fn with_stride(
        shape: (usize, usize),
        layout: Layout,
        stride: usize,
        values: impl Into<Vector<'a, T>>,
    ) -> Result<Self> {
        let (values, (lines, length)) = (values.into(), layout.major_first(shape));
        require!(
            stride >= length,
            "a stride of {stride} is less than the {length} entries that it must span"
        );
        let needed = span(lines, stride, length);
        require!(values.len() >= needed, "this shape and stride need {needed} values, not {}", values.len());
        Ok(Self { shape, layout, stride, values })
    }

    /// The rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// The order of the entries in memory.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The distance between the starts of rows, or of columns if column-major.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Where the matrix is.
    pub fn device(&self) -> &Device {
        self.values.device()
    }

    /// The values, with any gaps that the stride leaves.
    pub fn values(&self) -> &Vector<'a, T> {
        &self.values
    }

    /// The values, to change them in place.
    pub fn values_mut(&mut self) -> Vector<'_, T> {
        self.values.view_mut()
    }

    /// The values, with any gaps that the stride leaves.
    pub fn into_values(self) -> Vector<'a, T> {
        self.values
    }

    /// The same matrix, borrowed.
    pub fn view(&self) -> Dense<'_, T> {
        Dense { shape: self.shape, layout: self.layout, stride: self.stride, values: self.values.view() }
    }

    /// The same matrix, borrowed to change it in place.
    pub fn view_mut(&mut self) -> Dense<'_, T> {
        Dense { shape: self.shape, layout: self.layout, stride: self.stride, values: self.values.view_mut() }
    }

    /// `Aᵀ`, in the same memory.
    pub(crate) fn transposed(self) -> Self {
        let layout = if self.layout == Layout::RowMajor { Layout::ColumnMajor } else { Layout::RowMajor };
        Self { shape: (self.shape.1, self.shape.0), layout, ..self }
    }

    /// The entry in a row and a column of a matrix on the host.
    pub fn get(&self, row: usize, column: usize) -> Result<T> {
        let (rows, columns) = self.shape;
        require!(row < rows && column < columns, "the entry ({row}, {column}) is outside {rows} × {columns}");
        Ok(self.entries()?(row, column))
    }

    /// A copy on `device`.
    pub fn to(&self, device: &Device) -> Result<Dense<'static, T>> {
        Ok(Dense {
            shape: self.shape,
            layout: self.layout,
            stride: self.stride,
            values: self.values.to(device)?,
        })
    }

    /// A copy of a matrix on the host, in the given layout and without gaps.
    pub fn to_layout(&self, layout: Layout) -> Result<Dense<'static, T>> {
        /// A thread takes a square of this side, in strips of a few cache lines, so that a transposition stays in its cache.
        const SIDE: usize = 256;
        const STRIP: usize = 16;
        let (from, (lines, length)) = (self.values.as_slice()?, layout.major_first(self.shape));
        let (line_step, step) = if layout == self.layout { (self.stride, 1) } else { (1, self.stride) };
        let mut values = host::zeros(lines * length)?;
        let (to, across) = (SharedSlice::new(&mut values), length.div_ceil(SIDE));
        parallel::for_each(lines.div_ceil(SIDE) * across, 1, |square| {
            let (top, left) = (square / across * SIDE, square % across * SIDE);
            for first in (left..length.min(left + SIDE)).step_by(STRIP) {
                for line in top..lines.min(top + SIDE) {
                    // SAFETY: the squares are disjoint.
                    let strip =
                        unsafe { to.part(line * length + first..line * length + length.min(first + STRIP)) };
                    strip
                        .iter_mut()
                        .zip(first..)
                        .for_each(|(entry, k)| *entry = from[line * line_step + k * step]);
                }
            }
        });
        Dense::new(self.shape, layout, values)
    }

    /// The function from a row and a column to their entry, for a matrix on the host.
    pub(crate) fn entries(&self) -> Result<impl Fn(usize, usize) -> T + Sync> {
        let (values, layout, stride) = (self.values.as_slice()?, self.layout, self.stride);
        Ok(move |row, column| {
            let (line, within) = layout.major_first((row, column));
            values[line * stride + within]
        })
    }
}

/// A matrix of one column.
impl<'a, T: Scalar> From<Vector<'a, T>> for Dense<'a, T> {
    fn from(values: Vector<'a, T>) -> Self {
        Self { shape: (values.len(), 1), layout: Layout::ColumnMajor, stride: values.len(), values }
    }
}
