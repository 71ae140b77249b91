"""Defining PyTorch's custom operators, with derivatives in both modes and a short way round the dispatcher.

``torch.library.register_autograd`` knows no forward mode, and ``autograd.Function`` is opaque to tracers. So each
operator gets an autograd kernel of its own. The transforms of ``torch.func`` run that once for each of their levels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from .memory import has_own_memory

library = torch.library.Library("spargo", "DEF")

# The second keeps an operator out of the compiler's CUDA graphs. PyTorch has it from 2.8 on.
TAGS = [getattr(torch.Tag, name) for name in ("pt2_compliant_tag", "cudagraph_unsafe") if hasattr(torch.Tag, name)]


@dataclass(frozen=True)
class Derivatives:
    """Those of an operator's first result. Made of operators, they can be differentiated in turn."""

    save: Callable[[Any, Sequence[Any], Any], Sequence[Tensor | None]]
    """``(ctx, arguments, result)`` gives the tensors to keep, and may note anything else in ``ctx``."""
    backward: Callable[[Any, Sequence[Any], Tensor], dict[int, Tensor | None]]
    """``(ctx, kept, gradient)`` gives the gradients by the positions of their arguments."""
    forward: Callable[[Any, Sequence[Any], Sequence[Any]], Tensor]
    """``(ctx, kept, tangents)`` gives the result's tangent. There is one for each argument, with None for zero."""


def is_watched() -> bool:
    """Whether a compiler, a tracer, a mode or a transform needs to see each operator."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._len_torch_function_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or is_in_forward_mode()
    )


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def define(
    schema: str,
    allocate: Callable[..., Any],
    run: Callable[..., Any],
    batch: Callable[..., Any],
    derivatives: Derivatives | None,
) -> Callable[..., Any]:
    """Registers an operator, and returns a function that calls it.

    Args:
        allocate: Gives an empty result, for the compiler.
        run: Gives the result.
        batch: ``(operator, size, axes, arguments)`` gives the result of a batch and its axis, for ``vmap``.
    """
    name = library.define(schema, tags=TAGS)
    library.impl(name, run, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.spargo, name).default
    torch.library.register_fake(operator, allocate, lib=library)
    torch.library.register_vmap(
        operator, lambda info, axes, *arguments: batch(operator, info.batch_size, axes, arguments), lib=library
    )
    record = _recorder(name, derivatives) if derivatives else _unrecorded
    # A graph's key is read through the dispatcher, and needs no check.
    places = [k for k, it in enumerate(operator._schema.arguments) if "Tensor" in str(it.type) and it.name != "key"]

    def with_autograd(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = operator(*arguments)
        needs_gradient = any(isinstance(x, Tensor) and x.requires_grad for x in arguments)
        if not (is_in_forward_mode() or (needs_gradient and torch.is_grad_enabled())):
            return result
        with enable_single_level_autograd_function():
            return record([result], *arguments)

    library.impl(name, with_autograd, "Autograd")

    def call(*arguments: Any) -> Any:
        """The dispatcher would take longer than a small graph's kernel, so this skips it while nothing watches."""
        if is_watched():
            return operator(*arguments)
        needs_gradient = False
        for place in places:
            if (x := arguments[place]) is not None:
                if not has_own_memory(x):
                    return operator(*arguments)
                needs_gradient |= x.requires_grad
        result = run(*arguments)
        return record([result], *arguments) if needs_gradient and torch.is_grad_enabled() else result

    return call


def _unrecorded(results: list[Any], *arguments: Any) -> Any:
    return results[0]


def _recorder(name: str, derivatives: Derivatives) -> Callable[..., Any]:
    """A function that enters a finished call in autograd's graph. The result comes in a list, to be no argument."""

    def forward(ctx: Any, results: list[Any], *arguments: Any) -> Any:
        result = results.pop()
        kept = derivatives.save(ctx, arguments, result)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*kept)
        if is_in_forward_mode():
            ctx.save_for_forward(*kept)
            ctx.has_indices = isinstance(result, tuple)
        return result

    def backward(ctx: Any, gradient: Tensor | None, *of_indices: None) -> tuple[Tensor | None, ...]:
        ctx.is_wanted = ctx.needs_input_grad[1:]
        gradients = {} if gradient is None else derivatives.backward(ctx, ctx.saved_tensors, gradient)
        return None, *map(gradients.get, range(len(ctx.is_wanted)))

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch has turned forward mode off, which would lose the tangents of outer levels. Only this level's must go.
        with forward_ad._set_fwd_grad_enabled(True):
            kept = [x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
            tangent = derivatives.forward(ctx, kept, tangents)
        return (tangent, None) if ctx.has_indices else tangent

    methods = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    function: Any = type(f"spargo_{name}", (_SingleLevelFunction,), methods)
    apply: Callable[..., Any] = function.apply
    return apply


def one_by_one(operator: Any, size: int, axes: Sequence[int | None], arguments: Sequence[Any]) -> tuple[Tensor, int]:
    """Runs a batch as a loop."""
    pairs = list(zip(arguments, axes, strict=True))
    calls = ([x if axis is None else x.select(axis, k) for x, axis in pairs] for k in range(size))
    return torch.stack([operator(*call) for call in calls]), 0
