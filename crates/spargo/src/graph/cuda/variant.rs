//! Specialising the kernel of a walk.

use bytemuck::{Pod, Zeroable};

use super::{
    PIECES, detour,
    groups::{self, Lanes},
};
use crate::{
    Feature,
    device::cuda::{Define, Program, WARP},
    graph::{
        space::{Axis, OPERANDS, Space},
        walk::{Place, Routing, Walk},
    },
};

pub static PROGRAM: Program = Program {
    name: "graph-walk",
    files: &[PIECES, groups::HEADER, include_str!("terms.cuh"), include_str!("walk.cu")],
};

/// The kernels' numbers for what `Place` and `Reduce` have no variant for.
const POSITION: usize = 3;
const ABSENT: usize = 4;
const EACH_EDGE: usize = 4;

/// The bytes that a lane has under way. With 32 or more warps on a multiprocessor, that hides the memory's latency.
const BYTES_IN_FLIGHT: usize = 64;

/// The edges of a batch whose indices one lane holds, at most.
const MOST_HELD: usize = 4;

/// A merger of few elements lasts as long as its longest row. So if they are also narrow, several lanes share each.
const FEW_MERGED: usize = 1 << 16;
const SHARING_LANES: usize = 8;

/// What a lane needs of an operand's row.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Only,
    One,
    Packed,
}

/// A kernel takes only as many as there are. Each at least doubles the terms, of which there are at most 2²⁸.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Axes {
    pub volume: u32,
    axes: [[u32; 1 + OPERANDS]; 28],
}

impl Axes {
    fn new<'a>(given: impl Iterator<Item = &'a Axis>) -> (usize, Self) {
        let (mut count, mut all) = (0, Self { volume: 1, ..Self::zeroed() });
        for &Axis { extent, strides: [a, b, c], .. } in given {
            all.axes[count] = [extent, a, b, c].map(|number| number as u32);
            (count, all.volume) = (count + 1, all.volume * extent as u32);
        }
        (count, all)
    }
}

/// Everything that a walk's kernel is compiled for.
pub struct Variant {
    pub lanes: Lanes,
    /// The lanes that merge one element of a row that was cut.
    pub merging_lanes: usize,
    pub kept: Axes,
    pub summed: Axes,
    /// The operands of one number an edge that are first put in the adjacency's order.
    /// Reading one by id costs a whole sector, which is then paid once and not for each tile.
    pub reorders: [bool; OPERANDS],
    pub defines: Vec<Define>,
}

impl Variant {
    /// `aligned` elements can be moved at once. `wide_ids` is the width of the winners, if any are read or written.
    pub fn new<T: Feature>(walk: &Walk<T>, space: &Space, aligned: usize, wide_ids: Option<bool>) -> Self {
        let (fastest, has_ids) = (space.axes[0], walk.adjacency.ids.is_some());
        let pack = aligned.min(1 << fastest.extent.trailing_zeros());
        let mut packed = space.axes.clone();
        packed[0] = Axis {
            extent: fastest.extent / pack,
            strides: fastest.strides.map(|step| step * pack),
            ..fastest
        };
        let [(kept_axes, kept), (summed_axes, summed)] = [false, true]
            .map(|is_summed| Axes::new(packed.iter().filter(|axis| axis.is_summed == is_summed)));
        let packs = [kept.volume as usize, summed.volume as usize];
        let lanes = Lanes::new::<T>(walk.adjacency, pack, packs, if fastest.is_summed { 1 } else { pack });

        let (mut defines, mut reorders, mut step_bytes) = (lanes.defines::<T>(has_ids), [false; OPERANDS], 0);
        for k in 0..OPERANDS {
            let need = match (space.widths[k], fastest.strides[k]) {
                (1, _) => Need::Only,
                (_, 0) => Need::One,
                _ => Need::Packed,
            };
            let place = walk.operands.get(k).map(|operand| operand.0);
            reorders[k] = has_ids
                && (packs[0] > lanes.kept || detour::is_worthwhile::<T>(walk.adjacency))
                && (place, need) == (Some(Place::Edge), Need::Only);
            if need == Need::Packed && place != Some(Place::Row) {
                step_bytes += pack * size_of::<T>();
            }
            let place = if reorders[k] { POSITION } else { place.map_or(ABSENT, |place| place as usize) };
            defines.push(Define::Int(["PLACE_A", "PLACE_B", "PLACE_C"][k], place));
            defines.push(Define::Int(["NEED_A", "NEED_B", "NEED_C"][k], need as usize));
        }
        let (routing, reads_ids) = match walk.routing {
            Routing::Whole => (0, false),
            Routing::Shared(_) => (1, false),
            Routing::Won(_) => (2, true),
        };
        step_bytes += usize::from(reads_ids) * pack * size_of::<u32>();

        let (batch, trips) = (WARP.min(MOST_HELD * lanes.group()), packs[1].div_ceil(lanes.sum));
        let unrolled = if trips <= 4 { trips } else { 2 };
        let depth = (BYTES_IN_FLIGHT / (step_bytes.max(1) * unrolled.div_ceil(2)))
            .clamp(2, 8)
            .min(batch / lanes.edge);
        let shares = space.width < WARP && walk.adjacency.plan.splits.len() * space.width <= FEW_MERGED;
        let merging_lanes = if shares { SHARING_LANES } else { 1 };
        defines.extend([
            Define::Type("Id", if wide_ids == Some(true) { "u64" } else { "u32" }),
            Define::Int("FORMULA", walk.formula as usize),
            Define::Int("ROUTING", routing),
            Define::Int("REDUCE", walk.reduce.map_or(EACH_EDGE, |reduce| reduce as usize)),
            Define::Int("WINNERS", (wide_ids.is_some() && !reads_ids).into()),
            Define::Int("KEPT_AXES", kept_axes),
            Define::Int("SUMMED_AXES", summed_axes),
            Define::Int("SUMS_PACK", fastest.is_summed.into()),
            Define::Int("TRIPS", trips),
            Define::Int("UNROLLED_TRIPS", unrolled),
            Define::Int("MERGING_LANES", merging_lanes),
            Define::Int("BATCH", batch),
            Define::Int("DEPTH", 1 << depth.ilog2()),
        ]);
        Self { lanes, merging_lanes, kept, summed, reorders, defines }
    }
}

/// The variants are too many to list, so this takes each value of each define, with the others in rotation.
#[test]
#[ignore = "needs NVRTC"]
fn a_cross_section_compiles() {
    use crate::{
        Device, Tensor, Vector,
        graph::{
            Graph, Reduce,
            walk::{Formula::*, Ids},
        },
    };

    fn variants<T: Feature>(turn: usize) -> Vec<Vec<Define>> {
        let shapes: [[&[usize]; 3]; 6] = [
            [&[64], &[], &[64]],
            [&[], &[], &[]],
            [&[8, 8], &[8, 1], &[8, 8]],
            [&[602], &[602], &[1]],
            [&[2, 3, 16], &[3, 1], &[2, 1, 16]],
            [&[8, 16], &[8, 16], &[8, 1]],
        ];
        let formulas = [(Mul, 2), (Copy, 1), (Add, 2), (Negate, 1), (Sub, 2), (DivisorSlope, 3), (Div, 2)];
        let variant = |k: usize| {
            let ([a, b, out], (formula, count)) = (shapes[k % 6], formulas[(k + turn) % 7]);
            let ends = Vector::from(vec![k as u32 / 6, 0]);
            let graph = Graph::from_coo(2, 2, &ends, &ends).unwrap();
            let (tensor, shapes) = (Tensor::<T>::zeros(&[], &Device::cpu()).unwrap(), &[a, b, b][..count]);
            let places = [Place::Neighbour, Place::Edge, Place::Row];
            let ids = Ids { words: ends.view(), is_wide: k.is_multiple_of(2) };
            let reduce = match k % 6 {
                ..3 => Some([Reduce::Sum, Reduce::Max, Reduce::Mean, Reduce::Min][(k + turn) % 4]),
                _ => (k / 6 == turn % 2).then_some(Reduce::Sum),
            };
            let has_winners = reduce.is_some_and(Reduce::has_winners);
            let route = if has_winners { 0 } else { (k / 2 + turn) % 3 };
            let routing = [Routing::Whole, Routing::Shared(&ends), Routing::Won(&ids)][route];
            let operands = (0..count).map(|i| (places[(i + k / 5) % 3], &tensor)).collect();
            let walk = Walk { adjacency: graph.incoming(), formula, operands, routing, reduce };
            let wide_ids = (has_winners || route == 2).then_some(ids.is_wide);
            Variant::new(&walk, &Space::new(shapes, out), 16 / size_of::<T>(), wide_ids).defines
        };
        (0..12).map(variant).collect()
    }
    let variants =
        [variants::<f32>(0), variants::<f64>(1), variants::<crate::f16>(2), variants::<crate::bf16>(3)];
    crate::device::cuda::compile_for_every_chip(&PROGRAM, &variants.concat(), &["walk", "merge"]);
}
