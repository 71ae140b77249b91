//! Options that come as a string of `name=value` pairs.

use std::{ffi::c_char, fmt::Display, str::FromStr};

use spargo::Result;

use crate::{
    arguments::text,
    status::{invalid, require},
};

pub(crate) struct Pairs(pub Vec<(String, String)>);

impl Pairs {
    /// Fortran pads the numbers that it writes, so there may be spaces around an equals sign.
    pub unsafe fn read(options: *const c_char) -> Result<Self> {
        let unpadded = Vec::from_iter(text(options, "options")?.split('=').map(str::trim)).join("=");
        let pairs = unpadded.split_whitespace().map(|pair| match pair.split_once('=') {
            Some((name, value)) => Ok((name.into(), with_usual_exponent(value))),
            None => Err(invalid!("an option is written name=value, not {pair:?}")),
        });
        pairs.collect::<Result<_>>().map(Self)
    }

    /// Refuses any but these names.
    pub fn among(self, names: &[&str]) -> Result<Self> {
        for (name, _) in &self.0 {
            require!(
                names.contains(&name.as_str()),
                "unknown option '{name}'; the options here are {}",
                names.join(", ")
            );
        }
        Ok(self)
    }

    /// The last value of this name, if it has one.
    pub fn get<V: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<V>> {
        let Some((_, value)) = self.0.iter().rfind(|pair| pair.0 == name) else { return Ok(None) };
        value.parse().map(Some).map_err(|cause| invalid!("{name} cannot be {value:?}: {cause}"))
    }

    /// Passes the value of this name to one of the library's setters, if it has one.
    pub fn apply<O, V: FromStr<Err: Display>>(
        &self,
        name: &str,
        options: O,
        set: fn(O, V) -> O,
    ) -> Result<O> {
        Ok(self.get(name)?.into_iter().fold(options, set))
    }

    /// The name of the device, which is empty if there is none.
    pub fn device(&self) -> &str {
        self.0.iter().rfind(|pair| pair.0 == "device").map_or("", |pair| &pair.1)
    }
}

/// Fortran's `1d-8` as `1e-8`, and any other text as it is.
fn with_usual_exponent(value: &str) -> String {
    let usual = value.replace(['d', 'D'], "e");
    if usual.parse::<f64>().is_ok() { usual } else { value.into() }
}
