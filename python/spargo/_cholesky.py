"""Factoring a positive definite matrix of any kind."""

from typing import Literal

from ._arrays import Array
from ._compiler import never_compiled
from ._dense_cholesky import DenseCholesky
from ._factor import Cholesky
from ._matrices import layout_of
from ._sparse_cholesky import SparseCholesky


@never_compiled
def cholesky(
    A: Array,
    *,
    ordering: str | Array = "auto",
    seed: int = 0,
    shift: float = 0.0,
    refine: int = 0,
    regularize: bool = False,
    triangle: Literal["lower", "upper"] | None = None,
    device: object = None,
) -> Cholesky:
    """Factors a Hermitian positive definite matrix: sparse, dense, or a batch of dense ones.

    Args:
        A: A sparse one stores both triangles, which must agree, or only one. Integers are promoted to float64.
        ordering: If sparse: "auto", "dissection", "amd", "natural", or a permutation.
        seed: That of the dissection. Another gives another permutation, about as good.
        shift: If sparse, ``A + shift I`` is factored.
        refine: If sparse, the steps of iterative refinement in each solve.
        regularize: Whether to lift each pivot that is lost in rounding, and count it in ``perturbed_pivots``. A
            singular matrix then has a factor, and a system with it that has a solution is solved.
        triangle: If dense, the only one that is read. By default both must agree.
        device: Where the factor is: "cpu", "cuda", "cuda:N" or "auto". By default, where A is.

    Raises:
        NotPositiveDefiniteError: With the row, and in a batch the matrix. If the matrix is singular to working
            precision, it may be a :class:`LostPivotError`.

    >>> A = spargo.gallery.matrix("cube-10")
    >>> f = spargo.cholesky(A)
    >>> np.allclose(f.solve(A @ np.ones(1000)), 1)
    True
    >>> p = f.permutation
    >>> np.allclose((f.L @ f.L.T - A[p][:, p]).data, 0)
    True
    >>> f.refactor(2 * A)
    """
    if layout_of(A) != "dense":
        if triangle is not None:
            raise ValueError("triangle is for a dense matrix; a sparse one may store just one")
        return SparseCholesky(
            A, ordering=ordering, seed=seed, shift=shift, refine=refine, regularize=regularize, device=device
        )
    if seed or shift or refine or not (isinstance(ordering, str) and ordering in ("auto", "natural")):
        raise ValueError("ordering, seed, shift and refine are for a sparse matrix")
    return DenseCholesky(A, triangle=triangle, regularize=regularize, device=device)


@never_compiled
def logdet(
    A: Array,
    *,
    ordering: str | Array = "auto",
    seed: int = 0,
    shift: float = 0.0,
    triangle: Literal["lower", "upper"] | None = None,
    device: object = None,
) -> Array:
    """``ln det A`` of a Hermitian positive definite matrix. The arguments are those of :func:`cholesky`.

    Of PyTorch's tensors it is a tensor, with a gradient in the stored values and in the shift. For several matrices
    of one pattern, keep a factor and ``refactor`` it, since the analysis takes most of the time.

    >>> round(spargo.logdet(np.diag([2.0, 0.5, 3.0])), 6)
    1.098612
    """
    factor = cholesky(A, ordering=ordering, seed=seed, shift=shift, triangle=triangle, device=device)
    result, home = factor.logdet(), factor._home
    if not isinstance(result, float) or getattr(home.namespace, "__name__", None) != "torch":
        return result
    return home.namespace.tensor(result, dtype=getattr(home.namespace, factor._type).to_real(), device=home.device)
