"""LU factors of any regular matrix, and least squares."""

from typing import Literal, NamedTuple

from . import _native
from ._arrays import Array, Given, count, given, ordering_view, scalar_type
from ._compiler import methods_never_compiled, never_compiled
from ._devices import full_name
from ._inverse import densified, like_spsolve
from ._matrices import Operands, Sparse, matrix_of, values_of
from ._pivoted import Pivoted


class _Parts(NamedTuple):
    L: Array
    U: Array
    perm_r: Array
    perm_c: Array
    row_scale: Array
    column_scale: Array


def _placement(device: object, matrix: Sparse | Given) -> str | None:
    return None if device is None else full_name(device, matrix.home.namespace)


@methods_never_compiled
class LU(Pivoted):
    """What :func:`lu` returns. Calling it solves, and as a ``LinearOperator`` it is ``A⁻¹``.

    As for SciPy's ``splu``, ``A[i, j] = (L @ U)[perm_r[i], perm_c[j]]``.
    """

    _factor: _native.LuFactor

    def __init__(self, A: Array, ordering: str | Array, seed: int, device: object) -> None:
        matrix = matrix_of(A)
        self._home, self._is_dense = matrix.home, isinstance(matrix, Given)
        self._operands = Operands(scalar_type(values_of(matrix)))
        self._parts: _Parts | None = None
        first, order = self._operands.convert(matrix), ordering_view(ordering)
        self._factor = _native.LuFactor(first, order, count(seed, "seed"), _placement(device, matrix))
        super().__init__(matrix.shape, self._operands.dtype)

    def refactor(self, A: Array) -> None:
        """Factors a matrix that has the stored entries of the first, or fewer.

        The plan is kept while its pivots pass. After a failure, all else fails too until a refactor succeeds.
        """
        self._parts = None
        self._factor.refactor(self._operands.convert(matrix_of(A)))

    def solve(self, b: Array, trans: Literal["N", "T", "H"] = "N") -> Array:
        """Solves with A, with its transpose ("T") or with its conjugate transpose ("H"), for a vector or each column.

        The answer is refined to a backward error of a few ε.
        """
        return like_spsolve(lambda dense: self._judged(lambda rhs: self._factor.solve(rhs, trans), dense), b)

    __call__ = solve

    def cond(self) -> float:
        """An estimate of ``‖A‖₁ ‖A⁻¹‖₁``. It is a lower bound, and hardly ever below a third of the truth."""
        return self._factor.condition_estimate()

    def _exported(self) -> _Parts:
        """The arrays are made on first use, and kept until the next refactor."""
        if self._parts is None:
            home = self._home
            compressed, vectors = self._factor.parts(home.sparse_place(), home.place())
            factors = [home.adopt_sparse(arrays, self.shape[0], "csr") for arrays in compressed]
            if self._is_dense:
                factors = [densified(factor) for factor in factors]
            elif hasattr(factors[0], "tocsc"):
                factors = [factor.tocsc() for factor in factors]
            self._parts = _Parts(*factors, *map(home.adopt, vectors))
        return self._parts

    @property
    def L(self) -> Array:
        """The lower triangular factor, with ones on its diagonal. It is dense if A was."""
        return self._exported().L

    @property
    def U(self) -> Array:
        """The upper triangular factor."""
        return self._exported().U

    @property
    def perm_r(self) -> Array:
        """For each row of A, the row of ``L @ U`` that it is."""
        return self._exported().perm_r

    @property
    def perm_c(self) -> Array:
        """The same for each column."""
        return self._exported().perm_c

    @property
    def row_scale(self) -> Array:
        """The power of two that scaled each row of A while the pivots were chosen. L and U have it undone."""
        return self._exported().row_scale

    @property
    def column_scale(self) -> Array:
        """The same for each column."""
        return self._exported().column_scale

    @property
    def device(self) -> str:
        """Where the factor is."""
        return self._factor.device()

    def _product(self, b: Array, adjoint: bool) -> Array:
        return self.solve(b, "H" if adjoint else "N")

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        return self._factor.precondition(r, adjoint)


@never_compiled
def lu(A: Array, *, ordering: str | Array = "auto", seed: int = 0, device: object = None) -> LU:
    """Factors any regular square matrix, as SciPy's ``splu`` does.

    Args:
        A: Dense or sparse. Integers are promoted to float64. The factor keeps a copy, to refine its solves.
        ordering: "auto", "dissection", "amd", "natural", or a permutation of the columns. Pivoting changes any of them.
        seed: That of the dissection.
        device: Where the factor is: "cpu", "cuda", "cuda:N", or "auto" for a GPU if that gains. By default, where A is.

    Raises:
        SingularMatrixError: With a row, if A is singular by its pattern or to working precision.
            :func:`solve` still answers such a system if it has a solution.

    >>> f = spargo.lu(np.array([[0.0, 2], [1, 1]]))
    >>> f.solve(np.array([2.0, 3]))
    array([2., 1.])
    >>> f.solve(np.array([2.0, 4]), trans="T")
    array([1., 2.])
    """
    return LU(A, ordering, seed, device)


@never_compiled
def lstsq(A: Array, b: Array, damp: float = 0.0, *, device: object = None) -> Array:
    """Minimises ``‖A x − b‖² + damp² ‖x‖²``, with refinement in twice the precision. For a wide A, x is the shortest.

    It computes in the type that A and b promote to. The result is of b's kind, on b's device.

    Args:
        A: Dense or sparse, of any shape.
        b: A vector, or a matrix with a right-hand side in each column.
        damp: With one of at least √ε times the norm of A, that may have any rank.
        device: Where the work runs: "cpu", "cuda", "cuda:N", or "auto" for a GPU if that gains. By default, where A is.

    Raises:
        SingularMatrixError: If A is rank-deficient to working precision. Its ``row`` is a column of a tall A that
            depends on the others, or such a row of a wide one.

    >>> spargo.lstsq(np.array([[1.0, 0], [1, 1], [1, 2]]), np.array([0.0, 3, 3]))
    array([0.5, 1.5])
    """
    matrix = matrix_of(A)

    def solve(dense: Array) -> Array:
        rhs = given(dense, "the right-hand side")
        operands = Operands(scalar_type(values_of(matrix), rhs))
        sides = rhs.view(operands.dtype, "A")
        return rhs.home.adopt(_native.lstsq(operands.convert(matrix), sides, damp, _placement(device, matrix)))

    return like_spsolve(solve, b)
