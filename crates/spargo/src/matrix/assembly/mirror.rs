//! The whole of a symmetric or Hermitian matrix, from one triangle.

use std::{fmt, sync::Arc};

use super::{Format, Sources};
use crate::{Bsr, Error, Pattern, Result, Scalar, device::host, error::require, matrix::symmetry::Symmetry};

/// The way from one triangle's pattern to that of the whole matrix, for many arrays of values on its device. Clones share it.
///
/// A block on the diagonal is taken as it is, so it must be stored whole.
#[derive(Clone)]
pub struct Mirror {
    half: Pattern,
    whole: Pattern,
    sources: Arc<Sources>,
}

impl Mirror {
    /// Takes a square pattern with no blocks above its diagonal, or none below it.
    pub fn new(half: &Pattern, symmetry: Symmetry) -> Result<Self> {
        let ((height, width), side) = (half.shape(), half.block_size());
        require!(height == width, "only a square matrix can be mirrored, not one of {height} × {width}");
        let given = half.fetched()?.rows();
        let first_entry = |is_wanted: fn(&usize, &usize) -> bool| {
            let mut entries =
                (0..given.len()).flat_map(|i| given.row(i).iter().map(move |&j| (i, j as usize)));
            entries.find(|(i, j)| is_wanted(i, j)).map(|(i, j)| (i * side, j * side))
        };
        let (below, above) = (first_entry(usize::gt), first_entry(usize::lt));
        if let (Some(below), Some(above)) = (below, above) {
            return Err(Error::NotTriangular { below, above });
        }

        let (transposed, positions) = given.transposed()?;
        let (rows, sources) = Sources::new((given.len(), given.len()), half.device(), |i| {
            let images = transposed.range(i).map(|k| (transposed.columns[k], positions[k]));
            given
                .range(i)
                .map(|k| (given.columns[k], k as u32))
                .chain(images.filter(move |&(j, _)| j as usize != i))
        })?;
        let owners = rows.owners()?;
        let is_image = host::tabulate(owners.len(), |k| {
            let (i, j) = (owners[k], rows.columns[k]);
            u32::from(if below.is_some() { i < j } else { i > j })
        })?;
        let sources = sources.with_images(is_image, symmetry, half.device())?.into();
        Ok(Self { half: half.clone(), whole: Pattern::on_host(rows, side).to(half.device())?, sources })
    }

    /// The whole matrix, from a triangle with the first one's pattern. This does not wait for a GPU.
    pub fn whole<T: Scalar>(&self, half: &Bsr<T>) -> Result<Bsr<'static, T>> {
        let format = Format::blocks(self.half.block_size());
        Bsr::new(self.whole.clone(), self.sources.values(half.conformed_to(&self.half)?.values(), format)?)
    }

    /// The way back: that triangle of a matrix with the whole pattern.
    pub fn half<T: Scalar>(&self, whole: &Bsr<T>) -> Result<Bsr<'static, T>> {
        let (format, sources) =
            (Format::blocks(self.half.block_size()), self.sources.reversed(self.half.blocks())?);
        Bsr::new(self.half.clone(), sources.values(whole.conformed_to(&self.whole)?.values(), format)?)
    }
}

impl fmt::Debug for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Mirror({:?})", self.half)
    }
}
