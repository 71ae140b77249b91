"""The Cholesky factor of the normal equations."""

from . import _native
from ._arrays import Array, given, is_complex
from ._compiler import methods_never_compiled, never_compiled
from ._matrices import sparse
from ._sparse_cholesky import SparseCholesky


@methods_never_compiled
class NormalCholesky(SparseCholesky):
    """The factor of ``A diag(weights) Aᴴ + shift I``. See :func:`cholesky_aat`."""

    def __init__(
        self,
        A: Array,
        *,
        weights: Array = None,
        ordering: str | Array = "auto",
        seed: int = 0,
        shift: float = 0.0,
        refine: int = 0,
        regularize: bool = False,
        device: object = None,
    ) -> None:
        self._allocate(sparse(A), True, False, ordering, seed, refine, regularize, device)
        self.refactor(weights=weights, shift=shift)

    def refactor(self, A: Array = None, *, weights: Array = None, shift: float | None = None) -> None:
        """Factors with a new A, new weights or a new shift, and keeps the last of each that is not given.

        A has the entries of the first matrix, or fewer. Earlier updates of the factor are dropped.
        """
        matrix = None if A is None else self._matrices.convert(sparse(A))
        self._change(None, lambda: self._factor.refactor(matrix, _weights(weights), _number(shift)))


def _weights(weights: Array) -> _native.Array | None:
    if weights is None:
        return None
    array = given(weights, "weights")
    if is_complex(array.dtype):
        raise TypeError("the weights must be real")
    return array.view("float64")


def _number(shift: Array) -> float | None:
    if getattr(shift, "requires_grad", False):
        raise RuntimeError("cholesky_aat has no gradient in its shift, so detach that")
    return None if shift is None else float(shift)


@never_compiled
def cholesky_aat(
    A: Array,
    *,
    weights: Array = None,
    ordering: str | Array = "auto",
    seed: int = 0,
    shift: float = 0.0,
    refine: int = 0,
    regularize: bool = False,
    device: object = None,
) -> NormalCholesky:
    """Factors ``A diag(weights) Aᴴ + shift I`` for a rectangular A, as an interior-point method needs.

    The product's pattern comes from that of A, so no entry is lost by cancelling, and it serves for all weights.
    Each product is formed on the factor's device. The other arguments are those of :func:`cholesky`.

    Args:
        weights: A real number for each column of A. By default they are ones.

    >>> f = spargo.cholesky_aat(np.array([[1.0, 1], [1, -1]]))
    >>> f.refactor(weights=[1, 2])
    >>> f.solve([3, -1]).round(12) + 0
    array([1., 0.])
    """
    return NormalCholesky(
        A,
        weights=weights,
        ordering=ordering,
        seed=seed,
        shift=shift,
        refine=refine,
        regularize=regularize,
        device=device,
    )
