"""Incomplete factors as SciPy's linear operators."""

from typing import Literal

from . import _native
from ._arrays import Array, device_for
from ._compiler import methods_never_compiled, never_compiled
from ._inverse import Inverse, like_spsolve
from ._matrices import matrix_of
from ._solver import Solver


@methods_never_compiled
class IncompleteLU(Inverse):
    """``M⁻¹`` for an incomplete factorization M. See :func:`ilu0`."""

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver.shape, solver.dtype.name)
        self._solver = solver

    @property
    def device(self) -> str:
        """Where the factor is."""
        return self._solver.device

    def solve(self, r: Array) -> Array:
        """``M⁻¹ r`` for a vector or for each column, in r's kind and on its device. It does not wait for a GPU."""
        return like_spsolve(self.matmat, r)

    def refactor(self, A: Array) -> None:
        """Factors a matrix with the stored entries of the first, or fewer, in the same memory."""
        self._solver.refactor(A)

    def _product(self, b: Array, adjoint: bool) -> Array:
        return self._through(lambda r: self._precondition(r, adjoint), b, may_wait=False)

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        return self._solver._solver.precondition(r, adjoint)


@never_compiled
def ilu0(
    A: Array,
    *,
    block_size: int | None = None,
    kind: Literal["ilu0", "dilu", "jacobi"] = "ilu0",
    factor_precision: Literal["f64", "f32"] = "f64",
    device: object = None,
) -> IncompleteLU:
    """Factors a sparse matrix incompletely, with no fill, for ``M=`` in SciPy's or CuPy's solvers.

    Args:
        block_size: The unknowns in a block, up to 8. By default, that of a BSR matrix, or 1.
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
    if kind not in ("ilu0", "dilu", "jacobi"):
        raise ValueError(f"kind must be ilu0, dilu or jacobi, not {kind!r}")
    matrix = matrix_of(A)
    return IncompleteLU(
        Solver(
            matrix,
            method="bicgstab",
            preconditioner=kind,
            block_size=block_size,
            factor_precision=factor_precision,
            strict=True,
            device=device_for(device, matrix.home),
        )
    )
