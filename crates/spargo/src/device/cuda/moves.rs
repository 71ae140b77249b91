//! Moving elements from and to listed places.

use std::ffi::CStr;

use super::{Define, Gpu, Grid, Kernel, Program};
use crate::{Element, Result, Vector};

static PROGRAM: Program = Program { name: "moves", files: &[include_str!("moves.cu")] };

const THREADS: usize = 256;

/// The elements that a thread of a gather has under way.
const GATHERED: usize = 4;

/// The types that elements of 2, 4 and 8 bytes are moved as.
pub const ITEMS: [&str; 3] = ["unsigned short", "u32", "u64"];

pub fn item_of_size<T>() -> &'static str {
    ITEMS[size_of::<T>().ilog2() as usize - 1]
}

fn defines(item: &'static str) -> [Define; 3] {
    [Define::Type("Item", item), Define::Int("GATHERED", GATHERED), Define::Int("THREADS", THREADS)]
}

fn kernel<T>(gpu: &'static Gpu, name: &CStr) -> Result<Kernel> {
    gpu.kernel(&PROGRAM, &defines(item_of_size::<T>()), name)
}

impl Gpu {
    /// `out[k] = values[places[k]]`, for places that are in range.
    pub fn gather<T: Element>(
        &'static self,
        values: &Vector<T>,
        places: &Vector<u32>,
    ) -> Result<Vector<'static, T>> {
        let (len, out) = (places.len(), Vector::for_overwrite(places.len(), &self.into())?);
        let grid = Grid::one_each(len.div_ceil(GATHERED), THREADS);
        // SAFETY: the item has the size of `T`, and the places are in range.
        unsafe { kernel::<T>(self, c"gather")?.launch(grid, [values, places, &(len as u32), &out]) }?;
        Ok(out)
    }

    /// `out[places[k]] = values[k]`, for as many places as values, all in range.
    pub fn scatter<T: Element>(
        &'static self,
        values: &Vector<T>,
        places: &Vector<u32>,
        out: &mut Vector<T>,
    ) -> Result<()> {
        let (len, grid) = (places.len() as u32, Grid::one_each(places.len(), THREADS));
        // SAFETY: the item has the size of `T`, each value has a place, and the places are in range.
        unsafe { kernel::<T>(self, c"scatter")?.launch(grid, [values, places, &len, out]) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    super::compile_for_every_chip(
        &PROGRAM,
        &ITEMS.map(|item| defines(item).to_vec()),
        &["gather", "scatter"],
    );
}
