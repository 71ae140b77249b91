//! Telling a domain that floats from a region behind a barrier.
//!
//! Either gives a diffusion matrix an eigenvalue within rounding of zero. The level of a floating domain is free, so any may be returned.
//! The level behind a barrier is fixed by the little that flows through, and any other is wrong.
//!
//! The entries show the difference if the diagonal dominates (Taussky, 1949). A connected component of such a Hermitian matrix is regular if
//! any of its rows is strictly dominant. Otherwise it has at most one null vector, whose entries all have the same modulus.

use super::rule::MOST_ERROR;
use crate::{Bsr, Result, Scalar, device::host, scalar::modulus};

/// An eigenvalue that is lost in rounding, but is not zero.
#[derive(Clone, Copy)]
pub(super) struct Barrier {
    /// About the least that it can be, relative to the largest: as if the weakest entry alone held all rows.
    pub least_eigenvalue: f64,
}

/// The connected components of a diagonally dominant matrix.
pub(super) struct Components {
    /// For each row, the first row of its component.
    firsts: Vec<u32>,
    /// For each such first row, whether the component has a strictly dominant row.
    is_grounded: Vec<bool>,
    /// The strength of the least nonzero entry, relative to its row's diagonal entry.
    weakest_link: f64,
}

impl Components {
    /// There are none if the matrix is spread over ranks, is not Hermitian, or has a row that its diagonal does not dominate.
    pub fn of<T: Scalar>(a: &Bsr<T>) -> Result<Option<Self>> {
        if a.pattern().halo().is_some() || !a.is_hermitian()? {
            return Ok(None);
        }
        let (a, n) = (a.on_host()?, a.shape().0);
        let (mut diagonal, mut others) = (host::zeros::<f64>(n)?, host::zeros::<f64>(n)?);
        let mut weakest = host::tabulate(n, |_| f64::INFINITY)?;
        let mut firsts = host::tabulate(n, |i| i as u32)?;
        for (i, j, value) in a.entries()? {
            if i == j {
                diagonal[i] = modulus(value);
            } else if value != T::default() {
                others[i] += modulus(value);
                weakest[i] = weakest[i].min(modulus(value));
                join(&mut firsts, i, j);
            }
        }

        // Assembly can leave many ε in the sum of a row.
        let slack = T::EPSILON.sqrt();
        let mut is_grounded = host::tabulate(n, |_| false)?;
        for i in 0..n {
            if others[i] > (1.0 + slack) * diagonal[i] {
                return Ok(None);
            }
            // Each row points to an earlier one, whose own link is final by now.
            firsts[i] = firsts[firsts[i] as usize];
            is_grounded[firsts[i] as usize] |= others[i] < (1.0 - slack) * diagonal[i];
        }
        let link = (0..n).map(|i| weakest[i] / diagonal[i]).fold(1.0, f64::min);
        // A link that the diagonal has lost in rounding acts only there and back, and so by its square.
        let weakest_link = if link < T::EPSILON { link * link } else { link };
        Ok(Some(Self { firsts, is_grounded, weakest_link }))
    }

    /// There is one if a factor has lost more pivots than there are components that float.
    pub fn barrier(&self, lost_pivots: usize) -> Option<Barrier> {
        let n = self.firsts.len();
        let floating = (0..n).filter(|&i| self.firsts[i] as usize == i && !self.is_grounded[i]).count();
        (lost_pivots > floating).then(|| Barrier { least_eigenvalue: self.weakest_link / n as f64 })
    }

    /// Whether `v` has the moduli of a null vector, to two digits: zero in a grounded component, and constant in any other.
    pub fn allow<T: Scalar>(&self, v: &[T]) -> bool {
        let largest = v.iter().map(|&entry| modulus(entry)).fold(0.0, f64::max);
        self.firsts.iter().zip(v).all(|(&first, &entry)| {
            let level = if self.is_grounded[first as usize] { 0.0 } else { modulus(v[first as usize]) };
            (modulus(entry) - level).abs() <= MOST_ERROR * largest
        })
    }
}

/// Merges the sets of `i` and `j` in a union-find forest, in which no row links to a later one.
fn join(links: &mut [u32], i: usize, j: usize) {
    let [of_i, of_j] = [i, j].map(|mut row| {
        while links[row] as usize != row {
            links[row] = links[links[row] as usize];
            row = links[row] as usize;
        }
        row
    });
    links[of_i.max(of_j)] = of_i.min(of_j) as u32;
}
