//! Numbers, strings and single results in the host's memory. Each message has the argument's name in the header.

use std::ffi::{CStr, c_char};

use spargo::{Device, Result};

use crate::status::{invalid, require};

pub(crate) fn size(given: i64, name: &str) -> Result<usize> {
    usize::try_from(given).map_err(|_| invalid!("{name} must not be negative, but is {given}"))
}

pub(crate) fn index_base(given: i64) -> Result<usize> {
    require!(matches!(given, 0 | 1), "index_base must be 0 or 1, not {given}");
    Ok(given as usize)
}

/// A null pointer stands for the empty string.
pub(crate) unsafe fn text<'a>(given: *const c_char, name: &str) -> Result<&'a str> {
    let bytes = if given.is_null() { c"" } else { CStr::from_ptr(given) };
    bytes.to_str().map_err(|error| invalid!("{name} is not text: {error}"))
}

/// The device of this name, or without one that which has an array.
pub(crate) fn device_or_that_of<T>(name: &str, array: *const T) -> Result<Device> {
    if name.is_empty() { Device::of_address(array.cast()) } else { name.parse() }
}

/// Writes a result that the caller must take.
pub(crate) unsafe fn give<T>(place: *mut T, name: &str, result: T) -> Result<()> {
    require!(!place.is_null(), "{name} is NULL");
    require!(place.is_aligned(), "{name} is not aligned");
    place.write(result);
    Ok(())
}

/// Writes a result, unless the caller has declined it with a null pointer.
pub(crate) unsafe fn offer<T>(place: *mut T, name: &str, result: T) -> Result<()> {
    if place.is_null() { Ok(()) } else { give(place, name, result) }
}

/// As many whole characters of a text as fit, and then zeros.
pub(crate) fn fixed_text<const N: usize>(text: &str) -> [c_char; N] {
    let len = (0..N).rfind(|&len| text.is_char_boundary(len)).unwrap_or_default();
    std::array::from_fn(|k| if k < len { text.as_bytes()[k] as c_char } else { 0 })
}
