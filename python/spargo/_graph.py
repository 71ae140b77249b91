"""Message passing on graphs."""

import secrets
import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from . import _native
from ._arrays import NUMPY, Array, Given, Home, count, device_for, given, index_views, is_tensor, real_type
from ._compiler import methods_never_compiled, never_compiled

Op: TypeAlias = Literal["add", "sub", "mul", "div", "copy_lhs", "copy_rhs"]
Target: TypeAlias = Literal["u", "e", "v"]

FEATURE_TYPES = {"float16", "bfloat16", "float32", "float64"}
LONG_INTEGERS = {"int64", "uint64"}

# PyTorch's operators take only tensors and numbers, so they find a graph here by the number in its key.
graphs: dict[int, _native.Graph] = {}


@methods_never_compiled
class Graph:
    """Directed edges from ``src[e]`` to ``dst[e]``, whose id is e. They may repeat or loop, and come in any order.

    The graph is checked, sorted and planned once, and keeps its own copy of the indices.

    Args:
        src, dst: Without ``dst``, the first is PyTorch Geometric's ``edge_index``, whose two rows they are.
        num_src, num_dst: The nodes at either end, which may be different sets. If one is left out, it is the other.
            If both are, they are one more than the largest node.
        num_nodes: Both of those.
        device: Where the graph is: "cpu", "cuda", "cuda:N" or "auto". By default, where ``src`` is.

    >>> spargo.Graph([0, 1, 2], [1, 2, 2])
    <spargo.Graph of 3 edges from 3 to 3 nodes, on cpu>
    >>> spargo.Graph([[0, 1, 2], [1, 2, 2]], num_nodes=4)
    <spargo.Graph of 3 edges from 4 to 4 nodes, on cpu>
    """

    num_src: int
    num_dst: int
    num_edges: int
    device: str

    def __init__(
        self,
        src: Array,
        dst: Array = None,
        num_src: int | None = None,
        num_dst: int | None = None,
        *,
        num_nodes: int | None = None,
        device: object = None,
    ) -> None:
        if num_nodes is not None:
            if num_src is not None or num_dst is not None:
                raise TypeError("give num_nodes, or num_src and num_dst, but not both")
            num_src = num_dst = count(num_nodes, "num_nodes")
        ends = _rows(given(src, "edge_index")) if dst is None else (given(src, "src"), given(dst, "dst"))
        views, home = index_views(ends), ends[0].home
        if num_src is None and num_dst is None:
            num_src = max(_node_count(end) for end in ends)
        sizes = (
            count(num_dst if num_src is None else num_src, "num_src"),
            count(num_src if num_dst is None else num_dst, "num_dst"),
        )
        self._hold(_native.Graph.from_coo(*sizes, views[0], views[1], device_for(device, home)), home)

    @classmethod
    def from_csr(
        cls,
        offsets: Array,
        sources: Array,
        num_src: int | None = None,
        *,
        edge_ids: Array = None,
        device: object = None,
    ) -> Self:
        """The graph whose edges into v come from ``sources[offsets[v]:offsets[v + 1]]``.

        Their ids are ``edge_ids`` there, or else their positions. By default there are as many sources as destinations.

        >>> A = spargo.gallery.matrix("plane-4")
        >>> g = spargo.Graph.from_csr(A.indptr, A.indices)
        >>> np.allclose(spargo.gspmm(g, "mul", "sum", np.ones(16), A.data), A @ np.ones(16))
        True
        """
        arrays = [given(offsets, "offsets"), given(sources, "sources")]
        starts, ends, *ids = index_views(arrays if edge_ids is None else [*arrays, given(edge_ids, "edge_ids")])
        size = max(sum(starts.shape) - 1, 0) if num_src is None else count(num_src, "num_src")
        home = arrays[0].home
        graph = _native.Graph.from_csr(size, starts, ends, ids[0] if ids else None, device_for(device, home))
        return cls._of(graph, home)

    def to(self, device: object) -> Self:
        """The same graph on a device."""
        return self._of(self._graph.to(device_for(device, self._home)), self._home)

    def reverse(self) -> Self:
        """The graph with every edge turned round, and its id kept. That takes a sort, which is done once."""
        return self._of(self._graph.reverse(), self._home)

    def edges(self) -> tuple[Array, Array]:
        """``src`` and ``dst`` in int32, in the kind and on the device of the indices that were given."""
        src, dst = self._graph.edges(self._home.place())
        return self._home.adopt(src), self._home.adopt(dst)

    @classmethod
    def _of(cls, graph: _native.Graph, home: Home) -> Self:
        self = cls.__new__(cls)
        self._hold(graph, home)
        return self

    def _hold(self, graph: _native.Graph, home: Home) -> None:
        self._graph, self._home, self.device = graph, home, graph.device
        self.num_src, self.num_dst, self.num_edges = graph.sizes
        # A tensor that shares the key's memory keeps the graph alive, also for a backward pass.
        # The number is random, so that a program which outlives its graph finds no other.
        self._key = np.array(number := secrets.randbits(63), np.int64)
        graphs[number] = graph
        weakref.finalize(self._key, graphs.pop, number)
        # The compiler takes a tensor for an input, but an array only in part, so the tensor is made ahead of it.
        self._key_tensor: Array = None
        if "torch" in sys.modules:
            from ._torch.memory import sharing

            self._key_tensor = sharing(self._key)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        src, dst = map(NUMPY.adopt, self._graph.edges(NUMPY.place()))
        return type(self), (src, dst, self.num_src, self.num_dst), self.device

    def __setstate__(self, device: str) -> None:
        self._hold(self._graph.to(device), NUMPY)

    def __repr__(self) -> str:
        return f"<spargo.Graph of {self.num_edges} edges from {self.num_src} to {self.num_dst} nodes, on {self.device}>"


def _rows(edge_index: Given) -> tuple[Given, Given]:
    if len(edge_index.shape) != 2 or edge_index.shape[0] != 2:
        raise ValueError(f"without dst, the edges must have the shape (2, number of edges), not {edge_index.shape}")
    return Given(edge_index.array[0], edge_index.home, "src"), Given(edge_index.array[1], edge_index.home, "dst")


def _node_count(nodes: Given) -> int:
    if not hasattr(nodes.array, "max"):
        raise TypeError("these arrays need num_src or num_dst")
    return 0 if 0 in nodes.array.shape else max(int(nodes.converted("int64").max()) + 1, 0)


def _check(g: Graph) -> None:
    if not isinstance(g, Graph):
        raise TypeError(f"the first argument must be a spargo.Graph, not {type(g).__name__}")


def _used(op: str, lhs: Array, rhs: Array) -> tuple[Array, Array]:
    return None if op == "copy_rhs" else lhs, None if op == "copy_lhs" else rhs


def result_shape(rows: int, op: str, lhs: Array, rhs: Array) -> list[int]:
    """That of the messages, with so many rows. Operands that do not broadcast are left for the library to refuse."""
    shape = [*(rhs if lhs is None else lhs).shape] or [0]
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
    return shape


def require_exact(doubles: Array) -> Array:
    """Integers of 64 bits that were converted to double precision, unless that may have changed one."""
    if 0 not in doubles.shape and (largest := float(abs(doubles).max())) >= 2**53:
        raise ValueError(f"an operand has the integer {largest:.3g}, but a float holds only those below 2⁵³ exactly")
    return doubles


@never_compiled
def _run(g: Graph, rows: int, op: str, lhs: Array, rhs: Array, work: Callable[..., _native.Array]) -> Array:
    """Calls ``work(lhs, rhs, out)`` for arrays that are no tensors, and returns the result in their kind."""
    arrays = [None if x is None else given(x, "an operand") for x in (lhs, rhs)]
    if not (present := [x for x in arrays if x]):
        raise ValueError(f"{op} needs an operand")
    home, dtypes = present[0].home, {x.dtype for x in present}
    dtype = next(iter(dtypes)) if len(dtypes) == 1 and dtypes < FEATURE_TYPES else real_type(*present)
    if dtypes & LONG_INTEGERS:
        arrays = [_exactly(x) if x and x.dtype in LONG_INTEGERS else x for x in arrays]
    left, right = [x.view(dtype) if x else None for x in arrays]

    out = home.empty(result_shape(rows, op, left, right), dtype) if home.gpu == g._graph.gpu else None
    if out is None:
        return home.adopt(work(left, right, None))
    work(left, right, home.borrow(out))
    return out


def _exactly(integers: Given) -> Given:
    if integers.home.namespace is None:
        return integers
    return Given(require_exact(integers.converted("float64")), integers.home, integers.name)


def gspmm(
    g: Graph, op: Op, reduce_op: Literal["sum", "add", "mean", "max", "min"], lhs_data: Array, rhs_data: Array = None
) -> Array:
    """``out[v] = reduce_op(lhs_data[u] op rhs_data[e])`` over the edges e from u to v, without storing a message.

    The operands broadcast after their first axis, and one that ``op`` does not use may be None. A node with no incoming
    edge gets 0. With PyTorch's tensors it is differentiable, and a tie goes to the lowest edge id.
    "add" is PyTorch Geometric's name for "sum".

    >>> g = spargo.Graph([0, 1, 2], [1, 2, 2])
    >>> spargo.gspmm(g, "mul", "max", np.array([1.0, 2.0, 3.0]), np.array([10.0, 10.0, 1.0]))
    array([ 0., 10., 20.])
    """
    _check(g)
    (lhs, rhs), reduce = _used(op, lhs_data, rhs_data), "sum" if reduce_op == "add" else reduce_op
    if is_tensor(lhs) or is_tensor(rhs):
        from ._torch import graph

        return graph.gspmm(g, op, reduce, lhs, rhs)
    return _run(g, g.num_dst, op, lhs, rhs, partial(g._graph.gspmm, op, reduce))


def gsddmm(
    g: Graph,
    op: Op | Literal["dot"],
    lhs_data: Array,
    rhs_data: Array = None,
    lhs_target: Target = "u",
    rhs_target: Target = "v",
) -> Array:
    """``out[e] = lhs_data[u] op rhs_data[v]`` for each edge e from u to v. The targets choose other rows.

    "dot" sums the products along the last axis, whose extent becomes 1. With PyTorch's tensors it is differentiable.

    >>> g = spargo.Graph([0, 1], [1, 1])
    >>> x = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> spargo.gsddmm(g, "dot", x, x).ravel()
    array([11., 25.])
    """
    _check(g)
    if lhs_target not in ("u", "e", "v") or rhs_target not in ("u", "e", "v"):
        raise ValueError(f"the targets must be 'u', 'e' or 'v', not {lhs_target!r} and {rhs_target!r}")
    lhs, rhs = _used(op, lhs_data, rhs_data)
    if is_tensor(lhs) or is_tensor(rhs):
        from ._torch import graph

        return graph.gsddmm(g, op, lhs_target + rhs_target, lhs, rhs)
    return _run(g, g.num_edges, op, lhs, rhs, partial(g._graph.gsddmm, op, lhs_target + rhs_target))


def edge_softmax(g: Graph, logits: Array, *, norm_by: Literal["dst", "src"] = "dst") -> Array:
    """The softmax over the edges into each node, for each feature. With PyTorch's tensors it is differentiable.

    With ``norm_by="src"`` it is over the edges out of each node.

    >>> spargo.edge_softmax(spargo.Graph([0, 1, 2], [1, 2, 2]), np.zeros(3))
    array([1. , 0.5, 0.5])
    """
    _check(g)
    if norm_by not in ("dst", "src"):
        raise ValueError(f"norm_by must be 'dst' or 'src', not {norm_by!r}")
    if is_tensor(logits):
        from ._torch import graph

        return graph.edge_softmax(g, logits, norm_by == "src")
    if logits is None:
        raise TypeError("the logits must be an array, not None")
    edges = g._graph.reverse() if norm_by == "src" else g._graph
    return _run(g, g.num_edges, "edge_softmax", logits, None, lambda scores, _, out: edges.edge_softmax(scores, out))
