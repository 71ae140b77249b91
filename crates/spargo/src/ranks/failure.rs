//! An error on its way to the other ranks: the name of its kind and then its fields, with a NUL between each two.
//!
//! The kinds that a distributed solve can raise arrive whole. Any other keeps its message.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use crate::Error;

pub(super) fn encode(error: &Error) -> String {
    let optional = |number: Option<usize>| number.map_or(String::new(), |number| number.to_string());
    match error {
        Error::NotFinite { operand, row, column, .. } => {
            format!("not finite\0{operand}\0{row}\0{}", optional(*column))
        }
        Error::PatternChanged { entry } => {
            let (row, column) = entry.unzip();
            format!("pattern changed\0{}\0{}", optional(row), optional(column))
        }
        Error::SingularPivot { row, block_size } => format!("singular pivot\0{row}\0{block_size}"),
        Error::FactorOverflow { row, precision } => format!("factor overflow\0{row}\0{precision}"),
        Error::UnsuitedToMultigrid { cause, row } => {
            format!("unsuited to multigrid\0{cause}\0{}", optional(*row))
        }
        Error::OutOfMemory { device, needed, available, limit } => {
            format!("out of memory\0{device}\0{needed}\0{available}\0{}", limit.unwrap_or_default())
        }
        Error::NotConverged { reason, relative_residual, is_singular, row } => {
            format!("not converged\0{reason}\0{relative_residual}\0{is_singular}\0{}", optional(*row))
        }
        Error::DeviceUnavailable(message) => format!("device unavailable\0{message}"),
        Error::DeviceFault(message) => format!("device fault\0{message}"),
        Error::Cancelled => "cancelled".into(),
        other => format!("invalid\0{other}"),
    }
}

pub(super) fn decode(encoded: &str) -> Error {
    let number = |field: &str| field.parse::<usize>().ok();
    let count = |field: &str| number(field).unwrap_or_default();
    match Vec::from_iter(encoded.split('\0'))[..] {
        ["not finite", operand, row, column] => {
            Error::not_finite(interned(operand), count(row), number(column))
        }
        ["pattern changed", row, column] => Error::PatternChanged { entry: number(row).zip(number(column)) },
        ["singular pivot", row, block_size] => {
            Error::SingularPivot { row: count(row), block_size: count(block_size) }
        }
        ["factor overflow", row, precision] => {
            Error::FactorOverflow { row: count(row), precision: interned(precision) }
        }
        ["unsuited to multigrid", cause, row] => {
            Error::UnsuitedToMultigrid { cause: interned(cause), row: number(row) }
        }
        ["out of memory", device, needed, available, limit] => Error::OutOfMemory {
            device: device.into(),
            needed: count(needed),
            available: count(available),
            limit: (!limit.is_empty()).then(|| interned(limit)),
        },
        ["not converged", reason, relative_residual, is_singular, row] => Error::NotConverged {
            reason: reason.into(),
            relative_residual: relative_residual.parse().unwrap_or(f64::NAN),
            is_singular: is_singular == "true",
            row: number(row),
        },
        ["device unavailable", message] => Error::DeviceUnavailable(message.into()),
        ["device fault", message] => Error::DeviceFault(message.into()),
        ["cancelled"] => Error::Cancelled,
        _ => Error::Invalid(encoded.trim_start_matches("invalid\0").into()),
    }
}

/// A lasting copy of a text. It is one of the library's literals, so there are few.
fn interned(text: &str) -> &'static str {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let lasting = known.get(text).copied().unwrap_or_else(|| String::leak(text.into()));
    known.insert(lasting);
    lasting
}

#[test]
fn an_error_arrives_as_it_was_sent() {
    let errors = [
        Error::not_finite("the matrix", 1 << 40, 7),
        Error::not_finite("the right-hand side", 3, None),
        Error::PatternChanged { entry: Some((1, 2)) },
        Error::PatternChanged { entry: None },
        Error::SingularPivot { row: 6, block_size: 3 },
        Error::FactorOverflow { row: 5, precision: "f32" },
        Error::UnsuitedToMultigrid { cause: "is dense", row: Some(4) },
        Error::OutOfMemory { device: "cpu".into(), needed: 9, available: 8, limit: Some("ulimit") },
        Error::NotConverged { reason: "why".into(), relative_residual: 0.1, is_singular: true, row: None },
        Error::DeviceUnavailable("no driver".into()),
        Error::DeviceFault("a fault".into()),
        Error::Cancelled,
        Error::Invalid("too long".into()),
    ];
    for error in errors {
        assert_eq!(format!("{:?}", decode(&encode(&error))), format!("{error:?}"));
    }
}
