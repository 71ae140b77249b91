//! The iterative solve of one column: Krylov methods and preconditioners in turn, until the [`rule`](super::rule) accepts an answer.
//!
//! A method first runs on the system as it is, which is all that most systems need. If the light rows are then still wrong, it
//! goes on with the rows scaled. If it stalls, a probe says whether the matrix is [`singular`]. If it is not, and the residual
//! is down to rounding, refinement shows how many digits are right.

mod singular;
mod suspicion;

use std::cell::RefCell;

use self::singular::Finding;
use super::{
    Options,
    barriers::Barrier,
    block::Block,
    complete::Complete,
    conditioning::{Complement, MIXING, quotients},
    ladder::{Ladder, Rung},
    refinement::{Column, refine},
    report::{Outcome, UNPROVEN},
    rule::{KRYLOV_ROUNDINGS, Rule, Verdict, ratio},
};
use crate::{
    Bsr, Matrix, Result, Scalar, Vector,
    krylov::{self, Method, Operator, Preconditioner, Stop, Task},
    matrix::{Columns, Measures, Norms, Residuals, halo::OverlappedProduct},
    names::counted,
};

/// Rounding `x` leaves a residual of about so many ε of `|A||x| + |b|`, so no method aims lower.
const LEAST_ROUNDINGS: f64 = 0.125;

/// A method that stalls is started again if it had gained this factor.
const WORTHWHILE_GAIN: f64 = 10.0;

/// Rows whose largest entries differ by more than this factor are in different units.
const WIDE_SPREAD: f64 = 1e3;

/// What the driver lends to the solve of each column.
pub(super) struct Tools<'a, T: Scalar> {
    pub a: &'a Bsr<'a, T>,
    pub options: &'a Options,
    pub krylov: &'a mut krylov::Solver<T>,
    pub complete: Option<&'a mut Complete<T>>,
    pub ladder: &'a mut Ladder<T>,
    pub rungs: Vec<Rung>,
    /// The methods to try on each rung but the complete factor, which gets GMRES.
    pub methods: &'a [Method],
    /// For all methods together.
    pub max_iterations: usize,
    /// Those of them that an earlier course has taken.
    pub spent: usize,
    /// Whether Cholesky has left the doubt that the matrix is so ill-conditioned that a small residual says too little.
    pub is_in_doubt: bool,
    /// What the complete factor has mistaken for a null space, if anything.
    pub barrier: Option<Barrier>,
    /// Whether `auto` chose the iteration over a factorization. An answer that is [suspect](suspicion) then casts the same doubt.
    pub replaces_factor: bool,
}

/// A method with a preconditioner.
#[derive(Clone, Copy)]
struct Route {
    method: Method,
    rung: Rung,
}

/// When a Krylov method is to stop, in the norm that these weights give.
struct Goal<'a> {
    weights: Option<&'a Vector<'a, f64>>,
    rtol: f64,
    atol: f64,
    max_iterations: usize,
}

/// What to try after a route.
enum Next {
    Method,
    Rung,
    Nothing(Verdict),
}

struct Iteration<'a, 't, T: Scalar> {
    tools: &'a mut Tools<'t, T>,
    block: Block<'a, T>,
    rule: Rule,
    /// Those of the current `x`, which the outcome has the measures of.
    residuals: Residuals<T>,
    outcome: Outcome,
    /// Whether the methods now run with the rows scaled.
    is_weighted: bool,
    /// The iterations that probes have taken. They do not move `x`, and are counted apart.
    probing: usize,
    /// What the matrix's least eigenvalue is taken to be, relative to its largest: ε, unless a barrier or an iteration has shown less.
    least_eigenvalue: f64,
}

impl<T: Scalar> Tools<'_, T> {
    /// Solves for one column, from the guess in `x`. With `polish`, an answer that meets the tolerance is refined all the same.
    pub fn solve(&mut self, b: &Vector<T>, x: &mut Vector<T>, polish: bool) -> Result<Outcome> {
        let (a, columns) = (&Matrix::Sparse(self.a.view()), Columns::single(b.len()));
        let mut iteration = Iteration {
            rule: Rule::new::<T>(&self.options.krylov),
            block: Block { a, columns, b },
            residuals: Residuals::new(columns, b.device())?,
            outcome: Outcome { is_in_doubt: self.is_in_doubt, ..Outcome::default() },
            is_weighted: false,
            probing: 0,
            least_eigenvalue: self
                .barrier
                .map_or(T::EPSILON, |barrier| barrier.least_eigenvalue.min(T::EPSILON)),
            tools: self,
        };
        iteration.outcome.verdict = iteration.climb(x, polish)?;
        let Measures { rhs, residual, .. } = iteration.outcome.measures;
        if iteration.outcome.has_failed() && residual.plain > rhs.plain && residual.scaled > rhs.scaled {
            // Zero is then the best iterate.
            x.fill_bytes(0)?;
            iteration.measure(x)?;
        }
        Ok(iteration.outcome)
    }

    /// Runs one guarded Krylov solve.
    fn run(&mut self, route: Route, goal: Goal, b: &Vector<T>, x: &mut Vector<T>) -> Result<krylov::Report> {
        let Goal { weights, rtol, atol, max_iterations } = goal;
        // With the rows scaled, no preconditioner means the identity of the scaled system.
        let rung = if route.rung == Rung::Identity && weights.is_some() { Rung::Scaling } else { route.rung };
        self.ladder.prepare(rung, self.a, self.options)?;
        let m = match &mut self.complete {
            Some(complete) if rung == Rung::Complete => Some(&mut **complete as &mut dyn Preconditioner<T>),
            _ => self.ladder.get(rung),
        };

        let (a, scratch) = (Matrix::Sparse(self.a.view()), RefCell::new(None));
        let rounding = |d: &Vector<T>| {
            let mut residuals =
                scratch.take().map_or_else(|| Residuals::new(Columns::single(d.len()), d.device()), Ok)?;
            let plain = residuals.compute(&a, d, None)?[0].magnitude.plain;
            let weighted = weights.map(|weights| residuals.measure(None, weights)).transpose()?;
            scratch.replace(Some(residuals));
            Ok(T::EPSILON * weighted.map_or(plain, |measures| measures[0].magnitude.scaled))
        };
        let (method, ranks) = (route.method, a.ranks());
        let task = Task { method, rtol, atol, max_iterations, weights, rounding: Some(&rounding), ranks };
        let across_ranks = (!ranks.is_alone()).then(|| OverlappedProduct::new(self.a)).transpose()?;
        let operator = across_ranks.as_ref().map_or(self.a as &dyn Operator<T>, |product| product);
        self.krylov.run(&task, operator, m, b, x)
    }
}

/// Weights in whose norm a residual below `sizes.scaled` is below both `sizes`: those of the rows, raised to a common floor.
fn balanced(of_rows: &Vector<f64>, sizes: Norms) -> Result<Vector<'static, f64>> {
    let floor = Some(sizes.scaled / sizes.plain).filter(|floor| floor.is_finite()).unwrap_or(0.0);
    let mut weights = of_rows.to_vec()?;
    weights.iter_mut().for_each(|weight| *weight = weight.max(floor));
    Vector::from(weights).to(of_rows.device())
}

impl<T: Scalar> Iteration<'_, '_, T> {
    /// Tries each method on each rung of the ladder.
    fn climb(&mut self, x: &mut Vector<T>, polish: bool) -> Result<Verdict> {
        let (a, options) = (self.tools.a, self.tools.options);
        for rung in self.tools.rungs.clone() {
            if let Some(error) = self.tools.ladder.prepare(rung, a, options)? {
                let (name, cause) = (rung.name(options), options.describe(error));
                self.outcome.setbacks.push(format!("{name} failed: {cause}"));
                continue;
            }
            let methods = if rung == Rung::Complete { &[Method::Gmres] } else { self.tools.methods };
            for &method in methods {
                self.outcome.route = Some((method, rung));
                match self.follow(Route { method, rung }, x, polish)? {
                    Next::Method => {}
                    Next::Rung => break,
                    Next::Nothing(verdict) => return Ok(verdict),
                }
            }
        }
        let last = self.outcome.attempts.last().map(|attempt| attempt.stop);
        Ok(Verdict::Failed(last.filter(|&stop| stop != Stop::Converged).unwrap_or(Stop::Stagnation)))
    }

    /// Follows one route for as long as it leads anywhere.
    fn follow(&mut self, route: Route, x: &mut Vector<T>, polish: bool) -> Result<Next> {
        // After a direct solve, x is nearly right, and worth keeping.
        let mut direct = None;
        if route.rung == Rung::Complete {
            self.is_weighted = true;
            direct = Some((x.to(x.device())?, self.measure(x)?));
        }
        let mut excess = direct.as_ref().map_or(f64::INFINITY, |it| self.rule.excess(&it.1));
        loop {
            let stop = self.approach(route, x)?;
            let measures = self.outcome.measures;
            if self.rule.is_met(&measures) {
                return self.conclude_met(route, x, polish);
            }
            if let Some(attempt) = self.outcome.attempts.last().filter(|_| stop != Stop::Converged) {
                let (options, method) = (self.tools.options, route.method);
                let what = match stop {
                    // The limit is that of all attempts together.
                    Stop::MaxIterations => {
                        format!(
                            "{method} reached the limit of {}",
                            counted(self.tools.max_iterations, "iteration")
                        )
                    }
                    _ => attempt.to_string(),
                };
                self.outcome
                    .setbacks
                    .push(format!("{what}, with preconditioner {}", route.rung.name(options)));
            }
            match stop {
                Stop::MaxIterations => return Ok(Next::Nothing(Verdict::Failed(stop))),
                Stop::IndefinitePreconditioner => return Ok(Next::Rung),
                _ => {}
            }

            match self.probe(route)? {
                Finding::Singular { null, .. } => return self.conclude_singular(route, x, &null, direct),
                Finding::IllConditioned => return self.conclude_in_doubt(route, x, None),
                Finding::Regular { .. } if self.rule.is_limited_by_rounding(&measures, KRYLOV_ROUNDINGS) => {
                    return Ok(self.refine(route, x, None)?.map_or(Next::Method, Next::Nothing));
                }
                Finding::Regular { .. } | Finding::Unknown => {}
            }

            // A fresh start from the true residual often helps a method that had come far.
            let gain =
                |last: &krylov::Report| last.history[0].residual / (last.relative_residual * last.rhs_norm);
            let had_come_far = self.outcome.attempts.last().is_some_and(|last| gain(last) >= WORTHWHILE_GAIN);
            let before = std::mem::replace(&mut excess, self.rule.excess(&measures));
            if !(had_come_far && excess.is_finite() && excess <= before / 2.0) {
                return Ok(Next::Method);
            }
        }
    }

    /// Iterates towards the tolerance, and says why the last method stopped.
    fn approach(&mut self, route: Route, x: &mut Vector<T>) -> Result<Stop> {
        let (rule, b) = (self.rule, self.block.b);
        if !self.is_weighted {
            let goal = Goal {
                weights: None,
                rtol: rule.rtol,
                atol: rule.atol(),
                max_iterations: self.iterations_left(),
            };
            let attempt = self.tools.run(route, goal, b, x)?;
            let (stop, measures) = (attempt.stop, self.measure(x)?);
            self.outcome.attempts.push(attempt);
            let has_stalled = matches!(stop, Stop::Stagnation | Stop::Breakdown);
            if rule.is_met(&measures) {
                return Ok(stop);
            }
            self.is_weighted = stop == Stop::Converged
                || has_stalled
                    && (rule.are_rounding(&measures, KRYLOV_ROUNDINGS)[0] || self.solve_scaled(route, x)?);
            if !self.is_weighted {
                return Ok(stop);
            }
        }

        // The heavy rows are done. Solve A d = r in a norm that holds both tests, as far as rounding lets either be met.
        let measures = self.outcome.measures;
        let (allowed, floor) = (rule.tolerances(&measures), LEAST_ROUNDINGS * rule.epsilon);
        let sizes = Norms {
            plain: allowed.plain.max(floor * measures.magnitude.plain),
            scaled: allowed.scaled.max(floor * measures.magnitude.scaled),
        };
        if !(measures.residual.plain + measures.residual.scaled).is_finite() {
            return Ok(Stop::Breakdown);
        }
        let weights = balanced(&self.residuals.weights, sizes)?;
        let goal = Goal {
            weights: Some(&weights),
            rtol: 0.0,
            atol: sizes.scaled / 2.0,
            max_iterations: self.iterations_left(),
        };
        let (d, stop) = self.correction(route, goal)?;
        self.add(x, &d).map(|_| stop)
    }

    /// Solves the system with its rows scaled, if they are in different units, and says whether that worked.
    /// A method can fail on such rows as they are, since the heavy ones' rounding errors swamp the light ones.
    fn solve_scaled(&mut self, route: Route, x: &mut Vector<T>) -> Result<bool> {
        let weights = self.residuals.weights.to(x.device())?;
        let (on_host, ranks) = (weights.to_vec()?, self.block.a.ranks());
        let largest_of = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
        let largest = largest_of(&ranks.gather(&[largest_of(&on_host)])?);
        if !ranks.any(on_host.iter().any(|&weight| weight > 0.0 && weight < largest / WIDE_SPREAD))? {
            return Ok(false);
        }
        let rtol = self.rule.epsilon.sqrt();
        let goal = Goal { weights: Some(&weights), rtol, atol: 0.0, max_iterations: self.iterations_left() };
        let (d, stop) = self.correction(route, goal)?;
        if stop == Stop::Converged {
            self.add(x, &d)?;
        }
        Ok(stop == Stop::Converged)
    }

    /// Solves `A d = r` for the residual `r`, and records the attempt.
    fn correction(&mut self, route: Route, goal: Goal) -> Result<(Vector<'static, T>, Stop)> {
        let r = &self.residuals.values;
        let mut d = Vector::zeros(r.len(), r.device())?;
        let attempt = self.tools.run(route, goal, r, &mut d)?;
        let stop = attempt.stop;
        self.outcome.push_correction(attempt);
        Ok((d, stop))
    }

    /// `x += d`, with its new measures.
    fn add(&mut self, x: &mut Vector<T>, d: &Vector<T>) -> Result<Measures> {
        self.block.columns.add(x, d, &[true])?;
        self.measure(x)
    }

    /// Refines `x`, with this route for each correction, and returns the verdict if the answer may then be returned.
    /// Given a `null` vector, the part of the error along that does not count.
    fn refine(
        &mut self,
        route: Route,
        x: &mut Vector<T>,
        null: Option<&Vector<T>>,
    ) -> Result<Option<Verdict>> {
        let (rule, magnitude, mut iterations_left) =
            (self.rule, self.outcome.measures.magnitude, self.iterations_left());
        let weights = balanced(&self.residuals.weights, magnitude)?;
        let complement = null.map(|null| Complement::of(null, &self.residuals)).transpose()?;
        let mut columns = [Column::new(self.outcome.measures, true, self.tools.is_in_doubt)];
        let correct = |r: &mut Vector<T>| {
            let rtol = rule.rtol.clamp(rule.epsilon, rule.epsilon.sqrt());
            let goal = Goal { weights: Some(&weights), rtol, atol: 0.0, max_iterations: iterations_left };
            let mut d = Vector::zeros(r.len(), r.device())?;
            if let Some(complement) = &complement {
                r.copy_from(&complement.project_residual(r)?)?;
            }
            let attempt = self.tools.run(route, goal, r, &mut d)?;
            match &complement {
                Some(complement) => r.copy_from(&complement.project(&d)?)?,
                None => r.copy_from(&d)?,
            }
            // A correction is a step of inverse iteration, so with a definite matrix its quotient comes near the least eigenvalue.
            if self.tools.is_in_doubt && self.tools.complete.is_some() {
                let quotient =
                    quotients(self.block.a, r, &mut Residuals::new(self.block.columns, r.device())?)?[0];
                if quotient > 0.0 {
                    self.least_eigenvalue = self.least_eigenvalue.min(quotient / MIXING);
                }
            }
            // With the least eigenvalue λ, an error of δ ‖x‖ leaves a residual of at least about δ λ |A||x|.
            let unseen_error =
                attempt.relative_residual * attempt.rhs_norm / (self.least_eigenvalue * magnitude.scaled);
            iterations_left = iterations_left.saturating_sub(attempt.iterations.ceil() as usize);
            self.outcome.push_correction(attempt);
            Ok(Some(unseen_error))
        };
        refine(&self.block, x, &mut self.residuals, &mut columns, rule, correct)?;
        self.outcome.measures = columns[0].measures;
        let verdict = columns[0].verdict(rule);
        if verdict.is_none() {
            self.outcome.setbacks.push(UNPROVEN.into());
        }
        Ok(verdict)
    }

    /// Goes on from an `x` that has met the tolerance, which is enough unless it is to be polished or the matrix is in doubt.
    fn conclude_met(&mut self, route: Route, x: &mut Vector<T>, polish: bool) -> Result<Next> {
        let is_suspect = self.tools.replaces_factor && !self.tools.is_in_doubt && !self.secure(route, x)?;
        self.tools.is_in_doubt |= is_suspect;
        self.outcome.is_in_doubt |= is_suspect;
        if !self.tools.is_in_doubt {
            let verdict = if polish { self.refine(route, x, None)? } else { Some(Verdict::Met) };
            return Ok(verdict.map_or(Next::Method, Next::Nothing));
        }
        let has_factor = self.tools.complete.is_some();
        match self.probe(route)? {
            Finding::Singular { null, .. } => self.conclude_in_doubt(route, x, Some(&null)),
            // With no factor, the doubt is that Cholesky has failed. The matrix may be merely indefinite, but ill-conditioned too.
            Finding::Regular { growth } if !has_factor && !is_suspect => {
                let measures = self.outcome.measures;
                let error =
                    self.condition(growth) * ratio(measures.residual.scaled, measures.magnitude.scaled);
                let verdict = match self.rule.accept(&measures, Some(error), true) {
                    None => self.refine(route, x, None)?,
                    accepted => accepted,
                };
                Ok(verdict.map_or(Next::Method, Next::Nothing))
            }
            Finding::Unknown if !has_factor => {
                self.outcome.setbacks.push(UNPROVEN.into());
                Ok(Next::Method)
            }
            _ => self.conclude_in_doubt(route, x, None),
        }
    }

    /// Ends the solve with a matrix in doubt. If refinement cannot show its digits on this route, it would not on another.
    fn conclude_in_doubt(
        &mut self,
        route: Route,
        x: &mut Vector<T>,
        null: Option<&Vector<T>>,
    ) -> Result<Next> {
        Ok(Next::Nothing(self.refine(route, x, null)?.unwrap_or(Verdict::Failed(Stop::Stagnation))))
    }

    fn measure(&mut self, x: &Vector<T>) -> Result<Measures> {
        self.outcome.measures = self.residuals.compute(self.block.a, x, Some(self.block.b))?[0];
        Ok(self.outcome.measures)
    }

    fn iterations_left(&self) -> usize {
        self.tools.max_iterations.saturating_sub(self.tools.spent + self.outcome.iterations().ceil() as usize)
    }
}
