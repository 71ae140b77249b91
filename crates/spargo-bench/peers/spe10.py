"""Writes the pressure system of SPE10 model 2 as FOLDER/spe10.mtx and FOLDER/spe10_b.mtx.

Usage: spe10.py PERMEABILITY.npz FOLDER

The fluxes are two-point, on the permeability field of Christie and Blunt (2001). An injector at
pressure 1 stands in the middle, and a producer at pressure 0 in each corner. The matrix has 1,122,000
rows, and is positive definite and badly conditioned.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

CELL_SIDES = (2.0, 10.0, 20.0)
WELLS = ((110, 30, 1.0), (0, 0, 0.0), (0, 59, 0.0), (219, 0, 0.0), (219, 59, 0.0))  # y, x, pressure


def write_system(permeability: Path, folder: Path) -> None:
    field = np.load(permeability)
    kx = field["kx"].astype(float)
    kz = kx * np.where(field["kz_high"], 0.3, 1e-4)
    n, cell = kx.size, np.arange(kx.size).reshape(kx.shape)

    flux = sp.csr_matrix((n, n))
    for axis, length in enumerate(CELL_SIDES):
        k, at = np.moveaxis(kx if axis else kz, axis, 0), np.moveaxis(cell, axis, 0)
        conductance = 2 / (1 / k[1:] + 1 / k[:-1]) * np.prod(CELL_SIDES) / length**2
        flux += sp.csr_matrix((conductance.ravel(), (at[1:].ravel(), at[:-1].ravel())), (n, n))
    flux += flux.T

    well, b = np.zeros(kx.shape), np.zeros(kx.shape)
    for y, x, pressure in WELLS:
        well[:, y, x] = 2 * kx[:, y, x]
        b[:, y, x] = pressure * well[:, y, x]

    a = sp.diags(np.asarray(flux.sum(1)).ravel() + well.ravel()) - flux
    scipy.io.mmwrite(folder / "spe10.mtx", a, symmetry="general")
    scipy.io.mmwrite(folder / "spe10_b.mtx", b.reshape(-1, 1))


if __name__ == "__main__":
    write_system(Path(sys.argv[1]), Path(sys.argv[2]))
