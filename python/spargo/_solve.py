"""Solving a system in one call."""

from typing import Unpack

from ._arrays import Array, is_tensor
from ._compiler import never_compiled
from ._inverse import like_spsolve
from ._matrices import is_triple
from ._native import with_threads
from ._solver import Options, single_use


def solve(A: Array, b: Array, *, x0: Array = None, threads: int | None = None, **options: Unpack[Options]) -> Array:
    """Solves ``A x = b``, in the type that A and b promote to. The result is of b's kind, on b's device.

    An answer is returned if its residual meets the tolerance, both as it is and with the rows scaled, so an
    ill-conditioned system needs a small ``rtol``. If rounding alone prevents that, refinement must show two correct
    digits, and a :class:`Solver` reports how many. Anything else is an error.
    With PyTorch's tensors it has derivatives of any order, in b and in the stored values of A.

    Args:
        A: Sparse, or its arrays ``(data, indices, indptr)`` in compressed rows; or dense, or a batch of dense.
        b: A vector, or a matrix with a right-hand side in each column. It may be sparse, as for SciPy's ``spsolve``.
        x0: The guess that an iteration starts from.
        threads: Those for this call. See :func:`set_num_threads`.
        method: "direct" is "cholesky" if A is positive semidefinite, "ldl" if it is otherwise symmetric or Hermitian,
            and else "lu". "iterative" goes from "cg" to "bicgstab" to "gmres" as needed. "auto" takes whichever of the
            two should be quicker, and changes course if an iteration is slow.
            "cholesky" itself refuses a singular A. "fgmres" allows a preconditioner that is itself an iteration.
        rtol, atol: The tolerance is ``‖b − Ax‖₂ ≤ max(rtol ‖b‖₂, atol)``. rtol is 1e-8, or 1e-4 in float32.
        transpose: Whether to solve ``Aᵀ x = b``. Nothing is conjugated.
        device: Where the work runs: "cpu", "cuda", "cuda:N", or "auto" for a GPU if that gains. By default, where A is.
        solves: The right-hand sides to expect, which the method and the device "auto" weigh.
        block_size: The unknowns in a block, up to 8. By default, that of a BSR matrix, or 1.
        preconditioner: "auto" chooses among "amg", "cpr" and "ilu0". A named Krylov method has "ilu0" by default.
            It may also be "dilu", "jacobi" or None; or a factor, a LinearOperator or a function that is near A⁻¹.
        coordinates, null_space, coarsening, smoother, sweeps, strength: As for :func:`amg`. The second is its
            ``near_null_space``.
        pressure_index, pressure_weights: As for :func:`cpr`. The second is its ``weights``.
        overlap: For a :class:`Solver` with ``comm``, the layers by which the ranks' incomplete factors overlap: 0 or 1.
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
    if "comm" in options:
        raise TypeError("solve takes no comm; use Solver(rows, comm=comm).solve(b)")
    if tensors := [x for x in (*(A if is_triple(A) else [A]), b, x0) if is_tensor(x)]:
        from ._torch import solve as operator

        if operator.is_needed(tensors, b):
            return operator.solve(A, b, x0, {**options, "threads": threads})
    return _solve(A, b, x0, threads, options)


@never_compiled
def _solve(A: Array, b: Array, x0: Array, threads: int | None, options: Options) -> Array:
    if threads is not None:
        return with_threads(threads, lambda: _solve(A, b, x0, None, options))
    return like_spsolve(lambda dense: single_use(A, dense, options).solve(dense, x0), b)
