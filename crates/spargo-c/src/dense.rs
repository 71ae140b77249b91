//! Dense Cholesky factors, in the caller's own memory. One matrix is a batch of one.

use std::ffi::c_void;

use spargo::{Batch, Device, Layout, MAX_DIMENSION, Result, Scalar, dense::BatchFactor};

use crate::{
    arguments::size,
    context::{Arrays, Context},
    status::{guard, require, spargo_status},
    types::{layout_of, spargo_layout, spargo_triangle, spargo_value_type, triangle_of, with_type},
};

/// How the caller's matrices lie in an array, with the header's names for the array and for its leading dimension.
struct Strided {
    start: *mut c_void,
    layout: spargo_layout,
    count: i64,
    shape: (i64, i64),
    leading_dimension: i64,
    spacing: i64,
    names: [&'static str; 2],
}

impl Strided {
    unsafe fn batch<'a, T: Scalar>(&self, arrays: &'a Arrays) -> Result<Batch<'a, T>> {
        let ([name, ld_name], layout) = (self.names, layout_of(self.layout)?);
        let (count, shape) =
            (size(self.count, "count")?, (size(self.shape.0, "n")?, size(self.shape.1, "num_rhs")?));
        require!(count <= MAX_DIMENSION, "{count} matrices are past the limit of {MAX_DIMENSION}");
        let (stride, spacing) = (size(self.leading_dimension, ld_name)?, size(self.spacing, "the spacing")?);
        let (lines, length) = if layout == Layout::RowMajor { shape } else { (shape.1, shape.0) };
        require!(stride >= length, "{ld_name} is {stride}, but must be at least {length}");

        // The array ends with the last entry of the last matrix.
        let len = match (count.checked_sub(1), lines.checked_sub(1)) {
            (Some(matrices), Some(lines)) if length > 0 => matrices
                .saturating_mul(spacing)
                .saturating_add(lines.saturating_mul(stride))
                .saturating_add(length),
            _ => 0,
        };
        Batch::with_strides(
            count,
            shape,
            layout,
            stride,
            spacing,
            arrays.output(self.start, len, name)?.vector,
        )
    }

    /// The body of a function on these matrices, which works on their device.
    fn run(&self, work: impl FnOnce(&Context, &Arrays) -> Result<()>) -> spargo_status {
        guard(|| {
            let context = Context::new(Device::of_address(self.start)?, 0);
            context.run(|arrays| work(&context, arrays))
        })
    }
}

fn square(layout: spargo_layout, count: i64, n: i64, a: *const c_void, lda: i64, spacing: i64) -> Strided {
    Strided {
        start: a.cast_mut(),
        layout,
        count,
        shape: (n, n),
        leading_dimension: lda,
        spacing,
        names: ["a", "lda"],
    }
}

/// Factors a positive definite matrix of order `n` in place, on the device that has it, as LAPACK's potrf does. Only
/// `triangle` is read and written. `lda` is the distance between the starts of columns, or of rows if they are
/// row-major. A matrix that is not positive definite to working precision is left with NaN in that triangle, and the
/// message counts its rows from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_dense_cholesky(
    value_type: spargo_value_type,
    layout: spargo_layout,
    triangle: spargo_triangle,
    n: i64,
    a: *mut c_void,
    lda: i64,
) -> spargo_status {
    spargo_batch_cholesky(value_type, layout, triangle, 1, n, a, lda, 0, std::ptr::null_mut())
}

/// Solves with the factor in `a`, as potrs does. `b` has n rows and `num_rhs` columns, in the same layout and on the
/// same device, and is replaced by the solutions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_dense_solve(
    value_type: spargo_value_type,
    layout: spargo_layout,
    triangle: spargo_triangle,
    n: i64,
    a: *const c_void,
    lda: i64,
    num_rhs: i64,
    b: *mut c_void,
    ldb: i64,
) -> spargo_status {
    spargo_batch_solve(value_type, layout, triangle, 1, n, a, lda, 0, num_rhs, b, ldb, 0)
}

/// Factors `count` matrices as spargo_dense_cholesky does. They start `a_spacing` values apart. One that fails makes
/// the call return SPARGO_NOT_POSITIVE_DEFINITE, but does not disturb the others. Unless `failed_rows` is NULL, it gets
/// a number for each matrix: the row that failed, counted from 0, or else -1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_batch_cholesky(
    value_type: spargo_value_type,
    layout: spargo_layout,
    triangle: spargo_triangle,
    count: i64,
    n: i64,
    a: *mut c_void,
    lda: i64,
    a_spacing: i64,
    failed_rows: *mut i64,
) -> spargo_status {
    let a = square(layout, count, n, a, lda, a_spacing);
    a.run(|context, arrays| {
        with_type!(value_type, T: Scalar => {
            let a = a.batch::<T>(arrays)?;
            let output = arrays.optional_output(failed_rows.cast(), a.count(), "failed_rows")?;
            let factors = BatchFactor::with_progress(a, triangle_of(triangle)?, context.progress())?;
            if let Some(output) = output {
                let mut rows = vec![-1; output.vector.len()];
                factors.failures().iter().for_each(|failure| rows[failure.matrix] = failure.row as i64);
                output.set(&rows.into())?;
            }
            factors.check()
        })
    })
}

/// Solves with each of `count` factors as spargo_dense_solve does. The matrices of right-hand sides start `b_spacing`
/// values apart. A factor that has failed gives NaN, and the call then returns SPARGO_NOT_FINITE with all other
/// solutions in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_batch_solve(
    value_type: spargo_value_type,
    layout: spargo_layout,
    triangle: spargo_triangle,
    count: i64,
    n: i64,
    a: *const c_void,
    lda: i64,
    a_spacing: i64,
    num_rhs: i64,
    b: *mut c_void,
    ldb: i64,
    b_spacing: i64,
) -> spargo_status {
    let a = square(layout, count, n, a, lda, a_spacing);
    let b = Strided {
        start: b,
        shape: (n, num_rhs),
        leading_dimension: ldb,
        spacing: b_spacing,
        names: ["b", "ldb"],
        ..a
    };
    a.run(|_, arrays| {
        with_type!(value_type, T: Scalar => {
            let (factors, mut b) = (BatchFactor::from_storage(a.batch::<T>(arrays)?, triangle_of(triangle)?)?, b.batch(arrays)?);
            require!(b.device() == factors.device(), "b is on {}, but a is on {}", b.device(), factors.device());
            b.check_finite("the right-hand side")?;
            factors.solve_in_place(&mut b)?;
            b.check_finite("the solution")
        })
    })
}

/// ln det A for each of `count` factors. It is NaN for one that has failed, and the call then returns
/// SPARGO_NOT_FINITE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_batch_log_determinants(
    value_type: spargo_value_type,
    count: i64,
    n: i64,
    a: *const c_void,
    lda: i64,
    a_spacing: i64,
    log_determinants: *mut f64,
) -> spargo_status {
    // The diagonal is in the same place in either layout and either triangle.
    let a = square(crate::types::SPARGO_COLUMN_MAJOR, count, n, a, lda, a_spacing);
    a.run(|_, arrays| {
        with_type!(value_type, T: Scalar => {
            let factors = BatchFactor::from_storage(a.batch::<T>(arrays)?, spargo::dense::Triangle::Lower)?;
            let results = spargo::Vector::from(factors.log_determinants()?);
            arrays.output(log_determinants.cast(), results.len(), "log_determinants")?.set(&results)?;
            results.check_finite("the list of log-determinants")
        })
    })
}
