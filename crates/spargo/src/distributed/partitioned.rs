use std::{
    fmt,
    time::{Duration, Instant},
};

use bytemuck::Pod;

use super::{Matrix, Ranks, Solver};
use crate::{
    Batch, Bsr, Device, Layout, Options, Result, Scalar, Solution, Vector,
    device::host,
    error::require,
    matrix::{Rows, Survey, indices::invert_permutation},
    ordering,
    ranks::Route,
};

/// A distributed solve of a system that rank 0 has whole, as from a file.
///
/// Rank 0 partitions the matrix by dissection, and sends each rank its rows. It alone gives the matrices, the right-hand sides and the arrays among the
/// options, all on the host, and the other ranks give `None`. It gets the solutions and the errors in its own numbering.
pub struct Partitioned<T: Scalar> {
    solver: Solver<T>,
    matrix: Matrix<T>,
    parts: Parts,
    /// On rank 0, the options with the rows' numbers before the partition.
    options: Options,
    partition_time: Duration,
}

/// Who has which rows.
struct Parts {
    ranks: Ranks,
    /// The rows that stay together: a block, or a node of a mesh.
    group: usize,
    /// On rank 0, the groups of each rank in ascending order. The others list none.
    groups: Rows,
}

impl<T: Scalar> Partitioned<T> {
    /// Partitions a square matrix, and makes the [`Solver`] for it. There must be several ranks.
    pub fn new(ranks: &Ranks, a: Option<&Bsr<T>>, options: &Options) -> Result<Self> {
        require!(!ranks.is_alone(), "one rank needs no partition; use a System");
        ranks.together(|| {
            super::solver::check_method(options, ranks)?;
            let (start, a) = (Instant::now(), on_first_rank(ranks, a, "the matrix")?);
            let parts = Parts::new(ranks, a, options)?;
            let matrix = parts.scatter_matrix(a)?;
            let options = parts.scatter_options(options)?;
            let partition_time = start.elapsed();
            let solver = Solver::new(&matrix, &options).map_err(|error| options.with_row_names(error))?;
            Ok(Self { solver, matrix, parts, options, partition_time })
        })
    }

    /// Takes a matrix with the first one's entries or fewer. See [`Solver::refactor`].
    pub fn refactor(&mut self, a: Option<&Bsr<T>>) -> Result<()> {
        let ranks = &self.parts.ranks;
        self.solver.forget_values();
        self.matrix = ranks.together(|| self.parts.scatter_matrix(on_first_rank(ranks, a, "the matrix")?))?;
        self.solver.refactor(&self.matrix).map_err(|error| self.options.with_row_names(error))
    }

    /// See [`Solver::solve_many`]. On the other ranks, the solution has no rows.
    pub fn solve_many(&mut self, b: Option<&Batch<T>>, guess: Option<&Batch<T>>) -> Result<Solution<T>> {
        let Self { solver, parts, .. } = self;
        parts.ranks.together(|| {
            let own_b = parts.scatter_columns(
                on_first_rank(&parts.ranks, b, "the right-hand side")?,
                "the right-hand side",
            )?;
            let has_guess = parts.ranks.any(guess.is_some())?;
            let own_guess =
                has_guess.then(|| parts.scatter_columns(guess, "the starting guess")).transpose()?;
            let Solution { x, report } = solver.solve_many(&own_b, own_guess.as_ref())?;
            Ok(Solution { x: parts.collect_columns(&x)?, report })
        })
    }

    /// This rank's solver.
    pub fn solver(&self) -> &Solver<T> {
        &self.solver
    }

    /// This rank's rows, in the numbering of the partition.
    pub fn matrix(&self) -> &Matrix<T> {
        &self.matrix
    }

    /// The time that it took to partition the first matrix and to send its rows.
    pub fn partition_time(&self) -> Duration {
        self.partition_time
    }
}

fn on_first_rank<'a, V>(ranks: &Ranks, given: Option<&'a V>, name: &str) -> Result<Option<&'a V>> {
    require!(given.is_some() == (ranks.rank() == 0), "{name} must be given on rank 0, and on no other");
    Ok(given)
}

/// The rows that must stay together: whole blocks, both as they are and as the options will group them, and whole nodes.
fn group_size<T: Scalar>(a: &Bsr<T>, options: &Options) -> Result<usize> {
    let (rows, columns) = a.shape();
    require!(rows == columns, "only a square system can be solved, not one of {rows} × {columns}");
    let block_size = options.block_size.unwrap_or(a.block_size());
    crate::matrix::in_blocks(a.shape(), block_size)?;
    let from_coordinates =
        options.multigrid.near_null_space.as_ref().map(|space| space.node_size(rows)).transpose()?;
    let node_size =
        from_coordinates.flatten().map_or_else(|| Survey::of(a).map(|survey| survey.node_size), Ok)?;
    let is_common_multiple =
        |size: &usize| [a.block_size(), block_size, node_size].iter().all(|&part| size.is_multiple_of(part));
    Ok((1..).find(is_common_multiple).expect("the product is a common multiple"))
}

impl Parts {
    fn new<T: Scalar>(ranks: &Ranks, a: Option<&Bsr<T>>, options: &Options) -> Result<Self> {
        let (mut group, mut groups) = (0, Rows::singles(Vec::new())?);
        if let Some(a) = a {
            a.device().expect(&Device::cpu(), "the matrix")?;
            a.check_finite()?;
            group = group_size(a, options)?;
            groups = ordering::partition(
                a.pattern().rows(),
                group / a.block_size(),
                ranks.size(),
                &options.multigrid.progress,
            )?;
        }
        Ok(Self { ranks: ranks.clone(), group: ranks.largest(group)?, groups })
    }

    /// The rows of the whole matrix on rank 0, and 0 on the others.
    fn whole_rows(&self) -> usize {
        self.groups.columns.len() * self.group
    }

    /// The index that each had before the partition, for an array with so many elements for each group.
    fn former_indices(&self, per_group: usize) -> Result<Vec<usize>> {
        let order = &self.groups.columns;
        host::tabulate(order.len() * per_group, |k| order[k / per_group] as usize * per_group + k % per_group)
    }

    /// This rank's part of an array on rank 0, which has equally many elements for each group.
    fn scatter<P: Pod + Send + Sync>(&self, whole: &[P]) -> Result<Vec<P>> {
        let per_group = whole.len() / self.groups.columns.len().max(1);
        let former = self.former_indices(per_group)?;
        let targets = Route::from_iter(
            (0..self.groups.len()).map(|rank| (rank, self.groups.range(rank).len() * per_group)),
        );
        Ok(self.ranks.deliver(&host::tabulate(former.len(), |k| whole[former[k]])?, &targets)?.0)
    }

    fn scatter_matrix<T: Scalar>(&self, a: Option<&Bsr<T>>) -> Result<Matrix<T>> {
        let b = self.ranks.largest(a.map_or(0, Bsr::block_size))?;
        let (mut lengths, mut columns, mut values, mut targets) =
            (Vec::new(), Vec::new(), Vec::new(), Route::new());
        if let Some(a) = a {
            if a.shape() != (self.whole_rows(), self.whole_rows()) || !self.group.is_multiple_of(b) {
                return Err(crate::Error::PatternChanged { entry: None });
            }
            a.check_finite()?;
            let (rows, given, per_group) = (a.pattern().rows(), a.values().as_slice()?, self.group / b);
            let (former, positions) =
                (self.former_indices(per_group)?, invert_permutation(&self.groups.columns)?);
            let renumbered =
                |&j: &u32| positions[j as usize / per_group] * per_group as u32 + j % per_group as u32;
            lengths = host::tabulate(rows.len(), |i| rows.range(i).len())?;
            (columns, values) = (host::room(rows.columns.len())?, host::room(given.len())?);
            for rank in 0..self.groups.len() {
                let (before, own) = (columns.len(), self.groups.range(rank));
                for &i in &former[own.start * per_group..own.end * per_group] {
                    columns.extend(rows.row(i).iter().map(renumbered));
                    values.extend_from_slice(&given[rows.range(i).start * b * b..rows.range(i).end * b * b]);
                }
                targets.push((rank, columns.len() - before));
            }
        }
        let lengths = self.scatter(&lengths)?;
        let (columns, sources) = self.ranks.deliver(&columns, &targets)?;
        let values = self.ranks.transfer(&values, &targets, &sources, b * b)?;
        Matrix::new(&self.ranks, b, &Rows::offsets(lengths.len(), |i| lengths[i])?, &columns, &values.into())
    }

    /// The options with this rank's rows of their arrays, and with rank 0's choices where those depend on its files.
    fn scatter_options(&self, options: &Options) -> Result<Options> {
        let (mut own, is_first) = (options.clone(), self.ranks.rank() == 0);
        let tolerance = options.cholesky.symmetry_tolerance.filter(|_| is_first);
        own.cholesky.symmetry_tolerance = self.ranks.gather(tolerance.as_slice())?.first().copied();
        own.solves = self.ranks.largest(options.solves)?;

        let space = options.multigrid.near_null_space.as_ref().filter(|_| is_first);
        own.multigrid.near_null_space =
            crate::amg::NearNullSpace::scattered(space, &self.ranks, |whole| self.scatter(whole))?;
        let weights = options.pressure.weights.as_deref().filter(|_| is_first);
        let (given, n) = (weights.map_or(self.whole_rows(), <[f64]>::len), self.whole_rows());
        require!(given == n, "the array of weights has {given} entries, but needs {n}");
        own.pressure.weights = match self.ranks.any(weights.is_some())? {
            true => Some(self.scatter(weights.unwrap_or_default())?.into()),
            false => None,
        };
        if is_first {
            own.row_names =
                Some(self.former_indices(self.group)?.into_iter().map(|row| row as u32).collect());
        }
        Ok(own)
    }

    /// This rank's rows of each column. Messages call the whole by its `name`.
    fn scatter_columns<T: Scalar>(
        &self,
        whole: Option<&Batch<T>>,
        name: &'static str,
    ) -> Result<Batch<'static, T>> {
        let (rows, width) =
            (self.whole_rows(), self.ranks.largest(whole.map_or(0, |whole| whole.shape().1))?);
        let mut by_rows = Vec::new();
        if let Some(whole) = whole {
            require!(
                (whole.count(), whole.shape().0) == (1, rows),
                "{name} must be one matrix of {rows} rows"
            );
            whole.check_finite(name)?;
            by_rows = whole.matrix(0)?.to_layout(Layout::RowMajor)?.into_values().into_vec()?;
        }
        let own_groups = self.scatter(&self.groups.columns)?.len();
        Batch::new(1, (own_groups * self.group, width), Layout::RowMajor, self.scatter(&by_rows)?)
    }

    /// On rank 0, the whole of columns of which each rank has its rows.
    fn collect_columns<T: Scalar>(&self, own: &Batch<T>) -> Result<Batch<'static, T>> {
        let (rows, width) = (self.whole_rows(), own.shape().1);
        let by_rows = own.matrix(0)?.to_layout(Layout::RowMajor)?.into_values().into_vec()?;
        let (permuted, _) = self.ranks.deliver(&by_rows, &vec![(0, by_rows.len())])?;
        let mut by_columns = host::zeros(rows * width)?;
        for (position, row) in self.former_indices(self.group)?.into_iter().enumerate() {
            (0..width).for_each(|k| by_columns[k * rows + row] = permuted[position * width + k]);
        }
        Batch::new(1, (rows, width), Layout::ColumnMajor, Vector::from(by_columns))
    }
}

impl<T: Scalar> fmt::Debug for Partitioned<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Partitioned").field("solver", &self.solver).finish_non_exhaustive()
    }
}
