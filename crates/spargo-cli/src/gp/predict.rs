//! `spargo gp predict`.

use std::time::Instant;

use spargo::{Result, Vector, gp::Model, io};

use super::{Locations, arguments::Predict};
use crate::{
    console::Console,
    devices,
    files::{Inputs, Written},
    input, plot,
    report::{Report, count},
    timing::Times,
};

pub fn run(arguments: &Predict, report: &mut Report, console: &Console) -> Result<()> {
    let Predict {
        model: model_path, locations, covariates, output, deviation, draws, plot, computing, ..
    } = arguments;
    let outputs = [
        ("the means", output.as_deref()),
        ("the deviations", deviation.as_deref()),
        ("the draws", draws.draws.as_deref()),
        ("the plot", plot.as_deref()),
    ];
    outputs[..3]
        .iter()
        .filter_map(|it| it.1)
        .try_for_each(|path| io::check_output(path, io::Output::Dense))?;
    plot.as_deref().map_or(Ok(()), plot::check_output)?;
    let paths = [Some(&**model_path), Some(locations), covariates.covariates.as_deref()];
    let inputs = Inputs::new(&paths, &outputs, &arguments.tables, console)?;
    let (device, started) = (computing.device()?, Instant::now());
    let model = Model::load(model_path)?;
    let locations = Locations::read(locations, model.is_on_sphere(), model.names()[0], &inputs)?;
    let mut covariates = covariates.clone();
    if covariates.covariates.is_none() && covariates.covariate_columns.is_empty() {
        covariates.covariate_columns = model.names()[1].to_vec();
    }
    let (base, names) = (locations.file.index_base, locations.file.names().to_vec());
    let (sites, coordinates) = locations.into_sites(&covariates, report)?;
    plot.iter().try_for_each(|_| plot::check_map(&coordinates))?;
    report.time("read", started.elapsed());
    let len = coordinates.shape().0;
    report.field("sites", len);
    report.line("sites", count(len));

    let results = devices::work_on(device, model.work(len), report, |device, report| {
        let mut times = Times::default();
        let results = times.repeat(device, computing.repeat, || {
            let mut prediction = model.to(device).predict_with_progress(&sites, &console.progress)?;
            if arguments.no_nugget {
                prediction = prediction.without_nugget();
            }
            let deviations =
                if deviation.is_some() || plot.is_some() { prediction.deviations()? } else { Vec::new() };
            Ok((prediction.mean().to_vec(), deviations, prediction.sample(draws.wanted(), draws.seed)?))
        })?;
        report.time("predict", times.typical());
        devices::report_memory(device, report).map(|()| results)
    });
    let (means, deviations, samples) = results.map_err(|error| error.counting_from(base))?;

    let mut written = Written::default();
    written.add(output.as_deref(), |path| io::write_vector(path, &Vector::from(&means[..])))?;
    written.add(deviation.as_deref(), |path| io::write_vector(path, &Vector::from(&deviations[..])))?;
    written.add(draws.draws.as_deref(), |path| io::write_dense(path, &samples))?;
    let title = input::title(model_path);
    written
        .add(plot.as_deref(), |path| plot::maps(path, &title, &names, &coordinates, [&means, &deviations]))?;
    written.commit(report)
}
