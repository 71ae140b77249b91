"""A caller's own preconditioner, as the function that the library calls in each iteration."""

from collections.abc import Callable
from functools import partial
from typing import Any

from . import _native
from ._arrays import NUMPY, Array, Home, given, is_complex
from ._inverse import Inverse, LinearMap


def callback(m: Any, shape: tuple[int, ...], dtype: str, home: Home, transpose: bool) -> LinearMap:
    """``M⁻¹``, or with ``transpose`` ``M⁻ᵀ``, for a system of this shape and type whose matrix came from ``home``."""
    product = _product(m, transpose)
    if tuple(getattr(m, "shape", shape)) != shape:
        raise ValueError(f"the preconditioner has the shape {m.shape}, but the matrix {shape}")
    if isinstance(m, Inverse):
        direct = partial(m._precondition, adjoint=transpose)
        if m.dtype == dtype and not (transpose and is_complex(dtype)):
            return direct
        product = partial(m._through, direct, may_wait=False)
    elif type(m).__name__ == "SuperLU" or any(base.__module__.startswith("scipy.") for base in type(m).__mro__):
        home = NUMPY

    def apply(residual: _native.Array) -> _native.Array:
        is_at_home = home.gpu is not None and residual.__dlpack_device__() == (2, home.gpu)
        r = home.adopt(residual if is_at_home else residual.to_host())
        return given(product(r.conj()).conj() if transpose else product(r), "the preconditioner's result").view(dtype)

    return apply


def _product(m: Any, adjoint: bool) -> Callable[[Array], Array]:
    """The function that applies an operator, another library's factor or a plain function."""
    if not (hasattr(m, "matvec") or hasattr(m, "solve") or callable(m)):
        raise TypeError(
            f"the preconditioner must be a name, a factor, a LinearOperator or a function, not {type(m).__name__};"
            " factor a matrix that is near A, or pass one that is near its inverse through aslinearoperator"
        )
    if adjoint and not hasattr(m, "rmatvec"):
        raise TypeError("with transpose=True, the preconditioner must be a LinearOperator with rmatvec")
    product: Callable[[Array], Array] = m.rmatvec if adjoint else getattr(m, "matvec", getattr(m, "solve", m))
    return product
