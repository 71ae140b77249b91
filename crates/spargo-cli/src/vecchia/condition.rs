//! `spargo vecchia condition`.

use spargo::{
    Dense, Error, Layout, Result,
    io::{self, Samples},
    vecchia::Observed,
};

use super::{arguments::Condition, number, number_or_file, using::Loaded};
use crate::{
    console::Console,
    files::{Inputs, Written},
    report::{Report, count_of},
};

/// The CPU takes about as long for a factorization as for this many samples' scores.
const SAMPLES_PER_FACTORIZATION: usize = 200;

pub fn run(arguments: &Condition, report: &mut Report, console: &Console) -> Result<()> {
    let Condition { model, values, sites, operator, noise_variance, output, deviation, draws, .. } =
        arguments;
    let outputs = [
        ("the means", output.as_deref()),
        ("the deviations", deviation.as_deref()),
        ("the draws", draws.draws.as_deref()),
    ];
    outputs.iter().filter_map(|it| it.1).try_for_each(|path| io::check_output(path, io::Output::Dense))?;
    let of_noise = Some(&**noise_variance).filter(|it| number(it).is_none());
    let paths = [Some(&**model), Some(values), sites.as_deref(), operator.as_deref(), of_noise];
    let inputs = Inputs::new(&paths, &outputs, &arguments.tables, console)?;
    let loaded = Loaded::new(model, &arguments.computing)?;
    let file = inputs.read(values, |reader, path| reader.samples(path))?;
    report.notes_on(values, &file.notes);
    let (base, names) = (file.index_base, file.names);
    let variances = number_or_file(noise_variance, &names, &inputs)?;
    let mut values = match file.samples {
        Samples::Double(values) => values,
        Samples::Single(values) => {
            let entries = values.values().to_vec()?.into_iter().map(f64::from);
            Dense::new(values.shape(), values.layout(), Vec::from_iter(entries))?
        }
    };

    let (h, listed);
    let (observed, count) = if let Some(path) = operator {
        h = inputs
            .read(path, |reader, path| reader.clone().symmetric(false).matrix(path)?.into_sparse::<f64>())?;
        (Observed::Combinations(&h), h.shape().0)
    } else {
        listed = match sites {
            Some(path) => {
                let (listed, first) =
                    inputs.read(path, |reader, path| reader.unknowns(path, loaded.num_sites()))?;
                report.field("sites_count_from", first);
                report.line(
                    "sites",
                    first.map_or("marked by a mask".into(), |first| format!("counted from {first}")),
                );
                listed
            }
            None => loaded.model.sites_named(&names)?,
        };
        if loaded.model.sites_named(&names).is_ok_and(|named| named != listed) {
            return Err(Error::Invalid("the header of the values names other sites than --sites lists; leave that out, or say --header no".into()));
        }
        (Observed::Sites(&listed), listed.len())
    };
    if values.shape() == (count, 1) {
        values = Dense::new((1, count), Layout::RowMajor, values.into_values())?;
    }
    let sets = values.shape().0;
    report.field("observations", count);
    report.line("observed", format_args!("{} of {}", count_of(sets, "set"), count_of(count, "value")));

    let work = SAMPLES_PER_FACTORIZATION + sets * (1 + draws.wanted());
    let results = loaded.run_as(&values, sets, work, report, |model, values| {
        let mut posterior = model.condition(observed, values, &variances, &console.progress)?;
        let deviations = if deviation.is_some() { posterior.deviations()? } else { Vec::new() };
        let samples = posterior.sample(draws.wanted(), draws.seed)?;
        Ok((posterior.mean().to_layout(Layout::RowMajor)?, deviations, samples))
    });
    let (means, deviations, samples) = results.map_err(|error| error.counting_from(base))?;

    let mut written = Written::default();
    written.add(output.as_deref(), |path| io::write_dense(path, &means))?;
    written.add(deviation.as_deref(), |path| {
        io::write_dense(path, &Dense::new((1, deviations.len()), Layout::RowMajor, deviations)?)
    })?;
    written.add(draws.draws.as_deref(), |path| io::write_dense(path, &samples))?;
    written.commit(report)
}
