"""The tensors that a Cholesky factor was made from, and the way from a Hermitian gradient Z to theirs.

If both triangles are stored, each value gets its entry of Z, so a step along the gradient keeps the matrix Hermitian.
If one stands for the whole, each of its values off the diagonal counts twice. The shift gets the trace.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import _native
from .._arrays import given
from .._matrices import Sparse
from .arrays import adopted, place_of
from .entries import Entries

if TYPE_CHECKING:
    from .._dense_cholesky import DenseCholesky
    from .._sparse_cholesky import SparseCholesky

Gradients = tuple[Tensor | None, Tensor | None]
"""Those of the values and of the shift."""


class Origin(ABC):
    is_sparse_tensor = False
    """If so, PyTorch drops the history of its gradient, which would make a second derivative zero."""

    def __init__(self, values: Tensor | None, shift: Tensor | None, dtype: str) -> None:
        """Each is None unless it requires a gradient."""
        self.values, self.shift = values, shift
        self._tensors = [x for x in (values, shift) if x is not None]
        self._versions = [x._version for x in self._tensors]
        self._device, self._real_type = self._tensors[0].device, getattr(torch, dtype).to_real()

    def check(self) -> None:
        if self._versions != [x._version for x in self._tensors]:
            raise RuntimeError("the matrix was changed in place after it was factored; call refactor with it first")

    def real_tensor(self, number: Any) -> Tensor:
        return torch.as_tensor(number, dtype=self._real_type, device=self._device)

    @abstractmethod
    def of_inverse(self, factor: Any, weight: Tensor) -> Gradients:
        """For ``Z = weight A⁻¹``."""

    @abstractmethod
    def of_outer_product(self, factor: Any, u: Tensor, v: Tensor) -> Gradients:
        """For the Hermitian part of ``U Vᴴ``."""

    @abstractmethod
    def of_factor(self, factor: Any, u: Tensor, v: Tensor) -> Gradients:
        """For the Z of a function whose gradient with respect to the factor is ``U Vᴴ``."""

    def _of_values(self, z: Tensor, is_lower: bool | None, entries: Entries) -> Tensor:
        """From Z at the stored entries, of which the lower or the upper triangle may stand for the whole."""
        if is_lower is not None:
            rows, columns = entries.scalar_coordinates(z.device)
            z = z * (1 + torch.sign(rows - columns if is_lower else columns - rows))
        return z if self.values is None or self.values.is_complex() else z.real


def _hermitian_part(entries: Entries, u: Tensor, v: Tensor) -> Tensor:
    return (entries.outer(u, v.conj()) + entries.outer(v, u.conj())) / 2


class SparseOrigin(Origin):
    def __init__(
        self,
        matrix: Sparse,
        converted: _native.Matrix,
        is_sparse_tensor: bool,
        by_columns: bool,
        shift: Tensor | None,
        dtype: str,
    ) -> None:
        values = matrix.values.array if getattr(matrix.values.array, "requires_grad", False) else None
        super().__init__(values, shift, dtype)
        self._converted, self.is_sparse_tensor = converted, is_sparse_tensor and values is not None
        if values is not None:
            # Copies, since the caller may change the indices in place.
            indices, offsets = (
                torch.asarray(x.array, device=self._device, copy=True) for x in (matrix.indices, matrix.offsets)
            )
            self._entries = Entries(values.shape, indices, offsets, by_columns)

    def of_inverse(self, factor: "SparseCholesky", weight: Tensor) -> Gradients:
        of_values, of_shift = self._of_sweep(factor, None)
        if of_values is not None:
            of_values = weight * of_values
        if of_shift is not None:
            of_shift = weight.to(of_shift) * of_shift
        return of_values, of_shift

    def of_outer_product(self, factor: "SparseCholesky", u: Tensor, v: Tensor) -> Gradients:
        trace = (u * v.conj()).real.sum()
        if self.values is None:
            return None, self._of_shift(trace)
        z = _hermitian_part(self._entries, u.to(self._device), v.to(self._device))
        return self._of_values(z, factor._factor.is_lower(), self._entries), self._of_shift(trace)

    def of_factor(self, factor: "SparseCholesky", u: Tensor, v: Tensor) -> Gradients:
        u, v = (x if x.ndim == 2 else x.unsqueeze(1) for x in (u, v))
        return self._of_sweep(factor, (given(u, "U").view(factor._type, "A"), given(v, "V").view(factor._type, "A")))

    def _of_shift(self, trace: Tensor) -> Tensor | None:
        return None if self.shift is None else trace.to(self.shift.device).reshape(self.shift.shape)

    def _of_sweep(self, factor: "SparseCholesky", seed: tuple[_native.Array, _native.Array] | None) -> Gradients:
        place = place_of(self._device.index if self._device.type == "cuda" else None)
        z, diagonal = map(adopted, factor._factor.selected(seed, place))
        of_shift = self._of_shift(diagonal.real.sum())
        if self.values is None:
            return None, of_shift
        if not (self._converted.is_as_given and factor._factor.has_pattern_of(self._converted)):
            indices, offsets = map(adopted, factor._factor.pattern(place))
            analyzed = Entries(z.shape, indices, offsets, False)
            z = z.flatten()[_positions(self._entries, analyzed, factor.shape[0])]
        return self._of_values(z, factor._factor.is_lower(), self._entries), of_shift


def _positions(wanted: Entries, among: Entries, n: int) -> Tensor:
    """Where each of some entries is among others, which are distinct."""
    device = among.indices.device
    keys, all_keys = (rows * n + columns for rows, columns in (it.scalar_coordinates(device) for it in (wanted, among)))
    all_keys, order = all_keys.flatten().sort()
    found = torch.searchsorted(all_keys, keys.contiguous()).clamp(max=len(all_keys) - 1)
    if len(missing := keys[all_keys[found] != keys]):
        raise ValueError(
            f"the stored zero at {divmod(int(missing[0]), n)} is outside the analyzed pattern, so has no gradient"
        )
    return order[found]


class DenseOrigin(Origin):
    def __init__(self, values: Tensor, is_lower: bool | None, dtype: str) -> None:
        super().__init__(values, None, dtype)
        self._is_lower, self._entries = is_lower, Entries(values.shape, None, None, False)

    def _of_whole(self, z: Tensor) -> Gradients:
        return self._of_values(z.to(self._device), self._is_lower, self._entries), None

    def of_inverse(self, factor: "DenseCholesky", weight: Tensor) -> Gradients:
        return self._of_whole(weight[..., None, None] * factor.inverse())

    def of_outer_product(self, factor: "DenseCholesky", u: Tensor, v: Tensor) -> Gradients:
        return self._of_whole(_hermitian_part(self._entries, u, v))

    def of_factor(self, factor: "DenseCholesky", u: Tensor, v: Tensor) -> Gradients:
        # Lᴴ Z L is Hermitian, and has the lower triangle of Lᴴ U Vᴴ / 2.
        lower = (factor.L.mH @ self._entries.outer(u, v.conj()).to(self._device)).tril() / 2
        inner = lower.tril(-1) + lower.tril(-1).mH + torch.diag_embed(lower.diagonal(0, -2, -1).real)
        return self._of_whole(
            factor.solve_backward(factor.solve_backward(inner, check_finite=False).mH, check_finite=False)
        )
