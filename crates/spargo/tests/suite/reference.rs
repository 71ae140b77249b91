//! Plain serial versions of the algorithms, which share no code with the library.

use std::collections::BTreeMap;

use spargo::{Bsr, Scalar, ilu::Kind};

use crate::hermitian::Number;
use crate::support::distance;

pub fn product<T: Scalar>(a: &Bsr<T>, x: &[T]) -> Vec<T> {
    let mut y = vec![T::default(); a.shape().0];
    a.entries().unwrap().for_each(|(i, j, value)| y[i] += value * x[j]);
    y
}

/// `‖b − Ax‖₂ / ‖b‖₂`.
pub fn residual(a: &Bsr<f64>, b: &[f64], x: &[f64]) -> f64 {
    distance(&product(a, x), b)
}

/// A dense matrix, by rows.
pub type Block = Vec<Vec<f64>>;

fn subtract_product(c: &mut Block, a: &Block, b: &Block) {
    for (i, j) in (0..c.len()).flat_map(|i| (0..b[0].len()).map(move |j| (i, j))) {
        c[i][j] -= (0..b.len()).map(|k| a[i][k] * b[k][j]).sum::<f64>();
    }
}

/// `A⁻¹ X`, by Gauss–Jordan elimination with row exchanges.
pub fn solve(a: &Block, x: &Block) -> Block {
    let n = a.len();
    let mut rows: Block = a.iter().zip(x).map(|(a, x)| [&a[..], x].concat()).collect();
    for p in 0..n {
        let best = (p..n).max_by(|&i, &k| rows[i][p].abs().total_cmp(&rows[k][p].abs())).unwrap();
        rows.swap(p, best);
        let pivot: Vec<_> = rows[p].iter().map(|value| value / rows[p][p]).collect();
        for row in &mut rows {
            *row = row.iter().zip(&pivot).map(|(value, pivot)| value - row[p] * pivot).collect();
        }
        rows[p] = pivot;
    }
    rows.iter().map(|row| row[n..].to_vec()).collect()
}

fn transpose(a: &Block) -> Block {
    (0..a.len()).map(|j| a.iter().map(|row| row[j]).collect()).collect()
}

/// `M⁻¹ r`, by the textbook's `M = LU`, in which `L` has the unit diagonal.
pub fn precondition(a: &Bsr<f64>, kind: Kind, r: &[f64]) -> Vec<f64> {
    let (b, n) = (a.block_size(), a.pattern().block_rows());
    let zero = || vec![vec![0.0; b]; b];
    let mut rows: Vec<BTreeMap<usize, Block>> = (0..n).map(|i| [(i, zero())].into()).collect();
    for (i, j, value) in a.entries().unwrap().filter(|&(i, j, _)| kind != Kind::Jacobi || i / b == j / b) {
        rows[i / b].entry(j / b).or_insert_with(zero)[i % b][j % b] = value;
    }
    for i in 0..n {
        let (done, rest) = rows.split_at_mut(i);
        let (columns, row): (Vec<_>, _) = (rest[0].keys().copied().collect(), &mut rest[0]);
        for (e, &k) in columns.iter().enumerate().take_while(|entry| *entry.1 < i) {
            let l = transpose(&solve(&transpose(&done[k][&k]), &transpose(&row[&k])));
            let shorter = if done[k].len() < columns.len() {
                done[k].keys().copied().collect()
            } else {
                columns[e..].to_vec()
            };
            for j in shorter.into_iter().filter(|&j| j > k && (kind == Kind::Ilu0 || j == i)) {
                if let (Some(target), Some(u)) = (row.get_mut(&j), done[k].get(&j)) {
                    subtract_product(target, &l, u);
                }
            }
            row.insert(k, l);
        }
    }
    let mut z: Vec<Block> = r.chunks(b).map(|part| part.iter().map(|&value| vec![value]).collect()).collect();
    for i in 0..n {
        let (done, rest) = z.split_at_mut(i);
        rows[i].range(..i).for_each(|(&k, l)| subtract_product(&mut rest[0], l, &done[k]));
    }
    for i in (0..n).rev() {
        let (rest, done) = z.split_at_mut(i + 1);
        rows[i].range(i + 1..).for_each(|(&j, u)| subtract_product(&mut rest[i], u, &done[j - i - 1]));
        z[i] = solve(&rows[i][&i], &z[i]);
    }
    z.concat().concat()
}

/// `‖b − Ax‖ / (‖A‖ ‖x‖ + ‖b‖)` in the maximum norm, in double precision. A NaN counts as infinite.
pub fn backward_error<T: Number>(a: &Bsr<T>, b: &[T], x: &[T]) -> f64 {
    let (mut rest, mut sums): (Vec<_>, _) = (b.iter().map(|b| b.wide()).collect(), vec![0.0; b.len()]);
    for (i, j, value) in a.entries().unwrap() {
        rest[i] -= value.wide() * x[j].wide();
        sums[i] += value.wide().norm();
    }
    let most =
        |sizes: &mut dyn Iterator<Item = f64>| sizes.map(|size| size.min(f64::INFINITY)).fold(0.0, f64::max);
    let norm = |x: &[T]| most(&mut x.iter().map(|x| x.wide().norm()));
    most(&mut rest.iter().map(|rest| rest.norm()))
        / (most(&mut sums.into_iter()) * norm(x) + norm(b)).max(f64::MIN_POSITIVE)
}
