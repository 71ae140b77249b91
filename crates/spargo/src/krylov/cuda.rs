//! The vector operations on a GPU, one launch each.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::space::{Advance, BUNDLE, Kernels, Owned, Ratio, Slot};
use crate::{
    Device, Real, Result, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program},
};

static PROGRAM: Program = Program { name: "krylov", files: &[include_str!("vectors.cu")] };

const THREADS: usize = 256;

/// The elements of each vector that a thread loads at once.
const ITEMS: usize = 4;

/// Enough blocks to saturate the memory, and few enough for one block to add up their sums quickly.
const BLOCKS_PER_MULTIPROCESSOR: usize = 4;

fn defines<T: Real>() -> [Define; 4] {
    [
        Define::Type("T", T::CUDA),
        Define::Int("THREADS", THREADS),
        Define::Int("ITEMS", ITEMS),
        Define::Int("BUNDLE", BUNDLE),
    ]
}

/// `Bundle` in `vectors.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Bundle {
    vectors: [Address; BUNDLE],
    count: u64,
}

impl Bundle {
    fn of<T: Real>(bundle: &[&Vector<T>]) -> Self {
        Self { vectors: std::array::from_fn(|k| address(bundle.get(k).copied())), count: bundle.len() as u64 }
    }
}

fn address<T: Real>(vector: Option<&Vector<T>>) -> Address {
    vector.map_or(Address::NULL, Address::of)
}

pub(super) struct Vectors {
    gpu: &'static Gpu,
    len: u64,
    grid: Grid,
    /// The count of blocks that have finished, and then each block's share of the sums.
    shares: Vector<'static, u64>,
}

impl Vectors {
    pub fn new(len: usize, gpu: &'static Gpu, device: &Device) -> Result<Self> {
        let blocks = len.div_ceil(THREADS * ITEMS).clamp(1, BLOCKS_PER_MULTIPROCESSOR * gpu.multiprocessors);
        Ok(Self {
            gpu,
            len: len as u64,
            grid: Grid { blocks, threads: THREADS },
            shares: Vector::zeros(1 + blocks * BUNDLE, device)?,
        })
    }

    fn kernel<T: Real>(&self, name: &CStr) -> Result<Kernel> {
        self.gpu.kernel(&PROGRAM, &defines::<T>(), name)
    }
}

// Each launch is sound because the space gives only vectors of `len` elements, and slots on its tape.
impl<T: Real> Kernels<T> for Vectors {
    fn combine(&mut self, y: &mut Vector<T>, a: f64, x: Option<&Vector<T>>, b: f64) -> Result<()> {
        let x = Address::of(x.unwrap_or(y));
        // SAFETY: see above.
        unsafe { self.kernel::<T>(c"combine")?.launch(self.grid, [&self.len, y, &a, &x, &b]) }
    }

    fn dots(
        &mut self,
        tape: &mut Owned<f64>,
        x: &Vector<T>,
        bundle: &[&Vector<T>],
        sums: Slot,
    ) -> Result<()> {
        let kernel = self.kernel::<T>(if bundle.len() <= 2 { c"two_dots" } else { c"many_dots" })?;
        // SAFETY: see above.
        unsafe { kernel.launch(self.grid, [&self.len, tape, x, &Bundle::of(bundle), &sums, &self.shares]) }
    }

    fn subtract(
        &mut self,
        tape: &Owned<f64>,
        w: &mut Owned<T>,
        bundle: &[&Vector<T>],
        weights: Slot,
    ) -> Result<()> {
        // SAFETY: see above.
        unsafe {
            self.kernel::<T>(c"subtract")?
                .launch(self.grid, [&self.len, tape, w, &Bundle::of(bundle), &weights])
        }
    }

    fn normalize(&mut self, tape: &Owned<f64>, w: &mut Owned<T>, squared: Slot) -> Result<()> {
        // SAFETY: see above.
        unsafe { self.kernel::<T>(c"normalize")?.launch(self.grid, [&self.len, tape, w, &squared]) }
    }

    fn redirect(
        &mut self,
        tape: &Owned<f64>,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        turn: Option<(Ratio, &Vector<T>)>,
    ) -> Result<()> {
        let (gamma, v) = turn.map_or((beta, Address::NULL), |(gamma, v)| (gamma, Address::of(v)));
        // SAFETY: see above.
        unsafe {
            self.kernel::<T>(c"redirect")?.launch(self.grid, [&self.len, tape, p, r, &beta, &gamma, &v])
        }
    }

    fn advance(
        &mut self,
        tape: &mut Owned<f64>,
        d: &mut Owned<T>,
        r: &mut Owned<T>,
        step: Advance<T>,
        sums: Slot,
    ) -> Result<()> {
        let (Advance { alpha, p, q, previous, band, .. }, shadow) = (&step, address(step.shadow));
        let kernel = self.kernel::<T>(c"advance")?;
        // SAFETY: see above.
        unsafe {
            kernel.launch(
                self.grid,
                [&self.len, tape, d, r, alpha, *p, *q, &shadow, previous, band, &sums, &self.shares],
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::compile_for_every_chip;

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let kernels = ["combine", "two_dots", "many_dots", "subtract", "normalize", "redirect", "advance"];
        compile_for_every_chip(&PROGRAM, &[defines::<f32>().into(), defines::<f64>().into()], &kernels);
    }
}
