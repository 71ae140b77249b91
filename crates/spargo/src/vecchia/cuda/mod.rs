//! Vecchia estimation on a GPU.

mod arguments;
mod imputation;
mod problem;
mod regress;

use std::{ffi::CStr, ops::Range};

use self::arguments::{ColumnArrays, SampleArrays, sample_types, types};
use super::{
    blocks::Blocks,
    columns::Columns,
    engine::{Engine, Numbers},
    regression::Rule,
    samples::{Anomalies, Samples},
};
use crate::{
    Dense, Layout, Progress, Real, Result, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
};

const ARRAYS: &str = include_str!("arrays.cuh");

static PASSES: Program = Program { name: "vecchia-passes", files: &[ARRAYS, include_str!("passes.cu")] };

static VECTORS: Program = Program {
    name: "vecchia-vectors",
    files: &[include_str!("vectors.cu"), include_str!("problem.cu"), include_str!("imputation.cu")],
};

const THREADS: usize = 256;

/// The lanes that take a site's moments. They read two cache lines at a time.
const SITE_LANES: usize = 16;

/// Enough threads to fill any GPU. Whitening gives each a run of columns if there would be more.
const ENOUGH_THREADS: usize = 1 << 19;

pub(super) struct Cuda(pub &'static Gpu);

fn defines(types: [Define; 2]) -> Vec<Define> {
    [types, [Define::Int("THREADS", THREADS), Define::Int("SITE_LANES", SITE_LANES)]].concat()
}

impl Cuda {
    fn pass(&self, samples: &Samples, name: &CStr) -> Result<Kernel> {
        self.0.kernel(&PASSES, &defines(sample_types(samples)), name)
    }

    fn on_vectors(&self, name: &CStr) -> Result<Kernel> {
        self.0.kernel(&VECTORS, &[Define::Int("THREADS", THREADS)], name)
    }
}

/// The matrix itself if its columns start on pairs and fill whole ones, and else such a copy.
pub(super) fn in_pairs<'a, T: Real>(gpu: &'static Gpu, x: Dense<'a, T>) -> Result<Dense<'a, T>> {
    let ((count, sites), start) = (x.shape(), x.values().as_ptr());
    let (stride, is_by_sites) = (count.next_multiple_of(2), x.layout() == Layout::ColumnMajor);
    let is_aligned = start.addr().is_multiple_of(2 * size_of::<T>()) && x.stride().is_multiple_of(2);
    if is_by_sites && is_aligned && x.values().len() >= (sites - 1) * x.stride() + stride {
        return Ok(x);
    }
    let copy = Vector::<T>::for_overwrite(sites * stride, x.device())?;
    let [sample_step, site_step] = if is_by_sites { [1, x.stride() as u64] } else { [x.stride() as u64, 1] };
    let grid = Grid { blocks: sites.div_ceil(WARP) * stride.div_ceil(WARP), threads: THREADS };
    let kernel = gpu.kernel(&PASSES, &defines(types::<T>()), c"arrange")?;
    // SAFETY: both arrays have this shape, with their own steps.
    unsafe {
        kernel.launch(
            grid,
            [x.values(), &sample_step, &site_step, &copy, &SampleArrays::shaped(count, sites, stride)],
        )
    }?;
    Dense::with_stride((count, sites), Layout::ColumnMajor, stride, copy)
}

impl Engine for Cuda {
    fn moments(
        &self,
        samples: &Samples,
        held_out: Range<usize>,
        center: bool,
    ) -> Result<[Numbers<'static>; 2]> {
        let new = || Vector::for_overwrite(samples.sites, samples.device());
        let (means, squares, arrays) =
            (new()?, new()?, SampleArrays::new(samples, Address::NULL, center, &held_out));
        let grid = Grid::one_each(samples.sites * SITE_LANES, THREADS);
        // SAFETY: the results have an entry for each site.
        unsafe { self.pass(samples, c"moments")?.launch(grid, [&arrays, &means, &squares]) }?;
        Ok([means, squares])
    }

    fn regress(
        &self,
        x: &Anomalies,
        columns: &Columns,
        rule: &Rule,
        out: [&mut Numbers; 2],
        _: &Progress,
    ) -> Result<()> {
        regress::regress(self.0, x, columns, rule, out)
    }

    fn store_blocks(&self, x: &Anomalies, lambda: f64, blocks: &mut Blocks) -> Result<()> {
        regress::store_blocks(self.0, x, lambda, blocks)
    }

    fn whiten(
        &self,
        x: &Anomalies,
        columns: &Columns,
        weights: &Numbers,
        white: Option<&mut Numbers>,
    ) -> Result<Vec<f64>> {
        let (len, count) = (columns.len(), x.held_out.len());
        let run = (len * count / ENOUGH_THREADS).clamp(1, 64);
        let width = count.div_ceil(count.div_ceil(WARP));
        let (abreast, tiles) = (THREADS / width, count.div_ceil(width));
        let stretches = len.div_ceil(abreast * run);
        let losses = Vector::for_overwrite(stretches * abreast * count, columns.device())?;
        let (samples, columns, white) = (
            SampleArrays::of(x),
            ColumnArrays::of(columns),
            white.map_or(Address::NULL, |it| Address::of(it)),
        );
        let (grid, [len, run, width]) =
            (Grid { blocks: stretches * tiles, threads: THREADS }, [len, run, width].map(|n| n as u32));
        // SAFETY: each thread has a loss, and `white` has `count` entries for each column.
        unsafe {
            self.pass(x.samples, c"whiten")?
                .launch(grid, [&samples, &columns, weights, &len, &run, &width, &white, &losses])
        }?;
        self.add_up(&losses, count)
    }

    fn add_up(&self, terms: &Numbers, width: usize) -> Result<Vec<f64>> {
        // A narrow table is taken as a wider one, to give more thread blocks work.
        let wider = (terms.len() / (4 * THREADS)).clamp(1, 1024).next_multiple_of(width);
        let totals = Vector::<f64>::for_overwrite(wider, terms.device())?;
        // SAFETY: each thread block has a total.
        unsafe {
            self.on_vectors(c"add_up")?
                .launch(Grid { blocks: wider, threads: THREADS }, [terms, &(terms.len() as u64), &totals])
        }?;
        let totals = totals.into_vec()?;
        Ok((0..width).map(|column| totals[column..].iter().step_by(width).sum()).collect())
    }

    fn draw_noise(&self, seed: u64, first: u64, noise: &mut Numbers) -> Result<()> {
        let grid = Grid::one_each(noise.len(), THREADS);
        // SAFETY: the length is the vector's.
        unsafe { self.on_vectors(c"draw_noise")?.launch(grid, [&seed, &first, &(noise.len() as u64), noise]) }
    }

    fn place(
        &self,
        anomalies: &Numbers,
        ranks: &Vector<u32>,
        means: &Numbers,
        sample: &mut Numbers,
    ) -> Result<()> {
        let grid = Grid::one_each(sample.len(), THREADS);
        // SAFETY: each vector has an entry for each site, and the ranks are a permutation.
        unsafe {
            self.on_vectors(c"place")?.launch(grid, [anomalies, ranks, means, &(sample.len() as u64), sample])
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_pass_compiles() {
    use crate::device::cuda::compile_for_every_chip;
    compile_for_every_chip(
        &PASSES,
        &[defines(types::<f32>()), defines(types::<f64>())],
        &["arrange", "moments", "whiten"],
    );
    let kernels = [
        &["add_up", "draw_noise", "place"][..],
        &["multiply", "scale_blocks", "list_entries", "evaluate"],
        &["scale_rows", "draw_misfits", "multiply_rows", "add_steps"],
    ]
    .concat();
    compile_for_every_chip(&VECTORS, &[vec![Define::Int("THREADS", THREADS)]], &kernels);
}
