//! A stable radix sort of 32-bit keys.

use std::mem;

use super::{Address, Define, Gpu, Grid, Program};
use crate::{Result, device::Indices};

static PROGRAM: Program = Program { name: "sort", files: &[include_str!("sort.cu")] };

/// The values of a digit, and the threads of a block.
const DIGITS: usize = 256;

/// The keys that a thread holds.
const ROUNDS: usize = 16;

const DEFINES: [Define; 2] = [Define::Int("DIGITS", DIGITS), Define::Int("ROUNDS", ROUNDS)];

impl Gpu {
    /// Sorts keys that are below `bound`, and returns their items in the new order. Without items, a key's is its index.
    pub fn sort(
        &'static self,
        keys: &mut Indices,
        mut items: Option<Indices>,
        bound: usize,
    ) -> Result<Indices> {
        let (len, tiles) = (keys.len(), keys.len().div_ceil(DIGITS * ROUNDS));
        assert!(items.as_ref().is_none_or(|items| items.len() == len));
        let scratch = |len| Indices::for_overwrite(len, &self.into());
        let (counts, totals, mut moved_keys) = (scratch(DIGITS * tiles)?, scratch(DIGITS)?, scratch(len)?);
        let kernel = |name| self.kernel(&PROGRAM, &DEFINES, name);
        let [count, accumulate, distribute] =
            [kernel(c"count_digits")?, kernel(c"accumulate_counts")?, kernel(c"distribute")?];
        let [by_tile, by_digit] = [tiles, DIGITS].map(|blocks| Grid { blocks, threads: DIGITS });
        let mut shift = 0;
        loop {
            let (from, moved, len) =
                (items.as_ref().map_or(Address::NULL, Address::of), scratch(len)?, len as u32);
            // SAFETY: there is a count for each digit and tile, and they send the keys to distinct places below `len`.
            unsafe {
                count.launch(by_tile, [keys, &len, &shift, &counts])?;
                accumulate.launch(by_digit, [&counts, &(tiles as u32), &totals])?;
                distribute
                    .launch(by_tile, [keys, &from, &len, &shift, &counts, &totals, &moved_keys, &moved])?;
            }
            mem::swap(keys, &mut moved_keys);
            shift += DIGITS.ilog2();
            if bound <= 1 << shift {
                return Ok(moved);
            }
            items = Some(moved);
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    super::compile_for_every_chip(
        &PROGRAM,
        &[DEFINES.to_vec()],
        &["count_digits", "accumulate_counts", "distribute"],
    );
}
