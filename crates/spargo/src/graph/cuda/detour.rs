//! Putting one number an edge into an adjacency's order, when the numbers outgrow L2.
//!
//! Read by id, each would cost a trip to memory. So each tile of consecutive ids is first sorted by position, in shared
//! memory. Then the positions, taken in order, go through every tile from its start to its end, and L2 holds a line of each.

use std::ffi::CStr;

use crate::{
    Element, Error, Result, Vector,
    device::{
        Indices,
        cuda::{Define, Gpu, Grid, Kernel, Program, item_of_size},
    },
    graph::adjacency::Adjacency,
};

static PROGRAM: Program = Program { name: "graph-detour", files: &[include_str!("detour.cu")] };

const THREADS: usize = 512;

/// As many of the widest numbers as a block's shared memory holds.
const TILE: usize = 4096;

/// Fewer than this mostly stay in L2, wherever they are read.
const LEAST_BYTES: usize = 48 << 20;

/// Where each edge's number stops on its way.
pub struct Detour {
    /// For each stop, the id within its tile, in 16 bits.
    origins: Indices,
    /// For each position, its stop.
    stops: Indices,
}

fn defines(item: &'static str) -> [Define; 3] {
    [Define::Type("Item", item), Define::Int("THREADS", THREADS), Define::Int("TILE", TILE)]
}

fn kernel<T>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines(item_of_size::<T>()), name)
}

/// Whether an adjacency has so many edges that their numbers take a detour.
pub fn is_worthwhile<T>(adjacency: &Adjacency) -> bool {
    adjacency.edges() * size_of::<T>() >= LEAST_BYTES
}

impl Detour {
    fn new<T>(gpu: &'static Gpu, ids: &Indices) -> Result<Self> {
        let (len, by_edge) = (ids.len() as u32, Grid::one_each(ids.len(), THREADS));
        let mut tiles = Indices::for_overwrite(ids.len(), ids.device())?;
        // SAFETY: both arrays have an element for each edge.
        unsafe { kernel::<T>(gpu, c"tiles_of")?.launch(by_edge, [ids, &len, &tiles]) }?;
        let positions = gpu.sort(&mut tiles, None, ids.len().div_ceil(TILE))?;
        let (origins, stops) = (Indices::for_overwrite(ids.len().div_ceil(2), ids.device())?, tiles);
        // SAFETY: each array has an element for each edge, and the positions are a permutation.
        unsafe { kernel::<T>(gpu, c"link")?.launch(by_edge, [ids, &positions, &len, &origins, &stops]) }?;
        // Another thread may use it on another stream.
        gpu.synchronize().map(|()| Self { origins, stops })
    }

    fn follow<T: Element>(&self, gpu: &'static Gpu, values: &Vector<T>) -> Result<Vector<'static, T>> {
        let (len, sorted) = (values.len(), Vector::<T>::for_overwrite(values.len(), values.device())?);
        let by_tile = Grid { blocks: len.div_ceil(TILE), threads: THREADS };
        // SAFETY: each array has an element for each edge. The ids are a permutation, so a tile's origins are within it.
        unsafe {
            kernel::<T>(gpu, c"sort_tiles")?.launch(by_tile, [values, &self.origins, &(len as u32), &sorted])
        }?;
        gpu.gather(&sorted, &self.stops)
    }
}

/// The value of the edge at each position, given that of each id.
pub fn in_order<T: Element>(
    gpu: &'static Gpu,
    adjacency: &Adjacency,
    ids: &Indices,
    values: &Vector<T>,
) -> Result<Vector<'static, T>> {
    if is_worthwhile::<T>(adjacency) && adjacency.detour.get().is_none() {
        let detour = if_it_fits(Detour::new::<T>(gpu, ids))?;
        adjacency.detour.get_or_init(|| detour);
    }
    if let Some(Some(detour)) = adjacency.detour.get()
        && let Some(in_order) = if_it_fits(detour.follow(gpu, values))?
    {
        return Ok(in_order);
    }
    gpu.gather(values, ids)
}

/// A detour changes no result, so it is not worth a failure.
fn if_it_fits<V>(made: Result<V>) -> Result<Option<V>> {
    match made {
        Err(Error::OutOfMemory { .. }) => Ok(None),
        made => made.map(Some),
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    let variants = crate::device::cuda::ITEMS.map(|item| defines(item).to_vec());
    crate::device::cuda::compile_for_every_chip(&PROGRAM, &variants, &["tiles_of", "link", "sort_tiles"]);
}
