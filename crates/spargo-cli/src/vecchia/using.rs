//! The commands that use a model: `score`, `sample` and `fill`.

use std::{path::Path, time::Instant};

use serde_json::json;
use spargo::{
    Dense, Device, Feature, Layout, Real, Result, Tensor,
    internal::check_distinct,
    io::{self, SampleFile},
    vecchia::Model,
};

use super::{
    arguments::{Fill, Sample, Score},
    check_sites, on_device, with_samples,
};
use crate::{
    arguments::Computing,
    console::Console,
    devices,
    files::{Inputs, Written},
    report::{Report, count, count_of},
    timing::{self, Times},
};

/// The CPU takes as long for one entry of T and one sample as for this many flops of a factorization.
const FLOPS_PER_TERM: f64 = 20.0;

/// A model that has been read, and where it is to run.
struct Loaded<'a> {
    model: Model,
    device: Option<Device>,
    computing: &'a Computing,
    started: Instant,
}

impl<'a> Loaded<'a> {
    fn new(path: &Path, computing: &'a Computing) -> Result<Self> {
        let (device, started) = (computing.device()?, Instant::now());
        Ok(Self { model: Model::load(path)?, device, computing, started })
    }

    fn num_sites(&self) -> usize {
        self.model.analysis().num_sites()
    }

    fn admit(&self, file: &SampleFile, path: &Path, report: &mut Report) -> Result<()> {
        report.notes_on(path, &file.notes);
        check_sites(file, path, self.num_sites(), "the model")
    }

    /// Times `work` on the model and on these samples. It has so many to go through.
    fn run<T: Real, R>(
        &self,
        given: &Dense<T>,
        samples: usize,
        report: &mut Report,
        work: impl Fn(&Model, &Dense<T>) -> Result<R>,
    ) -> Result<R> {
        report.time("read", self.started.elapsed());
        report.fields(json!({ "sites": self.num_sites(), "samples": samples }));
        report.line("samples", format_args!("{} of {}", count(samples), count_of(self.num_sites(), "site")));
        let terms = self.model.analysis().transposed_pattern().nnz() as f64 * samples as f64;
        devices::work_on(self.device.clone(), FLOPS_PER_TERM * terms, report, |device, report| {
            let (uploaded, given) = timing::upload(device, report, || {
                Ok((
                    device.cuda_ordinal().map(|_| self.model.to(device)).transpose()?,
                    on_device(given, device)?,
                ))
            })?;
            let mut times = Times::default();
            let result = times.repeat(device, self.computing.repeat, || {
                work(uploaded.as_ref().unwrap_or(&self.model), &given)
            })?;
            report.time("compute", times.typical());
            devices::report_memory(device, report).map(|()| result)
        })
    }
}

/// Writes a matrix from any device as an array of this shape.
fn write<T: Real + Feature>(path: &Path, matrix: &Dense<T>, shape: &[usize]) -> Result<()> {
    let on_host = on_device(matrix, &Device::cpu())?;
    let by_rows =
        if matrix.layout() == Layout::RowMajor { on_host } else { on_host.to_layout(Layout::RowMajor)? };
    // A table of one column would not read back as one sample.
    let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    let shape = if is_npy { shape } else { &[matrix.shape().0, matrix.shape().1] };
    io::write_tensor(path, &Tensor::new(shape, by_rows.into_values())?)
}

pub fn score(arguments: &Score, report: &mut Report, console: &Console) -> Result<()> {
    let outputs = [
        ("the log-likelihoods", arguments.output.as_deref()),
        ("the whitened samples", arguments.whitened.as_deref()),
    ];
    outputs
        .iter()
        .filter_map(|output| output.1)
        .try_for_each(|path| io::check_output(path, io::Output::Tensor(&[])))?;
    let inputs = Inputs::new(
        &[Some(&arguments.model), Some(&arguments.samples)],
        &outputs,
        &arguments.tables,
        console,
    )?;
    let loaded = Loaded::new(&arguments.model, &arguments.computing)?;
    let file = inputs.read(&arguments.samples, |reader, path| reader.samples(path))?;
    loaded.admit(&file, &arguments.samples, report)?;
    let (densities, white) = with_samples!(file, samples => loaded.run(samples, file.samples.shape().0, report, |model, samples| {
        Ok((model.log_likelihoods(samples)?, arguments.whitened.as_ref().map(|_| model.whiten(samples)).transpose()?))
    }))?;

    let total: f64 = densities.iter().sum();
    let mean = -total / (densities.len() * loaded.num_sites()) as f64;
    report.fields(json!({ "log_likelihood": total, "mean_negative_log_likelihood": mean }));
    report
        .line("score", format_args!("a mean negative log-likelihood of {mean:.4}, for each sample and site"));
    let mut written = Written::default();
    written.add(arguments.output.as_deref(), |path| io::write_vector(path, &densities.into()))?;
    if let Some(white) = white {
        written.add(arguments.whitened.as_deref(), |path| write(path, &white, &file.shape))?;
    }
    written.commit(report)
}

pub fn sample(arguments: &Sample, report: &mut Report, console: &Console) -> Result<()> {
    io::check_output(&arguments.output, io::Output::Tensor(&[]))?;
    check_distinct(&[&arguments.model], &[("the draws", &arguments.output)])?;
    let (loaded, draws) = (Loaded::new(&arguments.model, &arguments.computing)?, arguments.count as usize);
    report.field("seed", arguments.seed);
    let none = Dense::<f64>::zeros((0, 0), Layout::RowMajor, &Device::cpu())?;
    let samples = loaded.run(&none, draws, report, |model, _| {
        model.sample_with_progress(draws, arguments.seed, &console.progress)
    })?;
    write(&arguments.output, &samples, &[draws, loaded.num_sites()])?;
    report.line("written", arguments.output.display());
    Ok(())
}

pub fn fill(arguments: &Fill, report: &mut Report, console: &Console) -> Result<()> {
    fn fill<T: Real + Feature>(
        loaded: &Loaded,
        samples: &Dense<T>,
        shape: &[usize],
        path: &Path,
        report: &mut Report,
        console: &Console,
    ) -> Result<()> {
        let filled = loaded.run(samples, samples.shape().0, report, |model, samples| {
            model.fill_with_progress(samples, &console.progress)
        })?;
        let gaps = samples.values().as_slice()?.iter().filter(|value| !value.is_finite()).count();
        report.field("filled", gaps);
        report.line("filled", count_of(gaps, "value"));
        write(path, &filled, shape).map(|()| report.line("written", path.display()))
    }
    io::check_output(&arguments.output, io::Output::Tensor(&[]))?;
    let outputs = [("the filled samples", Some(&*arguments.output))];
    let inputs = Inputs::new(
        &[Some(&arguments.model), Some(&arguments.samples)],
        &outputs,
        &arguments.tables,
        console,
    )?;
    let loaded = Loaded::new(&arguments.model, &arguments.computing)?;
    let file =
        inputs.read(&arguments.samples, |reader, path| reader.samples_with_gaps(path, loaded.num_sites()))?;
    loaded.admit(&file, &arguments.samples, report)?;
    with_samples!(file, samples => fill(&loaded, samples, &file.shape, &arguments.output, report, console))
}
