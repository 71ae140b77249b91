"""Writes unstructured meshes with shuffled numbering, as FOLDER/NAME.npz.

Usage: meshes.py FOLDER

The points are uniform in a square or a cube. They are joined by their Delaunay triangulation, or each to its nearest
neighbours. Entries off the diagonal are -1, and each row sums to 0.01. FOLDER/rcm gets each mesh in reverse
Cuthill-McKee order.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay, KDTree

MESHES = {  # points, dimensions, neighbours
    "delaunay-2d": (500_000, 2, None),
    "delaunay-3d": (100_000, 3, None),
    "nearest-2d": (500_000, 2, 8),
    "nearest-3d": (200_000, 3, 10),
}


def mesh(n: int, dimensions: int, neighbours: int | None) -> sp.csr_array:
    points = np.random.default_rng(0).random((n, dimensions))
    if neighbours is None:
        offsets, columns = Delaunay(points).vertex_neighbor_vertices
    else:
        offsets = neighbours * np.arange(n + 1)
        columns = KDTree(points).query(points, neighbours + 1)[1][:, 1:].ravel()
    edges = sp.csr_array((np.ones(len(columns)), columns, offsets), (n, n))
    edges = edges.maximum(edges.T)
    return sp.csr_array(sp.diags_array(edges.sum(1) + 0.01) - edges)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "rcm").mkdir(exist_ok=True)
    for name, shape in MESHES.items():
        a = mesh(*shape)
        order = reverse_cuthill_mckee(a, symmetric_mode=True)
        sp.save_npz(folder / name, a, compressed=False)
        sp.save_npz(folder / "rcm" / f"rcm-{name}", a[order][:, order], compressed=False)
