//! The kernel of LU for the fronts on the CPU.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use faer::{Accum, MatMut, Par, linalg::matmul::matmul, prelude::Reborrow};

use super::{
    engine::{Engine, Findings, Limits, Pivots},
    export,
    plan::Plan,
    scaling::Scales,
    slab::Slab,
};
use crate::{
    Complex32, Complex64, Coo, Device, Matrix, Pattern, Progress, Result, Scalar, Vector,
    dense::View,
    device::threads::SharedSlice,
    matrix::indices::gather,
    multifrontal::{
        Form, SLAB, Shape, Substitutions, Supernodes,
        cpu::{Block, Fronts, Kernel, Number, Panels, TILE_ROWS, Target, for_each_piece, with_scratch},
        entries::{Entry, Lines},
        pivoting::{drop_failures, square},
    },
    scalar::{modulus, table_of},
    simd::in_vectors,
};

type New<T> = fn(&Plan, &Pattern, &Progress) -> Result<Box<dyn Engine<T>>>;

static F32: New<f32> = OnCpu::boxed;
static F64: New<f64> = OnCpu::boxed;
static C32: New<Complex32> = OnCpu::boxed;
static C64: New<Complex64> = OnCpu::boxed;

pub(super) fn engine<T: Scalar>(
    plan: &Plan,
    pattern: &Pattern,
    progress: &Progress,
) -> Result<Box<dyn Engine<T>>> {
    table_of::<New<T>>(&[&F32, &F64, &C32, &C64])(plan, pattern, progress)
}

struct OnCpu<T> {
    fronts: Fronts<T>,
    /// The matrix's rows and its columns in the order of elimination.
    order: [Vec<u32>; 2],
    pivots: Pivots<T>,
    progress: Progress,
}

impl<T: Number> OnCpu<T> {
    fn boxed(plan: &Plan, pattern: &Pattern, progress: &Progress) -> Result<Box<dyn Engine<T>>> {
        let fronts = Fronts::new(&plan.symbolic, Shape::Square, |_| {
            Lines::of_square(pattern, plan.len(), plan.numbers()?.each_ref().map(Vec::as_slice))
        })?;
        let (order, pivots) = (plan.order()?, Pivots::new(plan.len(), &Device::cpu())?);
        Ok(Box::new(Self { fronts, order, pivots, progress: progress.clone() }))
    }
}

impl<T: Number> Engine<T> for OnCpu<T> {
    fn factor(&mut self, a: &Matrix<T>, scales: &Scales, limits: Limits) -> Result<Findings> {
        let Matrix::Sparse(a) = a else { unreachable!("a dense matrix has its own engine") };
        let in_order = |axis: usize| gather(scales[axis].as_slice()?, &self.order[axis]);
        let (scales, values, growth) =
            (&[in_order(0)?, in_order(1)?], a.values().as_slice()?, &Default::default());
        let Pivots { values: pivots, rows, turns, failures } = &mut self.pivots;
        failures.fill_bytes(0)?;
        let (pivots, failures) = (pivots.as_mut_slice()?, failures.as_mut_slice()?);
        let (rows, turns) = (rows.as_mut_slice()?, turns.as_mut_slice()?);
        self.fronts.factor(&self.progress, |supernodes, _| Lu {
            supernodes,
            values,
            scales,
            limits,
            pivots: SharedSlice::new(pivots),
            rows: SharedSlice::new(rows),
            turns: SharedSlice::new(turns),
            failures: SharedSlice::new(failures),
            growth,
        })?;
        Ok(Findings::new(pivots, growth.each_ref().map(|bits| f64::from_bits(bits.load(Relaxed)))))
    }

    fn solve(&mut self, x: &mut Vector<T>, is_adjoint: bool) -> Result<()> {
        let n = self.order[0].len();
        let width = x.as_mut_slice()?.len() / n;
        // SAFETY: `x` is on the host, and is borrowed mutably.
        unsafe {
            self.fronts.solve(View::by_columns(x, n, width), Form::Paired { is_adjoint }, Substitutions::Both)
        }
    }

    fn pivots(&self) -> &Pivots<T> {
        &self.pivots
    }

    fn panels(&self) -> Result<[Vector<'_, T>; 2]> {
        Ok([0, 1].map(|triangle| self.fronts.panels(triangle).into()))
    }

    fn triangle(&self, triangle: usize) -> Result<Coo<T>> {
        export::of_panels(self.fronts.supernodes(), self.fronts.panels(triangle), &self.pivots, triangle)
    }
}

/// The slices are those of [`Pivots`], of which each front writes its own columns.
struct Lu<'a, T> {
    supernodes: &'a Supernodes,
    values: &'a [T],
    /// Of the rows and of the columns, in the order of elimination.
    scales: &'a [Vec<f64>; 2],
    limits: Limits,
    pivots: SharedSlice<'a, T>,
    rows: SharedSlice<'a, u32>,
    turns: SharedSlice<'a, u32>,
    failures: SharedSlice<'a, u64>,
    /// For each triangle, the bits of the largest `|c|²`, which order as the numbers do. A failure counts as infinite.
    growth: &'a [AtomicU64; 2],
}

impl<T: Number> Lu<'_, T> {
    /// Replaces the squares on the diagonal of these columns by `G₀` and `G₁`, for which `G₀ A₁₁ G₁ᴴ = I`.
    ///
    /// # Safety
    /// No other thread works on this front.
    unsafe fn invert(&self, columns: Range<usize>, squares: Panels<T>) {
        let (size, first) = (columns.len(), columns.start);
        // SAFETY: the columns and the squares are this front's.
        with_scratch(size * size, |entries| unsafe {
            for j in 0..size {
                for i in j..size {
                    entries[j * size + i] = Scalar::conj(*squares[1].at(i, j));
                    entries[i * size + j] = *squares[0].at(i, j);
                }
            }
            in_vectors!({
                let slab = Slab::eliminated(entries, size, self.limits.floor);
                slab.for_each_inverse_entry(|triangle, i, j, entry| *squares[triangle].at(i, j) = entry);
                for j in 0..size {
                    self.pivots.write(first + j, slab.pivots[j]);
                    self.rows.write(first + j, (first + slab.pivot_rows[j]) as u32);
                    self.turns.write(first + j, (first + slab.turns[j]) as u32);
                }
            })
        })
    }

    /// Multiplies a triangle's rows, from `first_row` of the front on, by the adjoint of the other triangle's `G`. Entries that fail are dropped.
    ///
    /// # Safety
    /// The columns have been inverted, and no other thread uses these rows.
    unsafe fn solve_rows(
        &self,
        triangle: usize,
        columns: Range<usize>,
        g: Block<T>,
        first_row: usize,
        rows: Block<T>,
    ) {
        let (m, k) = (rows.rows, rows.columns);
        // SAFETY: the rows are ours, and the rest is only read, but for the failures, which all threads write atomically.
        with_scratch(m * k, |product| unsafe {
            let to = MatMut::from_column_major_slice_mut(product, m, k);
            matmul(to, Accum::Replace, rows.as_faer().rb(), g.as_faer().rb().adjoint(), T::ONE, Par::Seq);
            let mut growth = 0;
            in_vectors!(for (j, column) in columns.enumerate() {
                let (from, to) = (&product[j * m..][..m], std::slice::from_raw_parts_mut(rows.at(0, j), m));
                let mut largest = 0;
                for (to, &from) in to.iter_mut().zip(from) {
                    *to = from;
                    largest = largest.max(square(from).to_bits());
                }
                let bound = self.limits.bound(triangle, modulus(self.pivots.read(column)));
                if largest > bound.to_bits() {
                    drop_failures(self.failures, column, first_row, to, bound);
                    largest = f64::INFINITY.to_bits();
                }
                growth = growth.max(largest);
            });
            if growth > self.growth[triangle].load(Relaxed) {
                self.growth[triangle].fetch_max(growth, Relaxed);
            }
        })
    }
}

impl<T: Number> Kernel<T> for Lu<'_, T> {
    const SHAPE: Shape = Shape::Square;
    const ALIGNMENT: usize = SLAB;

    fn load(&self, triangle: usize, s: usize, j: usize, entries: &[Entry], column: &mut [T]) {
        let own_scale = self.scales[1 - triangle][self.supernodes.columns(s).start + j];
        for entry in entries {
            let other_scale = self.scales[triangle][self.supernodes.row_at(s, entry.index())];
            column[entry.index()] = T::narrow(entry.value(self.values).widen() * own_scale * other_scale);
        }
    }

    unsafe fn factor_columns(&self, s: usize, first: usize, a: Panels<T>) -> Result<(), usize> {
        let (k, start) = (a[0].columns, self.supernodes.columns(s).start + first);
        let squares = a.map(|a| a.part(0..k, 0..k));
        // SAFETY: the front is ours, and the threads take disjoint rows below the squares.
        unsafe {
            self.invert(start..start + k, squares);
            for_each_piece(k..a[0].rows, TILE_ROWS, |rows| {
                for triangle in 0..2 {
                    let below = a[triangle].part(rows.clone(), 0..k);
                    self.solve_rows(
                        triangle,
                        start..start + k,
                        squares[1 - triangle],
                        first + rows.start,
                        below,
                    );
                }
            });
        }
        Ok(())
    }

    unsafe fn subtract_product(&self, _: usize, target: Target<T>, a: Block<T>, b: Block<T>) {
        // SAFETY: the target is ours, and the other two are only read.
        unsafe { target.add_product(-T::ONE, a, b.as_faer().rb().adjoint()) }
    }
}
