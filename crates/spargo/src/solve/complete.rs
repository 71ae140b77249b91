//! A complete factor of any kind, and the direct solve with it.

use super::{
    Method,
    block::Block,
    conditioning::{are_ill_conditioned, have_null_spaces},
    refinement::{Column, refine},
    rule::{Rule, STABLE_ROUNDINGS},
};
use crate::{
    Error, Matrix, Result, Scalar, Vector, cholesky,
    dense::{BatchFactor, Failure},
    krylov::Preconditioner,
    ldl::Decomposition,
    lu,
    matrix::{Columns, Measures, Residuals},
};

pub(super) enum Complete<T> {
    Sparse(Box<cholesky::Factor<T>>),
    Dense(Box<BatchFactor<'static, T>>),
    Ldl(Box<Decomposition<T>>),
    Lu(Box<lu::Decomposition<T>>),
}

/// How far a small residual falls short of showing that an answer is right.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    None,
    /// The matrix has a null space, and is ill-conditioned beside that. Every answer is refined, but only its residual is judged.
    Slight,
    /// Refinement must show an answer's digits.
    Grave,
}

/// How a direct solve went.
pub(super) struct Direct {
    pub columns: Vec<Column>,
    /// The solves with the factor.
    pub passes: usize,
}

impl Direct {
    /// No solve at all, if every column of the guess meets the tolerance.
    pub fn of_guess<T: Scalar>(block: &Block<T>, x: &Vector<T>, rule: Rule) -> Result<Option<Self>> {
        let measures = Residuals::new(block.columns, x.device())?.compute(block.a, x, Some(block.b))?;
        let columns = Vec::from_iter(measures.iter().map(|&measures| Column::new(measures, false, false)));
        Ok(measures.iter().all(|measures| rule.is_met(measures)).then_some(Self { columns, passes: 0 }))
    }
}

impl<T: Scalar> Complete<T> {
    pub fn ldl(&self) -> Option<&Decomposition<T>> {
        if let Self::Ldl(decomposition) = self { Some(decomposition) } else { None }
    }

    pub fn ldl_mut(&mut self) -> Option<&mut Decomposition<T>> {
        if let Self::Ldl(decomposition) = self { Some(decomposition) } else { None }
    }

    pub fn lu(&self) -> Option<&lu::Decomposition<T>> {
        if let Self::Lu(decomposition) = self { Some(decomposition) } else { None }
    }

    pub fn lu_mut(&mut self) -> Option<&mut lu::Decomposition<T>> {
        if let Self::Lu(decomposition) = self { Some(decomposition) } else { None }
    }

    /// Whether it has a plan that depends on the values, and tolerates a growth of its entries.
    pub fn pivots(&self) -> bool {
        matches!(self, Self::Ldl(_) | Self::Lu(_))
    }

    pub fn method(&self) -> Method {
        match self {
            Self::Ldl(_) => Method::Ldl,
            Self::Lu(decomposition) if decomposition.summary().is_ok_and(|it| !it.is_cholesky) => Method::Lu,
            _ => Method::Cholesky,
        }
    }

    pub fn solve_in_place(&mut self, columns: Columns, x: &mut Vector<T>) -> Result<()> {
        let mut x = columns.batch(x.view_mut())?;
        match self {
            Self::Sparse(factor) => factor.solve_in_place(&mut x.into_single()),
            Self::Dense(factors) => factors.solve_in_place(&mut x),
            Self::Ldl(decomposition) => decomposition.solve_in_place(&mut x.into_single()),
            Self::Lu(decomposition) => decomposition.solve_in_place(&mut x.into_values()),
        }
    }

    pub fn perturbed_pivots(&self) -> usize {
        match self {
            Self::Sparse(factor) => factor.perturbed_pivots(),
            Self::Dense(factors) => factors.perturbed_pivots(),
            Self::Ldl(decomposition) => decomposition.summary().map_or(0, |summary| summary.perturbed_pivots),
            Self::Lu(decomposition) => decomposition.summary().map_or(0, |summary| summary.perturbed_pivots),
        }
    }

    /// If a matrix has its factor only because pivots were lifted, the error that this avoided.
    pub fn avoided_error(&self, matrix: usize, count: usize) -> Option<Error> {
        match self {
            Self::Sparse(factor) => factor.avoided_error(),
            Self::Ldl(decomposition) => decomposition.avoided_error(),
            Self::Lu(decomposition) => decomposition.avoided_error(),
            Self::Dense(factors) => {
                Failure::find(factors.regularized(), matrix).map(|failure| failure.error(count))
            }
        }
    }

    /// For each matrix, how little a small residual says. The doubt is grave if it is ill-conditioned, or has lifted pivots without having a null space.
    pub fn doubts(&mut self, a: &Matrix<T>) -> Result<Vec<Doubt>> {
        let mut are_doubtful = are_ill_conditioned(a, self)?;
        if let Some(decomposition) = self.lu_mut() {
            if are_doubtful == [true] {
                decomposition.reveal_rank(a)?;
            }
            // What is left out of a singular matrix no longer counts, but the rest may still be ill-conditioned.
            if decomposition.summary()?.perturbed_pivots > 0 {
                are_doubtful =
                    if decomposition.has_null_space() { are_ill_conditioned(a, self)? } else { vec![true] };
            }
        }
        let mut doubts =
            Vec::from_iter(are_doubtful.iter().map(|&is| if is { Doubt::Grave } else { Doubt::None }));
        if self.lu().is_none() && self.perturbed_pivots() > 0 {
            for (matrix, has_null_space) in have_null_spaces(a, self)?.into_iter().enumerate() {
                if self.avoided_error(matrix, a.count()).is_some() {
                    doubts[matrix] = match (has_null_space, are_doubtful[matrix]) {
                        (true, false) => Doubt::None,
                        (true, true) => Doubt::Slight,
                        (false, _) => Doubt::Grave,
                    };
                }
            }
        }
        Ok(doubts)
    }

    /// Solves for all columns at once, and refines those that need it.
    ///
    /// One needs it if it misses the tolerance, if its matrix has one of the [`doubts`](Self::doubts), or if it has a larger residual than a
    /// stable solve leaves. The last happens if the factor is that of one triangle, from which the other differs by up to `asymmetry`.
    /// LDLᵀ and LU tolerate a growth of their entries, whose errors can sit in a few rows. So each row of their residual must be that of a stable solve.
    pub fn solve(
        &mut self,
        block: &Block<T>,
        x: &mut Vector<T>,
        rule: Rule,
        asymmetry: f64,
        doubts: &[Doubt],
    ) -> Result<Direct> {
        let Block { a, columns: shape, b } = *block;
        let mut residuals = Residuals::new(shape, b.device())?;
        x.copy_from(b)?;
        self.solve_in_place(shape, x)?;

        let column = |(k, measures): (usize, Measures)| {
            let is_lifted = self.avoided_error(k / shape.width, shape.matrices).is_some();
            let doubt = doubts[k / shape.width];
            let is_in_doubt = doubt == Doubt::Grave;
            if self.pivots() && doubt != Doubt::Slight {
                return Column::until_stable(rule, measures, is_in_doubt);
            }
            let is_settled = rule.is_met(&measures) && (is_lifted || is_stable(rule, &measures));
            let needs_refinement =
                (doubt != Doubt::None || !is_settled) && (self.pivots() || is_near(&measures, asymmetry));
            Column::new(measures, needs_refinement, is_in_doubt)
        };
        let mut columns =
            Vec::from_iter(residuals.compute(a, x, Some(b))?.into_iter().enumerate().map(column));
        let has_null_space = self.perturbed_pivots() > 0 && !doubts.contains(&Doubt::Grave);
        let correct = |r: &mut Vector<T>| {
            if let Some(decomposition) = self.ldl_mut().filter(|_| has_null_space) {
                for first in (0..r.len()).step_by(shape.rows) {
                    decomposition.remove_null_part(a, &mut r.slice_mut(first..first + shape.rows)?)?;
                }
            }
            self.solve_in_place(shape, r).map(|()| None)
        };
        let steps = refine(block, x, &mut residuals, &mut columns, rule, correct)?;

        // A lifted pivot holds its unknown still, so small corrections then prove nothing. They do if LU knows that it holds only null
        // vectors still, and the residual shows that the system has a solution.
        let has_null_space = self.lu().is_some_and(lu::Decomposition::has_null_space);
        for (k, column) in columns.iter_mut().enumerate() {
            let is_lifted = self.avoided_error(k / shape.width, shape.matrices).is_some();
            let is_proven = has_null_space && rule.is_met(&column.measures);
            column.error_estimate.take_if(|_| is_lifted && !is_proven);
        }
        Ok(Direct { columns, passes: 1 + steps })
    }
}

pub(super) fn is_stable(rule: Rule, measures: &Measures) -> bool {
    rule.are_rounding(measures, STABLE_ROUNDINGS) == [true; 2]
}

/// Whether the residual is small enough for the factor to be this matrix's, and not an earlier one's.
pub(super) fn is_near(Measures { residual, magnitude, .. }: &Measures, asymmetry: f64) -> bool {
    residual.scaled <= STABLE_ROUNDINGS * asymmetry * magnitude.scaled
}

impl<T: Scalar> Preconditioner<T> for Complete<T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        z.copy_from(r)?;
        self.solve_in_place(Columns::single(r.len()), z)
    }
}
