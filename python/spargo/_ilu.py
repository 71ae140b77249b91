"""Incomplete factors as SciPy's linear operators."""

from typing import Literal

from ._approximate import Approximate
from ._arrays import Array, device_for
from ._compiler import never_compiled
from ._matrices import matrix_of
from ._solver import Solver


class IncompleteLU(Approximate):
    """``M⁻¹`` for an incomplete factorization M. See :func:`ilu0`."""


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
