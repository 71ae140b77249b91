"""What the factors that pivot, LDLᵀ and LU, have in common."""

from . import _native
from ._arrays import HOST, NUMPY
from ._compiler import methods_never_compiled
from ._solver import Judged


@methods_never_compiled
class Pivoted(Judged):
    """A factor that owns its plan, and replaces that when pivots fail."""

    _factor: _native.LdlFactor | _native.LuFactor

    def slogdet(self) -> tuple[complex, float]:
        """``det A / |det A|`` and ``ln |det A|``, as NumPy has them: 0 and −∞ for a singular matrix's LDLᵀ."""
        sign, logarithm = self._factor.slogdet(HOST)
        return NUMPY.adopt(sign).item(), logarithm

    @property
    def perturbed_pivots(self) -> int:
        """The pivots that were replaced, since they stand for zero eigenvalues. LU refuses such a matrix, so has 0."""
        return self._factor.counts()[0]

    @property
    def nnz(self) -> int:
        """The entries that the plan has room for: those of L, and for LU also those of U off its diagonal."""
        return self._factor.counts()[1]

    @property
    def plans(self) -> int:
        """How many plans have been made. It stays as it is while ``refactor`` keeps one."""
        return self._factor.counts()[2]
