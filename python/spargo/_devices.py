"""The devices, and which one a name means. This imports neither NumPy nor PyTorch."""

import sys
import warnings
from typing import Any

from . import _native


def devices() -> list[str]:
    """The names of the devices that can be used: "cpu", and then each GPU. A warning says why another cannot."""
    faults = _native.gpu_faults()
    for fault in dict.fromkeys(filter(None, faults)):
        warnings.warn(f"a GPU cannot be used: {fault}", RuntimeWarning, stacklevel=2)
    return ["cpu", *(f"cuda:{ordinal}" for ordinal, fault in enumerate(faults) if fault is None)]


def peak_memory(device: object = "cuda", *, reset: bool = False) -> int:
    """The most bytes that spargo itself has held on a GPU, which PyTorch and CuPy omit. ``reset`` starts it anew."""
    return _native.peak_memory(full_name(device), reset)


def current_gpu(library: Any = None) -> int:
    """The current device of this array library if it has one, or else of PyTorch or CuPy, or else the first."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and not (cupy and library is cupy):
        return int(torch.cuda.current_device())
    return int(cupy.cuda.runtime.getDevice()) if cupy and _native.gpu_faults() else 0


def full_name(device: object, library: Any = None) -> str:
    """The name, in which "cuda" and "auto" get the number of the current GPU."""
    name = str(device)
    return f"{name}:{current_gpu(library)}" if name in ("cuda", "auto") else name
