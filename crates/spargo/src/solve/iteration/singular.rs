//! Whether a method has stalled because the matrix is singular, and the best iterate if so.
//!
//! The probe solves `A v = 0` from a random `v`. That system has a solution whatever the matrix, so a sound method converges on it.
//! If the matrix is regular, `v` then vanishes. If it is singular, a null vector remains.

use super::{Block, Goal, Iteration, KRYLOV_ROUNDINGS, Next, Route, Rung, Verdict, balanced, ratio};
use crate::{
    Complex64, Result, Scalar, Vector,
    dense::pivots::{GAP, LEAST_COMPONENT, SINGULAR_ROUNDINGS},
    krylov::Stop,
    matrix::{Measures, Residuals},
    solve::{
        barriers::allow_null_vector,
        conditioning::{
            Complement, MIXING, has_constant_null_vector, next_eigenvalue, quotients, reciprocal,
        },
    },
};

/// Each round gains half of the digits.
const ROUNDS: usize = 6;

/// Where the probe is routine, the second round gains only this, which is enough for a sound matrix.
const SHORT_ROUND: f64 = 1e-3;

/// A probe may take this many iterations, or four times those of the attempt that stalled.
const LEAST_BUDGET: usize = 1000;

/// A round that does not converge has still helped if it leaves at most this fraction of its residual.
const USEFUL_FRACTION: f64 = 0.01;

/// The steps of inverse iteration. They need only tell a wide gap from none.
const INVERSE_STEPS: usize = 2;

pub(super) enum Finding<T> {
    /// With a null vector, and the largest `|A||d| / |A d|` of the corrections `d` that led to it, with the rows scaled.
    Singular { null: Vector<'static, T>, growth: f64 },
    /// The matrix is in doubt, and the vector that remains may belong to an eigenvalue that is small but not zero.
    IllConditioned,
    /// With the largest `|A||v| / |A v|` that it met, with the rows scaled.
    Regular { growth: f64 },
    /// The method does not solve this system either.
    Unknown,
}

impl<T: Scalar> Iteration<'_, '_, T> {
    pub(super) fn probe(&mut self, route: Route) -> Result<Finding<T>> {
        let (columns, device, epsilon) = (self.block.columns, self.block.b.device(), self.rule.epsilon);
        let end = self.tools.max_iterations.min(self.probing + self.budget());
        let (mut v, mut residuals) = (self.block.noise(0)?, Residuals::new(columns, device)?);
        let (mut has_converged, mut growth, mut growth_in_range) = (true, 1.0_f64, 1.0_f64);
        for number in 0..ROUNDS {
            // After a round, v is the error of a solve, and A v its residual.
            let measures = residuals.compute(self.block.a, &v, None)?[0];
            growth = growth.max(ratio(measures.magnitude.scaled, measures.residual.scaled));
            if self.block.norms(&v)?[0] <= LEAST_COMPONENT {
                return Ok(Finding::Regular { growth });
            }
            if self.rule.are_rounding(&measures, SINGULAR_ROUNDINGS)[1] {
                return self.classify(route, v, growth_in_range);
            }

            let weights = balanced(&residuals.weights, measures.magnitude)?;
            let is_short = number == 1 && self.tools.replaces_factor;
            let (rtol, atol) =
                (if is_short { SHORT_ROUND } else { epsilon.sqrt() }, epsilon * measures.magnitude.scaled);
            let goal = Goal {
                weights: Some(&weights),
                rtol,
                atol,
                max_iterations: end.saturating_sub(self.probing),
            };
            let mut d = Vector::zeros(columns.rows, device)?;
            let round = self.tools.run(route, goal, &residuals.values, &mut d)?;
            self.probing += round.iterations.ceil() as usize;
            has_converged &= round.converged();
            if !round.converged() && round.relative_residual > USEFUL_FRACTION {
                return Ok(Finding::Unknown);
            }
            columns.add(&mut v, &d, &[true])?;
            let of_correction = residuals.compute(self.block.a, &d, None)?[0].magnitude;
            growth_in_range = growth_in_range.max(ratio(of_correction.scaled, measures.residual.scaled));
        }
        // Along an empty column, |A||v| vanishes together with A v.
        if has_converged && self.block.norms(&v)?[0] > LEAST_COMPONENT {
            self.classify(route, v, growth_in_range)
        } else {
            Ok(Finding::Unknown)
        }
    }

    /// An estimate of the condition number of the matrix with its rows scaled, from a probe's growth.
    pub(super) fn condition(&self, growth: f64) -> f64 {
        // A solution can lie along the least mode, of which a random vector has only about 1 / √n.
        MIXING * growth * (self.block.a.global_shape().0 as f64).sqrt()
    }

    fn budget(&self) -> usize {
        LEAST_BUDGET.max(4 * self.outcome.iterations() as usize)
    }

    /// What it means that `A v` is within rounding of zero.
    fn classify(&mut self, route: Route, v: Vector<'static, T>, growth: f64) -> Result<Finding<T>> {
        if !self.tools.is_in_doubt {
            return Ok(Finding::Singular { null: v, growth });
        } else if self.tools.barrier.is_some() && self.has_constant_null_space()? {
            // The domain floats too. That null vector is mixed with the barrier's in v, but is known.
            let null = Vector::ones(v.len(), v.device())?;
            return Ok(Finding::Singular { null, growth });
        } else if self.tools.complete.as_ref().is_some_and(|factor| factor.lu().is_some()) {
            // Quotients say nothing of an unsymmetric matrix, and LU has looked for a null space itself.
            return Ok(Finding::IllConditioned);
        }
        let least = quotients(self.block.a, &v, &mut Residuals::new(self.block.columns, v.device())?)?[0];
        if self.is_null(route, &v, least)? {
            return Ok(Finding::Singular { null: v, growth });
        }
        self.least_eigenvalue = self.least_eigenvalue.min(least / MIXING);
        Ok(Finding::IllConditioned)
    }

    /// Whether a constant is a null vector from the right and from the left.
    fn has_constant_null_space(&self) -> Result<bool> {
        Ok(has_constant_null_vector(self.block.a, self.rule)? && self.tools.a.is_hermitian()?)
    }

    /// Whether the quotient `least` of `v` counts as zero, since a gap parts it from the eigenvalues that do not.
    fn is_null(&mut self, route: Route, v: &Vector<T>, least: f64) -> Result<bool> {
        if self.tools.barrier.is_some() {
            return Ok(false);
        } else if let Some(factor) = self.tools.complete.as_deref_mut() {
            return Ok(least * GAP <= next_eigenvalue(self.block.a, v, factor)?
                && least * GAP <= self.next_by_iteration(route, v)?);
        }
        if !allow_null_vector(self.tools.a, v)? {
            return Ok(false);
        }
        // With no factor, ε stands in for the next eigenvalue. A null vector is far below that, since rounding errors cancel.
        // A preconditioner can single out the least of many tiny eigenvalues, so a probe that mixes them evenly must agree.
        let even = Route { rung: Rung::Scaling, ..route };
        Ok(least * GAP <= T::EPSILON
            && (route.rung == even.rung || matches!(self.probe(even)?, Finding::Singular { .. })))
    }

    /// The least quotient in the complement of `v`, by inverse iteration on this route. It is zero if the route gets nowhere.
    ///
    /// The factor alone can miss it by far, since each lifted pivot holds an unknown still.
    fn next_by_iteration(&mut self, route: Route, v: &Vector<T>) -> Result<f64> {
        let Block { a, columns, b } = self.block;
        let (mut residuals, mut least) = (Residuals::new(columns, b.device())?, f64::INFINITY);
        let complement = Complement::of(v, &self.residuals)?;
        let (scales, mut w) = (complement.scales(b.device())?, self.block.noise(1)?);
        for _ in 0..INVERSE_STEPS {
            let to_unit_length = [reciprocal(self.block.norms(&w)?[0])];
            columns.scale(&mut w, &scales, Some(&to_unit_length))?;
            let (r, weights) = (complement.project_residual(&w)?, Some(&self.residuals.weights));
            let goal = Goal { weights, rtol: USEFUL_FRACTION, atol: 0.0, max_iterations: self.budget() };
            w.fill_bytes(0)?;
            // Any vector's quotient is a bound, so the solve need not converge.
            _ = self.tools.run(route, goal, &r, &mut w)?;
            w = complement.project(&w)?;
            least = least.min(quotients(a, &w, &mut residuals)?[0]);
        }
        Ok(least)
    }

    /// Ends the solve with a matrix that has this null vector. The route may have begun with the `direct` solution of a lifted factor.
    pub(super) fn conclude_singular(
        &mut self,
        route: Route,
        x: &mut Vector<T>,
        null: &Vector<T>,
        direct: Option<(Vector<T>, Measures)>,
    ) -> Result<Next> {
        if let Some((solution, _)) = &direct {
            // The iteration can have gained little, and only by a long step along a null vector.
            x.copy_from(solution)?;
            self.measure(x)?;
        }
        if direct.is_some() || self.tools.a.is_hermitian()? {
            let length = self.block.norms(null)?[0];
            let unit = Vec::from_iter(null.to_vec()?.iter().map(|v| v.widen() / length));
            let unsolvable = self.component(&unit, &self.residuals.values.to_vec()?)?.norm();
            if direct.is_none() && unsolvable < LEAST_COMPONENT * self.outcome.measures.residual.plain {
                // The system may well have a solution, and the method has stalled for another reason.
                return Ok(Next::Method);
            }
            self.solve_in_range(route, x, &unit)?;
        }
        if self.rule.is_met(&self.outcome.measures) {
            return match self.tools.is_in_doubt {
                true => self.conclude_in_doubt(route, x, Some(null)),
                false => Ok(Next::Nothing(Verdict::Met)),
            };
        }
        // Lifted pivots leave all that cannot be solved in their own rows. Spread over all rows, it is up to √n times smaller.
        let may_be_met =
            direct.is_some_and(|(_, measures)| self.rule.excess(&measures) <= (x.len() as f64).sqrt());
        let has_next_rung = self.tools.rungs.len() > 1;
        Ok(if may_be_met && has_next_rung {
            Next::Rung
        } else {
            Next::Nothing(Verdict::Failed(Stop::Singular))
        })
    }

    /// No `x` changes the residual's part along a null vector of a Hermitian matrix, so this solves for the rest alone.
    /// If there is no other null vector, `x` is then a least-squares solution.
    fn solve_in_range(&mut self, route: Route, x: &mut Vector<T>, unit: &[Complex64]) -> Result<()> {
        // An x that has gone far along the null vector has lost its digits, so the solve then starts anew.
        let before = self.outcome.measures;
        let has_gone_far =
            route.rung != Rung::Complete && self.rule.are_rounding(&before, KRYLOV_ROUNDINGS)[0];
        let mut candidate = if has_gone_far { Vector::zeros(x.len(), x.device()) } else { x.to(x.device()) }?;
        self.measure(&candidate)?;

        let mut rest = self.residuals.values.to_vec()?;
        let along = self.component(unit, &rest)?;
        rest.iter_mut().zip(unit).for_each(|(r, u)| *r = T::narrow(r.widen() - along * u));
        self.residuals.values.copy_from(&rest.into())?;

        // That leaves a residual within 3% of the least.
        let goal = Goal {
            weights: None,
            rtol: 0.0,
            atol: along.norm() / 4.0,
            max_iterations: self.iterations_left(),
        };
        let (d, stop) = self.correction(route, goal)?;
        let after = self.add(&mut candidate, &d)?;
        if stop == Stop::Converged && (has_gone_far || after.residual.plain < before.residual.plain) {
            return x.copy_from(&candidate);
        }
        self.measure(x).map(drop)
    }

    /// `unitᴴ v`.
    fn component(&self, unit: &[Complex64], v: &[T]) -> Result<Complex64> {
        let own: Complex64 = unit.iter().zip(v).map(|(u, v)| u.conj() * v.widen()).sum();
        Ok(self.block.a.ranks().gather(&[own])?.into_iter().sum())
    }
}
