//! Making the levels, from the finest down, and recomputing their values.

use super::{
    Coarsening, Cycle, Options, Summary, aggregation, classical,
    coarsest::{self, MOST_UNKNOWNS},
    level::{self, Level, Transfer},
    modes::Modes,
    smoother::Recipe,
};
use crate::{Bsr, Error, Pattern, Product, Result, Scalar, Vector, matrix::Survey};

/// The customary 0.25 drops couplings that matter on the coarse levels: they get denser, and the iterations no fewer.
const STRENGTH: f64 = 0.12;

/// A level that keeps a larger fraction of the unknowns is not worth having.
const LEAST_REDUCTION: f64 = 0.9;

/// No product, and not all coarse levels together, may have more than so many times the blocks of the matrix.
const MOST_GROWTH: usize = 6;

/// They may always have so many, which take no memory to speak of.
const FEW_BLOCKS: usize = 1 << 18;

/// A row is dense if it has more blocks than this, and this many times those of the average row.
const DENSE_ROW: (usize, usize) = (2000, 50);

struct Levels<T: Scalar> {
    levels: Vec<Level<T>>,
    /// That of the matrix of the last level's transfer, if it has one; or that of the matrix itself, if there is no level.
    inverse: Option<Bsr<'static, T>>,
    block_size: usize,
    recipe: Recipe,
}

/// What makes the prolongations, with what it carries from level to level.
enum Coarsener<T> {
    Classical,
    /// Without modes, each unknown of a block has its constant. A node is so many rows of blocks.
    Aggregation {
        modes: Option<Modes<T>>,
        node_rows: usize,
    },
}

pub(super) fn build<T: Scalar>(given: &Bsr<T>, options: &Options) -> Result<(Box<dyn Cycle<T>>, Summary)> {
    let (coarsening, block_size) = choose(given, options)?;
    let finest = given.in_blocks(block_size)?;
    let mut coarsener = match (coarsening, &options.near_null_space) {
        (Coarsening::Classical, _) => Coarsener::Classical,
        (_, space) => {
            let modes = space.as_ref().map(|space| space.modes(given.shape().0, block_size, given.device()));
            Coarsener::Aggregation { modes: modes.transpose()?, node_rows: 1 }
        }
    };

    let (recipe, strength) = (Recipe::new(options, coarsening), options.strength.unwrap_or(STRENGTH));
    let most_blocks = (MOST_GROWTH * finest.pattern().blocks()).max(FEW_BLOCKS);
    let (mut levels, mut sizes, mut room, mut a) = (Vec::new(), Vec::new(), most_blocks, finest);
    let inverse = loop {
        let (n, is_finest) = (a.shape().0, levels.is_empty());
        options.progress.report(
            "setup",
            1.0 - n as f64 / given.shape().0 as f64,
            format_args!("{n} unknowns"),
        )?;
        sizes.push((n, a.nnz()));
        if n <= MOST_UNKNOWNS {
            break Some(coarsest::inverse(&a, is_finest)?);
        }
        let mut level = Level::new(&a, &recipe, is_finest)?;

        // Only the finest level's trouble is an error. A coarse level that cannot be coarsened is left to its smoother.
        let coarsened = match coarsen(&a, &level, &mut coarsener, strength, [most_blocks, room]) {
            Err(Error::UnsuitedToMultigrid { .. }) if !is_finest => None,
            coarsened => coarsened?,
        };
        let Some((transfer, coarse)) = coarsened else {
            levels.push(level);
            break None;
        };
        level.transfer = Some(transfer);
        levels.push(level);
        room -= coarse.pattern().blocks();
        a = coarse;
    };
    given.device().synchronize()?;
    Ok((Box::new(Levels { levels, inverse, block_size, recipe }), Summary { coarsening, sizes }))
}

/// The coarsening, and the size of the blocks that it works on.
fn choose<T: Scalar>(a: &Bsr<T>, options: &Options) -> Result<(Coarsening, usize)> {
    if options.coarsening == Coarsening::Classical {
        return Ok((Coarsening::Classical, 1));
    }
    let from_coordinates =
        options.near_null_space.as_ref().map(|space| space.node_size(a.shape().0)).transpose()?;
    let node_size = match from_coordinates.flatten() {
        Some(size) => size,
        None if a.block_size() > 1 => a.block_size(),
        None => Survey::of(a)?.node_size,
    };
    let has_vectors = from_coordinates == Some(None);
    let is_classical = options.coarsening == Coarsening::Auto && node_size == 1 && !has_vectors;
    Ok((if is_classical { Coarsening::Classical } else { Coarsening::Aggregation }, node_size))
}

/// The transfer to the next level and that level's matrix, unless no coupling is strong.
/// No product has more than `most_blocks` blocks, and the coarse matrix no more than `room`.
fn coarsen<T: Scalar>(
    a: &Bsr<T>,
    level: &Level<T>,
    coarsener: &mut Coarsener<T>,
    strength: f64,
    [most_blocks, room]: [usize; 2],
) -> Result<Option<(Transfer<T>, Bsr<'static, T>)>> {
    refuse_dense_row(a)?;
    let prolongation = match coarsener {
        Coarsener::Classical => classical::prolongation(a, strength, most_blocks)?,
        Coarsener::Aggregation { modes, node_rows } => {
            let (tentative, coarse_modes) =
                aggregation::tentative_prolongation(a, strength, *node_rows, modes.as_ref())?;
            *node_rows = coarse_modes.width / a.block_size();
            *modes = Some(coarse_modes);
            aggregation::smoothed(&tentative, a, level, most_blocks)?
        }
    };
    match prolongation.shape() {
        (_, 0) => Ok(None),
        (fine, coarse) if coarse as f64 > LEAST_REDUCTION * fine as f64 => {
            Err(Error::UnsuitedToMultigrid { cause: "it does not coarsen", row: None })
        }
        _ => Transfer::new(a, prolongation, [most_blocks, room]).map(Some),
    }
}

/// The pattern of a product, or an error if it would have more than `most_blocks` blocks.
pub(super) fn bounded_product<T: Scalar>(a: &Bsr<T>, b: &Pattern, most_blocks: usize) -> Result<Product> {
    Product::within(a.pattern(), b, most_blocks)?
        .ok_or(Error::UnsuitedToMultigrid { cause: "its coarse levels would fill in", row: None })
}

/// A dense row couples all its neighbours with each other on the next level.
fn refuse_dense_row<T: Scalar>(a: &Bsr<T>) -> Result<()> {
    let (pattern, (least_length, least_ratio)) = (a.pattern(), DENSE_ROW);
    let longest = pattern.longest_row();
    if longest <= least_length.max(least_ratio * pattern.blocks() / pattern.block_rows()) {
        return Ok(());
    }
    let row = pattern.fetched()?.row_ranges().position(|row| row.len() == longest);
    Err(Error::UnsuitedToMultigrid { cause: "is dense", row: row.map(|row| row * a.block_size()) })
}

impl<T: Scalar> Cycle<T> for Levels<T> {
    fn refactor(&mut self, given: &Bsr<T>) -> Result<()> {
        let mut a = given.in_blocks(self.block_size)?;
        for (depth, level) in self.levels.iter_mut().enumerate() {
            level.refactor(&a, &self.recipe, depth == 0)?;
            if let Some(transfer) = &mut level.transfer {
                a = transfer.coarse_matrix(a)?;
            }
        }
        if let Some(inverse) = &mut self.inverse {
            *inverse = coarsest::inverse(&a, self.levels.is_empty())?;
        }
        given.device().synchronize()
    }

    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        level::cycle(&mut self.levels, self.inverse.as_ref(), b, x)
    }
}
