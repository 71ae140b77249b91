//! Blocks of vectors on the CPU.

use std::{array::from_fn, marker::PhantomData, ops::Range};

use super::{CHUNK, Columns, MEASURES, Residuals};
use crate::{
    Batch, Bsr, Complex32, Complex64, Matrix, Result, Scalar,
    device::{
        parallel,
        threads::{SharedSlice, run_tasks},
    },
    matrix::{Rows, Storage},
    scalar::{is_single, modulus, scaled, table_of},
    simd::{in_vectors, vectorised},
};

/// The entries in one task: enough to hide the cost of waking a thread.
const TASK_ENTRIES: usize = 1 << 15;

/// The rows of a dense matrix that are summed at once, one to a vector lane.
const LANES: usize = 8;

/// The operations of [`Columns`] and [`Residuals`]. Norms and measures are those of each chunk.
pub(super) trait Kernels<T>: Sync {
    fn norms(&self, columns: Columns, v: &[T]) -> Result<Vec<f64>>;
    fn measures(&self, of: &Residuals<T>, b: Option<&[T]>, weights: &[f64]) -> Result<Vec<f64>>;
    fn scale(&self, columns: Columns, v: &mut [T], of_rows: &[f64], of_columns: Option<&[f64]>);
    fn add(&self, columns: Columns, x: &mut [T], d: &[T], chosen: &[bool]);
    fn residuals(&self, a: &Matrix<T>, x: &[T], b: Option<&[T]>, into: &mut Residuals<T>) -> Result<()>;
}

struct Host<T>(PhantomData<T>);

type Shared<T> = &'static dyn Kernels<T>;

static F32: Shared<f32> = &Host(PhantomData);
static F64: Shared<f64> = &Host(PhantomData);
static C32: Shared<Complex32> = &Host(PhantomData);
static C64: Shared<Complex64> = &Host(PhantomData);

pub(super) fn kernels<T: Scalar>() -> Shared<T> {
    *table_of::<Shared<T>>(&[&F32, &F64, &C32, &C64])
}

/// Calls `work` with pieces of `0..count`, for items of about so many entries each.
fn for_each_piece(count: usize, entries: usize, work: impl Fn(Range<usize>) + Sync) {
    let items = (TASK_ENTRIES / entries.max(1)).max(1);
    run_tasks(count.div_ceil(items), usize::MAX, &|task| work(task * items..count.min((task + 1) * items)));
}

/// Some consecutive rows of one column.
struct Chunk {
    column: usize,
    /// Its positions in the block.
    entries: Range<usize>,
    /// Those in an array that has one column for each matrix.
    rows: Range<usize>,
}

impl Columns {
    fn chunk(self, index: usize) -> Chunk {
        let (column, first) = (index / self.chunks(), index % self.chunks() * CHUNK);
        let of =
            |column: usize| column * self.rows + first..column * self.rows + self.rows.min(first + CHUNK);
        Chunk { column, entries: of(column), rows: of(column / self.width) }
    }

    fn map_chunks<R: Send>(self, work: impl Fn(Chunk) -> R + Sync) -> Vec<R> {
        let grain = TASK_ENTRIES / self.rows.clamp(1, CHUNK);
        parallel::map(self.count() * self.chunks(), grain, |index| work(self.chunk(index)))
    }

    fn change_chunks<T: Scalar>(self, v: &mut [T], change: impl Fn(&Chunk, &mut [T]) + Sync) {
        let v = SharedSlice::new(v);
        // SAFETY: the chunks are disjoint.
        self.map_chunks(|chunk| change(&chunk, unsafe { v.part(chunk.entries.clone()) }));
    }
}

/// The 2-norm of `size(0)`, ..., `size(len − 1)`.
#[inline(always)]
fn norm(len: usize, size: impl Fn(usize) -> f64) -> f64 {
    let sum_of_squares = |scale: f64| {
        let mut sums = [0.0; 4];
        for first in (0..len - len % 4).step_by(4) {
            (0..4).for_each(|lane| sums[lane] += (scale * size(first + lane)).powi(2));
        }
        (len - len % 4..len).for_each(|k| sums[0] += (scale * size(k)).powi(2));
        sums.iter().sum::<f64>()
    };
    let squared = sum_of_squares(1.0);
    if (1e-200..=f64::MAX).contains(&squared) {
        return squared.sqrt();
    }
    let scale = 2f64.powi(if squared < 1.0 { 600 } else { -600 });
    sum_of_squares(scale).sqrt() / scale
}

impl<T: Scalar> Kernels<T> for Host<T> {
    fn norms(&self, columns: Columns, v: &[T]) -> Result<Vec<f64>> {
        Ok(columns.map_chunks(|chunk| {
            let v = &v[chunk.entries];
            norm(v.len(), |k| modulus(v[k]))
        }))
    }

    fn measures(&self, of: &Residuals<T>, b: Option<&[T]>, weights: &[f64]) -> Result<Vec<f64>> {
        let (r, magnitudes) = (of.values.as_slice()?, of.magnitudes.as_slice()?);
        let of_chunk = |Chunk { entries, rows, .. }| -> [f64; MEASURES] {
            let (r, m, w) = (&r[entries.clone()], &magnitudes[entries.clone()], &weights[rows]);
            let b = b.map_or(&[][..], |b| &b[entries]);
            [
                norm(b.len(), |k| modulus(b[k])),
                norm(b.len(), |k| modulus(b[k]) * w[k]),
                norm(r.len(), |k| modulus(r[k])),
                norm(r.len(), |k| modulus(r[k]) * w[k]),
                norm(m.len(), |k| m[k]),
                norm(m.len(), |k| m[k] * w[k]),
                // The maximum passes over the NaN of 0 / 0.
                r.iter().zip(m).map(|(&r, m)| modulus(r) / m).fold(0.0, f64::max),
            ]
        };
        Ok(of.columns.map_chunks(of_chunk).into_flattened())
    }

    fn scale(&self, columns: Columns, v: &mut [T], of_rows: &[f64], of_columns: Option<&[f64]>) {
        columns.change_chunks(v, |chunk, v| {
            let of_column = of_columns.map_or(1.0, |factors| factors[chunk.column]);
            for (entry, of_row) in v.iter_mut().zip(&of_rows[chunk.rows.clone()]) {
                *entry = scaled(*entry, of_row * of_column);
            }
        });
    }

    fn add(&self, columns: Columns, x: &mut [T], d: &[T], chosen: &[bool]) {
        columns.change_chunks(x, |chunk, x| {
            if chosen[chunk.column] {
                x.iter_mut().zip(&d[chunk.entries.clone()]).for_each(|(x, &d)| *x += d);
            }
        });
    }

    fn residuals(&self, a: &Matrix<T>, x: &[T], b: Option<&[T]>, into: &mut Residuals<T>) -> Result<()> {
        let job = Job {
            columns: into.columns,
            x,
            b,
            residuals: SharedSlice::new(into.values.as_mut_slice()?),
            magnitudes: SharedSlice::new(into.magnitudes.as_mut_slice()?),
            weights: SharedSlice::new(into.weights.as_mut_slice()?),
        };
        match a.storage() {
            Storage::Sparse(a) => job.sparse(a),
            Storage::Dense(a) => job.dense(&a),
        }
    }
}

/// `N` sums, each of them `high + low`.
#[derive(Clone, Copy)]
struct Compensated<const N: usize> {
    high: [f64; N],
    low: [f64; N],
}

impl<const N: usize> Compensated<N> {
    /// Adds `a x`. The numbers of a single-precision `T` need no more than `high`.
    #[inline(always)]
    fn add_product<T: Scalar>(&mut self, a: &[f64; N], x: f64) {
        for lane in 0..N {
            let (before, product) = (self.high[lane], a[lane] * x);
            self.high[lane] = before + product;
            if !is_single::<T>() {
                // The addition's error by Knuth's two-sum, and the product's by a fused multiply-add.
                let added = self.high[lane] - before;
                let of_sum = (before - (self.high[lane] - added)) + (product - added);
                self.low[lane] += of_sum + a[lane].mul_add(x, -product);
            }
        }
    }
}

/// The entries of `N` rows in one column.
#[derive(Clone, Copy)]
struct Entries<const N: usize> {
    re: [f64; N],
    im: [f64; N],
    moduli: [f64; N],
}

impl<const N: usize> Entries<N> {
    #[inline(always)]
    fn of<T: Scalar>(values: [T; N]) -> Self {
        Self {
            re: from_fn(|lane| values[lane].widen().re),
            im: from_fn(|lane| values[lane].widen().im),
            moduli: from_fn(|lane| modulus(values[lane])),
        }
    }
}

/// `b − Σ a x` and `|b| + Σ |a||x|` in `N` rows.
struct RowSums<const N: usize> {
    re: Compensated<N>,
    im: Compensated<N>,
    magnitudes: [f64; N],
}

impl<const N: usize> RowSums<N> {
    #[inline(always)]
    fn new(b: Entries<N>) -> Self {
        let exactly = |high| Compensated { high, low: [0.0; N] };
        Self { re: exactly(b.re), im: exactly(b.im), magnitudes: b.moduli }
    }

    #[inline(always)]
    fn subtract<T: Scalar>(&mut self, a: &Entries<N>, x: T) {
        let (Complex64 { re, im }, size) = (x.widen(), modulus(x));
        self.re.add_product::<T>(&a.re, -re);
        if T::IS_COMPLEX {
            self.re.add_product::<T>(&a.im, im);
            self.im.add_product::<T>(&a.re, -im);
            self.im.add_product::<T>(&a.im, -re);
        }
        for lane in 0..N {
            self.magnitudes[lane] += a.moduli[lane] * size;
        }
    }
}

struct Job<'a, T> {
    columns: Columns,
    x: &'a [T],
    b: Option<&'a [T]>,
    residuals: SharedSlice<'a, T>,
    magnitudes: SharedSlice<'a, f64>,
    weights: SharedSlice<'a, f64>,
}

fn weight(largest: f64) -> f64 {
    if largest > 0.0 { largest.recip().min(f64::MAX) } else { 0.0 }
}

impl<T: Scalar> Job<'_, T> {
    #[inline(always)]
    fn rhs(&self, position: usize) -> T {
        self.b.map_or(T::default(), |b| b[position])
    }

    /// # Safety
    /// The position is in the block, and no other thread has its row.
    #[inline(always)]
    unsafe fn store<const N: usize>(&self, position: usize, sums: &RowSums<N>, lane: usize) {
        let [re, im] = [&sums.re, &sums.im].map(|part| part.high[lane] + part.low[lane]);
        // SAFETY: both arrays have the block's length, and only this thread writes at the position.
        unsafe {
            self.residuals.write(position, T::narrow(Complex64::new(re, im)));
            self.magnitudes.write(position, sums.magnitudes[lane]);
        }
    }

    fn sparse(&self, a: &Bsr<T>) -> Result<()> {
        let (values, side, block_rows) = (a.values().as_slice()?, a.block_size(), a.pattern().block_rows());
        let blocks = a.pattern().rows();
        // The dispatch is for the fused multiply-add, which would otherwise be a call.
        // SAFETY: the pieces are disjoint ranges of the matrix's rows.
        for_each_piece(block_rows, a.nnz() / block_rows, |piece| unsafe {
            match side {
                // With the constant, the loops within a block are compiled away.
                1 => in_vectors!(self.sparse_rows(blocks, 1, values, piece)),
                _ => in_vectors!(self.sparse_rows(blocks, side, values, piece)),
            }
        });
        Ok(())
    }

    /// # Safety
    /// The rows are the matrix's, and no other thread has them.
    #[inline(always)]
    unsafe fn sparse_rows(&self, blocks: &Rows, side: usize, values: &[T], block_rows: Range<usize>) {
        for column in 0..self.columns.width {
            for block_row in block_rows.clone() {
                for within in 0..side {
                    // SAFETY: the row is one of those.
                    unsafe { self.sparse_row(blocks, side, values, block_row, within, column) };
                }
            }
        }
    }

    /// # Safety
    /// The row is one of the matrix's, and no other thread has it.
    #[inline(always)]
    unsafe fn sparse_row(
        &self,
        blocks: &Rows,
        side: usize,
        values: &[T],
        block_row: usize,
        within: usize,
        column: usize,
    ) {
        let start = column * self.columns.rows;
        let (i, x, mut largest) = (block_row * side + within, &self.x[start..], 0.0);
        let mut sums = RowSums::new(Entries::of([self.rhs(start + i)]));
        for k in blocks.range(block_row) {
            let strip = &values[(k * side + within) * side..][..side];
            for (&value, &x) in strip.iter().zip(&x[blocks.columns[k] as usize * side..][..side]) {
                let entry = Entries::of([value]);
                sums.subtract(&entry, x);
                largest = if entry.moduli[0] > largest { entry.moduli[0] } else { largest };
            }
        }
        // SAFETY: row i is in bounds, and the caller has given it to this thread alone.
        unsafe {
            self.store(start + i, &sums, 0);
            self.weights.write(i, weight(largest));
        }
    }

    /// A task copies a panel of rows, which then serves all right-hand sides from the cache.
    fn dense(&self, a: &Batch<T>) -> Result<()> {
        let Columns { matrices, width, rows: n } = self.columns;
        let (row_step, column_step) = a.layout().major_first((a.stride(), 1));
        let (values, panels) = (a.values().as_slice()?, n.div_ceil(LANES));
        for_each_piece(matrices * panels, LANES * n * width, |piece| {
            vectorised(
                #[inline(always)]
                || {
                    let mut panel = Vec::with_capacity(n);
                    for (matrix, top) in piece.map(|index| (index / panels, index % panels * LANES)) {
                        // Lanes past the last row repeat it.
                        let rows: [usize; LANES] = from_fn(|lane| (top + lane).min(n - 1));
                        let starts = rows.map(|row| matrix * a.spacing() + row * row_step);
                        panel.clear();
                        for j in 0..n {
                            panel.push(Entries::of(from_fn(|lane| values[starts[lane] + j * column_step])));
                        }
                        // SAFETY: the rows are below n, and in this panel alone.
                        unsafe { self.dense_rows(&panel, matrix, rows) };
                    }
                },
            )
        });
        Ok(())
    }

    /// # Safety
    /// The `rows` of the panel are those of this matrix, and no other thread has them.
    #[inline(always)]
    unsafe fn dense_rows(&self, panel: &[Entries<LANES>], matrix: usize, rows: [usize; LANES]) {
        let Columns { width, rows: n, .. } = self.columns;
        for start in (matrix * width..(matrix + 1) * width).map(|column| column * n) {
            let mut sums = RowSums::<LANES>::new(Entries::of(from_fn(|lane| self.rhs(start + rows[lane]))));
            for (entries, &x) in panel.iter().zip(&self.x[start..]) {
                sums.subtract(entries, x);
            }
            for lane in 0..LANES {
                // SAFETY: the row is in bounds, and the caller has given it to this thread alone.
                unsafe { self.store(start + rows[lane], &sums, lane) };
            }
        }
        let mut largest = [0.0; LANES];
        for entries in panel {
            largest = from_fn(|lane| entries.moduli[lane].max(largest[lane]));
        }
        for lane in 0..LANES {
            // SAFETY: the row is in bounds, and the caller has given it to this thread alone.
            unsafe { self.weights.write(matrix * n + rows[lane], weight(largest[lane])) };
        }
    }
}
