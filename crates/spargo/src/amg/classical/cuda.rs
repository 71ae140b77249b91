//! Classical coarsening on a GPU, in the steps that mod.rs describes. The host sees only the counts that it needs to allocate.
//!
//! Each launch is sound because every array has an element for each unknown or for each entry, as its name says, and a
//! matrix's rows are written as they were counted.

use std::{ffi::CStr, mem};

use super::{Coarsened, DOMINANT_PERCENT, LEAST_WEIGHT_PERCENT, MOST_WEIGHTS};
use crate::{
    Bsr, Element, Pattern, Result, Scalar, Vector,
    amg::{
        launch::{self, Output, THREADS, until_decided, unwritten},
        setup::bounded_product,
    },
    device::{
        Indices,
        cuda::{Address, Define, Gpu, Grid, Kernel, Program},
        host,
    },
    matrix::{ROWS_HEADER, RowsArgument},
};

static PROGRAM: Program =
    Program { name: "amg-classical", files: &[ROWS_HEADER, launch::HEADER, include_str!("classical.cu")] };

fn defines<T: Scalar>() -> Vec<Define> {
    let own = [
        Define::Int("DOMINANT_PERCENT", DOMINANT_PERCENT),
        Define::Int("MOST_WEIGHTS", MOST_WEIGHTS),
        Define::Int("LEAST_WEIGHT_PERCENT", LEAST_WEIGHT_PERCENT),
    ];
    [&launch::defines::<T>(1)[..], &own].concat()
}

/// `Names` in classical.cu.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Names {
    of_ghosts: Address,
    owned: u32,
    first: u32,
}

const _: () = assert!(size_of::<Names>() == 16);

/// The kernels for a matrix of `n` unknowns.
struct Steps {
    gpu: &'static Gpu,
    defines: Vec<Define>,
    n: usize,
}

pub(super) fn prolongation<T: Scalar>(
    gpu: &'static Gpu,
    a: &Bsr<T>,
    strength: f64,
    most_entries: usize,
) -> Result<Coarsened<T>> {
    let steps = Steps { gpu, defines: defines::<T>(), n: a.shape().0 };
    let (strong, diagonals, dependents) = steps.strong_couplings(a, strength)?;
    let states = steps.split(&strong, dependents, a.pattern())?;
    let (shares, direct, numbers) = steps.factors(strong, &states, &diagonals)?;
    let product = bounded_product(&shares, direct.pattern(), most_entries)?;
    let numerators = product.multiply(&shares, &direct)?;
    drop((product, shares, direct));
    Ok((steps.truncate(&numerators, &states, &numbers, &diagonals)?, numbers))
}

impl Steps {
    fn kernel(&self, name: &CStr) -> Result<Kernel> {
        self.gpu.kernel(&PROGRAM, &self.defines, name)
    }

    /// An array with an element for each unknown, and one more for a prefix sum.
    fn array<E: Element>(&self) -> Result<Vector<'static, E>> {
        Vector::for_overwrite(self.n + 1, &self.gpu.into())
    }

    /// The strong couplings `c`, the diagonals `d`, and how many depend on each unknown.
    fn strong_couplings<T: Scalar>(
        &self,
        a: &Bsr<T>,
        strength: f64,
    ) -> Result<(Bsr<'static, f64>, Vector<'static, f64>, Indices)> {
        let (thresholds, diagonals, lengths) = (self.array::<f64>()?, self.array()?, self.array()?);
        let (rows, dependents) = (RowsArgument::of(a.pattern()), Indices::zeros(self.n, a.device())?);
        let grid = rows.grid(1, THREADS);
        // SAFETY: see the head of this file.
        unsafe {
            self.kernel(c"count_strong")?
                .launch(grid, [&rows, a.values(), &strength, &thresholds, &diagonals, &lengths])?;
            let strong = unwritten(lengths, self.n, 1)?;
            self.kernel(c"write_strong")?
                .launch(grid, [&rows, a.values(), &thresholds, &Output::of(&strong), &dependents])?;
            Ok((strong, diagonals, dependents))
        }
    }

    /// Each unknown's state, which is coarse or fine. `pattern` is that of the matrix, for its halo.
    fn split(&self, strong: &Bsr<f64>, dependents: Indices, pattern: &Pattern) -> Result<Indices> {
        let (rows, device) = (RowsArgument::of(strong.pattern()), strong.device());
        let (mut states, mut next, mut outranked) =
            (dependents, self.array()?, Indices::zeros(self.n, device)?);
        // SAFETY: see the head of this file.
        unsafe {
            self.kernel(c"exclude_isolated")?.launch(Grid::one_each(self.n, THREADS), [&rows, &states])
        }?;
        let (compete, decide, grid) =
            (self.kernel(c"compete")?, self.kernel(c"decide")?, rows.grid(1, THREADS));
        let update_ghosts = |array: &mut Indices| pattern.halo().map_or(Ok(()), |halo| halo.update(array));
        update_ghosts(&mut states)?;
        let (owned, first) =
            pattern.halo().map_or((self.n, 0), |halo| (halo.columns.owned(), halo.columns.first()));
        let of_ghosts =
            Vector::from(host::tabulate(self.n - owned, |k| pattern.global_index(owned + k) as u32)?)
                .to(device)?;
        let names = Names { of_ghosts: Address::of(&of_ghosts), owned: owned as u32, first: first as u32 };

        let mut round = 0u32;
        until_decided(device, pattern.ranks(), |has_undecided| {
            round += 1;
            // SAFETY: see the head of this file.
            unsafe { compete.launch(grid, [&rows, &names, &states, &round, &outranked]) }?;
            update_ghosts(&mut outranked)?;
            // SAFETY: see the head of this file.
            unsafe { decide.launch(grid, [&rows, &states, &round, &outranked, &next, has_undecided]) }?;
            mem::swap(&mut states, &mut next);
            update_ghosts(&mut states)
        })?;
        Ok(states)
    }

    /// The two matrices whose product has the numerators of `P`, and each coarse unknown's number. The diagonals become the denominators.
    fn factors(
        &self,
        strong: Bsr<f64>,
        states: &Indices,
        diagonals: &Vector<f64>,
    ) -> Result<(Bsr<'static, f64>, Bsr<'static, f64>, Indices)> {
        let (mut numbers, direct_sums, lengths) = (self.array()?, self.array::<f64>()?, self.array()?);
        let (rows, shares) =
            (RowsArgument::of(strong.pattern()), Vector::for_overwrite(strong.nnz(), strong.device())?);
        let grid = rows.grid(1, THREADS);
        // SAFETY: see the head of this file.
        unsafe {
            self.kernel(c"count_direct")?
                .launch(grid, [&rows, strong.values(), states, &numbers, &direct_sums, &lengths])?;
            let direct = unwritten(lengths, self.gpu.prefix_sum(&mut numbers)?.sum, 1)?;
            self.kernel(c"write_direct")?.launch(
                grid,
                [
                    &rows,
                    strong.values(),
                    states,
                    &numbers,
                    &direct_sums,
                    &Output::of(&direct),
                    &shares,
                    diagonals,
                ],
            )?;
            Ok((Bsr::new(strong.pattern().clone(), shares)?, direct, numbers))
        }
    }

    /// `P`. It overwrites the numerators.
    fn truncate<T: Scalar>(
        &self,
        numerators: &Bsr<f64>,
        states: &Indices,
        numbers: &Indices,
        denominators: &Vector<f64>,
    ) -> Result<Bsr<'static, T>> {
        let (rows, lengths) = (RowsArgument::of(numerators.pattern()), self.array()?);
        let grid = rows.grid(1, THREADS);
        // SAFETY: see the head of this file.
        unsafe {
            self.kernel(c"count_weights")?
                .launch(grid, [&rows, numerators.values(), states, denominators, &lengths])?;
            let p = unwritten(lengths, numerators.shape().1, 1)?;
            self.kernel(c"write_weights")?
                .launch(grid, [&rows, numerators.values(), states, numbers, &Output::of(&p)])?;
            Ok(p)
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};

    let kernels = [
        "count_strong",
        "write_strong",
        "compete",
        "decide",
        "write_direct",
        "count_weights",
        "write_weights",
    ];
    compile_for_every_chip(&PROGRAM, &each_type!(defines()), &kernels);
}
