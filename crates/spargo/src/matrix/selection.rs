//! Picking and rearranging a matrix's entries, so that new values can follow on either device.

use std::collections::BTreeMap;

use crate::{
    Bsr, Device, Pattern, Result, Scalar, Vector,
    device::{
        cuda::{Define, Grid, Program},
        host, parallel,
        threads::SharedSlice,
    },
    matrix::{Rows, check_entry_count, indices::NONE},
};

/// The rows that a thread takes at a time.
const GRAIN: usize = 2048;

static PROGRAM: Program = Program { name: "selection", files: &[include_str!("selection.cu")] };

const THREADS: usize = 256;

fn defines<T: Scalar>() -> [Define; 2] {
    [Define::Type("T", T::CUDA), Define::Int("THREADS", THREADS)]
}

/// A pattern, and for each of its entries the position of the value in another matrix.
pub(crate) struct Selection {
    pub pattern: Pattern,
    pub sources: Vector<'static, u32>,
}

impl Selection {
    /// Row `k` comes from row `rows[k]` of `from`. Its entry in column `j` moves to column `column(k, j)`, unless that is [`NONE`].
    pub fn new(
        from: &Pattern,
        rows: &[u32],
        width: usize,
        column: impl Fn(usize, usize) -> u32 + Sync,
    ) -> Result<Self> {
        check_entry_count(from.nnz())?;
        let length = |k: usize| {
            let mut count = 0;
            from.for_each_in_row(rows[k] as usize, |j, _| count += usize::from(column(k, j) != NONE));
            count
        };
        // Each entry is its column above the position of its value, so that sorting moves both.
        let offsets = Rows::offsets(rows.len(), length)?;
        let mut entries = host::zeros::<u64>(offsets[rows.len()] as usize)?;
        let shared = SharedSlice::new(&mut entries);
        parallel::for_each(rows.len(), GRAIN, |k| {
            // SAFETY: the rows' ranges are disjoint.
            let (entries, mut filled) =
                (unsafe { shared.part(offsets[k] as usize..offsets[k + 1] as usize) }, 0);
            from.for_each_in_row(rows[k] as usize, |j, position| {
                let kept = column(k, j);
                if kept != NONE {
                    entries[filled] = u64::from(kept) << 32 | position as u64;
                    filled += 1;
                }
            });
            entries.sort_unstable();
        });
        let columns = host::tabulate(entries.len(), |k| (entries[k] >> 32) as u32)?;
        let sources = host::tabulate(entries.len(), |k| entries[k] as u32)?;
        Ok(Self { pattern: Pattern::on_host(Rows { width, offsets, columns }, 1), sources: sources.into() })
    }

    /// The same entries, mirrored in the diagonal. It must be on the host.
    pub fn transposed(&self) -> Result<Self> {
        let (rows, sources) = (self.pattern.rows(), self.sources.as_slice()?);
        let (mirrored, positions) = rows.transposed()?;
        let sources = host::tabulate(positions.len(), |k| sources[positions[k] as usize])?;
        Ok(Self { pattern: Pattern::on_host(mirrored, 1), sources: sources.into() })
    }

    pub fn move_to(&mut self, device: &Device) -> Result<()> {
        if self.pattern.device() != device {
            (self.pattern, self.sources) = (self.pattern.to(device)?, self.sources.to(device)?);
        }
        Ok(())
    }

    /// The selected entries of a matrix on the same device.
    pub fn of<T: Scalar>(&self, a: &Bsr<T>) -> Result<Bsr<'static, T>> {
        Bsr::new(self.pattern.clone(), take(a.values(), &self.sources, 1)?)
    }
}

/// The listed rows of a block of `width` columns, on the device of both. [`NONE`] gives a row of zeros, and the others are in range.
pub(crate) fn take<T: Scalar>(
    from: &Vector<T>,
    rows: &Vector<u32>,
    width: usize,
) -> Result<Vector<'static, T>> {
    rows.device().expect(from.device(), "the list of rows")?;
    let height = from.len() / width.max(1);
    if let Some(gpu) = from.device().gpu() {
        let to = Vector::for_overwrite(rows.len() * width, from.device())?;
        let (kernel, grid) =
            (gpu.kernel(&PROGRAM, &defines::<T>(), c"take")?, Grid::one_each(to.len(), THREADS));
        // SAFETY: the rows that are listed are in range.
        unsafe { kernel.launch(grid, [from, &height, rows, &rows.len(), &to.len(), &to]) }?;
        return Ok(to);
    }
    let (from, rows) = (from.as_slice()?, rows.as_slice()?);
    let entry = |row: u32, column: usize| {
        if row == NONE { T::default() } else { from[column * height + row as usize] }
    };
    let taken = match width {
        1 => host::tabulate(rows.len(), |k| entry(rows[k], 0)),
        _ => host::tabulate(width * rows.len(), |k| entry(rows[k % rows.len()], k / rows.len())),
    };
    taken.map(Vector::from)
}

/// Adds each term to the value at its position, which is in range.
pub(crate) fn add_at<T: Scalar>(values: &mut Vector<T>, terms: &BTreeMap<usize, T>) -> Result<()> {
    let Some(gpu) = values.device().gpu() else {
        let values = values.as_mut_slice()?;
        terms.iter().for_each(|(&position, &term)| values[position] += term);
        return Ok(());
    };
    let (positions, terms): (Vec<u64>, Vec<T>) = terms.iter().map(|(&at, &term)| (at as u64, term)).unzip();
    let (positions, terms) =
        (Vector::from(positions).to(values.device())?, Vector::from(terms).to(values.device())?);
    let (kernel, grid) =
        (gpu.kernel(&PROGRAM, &defines::<T>(), c"add_at")?, Grid::one_each(terms.len(), THREADS));
    // SAFETY: the positions are distinct and in range.
    unsafe { kernel.launch(grid, [&positions, &terms, &terms.len(), values]) }
}

/// For each of `len` items, its position in a list of distinct ones, or [`NONE`].
pub(crate) fn positions_in(listed: &[u32], len: usize) -> Result<Vec<u32>> {
    let mut positions = host::tabulate(len, |_| NONE)?;
    listed.iter().zip(0..).for_each(|(&item, position)| positions[item as usize] = position);
    Ok(positions)
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};
    compile_for_every_chip(&PROGRAM, &each_type!(defines()), &["take", "add_at"]);
}
