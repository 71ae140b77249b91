//! The driver's complete factors: planning and making each, and going from one to another.

use std::time::Instant;

use super::{
    Method, barriers,
    choice::{Choice, Factorization, triangular},
    complete::{Complete, Doubt},
    driver::{Driver, timed},
    rule::Rule,
};
use crate::{
    Batch, Bsr, Error, Layout, Matrix, Pattern, Result, Scalar, cholesky,
    dense::{self, BatchFactor, Triangle},
    ldl::{Decomposition, Planner, Symmetry},
    lu,
    matrix::Storage,
};

impl<T: Scalar> Driver<T> {
    /// Whether lost pivots are lifted.
    fn regularizes(&self) -> bool {
        self.options.method != Method::Cholesky || self.options.cholesky.regularize
    }

    /// The analysis for a sparse Cholesky factor.
    pub fn analysis(&mut self, pattern: &Pattern) -> Result<cholesky::Analysis> {
        if let Some(analysis) = &self.analysis {
            return Ok(analysis.clone());
        }
        let options = self.options.cholesky.clone().regularize(self.regularizes());
        let analysis = timed(&mut self.setup.analyze, || cholesky::Analysis::new(pattern, &options))?;
        if self.options.method != Method::Auto && !analysis.stored_triangle().is_whole() {
            return Err(triangular());
        }
        Ok(self.analysis.insert(analysis).clone())
    }

    pub fn allocate(&mut self, pattern: &Pattern) -> Result<()> {
        if self.complete.is_none() {
            let analysis = self.analysis(pattern)?;
            let factor =
                timed(&mut self.setup.analyze, || cholesky::Factor::allocate(&analysis, pattern.device()))?;
            self.complete = Some(Complete::Sparse(Box::new(factor)));
        }
        Ok(())
    }

    /// If the complete factor of a single matrix has lifted pivots, the error that this avoided.
    pub fn lifting(&self, a: &Matrix<T>) -> Option<Error> {
        self.complete.as_ref()?.avoided_error(0, 1).filter(|_| !matches!(a, Matrix::Batch(_)))
    }

    /// Makes the factor that was chosen, if any was. LDLᵀ takes over where Cholesky proves indefinite, and the choice then says so.
    pub fn factor_completely(&mut self, a: &Matrix<T>, choice: &mut Choice) -> Result<()> {
        if choice.factorization == Some(Factorization::Cholesky) {
            let may_pivot = self.options.method != Method::Cholesky && !matches!(a, Matrix::Batch(_));
            let failure = match self.factor_by_cholesky(a) {
                Err(error @ Error::NotPositiveDefinite { .. }) if may_pivot => Some(error),
                factored => factored.map(|()| self.lifting(a))?,
            };
            // A pivot that is only just negative gets lifted, which is right only if it stands for a null vector.
            let is_indefinite =
                matches!(failure, Some(Error::NotPositiveDefinite { is_singular: false, .. }));
            let is_usable = self.doubts.first().is_some_and(|&doubt| doubt != Doubt::Grave || !is_indefinite);
            if let Some(error) = failure.as_ref().filter(|_| may_pivot && !is_usable) {
                choice.factorization = Some(Factorization::Ldl(Symmetry::Hermitian));
                choice.reason =
                    format!("Cholesky failed ({}), so LDLᵀ took over", self.options.describe(error));
            }
            self.cholesky_failure = failure;
        }
        match choice.factorization {
            Some(Factorization::Ldl(symmetry)) => self.factor_by_ldl(a, symmetry),
            Some(Factorization::Lu) => self.factor_by_lu(a),
            _ => Ok(()),
        }
    }

    /// Frees an LDLᵀ or LU factor, and keeps its plan for a later matrix.
    pub fn put_aside(&mut self) -> Result<()> {
        if let Some(mut complete) = self.complete.take_if(|complete| complete.pivots()) {
            complete.ldl_mut().into_iter().for_each(Decomposition::release);
            complete.lu_mut().map_or(Ok(()), lu::Decomposition::release)?;
            self.idle = Some(complete);
        }
        Ok(())
    }

    /// The LU of this matrix or of an earlier one, with at least its plan.
    pub fn plan_lu(&mut self, a: &Matrix<T>) -> Result<&mut lu::Decomposition<T>> {
        a.check_finite()?;
        let decomposition = match (self.complete.take(), self.idle.take()) {
            (Some(Complete::Lu(known)), _) | (_, Some(Complete::Lu(known))) => known,
            _ => {
                let (options, tries_cholesky) = (&self.options.cholesky, self.options.method != Method::Lu);
                Box::new(timed(&mut self.setup.analyze, || {
                    lu::Decomposition::plan(a, options, tries_cholesky)
                })?)
            }
        };
        Ok(self.complete.insert(Complete::Lu(decomposition)).lu_mut().expect("it was just put there"))
    }

    fn factor_by_lu(&mut self, a: &Matrix<T>) -> Result<()> {
        let decomposition = self.plan_lu(a)?;
        let start = Instant::now();
        decomposition.factor(a)?;
        if self.accepts_stability {
            self.doubts = vec![Doubt::None];
        } else {
            self.assess(a)?;
        }
        self.setup.factor += start.elapsed();
        Ok(())
    }

    /// The LDLᵀ of this matrix or of an earlier one, with at least its plan. It starts from Cholesky's ordering, if there is one.
    pub fn plan_ldl(&mut self, a: &Bsr<T>) -> Result<&mut Decomposition<T>> {
        a.check_finite()?;
        let decomposition = match (self.complete.take(), self.idle.take()) {
            (Some(Complete::Ldl(known)), _) | (_, Some(Complete::Ldl(known))) => known,
            _ => {
                let known = self.analysis.as_ref().map(|analysis| analysis.symbolic().clone());
                let planner = Planner { options: self.options.cholesky.symbolic.clone(), signs: None, known };
                Box::new(Decomposition::plan(a, planner)?)
            }
        };
        Ok(self.complete.insert(Complete::Ldl(decomposition)).ldl_mut().expect("it was just put there"))
    }

    fn factor_by_ldl(&mut self, a: &Matrix<T>, symmetry: Symmetry) -> Result<()> {
        let rows = match a.storage() {
            Storage::Sparse(a) => a.view(),
            Storage::Dense(a) => a.matrix(0)?.to_full_csr()?.into(),
        };
        let decomposition = self.plan_ldl(&rows)?;
        let (start, earlier_planning) = (Instant::now(), decomposition.planning);
        decomposition.factor(&rows, symmetry)?;
        let planning = std::mem::take(&mut decomposition.planning);
        self.assess(a)?;
        self.setup.analyze += planning;
        self.setup.factor += start.elapsed().saturating_sub(planning - earlier_planning);
        Ok(())
    }

    /// Finds the doubts that the complete factor leaves. `regularize` accepts lifted pivots, whatever they stand for.
    pub fn assess(&mut self, a: &Matrix<T>) -> Result<()> {
        let Some(factor) = &mut self.complete else { return Ok(()) };
        (self.doubts, self.barrier) = (factor.doubts(a)?, None);
        if self.options.cholesky.regularize {
            return Ok(());
        }
        let have_barriers = if let Matrix::Batch(_) = a {
            barriers::in_batch(a, factor)?
        } else {
            self.barrier = barriers::behind_lifted_pivots(a, factor, Rule::new::<T>(&self.options.krylov))?;
            vec![self.barrier.is_some()]
        };
        for (doubt, _) in self.doubts.iter_mut().zip(have_barriers).filter(|&(_, has_barrier)| has_barrier) {
            *doubt = Doubt::Grave;
        }
        Ok(())
    }

    fn factor_by_cholesky(&mut self, a: &Matrix<T>) -> Result<()> {
        self.put_aside()?;
        match a.storage() {
            Storage::Sparse(a) => self.allocate(a.pattern())?,
            Storage::Dense(_) if self.complete.is_some() => {}
            Storage::Dense(batch) => {
                let cholesky = &self.options.cholesky;
                let mut options = dense::Options::default()
                    .regularize(self.regularizes())
                    .progress(cholesky.symbolic.progress.clone());
                if self.options.method == Method::Cholesky || matches!(a, Matrix::Batch(_)) {
                    // Otherwise the choice of the method has checked it.
                    options = options.symmetry_tolerance(cholesky.tolerance::<T>());
                }
                // One layout for all, so that the bits do not depend on the matrix's.
                let storage =
                    Batch::zeros(batch.count(), batch.shape(), Layout::ColumnMajor, batch.device())?;
                self.complete = Some(Complete::Dense(Box::new(BatchFactor::unfactored(
                    storage,
                    Triangle::Lower,
                    &options,
                ))));
            }
        }
        timed(&mut self.setup.factor, || match (&mut self.complete, a) {
            (Some(Complete::Sparse(factor)), Matrix::Sparse(a)) => factor.refactor(a),
            (Some(Complete::Dense(factors)), Matrix::Dense(a)) => {
                factors.refactor(&a.view().into()).and_then(|()| factors.check())
            }
            (Some(Complete::Dense(factors)), Matrix::Batch(a)) => factors.refactor(a),
            _ => unreachable!("a driver's matrices are all of one kind"),
        })?;
        let start = Instant::now();
        self.assess(a)?;
        self.setup.factor += start.elapsed();
        Ok(())
    }
}
