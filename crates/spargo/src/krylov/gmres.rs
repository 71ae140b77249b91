//! GMRES (Saad and Schultz, 1986), preconditioned from the right, and its flexible form (Saad, 1993).
//!
//! The device builds the Arnoldi basis by classical Gram–Schmidt, done twice, which needs no number on
//! the host. The host rotates the Hessenberg columns as it sees them, and ignores any past the end.

use super::{
    cycle::{Cycle, Iterate},
    monitor::End,
    space::{Owned, Slot},
};
use crate::{Complex64, Result, Scalar, Vector, scalar::sealed::Scalar as _};

/// Where a Hessenberg column is on the tape.
struct Column {
    /// The projections of the two passes, which add up.
    passes: [Slot; 2],
    squared_norm: Slot,
}

/// `min ‖β e₁ − H y‖`, kept triangular by Givens rotations.
struct LeastSquares {
    columns: Vec<Vec<Complex64>>,
    /// Each is the unitary `[c̄ s; −s c]`. Its `s` is real, since the entries below `H`'s diagonal are norms.
    rotations: Vec<(Complex64, f64)>,
    rhs: Vec<Complex64>,
}

impl LeastSquares {
    /// Appends a column of `H` and returns the new residual, or NaN if the column adds nothing or is not finite.
    fn push(&mut self, mut column: Vec<Complex64>, below: f64) -> f64 {
        let j = self.columns.len();
        for (i, &(cos, sin)) in self.rotations.iter().enumerate() {
            let (upper, lower) = (column[i], column[i + 1]);
            column[i] = cos.conj() * upper + sin * lower;
            column[i + 1] = cos * lower - sin * upper;
        }
        let radius = column[j].norm().hypot(below);
        if !radius.is_normal() {
            return f64::NAN;
        }
        let (cos, sin) = (column[j] / radius, below / radius);
        column[j] = radius.into();
        self.columns.push(column);
        self.rotations.push((cos, sin));
        self.rhs.push(-sin * self.rhs[j]);
        self.rhs[j] *= cos.conj();
        self.rhs[j + 1].norm()
    }

    fn solve(self) -> Vec<Complex64> {
        let mut y = self.rhs;
        y.truncate(self.columns.len());
        for (j, column) in self.columns.iter().enumerate().rev() {
            let solved = y[j] / column[j].re;
            y[j] = solved;
            (0..j).for_each(|i| y[i] -= column[i] * solved);
        }
        y
    }
}

/// The residual, of length `norm`, is the first vector of the basis `V`, and `basis` holds the others.
/// The flexible form keeps `Z = M⁻¹V` in `directions`. Both grow on demand.
pub(super) fn run<T: Scalar>(
    cycle: &mut Cycle<T>,
    Iterate { d, r, .. }: Iterate<T>,
    basis: &mut Vec<Owned<T>>,
    mut directions: Option<&mut Vec<Owned<T>>>,
    norm: f64,
    restart: usize,
) -> Result<End> {
    cycle.space.scale(r, 1.0 / norm)?;
    let mut problem = LeastSquares { columns: Vec::new(), rotations: Vec::new(), rhs: vec![norm.into()] };
    let mut unread = Vec::new();
    let end = 'arnoldi: loop {
        let j = problem.columns.len() + unread.len();
        for vectors in [Some(&mut *basis), directions.as_deref_mut()].into_iter().flatten() {
            if vectors.len() == j {
                vectors.push(Vector::for_overwrite(r.len(), r.device())?);
                cycle.space.ranks.agree()?;
            }
        }

        // The next vector of the basis is A M⁻¹ v[j], orthonormalized.
        let (earlier, later) = basis.split_at_mut(j);
        let earlier: Vec<&Vector<T>> = [&*r].into_iter().chain(&*earlier).collect();
        let z = directions.as_deref_mut().map_or(&mut *d, |directions| &mut directions[j]);
        cycle.precondition(earlier[j], z)?;
        cycle.multiply(z, &mut later[0])?;
        unread.push(orthonormalize(cycle, &mut later[0], &earlier)?);

        if j + 1 == restart || cycle.monitor.is_due(unread.len()) {
            let tape = cycle.space.read()?;
            for Column { passes: [first, second], squared_norm } in unread.drain(..) {
                // The tape has (w, v), and H its conjugate.
                let entry = |i: usize| (tape[first.index() + i] + tape[second.index() + i]).widen().conj();
                let column = (0..=problem.columns.len()).map(entry).collect();
                let residual = problem.push(column, tape[squared_norm.index()].widen().re.sqrt());
                if let Some(end) = cycle.monitor.observe(residual * residual)? {
                    break 'arnoldi end;
                }
            }
            if j + 1 == restart {
                break End::Restart;
            }
        }
    };

    let y = problem.solve();
    match directions {
        // d = Z y
        Some(directions) => {
            directions.iter().zip(y).try_for_each(|(z, weight)| cycle.space.axpby(d, weight, z, 1.0))?
        }
        // d = M⁻¹ V y
        None => {
            cycle.space.scale(r, y.first().copied().unwrap_or_default())?;
            for (v, &weight) in basis.iter().zip(y.iter().skip(1)) {
                cycle.space.axpby(r, weight, v, 1.0)?;
            }
            cycle.precondition(r, d)?;
        }
    }
    Ok(end)
}

fn orthonormalize<T: Scalar>(cycle: &mut Cycle<T>, w: &mut Owned<T>, basis: &[&Vector<T>]) -> Result<Column> {
    let mut project_out = || {
        let projections = cycle.space.dots(w, basis)?;
        cycle.space.subtract(w, basis, projections).map(|()| projections)
    };
    Ok(Column { passes: [project_out()?, project_out()?], squared_norm: cycle.space.normalize(w)? })
}
