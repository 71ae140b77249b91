"""Algebraic multigrid and CPR as SciPy's linear operators."""

from ._approximate import Approximate
from ._arrays import Array, device_for
from ._compiler import never_compiled
from ._matrices import matrix_of
from ._solver import Coarsening, Smoother, Solver


class Multigrid(Approximate):
    """One V-cycle. See :func:`amg`.

    :meth:`refactor` keeps the prolongations, and recomputes every coarse matrix and smoother.
    The adjoint, as in ``rmatvec``, is the cycle of a hierarchy for ``Aᴴ``, which is built on first use.
    """

    @property
    def levels(self) -> int:
        """The number of levels."""
        return self._figures()[0]

    @property
    def operator_complexity(self) -> float:
        """The entries of all levels over those of the finest."""
        return self._figures()[1]

    def _figures(self) -> tuple[int, float, int | None]:
        if (figures := self._solver._solver.hierarchy) is None:
            raise ValueError("there is no hierarchy until a refactor succeeds")
        return figures


class CPR(Multigrid):
    """A V-cycle on the pressure, and then block ILU(0). See :func:`cpr`."""

    @property
    def pressure_index(self) -> int | None:
        """The unknown of each block that is the pressure, counting from 0."""
        return self._figures()[2]


@never_compiled
def amg(
    A: Array,
    *,
    near_null_space: Array = None,
    coordinates: Array = None,
    block_size: int | None = None,
    coarsening: Coarsening = "auto",
    smoother: Smoother = "auto",
    sweeps: int | None = None,
    strength: float | None = None,
    device: object = None,
) -> Multigrid:
    """Builds an algebraic multigrid hierarchy, for ``M=`` in SciPy's or CuPy's solvers or for :class:`Solver`.

    Args:
        near_null_space: Up to 16 columns that A maps to nearly zero. By default, each unknown's constant.
        coordinates: A row for each node of an elastic body, whose rigid motions are then the near-null space.
        block_size: The unknowns of a node, up to 8. By default that of a BSR matrix, or else it is found.
        coarsening: "auto" takes "aggregation" for a system or with a near-null space, and otherwise "classical".
        smoother: "auto" takes "chebyshev" under aggregation, and otherwise "l1-jacobi". "dilu" suits convection.
        sweeps: The smoother's steps on each side of a coarse correction: by default 2 for "chebyshev", or 1.
        strength: The fraction of a row's strongest coupling from which one counts as strong, by default 0.12.
        device: Where the hierarchy is: "cpu", "cuda", "cuda:N" or "auto". By default, where A is.

    Raises:
        FactorizationError: If A has a zero on its diagonal or a dense row, or if its coarse levels would fill in.

    >>> from scipy.sparse.linalg import cg
    >>> A = spargo.gallery.matrix("poisson-3d-20")
    >>> x, info = cg(A, np.ones(8000), M=spargo.amg(A), maxiter=15)
    >>> info
    0
    """
    matrix = matrix_of(A)
    return Multigrid(
        Solver(
            matrix,
            method="bicgstab",
            preconditioner="amg",
            null_space=near_null_space,
            coordinates=coordinates,
            block_size=block_size,
            coarsening=coarsening,
            smoother=smoother,
            sweeps=sweeps,
            strength=strength,
            strict=True,
            device=device_for(device, matrix.home),
        )
    )


@never_compiled
def cpr(
    A: Array,
    *,
    block_size: int | None = None,
    pressure_index: int | None = None,
    weights: Array = None,
    smoother: Smoother = "auto",
    sweeps: int | None = None,
    strength: float | None = None,
    device: object = None,
) -> CPR:
    """Sets up the constrained pressure residual preconditioner for a reservoir simulator's Jacobian.

    Args:
        block_size: The unknowns of a cell, from 2 to 8. By default, that of a BSR matrix.
        pressure_index: Which of them is the pressure, counting from 0. By default it is found from A.
        weights: One for each equation, to combine a cell's into its pressure equation. By default, quasi-IMPES.
        smoother, sweeps, strength, device: As for :func:`amg`.

    Raises:
        FactorizationError: If ILU(0) meets a singular pivot, or the pressure has no hierarchy.

    >>> A = spargo.gallery.matrix("waterflood-20x20x4")
    >>> spargo.cpr(A).pressure_index
    0
    """
    matrix = matrix_of(A)
    return CPR(
        Solver(
            matrix,
            method="bicgstab",
            preconditioner="cpr",
            block_size=block_size,
            pressure_index=pressure_index,
            pressure_weights=weights,
            smoother=smoother,
            sweeps=sweeps,
            strength=strength,
            strict=True,
            device=device_for(device, matrix.home),
        )
    )
