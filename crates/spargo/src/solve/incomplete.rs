//! The incomplete factorization of a real or a complex matrix.
//!
//! A complex one is factored as the real one of twice the size and twice the block size, in which `a + ib` is `[a −b; b a]`.

use crate::{Bsr, Error, MAX_BLOCK_SIZE, Pattern, Result, Scalar, Vector, error::require, ilu};

pub(super) struct Incomplete<T: Scalar> {
    real_form: Option<Bsr<'static, T::Real>>,
    analysis: ilu::Analysis,
    pub factor: Option<ilu::Factor<T::Real>>,
}

impl<T: Scalar> Incomplete<T> {
    pub fn new(pattern: &Pattern, options: &ilu::Options) -> Result<Self> {
        let (b, most, device) = (pattern.block_size(), MAX_BLOCK_SIZE / 2, pattern.device());
        require!(
            !T::IS_COMPLEX || b <= most,
            "a complex system's block size must be from 1 to {most}, not {b}"
        );
        let real_form = T::IS_COMPLEX.then(|| {
            Bsr::new(
                pattern.with_block_size(2 * b, device)?,
                Vector::for_overwrite(4 * pattern.nnz(), device)?,
            )
        });
        let real_form = real_form.transpose()?;
        let analysis = ilu::Analysis::new(real_form.as_ref().map_or(pattern, Bsr::pattern), options)?;
        Ok(Self { real_form, analysis, factor: None })
    }

    pub fn refactor(&mut self, a: &Bsr<T>) -> Result<()> {
        let real = real_form(a, &mut self.real_form)?;
        let factored = match &mut self.factor {
            Some(factor) => factor.refactor(&real),
            none => self.analysis.factor(&real).map(|factor| *none = Some(factor)),
        };
        factored.map_err(in_own_numbering::<T>)
    }

    pub fn autotune(&mut self, a: &Bsr<T>) -> Result<Vec<ilu::Tuned>> {
        let real = real_form(a, &mut self.real_form)?;
        let tuned = self.factor.as_mut().map_or(Ok(Vec::new()), |factor| factor.autotune(&real));
        tuned.map_err(in_own_numbering::<T>)
    }
}

/// The matrix itself if it is real, and otherwise its real form, brought up to date in `storage`.
fn real_form<'a, T: Scalar>(
    a: &'a Bsr<T>,
    storage: &'a mut Option<Bsr<'static, T::Real>>,
) -> Result<Bsr<'a, T::Real>> {
    let Some(real) = storage else { return Bsr::new(a.pattern().clone(), a.values().parts()) };
    a.write_real_form(real)?;
    Bsr::new(real.pattern().clone(), real.values().view())
}

/// Turns the rows that an error names in a real form back into the complex system's.
fn in_own_numbering<T: Scalar>(error: Error) -> Error {
    match error {
        _ if !T::IS_COMPLEX => error,
        Error::NotFinite { operand, row, column, .. } => {
            Error::not_finite(operand, row / 2, column.map(|j| j / 2))
        }
        Error::SingularPivot { row, block_size } => {
            Error::SingularPivot { row: row / 2, block_size: block_size / 2 }
        }
        Error::FactorOverflow { row, precision } => Error::FactorOverflow { row: row / 2, precision },
        _ => error,
    }
}
