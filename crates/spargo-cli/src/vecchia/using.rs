//! The commands that use a model: `score`, `sample` and `fill`.

use std::{path::Path, time::Instant};

use serde_json::json;
use spargo::{
    Dense, Device, Error, Feature, Layout, Real, Result, Tensor, Work,
    io::{self, Reader, SampleFile, Samples, check_distinct},
    vecchia::{Axis, Matching, Model},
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

/// A model that has been read, and where it is to run.
pub struct Loaded<'a> {
    pub model: Model,
    device: Option<Device>,
    computing: &'a Computing,
    started: Instant,
}

impl<'a> Loaded<'a> {
    pub fn new(path: &Path, computing: &'a Computing) -> Result<Self> {
        let (device, started) = (computing.device()?, Instant::now());
        Ok(Self { model: Model::load(path)?, device, computing, started })
    }

    pub fn num_sites(&self) -> usize {
        self.model.analysis().num_sites()
    }

    /// Reads samples, and puts named columns in the model's order.
    fn read(
        &self,
        path: &Path,
        read: impl FnOnce(&Reader, &Path) -> Result<SampleFile>,
        inputs: &Inputs,
        report: &mut Report,
    ) -> Result<(SampleFile, Form)> {
        let mut file = inputs.read(path, read)?;
        report.notes_on(path, &file.notes);
        check_sites(&file, path, self.num_sites(), "the model")?;
        let matching = self.model.match_sites(&Axis::of_columns(&file.names)).map_err(|error| {
            Error::Invalid(format!("{}: {error}; to go by position, say --header no", path.display()))
        })?;
        if let Some(matching) = &matching {
            report.note("the samples' columns are matched to the model's sites by name");
            file.samples = match &file.samples {
                Samples::Single(samples) => Samples::Single(matching.to_sites(samples)?),
                Samples::Double(samples) => Samples::Double(matching.to_sites(samples)?),
            };
        }
        let form = Form { shape: file.shape.clone(), reordered: matching.map(|it| (it, file.names.clone())) };
        Ok((file, form))
    }

    /// Times `work` on the model and on these samples. It has so many to go through.
    fn run<T: Real, R>(
        &self,
        given: &Dense<T>,
        samples: usize,
        report: &mut Report,
        work: impl Fn(&Model, &Dense<T>) -> Result<R>,
    ) -> Result<R> {
        self.run_as(given, samples, samples, report, work)
    }

    /// The same for work that takes as long as scoring `cost` samples.
    pub fn run_as<T: Real, R>(
        &self,
        given: &Dense<T>,
        samples: usize,
        cost: usize,
        report: &mut Report,
        work: impl Fn(&Model, &Dense<T>) -> Result<R>,
    ) -> Result<R> {
        report.time("read", self.started.elapsed());
        report.fields(json!({ "sites": self.num_sites(), "samples": samples }));
        report.line("samples", format_args!("{} of {}", count(samples), count_of(self.num_sites(), "site")));
        let size = Work::sparse_product(self.model.analysis().transposed_pattern().nnz(), cost);
        devices::work_on(self.device.clone(), size, report, |device, report| {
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

/// The shape of a file of samples, and the order and the names of its columns if that is not the model's.
struct Form {
    shape: Vec<usize>,
    reordered: Option<(Matching, Vec<String>)>,
}

/// Writes a result from any device in this form.
fn write<T: Real + Feature>(path: &Path, matrix: &Dense<T>, Form { shape, reordered }: &Form) -> Result<()> {
    if let Some((matching, names)) = reordered {
        // Without its header, the table would be read back in the model's order.
        return io::write_named(path, &matching.to_columns(matrix)?, names);
    }
    let on_host = on_device(matrix, &Device::cpu())?;
    let by_rows =
        if on_host.layout() == Layout::RowMajor { on_host } else { on_host.to_layout(Layout::RowMajor)? };
    // A table of one column would not read back as one sample.
    let is_npy = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    let shape = if is_npy { &shape[..] } else { &[matrix.shape().0, matrix.shape().1] };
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
    let (file, form) =
        loaded.read(&arguments.samples, |reader, path| reader.samples(path), &inputs, report)?;
    let (score, white) = with_samples!(file, samples => loaded.run(samples, file.samples.shape().0, report, |model, samples| {
        let white = arguments.whitened.as_ref().map(|_| model.whiten_with_progress(samples, &console.progress));
        Ok((model.score(samples, &console.progress)?, white.transpose()?))
    }))?;

    let (total, mean) = (score.log_likelihoods.iter().sum::<f64>(), score.mean_negative_log_likelihood()?);
    report.field("observed", score.observed);
    report.fields(json!({ "log_likelihood": total, "mean_negative_log_likelihood": mean }));
    report
        .line("score", format_args!("a mean negative log-likelihood of {mean:.4}, for each observed value"));
    let mut written = Written::default();
    written.add(arguments.output.as_deref(), |path| io::write_vector(path, &score.log_likelihoods.into()))?;
    if let Some(white) = white {
        written.add(arguments.whitened.as_deref(), |path| write(path, &white, &form))?;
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
    write(&arguments.output, &samples, &Form { shape: vec![draws, loaded.num_sites()], reordered: None })?;
    report.line("written", arguments.output.display());
    Ok(())
}

pub fn fill(arguments: &Fill, report: &mut Report, console: &Console) -> Result<()> {
    fn fill<T: Real + Feature>(
        loaded: &Loaded,
        samples: &Dense<T>,
        form: &Form,
        arguments: &Fill,
        report: &mut Report,
        console: &Console,
    ) -> Result<()> {
        let (filled, deviations) = loaded.run(samples, samples.shape().0, report, |model, samples| {
            if arguments.deviation.is_none() {
                return Ok((model.fill_with_progress(samples, &console.progress)?, None));
            }
            let [filled, deviations] = model.fill_with_deviations(samples, &console.progress)?;
            Ok((filled, Some(deviations)))
        })?;
        let filled = on_device(&filled, &Device::cpu())?;
        let gaps_in = |matrix: &Dense<T>| {
            matrix.values().as_slice().map(|values| values.iter().filter(|it| it.is_nan()).count())
        };
        let gaps = gaps_in(samples)? - gaps_in(&filled)?;
        report.field("filled", gaps);
        report.line("filled", count_of(gaps, "value"));
        let mut written = Written::default();
        written.add(Some(&arguments.output), |path| write(path, &filled, form))?;
        if let Some(deviations) = deviations {
            written.add(arguments.deviation.as_deref(), |path| write(path, &deviations, form))?;
        }
        written.commit(report)
    }
    let outputs = [
        ("the filled samples", Some(&*arguments.output)),
        ("the deviations", arguments.deviation.as_deref()),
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
    let read = |reader: &Reader, path: &Path| reader.samples_with_gaps(path, loaded.num_sites());
    let (file, form) = loaded.read(&arguments.samples, read, &inputs, report)?;
    with_samples!(file, samples => fill(&loaded, samples, &form, arguments, report, console))
}
