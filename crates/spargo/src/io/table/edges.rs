//! A table as an edge list.

use super::{Column, Role, Table, digits, unclear};
use crate::io::{
    edges::EdgeList,
    failure::{Outcome, refuse},
};

/// Unnamed weights that are all whole and at least this large may be dates, like 20200131, or seconds since 1970.
const EARLIEST_TIME: usize = 19_000_101;

/// The edges, with ids below `nodes`. The counts of nodes are left to the caller.
pub(in crate::io) fn read(mut table: Table, nodes: Option<usize>) -> Outcome<EdgeList> {
    let mut list = EdgeList { notes: table.notes.clone(), ..EdgeList::default() };
    if table.head.is_empty() {
        if !list.notes.is_empty() && table.columns.iter().all(|column| column.role != Role::Source) {
            refuse!("no edge follows the words; nodes must be whole numbers, counted from 0");
        }
        return Ok(EdgeList { notes: vec!["the file lists no edges".into()], ..list });
    }
    let columns = table.chosen.clone().map_or_else(|| edge_columns(&table), Ok)?;
    if !(2..=3).contains(&columns.len()) {
        refuse!("an edge has two whole numbers and perhaps a weight; list their columns with --columns LIST");
    } else if table.columns.len() > 2 || columns[0].index > 0 {
        let roles = columns.iter().zip(["sources", "destinations", "weights"]);
        list.notes.extend(roles.map(|(column, role)| format!("{column} has the {role}")));
    }
    table.for_each(&columns, |row, numbers| list.push(row.line, numbers, nodes))?;
    Ok(list)
}

/// Those of the source, the destination and any weight.
fn edge_columns(table: &Table) -> Outcome<Vec<Column>> {
    let may_be_times = |column| table.cells(column).all(|cell| digits(cell) >= Some(EARLIEST_TIME));
    let may_be_data = |column: &&Column| match column.role {
        Role::Label | Role::Tag => false,
        Role::Time => !may_be_times(column.index),
        role => role != Role::Unknown || !table.cells(column.index).all(str::is_empty),
    };
    let mut others = Vec::from_iter(table.columns.iter().filter(may_be_data).cloned());
    let mut take = |role| others.iter().position(|column| column.role == role).map(|at| others.remove(at));
    let (weight, ends) = (take(Role::Weight), [take(Role::Source), take(Role::Target)]);
    // The other columns fill the ends that no name gives, in their order. One id beside them is the edge's own.
    let unnamed = ends.iter().filter(|end| end.is_none()).count();
    let ids = others.iter().filter(|column| column.role == Role::Id).count();
    if unnamed != 1 && others.len() > unnamed && ids == 1 {
        others.retain(|column| column.role != Role::Id);
    }
    let mut others = others.into_iter();
    let ends = Vec::from_iter(ends.into_iter().filter_map(|end| end.or_else(|| others.next())));
    let is_end = |column: &Column| matches!(column.role, Role::Source | Role::Target);
    match (&weight, others.as_slice(), table.columns.as_slice()) {
        // An arrow runs from its tail to its head, but a knowledge graph's triple from head to tail.
        (.., [first, ..]) if first.name.eq_ignore_ascii_case("tail") => Err(unclear(first, "either end")),
        (None, [third], _) if third.role == Role::Unnamed && may_be_times(third.index) => {
            refuse!("{third} may hold times (--columns 1,2) or weights (--columns 1,2,3)")
        }
        (None, [third], _) if third.role == Role::Unnamed => Ok([ends, others.collect()].concat()),
        (_, spare @ [extra, ..], _) if weight.is_none() || unnamed > 0 || spare.iter().any(is_end) => {
            Err(unclear(extra, "a weight, an end or neither"))
        }
        _ => Ok(ends.into_iter().chain(weight).collect()),
    }
}
