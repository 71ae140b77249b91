"""Newton's method for −Δu + u³ = f on a square. The pattern is analyzed once, and each step only refactors."""

import numpy as np
import scipy.sparse as sp

import spargo

side = 200
second_difference = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side)) * (side + 1) ** 2
laplacian = sp.csr_array(sp.kronsum(second_difference, second_difference))
f, u = np.full(side**2, 1000.0), np.zeros(side**2)

factor = spargo.cholesky(laplacian)  # or device="cuda"
for step in range(20):
    residual = f - laplacian @ u - u**3
    size = np.linalg.norm(residual) / np.linalg.norm(f)
    print(f"step {step}: relative residual {size:.1e}")
    if size < 1e-10:
        break
    factor.refactor(laplacian + sp.diags_array(3 * u**2))
    u += factor.solve(residual)
assert size < 1e-10
