//! `spargo vecchia fit`.

use std::time::{Duration, Instant};

use serde_json::json;
use spargo::{
    Dense, Device, Error, Real, Result, Work, io,
    vecchia::{self, Axis, Choice, Model, Options},
};

use super::{
    arguments::Fit,
    number, number_or_file, on_device,
    sites::{Given, Sites},
    with_samples,
};
use crate::{
    console::Console,
    devices,
    files::{Inputs, Written},
    input, plot,
    report::{Report, count, count_of},
    timing::{self, Times, timed},
};

/// For the choice of a device, before cross-validation has spoken.
const USUAL_NEIGHBORS: usize = 20;

/// The text lists this many of the singular, clamped or unobserved sites, and the JSON all.
const SITES_SHOWN: usize = 8;

pub fn run(arguments: &Fit, report: &mut Report, console: &Console) -> Result<()> {
    check_outputs(arguments, 1)?;
    let inputs = inputs(arguments, console)?;
    let (device, started) = (arguments.computing.device()?, Instant::now());
    let (options, given) = (options(arguments, &inputs, console)?, Given::read(arguments, &inputs, report)?);
    let file = inputs.read(&arguments.samples, |reader, path| reader.samples(path))?;
    report.notes_on(&arguments.samples, &file.notes);
    report.time("read", started.elapsed());
    let (samples, width) = file.samples.shape();
    report.fields(json!({ "sites": width, "samples": samples }));
    report.line("samples", format_args!("{} of {}", count(samples), count_of(width, "site")));
    check_outputs(arguments, width)?;

    let (sites, ordering) = given.analyze(arguments, &file, &options, &inputs, report)?;
    let neighbors = match &sites {
        Sites::Pattern(analysis) => analysis.transposed_pattern().nnz() / width,
        Sites::Locations(_) => fixed_neighbors(arguments).unwrap_or(USUAL_NEIGHBORS).min(width),
    };
    let size = Work::regressions(width, neighbors, samples);
    let job = Job { arguments, sites, options, ordering };
    let (model, choice) = devices::work_on(
        device,
        size,
        report,
        |device, report| with_samples!(file, samples => job.fit(samples, device, report)),
    )?;
    let model = model.with_axes(Axis::of_columns(&file.names))?;
    describe(&model, &choice, report);
    write(arguments, &model, &choice, report)
}

fn fixed_neighbors(arguments: &Fit) -> Option<usize> {
    arguments.neighbors.and_then(|neighbors| neighbors.0)
}

fn check_outputs(arguments: &Fit, sites: usize) -> Result<()> {
    let Fit { output, factor, precision_matrix, plot, .. } = arguments;
    output.iter().try_for_each(|path| io::check_output(path, io::Output::Model))?;
    factor
        .iter()
        .chain(precision_matrix)
        .try_for_each(|path| io::check_output(path, io::Output::Sparse((sites, sites))))?;
    plot.as_deref().map_or(Ok(()), plot::check_output)?;
    let chooses_neighbors = arguments.locations.is_some() && fixed_neighbors(arguments).is_none();
    if plot.is_some()
        && (arguments.lambda.0.is_some() || arguments.relative_lambda.is_some())
        && !chooses_neighbors
    {
        return Err(Error::Invalid(
            "--plot draws the cross-validation, so --neighbors or --lambda must be auto".into(),
        ));
    }
    Ok(())
}

fn inputs(arguments: &Fit, console: &Console) -> Result<Inputs> {
    let Fit { output, factor, precision_matrix, plot, pattern, locations, ordering_file, .. } = arguments;
    let bounds = [&arguments.min_diagonal, &arguments.max_diagonal]
        .map(|it| it.as_deref().filter(|it| number(it).is_none()));
    let inputs =
        [Some(&*arguments.samples), pattern.as_deref(), locations.as_deref(), ordering_file.as_deref()];
    let outputs = [
        ("the model", output),
        ("the factor", factor),
        ("the precision matrix", precision_matrix),
        ("the plot", plot),
    ];
    Inputs::new(
        &[&inputs[..], &bounds].concat(),
        &outputs.map(|(what, path)| (what, path.as_deref())),
        &arguments.tables,
        console,
    )
}

fn options(arguments: &Fit, inputs: &Inputs, console: &Console) -> Result<Options> {
    let ordering = match &arguments.ordering_file {
        Some(path) => vecchia::Ordering::Given(inputs.read(path, |reader, path| reader.permutation(path))?),
        None => arguments.ordering.clone().unwrap_or_default(),
    };
    let mut options =
        Options::default().center(!arguments.no_center).sphere(arguments.sphere).ordering(ordering);
    if let Some(neighbors) = fixed_neighbors(arguments) {
        options = options.neighbors(neighbors);
    }
    if let Some(lambda) = arguments.lambda.0 {
        options = options.lambda(lambda);
    }
    if let Some(share) = arguments.relative_lambda {
        options = options.relative_lambda(share);
    }
    if let Some(given) = &arguments.min_diagonal {
        options = options.min_diagonal(&number_or_file(given, &[], inputs)?);
    }
    if let Some(given) = &arguments.max_diagonal {
        options = options.max_diagonal(&number_or_file(given, &[], inputs)?);
    }
    Ok(options.progress(console.progress.clone()))
}

struct Job<'a> {
    arguments: &'a Fit,
    sites: Sites,
    options: Options,
    /// The time that the analysis has taken so far.
    ordering: Duration,
}

impl Job<'_> {
    fn fit<T: Real>(
        &self,
        samples: &Dense<T>,
        device: &Device,
        report: &mut Report,
    ) -> Result<(Model, Choice)> {
        let samples = timing::upload(device, report, || on_device(samples, device))?;
        let ((analysis, planning), (choice, validating)) = match &self.sites {
            Sites::Pattern(analysis) => {
                let (analysis, planning) = timed(device, || analysis.to(device))?;
                let chosen = timed(device, || analysis.choose(&samples, &self.options))?;
                ((analysis, planning), chosen)
            }
            Sites::Locations(locations) => {
                let (locations, adapting) = timed(device, || locations.adapted_to(&samples, &self.options))?;
                let chosen = timed(device, || locations.choose(&samples, &self.options))?;
                let (analysis, planning) =
                    timed(device, || locations.analyze(chosen.0.neighbors)?.to(device))?;
                ((analysis, adapting + planning), chosen)
            }
        };
        report.time("analyze", self.ordering + planning);
        if !choice.trials.is_empty() {
            report.time("validate", validating);
        }
        let mut times = Times::default();
        let model = times
            .repeat(device, self.arguments.computing.repeat, || analysis.fit(&samples, &choice.options))?;
        report.time("factor", times.typical());
        devices::report_memory(device, report)?;
        Ok((model, choice))
    }
}

fn describe(model: &Model, choice: &Choice, report: &mut Report) {
    let Choice { neighbors, lambda, relative_lambda, trials, .. } = choice;
    let (nnz, most) = (model.analysis().transposed_pattern().nnz(), model.analysis().neighbors());
    report.fields(json!({ "neighbors": most, "nnz": nnz, "lambda": lambda, "objective": model.objective() }));
    report.line(
        "factor",
        format_args!("{}, with up to {} a site", count_of(nnz, "entry"), count_of(most, "neighbour")),
    );
    report.field("relative_lambda", *relative_lambda);
    let relative =
        relative_lambda.map(|share| format!(" in the mean; {share:.4e} of each site's own sum of squares"));
    report.line("lambda", format_args!("{lambda:.4e}{}", relative.unwrap_or_default()));
    report.line("objective", model.objective());
    if let Some(chosen) = trials.iter().find(|trial| (trial.neighbors, trial.lambda) == (*neighbors, *lambda))
    {
        let loss = chosen.mean_negative_log_likelihood;
        report.line(
            "held out",
            format_args!(
                "a mean negative log-likelihood of {loss:.4}, the best of {} candidates",
                trials.len()
            ),
        );
    }
    let trials = trials.iter().map(|trial| {
        json!({ "neighbors": trial.neighbors, "lambda": trial.lambda, "mean_negative_log_likelihood": trial.mean_negative_log_likelihood })
    });
    report.field("trials", Vec::from_iter(trials));
    for (label, sites) in
        [("singular", model.singular()), ("clamped", model.clamped()), ("unobserved", model.unobserved())]
    {
        report.field(label, sites);
        if !sites.is_empty() {
            let shown = Vec::from_iter(sites.iter().take(SITES_SHOWN).map(u32::to_string)).join(", ");
            let more = if sites.len() > SITES_SHOWN { ", ..." } else { "" };
            report.line(
                label,
                format_args!("{} of the sites, counted from 0: {shown}{more}", count(sites.len())),
            );
        }
    }
}

fn write(arguments: &Fit, model: &Model, choice: &Choice, report: &mut Report) -> Result<()> {
    let (mut written, title) = (Written::default(), input::title(&arguments.samples));
    written.add(arguments.output.as_deref(), |path| model.save(path))?;
    written.add(arguments.factor.as_deref(), |path| io::write_sparse(path, &*model.factor()?))?;
    written
        .add(arguments.precision_matrix.as_deref(), |path| io::write_sparse(path, &*model.precision()?))?;
    written.add(arguments.plot.as_deref(), |path| plot::validation(path, &title, choice))?;
    written.commit(report)
}
