//! Small matrices, with a row for each parameter or coefficient.

use std::ops::{Index, IndexMut};

#[derive(Clone)]
pub(super) struct Square {
    pub n: usize,
    /// Row after row.
    pub entries: Vec<f64>,
}

impl Index<(usize, usize)> for Square {
    type Output = f64;

    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.entries[i * self.n + j]
    }
}

impl IndexMut<(usize, usize)> for Square {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.entries[i * self.n + j]
    }
}

pub(super) fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

impl Square {
    pub fn new(n: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        Self { n, entries: (0..n * n).map(|k| entry(k / n, k % n)).collect() }
    }

    pub fn apply(&self, x: &[f64]) -> Vec<f64> {
        (0..self.n).map(|i| dot(self.row(i), x)).collect()
    }

    fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.n..][..self.n]
    }

    /// `M A Mᵀ`, for this matrix `M`.
    pub fn congruence(&self, a: &Self) -> Self {
        let products = Vec::from_iter((0..self.n).map(|j| a.apply(self.row(j))));
        Self::new(self.n, |i, j| dot(self.row(i.max(j)), &products[i.min(j)]))
    }

    /// The inverse of the submatrix of these rows and columns, with zeros around it; and the rows that it leaves out, since they depend on earlier ones.
    ///
    /// It is Gauss-Jordan elimination in place, which statisticians call the sweep operator.
    pub fn inverse_on(&self, rows: impl IntoIterator<Item = usize>) -> (Self, Vec<usize>) {
        /// A pivot that is a smaller fraction of its diagonal entry is rounding.
        const LEAST_PIVOT: f64 = 1e-13;
        let (mut a, mut is_swept, mut dependent) = (self.clone(), vec![false; self.n], Vec::new());
        for k in rows {
            let pivot = a[(k, k)];
            if pivot.is_normal() && pivot > LEAST_PIVOT * self[(k, k)].abs() {
                a = Self::new(self.n, |i, j| match (i == k, j == k) {
                    (true, true) => -1.0 / pivot,
                    (false, false) => a[(i, j)] - a[(i, k)] / pivot * a[(k, j)],
                    _ => a[(i, j)] / pivot,
                });
                is_swept[k] = true;
            } else {
                dependent.push(k);
            }
        }
        (Self::new(self.n, |i, j| if is_swept[i] && is_swept[j] { -a[(i, j)] } else { 0.0 }), dependent)
    }

    /// The `s` within `[low, high]` that minimises `gᵀs + ½ sᵀAs`, by an active-set method. Each interval must hold 0.
    pub fn minimize_within(&self, g: &[f64], bounds: &[[f64; 2]]) -> Vec<f64> {
        let (n, mut s) = (self.n, vec![0.0; self.n]);
        let mut is_free = Vec::from_iter(bounds.iter().map(|[low, high]| low < high));
        // Rounding could make the method cycle. Each step is a descent, so it may end at any.
        for _ in 0..4 * n {
            let slopes =
                |s: &[f64]| Vec::from_iter(self.apply(s).iter().zip(g).map(|(product, g)| product + g));
            // Go towards the minimum over the free unknowns, until one meets its bound.
            let ascent = self.inverse_on((0..n).filter(|&i| is_free[i])).0.apply(&slopes(&s));
            let bound = |i: usize| bounds[i][usize::from(ascent[i] < 0.0)];
            let rooms = (0..n).filter(|&i| ascent[i] != 0.0).map(|i| ((s[i] - bound(i)) / ascent[i], i));
            let met = rooms.filter(|room| room.0 < 1.0).min_by(|a, b| a.0.total_cmp(&b.0));
            for i in 0..n {
                s[i] -= met.map_or(1.0, |(length, _)| length) * ascent[i];
            }
            if let Some((_, i)) = met {
                (s[i], is_free[i]) = (bound(i), false);
                continue;
            }
            // At that minimum, free an unknown that would leave its bound.
            let slopes = slopes(&s);
            let leaves = |&i: &usize| {
                !is_free[i] && slopes[i] != 0.0 && s[i] != bounds[i][usize::from(slopes[i] < 0.0)]
            };
            match (0..n).find(leaves) {
                Some(i) => is_free[i] = true,
                None => break,
            }
        }
        s
    }
}
