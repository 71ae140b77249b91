//! A partition into parts of equal weight, by recursive bisection with the dissection's separators.
//!
//! A separator may leave uneven parts. So the vertices are lined up by their signed distance from it, and the line is cut where the weights are right.

use super::{components::breadth_first, cut::Side, domain::Domain, leaf};
use crate::{
    Progress, Result,
    device::host,
    matrix::indices::gather,
    ordering::graph::{Graph, Search},
};

/// Sorts the `listed` vertices of a graph into so many parts, and returns the number in each.
pub(in crate::ordering) fn split(
    whole: &Graph,
    listed: &mut [u32],
    parts: usize,
    progress: &Progress,
) -> Result<Vec<usize>> {
    if parts == 1 {
        return Ok(vec![listed.len()]);
    }
    progress.report(
        "partition",
        1.0 - listed.len() as f64 / whole.len() as f64,
        format_args!("{parts} parts"),
    )?;
    let (left_parts, right_parts) = (parts / 2, parts - parts / 2);
    let middle = listed.len() * left_parts / parts;
    line_up(&whole.induced(listed, |_| 1)?, listed, middle)?;
    let (left, right) = listed.split_at_mut(middle);
    let (left, right) = rayon::join(
        || split(whole, left, left_parts, progress),
        || split(whole, right, right_parts, progress),
    );
    Ok([left?, right?].concat())
}

/// Sorts the `names` of a graph's vertices so that few edges join those before `middle` to the rest.
fn line_up(graph: &Graph, names: &mut [u32], middle: usize) -> Result<()> {
    // The components come one after another, each breadth first. Only that which has the middle is cut.
    let components = breadth_first(graph)?;
    let ranges = (0..components.len()).map(|k| components.range(k));
    let component = ranges.take_while(|range| range.start < middle).last().unwrap_or(0..0);
    let order = &components.columns;
    names.copy_from_slice(&gather(names, order)?);
    if component.end == middle || component.len() <= leaf::MAX_SIZE {
        return Ok(());
    }

    let mut domain = Domain::new(graph.renumbered(&order[component.clone()])?, component.len(), 0)?;
    let cut = domain.separate()?;
    let mut search = Search::new(&domain.graph)?;
    search.visit_from_all(&cut.separator);
    let sign = |v: u32| if cut.sides[v as usize] == Side::Left { -1 } else { 1 };
    let mut line = host::tabulate(component.len(), |v| v as u32)?;
    line.sort_unstable_by_key(|&v| (sign(v) * i64::from(search.distances[v as usize]), v));
    let names = &mut names[component];
    names.copy_from_slice(&gather(names, &line)?);
    Ok(())
}
