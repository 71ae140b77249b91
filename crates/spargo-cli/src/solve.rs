//! `spargo solve`: reads a system, and chooses how to solve it.

use std::{path::Path, time::Instant};

use spargo::{Complex64, Dense, Device, Error, MAX_BLOCK_SIZE, Result, Scalar, cholesky, io};

use crate::{
    arguments::{Method, Solve},
    console::Console,
    dense::{self, Matrices},
    devices, direct,
    input::{self, Input},
    iterative::{self, System},
    plot,
    report::Report,
    sides::{self, Sides},
    sparse,
    substitution::Double,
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
    let mut cholesky = arguments.ordering.options(console)?.refine(arguments.refine);
    arguments.output.iter().try_for_each(|path| io::check_output(path, io::Output::Dense))?;
    arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;
    let device = arguments.computing.device()?;

    let started = Instant::now();
    let matrix = Input::open(&arguments.matrix, report, console)?;
    matrix.require_square(&arguments.matrix, "a solve")?;
    if matrix.is_single_precision() {
        cholesky = cholesky.symmetry_tolerance(dense::SINGLE_TOLERANCE);
    }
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
        true => solve::<Complex64>(files, arguments, &options, &cholesky, device, report, console),
        false => solve::<f64>(files, arguments, &options, &cholesky, device, report, console),
    }
}

fn solve<T: Double>(
    files: Files,
    arguments: &Solve,
    options: &spargo::Options,
    cholesky: &cholesky::Options,
    device: Option<Device>,
    report: &mut Report,
    console: &Console,
) -> Result<()> {
    let Files { matrix, rhs, guess, started } = files;
    let (n, base, batch_count) = (matrix.shape().0, matrix.index_base(), matrix.batch_count());
    let given = rhs.map(|file| Sides::<T>::read(file, n, batch_count)).transpose()?;
    let is_several = given.as_ref().is_some_and(|b| !b.is_single());
    let may_factor = matches!(arguments.method, Method::Auto | Method::Cholesky);
    let must_factor = arguments.method == Method::Cholesky || batch_count.is_some() || is_several;
    if must_factor && !may_factor {
        let what = if batch_count.is_some() { "a batch is" } else { "several right-hand sides are" };
        return Err(Error::Invalid(format!("{what} solved only with --method cholesky")));
    }
    let block_size = match arguments.block_size {
        _ if must_factor => matrix.gallery_block_size(),
        None => default_block_size::<T>(&matrix, report),
        Some(block_size) => block_size,
    };
    // Whether the system is solved, or else left to an iterative method.
    let try_direct = |report: &mut Report, solve: &mut dyn FnMut(&mut Report) -> Result<()>| {
        let before = report.clone();
        report.time("read", started.elapsed());
        let why = match solve(report) {
            Err(error @ Error::NotPositiveDefinite { .. }) if !must_factor => error.to_string(),
            Err(error @ Error::OutOfMemory { .. }) if !must_factor => {
                format!("the Cholesky factor does not fit ({error})")
            }
            Err(error @ Error::NotPositiveDefinite { .. })
                if is_several && arguments.method == Method::Auto =>
            {
                report.note("an iterative method would take over with a single right-hand side");
                return Err(error);
            }
            outcome => return outcome.map(|()| true),
        };
        *report = before;
        report.note(format!("{why}, so an iterative method took over"));
        Ok(false)
    };

    let (a, b, read) = if may_factor
        && !matrix.is_sparse()
        && !arguments.ordering.is_given()
        && arguments.refine == 0
    {
        let mut a = Matrices::<T>::new(matrix, console.progress.clone())?;
        let (b, read) = (given.map_or_else(|| Sides::of_dense(&a, report), Ok)?, started.elapsed());
        if (must_factor || a.looks_definite()?)
            && try_direct(report, &mut |report| {
                direct::solve_dense(&mut a, &b, arguments, device.clone(), report)
            })?
        {
            return Ok(());
        }
        (sparse::Matrix::new(a.values.matrix(0)?.to_csr()?.to_bsr(block_size)?, base)?, b, read)
    } else {
        let was_sparse = matrix.is_sparse();
        let mut a = sparse::Matrix::new(matrix.into_bsr::<T>(block_size)?, base)?;
        if arguments.method == Method::Cholesky {
            a = a.completed(was_sparse, report)?;
        } else if must_factor && a.is_triangle()? {
            return Err(Error::Invalid("several right-hand sides need a symmetric matrix; with --method cholesky, one triangle of a sparse one stands for it".into()));
        }
        let (b, read) = (given.map_or_else(|| Sides::of_sparse(&a, report), Ok)?, started.elapsed());
        if (must_factor || (may_factor && a.values.looks_definite()?))
            && try_direct(report, &mut |report| {
                direct::solve_sparse(&a, &b, arguments, cholesky, device.clone(), report)
            })?
        {
            return Ok(());
        }
        (a, b, read)
    };
    report.time("read", read);
    if arguments.refine > 0 || arguments.ordering.is_given() {
        report.note("an iterative solve has no use for an ordering or for --refine");
    }
    let system = System { a: a.values, b: b.values.into_values(), guess: sides::guess(guess, n)?, base };
    let x = iterative::solve(system, arguments, options, device, report)?;
    Sides { values: devices::download(Dense::from(x).into())?, are_vectors: b.are_vectors }
        .write(false, arguments, report)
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
