"""Cholesky factors, sparse and dense."""

from abc import abstractmethod
from typing import Literal

from . import _native
from ._arrays import HOST, NUMPY, Array, Home, count, device_for, given, ordering_view, scalar_type
from ._compiler import methods_never_compiled, never_compiled
from ._inverse import Inverse, like_spsolve
from ._matrices import Matrices, layout_of, sparse


@methods_never_compiled
class Cholesky(Inverse):
    """What :func:`cholesky` returns. Calling it solves, and as a ``LinearOperator`` it is ``A⁻¹``.

    A right-hand side is a vector, or a matrix with one in each column. It is converted to the factor's ``dtype``, and
    the solution comes back in its kind and on its device. ``check_finite=False`` lets a NaN or an infinity through,
    and then a solve does not wait for a GPU.
    """

    _device: str
    _home: Home
    _factor: _native.SparseFactor | _native.DenseFactor

    def solve(self, b: Array, *, check_finite: bool = True) -> Array:
        """``A⁻¹ b``."""
        return self._solve(b, _native.Halves.Both, check_finite)

    __call__ = solve

    def solve_forward(self, b: Array, *, check_finite: bool = True) -> Array:
        """``G⁻¹ b``, for ``A = G Gᴴ`` with ``G[p][:, p] = L``. It turns draws from N(0, A) into white noise."""
        return self._solve(b, _native.Halves.Forward, check_finite)

    def solve_backward(self, b: Array, *, check_finite: bool = True) -> Array:
        """``G⁻ᴴ b``. It turns white noise into draws from N(0, A⁻¹), in A's own numbering."""
        return self._solve(b, _native.Halves.Backward, check_finite)

    @abstractmethod
    def refactor(self, A: Array) -> None:
        """Factors new values in the same memory. After a failure, the solves fail until a refactor succeeds."""

    @abstractmethod
    def logdet(self) -> Array:
        """``ln det A``: a float, or for a batch an array."""

    @property
    @abstractmethod
    def L(self) -> Array:
        """A copy of the lower triangular factor, with ``L Lᴴ = A[p][:, p]``."""

    @property
    def permutation(self) -> Array:
        """The permutation ``p``. That of a dense factor is the identity."""
        return self._home.adopt(self._factor.permutation(self._home.place()))

    @property
    def perturbed_pivots(self) -> int:
        """The pivots that ``regularize`` lifted in the last factorization."""
        return self._factor.perturbed_pivots()

    @property
    def device(self) -> str:
        """Where the factor is."""
        return self._device

    def _solve(self, b: Array, halves: _native.Halves, check_finite: bool) -> Array:
        def solve(dense: Array) -> Array:
            return self._through(lambda view: self._factor.solve(view, halves, check_finite), dense, check_finite)

        return like_spsolve(solve, b)

    def _product(self, b: Array, adjoint: bool) -> Array:
        return self.solve(b)

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        return self._factor.solve(r, _native.Halves.Both, False)


@methods_never_compiled
class SparseCholesky(Cholesky):
    """A supernodal factor. See :func:`cholesky`."""

    _factor: _native.SparseFactor

    def __init__(
        self,
        A: Array,
        *,
        ordering: str | Array = "auto",
        seed: int = 0,
        shift: float = 0.0,
        refine: int = 0,
        regularize: bool = False,
        device: object = None,
    ) -> None:
        self._by_columns = layout_of(A) == "csc"
        matrix = sparse(A, self._by_columns)
        super().__init__(matrix.shape, scalar_type(matrix.values))
        self._home, self._device = matrix.home, device_for(device, matrix.home)
        self._matrices = Matrices(matrix, self._type, None, matrix.values.home.device)
        first, order = self._matrices.last[0], ordering_view(ordering)
        seed, refine = count(seed, "seed"), count(refine, "refine")
        self._factor = _native.SparseFactor(first, self._by_columns, order, seed, refine, bool(regularize), self.device)
        self._factor.refactor(first, shift)

    def refactor(self, A: Array, *, shift: float | None = None) -> None:
        """Factors ``A + shift I``, by default with the last shift. A has the entries of the first matrix, or fewer."""
        self._factor.refactor(self._matrices.convert(sparse(A, self._by_columns)), shift)

    def logdet(self) -> float:
        return self._factor.logdet()

    @property
    def L(self) -> Array:
        return self._home.adopt_sparse(self._factor.lower(self._home.sparse_place()), self.shape[0], "csr")

    @property
    def nnz(self) -> int:
        """The entries of L."""
        return self._factor.nnz


@methods_never_compiled
class DenseCholesky(Cholesky):
    """The factor of a dense matrix, or of each in a batch. See :func:`cholesky`.

    The right-hand sides of a batch of the shape (..., n, n) have the shape (..., n) or (..., n, k).
    """

    _factor: _native.DenseFactor

    def __init__(
        self,
        A: Array,
        *,
        triangle: Literal["lower", "upper"] | None = None,
        regularize: bool = False,
        device: object = None,
    ) -> None:
        if triangle not in ("lower", "upper", None):
            raise ValueError(f"the triangle must be 'lower', 'upper' or None, not {triangle!r}")
        matrix = given(A, "the matrix")
        dtype, self._home, self._device = scalar_type(matrix), matrix.home, device_for(device, matrix.home)
        is_lower = None if triangle is None else triangle == "lower"
        self._factor = _native.DenseFactor(matrix.view(dtype, "A"), is_lower, bool(regularize), self.device)
        super().__init__(matrix.shape, dtype)

    def refactor(self, A: Array) -> None:
        self._factor.refactor(given(A, "the matrix").view(self._type, "A"))

    def logdet(self) -> Array:
        if len(self.shape) == 2:
            return float(NUMPY.adopt(self._factor.logdet(HOST)))
        return self._home.adopt(self._factor.logdet(self._home.place()))

    @property
    def L(self) -> Array:
        return self._home.adopt(self._factor.lower(self._home.place()))

    def inverse(self) -> Array:
        """``A⁻¹``. A solve is cheaper and more accurate than a product with it."""
        return self._home.adopt(self._factor.inverse(self._home.place()))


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
