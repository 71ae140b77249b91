//! Hooks for a program that owns its process, such as the command: its allocator, and what it does on a signal.
//! They are no part of the API, and may change in any release.

pub use crate::{
    device::{
        headroom::{headroom, is_in_cgroup, share_heap_if_limited, shortage},
        host::allocation_may_fail,
    },
    io::draft::{abandon_writes, list_writes},
    names::counted,
};
