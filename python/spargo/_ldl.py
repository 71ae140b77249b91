"""LDLᵀ factors of symmetric and Hermitian indefinite matrices."""

from typing import Literal, NamedTuple

import numpy as np

from . import _native
from ._arrays import (
    NUMPY,
    Array,
    Given,
    Unpicklable,
    count,
    device_for,
    given,
    is_complex,
    ordering_view,
    scalar_type,
)
from ._compiler import methods_never_compiled, never_compiled
from ._inverse import densified, like_spsolve
from ._matrices import Operands, Sparse, layout_of, sparse, values_of
from ._pivoted import Pivoted
from ._selected import OnPattern, real_diagonal

Symmetry = Literal["hermitian", "symmetric"]


class Inertia(NamedTuple):
    """How many eigenvalues have each sign. Those that are within rounding of zero count as that."""

    positive: int
    negative: int
    zero: int


class _AsStored:
    """Converts a factor's or an analysis's matrices to the kind of the first: dense, or compressed rows or columns."""

    def __init__(self, A: Array, layout: str) -> None:
        self.layout = layout
        matrix = self._stored(A)
        self.shape, self.home, self.dtype = matrix.shape, matrix.home, scalar_type(values_of(matrix))
        self._operands = Operands(self.dtype)
        self.first = self._operands.convert(matrix)

    def convert(self, A: Array) -> _native.Matrix | _native.Array:
        return self._operands.convert(self._stored(A))

    def _stored(self, A: Array) -> Sparse | Given:
        return given(densified(A), "the matrix") if self.layout == "dense" else sparse(A, self.layout == "csc")


def _real_vector(x: Array, name: str) -> _native.Array:
    array = given(np.atleast_1d(x) if np.isscalar(x) else x, name)
    if is_complex(array.dtype):
        raise TypeError(f"{name} must be real")
    return array.host_view("float64")


def _start(
    pattern: _native.Matrix | _native.Array | None,
    layout: str,
    ordering: str | Array,
    seed: int,
    signs: Array,
    symmetry: Symmetry | None,
) -> _native.LdlAnalysis:
    order, expected = ordering_view(ordering), None if signs is None else _real_vector(signs, "signs")
    return _native.LdlAnalysis(pattern, layout == "csc", order, count(seed, "seed"), expected, symmetry)


@methods_never_compiled
class LDL(Pivoted):
    """What :func:`ldl` returns. Calling it solves, and as a ``LinearOperator`` it is ``A⁻¹``.

    ``A[p][:, p] = L D Lᴴ``, or ``L D Lᵀ`` for a complex symmetric matrix.
    """

    _factor: _native.LdlFactor

    def __init__(self, operands: _AsStored, start: _native.LdlAnalysis, shift: Array, device: object) -> None:
        self._operands, self._device = operands, device_for(device, operands.home)
        self._factor = _native.LdlFactor(operands.first, start, self._device)
        super().__init__(operands.shape, operands.dtype)
        self._factor.refactor(operands.first, _real_vector(shift, "the shift"))
        self._on_pattern = OnPattern(self._factor, operands.home, "csc" if operands.layout == "csc" else "csr")
        del operands.first

    def refactor(self, A: Array, *, shift: Array = None) -> None:
        """Factors ``A + diag(shift)``, by default with the last shift. A has the entries of the first matrix, or fewer.

        The plan is kept while its pivots pass. After a failure, all else fails too until a refactor succeeds.
        """
        self._factor.refactor(self._operands.convert(A), None if shift is None else _real_vector(shift, "the shift"))

    def solve(self, b: Array) -> Array:
        """``A⁻¹ b`` for a vector or for each column, refined to a backward error of a few ε.

        With a singular matrix it is one solution, or :class:`NoSolutionError` if there is none.
        """
        return like_spsolve(lambda dense: self._judged(self._factor.solve, dense), b)

    __call__ = solve

    @property
    def inertia(self) -> Inertia:
        """The positive, negative and zero eigenvalues, also of a singular matrix. A complex symmetric one has none."""
        return Inertia(*self._factor.inertia())

    def inverse_diagonal(self) -> Array:
        """The diagonal of ``A⁻¹``, which is real unless A is complex symmetric. A singular matrix is an error."""
        home = self._operands.home
        diagonal = home.adopt(self._factor.selected(False, home.place())[1])
        return real_diagonal(diagonal, self._type) if self._factor.is_hermitian() else diagonal

    def selected_inverse(self) -> Array:
        """``A⁻¹`` wherever A stores an entry, in a matrix of A's kind. It takes twice the flops of a factorization."""
        values, _ = self._factor.selected(True, self._operands.home.sparse_place())
        assert values is not None
        inverse = self._on_pattern.matrix(values, self.shape[0])
        return densified(inverse) if self._operands.layout == "dense" else inverse

    def parts(self) -> tuple[Array, Array, Array]:
        """Copies of L, D and p, for the work of one. L and D are dense if A was."""
        home = self._operands.home
        *factors, order = self._factor.parts(home.sparse_place(), home.place())
        lower, diagonal = (home.adopt_sparse(factor, self.shape[0], "csr") for factor in factors)
        if self._operands.layout == "dense":
            lower, diagonal = densified(lower), densified(diagonal)
        return lower, diagonal, home.adopt(order)

    @property
    def L(self) -> Array:
        """The lower triangular factor, with ones on its diagonal."""
        return self.parts()[0]

    @property
    def D(self) -> Array:
        """The pivots, in blocks of 1 × 1 and 2 × 2."""
        return self.parts()[1]

    @property
    def permutation(self) -> Array:
        """The permutation ``p``, which each factorization may change."""
        return self.parts()[2]

    @property
    def device(self) -> str:
        """Where the factor is."""
        return self._device

    def _product(self, b: Array, adjoint: bool) -> Array:
        # The adjoint of a complex symmetric matrix is its conjugate.
        return self.solve(b.conj()).conj() if adjoint and not self._factor.is_hermitian() else self.solve(b)

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        if adjoint and not self._factor.is_hermitian():
            conjugate = NUMPY.borrow(NUMPY.adopt(r.to_host()).conj())
            return NUMPY.borrow(NUMPY.adopt(self._factor.precondition(conjugate)).conj())
        return self._factor.precondition(r)


@methods_never_compiled
class Analysis(Unpicklable):
    """What :func:`analyze` returns: an order of elimination, before any pivoting."""

    def __init__(self, A: Array, ordering: str | Array, seed: int, signs: Array, symmetry: Symmetry | None) -> None:
        operands = _AsStored(A, layout_of(A))
        self._layout, self._home = operands.layout, operands.home
        self._start = _start(operands.first, operands.layout, ordering, seed, signs, symmetry)

    @property
    def nnz(self) -> int:
        """The entries of L."""
        return self._start.size()[0]

    @property
    def flops(self) -> float:
        """About the real flops of a factorization."""
        return self._start.size()[1]

    @property
    def permutation(self) -> Array:
        """The rows in their order of elimination."""
        return self._home.adopt(self._start.permutation(self._home.place()))

    def ldl(self, A: Array, *, shift: Array = 0.0, device: object = None) -> LDL:
        """Factors a matrix that has the analyzed entries, or fewer. See :func:`ldl`."""
        return LDL(_AsStored(A, self._layout), self._start, shift, device)


@never_compiled
def analyze(
    A: Array, *, ordering: str | Array = "auto", seed: int = 0, signs: Array = None, symmetry: Symmetry | None = None
) -> Analysis:
    """Orders the stored entries of A for any number of LDLᵀ factors, without a look at their values.

    The arguments are those of :func:`ldl`.

    >>> A = spargo.gallery.matrix("plane-20")
    >>> analysis = spargo.analyze(A)
    >>> analysis.ldl(A, shift=-0.1).inertia
    Inertia(positive=396, negative=4, zero=0)
    """
    return Analysis(A, ordering, seed, signs, symmetry)


@never_compiled
def ldl(
    A: Array,
    *,
    ordering: str | Array = "auto",
    seed: int = 0,
    shift: Array = 0.0,
    signs: Array = None,
    symmetry: Symmetry | None = None,
    device: object = None,
) -> LDL:
    """Factors a real symmetric, complex symmetric or Hermitian matrix, which may be indefinite or singular.

    Args:
        A: Dense, or sparse with both triangles or only one. Integers are promoted to float64.
        ordering: "auto", "dissection", "amd", "natural", or a permutation. Pivoting changes any of them.
        seed: That of the dissection.
        shift: ``A + diag(shift)`` is factored. It is a real number, or one for each row.
        signs: For a quasi-definite matrix, 1 or −1 for each row's pivot, which saves the matching.
        symmetry: "hermitian" or "symmetric". It is needed for one triangle of a complex A with a real diagonal.
        device: Where the factor is: "cpu", "cuda", "cuda:N" or "auto". By default, where A is.

    >>> f = spargo.ldl(np.array([[0.0, 1], [1, 0]]))
    >>> f.inertia
    Inertia(positive=1, negative=1, zero=0)
    >>> f.solve(np.array([1.0, 2]))
    array([2., 1.])
    """
    operands = _AsStored(A, layout_of(A))
    return LDL(operands, _start(None, operands.layout, ordering, seed, signs, symmetry), shift, device)
