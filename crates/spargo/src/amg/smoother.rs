//! The smoothers. A step is `x += M⁻¹ (b − A x)`, where `M⁻¹` is a multiple of the operator's weights `W`, or DILU.

use std::f64::consts::PI;

use super::{
    Coarsening, Options, Smoother,
    operator::{self, Operator},
};
use crate::{Bsr, Result, Scalar, Vector, ilu};

/// The eigenvalues of `W A` are at most 1, so Jacobi's steps converge for any length below 2. This one damps the upper three quarters best.
const JACOBI_LENGTH: f64 = 1.6;

/// Chebyshev's polynomial damps the eigenvalues from this fraction of the largest one up.
const LOWEST_DAMPED: f64 = 0.1;

/// What is the same on all levels.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    smoother: Smoother,
    sweeps: usize,
    /// Whether the largest eigenvalue of `W A` is estimated. Otherwise it is taken as 1, which is nearly right for an M-matrix.
    estimates_spectrum: bool,
}

impl Recipe {
    pub fn new(options: &Options, coarsening: Coarsening) -> Self {
        let is_classical = coarsening == Coarsening::Classical;
        let smoother = match options.smoother {
            Smoother::Auto if is_classical => Smoother::L1Jacobi,
            Smoother::Auto => Smoother::Chebyshev,
            chosen => chosen,
        };
        let sweeps = options.sweeps.unwrap_or(if smoother == Smoother::Chebyshev { 2 } else { 1 });
        Self { smoother, sweeps, estimates_spectrum: !is_classical }
    }
}

pub(super) struct Smoothing<T> {
    /// An upper bound on the eigenvalues of `W A`.
    pub spectral_bound: f64,
    /// The multiple of `W` in each step.
    lengths: Vec<f64>,
    /// It takes the place of `W`. A level on which it fails has none.
    dilu: Option<Dilu<T>>,
}

pub(super) struct Dilu<T> {
    factor: ilu::Factor<T>,
    correction: Vector<'static, T>,
}

impl<T: Scalar> Dilu<T> {
    fn new(a: &Bsr<T>, earlier: Option<Self>) -> Result<Self> {
        if let Some(mut dilu) = earlier {
            return dilu.factor.refactor(a).map(|()| dilu);
        }
        let factor =
            ilu::Analysis::new(a.pattern(), &ilu::Options::default().kind(ilu::Kind::Dilu))?.factor(a)?;
        Ok(Self { factor, correction: Vector::for_overwrite(a.shape().0, a.device())? })
    }
}

impl<T: Scalar> Smoothing<T> {
    /// `operator` has the values of `a`. An `earlier` DILU of the same pattern lends its analysis.
    pub fn new(
        recipe: &Recipe,
        a: &Bsr<T>,
        operator: &Operator<T>,
        earlier: Option<Dilu<T>>,
    ) -> Result<Self> {
        let Recipe { smoother, sweeps, estimates_spectrum } = *recipe;
        let spectral_bound = if estimates_spectrum { operator.spectral_bound()? } else { 1.0 };
        let length = |sweep: usize| match smoother {
            Smoother::Chebyshev => {
                // The reciprocals of the polynomial's roots.
                let (centre, radius) = ((1.0 + LOWEST_DAMPED) / 2.0, (1.0 - LOWEST_DAMPED) / 2.0);
                1.0 / (centre + radius * (PI * (sweep as f64 + 0.5) / sweeps as f64).cos())
            }
            _ => JACOBI_LENGTH,
        };
        let dilu = match (smoother == Smoother::Dilu).then(|| Dilu::new(a, earlier)).transpose() {
            Err(error) if error.is_of_preconditioner() => None,
            dilu => dilu?,
        };
        Ok(Self {
            spectral_bound,
            lengths: (0..sweeps).map(|sweep| length(sweep) / spectral_bound).collect(),
            dilu,
        })
    }

    pub fn take_dilu(&mut self) -> Option<Dilu<T>> {
        self.dilu.take()
    }

    pub fn sweeps(&self) -> usize {
        self.lengths.len()
    }

    /// `next = x + M⁻¹ (b − A x)`, where an absent `x` is zero.
    pub fn step(
        &mut self,
        sweep: usize,
        a: &Operator<T>,
        b: &Vector<T>,
        x: Option<&Vector<T>>,
        next: &mut Vector<T>,
    ) -> Result<()> {
        match (&mut self.dilu, x) {
            (None, None) => a.first_step(self.lengths[sweep], b, next),
            (None, Some(x)) => a.step(self.lengths[sweep], b, x, next),
            (Some(dilu), None) => dilu.factor.apply_into(b, next),
            (Some(Dilu { factor, correction }), Some(x)) => {
                a.residual(b, x, next)?;
                factor.apply_into(next, correction)?;
                operator::add(x, correction, next)
            }
        }
    }
}
