"""``gspmm`` and ``gsddmm`` as operators, with derivatives of every order.

For the operands L and R, and a G in the shape of the result, both are derivatives of one sum over the edges:

    Φ(G, L, R) = Σ weight · G · (L op R)

An edge's weight is 1; in a mean, one over its node's degree; and in a max or a min, whether it has won. The result is
∂Φ/∂G, and the operands' gradients are ∂Φ/∂L and ∂Φ/∂R. A block of Φ's Hessian times a vector is again one of these
three, with the vector in the place of a tensor. So no derivative needs another kernel, and none stores a message.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .._graph import result_shape
from .arrays import adopted, place_of
from .features import define_on_graph, graph_of, views
from .operators import Derivatives

G, L, R = range(3)
"""The slots of Φ."""

EXTREMES = ("max", "min")
PRODUCTS = ("mul", "div", "dot")


@dataclass(slots=True)
class Form:
    """Φ at one point. A tensor whose values no derivative reads may be None. An unused operand has no shape either."""

    key: Tensor
    op: str
    targets: str
    reduce: str | None
    shapes: Sequence[Any]
    winners: Tensor | None
    tensors: Sequence[Any]

    def with_tensor(self, slot: int, x: Tensor) -> "Form":
        tensors = [x if k == slot else old for k, old in enumerate(self.tensors)]
        return Form(self.key, self.op, self.targets, self.reduce, self.shapes, self.winners, tensors)

    def partial(self, slot: int) -> Any:
        """The derivative with respect to one slot."""
        # An absent operand adds nothing to a result, and to a gradient it only lends its shape.
        known = next(x for x in self.tensors if x is not None)
        fill = known.new_zeros if slot == G else known.new_empty
        lhs, rhs = (
            fill(self.shapes[k]) if self.tensors[k] is None and self.shapes[k] is not None else self.tensors[k]
            for k in (L, R)
        )
        key, op, rows = self.key, self.op, self.shapes[G][0]
        if slot != G:
            return message_backward(key, slot, op, self.targets, self.reduce, self.tensors[G], lhs, rhs, self.winners)
        if self.reduce is None:
            return gsddmm(key, rows, op, self.targets, lhs, rhs)
        if self.reduce in EXTREMES:
            return gspmm_at_winners(key, rows, op, self.reduce, lhs, rhs, self.winners)
        return gspmm(key, rows, op, self.reduce, lhs, rhs)

    def hessian_product(self, row: int, column: int, v: Tensor) -> Any:
        """The change of ``partial(row)`` as the slot ``column`` moves along v, or None if there is none."""
        if self.op == "div" and column == R:
            return self._along_divisor(row, v)
        if row == column:
            return None
        if self.op in PRODUCTS:
            return self.with_tensor(column, v).partial(row)
        # Φ = G · L ± G · R, so only G mixes with the others.
        return replace(self, tensors=[None] * 3).with_tensor(column, v).partial(row) if G in (row, column) else None

    def _along_divisor(self, row: int, v: Tensor) -> Any:
        """The same for the divisor R. Φ is linear in 1 / R, which moves by −v / R²."""
        # That can overflow where the result does not, so it is worked out in a wider type.
        wide = torch.float32 if v.itemsize == 2 else torch.float64
        form = replace(self, tensors=[x if x is None else x.to(wide) for x in self.tensors])
        # A zero that no edge reads, at a node without edges, must not give 0 / 0 in this or a later derivative.
        is_zero, step = self.tensors[R] == 0, v.to(wide)
        divisor = form.tensors[R].masked_fill(is_zero, 1)
        if row == R:
            return (-2 * step / divisor * form.partial(R)).to(v.dtype)
        change = torch.where(is_zero, -torch.inf * step.sign(), -step / divisor / divisor)
        return replace(form, op="mul").with_tensor(R, change).partial(row).to(v.dtype)


def _form(ctx: Any, kept: Sequence[Any]) -> Form:
    """The form of a call, of which ``ctx`` has noted all but the tensors."""
    (key, op, targets, reduce, shapes), (winners, *tensors) = ctx.form, kept
    if winners is None and reduce in EXTREMES:
        operands = (x if x is None else x.detach() for x in tensors[L:])
        winners = gspmm_with_winners(key, shapes[G][0], op, reduce, *operands, True)[1]
    return Form(key, op, targets, reduce, shapes, winners, tensors)


def _backward(ctx: Any, kept: Sequence[Any], gradient: Tensor, is_wanted: Sequence[bool]) -> dict[int, Tensor | None]:
    form, gradient = _form(ctx, kept), gradient.contiguous()
    wanted = {slot: position for slot, position in ctx.positions.items() if is_wanted[position]}
    return {position: form.hessian_product(slot, ctx.slot, gradient) for slot, position in wanted.items()}


def _forward(ctx: Any, kept: Sequence[Any], tangents: Sequence[Any]) -> Any:
    form = _form(ctx, kept)
    moving = {slot: tangents[position] for slot, position in ctx.positions.items() if tangents[position] is not None}
    terms = [term for slot, v in moving.items() if (term := form.hessian_product(ctx.slot, slot, v)) is not None]
    return sum(terms[1:], terms[0]) if terms else next(iter(moving.values())).new_zeros(form.shapes[ctx.slot])


OPERANDS_OF_RESULT = {L: 4, R: 5}
TENSORS_OF_GRADIENT = {G: 5, L: 6, R: 7}
"""The positions of Φ's tensors among an operator's arguments."""


def _save_result(ctx: Any, arguments: Any, out: Tensor, targets: str, reduce: str | None, winners: Any) -> Any:
    key, _, op, _, lhs, rhs = arguments[:6]
    shapes = out.shape, lhs if lhs is None else lhs.shape, rhs if rhs is None else rhs.shape
    # The key is not among the saved tensors, of which a hook may keep only copies. Those would not hold the graph.
    ctx.form, ctx.slot, ctx.positions = (key, op, targets, reduce, shapes), G, OPERANDS_OF_RESULT
    return winners, None, lhs, rhs


def _prune(ctx: Any, kept: Sequence[Any]) -> Sequence[Any]:
    """Of a result's operands, keeps only those that a gradient depends on."""
    (_, op, _, reduce, _), (winners, _, lhs, rhs) = ctx.form, kept
    if ctx.slot != G or (winners is None and reduce in EXTREMES):
        return kept
    if op not in PRODUCTS:
        return winners, None, None, None
    return winners, None, lhs if rhs.requires_grad else None, rhs if lhs.requires_grad or op == "div" else None


def _save_gradient(ctx: Any, arguments: Any, out: Tensor) -> Any:
    key, slot, op, targets, reduce, *tensors, winners = arguments
    shapes = [x if x is None else x.shape for x in tensors]
    ctx.form, ctx.slot, ctx.positions = (key, op, targets, reduce, shapes), slot, TENSORS_OF_GRADIENT
    return winners, *(tensors if op in PRODUCTS else [None] * 3)


def _allocate(key: Tensor, rows: int, op: str, how: str, lhs: Any, rhs: Any, *rest: Any) -> Any:
    return (rhs if lhs is None else lhs).new_empty(result_shape(rows, op, lhs, rhs))


def _allocate_with_winners(*arguments: Any) -> tuple[Tensor, Tensor]:
    out = _allocate(*arguments)
    return out, torch.empty_like(out, dtype=torch.int64 if arguments[-1] else torch.int32)


def _allocate_gradient(key: Tensor, slot: int, op: str, targets: str, reduce: Any, *tensors: Any) -> Any:
    return tensors[G].new_empty(tensors[slot].shape)


def _run_gspmm(key: Tensor, rows: int, op: str, reduce: str, lhs: Any, rhs: Any) -> Any:
    graph, out = graph_of(key), _allocate(key, rows, op, reduce, lhs, rhs)
    graph.gspmm(op, reduce, *views(graph, (lhs, rhs), out))
    return out


def _run_with_winners(key: Tensor, rows: int, op: str, reduce: str, lhs: Any, rhs: Any, wide: bool) -> Any:
    graph, out = graph_of(key), _allocate_with_winners(key, rows, op, reduce, lhs, rhs, wide)
    graph.gspmm(op, reduce, *views(graph, (lhs, rhs), *out))
    return out


def _run_at_winners(key: Tensor, rows: int, op: str, reduce: str, lhs: Any, rhs: Any, winners: Tensor) -> Any:
    """Each element's message on the edge that has won there, for other operands."""
    graph = graph_of(key)
    sources = adopted(graph.edges(place_of(graph.gpu))[0])
    if not len(sources):
        return _allocate(key, rows, op, reduce, lhs, rhs).zero_()

    def read(x: Tensor, at: Tensor) -> Tensor:
        aligned = x.detach().reshape(len(x), *[1] * (at.ndim - x.ndim), *x.shape[1:])
        return aligned.expand(-1, *at.shape[1:]).gather(0, at)

    edges = winners.clamp(min=0).long()
    operands = [read(x, at) for x, at in ((lhs, sources[edges].long()), (rhs, edges)) if x is not None]
    combine: Any = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}.get(op)
    return (combine(*operands) if combine else operands[0]).masked_fill(winners < 0, 0).contiguous()


def _run_gsddmm(key: Tensor, rows: int, op: str, targets: str, lhs: Any, rhs: Any) -> Any:
    graph, out = graph_of(key), _allocate(key, rows, op, targets, lhs, rhs)
    graph.gsddmm(op, targets, *views(graph, (lhs, rhs), out))
    return out


def _run_backward(key: Tensor, slot: int, op: str, targets: str, reduce: Any, *tensors: Any) -> Any:
    graph, out = graph_of(key), _allocate_gradient(key, slot, op, targets, reduce, *tensors)
    gradient, lhs, rhs, winners, written = views(graph, tensors, out)
    graph.backward(op, targets, reduce, lhs, rhs, winners, gradient, slot - L, written)
    return out


def _derivatives(save: Any) -> Derivatives:
    return Derivatives(save, _backward, _forward, _prune)


MESSAGE = "Tensor key, SymInt rows, str op, str {}, Tensor? lhs, Tensor? rhs"

gspmm = define_on_graph(
    f"gspmm({MESSAGE.format('reduce')}) -> Tensor",
    _allocate,
    _run_gspmm,
    _derivatives(lambda ctx, arguments, out: _save_result(ctx, arguments, out, "ue", arguments[3], None)),
)
gspmm_with_winners = define_on_graph(
    f"gspmm_with_winners({MESSAGE.format('reduce')}, bool wide) -> (Tensor, Tensor)",
    _allocate_with_winners,
    _run_with_winners,
    _derivatives(lambda ctx, arguments, out: _save_result(ctx, arguments, out[0], "ue", arguments[3], out[1])),
)
gspmm_at_winners = define_on_graph(
    f"gspmm_at_winners({MESSAGE.format('reduce')}, Tensor winners) -> Tensor",
    _allocate,
    _run_at_winners,
    _derivatives(lambda ctx, arguments, out: _save_result(ctx, arguments, out, "ue", arguments[3], arguments[6])),
)
gsddmm = define_on_graph(
    f"gsddmm({MESSAGE.format('targets')}) -> Tensor",
    _allocate,
    _run_gsddmm,
    _derivatives(lambda ctx, arguments, out: _save_result(ctx, arguments, out, arguments[3], None, None)),
)
message_backward = define_on_graph(
    "message_backward(Tensor key, int slot, str op, str targets, str? reduce,"
    " Tensor gradient, Tensor? lhs, Tensor? rhs, Tensor? winners) -> Tensor",
    _allocate_gradient,
    _run_backward,
    _derivatives(_save_gradient),
)
