//! A table as an edge list.

use super::{Column, Role, Table, digits, parse_real, unclear};
use crate::io::{
    edges::EdgeList,
    failure::{Outcome, refuse},
};

/// Unnamed weights that are all whole and at least this large may be dates, like 20200131, or seconds since 1970.
const EARLIEST_TIME: usize = 19_000_101;

/// The edges, with ids below `nodes`. The counts of nodes are left to the caller.
pub(in crate::io) fn read(mut table: Table, nodes: Option<usize>) -> Outcome<EdgeList> {
    let mut list = EdgeList { notes: table.notes.clone(), ..EdgeList::default() };
    let Some(first) = table.head.first() else {
        if !list.notes.is_empty() && table.columns.iter().all(|column| column.role != Role::Source) {
            refuse!("no edge follows the words; nodes must be whole numbers, counted from 0");
        }
        return Ok(EdgeList { notes: vec!["the file lists no edges".into()], ..list });
    };
    let mut columns = table.chosen.clone().map_or_else(|| edge_columns(&table), Ok)?;
    if !(2..=3).contains(&columns.len()) {
        refuse!("an edge has two whole numbers and perhaps a weight; list their columns with --columns LIST");
    } else if table.columns.len() > 2 || columns[0].index > 0 {
        let roles = columns.iter().zip(["sources", "destinations", "weights"]);
        list.notes.extend(roles.map(|(column, role)| format!("{column} has the {role}")));
    }
    let attributes = columns.pop_if(|column| first.cell(column.index).starts_with('{'));
    table.for_each(&columns, |row, numbers| {
        let attributes =
            attributes.as_ref().map(|column| row.cell(column.index)).filter(|it| it.contains(':'));
        let weight = attributes.map(|cell| (weight_among(cell).unwrap_or(f64::NAN), None));
        list.push(row.line, [numbers[0], numbers[1]], numbers.get(2).copied().or(weight), nodes)
    })?;
    Ok(list)
}

/// The weight in networkx's `{'weight': 2.5}`, or `{'weight': np.float64(2.5)}`.
fn weight_among(attributes: &str) -> Option<f64> {
    let value = attributes.split_once("'weight':")?.1.split([',', '}', ')']).next()?;
    parse_real(value.rsplit('(').next()?.trim().as_bytes())
}

/// Those of the source, the destination and any weight.
fn edge_columns(table: &Table) -> Outcome<Vec<Column>> {
    let may_be_times =
        |it: &Column| table.head.iter().all(|row| digits(row.cell(it.index)) >= Some(EARLIEST_TIME));
    let mut others = table.columns.clone();
    others.retain(|it| {
        !matches!(it.role, Role::Label | Role::Tag) && !(it.role == Role::Time && may_be_times(it))
    });
    others
        .retain(|it| it.role != Role::Unknown || table.head.iter().any(|row| !row.cell(it.index).is_empty()));
    let mut take = |role| others.iter().position(|column| column.role == role).map(|at| others.remove(at));
    let (weight, ends) = (take(Role::Weight), [take(Role::Source), take(Role::Target)]);
    // The other columns fill the ends that no name gives, in their order. One id beside them is the edge's own.
    let unnamed = ends.iter().filter(|end| end.is_none()).count();
    if unnamed != 1
        && others.len() > unnamed
        && others.iter().filter(|column| column.role == Role::Id).count() == 1
    {
        others.retain(|column| column.role != Role::Id);
    }
    let mut others = others.into_iter();
    let ends = Vec::from_iter(ends.into_iter().filter_map(|end| end.or_else(|| others.next())));
    let is_end = |column: &Column| matches!(column.role, Role::Source | Role::Target);
    match (&weight, others.as_slice()) {
        // An arrow runs from its tail to its head, but a knowledge graph's triple from head to tail.
        _ if table.columns[0].name.eq_ignore_ascii_case("tail") => {
            Err(unclear(&table.columns[0], "either end"))
        }
        (None, [third]) if third.role == Role::Unnamed && may_be_times(third) => {
            refuse!("{third} may hold times (--columns 1,2) or weights (--columns 1,2,3)")
        }
        (None, [third]) if third.role == Role::Unnamed => Ok([ends, others.collect()].concat()),
        (_, [extra, ..]) if weight.is_none() || unnamed > 0 || others.as_slice().iter().any(is_end) => {
            Err(unclear(extra, "a weight, an end or neither"))
        }
        _ => Ok(ends.into_iter().chain(weight).collect()),
    }
}
