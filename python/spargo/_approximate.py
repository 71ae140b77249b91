"""A solver's preconditioner on its own, as one of SciPy's linear operators."""

from . import _native
from ._arrays import Array
from ._compiler import methods_never_compiled
from ._inverse import Inverse, like_spsolve
from ._solver import Solver


@methods_never_compiled
class Approximate(Inverse):
    """``M⁻¹`` for a matrix M that is near A."""

    def __init__(self, solver: Solver) -> None:
        super().__init__(solver.shape, solver.dtype.name)
        self._solver = solver

    @property
    def device(self) -> str:
        """Where M is."""
        return self._solver.device

    def solve(self, r: Array) -> Array:
        """``M⁻¹ r`` for a vector or for each column, in r's kind and on its device. It does not wait for a GPU."""
        return like_spsolve(self.matmat, r)

    def refactor(self, A: Array) -> None:
        """Takes a matrix with the stored entries of the first, or fewer. The work on the pattern is kept."""
        self._solver.refactor(A)

    def _product(self, b: Array, adjoint: bool) -> Array:
        return self._through(lambda r: self._precondition(r, adjoint), b, may_wait=False)

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        return self._solver._solver.precondition(r, adjoint)
