"""The lowest modes of a free membrane, K u = λ M u, by SciPy's Lanczos method with an LDLᵀ factor.

The method can miss a repeated eigenvalue. The inertia proves that it has not, since K − σM has a negative eigenvalue
for each λ below σ.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

import spargo


def string(elements: int, length: float) -> tuple[sp.sparray, sp.sparray]:
    """The stiffness and the mass of linear elements along one side."""
    h, shape = length / elements, (elements, elements + 1)
    slope, mean = (sp.diags_array(row, offsets=[0, 1], shape=shape) for row in ([-1 / h, 1 / h], [0.5, 0.5]))
    return h * slope.T @ slope, h * (mean.T @ mean + h**2 / 12 * slope.T @ slope)


(Kx, Mx), (Ky, My) = string(200, 2.0), string(100, 1.0)
K, M = sp.csr_array(sp.kron(Kx, My) + sp.kron(Mx, Ky)), sp.csr_array(sp.kron(Mx, My))

# Count the modes below 45. They are the ones nearest to half of that.
limit = 45.0
factor = spargo.ldl(K - limit * M)  # or device="cuda"
count = factor.inertia.negative
factor.refactor(K - limit / 2 * M)
values, modes = eigsh(K, k=count, M=M, sigma=limit / 2, OPinv=factor)
print(f"{count} modes:", values.round(3))

exact = sorted(np.pi**2 * ((i / 2) ** 2 + j**2) for i in range(9) for j in range(9))
assert exact[count - 1] < limit < exact[count] and np.allclose(values, exact[:count], rtol=1e-3, atol=1e-6)
