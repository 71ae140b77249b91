//! The kernel of LDLᵀ for the fronts on the CPU.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use faer::{Accum, MatMut, MatRef, Par, linalg::matmul::matmul, prelude::Reborrow};

use super::{
    Symmetry,
    engine::{Engine, Findings, Limits, Pivots, Scaled},
    slab::{Slab, sign},
};
use crate::{
    Bsr, Complex32, Complex64, Device, Pattern, Progress, Result, Scalar, Vector,
    dense::View,
    device::threads::SharedSlice,
    matrix::indices::gather,
    multifrontal::{
        Inversion, Inverted, SLAB, Shape, Substitutions, Supernodes, Symbolic,
        cpu::{Block, Fronts, Kernel, Number, Panels, TILE_ROWS, Target, for_each_piece, with_scratch},
        entries::{Entry, Lines},
        pivoting::{drop_failures, square},
    },
    scalar::{modulus, scaled, table_of},
    simd::in_vectors,
};

/// The columns of the factor that get their signs at a time.
const SIGNED_COLUMNS: usize = 384;

type New<T> = fn(&Arc<Symbolic>, &Pattern, &Progress) -> Result<Box<dyn Engine<T>>>;

static F32: New<f32> = OnCpu::boxed;
static F64: New<f64> = OnCpu::boxed;
static C32: New<Complex32> = OnCpu::boxed;
static C64: New<Complex64> = OnCpu::boxed;

pub(super) fn engine<T: Scalar>(
    symbolic: &Arc<Symbolic>,
    pattern: &Pattern,
    progress: &Progress,
) -> Result<Box<dyn Engine<T>>> {
    table_of::<New<T>>(&[&F32, &F64, &C32, &C64])(symbolic, pattern, progress)
}

struct OnCpu<T> {
    fronts: Fronts<T>,
    pivots: Pivots<T>,
    progress: Progress,
}

impl<T: Number> OnCpu<T> {
    fn boxed(symbolic: &Arc<Symbolic>, pattern: &Pattern, progress: &Progress) -> Result<Box<dyn Engine<T>>> {
        let fronts = Fronts::new(symbolic, Shape::Triangle, |numbers| {
            Lines::from_rows(pattern, &symbolic.supernodes.order, numbers)
        })?;
        let pivots = Pivots::new(pattern.shape().0, &Device::cpu())?;
        Ok(Box::new(Self { fronts, pivots, progress: progress.clone() }))
    }
}

impl<T: Number> Engine<T> for OnCpu<T> {
    fn factor(
        &mut self,
        a: &Bsr<T>,
        Scaled { scales, symmetry }: Scaled,
        limits: Limits,
    ) -> Result<Findings> {
        let scales = &gather(scales.as_slice()?, &self.fronts.supernodes().order)?;
        let (values, growth) = (a.values().as_slice()?, &AtomicU64::new(0));
        self.pivots.failures.fill_bytes(0)?;
        let (pivots, steps) = (self.pivots.values.as_mut_slice()?, self.pivots.steps.as_mut_slice()?);
        let (signs, failures) = (self.pivots.signs.as_mut_slice()?, self.pivots.failures.as_mut_slice()?);
        self.fronts.factor(&self.progress, |supernodes, _| Ldl {
            supernodes,
            values,
            scales,
            symmetry,
            limits,
            pivots: SharedSlice::new(pivots),
            steps: SharedSlice::new(steps),
            signs: SharedSlice::new(signs),
            failures: SharedSlice::new(failures),
            growth,
        })?;

        let least = pivots.iter().map(|&pivot| modulus(pivot)).fold(f64::INFINITY, f64::min);
        Ok(Findings {
            failures: failures.iter().filter(|&&failure| failure != 0).count(),
            negative: signs.iter().filter(|&&sign| sign < 0.0).count(),
            least_pivot: if pivots.iter().all(|&pivot| Scalar::is_finite(pivot)) { least } else { f64::NAN },
            growth: f64::from_bits(growth.load(Relaxed)),
        })
    }

    unsafe fn solve(&mut self, b: View<T>, scaled: Scaled, substitutions: Substitutions) -> Result<()> {
        // SAFETY: an engine's `solve` asks the same of `b`.
        unsafe { self.fronts.solve(b, scaled.form(&self.pivots.signs), substitutions) }
    }

    fn invert(
        &mut self,
        scaled: Scaled,
        signs: &Vector<f64>,
        pattern: Option<&Pattern>,
    ) -> Result<Inverted<T>> {
        self.fronts.invert(
            Inversion { form: scaled.form(signs), seed: None, pattern, is_transposed: false },
            &self.progress,
        )
    }

    fn pivots(&self) -> &Pivots<T> {
        &self.pivots
    }

    fn panels(&self) -> Result<Vector<'_, T>> {
        Ok(self.fronts.panels(0).into())
    }

    fn parts_mut(&mut self) -> Result<(Vector<'_, T>, Vector<'_, f64>)> {
        Ok((self.fronts.panels_mut().into(), self.pivots.signs.view_mut()))
    }
}

/// The slices are those of [`Pivots`], of which each front writes its own columns.
struct Ldl<'a, T> {
    supernodes: &'a Supernodes,
    values: &'a [T],
    /// In the order of elimination.
    scales: &'a [f64],
    symmetry: Symmetry,
    limits: Limits,
    pivots: SharedSlice<'a, T>,
    steps: SharedSlice<'a, u32>,
    signs: SharedSlice<'a, f64>,
    failures: SharedSlice<'a, u64>,
    /// The bits of [`Findings::growth`], which order as the numbers do.
    growth: &'a AtomicU64,
}

impl<T: Number> Ldl<'_, T> {
    /// Replaces the square on the diagonal of these columns by `G`, for which `G A₁₁ Gᴴ = S`.
    ///
    /// # Safety
    /// No other thread works on this front.
    unsafe fn diagonalize(&self, columns: Range<usize>, square: Block<T>) {
        let (size, symmetry) = (columns.len(), self.symmetry);
        // SAFETY: the columns and the square are this front's.
        with_scratch(size * size, |entries| unsafe {
            for j in 0..size {
                for i in j..size {
                    entries[j * size + i] = symmetry.mirror(*square.at(i, j));
                    entries[i * size + j] = *square.at(i, j);
                }
            }
            let (pivots, steps) = (self.pivots.part(columns.clone()), self.steps.part(columns.clone()));
            in_vectors!(Slab { entries, size, symmetry }.diagonalize(self.limits.floor, pivots, steps));
            for j in 0..size {
                self.signs.write(columns.start + j, sign(pivots[j], symmetry));
                (0..size).for_each(|i| *square.at(i, j) = entries[i * size + j]);
            }
        })
    }

    /// `C₂₁ = A₂₁ Gᴴ S` for rows that start at `first_row` of the front, without the entries that fail.
    ///
    /// # Safety
    /// The columns have been diagonalized into `g`, and no other thread uses these rows.
    unsafe fn solve_rows(&self, columns: Range<usize>, g: Block<T>, first_row: usize, rows: Block<T>) {
        let (m, k) = (rows.rows, rows.columns);
        // SAFETY: the rows are ours, and the rest is only read, but for the failures, which all threads write atomically.
        with_scratch(m * k, |product| unsafe {
            let (to, a, g) =
                (MatMut::from_column_major_slice_mut(product, m, k), rows.as_faer(), g.as_faer());
            match self.symmetry {
                Symmetry::Hermitian => matmul(to, Accum::Replace, a.rb(), g.rb().adjoint(), T::ONE, Par::Seq),
                Symmetry::Symmetric => {
                    matmul(to, Accum::Replace, a.rb(), g.rb().transpose(), T::ONE, Par::Seq)
                }
            }
            let mut growth = 0;
            in_vectors!(for (j, column) in columns.enumerate() {
                let (from, to) = (&product[j * m..][..m], std::slice::from_raw_parts_mut(rows.at(0, j), m));
                let (sign, mut largest) = (self.signs.read(column), 0);
                for (to, &from) in to.iter_mut().zip(from) {
                    *to = if sign < 0.0 { -from } else { from };
                    largest = largest.max(square(from).to_bits());
                }
                let bound = self.limits.bound(modulus(self.pivots.read(column)));
                if largest > bound.to_bits() {
                    drop_failures(self.failures, column, first_row, to, bound);
                }
                growth = growth.max(largest);
            });
            if growth > self.growth.load(Relaxed) {
                self.growth.fetch_max(growth, Relaxed);
            }
        })
    }
}

impl<T: Number> Kernel<T> for Ldl<'_, T> {
    const SHAPE: Shape = Shape::Triangle;
    const ALIGNMENT: usize = SLAB;

    fn load(&self, _: usize, s: usize, j: usize, entries: &[Entry], column: &mut [T]) {
        let own_scale = self.scales[self.supernodes.columns(s).start + j];
        for entry in entries {
            let value = self.symmetry.value_of(*entry, self.values);
            column[entry.index()] =
                scaled(value, self.scales[self.supernodes.row_at(s, entry.index())] * own_scale);
        }
    }

    unsafe fn factor_columns(&self, s: usize, first: usize, [a, _]: Panels<T>) -> Result<(), usize> {
        let (k, start) = (a.columns, self.supernodes.columns(s).start + first);
        let square = a.part(0..k, 0..k);
        // SAFETY: the front is ours, and the threads take disjoint rows below the square.
        unsafe {
            self.diagonalize(start..start + k, square);
            for_each_piece(k..a.rows, TILE_ROWS, |rows| {
                self.solve_rows(start..start + k, square, first + rows.start, a.part(rows, 0..k));
            });
        }
        Ok(())
    }

    /// It takes `A S Bᴴ`.
    unsafe fn subtract_product(&self, first: usize, mut target: Target<T>, a: Block<T>, b: Block<T>) {
        // SAFETY: the target is ours. The other two and their signs are finished, and only read.
        unsafe {
            let signs = self.signs.shared(first..first + a.columns);
            if self.symmetry == Symmetry::Symmetric {
                return target.add_product(-T::ONE, a, b.as_faer().rb().transpose());
            } else if signs.iter().all(|&sign| sign == signs[0]) {
                return target.add_product(scaled(-T::ONE, signs[0]), a, b.as_faer().rb().adjoint());
            }
            for (signs, left) in signs.chunks(SIGNED_COLUMNS).zip((0..).step_by(SIGNED_COLUMNS)) {
                with_scratch(b.rows * signs.len(), |signed| {
                    for ((to, &sign), j) in signed.chunks_exact_mut(b.rows).zip(signs).zip(left..) {
                        let from = std::slice::from_raw_parts(b.at(0, j), b.rows);
                        to.iter_mut()
                            .zip(from)
                            .for_each(|(to, &from)| *to = if sign < 0.0 { -from } else { from });
                    }
                    let signed = MatRef::from_column_major_slice(signed, b.rows, signs.len());
                    target.add_product(
                        -T::ONE,
                        a.part(0..a.rows, left..left + signs.len()),
                        signed.adjoint(),
                    );
                });
                target.is_new = false;
            }
        }
    }
}
