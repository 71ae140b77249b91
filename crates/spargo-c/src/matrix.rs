//! Sparse matrices.

use std::{
    any::Any,
    ffi::{c_char, c_void},
    sync::Arc,
};

use spargo::{
    Assembly, Bsr, Device, Format, MAX_BLOCK_SIZE, MAX_DIMENSION, Mirror, Pattern, Result, Scalar, Vector,
    distributed,
};

use crate::{
    arguments::{self, device_or_that_of, size, text},
    context::{Arrays, Context},
    handle::{self, Handle},
    hints::Hints,
    status::{guard, invalid, require, spargo_status},
    types::{
        SPARGO_ROW_MAJOR, layout_of, spargo_index_type, spargo_layout, spargo_symmetry, spargo_value_type,
        symmetry_of, with_type,
    },
};

/// A square sparse matrix, or one MPI rank's rows of one. It has its own copy of the indices and the values.
#[derive(Clone)]
pub struct spargo_matrix {
    pub(crate) context: Context,
    pub(crate) value_type: spargo_value_type,
    /// The rows of scalars that this process has.
    pub(crate) rows: usize,
    /// The length of the caller's array of values.
    given_len: usize,
    /// A [`Stored`] of the value type. New values replace it, so a solver can share it.
    stored: Arc<dyn Any + Send + Sync>,
    /// It has none after new ones were refused.
    has_values: bool,
    pub(crate) hints: Hints,
}

impl Handle for spargo_matrix {
    const NAME: &'static str = "spargo_matrix";
}

pub(crate) enum Stored<T> {
    /// The values are shared with the matrix's solvers.
    Whole(Recipe, Pattern, Arc<Vector<'static, T>>),
    Distributed(distributed::Matrix<T>),
}

/// How the caller's array of values makes a matrix.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub assembly: Assembly,
    mirror: Option<Mirror>,
}

impl Recipe {
    fn matrix<T: Scalar>(&self, values: &Vector<T>) -> Result<Stored<T>> {
        let a = self.assembly.matrix(values)?;
        Ok(self.clone().with(if let Some(mirror) = &self.mirror { mirror.whole(&a)? } else { a }))
    }

    fn with<T: Scalar>(self, a: Bsr<'static, T>) -> Stored<T> {
        Stored::Whole(self, a.pattern().clone(), a.into_values().into())
    }

    /// The entries of a matrix of the same pattern, at the places of the caller's values.
    pub fn in_given_order<T: Scalar>(&self, a: Bsr<T>) -> Result<Vector<'static, T>> {
        self.assembly.in_given_order(&if let Some(mirror) = &self.mirror { mirror.half(&a)? } else { a })
    }
}

impl spargo_matrix {
    pub(crate) fn new<T: Scalar>(
        context: &Context,
        value_type: spargo_value_type,
        (rows, given_len): (usize, usize),
        stored: Stored<T>,
    ) -> Self {
        let (context, stored) = (context.clone(), Arc::new(stored));
        Self { context, value_type, rows, given_len, stored, has_values: true, hints: Hints::default() }
    }

    /// The matrix as it is now. Its handle is free again at once, so threads can work on it side by side.
    pub(crate) fn snapshot(handle: *const Self) -> Result<Self> {
        handle::with(handle, "matrix", |a| Ok(Self { context: a.context.for_new_handle(), ..a.clone() }))
    }

    pub(crate) fn stored<T: Scalar>(&self) -> Result<&Stored<T>> {
        require!(self.has_values, "the matrix has no values until spargo_matrix_set_values succeeds");
        self.stored
            .downcast_ref()
            .ok_or_else(|| invalid!("the matrix has another value type than the first one"))
    }

    /// A matrix that is not distributed, with the way that the caller's values are stored in it.
    pub(crate) fn whole<T: Scalar>(&self) -> Result<(Bsr<'static, T>, &Recipe)> {
        match self.stored()? {
            Stored::Whole(recipe, pattern, values) => {
                Ok((Bsr::new(pattern.clone(), values.clone())?, recipe))
            }
            Stored::Distributed(_) => {
                Err(invalid!("the matrix is distributed, but this call needs all of it in one process"))
            }
        }
    }
}

/// The format that these arguments give, and the number of rows of blocks.
pub(crate) fn format_of(
    block_rows: i64,
    block_size: i64,
    layout: spargo_layout,
    index_base: i64,
) -> Result<(Format, usize)> {
    let (block_rows, block_size) = (size(block_rows, "the number of rows")?, size(block_size, "block_size")?);
    // The library checks these too, but the arrays' lengths follow from them.
    require!(
        (1..=MAX_BLOCK_SIZE).contains(&block_size),
        "block_size must be from 1 to {MAX_BLOCK_SIZE}, not {block_size}"
    );
    let rows = block_rows.saturating_mul(block_size);
    require!(rows <= MAX_DIMENSION, "{rows} rows are past the limit of {MAX_DIMENSION}");
    let index_base = arguments::index_base(index_base)?;
    Ok((Format { block_size, block_layout: layout_of(layout)?, index_base }, block_rows))
}

/// Makes a matrix of the places that `assemble` reads.
unsafe fn assembled(
    value_type: spargo_value_type,
    format: Format,
    values: *const c_void,
    device: *const c_char,
    assemble: impl FnOnce(&Arrays, &Device) -> Result<Assembly>,
) -> Result<spargo_matrix> {
    let context = Context::new(device_or_that_of(text(device, "device")?, values)?, format.index_base);
    context.run(|arrays| {
        let assembly = assemble(arrays, &context.device)?;
        let (rows, given_len) = (assembly.pattern().shape().0, assembly.given_len());
        with_type!(value_type, T: Scalar => {
            let stored = Recipe { assembly, mirror: None }.matrix::<T>(&arrays.input(values, given_len, "values")?)?;
            Ok(spargo_matrix::new(&context, value_type, (rows, given_len), stored))
        })
    })
}

/// Makes a matrix from compressed rows: CSR if `block_size` is 1, and otherwise BSR, with blocks of up to 8 by 8 that
/// are each stored by rows. `offsets` has block_rows + 1 indices. `columns` has a block column for each block, and
/// `values` has block_size * block_size values for each. All indices count from `index_base`, which is 0 or 1. A row's
/// blocks may come in any order, and repeated ones add up.
///
/// `device` is where the matrix is kept, and where work on it runs by default: "cpu", "cuda", "cuda:N", or NULL for the
/// device that has `values`. Values that are on that GPU do not pass through the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_from_rows(
    matrix: *mut *mut spargo_matrix,
    value_type: spargo_value_type,
    index_type: spargo_index_type,
    block_rows: i64,
    block_size: i64,
    index_base: i64,
    offsets: *const c_void,
    columns: *const c_void,
    values: *const c_void,
    device: *const c_char,
) -> spargo_status {
    spargo_matrix_from_blocks(
        matrix,
        value_type,
        index_type,
        block_rows,
        block_size,
        SPARGO_ROW_MAJOR,
        index_base,
        offsets,
        columns,
        values,
        device,
    )
}

/// The same as spargo_matrix_from_rows, with each block stored by rows or by columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_from_blocks(
    matrix: *mut *mut spargo_matrix,
    value_type: spargo_value_type,
    index_type: spargo_index_type,
    block_rows: i64,
    block_size: i64,
    block_layout: spargo_layout,
    index_base: i64,
    offsets: *const c_void,
    columns: *const c_void,
    values: *const c_void,
    device: *const c_char,
) -> spargo_status {
    handle::create(matrix, "matrix", || {
        let (format, block_rows) = format_of(block_rows, block_size, block_layout, index_base)?;
        let n = block_rows * format.block_size;
        assembled(value_type, format, values, device, |arrays, device| {
            with_type!(index_type, I: Index => {
                let (offsets, blocks) = arrays.offsets::<I>(offsets, block_rows)?;
                Assembly::from_rows((n, n), format, &offsets, &arrays.input(columns, blocks, "columns")?, device)
            })
        })
    })
}

/// Makes a matrix of order `n` from compressed columns (CSC). `offsets` has n + 1 indices, and `rows` and `values` have
/// an item for each entry. The rest is as for spargo_matrix_from_rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_from_columns(
    matrix: *mut *mut spargo_matrix,
    value_type: spargo_value_type,
    index_type: spargo_index_type,
    n: i64,
    index_base: i64,
    offsets: *const c_void,
    rows: *const c_void,
    values: *const c_void,
    device: *const c_char,
) -> spargo_status {
    handle::create(matrix, "matrix", || {
        let (format, n) = format_of(n, 1, SPARGO_ROW_MAJOR, index_base)?;
        assembled(value_type, format, values, device, |arrays, device| {
            with_type!(index_type, I: Index => {
                let (offsets, entries) = arrays.offsets::<I>(offsets, n)?;
                Assembly::from_columns((n, n), format, &offsets, &arrays.input(rows, entries, "rows")?, device)
            })
        })
    })
}

/// Makes a matrix of order `n` from triplets (COO). `rows`, `columns` and `values` each have `num_entries` items, in
/// any order. Repeated entries add up, in the order in which they come. The rest is as for spargo_matrix_from_rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_from_triplets(
    matrix: *mut *mut spargo_matrix,
    value_type: spargo_value_type,
    index_type: spargo_index_type,
    n: i64,
    num_entries: i64,
    index_base: i64,
    rows: *const c_void,
    columns: *const c_void,
    values: *const c_void,
    device: *const c_char,
) -> spargo_status {
    handle::create(matrix, "matrix", || {
        let ((format, n), entries) =
            (format_of(n, 1, SPARGO_ROW_MAJOR, index_base)?, size(num_entries, "num_entries")?);
        assembled(value_type, format, values, device, |arrays, device| {
            with_type!(index_type, I: Index => {
                let (rows, columns) = (arrays.input::<I>(rows, entries, "rows")?, arrays.input(columns, entries, "columns")?);
                Assembly::from_triplets((n, n), format, &rows, &columns, device)
            })
        })
    })
}

/// Says that the entries are one triangle of a symmetric or Hermitian matrix, and makes the matrix the whole of that.
/// Later values are still those of the triangle. A block on the diagonal is taken as it is, so it must be given whole.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_matrix_mirror(
    matrix: *mut spargo_matrix,
    symmetry: spargo_symmetry,
) -> spargo_status {
    guard(|| {
        handle::with(matrix, "matrix", |a| {
            a.stored = a.context.run(|_| {
                with_type!(a.value_type, T: Scalar => {
                    let (half, recipe) = a.whole::<T>()?;
                    require!(recipe.mirror.is_none(), "the matrix has been mirrored already");
                    let mirror = Mirror::new(half.pattern(), symmetry_of(symmetry)?)?;
                    let whole = mirror.whole(&half)?;
                    let recipe = Recipe { mirror: Some(mirror), ..recipe.clone() };
                    Ok(Arc::new(recipe.with(whole)) as Arc<dyn Any + Send + Sync>)
                })
            })?;
            Ok(())
        })
    })
}

/// Gives a matrix new values: as many as it was made with, and in the same order. Nothing is sorted again. A solver, a
/// preconditioner or a factor keeps the old values until you refactor it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_set_values(
    matrix: *mut spargo_matrix,
    values: *const c_void,
) -> spargo_status {
    guard(|| {
        handle::with(matrix, "matrix", |a| {
            a.has_values = false;
            a.stored = a.context.run(|arrays| {
                with_type!(a.value_type, T: Scalar => {
                    let values = arrays.input::<T>(values, a.given_len, "values")?;
                    let new = match a.stored.downcast_ref().expect("the matrix keeps its type") {
                        Stored::Whole(recipe, ..) => recipe.matrix(&values)?,
                        Stored::Distributed(rows) => Stored::Distributed(rows.with_values(&values)?),
                    };
                    Ok(Arc::new(new) as Arc<dyn Any + Send + Sync>)
                })
            })?;
            a.has_values = true;
            Ok(())
        })
    })
}

/// y = A x. Both have a value for each of the matrix's rows, and `y` may be `x` itself. A NaN passes into `y`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_apply(
    matrix: *const spargo_matrix,
    x: *const c_void,
    y: *mut c_void,
) -> spargo_status {
    guard(|| {
        let a = spargo_matrix::snapshot(matrix)?;
        a.context.queue(|arrays| {
            with_type!(a.value_type, T: Scalar => {
                let (device, y) = (&a.context.device, arrays.output::<T>(y, a.rows, "y")?);
                let x = y.apart_from(arrays.input_on(device, x, a.rows, "x")?)?;
                match a.stored()? {
                    Stored::Whole(..) => y.compute_on(device, |y| a.whole()?.0.apply_into(&x, y)),
                    Stored::Distributed(rows) => y.set(&rows.apply(&x)?),
                }
            })
        })
    })
}

/// Frees a matrix.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_matrix_destroy(matrix: *mut spargo_matrix) -> spargo_status {
    handle::destroy(matrix, "matrix")
}
