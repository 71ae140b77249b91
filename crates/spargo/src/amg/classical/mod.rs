//! Classical coarsening: some unknowns become *coarse*, and each *fine* one is interpolated from a few of those.
//!
//! 1. **Strength.** With its diagonal taken as positive, row `i` has the couplings `c[i,j] = −Re A[i,j]`. Those that reach a
//!    fraction of the row's largest are strong, and `i` *depends* on them. The rest are added to the diagonal, which gives `d[i]`.
//!    A row that its diagonal dominates by far is *isolated*: the smoother solves it, so it needs no interpolation and gives none.
//! 2. **Splitting**, by PMIS (De Sterck, Yang and Heys, 2006). An unknown's priority is the number that depend on it, and a hash
//!    breaks ties. In each round, an undecided unknown becomes coarse if it outranks its undecided neighbours, and those that
//!    depend on it become fine.
//! 3. **Interpolation**, extended+i (De Sterck, Falgout, Nolting and Yang, 2008), in the form that is a matrix product
//!    (Li, Sjögreen and Yang, 2021). A fine neighbour `k` of `i` is replaced by the weighted mean of `i` and its own coarse neighbours:
//!
//!    ```text
//!    s[i,k] = c[i,k] / (c[k,i] + Σ c[k,j] over the coarse j)
//!    P[i,j] = (c[i,j] + Σₖ s[i,k] c[k,j]) / (d[i] − Σₖ s[i,k] c[k,i])
//!    ```
//! 4. **Truncation** keeps the largest few weights of each row, and scales them to the sum of all.

mod cpu;
mod cuda;

use crate::{Bsr, Result, Scalar};

/// A row is isolated if its sum exceeds this percentage of its diagonal entry.
const DOMINANT_PERCENT: usize = 90;

/// The most weights in a row of `P`.
const MOST_WEIGHTS: usize = 4;

/// A weight below this percentage of its row's largest is dropped.
const LEAST_WEIGHT_PERCENT: usize = 20;

/// `P` for a scalar matrix. It has no columns if no coupling is strong. No product on the way has more than `most_entries` entries.
pub(super) fn prolongation<T: Scalar>(
    a: &Bsr<T>,
    strength: f64,
    most_entries: usize,
) -> Result<Bsr<'static, T>> {
    match a.device().gpu() {
        Some(gpu) => cuda::prolongation(gpu, a, strength, most_entries),
        None => cpu::prolongation(a, strength),
    }
}
