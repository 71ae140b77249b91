//! The vectors that a smoother cannot reduce, and that the coarse levels must therefore represent.

use std::{fmt, sync::Arc};

use crate::{
    Dense, Device, Layout, Pattern, Result, Scalar, Vector, device::host, error::require, names::counted,
    ranks::Ranks,
};

/// Each vector is an unknown of every coarse node.
pub(super) const MOST_MODES: usize = 16;

/// Vectors that a matrix maps to nearly zero. Clones share them.
#[derive(Clone)]
pub struct NearNullSpace {
    /// Whether the rows are the coordinates of nodes, and not the vectors themselves.
    are_coordinates: bool,
    width: usize,
    /// By rows.
    values: Arc<Vec<f64>>,
}

/// The near-null space of one level, on its device: a row for each unknown, and `width` columns, some of which may be zero.
pub(super) struct Modes<T> {
    pub values: Vector<'static, T>,
    /// A multiple of the block size, so that a coarse node is a whole number of blocks.
    pub width: usize,
}

impl NearNullSpace {
    /// The columns of a matrix with a row for each unknown. There are at most 16.
    pub fn vectors(vectors: &Dense<f64>) -> Result<Self> {
        let width = vectors.shape().1;
        require!(
            (1..=MOST_MODES).contains(&width),
            "the near-null space must have 1 to {MOST_MODES} columns, not {width}"
        );
        let values = by_rows(vectors, "the near-null space")?;
        require!(
            values.is_empty() || values.iter().any(|&value| value != 0.0),
            "the near-null space is all zeros"
        );
        Ok(Self { are_coordinates: false, width, values: values.into() })
    }

    /// The translations and rotations of a body, from a row of 2 or 3 coordinates for each node.
    ///
    /// The unknowns go node by node. A node has a displacement along each axis, and in a shell then three rotations.
    /// With one unknown for each node, there is just the constant.
    pub fn rigid_body_modes(coordinates: &Dense<f64>) -> Result<Self> {
        let width = coordinates.shape().1;
        require!((2..=3).contains(&width), "the coordinates must have 2 or 3 columns, not {width}");
        Ok(Self {
            are_coordinates: true,
            width,
            values: by_rows(coordinates, "the array of coordinates")?.into(),
        })
    }

    /// Its columns, in words.
    pub(crate) fn form(&self) -> String {
        counted(self.width, if self.are_coordinates { "coordinate" } else { "near-null vector" })
    }

    /// This rank's part of the space that one rank may have whole. `scatter` shares out its rows, and gets none on the other ranks.
    pub(crate) fn scattered(
        whole: Option<&Self>,
        ranks: &Ranks,
        scatter: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<Option<Self>> {
        let width = ranks.largest(whole.map_or(0, |space| space.width))?;
        if width == 0 {
            return Ok(None);
        }
        let are_coordinates = ranks.any(whole.is_some_and(|space| space.are_coordinates))?;
        Ok(Some(Self {
            are_coordinates,
            width,
            values: scatter(whole.map_or(&[], |space| &space.values))?.into(),
        }))
    }

    /// Checks that this suits a matrix of `n` unknowns. Coordinates also tell how many of them a node has.
    pub(crate) fn node_size(&self, n: usize) -> Result<Option<usize>> {
        let (rows, axes) = (self.values.len() / self.width, self.width);
        if !self.are_coordinates {
            require!(rows == n, "the near-null space has {rows} rows, but the matrix {n}");
            return Ok(None);
        }
        let sizes: &[usize] = if axes == 3 { &[1, 3, 6] } else { &[1, 2] };
        let size = sizes.iter().copied().find(|size| size * rows == n);
        require!(
            size.is_some(),
            "the coordinates are those of {rows} nodes in {axes} dimensions, but the matrix has {n} unknowns, which is not one of {sizes:?} for each"
        );
        Ok(size)
    }

    /// The mean of the coordinates, over all ranks.
    fn centre(&self, ranks: &Ranks) -> Result<Vec<f64>> {
        let mut sums = Vec::from_iter(
            (0..self.width).map(|axis| self.values.iter().skip(axis).step_by(self.width).sum::<f64>()),
        );
        ranks.sum(&mut sums)?;
        let nodes = ranks.total(self.values.len() / self.width)?;
        Ok(sums.into_iter().map(|sum| sum / nodes as f64).collect())
    }

    /// For the rows of this pattern. Coordinates come with their [`node_size`](Self::node_size).
    pub(super) fn modes<T: Scalar>(&self, pattern: &Pattern, node_size: Option<usize>) -> Result<Modes<T>> {
        // A rotation about a far origin would be nearly a translation.
        let centre = node_size.map(|_| self.centre(pattern.ranks())).transpose()?.unwrap_or_default();
        let count = match node_size {
            None => self.width,
            Some(1) => 1,
            Some(_) => 3 * (self.width - 1),
        };
        let width = count.next_multiple_of(pattern.block_size());
        let entry = |row: usize, mode: usize| match node_size {
            _ if mode >= count => 0.0,
            None => self.values[row * self.width + mode],
            Some(size) => {
                rigid_motion(&self.values[row / size * self.width..][..self.width], &centre, row % size, mode)
            }
        };
        let values =
            host::tabulate(pattern.shape().0 * width, |k| T::narrow(entry(k / width, k % width).into()))?;
        Ok(Modes { values: Vector::from(values).moved_to(pattern.device())?, width })
    }
}

/// One unknown of the node at this point, under one of the translations and then the rotations about the centre.
fn rigid_motion(point: &[f64], centre: &[f64], unknown: usize, mode: usize) -> f64 {
    let axes = point.len();
    if mode < axes || unknown >= axes {
        return f64::from(unknown == mode);
    }
    // A rotation turns the next axis towards the one after it. In the plane, it is about the third.
    let about = if axes == 2 { 2 } else { mode - axes };
    let (from, towards) = ((about + 1) % 3, (about + 2) % 3);
    match unknown {
        _ if unknown == from => centre[towards] - point[towards],
        _ if unknown == towards => point[from] - centre[from],
        _ => 0.0,
    }
}

fn by_rows(given: &Dense<f64>, operand: &'static str) -> Result<Vec<f64>> {
    let on_host = given.to(&Device::cpu())?.to_layout(Layout::RowMajor)?;
    crate::Batch::from(on_host.view()).check_finite(operand)?;
    on_host.into_values().into_vec()
}

impl fmt::Debug for NearNullSpace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.are_coordinates { "coordinates" } else { "vectors" };
        write!(f, "NearNullSpace({} × {} {kind})", self.values.len() / self.width, self.width)
    }
}
