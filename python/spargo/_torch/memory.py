"""Which tensors have their values in memory of their own, and how to get at those of the others."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C import _functorch
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad

from .. import _native

PLAIN_TYPES = (Tensor, torch.nn.Parameter)

ONLY_OPERATORS = "only spargo.solve, gspmm, gsddmm and edge_softmax are operators"


def has_own_memory(x: Tensor) -> bool:
    """A subclass, a wrapper of a transform and autograd's tensor of zeros may all have none, or other values in it."""
    return type(x) in PLAIN_TYPES and torch._C._has_storage(x) and not x._is_zerotensor()


def require_storage(x: Tensor) -> None:
    """Refuses a tensor whose storage has been shrunk, as sharded training does to parameters that are not in use."""
    elements = x.numel()
    if elements and not x.is_contiguous():
        elements = 1 + sum((extent - 1) * stride for extent, stride in zip(x.shape, x.stride(), strict=True))
    if elements and (x.storage_offset() + elements) * x.itemsize > x.untyped_storage().nbytes():
        raise ValueError(f"the storage of a tensor of the shape {list(x.shape)} has been freed or shrunk")


def view(x: Tensor, place: _native.Place) -> _native.Array:
    # Unlike `Tensor.__dlpack__`, this orders no streams, and takes a tensor that requires a gradient.
    return _native.Array(torch._C._to_dlpack(x), place)


def unwrapped(x: Tensor) -> Tensor:
    """Under ``torch.func.grad`` and ``jvp`` each result is wrapped, whether it depends on their arguments or not."""
    while _functorch.is_gradtrackingtensor(x):
        x = _functorch.get_unwrapped(x)
    return x


def sharing(array: np.ndarray[Any, Any]) -> Tensor:
    """A tensor that shares an array's memory, and is an ordinary one whatever mode or transform is active."""
    with torch.inference_mode(False):
        return unwrapped(torch._C._from_dlpack(array.__dlpack__()))


def constant(x: Tensor, name: str) -> Tensor:
    """The values of an argument of something that is no operator. It is refused if PyTorch would miss its use."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch._C._get_tracing_state() or (proxies and proxies.get_proxy_mode()) or isinstance(x, FakeTensor):
        raise RuntimeError(f"this call cannot be traced, since {name} would become a constant; {ONLY_OPERATORS}")
    inner = unwrapped(x)
    if _functorch.is_functorch_wrapped_tensor(inner) or _functorch.is_legacy_batchedtensor(inner):
        raise RuntimeError(f"{name} cannot be batched or functionalized here; {ONLY_OPERATORS}")
    has_tangent = torch._C._is_fwd_grad_enabled() and forward_ad.unpack_dual(x).tangent is not None
    if has_tangent or (inner is not x and (x.is_floating_point() or x.is_complex())):
        raise NotImplementedError(f"there is no derivative with respect to {name}; {ONLY_OPERATORS}")
    if has_own_memory(inner):
        require_storage(inner)
        return inner
    copy = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    copy.copy_(inner)
    return unwrapped(copy)
