//! The library's driver, for a matrix in one process or across ranks.

use std::ffi::{c_char, c_void};

use spargo::{Batch, Device, Options, Result, Scalar, Setup, Solution, System, distributed};

use crate::{
    arguments::size,
    derived::{Derived, Object, solver_options},
    handle::{self, Handle},
    matrix::{Stored, spargo_matrix},
    report::LastSolve,
    status::{guard, invalid, spargo_status},
    types::with_type,
};

/// A matrix with its factor or its preconditioner. It chooses the method, and returns only an answer that it can vouch
/// for.
pub struct spargo_solver {
    derived: Derived,
    pub(crate) last_solve: Option<LastSolve>,
}

impl Handle for spargo_solver {
    const NAME: &'static str = "spargo_solver";
}

enum Solver<T: Scalar> {
    Whole(System<'static, T>),
    Distributed(distributed::Solver<T>),
}

impl<T: Scalar> Solver<T> {
    fn new(a: &spargo_matrix, options: &Options) -> Result<Self> {
        match a.stored()? {
            Stored::Whole(..) => System::new(a.whole()?.0, options).map(Self::Whole),
            Stored::Distributed(rows) => distributed::Solver::new(rows, options).map(Self::Distributed),
        }
    }

    fn refactor(&mut self, a: &spargo_matrix) -> Result<()> {
        match (self, a.stored()?) {
            (Self::Whole(system), _) => system.refactor(a.whole()?.0),
            (Self::Distributed(solver), Stored::Distributed(rows)) => solver.refactor(rows),
            (Self::Distributed(_), Stored::Whole(..)) => {
                Err(invalid!("a distributed solver needs a distributed matrix"))
            }
        }
    }

    fn solve(&mut self, b: &Batch<T>, guess: Option<&Batch<T>>) -> Result<Solution<T>> {
        match self {
            Self::Whole(system) => system.solve_many(b, guess),
            Self::Distributed(solver) => solver.solve_many(b, guess),
        }
    }

    fn device_and_setup(&self) -> (Device, Setup) {
        match self {
            Self::Whole(system) => (system.device().clone(), system.setup().clone()),
            Self::Distributed(solver) => (solver.device().clone(), solver.setup().clone()),
        }
    }
}

/// Chooses a method for a matrix, and makes its factor or its preconditioner. The options are those of the manual's page
/// "Solving a system", as in "method=cg preconditioner=amg rtol=1e-10". The message for an unknown name lists them all.
/// One triangle is solved as the triangular matrix that it is. If it stands for more, call spargo_matrix_mirror first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_solver_create(
    solver: *mut *mut spargo_solver,
    matrix: *const spargo_matrix,
    options: *const c_char,
) -> spargo_status {
    handle::create(solver, "solver", || {
        let derived = Derived::new(matrix, |a| {
            with_type!(a.value_type, T: Scalar => {
                let solver = Solver::<T>::new(a, &solver_options(a, options)?)?;
                let (device, _) = solver.device_and_setup();
                Ok((Object::new(solver), device))
            })
        })?;
        Ok(spargo_solver { derived, last_solve: None })
    })
}

/// Takes a matrix with the first one's entries or fewer, such as the first one after spargo_matrix_set_values. The work
/// on the pattern is kept. After a failure, the solves fail until a refactorization succeeds.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_solver_refactor(
    solver: *mut spargo_solver,
    matrix: *const spargo_matrix,
) -> spargo_status {
    guard(|| {
        handle::with(solver, "solver", |solver| {
            with_type!(solver.derived.value_type, T: Scalar => {
                solver.derived.refactor(matrix, |object, a| object.get::<Solver<T>>().refactor(a))
            })
        })
    })
}

/// Solves A x = b for `num_rhs` right-hand sides. `x` may be `b` itself. With SPARGO_NOT_CONVERGED it gets the best
/// iterates, and after any other error it is unchanged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_solver_solve(
    solver: *mut spargo_solver,
    num_rhs: i64,
    b: *const c_void,
    x: *mut c_void,
) -> spargo_status {
    guard(|| handle::with(solver, "solver", |solver| solver.solve(num_rhs, b, None, x)))
}

/// The same as spargo_solver_solve, with an iteration that starts from `guess` and not from zero. `x` may be `guess`
/// itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_solver_solve_from(
    solver: *mut spargo_solver,
    num_rhs: i64,
    b: *const c_void,
    guess: *const c_void,
    x: *mut c_void,
) -> spargo_status {
    guard(|| handle::with(solver, "solver", |solver| solver.solve(num_rhs, b, Some(guess), x)))
}

impl spargo_solver {
    unsafe fn solve(
        &mut self,
        num_rhs: i64,
        b: *const c_void,
        guess: Option<*const c_void>,
        x: *mut c_void,
    ) -> Result<()> {
        let Self { derived, last_solve } = self;
        let rows = derived.rows;
        *last_solve = None;
        with_type!(derived.value_type, T: Scalar => derived.run(|object, arrays| {
            let (solver, shape) = (object.get::<Solver<T>>(), (rows, size(num_rhs, "num_rhs")?));
            let b = arrays.columns(b, shape, "b")?;
            let guess = guess.map(|guess| arrays.columns(guess, shape, "guess").map(Batch::from)).transpose()?;
            let x = arrays.output(x, b.values().len(), "x")?;

            let solution = solver.solve(&b.into(), guess.as_ref())?;
            x.set(solution.x.values())?;
            let (device, setup) = solver.device_and_setup();
            last_solve.insert(LastSolve { report: solution.report, device, setup }).report.check()
        }))
    }
}

/// Frees a solver.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_solver_destroy(solver: *mut spargo_solver) -> spargo_status {
    handle::destroy(solver, "solver")
}
