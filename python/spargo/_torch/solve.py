"""``solve`` as an operator, with derivatives of every order.

For ``A x = b``, the tangent is ``A⁻¹ (db − dA x)``. For the gradient g of x, that of b is ``y = A⁻ᴴ g``, and that of
A is ``−y xᴴ`` at its entries. Each is this operator again, and finds the factor through a *token*: an empty tensor,
which holds the solver for as long as it lives. A token without one, as in a traced program, costs a factorization.
"""

import json
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._arrays import NUMPY, Array, Given, scalar_type
from .._compiler import never_compiled
from .._inverse import densified
from .._matrices import is_triple, layout_of, matrix_of, sparse
from .._native import with_threads
from .._solver import Solver, single_use
from .arrays import compressed, copied
from .entries import Entries
from .memory import has_own_memory, require_storage, unwrapped
from .operators import Derivatives, define, is_watched

PLAIN_OPTIONS = (bool, int, float, str, type(None))

VALUES, B = 3, 6
"""The positions of the arguments that have derivatives."""


@dataclass
class Held:
    """What a token holds."""

    objects: dict[str, Any] = field(default_factory=dict)
    """The options that have no text, such as a preconditioner."""
    library: Any = None
    """If the matrix was no tensor, its library, whose arrays such a preconditioner expects."""
    solver: Solver | None = None
    description: object = None
    arrays: Sequence[Tensor] = ()
    """Copies of those of the solver's matrix."""


_held: weakref.WeakKeyDictionary[torch.UntypedStorage, Held] = weakref.WeakKeyDictionary()


def is_needed(tensors: Sequence[Tensor], b: Array) -> bool:
    """Whether PyTorch must see a solve with these tensors. Where it need not, the result is of b's kind."""
    if isinstance(b, Tensor) and is_watched():
        return True
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        return True
    if torch.compiler.is_compiling():
        return False
    return forward_ad._current_level >= 0 or any(x.layout == torch.strided and not has_own_memory(x) for x in tensors)


def solve(A: Array, b: Array, x0: Array, options: dict[str, Any]) -> Any:
    if isinstance(A, Tensor) and A.layout == torch.strided:
        matrix: Sequence[Any] = A, None, None
    else:
        matrix = A if is_triple(A) and all(isinstance(x, Tensor) for x in A) else _as_tensors(A)
    token = torch.empty(1, device="cpu")
    options = {name: _simplified(value) for name, value in options.items()}
    plain = {name: value for name, value in options.items() if type(value) in PLAIN_OPTIONS}
    if objects := [name for name in options if name not in plain]:
        _hold(token, {name: options[name] for name in objects}, A)
    b, x0 = _as_tensor(b, "the right-hand side"), None if x0 is None else _as_tensor(x0, "x0")
    return _solve(token, _as_text(objects, **plain), "solution", *matrix, b, x0)


def _simplified(option: Any) -> Any:
    """An option as a plain number or name, if it is one in another form."""
    if isinstance(option, torch.device):
        return str(option)
    if isinstance(option, int | float) and torch.compiler.is_dynamo_compiling():
        # The compiler may have made a variable of it.
        return torch.fx.experimental.symbolic_shapes.guard_scalar(option)
    return option.item() if isinstance(option, np.generic) else option


def _as_text(objects: list[str], **plain: Any) -> str:
    return json.dumps([plain, objects])


# What `torch.compiler.assume_constant_result` does, without importing the compiler, which takes seconds.
_as_text._dynamo_marked_constant = True  # type: ignore[attr-defined]


@never_compiled
def _hold(token: Tensor, objects: dict[str, Any], A: Array) -> None:
    is_tensor = isinstance(A[0] if is_triple(A) else A, Tensor)
    _held[unwrapped(token).untyped_storage()] = Held(objects, None if is_tensor else matrix_of(A).home.namespace)


@never_compiled
def _as_tensors(A: Array) -> Sequence[Any]:
    """The values, the indices and the offsets of any matrix. A dense one has only the first."""
    if is_triple(A):
        return [_as_tensor(x, "the matrix") for x in A]
    if layout_of(A) == "dense":
        return _as_tensor(A, "the matrix"), None, None
    if len(A.shape) != 2 or A.shape[0] != A.shape[1]:
        shape = " × ".join(map(str, A.shape))
        raise ValueError(f"only a square system can be solved, not one of {shape}; for least squares, use lstsq")
    if isinstance(A, Tensor):
        # The compiler cannot take a view of a sparse tensor.
        values, indices, offsets = (x.clone() for x in compressed(A, transposed=False))
        if values.requires_grad:
            values.register_hook(_refuse_higher_order)
        return values, indices, offsets
    matrix = sparse(A)
    return [_as_tensor(x.array, x.name) for x in (matrix.values, matrix.indices, matrix.offsets)]


def _refuse_higher_order(gradient: Tensor) -> None:
    """PyTorch's own sparse tensors drop the history of a gradient, which would make the next derivative zero."""
    if torch.is_grad_enabled():
        raise NotImplementedError(
            "a sparse tensor has only a first derivative; for more, give solve the arrays (data, indices, indptr)"
        )


def _as_tensor(x: Array, name: str) -> Any:
    if isinstance(x, Tensor):
        return x if x.layout == torch.strided else x.to_dense()
    return copied(densified(x), name)


def _result_type(values: Tensor, b: Tensor) -> str:
    return scalar_type(Given(values, NUMPY, "the matrix"), Given(b, NUMPY, "the right-hand side"))


def _allocate(token: Tensor, options: str, kind: str, values: Any, indices: Any, offsets: Any, b: Any, x0: Any) -> Any:
    return b.new_empty(b.shape, dtype=getattr(torch, _result_type(values, b)))


def _run(token: Tensor, options: str, kind: str, values: Any, indices: Any, offsets: Any, b: Any, x0: Any) -> Any:
    held, (plain, names) = _held.setdefault(token.untyped_storage(), Held()), json.loads(options)
    if missing := set(names) - held.objects.keys():
        raise RuntimeError(f"a traced solve cannot hold its {min(missing)}, unless that is a name or a number")
    threads, arrays = plain.pop("threads"), [x.detach() for x in (values, indices, offsets) if x is not None]
    for x in arrays:
        require_storage(x)

    def work() -> Any:
        description = options, _result_type(values, b), [(x.dtype, x.device) for x in arrays]
        if not (held.solver and held.description == description and all(map(torch.equal, held.arrays, arrays))):
            held.solver, held.description, held.arrays = None, description, [x.clone() for x in arrays]
            own = [held.library.from_dlpack(x) for x in held.arrays] if held.library else held.arrays
            keywords = plain | {name: held.objects[name] for name in names}
            held.solver = single_use(own[0] if indices is None else tuple(own), b.detach(), keywords)
        if kind == "solution":
            return held.solver._solve(b.detach(), kind, x0 if x0 is None else x0.detach()).contiguous()
        # A derivative that has overflowed goes on as NaN, which is how a gradient scaler learns to skip a step.
        row_axis = values.ndim - 2 if indices is None else 0
        has_overflowed = ~b.isfinite().all(row_axis, keepdim=True)
        x = held.solver._solve(b.detach().masked_fill(has_overflowed, 0), kind)
        return x.masked_fill(has_overflowed, torch.nan).contiguous()

    # The tangents have been seen to further up.
    with forward_ad._set_fwd_grad_enabled(False):
        return work() if threads is None else with_threads(threads, work)


def _batch(operator: Any, size: int, axes: Sequence[Any], arguments: Sequence[Any]) -> tuple[Tensor, int]:
    """The right-hand sides of one matrix become more columns. Several matrices are solved in turn."""
    *head, values, indices, offsets, b, x0 = arguments
    if size == 0:
        shape = [extent for axis, extent in enumerate(b.shape) if axis != axes[B]]
        return _allocate(*arguments).new_empty((0, *shape)), 0
    if x0 is not None or any(axis is not None for axis in axes[:B]):
        pairs = list(zip(arguments, axes, strict=True))
        calls = ([x if axis is None else x.select(axis, k) for x, axis in pairs] for k in range(size))
        return torch.stack([operator(*call) for call in calls]), 0
    b = b.movedim(axes[B], -1)
    columns = b.flatten(values.ndim - 1 if indices is None else 1)
    return operator(*head, values, indices, offsets, columns, None).reshape(b.shape), b.ndim - 1


def _save(ctx: Any, arguments: Sequence[Any], x: Tensor) -> list[Tensor]:
    token, ctx.options, ctx.kind, *matrix, b, _ = arguments
    plain, objects = json.loads(ctx.options)
    ctx.is_transposed, ctx.is_b_complex = bool(plain.get("transpose")) != (ctx.kind == "gradient"), b.is_complex()
    # As a saved tensor, the token frees the factor after the backward pass. But a hook may keep only a copy of it.
    # That costs a factorization, and would lose any options that the token holds.
    ctx.lasting_token = token if objects else None
    return [token, *matrix, x]


def _solve_again(ctx: Any, kept: Sequence[Any], kind: str, b: Tensor) -> Any:
    token, *matrix, _ = kept
    return _solve(token if ctx.lasting_token is None else ctx.lasting_token, ctx.options, kind, *matrix, b, None)


def _backward(ctx: Any, kept: Sequence[Any], gradient: Tensor, is_wanted: Sequence[bool]) -> dict[int, Tensor | None]:
    (_, values, indices, offsets, x), is_adjoint = kept, ctx.kind == "gradient"
    y = _solve_again(ctx, kept, "tangent" if is_adjoint else "gradient", gradient)
    gradients = {B: y if ctx.is_b_complex else y.real}
    if is_wanted[VALUES]:
        # The adjoint's entries are the conjugates of the values.
        left, right = (y.conj(), x) if is_adjoint else (y, x.conj())
        of_values = -Entries(values.shape, indices, offsets, ctx.is_transposed).outer(
            left.to(values.device), right.to(values.device)
        )
        gradients[VALUES] = of_values if values.is_complex() else of_values.real
    return gradients


def _forward(ctx: Any, kept: Sequence[Any], tangents: Sequence[Any]) -> Any:
    (_, values, indices, offsets, x), is_adjoint = kept, ctx.kind == "gradient"
    load = torch.zeros_like(x) if tangents[B] is None else tangents[B].to(x.dtype)
    if (change := tangents[VALUES]) is not None:
        product = Entries(values.shape, indices, offsets, ctx.is_transposed).times(
            change.conj() if is_adjoint else change, x.to(change.device)
        )
        load = load - product.to(x.device)
    return _solve_again(ctx, kept, "gradient" if is_adjoint else "tangent", load)


_solve = define(
    "solve(Tensor token, str options, str kind, Tensor values, Tensor? indices, Tensor? offsets, Tensor b, Tensor? x0)"
    " -> Tensor",
    _allocate,
    _run,
    _batch,
    Derivatives(_save, _backward, _forward),
)
