//! Which of a matrix's values count, and where they go.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::{
    Layout, Pattern, Result, Scalar,
    dense::Triangle,
    device::{host, parallel, threads::SharedSlice},
    matrix::{Rows, check_entry_count, indices::NONE},
};

/// The rows that a thread takes at a time.
const GRAIN: usize = 256;

/// Which triangle of a pattern stands for a Hermitian matrix; `StoredTriangle` in fronts.cuh.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct StoredTriangle {
    /// 1 if the upper triangle counts, and 0 if the lower.
    is_upper: u32,
    /// 1 if the other triangle is stored too, and must agree.
    is_whole: u32,
    /// 1 if the rows are the matrix's columns, so that each value stands for its conjugate.
    is_transposed: u32,
}

const _: () = assert!(size_of::<StoredTriangle>() == 12);

impl StoredTriangle {
    pub fn of(pattern: &Pattern, layout: Layout) -> Self {
        let rows = pattern.rows();
        let any = |test: fn(&[u32], u32) -> bool| {
            parallel::find_first(rows.len(), 16 * GRAIN, |i| test(rows.row(i), i as u32)).is_some()
        };
        let below = any(|row, i| row.first().is_some_and(|&j| j < i));
        let above = any(|row, i| row.last() > Some(&i));
        Self {
            is_upper: (above && !below).into(),
            is_whole: (above == below).into(),
            is_transposed: (layout == Layout::ColumnMajor).into(),
        }
    }

    /// Whether the entry `(i, j)` is the mirror image of one that counts.
    #[inline]
    pub fn mirrors(self, i: usize, j: usize) -> bool {
        i != j && (i < j) != (self.is_upper == 1)
    }

    #[inline]
    pub fn is_transposed(self) -> bool {
        self.is_transposed == 1
    }

    pub fn is_whole(self) -> bool {
        self.is_whole == 1
    }

    /// The triangle of the pattern that counts, unless both are stored.
    pub fn triangle(self) -> Option<Triangle> {
        (!self.is_whole()).then_some(if self.is_upper == 1 { Triangle::Upper } else { Triangle::Lower })
    }
}

/// An entry in a line of the matrix: its index there, and the position of its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Entry(u64);

impl Entry {
    /// The high word has the index, and below it whether the value is to be conjugated.
    fn new(index: u32, conjugate: bool, position: usize) -> Self {
        Self(u64::from(index) << 33 | u64::from(conjugate) << 32 | position as u64)
    }

    pub fn index(self) -> usize {
        (self.0 >> 33) as usize
    }

    pub fn with_index(self, index: usize) -> Self {
        Self((index as u64) << 33 | self.0 & ((1 << 33) - 1))
    }

    pub fn position(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    pub fn is_conjugated(self) -> bool {
        self.0 >> 32 & 1 == 1
    }

    #[inline(always)]
    pub fn value<T: Scalar>(self, values: &[T]) -> T {
        let value = values[self.position()];
        if self.is_conjugated() { value.conj() } else { value }
    }
}

/// Entries, grouped in lines, in each of which they ascend unless that is said otherwise.
pub(crate) struct Lines {
    pub offsets: Vec<u32>,
    pub entries: Vec<Entry>,
}

impl Lines {
    /// `destination(i, j)` is the line and the index of the entry `(i, j)` of the whole matrix, if it is wanted.
    pub fn new(
        pattern: &Pattern,
        stored: StoredTriangle,
        destination: impl Fn(usize, usize) -> Option<(u32, u32)> + Sync,
    ) -> Result<Self> {
        let (n, is_transposed) = (pattern.shape().0, stored.is_transposed());
        let offer = |i, j, conjugate, position| {
            destination(i, j).map(|(line, index)| (line as usize, Entry::new(index, conjugate, position)))
        };
        // A value that counts stands for its own entry, and for the mirror image of that.
        let wanted = |i, j, position| match stored.mirrors(i, j) {
            true => [None, None],
            false => [
                offer(i, j, is_transposed, position),
                offer(j, i, !is_transposed, position).filter(|_| i != j),
            ],
        };
        let mut lines = Self::dealt_out(pattern, n, wanted)?;
        lines.change(|_, line| line.sort_unstable());
        Ok(lines)
    }

    /// The `n` columns of a square matrix's lower triangle, and then those of its adjoint's without the diagonal.
    ///
    /// The rows and the columns are renumbered, and those with the number [`NONE`] are left out. A line's entries come in any order.
    pub fn of_square(pattern: &Pattern, n: usize, [of_rows, of_columns]: [&[u32]; 2]) -> Result<Self> {
        Self::dealt_out(pattern, 2 * n, |i, j, position| {
            [match (of_rows[i], of_columns[j]) {
                (NONE, _) | (_, NONE) => None,
                (row, column) if row >= column => Some((column as usize, Entry::new(row, false, position))),
                (row, column) => Some((n + row as usize, Entry::new(column, true, position))),
            }]
        })
    }

    /// Every stored entry, in the column of the renumbered lower triangle that has it or its mirror image. A line's entries come in any order.
    pub fn folded(pattern: &Pattern, numbers: &[u32]) -> Result<Self> {
        Self::dealt_out(pattern, numbers.len(), |i, j, position| {
            let (row, column) = (numbers[i], numbers[j]);
            [Some((row.min(column) as usize, Entry::new(row.max(column), row < column, position)))]
        })
    }

    /// `wanted(i, j, position)` gives the entries that a stored value stands for, each with its one of the `n` lines.
    fn dealt_out<const MOST: usize>(
        pattern: &Pattern,
        n: usize,
        wanted: impl Fn(usize, usize, usize) -> [Option<(usize, Entry)>; MOST] + Sync,
    ) -> Result<Self> {
        check_entry_count(pattern.nnz())?;
        let counts = host::zeros::<AtomicU32>(n)?;
        for_each_value(pattern, |i, j, position| {
            for (line, _) in wanted(i, j, position).into_iter().flatten() {
                counts[line].fetch_add(1, Relaxed);
            }
        });
        let offsets = Rows::offsets(n, |line| counts[line].load(Relaxed) as usize)?;
        let entries = host::zeros::<AtomicU64>(offsets[n] as usize)?;
        for_each_value(pattern, |i, j, position| {
            for (line, entry) in wanted(i, j, position).into_iter().flatten() {
                entries[(offsets[line + 1] - counts[line].fetch_sub(1, Relaxed)) as usize]
                    .store(entry.0, Relaxed);
            }
        });
        let entries = entries.into_iter().map(|entry| Entry(entry.into_inner())).collect();
        Ok(Self { offsets, entries })
    }

    /// The columns of the lower triangle of a matrix that stores both, in which row `order[k]` has the number `k`.
    ///
    /// Each is read off its row, which needs no scattering. So which of two mirrored values counts depends on the order.
    pub fn from_rows(pattern: &Pattern, order: &[u32], numbers: &[u32]) -> Result<Self> {
        check_entry_count(pattern.nnz())?;
        let offsets = Rows::offsets(order.len(), |k| {
            let mut count = 0;
            pattern.for_each_in_row(order[k] as usize, |j, _| count += usize::from(numbers[j] as usize >= k));
            count
        })?;
        let mut lines = Self { entries: host::zeros(offsets[order.len()] as usize)?, offsets };
        lines.change(|k, line| {
            let mut filled = 0;
            pattern.for_each_in_row(order[k] as usize, |j, position| {
                if numbers[j] as usize >= k {
                    line[filled] = Entry::new(numbers[j], true, position);
                    filled += 1;
                }
            });
            line.sort_unstable();
        });
        Ok(lines)
    }

    pub fn line(&self, line: usize) -> &[Entry] {
        &self.entries[self.offsets[line] as usize..self.offsets[line + 1] as usize]
    }

    /// The real part of the diagonal entry in a column of a lower triangle. If it is stored, it comes first, with this index.
    #[inline]
    pub fn on_diagonal<T: Scalar>(&self, line: usize, index: usize, values: &[T]) -> f64 {
        let stored = self.line(line).first().filter(|entry| entry.index() == index);
        stored.map_or(0.0, |entry| entry.value(values).widen().re)
    }

    /// Calls `change` with each line, in parallel.
    pub fn change(&mut self, change: impl Fn(usize, &mut [Entry]) + Sync) {
        let entries = SharedSlice::new(&mut self.entries);
        parallel::for_each(self.offsets.len() - 1, GRAIN, |line| {
            // SAFETY: the lines are disjoint.
            change(line, unsafe {
                entries.part(self.offsets[line] as usize..self.offsets[line + 1] as usize)
            });
        });
    }
}

/// Calls `visit` in parallel with the row, the column and the position of each stored scalar.
fn for_each_value(pattern: &Pattern, visit: impl Fn(usize, usize, usize) + Sync) {
    parallel::for_each(pattern.shape().0, GRAIN, |i| {
        pattern.for_each_in_row(i, |j, position| visit(i, j, position))
    });
}
