//! Numbers that arrive one by one, and are kept as real ones until one has an imaginary part.

use super::{
    failure::{Outcome, refuse},
    file::{Stored, Values},
    number::Number,
};
use crate::{Complex64, Coo, Dense, Layout, device::host, matrix::check_entry_count};

#[derive(Default)]
pub(super) struct Numbers {
    real: Vec<f64>,
    /// Empty until a complex number comes.
    imaginary: Vec<f64>,
}

impl Numbers {
    pub fn extend(&mut self, numbers: &[Number]) -> Outcome<()> {
        check_entry_count(self.real.len() + numbers.len())?;
        if !self.imaginary.is_empty() || numbers.iter().any(|number| number.1.is_some()) {
            let missing = self.real.len() - self.imaginary.len();
            host::reserve(&mut self.imaginary, missing + numbers.len())?;
            self.imaginary.resize(self.real.len(), 0.0);
            self.imaginary.extend(numbers.iter().map(|number| number.1.unwrap_or(0.0)));
        }
        host::reserve(&mut self.real, numbers.len())?;
        self.real.extend(numbers.iter().map(|number| number.0));
        Ok(())
    }

    fn complex(&self) -> Outcome<Option<Vec<Complex64>>> {
        let number = |k: usize| Complex64::new(self.real[k], self.imaginary[k]);
        Ok((!self.imaginary.is_empty()).then(|| host::tabulate(self.real.len(), number)).transpose()?)
    }

    /// The numbers as the rows of a matrix.
    pub fn into_dense(self, columns: usize) -> Outcome<Values> {
        if self.real.is_empty() {
            refuse!("the file has no row of numbers");
        }
        let shape = (self.real.len() / columns, columns);
        Ok(match self.complex()? {
            Some(values) => Values::Complex(Stored::Dense(Dense::new(shape, Layout::RowMajor, values)?)),
            None => Values::Real(Stored::Dense(Dense::new(shape, Layout::RowMajor, self.real)?)),
        })
    }

    /// The numbers as entries, in these rows and columns of a matrix of this shape.
    pub fn into_sparse(self, shape: (usize, usize), rows: Vec<u32>, columns: Vec<u32>) -> Outcome<Values> {
        Ok(match self.complex()? {
            Some(values) => Values::Complex(Stored::Sparse(Coo { shape, rows, columns, values })),
            None => Values::Real(Stored::Sparse(Coo { shape, rows, columns, values: self.real })),
        })
    }
}
