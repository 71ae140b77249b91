//! The factorization of a matrix that the caller keeps: its singletons, and the factor of its core.

use super::{Ordering, Parts, frontal::Frontal, plan::restricted, singletons::Singletons};
use crate::{
    Bsr, Complex64, Dense, Device, Error, Layout, Matrix, Result, Scalar, Vector, cholesky,
    ldl::Symmetry,
    matrix::indices::is_odd,
    multifrontal::{self, Aim, Symbolic, sum_of_logarithms},
    scalar::modulus,
    schur::Split,
};

/// What is known of an LU factor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The pivots that are missing or were replaced, since the matrix is singular. A [`Factor`](super::Factor) has none.
    pub perturbed_pivots: usize,
    /// The row of the first such pivot.
    pub perturbed_row: Option<usize>,
    /// The pivots that were peeled off, since each is alone in its row or its column.
    pub singletons: usize,
    /// Whether the rest is positive definite, and has a Cholesky factor. Only a solve that chooses its method looks for that.
    pub is_cholesky: bool,
    /// The ordering that the plan comes from, which is never [`Ordering::Auto`].
    pub ordering: Ordering,
    /// The entries of `L` and `U` that the plan has room for, with one diagonal and without the zeros that supernodes store.
    pub factor_nnz: u64,
    /// About the real flops of a factorization.
    pub factor_flops: f64,
    /// The supernodes.
    pub supernodes: usize,
    /// The plans that have been made since the first matrix. It stays as it is while `refactor` keeps one.
    pub plans: usize,
}

enum Core<T> {
    Frontal(Box<Frontal<T>>),
    Cholesky(cholesky::Analysis, Option<Box<cholesky::Factor<T>>>),
}

pub(crate) struct Decomposition<T> {
    options: cholesky::Options,
    /// Whether a core that looks definite gets a Cholesky factor.
    tries_cholesky: bool,
    singletons: Option<Singletons<T>>,
    core: Core<T>,
    /// The plans of the cores before this one.
    earlier_plans: usize,
    summary: Option<Summary>,
    /// Whether the solves are with the adjoint.
    pub is_adjoint: bool,
}

/// Whether a matrix looks definite once its singletons are peeled off.
pub(crate) fn has_definite_core<T: Scalar>(a: &Bsr<T>, tolerance: f64) -> Result<bool> {
    let a = a.on_host()?;
    Singletons::find(&a)?.map_or(Ok(false), |singletons| looks_definite(&singletons.core_of(&a)?, tolerance))
}

fn looks_definite<T: Scalar>(a: &Bsr<T>, tolerance: f64) -> Result<bool> {
    Ok(a.symmetry(tolerance)? == Some((Symmetry::Hermitian, true)))
}

impl<T: Scalar> Decomposition<T> {
    /// Plans for a finite matrix, with the ordering of these options. Nothing is factored, and the device is not yet settled.
    pub fn plan(a: &Matrix<T>, options: &cholesky::Options, tries_cholesky: bool) -> Result<Self> {
        let aim = if a.device().gpu().is_some() { Aim::ShallowTree } else { Aim::FirstSolution };
        let mut symbolic = multifrontal::Options { aim, ..options.symbolic.clone() };
        let frontal =
            |a: &Matrix<T>, symbolic| Frontal::plan(a, symbolic).map(|it| Core::Frontal(Box::new(it)));
        let (singletons, core) = match a {
            Matrix::Sparse(a) => {
                let a = a.on_host()?;
                let singletons = if options.peels_singletons { Singletons::find(&a)? } else { None };
                let mut core = a.view();
                if let Some(singletons) = &singletons {
                    core = singletons.core_of(&a)?;
                    symbolic =
                        restricted(&symbolic, &singletons.order[1][singletons.core.clone()], a.shape().0)?;
                }
                let has_both = singletons.is_some() && core.shape().0 > 0;
                if tries_cholesky && has_both && looks_definite(&core, options.tolerance::<T>())? {
                    let mut options = options.clone().regularize(false);
                    options.symbolic = symbolic;
                    (singletons, Core::Cholesky(cholesky::Analysis::new(core.pattern(), &options)?, None))
                } else {
                    (singletons, frontal(&core.into(), symbolic)?)
                }
            }
            dense => (None, frontal(dense, symbolic)?),
        };
        let options = options.clone();
        Ok(Self {
            options,
            tries_cholesky,
            singletons,
            core,
            earlier_plans: 0,
            summary: None,
            is_adjoint: false,
        })
    }

    fn plan_anew(&mut self, a: &Matrix<T>, tries_cholesky: bool) -> Result<()> {
        self.release()?;
        *self = Self { earlier_plans: self.plans(), ..Self::plan(a, &self.options, tries_cholesky)? };
        Ok(())
    }

    fn plans(&self) -> usize {
        self.earlier_plans + if let Core::Frontal(frontal) = &self.core { frontal.plans } else { 1 }
    }

    fn symbolic(&self) -> &Symbolic {
        match &self.core {
            Core::Frontal(frontal) => frontal.symbolic(),
            Core::Cholesky(analysis, _) => analysis.symbolic(),
        }
    }

    /// The entries of the factor by the current plan, and its flops.
    pub fn cost(&self) -> (u64, f64) {
        let Symbolic { entries, flops, supernodes, .. } = self.symbolic();
        let border = self.singletons.as_ref().map_or(0, Singletons::border_nnz) as u64;
        match self.core {
            Core::Frontal(_) => (border + 2 * entries - supernodes.order.len() as u64, 2.0 * flops),
            Core::Cholesky(..) => (border + entries, *flops),
        }
    }

    /// Frees the factor. The plan stays, and the next matrix may be on any device.
    pub fn release(&mut self) -> Result<()> {
        self.summary = None;
        match &mut self.core {
            Core::Frontal(frontal) => frontal.release(),
            Core::Cholesky(_, factor) => *factor = None,
        }
        self.singletons.iter_mut().try_for_each(|singletons| singletons.move_to(&Device::cpu()))
    }

    /// Factors a finite matrix of the planned pattern.
    pub fn factor(&mut self, a: &Matrix<T>) -> Result<()> {
        self.summary = None;
        if let (Some(singletons), Matrix::Sparse(sparse)) = (&mut self.singletons, a) {
            singletons.move_to(a.device())?;
            if !singletons.suit(sparse)? {
                self.plan_anew(a, self.tries_cholesky)?;
                return self.factor(a);
            }
            singletons.take_values(sparse)?;
        }

        let core = self.core_of(a)?;
        let factored = match (&mut self.core, &core) {
            (Core::Cholesky(_, Some(factor)), Matrix::Sparse(core)) => factor.refactor(core),
            (Core::Cholesky(analysis, none), Matrix::Sparse(core)) => {
                analysis.factor(core).map(|it| *none = Some(Box::new(it)))
            }
            (Core::Frontal(frontal), core) => frontal.factor(core),
            _ => unreachable!("only a sparse matrix has singletons"),
        };
        match factored {
            Err(Error::NotPositiveDefinite { .. } | Error::NotHermitian { .. }) => {
                self.plan_anew(a, false)?;
                self.factor(a)
            }
            Err(Error::Singular { row }) => Err(Error::Singular { row: self.in_whole(0, row as u32) }),
            Err(Error::FactorOverflow { row, precision }) => {
                Err(Error::FactorOverflow { row: self.in_whole(0, row as u32), precision })
            }
            factored => factored.and_then(|()| self.summarize()),
        }
    }

    /// Finds out whether the last matrix, `a`, is singular, which its pivots need not have shown.
    pub fn reveal_rank(&mut self, a: &Matrix<T>) -> Result<()> {
        let core = self.core_of(a)?;
        if let (Core::Frontal(frontal), true) = (&mut self.core, core.shape().0 > 0) {
            self.summary = None;
            frontal.reveal_rank(&core)?;
        }
        self.summarize()
    }

    fn core_of<'a>(&self, a: &'a Matrix<T>) -> Result<Matrix<'a, T>> {
        match (&self.singletons, a) {
            (Some(singletons), Matrix::Sparse(a)) => singletons.core_of(a).map(Matrix::from),
            _ => Ok(a.view()),
        }
    }

    /// The matrix's row or column that is this one of the core.
    fn in_whole(&self, axis: usize, k: u32) -> usize {
        self.singletons.as_ref().map_or(k, |it| it.order[axis][it.core.start + k as usize]) as usize
    }

    fn frontal(&self) -> Option<&Frontal<T>> {
        if let Core::Frontal(frontal) = &self.core { Some(frontal) } else { None }
    }

    fn summarize(&mut self) -> Result<()> {
        let perturbed = self.frontal().map_or(Ok(Vec::new()), Frontal::perturbed_rows)?;
        let (symbolic, (factor_nnz, factor_flops)) = (self.symbolic(), self.cost());
        self.summary = Some(Summary {
            perturbed_pivots: perturbed.len(),
            perturbed_row: perturbed.first().map(|&row| self.in_whole(0, row)),
            singletons: self.singletons.as_ref().map_or(0, |it| it.order[0].len() - it.core.len()),
            is_cholesky: self.frontal().is_none(),
            ordering: symbolic.ordering.clone(),
            factor_nnz,
            factor_flops,
            supernodes: symbolic.supernodes.len(),
            plans: self.plans(),
        });
        Ok(())
    }

    /// That of the last matrix, if its factorization succeeded.
    pub fn summary(&self) -> Result<&Summary> {
        self.summary.as_ref().ok_or_else(Error::no_values)
    }

    /// If pivots were perturbed, the error that this avoided.
    pub fn avoided_error(&self) -> Option<Error> {
        let row = self.summary.as_ref()?.perturbed_row?;
        Some(match self.frontal()?.unmatched() {
            Ok(Some([row, column])) => {
                Error::StructurallySingular { row: self.in_whole(0, row), column: self.in_whole(1, column) }
            }
            _ => Error::Singular { row },
        })
    }

    /// Whether the perturbed pivots stand for the matrix's null space, and for nothing else.
    pub fn has_null_space(&self) -> bool {
        self.frontal().is_some_and(Frontal::has_null_space)
    }

    /// One solve with the factor as it is, for each of the whole columns in `x`, which is on its device.
    pub fn solve_in_place(&mut self, x: &mut Vector<T>) -> Result<()> {
        self.summary()?;
        let is_adjoint = self.is_adjoint;
        let mut solve_core = |x: &mut Vector<T>| match &mut self.core {
            Core::Frontal(frontal) => frontal.solve(x, is_adjoint),
            Core::Cholesky(analysis, factor) => {
                let rows = analysis.pattern().shape().0;
                let mut columns = Dense::new((rows, x.len() / rows), Layout::ColumnMajor, x.view_mut())?;
                factor.as_mut().ok_or_else(Error::no_values)?.solve_in_place(&mut columns)
            }
        };
        match &self.singletons {
            _ if x.is_empty() => Ok(()),
            Some(singletons) => singletons.solve(x, is_adjoint, solve_core),
            None => solve_core(x),
        }
    }

    /// The factor of a regular core. Here and below, `a` is the last matrix.
    fn regular(&self) -> Result<&Frontal<T>> {
        self.summary()?;
        self.avoided_error().map_or_else(|| self.frontal().ok_or_else(Error::no_values), Err)
    }

    fn singleton_pivots(&self, a: &Matrix<T>) -> Result<Vec<T>> {
        match (&self.singletons, a) {
            (Some(singletons), Matrix::Sparse(a)) => singletons.pivots_of(a),
            _ => Ok(Vec::new()),
        }
    }

    /// The determinant's sign or phase, and the logarithm of its modulus.
    pub fn log_determinant(&self, a: &Matrix<T>) -> Result<(T, f64)> {
        let frontal = self.regular()?;
        let (of_core, scales) = (frontal.pivots()?, frontal.scales()?);
        let mut permutations = vec![&of_core.rows, &of_core.columns];
        permutations.extend(self.singletons.iter().flat_map(|singletons| &singletons.order));
        let mut phase = Complex64::ONE;
        for permutation in permutations {
            phase = if is_odd(permutation)? { -phase } else { phase };
        }
        let pivots = [&self.singleton_pivots(a)?[..], &of_core.values].concat();
        phase *= pivots.iter().map(|&pivot| pivot.widen() / modulus(pivot)).product::<Complex64>();

        // The scales are powers of two, so their exponents add up exactly.
        let exponents: f64 = scales.iter().flatten().map(|scale| scale.log2()).sum();
        let logarithm =
            sum_of_logarithms(pivots.into_iter().map(modulus)) - exponents * std::f64::consts::LN_2;
        Ok((T::narrow(phase / phase.norm()), logarithm))
    }

    /// See [`Frontal::schur_complement`]. No singletons have been peeled off.
    pub fn schur_complement(&self, a: &Matrix<T>, split: &Split) -> Result<Dense<'static, T>> {
        assert!(self.singletons.is_none());
        self.regular()?.schur_complement(a, split)
    }

    pub fn parts(&self, a: &Matrix<T>) -> Result<Parts<T>> {
        let (frontal, core) = (self.regular()?, self.core_of(a)?);
        let of_core =
            if core.shape().0 == 0 { Parts::empty() } else { frontal.parts(&core.to(&Device::cpu())?) }?;
        match &self.singletons {
            Some(singletons) => of_core.with_singletons(singletons, &self.singleton_pivots(a)?)?.checked(),
            None => of_core.checked(),
        }
    }
}
