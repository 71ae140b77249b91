"""Small systems from finite differences and finite elements."""

import itertools

import numpy as np
import scipy.sparse as sp


def band(n, below, on, above):
    return sp.diags_array([below, on, above], offsets=[-1, 0, 1], shape=(n, n), format="csr", dtype=float)


def poisson(side):
    """The 5-point Laplacian, with zero boundary values."""
    return sp.csr_array(sp.kronsum(band(side, -1, 2, -1), band(side, -1, 2, -1)))


def convection(side):
    """That, plus an upwinded rotating flow."""
    y, x = (np.indices((side, side)).reshape(2, -1) + 1) / (side + 1)
    A, identity = poisson(side), sp.eye_array(side)
    for wind, order in (20 * (y - 0.5), 1), (20 * (0.5 - x), -1):
        for speed, difference in (wind, band(side, -1, 1, 0)), (-wind, band(side, 0, 1, -1)):
            A = A + sp.diags_array(np.maximum(speed, 0)) @ sp.kron(*[identity, difference][::order])
    return sp.csr_array(A)


def penalized(A, weight, load=1e-3):
    """Boundary values on the first 32 unknowns, imposed by a large number on the diagonal."""
    penalty = np.where(np.arange(A.shape[0]) < 32, weight, 0.0)
    return sp.csr_array(A + sp.diags_array(penalty)), load + penalty * np.linspace(1, 2, A.shape[0])


def floating_bar():
    """The stiffness and the weight of a steel bar of linear tetrahedra. Nothing holds it, so it has 6 rigid motions."""
    shape, sides, (lam, mu) = (10, 4, 4), np.array([4 / 9, 1 / 3, 1 / 3]), (121e9, 81e9)
    K, load = np.zeros((160, 3, 160, 3)), np.zeros((160, 3))
    for corner, axes in itertools.product(np.ndindex(9, 3, 3), itertools.permutations(range(3))):
        points = np.cumsum([corner, *np.eye(3, dtype=int)[list(axes)]], axis=0)
        nodes, volume = np.ravel_multi_index(points.T, shape), sides.prod() / 6
        slopes = np.linalg.inv(np.c_[np.ones(4), points * sides])[1:].T
        outer = np.einsum("ai,bj->aibj", slopes, slopes)
        element = lam * outer + mu * (outer.swapaxes(1, 3) + np.einsum("ab,ij->aibj", slopes @ slopes.T, np.eye(3)))
        K[np.ix_(nodes, range(3), nodes, range(3))] += volume * element
        load[nodes, 2] -= 9.81 * 7850 * volume / 4
    return sp.csr_array(K.reshape(480, 480)), load.ravel()
