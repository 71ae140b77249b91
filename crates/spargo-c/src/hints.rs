//! The options whose values are arrays. A matrix carries them to whatever is made from it.

use std::{ffi::c_void, sync::Arc};

use spargo::{Dense, Device, Layout, Options, Result, amg::NearNullSpace, cholesky::Ordering};

use crate::{
    arguments::size,
    context::Arrays,
    handle,
    matrix::spargo_matrix,
    status::{guard, require, spargo_status},
    types::{spargo_index_type, with_type},
};

#[derive(Clone, Default)]
pub(crate) struct Hints {
    near_null_space: Option<NearNullSpace>,
    pressure_weights: Option<Arc<[f64]>>,
    ordering: Arc<Ordering>,
}

impl Hints {
    pub fn ordering(&self) -> Ordering {
        Ordering::clone(&self.ordering)
    }

    /// The default options, with these hints.
    pub fn options(&self) -> Options {
        let options = Options::default().ordering(self.ordering());
        let options = self.near_null_space.clone().into_iter().fold(options, Options::near_null_space);
        self.pressure_weights.as_deref().into_iter().fold(options, Options::pressure_weights)
    }
}

/// The body of a function that changes a matrix's hints. `change` also gets the number of rows.
fn set(
    matrix: *mut spargo_matrix,
    change: impl FnOnce(&mut Hints, usize, &Arrays) -> Result<()>,
) -> spargo_status {
    guard(|| handle::with(matrix, "matrix", |a| a.context.run(|arrays| change(&mut a.hints, a.rows, arrays))))
}

/// Gives multigrid the rigid-body modes of an elastic body, in each solver and preconditioner that is made from the
/// matrix afterwards. `coordinates` has 2 or 3 numbers for each node in turn, and the unknowns go node by node too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_set_coordinates(
    matrix: *mut spargo_matrix,
    num_nodes: i64,
    num_dimensions: i64,
    coordinates: *const f64,
) -> spargo_status {
    set(matrix, |hints, rows, arrays| {
        let (nodes, dimensions) = (size(num_nodes, "num_nodes")?, size(num_dimensions, "num_dimensions")?);
        require!(rows.is_multiple_of(nodes), "{nodes} nodes cannot share {rows} unknowns equally");
        require!(nodes <= rows, "there are {nodes} nodes, but only {rows} unknowns");
        require!(matches!(dimensions, 2 | 3), "num_dimensions must be 2 or 3, not {dimensions}");
        let coordinates =
            arrays.input_on(&Device::cpu(), coordinates.cast(), nodes * dimensions, "coordinates")?;
        let modes = NearNullSpace::rigid_body_modes(&Dense::new(
            (nodes, dimensions),
            Layout::RowMajor,
            coordinates,
        )?)?;
        hints.near_null_space = Some(modes);
        Ok(())
    })
}

/// In place of coordinates, gives multigrid up to 16 vectors that the matrix maps to nearly zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_set_null_space(
    matrix: *mut spargo_matrix,
    num_vectors: i64,
    vectors: *const f64,
) -> spargo_status {
    set(matrix, |hints, rows, arrays| {
        let vectors = arrays.columns(vectors.cast(), (rows, size(num_vectors, "num_vectors")?), "vectors")?;
        hints.near_null_space = Some(NearNullSpace::vectors(&vectors.to(&Device::cpu())?)?);
        Ok(())
    })
}

/// Gives CPR a weight for each equation, such as a simulator's true-IMPES weights, in each solver and preconditioner
/// that is made from the matrix afterwards. A refactorization keeps the weights that the solver was made with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_set_pressure_weights(
    matrix: *mut spargo_matrix,
    weights: *const f64,
) -> spargo_status {
    set(matrix, |hints, rows, arrays| {
        hints.pressure_weights = Some(arrays.input::<f64>(weights.cast(), rows, "weights")?.to_vec()?.into());
        Ok(())
    })
}

/// Sets the order of elimination, for each factorization that is made from the matrix afterwards and names no ordering.
/// `permutation` lists all rows of scalars in that order, counted from the matrix's index base.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_matrix_set_ordering(
    matrix: *mut spargo_matrix,
    index_type: spargo_index_type,
    permutation: *const c_void,
) -> spargo_status {
    set(matrix, |hints, rows, arrays| {
        let order = with_type!(index_type, I: Index => {
            arrays.counted_from_zero(&arrays.input::<I>(permutation, rows, "permutation")?, rows, "permutation")
        })?;
        hints.ordering = Ordering::checked(order, arrays.index_base)?.into();
        Ok(())
    })
}
