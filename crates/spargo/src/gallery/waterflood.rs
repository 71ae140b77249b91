//! The Jacobian of a fully implicit step of water displacing oil, with two-point fluxes and upwind mobilities.
//!
//! A cell's unknowns are the pressure and the water's saturation `s`. Its equations conserve water and oil:
//!
//! ```text
//! storage × (±s + compressibility × p) + Σ transmissibility × mobility(s upwind) × (p − p of the neighbour) + wells = 0
//! ```
//!
//! The state is a front that has come a third of the way from an injector in one corner to a producer in the opposite one.

use super::{
    grid::{Grid, Stencil},
    three_sides,
};
use crate::{Bsr, Result, Scalar, device::host, random::standardized, scalar::convert};

/// The cells across a patch of similar permeability, within a layer.
const PATCH: usize = 6;

/// A cell's pore volume over the time step, and the fluids' compressibility.
const STORAGE: f64 = 0.05;
const COMPRESSIBILITY: f64 = 1e-4;

/// How much better the faces across each axis conduct, for cells of 20 × 10 × 2 with a tenth of the permeability downwards.
const CONDUCTANCES: [f64; 3] = [1.0, 4.0, 10.0];

pub(super) fn parse(name: &str) -> Option<[usize; 3]> {
    if name == "waterflood" { Some([60, 220, 20]) } else { three_sides(name.strip_prefix("waterflood-")?) }
}

/// A power of two from 2⁻¹⁰ to 2¹⁰. Its exponent is interpolated between random numbers, and each layer has its own.
fn permeability([x, y, z]: [usize; 3]) -> f64 {
    let corner = |dx: usize, dy: usize| {
        let weight = |at: usize, step: usize| {
            (if step == 1 { at % PATCH } else { PATCH - at % PATCH }) as f64 / PATCH as f64
        };
        weight(x, dx)
            * weight(y, dy)
            * standardized(z as u64, ((x / PATCH + dx) as u64) << 32 | (y / PATCH + dy) as u64)
    };
    2f64.powi((6.0 * (corner(0, 0) + corner(0, 1) + corner(1, 0) + corner(1, 1))).round() as i32)
}

/// The mobilities of water and oil, and their derivatives.
fn mobilities(s: f64) -> [[f64; 2]; 2] {
    [[s * s, (1.0 - s) * (1.0 - s) / 3.0], [2.0 * s, -2.0 * (1.0 - s) / 3.0]]
}

pub(super) fn jacobian<T: Scalar>(sides: [usize; 3]) -> Result<Bsr<'static, T>> {
    let grid = Grid { sides, stencil: Stencil::Star };
    let permeabilities = host::tabulate(grid.checked_cells(2)?, |cell| permeability(grid.point(cell)))?;
    let way = |[x, y, _]: [usize; 3]| (x + y) as f64 / (sides[0] + sides[1]) as f64;
    let saturation = |point| (0.8 - 1.8 * way(point)).max(0.2);
    grid.matrix(2, |cell, blocks| {
        let point = grid.point(cell);
        let is_well = point[..2] == [0, 0] || point[..2] == [sides[0] - 1, sides[1] - 1];
        let well = if is_well { permeabilities[cell] } else { 0.0 };
        let own = mobilities(saturation(point))[0];
        let mut diagonal =
            [0, 1].map(|phase| [STORAGE * COMPRESSIBILITY + well * own[phase], [STORAGE, -STORAGE][phase]]);
        let mut write = |position: usize, block: [[f64; 2]; 2]| {
            blocks[4 * position..]
                .iter_mut()
                .zip(block.as_flattened())
                .for_each(|(entry, &value)| *entry = convert(value));
        };

        for (position, neighbour) in grid.neighbours(cell).enumerate() {
            let other = grid.point(neighbour);
            let Some(axis) = (0..3).find(|&axis| other[axis] != point[axis]) else { continue };
            let transmissibility =
                CONDUCTANCES[axis] * 2.0 / (1.0 / permeabilities[cell] + 1.0 / permeabilities[neighbour]);
            let pressure_drop = way(other) - way(point);
            let [mobility, slope] = mobilities(saturation(if pressure_drop > 0.0 { point } else { other }));
            let mut block = [[0.0; 2]; 2];
            for phase in 0..2 {
                diagonal[phase][0] += transmissibility * mobility[phase];
                block[phase][0] = -transmissibility * mobility[phase];
                let upwind = if pressure_drop > 0.0 { &mut diagonal } else { &mut block };
                upwind[phase][1] += transmissibility * slope[phase] * pressure_drop;
            }
            write(position, block);
        }
        write(grid.neighbours(cell).take_while(|&neighbour| neighbour < cell).count(), diagonal);
    })
}
