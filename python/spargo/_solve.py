"""Solving a system in one call."""

from typing import Unpack

from ._arrays import Array, Given, given, is_tensor, scalar_type
from ._cholesky import DenseCholesky
from ._errors import NotPositiveDefiniteError, SingularMatrixError
from ._matrices import is_triple, layout_of, sparse
from ._native import USELESS_RESIDUAL, with_threads
from ._solver import Options, Solver, checked, with_defaults


def solve(A: Array, b: Array, *, x0: Array = None, threads: int | None = None, **options: Unpack[Options]) -> Array:
    """Solves ``A x = b``, in the type that A and b promote to. The result is of b's kind, on b's device.

    With PyTorch's tensors it is differentiable in b, and in the stored values of a sparse A.

    Args:
        A: Sparse, or its arrays ``(data, indices, indptr)`` in compressed rows; or dense, or a batch of dense.
        b: A vector, or a matrix with a right-hand side in each column.
        x0: The guess that an iteration starts from.
        threads: Those for this call. See :func:`set_num_threads`.
        method: "auto" takes "cholesky" if A is positive definite, and else "iterative". That goes from "cg" to
            "bicgstab" to "gmres" as needed.
        preconditioner: "ilu0", "dilu", "jacobi" or None.
        block_size: The unknowns in a block, up to 8. By default, that of a BSR matrix, or 1.
        factor_precision: "f32" stores the preconditioner in single precision.
        rtol, atol: A sparse solve ends at ``‖b − Ax‖₂ ≤ max(rtol ‖b‖₂, atol)``. rtol is 1e-8, or 1e-4 in float32.
        max_iterations: 10,000, for all methods together.
        restart: 30, the length of a GMRES cycle.
        autotune: Whether to time the preconditioner's launch shapes on A, and use the fastest. It changes no result.
        ordering, seed, refine: As for :func:`cholesky`. With any, a dense matrix gets a sparse factor.
        device: Where the work runs: "cpu", "cuda", "cuda:N" or "auto". By default, where A is.

    Raises:
        NotConvergedError: With the last x, and a :class:`Report`.
        FactorizationError: With the row.

    >>> A = spargo.gallery.matrix("reservoir-3-8x8x8")
    >>> x = spargo.solve(A, A @ np.ones(1536), rtol=1e-12)
    >>> np.allclose(x, 1)
    True
    """
    if threads is not None:
        return with_threads(threads, lambda: solve(A, b, x0=x0, **options))
    options = with_defaults(options)
    if any(is_tensor(x) and x.requires_grad for x in (A[0] if is_triple(A) else A, b)):
        from ._torch import solve as differentiable

        if differentiable.is_recording():
            return differentiable.solve(A, b, x0, options)
    rhs = given(b, "the right-hand side")
    ordering = options["ordering"]
    has_sparse_options = options["refine"] or options["seed"] or not (isinstance(ordering, str) and ordering == "auto")
    if layout_of(A) == "dense" and options["method"] in ("auto", "cholesky") and not has_sparse_options:
        checked(options)
        dense = given(A, "the matrix")
        dtype = scalar_type(dense, rhs)
        try:
            factor = DenseCholesky(dense.converted(dtype, "A"), device=options["device"])
        except (NotPositiveDefiniteError, ValueError):
            if options["method"] == "cholesky" or dense.array.ndim != 2:
                raise
        else:
            x = factor.solve(b)
            _check_residual(dense, given(x, "the solution"), rhs, dtype)
            return x
    matrix = sparse(A)
    return Solver(matrix, dtype=scalar_type(matrix.values, rhs), **options).solve(b, x0)


def _check_residual(A: Given, x: Given, b: Given, dtype: str) -> None:
    can_multiply = A.home == b.home and A.home.namespace is not None
    a, solution, rhs = (it.converted(dtype, "A") if can_multiply else it.on_host(dtype) for it in (A, x, b))
    if rhs.ndim < a.ndim:
        solution, rhs = solution[..., None], rhs[..., None]
    if (abs(a @ solution - rhs).sum(-2) > USELESS_RESIDUAL * abs(rhs).sum(-2)).any():
        raise SingularMatrixError("the matrix is singular to working precision: the solution leaves a large residual")
