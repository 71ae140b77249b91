//! Cholesky's kernel for the fronts on the CPU.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use faer::{Par, linalg::triangular_solve::solve_lower_triangular_in_place, prelude::Reborrow};

use super::{
    Analysis,
    engine::{Engine, Outcome, ratio_and_column},
};
use crate::{
    Complex32, Complex64, Device, Pattern, Result, Scalar, Vector,
    dense::{View, pivots::lifted},
    matrix::symmetry::{Symmetry, first_asymmetry},
    multifrontal::{
        Form, Inversion, Inverted, SLAB, Shape, Substitutions, Supernodes,
        cpu::{Block, Fronts, Kernel, Number, Panels, TILE_ROWS, Target, for_each_piece},
        entries::{Entry, Lines},
        sum_of_logarithms,
    },
    scalar::table_of,
};

type New<T> = fn(&Analysis) -> Result<Box<dyn Engine<T>>>;

static F32: New<f32> = OnCpu::boxed;
static F64: New<f64> = OnCpu::boxed;
static C32: New<Complex32> = OnCpu::boxed;
static C64: New<Complex64> = OnCpu::boxed;

pub(super) fn engine<T: Scalar>(analysis: &Analysis) -> Result<Box<dyn Engine<T>>> {
    table_of::<New<T>>(&[&F32, &F64, &C32, &C64])(analysis)
}

struct OnCpu<T> {
    analysis: Analysis,
    pattern: Pattern,
    fronts: Fronts<T>,
}

impl<T: Number> OnCpu<T> {
    fn boxed(analysis: &Analysis) -> Result<Box<dyn Engine<T>>> {
        let fronts = Fronts::new(analysis.symbolic(), Shape::Triangle, |numbers| {
            let in_lower =
                |i: usize, j: usize| (numbers[i] >= numbers[j]).then_some((numbers[j], numbers[i]));
            Lines::new(analysis.pattern(), analysis.stored_triangle(), in_lower)
        })?;
        Ok(Box::new(Self {
            analysis: analysis.clone(),
            pattern: analysis.pattern().to(&Device::cpu())?,
            fronts,
        }))
    }
}

impl<T: Number> Engine<T> for OnCpu<T> {
    fn factor(&mut self, values: &Vector<T>, shift: f64, threshold: Option<f64>) -> Result<Outcome> {
        let (analysis, values) = (&self.analysis, values.as_slice()?);
        let tolerance = analysis.options().tolerance::<T>();
        if analysis.stored_triangle().is_whole()
            && let Some(position) =
                first_asymmetry(analysis.pattern(), values, Symmetry::Hermitian, tolerance)
        {
            return Ok(Outcome::Asymmetric(position));
        }
        let (lifted_pivots, weakest) = (AtomicUsize::new(0), AtomicU64::new(u64::MAX));
        let failure =
            self.fronts.factor(&analysis.options().symbolic.progress, |supernodes, columns| Cholesky {
                supernodes,
                columns,
                values,
                shift,
                threshold,
                lifted_pivots: &lifted_pivots,
                weakest: &weakest,
            })?;
        Ok(failure
            .map_or(Outcome::factored(weakest.into_inner(), lifted_pivots.into_inner()), Outcome::Indefinite))
    }

    fn matrix_diagonal(&self, values: &Vector<T>, shift: f64) -> Result<Vec<f64>> {
        let (supernodes, entries, values) =
            (self.fronts.supernodes(), self.fronts.columns(), values.as_slice()?);
        let columns = (0..supernodes.len()).flat_map(|s| supernodes.columns(s).enumerate());
        Ok(columns.map(|(index, column)| entries.on_diagonal(column, index, values) + shift).collect())
    }

    unsafe fn solve(&mut self, b: View<T>, substitutions: Substitutions) -> Result<()> {
        // SAFETY: an engine's `solve` asks the same of `b`.
        unsafe { self.fronts.solve(b, Form::Triangular, substitutions) }
    }

    fn panels(&self) -> Result<Vector<'_, T>> {
        Ok(self.fronts.panels(0).into())
    }

    fn panels_mut(&mut self) -> Result<Vector<'_, T>> {
        Ok(self.fronts.panels_mut().into())
    }

    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn invert(&mut self, seed: Option<[View<T>; 2]>, wants_entries: bool) -> Result<Inverted<T>> {
        let (pattern, is_transposed) =
            (wants_entries.then_some(&self.pattern), self.analysis.stored_triangle().is_transposed());
        self.fronts.invert(
            Inversion { form: Form::Triangular, seed, pattern, is_transposed },
            &self.analysis.options().symbolic.progress,
        )
    }

    fn log_diagonal(&self) -> Result<f64> {
        let (supernodes, panels) = (self.fronts.supernodes(), self.fronts.panels(0));
        let diagonal = |s| panels[supernodes.panel(s)].iter().step_by(supernodes.height(s) + 1);
        Ok(sum_of_logarithms((0..supernodes.len()).flat_map(diagonal).map(|entry| entry.widen().re)))
    }
}

struct Cholesky<'a, T> {
    supernodes: &'a Supernodes,
    columns: &'a Lines,
    values: &'a [T],
    shift: f64,
    /// If there is one, lost pivots are [`lifted`].
    threshold: Option<f64>,
    lifted_pivots: &'a AtomicUsize,
    /// The least [`ratio_and_column`].
    weakest: &'a AtomicU64,
}

impl<T: Number> Cholesky<'_, T> {
    /// The matrix's diagonal entry in column `j` of a panel.
    fn diagonal(&self, s: usize, j: usize) -> f64 {
        self.columns.on_diagonal(self.supernodes.columns(s).start + j, j, self.values) + self.shift
    }

    /// The pivot to use in column `j` of a panel, unless there is no sound one.
    fn accept(&self, s: usize, j: usize, pivot: f64) -> Option<f64> {
        let diagonal = self.diagonal(s, j);
        let lifted = self.threshold.and_then(|threshold| lifted(pivot, diagonal, threshold));
        let pivot = lifted.inspect(|_| _ = self.lifted_pivots.fetch_add(1, Relaxed)).unwrap_or(pivot);
        let ratio = ratio_and_column(pivot / diagonal, self.supernodes.columns(s).start + j);
        if ratio < self.weakest.load(Relaxed) {
            self.weakest.fetch_min(ratio, Relaxed);
        }
        (pivot > 0.0 && pivot.is_finite()).then_some(pivot)
    }
}

impl<T: Number> Kernel<T> for Cholesky<'_, T> {
    const SHAPE: Shape = Shape::Triangle;
    const ALIGNMENT: usize = SLAB / 2;

    fn load(&self, _: usize, s: usize, j: usize, entries: &[Entry], column: &mut [T]) {
        entries.iter().for_each(|entry| column[entry.index()] = entry.value(self.values));
        column[j] = T::narrow(self.diagonal(s, j).into());
    }

    unsafe fn factor_columns(&self, s: usize, first: usize, [a, _]: Panels<T>) -> Result<(), usize> {
        let k = a.columns;
        // 1. A₁₁ = L₁₁ L₁₁ᴴ, a column at a time.
        for j in 0..k {
            // SAFETY: the front is ours, and the indices are within its square on the diagonal.
            unsafe {
                let pivot = self.accept(s, first + j, (*a.at(j, j)).widen().re);
                let root = pivot.ok_or(self.supernodes.columns(s).start + first + j)?.sqrt();
                let reciprocal = T::narrow(root.recip().into());
                *a.at(j, j) = T::narrow(root.into());
                (j + 1..k).for_each(|i| *a.at(i, j) = *a.at(i, j) * reciprocal);
                for c in j + 1..k {
                    let multiple = Scalar::conj(*a.at(c, j));
                    (c..k).for_each(|i| *a.at(i, c) -= *a.at(i, j) * multiple);
                }
            }
        }

        // 2. L₂₁ = A₂₁ L₁₁⁻ᴴ.
        for_each_piece(k..a.rows, TILE_ROWS, |rows| {
            // SAFETY: the square is only read now, and the threads take disjoint rows below it.
            let (square, below) = unsafe { (a.part(0..k, 0..k).as_faer(), a.part(rows, 0..k).as_faer()) };
            solve_lower_triangular_in_place(square.rb().conjugate(), below.transpose_mut(), Par::Seq);
        });
        Ok(())
    }

    unsafe fn subtract_product(&self, _: usize, target: Target<T>, a: Block<T>, b: Block<T>) {
        // SAFETY: the target is ours, and the other two are only read.
        unsafe { target.add_product(-T::ONE, a, b.as_faer().rb().adjoint()) }
    }
}
