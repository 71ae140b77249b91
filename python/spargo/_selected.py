"""Entries of an inverse, as arrays of the matrix's own library."""

from typing import Literal

from . import _native
from ._arrays import Array, Home, is_complex


class OnPattern:
    """Makes sparse matrices that have a factor's pattern. Its indices cross from the factor only once."""

    def __init__(
        self, factor: _native.SparseFactor | _native.LdlFactor, home: Home, layout: Literal["csr", "csc"]
    ) -> None:
        self._factor, self._home, self._layout = factor, home, layout
        self._indices: tuple[_native.Array, _native.Array] | None = None

    def indices(self) -> tuple[_native.Array, _native.Array]:
        """The indices and the offsets."""
        if self._indices is None:
            self._indices = self._factor.pattern(self._home.sparse_place())
        return self._indices

    def forget(self) -> None:
        """For when the pattern may have changed."""
        self._indices = None

    def matrix(self, values: _native.Array, n: int) -> Array:
        layout: Literal["csr", "csc", "bsr"] = "bsr" if values.ndim == 3 else self._layout
        return self._home.adopt_sparse((values, *self.indices()), n, layout)


def real_diagonal(diagonal: Array, dtype: str) -> Array:
    """The diagonal of a Hermitian matrix, as real numbers."""
    return diagonal.real if is_complex(dtype) else diagonal
