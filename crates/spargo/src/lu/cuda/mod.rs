//! The kernels of LU on a GPU.

use std::{ffi::CStr, ops::Range};

use bytemuck::{Pod, Zeroable};

use super::{
    engine::{Engine, Findings, Limits, Pivots},
    export,
    plan::Plan,
    scaling::Scales,
};
use crate::{
    Bsr, Coo, Device, Matrix, Result, Scalar, Vector,
    dense::{Raw, View, tiled},
    device::cuda::{Address, Define, Gpu, Grid, Kernel, PENDING_BYTE, Program, WARP},
    matrix::{Storage, symmetry},
    multifrontal::{
        Form, Shape, Substitutions,
        cuda::{FRONTS, Fronts, PIVOTING, THICK_FRONTS, THIN_FRONTS, THREADS, TILE_SLABS, WAITING},
    },
    scalar::sealed::Scalar as _,
};

const SLABS: &str = include_str!("slab.cuh");

static VALUES: Program =
    Program { name: "lu-values", files: &[WAITING, FRONTS, symmetry::HEADER, include_str!("values.cu")] };
static THIN: Program =
    Program { name: "lu-thin", files: &[FRONTS, THIN_FRONTS, PIVOTING, SLABS, include_str!("thin.cu")] };
static THICK: Program = Program {
    name: "lu-thick",
    files: &[
        WAITING,
        FRONTS,
        tiled::HEADERS,
        THICK_FRONTS,
        PIVOTING,
        TILE_SLABS,
        SLABS,
        include_str!("thick.cu"),
    ],
};

/// The 32-bit words of `Findings` in slab.cuh.
const FINDINGS: usize = 3;

/// `Pivoting` in slab.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pivoting {
    limits: Limits,
    pivots: Address,
    rows: Address,
    turns: Address,
    failures: Address,
    findings: Address,
}

/// `Entries` in values.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entries {
    sparse: symmetry::Matrix,
    dense: Raw,
}

/// `Axis` in values.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Axis {
    numbers: Address,
    scales: Address,
}

const _: () = assert!(size_of::<Pivoting>() == 64 && size_of::<Entries>() == 80 && size_of::<Axis>() == 16);

impl Entries {
    fn of<T: Scalar>(a: &Matrix<T>) -> Result<Self> {
        Ok(match a.storage() {
            Storage::Sparse(a) => {
                Self { sparse: symmetry::Matrix::new(a.pattern(), a.values()), ..Self::zeroed() }
            }
            Storage::Dense(a) => Self { dense: View::of(&a)?.raw, ..Self::zeroed() },
        })
    }
}

fn defines<T: Scalar>() -> [Define; 4] {
    [
        Define::Type("T", T::CUDA),
        Define::Type("Real", T::Real::CUDA),
        Define::Type("Wide", T::Wide::CUDA),
        Define::Int("THREADS", THREADS),
    ]
}

fn over_values<T: Scalar>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&VALUES, &defines::<T>(), name)
}

/// `factors` in scaling.rs. `across` has a factor for each row of the square matrix, on its device.
pub(super) fn factors<T: Scalar>(
    gpu: &'static Gpu,
    a: &Matrix<T>,
    axis: usize,
    across: &Vector<f64>,
) -> Result<Vector<'static, f64>> {
    let n = a.shape().0;
    across.expect(n, a.device(), "the scales")?;
    let (exponents, factors) = (Vector::<u32>::zeros(n, a.device())?, Vector::for_overwrite(n, a.device())?);
    // SAFETY: each of the three arrays has an element for each row and each column.
    unsafe {
        over_values::<T>(gpu, c"find_exponents")?.launch(
            Grid::one_each(a.nnz(), THREADS),
            [&Entries::of(a)?, &(axis as u32), across, &exponents],
        )?;
        over_values::<T>(gpu, c"invert_exponents")?
            .launch(Grid::one_each(n, THREADS), [&(n as u32), &exponents, &factors])?;
    }
    Ok(factors)
}

/// `substitute` in singletons.rs. `y` has whole columns of the border's height.
pub(super) fn substitute<T: Scalar>(
    gpu: &'static Gpu,
    border: &Bsr<T>,
    rows: Range<usize>,
    is_adjoint: bool,
    y: &mut Vector<T>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let (kernel, width) = (over_values::<T>(gpu, c"substitute")?, y.len() / border.shape().0);
    let mut solved = Vector::<T>::for_overwrite(rows.len() * width, y.device())?;
    solved.fill_bytes(PENDING_BYTE)?;
    let blocks = (WARP * solved.len()).div_ceil(THREADS).min(kernel.resident_blocks(THREADS)?);
    let [first, count, is_adjoint, width] =
        [rows.start, rows.len(), is_adjoint.into(), width].map(|it| it as u32);
    let border = symmetry::Matrix::new(border.pattern(), border.values());
    // SAFETY: the border is triangular, so a row waits only for those before it.
    unsafe {
        kernel.launch_together(
            Grid { blocks, threads: THREADS },
            [&border, &first, &count, &is_adjoint, &width, y, &solved, &gpu.stall_flag()],
        )
    }
}

struct OnGpu<T> {
    fronts: Fronts<T>,
    /// [`Plan::numbers`].
    numbers: [Vector<'static, u32>; 2],
    pivots: Pivots<T>,
    findings: Vector<'static, u32>,
}

pub(super) fn engine<T: Scalar>(plan: &Plan, gpu: &'static Gpu) -> Result<Box<dyn Engine<T>>> {
    let (fronts, device) = (Fronts::new(&plan.symbolic, Shape::Square, gpu)?, &Device::from(gpu));
    let [of_rows, of_columns] = plan.numbers()?.map(|numbers| Vector::from(numbers).moved_to(device));
    Ok(Box::new(OnGpu {
        fronts,
        numbers: [of_rows?, of_columns?],
        pivots: Pivots::new(plan.len(), device)?,
        findings: Vector::for_overwrite(FINDINGS, device)?,
    }))
}

impl<T: Scalar> Engine<T> for OnGpu<T> {
    fn factor(&mut self, a: &Matrix<T>, scales: &Scales, limits: Limits) -> Result<Findings> {
        let Self { fronts, numbers, pivots: Pivots { values, rows, turns, failures }, findings } = self;
        let (gpu, tree, numbering) = (fronts.gpu, fronts.tree, fronts.numbering);

        // 1. Put the scaled matrix into the panels.
        fronts.panels_mut()?.fill_bytes(0)?;
        failures.fill_bytes(0)?;
        findings.fill_bytes(0)?;
        let axes = [0, 1]
            .map(|axis| Axis { numbers: Address::of(&numbers[axis]), scales: Address::of(&scales[axis]) });
        // SAFETY: each entry of the planned pattern has a position in the panels, unless its row or column is left out.
        unsafe {
            over_values::<T>(gpu, c"scatter")?.launch(
                Grid::one_each(a.nnz(), THREADS),
                [&tree, &numbering, &Entries::of(a)?, &axes[0], &axes[1]],
            )
        }?;

        // 2. Eliminate.
        let pivoting = Pivoting {
            limits,
            pivots: Address::of(values),
            rows: Address::of(rows),
            turns: Address::of(turns),
            failures: Address::of(failures),
            findings: Address::of(findings),
        };
        let thin = || gpu.kernel(&THIN, &defines::<T>(), c"eliminate");
        let thick = tiled::kernel::<T>(gpu, &THICK, c"eliminate", true, false)?;
        // SAFETY: the panels hold the matrix, and both kernels end with a `Pivoting`, whose arrays have the lengths that they need.
        unsafe { fronts.eliminate(thin, thick, &pivoting) }?;

        let mut found = [0; FINDINGS];
        Vector::from(&mut found[..]).copy_from(findings)?;
        let [of_lower, of_upper, least_pivot] =
            [found[0], found[1], !found[2]].map(|bits| f64::from(f32::from_bits(bits)));
        Ok(Findings {
            least_pivot: if values.is_empty() { f64::INFINITY } else { least_pivot },
            growth: (of_lower.max(1.0) * of_upper).sqrt(),
        })
    }

    fn solve(&mut self, x: &mut Vector<T>, is_adjoint: bool) -> Result<()> {
        let n = self.pivots.values.len();
        x.device().expect(self.findings.device(), "the right-hand side")?;
        x.as_mut_ptr()?;
        // SAFETY: `x` is on this GPU, and may be written.
        unsafe {
            self.fronts.solve(
                View::by_columns(x, n, x.len() / n),
                Form::Paired { is_adjoint },
                Substitutions::Both,
            )
        }
    }

    fn pivots(&self) -> &Pivots<T> {
        &self.pivots
    }

    fn panels(&self) -> Result<[Vector<'_, T>; 2]> {
        Ok([self.fronts.panels(0)?, self.fronts.panels(1)?])
    }

    fn triangle(&self, triangle: usize) -> Result<Coo<T>> {
        let panels = self.fronts.panels(triangle)?.to_vec()?;
        export::of_panels(self.fronts.supernodes(), &panels, &self.pivots, triangle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{CHIPS, compile_for, compile_for_every_chip, each_type};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let over_values = ["find_exponents", "invert_exponents", "scatter", "substitute"];
        compile_for_every_chip(&VALUES, &each_type!(defines()), &over_values);
        compile_for_every_chip(&THIN, &each_type!(defines()), &["eliminate"]);
        for chip in CHIPS {
            compile_for(chip, &THICK, &each_type!(tiled::defines(chip, true, false)), &["eliminate"]);
        }
    }
}
