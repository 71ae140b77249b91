"""Solving a system in one call."""

from typing import Unpack

from ._arrays import Array, given, is_tensor, scalar_type
from ._inverse import like_spsolve
from ._matrices import Sparse, is_triple, matrix_of
from ._native import with_threads
from ._solver import Options, Solver


def solve(A: Array, b: Array, *, x0: Array = None, threads: int | None = None, **options: Unpack[Options]) -> Array:
    """Solves ``A x = b``, in the type that A and b promote to. The result is of b's kind, on b's device.

    An answer is returned if its residual meets the tolerance, both as it is and with the rows scaled, so an
    ill-conditioned system needs a small ``rtol``. If rounding alone prevents that, refinement must show two correct
    digits, and a :class:`Solver` reports how many. Anything else is an error.
    With PyTorch's tensors it is differentiable in b, and in the stored values of a sparse A.

    Args:
        A: Sparse, or its arrays ``(data, indices, indptr)`` in compressed rows; or dense, or a batch of dense.
        b: A vector, or a matrix with a right-hand side in each column. It may be sparse, as for SciPy's ``spsolve``.
        x0: The guess that an iteration starts from.
        threads: Those for this call. See :func:`set_num_threads`.
        method: "auto" takes "direct" if A is positive semidefinite with a positive diagonal, and else "iterative".
            That goes from "cg" to "bicgstab" to "gmres" as needed. "cholesky" is "direct", but refuses a singular A.
            "fgmres" allows a preconditioner that is itself an iteration.
        rtol, atol: The tolerance is ``‖b − Ax‖₂ ≤ max(rtol ‖b‖₂, atol)``. rtol is 1e-8, or 1e-4 in float32.
        transpose: Whether to solve ``Aᵀ x = b``. Nothing is conjugated.
        device: Where the work runs: "cpu", "cuda", "cuda:N", or "auto" for a GPU if that gains. By default, where A is.
        solves: The right-hand sides to expect, which ``device="auto"`` weighs.
        block_size: The unknowns in a block, up to 8. By default, that of a BSR matrix, or 1.
        preconditioner: "ilu0", "dilu", "jacobi" or None; or a factor, a LinearOperator or a function that is near A⁻¹.
        factor_precision: "f32" stores the preconditioner in single precision.
        strict: Whether a preconditioner that fails ends the solve. By default a shifted one takes over, and then none.
        max_iterations: 10,000, for one right-hand side and all methods together.
        restart: 30, the length of a GMRES cycle.
        autotune: Whether to time the preconditioner's launch shapes on A, and use the fastest. It changes no result.
        ordering, seed, refine, regularize: As for :func:`cholesky`. The first three give a dense A a sparse factor.

    Raises:
        NotConvergedError: With the cause, the best x, and a :class:`Report`. If A is singular and the system has no
            solution, it is a :class:`NoSolutionError`.
        FactorizationError: With the row, if the factorization that was asked for fails.

    >>> A = spargo.gallery.matrix("reservoir-3-8x8x8")
    >>> x = spargo.solve(A, A @ np.ones(1536), rtol=1e-12)
    >>> np.allclose(x, 1)
    True
    """
    if threads is not None:
        return with_threads(threads, lambda: solve(A, b, x0=x0, **options))
    return like_spsolve(lambda dense: _solve(A, dense, x0, options), b)


def _solve(A: Array, b: Array, x0: Array, options: Options) -> Array:
    if any(is_tensor(x) and x.requires_grad for x in (A[0] if is_triple(A) else A, b)):
        from ._torch import solve as differentiable

        if differentiable.is_recording():
            return differentiable.solve(A, b, x0, options)
    matrix, rhs = matrix_of(A), given(b, "the right-hand side")
    dtype = scalar_type(matrix.values if isinstance(matrix, Sparse) else matrix, rhs)
    columns = rhs.shape[-1] if len(rhs.shape) == len(matrix.shape) else 1
    expected: Options = {"solves": columns}
    return Solver(matrix, dtype=dtype, **(expected | options)).solve(b, x0)
