//! Graphs on a GPU.

mod detour;
mod groups;
mod indices;
mod softmax;
mod variant;
mod walk;

pub(super) use self::{
    detour::Detour,
    indices::{group, inspect, plan, ungroup},
    softmax::softmax,
    walk::walk,
};
use crate::device::cuda::Grid;

const THREADS: usize = 256;

const PIECES: &str = include_str!("pieces.cuh");

fn one_each(len: usize) -> Grid {
    Grid::one_each(len, THREADS)
}
