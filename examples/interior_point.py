"""A primal-dual interior-point method for a problem that is not convex, with the inertia corrected at each step.

It minimises Σ (xᵢ² − 1)² / 4 + xᵀ K x / 2 + gᵀ x over x ≥ 0, where each run of four unknowns adds up to 1.
"""

import numpy as np
import scipy.sparse as sp

import spargo

m, n = 500, 2000
K = 0.1 * sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
C = sp.kron(sp.eye_array(m), np.ones((1, 4)), format="csr")
g = np.random.default_rng(0).uniform(0, 0.1, n)
is_primal = np.arange(n + m) < n


def barrier(x: np.ndarray, mu: float) -> float:
    return float(((x**2 - 1) ** 2).sum() / 4 + x @ (K @ x) / 2 + g @ x - mu * np.log(x).sum())


def longest_step(positive: np.ndarray, change: np.ndarray) -> float:
    """The step, at most 1, that keeps a hundredth of each entry."""
    return float(0.99 / max(0.99, (-change / positive).max()))


# The Hessian changes only on its diagonal, so each step is the same matrix with another shift.
kkt = sp.block_array([[K, C.T], [C, None]], format="csr")
factor = spargo.ldl(kkt, shift=is_primal)
x, z, mu, corrections = np.full(n, 0.25), np.full(n, 0.4), 0.1, 0
for _ in range(500):
    # The step goes downhill only if the matrix has n positive and m negative eigenvalues. Add δ I until it has.
    curvature, delta = np.r_[3 * x**2 - 1 + z / x, np.zeros(m)], 0.0
    factor.refactor(kkt, shift=curvature)
    while factor.inertia != (n, m, 0):
        delta, corrections = max(1e-3, 4 * delta), corrections + 1
        factor.refactor(kkt, shift=curvature + delta * is_primal)

    gradient = x**3 - x + K @ x + g - mu / x
    dx, y = np.split(factor.solve(np.r_[-gradient, 1 - C @ x]), [n])
    if delta == 0 and abs(gradient + C.T @ y).max() < 10 * mu:
        if mu < 1e-6:
            break
        mu /= 5
        continue

    dz, step = mu / x - z - z / x * dx, longest_step(x, dx)
    while barrier(x + step * dx, mu) > barrier(x, mu) + 1e-4 * step * (gradient @ dx) + 1e-10:
        step /= 2
    x, z = x + step * dx, z + longest_step(z, dz) * dz

print(f"a local minimum of {barrier(x, 0):.4f}, after {corrections} corrections and {factor.plans} plans")
assert mu < 1e-6 and corrections > 0 and np.allclose(C @ x, 1)
