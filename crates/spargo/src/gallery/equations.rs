//! Discretized partial differential equations on a square or a cube. The head of mod.rs describes each.

use std::f64::consts::TAU;

use super::{
    cloud,
    grid::{Grid, Stencil},
    number,
};
use crate::{
    Bsr, Complex64, Coo, Dense, Error, Layout, Result, Scalar, device::host, error::require, scalar::convert,
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Poisson,
    Anisotropic,
    Convection,
    Elasticity,
    Cloud,
    Control,
    Stokes,
    Helmholtz,
}

pub(super) struct Problem {
    kind: Kind,
    axes: usize,
    /// The points along each axis.
    side: usize,
}

/// Whether the matrix with this name has complex entries.
pub fn is_complex(name: &str) -> bool {
    Problem::parse(name).is_some_and(|problem| problem.kind == Kind::Helmholtz)
}

/// A row for each node of `elasticity-Dd-K`, for its [rigid-body modes](crate::amg::NearNullSpace::rigid_body_modes).
pub fn coordinates(name: &str) -> Result<Dense<'static, f64>> {
    let problem = Problem::parse(name).filter(|problem| problem.kind == Kind::Elasticity);
    let problem = problem.ok_or_else(|| {
        Error::Invalid(format!("the gallery has coordinates only for elasticity-Dd-K, not for {name:?}"))
    })?;
    let (grid, axes) = (problem.grid(Stencil::Box), problem.axes);
    let nodes = grid.checked_cells(axes)?;
    Dense::new(
        (nodes, axes),
        Layout::RowMajor,
        host::tabulate(nodes * axes, |k| grid.point(k / axes)[k % axes] as f64)?,
    )
}

/// The integral over a line of unit elements of two hat functions, or of their derivatives. The first has its peak at `at`, and
/// the second at `other`. There is an element on each side of `at` as far as `has_element` says so.
fn line_integral(
    [at, other]: [usize; 2],
    [derives_first, derives_second]: [bool; 2],
    has_element: [bool; 2],
) -> f64 {
    let elements = [(other <= at, 1.0), (other >= at, -1.0)].into_iter().zip(has_element);
    let on_element = |slope: f64| {
        let other_slope = if other == at { slope } else { -slope };
        match (derives_first, derives_second) {
            (true, true) => slope * other_slope,
            (true, false) => slope / 2.0,
            (false, true) => other_slope / 2.0,
            (false, false) => f64::from(1 + u8::from(other == at)) / 6.0,
        }
    };
    elements
        .filter(|&((is_shared, _), exists)| is_shared && exists)
        .map(|((_, slope), _)| on_element(slope))
        .sum()
}

impl Problem {
    /// Reads `KIND-Dd-K`.
    pub fn parse(name: &str) -> Option<Self> {
        let (kind, (axes, side)) =
            name.split_once('-').and_then(|(kind, rest)| Some((kind, rest.split_once("d-")?)))?;
        let axes = number(axes).filter(|axes| (2..=3).contains(axes))?;
        let kind = match kind {
            "poisson" => Kind::Poisson,
            "anisotropic" if axes == 2 => Kind::Anisotropic,
            "convection" => Kind::Convection,
            "elasticity" => Kind::Elasticity,
            "cloud" => Kind::Cloud,
            "control" => Kind::Control,
            "stokes" => Kind::Stokes,
            "helmholtz" => Kind::Helmholtz,
            _ => return None,
        };
        Some(Self { kind, axes, side: number(side)? })
    }

    fn grid(&self, stencil: Stencil) -> Grid {
        Grid { sides: std::array::from_fn(|axis| if axis < self.axes { self.side } else { 1 }), stencil }
    }

    pub fn matrix<T: Scalar>(&self) -> Result<Bsr<'static, T>> {
        let star = self.grid(Stencil::Star);
        match self.kind {
            Kind::Poisson => self.laplacian(&star, Complex64::ZERO, |_| [0.0; 3]),
            Kind::Helmholtz => {
                require!(
                    T::IS_COMPLEX,
                    "the gallery's Helmholtz matrices are complex, so they do not fit {}",
                    T::NAME
                );
                self.laplacian(&star, -(TAU / 10.0).powi(2) * Complex64::new(1.0, 0.01), |_| [0.0; 3])
            }
            Kind::Convection => self.laplacian(&star, Complex64::ZERO, |point| {
                let [x, y, _] = point.map(|index| (index + 1) as f64 / (self.side + 1) as f64);
                [20.0 * (y - 0.5), 20.0 * (0.5 - x), if self.axes == 3 { 3.0 } else { 0.0 }]
            }),
            Kind::Anisotropic => self.anisotropic(),
            Kind::Elasticity => self.elasticity(),
            Kind::Cloud => cloud::laplacian(&star, self.axes),
            Kind::Control => self.control(),
            Kind::Stokes => self.stokes(),
        }
    }

    /// `−Δ + shift + wind · ∇`, with upwind differences.
    fn laplacian<T: Scalar>(
        &self,
        grid: &Grid,
        shift: Complex64,
        wind: impl Fn([usize; 3]) -> [f64; 3] + Sync,
    ) -> Result<Bsr<'static, T>> {
        grid.matrix(1, |cell, values| {
            let (point, wind) = (grid.point(cell), wind(grid.point(cell)));
            for (neighbour, value) in grid.neighbours(cell).zip(values) {
                *value = match (0..3).find(|&axis| grid.point(neighbour)[axis] != point[axis]) {
                    Some(axis) => {
                        convert(-1.0 - f64::max(0.0, if neighbour < cell { wind[axis] } else { -wind[axis] }))
                    }
                    None => T::narrow(
                        shift + 2.0 * self.axes as f64 + wind.iter().map(|speed| speed.abs()).sum::<f64>(),
                    ),
                };
            }
        })
    }

    /// Finite elements. `entry` gets the integrals `∫ ∂ᵢu ∂ⱼv` of two nodes' functions, and a position in their block.
    /// The boundary is held at zero one step outside the nodes. If it `is_free`, that is so only before x = 0.
    fn elements<T: Scalar>(
        &self,
        block_size: usize,
        is_free: bool,
        entry: impl Fn(&[[f64; 3]; 3], usize, usize) -> f64 + Sync,
    ) -> Result<Bsr<'static, T>> {
        let grid = self.grid(Stencil::Box);
        grid.matrix(block_size, |node, blocks| {
            let at = grid.point(node);
            let has_element =
                |axis: usize| [!is_free || axis == 0 || at[axis] > 0, !is_free || at[axis] + 1 < self.side];
            for (other, block) in
                grid.neighbours(node).map(|it| grid.point(it)).zip(blocks.chunks_exact_mut(block_size.pow(2)))
            {
                let along = |axis: usize, i, j| {
                    line_integral([at[axis], other[axis]], [axis == i, axis == j], has_element(axis))
                };
                let integrals = std::array::from_fn(|i| {
                    std::array::from_fn(|j| (0..self.axes).map(|axis| along(axis, i, j)).product())
                });
                block.iter_mut().enumerate().for_each(|(k, value)| {
                    *value = convert(entry(&integrals, k / block_size, k % block_size))
                });
            }
        })
    }

    fn anisotropic<T: Scalar>(&self) -> Result<Bsr<'static, T>> {
        let (cosine, sine, weak) = (0.75f64.sqrt(), 0.5, 1e-3);
        let (xx, yy) = (cosine * cosine + weak * sine * sine, sine * sine + weak * cosine * cosine);
        let xy = (1.0 - weak) * cosine * sine;
        self.elements(1, false, |g, _, _| xx * g[0][0] + yy * g[1][1] + xy * (g[0][1] + g[1][0]))
    }

    fn elasticity<T: Scalar>(&self) -> Result<Bsr<'static, T>> {
        let (lame, shear) = (0.3 / (1.3 * 0.4), 1.0 / 2.6);
        self.elements(self.axes, true, |g, i, j| {
            let trace = if i == j { (0..self.axes).map(|axis| g[axis][axis]).sum() } else { 0.0 };
            lame * g[i][j] + shear * (g[j][i] + trace)
        })
    }

    /// The unknowns are the state, the control and the multiplier.
    fn control<T: Scalar>(&self) -> Result<Bsr<'static, T>> {
        let (grid, mass) = (self.grid(Stencil::Star), ((self.side + 1) as f64).powi(-2));
        let n = grid.checked_cells(3)?;
        let mut whole = Coo::new((3 * n, 3 * n))?;
        for (i, j, value) in self.laplacian(&grid, Complex64::ZERO, |_| [0.0; 3])?.entries()? {
            push_with_mirror(&mut whole, 2 * n + i, j, value)?;
        }
        for i in 0..n {
            whole.push(i, i, convert(mass))?;
            whole.push(n + i, n + i, convert(1e-4 * mass))?;
            push_with_mirror(&mut whole, 2 * n + i, n + i, convert(-mass))?;
        }
        whole.into_csr().map(Bsr::from)
    }

    /// The unknowns are the velocities on the inner faces across each axis, and then the pressures of all cells but the last.
    fn stokes<T: Scalar>(&self) -> Result<Bsr<'static, T>> {
        let (cells, side) = (self.grid(Stencil::Star), self.side);
        require!(side > 1, "Stokes flow needs at least 2 cells along each axis");
        let pressures = cells.checked_cells(self.axes + 1)? - 1;
        let faces = (pressures + 1) / side * (side - 1);
        let mut whole = Coo::new((self.axes * faces + pressures, self.axes * faces + pressures))?;
        for axis in 0..self.axes {
            let (mut grid, first) = (self.grid(Stencil::Star), axis * faces);
            grid.sides[axis] -= 1;
            for (i, j, value) in self.laplacian(&grid, Complex64::ZERO, |_| [0.0; 3])?.entries()? {
                whole.push(first + i, first + j, value)?;
            }
            for face in 0..faces {
                let [x, y, z] = grid.point(face);
                let before = x + side * (y + side * z);
                for (cell, sign) in [(before, T::ONE), (before + side.pow(axis as u32), -T::ONE)] {
                    if cell < pressures {
                        push_with_mirror(&mut whole, self.axes * faces + cell, first + face, sign)?;
                    }
                }
            }
        }
        whole.into_csr().map(Bsr::from)
    }
}

fn push_with_mirror<T: Scalar>(matrix: &mut Coo<T>, i: usize, j: usize, value: T) -> Result<()> {
    matrix.push(i, j, value).and(matrix.push(j, i, value))
}
