//! Making the levels, from the finest down, and recomputing their values.

use super::{
    Coarsening, Cycle, Options, Summary, aggregation, classical,
    coarsest::{self, MOST_UNKNOWNS},
    gathered::{self, Gathered},
    level::{self, Bottom, Level, Transfer},
    modes::Modes,
    smoother::Recipe,
};
use crate::{
    Bsr, Error, Pattern, Product, Progress, Result, Scalar, Vector,
    error::require,
    matrix::{Survey, halo::Reach},
};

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

pub(super) struct Levels<T: Scalar> {
    levels: Vec<Level<T>>,
    /// There is none if the last level has no transfer.
    bottom: Option<Bottom<T>>,
    /// Whether the first is the caller's matrix, and not a coarse level that was gathered.
    starts_at_finest: bool,
    block_size: usize,
    recipe: Recipe,
}

/// What the setup carries from level to level.
struct Setup<'a, T> {
    coarsener: Coarsener<T>,
    recipe: Recipe,
    strength: f64,
    progress: &'a Progress,
    /// The unknowns and the entries of each level so far, over all ranks.
    sizes: Vec<(usize, usize)>,
    dropped_pivots: usize,
}

/// What makes the prolongations.
enum Coarsener<T> {
    Classical,
    /// Without modes, each unknown of a block has its constant. A node is so many rows of blocks.
    Aggregation {
        modes: Option<Modes<T>>,
        node_rows: usize,
    },
}

pub(super) fn build<T: Scalar>(given: &Bsr<T>, options: &Options) -> Result<(Box<dyn Cycle<T>>, Summary)> {
    let from_coordinates = node_size_of_coordinates(given.pattern(), options)?;
    let (coarsening, block_size) = choose(given, options, from_coordinates)?;
    let finest = given.in_blocks(block_size)?;
    let coarsener = match (coarsening, &options.near_null_space) {
        (Coarsening::Classical, _) => Coarsener::Classical,
        (_, space) => {
            let modes = space.as_ref().map(|space| space.modes(finest.pattern(), from_coordinates));
            Coarsener::Aggregation { modes: modes.transpose()?, node_rows: 1 }
        }
    };
    let (recipe, strength) = (Recipe::new(options, coarsening), options.strength.unwrap_or(STRENGTH));
    let mut setup = Setup {
        coarsener,
        recipe,
        strength,
        progress: &options.progress,
        sizes: Vec::new(),
        dropped_pivots: 0,
    };
    let levels = setup.descend(finest)?;
    given.device().synchronize()?;
    let modes = match setup.coarsener {
        Coarsener::Classical => 1,
        Coarsener::Aggregation { modes, .. } => modes.map_or(block_size, |modes| modes.width),
    };
    Ok((
        Box::new(levels),
        Summary { coarsening, sizes: setup.sizes, modes, dropped_pivots: setup.dropped_pivots },
    ))
}

/// The unknowns of a node, if the options have the nodes' coordinates.
fn node_size_of_coordinates(pattern: &Pattern, options: &Options) -> Result<Option<usize>> {
    let (Some(space), n) = (&options.near_null_space, pattern.shape().0) else { return Ok(None) };
    let Some(own) = space.node_size(n)? else { return Ok(None) };
    // A rank without rows cannot tell.
    let size = pattern.ranks().largest(own)?;
    require!(
        own == size || n == 0,
        "the coordinates give each node {own} of the rank's unknowns, but {size} of another's"
    );
    Ok(Some(size))
}

/// The coarsening, and the size of the blocks that it works on.
fn choose<T: Scalar>(
    a: &Bsr<T>,
    options: &Options,
    from_coordinates: Option<usize>,
) -> Result<(Coarsening, usize)> {
    if options.coarsening == Coarsening::Classical {
        return Ok((Coarsening::Classical, 1));
    }
    let node_size = match from_coordinates {
        Some(size) => size,
        None if a.block_size() > 1 => a.block_size(),
        None => Survey::of(a)?.node_size,
    };
    let has_vectors = options.near_null_space.is_some() && from_coordinates.is_none();
    let is_classical = options.coarsening == Coarsening::Auto && node_size == 1 && !has_vectors;
    Ok((if is_classical { Coarsening::Classical } else { Coarsening::Aggregation }, node_size))
}

impl<T: Scalar> Setup<'_, T> {
    /// The levels from that of `a` down.
    fn descend(&mut self, mut a: Bsr<T>) -> Result<Levels<T>> {
        let (ranks, block_size, starts_at_finest) =
            (a.pattern().ranks().clone(), a.block_size(), self.sizes.is_empty());
        let most_blocks = (MOST_GROWTH * ranks.largest(a.pattern().blocks())?).max(FEW_BLOCKS);
        let (mut levels, mut room) = (Vec::new(), most_blocks);
        let bottom = loop {
            if gathered::is_due(a.pattern()) {
                break Some(Bottom::Gathered(self.gather(&a)?.into()));
            }
            let (n, is_finest) = (a.pattern().global_shape().0, self.sizes.is_empty());
            self.sizes.push((n, ranks.total(a.nnz())?));
            self.report(n)?;
            if n <= MOST_UNKNOWNS {
                let (inverse, dropped) = coarsest::inverse(&a, levels.last(), is_finest)?;
                self.dropped_pivots = dropped;
                break Some(Bottom::Inverse(inverse));
            }
            let mut level = Level::new(&a, &self.recipe, is_finest)?;

            // Only the finest level's trouble is an error. A coarse level that cannot be coarsened is left to its smoother.
            let coarsened = match ranks.together(|| self.coarsen(&a, &level, [most_blocks, room])) {
                Err(error) if !is_finest && error.is_of_preconditioner() => None,
                coarsened => coarsened?,
            };
            let Some((transfer, coarse)) = coarsened else {
                levels.push(level);
                break None;
            };
            level.transfer = Some(transfer);
            levels.push(level);
            room = room.saturating_sub(coarse.pattern().blocks());
            a = coarse;
        };
        Ok(Levels { levels, bottom, starts_at_finest, block_size, recipe: self.recipe })
    }

    /// For work on a level of `n` unknowns.
    fn report(&self, n: usize) -> Result<()> {
        self.progress.report("setup", 1.0 - n as f64 / self.sizes[0].0 as f64, format_args!("{n} unknowns"))
    }

    /// Gives every rank the whole of a distributed level, and makes the levels from that one down.
    fn gather(&mut self, a: &Bsr<T>) -> Result<Gathered<T>> {
        if let Coarsener::Aggregation { modes: Some(modes), .. } = &mut self.coarsener {
            let whole = a.pattern().ranks().gather(&modes.values.to_vec()?)?;
            modes.values = Vector::from(whole).moved_to(a.device())?;
        }
        Gathered::new(self.descend(a.gathered()?)?, a.pattern())
    }

    /// The transfer to the next level and that level's matrix, unless no coupling is strong.
    /// No product has more than `most_blocks` blocks, and the coarse matrix no more than `room`.
    fn coarsen(
        &mut self,
        a: &Bsr<T>,
        level: &Level<T>,
        [most_blocks, room]: [usize; 2],
    ) -> Result<Option<(Transfer<T>, Bsr<'static, T>)>> {
        refuse_dense_row(a)?;
        let prolongation = match &mut self.coarsener {
            Coarsener::Classical => classical::prolongation(a, self.strength, most_blocks)?,
            Coarsener::Aggregation { modes, node_rows } => {
                // No aggregate has nodes of two ranks.
                let (tentative, coarse_modes) = aggregation::tentative_prolongation(
                    &a.subdomain(Reach::Own)?,
                    self.strength,
                    *node_rows,
                    modes.as_ref(),
                )?;
                *node_rows = coarse_modes.width / a.block_size();
                *modes = Some(coarse_modes);
                aggregation::smoothed(&tentative, a, level, most_blocks)?
            }
        };
        match (a.pattern().global_shape().0, prolongation.pattern().global_shape().1) {
            (_, 0) => Ok(None),
            (fine, coarse) if coarse as f64 > LEAST_REDUCTION * fine as f64 => {
                Err(Error::UnsuitedToMultigrid { cause: "it does not coarsen", row: None })
            }
            (fine, _) => {
                // A large level takes seconds, so there is a chance to cancel before its products too.
                self.report(fine)?;
                Transfer::new(a, prolongation, [most_blocks, room]).map(Some)
            }
        }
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
    if longest <= least_length.max(least_ratio * pattern.blocks() / pattern.block_rows().max(1)) {
        return Ok(());
    }
    let row = pattern.fetched()?.row_ranges().position(|row| row.len() == longest);
    Err(Error::UnsuitedToMultigrid {
        cause: "is dense",
        row: row.map(|row| pattern.global_index(row * a.block_size())),
    })
}

impl<T: Scalar> Levels<T> {
    pub fn cycle(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        level::cycle(&mut self.levels, self.bottom.as_mut(), b, x)
    }
}

impl<T: Scalar> Cycle<T> for Levels<T> {
    fn refactor(&mut self, given: &Bsr<T>) -> Result<()> {
        let mut a = given.in_blocks(self.block_size)?;
        for (depth, level) in self.levels.iter_mut().enumerate() {
            level.refactor(&a, &self.recipe, self.starts_at_finest && depth == 0)?;
            if let Some(transfer) = &mut level.transfer {
                a = transfer.coarse_matrix(a)?;
            }
        }
        match &mut self.bottom {
            Some(Bottom::Inverse(inverse)) => {
                *inverse = coarsest::inverse(
                    &a,
                    self.levels.last(),
                    self.starts_at_finest && self.levels.is_empty(),
                )?
                .0
            }
            Some(Bottom::Gathered(gathered)) => gathered.levels.refactor(&a.gathered()?)?,
            None => {}
        }
        given.device().synchronize()
    }

    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.cycle(b, x)
    }
}
