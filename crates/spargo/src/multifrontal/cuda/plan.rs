//! The tables that the kernels read, as plain data; `fronts.cuh` has the same structs.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::{
    Result,
    device::{cuda::WARP, host, parallel},
    error::require,
    matrix::indices::{NONE, concatenate, gather, invert_permutation, prefix_sums},
    multifrontal::{Shape, Supernodes, levels::Levels},
};

/// The most pivots of a front that one warp eliminates.
const THIN_PIVOTS: usize = super::BUNCH;

/// With more rows, a front keeps its warp for longer than the rest of its level takes.
const THIN_ROWS: usize = 128;

/// Fewer thin fronts in a level are not worth a launch of their own.
const THIN_FRONTS: usize = 256;

/// An update's tiles go in bands of so many columns, whose rows of the panel then stay in the L2 cache.
const BAND: usize = 16;

/// The fronts whose slabs of pivots a solve takes side by side. Their panels are still in the L2 cache when it comes to the other slabs.
const SIDE_BY_SIDE: usize = 4096;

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
    parent: u32,
}

impl Front {
    /// Its pieces of this size: among the pivots, and in all.
    pub fn pieces(&self, size: usize) -> (usize, usize) {
        let pivots = (self.pivots as usize).div_ceil(size);
        (pivots, pivots + (self.rows as usize).div_ceil(size))
    }

    fn pivot_slabs(&self) -> Range<u32> {
        self.first_slab..self.first_slab + self.pieces(WARP).0 as u32
    }

    fn other_slabs(&self) -> Range<u32> {
        self.pivot_slabs().end..self.first_slab + self.pieces(WARP).1 as u32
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

/// A tile of a front, which is above the diagonal only in a square one; `Task` in fronts.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Task {
    pub front: u32,
    pub i: u16,
    pub j: u16,
}

const _: () = assert!(
    size_of::<Front>() == 40 && size_of::<Link>() == 24 && size_of::<Slab>() == 8 && size_of::<Task>() == 8
);

/// A front that is cut into tiles, with their number along its pivots and along its whole side.
#[derive(Clone, Copy)]
pub(super) struct Thick {
    pub front: u32,
    pub pivots: usize,
    pub all: usize,
}

/// One level's fronts, and the work of its two launches.
pub(super) struct Level {
    /// Its part of the plan's thin fronts.
    pub thin: Range<usize>,
    /// Its other fronts, from the one with the most pivots.
    pub thick: Vec<Thick>,
    /// Their part of the plan's tasks.
    pub tasks: Range<usize>,
}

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
    /// The slabs that the forward solve takes, and those of the backward one, each after all that it waits for.
    pub sweeps: [Vec<u32>; 2],
    pub thin: Vec<u32>,
    pub tasks: Vec<Task>,
    pub levels: Vec<Level>,
    /// The front that is in neither list, since it is only assembled.
    pub border: Option<u32>,
}

impl Plan {
    /// For tiles of this side.
    pub fn new(supernodes: &Supernodes, layout: &Layout, shape: Shape, side: usize) -> Result<Self> {
        let (listed, rows) = (layout.levels.all(), supernodes.all_rows().len());
        require!(
            rows + supernodes.order.len() < 1 << 32,
            "the fronts have {rows} rows, and the limit on a GPU is 2³²"
        );
        let fronts = fronts(supernodes, layout)?;

        let numbers = invert_permutation(listed)?;
        let border = supernodes.border.map(|s| numbers[s]);
        let ((linked, owners), ((thin, tasks, levels), sweeps)) = rayon::join(
            || {
                let owners = || gather(&numbers, &supernodes.owners()?);
                rayon::join(|| link(supernodes, listed, &numbers, &fronts), owners)
            },
            || rayon::join(|| schedule(layout, &fronts, border, shape, side), || sweeps(layout, &fronts)),
        );
        let (slabs, links) = linked?;
        Ok(Self { fronts, slabs, links, owners: owners?, sweeps, thin, tasks, levels, border })
    }
}

/// The fronts, level after level.
fn fronts(supernodes: &Supernodes, layout: &Layout) -> Result<Vec<Front>> {
    let (listed, numbers) = (layout.levels.all(), invert_permutation(layout.levels.all())?);
    let mut fronts = host::tabulate(listed.len(), |f| {
        let s = listed[f] as usize;
        Front {
            panel: supernodes.panel(s).start as u64,
            update: layout.updates[s] as u64,
            first_column: supernodes.columns(s).start as u32,
            pivots: supernodes.columns(s).len() as u32,
            first_row: supernodes.row_range(s).start as u32,
            rows: supernodes.rows(s).len() as u32,
            first_slab: 0,
            parent: numbers.get(supernodes.parents[s] as usize).copied().unwrap_or(NONE),
        }
    })?;
    let mut slabs = 0;
    for front in &mut fronts {
        front.first_slab = slabs;
        slabs += front.pieces(WARP).1 as u32;
    }
    Ok(fronts)
}

/// Those of a level's fronts that get a warp each, and those that are cut into tiles.
fn thin_and_thick(fronts: &[Front], level: impl Iterator<Item = u32>) -> [Vec<u32>; 2] {
    let is_thin = |&f: &u32| {
        fronts[f as usize].pivots as usize <= THIN_PIVOTS && fronts[f as usize].rows as usize <= THIN_ROWS
    };
    let (mut thin, mut thick): (Vec<_>, Vec<_>) = level.partition(is_thin);
    if thin.len() < THIN_FRONTS {
        thick.append(&mut thin);
    }
    [thin, thick]
}

/// A slab's links are in the order of their children's updates, so that those of two slabs can be merged.
fn link(
    supernodes: &Supernodes,
    listed: &[u32],
    numbers: &[u32],
    fronts: &[Front],
) -> Result<(Vec<Slab>, Vec<Link>)> {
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
    let (mut slabs, links): (Vec<_>, Vec<_>) = listed.par_chunks(GRAIN).enumerate().map(of_grain).unzip();
    let (first_links, end) = prefix_sums(links.len(), |grain| links[grain].len() as u32)?;
    parallel::for_each_chunk(&mut slabs, 1, 1, |grain, slabs| {
        slabs[0].iter_mut().for_each(|slab| slab.first_link += first_links[grain])
    });
    slabs.push(vec![Slab { front: 0, first_link: end as u32 }]);
    Ok((concatenate(&slabs)?, concatenate(&links)?))
}

/// The orders of the forward and of the backward solve, which has only the slabs of pivots.
///
/// A front's slabs of pivots form a chain, and a block that waits for it keeps others from starting. So the chains of many fronts
/// advance side by side, and the slabs below the pivots come after them, when they have nothing left to wait for.
fn sweeps(layout: &Layout, mut fronts: &[Front]) -> [Vec<u32>; 2] {
    let (mut forward, mut backward) = (Vec::new(), Vec::new());
    for level in layout.levels.iter() {
        let level = fronts.split_off(..level.len()).expect("each front is in one level");
        for group in level.chunks(SIDE_BY_SIDE) {
            let (first, mut chains) = (forward.len(), Vec::from_iter(group.iter().map(Front::pivot_slabs)));
            while !chains.is_empty() {
                forward.extend(chains.iter_mut().filter_map(Range::next));
                chains.retain(|chain| !chain.is_empty());
            }
            backward.extend_from_slice(&forward[first..]);
            forward.extend(group.iter().flat_map(Front::other_slabs));
        }
    }
    backward.reverse();
    [forward, backward]
}

/// A level's panels go first, a column of tiles of each in turn, so that their chains of pivots run side by side.
fn schedule(
    layout: &Layout,
    fronts: &[Front],
    border: Option<u32>,
    shape: Shape,
    side: usize,
) -> (Vec<u32>, Vec<Task>, Vec<Level>) {
    let (mut thin, mut tasks, mut levels, mut end) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for level in layout.levels.iter() {
        let (first_front, first_thin, first_task) = (end, thin.len(), tasks.len());
        end += level.len() as u32;
        let [own_thin, thick] = thin_and_thick(fronts, (first_front..end).filter(|&f| Some(f) != border));
        thin.extend(own_thin);
        let mut thick = Vec::from_iter(thick.into_iter().map(|front| {
            let (pivots, all) = fronts[front as usize].pieces(side);
            Thick { front, pivots, all }
        }));
        thick.sort_by_key(|it| std::cmp::Reverse((it.pivots, it.all)));

        // A tile on or below the diagonal, and in a square front its mirror image too.
        let at = |front, i: usize, j: usize| {
            let both = [(i, j), (j, i)].map(|(i, j)| Task { front, i: i as u16, j: j as u16 });
            both.into_iter().take(if i == j { 1 } else { shape.triangles() })
        };
        for j in 0..thick.first().map_or(0, |it| it.pivots) {
            let active = &thick[..thick.partition_point(|it| it.pivots > j)];
            tasks.extend(active.iter().flat_map(|it| at(it.front, j, j)));
            active.iter().for_each(|it| tasks.extend((j + 1..it.all).flat_map(|i| at(it.front, i, j))));
        }
        // The shortest panels are finished first.
        for &Thick { front, pivots, all } in thick.iter().rev() {
            for left in (pivots..all).step_by(BAND) {
                (left..all).for_each(|i| {
                    tasks.extend((left..(i + 1).min(left + BAND)).flat_map(|j| at(front, i, j)))
                });
            }
        }
        levels.push(Level { thin: first_thin..thin.len(), thick, tasks: first_task..tasks.len() });
    }
    (thin, tasks, levels)
}
