//! A Vecchia model's field, given observations.

use pyo3::prelude::*;
use spargo::{
    Device, Error,
    vecchia::{self, Observed},
};

use crate::{
    array::{Array, Place},
    call::{Exclusive, Interrupt},
    errors::Outcome,
    matrix::Matrix,
    vecchia::Model,
};

#[derive(FromPyObject)]
enum Operator {
    Combinations(Py<Matrix>),
    Sites(Vec<i64>),
}

#[pyclass(frozen, module = "spargo._native")]
pub struct Posterior {
    posterior: Exclusive<vecchia::Posterior>,
    interrupt: Interrupt,
}

#[pymethods]
impl Posterior {
    #[new]
    fn new(
        py: Python,
        model: &Model,
        operator: Operator,
        values: &Array,
        noise_variances: &Array,
    ) -> Outcome<Self> {
        let (interrupt, cpu) = (Interrupt::default(), Device::cpu());
        let posterior = interrupt.run(py, &[], || {
            let (values, variances) = (values.dense_on(&cpu, "y")?, noise_variances.values()?);
            let condition =
                |observed| model.0.condition(observed, &values, variances.as_slice()?, &interrupt.progress());
            match &operator {
                Operator::Combinations(h) => condition(Observed::Combinations(&h.get().view()?)),
                Operator::Sites(sites) => {
                    let number = |&site: &i64| {
                        u32::try_from(site)
                            .map_err(|_| Error::Invalid(format!("{site} is not the number of a site")))
                    };
                    condition(Observed::Sites(&sites.iter().map(number).collect::<Result<Vec<_>, _>>()?))
                }
            }
        })?;
        Ok(Self { posterior: posterior.into(), interrupt })
    }

    fn mean(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.run(py, place, |posterior| Array::of_dense(posterior.mean().to(&place.device)?, place))
    }

    fn deviations(&self, py: Python, place: &Place) -> Outcome<Array> {
        self.run(py, place, |posterior| Array::of_vector(posterior.deviations()?, place))
    }

    fn sample(&self, py: Python, count: usize, seed: u64, place: &Place) -> Outcome<Array> {
        self.run(py, place, |posterior| Array::of_dense(posterior.sample(count, seed)?, place))
    }
}

impl Posterior {
    fn run(
        &self,
        py: Python,
        place: &Place,
        work: impl FnOnce(&mut vecchia::Posterior) -> spargo::Result<Array> + Send,
    ) -> Outcome<Array> {
        let posterior = &mut *self.posterior.lock(py)?;
        self.interrupt.run(py, &[place], || work(posterior))
    }
}
