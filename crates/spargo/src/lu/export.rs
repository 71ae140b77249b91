//! `L`, `U` and the permutations, as plain arrays on the host.

use super::{
    engine::{Engine, Pivots},
    frontal::PivotList,
    scaling::Scales,
    singletons::Singletons,
};
use crate::{
    Complex64, Coo, Csr, Error, Matrix, Result, Scalar,
    device::host,
    matrix::indices::{gather, invert_permutation},
    multifrontal::{SLAB, Supernodes},
    random,
    scalar::{quotient, scaled},
};

/// `A[rows][:, columns] = L U`, for the matrix as it was given.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parts<T> {
    /// `L`, with ones on its diagonal.
    pub lower: Csr<'static, T>,
    /// `U`.
    pub upper: Csr<'static, T>,
    /// Row `k` of the product is row `rows[k]` of the matrix.
    pub rows: Vec<u32>,
    /// Column `k` of the product is column `columns[k]` of the matrix.
    pub columns: Vec<u32>,
    /// The power of two that each of the matrix's rows was multiplied by while the pivots were chosen. `L` and `U` have that undone.
    pub row_scales: Vec<f64>,
    /// The same for each column.
    pub column_scales: Vec<f64>,
}

impl<T: Scalar> Parts<T> {
    /// The inverses of [`rows`](Self::rows) and [`columns`](Self::columns): where each row and each column of the matrix is in the product.
    pub fn positions(&self) -> Result<[Vec<u32>; 2]> {
        Ok([invert_permutation(&self.rows)?, invert_permutation(&self.columns)?])
    }

    /// Those of a matrix with no rows.
    pub(super) fn empty() -> Result<Self> {
        let (lower, upper) = (Coo::new((0, 0))?.into_csr()?, Coo::new((0, 0))?.into_csr()?);
        let (rows, columns, row_scales, column_scales) = Default::default();
        Ok(Self { lower, upper, rows, columns, row_scales, column_scales })
    }

    /// About the largest entry of `A[rows][:, columns] − L U` under a scaling of the matrix, which is on the host. A random vector shows it.
    pub(super) fn error(&self, a: &Matrix<T>, [of_rows, of_columns]: &Scales) -> Result<f64> {
        let (of_rows, of_columns, n) = (of_rows.as_slice()?, of_columns.as_slice()?, self.rows.len());
        let x = host::tabulate(n, |j| random::standardized(0, j as u64) * of_columns[j])?;
        let (mut of_upper, mut difference) = (vec![Complex64::ZERO; n], vec![Complex64::ZERO; n]);
        self.upper.entries()?.for_each(|(k, j, u)| of_upper[k] += u.widen() * x[self.columns[j] as usize]);
        self.lower
            .entries()?
            .for_each(|(i, k, l)| difference[self.rows[i] as usize] += l.widen() * of_upper[k]);
        a.to_sparse(None)?.entries()?.for_each(|(i, j, value)| difference[i] -= value.widen() * x[j]);
        let scaled = difference.iter().zip(of_rows).map(|(entry, scale)| entry.norm() * scale);
        Ok(scaled.max_by(f64::total_cmp).unwrap_or(0.0))
    }

    /// Refuses parts that do not fit their type, now that the scaling is undone.
    pub(super) fn checked(self) -> Result<Self> {
        let overflow =
            self.lower.entries()?.chain(self.upper.entries()?).find(|(_, _, value)| !value.is_finite());
        match overflow {
            Some((k, ..)) => Err(Error::FactorOverflow { row: self.rows[k] as usize, precision: T::NAME }),
            None => Ok(self),
        }
    }

    /// The whole matrix's parts, from these of its core. The singleton columns come before the core here, so that they cause no fill.
    pub(super) fn with_singletons(&self, singletons: &Singletons<T>, pivots: &[T]) -> Result<Self> {
        let (core, n) = (singletons.core.clone(), singletons.order[0].len());
        let peeled = (0..core.start as u32).chain((core.end as u32..n as u32).rev());
        // The position in the singletons' order of the row and of the column that have each turn.
        let by_turns = [&self.rows, &self.columns].map(|of_core| {
            Vec::from_iter(peeled.clone().chain(of_core.iter().map(|k| k + core.start as u32)))
        });
        let turns = [invert_permutation(&by_turns[0])?, invert_permutation(&by_turns[1])?];

        let (mut lower, mut upper, first) = (Coo::new((n, n))?, Coo::new((n, n))?, n - core.len());
        (0..first).try_for_each(|k| lower.push(k, k, T::ONE))?;
        for (i, j, value) in
            singletons.borders[0].on_host()?.entries()?.filter(|entry| entry.2 != T::default())
        {
            let (i, j) = (turns[0][i] as usize, turns[1][j] as usize);
            // Only a singleton row's pivot has entries below it, and those pivots are the first.
            if i > j { lower.push(i, j, quotient(value, pivots[j])) } else { upper.push(i, j, value) }?;
        }
        for (whole, of_core) in [(&mut lower, &self.lower), (&mut upper, &self.upper)] {
            of_core.entries()?.try_for_each(|(i, j, value)| whole.push(first + i, first + j, value))?;
        }

        let scales = |axis: usize, of_core: &[f64]| {
            let mut all = vec![1.0; n];
            singletons.order[axis][core.clone()]
                .iter()
                .zip(of_core)
                .for_each(|(&k, &scale)| all[k as usize] = scale);
            all
        };
        Ok(Self {
            lower: lower.into_csr()?,
            upper: upper.into_csr()?,
            rows: gather(&singletons.order[0], &by_turns[0])?,
            columns: gather(&singletons.order[1], &by_turns[1])?,
            row_scales: scales(0, &self.row_scales),
            column_scales: scales(1, &self.column_scales),
        })
    }
}

/// The engine has `R A C = L U`, so `A = (R⁻¹ L R) (R⁻¹ U C⁻¹)`.
pub(super) fn unscaled<T: Scalar>(
    engine: &dyn Engine<T>,
    PivotList { rows, columns, .. }: PivotList<T>,
    [row_scales, column_scales]: [Vec<f64>; 2],
) -> Result<Parts<T>> {
    let (r, c, n) = (gather(&row_scales, &rows)?, gather(&column_scales, &columns)?, rows.len());
    let (mut lower, mut upper) = (Coo::new((n, n))?, Coo::new((n, n))?);
    for (i, j, l) in engine.triangle(0)?.entries().filter(|entry| entry.2 != T::default()) {
        lower.push(i, j, scaled(l, r[j] / r[i]))?;
    }
    for (j, i, u) in engine.triangle(1)?.entries().filter(|entry| entry.2 != T::default()) {
        upper.push(i, j, T::narrow(u.widen().conj() / r[i] / c[j]))?;
    }
    Ok(Parts { lower: lower.into_csr()?, upper: upper.into_csr()?, rows, columns, row_scales, column_scales })
}

/// [`Engine::triangle`] from that triangle's panels.
pub(super) fn of_panels<T: Scalar>(
    supernodes: &Supernodes,
    panels: &[T],
    pivots: &Pivots<T>,
    triangle: usize,
) -> Result<Coo<T>> {
    // A row of triangle 0 is one of the matrix, and has the turn of the column whose pivot it holds.
    let of_columns = pivots.turns.to_vec()?;
    let of_rows = match triangle {
        0 => gather(&of_columns, &invert_permutation(&pivots.rows.to_vec()?)?)?,
        _ => of_columns.clone(),
    };
    let (mut lower, mut inverse) = (Coo::new((of_rows.len(), of_rows.len()))?, host::zeros(SLAB * SLAB)?);
    for s in 0..supernodes.len() {
        let (columns, height) = (supernodes.columns(s), supernodes.height(s));
        let entry = |i: usize, column: usize| {
            panels[supernodes.panel(s).start + (column - columns.start) * height + i]
        };
        for first in columns.clone().step_by(SLAB) {
            let slab = first..columns.end.min(first + SLAB);
            // By turns, the square on the diagonal is lower triangular, and the inverse of the factor's.
            for (j, c) in slab.clone().flat_map(|j| slab.clone().map(move |c| (j, c))) {
                inverse[(of_columns[j] as usize - first) * SLAB + of_rows[c] as usize - first] =
                    entry(j - columns.start, c);
            }
            for j in 0..slab.len() {
                let mut solved = [T::default(); SLAB];
                for i in j..slab.len() {
                    let unit = if i == j { T::ONE } else { T::default() };
                    let rest = (j..i).fold(unit, |rest, k| rest - inverse[i * SLAB + k] * solved[k]);
                    solved[i] = quotient(rest, inverse[i * SLAB + i]);
                    lower.push(first + i, first + j, solved[i])?;
                }
            }
            for j in slab.clone() {
                for i in slab.end - columns.start..height {
                    lower.push(
                        of_rows[supernodes.row_at(s, i)] as usize,
                        of_columns[j] as usize,
                        entry(i, j),
                    )?;
                }
            }
        }
    }
    Ok(lower)
}
