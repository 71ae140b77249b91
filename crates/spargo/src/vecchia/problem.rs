//! The fit as a constrained minimisation.

use std::fmt;

use super::{
    Analysis, Model, Options,
    blocks::Blocks,
    engine::{Formula, Numbers, Operands, engine},
    model::Summary,
    options::{Bounds, Ridge, bound_of},
    regression::Verdict,
    samples::{self, Anomalies, Samples},
    validation::{self, Units},
};
use crate::{Dense, Device, MAX_DIMENSION, Real, Result, Vector, device::host, error::require};

/// The published bounds on the diagonal. If λ is chosen, they are divided by the samples' standard deviation.
const DEFAULT_BOUNDS: [f64; 2] = [1e-10, 1e10];

/// The fit in the form that an optimiser such as Ipopt takes, for those who add terms of their own:
///
/// ```text
/// minimise  −M Σ z_j + ½ Σ w_jᵀ B_j w_j    subject to  exp(z_j) − d_j = 0,   lo_j ≤ d_j ≤ hi_j
/// ```
///
/// The variables `x` are `T`'s values, in the order of [`Analysis::transposed_pattern`], and then the `z_j`. The constraints'
/// multipliers are `y`, and the Lagrangian is `σ f + yᵀ c`. Every array is on the problem's device. The `_into` methods allocate
/// nothing, do not wait for a GPU, and pass on any NaN that they are given.
pub struct Problem {
    analysis: Analysis,
    blocks: Blocks,
    bounds: Bounds,
    means: Vector<'static, f64>,
    samples: usize,
    lambda: f64,
}

impl Problem {
    /// Computes the blocks and keeps them. The samples must have no gaps.
    ///
    /// One λ serves all sites, also if it is chosen, so they should have one unit. With that λ, [`Analysis::fit`] gives the solution.
    pub fn new<T: Real>(analysis: &Analysis, samples: &Dense<T>, options: &Options) -> Result<Self> {
        let variables = analysis.transposed_pattern().nnz() + analysis.num_sites();
        require!(variables <= MAX_DIMENSION, "{variables} variables are past the limit of {MAX_DIMENSION}");
        let samples = Samples::new(samples, analysis.num_sites(), analysis.device())?;
        require!(
            !matches!(options.ridge, Some(Ridge::Relative(_))),
            "the constrained form has one lambda for all sites, and takes no relative one"
        );
        let squares = samples.squares(options.center)?;
        let lambda = validation::choose(analysis, &samples, options, Units::Common)?.lambda;
        let spread = (validation::mean_of_varying(&squares) / samples.count as f64).sqrt();
        let unit = if options.ridge.is_none() && spread > 0.0 { spread } else { 1.0 };
        let bounds = options.bounds_or(
            DEFAULT_BOUNDS.map(|bound| bound / unit),
            analysis.num_sites(),
            &Device::cpu(),
        )?;
        let means = samples::means(&samples, samples.count..samples.count, options.center)?;
        let blocks = Blocks::new(
            analysis.columns.clone(),
            &Anomalies::of_all(&samples, &means, options.center),
            lambda,
        )?;
        analysis.device().synchronize()?;
        Ok(Self { analysis: analysis.clone(), blocks, bounds, means, samples: samples.count, lambda })
    }

    /// The length of `x`.
    pub fn num_variables(&self) -> usize {
        self.weights() + self.num_constraints()
    }

    /// The length of `y`: one for each site.
    pub fn num_constraints(&self) -> usize {
        self.analysis.num_sites()
    }

    /// The entries of the Jacobian: two for each site.
    pub fn jacobian_nnz(&self) -> usize {
        2 * self.num_constraints()
    }

    /// The entries of the Hessian's lower triangle.
    pub fn hessian_nnz(&self) -> usize {
        self.blocks.values.len() + self.num_constraints()
    }

    /// What was added to the diagonal of each block.
    pub fn lambda(&self) -> f64 {
        self.lambda
    }

    /// Where the blocks are.
    pub fn device(&self) -> &Device {
        self.analysis.device()
    }

    /// The lower and the upper bounds of the variables, which are infinite except on `T`'s diagonal.
    pub fn bounds(&self) -> Result<(Vector<'static, f64>, Vector<'static, f64>)> {
        let [lower, upper] = [self.bounds[0].as_slice()?, self.bounds[1].as_slice()?];
        Ok((
            self.on_diagonal(f64::NEG_INFINITY, |site| bound_of(lower, site))?,
            self.on_diagonal(f64::INFINITY, |site| bound_of(upper, site))?,
        ))
    }

    /// `T = I` and `z = 0`.
    pub fn start(&self) -> Result<Vector<'static, f64>> {
        self.on_diagonal(0.0, |_| 1.0)
    }

    /// The objective `f`. This waits for a GPU.
    pub fn objective(&self, x: &Vector<f64>) -> Result<f64> {
        let mut terms = Vector::for_overwrite(self.num_variables(), self.device())?;
        self.by_blocks_and_sites(
            0.5,
            x,
            true,
            Formula::Likelihood,
            self.operands(x, None, Some(x))?,
            &mut terms,
        )?;
        Ok(engine(self.device()).add_up(&terms, 1)?[0])
    }

    /// The gradient of `f`.
    pub fn gradient_into(&self, x: &Vector<f64>, gradient: &mut Vector<f64>) -> Result<()> {
        self.by_blocks_and_sites(1.0, x, false, Formula::Likelihood, self.operands(x, None, None)?, gradient)
    }

    /// `c_j = exp(z_j) − d_j`, which must be 0.
    pub fn constraints_into(&self, x: &Vector<f64>, constraints: &mut Vector<f64>) -> Result<()> {
        self.by_sites(
            Formula::Constraints,
            self.operands(x, None, None)?,
            self.num_constraints(),
            constraints,
        )
    }

    /// The rows and the columns of the Jacobian's entries.
    pub fn jacobian_structure(&self) -> Result<(Vector<'static, i32>, Vector<'static, i32>)> {
        let diagonals = self.analysis.columns.diagonals.to_vec()?;
        let column = |k: usize| {
            if k.is_multiple_of(2) { diagonals[k / 2] as i32 } else { (self.weights() + k / 2) as i32 }
        };
        let rows = Vector::from(host::tabulate(self.jacobian_nnz(), |k| (k / 2) as i32)?);
        Ok((
            rows.to(self.device())?,
            Vector::from(host::tabulate(self.jacobian_nnz(), column)?).to(self.device())?,
        ))
    }

    /// The values of those entries.
    pub fn jacobian_into(&self, x: &Vector<f64>, values: &mut Vector<f64>) -> Result<()> {
        self.by_sites(Formula::Jacobian, self.operands(x, None, None)?, self.jacobian_nnz(), values)
    }

    /// `J v`.
    pub fn jacobian_product_into(
        &self,
        x: &Vector<f64>,
        v: &Vector<f64>,
        product: &mut Vector<f64>,
    ) -> Result<()> {
        self.by_sites(
            Formula::JacobianProduct,
            self.operands(x, None, Some(v))?,
            self.num_constraints(),
            product,
        )
    }

    /// `Jᵀ y`.
    pub fn jacobian_transpose_product_into(
        &self,
        x: &Vector<f64>,
        y: &Vector<f64>,
        product: &mut Vector<f64>,
    ) -> Result<()> {
        let operands = self.operands(x, Some(y), None)?;
        product.expect(self.num_variables(), self.device(), RESULT)?;
        product.fill_bytes(0)?;
        self.by_sites(Formula::TransposedProduct, operands, self.num_variables(), product)
    }

    /// The rows and the columns of the entries in the lower triangle of the Lagrangian's Hessian: block after block, and then the diagonal for `z`.
    pub fn hessian_structure(&self) -> Result<(Vector<'static, i32>, Vector<'static, i32>)> {
        let new = || Vector::for_overwrite(self.hessian_nnz(), self.device());
        let (mut rows, mut columns) = (new()?, new()?);
        engine(self.device()).list_entries(&self.blocks, &mut rows, &mut columns)?;
        let last = Vector::from(host::tabulate(self.num_constraints(), |j| (self.weights() + j) as i32)?);
        for indices in [&mut rows, &mut columns] {
            indices.slice_mut(self.blocks.values.len()..self.hessian_nnz())?.copy_from(&last)?;
        }
        Ok((rows, columns))
    }

    /// The values of those entries: `σ B_j` for each column, and then `y_j exp(z_j)`.
    pub fn hessian_into(
        &self,
        x: &Vector<f64>,
        y: &Vector<f64>,
        sigma: f64,
        values: &mut Vector<f64>,
    ) -> Result<()> {
        let (operands, stored) = (self.operands(x, Some(y), None)?, self.blocks.values.len());
        values.expect(self.hessian_nnz(), self.device(), RESULT)?;
        engine(self.device()).scale(&self.blocks.values, sigma, &mut values.slice_mut(0..stored)?)?;
        self.by_sites(
            Formula::Curvature,
            operands,
            self.num_constraints(),
            &mut values.slice_mut(stored..self.hessian_nnz())?,
        )
    }

    /// The Hessian of the Lagrangian, times `v`.
    pub fn hessian_product_into(
        &self,
        x: &Vector<f64>,
        y: &Vector<f64>,
        sigma: f64,
        v: &Vector<f64>,
        product: &mut Vector<f64>,
    ) -> Result<()> {
        self.by_blocks_and_sites(
            sigma,
            v,
            false,
            Formula::Curvature,
            self.operands(x, Some(y), Some(v))?,
            product,
        )
    }

    /// The model whose `T` is in `x`. Its diagonal must be positive. It lists no site as singular or clamped.
    pub fn model(&self, x: &Vector<f64>) -> Result<Model> {
        let objective = self.objective(x)?;
        x.check_finite("the vector of variables")?;
        let weights = x.slice(0..self.weights())?.to(self.device())?;
        super::model::check_diagonal(&self.analysis, &weights.to_vec()?)?;
        let summary = Summary {
            samples: self.samples,
            lambda: self.lambda,
            verdict: Verdict { objective, ..Verdict::default() },
            ..Summary::default()
        };
        Ok(Model::new(self.analysis.clone(), weights, self.means.to(self.device())?, summary))
    }

    fn weights(&self) -> usize {
        self.analysis.transposed_pattern().nnz()
    }

    /// Variables that are `elsewhere` off `T`'s diagonal.
    fn on_diagonal(&self, elsewhere: f64, at_site: impl Fn(usize) -> f64) -> Result<Numbers<'static>> {
        let mut x = host::tabulate(self.num_variables(), |_| elsewhere)?;
        let diagonals = self.analysis.columns.diagonals.to_vec()?;
        diagonals.iter().enumerate().for_each(|(site, &k)| x[k as usize] = at_site(site));
        Vector::from(x).to(self.device())
    }

    fn operands<'a>(
        &self,
        x: &'a Numbers,
        y: Option<&'a Numbers>,
        v: Option<&'a Numbers>,
    ) -> Result<Operands<'a>> {
        x.expect(self.num_variables(), self.device(), "the vector of variables")?;
        y.map_or(Ok(()), |y| y.expect(self.num_constraints(), self.device(), "the vector of multipliers"))?;
        v.map_or(Ok(()), |v| v.expect(self.num_variables(), self.device(), "the vector to multiply"))?;
        Ok(Operands { samples: self.samples as f64, x, y, v })
    }

    fn by_sites(&self, formula: Formula, operands: Operands, len: usize, out: &mut Numbers) -> Result<()> {
        out.expect(len, self.device(), RESULT)?;
        engine(self.device()).evaluate(&self.analysis.columns, formula, operands, out)
    }

    /// A product with the blocks in the places of `w`, and a formula in those of `z`.
    fn by_blocks_and_sites(
        &self,
        scale: f64,
        v: &Numbers,
        times_v: bool,
        formula: Formula,
        operands: Operands,
        out: &mut Numbers,
    ) -> Result<()> {
        out.expect(self.num_variables(), self.device(), RESULT)?;
        engine(self.device()).multiply(&self.blocks, scale, v, times_v, out)?;
        self.by_sites(
            formula,
            operands,
            self.num_constraints(),
            &mut out.slice_mut(self.weights()..self.num_variables())?,
        )
    }
}

const RESULT: &str = "the result";

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Problem({:?}, from {} samples)", self.analysis, self.samples)
    }
}
