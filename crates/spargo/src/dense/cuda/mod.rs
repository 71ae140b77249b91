//! Dense matrices on a GPU: a warp for small ones, a thread block for each tile of others, and cuBLAS for large updates.

mod chain;
mod medium;
mod panels;
mod small;
pub(crate) mod tiled;

use std::{ffi::CStr, marker::PhantomData};

use bytemuck::{Pod, Zeroable};

use super::{
    Failure,
    engine::{Eliminated, Engine, Region},
    pivots::{Lifting, suspect_ratio},
    view::View,
};
use crate::{
    Device, Progress, Result, Scalar, Vector,
    device::cuda::{Address, Define, Gpu, Grid, Kernel, Program, WARP},
    matrix::symmetry,
    scalar::sealed::{Real as _, Scalar as _},
};

static ENTRIES: Program = Program {
    name: "entries",
    files: &[include_str!("view.cuh"), symmetry::HEADER, include_str!("entries.cu")],
};

const ENTRY_THREADS: usize = 256;

fn entry_defines<T: Scalar>() -> [Define; 3] {
    [Define::Type("T", T::CUDA), Define::Type("Real", T::Real::CUDA), Define::Int("THREADS", ENTRY_THREADS)]
}

/// `Status` in view.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Status {
    any: Address,
    codes: Address,
    first_row: u64,
    suspect_ratio: f64,
    lifting: Lifting,
}

const _: () = assert!(size_of::<Status>() == 56);

impl Status {
    /// The status of a part that starts at this matrix and this row.
    fn starting_at(self, matrix: usize, row: usize) -> Self {
        Self { codes: self.codes.add::<u32>(matrix), first_row: self.first_row + row as u64, ..self }
    }
}

pub(super) struct Kernels<T> {
    gpu: &'static Gpu,
    device: Device,
    scalar: PhantomData<T>,
}

impl<T: Scalar> Kernels<T> {
    pub fn of(gpu: &'static Gpu) -> Self {
        Self { gpu, device: gpu.into(), scalar: PhantomData }
    }

    /// A kernel that strides over a view's entries, and its grid.
    fn over_entries(&self, name: &CStr, view: View<T>) -> Result<(Kernel, Grid)> {
        let blocks = (view.count() * view.rows() * view.columns()).div_ceil(ENTRY_THREADS);
        let grid = Grid { blocks: blocks.min(32 * self.gpu.multiprocessors), threads: ENTRY_THREADS };
        Ok((self.gpu.kernel(&ENTRIES, &entry_defines::<T>(), name)?, grid))
    }
}

impl<T: Scalar> Engine<T> for Kernels<T> {
    unsafe fn factor(
        &self,
        a: View<T>,
        pivots: usize,
        threshold: Option<f64>,
        _: &Progress,
    ) -> Result<Eliminated> {
        // Only the tiles can lift a pivot.
        let (lifts, is_whole) = (threshold.is_some(), pivots == a.rows());
        let is_small = !lifts && is_whole && a.rows() <= small::MAX_ROWS;
        let is_medium = !lifts && is_whole && self.is_medium(a.rows());
        let is_large = !lifts && a.rows() > self.direct_rows();

        // Every call into the driver counts for a small matrix, so the codes, the count and the counters are zeroed as one.
        let counters = if is_small || is_medium { 0 } else { self.counters_for(a, pivots) };
        let (zeros, any) = (Vector::<u32>::zeros(a.count() + 1 + counters, &self.device)?, self.gpu.flag()?);
        let lifted_pivots = Address::of(&zeros).add::<u32>(a.count());
        let status = Status {
            any: any.address(),
            codes: Address::of(&zeros),
            first_row: 0,
            suspect_ratio: suspect_ratio::<T>(),
            lifting: Lifting::new(threshold, lifted_pivots),
        };
        let mut is_suspect = false;
        // SAFETY: by the contract, and there is a code for each matrix.
        unsafe {
            if is_small {
                self.factor_small(a, status)?;
            } else if is_medium {
                self.factor_medium(a, status)?;
            } else if !is_large {
                self.factor_tiled(a, pivots, lifted_pivots.add::<u32>(1), status, lifts)?;
            } else {
                // A panel's kernel sees the diagonal only after the earlier panels' updates.
                let leading = a.part(0..pivots, 0..pivots);
                let diagonals = leading.diagonals()?;
                for matrix in 0..a.count() {
                    self.factor_in_panels(
                        a.matrices(matrix..matrix + 1),
                        pivots,
                        status.starting_at(matrix, 0),
                    )?;
                }
                let mut pairs = leading.diagonals()?.into_iter().zip(diagonals);
                is_suspect = pairs.any(|(root, entry)| root * root < status.suspect_ratio * entry);
            }
        }
        let is_flagged = any.was_set()?;
        if !is_flagged && !lifts {
            return Ok(Eliminated { is_suspect, ..Default::default() });
        }
        let found = zeros.slice(0..a.count() + 1)?.to_vec()?;
        let failed = found[..a.count()].iter().enumerate().filter(|&(_, &code)| code != 0);
        let failures = failed.map(|(matrix, code)| Failure::of_pivot(matrix, !code as usize)).collect();
        Ok(Eliminated { failures, is_suspect: is_flagged, lifted_pivots: found[a.count()] as usize })
    }

    unsafe fn spoil(&self, a: View<T>, failures: &[Failure]) -> Result<()> {
        let mut have_failed = vec![0u32; a.count()];
        failures.iter().for_each(|failure| have_failed[failure.matrix] = 1);
        let (spoil, grid) = self.over_entries(c"spoil", a)?;
        // SAFETY: the caller has given us the lower triangles, and there is a flag for each matrix.
        unsafe { spoil.launch(grid, [&a.raw, &Vector::from(have_failed).to(&self.device)?]) }
    }

    unsafe fn row_norms(&self, l: View<T>, norms: &mut Vector<f64>) -> Result<()> {
        let lanes = if l.rows() > WARP { WARP } else { 1 };
        let (row_norms, grid) = self.over_entries(c"row_norms", l.part(0..l.rows(), 0..lanes))?;
        // SAFETY: the kernel reads the view, and writes a number for each row.
        unsafe { row_norms.launch(grid, [&l.raw, &(lanes as u32), norms]) }
    }

    unsafe fn solve(&self, b: View<T>, l: View<T>) -> Result<()> {
        // SAFETY: by the contract.
        unsafe {
            if l.rows() <= small::MAX_ROWS {
                self.solve_small(b, l)
            } else if b.columns() <= chain::MAX_COLUMNS {
                self.solve_chains(b, l)
            } else {
                self.solve_tiled(b, l)
            }
        }
    }

    unsafe fn copy(&self, to: View<T>, from: View<T>, region: Region) -> Result<()> {
        let (copy, grid) = self.over_entries(c"copy", to)?;
        // SAFETY: by the contract.
        unsafe { copy.launch(grid, [&to.raw, &from.raw, &u32::from(region == Region::Lower)]) }
    }

    unsafe fn first_not_finite(&self, a: View<T>, region: Region) -> Result<Option<usize>> {
        let mut first = Vector::<u64>::for_overwrite(1, &self.device)?;
        let ((search, grid), any) = (self.over_entries(c"first_not_finite", a)?, self.gpu.flag()?);
        first.fill_bytes(u8::MAX)?;
        // SAFETY: the kernel reads the view, and writes the flag and one number.
        unsafe {
            search.launch(grid, [&a.raw, &u32::from(region == Region::Lower), &any.address(), &first])
        }?;
        Ok(if any.was_set()? { Some(first.into_vec()?[0] as usize) } else { None })
    }

    unsafe fn asymmetries(&self, a: View<T>, tolerance: f64) -> Result<Vec<u64>> {
        let mut firsts = Vector::for_overwrite(a.count(), &self.device)?;
        let ((search, grid), any) = (self.over_entries(c"asymmetries", a)?, self.gpu.flag()?);
        firsts.fill_bytes(u8::MAX)?;
        // SAFETY: the kernel reads the view, and writes a number for each matrix.
        unsafe { search.launch(grid, [&a.raw, &T::Real::from_f64(tolerance), &any.address(), &firsts]) }?;
        if any.was_set()? { firsts.into_vec() } else { Ok(Vec::new()) }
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
            &ENTRIES,
            &each_type!(entry_defines()),
            &["copy", "spoil", "row_norms", "first_not_finite", "asymmetries"],
        );
        compile_for_every_chip(&chain::PROGRAM, &each_type!(chain::defines()), &["solve"]);
        let sizes = [4, 8, 16, 32].map(|n| each_type!(small::defines(n)));
        compile_for_every_chip(&small::PROGRAM, sizes.as_flattened(), &["factor", "solve"]);
        for chip in CHIPS.into_iter().filter(|&chip| tiled::has_tensor_cores(chip)) {
            let variants = [medium::defines::<f64>(chip, 33), medium::defines::<f32>(chip, 96)];
            compile_for(chip, &medium::PROGRAM, &variants.map(Vec::from), &["factor"]);
        }
        for chip in CHIPS {
            let variants = [false, true].map(|is_batch| each_type!(tiled::defines(chip, is_batch, false)));
            compile_for(chip, &tiled::PROGRAM, variants.as_flattened(), &["factor", "solve"]);
            compile_for(
                chip,
                &tiled::PROGRAM,
                &each_type!(tiled::defines(chip, false, true))[1..3],
                &["factor"],
            );
        }
    }
}
