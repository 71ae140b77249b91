//! Block ILU(0), DILU and block Jacobi preconditioners.
//!
//! Each approximates `A` by `M = D (I + L) (I + U)`. Here `D` is block diagonal, and `L` and `U` have
//! the patterns of the strict block triangles of `A`. Row after row,
//!
//! ```text
//! for each k < i in row i, and each j > k in both row k and row i:   A[i,j] −= A[i,k] U[k,j]
//! D[i] = A[i,i];   L[i,k] = D[i]⁻¹ A[i,k];   U[i,j] = D[i]⁻¹ A[i,j]
//! ```
//!
//! That is ILU(0) (Meijerink and van der Vorst, 1977). DILU keeps only the updates with `j = i`, and
//! block Jacobi has no `L` or `U`. An absent diagonal block counts as a block of zeros.
//!
//! ```
//! use spargo::{Device, gallery, ilu};
//!
//! let a = gallery::matrix::<f64>("reservoir-3-8x8x8")?.to(&Device::best())?;
//! let analysis = ilu::Analysis::new(a.pattern(), &ilu::Options::default())?;
//! let mut factor = analysis.factor(&a)?;
//! let r = spargo::Vector::from(vec![1.0; a.shape().0]).to(a.device())?;
//! let z = factor.apply(&r)?; // z = M⁻¹ r
//! factor.refactor(&a)?; // new values, same pattern
//! # Ok::<(), spargo::Error>(())
//! ```

mod cpu;
mod cuda;
mod options;
mod overlap;
mod tune;

use std::{fmt, sync::Arc};

pub use self::{
    options::{Kind, Options, Precision},
    tune::{Stage, Tuned},
};
use crate::{
    Bsr, Device, Error, Pattern, Result, Scalar, Vector,
    error::require,
    krylov,
    matrix::halo::{Reach, Subdomain},
};
use overlap::Overlap;
use tune::Shapes;

/// The work on a pattern: the order of the rows, and the layout of the factors, on the pattern's device.
///
/// It does not depend on the values or their type. Clones share it, also among threads.
#[derive(Clone)]
pub struct Analysis {
    pattern: Pattern,
    /// What is factored. Of a distributed matrix, each rank has its own.
    subdomain: Arc<Subdomain>,
    options: Options,
    plan: Plan,
}

#[derive(Clone)]
enum Plan {
    Cpu(Arc<cpu::Plan>),
    Cuda(Arc<cuda::Plan>),
}

/// The factors `D⁻¹`, `L` and `U` of one matrix.
pub struct Factor<T> {
    analysis: Analysis,
    engine: Box<dyn Engine<T>>,
    overlap: Option<Overlap<T>>,
    shapes: Shapes,
    sound: bool,
}

/// The factors on one kind of device. Lengths and devices have been checked.
trait Engine<T>: Send + Sync {
    /// Returns the least [`Fault`] code that any row met, or `u32::MAX`.
    fn factor(&mut self, values: &Vector<T>, shapes: Shapes) -> Result<u32>;
    fn apply(&mut self, r: &Vector<T>, z: &mut Vector<T>, shapes: Shapes) -> Result<()>;
    fn default_shapes(&self) -> Shapes;
    /// The thread counts that are worth trying. Empty if the device has no such stage.
    fn candidates(&self, stage: Stage) -> Vec<usize>;
}

/// How a row of blocks failed. Its code is `2 * row + fault`, so the least code is the first failure;
/// later rows may fail only because of it.
#[derive(Clone, Copy)]
enum Fault {
    Singular = 0,
    Overflow = 1,
}

/// A pivot block is singular if changing each entry by this many rounding errors of its size, before
/// and after the elimination, could make it so. No scaling of rows or columns changes that verdict.
const SINGULAR_ROUNDINGS: usize = 2;

/// A row is *coupled* if its elimination changes entries off the diagonal, or reads entries that were changed. That takes a
/// triangle in the matrix's graph. Any other row only needs `D[i] = A[i,i] − Σ A[i,k] D[k]⁻¹ A[k,i]`, which is far cheaper.
///
/// In a row with more entries than this below the diagonal, each is taken as changed if one is. That is safe, and keeps the search linear.
const SEARCHED: usize = 32;

impl Analysis {
    /// Analyzes a square pattern.
    pub fn new(pattern: &Pattern, options: &Options) -> Result<Self> {
        let (rows, columns) = pattern.global_shape();
        require!(rows == columns, "a preconditioner needs a square matrix, not {rows} × {columns}");
        let reach = if options.overlaps { Reach::Ghosts } else { Reach::Own };
        let subdomain = Arc::new(Subdomain::new(pattern, reach)?);
        let plan = match pattern.device().gpu() {
            Some(gpu) => Plan::Cuda(Arc::new(cuda::Plan::new(&subdomain.pattern, options.kind, gpu)?)),
            None => Plan::Cpu(Arc::new(cpu::Plan::new(&subdomain.pattern, options.kind)?)),
        };
        pattern.ranks().agree()?;
        Ok(Self { pattern: pattern.clone(), subdomain, options: options.clone(), plan })
    }

    /// Allocates the factors and computes them. See [`Factor::refactor`].
    pub fn factor<T: Scalar>(&self, a: &Bsr<T>) -> Result<Factor<T>> {
        let engine: Box<dyn Engine<T>> = match &self.plan {
            Plan::Cpu(plan) => Box::new(cpu::Factors::new(plan.clone(), self.options.precision)?),
            Plan::Cuda(plan) => Box::new(cuda::Factors::new(plan.clone(), self.options.precision)?),
        };
        let (overlap, shapes) = (Overlap::new(&self.pattern, &self.options)?, engine.default_shapes());
        let mut factor = Factor { analysis: self.clone(), engine, overlap, shapes, sound: false };
        factor.refactor(a).map(|()| factor)
    }

    /// The analyzed pattern.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The [`levels`] of `L` and `U` together, which only a GPU's analysis counts.
    pub(crate) fn gpu_levels(&self) -> Option<usize> {
        match &self.plan {
            Plan::Cpu(_) => None,
            Plan::Cuda(plan) => Some(plan.levels),
        }
    }
}

/// The number of levels in `L` and in `U`: the longest chain of rows in which each needs the one before.
///
/// A GPU needs about a microsecond for each, so it gains only if a level has a few hundred rows.
pub fn levels(pattern: &Pattern) -> Result<(usize, usize)> {
    let (rows, columns) = pattern.shape();
    require!(rows == columns, "only a square matrix has levels, not one of {rows} × {columns}");
    cpu::levels(pattern.fetched()?)
}

impl<T: Scalar> Factor<T> {
    /// Factors a matrix with the analyzed pattern, in place, and waits for the result. Absent entries count as zeros.
    ///
    /// The matrix is on the factor's device or on the host. After an error in its values, the factor
    /// cannot be applied until a later call succeeds.
    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        if a.pattern() != self.analysis.pattern() {
            return self.refactor(&a.on_pattern(self.analysis.pattern())?);
        }
        if a.device().gpu().is_some() {
            a.device().expect(self.device(), "the matrix")?;
        }
        self.sound = false;
        a.pattern().ranks().together(|| self.eliminate(a))?;
        self.sound = true;
        Ok(())
    }

    fn eliminate(&mut self, a: &Bsr<T>) -> Result<()> {
        let Analysis { pattern, subdomain, options, .. } = &self.analysis;
        // A subdomain is cut out on the factor's device.
        let moved = pattern.halo().map(|_| a.conformed_to(pattern)).transpose()?;
        let code =
            self.engine.factor(subdomain.matrix(moved.as_ref().unwrap_or(a))?.values(), self.shapes)?;
        // Every NaN that a factorization reads shows as a fault, but Jacobi reads only the diagonal.
        if code != u32::MAX || options.kind == Kind::Jacobi {
            a.check_finite()?;
        }
        let (row, block_size) = (code as usize / 2 * a.block_size(), a.block_size());
        let precision = if options.precision.narrows::<T>() { "f32" } else { T::NAME };
        match code {
            u32::MAX => Ok(()),
            _ if code % 2 == Fault::Singular as u32 => {
                Err(pattern.locate(Error::SingularPivot { row, block_size }))
            }
            _ => Err(pattern.locate(Error::FactorOverflow { row, precision })),
        }
    }

    /// `M⁻¹ r`.
    pub fn apply(&mut self, r: &Vector<T>) -> Result<Vector<'static, T>> {
        let mut z = Vector::for_overwrite(self.analysis.pattern().shape().0, self.device())?;
        self.apply_into(r, &mut z).map(|()| z)
    }

    /// `z = M⁻¹ r`, without waiting for a GPU. The factor holds the workspace, hence `&mut self`.
    pub fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        require!(self.sound, "the last refactor failed, so there is no factor to apply");
        let n = self.analysis.pattern().shape().0;
        r.expect(n, self.device(), "the vector to precondition")?;
        z.expect(n, self.device(), "the preconditioned vector")?;
        match &mut self.overlap {
            Some(overlap) => overlap.apply(r, z, |r, z| self.engine.apply(r, z, self.shapes)),
            None => self.engine.apply(r, z, self.shapes),
        }
    }

    /// The analysis, which can factor other matrices.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// Where the factors are.
    pub fn device(&self) -> &Device {
        self.analysis.pattern().device()
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Analysis({} of {:?})", self.options.kind, self.pattern())
    }
}

impl<T: Scalar> krylov::Preconditioner<T> for Factor<T> {
    fn apply_into(&mut self, r: &Vector<T>, z: &mut Vector<T>) -> Result<()> {
        Self::apply_into(self, r, z)
    }
}

impl<T> fmt::Debug for Factor<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Factor({} of {:?})", self.analysis.options.kind, self.analysis.pattern())
    }
}
