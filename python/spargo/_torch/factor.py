"""The derivatives of a Cholesky factor's log-determinant and solves. All come from the factor that gave the values.

Each first finds the Hermitian gradient Z with respect to the whole matrix:

- ``ln det A`` has ``Z = A⁻¹``;
- ``x = A⁻¹ b`` with the gradient g has the Hermitian part of ``−y xᴴ``, where ``y = A⁻¹ g`` is the gradient of b;
- half a solve has a gradient ``U Vᴴ`` with respect to the factor, which a sweep down its tree turns into Z.

:mod:`.origin` then takes Z to the tensors that were factored.
"""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._arrays import given
from .._native import Halves

if TYPE_CHECKING:
    from .._factor import Cholesky


def _sources(factor: "Cholesky") -> tuple[Tensor | None, Tensor | None]:
    if factor._origin is None:
        return None, None
    factor._origin.check()
    return factor._origin.values, factor._origin.shift


def _remember(ctx: Any, factor: "Cholesky") -> None:
    ctx.factor, ctx.origin, ctx.revision = factor, factor._origin, factor._revision


def _unchanged(ctx: Any) -> Any:
    """The factor of the forward pass."""
    if ctx.factor._revision != ctx.revision:
        raise RuntimeError(
            "the factor has changed since this result was computed; call backward before refactor, update or downdate"
        )
    if ctx.origin is not None:
        ctx.origin.check()
    return ctx.factor


def _refuse_higher_order(what: str) -> None:
    if torch.is_grad_enabled():
        raise NotImplementedError(f"{what} has only a first derivative with respect to the matrix")


class _LogDeterminant(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, factor: "Cholesky", values: Tensor | None, shift: Tensor | None) -> Tensor:
        _remember(ctx, factor)
        return ctx.origin.real_tensor(factor._logdet())  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        factor = _unchanged(ctx)
        _refuse_higher_order("the log-determinant")
        return None, *ctx.origin.of_inverse(factor, gradient)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        factor: "Cholesky",
        values: Tensor | None,
        shift: Tensor | None,
        b: Tensor,
        halves: Halves,
        check: bool,
    ) -> Tensor:
        _remember(ctx, factor)
        x: Tensor = factor._solve(b, halves, check)
        ctx.halves = halves
        ctx.is_b_complex = b.is_complex()
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        factor, (x,), halves = _unchanged(ctx), ctx.saved_tensors, ctx.halves
        adjoint = (
            Halves.Forward if halves == Halves.Backward else Halves.Backward if halves == Halves.Forward else halves
        )
        # A gradient that has overflowed goes on as NaN, which is how a gradient scaler learns to skip a step.
        y = factor._solve(gradient, adjoint, False)
        of_matrix = None, None
        if ctx.origin is not None and halves == Halves.Both:
            if ctx.origin.is_sparse_tensor:
                _refuse_higher_order(
                    "a solve with a sparse tensor, unlike one with its arrays (data, indices, indptr),"
                )
            of_matrix = ctx.origin.of_outer_product(factor, -y, x)
        elif ctx.origin is not None:
            _refuse_higher_order("half a solve")
            of_matrix = ctx.origin.of_factor(factor, *((-y, x) if halves == Halves.Forward else (-x, y)))
        return None, *of_matrix, y if ctx.is_b_complex else y.real, None, None


class _Undifferentiated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: Tensor, name: str, values: Tensor | None, shift: Tensor | None) -> Tensor:
        ctx.name = name
        return result.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        raise NotImplementedError(f"{ctx.name} has no derivative with respect to the matrix; detach it")


def logdet(factor: "Cholesky") -> Any:
    return _LogDeterminant.apply(factor, *_sources(factor))


def solve(factor: "Cholesky", b: Tensor, halves: Halves, check_finite: bool) -> Any:
    given(b, "the right-hand side")  # It refuses what the transforms of `torch.func` have wrapped.
    if b.is_complex() and factor.dtype.kind != "c":
        return torch.complex(*(solve(factor, part, halves, check_finite) for part in (b.real, b.imag)))
    return _Solve.apply(factor, *_sources(factor), b, halves, check_finite)


def undifferentiated(factor: "Cholesky", result: Tensor, name: str) -> Any:
    """A result that depends on the matrix, and whose derivative must not pass for zero."""
    return _Undifferentiated.apply(result, name, *_sources(factor))
