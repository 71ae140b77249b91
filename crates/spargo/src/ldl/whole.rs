//! The factor's own copy of its matrix, which refinement needs: both triangles in scalar entries, and the whole diagonal with the shift added.

use super::{Symmetry, cuda};
use crate::{
    Bsr, Device, Error, Layout, Pattern, Result, Scalar, Vector,
    device::{host, parallel, threads::SharedSlice},
    error::require,
    matrix::{
        Rows, check_entry_count,
        indices::NONE,
        selection::Selection,
        symmetry::{self, asymmetry_of},
    },
    multifrontal::entries::StoredTriangle,
};

/// The rows that a thread takes at a time.
const GRAIN: usize = 2048;

/// How the caller's values make the whole matrix.
pub(super) struct Spreading {
    /// The caller's pattern, and that of the whole matrix.
    pub given: Pattern,
    pub whole: Pattern,
    pub stored: StoredTriangle,
    /// For each entry of the whole matrix, the position of its value in the stored triangle, or [`NONE`] on a diagonal that is absent.
    /// There are none if the two patterns are the same.
    pub sources: Option<Vector<'static, u32>>,
}

impl Spreading {
    /// On the host.
    pub fn new(given: &Pattern, layout: Layout) -> Result<Self> {
        let (given, n) = (given.to(&Device::cpu())?, given.shape().0);
        let stored = StoredTriangle::of(&given, layout);
        let has_diagonal = || parallel::all(n, 1, |i| given.rows().find(i, i).is_some());
        if stored.is_whole() && given.block_size() == 1 && has_diagonal() {
            return Ok(Self { whole: given.clone(), given, stored, sources: None });
        }

        check_entry_count(given.nnz())?;
        // Count each row's entries, and then deal them out.
        let mut lengths = host::zeros::<u32>(n)?;
        for_each_entry(&given, stored, |i, _, _| lengths[i] += 1);
        let mut rows = Rows::with_lengths(n, n, |i| lengths[i] as usize)?;
        let (mut sources, mut next) = (host::zeros(rows.columns.len())?, lengths);
        next.copy_from_slice(&rows.offsets[..n]);
        for_each_entry(&given, stored, |i, j, source| {
            (rows.columns[next[i] as usize], sources[next[i] as usize]) = (j as u32, source);
            next[i] += 1;
        });
        Ok(Self { given, whole: Pattern::on_host(rows, 1), stored, sources: Some(sources.into()) })
    }

    pub fn to(&self, device: &Device) -> Result<Self> {
        let whole = self.whole.to(device)?;
        let sources = self.sources.as_ref().map(|sources| sources.to(device)).transpose()?;
        Ok(Self { given: self.given.clone(), whole, stored: self.stored, sources })
    }

    /// The entries of the whole matrix that the caller's pattern stands for.
    pub fn given_within_whole(&self) -> Result<Selection> {
        let mut positions = host::room(self.given.nnz())?;
        for (i, j) in self.given.places(0..self.given.nnz()) {
            let (row, column) = if self.stored.is_transposed() { (j, i) } else { (i, j) };
            let position = self.whole.position_of(row, column);
            require!(
                position.is_some(),
                "the entry ({i}, {j}) is stored without its mirror image; store both, or drop it"
            );
            positions.extend(position.map(|position| position as u32));
        }
        Ok(Selection { pattern: self.given.clone(), sources: positions.into() })
    }

    /// The symmetry of a finite matrix of the given pattern, which is the one that was `declared` if any was.
    pub fn symmetry_of<T: Scalar>(&self, a: &Bsr<T>, declared: Option<Symmetry>) -> Result<Symmetry> {
        if self.stored.is_whole() {
            return symmetry_of_whole(a, declared);
        } else if !T::IS_COMPLEX || declared == Some(Symmetry::Symmetric) {
            return Ok(Symmetry::Symmetric);
        }
        let on_host = a.on_host()?;
        let (values, tolerance) = (on_host.values().as_slice()?, symmetry::rounding::<T>());
        let diagonal = |row: usize| symmetry::entry(a.pattern(), values, row, row).widen();
        let not_real =
            (0..a.shape().0).find(|&row| diagonal(row).im.abs() > tolerance * diagonal(row).re.abs());
        match (not_real, declared) {
            (Some(_), None) => Ok(Symmetry::Symmetric),
            (Some(row), Some(_)) => Err(Error::NotHermitian {
                row,
                column: row,
                value: diagonal(row),
                mirror: diagonal(row),
                matrix: None,
            }),
            (None, _) => {
                require!(
                    declared.is_some()
                        || on_host.entries()?.all(|(i, j, value)| i == j || value.widen().im == 0.0),
                    "one triangle with a real diagonal may stand for a Hermitian or for a complex symmetric matrix; set symmetry to hermitian or to symmetric, or give both triangles"
                );
                Ok(Symmetry::Hermitian)
            }
        }
    }

    /// Fills the whole matrix's values from the caller's. All are on its device, and there is a shift for each row if there is any.
    pub fn spread<T: Scalar>(
        &self,
        given: &Vector<T>,
        symmetry: Symmetry,
        shift: Option<&Vector<f64>>,
        whole: &mut Vector<T>,
    ) -> Result<()> {
        if let Some(gpu) = whole.device().gpu() {
            return cuda::spread(gpu, self, given, symmetry, shift, whole);
        }
        let (rows, given) = (self.whole.rows(), given.as_slice()?);
        let sources = self.sources.as_ref().map(Vector::as_slice).transpose()?;
        let shift = shift.map(Vector::as_slice).transpose()?;
        let whole = SharedSlice::new(whole.as_mut_slice()?);
        parallel::for_each(rows.len(), GRAIN, |i| {
            // SAFETY: each row writes its own entries.
            for (entry, k) in unsafe { whole.part(rows.range(i)) }.iter_mut().zip(rows.range(i)) {
                let j = rows.columns[k] as usize;
                let value =
                    given.get(sources.map_or(k, |sources| sources[k] as usize)).copied().unwrap_or_default();
                let is_turned =
                    (sources.is_some() && self.stored.mirrors(i, j)) != self.stored.is_transposed();
                let value = if is_turned { symmetry.mirror(value) } else { value };
                *entry = shift.filter(|_| i == j).map_or(value, |shift| T::narrow(value.widen() + shift[i]));
            }
        });
        Ok(())
    }
}

/// Calls `visit` with the row, the column and the source of each entry of the whole matrix. The columns of each row come in ascending order.
fn for_each_entry(given: &Pattern, stored: StoredTriangle, mut visit: impl FnMut(usize, usize, u32)) {
    for i in 0..given.shape().0 {
        let mut lacks_diagonal = true;
        given.for_each_in_row(i, |j, position| {
            if stored.mirrors(i, j) {
                return;
            }
            if j > i && lacks_diagonal {
                visit(i, i, NONE);
            }
            lacks_diagonal &= j < i;
            visit(i, j, position as u32);
            if j != i {
                visit(j, i, position as u32);
            }
        });
        if lacks_diagonal {
            visit(i, i, NONE);
        }
    }
}

/// The symmetry of a finite matrix that stores both triangles, or an error with a pair of entries that has none.
fn symmetry_of_whole<T: Scalar>(a: &Bsr<T>, declared: Option<Symmetry>) -> Result<Symmetry> {
    let tolerance = symmetry::rounding::<T>();
    let found = match declared {
        Some(symmetry) => a.inspect(symmetry, tolerance)?.is_mirrored.then_some(symmetry),
        None => a.symmetry(tolerance)?.map(|(symmetry, _)| symmetry),
    };
    match found {
        Some(symmetry) => Ok(symmetry),
        None => Err(asymmetry_of(a, declared.unwrap_or(Symmetry::Hermitian), tolerance)?),
    }
}
