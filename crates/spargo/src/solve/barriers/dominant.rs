//! The null vectors that a diagonally dominant matrix can have (Taussky, 1949).
//!
//! A connected component of such a matrix is regular if any of its rows is strictly dominant, or leans on a *fixed* unknown, whose own row
//! has only the diagonal. Otherwise the component *floats*. It then has at most one null vector, whose entries all have the same modulus.

use super::{Barrier, parts::Parts};
use crate::{
    Bsr, Result, Scalar, device::host, matrix::symmetry::entry, scalar::modulus, solve::rule::MOST_ERROR,
};

/// The connected components of a diagonally dominant matrix.
pub(super) struct Components {
    /// For each row, the first row of its component.
    firsts: Vec<u32>,
    /// For each such first row, whether the component is grounded, or else floats.
    is_grounded: Vec<bool>,
    /// The strength of the least nonzero entry, relative to its row's diagonal entry.
    weakest_link: f64,
}

impl Components {
    /// There are none if the matrix is spread over ranks, has a row that its diagonal does not dominate, or links two free unknowns one way only.
    pub fn of<T: Scalar>(a: &Bsr<T>) -> Result<Option<Self>> {
        if a.pattern().halo().is_some() {
            return Ok(None);
        }
        let (a, n) = (a.on_host()?, a.shape().0);
        let links = || a.entries().map(|all| all.filter(|&(i, j, value)| i != j && value != T::default()));
        let values = a.values().as_slice()?;
        let size_at = |i: usize, j: usize| modulus(entry(a.pattern(), values, i, j));

        // Compare each row's links with its diagonal. Assembly can leave many ε in their sum.
        let (diagonal, mut others) = (host::tabulate(n, |i| size_at(i, i))?, host::zeros::<f64>(n)?);
        links()?.for_each(|(i, _, value)| others[i] += modulus(value));
        let slack = T::EPSILON.sqrt();
        if (0..n).any(|i| others[i] > (1.0 + slack) * diagonal[i]) {
            return Ok(None);
        }
        let mut is_grounded = host::tabulate(n, |i| others[i] < (1.0 - slack) * diagonal[i])?;

        // Join the rows that are linked.
        let (mut parts, mut weakest) = (Parts::new(n)?, 1.0_f64);
        for (i, j, value) in links()? {
            weakest = weakest.min(modulus(value) / diagonal[i]);
            if others[j] == 0.0 {
                is_grounded[i] = true;
            } else if size_at(j, i) == 0.0 {
                return Ok(None);
            } else {
                parts.join(i, j);
            }
        }
        let firsts = parts.firsts().to_vec();
        for i in 0..n {
            is_grounded[firsts[i] as usize] |= is_grounded[i];
        }

        // A link that the diagonal has lost in rounding acts only there and back, and so by its square.
        let weakest_link = if weakest < T::EPSILON { weakest * weakest } else { weakest };
        Ok(Some(Self { firsts, is_grounded, weakest_link }))
    }

    /// There is one if a factor has lost more pivots than there are components that float. At worst, the weakest entry alone holds all rows.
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
