"""The two products with a matrix's stored entries that the derivatives of a solve need.

They are made of PyTorch's own operators, chosen so that each derivative of theirs adds up in a fixed order too.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Entries:
    """Where a matrix's values of this shape stand: in compressed rows of blocks, or without indices everywhere.

    With ``is_transposed`` the matrix that counts is the transpose.
    """

    shape: Any
    indices: Any
    offsets: Any
    is_transposed: bool

    def times(self, values: Tensor, x: Tensor) -> Tensor:
        """The matrix with these values, times a vector or each column."""
        if self.indices is None:
            product = _matmul(values.mT if self.is_transposed else values, self._columns(x))
            return product.reshape(x.shape).to(x.dtype)
        blocks, parts = values.reshape(self.shape[0], self._block_size, self._block_size), self._columns(x)
        rows, columns = self._coordinates()
        if self.is_transposed:
            blocks, rows, columns = blocks.mT, columns, rows
        terms = (blocks.unsqueeze(-1) * _take(parts, columns).unsqueeze(1)).sum(2)
        zeros = terms.new_zeros(parts.shape)
        sums = zeros.index_put((rows,), terms, accumulate=True) if terms.is_cuda else zeros.index_add(0, rows, terms)
        return sums.reshape(x.shape)

    def outer(self, y: Tensor, x: Tensor) -> Tensor:
        """``y xᵀ`` at the entries, in the shape of the values."""
        left, right = map(self._columns, (x, y) if self.is_transposed else (y, x))
        if self.indices is None:
            return _matmul(left, right.mT).to(x.dtype)
        rows, columns = self._coordinates()
        return (_take(left, rows).unsqueeze(2) * _take(right, columns).unsqueeze(1)).sum(-1).reshape(self.shape)

    def scalar_coordinates(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The row and the column of each value as it is stored, in arrays that broadcast to the values' shape."""
        if self.indices is None:
            within = torch.arange(self.shape[-1], device=device)
            return within.unsqueeze(1), within
        rows, columns = self._coordinates()
        if len(self.shape) == 1:
            return rows, columns
        within = torch.arange(self._block_size, device=device)
        rows, columns = (x.reshape(-1, 1, 1) * self._block_size for x in (rows, columns))
        return rows + within.unsqueeze(1), columns + within

    @property
    def _block_size(self) -> Any:
        return (*self.shape, 1)[1]

    def _columns(self, x: Tensor) -> Tensor:
        """A vector as one column. For a sparse matrix, the first axis counts the blocks of rows."""
        if self.indices is None:
            return x.unsqueeze(-1) if x.ndim < len(self.shape) else x
        return x.reshape(self.offsets.shape[0] - 1, self._block_size, (*x.shape, 1)[1])

    def _coordinates(self) -> tuple[Tensor, Tensor]:
        positions = torch.arange(self.indices.shape[0], device=self.offsets.device)
        return torch.searchsorted(self.offsets.long().contiguous(), positions, right=True) - 1, self.indices.long()


def _take(x: Tensor, rows: Tensor) -> Tensor:
    # The gradient of the first is `index_put`, which has a fixed order on a GPU, and of the second `index_add`.
    rows = rows.to(x.device)
    return x[rows] if x.is_cuda else x.index_select(0, rows)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product in double precision, which neither autocast nor ``allow_tf32`` lowers."""
    dtype = torch.complex128 if a.is_complex() or b.is_complex() else torch.float64
    return a.to(dtype) @ b.to(dtype)
