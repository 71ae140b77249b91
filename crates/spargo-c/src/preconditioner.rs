//! A solver's preconditioner on its own.

use std::ffi::{c_char, c_void};

use spargo::System;

use crate::{
    derived::{Derived, Object, solver_options},
    handle::{self, Handle},
    matrix::spargo_matrix,
    status::{guard, spargo_status},
    types::with_type,
};

/// A matrix M that is near A and quick to solve with, for a Krylov loop of your own.
pub struct spargo_preconditioner(Derived);

impl Handle for spargo_preconditioner {
    const NAME: &'static str = "spargo_preconditioner";
}

/// Makes a preconditioner, with the options of a solver. "preconditioner=" names ilu0, which is the default, or dilu,
/// jacobi, amg or cpr. "method=" may instead name a complete factor: cholesky, ldl, lu or direct. If it fails, no other
/// takes over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_preconditioner_create(
    preconditioner: *mut *mut spargo_preconditioner,
    matrix: *const spargo_matrix,
    options: *const c_char,
) -> spargo_status {
    handle::create(preconditioner, "preconditioner", || {
        let derived = Derived::new(matrix, |a| {
            with_type!(a.value_type, T: Scalar => {
                let system = System::new(a.whole::<T>()?.0, &solver_options(a, options)?.as_preconditioner())?;
                let device = system.device().clone();
                Ok((Object::new(system), device))
            })
        });
        derived.map(spargo_preconditioner)
    })
}

/// Takes new values, as spargo_solver_refactor does. Multigrid keeps its prolongations.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_preconditioner_refactor(
    preconditioner: *mut spargo_preconditioner,
    matrix: *const spargo_matrix,
) -> spargo_status {
    guard(|| {
        handle::with(preconditioner, "preconditioner", |spargo_preconditioner(m)| {
            with_type!(m.value_type, T: Scalar => {
                m.refactor(matrix, |object, a| object.get::<System<T>>().refactor(a.whole()?.0))
            })
        })
    })
}

/// Solves M z = r for one vector. It looks at no value, so a NaN in `r` passes into `z`. `z` may be `r` itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_preconditioner_apply(
    preconditioner: *mut spargo_preconditioner,
    r: *const c_void,
    z: *mut c_void,
) -> spargo_status {
    guard(|| {
        handle::with(preconditioner, "preconditioner", |spargo_preconditioner(m)| {
            let rows = m.rows;
            with_type!(m.value_type, T: Scalar => m.queue(|object, arrays| {
                let system = object.get::<System<T>>();
                let (device, z) = (system.device().clone(), arrays.output(z, rows, "z")?);
                let r = z.apart_from(arrays.input_on(&device, r, rows, "r")?)?;
                z.compute_on(&device, |z| system.precondition_into(&r, z))
            }))
        })
    })
}

/// Frees a preconditioner.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_preconditioner_destroy(preconditioner: *mut spargo_preconditioner) -> spargo_status {
    handle::destroy(preconditioner, "preconditioner")
}
