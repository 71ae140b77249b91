//! What a solver, a preconditioner and a factor have in common: each is made from a matrix, and takes new ones.

use std::{any::Any, ffi::c_char};

use spargo::{Device, Options, Result};

use crate::{
    context::{Arrays, Context},
    matrix::spargo_matrix,
    options::Pairs,
    status::require,
    types::spargo_value_type,
};

pub(crate) struct Derived {
    context: Context,
    pub value_type: spargo_value_type,
    pub rows: usize,
    /// It has none after a refactorization has failed, whatever the cause.
    has_values: bool,
    object: Object,
}

/// An object of the library, whose scalar type is known only at run time.
pub(crate) struct Object(Box<dyn Any + Send>);

impl Object {
    pub fn new(object: impl Any + Send) -> Self {
        Self(Box::new(object))
    }

    pub fn get<V: Any>(&mut self) -> &mut V {
        self.0.downcast_mut().expect("the handle keeps its value type")
    }
}

impl Derived {
    /// `make` returns the object, and the device that it has gone to.
    pub fn new(
        matrix: *const spargo_matrix,
        make: impl FnOnce(&spargo_matrix) -> Result<(Object, Device)>,
    ) -> Result<Self> {
        let a = spargo_matrix::snapshot(matrix)?;
        let (object, device) = a.context.run(|_| make(&a))?;
        let mut context = a.context;
        context.device = device;
        Ok(Self { context, value_type: a.value_type, rows: a.rows, has_values: true, object })
    }

    pub fn refactor(
        &mut self,
        matrix: *const spargo_matrix,
        refactor: impl FnOnce(&mut Object, &spargo_matrix) -> Result<()>,
    ) -> Result<()> {
        self.has_values = false;
        // The snapshot's error is raised within the work, where all ranks learn of it.
        let a = spargo_matrix::snapshot(matrix);
        self.context.run(|_| refactor(&mut self.object, &a?))?;
        self.has_values = true;
        Ok(())
    }

    /// As [`Context::run`], with the object.
    pub fn run<R: Send>(&mut self, work: impl FnOnce(&mut Object, &Arrays) -> Result<R>) -> Result<R> {
        self.check_values()?;
        self.context.run(|arrays| work(&mut self.object, arrays))
    }

    /// As [`Context::queue`], with the object.
    pub fn queue(&mut self, work: impl FnOnce(&mut Object, &Arrays) -> Result<()>) -> Result<()> {
        self.check_values()?;
        self.context.queue(|arrays| work(&mut self.object, arrays))
    }

    fn check_values(&self) -> Result<()> {
        require!(
            self.has_values,
            "the last refactorization has failed, so there are no values until one succeeds"
        );
        Ok(())
    }
}

/// The options of a solver or a preconditioner for this matrix.
pub(crate) unsafe fn solver_options(a: &spargo_matrix, options: *const c_char) -> Result<Options> {
    let first = a.hints.options().progress(a.context.progress()).counting_from(a.context.index_base);
    Pairs::read(options)?.0.iter().try_fold(first, |options, (name, value)| match &a.context.ranks {
        Some(group) if name == "device" => options.set(name, &group.ranks.device_name(value)),
        _ => options.set(name, value),
    })
}
