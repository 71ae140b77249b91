//! Vecchia estimation.

use std::ffi::{c_char, c_void};

use spargo::{
    Dense, Device, Layout, Real, Result, Vector,
    vecchia::{Analysis, Locations, Model, Options},
};

use crate::{
    arguments::{self, device_or_that_of, give, size, text},
    context::{Arrays, Context},
    handle::{self, Handle},
    options::Pairs,
    status::{guard, invalid, require, spargo_status},
    types::{spargo_index_type, spargo_value_type, with_type},
};

/// A Gaussian field at some sites, with a mean and the precision matrix T T', where T is sparse.
pub struct spargo_vecchia {
    context: Context,
    model: Model,
}

impl Handle for spargo_vecchia {
    const NAME: &'static str = "spargo_vecchia";
}

/// The figures of a fitted model.
#[repr(C)]
pub struct spargo_vecchia_summary {
    /// The number of sites.
    pub num_sites: i64,
    /// The most neighbours that a site has.
    pub neighbors: i64,
    /// The number of entries in T.
    pub nnz: i64,
    /// What was added to the diagonal of each site's block. If that was relative, this is its mean.
    pub lambda: f64,
    /// The least value of the fit's objective.
    pub objective: f64,
    /// The sites whose block was singular, such as constant or repeated ones.
    pub num_singular: i64,
    /// The sites that are left out, since they had too few values. Their means are NaN.
    pub num_unobserved: i64,
}

/// The caller's samples, one in each row, on `device`.
unsafe fn samples_on<'a, T: Real>(
    arrays: &'a Arrays,
    device: &Device,
    start: *const c_void,
    (num_samples, sites): (i64, usize),
) -> Result<Dense<'a, T>> {
    let count = size(num_samples, "num_samples")?;
    Dense::new(
        (count, sites),
        Layout::RowMajor,
        arrays.input_on(device, start, count.saturating_mul(sites), "samples")?,
    )
}

/// Makes the model that `fit` returns, on the device of the options or else on that of the samples.
fn fitted(
    pairs: &Pairs,
    index_base: usize,
    samples: *const c_void,
    fit: impl FnOnce(&Arrays, &Device, &Options) -> Result<Model>,
) -> Result<spargo_vecchia> {
    let context = Context::new(device_or_that_of(pairs.device(), samples)?, index_base);
    let mut options = Options::default().progress(context.progress());
    options = pairs.apply("neighbors", options, Options::neighbors)?;
    options = pairs.apply("lambda", options, Options::lambda)?;
    options = pairs.apply("relative_lambda", options, Options::relative_lambda)?;
    options = pairs.apply("center", options, Options::center)?;
    options = pairs.apply("ordering", options, Options::ordering)?;
    options = pairs.apply("sphere", options, Options::sphere)?;
    let model = context.run(|arrays| fit(arrays, &context.device, &options))?;
    Ok(spargo_vecchia { context, model })
}

/// Fits a model in which each site leans on its nearest neighbours. `samples` has `num_sites` values for each sample in
/// turn, of SPARGO_F32 or SPARGO_F64, and a NaN is a gap. `locations` has `num_dimensions` coordinates for each site in
/// turn. The options are
///   device           cpu, cuda or cuda:N; by default that which has the samples
///   neighbors        how many each site has; by default cross-validation chooses
///   lambda           what is added to the diagonal of each site's block
///   relative_lambda  in its place, the fraction of each site's sum of squares; by default cross-validation chooses this
///   center           false takes the mean to be 0
///   ordering         maximin or natural
///   sphere           true takes the coordinates for a longitude and a latitude in degrees
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_fit(
    model: *mut *mut spargo_vecchia,
    value_type: spargo_value_type,
    num_samples: i64,
    num_sites: i64,
    samples: *const c_void,
    num_dimensions: i64,
    locations: *const f64,
    options: *const c_char,
) -> spargo_status {
    handle::create(model, "model", || {
        let names = ["device", "neighbors", "lambda", "relative_lambda", "center", "ordering", "sphere"];
        let (sites, dimensions) = (size(num_sites, "num_sites")?, size(num_dimensions, "num_dimensions")?);
        fitted(&Pairs::read(options)?.among(&names)?, 0, samples, |arrays, device, options| {
            let coordinates = arrays.input_on::<f64>(
                &Device::cpu(),
                locations.cast(),
                sites.saturating_mul(dimensions),
                "locations",
            )?;
            let locations =
                Locations::new(&Dense::new((sites, dimensions), Layout::RowMajor, coordinates)?, options)?;
            with_type!(value_type, T: Real => {
                locations.fit::<T>(&samples_on(arrays, device, samples, (num_samples, sites))?, options)
            })
        })
    })
}

/// Fits a model whose T has your pattern, in compressed columns. That is lower or upper triangular, with the whole
/// diagonal. The options are device, lambda, relative_lambda and center, as for spargo_vecchia_fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_fit_pattern(
    model: *mut *mut spargo_vecchia,
    value_type: spargo_value_type,
    num_samples: i64,
    num_sites: i64,
    samples: *const c_void,
    index_type: spargo_index_type,
    index_base: i64,
    offsets: *const c_void,
    rows: *const c_void,
    options: *const c_char,
) -> spargo_status {
    handle::create(model, "model", || {
        let pairs = Pairs::read(options)?.among(&["device", "lambda", "relative_lambda", "center"])?;
        let sites = size(num_sites, "num_sites")?;
        fitted(&pairs, arguments::index_base(index_base)?, samples, |arrays, device, options| {
            let analysis = with_type!(index_type, I: Index => {
                let (offsets, entries) = arrays.offsets::<I>(offsets, sites)?;
                let offsets = arrays.counted_from_zero(&offsets, entries + 1, "offsets")?;
                let rows = arrays.counted_from_zero(&arrays.input::<I>(rows, entries, "rows")?, sites, "rows")?;
                Analysis::from_csc(sites, &offsets, &rows)?.to(device)
            })?;
            with_type!(value_type, T: Real => {
                analysis.fit::<T>(&samples_on(arrays, device, samples, (num_samples, sites))?, options)
            })
        })
    })
}

/// The body of a function on a model.
fn with_model(
    model: *const spargo_vecchia,
    work: impl FnOnce(&Model, &Context, &Arrays) -> Result<()>,
) -> spargo_status {
    guard(|| handle::with(model, "model", |it| it.context.run(|arrays| work(&it.model, &it.context, arrays))))
}

/// The figures of a model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_describe(
    model: *const spargo_vecchia,
    summary: *mut spargo_vecchia_summary,
) -> spargo_status {
    with_model(model, |model, _, _| {
        let figures = spargo_vecchia_summary {
            num_sites: model.analysis().num_sites() as i64,
            neighbors: model.analysis().neighbors() as i64,
            nnz: model.transposed_factor().nnz() as i64,
            lambda: model.lambda(),
            objective: model.objective(),
            num_singular: model.singular().len() as i64,
            num_unobserved: model.unobserved().len() as i64,
        };
        give(summary, "summary", figures)
    })
}

/// T in compressed columns, with the sites in your order. `offsets` gets num_sites + 1 indices, and `rows` and `values`
/// get the summary's nnz items.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_factor(
    model: *const spargo_vecchia,
    index_type: spargo_index_type,
    index_base: i64,
    offsets: *mut c_void,
    rows: *mut c_void,
    values: *mut f64,
) -> spargo_status {
    with_model(model, |model, _, arrays| {
        let (columns, base) = (model.transposed_factor(), arguments::index_base(index_base)?);
        let values = arrays.output(values.cast(), columns.nnz(), "values")?;
        with_type!(index_type, I: Index => {
            let outputs = [(offsets, "offsets"), (rows, "rows")];
            for (indices, (start, name)) in columns.pattern().arrays().into_iter().zip(outputs) {
                let shifted = indices.into_vec()?.into_iter().map(|index| I::try_from(index as usize + base));
                let shifted = shifted.collect::<Result<Vec<I>, _>>().map_err(|_| invalid!("{name} needs SPARGO_I64"))?;
                arrays.output(start, shifted.len(), name)?.set(&shifted.into())?;
            }
            Ok(())
        })?;
        values.set(columns.values())
    })
}

/// The field's mean at each site.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_mean(model: *const spargo_vecchia, means: *mut f64) -> spargo_status {
    with_model(model, |model, _, arrays| {
        arrays.output(means.cast(), model.mean().len(), "means")?.set(model.mean())
    })
}

/// The log-density of each of `num_samples` samples, which come as they do for a fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_log_likelihoods(
    model: *const spargo_vecchia,
    value_type: spargo_value_type,
    num_samples: i64,
    samples: *const c_void,
    log_likelihoods: *mut f64,
) -> spargo_status {
    with_model(model, |model, context, arrays| {
        let shape = (num_samples, model.analysis().num_sites());
        let score = with_type!(value_type, T: Real => {
            model.score::<T>(&samples_on(arrays, model.device(), samples, shape)?, &context.progress())
        })?;
        let results = Vector::from(score.log_likelihoods);
        arrays.output(log_likelihoods.cast(), results.len(), "log_likelihoods")?.set(&results)
    })
}

unsafe fn path_of<'a>(path: *const c_char) -> Result<&'a str> {
    require!(!path.is_null(), "path is NULL");
    text(path, "path")
}

/// Writes a model as an .npz file, whole or not at all. Python and the command line open it too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_save(
    model: *const spargo_vecchia,
    path: *const c_char,
) -> spargo_status {
    with_model(model, |model, _, _| model.save(path_of(path)?))
}

/// Reads such a file. `device` is "cpu", "cuda", "cuda:N", or NULL for the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn spargo_vecchia_load(
    model: *mut *mut spargo_vecchia,
    path: *const c_char,
    device: *const c_char,
) -> spargo_status {
    handle::create(model, "model", || {
        let name = text(device, "device")?;
        let context = Context::new(if name.is_empty() { Device::cpu() } else { name.parse()? }, 0);
        let model = context.run(|_| Model::load(path_of(path)?)?.to(&context.device))?;
        Ok(spargo_vecchia { context, model })
    })
}

/// Frees a model.
#[unsafe(no_mangle)]
pub extern "C" fn spargo_vecchia_destroy(model: *mut spargo_vecchia) -> spargo_status {
    handle::destroy(model, "model")
}
