"""What every factor and solver is: the inverse of a matrix, as one of SciPy's linear operators."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from . import _native
from ._arrays import Array, Given, Order, Unpicklable, given, is_complex, is_tensor
from ._compiler import methods_never_compiled
from ._matrices import layout_of

LinearMap = Callable[[_native.Array], _native.Array]


@methods_never_compiled
class Inverse(Unpicklable, LinearOperator, ABC):  # type: ignore[misc]
    """Its products keep their operand's kind and device, so the solvers of SciPy and of CuPy can both take it."""

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        super().__init__(np.dtype(dtype), shape[-2:])
        self.shape, self._type = shape, dtype

    @property
    @abstractmethod
    def device(self) -> str:
        """Where the work runs."""

    @abstractmethod
    def _product(self, b: Array, adjoint: bool) -> Array:
        """The operator or its adjoint, times a vector or each column."""

    @abstractmethod
    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        """The same inside an iteration, which judges the result itself."""

    def matmat(self, X: Array) -> Array:
        """The product with each column."""
        return self._product(densified(X), False)

    def rmatmat(self, X: Array) -> Array:
        """The adjoint's product with each column."""
        return self._product(densified(X), True)

    def matvec(self, x: Array) -> Array:
        """The product with a vector, a single column, or each row."""
        return self._on_rows(self.matmat, x)

    def rmatvec(self, x: Array) -> Array:
        """The adjoint's product with a vector, a single column, or each row."""
        return self._on_rows(self.rmatmat, x)

    _matmat, _rmatmat, _matvec, _rmatvec = matmat, rmatmat, matvec, rmatvec

    def dot(self, x: Any) -> Any:
        """``self @ x``, for an array, a number or another operator."""
        return super().dot(x) if isinstance(x, LinearOperator) or np.isscalar(x) else self.matmat(x)

    def _on_rows(self, on_columns: Callable[[Array], Array], x: Array) -> Array:
        array, n = given(x, "the right-hand side").array, self.shape[-1]
        if len(self.shape) > 2 or array.ndim < 2 or array.shape[-1] != n:
            result = on_columns(x)
        else:
            rows = array.reshape(int(np.prod(array.shape[:-1])), n)
            result = on_columns(rows.T).T.reshape(array.shape)
        return np.asmatrix(result) if isinstance(x, np.matrix) else result

    def _through(self, linear_map: LinearMap, b: Array, may_wait: bool) -> Array:
        """Applies a map in the operator's type. A real one takes the parts of a complex array as columns."""
        rhs = given(b, "the right-hand side")
        in_parts = is_complex(rhs.dtype) and not is_complex(self._type)
        x = rhs.home.adopt(linear_map(self._view(rhs, in_parts, may_wait)))
        if not in_parts:
            return x
        parts = x.reshape((*rhs.array.shape, 2))
        return parts[..., 0] + 1j * parts[..., 1]

    def _view(self, x: Given, in_parts: bool, may_wait: bool) -> _native.Array:
        """Vectors or columns in the operator's type, perhaps with a column for each real and each imaginary part."""
        shape, row_axis = tuple(x.array.shape), len(self.shape) - 2
        if len(shape) not in (row_axis + 1, row_axis + 2):
            batch = f" after the batch's {list(self.shape[:-2])}" if row_axis else ""
            raise ValueError(f"{x.name} has the shape {list(shape)}, but needs one or two axes{batch}")
        if in_parts:
            imaginary = x.array.imag if is_complex(x.dtype) else 0 * x.array
            parts = x.home.library().stack([x.array.real, imaginary], -1)
            x = Given(parts.reshape((*shape[: row_axis + 1], 2 * (*shape, 1)[row_axis + 1])), x.home, x.name)
        order: Order = "C" if row_axis else "A"
        if self._type in ("float32", "complex64") and (may_wait or x.home.gpu is None):
            return x.home.borrow(x.rounded(self._type, order, row_axis))
        return x.view(self._type, order)

    def __repr__(self) -> str:
        return f"<spargo.{type(self).__name__} of shape {self.shape}, {self._type} on {self.device}>"


def densified(b: Array) -> Array:
    """Right-hand sides as a dense array of their own library."""
    if isinstance(b, np.ndarray | tuple) or layout_of(b) == "dense":
        return b
    return b.to_dense() if is_tensor(b) else b.toarray()


def like_spsolve(solve: Callable[[Array], Array], b: Array) -> Array:
    """Solves for any right-hand sides. If they are sparse, one gives a vector and several a sparse matrix."""
    if not hasattr(b, "tocsc"):
        return solve(densified(b))
    if b.ndim == 1 or b.shape[1] == 1:
        return solve(b.toarray().ravel())
    return type(b.tocsc())(solve(b.toarray()))
