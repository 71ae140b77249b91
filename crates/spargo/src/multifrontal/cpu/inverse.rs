//! One front's part of a [selected inversion](crate::multifrontal::inverse).
//!
//! Large fronts are cut into tiles for the threads. The cuts depend on the front's size alone, and so do the bits.

use std::ops::Range;

use faer::{
    Accum, Conj, MatMut, Par,
    linalg::matmul::{matmul, matmul_with_conj},
    prelude::{Reborrow, ReborrowMut},
};

use super::{
    Number, Workspace,
    block::{Block, with_scratch},
    front::{STRIP, TILE_ROWS, for_each_piece, strip_offset, update_column, update_len},
};
use crate::{
    Result, Scalar,
    dense::View,
    device::{host, threads::SharedSlice},
    matrix::symmetry::Symmetry,
    multifrontal::{SLAB, Supernodes, entries::Lines},
    scalar::scaled,
};

/// The columns whose entries a thread hands out at a time.
const GRAIN: usize = 256;

pub(super) struct Inverter<'a, T> {
    pub supernodes: &'a Supernodes,
    /// Those of the factor.
    pub panels: &'a [T],
    /// `Σ` and `S⁻¹` of a signed factor, whose panels hold the inverses of the squares on their diagonal.
    pub scales_and_signs: Option<[&'a [f64]; 2]>,
    pub symmetry: Symmetry,
    pub seed: Option<[View<'a, T>; 2]>,
    /// The entries that are wanted from each column, by their rows in its front.
    pub wanted: Option<&'a Lines>,
    pub is_transposed: bool,
    pub diagonal: SharedSlice<'a, T>,
    pub entries: SharedSlice<'a, T>,
}

/// The same part of a front's panel of `Z` and of `C`, which starts on the diagonal in the factor's column `first`.
#[derive(Clone, Copy)]
struct Pair<'a, T> {
    z: Block<'a, T>,
    c: Block<'a, T>,
    first: usize,
}

impl<T: Number> Pair<'_, T> {
    fn columns(self, columns: Range<usize>) -> Self {
        let [z, c] = [self.z, self.c].map(|it| it.part(columns.start..it.rows, columns.clone()));
        Self { z, c, first: self.first + columns.start }
    }
}

impl<T: Number> Inverter<'_, T> {
    /// Finds a front's part of `Z`, and hands on what its children need. `room` is enlarged to hold its panel.
    ///
    /// # Safety
    /// The parent is done, and no other thread works on this front or its children.
    pub unsafe fn run(&self, s: usize, workspace: Workspace<T>, room: &mut Vec<T>) -> Result<()> {
        let (supernodes, columns) = (self.supernodes, self.supernodes.columns(s));
        let (m, k) = (supernodes.height(s), columns.len());
        let (r, len) = (m - k, m * k + k.min(SLAB).pow(2));
        if room.len() < len {
            *room = host::zeros(len)?;
        }
        let (panel, square) = room[..len].split_at_mut(m * k);

        // 1. Start from B.
        match self.seed {
            Some(seed) => self.load_seed(s, seed, panel)?,
            None => panel.fill(T::default()),
        }
        let (z, c) = (Block::new(&raw mut *panel, m, k), Block::new(&self.panels[supernodes.panel(s)], m, k));

        // SAFETY: the front is ours, and its parent has left Z₂₂ in its update. The threads take disjoint rows of the panel.
        unsafe {
            // 2. Subtract Z₂₂ C₂₁. The rows of a strip lie across the strips before it, and are then its own columns, mirrored.
            let update = &*workspace.of(s, update_len(r));
            let strip =
                |first: usize| Block::new(&update[strip_offset(r, first)..], r - first, STRIP.min(r - first));
            for_each_piece(0..r, STRIP, |rows| {
                let target = z.part(k + rows.start..k + rows.end, 0..k);
                for first in (0..rows.start).step_by(STRIP) {
                    let across = strip(first).part(rows.start - first..rows.end - first, 0..STRIP);
                    self.subtract(target, across, false, c.part(k + first..k + first + STRIP, 0..k));
                }
                self.subtract(target, strip(rows.start), true, c.part(k + rows.start..m, 0..k));
            });

            // 3. Finish the panel.
            self.invert_panel(Pair { z, c, first: columns.start }, square);

            // 4. Hand out the entries.
            self.collect(s, panel);
            supernodes.children(s).for_each(|child| self.hand_down(s, child, panel, update, workspace));
        }
        Ok(())
    }

    /// `B = U Vᴴ / 2` in the front's rows and the panel's columns.
    fn load_seed(&self, s: usize, seed: [View<T>; 2], panel: &mut [T]) -> Result<()> {
        let (supernodes, width) = (self.supernodes, seed[0].columns());
        let (m, k) = (supernodes.height(s), supernodes.columns(s).len());
        let rows_of = |factor: View<T>, count: usize| {
            let mut rows = host::room(count * width)?;
            for row in (0..count).map(|i| supernodes.order[supernodes.row_at(s, i)] as usize) {
                // SAFETY: the seed is on the host, has the matrix's rows, and is only read.
                rows.extend((0..width).map(|w| unsafe { *factor.at(0, row, w) }));
            }
            Ok::<_, crate::Error>(rows)
        };
        let (u, v) = (rows_of(seed[0], m)?, rows_of(seed[1], k)?);
        let [u, v] = [(&u, m), (&v, k)].map(|(it, rows)| faer::MatRef::from_row_major_slice(it, rows, width));
        let panel = MatMut::from_column_major_slice_mut(panel, m, k);
        matmul(panel, Accum::Replace, u, v.adjoint(), scaled(T::ONE, 0.5), Par::Seq);
        Ok(())
    }

    /// Finishes part of a panel, whose rows below its square have all terms but those of its own columns: the right half, and then the left.
    /// The square ends up whole.
    ///
    /// # Safety
    /// No other thread works on this front.
    unsafe fn invert_panel(&self, pair: Pair<T>, square: &mut [T]) {
        let (Pair { z, c, .. }, m, k) = (pair, pair.z.rows, pair.z.columns);
        // SAFETY: the front is ours, and each product writes the left half while it reads the right.
        unsafe {
            if k <= SLAB {
                return self.invert_slab(pair, &mut square[..k * k]);
            }
            let half = (k / 2).next_multiple_of(SLAB);
            self.invert_panel(pair.columns(half..k), square);
            self.subtract(z.part(k..m, 0..half), z.part(k..m, half..k), false, c.part(half..k, 0..half));
            self.subtract(z.part(half..k, 0..half), z.part(half..m, half..k), true, c.part(half..m, 0..half));
            self.invert_panel(pair.columns(0..half), square);
            for_each_piece(half..k, STRIP, |columns| self.mirror_up(z, 0..half, columns));
        }
    }

    /// The same for one slab. `square` is room for `W = C₁₁⁻¹`.
    ///
    /// # Safety
    /// No other thread works on this front.
    unsafe fn invert_slab(&self, Pair { z, c, first }: Pair<T>, square: &mut [T]) {
        let (m, k) = (z.rows, z.columns);
        let (w, top) = (Block::new(square, k, k), z.part(0..k, 0..k));
        // SAFETY: the front and the square are ours, and the threads take disjoint rows.
        unsafe {
            match self.scales_and_signs {
                Some(_) => w.as_faer().copy_from(c.part(0..k, 0..k).as_faer()),
                None => invert_triangle(c, w),
            }
            for_each_piece(k..m, TILE_ROWS, |rows| multiply_from_right(z.part(rows, 0..k), w));

            if self.seed.is_none() {
                for j in 0..k {
                    let sign = self.scales_and_signs.map_or(1.0, |[_, signs]| signs[first + j]);
                    (0..k).for_each(|i| *top.at(i, j) = scaled(self.symmetry.mirror(*w.at(j, i)), sign));
                }
            }
            self.subtract(top, z.part(k..m, 0..k), true, c.part(k..m, 0..k));
            if self.seed.is_some() {
                complete(top, c, w);
            }
            multiply_from_right(top, w);
            self.mirror_up(top, 0..k, 0..k);
            if T::IS_COMPLEX && self.symmetry == Symmetry::Hermitian {
                (0..k).for_each(|j| *top.at(j, j) = T::narrow((*top.at(j, j)).widen().re.into()));
            }
        }
    }

    /// Takes `A B` from the target, or if `A` is mirrored `Aᴴ B`.
    ///
    /// # Safety
    /// No other thread uses the target, or writes `a` or `b`.
    unsafe fn subtract(&self, target: Block<T>, a: Block<T>, is_mirrored: bool, b: Block<T>) {
        let conjugation =
            if is_mirrored && self.symmetry == Symmetry::Hermitian { Conj::Yes } else { Conj::No };
        for_each_piece(0..target.rows, STRIP, |rows| {
            // SAFETY: the threads take disjoint tiles of the target, and the rest is only read.
            for_each_piece(0..target.columns, STRIP, |columns| unsafe {
                let left = match is_mirrored {
                    true => a.part(0..a.rows, rows.clone()).as_faer().transpose_mut(),
                    false => a.part(rows.clone(), 0..a.columns).as_faer(),
                };
                let right = b.part(0..b.rows, columns.clone()).as_faer();
                let tile = target.part(rows.clone(), columns).as_faer();
                matmul_with_conj(
                    tile,
                    Accum::Add,
                    left.rb(),
                    conjugation,
                    right.rb(),
                    Conj::No,
                    -T::ONE,
                    Par::Seq,
                );
            });
        });
    }

    /// Fills what some rows and columns have above the diagonal, from below it.
    ///
    /// # Safety
    /// No other thread uses those entries, or writes their mirror images.
    unsafe fn mirror_up(&self, z: Block<T>, rows: Range<usize>, columns: Range<usize>) {
        // In squares, so that both sides stay in the cache.
        for top in rows.clone().step_by(SLAB) {
            for j in columns.clone() {
                for i in top..rows.end.min(top + SLAB).min(j) {
                    // SAFETY: the entry is ours, and its mirror image is only read.
                    unsafe { *z.at(i, j) = self.symmetry.mirror(*z.at(j, i)) };
                }
            }
        }
    }

    /// Writes the diagonal and the wanted entries in the columns of a finished panel.
    ///
    /// # Safety
    /// No other thread works on this front.
    unsafe fn collect(&self, s: usize, panel: &[T]) {
        let (supernodes, m, columns) =
            (self.supernodes, self.supernodes.height(s), self.supernodes.columns(s));
        let row_at = |i: usize| supernodes.order[supernodes.row_at(s, i)] as usize;
        let entry = |i: usize, j: usize| match self.scales_and_signs {
            Some([scales, _]) => scaled(panel[j * m + i], scales[row_at(i)] * scales[row_at(j)]),
            None => panel[j * m + i],
        };
        for_each_piece(0..columns.len(), GRAIN, |piece| {
            for j in piece {
                // SAFETY: each row and each position belongs to one column of the factor.
                unsafe { self.diagonal.write(row_at(j), entry(j, j)) };
                for wanted in self.wanted.map_or(&[][..], |wanted| wanted.line(columns.start + j)) {
                    let value = entry(wanted.index(), j);
                    let is_mirrored = wanted.is_conjugated() != self.is_transposed;
                    let value = if is_mirrored { self.symmetry.mirror(value) } else { value };
                    // SAFETY: as above.
                    unsafe { self.entries.write(wanted.position(), value) };
                }
            }
        });
    }

    /// Fills a child's update with its rows of `Z`, from the panel and the update of its parent `s`. Each strip's square is whole.
    ///
    /// # Safety
    /// No other thread works on the child.
    unsafe fn hand_down(&self, s: usize, child: usize, panel: &[T], update: &[T], workspace: Workspace<T>) {
        let (m, k) = (self.supernodes.height(s), self.supernodes.columns(s).len());
        let positions = self.supernodes.relative(child);
        let r = positions.len();
        let from_diagonal = |j: usize| {
            if j < k { &panel[j * m + j..(j + 1) * m] } else { &update[update_column(m - k, j - k)] }
        };
        // SAFETY: the child's update is ours, and the threads take disjoint strips of it.
        unsafe {
            let inherited = SharedSlice::new(workspace.of(child, update_len(r)));
            for_each_piece(0..r, STRIP, |strip| {
                for c in strip.clone() {
                    let (j, to) = (positions[c], inherited.part(update_column(r, c)));
                    let from = from_diagonal(j as usize);
                    to.iter_mut().zip(&positions[c..]).for_each(|(to, &i)| *to = from[(i - j) as usize]);
                }
                let (start, height, width) = (strip_offset(r, strip.start), r - strip.start, strip.len());
                let block = Block::new(inherited.part(start..start + height * width), height, width);
                self.mirror_up(block, 0..width, 0..width);
            });
        }
    }
}

/// `W = L⁻¹` for the lower triangle at the top of `l`, by forward substitution.
///
/// # Safety
/// No other thread uses `w`, or writes `l`.
unsafe fn invert_triangle<T: Number>(l: Block<T>, w: Block<T>) {
    let k = w.columns;
    // SAFETY: `w` is ours, and the indices are within both squares.
    unsafe {
        // Row by row, so that each pivot's reciprocal is found once.
        w.as_faer().fill(T::default());
        for p in 0..k {
            let reciprocal = (*l.at(p, p)).widen().re.recip();
            *w.at(p, p) = T::ONE;
            for j in 0..=p {
                let solved = scaled(*w.at(p, j), reciprocal);
                *w.at(p, j) = solved;
                (p + 1..k).for_each(|i| *w.at(i, j) -= *l.at(i, p) * solved);
            }
        }
    }
}

/// `X = X W`.
///
/// # Safety
/// No other thread uses `x`, or writes `w`.
unsafe fn multiply_from_right<T: Number>(x: Block<T>, w: Block<T>) {
    with_scratch(x.rows * x.columns, |room| {
        let mut product = MatMut::from_column_major_slice_mut(room, x.rows, x.columns);
        // SAFETY: `x` is ours, and `w` is only read.
        let (mut x, w) = unsafe { (x.as_faer(), w.as_faer()) };
        matmul(product.rb_mut(), Accum::Replace, x.rb(), w.rb(), T::ONE, Par::Seq);
        x.copy_from(product);
    });
}

/// Completes `T = Z L` from its lower triangle. That gives the lower triangle of the Hermitian `H = Lᴴ T`, and then `T = Wᴴ H`.
///
/// # Safety
/// No other thread uses `t`, or writes `l` or `w`.
unsafe fn complete<T: Number>(t: Block<T>, l: Block<T>, w: Block<T>) {
    let k = t.columns;
    // SAFETY: `t` and the room are ours, and the indices are within the squares.
    with_scratch(k * k, |room| unsafe {
        let h = Block::new(room, k, k);
        let of_adjoint = |lower: Block<T>, other: Block<T>, i: usize, j: usize| {
            (i..k).fold(T::default(), |sum, p| sum + Scalar::conj(*lower.at(p, i)) * *other.at(p, j))
        };
        for j in 0..k {
            for i in j..k {
                let entry = of_adjoint(l, t, i, j);
                *h.at(j, i) = Scalar::conj(entry);
                *h.at(i, j) = if i == j { T::narrow(entry.widen().re.into()) } else { entry };
            }
        }
        for j in 0..k {
            (0..k).for_each(|i| *t.at(i, j) = of_adjoint(w, h, i, j));
        }
    });
}
