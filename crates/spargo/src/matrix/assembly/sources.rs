//! How a matrix's stored values follow from blocks that were given in any order.

use super::Format;
use crate::{
    Device, Result, Scalar, Vector,
    device::{
        Indices,
        cuda::{Address, Define, Grid, Program},
        host,
    },
    matrix::{
        Rows, collect_all_rows,
        indices::{NONE, gather, indices_where, mask},
        symmetry::Symmetry,
    },
};

static PROGRAM: Program = Program { name: "assembly", files: &[include_str!("assembly.cu")] };

const THREADS: usize = 256;

fn defines<T: Scalar>() -> [Define; 2] {
    [Define::Type("T", T::CUDA), Define::Int("THREADS", THREADS)]
}

/// Stored block `k` is the sum of the given blocks at `positions[starts[k]..starts[k + 1]]`, added in that order.
pub(crate) struct Sources {
    stored_blocks: usize,
    /// [`NONE`] stands for a block of zeros. There is no list if the given blocks are in the stored order.
    positions: Option<Indices>,
    /// There is no list if each stored block has one source.
    starts: Option<Indices>,
    /// If some stored blocks are the mirror images of their sums, a 1 for each of those and a 0 for the others.
    is_image: Option<Indices>,
    symmetry: Symmetry,
}

impl Sources {
    /// For so many blocks that are given as they are stored.
    pub fn in_order(stored_blocks: usize) -> Self {
        Self { stored_blocks, positions: None, starts: None, is_image: None, symmetry: Symmetry::Symmetric }
    }

    /// Also returns the pattern. `blocks` lists the column and the position of each block that was given for a row. The values will come on `device`.
    pub fn new<Blocks: Iterator<Item = (u32, u32)>>(
        shape: (usize, usize),
        device: &Device,
        blocks: impl Fn(usize) -> Blocks + Sync,
    ) -> Result<(Rows, Self)> {
        let append = |listed: &mut Vec<_>, row: usize, columns: &mut Vec<u32>, positions: &mut Vec<u32>| {
            listed.clear();
            blocks(row).try_for_each(|block| host::push(listed, block))?;
            listed.sort_unstable();
            host::reserve(columns, listed.len()).and(host::reserve(positions, listed.len()))?;
            columns.extend(listed.iter().map(|&(column, _)| column));
            positions.extend(listed.iter().map(|&(_, position)| position));
            Ok(())
        };
        let (sorted, positions) = collect_all_rows(shape, || Ok(Vec::new()), append)?;
        let (rows, starts) = without_repeats(sorted)?;

        let on_device = |list: Vec<u32>| Vector::from(list).moved_to(device);
        let (positions, starts) = (Some(on_device(positions)?), starts.map(on_device).transpose()?);
        let stored_blocks = rows.columns.len();
        Ok((rows, Self { positions, starts, ..Self::in_order(stored_blocks) }))
    }

    /// Has the stored blocks that are marked with a 1 transposed, and for a Hermitian matrix conjugated.
    pub fn with_images(self, is_image: Vec<u32>, symmetry: Symmetry, device: &Device) -> Result<Self> {
        Ok(Self { is_image: Some(Vector::from(is_image).moved_to(device)?), symmetry, ..self })
    }

    /// The way back: each of the `given_blocks` gets the stored block that it goes into, and not the image of that.
    pub fn reversed(&self, given_blocks: usize) -> Result<Self> {
        let Some(positions) = &self.positions else { return Ok(Self::in_order(given_blocks)) };
        let (listed, starts) = (positions.to_vec()?, self.starts.as_ref().map(Vector::to_vec).transpose()?);
        let mut targets = host::zeros::<u32>(given_blocks)?;
        let is_image = self.is_image.as_ref().map(Vector::to_vec).transpose()?;
        for block in
            (0..self.stored_blocks).filter(|&block| is_image.as_ref().is_none_or(|it| it[block] == 0))
        {
            for &position in listed[terms_of(block, starts.as_deref())].iter().filter(|&&it| it != NONE) {
                targets[position as usize] = block as u32;
            }
        }
        let positions = Some(Vector::from(targets).moved_to(positions.device())?);
        Ok(Self { positions, ..Self::in_order(given_blocks) })
    }

    /// Whether values in this format need only be copied.
    pub fn are_as_stored(&self, format: Format) -> bool {
        self.positions.is_none() && !format.transposes_blocks()
    }

    /// The stored values, with each block by rows. The `given` ones are on the device that this was made for, and cover every position.
    pub fn values<T: Scalar>(&self, given: &Vector<T>, format: Format) -> Result<Vector<'static, T>> {
        let (side, area) = (format.block_size, format.block_size.pow(2));
        let (len, transposes) = (self.stored_blocks * area, format.transposes_blocks());
        if let Some(gpu) = given.device().gpu() {
            let stored = Vector::for_overwrite(len, given.device())?;
            let [positions, starts, is_image] = [&self.positions, &self.starts, &self.is_image]
                .map(|list| list.as_ref().map_or(Address::NULL, Address::of));
            let (side, transposes) = (side as u32, u32::from(transposes));
            let conjugates = u32::from(self.symmetry == Symmetry::Hermitian);
            // SAFETY: there is a start and a mark for each stored block, and a start for the end, and each position is that of a given block.
            unsafe {
                gpu.kernel(&PROGRAM, &defines::<T>(), c"assemble")?.launch(
                    Grid::one_each(len, THREADS),
                    [&len, &side, &transposes, &conjugates, given, &positions, &starts, &is_image, &stored],
                )
            }?;
            return Ok(stored);
        }

        let given = given.as_slice()?;
        let positions = self.positions.as_ref().map(Vector::as_slice).transpose()?;
        let starts = self.starts.as_ref().map(Vector::as_slice).transpose()?;
        let is_image = self.is_image.as_ref().map(Vector::as_slice).transpose()?;
        let stored = host::tabulate(len, |k| {
            let (block, within) = if side == 1 { (k, 0) } else { (k / area, k % area) };
            let is_image = is_image.is_some_and(|marks| marks[block] == 1);
            let within = if transposes != is_image { within % side * side + within / side } else { within };
            let sources = terms_of(block, starts).map(|term| positions.map_or(term as u32, |it| it[term]));
            let terms = sources.filter(|&it| it != NONE).map(|it| given[it as usize * area + within]);
            let sum = terms.reduce(|sum, term| sum + term).unwrap_or_default();
            if is_image { self.symmetry.mirror(sum) } else { sum }
        });
        stored.map(Vector::from)
    }
}

/// Where a stored block's sources are in the list of positions.
fn terms_of(block: usize, starts: Option<&[u32]>) -> std::ops::Range<usize> {
    starts.map_or(block..block + 1, |starts| starts[block] as usize..starts[block + 1] as usize)
}

/// Keeps one of each run of equal columns in sorted rows. If any run is longer than that, it also says where each starts, and where the last ends.
fn without_repeats(sorted: Rows) -> Result<(Rows, Option<Vec<u32>>)> {
    if sorted.first_unsorted().is_none() {
        return Ok((sorted, None));
    }
    let Rows { width, offsets, columns } = sorted;
    // The offsets include 0 and the end, so no column beyond either is compared.
    let starts_row = mask(&offsets, columns.len() + 1)?;
    let starts = indices_where(columns.len() + 1, |k| starts_row[k] || columns[k] != columns[k - 1])?;
    let offsets = host::tabulate(offsets.len(), |i| starts.partition_point(|&it| it < offsets[i]) as u32)?;
    let columns = gather(&columns, &starts[..starts.len() - 1])?;
    Ok((Rows { width, offsets, columns }, Some(starts)))
}

#[test]
#[ignore = "needs NVRTC"]
fn every_variant_compiles() {
    use crate::device::cuda::{compile_for_every_chip, each_type};
    compile_for_every_chip(&PROGRAM, &each_type!(defines()), &["assemble"]);
}
