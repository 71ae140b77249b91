//! The vector operations on a GPU, one launch each.

use std::ffi::CStr;

use bytemuck::{Pod, Zeroable};

use super::space::{Advance, BUNDLE, Kernels, Owned, Ratio, Recurrence, Slot, Sums, Tape};
use crate::{
    Device, Result, Scalar, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program},
    scalar::sealed::Scalar as _,
};

static PROGRAM: Program = Program { name: "krylov", files: &[include_str!("vectors.cu")] };

const THREADS: usize = 256;

/// The elements of each vector that a thread loads at once.
const ITEMS: usize = 4;

/// Enough blocks to saturate the memory, and few enough for one block to add up their sums quickly.
/// The number decides the order of each sum, so it is the same on every GPU: four for each multiprocessor of the largest H100.
const MOST_BLOCKS: usize = 528;

fn defines<T: Scalar>() -> [Define; 5] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Wide", T::Wide::CUDA),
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
    fn of<T: Scalar>(bundle: &[&Vector<T>]) -> Self {
        Self {
            vectors: std::array::from_fn(|k| Address::or_null(bundle.get(k).copied())),
            count: bundle.len() as u64,
        }
    }
}

pub(super) struct Vectors {
    gpu: &'static Gpu,
    len: u64,
    grid: Grid,
    /// The count of blocks that have finished, and then each block's partial sums, with room for complex ones.
    partial_sums: Vector<'static, u64>,
}

impl Vectors {
    pub fn new(len: usize, gpu: &'static Gpu, device: &Device) -> Result<Self> {
        let blocks = len.div_ceil(THREADS * ITEMS).clamp(1, MOST_BLOCKS);
        Ok(Self {
            gpu,
            len: len as u64,
            grid: Grid { blocks, threads: THREADS },
            partial_sums: Vector::zeros(1 + 2 * blocks * BUNDLE, device)?,
        })
    }

    fn kernel<T: Scalar>(&self, name: &CStr) -> Result<Kernel> {
        self.gpu.kernel(&PROGRAM, &defines::<T>(), name)
    }
}

// Each launch is sound because the space gives only vectors of `len` elements, and slots on its tape.
impl<T: Scalar> Kernels<T> for Vectors {
    fn axpby(&mut self, y: &mut Vector<T>, a: T::Wide, x: Option<&Vector<T>>, b: f64) -> Result<()> {
        let x = Address::of(x.unwrap_or(y));
        // SAFETY: see above.
        unsafe { self.kernel::<T>(c"axpby")?.launch(self.grid, [&self.len, y, &a, &x, &b]) }
    }

    fn dots(&mut self, x: &Vector<T>, bundle: &[&Vector<T>], sums: Sums<T>) -> Result<()> {
        let kernel = self.kernel::<T>(match (bundle.len() <= 2, sums.weights) {
            (_, Some(_)) => c"weighted_dots",
            (true, None) => c"two_dots",
            (false, None) => c"many_dots",
        })?;
        let (bundle, weights) = (Bundle::of(bundle), Address::or_null(sums.weights));
        // SAFETY: see above.
        unsafe {
            kernel.launch(
                self.grid,
                [&self.len, sums.tape, x, &bundle, &weights, &sums.first, &self.partial_sums],
            )
        }
    }

    fn subtract(
        &mut self,
        tape: &Tape<T>,
        w: &mut Owned<T>,
        bundle: &[&Vector<T>],
        projections: Slot,
    ) -> Result<()> {
        let kernel = self.kernel::<T>(c"subtract")?;
        // SAFETY: see above.
        unsafe { kernel.launch(self.grid, [&self.len, tape, w, &Bundle::of(bundle), &projections]) }
    }

    fn normalize(&mut self, tape: &Tape<T>, w: &mut Owned<T>, squared: Slot) -> Result<()> {
        // SAFETY: see above.
        unsafe { self.kernel::<T>(c"normalize")?.launch(self.grid, [&self.len, tape, w, &squared]) }
    }

    fn update_direction(
        &mut self,
        tape: &Tape<T>,
        p: &mut Owned<T>,
        r: &Vector<T>,
        beta: Ratio,
        recurrence: Recurrence<T>,
    ) -> Result<()> {
        let (gamma, v) = match recurrence {
            Recurrence::Cg => (beta, Address::NULL),
            Recurrence::BiCgStab { gamma, v } => (gamma, Address::of(v)),
        };
        let kernel = self.kernel::<T>(c"update_direction")?;
        // SAFETY: see above.
        unsafe { kernel.launch(self.grid, [&self.len, tape, p, r, &beta, &gamma, &v]) }
    }

    fn advance(&mut self, d: &mut Owned<T>, r: &mut Owned<T>, step: Advance<T>, sums: Sums<T>) -> Result<()> {
        let (Advance { alpha, p, q, previous, band, .. }, Sums { tape, first, weights }) = (&step, sums);
        let (shadow, weights) = (Address::or_null(step.shadow), Address::or_null(weights));
        let kernel = self.kernel::<T>(c"advance")?;
        // SAFETY: see above.
        unsafe {
            kernel.launch(
                self.grid,
                [
                    &self.len,
                    tape,
                    d,
                    r,
                    alpha,
                    *p,
                    *q,
                    &shadow,
                    &weights,
                    previous,
                    band,
                    &first,
                    &self.partial_sums,
                ],
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{compile_for_every_chip, each_type};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let kernels = [
            "axpby",
            "two_dots",
            "many_dots",
            "weighted_dots",
            "subtract",
            "normalize",
            "update_direction",
            "advance",
        ];
        compile_for_every_chip(&PROGRAM, &each_type!(defines()), &kernels);
    }
}
