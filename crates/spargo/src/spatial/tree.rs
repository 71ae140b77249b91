//! A balanced k-d tree. The root is node 1, and node `k` has the children `2k` and `2k + 1`.

use std::ops::Range;

use rayon::prelude::*;

use crate::{
    Result,
    device::{host, threads::SharedSlice},
};

/// A leaf has at most this many points, and more than half as many.
const LEAF: usize = 32;

pub(super) const ROOT: usize = 1;

/// The bits of a squared distance in single precision. They ascend with it.
pub(crate) type Distance = u32;

#[derive(Clone)]
pub(crate) struct Tree {
    pub dimensions: usize,
    /// The first leaf, which is also their number.
    pub leaves: usize,
    /// The site at each *position*. A node's positions are consecutive.
    pub sites: Vec<u32>,
    /// The coordinates at each position.
    pub points: Vec<f64>,
    /// The least and the greatest coordinate of each node's points, along each axis.
    boxes: Vec<[f64; 2]>,
}

/// Calls a function with the tree's dimensions as a constant if they are few, and else with 0.
macro_rules! in_its_dimensions {
    ($tree:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $tree.dimensions {
            2 => $($function)::+::<2>($($argument),*),
            3 => $($function)::+::<3>($($argument),*),
            _ => $($function)::+::<0>($($argument),*),
        }
    };
}
pub(super) use in_its_dimensions;

fn positions(node: usize, len: usize) -> Range<usize> {
    let (level, index) = (node.ilog2(), node - (1 << node.ilog2()));
    (len * index) >> level..(len * (index + 1)) >> level
}

impl Tree {
    /// Halves each node across its widest axis. There must be a point, and the largest coordinate should be about 1.
    pub fn new(points: &[f64], dimensions: usize) -> Result<Self> {
        let len = points.len() / dimensions;
        let leaves = len.div_ceil(LEAF).next_power_of_two();
        let point = |site: u32| &points[site as usize * dimensions..][..dimensions];
        let mut keyed = host::tabulate(len, |site| (0.0, site as u32))?;
        let mut boxes = host::tabulate(2 * leaves * dimensions, |_| [f64::INFINITY, f64::NEG_INFINITY])?;
        let shared = SharedSlice::new(&mut keyed);
        for first in (0..=leaves.ilog2()).map(|level| 1 << level) {
            let level = boxes[first * dimensions..2 * first * dimensions].par_chunks_exact_mut(dimensions);
            level.zip(first..2 * first).for_each(|(extent, node)| {
                // SAFETY: the nodes of a level have disjoint positions.
                let own = unsafe { shared.part(positions(node, len)) };
                for (_, site) in &*own {
                    extent
                        .iter_mut()
                        .zip(point(*site))
                        .for_each(|(ends, &x)| *ends = [ends[0].min(x), ends[1].max(x)]);
                }
                if node < leaves {
                    let width = |axis: &usize| extent[*axis][1] - extent[*axis][0];
                    let axis = (0..dimensions).max_by(|a, b| width(a).total_cmp(&width(b))).unwrap_or(0);
                    own.iter_mut().for_each(|(key, site)| *key = point(*site)[axis]);
                    own.select_nth_unstable_by(positions(2 * node, len).len(), |a, b| {
                        a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
                    });
                }
            });
        }
        let sites = host::tabulate(len, |position| keyed[position].1)?;
        let points = host::tabulate(points.len(), |k| point(sites[k / dimensions])[k % dimensions])?;
        Ok(Self { dimensions, leaves, sites, points, boxes })
    }

    #[inline]
    pub fn positions(&self, node: usize) -> Range<usize> {
        positions(node, self.sites.len())
    }

    #[inline(always)]
    pub fn point<const D: usize>(&self, position: usize) -> &[f64] {
        let dimensions = if D == 0 { self.dimensions } else { D };
        &self.points[position * dimensions..][..dimensions]
    }

    /// From a position to a point.
    #[inline(always)]
    pub fn distance<const D: usize>(&self, position: usize, point: &[f64]) -> Distance {
        let own = self.point::<D>(position);
        length(own.iter().zip(&point[..own.len()]).map(|(a, b)| a - b))
    }

    /// From a node's box to a point. Even rounded, it is no more than the distance from any of its positions.
    #[inline(always)]
    pub fn gap<const D: usize>(&self, node: usize, point: &[f64]) -> Distance {
        let extent = self.extent::<D>(node);
        length(extent.iter().zip(&point[..extent.len()]).map(|(&[low, high], &x)| {
            let nearest = if x < low { low } else { x };
            let nearest = if nearest > high { high } else { nearest };
            nearest - x
        }))
    }

    /// Between opposite corners of a node's box.
    #[inline(always)]
    pub fn diameter<const D: usize>(&self, node: usize) -> Distance {
        length(self.extent::<D>(node).iter().map(|[low, high]| high - low))
    }

    #[inline(always)]
    fn extent<const D: usize>(&self, node: usize) -> &[[f64; 2]] {
        let dimensions = if D == 0 { self.dimensions } else { D };
        &self.boxes[node * dimensions..][..dimensions]
    }
}

#[inline(always)]
fn length(components: impl Iterator<Item = f64>) -> Distance {
    /// Among coordinates of about 1, this lets single precision tell lengths from 10⁻³¹ to 10⁷ apart.
    const SCALE: f64 = (1u128 << 80) as f64;
    ((components.fold(0.0, |sum, x| sum + x * x) * SCALE) as f32).to_bits()
}
