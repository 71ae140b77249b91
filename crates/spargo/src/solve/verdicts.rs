//! The driver's solve: every column gets a verdict, and the hardest one the report.

use super::{
    Method, Report, Solution,
    block::Block,
    complete::{Complete, Direct, Doubt, is_near, is_stable},
    driver::Driver,
    ladder::Rung,
    range::Scaling,
    report::{Kept, Outcome, UNPROVEN},
    rule::{Rule, Verdict},
};
use crate::{
    Batch, Error, Matrix, Result, Scalar, Vector,
    dense::{BatchFactor, Failure},
    error::require,
    krylov::Stop,
    matrix::{Columns, Measures, symmetry},
};

/// A block whose right-hand sides have been checked.
struct Problem<'a, T> {
    block: &'a Block<'a, T>,
    has_zero_side: bool,
    /// How they were brought into range, if they had to be.
    scaling: Option<&'a Scaling>,
}

impl<T> Problem<'_, T> {
    /// What turns a norm of column `k` back into the caller's units.
    fn unit(&self, k: usize) -> f64 {
        self.scaling.map_or(1.0, |scaling| scaling.factors[k].recip())
    }
}

impl<T: Scalar> Driver<T> {
    /// Solves for right-hand sides in any layout and on any device.
    pub fn solve_batch(
        &mut self,
        a: &Matrix<T>,
        b: &Batch<T>,
        guess: Option<&Batch<T>>,
    ) -> Result<Solution<T>> {
        let columns = Columns::of(a, b)?;
        let mut x = columns.start(guess, a.device())?;
        let report = self.solve(&Block { a, columns, b: &columns.pack(b, a.device())? }, &mut x)?;
        Ok(Solution { x: columns.unpack(x, b.device())?, report })
    }

    /// The same from zero, for derivatives.
    pub fn solve_derivatives(&mut self, a: &Matrix<T>, b: &Batch<T>) -> Result<Solution<T>> {
        self.is_for_derivative = true;
        let solution = self.solve_batch(a, b, None);
        self.is_for_derivative = false;
        solution
    }

    /// Solves for each column of a block, from the guesses in `x`.
    pub fn solve(&mut self, block: &Block<T>, x: &mut Vector<T>) -> Result<Report> {
        self.ready_choice()?;
        let norms = block.checked_norms(block.b, "the right-hand side")?;
        let has_zero_side = norms.contains(&0.0);
        let Some(scaling) = Scaling::of::<T>(&norms) else {
            return self.resume(&Problem { block, has_zero_side, scaling: None }, x, (0, 0));
        };

        block.checked_norms(x, "the starting guess")?;
        let mut b = block.b.to(x.device())?;
        scaling.apply(block.columns, &mut b)?;
        scaling.apply(block.columns, x)?;
        let (block, atol) = (&Block { b: &b, ..*block }, self.options.krylov.atol);
        block.clear_unless_finite(x)?;
        self.options.krylov.atol = scaling.tolerance(atol);
        let report = self.resume(&Problem { block, has_zero_side, scaling: Some(&scaling) }, x, (0, 0));
        self.options.krylov.atol = atol;
        scaling.undo(block.columns, x).and(report)
    }

    /// The same, if one column has `spent` so many iterations on an earlier course.
    fn resume(
        &mut self,
        problem: &Problem<T>,
        x: &mut Vector<T>,
        (stalled, spent): (usize, usize),
    ) -> Result<Report> {
        let (choice, block) = (self.ready_choice()?.clone(), problem.block);
        let Block { a, columns, b } = *block;
        let direct = self.solve_directly(problem, x)?;
        let is_singular =
            self.complete.as_ref().is_some_and(|it| it.lu().is_some() && it.perturbed_pivots() > 0);

        let (mut verdicts, mut hardest) = (Vec::with_capacity(columns.count()), None::<(usize, Outcome)>);
        for k in 0..columns.count() {
            let spent = if k == stalled && self.complete.is_none() { spent } else { 0 };
            let mut outcome =
                match direct.as_ref().map_or(Step::Iterate, |direct| self.next_step(a, direct, k)) {
                    Step::End(verdict, measures) => Outcome { verdict, measures, ..Outcome::default() },
                    step => {
                        let rows = k * columns.rows..(k + 1) * columns.rows;
                        let (b, x) = (b.slice(rows.clone())?, &mut x.slice_mut(rows)?);
                        self.tools(a, &choice, spent)?.solve(&b, x, matches!(step, Step::Polish))?
                    }
                };
            // Only a residual can vouch for the solution of a singular system. An estimate of the error presumes that there is just one.
            if is_singular && matches!(outcome.verdict, Verdict::Estimated(_)) {
                outcome.verdict = Verdict::Failed(Stop::Singular);
            }
            if choice.patience.is_some() && outcome.has_failed() {
                let spent = spent + outcome.iterations().ceil() as usize;
                return self.solve_after_stall(problem, x, outcome, (k, spent));
            }
            verdicts.push((outcome.verdict, outcome.measures));
            if hardest.as_ref().is_none_or(|(_, hardest)| outcome.hardness() > hardest.hardness()) {
                hardest = Some((k, outcome));
            }
        }

        let (mut k, mut hardest) = hardest.unwrap_or_default();
        if let Some(scaling) = problem.scaling {
            let rule = Rule::new::<T>(&self.options.krylov);
            scaling.round(block, x, rule, self.is_for_derivative, &mut verdicts)?;
            let failed = verdicts.iter().position(|(verdict, _)| matches!(verdict, Verdict::Failed(_)));
            if let Some(out_of_range) = failed.filter(|_| !hardest.has_failed()) {
                (k, hardest.is_out_of_range) = (out_of_range, true);
            }
            (hardest.verdict, hardest.measures) = verdicts[k];
        }
        if direct.is_none() {
            hardest
                .route
                .get_or_insert((choice.methods[0], self.ladder.rungs(choice.family, &self.options)[0]));
        }
        let error = hardest.has_failed().then(|| self.error(block, k, &mut hardest));
        let passes = direct.map_or(0, |direct| direct.passes);
        let was_multilevel = matches!(hardest.route, Some((_, Rung::Multilevel(_))));
        let mut report = Report::new::<T>(hardest, passes, &choice.reason, &self.options);
        report.rescale(problem.unit(k));
        self.ladder.multilevel.observe(report.iterations);
        if let Some((summary, pressure_index)) = self.ladder.multilevel.summary().filter(|_| was_multilevel) {
            (report.hierarchy, report.pressure_index) = (Some(summary.clone()), pressure_index);
        }
        report.perturbed_pivots = self.complete.as_ref().map_or(0, Complete::perturbed_pivots);
        report.error = error.map(Kept);
        if let Some(decomposition) = self.complete.as_ref().and_then(Complete::ldl) {
            report.inertia = decomposition.summary()?.inertia;
        }
        if let Some(complete) = self.complete.as_ref().filter(|_| report.method == Method::Cholesky) {
            report.method = complete.method();
        }
        match (&self.complete, a) {
            (Some(Complete::Dense(factors)), Matrix::Batch(_)) => {
                conclude_batch(factors, columns, &verdicts, x, &mut report)?
            }
            _ => verdicts.iter().for_each(|(verdict, measures)| report.include(*verdict, measures)),
        }
        Ok(report)
    }

    /// Goes on by another course. The report also has the iteration that came to this `outcome`.
    fn solve_after_stall(
        &mut self,
        problem: &Problem<T>,
        x: &mut Vector<T>,
        mut outcome: Outcome,
        (stalled, spent): (usize, usize),
    ) -> Result<Report> {
        self.change_course(problem.block.a, &outcome, spent)?;
        problem.block.clear_unless_finite(x)?;
        let mut report = self.resume(problem, x, (stalled, spent))?;
        report.iterations += outcome.iterations();
        outcome.attempts.iter_mut().for_each(|attempt| attempt.rescale(problem.unit(stalled)));
        report.attempts.splice(0..0, outcome.attempts);
        Ok(report)
    }

    /// How far the two triangles of a matrix that was taken for Hermitian can differ.
    fn asymmetry(&self) -> f64 {
        self.options.cholesky.tolerance::<T>().max(symmetry::rounding::<T>())
    }

    /// Checks the guesses. If there is a complete factor, all columns then share its passes, unless the guesses will do.
    fn solve_directly(&mut self, problem: &Problem<T>, x: &mut Vector<T>) -> Result<Option<Direct>> {
        let Problem { block, has_zero_side, .. } = *problem;
        let (rule, asymmetry) = (Rule::new::<T>(&self.options.krylov), self.asymmetry());
        let guesses = block.checked_norms(x, "the starting guess")?;
        require!(
            !guesses.contains(&f64::INFINITY),
            "the norm of the starting guess is beyond the range of f64"
        );
        let has_guess = guesses.iter().any(|&norm| norm > 0.0);
        let Some(complete) = &mut self.complete else { return Ok(None) };
        if has_guess
            && self.doubts.iter().all(|&doubt| doubt == Doubt::None)
            && !has_zero_side
            && let Some(kept) = Direct::of_guess(block, x, rule)?
        {
            return Ok(Some(kept));
        }
        complete.solve(block, x, rule, asymmetry, &self.doubts).map(Some)
    }

    /// What column `k` needs after a direct solve.
    fn next_step(&self, a: &Matrix<T>, direct: &Direct, k: usize) -> Step {
        let (rule, column) = (Rule::new::<T>(&self.options.krylov), direct.columns[k]);
        let measures = column.measures;
        let can_iterate = !matches!(a, Matrix::Batch(_)) && measures.residual.plain.is_finite();
        let refinement_has_stalled =
            direct.passes > 1 && column.error_estimate.is_none() && !is_stable(rule, &measures);
        let is_lifted = self.complete.as_ref().is_some_and(|complete| complete.perturbed_pivots() > 0);
        let has_own_factor = !is_lifted && is_near(&measures, self.asymmetry());
        match column.verdict(rule) {
            // The factor holds the level behind a barrier still, so its corrections do not show the error.
            _ if can_iterate && self.barrier.is_some() && measures.residual.plain > 0.0 => Step::Iterate,
            _ if can_iterate && refinement_has_stalled && has_own_factor => Step::Polish,
            Some(verdict) => Step::End(verdict, measures),
            None if self.accepts_stability && is_stable(rule, &measures) => Step::End(Verdict::Met, measures),
            None if can_iterate => Step::Iterate,
            None => Step::End(Verdict::Failed(Stop::Stagnation), measures),
        }
    }

    /// The error for column `k`, which has failed.
    fn error(&self, Block { a, columns, .. }: &Block<T>, k: usize, outcome: &mut Outcome) -> Error {
        let (matrix, column) = (k / columns.width, k % columns.width + self.options.index_base);
        // The place names a batch's matrix, so the cause speaks of it as of a single one.
        let avoided = self.complete.as_ref().and_then(|complete| complete.avoided_error(matrix, 1));
        let place = if matches!(a, Matrix::Batch(_)) {
            match avoided {
                Some(_) if self.doubts[matrix] != Doubt::Grave => {
                    outcome.verdict = Verdict::Failed(Stop::Singular)
                }
                _ if outcome.is_out_of_range => {}
                _ => outcome.setbacks.push(UNPROVEN.into()),
            }
            Some(format!("matrix {matrix} of the batch"))
        } else {
            (columns.width > 1).then(|| format!("right-hand side {column}"))
        };
        let indefinite = self
            .cholesky_failure
            .as_ref()
            .filter(|error| matches!(error, Error::NotPositiveDefinite { .. }) && self.complete.is_none());
        outcome.error::<T>(avoided.as_ref().or(indefinite), place, &self.options)
    }
}

/// What a column still needs.
enum Step {
    End(Verdict, Measures),
    Iterate,
    /// To iterate, and then go on to the accuracy that a stable solve with its own factor would have.
    Polish,
}

/// Lists the matrices of a batch that failed, and gives them NaN. The report's figures are those of the others.
fn conclude_batch<T: Scalar>(
    factors: &BatchFactor<T>,
    columns: Columns,
    verdicts: &[(Verdict, Measures)],
    x: &mut Vector<T>,
    report: &mut Report,
) -> Result<()> {
    let mut spoiling = vec![1.0; columns.count()];
    for matrix in 0..columns.matrices {
        let (own, failure) =
            (matrix * columns.width..(matrix + 1) * columns.width, Failure::find(factors.failures(), matrix));
        if failure.is_some()
            || verdicts[own.clone()].iter().any(|(verdict, _)| matches!(verdict, Verdict::Failed(_)))
        {
            report.failures.push((matrix, failure));
            spoiling[own].fill(f64::NAN);
        } else {
            verdicts[own].iter().for_each(|(verdict, measures)| report.include(*verdict, measures));
        }
    }
    if report.failures.is_empty() {
        return Ok(());
    }
    report.met_tolerance = false;
    report.error = factors.check().err().map(Kept).or(report.error.take());
    columns.scale_columns(x, &spoiling)
}
