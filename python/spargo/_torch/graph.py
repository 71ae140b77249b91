"""Message passing as PyTorch's custom operators, with their gradients."""

from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._arrays import Array
from .._graph import Graph, graphs
from .arrays import place_of, to_dlpack
from .operators import define


def gspmm(g: Graph, op: str, reduce: str, lhs: Array, rhs: Array) -> Array:
    (lhs, rhs), key = _alike(lhs, rhs), torch.from_numpy(g._key)
    if (
        reduce in ("max", "min")
        and torch.is_grad_enabled()
        and any(x is not None and x.requires_grad for x in (lhs, rhs))
    ):
        return _gspmm_with_winners(key, g.num_dst, op, reduce, lhs, rhs, g.num_edges > 2**31)[0]
    return _gspmm(key, g.num_dst, op, reduce, lhs, rhs)


def gsddmm(g: Graph, op: str, targets: str, lhs: Array, rhs: Array) -> Array:
    return _gsddmm(torch.from_numpy(g._key), g.num_edges, op, targets, *_alike(lhs, rhs))


def edge_softmax(g: Graph, scores: Tensor, by_source: bool) -> Array:
    dtype = _floating(scores.dtype)
    return _edge_softmax(torch.from_numpy(g._key), by_source, scores if scores.dtype == dtype else scores.to(dtype))


def _floating(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex or (dtype.is_floating_point and dtype.itemsize < 2):
        raise TypeError(f"an operand must be real, with at least 16 bits, not {dtype}")
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def _alike(lhs: Array, rhs: Array) -> tuple[Any, Any]:
    """The operands as tensors of one type. Autocast lowers it as for a matrix product, and sums stay in float32."""
    if not isinstance(lhs, Tensor):
        rhs, lhs = _alike(rhs, lhs)
        return lhs, rhs
    dtype = lhs.dtype
    if rhs is not None:
        if not isinstance(rhs, Tensor):
            rhs = torch.as_tensor(rhs, device=lhs.device)
        if rhs.dtype != dtype:
            dtype = torch.promote_types(dtype, rhs.dtype)
    dtype, device = _floating(dtype), "cuda" if lhs.is_cuda else "cpu"
    if torch.is_autocast_enabled(device) and dtype != torch.float64:
        dtype = torch.get_autocast_dtype(device)
    return lhs if lhs.dtype == dtype else lhs.to(dtype), rhs if rhs is None or rhs.dtype == dtype else rhs.to(dtype)


def _allocate(key: Tensor, rows: int, op: str, how: str, lhs: Any, rhs: Any) -> Any:
    """The library refuses operands that do not broadcast, with their shapes."""
    first = rhs if lhs is None else lhs
    shape = [*first.shape] or [0]
    if lhs is not None and rhs is not None:
        other = rhs.shape
        for axis in range(-1, -len(other), -1):
            if -axis == len(shape):
                shape.insert(1, other[axis])
            elif shape[axis] == 1:
                shape[axis] = other[axis]
    if op == "dot":
        shape[-1] = 1
    shape[0] = rows
    return first.new_empty(shape)


def _allocate_with_winners(*arguments: Any) -> tuple[Tensor, Tensor]:
    out = _allocate(*arguments[:-1])
    return out, torch.empty_like(out, dtype=torch.int64 if arguments[-1] else torch.int32)


def _views(key: Any, *tensors: Any) -> tuple[_native.Graph, list[Any]]:
    """The graph and its tensors, which are on its device. They are used on the current stream, so none is awaited."""
    if (graph := graphs.get(key.item())) is None:
        raise RuntimeError("this program's graph is gone; a traced or exported program does not hold its spargo.Graph")
    place = place_of(gpu := graph.gpu)
    views: list[_native.Array | None] = []
    for x in tensors:
        if x is None:
            views.append(x)
        elif x.is_cpu if gpu is None else x.get_device() == gpu:
            is_ready = x.is_contiguous() and not x.is_neg()
            views.append(_native.Array(to_dlpack(x if is_ready else x.resolve_neg().contiguous()), place))
        else:
            raise ValueError(f"a tensor is on {x.device}, but the graph on {graph.device}; move one with `to`")
    return graph, views


def _compute_gspmm(out: Tensor, key: Tensor, rows: int, op: str, reduce: str, lhs: Any, rhs: Any) -> None:
    graph, views = _views(key, lhs, rhs, out)
    graph.gspmm(op, reduce, *views)


def _compute_with_winners(out: Any, key: Tensor, rows: int, op: str, reduce: str, lhs: Any, rhs: Any, _: bool) -> None:
    graph, views = _views(key, lhs, rhs, *out)
    graph.gspmm(op, reduce, *views)


def _compute_gsddmm(out: Tensor, key: Tensor, rows: int, op: str, targets: str, lhs: Any, rhs: Any) -> None:
    graph, views = _views(key, lhs, rhs, out)
    graph.gsddmm(op, targets, *views)


def _compute_softmax(out: Tensor, key: Tensor, by_source: bool, scores: Tensor) -> None:
    graph, views = _views(key, scores, out)
    (graph.reverse() if by_source else graph).edge_softmax(*views)


def _compute_backward(
    out: Tensor, key: Tensor, gradient: Tensor, shape: Any, side: int, op: str, targets: str, reduce: Any, *saved: Any
) -> None:
    graph, (lhs, rhs, winners, of_result, written) = _views(key, *saved, gradient, out)
    graph.backward(op, targets, reduce, lhs, rhs, winners, of_result, side, written)


def _compute_softmax_backward(out: Tensor, key: Tensor, by_source: bool, weights: Tensor, gradient: Tensor) -> None:
    graph, views = _views(key, weights, gradient, out)
    (graph.reverse() if by_source else graph).edge_softmax_backward(*views)


def _save_message(ctx: Any, inputs: Any, targets: str, reduce: str | None, winners: Tensor | None) -> None:
    """Keeps only the operands whose values a gradient depends on."""
    key, _, op, _, lhs, rhs = inputs[:6]
    if winners is None and reduce in ("max", "min"):
        ctx.save_for_backward(key, None, lhs, rhs)
    elif op in ("mul", "div", "dot"):
        reads_rhs = lhs.requires_grad or op == "div"
        ctx.save_for_backward(key, winners, lhs if rhs.requires_grad else None, rhs if reads_rhs else None)
    else:
        ctx.save_for_backward(key, winners, None, None)
    ctx.message = (op, targets, reduce), (lhs if lhs is None else lhs.shape, rhs if rhs is None else rhs.shape)


def _save_with_winners(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.set_materialize_grads(False)
    _save_message(ctx, inputs, "ue", inputs[3], output[1])


def _differentiate_message(ctx: Any, gradient: Any, *of_winners: None) -> tuple[Tensor | None, ...]:
    (key, winners, *saved), (message, shapes) = ctx.saved_tensors, ctx.message
    gradients: list[Tensor | None] = [None] * (6 + len(of_winners))
    if gradient is not None:
        gradient = gradient.contiguous()
        # An operand that was not kept is not read either, and only lends its shape.
        operands = [
            gradient.new_empty(shape) if x is None and shape is not None else x
            for x, shape in zip(saved, shapes, strict=True)
        ]
        for side, shape in enumerate(shapes):
            if shape is not None and ctx.needs_input_grad[4 + side]:
                gradients[4 + side] = _message_backward(key, gradient, shape, side, *message, *operands, winners)
    return tuple(gradients)


def _save_softmax(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)
    ctx.by_source = inputs[1]


def _differentiate_softmax(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
    key, weights = ctx.saved_tensors
    return None, None, _edge_softmax_backward(key, ctx.by_source, weights, gradient)


_gspmm = define(
    "gspmm(Tensor key, SymInt rows, str op, str reduce, Tensor? lhs, Tensor? rhs) -> Tensor",
    _allocate,
    _compute_gspmm,
    lambda ctx, inputs, output: _save_message(ctx, inputs, "ue", inputs[3], None),
    _differentiate_message,
)
_gspmm_with_winners = define(
    "gspmm_with_winners(Tensor key, SymInt rows, str op, str reduce, Tensor? lhs, Tensor? rhs, bool wide)"
    " -> (Tensor, Tensor)",
    _allocate_with_winners,
    _compute_with_winners,
    _save_with_winners,
    _differentiate_message,
)
_gsddmm = define(
    "gsddmm(Tensor key, SymInt rows, str op, str targets, Tensor? lhs, Tensor? rhs) -> Tensor",
    _allocate,
    _compute_gsddmm,
    lambda ctx, inputs, output: _save_message(ctx, inputs, inputs[3], None, None),
    _differentiate_message,
)
_edge_softmax = define(
    "edge_softmax(Tensor key, bool by_source, Tensor scores) -> Tensor",
    lambda key, by_source, scores: scores.new_empty(scores.shape),
    _compute_softmax,
    _save_softmax,
    _differentiate_softmax,
)
_message_backward = define(
    "message_backward(Tensor key, Tensor gradient, SymInt[] shape, int side, str op, str targets, str? reduce,"
    " Tensor? lhs, Tensor? rhs, Tensor? winners) -> Tensor",
    lambda key, gradient, shape, *rest: gradient.new_empty(shape),
    _compute_backward,
)
_edge_softmax_backward = define(
    "edge_softmax_backward(Tensor key, bool by_source, Tensor weights, Tensor gradient) -> Tensor",
    lambda key, by_source, weights, gradient: weights.new_empty(weights.shape),
    _compute_softmax_backward,
)
