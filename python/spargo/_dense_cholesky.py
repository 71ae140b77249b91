"""The Cholesky factors of a dense matrix, or of a batch."""

from typing import TYPE_CHECKING, Literal

from . import _native
from ._arrays import HOST, NUMPY, Array, Given, device_for, given, is_followed, scalar_type
from ._compiler import methods_never_compiled
from ._factor import Cholesky
from ._selected import real_diagonal

if TYPE_CHECKING:
    from ._torch.origin import Origin


@methods_never_compiled
class DenseCholesky(Cholesky):
    """The factor of a dense matrix, or of each in a batch. See :func:`cholesky`.

    The right-hand sides of a batch of the shape (..., n, n) have the shape (..., n) or (..., n, k).
    """

    _factor: _native.DenseFactor

    def __init__(
        self,
        A: Array,
        *,
        triangle: Literal["lower", "upper"] | None = None,
        regularize: bool = False,
        device: object = None,
    ) -> None:
        if triangle not in ("lower", "upper", None):
            raise ValueError(f"the triangle must be 'lower', 'upper' or None, not {triangle!r}")
        matrix = given(A, "the matrix")
        dtype, self._home, self._device = scalar_type(matrix), matrix.home, device_for(device, matrix.home)
        self._is_lower = None if triangle is None else triangle == "lower"
        self._factor = _native.DenseFactor(
            matrix.detached().view(dtype, "A"), self._is_lower, bool(regularize), self.device
        )
        super().__init__(matrix.shape, dtype)
        self._origin = self._origin_of(matrix)

    def refactor(self, A: Array) -> None:
        matrix = given(A, "the matrix")
        self._change(self._origin_of(matrix), lambda: self._factor.refactor(matrix.detached().view(self._type, "A")))

    def _origin_of(self, matrix: Given) -> "Origin | None":
        if not is_followed(matrix.array):
            return None
        from ._torch.origin import DenseOrigin

        return DenseOrigin(matrix.array, self._is_lower, self._type)

    def _logdet(self) -> Array:
        if len(self.shape) == 2:
            return float(NUMPY.adopt(self._factor.logdet(HOST)))
        return self._home.adopt(self._factor.logdet(self._home.place()))

    @property
    def L(self) -> Array:
        return self._without_derivative(self._home.adopt(self._factor.lower(self._home.place())), "L")

    def inverse(self) -> Array:
        """``A⁻¹``. A solve is cheaper and more accurate than a product with it."""
        return self._without_derivative(self._home.adopt(self._factor.inverse(self._home.place())), "inverse")

    def inverse_diagonal(self) -> Array:
        return real_diagonal(self._home.copy(self.inverse().diagonal(0, -2, -1)), self._type)

    def selected_inverse(self) -> Array:
        return self.inverse()
