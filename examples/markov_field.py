"""Draws from a Gaussian Markov field on a grid, given its sparse precision matrix Q, and finds their density."""

import numpy as np

import spargo

stiffness = spargo.gallery.matrix("plane-100")
Q = stiffness @ stiffness  # a Matérn field, whose smoothness is 1
n = Q.shape[0]

factor = spargo.cholesky(Q)
draws = factor.solve_backward(np.random.default_rng(0).standard_normal((n, 50)))

energies = (draws * (Q @ draws)).sum(axis=0)
log_densities = (factor.logdet() - n * np.log(2 * np.pi) - energies) / 2
print(f"xᵀ Q x / n = {energies.mean() / n:.3f}, and the mean log-density is {log_densities.mean():.0f}")
assert abs(energies.mean() / n - 1) < 0.01
