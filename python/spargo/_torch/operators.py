"""Defining PyTorch's custom operators, with a short way round its dispatcher."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from .arrays import refuse_tangent

library = torch.library.Library("spargo", "DEF")

# The second keeps an operator out of the compiler's CUDA graphs. PyTorch has it from 2.8 on.
TAGS = [getattr(torch.Tag, name) for name in ("pt2_compliant_tag", "cudagraph_unsafe") if hasattr(torch.Tag, name)]

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def is_watched() -> bool:
    """Whether a compiler, a tracer, a mode or a transform needs to see each operator."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
    )


def refuse(ctx: Any, *gradients: Any) -> None:
    raise NotImplementedError("spargo's message passing has no second derivatives")


def define(
    schema: str,
    allocate: Callable[..., Any],
    compute: Callable[..., None],
    save: Callable[[Any, Any, Any], None] = lambda ctx, inputs, output: None,
    differentiate: Callable[..., Any] = refuse,
) -> Callable[..., Any]:
    """Registers an operator, whose `compute` writes into what `allocate` gives. The latter alone serves the compiler.

    The dispatcher would take longer than a small graph's kernel, so the result skips it while nothing watches.
    """

    def run(*arguments: Any) -> Any:
        compute(out := allocate(*arguments), *arguments)
        return out

    def forward(ctx: Any, *arguments: Any) -> Any:
        save(ctx, arguments, out := run(*arguments))
        return out

    name = library.define(schema, tags=TAGS)
    library.impl(name, run, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.spargo, name).default
    torch.library.register_fake(operator, allocate, lib=library)
    torch.library.register_autograd(operator, differentiate, setup_context=save, lib=library)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    function: Any = type(f"spargo_{name}", (torch.autograd.Function,), methods)
    # `Function.apply` only prepares for transforms, and then calls this.
    record = super(torch.autograd.Function, function).apply
    places = [place for place, it in enumerate(operator._schema.arguments) if "Tensor" in str(it.type)]

    def call(*arguments: Any) -> Any:
        if forward_ad._current_level >= 0:
            for place in places:
                refuse_tangent(arguments[place])
        if is_watched():
            return operator(*arguments)
        needs_gradient = False
        for place in places:
            if (x := arguments[place]) is not None:
                if type(x) not in PLAIN_TYPES:
                    return operator(*arguments)
                needs_gradient |= x.requires_grad
        return record(*arguments) if needs_gradient and torch.is_grad_enabled() else run(*arguments)

    return call
