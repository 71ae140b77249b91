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
//!
//! Across ranks, each runs these steps on its own rows and its ghosts' rows, and takes the ghosts' states from their owners in every round.
//! The hash is that of the global index. So the splitting is that of one process, and so is the interpolation up to ties.

mod cpu;
mod cuda;

use crate::{
    Bsr, Result, Scalar, Vector,
    device::Indices,
    matrix::halo::{Halo, Numbering, Reach},
};

/// A row is isolated if its sum exceeds this percentage of its diagonal entry.
const DOMINANT_PERCENT: usize = 90;

/// The most weights in a row of `P`.
const MOST_WEIGHTS: usize = 4;

/// A weight below this percentage of its row's largest is dropped.
const LEAST_WEIGHT_PERCENT: usize = 20;

/// `P` for a scalar matrix. It has no columns if no coupling is strong. No product on the way has more than `most_entries` entries.
///
/// If `a` has a halo, `P` also has a row for each ghost.
pub(super) fn prolongation<T: Scalar>(
    a: &Bsr<T>,
    strength: f64,
    most_entries: usize,
) -> Result<Bsr<'static, T>> {
    let square = a.subdomain(Reach::NeighboursOfGhosts)?;
    let (p, earlier_coarse) = match a.device().gpu() {
        Some(gpu) => cuda::prolongation(gpu, &square, strength, most_entries)?,
        None => cpu::prolongation(&square, strength)?,
    };
    let (Some(halo), Some(wide_halo)) = (a.pattern().halo(), square.pattern().halo().cloned()) else {
        return Ok(p);
    };
    drop(square);
    p.with_rows_of_ghosts(halo, coarse_numbering(&wide_halo, &earlier_coarse)?)
}

/// The columns of a rank's `P`: its own coarse unknowns, and then the coarse ones among the ghosts of `halo`.
/// For each unknown and for the end, `earlier_coarse` has the number of coarse ones before it.
fn coarse_numbering(halo: &Halo, earlier_coarse: &Vector<u32>) -> Result<Numbering> {
    let of_ghosts = earlier_coarse.slice(halo.columns.owned()..earlier_coarse.len())?.into_vec()?;
    let mut coarse = Numbering::new(halo.ranks(), of_ghosts[0] as usize)?;
    let at_owners = halo.fetch_from(earlier_coarse)?;
    for (ghost, &fine) in halo.columns.ghosts().iter().enumerate() {
        if of_ghosts[ghost + 1] > of_ghosts[ghost] {
            coarse.local_or_new(coarse.first_of(halo.columns.owner(fine)) + u64::from(at_owners[ghost]))?;
        }
    }
    Ok(coarse)
}

/// `P` for at least the own rows of a subdomain, and the `earlier_coarse` of [`coarse_numbering`].
type Coarsened<T> = (Bsr<'static, T>, Indices);
