//! `spargo solve`: files in, the library's [`System`], and a report and files out.

mod modes;
mod outcome;
pub mod ranks;
pub mod rhs;
pub mod settings;

use std::{path::Path, time::Instant};

use serde_json::json;
use spargo::{
    Batch, Complex32, Complex64, Error, Matrix, Options, Result, Setup, Solution, System, cholesky::Ordering,
    distributed::Ranks, io, supported_block_size,
};

use self::rhs::RightHandSides;
use crate::{
    arguments::{Precision, Solve},
    console::Console,
    devices,
    files::{Inputs, Written},
    input::{self, Input},
    number::Number,
    plot,
    report::Report,
    timing::Times,
};

/// The files of a solve, as they were read.
struct Files {
    matrix: Input,
    rhs: Option<io::MatrixFile>,
    guess: Option<io::MatrixFile>,
    /// With what the files add to the flags.
    options: Options,
    started: Instant,
}

/// The same in one type.
struct Problem<T> {
    a: Matrix<'static, T>,
    b: RightHandSides<T>,
    guess: Option<Batch<'static, T>>,
    options: Options,
    /// The number of the first row, in messages.
    base: usize,
}

pub fn run(arguments: &Solve, report: &mut Report, console: &Console) -> Result<()> {
    let files = Files::read(arguments, arguments.settings.options(&Ranks::default())?, report, console)?;
    let solve = match (files.is_complex(), arguments.precision) {
        (false, Precision::F64) => solve::<f64>,
        (false, Precision::F32) => solve::<f32>,
        (true, Precision::F64) => solve::<Complex64>,
        (true, Precision::F32) => solve::<Complex32>,
    };
    solve(files, arguments, report)
}

fn solve<T: Number>(files: Files, arguments: &Solve, report: &mut Report) -> Result<()> {
    let problem = files.into_problem::<T>(arguments, report)?;
    let Problem { a, b, guess, options, base } = &problem;
    let in_file = |error: Error| error.counting_from(*base);
    let mut system = System::new(a.view(), options).map_err(in_file)?;
    let solution =
        repeat(&mut system, a, &b.values, guess.as_ref(), arguments.repeat, report).map_err(in_file)?;
    outcome::describe(&system, &solution.report, arguments, report);
    let verdict = solution.report.check().map_err(in_file);
    problem.write(solution, arguments, report).and(verdict)
}

impl Files {
    fn read(arguments: &Solve, options: Options, report: &mut Report, console: &Console) -> Result<Self> {
        // Whatever can be refused without the matrix is refused before it is read.
        let (rhs, guess) = (arguments.rhs.as_deref(), arguments.guess.as_deref());
        let inputs = Inputs::new(
            &[
                Some(&arguments.matrix),
                rhs,
                guess,
                arguments.ordering_file.as_deref(),
                modes::file(arguments),
            ],
            &[("the solution", arguments.output.as_deref()), ("the plot", arguments.plot.as_deref())],
            &arguments.tables,
            console,
        )?
        .symmetric(&arguments.matrix, arguments.triangle.symmetric)?;
        if arguments.output.is_some() && rhs.is_none() && input::in_gallery(&arguments.matrix).is_none() {
            return Err(Error::Invalid(
                "-o needs a right-hand side after the matrix; without one, the solution is all ones".into(),
            ));
        }
        let mut options = options.progress(console.progress.clone());
        if let Some(path) = &arguments.ordering_file {
            options = options
                .ordering(Ordering::Given(inputs.read(path, |reader, path| reader.permutation(path))?));
        }
        arguments.output.iter().try_for_each(|path| io::check_output(path, io::Output::Dense))?;
        arguments.plot.as_deref().into_iter().try_for_each(plot::check_output)?;

        let started = Instant::now();
        if let Some(space) = modes::read(arguments, &inputs, report)? {
            options = options.near_null_space(space);
        }
        let matrix = Input::open(&arguments.matrix, &inputs, report)?;
        matrix.require_square(&arguments.matrix, "a solve", crate::input::USE_LSTSQ)?;
        if matrix.is_single_precision() {
            options = options.rounded_to_single();
        }
        let mut read = |path: &Path| {
            inputs
                .read(path, |reader, path| reader.vectors(path))
                .inspect(|file| report.notes_on(path, &file.notes))
        };
        Ok(Self {
            matrix,
            rhs: rhs.map(&mut read).transpose()?,
            guess: guess.map(read).transpose()?,
            options,
            started,
        })
    }

    fn is_complex(&self) -> bool {
        self.matrix.is_complex()
            || [&self.rhs, &self.guess].into_iter().flatten().any(io::MatrixFile::is_complex)
    }

    fn into_problem<T: Number>(self, arguments: &Solve, report: &mut Report) -> Result<Problem<T>> {
        let Self { matrix, rhs, guess, options, started } = self;
        let (n, base, batch_count) = (matrix.shape().0, matrix.index_base(), matrix.batch_count());
        let read = |file: Option<io::MatrixFile>, operand| {
            file.map(|file| RightHandSides::<T>::read(file, operand, ("the matrix", n), batch_count))
                .transpose()
        };
        let (given, guess) = (read(rhs, "the right-hand side")?, read(guess, "the starting guess")?);
        let in_file = |error: Error| error.counting_from(base);
        let a = into_matrix::<T>(matrix, arguments, report).map_err(in_file)?;
        let b = match given {
            Some(b) => b,
            None => {
                RightHandSides::for_ones(&a, arguments.settings.has("transpose"), report).map_err(in_file)?
            }
        };
        if batch_count.is_some() && !b.are_vectors {
            arguments.output.iter().try_for_each(|path| io::check_output(path, io::Output::Batch))?;
        }
        report.time("read", started.elapsed());
        report.fields(json!({ "n": n, "nnz": a.nnz(), "type": T::DTYPE, "converged": false }));
        let options = options.counting_from(base).solves(b.values.shape().1);
        Ok(Problem { a, b, guess: guess.map(|guess| guess.values), options, base })
    }
}

impl<T: Number> Problem<T> {
    /// Writes the plot, and the solution if the solve converged. A batch is written also if some of its matrices failed.
    fn write(&self, solution: Solution<T>, arguments: &Solve, report: &mut Report) -> Result<()> {
        let (mut written, title) = (Written::default(), input::title(&arguments.matrix));
        written.add(arguments.plot.as_deref(), |path| plot::convergence(path, &title, &solution.report))?;
        let is_batch = matches!(self.a, Matrix::Batch(_));
        let output = arguments.output.as_deref().filter(|_| solution.report.converged() || is_batch);
        written.add(output, |path| RightHandSides { values: solution.x, ..self.b }.write(is_batch, path))?;
        written.commit(report)
    }
}

/// The matrix as its file stores it, in the blocks that come with it unless others are asked for.
fn into_matrix<T: Number>(
    input: Input,
    arguments: &Solve,
    report: &mut Report,
) -> Result<Matrix<'static, T>> {
    let block_size = match input.block_size() {
        Some(declared) if input.is_sparse() && !arguments.settings.has("block_size") => {
            let supported = supported_block_size(declared);
            if supported != declared {
                report.note(format!(
                    "the matrix's own block size, {declared}, is not supported, so {supported} is used"
                ));
            }
            Some(supported)
        }
        _ => None,
    };
    input.into_matrix(block_size)
}

/// Solves, and then factors and solves `repeats` more times. It reports the time of each phase.
fn repeat<'a, T: Number>(
    system: &mut System<'a, T>,
    a: &'a Matrix<T>,
    b: &Batch<T>,
    guess: Option<&Batch<T>>,
    repeats: usize,
    report: &mut Report,
) -> Result<Solution<T>> {
    let first = system.setup().clone();
    let (mut factoring, mut solving) = (Times::default(), Times::default());
    let solution = loop {
        factoring.push(system.setup().factor);
        let solution = solving.run(&spargo::Device::cpu(), || system.solve_many(b, guess))?;
        if solving.len() > repeats {
            break solution;
        }
        system.refactor(a.view())?;
    };
    report_analysis(&first, report);
    report.time("factor", factoring.typical());
    report.time("solve", solving.typical());
    devices::report_memory(system.device(), report).map(|()| solution)
}

/// Reports the times that only the first factorization has.
fn report_analysis(first: &Setup, report: &mut Report) {
    first.upload.inspect(|&time| report.time("upload", time));
    report.time("analyze", first.analyze);
    if let Some((time, tuned)) = &first.autotune {
        report.time("autotune", *time);
        let threads = tuned.iter().map(|it| (it.stage.to_string(), it.threads));
        report.field("tuned_threads", serde_json::Value::from_iter(threads));
    }
}
