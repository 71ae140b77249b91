//! The Matrix Market exchange format (Boisvert, Pozo and Remington, 1996), read tolerantly and in parallel.

mod body;
mod header;
mod read;
mod write;

pub(super) use self::{header::is_one, read::read, write::write};
