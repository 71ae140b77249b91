//! Graphs on the CPU.

mod dots;
mod output;
mod softmax;
mod terms;
mod tiled;
mod weighted;

use super::{
    adjacency::Adjacency,
    plan::{Piece, Split},
    space::Space,
    walk::{Place, Walk, Winners},
};
use crate::{Feature, Result, Vector, bf16, device::threads::run_tasks, f16, scalar::table_of};

type Softmax<T> = fn(&Adjacency, usize, &Vector<T>, Option<&Vector<T>>, &mut Vector<T>) -> Result<()>;

pub(super) struct Kernels<T> {
    pub walk: fn(&Walk<T>, &Space, &mut [T], Winners) -> Result<()>,
    pub softmax: Softmax<T>,
}

impl<T: Feature> Kernels<T> {
    const ALL: Self = Self { walk, softmax: softmax::softmax };
}

pub(super) fn kernels<T: Feature>() -> &'static Kernels<T> {
    static TABLES: (Kernels<f32>, Kernels<f64>, Kernels<f16>, Kernels<bf16>) =
        (Kernels::ALL, Kernels::ALL, Kernels::ALL, Kernels::ALL);
    table_of(&[&TABLES.0, &TABLES.1, &TABLES.2, &TABLES.3])
}

/// A task has at least this many terms, which take some tens of microseconds.
const TASK_TERMS: usize = 1 << 18;

/// Each task starts with nothing prefetched, so there are only enough to keep the threads level.
const TASKS_PER_THREAD: usize = 32;

/// An edge costs as much as this many terms, however few it has.
const EDGE_TERMS: usize = 16;

/// How many edges ahead a row of features is asked for.
const AHEAD: usize = 16;

/// The first columns of tiles of `N`, among at least so many. The last tile overlaps those before, whose columns are then computed twice.
#[inline(always)]
fn tiles<const N: usize>(columns: usize) -> impl Iterator<Item = usize> {
    (0..columns.div_ceil(N)).map(move |tile| (tile * N).min(columns - N))
}

#[inline(always)]
fn read<T: Feature, const N: usize>(array: &[T], first: usize) -> [T::Sum; N] {
    let mut tile = [T::Sum::default(); N];
    T::widen_all(&array[first..][..N], &mut tile);
    tile
}

/// `array::from_fn`, which is not always inlined, and would then be compiled for the oldest instruction set.
#[inline(always)]
fn each_lane<S: Copy + Default, const N: usize>(lane: impl Fn(usize) -> S) -> [S; N] {
    let mut lanes = [S::default(); N];
    for k in 0..N {
        lanes[k] = lane(k);
    }
    lanes
}

/// An adjacency's arrays.
#[derive(Clone, Copy)]
struct Edges<'a> {
    neighbours: &'a [u32],
    ids: Option<&'a [u32]>,
    pieces: &'a [Piece],
    splits: &'a [Split],
}

impl<'a> Edges<'a> {
    fn of(adjacency: &'a Adjacency) -> Result<Self> {
        Ok(Self {
            neighbours: adjacency.neighbours.as_slice()?,
            ids: adjacency.ids.as_ref().map(Vector::as_slice).transpose()?,
            pieces: adjacency.plan.pieces.as_slice()?,
            splits: adjacency.plan.splits.as_slice()?,
        })
    }

    #[inline(always)]
    fn id(&self, position: usize) -> usize {
        self.ids.map_or(position, |ids| ids[position] as usize)
    }

    /// The row of an operand that the edge at a position reads.
    #[inline(always)]
    fn index(&self, place: Place, row: u32, position: usize) -> usize {
        match place {
            Place::Row => row as usize,
            Place::Neighbour => self.neighbours[position] as usize,
            Place::Edge => self.id(position),
        }
    }

    /// Whether consecutive edges read rows that lie far apart.
    #[inline(always)]
    fn scatters(&self, place: Place) -> bool {
        place == Place::Neighbour || (place == Place::Edge && self.ids.is_some())
    }

    /// The position to prefetch for.
    #[inline(always)]
    fn ahead(&self, position: usize) -> usize {
        (position + AHEAD).min(self.neighbours.len() - 1)
    }

    /// Shares runs of pieces among the threads, so that each run has about the same number of edges and rows.
    fn in_tasks(&self, terms: usize, task: &(dyn Fn(&[Piece]) + Sync)) {
        let (pieces, work_before) = (self.pieces, |piece: &Piece| piece.begin as usize + piece.row as usize);
        let work = pieces.last().map_or(0, work_before);
        let size = (work / (TASKS_PER_THREAD * rayon::current_num_threads()))
            .max(TASK_TERMS.div_ceil(terms + EDGE_TERMS));
        let start = |k: usize| pieces.partition_point(|piece| work_before(piece) < k * size);
        let count = work / size + 1;
        run_tasks(count, usize::MAX, &|k| {
            let run = &pieces[start(k)..start(k + 1)];
            if !run.is_empty() {
                task(run);
            }
        });
    }

    /// Shares the rows that were cut among the threads.
    fn for_each_split(&self, task: &(dyn Fn(Split) + Sync)) {
        const RUN: usize = 32;
        let run = |k| self.splits[k * RUN..].iter().take(RUN).copied().for_each(task);
        run_tasks(self.splits.len().div_ceil(RUN), usize::MAX, &run);
    }
}

fn walk<T: Feature>(walk: &Walk<T>, space: &Space, out: &mut [T], mut winners: Winners) -> Result<()> {
    let edges = Edges::of(walk.adjacency)?;
    let slots = if walk.reduce.is_some() { walk.adjacency.slots() } else { 0 };
    let mut parts = output::Parts::new(slots * space.width, winners.iter().any(Option::is_some))?;
    let output = output::Output::new(edges, walk.reduce, space.width, out, &mut winners, &mut parts)?;
    let terms = terms::Terms::new(walk, space, edges)?;
    let weighted = weighted::Weighted::of(&terms, &output);
    edges.in_tasks(space.terms(), &|pieces| match &weighted {
        Some(weighted) => weighted.run(pieces),
        None if tiled::suit(&terms) => tiled::run(&terms, pieces, &output),
        None if dots::suit(&terms, &output) => dots::run(&terms, pieces, &output),
        None => pulp::Arch::new().dispatch(Task { terms: &terms, pieces, output: &output }),
    });
    if slots > 0 {
        edges.for_each_split(&|split| output.merge(split));
    }
    Ok(())
}

/// A run of pieces, to be compiled for each instruction set.
struct Task<'a, T: Feature> {
    terms: &'a terms::Terms<'a, T>,
    pieces: &'a [Piece],
    output: &'a output::Output<'a, T>,
}

impl<T: Feature> pulp::WithSimd for Task<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        terms::run(self.terms, self.pieces, self.output);
    }
}
