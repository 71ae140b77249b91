"""Schur complements, with condensation and expansion."""

from typing import Literal

import numpy as np

from . import _native
from ._arrays import NUMPY, Array, Unpicklable, count, device_for, given, scalar_type
from ._compiler import methods_never_compiled, never_compiled
from ._inverse import densified
from ._matrices import Operands, matrix_of, sparse, values_of

Method = Literal["auto", "cholesky", "ldl", "lu"]


@methods_never_compiled
class Schur(Unpicklable):
    """A Schur complement, with the factor that condenses right-hand sides and expands solutions.

    The arguments are those of :func:`schur`. Vectors are converted to the ``dtype``, and may also be columns.

    >>> A, b = spargo.gallery.matrix("plane-10"), np.full(100, 0.01)
    >>> s = spargo.Schur(A, [0, 9, 90, 99])
    >>> corners = np.linalg.solve(s.matrix, s.condense(b))
    >>> np.allclose(s.expand(corners, b), 1)
    True
    """

    def __init__(
        self,
        A: Array,
        keep: Array,
        *,
        method: Method = "auto",
        ordering: str = "auto",
        seed: int = 0,
        device: object = None,
    ) -> None:
        if not isinstance(ordering, str):
            raise TypeError("the ordering of a Schur complement must be a name, such as 'natural'")
        matrix = matrix_of(A)
        self._home, self._type = matrix.home, scalar_type(values_of(matrix))
        self._operands, self._device = Operands(self._type), device_for(device, matrix.home)
        first, listed = self._operands.convert(matrix), _listed(keep, (*matrix.shape, 0)[0])
        self._is_sparse = isinstance(first, _native.Matrix)
        self._native = _native.Schur(first, listed, method, ordering, count(seed, "seed"), self._device)

    def refactor(self, A: Array) -> None:
        """Takes a matrix with the first one's entries, or fewer. After a failure, all fails until this succeeds."""
        self._native.refactor(self._operands.convert(sparse(A) if self._is_sparse else matrix_of(densified(A))))

    @property
    def matrix(self) -> Array:
        """A copy of ``S = A₂₂ − A₂₁ A₁₁⁻¹ A₁₂``, in A's kind of array and on its device."""
        return self._home.adopt(self._native.matrix(self._home.place()))

    def condense(self, b: Array) -> Array:
        """``b₂ − A₂₁ A₁₁⁻¹ b₁``: the right-hand side of the system with S, from that of the whole system."""
        rhs = given(densified(b), "the right-hand side")
        return rhs.home.adopt(self._native.condense(rhs.view(self._type, "A")))

    def expand(self, x: Array, b: Array = None) -> Array:
        """The solution of the whole system, given that of the system with S. Without b, the right-hand side is zero."""
        kept = given(densified(x), "the kept solution")
        rhs = None if b is None else given(densified(b), "the right-hand side").view(self._type, "A")
        return kept.home.adopt(self._native.expand(kept.view(self._type, "A"), rhs))

    @property
    def method(self) -> str:
        """The factorization of ``A₁₁``: "cholesky", "ldl" or "lu"."""
        return self._native.method()

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type that it computes in."""
        return np.dtype(self._type)

    @property
    def device(self) -> str:
        """Where the work runs."""
        return self._device


def _listed(keep: Array, n: int) -> _native.Array:
    """The unknowns to keep as a list, if they are given by a mask or a slice."""
    array = given(np.arange(n)[keep] if isinstance(keep, slice) else keep, "keep")
    if array.dtype != "bool":
        return array.host_view("int64")
    if array.shape != (n,):
        raise ValueError(f"the mask keep has the shape {list(array.shape)}, but the matrix has {n} rows")
    return NUMPY.borrow(np.flatnonzero(array.on_host("float32")))


@never_compiled
def schur(
    A: Array, keep: Array, *, method: Method = "auto", ordering: str = "auto", seed: int = 0, device: object = None
) -> Array:
    """The dense Schur complement ``S = A₂₂ − A₂₁ A₁₁⁻¹ A₁₂``, where 2 stands for the unknowns to keep.

    Only ``A₁₁`` must be regular. To solve systems through S, or for new values of A, make a :class:`Schur`.

    Args:
        A: Square, and sparse or dense. For the methods "cholesky" and "ldl", one triangle may stand for the whole.
        keep: The unknowns that remain, in the order of the rows of S; or a mask or a slice.
        method: The factorization of ``A₁₁``. "auto" takes the first of "cholesky", "ldl" and "lu" that suits it.
        ordering, seed, device: As for :func:`cholesky`, but the ordering must be a name.

    Raises:
        SingularMatrixError: With a row, if ``A₁₁`` is singular to working precision.

    >>> spargo.schur(np.array([[2.0, 4], [1, 3]]), [1])
    array([[1.]])
    """
    return Schur(A, keep, method=method, ordering=ordering, seed=seed, device=device).matrix
