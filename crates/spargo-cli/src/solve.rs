//! `spargo solve`: reads a system, and chooses how to solve it.

use std::{path::Path, time::Instant};

use spargo::{Bsr, Complex64, Device, Error, MAX_BLOCK_SIZE, Options, Result, Scalar, Vector, io};

use crate::{
    arguments::{Method, Solve},
    cholesky::Matrices,
    console::Console,
    direct::{self, Double, Sides},
    input::{self, Input},
    iterative::{self, System},
    plot,
    report::Report,
};

/// The files of a solve, as they were read.
struct Files {
    matrix: Input,
    rhs: Option<io::MatrixFile>,
    guess: Option<io::MatrixFile>,
    started: Instant,
}

pub fn run(arguments: &Solve, report: &mut Report, console: &Console) -> Result<()> {
    // Whatever can be refused without the matrix is refused before it is read.
    let options = iterative::options(arguments, console)?;
    arguments.output.iter().try_for_each(io::check_output)?;
    arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;
    let device = arguments.computing.device()?;

    let started = Instant::now();
    let matrix = Input::open(&arguments.matrix, report, console)?;
    matrix.require_square(&arguments.matrix, "a solve")?;
    let mut read = |path: Option<&Path>| path.map(|path| input::read(path, report, console)).transpose();
    let files = Files {
        matrix,
        rhs: read(arguments.rhs.as_deref())?,
        guess: read(arguments.guess.as_deref())?,
        started,
    };
    match files.matrix.is_complex()
        || [&files.rhs, &files.guess].into_iter().flatten().any(io::MatrixFile::is_complex)
    {
        true => solve::<Complex64>(files, arguments, &options, device, report),
        false => solve::<f64>(files, arguments, &options, device, report),
    }
}

fn solve<T: Double>(
    files: Files,
    arguments: &Solve,
    options: &Options,
    device: Option<Device>,
    report: &mut Report,
) -> Result<()> {
    let Files { matrix, rhs, guess, started } = files;
    let (n, base) = (matrix.shape().0, matrix.index_base());
    let block_size = arguments.block_size.unwrap_or_else(|| default_block_size::<T>(&matrix, report));
    let must_factor = arguments.method == Method::Cholesky || matrix.batch_size().is_some();
    if must_factor && arguments.method.krylov().is_some() {
        return Err(Error::Invalid("a batch is solved only with --method cholesky".into()));
    }

    let (a, b) = if must_factor || (arguments.method == Method::Auto && !matrix.is_sparse()) {
        let mut a = Matrices::<T>::new(matrix, report)?;
        let b = Sides::new(rhs, &a, report)?;
        // Only a direct solve takes several right-hand sides.
        let must_factor = must_factor || b.values.shape().1 != 1;
        if must_factor || a.looks_definite()? {
            let before = report.clone();
            report.time("read", started.elapsed());
            match direct::solve(&mut a, &b, arguments, device.clone(), report) {
                Err(error @ Error::NotPositiveDefinite { .. }) if !must_factor => {
                    *report = before;
                    report.note(format!("{error}, so an iterative method took over"));
                }
                outcome => return outcome,
            }
        }
        (checked(a.values.matrix(0)?.to_csr()?.to_bsr(block_size)?, base)?, b.values.into_values())
    } else {
        let a = checked(matrix.into_bsr::<T>(block_size)?, base)?;
        let b = match rhs {
            Some(file) => vector(file, n, "the right-hand side")?,
            None => {
                report.note(input::NO_RIGHT_HAND_SIDE);
                a.apply(&vec![T::ONE; n].into())?
            }
        };
        (a, b)
    };
    let guess = guess
        .map_or_else(|| Vector::zeros(n, &Device::cpu()), |file| vector(file, n, "the starting guess"))?;
    report.time("read", started.elapsed());
    iterative::solve(System { a, b, guess, base }, arguments, options, device, report)
}

fn checked<T: Scalar>(a: Bsr<T>, base: usize) -> Result<Bsr<T>> {
    a.check_finite().map(|()| a).map_err(|error| error.counting_from(base))
}

fn vector<T: Scalar>(file: io::MatrixFile, n: usize, operand: &'static str) -> Result<Vector<'static, T>> {
    let (base, vector) = (file.index_base(), file.into_vector::<T>()?);
    if vector.len() != n {
        return Err(Error::Invalid(format!(
            "{operand} has {} entries, but the matrix has {n} rows",
            vector.len()
        )));
    }
    vector.check_finite(operand).map(|()| vector).map_err(|error| error.counting_from(base))
}

/// The matrix's own block size, or its largest divisor that is supported.
fn default_block_size<T: Scalar>(matrix: &Input, report: &mut Report) -> usize {
    let (declared, most) =
        (matrix.block_size().unwrap_or(1), if T::IS_COMPLEX { MAX_BLOCK_SIZE / 2 } else { MAX_BLOCK_SIZE });
    let block_size = (1..=most.min(declared)).rfind(|&size| declared.is_multiple_of(size)).unwrap_or(1);
    if block_size != declared {
        report.note(format!(
            "the matrix's own block size, {declared}, is not from 1 to {most}, so {block_size} is used"
        ));
    }
    block_size
}
