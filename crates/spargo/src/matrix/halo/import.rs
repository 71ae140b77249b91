//! Moving rows of a matrix between ranks. The columns travel once, with their global numbers, and after that only the values.

use std::sync::Arc;

use super::{Halo, Numbering, Plan, kernels};
use crate::{
    Bsr, Device, Pattern, Result, Scalar, Vector,
    device::{Indices, host},
    matrix::{
        Format, Rows, Sources,
        indices::{NONE, gather, group_by_key},
    },
    ranks::{Ranks, Route},
};

/// The rows that this rank gets from the others, and what it sends them in turn.
pub(super) struct Import {
    ranks: Ranks,
    /// The positions of the blocks that are sent, on the matrix's device.
    sent: Indices,
    /// These count blocks.
    targets: Route,
    sources: Route,
    /// How the blocks that arrive are added up.
    sums: Sources,
}

/// What becomes of a block in a column that the receiving rank has no number for.
#[derive(Clone, Copy)]
pub(super) enum NewColumns {
    BecomeGhosts,
    AreDropped,
}

/// Some rows, in the order of their messages.
struct Listed<'a> {
    rows: Vec<u32>,
    route: &'a Route,
}

impl Import {
    /// Each ghost of `halo` gets its owner's row of `pattern`, whose columns have this numbering. The result has a row for each ghost.
    pub fn of_ghosts(
        halo: &Halo,
        pattern: &Pattern,
        columns: &mut Numbering,
        new_columns: NewColumns,
    ) -> Result<(Self, Rows)> {
        let Plan { owners, arrivals, border, readers, departures } = halo.plan()?;
        let sent = Listed { rows: gather(border, departures)?, route: readers };
        let received = Listed { rows: arrivals.clone(), route: owners };
        Self::new(pattern, sent, received, arrivals.len(), columns, new_columns)
    }

    /// The reverse, for a pattern that has a row for each ghost after its own rows. The result has the own rows, with the sums of what came for each.
    fn to_owners(halo: &Halo, pattern: &Pattern, columns: &mut Numbering) -> Result<(Self, Rows)> {
        let (Plan { owners, arrivals, border, readers, departures }, owned) =
            (halo.plan()?, halo.columns.owned());
        let sent =
            Listed { rows: host::tabulate(arrivals.len(), |k| owned as u32 + arrivals[k])?, route: owners };
        let received = Listed { rows: gather(border, departures)?, route: readers };
        Self::new(pattern, sent, received, owned, columns, NewColumns::BecomeGhosts)
    }

    /// The result has `len` rows.
    fn new(
        pattern: &Pattern,
        sent: Listed,
        received: Listed,
        len: usize,
        columns: &mut Numbering,
        new_columns: NewColumns,
    ) -> Result<(Self, Rows)> {
        // Find the blocks to send.
        let (ranks, [offsets, local_columns]) = (columns.ranks.clone(), pattern.arrays());
        let starts = kernels::picked(&offsets, &sent.rows)?;
        let ends = kernels::picked(&offsets.slice(1..offsets.len())?, &sent.rows)?;
        let lengths = host::tabulate(starts.len(), |k| ends[k] - starts[k])?;
        let mut positions = host::room(lengths.iter().map(|&length| length as usize).sum())?;
        positions.extend(starts.iter().zip(&ends).flat_map(|(&start, &end)| start..end));
        let outgoing = kernels::picked(&local_columns, &positions)?;
        let outgoing = host::tabulate(outgoing.len(), |k| columns.global(outgoing[k] as usize))?;

        // Send the rows' lengths, and then their columns.
        let received_lengths = ranks.transfer(&lengths, sent.route, received.route, 1)?;
        let (targets, sources) =
            (in_blocks(sent.route, &lengths), in_blocks(received.route, &received_lengths));
        let incoming = ranks.transfer(&outgoing, &targets, &sources, 1)?;

        // Give the columns their local numbers.
        let mut arrived = Rows::with_lengths(received.rows.len(), 0, |k| received_lengths[k] as usize)?;
        for (local, global) in arrived.columns.iter_mut().zip(incoming) {
            *local = match new_columns {
                NewColumns::BecomeGhosts => columns.local_or_new(global)?,
                NewColumns::AreDropped => columns.local(global).unwrap_or(NONE),
            };
        }

        // Several ranks may have sent a part of one row.
        let parts = group_by_key(&received.rows)?;
        let blocks = |row: usize| {
            let own_parts = if row < parts.len() { parts.row(row) } else { &[] };
            let sources = own_parts.iter().flat_map(|&part| arrived.range(part as usize));
            sources
                .map(|source| (arrived.columns[source], source as u32))
                .filter(|&(column, _)| column != NONE)
        };
        let (rows, sums) = Sources::new((len, columns.len()), &Device::cpu(), blocks)?;
        let sent = Vector::from(positions).moved_to(pattern.device())?;
        Ok((Self { ranks, sent, targets, sources, sums }, rows))
    }

    /// The values of the imported rows, on the host. `a` has the pattern that this was made for.
    pub fn values<T: Scalar>(&self, a: &Bsr<T>) -> Result<Vector<'static, T>> {
        let area = a.block_size().pow(2);
        let mut outgoing = Vector::for_overwrite(self.sent.len() * area, a.device())?;
        kernels::gather(a.values(), &self.sent, area, &mut outgoing)?;
        let incoming = self.ranks.transfer(&outgoing.into_vec()?, &self.targets, &self.sources, area)?;
        self.sums.values(&incoming.into(), Format::blocks(a.block_size()))
    }
}

/// A route of rows with these lengths, as a route of their blocks.
fn in_blocks(of_rows: &Route, lengths: &[u32]) -> Route {
    let mut lengths = lengths.iter().map(|&length| length as usize);
    of_rows.iter().map(|&(rank, rows)| (rank, lengths.by_ref().take(rows).sum())).collect()
}

/// The rows that a rank has computed for its ghosts, as in a transpose or a Galerkin product, and the way to add them to their owners'.
pub(crate) struct Overhang {
    import: Import,
    /// What the other ranks add to the own rows, on the matrix's device.
    additions: Pattern,
    halo: Arc<Halo>,
}

impl Overhang {
    /// The rows of `pattern` are the own indices of `halo` and then its ghosts. Its columns have the numbering `columns`.
    pub fn new(halo: &Halo, pattern: &Pattern, mut columns: Numbering) -> Result<Self> {
        let (import, rows) = Import::to_owners(halo, pattern, &mut columns)?;
        let additions = Pattern::on_host(rows, pattern.block_size()).to(pattern.device())?;
        Ok(Self { import, additions, halo: Halo::new(columns) })
    }

    /// The own rows of a matrix with that pattern, with what the other ranks have for them.
    pub fn add_to_owners<T: Scalar>(&self, a: &Bsr<T>) -> Result<Bsr<'static, T>> {
        let additions = Bsr::new(self.additions.clone(), self.import.values(a)?.moved_to(a.device())?)?;
        Ok(additions.add_scaled_leading(T::ONE, a)?.with_halo(Some(self.halo.clone())))
    }
}
