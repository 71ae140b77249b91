//! A whole system, cut into the ranks' rows.

use std::ops::Range;

use spargo::{
    Bsr, Device, Options, Report, Result, Scalar, Solution,
    distributed::{Matrix, Ranks, Solver},
};

use crate::{support::upload, threads::on_ranks};

/// Where each rank's rows of blocks start, and where the last one's end.
#[derive(Clone, Debug)]
pub struct Cuts(pub Vec<usize>);

impl Cuts {
    /// Each rank gets rows in proportion to its weight.
    pub fn of<T: Scalar>(a: &Bsr<T>, weights: &[usize]) -> Self {
        let before = |rank: usize| weights[..rank].iter().sum::<usize>();
        Self(
            (0..=weights.len())
                .map(|rank| a.pattern().block_rows() * before(rank) / before(weights.len()))
                .collect(),
        )
    }

    pub fn size(&self) -> usize {
        self.0.len() - 1
    }

    /// A rank's elements of an array that has so many for each row of blocks.
    pub fn own(&self, ranks: &Ranks, per_row: usize) -> Range<usize> {
        self.0[ranks.rank()] * per_row..self.0[ranks.rank() + 1] * per_row
    }

    /// A rank's offsets, columns and values.
    pub fn arrays<T: Scalar>(&self, ranks: &Ranks, a: &Bsr<T>) -> (Vec<i64>, Vec<i64>, Vec<T>) {
        let (mut offsets, mut columns, mut values, area) =
            (vec![0], Vec::new(), Vec::new(), a.block_size().pow(2));
        let own = self.own(ranks, 1);
        for row in a.pattern().row_ranges().take(own.end).skip(own.start) {
            columns.extend(a.pattern().columns()[row.clone()].iter().map(|&j| i64::from(j)));
            values.extend_from_slice(&a.values().as_slice().unwrap()[row.start * area..row.end * area]);
            offsets.push(columns.len() as i64);
        }
        (offsets, columns, values)
    }

    pub fn matrix<T: Scalar>(&self, ranks: &Ranks, a: &Bsr<T>, device: &Device) -> Result<Matrix<T>> {
        let (offsets, columns, values) = self.arrays(ranks, a);
        Matrix::new(ranks, a.block_size(), &offsets, &columns, &upload(&values, device))
    }

    /// The report, which all ranks must agree on, and the whole solution.
    pub fn solve<T: Scalar>(
        &self,
        a: &Bsr<T>,
        b: &[T],
        options: impl Fn(&Ranks) -> Options + Sync,
        device: &Device,
    ) -> Result<(Report, Vec<T>)> {
        joined(on_ranks(self.size(), |ranks, _| {
            let mut solver = Solver::new(&self.matrix(ranks, a, device)?, &options(ranks))?;
            solved(&mut solver, &b[self.own(ranks, a.block_size())])
        }))
    }
}

pub fn solved<T: Scalar>(solver: &mut Solver<T>, b: &[T]) -> Result<(Report, Vec<T>)> {
    let Solution { x, report, .. } = solver.solve_many(&upload(b, solver.device()).into(), None)?;
    Ok((report, x.into_values().into_vec()?))
}

/// The ranks' parts in one vector, or else their error. All must have the same error, or the same report.
pub fn joined<S: PartialEq + std::fmt::Debug, T: Scalar>(
    of_ranks: Vec<Result<(S, Vec<T>)>>,
) -> Result<(S, Vec<T>)> {
    let errors = Vec::from_iter(of_ranks.iter().map(|outcome| format!("{:?}", outcome.as_ref().err())));
    assert!(errors.iter().all(|error| *error == errors[0]), "the ranks disagree: {errors:?}");
    let (mut reports, parts): (Vec<_>, Vec<_>) =
        of_ranks.into_iter().collect::<Result<Vec<_>>>()?.into_iter().unzip();
    assert!(reports.iter().all(|report| *report == reports[0]), "the ranks disagree: {reports:?}");
    Ok((reports.swap_remove(0), parts.concat()))
}
