//! Cholesky's kernels for the fronts on a GPU.

use super::{
    Analysis,
    engine::{Engine, Outcome},
    refinement::Refinement,
};
use crate::{
    Device, Pattern, Result, Scalar, Vector,
    dense::{View, pivots::Lifting, tiled},
    device::cuda::{Address, Define, Gpu, Grid, Program},
    matrix::symmetry,
    multifrontal::{
        Form, Inversion, Inverted, Shape, Substitutions, compensated_sum,
        cuda::{FRONTS, Fronts, THICK_FRONTS, THIN_FRONTS, THREADS, WAITING},
    },
    scalar::sealed::{Real as _, Scalar as _},
};

static VALUES: Program =
    Program { name: "values", files: &[FRONTS, symmetry::HEADER, include_str!("values.cu")] };
static THIN: Program = Program { name: "thin", files: &[FRONTS, THIN_FRONTS, include_str!("thin.cu")] };
static THICK: Program = Program {
    name: "thick",
    files: &[WAITING, FRONTS, tiled::HEADERS, THICK_FRONTS, include_str!("thick.cu")],
};

fn defines<T: Scalar>() -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Type("Real", T::Real::CUDA), Define::Int("THREADS", THREADS)]
}

fn thin_defines<T: Scalar>(lifts: bool) -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Int("THREADS", THREADS), Define::Int("LIFTS", lifts.into())]
}

struct OnGpu<T: Scalar> {
    analysis: Analysis,
    pattern: Pattern,
    fronts: Fronts<T>,
    /// That of the matrix.
    diagonal: Vector<'static, T::Real>,
    /// `Findings` in values.cu.
    findings: Vector<'static, u64>,
    lifted_pivots: Vector<'static, u32>,
}

pub(super) fn engine<T: Scalar>(analysis: &Analysis, gpu: &'static Gpu) -> Result<Box<dyn Engine<T>>> {
    let (n, device) = (analysis.permutation().len(), &Device::from(gpu));
    Ok(Box::new(OnGpu {
        fronts: Fronts::new(analysis.symbolic(), Shape::Triangle, gpu)?,
        analysis: analysis.clone(),
        pattern: analysis.pattern().to(device)?,
        diagonal: Vector::for_overwrite(n, device)?,
        findings: Vector::for_overwrite(3, device)?,
        lifted_pivots: Vector::for_overwrite(1, device)?,
    }))
}

impl<T: Scalar> Engine<T> for OnGpu<T> {
    fn factor(&mut self, values: &Vector<T>, shift: f64, threshold: Option<f64>) -> Result<Outcome> {
        let Self { analysis, pattern, fronts, diagonal, findings, lifted_pivots } = self;
        let (gpu, tree, numbering, n) = (fronts.gpu, fronts.tree, fronts.numbering, diagonal.len());
        let kernel = |name| gpu.kernel(&VALUES, &defines::<T>(), name);

        // 1. Put the matrix into the panels.
        fronts.panels_mut()?.fill_bytes(0)?;
        findings.fill_bytes(0xff)?;
        let (a, stored) = (symmetry::Matrix::new(pattern, values), analysis.stored_triangle());
        let [shift, tolerance] = [shift, analysis.options().tolerance::<T>()].map(T::Real::from_f64);
        let grid = Grid::one_each(n.max(values.len()), THREADS);
        // SAFETY: each entry of the analyzed pattern has a position in the panels.
        unsafe {
            kernel(c"scatter")?
                .launch(grid, [&tree, &numbering, &a, &stored, &shift, &tolerance, diagonal, findings])
        }?;

        // 2. Eliminate.
        let (lifts, lifting) = (threshold.is_some(), Lifting::new(threshold, Address::of(lifted_pivots)));
        if lifts {
            lifted_pivots.fill_bytes(0)?;
        }
        let thin = || gpu.kernel(&THIN, &thin_defines::<T>(lifts), c"eliminate");
        let thick = tiled::kernel::<T>(gpu, &THICK, c"eliminate", true, lifts)?;
        // SAFETY: the panels hold the matrix, and both kernels end with a `Lifting`.
        unsafe { fronts.eliminate(thin, thick, &lifting) }?;

        // 3. Look at the pivots.
        let (grid, border) = (Grid::one_each(n, THREADS), fronts.supernodes().border_columns());
        let [n, first, end] = [n, border.start, border.end].map(|it| it as u32);
        // SAFETY: the arrays have an element for each column.
        unsafe {
            kernel(c"inspect")?.launch(grid, [&tree, &numbering, &n, &first, &end, diagonal, findings])
        }?;
        let mut found = [0; 3];
        Vector::from(&mut found[..]).copy_from(findings)?;
        let lifted_pivots = if lifts { lifted_pivots.to_vec()?[0] as usize } else { 0 };
        Ok(match found {
            [u64::MAX, u64::MAX, least] => Outcome::factored(least, lifted_pivots),
            [u64::MAX, column, _] => Outcome::Indefinite(column as usize),
            [position, ..] => Outcome::Asymmetric(position as usize),
        })
    }

    fn matrix_diagonal(&self, _: &Vector<T>, _: f64) -> Result<Vec<f64>> {
        Ok(self.diagonal.to_vec()?.into_iter().map(T::Real::to_f64).collect())
    }

    unsafe fn solve(&mut self, b: View<T>, substitutions: Substitutions) -> Result<()> {
        // SAFETY: an engine's `solve` asks the same of `b`.
        unsafe { self.fronts.solve(b, Form::Triangular, substitutions) }
    }

    fn panels(&self) -> Result<Vector<'_, T>> {
        self.fronts.panels(0)
    }

    fn panels_mut(&mut self) -> Result<Vector<'_, T>> {
        self.fronts.panels_mut()
    }

    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn invert(&mut self, seed: Option<[View<T>; 2]>, wants_entries: bool) -> Result<Inverted<T>> {
        let (pattern, is_transposed) =
            (wants_entries.then_some(&self.pattern), self.analysis.stored_triangle().is_transposed());
        self.fronts.invert(Inversion { form: Form::Triangular, seed, pattern, is_transposed })
    }

    fn log_diagonal(&self) -> Result<f64> {
        let (Fronts { gpu, tree, numbering, .. }, n) = (&self.fronts, self.diagonal.len());
        let grid = Grid::one_each(n, THREADS);
        let sums = Vector::<f64>::for_overwrite(grid.blocks, self.diagonal.device())?;
        let kernel = gpu.kernel(&VALUES, &defines::<T>(), c"sum_logarithms")?;
        // SAFETY: there is a sum for each block.
        unsafe { kernel.launch(grid, [tree, numbering, &(n as u32), &sums]) }?;
        Ok(compensated_sum(sums.to_vec()?.into_iter()))
    }
}

/// One step of refinement, in which `solve` turns the residuals `r` into corrections.
///
/// # Safety
/// The views are equally shaped and on this GPU, and `x` and `r` may be written.
pub(super) unsafe fn refine<T: Scalar>(
    gpu: &'static Gpu,
    a: &Refinement<T>,
    views: [View<T>; 3],
    solve: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let grid = Grid::one_each(views[0].rows() * views[0].columns(), THREADS);
    let [x, b, r] = views.map(|view| view.raw);
    let (kernel, shift) = (|name| gpu.kernel(&VALUES, &defines::<T>(), name), T::Real::from_f64(a.shift));
    // SAFETY: a thread takes one entry of the views, and the matrix has their rows.
    unsafe {
        kernel(c"residual")?.launch(grid, [&a.offsets, &a.entries, &a.values, &shift, &x, &b, &r])?;
        solve()?;
        kernel(c"correct")?.launch(grid, [&x, &r])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{CHIPS, compile_for, compile_for_every_chip, each_type};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        compile_for_every_chip(
            &VALUES,
            &each_type!(defines()),
            &["scatter", "inspect", "sum_logarithms", "residual", "correct"],
        );
        compile_for_every_chip(&THIN, &each_type!(thin_defines(false)), &["eliminate"]);
        compile_for_every_chip(&THIN, &each_type!(thin_defines(true))[1..3], &["eliminate"]);
        for chip in CHIPS {
            compile_for(chip, &THICK, &each_type!(tiled::defines(chip, true, false)), &["eliminate"]);
            compile_for(chip, &THICK, &each_type!(tiled::defines(chip, true, true))[1..3], &["eliminate"]);
        }
    }
}
