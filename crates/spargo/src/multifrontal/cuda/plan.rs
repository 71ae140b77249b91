//! The tables that the kernels read, as plain data; `fronts.cuh` has the same structs.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::{
    Result,
    device::{cuda::WARP, host},
    error::require,
    matrix::indices::{gather, invert_permutation},
    multifrontal::{Shape, Supernodes, levels::Levels},
};

/// The most pivots of a front that one warp eliminates: `BUNCH` in fronts.cuh.
const THIN_PIVOTS: usize = 16;

/// With more rows, a front keeps its warp for longer than the rest of its level takes.
const THIN_ROWS: usize = 128;

/// Fewer thin fronts in a level are not worth a launch of their own.
const THIN_FRONTS: usize = 256;

/// An update's tiles go in bands of so many columns, whose rows of the panel then stay in the L2 cache.
const BAND: usize = 16;

/// The fronts that a thread links at a time.
const GRAIN: usize = 1024;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Front {
    panel: u64,
    update: u64,
    first_column: u32,
    pivots: u32,
    first_row: u32,
    rows: u32,
    first_slab: u32,
    unused: u32,
}

impl Front {
    /// Its pieces of this size: among the pivots, and in all.
    fn pieces(&self, size: usize) -> (usize, usize) {
        let pivots = (self.pivots as usize).div_ceil(size);
        (pivots, pivots + (self.rows as usize).div_ceil(size))
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Link {
    update: u64,
    first_row: u32,
    rows: u32,
    first: u32,
    mask: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slab {
    front: u32,
    first_link: u32,
}

/// A tile of a front, which is above the diagonal only in a square one; `Task` in thick.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Task {
    front: u32,
    i: u16,
    j: u16,
}

const _: () = assert!(
    size_of::<Front>() == 40 && size_of::<Link>() == 24 && size_of::<Slab>() == 8 && size_of::<Task>() == 8
);

/// Where the updates are. It is known before the tables, which a factor that does not fit never needs.
pub(super) struct Layout {
    pub levels: Levels,
    updates: Vec<usize>,
    /// The scalars that one triangle's updates take.
    pub len: usize,
}

impl Layout {
    pub fn new(supernodes: &Supernodes) -> Result<Self> {
        let levels = Levels::new(supernodes, &host::tabulate(supernodes.len(), |s| s as u32)?)?;
        let size = |s| supernodes.rows(s).len() * (supernodes.rows(s).len() + 1) / 2;
        let (updates, len) = levels.lay_out(supernodes.len(), size)?;
        Ok(Self { levels, updates, len })
    }
}

/// Fronts and slabs are numbered level after level, from the deepest.
pub(super) struct Plan {
    pub fronts: Vec<Front>,
    /// With one more, where the last one's links end.
    pub slabs: Vec<Slab>,
    pub links: Vec<Link>,
    /// The front of each column.
    pub owners: Vec<u32>,
    /// The slabs of pivots, from the last to the first.
    pub pivot_slabs: Vec<u32>,
    pub thin: Vec<u32>,
    pub tasks: Vec<Task>,
    /// Each level's part of `thin` and of `tasks`.
    pub launches: Vec<[Range<usize>; 2]>,
}

impl Plan {
    /// For tiles of this side.
    pub fn new(supernodes: &Supernodes, layout: &Layout, shape: Shape, side: usize) -> Result<Self> {
        let (listed, rows) = (layout.levels.all(), supernodes.all_rows().len());
        require!(
            rows + supernodes.order.len() < 1 << 32,
            "the fronts have {rows} rows, and the limit on a GPU is 2³²"
        );
        let mut fronts = host::tabulate(listed.len(), |f| {
            let s = listed[f] as usize;
            Front {
                panel: supernodes.panel(s).start as u64,
                update: layout.updates[s] as u64,
                first_column: supernodes.columns(s).start as u32,
                pivots: supernodes.columns(s).len() as u32,
                first_row: supernodes.row_range(s).start as u32,
                rows: supernodes.rows(s).len() as u32,
                ..Front::zeroed()
            }
        })?;
        let (mut slab_count, mut pivot_slabs) = (0, Vec::new());
        for front in &mut fronts {
            let (pivots, all) = front.pieces(WARP);
            pivot_slabs.extend(slab_count..slab_count + pivots as u32);
            (front.first_slab, slab_count) = (slab_count, slab_count + all as u32);
        }
        pivot_slabs.reverse();

        let numbers = invert_permutation(listed)?;
        let ((slabs, links), (thin, tasks, launches)) = rayon::join(
            || link(supernodes, listed, &numbers, &fronts),
            || schedule(&layout.levels, &fronts, shape, side),
        );
        let owners = gather(&numbers, &supernodes.owners()?)?;
        Ok(Self { fronts, slabs, links, owners, pivot_slabs, thin, tasks, launches })
    }
}

/// A slab's links are in the order of their children's updates, so that those of two slabs can be merged.
fn link(
    supernodes: &Supernodes,
    listed: &[u32],
    numbers: &[u32],
    fronts: &[Front],
) -> (Vec<Slab>, Vec<Link>) {
    let of_grain = |(grain, listed): (usize, &[u32])| {
        let (mut slabs, mut links, mut own) = (Vec::new(), Vec::new(), Vec::new());
        for (&s, f) in listed.iter().zip(grain * GRAIN..) {
            let (pivots, (pivot_slabs, slab_count)) = (fronts[f].pivots as usize, fronts[f].pieces(WARP));
            let padded = |position: u32| {
                position as usize + if (position as usize) < pivots { 0 } else { pivot_slabs * WARP - pivots }
            };
            for child in supernodes.children(s as usize) {
                let (Front { update, first_row, rows, .. }, mut first) = (fronts[numbers[child] as usize], 0);
                for run in supernodes.relative(child).chunk_by(|&a, &b| padded(a) / WARP == padded(b) / WARP)
                {
                    let mask = run.iter().fold(0, |mask, &position| mask | 1 << (padded(position) % WARP));
                    own.push((padded(run[0]) / WARP, Link { update, first_row, rows, first, mask }));
                    first += run.len() as u32;
                }
            }
            own.sort_unstable_by_key(|&(slab, link)| (slab, link.update));
            let first_link = |slab| (links.len() + own.partition_point(|link| link.0 < slab)) as u32;
            slabs.extend((0..slab_count).map(|slab| Slab { front: f as u32, first_link: first_link(slab) }));
            links.extend(own.drain(..).map(|link| link.1));
        }
        (slabs, links)
    };
    let grains: Vec<_> = listed.par_chunks(GRAIN).enumerate().map(of_grain).collect();
    let (mut slabs, mut links) =
        (Vec::new(), Vec::with_capacity(grains.iter().map(|grain| grain.1.len()).sum()));
    for (own_slabs, own_links) in grains {
        slabs.extend(
            own_slabs.iter().map(|slab| Slab { first_link: slab.first_link + links.len() as u32, ..*slab }),
        );
        links.extend(own_links);
    }
    slabs.push(Slab { front: 0, first_link: links.len() as u32 });
    (slabs, links)
}

/// A level's panels go first, a column of tiles of each in turn, so that their chains of pivots run side by side.
fn schedule(
    levels: &Levels,
    fronts: &[Front],
    shape: Shape,
    side: usize,
) -> (Vec<u32>, Vec<Task>, Vec<[Range<usize>; 2]>) {
    let (mut thin, mut tasks, mut launches, mut first) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for level in levels.iter() {
        let (level, starts) = (first..first + level.len() as u32, [thin.len(), tasks.len()]);
        first = level.end;
        let is_thin = |&f: &u32| {
            fronts[f as usize].pivots as usize <= THIN_PIVOTS && fronts[f as usize].rows as usize <= THIN_ROWS
        };
        let (mut few, mut thick): (Vec<_>, Vec<_>) = level.partition(is_thin);
        if few.len() < THIN_FRONTS { &mut thick } else { &mut thin }.append(&mut few);

        let tiles = |f: u32| fronts[f as usize].pieces(side);
        // A tile on or below the diagonal, and in a square front its mirror image too.
        let at = |front, i: usize, j: usize| {
            let both = [(i, j), (j, i)].map(|(i, j)| Task { front, i: i as u16, j: j as u16 });
            both.into_iter().take(if i == j { 1 } else { shape.triangles() })
        };
        thick.sort_by_key(|&f| std::cmp::Reverse(tiles(f)));
        for j in 0..thick.first().map_or(0, |&f| tiles(f).0) {
            let active = &thick[..thick.partition_point(|&f| tiles(f).0 > j)];
            tasks.extend(active.iter().flat_map(|&f| at(f, j, j)));
            active.iter().for_each(|&f| tasks.extend((j + 1..tiles(f).1).flat_map(|i| at(f, i, j))));
        }
        // The shortest panels are finished first.
        for &f in thick.iter().rev() {
            let (pivots, all) = tiles(f);
            for left in (pivots..all).step_by(BAND) {
                (left..all)
                    .for_each(|i| tasks.extend((left..(i + 1).min(left + BAND)).flat_map(|j| at(f, i, j))));
            }
        }
        launches.push([starts[0]..thin.len(), starts[1]..tasks.len()]);
    }
    (thin, tasks, launches)
}
