//! Generated matrices and graphs, for examples and benchmarks. The same name always gives the same bits.
//!
//! These come from equations, with K points along each of D = 2 or 3 axes:
//!
//! | name | what it is |
//! |---|---|
//! | `poisson-Dd-K` | The 5- or 7-point Laplacian, with zero boundary values. |
//! | `anisotropic-2d-K` | Bilinear elements for a diffusion that is 1,000 times as strong along a line at 30°. |
//! | `convection-Dd-K` | Poisson's, plus an upwinded rotating flow whose cell Péclet number reaches 10. |
//! | `elasticity-Dd-K` | Bilinear or trilinear elements with a Poisson ratio of 0.3, clamped on one side, in D × D blocks. It has [`coordinates`]. |
//! | `cloud-Dd-K` | Random points in a random order, each tied to its 4 D nearest, and grounded along one side. |
//! | `control-Dd-K` | The indefinite optimality system for the control of Poisson's equation. |
//! | `stokes-Dd-K` | Stokes flow on a staggered grid, with a zero block for the pressure. |
//! | `helmholtz-Dd-K` | Complex symmetric: ten points to a wavelength, with 1% damping. |
//! | `waterflood-XxYxZ` | The Jacobian of water displacing oil, in 2 × 2 blocks of pressure and saturation. The permeability spans six orders of magnitude. |
//! | `waterflood` | The same on 60 × 220 × 20 cells. |
//!
//! These have the patterns of such problems, with simple values:
//!
//! | name | grid | stencil | block size |
//! |---|---|---|---|
//! | `plane-K` | K × K | 5 points | 1 |
//! | `cube-K` | K × K × K | 7 points | 1 |
//! | `shell-K` | K × K | 9 points | 6 |
//! | `solid-K` | K × K × K | 27 points | 3 |
//! | `reservoir-B` | 60 × 220 × 85 | 7 points | B |
//! | `reservoir-B-XxYxZ` | X × Y × Z | 7 points | B |
//! | `reservoir-small` | 46 × 44 × 22 | 7 points | 3 |
//!
//! The first four are symmetric positive definite: each entry off the diagonal is −1, and each row sums to
//! 0.01. A reservoir is not symmetric: its entries are uniform on `(−1/B, 0]`, plus 8 on the diagonal.
//!
//! `vecchia-K-M` is a lower triangular factor for [`vecchia`](crate::vecchia), of a K × K grid. Column `j` has 1 on the diagonal, and
//! −0.9/M in the rows `j + dx + K dy` for the M ≤ 144 shortest steps to a later site, as far as those rows exist.

mod cloud;
mod equations;
mod graphs;
mod grid;
mod vecchia;
mod waterflood;

pub use self::{
    equations::{coordinates, is_complex},
    graphs::{graph, is_graph},
};
use crate::{Bsr, Coo, Error, Result, Scalar, device::host, graph::Graph, random::uniform};
use grid::{Grid, Stencil};

const NAMES: &str = "poisson-Dd-K, anisotropic-2d-K, convection-Dd-K, elasticity-Dd-K, cloud-Dd-K, control-Dd-K, stokes-Dd-K or helmholtz-Dd-K with D = 2 or 3, waterflood, waterflood-XxYxZ, plane-K, cube-K, shell-K, solid-K, reservoir-B, reservoir-B-XxYxZ, reservoir-small, vecchia-K-M, or a graph such as arxiv-like";

#[derive(Clone, Copy)]
enum Values {
    Laplacian,
    Reservoir,
}

/// Generates the matrix with this name, on the host. For a [`graph`], entry `(i, j)` counts the edges from `j` to `i`.
pub fn matrix<T: Scalar>(name: &str) -> Result<Bsr<'static, T>> {
    if is_graph(name) {
        return adjacency_matrix(&graph(name)?);
    }
    if let Some((side, neighbors)) = vecchia::parse(name) {
        return vecchia::factor(side, neighbors);
    }
    if let Some(problem) = equations::Problem::parse(name) {
        return problem.matrix();
    }
    if let Some(sides) = waterflood::parse(name) {
        return waterflood::jacobian(sides);
    }
    let unknown = || Error::Invalid(format!("the gallery has no matrix {name:?}; use {NAMES}"));
    let (grid, b, values) = parse(name).ok_or_else(unknown)?;
    grid.matrix(b, |cell, blocks| {
        let row_length = (blocks.len() / b) as f64;
        for (e, (neighbour, block)) in grid.neighbours(cell).zip(blocks.chunks_exact_mut(b * b)).enumerate() {
            for (k, entry) in block.iter_mut().enumerate() {
                let diagonal = neighbour == cell && k % (b + 1) == 0;
                let value = match values {
                    Values::Laplacian if diagonal => row_length - 0.99,
                    Values::Laplacian => -1.0,
                    Values::Reservoir => {
                        8.0 * f64::from(diagonal) - uniform(cell as u64, (e * b * b + k) as u64) / b as f64
                    }
                };
                *entry = T::narrow(value.into());
            }
        }
    })
}

fn adjacency_matrix<T: Scalar>(graph: &Graph) -> Result<Bsr<'static, T>> {
    let ((sources, destinations), n) = (graph.edges()?, graph.num_sources());
    let (rows, columns, values) =
        (destinations.into_vec()?, sources.into_vec()?, host::tabulate(graph.num_edges(), |_| T::ONE)?);
    Coo { shape: (n, n), rows, columns, values }.into_csr().map(Bsr::from)
}

fn number(text: &str) -> Option<usize> {
    text.parse().ok().filter(|&number| number > 0)
}

/// Reads `XxYxZ`.
fn three_sides(text: &str) -> Option<[usize; 3]> {
    text.split('x').map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn parse(name: &str) -> Option<(Grid, usize, Values)> {
    let (family, size) = name.split_once('-')?;
    let (sides, stencil, block_size) = match (family, size.split_once('-')) {
        ("plane", _) => ([number(size)?, number(size)?, 1], Stencil::Star, 1),
        ("cube", _) => ([number(size)?; 3], Stencil::Star, 1),
        ("shell", _) => ([number(size)?, number(size)?, 1], Stencil::Box, 6),
        ("solid", _) => ([number(size)?; 3], Stencil::Box, 3),
        ("reservoir", _) if size == "small" => ([46, 44, 22], Stencil::Star, 3),
        ("reservoir", None) => ([60, 220, 85], Stencil::Star, number(size)?),
        ("reservoir", Some((block_size, sides))) => (three_sides(sides)?, Stencil::Star, number(block_size)?),
        _ => return None,
    };
    Some((
        Grid { sides, stencil },
        block_size,
        if family == "reservoir" { Values::Reservoir } else { Values::Laplacian },
    ))
}
