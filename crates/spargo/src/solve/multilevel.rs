//! The multilevel preconditioner of a solve, which is kept from matrix to matrix for as long as it serves.

use super::{Options, options::Family};
use crate::{Bsr, Error, Result, Scalar, amg, cpr, krylov::Preconditioner};

/// A hierarchy is built anew once a solve takes this many times the iterations that it took on its own matrix, and a few more.
const MOST_SLOWDOWN: (f64, f64) = (2.0, 5.0);

enum Built<T> {
    Amg(amg::Hierarchy<T>),
    Cpr(Box<cpr::Preconditioner<T>>),
}

#[derive(Default)]
pub(super) struct Multilevel<T> {
    built: Option<Built<T>>,
    /// What became of it for the current matrix.
    outcome: Option<Result<()>>,
    /// Whether its prolongations are those of an earlier matrix.
    is_reused: bool,
    /// The most iterations of a solve with its own matrix, and with the current one.
    first_iterations: Option<f64>,
    iterations: Option<f64>,
}

impl<T: Scalar> Multilevel<T> {
    /// Forgets what was made of the last matrix's values, and the whole hierarchy if that had become slow.
    pub fn reset(&mut self) {
        let (factor, more) = MOST_SLOWDOWN;
        let (last, first) = (self.iterations.take(), self.first_iterations);
        self.first_iterations = first.or(last);
        self.outcome = None;
        if last.zip(first).is_some_and(|(last, first)| last > factor * first + more) {
            *self = Self::default();
        }
    }

    /// Takes note of the iterations of a solve.
    pub fn observe(&mut self, iterations: f64) {
        self.iterations = Some(iterations.max(self.iterations.unwrap_or(0.0)));
    }

    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// Frees a hierarchy that was made for an earlier matrix, and says whether there was one.
    pub fn forget_if_reused(&mut self) -> bool {
        let is_reused = self.is_reused;
        if is_reused {
            *self = Self::default();
        }
        is_reused
    }

    /// Makes it ready for a matrix. A failure that another preconditioner might not share is kept, unless the options are strict.
    pub fn prepare(&mut self, family: Family, a: &Bsr<T>, options: &Options) -> Result<()> {
        if self.outcome.is_some() {
            return Ok(());
        }
        self.is_reused = self.built.is_some();
        let made = match &mut self.built {
            Some(built) => a.pattern().ranks().together(|| match built {
                Built::Amg(hierarchy) => hierarchy.refactor(a),
                Built::Cpr(stages) => stages.refactor(a),
            }),
            None => {
                let built = a.pattern().ranks().together(|| match family {
                    Family::Amg => amg::Hierarchy::new(a, &options.multigrid).map(Built::Amg),
                    _ => cpr::Preconditioner::new(a, &options.for_cpr())
                        .map(|stages| Built::Cpr(stages.into())),
                });
                built.map(|built| self.built = Some(built))
            }
        };
        self.outcome = Some(match made {
            Err(ref error) if error.is_of_preconditioner() && !options.strict => made,
            other => Ok(other?),
        });
        Ok(())
    }

    pub fn failure(&self) -> Option<&Error> {
        self.outcome.as_ref()?.as_ref().err()
    }

    pub fn get(&mut self) -> Option<&mut dyn Preconditioner<T>> {
        Some(match self.built.as_mut()? {
            Built::Amg(hierarchy) => hierarchy,
            Built::Cpr(stages) => &mut **stages,
        })
    }

    /// The size of the hierarchy, and for CPR the index of the pressure.
    pub fn summary(&self) -> Option<(&amg::Summary, Option<usize>)> {
        Some(match self.built.as_ref().filter(|_| matches!(self.outcome, Some(Ok(()))))? {
            Built::Amg(hierarchy) => (hierarchy.summary(), None),
            Built::Cpr(stages) => (stages.summary(), Some(stages.pressure_index())),
        })
    }
}
