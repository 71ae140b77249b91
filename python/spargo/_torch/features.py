"""What the operators on graphs share: finding their graph, and running a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._graph import graphs
from .arrays import place_of
from .memory import require_storage, view
from .operators import Derivatives, define


def define_on_graph(
    schema: str, allocate: Callable[..., Any], run: Callable[..., Any], derivatives: Derivatives
) -> Callable[..., Any]:
    """Registers an operator whose first argument is a graph's key, and whose other tensors are features."""

    def batch(operator: Any, size: int, axes: Sequence[int | None], arguments: Sequence[Any]) -> tuple[Any, Any]:
        """The batch becomes the first axis of the features."""
        pairs = {k: (x, axes[k]) for k, x in enumerate(arguments) if k > 0 and isinstance(x, Tensor)}
        batched = {
            k: x.unsqueeze(1).expand(-1, size, *x.shape[1:]) if axis is None else x.movedim(axis, 1)
            for k, (x, axis) in pairs.items()
        }
        # Features broadcast from their last axis, so each needs as many as any other for the batch's to line up.
        rank = max(3, *(x.ndim for x in batched.values()))
        aligned = {k: x.reshape(*x.shape[:2], *[1] * (rank - x.ndim), *x.shape[2:]) for k, x in batched.items()}
        results = operator(*(aligned.get(k, x) for k, x in enumerate(arguments)))

        samples = {k: torch.empty(x.shape[:1] + x.shape[2:], device="meta") for k, x in batched.items()}
        sample = allocate(*(samples.get(k, x) for k, x in enumerate(arguments)))
        rows, *features = (sample[0] if isinstance(sample, tuple) else sample).shape
        if isinstance(results, tuple):
            return tuple(x.reshape(rows, size, *features) for x in results), (1, 1)
        return results.reshape(rows, size, *features), 1

    return define(schema, allocate, run, batch, derivatives)


def graph_of(key: Any) -> _native.Graph:
    if (graph := graphs.get(key.item())) is None:
        raise RuntimeError("this program's graph is gone; a traced or exported program does not hold its spargo.Graph")
    return graph


def views(graph: _native.Graph, inputs: Sequence[Any], *outputs: Tensor) -> list[Any]:
    """The tensors, which are on the graph's device. They are used on the current stream, so none is awaited."""
    place = place_of(gpu := graph.gpu)
    found: list[_native.Array | None] = []
    for x in inputs:
        if x is None:
            found.append(x)
        elif x.layout is not torch.strided:
            raise TypeError("an operand must be a dense array, not a sparse one")
        elif x.is_cpu if gpu is None else x.get_device() == gpu:
            require_storage(x)
            found.append(view(x if x.is_contiguous() and not x.is_neg() else x.resolve_neg().contiguous(), place))
        else:
            raise ValueError(f"a tensor is on {x.device}, but the graph on {graph.device}; move one with `to`")
    for x in outputs:
        found.append(view(x, place))
    return found
