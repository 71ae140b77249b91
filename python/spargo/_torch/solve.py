"""A differentiable sparse solve.

For ``A x = b`` and the gradient g of x, that of b is ``y = A⁻ᴴ g``, and that of the entry (i, j) is ``−y_i x̄_j``.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.dlpack import from_dlpack

from .._arrays import Array, Given, given, is_tensor, scalar_type
from .._matrices import layout_of, sparse
from .._solver import Options, Solver

is_recording = torch.is_grad_enabled


class Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, b: Tensor, indices: Tensor, offsets: Tensor, x0: Array, options: Any) -> Any:
        ctx.solver = Solver((values, indices, offsets), **options)
        ctx.is_transposed = options.get("transpose")
        x = ctx.solver.solve(b, x0)
        ctx.save_for_backward(values, indices, offsets, x)
        return x

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        values, columns, offsets, x = ctx.saved_tensors
        y = ctx.solver.rmatmat(gradient)
        if not ctx.needs_input_grad[0]:
            return None, y, None, None, None, None
        lines = torch.arange(len(offsets) - 1, device=offsets.device)
        rows = lines.repeat_interleave(offsets.diff(), output_size=len(columns))
        shape = len(offsets) - 1, (*values.shape, 1)[1], (*x.shape, 1)[1]
        left, right = (it.to(values.device).reshape(shape) for it in (y, x.conj()))
        if ctx.is_transposed:
            left, right = right, left
        of_values = -(left[rows, :, None] * right[columns, None]).sum(-1)
        return of_values.reshape(values.shape), y, None, None, None, None


def solve(A: Array, b: Array, x0: Array, options: Options) -> Array:
    if layout_of(A) == "dense" and ((is_tensor(A) and A.requires_grad) or given(A, "the matrix").array.ndim > 2):
        raise RuntimeError("only a sparse matrix has a gradient; for a dense one or a batch, use torch.linalg.solve")
    matrix, rhs = sparse(A), given(b, "the right-hand side")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"only a square system can be solved, not one of {matrix.shape[0]} × {matrix.shape[1]}")
    dtype = scalar_type(matrix.values, rhs)
    values, indices, offsets = (
        _as_tensor(matrix.values, dtype),
        _as_tensor(matrix.indices, "int64"),
        _as_tensor(matrix.offsets, "int64"),
    )
    return Solve.apply(values, _as_tensor(rhs, dtype), indices, offsets, x0, options)


def _as_tensor(x: Given, dtype: str) -> Any:
    """Another library's array is copied, since autograd would not notice a change in it."""
    return x.converted(dtype, "A") if is_tensor(x.array) else from_dlpack(x.view(dtype, "A")).clone()
