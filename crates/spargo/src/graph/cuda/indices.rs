//! Checking, sorting and planning a graph, without its indices leaving the GPU.

use std::ffi::CStr;

use super::{PIECES, THREADS, one_each};
use crate::{
    Element, Index, Result, Vector,
    device::{
        Indices,
        cuda::{Define, Gpu, Kernel, Program},
    },
    graph::{
        indices::Inspected,
        plan::{Piece, Plan, Split},
    },
    matrix::indices::NONE,
};

static INDICES: Program = Program { name: "graph-indices", files: &[include_str!("indices.cu")] };

static PLAN: Program = Program { name: "graph-plan", files: &[PIECES, include_str!("plan.cu")] };

/// The classes of pieces, by length.
const LENGTHS: usize = 256;

/// The classes of long pieces, by how far along their row they lie.
const STAGES: usize = 16;

/// The rows whose short pieces are sorted together: about as many as a GPU takes at once.
const WINDOW: usize = 1 << 14;

const PLAN_DEFINES: [Define; 4] = [
    Define::Int("THREADS", THREADS),
    Define::Int("LENGTHS", LENGTHS),
    Define::Int("STAGES", STAGES),
    Define::Int("WINDOW", WINDOW),
];

fn defines(index: &'static str) -> [Define; 2] {
    [Define::Type("Index", index), Define::Int("THREADS", THREADS)]
}

fn kernel<I: Index>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&INDICES, &defines(I::CUDA), name)
}

fn scratch<T: Element>(gpu: &'static Gpu, len: usize) -> Result<Vector<'static, T>> {
    Vector::for_overwrite(len, &gpu.into())
}

pub fn inspect<I: Index>(gpu: &'static Gpu, given: &Vector<I>, bound: usize) -> Result<Inspected> {
    let (len, values, mut firsts) = (given.len(), scratch(gpu, given.len())?, scratch::<u32>(gpu, 2)?);
    firsts.fill_bytes(0xff)?;
    let kernel = kernel::<I>(gpu, c"inspect")?;
    // SAFETY: the kernel reads and writes `len` indices, and two findings.
    unsafe { kernel.launch(one_each(len), [given, &(len as u32), &(bound as u64), &values, &firsts]) }?;
    let firsts = firsts.to_vec()?;
    let [outside, descent] = [0, 1].map(|k| (firsts[k] != NONE).then_some(firsts[k] as usize));
    Ok(Inspected { values, outside, descent })
}

pub fn group(
    gpu: &'static Gpu,
    mut keys: Indices,
    groups: usize,
    is_sorted: bool,
) -> Result<(Indices, Option<Indices>)> {
    let items = (!is_sorted).then(|| gpu.sort(&mut keys, None, groups)).transpose()?;
    let (offsets, kernel) = (scratch(gpu, groups + 1)?, kernel::<u32>(gpu, c"find_offsets")?);
    // SAFETY: the kernel searches the keys, and writes each offset.
    unsafe {
        kernel.launch(one_each(groups + 1), [&keys, &(keys.len() as u32), &(groups as u32), &offsets])
    }?;
    Ok((offsets, items))
}

pub fn ungroup(gpu: &'static Gpu, offsets: &Vector<u32>, len: usize) -> Result<Indices> {
    let (keys, groups) = (scratch(gpu, len)?, offsets.len() as u32 - 1);
    // SAFETY: the kernel searches the offsets, and writes each key.
    unsafe {
        kernel::<u32>(gpu, c"ungroup")?.launch(one_each(len), [offsets, &groups, &(len as u32), &keys])
    }?;
    Ok(keys)
}

/// Cuts rows of more than `limit` edges.
pub fn plan(gpu: &'static Gpu, offsets: &Vector<u32>, edges: usize, limit: usize) -> Result<Plan> {
    // A row has fewer than `len / limit` pieces after its first.
    let (rows, spare, device) = (offsets.len() - 1, edges / limit, gpu.into());
    let (pieces, keys) = (scratch::<Piece>(gpu, rows + spare)?, scratch::<u32>(gpu, rows + spare)?);
    let (splits, used) = (scratch::<Split>(gpu, spare)?, Vector::<u64>::zeros(1, &device)?);
    let cut = gpu.kernel(&PLAN, &PLAN_DEFINES, c"cut")?;
    // SAFETY: the offsets ascend to `edges`, so there is room for every piece and split.
    unsafe {
        cut.launch(one_each(rows), [offsets, &(rows as u32), &(limit as u32), &pieces, &keys, &splits, &used])
    }?;
    let used = used.to_vec()?[0];
    let mut keys = keys.slice(0..rows + used as u32 as usize)?.to(&device)?;
    let order = gpu.sort(&mut keys, None, (STAGES + rows.div_ceil(WINDOW)) * LENGTHS)?;
    let (arranged, arrange) = (scratch(gpu, order.len())?, gpu.kernel(&PLAN, &PLAN_DEFINES, c"arrange")?);
    // SAFETY: the order is a permutation of the pieces that were cut.
    unsafe { arrange.launch(one_each(order.len()), [&pieces, &order, &(order.len() as u32), &arranged]) }?;
    Ok(Plan { pieces: arranged, splits: splits.slice(0..(used >> 32) as usize)?.to(&device)? })
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::compile_for_every_chip;

    let indices = ["int", "u32", "long long", "u64"].map(|index| defines(index).to_vec());
    compile_for_every_chip(&INDICES, &indices, &["inspect", "find_offsets", "ungroup"]);
    compile_for_every_chip(&PLAN, &[PLAN_DEFINES.to_vec()], &["cut", "arrange"]);
}
