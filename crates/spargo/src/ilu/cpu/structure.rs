//! A pattern's triangles, and its coupled rows.

use std::{cmp::Ordering, ops::Range};

use crate::{
    Pattern, Result,
    device::host,
    ilu::{Kind, SEARCHED},
    matrix::Rows,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Triangle {
    Lower,
    Upper,
}

impl Triangle {
    /// The row that a serial sweep over `n` rows reaches at `step`.
    #[inline]
    pub fn row_at(self, step: usize, n: usize) -> usize {
        match self {
            Self::Lower => step,
            Self::Upper => n - 1 - step,
        }
    }
}

/// Rows, columns and entries here are those of blocks.
pub(super) struct Structure {
    pub pattern: Pattern,
    pub kind: Kind,
    /// For each row, the position of its first entry on or past the diagonal.
    pub splits: Vec<u32>,
    /// Whether each row is coupled; see [`SEARCHED`].
    pub coupled: Vec<bool>,
}

impl Structure {
    pub fn new(pattern: &Pattern, kind: Kind) -> Result<Self> {
        let (rows, n) = (pattern.rows(), pattern.block_rows());
        let splits = host::tabulate(n, |i| {
            rows.offsets[i] + rows.row(i).partition_point(|&j| (j as usize) < i) as u32
        })?;
        let mut structure = Self { pattern: pattern.clone(), kind, splits, coupled: host::zeros(n)? };
        if kind == Kind::Ilu0 {
            let earlier = |i| structure.columns(Triangle::Lower, i).iter().map(|&k| k as usize);
            let updates = |i, k| common(rows.row(i), structure.columns(Triangle::Upper, k));
            let changed = host::tabulate(n, |i| {
                earlier(i).any(|k| updates(i, k).any(|(j, _)| rows.row(i)[j] != i as u32))
            })?;
            if changed.contains(&true) {
                let reads_changed = |i| earlier(i).any(|k| changed[k] && is_updated(&structure, k, i));
                structure.coupled = host::tabulate(n, |i| changed[i] || reads_changed(i))?;
            }
        }
        Ok(structure)
    }

    #[inline]
    pub fn rows(&self) -> &Rows {
        self.pattern.rows()
    }

    /// The position of a row's diagonal entry.
    #[inline]
    pub fn diagonal(&self, row: usize) -> Option<usize> {
        let (rows, split) = (self.rows(), self.splits[row] as usize);
        (split < rows.offsets[row + 1] as usize && rows.columns[split] as usize == row).then_some(split)
    }

    /// The positions of the entries that a row has in a factor.
    #[inline]
    pub fn entries(&self, triangle: Triangle, row: usize) -> Range<usize> {
        let (whole, split) = (self.rows().range(row), self.splits[row] as usize);
        match triangle {
            _ if self.kind == Kind::Jacobi => split..split,
            Triangle::Lower => whole.start..split,
            Triangle::Upper => split + usize::from(self.diagonal(row).is_some())..whole.end,
        }
    }

    /// The rows that a row needs in a sweep, in ascending order.
    #[inline]
    pub fn columns(&self, triangle: Triangle, row: usize) -> &[u32] {
        &self.rows().columns[self.entries(triangle, row)]
    }

    /// The number of levels, where `level(i) = 1 + max level(j)` over the entries `(i, j)` of the triangle, or 0.
    pub fn levels(&self, triangle: Triangle) -> Result<usize> {
        let n = self.rows().len();
        let mut levels = host::zeros::<u32>(n)?;
        for row in (0..n).map(|step| triangle.row_at(step, n)) {
            levels[row] =
                self.columns(triangle, row).iter().fold(0, |level, &j| level.max(levels[j as usize] + 1));
        }
        Ok(levels.into_iter().max().map_or(0, |last| last as usize + 1))
    }
}

/// Whether the elimination of row `k` changes an entry `(k, j)` above the diagonal.
fn is_updated(structure: &Structure, k: usize, j: usize) -> bool {
    let (rows, earlier) = (structure.rows(), structure.columns(Triangle::Lower, k));
    rows.find(k, j).is_some()
        && (earlier.len() > SEARCHED || earlier.iter().any(|&m| rows.find(m as usize, j).is_some()))
}

/// The pairs of positions at which two strictly ascending slices agree.
///
/// This merges slices of similar length, and leaps through one that is much the longer.
#[inline]
pub(super) fn common<'a>(a: &'a [u32], b: &'a [u32]) -> impl Iterator<Item = (usize, usize)> + 'a {
    const LEAP: usize = 16;
    let advance = |sorted: &[u32], from: usize, key: u32| match sorted.get(from + LEAP) {
        Some(&ahead) if ahead < key => from + sorted[from..].partition_point(|&k| k < key),
        _ => from + 1,
    };
    let (mut i, mut j) = (0, 0);
    std::iter::from_fn(move || {
        loop {
            match a.get(i)?.cmp(b.get(j)?) {
                Ordering::Less => i = advance(a, i, b[j]),
                Ordering::Greater => j = advance(b, j, a[i]),
                Ordering::Equal => {
                    (i, j) = (i + 1, j + 1);
                    return Some((i - 1, j - 1));
                }
            }
        }
    })
}

/// Patterns that strain a schedule, for its tests.
#[cfg(test)]
pub(super) fn awkward_structures() -> Vec<Structure> {
    use crate::{Coo, gallery, random::uniform};

    let from_entries = |n: usize, entries: &mut dyn Iterator<Item = (usize, usize)>| {
        let mut coo = Coo::new((n, n)).unwrap();
        entries.for_each(|(i, j)| coo.push(i, j, 1.0).unwrap());
        coo.into_csr().unwrap().pattern().clone()
    };
    let draw = |seed, k| (uniform(seed, k) * 30_000.0) as usize;
    let patterns = [
        from_entries(0, &mut std::iter::empty()),
        from_entries(9000, &mut (1..9000).flat_map(|i| [(i, i - 1), (i - 1, i)])),
        from_entries(9000, &mut (0..9000).flat_map(|i| [(i, i), (0, i), (i, 0), (8999, i)])),
        from_entries(30_000, &mut (0..150_000).map(|k| (draw(1, k), draw(2, k)))),
        gallery::matrix::<f64>("reservoir-3-30x40x12").unwrap().pattern().clone(),
        gallery::matrix::<f64>("solid-14").unwrap().pattern().clone(),
    ];
    patterns.iter().map(|pattern| Structure::new(pattern, Kind::Ilu0).unwrap()).collect()
}
