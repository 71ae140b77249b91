"""Message passing on tensors: their types, and the operators to call."""

from typing import Any

import torch
from torch import Tensor

from .._arrays import Array
from .._graph import Graph, require_exact
from . import messages, softmax
from .arrays import copied
from .memory import sharing
from .operators import define

FEATURE_TYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def gspmm(g: Graph, op: str, reduce: str, lhs: Array, rhs: Array) -> Array:
    (lhs, rhs, dtype), key = _alike(lhs, rhs), _key_of(g)
    if (
        reduce in messages.EXTREMES
        and torch.is_grad_enabled()
        and any(x is not None and x.requires_grad for x in (lhs, rhs))
    ):
        out = messages.gspmm_with_winners(key, g.num_dst, op, reduce, lhs, rhs, g.num_edges > 2**31)[0]
    else:
        out = messages.gspmm(key, g.num_dst, op, reduce, lhs, rhs)
    return out if dtype is None else out.to(dtype)


def gsddmm(g: Graph, op: str, targets: str, lhs: Array, rhs: Array) -> Array:
    lhs, rhs, dtype = _alike(lhs, rhs)
    out = messages.gsddmm(_key_of(g), g.num_edges, op, targets, lhs, rhs)
    return out if dtype is None else out.to(dtype)


def edge_softmax(g: Graph, scores: Tensor, by_source: bool) -> Array:
    nodes = g.num_src if by_source else g.num_dst
    return softmax.edge_softmax(_key_of(g), nodes, by_source, _alike(scores, None)[0])


def _key_of(g: Graph) -> Any:
    """A graph that was built before PyTorch was imported has no tensor yet."""
    if g._key_tensor is None:
        if torch.compiler.is_compiling():
            return torch.from_numpy(g._key)
        g._key_tensor = sharing(g._key)
    return g._key_tensor


def _alike(lhs: Array, rhs: Array) -> tuple[Any, Any, torch.dtype | None]:
    """The operands as tensors of one type, and that of the result if it may be another.

    Integers are computed in double precision, which holds them. With a float, the result has the float's type.
    """
    if not isinstance(lhs, Tensor):
        if not isinstance(rhs, Tensor):
            raise TypeError("an operand only looks like a tensor; under torch.fx.symbolic_trace, use torch.fx.wrap")
        rhs, lhs, dtype = _alike(rhs, lhs)
        return lhs, rhs, dtype
    if lhs.dtype in FEATURE_TYPES and (rhs is None or (isinstance(rhs, Tensor) and rhs.dtype == lhs.dtype)):
        return lhs, rhs, None
    if rhs is not None and not isinstance(rhs, Tensor):
        # A list's floats have no type of their own, and do not raise single precision to double.
        stays_single = isinstance(rhs, list | tuple) and lhs.dtype in FEATURE_TYPES and lhs.dtype != torch.float64
        rhs = copied(rhs, "an operand").to(lhs.device)
        rhs = rhs.float() if stays_single and rhs.is_floating_point() else rhs

    given = [x.dtype for x in (lhs, rhs) if x is not None]
    for dtype in given:
        if dtype.is_complex or (dtype.is_floating_point and dtype not in FEATURE_TYPES):
            raise TypeError(f"an operand must be real, with at least 16 bits, not {dtype}")
    floats = [dtype for dtype in given if dtype.is_floating_point]
    result = torch.promote_types(floats[0], floats[-1]) if floats else torch.float64
    has_integers = any(not dtype.is_floating_point and dtype != torch.bool for dtype in given)
    working = torch.float64 if has_integers else result
    return _converted(lhs, working), _converted(rhs, working), result


def _converted(x: Tensor | None, dtype: torch.dtype) -> Any:
    if x is None:
        return None
    return _exact_doubles(x) if x.dtype in (torch.int64, torch.uint64) else x.to(dtype)


# It looks at values, which under a tracer only an operator can.
_exact_doubles = define(
    "exact_doubles(Tensor integers) -> Tensor",
    lambda integers: torch.empty_like(integers, dtype=torch.float64),
    lambda integers: require_exact(integers.to(torch.float64)),
    lambda operator, size, axes, arguments: (operator(*arguments), axes[0]),
    None,
)
