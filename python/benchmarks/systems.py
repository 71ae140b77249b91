"""Generated indefinite and unsymmetric systems.

A name is KIND-Dd-K, with K points along each of D axes, such as stokes-3d-40.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

Matrix = Any


def along(axis: int, matrix: Matrix, sizes: Sequence[int]) -> Matrix:
    """The matrix acting along one axis of a grid, whose first axis is the fastest."""
    factors = [matrix if i == axis else sp.eye_array(size) for i, size in enumerate(sizes)]
    return reduce(lambda inner, outer: sp.kron(outer, inner, format="csr"), factors)


def laplacian(sizes: Sequence[int]) -> Matrix:
    """The 5- or 7-point Laplacian, with zero boundary values."""
    differences = [sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)) for size in sizes]
    return sum(along(axis, difference, sizes) for axis, difference in enumerate(differences))


def control(d: int, k: int) -> Matrix:
    """The optimality system for the control of Poisson's equation: state, control, and a multiplier."""
    mass, stiffness = sp.eye_array(k**d) / (k + 1) ** 2, laplacian([k] * d)
    return sp.block_array([[mass, None, stiffness], [None, 1e-4 * mass, -mass], [stiffness, -mass, None]])


def stokes(d: int, k: int) -> Matrix:
    """Stokes flow on a staggered grid. The pressure block is zero, and the last pressure is left out."""
    faces = [[k - (i == axis) for i in range(d)] for axis in range(d)]
    step = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(k, k - 1))
    divergence = sp.hstack([along(axis, step, faces[axis]) for axis in range(d)], "csr")[:-1]
    return sp.block_array([[sp.block_diag([laplacian(sizes) for sizes in faces]), divergence.T], [divergence, None]])


def helmholtz(d: int, k: int) -> Matrix:
    """Complex symmetric: ten points to a wavelength, with 1% damping."""
    return laplacian([k] * d) - (2 * np.pi / 10) ** 2 * (1 + 0.01j) * sp.eye_array(k**d)


def convection(d: int, k: int) -> Matrix:
    """The Laplacian, plus an upwinded rotating flow whose cell Peclet number reaches 10."""
    x = (np.indices([k] * d).reshape(d, -1)[::-1] + 1) / (k + 1)
    winds, a = [20 * (x[1] - 0.5), 20 * (0.5 - x[0]), np.full(k**d, 3.0)], laplacian([k] * d)
    for axis in range(d):
        for sign in 1, -1:
            upwind = sp.diags_array([1.0, -1.0], offsets=[0, -sign], shape=(k, k))
            a = a + sp.diags_array(np.maximum(sign * winds[axis], 0)) @ along(axis, upwind, [k] * d)
    return a


KINDS: dict[str, Callable[[int, int], Matrix]] = {it.__name__: it for it in (control, stokes, helmholtz, convection)}


def system(name: str) -> Matrix:
    kind, axes, points = name.split("-")
    return sp.csr_array(KINDS[kind](int(axes[0]), int(points)))
