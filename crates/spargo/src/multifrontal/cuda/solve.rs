//! The triangular solves on a GPU, each in one launch.

use std::ffi::CStr;

use super::{FRONTS, Fronts, THREADS, Tree, WAITING};
use crate::{
    Error, Result, Scalar, Vector,
    dense::{View, tiled},
    device::cuda::{Address, Define, Grid, Program, WARP},
    multifrontal::{Form, Substitutions, Supernodes},
    scalar::{is_single, sealed::Scalar as _},
};

static SOLVE: Program = Program {
    name: "supernodal",
    files: &[
        WAITING,
        FRONTS,
        include_str!("../../device/cuda/mma.cuh"),
        include_str!("squares.cuh"),
        include_str!("solve.cu"),
    ],
};

/// Of several right-hand sides, a warp takes so many. Up to four warps share a pass over the factor.
const WARP_WIDTH: usize = 8;
const MAX_WIDTH: usize = 4 * WARP_WIDTH;

/// An exchange for more than one warp's right-hand sides may take at most the GPU's memory divided by this.
const MEMORY_PARTS: usize = 16;

fn defines<T: Scalar>(chip: u32, several: bool, form: Form) -> [Define; 9] {
    let uses_tensor_cores = several && tiled::has_tensor_cores(chip) && !T::IS_COMPLEX && !is_single::<T>();
    [
        Define::Type("T", T::CUDA),
        Define::Type("Real", T::Real::CUDA),
        Define::Int("THREADS", THREADS),
        Define::Int("CHIP", chip as usize),
        Define::Int("TENSOR_CORES", uses_tensor_cores.into()),
        Define::Int("SEVERAL", several.into()),
        Define::Int("INVERTED", form.is_inverted().into()),
        Define::Int("SIGNED", matches!(form, Form::Signed { .. }).into()),
        Define::Int("TRANSPOSED", (!form.is_hermitian()).into()),
    ]
}

/// The scalars that a solve exchanges for each right-hand side: the unknowns of both substitutions, and the fronts' rows.
pub(super) fn exchange_len(supernodes: &Supernodes) -> usize {
    2 * supernodes.order.len() + supernodes.all_rows().len()
}

impl<T: Scalar> Fronts<T> {
    /// # Safety
    /// `b` is on this GPU, has the factor's rows, and may be written. So are and have the vectors of `form`.
    pub unsafe fn solve(&mut self, b: View<T>, form: Form, substitutions: Substitutions) -> Result<()> {
        let wanted =
            if b.columns() <= 1 { 1 } else { b.columns().next_multiple_of(WARP_WIDTH).min(MAX_WIDTH) };
        let (exchange, width) = self.exchange(wanted)?;
        for first in (0..b.columns()).step_by(width) {
            let part = b.part(0..b.rows(), first..b.columns().min(first + width));
            let own_width = part.columns().next_multiple_of(WARP_WIDTH).min(width);
            // SAFETY: by the contract, and the exchange has room for this width.
            unsafe { self.pass(part, own_width, exchange, form, substitutions) }?;
        }
        Ok(())
    }

    /// Room for an exchange, and its width. That is less than `wanted` if memory is short, which changes no result.
    fn exchange(&mut self, wanted: usize) -> Result<(Address, usize)> {
        let mut width = wanted;
        loop {
            let is_narrowest = width <= WARP_WIDTH;
            match self.room(width * exchange_len(self.supernodes()), is_narrowest) {
                Ok(Some(start)) => return Ok((start, width)),
                Err(error) if is_narrowest || !matches!(error, Error::OutOfMemory { .. }) => {
                    return Err(error);
                }
                _ => width = (width / 2).next_multiple_of(WARP_WIDTH),
            }
        }
    }

    /// Room for `len` scalars, in the updates' memory or else in an array that is kept for later solves.
    /// There is none if that array would be too large and a narrower exchange is possible.
    fn room(&mut self, len: usize, is_narrowest: bool) -> Result<Option<Address>> {
        if self.panels_len() + len <= self.scalars.len() {
            return Ok(Some(self.tree.updates));
        }
        if self.wide_exchange.as_ref().is_none_or(|kept| kept.len() < len) {
            if !is_narrowest && len * size_of::<T>() > self.gpu.memory_usage()?.total / MEMORY_PARTS {
                return Ok(None);
            }
            self.wide_exchange = None;
            self.wide_exchange = Some(Vector::for_overwrite(len, &self.gpu.into())?);
        }
        Ok(self.wide_exchange.as_ref().map(Address::of))
    }

    /// Solves for at most `width` right-hand sides.
    ///
    /// # Safety
    /// As for [`solve`](Self::solve), and `exchange` has `width` times [`exchange_len`] scalars that may be written.
    unsafe fn pass(
        &self,
        b: View<T>,
        width: usize,
        exchange: Address,
        form: Form,
        substitutions: Substitutions,
    ) -> Result<()> {
        let (n, defines, stalled) =
            (b.rows(), defines::<T>(self.gpu.acts_as_chip, width > 1, form), self.gpu.stall_flag());
        let kernel = |name| self.gpu.kernel(&SOLVE, &defines, name);
        let threads = WARP * width.div_ceil(WARP_WIDTH);
        let sweep = |name: &'static CStr, slabs: usize| {
            let kernel = kernel(name)?;
            Result::Ok((kernel, Grid { blocks: slabs.min(kernel.resident_blocks(threads)?), threads }))
        };
        let [scales, signs] =
            form.scales_and_signs().map_or([Address::NULL; 2], |both| both.map(Address::of));
        let panels_of =
            |triangle: usize| self.tree.panels.add::<T>(triangle * self.supernodes().panels_len());
        let trees = form.triangles().map(|triangle| Tree { panels: panels_of(triangle), ..self.tree });

        // The forward solve turns x into y, and the backward one y into x. The fronts' rows follow y.
        let (x, y) = (exchange, exchange.add::<T>(width * n));
        let (has_forward, has_backward) =
            (substitutions != Substitutions::Backward, substitutions != Substitutions::Forward);
        let (numbers, rows_grid) = (self.numbering.numbers, Grid::one_each(n * width.min(4), THREADS));
        let (given, given_scales, awaited, awaited_len) = if has_forward {
            (x, scales, y, exchange_len(self.supernodes()) - n)
        } else {
            (y, Address::NULL, x, n)
        };
        let (awaited_len, width) = ((width * awaited_len) as u64, width as u32);
        // SAFETY: both parts are within the exchange.
        unsafe {
            kernel(c"enter")?
                .launch(rows_grid, [&b.raw, &numbers, &given_scales, &width, &given, &awaited, &awaited_len])
        }?;
        if has_forward {
            let (listed, n) = (&self.sweeps[0], n as u32);
            let ((kernel, grid), count) = (sweep(c"forward", listed.len())?, listed.len() as u32);
            // SAFETY: the plan lists each slab after those that it waits for.
            unsafe { kernel.launch_together(grid, [&trees[0], listed, &count, &n, &x, &y, &stalled]) }?;
        }
        if has_backward {
            let listed = &self.sweeps[1];
            let ((kernel, grid), count) = (sweep(c"backward", listed.len())?, listed.len() as u32);
            // SAFETY: as above.
            unsafe { kernel.launch_together(grid, [&trees[1], listed, &count, &signs, &y, &x, &stalled]) }?;
        }
        let (solved, solved_scales) = if has_backward { (x, scales) } else { (y, Address::NULL) };
        // SAFETY: `b` may be written.
        unsafe { kernel(c"leave")?.launch(rows_grid, [&b.raw, &numbers, &solved_scales, &width, &solved]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::cuda::{CHIPS, compile_for, each_type};

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_variant_compiles() {
        let none = &Vector::from(Vec::new());
        let signed = |is_hermitian| Form::Signed { scales: none, signs: none, is_hermitian };
        let paired = Form::Paired { is_adjoint: false };
        let forms = [(Form::Triangular, Form::Triangular), (signed(true), signed(false)), (paired, paired)];
        for chip in CHIPS {
            for (single, several) in forms {
                let variants =
                    [each_type!(defines(chip, false, single)), each_type!(defines(chip, true, several))];
                compile_for(
                    chip,
                    &SOLVE,
                    variants.as_flattened(),
                    &["enter", "forward", "backward", "leave"],
                );
            }
        }
    }
}
