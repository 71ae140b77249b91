//! Transposes, products, sums and scalings of sparse matrices. Each runs where its operands are, and leaves its result there.
//!
//! An entry of a product adds its terms in the order of the left factor's columns, so the bits do not depend on the threads.
//! A pattern never depends on values: an entry that cancels is stored as a zero.

mod cpu;
mod cuda;
mod cuda_product;

pub(super) use self::cuda::group as group_on_gpu;
pub(crate) use self::cuda::{ROWS_HEADER, RowsArgument, lanes_per_row};
use super::{Bsr, Pattern};
use crate::{Error, Result, Scalar, Vector, error::require};

/// The symbolic phase of a sparse product `A B`: its pattern, which serves for any values of `A` and `B`.
///
/// ```
/// use spargo::{Product, gallery};
///
/// let a = gallery::matrix::<f64>("plane-20")?;
/// let square = Product::new(a.pattern(), a.pattern())?;
/// let biharmonic = square.multiply(&a, &a)?; // again for each new set of values
/// assert_eq!(biharmonic.pattern(), square.pattern());
/// # Ok::<(), spargo::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Product {
    factors: [Pattern; 2],
    pattern: Pattern,
}

impl Product {
    /// Finds the pattern of the product. The factors have one block size and one device.
    pub fn new(a: &Pattern, b: &Pattern) -> Result<Self> {
        let product = Self::within(a, b, usize::MAX)?.expect("no count exceeds the largest number");
        // Another thread may use the pattern on another stream.
        a.device().synchronize().map(|()| product)
    }

    /// The same, unless the product has more than `most_blocks` blocks. It is then never allocated.
    pub(crate) fn within(a: &Pattern, b: &Pattern, most_blocks: usize) -> Result<Option<Self>> {
        check_operands(a, b)?;
        let ((rows, inner), (other_inner, columns)) = (a.shape(), b.shape());
        require!(
            inner == other_inner,
            "cannot multiply a matrix of {rows} × {inner} by one of {other_inner} × {columns}"
        );
        let pattern = match (a.on_gpu(), b.on_gpu()) {
            (Some(left), Some(right)) => cuda_product::symbolic(left, right, b.block_columns(), most_blocks)?
                .map(|rows| Pattern::from_gpu(rows, b.block_columns(), a.block_size())),
            _ => cpu::symbolic(a.rows(), b.rows(), most_blocks)?
                .map(|rows| Pattern::on_host(rows, a.block_size())),
        };
        Ok(pattern.map(|pattern| Self { factors: [a.clone(), b.clone()], pattern }))
    }

    /// Where the product has blocks.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The numeric phase, for matrices with the two patterns. This does not wait for a GPU.
    pub fn multiply<T: Scalar>(&self, a: &Bsr<T>, b: &Bsr<T>) -> Result<Bsr<'static, T>> {
        for (factor, pattern) in [a, b].into_iter().zip(&self.factors) {
            factor.device().expect(self.pattern.device(), "a factor of the product")?;
            if factor.pattern() != pattern {
                return Err(Error::PatternChanged { entry: None });
            }
        }
        a.multiply_onto(b, &self.pattern)
    }
}

fn check_operands(a: &Pattern, b: &Pattern) -> Result<()> {
    let sizes = (a.block_size(), b.block_size());
    require!(sizes.0 == sizes.1, "the two matrices have different block sizes, {} and {}", sizes.0, sizes.1);
    b.device().expect(a.device(), "the second matrix")
}

impl<T: Scalar> Bsr<'_, T> {
    /// `Aᵀ`.
    pub fn transpose(&self) -> Result<Bsr<'static, T>> {
        self.transposed(false)
    }

    /// `Aᴴ`.
    pub fn adjoint(&self) -> Result<Bsr<'static, T>> {
        self.transposed(true)
    }

    fn transposed(&self, conjugate: bool) -> Result<Bsr<'static, T>> {
        match self.pattern.on_gpu() {
            Some(rows) => cuda::transpose(rows, self, conjugate),
            None => cpu::transpose(self, conjugate),
        }
    }

    /// `A B`. For several products with the same patterns, keep a [`Product`].
    pub fn multiply(&self, b: &Bsr<T>) -> Result<Bsr<'static, T>> {
        Product::new(self.pattern(), b.pattern())?.multiply(self, b)
    }

    /// The numeric phase alone. `pattern` is that of a [`Product`] of these two matrices' patterns.
    pub(crate) fn multiply_onto(&self, b: &Bsr<T>, pattern: &Pattern) -> Result<Bsr<'static, T>> {
        let mut values = Vector::for_overwrite(pattern.nnz(), self.device())?;
        match pattern.on_gpu() {
            Some(product) => cuda_product::numeric(self, b, product, &mut values)?,
            None => cpu::numeric(self, b, pattern.rows(), values.as_mut_slice()?)?,
        }
        Bsr::new(pattern.clone(), values)
    }

    /// `A + β B`, on the union of the two patterns.
    pub fn add_scaled(&self, beta: T, b: &Bsr<T>) -> Result<Bsr<'static, T>> {
        check_operands(self.pattern(), b.pattern())?;
        let (own, other) = (self.shape(), b.shape());
        require!(
            own == other,
            "cannot add a matrix of {} × {} to one of {} × {}",
            other.0,
            other.1,
            own.0,
            own.1
        );
        self.add_scaled_leading(beta, b)
    }

    /// The same for a `B` that may have more rows, which are left out, and fewer columns.
    pub(crate) fn add_scaled_leading(&self, beta: T, b: &Bsr<T>) -> Result<Bsr<'static, T>> {
        assert!(b.shape().0 >= self.shape().0 && b.shape().1 <= self.shape().1);
        match self.device().gpu() {
            Some(gpu) => cuda::add_scaled(gpu, self, beta, b),
            None => cpu::add_scaled(self, beta, b),
        }
    }

    /// Replaces `A` by `diag(rows) A diag(columns)`. An absent vector stands for ones. This does not wait for a GPU.
    pub fn scale(&mut self, rows: Option<&Vector<T>>, columns: Option<&Vector<T>>) -> Result<()> {
        let (shape, device) = (self.shape(), self.device());
        rows.map_or(Ok(()), |rows| rows.expect(shape.0, device, "the vector of the rows' factors"))?;
        columns.map_or(Ok(()), |columns| {
            columns.expect(shape.1, device, "the vector of the columns' factors")
        })?;
        match device.gpu() {
            Some(gpu) => cuda::scale(gpu, self, rows, columns),
            None => cpu::scale(
                self,
                rows.map(Vector::as_slice).transpose()?,
                columns.map(Vector::as_slice).transpose()?,
            ),
        }
    }
}
