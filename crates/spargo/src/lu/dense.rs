//! A dense matrix on the CPU: partial pivoting, by recursion on the columns (Toledo, 1997).
//!
//! The products are faer's. The cuts for the threads depend on the size alone, and so do the bits.

use faer::{
    Accum, MatMut, MatRef, Par,
    linalg::{
        matmul::matmul,
        triangular_solve::{
            solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place,
            solve_unit_upper_triangular_in_place, solve_upper_triangular_in_place,
        },
    },
    prelude::{Reborrow, ReborrowMut},
};

use super::{
    engine::{Engine, Findings, Limits, Pivots},
    plan::Plan,
    scaling::Scales,
};
use crate::{
    Complex32, Complex64, Coo, Device, Matrix, Progress, Result, Scalar, Vector,
    device::{host, parallel},
    multifrontal::{
        cpu::{Block, Number, TILE_ROWS, for_each_piece},
        pivoting::{magnitude, square},
    },
    scalar::{quotient, table_of},
    simd::in_vectors,
};

/// So many columns are eliminated one by one.
const LEAF: usize = 8;

/// The columns that a thread updates, or the right-hand sides that it solves for, at a time.
const STRIP: usize = 128;

/// The columns that are copied side by side, so that a matrix by rows is read in whole cache lines.
const COPIED: usize = 16;

type New<T> = fn(&Plan, &Progress) -> Result<Box<dyn Engine<T>>>;

static F32: New<f32> = Partial::boxed;
static F64: New<f64> = Partial::boxed;
static C32: New<Complex32> = Partial::boxed;
static C64: New<Complex64> = Partial::boxed;

pub(super) fn engine<T: Scalar>(plan: &Plan, progress: &Progress) -> Result<Box<dyn Engine<T>>> {
    table_of::<New<T>>(&[&F32, &F64, &C32, &C64])(plan, progress)
}

struct Partial<T> {
    /// The matrix's rows and its columns in the planned order.
    order: [Vec<u32>; 2],
    /// `L` below the diagonal and `U` from it up, by columns.
    entries: Vec<T>,
    pivots: Pivots<T>,
    progress: Progress,
}

impl<T: Number> Partial<T> {
    fn boxed(plan: &Plan, progress: &Progress) -> Result<Box<dyn Engine<T>>> {
        let (entries, pivots) = (host::zeros(plan.len().pow(2))?, Pivots::new(plan.len(), &Device::cpu())?);
        Ok(Box::new(Self { order: plan.order()?, entries, pivots, progress: progress.clone() }))
    }
}

impl<T: Number> Engine<T> for Partial<T> {
    fn factor(&mut self, a: &Matrix<T>, scales: &Scales, limits: Limits) -> Result<Findings> {
        let Matrix::Dense(a) = a else { unreachable!("a sparse matrix has its own engine") };
        let ([rows, columns], entry) = (&self.order, a.entries()?);
        let (n, of_rows, of_columns) = (rows.len(), scales[0].as_slice()?, scales[1].as_slice()?);
        host::expect_products((n as f64).powi(3))?;
        parallel::for_each_chunk(&mut self.entries, COPIED * n.max(1), 1, |piece, to| {
            let columns = &columns[piece * COPIED..][..to.len() / n];
            for (k, i) in rows.iter().map(|&i| i as usize).enumerate() {
                for (c, j) in columns.iter().map(|&j| j as usize).enumerate() {
                    to[c * n + k] = T::narrow(entry(i, j).widen() * of_columns[j] * of_rows[i]);
                }
            }
        });

        let mut swaps = host::zeros(n)?;
        let elimination = Elimination { n, floor: limits.floor, progress: &self.progress };
        // SAFETY: the entries are ours.
        unsafe { elimination.run(Block::new(self.entries.as_mut_slice(), n, n), &mut swaps) }?;
        let mut pivot_rows = host::tabulate(n, |i| i as u32)?;
        swaps.iter().enumerate().for_each(|(k, &distance)| pivot_rows.swap(k, k + distance));
        self.pivots.rows = pivot_rows.into();
        self.pivots.turns = host::tabulate(n, |j| j as u32)?.into();
        self.pivots.values = host::tabulate(n, |j| self.entries[j * n + j])?.into();

        let above_diagonal =
            |j: usize| self.entries[j * n..][..j].iter().map(|&u| square(u)).fold(0.0, f64::max);
        let of_upper = parallel::map(n, 1, above_diagonal).into_iter().fold(0.0, f64::max);
        Ok(Findings::new(self.pivots.values.as_slice()?, [1.0, of_upper]))
    }

    fn solve(&mut self, x: &mut Vector<T>, is_adjoint: bool) -> Result<()> {
        let (pivot_rows, n) = (self.pivots.rows.as_slice()?, self.order[0].len());
        let factors = MatRef::from_column_major_slice(&self.entries, n, n);
        parallel::for_each_chunk(x.as_mut_slice()?, STRIP * n, 1, |_, x| {
            let width = x.len() / n;
            let permute = |x: &mut [T]| {
                for column in x.chunks_exact_mut(n) {
                    let before = column.to_vec();
                    for (k, &row) in pivot_rows.iter().enumerate() {
                        if is_adjoint {
                            column[row as usize] = before[k]
                        } else {
                            column[k] = before[row as usize]
                        }
                    }
                }
            };
            if is_adjoint {
                let mut block = MatMut::from_column_major_slice_mut(x, n, width);
                solve_lower_triangular_in_place(factors.adjoint(), block.rb_mut(), Par::Seq);
                solve_unit_upper_triangular_in_place(factors.adjoint(), block, Par::Seq);
                permute(x);
            } else {
                permute(x);
                let mut block = MatMut::from_column_major_slice_mut(x, n, width);
                solve_unit_lower_triangular_in_place(factors, block.rb_mut(), Par::Seq);
                solve_upper_triangular_in_place(factors, block, Par::Seq);
            }
        });
        Ok(())
    }

    fn pivots(&self) -> &Pivots<T> {
        &self.pivots
    }

    fn panels(&self) -> Result<[Vector<'_, T>; 2]> {
        unreachable!("a dense matrix has no fronts on the CPU")
    }

    fn triangle(&self, triangle: usize) -> Result<Coo<T>> {
        let n = self.order[0].len();
        let mut lower = Coo::new((n, n))?;
        for (i, j) in (0..n).flat_map(|j| (j..n).map(move |i| (i, j))) {
            let of_lower = if i == j { T::ONE } else { self.entries[j * n + i] };
            lower.push(i, j, if triangle == 0 { of_lower } else { Scalar::conj(self.entries[i * n + j]) })?;
        }
        Ok(lower)
    }
}

struct Elimination<'a> {
    n: usize,
    floor: f64,
    progress: &'a Progress,
}

impl Elimination<'_> {
    /// Factors columns that start on the diagonal. Each row `k` is exchanged with the one that is `swaps[k]` below it.
    ///
    /// # Safety
    /// No other thread uses the columns.
    unsafe fn run<T: Number>(&self, a: Block<T>, swaps: &mut [usize]) -> Result<()> {
        let (m, k) = (a.rows, a.columns);
        // SAFETY: the columns are ours, and the threads take disjoint tiles of one half while they read the other.
        unsafe {
            if k <= LEAF {
                in_vectors!(self.one_by_one(a, swaps));
                return Ok(());
            }
            let half = (k / 2).next_multiple_of(LEAF);
            let (of_left, of_right) = swaps.split_at_mut(half);
            self.run(a.part(0..m, 0..half), of_left)?;

            // U₁₂ = L₁₁⁻¹ A₁₂, and A₂₂ −= L₂₁ U₁₂.
            for_each_piece(half..k, STRIP, |strip| {
                exchange_rows(a.part(0..m, strip.clone()), of_left);
                let upper = a.part(0..half, strip.clone());
                solve_unit_lower_triangular_in_place(
                    a.part(0..half, 0..half).as_faer().rb(),
                    upper.as_faer(),
                    Par::Seq,
                );
                for_each_piece(half..m, TILE_ROWS, |rows| {
                    let (target, lower) = (a.part(rows.clone(), strip.clone()), a.part(rows, 0..half));
                    matmul(
                        target.as_faer(),
                        Accum::Add,
                        lower.as_faer().rb(),
                        upper.as_faer().rb(),
                        -T::ONE,
                        Par::Seq,
                    );
                });
            });
            if k > STRIP {
                let remaining = ((m - half) as f64 / self.n as f64).powi(3);
                self.progress.report("factor", 1.0 - remaining, format_args!("{} rows", self.n))?;
            }

            self.run(a.part(half..m, half..k), of_right)?;
            for_each_piece(0..half, STRIP, |strip| exchange_rows(a.part(half..m, strip), of_right));
        }
        Ok(())
    }

    /// # Safety
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn one_by_one<T: Number>(&self, a: Block<T>, swaps: &mut [usize]) {
        for j in 0..a.columns {
            // SAFETY: the columns are ours, and no two slices of one column are used together.
            unsafe {
                let from_diagonal = |c: usize| std::slice::from_raw_parts_mut(a.at(j, c), a.rows - j);
                let largest = from_diagonal(j).iter().map(|&x| magnitude(x).to_bits()).max();
                swaps[j] = from_diagonal(j)
                    .iter()
                    .position(|&x| Some(magnitude(x).to_bits()) == largest)
                    .unwrap_or(0);
                (0..a.columns).for_each(|c| from_diagonal(c).swap(0, swaps[j]));

                let (pivot, multiples) = from_diagonal(j).split_at_mut(1);
                if magnitude(pivot[0]) < self.floor {
                    pivot[0] = T::narrow(self.floor.into());
                }
                let reciprocal = quotient(T::ONE, pivot[0]);
                multiples.iter_mut().for_each(|entry| *entry *= reciprocal);
                for c in j + 1..a.columns {
                    let (above, rest) = from_diagonal(c).split_at_mut(1);
                    rest.iter_mut()
                        .zip(&*multiples)
                        .for_each(|(entry, &multiple)| *entry -= multiple * above[0]);
                }
            }
        }
    }
}

/// # Safety
/// No other thread uses the block, and each exchange is within its rows.
unsafe fn exchange_rows<T: Number>(a: Block<T>, swaps: &[usize]) {
    for j in 0..a.columns {
        // SAFETY: the column is ours.
        let column = unsafe { std::slice::from_raw_parts_mut(a.at(0, j), a.rows) };
        swaps.iter().enumerate().for_each(|(k, &distance)| column.swap(k, k + distance));
    }
}
