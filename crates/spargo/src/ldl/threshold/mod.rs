//! An order of pivots that is sure to be stable, for a matrix on which delays do not settle.
//!
//! This is threshold pivoting (Duff and Reid, 1983). It eliminates on the host, and keeps nothing but the order. A front takes each
//! 1 × 1 or 2 × 2 pivot that keeps the entries of `L` small, and hands the unknowns that have none to its parent. A root always has one.
//!
//! Small entries are not enough: along a chain they multiply, until `L⁻¹` is huge and a leading block nearly singular. The devices pivot
//! in their own order within a slab, and would then fail. So the rows of `L⁻¹` are kept small too (Bollhöfer and Saad, 2006), as solves
//! with random vectors estimate them.

mod front;

use self::front::Front;
use super::{dependents, engine::Scaled};
use crate::{
    Bsr, Complex32, Complex64, Progress, Result, Scalar,
    device::host,
    matrix::{
        Rows,
        indices::{gather, invert_permutation},
    },
    multifrontal::{Supernodes, cpu::Number, entries::Lines},
    scalar::{scaled, table_of},
};

/// A root always has a pivot whose entries of `L` are at most 2.
const ALWAYS_POSSIBLE: f64 = 2.001;

/// The fewest columns that are searched for dependents at a time.
const LEAST_BATCH: usize = 64;

pub(super) struct Order {
    /// The one or two unknowns of each pivot.
    pub pivots: Rows,
    /// Those unknowns that the order is stable only without. See [`dependents`].
    pub dependents: Vec<u32>,
}

type Find<T> = fn(&Bsr<T>, Scaled, &Supernodes, &Progress) -> Result<Order>;

static F32: Find<f32> = find;
static F64: Find<f64> = find;
static C32: Find<Complex32> = find;
static C64: Find<Complex64> = find;

/// The matrix and its scales are on the host.
pub(super) fn order<T: Scalar>(
    a: &Bsr<T>,
    scaled: Scaled,
    supernodes: &Supernodes,
    progress: &Progress,
) -> Result<Order> {
    table_of::<Find<T>>(&[&F32, &F64, &C32, &C64])(a, scaled, supernodes, progress)
}

fn find<T: Number>(
    a: &Bsr<T>,
    Scaled { scales, symmetry }: Scaled,
    supernodes: &Supernodes,
    progress: &Progress,
) -> Result<Order> {
    // Unknowns go by their columns in the supernodes.
    let (order, n, values) = (&supernodes.order, a.shape().0, a.values().as_slice()?);
    let (numbers, scales) = (invert_permutation(order)?, gather(scales.as_slice()?, order)?);
    let lower = Lines::from_rows(a.pattern(), order, &numbers)?;

    let mut pivots = Rows { width: n, offsets: vec![0], columns: host::room(n)? };
    let mut record = |unknowns: &[usize]| {
        pivots.columns.extend(unknowns.iter().map(|&unknown| order[unknown]));
        pivots.offsets.push(pivots.columns.len() as u32);
        let done = pivots.columns.len();
        progress.report("pivoting", done as f64 / n as f64, format_args!("{done} of {n} unknowns"))
    };
    let mut dependents = Vec::new();
    let (mut stack, mut positions) = (Vec::<Front<T>>::new(), host::zeros::<usize>(n)?);
    for s in 0..supernodes.len() {
        // 1. The front has the children's delayed unknowns, its own, and its rows.
        let mut children = stack.split_off(stack.len() - supernodes.children(s).count());
        drop_dependents(&mut children, supernodes, s, &mut |unknown| {
            dependents.push(order[unknown]);
            record(&[unknown])
        })?;
        let delayed = children.iter().flat_map(|child| &child.unknowns[..child.candidates]);
        let mut unknowns = Vec::from_iter(delayed.copied().chain(supernodes.columns(s)));
        let candidates = unknowns.len();
        unknowns.extend(supernodes.rows(s).iter().map(|&row| row as usize));
        unknowns.iter().enumerate().for_each(|(position, &unknown)| positions[unknown] = position);
        let mut front = Front::new(unknowns, candidates, symmetry)?;

        // 2. Assemble it.
        for j in supernodes.columns(s) {
            front.start_probes(positions[j]);
            for entry in lower.line(j) {
                let i = entry.index();
                let value = scaled(symmetry.value_of(*entry, values), scales[i] * scales[j]);
                front.set_with_mirror(positions[i], positions[j], value);
            }
        }
        children.into_iter().for_each(|child| front.extend_add(&child, &positions));

        // 3. Eliminate what can be.
        let is_root = supernodes.rows(s).is_empty();
        while front.eliminate_some(1.0, &mut record)?
            || (is_root && front.eliminate_some(ALWAYS_POSSIBLE, &mut record)?)
        {}
        if is_root {
            // Only an overflow leaves a root without pivots, which the factorization will report.
            front.unknowns.chunks(1).try_for_each(&mut record)?;
        } else {
            stack.push(front);
        }
    }
    Ok(Order { pivots, dependents })
}

/// Of the children's candidates that have entries only in the rows of supernode `s`, keeps no more than its front has rows.
fn drop_dependents<T: Number>(
    children: &mut [Front<T>],
    supernodes: &Supernodes,
    s: usize,
    record: &mut impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let height = supernodes.height(s);
    let uncoupled_in = |(c, child): (usize, &Front<T>)| child.uncoupled().into_iter().map(move |j| (c, j));
    let uncoupled = Vec::from_iter(children.iter().enumerate().flat_map(uncoupled_in));
    if uncoupled.len() <= height {
        return Ok(());
    }

    let column = |(c, j): (usize, usize)| {
        let mut column = vec![T::default(); height];
        children[c].below_candidates(j).for_each(|(i, entry)| column[supernodes.position_of(s, i)] = entry);
        ((c, j), column)
    };
    // Each batch competes with the columns that span those before it, so the memory does not grow with their number.
    let (mut spanning, mut dropped) = (Vec::new(), vec![Vec::new(); children.len()]);
    for batch in uncoupled.chunks(height.max(LEAST_BATCH)) {
        let (kept, others) = dependents::split(spanning.iter().chain(batch).copied().map(column).collect());
        spanning = kept;
        for (c, j) in others {
            record(children[c].unknowns[j])?;
            dropped[c].push(j);
        }
    }
    for (child, dropped) in children.iter_mut().zip(dropped).filter(|(_, dropped)| !dropped.is_empty()) {
        let kept = Vec::from_iter((0..child.unknowns.len()).filter(|j| !dropped.contains(j)));
        *child = child.schur_complement(&kept)?;
    }
    Ok(())
}
