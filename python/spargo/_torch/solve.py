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

from .._arrays import NUMPY, Array, Given, given, scalar_type
from .._compiler import never_compiled
from .._inverse import densified
from .._matrices import is_triple, layout_of, sparse
from .._native import with_threads
from .._solver import Solver, single_use
from .arrays import adopted, compressed
from .entries import Entries
from .memory import has_own_memory, require_storage, unwrapped
from .operators import Derivatives, define, is_watched, one_by_one

PLAIN_OPTIONS = (bool, int, float, str, type(None))

VALUES, B = 3, 6
"""The positions of the arguments that have derivatives."""


@dataclass
class Held:
    """What a token holds."""

    objects: dict[str, Any] = field(default_factory=dict)
    """The options that have no text, such as a preconditioner."""
    solver: Solver | None = None
    description: object = None
    arrays: Sequence[Tensor] = ()
    """Copies of those of the solver's matrix."""


_held: weakref.WeakKeyDictionary[torch.UntypedStorage, Held] = weakref.WeakKeyDictionary()


def is_needed(tensors: Sequence[Tensor]) -> bool:
    """Whether PyTorch must see a solve with these tensors."""
    if is_watched():
        return True
    is_recording = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
    return is_recording or not all(x.layout != torch.strided or has_own_memory(x) for x in tensors)


def solve(A: Array, b: Array, x0: Array, options: dict[str, Any]) -> Any:
    if isinstance(A, Tensor) and A.layout == torch.strided:
        matrix: Sequence[Any] = A, None, None
    else:
        matrix = A if is_triple(A) and all(isinstance(x, Tensor) for x in A) else _as_tensors(A)
    token = torch.empty(1, device="cpu")
    plain = {name: value for name, value in options.items() if type(value) in PLAIN_OPTIONS}
    objects: dict[str, Any] = {}
    if len(plain) < len(options):
        plain, objects = _set_apart(options, token)
    b, x0 = _as_tensor(b, "the right-hand side"), None if x0 is None else _as_tensor(x0, "x0")
    return _solve(token, _as_text(sorted(objects), **plain), "solution", *matrix, b, x0)


def _as_text(objects: list[str], **plain: Any) -> str:
    return json.dumps([plain, objects])


# What `torch.compiler.assume_constant_result` does, without importing the compiler, which takes seconds.
_as_text._dynamo_marked_constant = True  # type: ignore[attr-defined]


@never_compiled
def _set_apart(options: dict[str, Any], token: Tensor) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that have a text, and the others, which the token then holds."""
    plain: dict[str, Any] = {}
    objects: dict[str, Any] = {}
    for name, value in options.items():
        value = (
            str(value) if isinstance(value, torch.device) else value.item() if isinstance(value, np.generic) else value
        )
        (plain if type(value) in PLAIN_OPTIONS else objects)[name] = value
    _held[unwrapped(token).untyped_storage()] = Held(objects)
    return plain, objects


@never_compiled
def _as_tensors(A: Array) -> Sequence[Any]:
    """The values, the indices and the offsets of any matrix. A dense one has only the first."""
    if is_triple(A):
        return [_as_tensor(x, "the matrix") for x in A]
    if layout_of(A) == "dense":
        return _as_tensor(A, "the matrix"), None, None
    if len(A.shape) != 2 or A.shape[0] != A.shape[1]:
        raise ValueError(f"only a square system can be solved, not one of {' × '.join(map(str, A.shape))}")
    if isinstance(A, Tensor):
        return compressed(A, transposed=False)
    matrix = sparse(A)
    return [_as_tensor(x.array, x.name) for x in (matrix.values, matrix.indices, matrix.offsets)]


def _as_tensor(x: Array, name: str) -> Any:
    return x if isinstance(x, Tensor) and x.layout == torch.strided else _copied(x, name)


@never_compiled
def _copied(x: Array, name: str) -> Any:
    """Another library's array is copied, since autograd would not notice a change in it."""
    if isinstance(x := densified(x), Tensor):
        return x
    array = given(x, name)
    dtype = array.dtype if array.dtype in ("int32", "int64") else scalar_type(array)
    return adopted(array.view(dtype, "A"))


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
            A = held.arrays[0] if indices is None else tuple(held.arrays)
            held.solver = single_use(A, b.detach(), plain | {name: held.objects[name] for name in names})
        return held.solver._solve(b.detach(), kind, x0 if x0 is None else x0.detach()).contiguous()

    return work() if threads is None else with_threads(threads, work)


def _batch(operator: Any, size: int, axes: Sequence[Any], arguments: Sequence[Any]) -> tuple[Tensor, int]:
    """The right-hand sides of one matrix become more columns."""
    *head, values, indices, offsets, b, x0 = arguments
    if x0 is not None or any(axis is not None for axis in axes[:B]):
        return one_by_one(operator, size, axes, arguments)
    b = b.movedim(axes[B], -1)
    columns = b.flatten(values.ndim - 1 if indices is None else 1)
    return operator(*head, values, indices, offsets, columns, None).reshape(b.shape), b.ndim - 1


def _save(ctx: Any, arguments: Sequence[Any], x: Tensor) -> list[Tensor]:
    # The token is not among the saved tensors, of which a hook may keep only copies.
    ctx.token, ctx.options, ctx.kind, *matrix, b, _ = arguments
    ctx.is_b_complex = b.is_complex()
    return [*matrix, x]


def _entries(ctx: Any, values: Tensor, indices: Any, offsets: Any) -> Entries:
    is_transposed = bool(json.loads(ctx.options)[0].get("transpose")) != (ctx.kind == "adjoint")
    return Entries(values.shape, indices, offsets, is_transposed)


def _backward(ctx: Any, kept: Sequence[Any], gradient: Tensor) -> dict[int, Tensor | None]:
    (*matrix, x), values, is_adjoint = kept, kept[0], ctx.kind == "adjoint"
    y = _solve(ctx.token, ctx.options, "tangent" if is_adjoint else "adjoint", *matrix, gradient, None)
    gradients = {B: y if ctx.is_b_complex else y.real}
    if ctx.is_wanted[VALUES]:
        # The adjoint's entries are the conjugates of the values.
        left, right = (y.conj(), x) if is_adjoint else (y, x.conj())
        of_values = -_entries(ctx, *matrix).outer(left.to(values.device), right.to(values.device))
        gradients[VALUES] = of_values if values.is_complex() else of_values.real
    return gradients


def _forward(ctx: Any, kept: Sequence[Any], tangents: Sequence[Any]) -> Any:
    (*matrix, x), is_adjoint = kept, ctx.kind == "adjoint"
    load = torch.zeros_like(x) if tangents[B] is None else tangents[B].to(x.dtype)
    if (change := tangents[VALUES]) is not None:
        product = _entries(ctx, *matrix).times(change.conj() if is_adjoint else change, x.to(change.device))
        load = load - product.to(x.device)
    return _solve(ctx.token, ctx.options, "adjoint" if is_adjoint else "tangent", *matrix, load, None)


_solve = define(
    "solve(Tensor token, str options, str kind, Tensor values, Tensor? indices, Tensor? offsets, Tensor b, Tensor? x0)"
    " -> Tensor",
    _allocate,
    _run,
    _batch,
    Derivatives(_save, _backward, _forward),
)
