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
    backward: Callable[[Any, Sequence[Any], Tensor, Sequence[bool]], dict[int, Tensor | None]]
    """``(ctx, kept, gradient, is_wanted)`` gives the gradients by the positions of their arguments."""
    forward: Callable[[Any, Sequence[Any], Sequence[Any]], Tensor]
    """``(ctx, kept, tangents)`` gives the result's tangent. There is one for each argument, with None for zero."""
    prune: Callable[[Any, Sequence[Any]], Sequence[Tensor | None]] = lambda ctx, kept: kept
    """``(ctx, kept)`` puts None for each tensor that the backward pass will not read."""


def is_watched() -> bool:
    """Whether a compiler, a tracer, a mode or a transform needs to see each operator."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._len_torch_function_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or forward_ad._current_level >= 0
    )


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
        # Only autograd itself knows whether there is a tangent: compiled code enters forward mode behind Python's back.
        with enable_single_level_autograd_function():
            return record([result, True], *arguments)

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
        return record([result, False], *arguments) if needs_gradient and torch.is_grad_enabled() else result

    return call


def _unrecorded(call: list[Any], *arguments: Any) -> Any:
    return call[0]


def _recorder(name: str, derivatives: Derivatives) -> Callable[..., Any]:
    """A function that enters a finished call in autograd's graph.

    Its first argument is a list, which autograd does not look into: the result, and whether there may be tangents.
    """

    def forward(ctx: Any, call: list[Any], *arguments: Any) -> Any:
        result, may_have_tangents = call
        kept = derivatives.save(ctx, arguments, result)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*derivatives.prune(ctx, kept))
        if may_have_tangents:
            ctx.save_for_forward(*kept)
            ctx.has_indices = isinstance(result, tuple)
        return result

    def backward(ctx: Any, gradient: Tensor | None, *of_indices: None) -> tuple[Tensor | None, ...]:
        is_wanted = ctx.needs_input_grad[1:]
        gradients = {} if gradient is None else derivatives.backward(ctx, ctx.saved_tensors, gradient, is_wanted)
        return None, *map(gradients.get, range(len(is_wanted)))

    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        # PyTorch has turned forward mode off, which would lose the tangents of outer levels. Only this level's must go.
        with forward_ad._set_fwd_grad_enabled(True):
            kept = [x if x is None else forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors]
            tangent = derivatives.forward(ctx, kept, tangents)
        return (tangent, None) if ctx.has_indices else tangent

    methods: dict[str, Any] = {method.__name__: staticmethod(method) for method in (forward, backward, jvp)}
    # Unlike a `Function`, this stays on the present level of the transforms. Compiled autograd asks for the key.
    methods["_compiled_autograd_key"] = staticmethod(torch.autograd.Function._compiled_autograd_key)
    function: Any = type(f"spargo_{name}", (_SingleLevelFunction,), methods)
    apply: Callable[..., Any] = function.apply
    return apply
