//! The library's table of options, as keywords.

use pyo3::{exceptions::PyTypeError, prelude::*, types::PyDict};
use spargo::{Device, Options, Setting, SettingKind, amg::NearNullSpace, cholesky::Ordering};

use crate::{array::Array, errors::Outcome, matrix};

/// The name of each option, with the words that it takes if it takes only some.
#[pyfunction]
pub fn settings() -> Vec<(&'static str, &'static [&'static str])> {
    let words = |kind| if let SettingKind::Choice(words) = kind { words } else { &[] };
    Setting::ALL.iter().map(|setting| (setting.name, words(setting.kind))).collect()
}

/// The options that these keywords set. An ordering may also be a permutation, and three more keywords take arrays.
pub fn from_keywords(keywords: &Bound<PyDict>) -> Outcome<Options> {
    let mut options = Options::default();
    for (name, value) in keywords {
        if let Ok(array) = value.cast::<Array>()
            && name.extract::<&str>()? != "ordering"
        {
            options = with_array(options, name.extract()?, array.get())?;
            continue;
        }
        let setting =
            Setting::named(name.extract()?).map_err(|unknown| PyTypeError::new_err(unknown.to_string()))?;
        options = if setting.name == "ordering" && value.is_instance_of::<Array>() {
            options.ordering(matrix::ordering(&value, Ordering::Given)?)
        } else {
            let text = text(setting, &value)?;
            // Opening a device may take a while.
            keywords.py().detach(|| options.set(setting.name, &text))?
        };
    }
    Ok(options)
}

/// Sets an option whose value is an array of `f64` on the host.
fn with_array(options: Options, name: &str, array: &Array) -> spargo::Result<Options> {
    let cpu = &Device::cpu();
    Ok(match name {
        "coordinates" => {
            options.near_null_space(NearNullSpace::rigid_body_modes(&array.dense_on(cpu, name)?)?)
        }
        "null_space" => options.near_null_space(NearNullSpace::vectors(&array.dense_on(cpu, name)?)?),
        _ => options.pressure_weights(array.vector_on(cpu, name)?.as_slice()?),
    })
}

/// A value as the table reads it, if it has the right type.
fn text(setting: &Setting, value: &Bound<PyAny>) -> PyResult<String> {
    let flag = || value.extract::<bool>().or_else(|_| value.extract::<u8>().map(|number| number != 0));
    let (text, needed) = match setting.kind {
        SettingKind::Flag => (flag().map(|flag| flag.to_string()), "True or False"),
        SettingKind::Count => (value.extract::<i128>().map(|count| count.to_string()), "an integer"),
        SettingKind::Number => (value.extract::<f64>().map(|number| number.to_string()), "a number"),
        SettingKind::Choice(_) => (value.extract(), "a name"),
        SettingKind::Text => return Ok(value.to_string()),
    };
    text.map_err(|_| PyTypeError::new_err(format!("{} must be {needed}, not {value:?}", setting.name)))
}
