"""Borrowing tensors, and handing results back as tensors."""

from typing import Literal

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .. import _native
from .._arrays import DEFAULT_STREAM, HOST, Array, Compressed, Given, Home, Order, given, is_followed, scalar_type
from .._compiler import never_compiled
from .memory import constant, unwrapped, view


def place_of(gpu: int | None) -> _native.Place:
    if gpu is None:
        return HOST
    # Triton and PyTorch's own compiler ask this way too. `current_stream` takes as long as the rest of a small call.
    return _native.Place(gpu, torch._C._cuda_getCurrentRawStream(gpu) or DEFAULT_STREAM)


def adopted(result: _native.Array) -> Tensor:
    return from_dlpack(result).clone()


@never_compiled
def copied(x: Array, name: str) -> Tensor:
    """Another library's array as a tensor. It is a copy, since autograd would not notice a change in the array."""
    array = given(x, name)
    scalar_type(array)  # It refuses anything but numbers.
    return adopted(array.view(array.dtype, "A"))


class TorchHome(Home):
    def place(self) -> _native.Place:
        return place_of(self.gpu)

    def library(self) -> Array:
        return torch

    def convert(self, x: Array, dtype: str, order: Order) -> Array:
        x = x.to(getattr(torch, dtype)).resolve_conj().resolve_neg()
        if x.ndim == 2 and (order == "F" or (order == "A" and x.T.is_contiguous())):
            return x.T.contiguous().T
        return x.contiguous()

    def borrow(self, x: Array) -> _native.Array:
        if x.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("this call has no gradient in one of its tensors that requires one, so detach that")
        # The alias holds the storage, even if x is given another.
        # The work goes on the tensor's own current stream, so there is nothing to wait for.
        return view(unwrapped(x.detach()), self.place())

    def adopt(self, result: _native.Array) -> Array:
        return adopted(result)

    def adopt_sparse(self, arrays: Compressed, n: int, layout: Literal["csr", "csc", "bsr"]) -> Array:
        values, indices, offsets = map(adopted, arrays)
        kind = getattr(torch, f"sparse_{layout}")
        return torch.sparse_compressed_tensor(offsets, indices, values, (n, n), layout=kind, check_invariants=False)

    def copy(self, x: Array) -> Array:
        return x.clone()

    def are_equal(self, x: Array, y: Array) -> bool:
        return bool(x.dtype == y.dtype and torch.equal(x, y))


def given_tensor(x: Tensor, name: str) -> Given:
    if x.layout != torch.strided:
        raise TypeError(f"{name} must be a dense array, not a sparse one")
    if not (x.is_cuda or x.is_cpu):
        raise ValueError(f"{name} must be on the CPU or on an NVIDIA GPU, not on {x.device}")
    x = constant(x, name)
    return Given(x, TorchHome(x.get_device() if x.is_cuda else None, torch), name)


def _require_sorted(A: Tensor) -> None:
    """PyTorch's constructors assume that, and give the gradient of one entry to another if it is not so."""
    by_rows = A.layout in (torch.sparse_csr, torch.sparse_bsr)
    offsets, indices = (A.crow_indices(), A.col_indices()) if by_rows else (A.ccol_indices(), A.row_indices())
    (restarts,) = (indices[1:] <= indices[:-1]).nonzero(as_tuple=True)
    if not torch.isin(restarts + 1, offsets).all():
        raise ValueError(
            "a sparse tensor that requires a gradient must have sorted indices without repeats; "
            "sort them, or give the arrays (data, indices, indptr)"
        )


def compressed(A: Tensor, transposed: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The values, the indices and the offsets of a sparse matrix's compressed rows, or columns."""
    if A.layout != torch.sparse_coo and is_followed(A):
        _require_sorted(A)
    if A.layout == torch.sparse_bsr and not transposed:
        rows, columns = A.values().shape[1:3]
        if rows == columns == _native.supported_block_size(rows):
            return A.values(), A.col_indices(), A.crow_indices()
    if A.layout in (torch.sparse_bsr, torch.sparse_bsc):
        A = A.to_sparse_coo()
    if transposed and A.layout == torch.sparse_coo:
        return compressed(A.t(), transposed=False)
    if transposed:
        A = A.to_sparse_csc()
        return A.values(), A.row_indices(), A.ccol_indices()
    if A.layout == torch.sparse_coo:
        # PyTorch's own conversion has no gradient for complex values.
        rows, columns = (A := A.coalesce()).indices()
        return A.values(), columns, torch.searchsorted(rows, torch.arange(A.shape[0] + 1, device=A.device))
    A = A.to_sparse_csr()
    return A.values(), A.col_indices(), A.crow_indices()
