//! GMRES (Saad and Schultz, 1986), preconditioned from the right.
//!
//! The device builds the Arnoldi basis by classical Gram–Schmidt, done twice, which needs no number on
//! the host. The host rotates the Hessenberg columns as it sees them, and ignores any past the end.

use super::{
    cycle::{Cycle, Iterate},
    monitor::End,
    space::{Owned, Slot},
};
use crate::{Real, Result, Vector};

/// Where a Hessenberg column is on the tape.
struct Column {
    /// The projections of the two passes, which add up.
    passes: [Slot; 2],
    squared_norm: Slot,
}

/// `min ‖β e₁ − H y‖`, kept triangular by Givens rotations.
struct LeastSquares {
    columns: Vec<Vec<f64>>,
    rotations: Vec<(f64, f64)>,
    rhs: Vec<f64>,
}

impl LeastSquares {
    /// Appends a column of `H` and returns the new residual, or NaN if the column adds nothing or is not finite.
    fn push(&mut self, mut column: Vec<f64>, below: f64) -> f64 {
        let j = self.columns.len();
        for (i, &(cos, sin)) in self.rotations.iter().enumerate() {
            (column[i], column[i + 1]) =
                (cos * column[i] + sin * column[i + 1], cos * column[i + 1] - sin * column[i]);
        }
        let radius = column[j].hypot(below);
        if !radius.is_normal() {
            return f64::NAN;
        }
        let (cos, sin) = (column[j] / radius, below / radius);
        column[j] = radius;
        self.columns.push(column);
        self.rotations.push((cos, sin));
        self.rhs.push(-sin * self.rhs[j]);
        self.rhs[j] *= cos;
        self.rhs[j + 1].abs()
    }

    fn solve(self) -> Vec<f64> {
        let mut y = self.rhs;
        y.truncate(self.columns.len());
        for (j, column) in self.columns.iter().enumerate().rev() {
            y[j] /= column[j];
            (0..j).for_each(|i| y[i] -= column[i] * y[j]);
        }
        y
    }
}

/// The residual, of length `norm`, is the first vector of the basis. `basis` holds the others, and grows on demand.
pub(super) fn run<T: Real>(
    cycle: &mut Cycle<T>,
    Iterate { d, r, .. }: Iterate<T>,
    basis: &mut Vec<Owned<T>>,
    norm: f64,
    restart: usize,
) -> Result<End> {
    cycle.space.scale(r, 1.0 / norm)?;
    let mut problem = LeastSquares { columns: Vec::new(), rotations: Vec::new(), rhs: vec![norm] };
    let mut unread = Vec::new();
    let end = 'arnoldi: loop {
        let j = problem.columns.len() + unread.len();
        if basis.len() == j {
            basis.push(Vector::for_overwrite(r.len(), r.device())?);
        }
        let (earlier, later) = basis.split_at_mut(j);
        let earlier: Vec<&Vector<T>> = [&*r].into_iter().chain(&*earlier).collect();
        cycle.precondition(earlier[j], d)?;
        cycle.multiply(d, &mut later[0])?;
        unread.push(orthonormalize(cycle, &mut later[0], &earlier)?);

        if j + 1 == restart || cycle.monitor.is_due(unread.len()) {
            let tape = cycle.space.read()?;
            for Column { passes: [first, second], squared_norm } in unread.drain(..) {
                let column =
                    (0..=problem.columns.len()).map(|i| tape[first.index() + i] + tape[second.index() + i]);
                let residual = problem.push(column.collect(), tape[squared_norm.index()].sqrt());
                if let Some(end) = cycle.monitor.observe(residual * residual)? {
                    break 'arnoldi end;
                }
            }
            if j + 1 == restart {
                break End::Restart;
            }
        }
    };

    // d = M⁻¹ V y
    let y = problem.solve();
    cycle.space.scale(r, y.first().copied().unwrap_or_default())?;
    basis.iter().zip(y.iter().skip(1)).try_for_each(|(v, &weight)| cycle.space.combine(r, weight, v, 1.0))?;
    cycle.precondition(r, d).map(|()| end)
}

fn orthonormalize<T: Real>(cycle: &mut Cycle<T>, w: &mut Owned<T>, basis: &[&Vector<T>]) -> Result<Column> {
    let mut project_out = || {
        let projections = cycle.space.dots(w, basis)?;
        cycle.space.subtract(w, basis, projections).map(|()| projections)
    };
    Ok(Column { passes: [project_out()?, project_out()?], squared_norm: cycle.space.normalize(w)? })
}
