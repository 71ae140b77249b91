//! The unknowns that are kept, and those that are eliminated.

use crate::{
    Device, Pattern, Result, Vector,
    device::{Indices, host},
    matrix::{
        indices::{NONE, checked_positions, indices_where},
        selection::{Selection, positions_in},
    },
};

pub(crate) struct Split {
    /// The unknowns that are kept, in the caller's order.
    pub border: Vec<u32>,
    /// The others, in ascending order.
    pub interior: Vec<u32>,
}

/// A list of unknowns on a device, and each unknown's position in it or [`NONE`].
pub(super) struct Part {
    pub list: Indices,
    pub positions: Indices,
}

impl Part {
    pub fn new(list: &[u32], n: usize, device: &Device) -> Result<Self> {
        Ok(Self {
            list: Vector::from(list).to(device)?,
            positions: Vector::from(positions_in(list, n)?).moved_to(device)?,
        })
    }
}

impl Split {
    pub(super) fn new(keep: &[u32], n: usize) -> Result<Self> {
        let positions = checked_positions(keep, n, "the unknowns to keep", 0, 0)?;
        Ok(Self { border: keep.to_vec(), interior: indices_where(n, |row| positions[row] == NONE)? })
    }

    pub(super) fn len(&self) -> usize {
        self.border.len() + self.interior.len()
    }

    /// The entries of `A₁₁`, on the pattern's device.
    pub(super) fn interior_of(&self, pattern: &Pattern) -> Result<Selection> {
        let positions = positions_in(&self.interior, self.len())?;
        let mut selection =
            Selection::new(pattern.fetched()?, &self.interior, self.interior.len(), |_, j| positions[j])?;
        selection.move_to(pattern.device()).map(|()| selection)
    }

    /// The interior's scales, and ones for the border, on the same device.
    pub fn scales_of_whole(&self, of_interior: &Vector<f64>) -> Result<Vector<'static, f64>> {
        let mut scales = host::tabulate(self.len(), |_| 1.0)?;
        self.interior
            .iter()
            .zip(of_interior.to_vec()?)
            .for_each(|(&row, scale)| scales[row as usize] = scale);
        Vector::from(scales).moved_to(of_interior.device())
    }
}
