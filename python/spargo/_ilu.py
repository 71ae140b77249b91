"""Incomplete factors as SciPy's linear operators."""

from typing import Literal

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ._arrays import Array, apply_linear
from ._solver import Solver


class IncompleteLU(LinearOperator):  # type: ignore[misc]
    """``M⁻¹`` for an incomplete factorization M. See :func:`ilu0`."""

    def __init__(self, solver: Solver) -> None:
        super().__init__(np.dtype(solver.dtype), solver.shape)
        self.device, self._solver = solver.device, solver

    def solve(self, r: Array) -> Array:
        """``M⁻¹ r`` for a vector or for each column, in r's kind and on its device. It does not wait for a GPU."""
        return apply_linear(self._solver._solver.precondition, r, self._solver.dtype, "F")

    _matvec = _matmat = solve

    def _rmatvec(self, x: Array) -> Array:
        raise NotImplementedError("an incomplete factor has no adjoint; use bicgstab or gmres, not bicg or qmr")

    def matvec(self, x: Array) -> Array:
        """The same, so that CuPy's solvers can take the operator too."""
        return super().matvec(x) if isinstance(x, np.matrix) else self.solve(x)

    def refactor(self, A: Array) -> None:
        """Factors a matrix with the stored entries of the first, and other values, in the same memory."""
        self._solver.refactor(A)


def ilu0(
    A: Array,
    *,
    block_size: int | None = None,
    kind: Literal["ilu0", "dilu", "jacobi"] = "ilu0",
    factor_precision: Literal["f64", "f32"] = "f64",
    device: object = None,
) -> IncompleteLU:
    """Factors a sparse matrix incompletely, with no fill, for ``M=`` in SciPy's ``cg``, ``bicgstab`` or ``gmres``.

    Args:
        block_size: The unknowns in a block, up to 8, or 4 if complex. By default, that of a BSR matrix, or 1.
        kind: "dilu" updates only the diagonal blocks, and "jacobi" only inverts them.
        factor_precision: "f32" stores L and U in single precision.
        device: Where the factor is: "cpu", "cuda", "cuda:N" or "auto". By default, where A is.

    Raises:
        SingularMatrixError: With the pivot's row.

    >>> from scipy.sparse.linalg import bicgstab
    >>> A = spargo.gallery.matrix("reservoir-3-8x8x8").tocsr()
    >>> x, info = bicgstab(A, np.ones(1536), M=spargo.ilu0(A, block_size=3))
    >>> info
    0
    """
    if kind in ("none", None):
        raise ValueError("kind must be ilu0, dilu or jacobi")
    return IncompleteLU(
        Solver(
            A,
            method="bicgstab",
            preconditioner=kind,
            block_size=block_size,
            factor_precision=factor_precision,
            device=device,
        )
    )
