"""``edge_softmax`` as an operator, with derivatives of every order.

Let y be the softmax, and S(a) give each edge the sum of a over the edges of its node. The Jacobian is symmetric, so
one product serves both modes: ``B(y, g) = y g − y S(y g)``.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .. import _native
from .features import define_on_graph, graph_of, views
from .messages import L, gsddmm, message_backward
from .operators import Derivatives


def _oriented(key: Tensor, by_source: bool) -> _native.Graph:
    return graph_of(key).reverse() if by_source else graph_of(key)


def _allocate(key: Tensor, nodes: int, by_source: bool, features: Tensor, *rest: Tensor) -> Tensor:
    return features.new_empty(features.shape)


def _run(key: Tensor, nodes: int, by_source: bool, scores: Tensor) -> Tensor:
    graph, out = _oriented(key, by_source), scores.new_empty(scores.shape)
    graph.edge_softmax(*views(graph, [scores], out))
    return out


def _run_product(key: Tensor, nodes: int, by_source: bool, y: Tensor, g: Tensor) -> Tensor:
    graph, out = _oriented(key, by_source), y.new_empty(y.shape)
    graph.edge_softmax_backward(*views(graph, (y, g), out))
    return out


def _save(ctx: Any, arguments: Sequence[Any], y: Tensor) -> list[Tensor]:
    ctx.grouping = arguments[:3]
    return [y]


def _save_product(ctx: Any, arguments: Sequence[Any], out: Tensor) -> Sequence[Tensor]:
    ctx.grouping = arguments[:3]
    return arguments[3:]


def _sums(ctx: Any, a: Tensor) -> Any:
    """S(a). Adding up at the nodes is the adjoint of copying to the edges."""
    key, nodes, by_source = ctx.grouping
    targets, at_nodes = "uu" if by_source else "vv", a.new_empty((nodes, *a.shape[1:]))
    sums = message_backward(key, L, "copy_lhs", targets, None, a, at_nodes, None, None)
    return gsddmm(key, a.shape[0], "copy_lhs", targets, sums, None)


def _backward_of_product(
    ctx: Any, kept: Sequence[Any], c: Tensor, is_wanted: Sequence[bool]
) -> dict[int, Tensor | None]:
    y, g = kept
    of_y = c * (g - _sums(ctx, y * g)) - g * _sums(ctx, y * c) if is_wanted[3] else None
    return {3: of_y, 4: _product(*ctx.grouping, y, c) if is_wanted[4] else None}


def _forward_of_product(ctx: Any, kept: Sequence[Any], tangents: Sequence[Any]) -> Any:
    (y, g), (dy, dg) = kept, tangents[3:]
    along_y = 0 if dy is None else dy * (g - _sums(ctx, y * g)) - y * _sums(ctx, dy * g)
    return along_y + (0 if dg is None else _product(*ctx.grouping, y, dg))


edge_softmax = define_on_graph(
    "edge_softmax(Tensor key, SymInt nodes, bool by_source, Tensor scores) -> Tensor",
    _allocate,
    _run,
    Derivatives(
        _save,
        lambda ctx, kept, gradient, is_wanted: {3: _product(*ctx.grouping, *kept, gradient)},
        lambda ctx, kept, tangents: _product(*ctx.grouping, *kept, tangents[3]),
    ),
)
_product: Callable[..., Any] = define_on_graph(
    "edge_softmax_backward(Tensor key, SymInt nodes, bool by_source, Tensor weights, Tensor gradient) -> Tensor",
    _allocate,
    _run_product,
    Derivatives(_save_product, _backward_of_product, _forward_of_product),
)
