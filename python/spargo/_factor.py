"""What sparse and dense Cholesky factors have in common."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from . import _native
from ._arrays import Array, Home, is_followed, is_tensor
from ._compiler import methods_never_compiled
from ._inverse import Inverse, like_spsolve

if TYPE_CHECKING:
    from ._torch.origin import Origin


@methods_never_compiled
class Cholesky(Inverse):
    """What :func:`cholesky` returns. Calling it solves, and as a ``LinearOperator`` it is ``A⁻¹``.

    A right-hand side is a vector, or a matrix with one in each column. It is converted to the factor's ``dtype``, and
    the solution comes back in its kind and on its device. ``check_finite=False`` lets a NaN or an infinity through,
    and then a solve does not wait for a GPU.

    With PyTorch's tensors, the solves and ``logdet`` have gradients in b, in the stored values of A and in the shift.
    They come from this factor, so a backward pass after it has changed is an error.
    """

    _device: str
    _home: Home
    _factor: _native.SparseFactor | _native.DenseFactor
    _origin: "Origin | None" = None
    """The tensors that were factored, if any requires a gradient."""
    _revision = 0
    """How often the values have changed."""

    def solve(self, b: Array, *, check_finite: bool = True) -> Array:
        """``A⁻¹ b``."""
        return self._solve(b, _native.Halves.Both, check_finite)

    __call__ = solve

    def solve_forward(self, b: Array, *, check_finite: bool = True) -> Array:
        """``G⁻¹ b``, for ``A = G Gᴴ`` with ``G[p][:, p] = L``. It turns draws from N(0, A) into white noise."""
        return self._solve(b, _native.Halves.Forward, check_finite)

    def solve_backward(self, b: Array, *, check_finite: bool = True) -> Array:
        """``G⁻ᴴ b``. It turns white noise into draws from N(0, A⁻¹), in A's own numbering."""
        return self._solve(b, _native.Halves.Backward, check_finite)

    @abstractmethod
    def refactor(self, A: Array) -> None:
        """Factors new values in the same memory. After a failure, the solves fail until a refactor succeeds."""

    def logdet(self) -> Array:
        """``ln det A``: a float, or for a batch an array. If A requires a gradient, it is a tensor."""
        if self._origin is None:
            return self._logdet()
        from ._torch.factor import logdet

        return logdet(self)

    @abstractmethod
    def _logdet(self) -> Array: ...

    @abstractmethod
    def inverse_diagonal(self) -> Array:
        """The diagonal of ``A⁻¹``, as real numbers: the variances of a field whose precision matrix is A."""

    @abstractmethod
    def selected_inverse(self) -> Array:
        """``A⁻¹`` wherever A stores an entry, in a matrix of A's kind. It takes twice the flops of a factorization."""

    @property
    @abstractmethod
    def L(self) -> Array:
        """A copy of the lower triangular factor, with ``L Lᴴ = A[p][:, p]``."""

    @property
    def permutation(self) -> Array:
        """The permutation ``p``. That of a dense factor is the identity."""
        return self._home.adopt(self._factor.permutation(self._home.place()))

    @property
    def perturbed_pivots(self) -> int:
        """The pivots that ``regularize`` lifted in the last factorization."""
        return self._factor.perturbed_pivots()

    @property
    def device(self) -> str:
        """Where the factor is."""
        return self._device

    def _solve(self, b: Array, halves: _native.Halves, check_finite: bool) -> Array:
        def solve(dense: Array) -> Array:
            if is_followed(dense) or (is_tensor(dense) and self._is_followed()):
                from ._torch import factor

                return factor.solve(self, dense, halves, check_finite)
            return self._through(lambda view: self._factor.solve(view, halves, check_finite), dense, check_finite)

        return like_spsolve(solve, b)

    def _is_followed(self) -> bool:
        return self._origin is not None and (is_followed(self._origin.values) or is_followed(self._origin.shift))

    def _change(self, origin: "Origin | None", refactor: Callable[[], None]) -> None:
        """Runs a factorization. Even one that fails ends the gradients of the last."""
        self._origin, self._revision = None, self._revision + 1
        refactor()
        self._origin = origin

    def _without_derivative(self, result: Array, name: str) -> Array:
        if not (is_tensor(result) and self._is_followed()):
            return result
        from ._torch.factor import undifferentiated

        return undifferentiated(self, result, name)

    def _product(self, b: Array, adjoint: bool) -> Array:
        return self.solve(b)

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        return self._factor.solve(r, _native.Halves.Both, False)
