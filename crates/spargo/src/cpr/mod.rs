//! The constrained pressure residual method (Wallis, 1983), for the Jacobians of reservoir simulators.
//!
//! The pressure couples the whole reservoir, while saturations and compositions act locally. So multigrid solves for the pressure,
//! and block ILU(0) for what is left. `Wᵀ` combines each cell's equations into one, and `E` puts a pressure at its place in each block:
//!
//! ```text
//! p = cycle(Wᵀ A E, Wᵀ r);   z = E p + ILU⁻¹ (r − A E p)
//! ```
//!
//! By default `W` has the quasi-IMPES weights, with which a cell's combined equation depends on none of its own other unknowns.
//!
//! ```
//! use spargo::{Device, Vector, cpr, gallery};
//!
//! let a = gallery::matrix::<f64>("waterflood-20x20x4")?.to(&Device::best())?;
//! let mut m = cpr::Preconditioner::new(&a, &cpr::Options::default())?;
//! assert_eq!(m.pressure_index(), 0);
//! let z = m.apply(&Vector::from(vec![1.0; a.shape().0]).to(a.device())?)?; // z = M⁻¹ r
//! m.refactor(&a)?; // new values, same pattern
//! # Ok::<(), spargo::Error>(())
//! ```

mod cpu;
mod cuda;

use std::{fmt, sync::Arc};

use crate::{
    Bsr, Device, Pattern, Result, Scalar, Vector, amg,
    error::require,
    ilu, krylov,
    matrix::{Survey, halo::Exchange},
    scalar::convert,
};

/// The choices for a [`Preconditioner`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) pressure_index: Option<usize>,
    pub(crate) weights: Option<Arc<[f64]>>,
    pub(crate) multigrid: amg::Options,
    pub(crate) incomplete: ilu::Options,
}

impl Options {
    /// Sets which unknown of each block is the pressure, counting from 0. By default it is the one whose rise everywhere changes the equations least.
    #[must_use]
    pub fn pressure_index(self, pressure_index: usize) -> Self {
        Self { pressure_index: Some(pressure_index), ..self }
    }

    /// Sets a weight for each equation, such as a simulator's true-IMPES weights. A refactorization keeps them.
    #[must_use]
    pub fn weights(self, weights: &[f64]) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// Sets the choices for the pressure's multigrid.
    #[must_use]
    pub fn multigrid(self, multigrid: amg::Options) -> Self {
        Self { multigrid, ..self }
    }

    /// Sets the choices for the second stage.
    #[must_use]
    pub fn incomplete(self, incomplete: ilu::Options) -> Self {
        Self { incomplete, ..self }
    }
}

/// Both stages for one matrix of blocks, on its device.
pub struct Preconditioner<T> {
    coupling: Coupling<T>,
    has_own_weights: bool,
    multigrid: amg::Hierarchy<T>,
    incomplete: ilu::Factor<T>,
    /// `Wᵀ r`, and `p` with its ghosts.
    of_cells: [Vector<'static, T>; 2],
    exchange: Exchange<T>,
    /// `r − A E p`.
    remainder: Vector<'static, T>,
    has_values: bool,
}

/// What ties the pressure to the whole system. Its methods take vectors of the right lengths, on its device.
struct Coupling<T> {
    pattern: Pattern,
    /// The same with blocks of 1 × 1.
    of_cells: Pattern,
    pressure_index: usize,
    weights: Vector<'static, T>,
    /// `A E`: the pressure's column of each block.
    columns: Vector<'static, T>,
}

impl<T: Scalar> Preconditioner<T> {
    /// Sets up both stages for a square matrix whose blocks are the cells.
    pub fn new(a: &Bsr<T>, options: &Options) -> Result<Self> {
        let (pattern, device, b) = (a.pattern(), a.device(), a.block_size());
        let (n, analysis) = (a.shape().0, ilu::Analysis::new(pattern, &options.incomplete)?);
        require!(
            b > 1,
            "CPR needs the unknowns of each cell in a block, so give the block size; for a scalar problem, use amg"
        );
        let pressure_index =
            options.pressure_index.map_or_else(|| Survey::of(a).map(|survey| survey.least_defect().0), Ok)?;
        require!(
            pressure_index < b,
            "the pressure index counts from 0, so it must be below the block size {b}, not {pressure_index}"
        );
        let weights = match &options.weights {
            Some(given) => own_weights(given, pattern)?.moved_to(device)?,
            None => Vector::for_overwrite(n, device)?,
        };

        let incomplete = analysis.factor(a)?;
        let (of_cells, columns) = (pattern.of_blocks()?, Vector::for_overwrite(a.nnz() / b, device)?);
        let mut coupling = Coupling { pattern: pattern.clone(), of_cells, pressure_index, weights, columns };
        let has_own_weights = options.weights.is_some();
        let pressure_matrix = coupling.take_values(a, has_own_weights)?;
        let multigrid = amg::Hierarchy::new(&pressure_matrix, &options.multigrid)
            .map_err(|error| error.in_blocks_of(b))?;
        let vector = |len| Vector::for_overwrite(len, device);
        let (of_cells, remainder) = ([vector(n / b)?, vector(pattern.block_columns())?], vector(n)?);
        let exchange = Exchange::new(&coupling.of_cells)?;
        Ok(Self {
            coupling,
            has_own_weights,
            multigrid,
            incomplete,
            of_cells,
            exchange,
            remainder,
            has_values: true,
        })
    }

    /// Takes a matrix with the first one's pattern, in which absent entries count as zeros. It is on the same device or on the host.
    /// The pressure keeps its [hierarchy](amg::Hierarchy::refactor).
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        let a = a.conformed_to(&self.coupling.pattern)?;
        self.has_values = false;
        self.incomplete.refactor(&a)?;
        let pressure_matrix = self.coupling.take_values(&a, self.has_own_weights)?;
        self.multigrid.refactor(&pressure_matrix).map_err(|error| error.in_blocks_of(a.block_size()))?;
        self.has_values = true;
        Ok(())
    }

    /// `M⁻¹ r`.
    pub fn apply(&mut self, r: &Vector<T>) -> Result<Vector<'static, T>> {
        let mut z = Vector::for_overwrite(self.remainder.len(), self.device())?;
        self.apply_into(r, &mut z).map(|()| z)
    }

    /// `z = M⁻¹ r`, without waiting for a GPU. The preconditioner holds the workspace, hence `&mut self`.
    pub fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        require!(self.has_values, "the last refactor failed, so there is no preconditioner to apply");
        r.expect(self.remainder.len(), self.device(), "the vector to precondition")?;
        let Self { coupling, multigrid, incomplete, of_cells: [combined, p], exchange, remainder, .. } = self;
        let (ranks, own) = (coupling.pattern.ranks(), 0..combined.len());
        ranks.defer(coupling.combine(r, combined))?;
        ranks.defer(multigrid.apply_into(combined, &mut p.slice_mut(own.clone())?))?;
        exchange.update(p)?;
        ranks.defer(coupling.remainder(r, p, remainder))?;
        incomplete.apply_into(remainder, z)?;
        coupling.add_pressure(&p.slice(own)?, z)
    }

    /// Which unknown of each block is the pressure, counting from 0.
    pub fn pressure_index(&self) -> usize {
        self.coupling.pressure_index
    }

    /// The size of the pressure's hierarchy.
    pub fn summary(&self) -> &amg::Summary {
        self.multigrid.summary()
    }

    /// Where it is.
    pub fn device(&self) -> &Device {
        self.coupling.pattern.device()
    }
}

/// A caller's weights for the equations of this pattern.
fn own_weights<T: Scalar>(given: &[f64], pattern: &Pattern) -> Result<Vector<'static, T>> {
    let (n, b) = (pattern.shape().0, pattern.block_size());
    let weights = Vector::from(Vec::from_iter(given.iter().map(|&weight| convert::<f64, T>(weight))));
    weights.expect(n, &Device::cpu(), "the array of weights")?;
    weights.check_finite("the array of weights").map_err(|error| pattern.locate(error))?;
    let unweighted = given.chunks(b).position(|cell| cell.iter().all(|&weight| weight == 0.0));
    require!(
        unweighted.is_none(),
        "the weights of cell {} are all zero",
        pattern.global_index(unweighted.unwrap_or_default() * b) / b
    );
    Ok(weights)
}

impl<T: Scalar> Coupling<T> {
    /// Takes `A E` from a matrix, and its quasi-IMPES weights unless it `keeps_weights`. Returns `Wᵀ A E`.
    ///
    /// A cell's weights solve `A[i,i]ᵀ w = e`, where `e` picks the pressure, and are scaled to a largest modulus of 1. So the
    /// combined equations keep the sizes of the conservation laws, whose sums the coarse levels form. A singular block gets ones.
    fn take_values(&mut self, a: &Bsr<T>, keeps_weights: bool) -> Result<Bsr<'static, T>> {
        let mut values = Vector::for_overwrite(self.pattern.blocks(), a.device())?;
        match a.device().gpu() {
            Some(gpu) => cuda::take_values(gpu, self, a, keeps_weights, &mut values)?,
            None => cpu::take_values(self, a, keeps_weights, values.as_mut_slice()?)?,
        }
        Bsr::new(self.of_cells.clone(), values)
    }

    /// `combined = Wᵀ r`.
    fn combine(&self, r: &Vector<T>, combined: &mut Vector<T>) -> Result<()> {
        match r.device().gpu() {
            Some(gpu) => cuda::combine(gpu, self, r, combined),
            None => cpu::combine(self, r.as_slice()?, combined.as_mut_slice()?),
        }
    }

    /// `remainder = r − A E p`.
    fn remainder(&self, r: &Vector<T>, p: &Vector<T>, remainder: &mut Vector<T>) -> Result<()> {
        match r.device().gpu() {
            Some(gpu) => cuda::remainder(gpu, self, r, p, remainder),
            None => cpu::remainder(self, r.as_slice()?, p.as_slice()?, remainder.as_mut_slice()?),
        }
    }

    /// `z += E p`.
    fn add_pressure(&self, p: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        match p.device().gpu() {
            Some(gpu) => cuda::add_pressure(gpu, self, p, z),
            None => cpu::add_pressure(self, p.as_slice()?, z.as_mut_slice()?),
        }
    }
}

impl<T: Scalar> krylov::Preconditioner<T> for Preconditioner<T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        Self::apply_into(self, r, z)
    }
}

impl<T> fmt::Debug for Preconditioner<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Preconditioner(CPR of {:?})", self.coupling.pattern)
    }
}
