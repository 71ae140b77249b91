//! `spargo gp fit`.

use std::time::Instant;

use serde_json::json;
use spargo::{
    Result,
    gp::{Field, Model, Options, Sites, Summary},
    io,
};

use super::{Locations, arguments::Fit};
use crate::{
    console::Console,
    devices,
    files::{Inputs, Written},
    input, plot,
    report::{Report, count, count_of},
    timing::{Times, timed},
};

pub fn run(arguments: &Fit, report: &mut Report, console: &Console) -> Result<()> {
    let Fit { locations, values, covariates, output, plot, computing, .. } = arguments;
    output.iter().try_for_each(|path| io::check_output(path, io::Output::Model))?;
    plot.as_deref().map_or(Ok(()), plot::check_output)?;
    let inputs = Inputs::new(
        &[Some(locations), Some(values), covariates.covariates.as_deref()],
        &[("the model", output.as_deref()), ("the plot", plot.as_deref())],
        &arguments.tables,
        console,
    )?;
    let (device, started) = (computing.device()?, Instant::now());
    let mut locations = Locations::read(locations, arguments.sphere, &[], &inputs)?;
    let file = locations.read_beside(values, arguments.value_column.as_slice(), "--value-column", report)?;
    let title = file.names().first().cloned().unwrap_or_else(|| input::title(values));
    let (base, observed) = (locations.file.index_base, file.into_vector::<f64>()?.into_vec()?);
    let (sites, coordinates) = locations.into_sites(covariates, report)?;
    plot.iter().try_for_each(|_| plot::check_map(&coordinates))?;
    report.time("read", started.elapsed());

    let options = options(arguments, console);
    let model = devices::work_on(device, options.work(observed.len()), report, |device, report| {
        let (field, ordering) = timed(device, || Field::new(&sites, &observed, &options, device))?;
        report.time("analyze", ordering);
        let mut times = Times::default();
        let model = times.repeat(device, computing.repeat, || field.fit())?;
        report.time("fit", times.typical());
        devices::report_memory(device, report).map(|()| model)
    });
    let model = model.map_err(|error| error.counting_from(base))?;
    describe(&model, report);

    let mut written = Written::default();
    written.add(output.as_deref(), |path| model.save(path))?;
    written.add(plot.as_deref(), |path| {
        let grid = plot::grid_over(&model.coordinates())?;
        let prediction = model.predict_with_progress(&Sites::new(&grid)?, &console.progress)?;
        plot::maps(path, &title, model.names()[0], &grid, [prediction.mean(), &prediction.deviations()?])
    })?;
    written.commit(report)
}

fn options(arguments: &Fit, console: &Console) -> Options {
    let mut options = Options::default()
        .smoothness(arguments.smoothness)
        .trend(arguments.trend)
        .anisotropic(arguments.anisotropic)
        .sphere(arguments.sphere)
        .ordering(arguments.ordering.clone())
        .progress(console.progress.clone());
    options = arguments.neighbors.into_iter().fold(options, Options::neighbors);
    options = arguments.max_iterations.into_iter().fold(options, Options::max_iterations);
    options = arguments.variance.into_iter().fold(options, Options::variance);
    options = arguments.range.as_deref().into_iter().fold(options, Options::ranges);
    arguments.nugget.into_iter().fold(options, Options::nugget)
}

fn describe(model: &Model, report: &mut Report) {
    let Summary { negative_log_likelihood, iterations, missing, copies, standard_errors: errors, .. } =
        model.summary();
    let (estimates, sites) = (model.parameters(), model.permutation().len());
    let (coefficients, coefficient_errors) =
        (model.coefficients(), &model.summary().coefficient_standard_errors);
    let range = |ranges: &[f64]| if model.is_anisotropic() { json!(ranges) } else { json!(ranges[0]) };
    report.fields(json!({
        "sites": sites,
        "missing": missing,
        "copies": copies,
        "neighbors": model.neighbors().min(sites - 1),
        "variance": estimates.variance,
        "range": range(&estimates.ranges),
        "nugget": estimates.nugget,
        "coefficients": coefficients,
        "standard_errors": {
            "variance": errors.variance,
            "range": range(&errors.ranges),
            "nugget": errors.nugget,
            "coefficients": coefficient_errors,
        },
        "negative_log_likelihood": negative_log_likelihood,
        "iterations": iterations,
    }));

    report.line("sites", count(sites));
    for (rows, cause) in
        [(*missing, "without a value"), (*copies, "with the site and the value of an earlier one")]
    {
        if rows > 0 {
            report.line("left out", format_args!("{} {cause}", count_of(rows, "row")));
        }
    }
    let with_errors = |estimates: &[f64], errors: &[f64]| {
        let show = |(estimate, error): (&f64, &f64)| match error {
            0.0 => format!("{estimate:.4e} (fixed)"),
            _ => format!("{estimate:.4e} ± {error:.1e}"),
        };
        Vec::from_iter(estimates.iter().zip(errors).map(show)).join(", ")
    };
    report.line("variance", with_errors(&[estimates.variance], &[errors.variance]));
    report.line("range", with_errors(&estimates.ranges, &errors.ranges));
    report.line("nugget", with_errors(&[estimates.nugget], &[errors.nugget]));
    if !coefficients.is_empty() {
        report.line("trend", with_errors(&coefficients, coefficient_errors));
    }
    let iterations = count_of(*iterations, "iteration");
    report.line(
        "fit",
        format_args!("a negative log-likelihood of {negative_log_likelihood:.3}, after {iterations}"),
    );
}
