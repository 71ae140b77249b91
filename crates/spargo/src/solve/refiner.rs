//! The driver behind an [`ldl::Factor`](crate::ldl::Factor).
//!
//! Whoever asks for a factor gets what Cholesky's gives: a backward stable answer, however ill-conditioned the matrix. But a factor with
//! perturbed pivots is not the matrix's own, so its answers are held to the whole [rule](super::rule).

use super::{
    Method, Options, Solution,
    choice::{Choice, Factorization},
    complete::{Complete, Doubt},
    driver::Driver,
};
use crate::{
    Batch, Bsr, Matrix, Result, Scalar,
    ldl::{Decomposition, Symmetry},
};

pub(crate) struct Refiner<T: Scalar>(Driver<T>);

impl<T: Scalar> Refiner<T> {
    pub fn new(decomposition: Decomposition<T>, index_base: usize) -> Result<Self> {
        let mut driver = Driver::new(&Options::default().method(Method::Ldl).counting_from(index_base))?;
        driver.complete = Some(Complete::Ldl(Box::new(decomposition)));
        Ok(Self(driver))
    }

    pub fn decomposition(&self) -> &Decomposition<T> {
        self.0.complete.as_ref().and_then(Complete::ldl).expect("nothing replaces it")
    }

    pub fn decomposition_mut(&mut self) -> &mut Decomposition<T> {
        self.0.complete.as_mut().and_then(Complete::ldl_mut).expect("nothing replaces it")
    }

    /// Frees all that is on a device, and keeps the plan.
    pub fn release(&mut self) -> Result<()> {
        self.decomposition_mut().release();
        let complete = self.0.complete.take();
        self.0.leave_device().map(|()| self.0.complete = complete)
    }

    pub fn factor(&mut self, a: &Bsr<T>, symmetry: Symmetry) -> Result<()> {
        self.0.doubts.clear();
        self.0.ladder.reset();
        self.0.choice = Some(Choice::direct(Factorization::Ldl(symmetry), "an LDLᵀ factor was asked for"));
        self.decomposition_mut().factor(a, symmetry)
    }

    /// `a` is the matrix that was factored.
    pub fn solve(&mut self, a: &Bsr<T>, b: &Batch<T>) -> Result<Solution<T>> {
        let (driver, a) = (&mut self.0, &Matrix::Sparse(a.view()));
        // An optimiser that only wants the inertia of a singular matrix should not wait for this.
        if let Some(complete) = driver.complete.as_mut().filter(|_| driver.doubts.is_empty()) {
            driver.accepts_stability = complete.perturbed_pivots() == 0;
            if driver.accepts_stability {
                (driver.doubts, driver.barrier) = (vec![Doubt::None], None);
            } else {
                driver.assess(a)?;
            }
        }
        driver.solve_batch(a, b, None)
    }
}
