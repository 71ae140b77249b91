//! The kernels of LDLᵀ on a GPU.

use std::{ffi::CStr, sync::Arc};

use bytemuck::{Pod, Zeroable};

use super::{
    Symmetry,
    engine::{Engine, Findings, Limits, Pivots, Scaled},
    scaling::{Sweep, largest_scale, weak_below},
    whole::Spreading,
};
use crate::{
    Bsr, Device, Layout, Pattern, Result, Scalar, Vector,
    dense::{View, tiled},
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program},
    matrix::symmetry::{self, Matrix},
    multifrontal::{
        Inversion, Inverted, Shape, Substitutions, Symbolic,
        cuda::{FRONTS, Fronts, PIVOTING, THICK_FRONTS, THIN_FRONTS, THREADS, TILE_SLABS, WAITING},
        entries::StoredTriangle,
    },
    scalar::sealed::Scalar as _,
};

const SLABS: &str = include_str!("slab.cuh");

static VALUES: Program =
    Program { name: "ldl-values", files: &[FRONTS, symmetry::HEADER, include_str!("values.cu")] };
static THIN: Program =
    Program { name: "ldl-thin", files: &[FRONTS, THIN_FRONTS, PIVOTING, SLABS, include_str!("thin.cu")] };
static THICK: Program = Program {
    name: "ldl-thick",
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

/// The lanes that share a row in a sweep: `GROUP` in values.cu.
const GROUP: usize = 8;

/// The 32-bit words of `Findings` in values.cu, and where the growth is among them.
const FINDINGS: usize = 5;
const GROWTH: usize = 3;

/// `Pivoting` in slab.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pivoting {
    limits: Limits,
    pivots: Address,
    steps: Address,
    signs: Address,
    failures: Address,
    negatives: Address,
    growth: Address,
}

const _: () = assert!(size_of::<Pivoting>() == 64);

fn defines<T: Scalar>() -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Type("Real", T::Real::CUDA), Define::Int("THREADS", THREADS)]
}

fn with_symmetry(defines: &[Define], symmetry: Symmetry) -> Vec<Define> {
    [defines, &[Define::Int("HERMITIAN", (symmetry == Symmetry::Hermitian).into())]].concat()
}

fn over_values<T: Scalar>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&VALUES, &defines::<T>(), name)
}

/// One sweep of the equilibration. The vectors have an element for each row, on the matrix's device.
pub(super) fn sweep<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    scales: &Vector<f64>,
    next: &mut Vector<f64>,
) -> Result<Sweep> {
    let (matrix, found) = (Matrix::new(a.pattern(), a.values()), Vector::<u32>::zeros(2, a.device())?);
    let grid = Grid::one_each(GROUP * a.shape().0, THREADS);
    let (limit, weak) = (largest_scale::<T>(), weak_below::<T>());
    // SAFETY: the matrix is square, so each of its rows and columns has a scale.
    unsafe { over_values::<T>(gpu, c"sweep")?.launch(grid, [&matrix, scales, &limit, &weak, next, &found]) }?;
    let found = found.to_vec()?;
    Ok(Sweep { has_changed: found[0] != 0, has_weak_diagonal: found[1] != 0 })
}

/// [`Spreading::spread`].
pub(super) fn spread<T: Scalar>(
    gpu: &'static Gpu,
    spreading: &Spreading,
    given: &Vector<T>,
    symmetry: Symmetry,
    shift: Option<&Vector<f64>>,
    whole: &mut Vector<T>,
) -> Result<()> {
    let (matrix, conjugates) =
        (Matrix::new(&spreading.whole, whole), u32::from(symmetry == Symmetry::Hermitian));
    let (sources, shift) = (Address::or_null(spreading.sources.as_ref()), Address::or_null(shift));
    let grid = Grid::one_each(whole.len(), THREADS);
    // SAFETY: each source is a position in the given pattern, whose values these are.
    unsafe {
        over_values::<T>(gpu, c"spread")?
            .launch(grid, [&matrix, &sources, &spreading.stored, &conjugates, given, &shift, whole])
    }
}

/// The largest relative error on the diagonal of `A Z`, for a matrix of scalar entries and the values of `Z` on its pattern.
pub(super) fn diagonal_error<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    inverse: &Vector<T>,
    symmetry: Symmetry,
) -> Result<f64> {
    let (matrix, largest) = (Matrix::new(a.pattern(), a.values()), Vector::<u32>::zeros(1, a.device())?);
    let (grid, conjugates) =
        (Grid::one_each(GROUP * a.shape().0, THREADS), u32::from(symmetry == Symmetry::Hermitian));
    // SAFETY: the inverse has a value for each of the matrix's.
    unsafe {
        over_values::<T>(gpu, c"diagonal_error")?.launch(grid, [&matrix, inverse, &conjugates, &largest])
    }?;
    Ok(f32::from_bits(largest.to_vec()?[0]).into())
}

struct OnGpu<T> {
    fronts: Fronts<T>,
    stored: StoredTriangle,
    pivots: Pivots<T>,
    /// For each slab, a bit for each column whose sign is negative.
    negatives: Vector<'static, u32>,
    findings: Vector<'static, u32>,
}

pub(super) fn engine<T: Scalar>(
    symbolic: &Arc<Symbolic>,
    pattern: &Pattern,
    gpu: &'static Gpu,
) -> Result<Box<dyn Engine<T>>> {
    let (fronts, device) = (Fronts::new(symbolic, Shape::Triangle, gpu)?, &Device::from(gpu));
    Ok(Box::new(OnGpu {
        stored: StoredTriangle::of(pattern, Layout::RowMajor),
        pivots: Pivots::new(pattern.shape().0, device)?,
        negatives: Vector::for_overwrite(fronts.slabs, device)?,
        findings: Vector::for_overwrite(FINDINGS, device)?,
        fronts,
    }))
}

impl<T: Scalar> Engine<T> for OnGpu<T> {
    fn factor(
        &mut self,
        a: &Bsr<T>,
        Scaled { scales, symmetry }: Scaled,
        limits: Limits,
    ) -> Result<Findings> {
        let Self { fronts, stored, pivots: Pivots { values, steps, signs, failures }, negatives, findings } =
            self;
        let (gpu, tree, numbering, n) = (fronts.gpu, fronts.tree, fronts.numbering, values.len());

        // 1. Put the scaled matrix into the panels.
        fronts.panels_mut()?.fill_bytes(0)?;
        failures.fill_bytes(0)?;
        findings.fill_bytes(0)?;
        let (matrix, conjugates) =
            (Matrix::new(a.pattern(), a.values()), u32::from(symmetry == Symmetry::Hermitian));
        let grid = Grid::one_each(a.nnz(), THREADS);
        // SAFETY: each entry of the planned pattern has a position in the panels.
        unsafe {
            over_values::<T>(gpu, c"scatter")?
                .launch(grid, [&tree, &numbering, &matrix, stored, &conjugates, scales])
        }?;

        // 2. Eliminate.
        let pivoting = Pivoting {
            limits,
            pivots: Address::of(values),
            steps: Address::of(steps),
            signs: Address::of(signs),
            failures: Address::of(failures),
            negatives: Address::of(negatives),
            growth: Address::of(findings).add::<u32>(GROWTH),
        };
        let thin = || gpu.kernel(&THIN, &with_symmetry(&defines::<T>(), symmetry), c"eliminate");
        let thick = gpu.kernel(
            &THICK,
            &with_symmetry(&tiled::defines::<T>(gpu.acts_as_chip, true, false), symmetry),
            c"eliminate",
        )?;
        let thick = thick.with_shared_bytes(tiled::shared_bytes::<T>(gpu.acts_as_chip))?;
        // SAFETY: the panels hold the matrix, and both kernels end with a `Pivoting`, whose arrays have the lengths that they need.
        unsafe { fronts.eliminate(thin, thick, &pivoting) }?;

        // 3. Sum up the pivots.
        let grid = Grid { blocks: n.div_ceil(THREADS).min(4 * gpu.multiprocessors), threads: THREADS };
        // SAFETY: the arrays have an element for each column.
        unsafe {
            over_values::<T>(gpu, c"inspect")?.launch(grid, [&(n as u32), values, signs, failures, findings])
        }?;
        let mut found = [0; FINDINGS];
        Vector::from(&mut found[..]).copy_from(findings)?;
        let [failures, negative, is_not_finite, growth, least_pivot] = found;
        let least_pivot = if n == 0 { f32::INFINITY } else { f32::from_bits(!least_pivot) };
        Ok(Findings {
            failures: failures as usize,
            negative: negative as usize,
            least_pivot: if is_not_finite == 0 { least_pivot.into() } else { f64::NAN },
            growth: f32::from_bits(growth).into(),
        })
    }

    unsafe fn solve(&mut self, b: View<T>, scaled: Scaled, substitutions: Substitutions) -> Result<()> {
        // SAFETY: an engine's `solve` asks the same of `b`, and the scales and signs are on its device.
        unsafe { self.fronts.solve(b, scaled.form(&self.pivots.signs), substitutions) }
    }

    fn invert(
        &mut self,
        scaled: Scaled,
        signs: &Vector<f64>,
        pattern: Option<&Pattern>,
    ) -> Result<Inverted<T>> {
        self.fronts.invert(Inversion { form: scaled.form(signs), seed: None, pattern, is_transposed: false })
    }

    fn pivots(&self) -> &Pivots<T> {
        &self.pivots
    }

    fn panels(&self) -> Result<Vector<'_, T>> {
        self.fronts.panels(0)
    }

    fn parts_mut(&mut self) -> Result<(Vector<'_, T>, Vector<'_, f64>)> {
        Ok((self.fronts.panels_mut()?, self.pivots.signs.view_mut()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{CHIPS, compile_for, compile_for_every_chip, each_type};

    /// Each type as Hermitian, and the complex ones as symmetric too.
    fn variants(types: [Vec<Define>; 4]) -> Vec<Vec<Define>> {
        let hermitian = types.iter().map(|defines| with_symmetry(defines, Symmetry::Hermitian));
        hermitian
            .chain(types[2..].iter().map(|defines| with_symmetry(defines, Symmetry::Symmetric)))
            .collect()
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        compile_for_every_chip(
            &VALUES,
            &each_type!(defines()),
            &["sweep", "spread", "scatter", "inspect", "diagonal_error"],
        );
        compile_for_every_chip(&THIN, &variants(each_type!(defines())), &["eliminate"]);
        for chip in CHIPS {
            compile_for(
                chip,
                &THICK,
                &variants(each_type!(tiled::defines(chip, true, false))),
                &["eliminate"],
            );
        }
    }
}
