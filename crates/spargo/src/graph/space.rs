//! Broadcasting: which element of each operand meets which of the others, and where their term goes.

use crate::matrix::volume;

/// The bytes of a row are counted in 32 bits.
pub(super) const MAX_FEATURES: usize = 1 << 28;

/// The most operands of a term: a gradient and both operands of a message.
pub(super) const OPERANDS: usize = 3;

/// The extent of an axis that is counted from the last. Missing ones are 1.
fn extent(shape: &[usize], from_last: usize) -> usize {
    shape.iter().nth_back(from_last).copied().unwrap_or(1)
}

/// The shape that these broadcast to, by NumPy's rule.
pub(super) fn broadcast(shapes: &[&[usize]]) -> Option<Vec<usize>> {
    let rank = shapes.iter().map(|shape| shape.len()).max().unwrap_or(0);
    let common = |axis| {
        let mut extents = shapes.iter().map(|shape| extent(shape, axis)).filter(|&extent| extent != 1);
        let first = extents.next().unwrap_or(1);
        extents.all(|extent| extent == first).then_some(first)
    };
    (0..rank).rev().map(common).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Axis {
    pub extent: usize,
    /// The step in each operand's row, which is 0 where it is broadcast.
    pub strides: [usize; OPERANDS],
    /// Whether the output lacks the axis, so that the terms along it add up.
    pub is_summed: bool,
}

/// The indices of one edge's terms.
pub(super) struct Space {
    /// From the fastest to the slowest, and as few as will do: at least one. The first has strides of 0 or 1.
    pub axes: Vec<Axis>,
    /// The length of a row of each operand.
    pub widths: [usize; OPERANDS],
    /// That of the output.
    pub width: usize,
}

impl Space {
    /// For rows of these shapes, which broadcast.
    pub fn new(operands: &[&[usize]], output: &[usize]) -> Self {
        let whole = broadcast(&[operands, &[output]].concat()).expect("the shapes were checked");
        let (mut axes, mut widths) = (Vec::<Axis>::new(), [1usize; OPERANDS]);
        for (from_last, &length) in whole.iter().rev().enumerate().filter(|(_, length)| **length != 1) {
            let mut axis =
                Axis { extent: length, strides: [0; OPERANDS], is_summed: extent(output, from_last) == 1 };
            for k in (0..operands.len()).filter(|&k| extent(operands[k], from_last) != 1) {
                (axis.strides[k], widths[k]) = (widths[k], widths[k].saturating_mul(length));
            }
            let kind = |axis: &Axis| (axis.strides.map(|stride| stride == 0), axis.is_summed);
            match axes.last_mut() {
                Some(faster) if kind(faster) == kind(&axis) => {
                    faster.extent = faster.extent.saturating_mul(length)
                }
                _ => axes.push(axis),
            }
        }
        if axes.is_empty() {
            axes.push(Axis { extent: 1, strides: [0; OPERANDS], is_summed: false });
        }
        Self { axes, widths, width: volume(output) }
    }

    /// The number of terms on an edge.
    pub fn terms(&self) -> usize {
        self.axes.iter().fold(1, |terms, axis| axis.extent.saturating_mul(terms))
    }
}

#[test]
fn axes_of_one_kind_are_joined() {
    let space = Space::new(&[&[2, 1, 3, 4], &[2, 5, 1, 1]], &[2, 5, 1, 1]);
    let axis = |extent, left, right, is_summed| Axis { extent, strides: [left, right, 0], is_summed };
    assert_eq!(space.axes, [axis(12, 1, 0, true), axis(5, 0, 1, false), axis(2, 12, 5, false)]);
    assert_eq!((space.widths, space.width, space.terms()), ([24, 10, 1], 10, 120));
}
