"""Generated matrices and graphs, by the names that the command takes after ``gallery:``."""

from . import _native
from ._arrays import HOST, NUMPY, Array
from ._graph import Graph

__all__ = ["coordinates", "graph", "matrix"]


def matrix(name: str) -> Array:
    """A SciPy array in CSR, or in BSR if it has blocks: "poisson-3d-K", "elasticity-3d-K", "waterflood-XxYxZ", ...

    >>> spargo.gallery.matrix("cube-10").shape
    (1000, 1000)
    """
    import scipy.sparse

    arrays, n, size = _native.Matrix.from_gallery(name, HOST)
    if size == 1:
        return NUMPY.adopt_sparse(arrays, n, "csr")
    values, indices, offsets = map(NUMPY.adopt, arrays)
    return scipy.sparse.bsr_array((values.reshape(-1, size, size), indices, offsets), shape=(n, n))


def coordinates(name: str) -> Array:
    """A row for each node of "elasticity-2d-K" or "elasticity-3d-K", for ``coordinates=`` in a solve.

    >>> spargo.gallery.coordinates("elasticity-3d-4").shape
    (64, 3)
    """
    return NUMPY.adopt(_native.Matrix.gallery_coordinates(name, HOST))


def graph(name: str) -> Graph:
    """A graph on the CPU: "arxiv-like", "reddit-like", "products-like" or "products-local", with "-N" for N nodes.

    >>> spargo.gallery.graph("arxiv-like-1000").num_dst
    1000
    """
    return Graph._of(_native.Graph.from_gallery(name), NUMPY)
