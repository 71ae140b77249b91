"""The steps of a solve."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import Array, Unpicklable, count, device_for, given, is_complex, ordering_view, scalar_type
from ._errors import NotConvergedError, warn_if_nearly_singular
from ._matrices import Matrices, sparse


class Options(TypedDict, total=False):
    method: Literal["auto", "cholesky", "iterative", "cg", "bicgstab", "gmres"]
    preconditioner: Literal["ilu0", "dilu", "jacobi", "none"] | None
    block_size: int | None
    factor_precision: Literal["f64", "f32"]
    rtol: float | None
    atol: float
    max_iterations: int
    restart: int
    autotune: bool
    ordering: str | Array
    seed: int
    refine: int
    device: object


DEFAULTS = Options(
    method="auto",
    preconditioner="ilu0",
    block_size=None,
    factor_precision="f64",
    rtol=None,
    atol=0.0,
    max_iterations=10_000,
    restart=30,
    autotune=False,
    ordering="auto",
    seed=0,
    refine=0,
    device=None,
)


def with_defaults(options: Options) -> Options:
    if unknown := options.keys() - DEFAULTS.keys():
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(DEFAULTS)}")
    if not isinstance(options.get("preconditioner"), str | None):
        raise TypeError("the preconditioner must be a name; to keep its factor, use a Solver")
    return {**DEFAULTS, **options}


def checked(options: Options) -> _native.SolverOptions:
    return _native.SolverOptions(
        options["method"],
        None if options["preconditioner"] == "none" else options["preconditioner"],
        options["factor_precision"],
        options["rtol"],
        options["atol"],
        count(options["max_iterations"], "max_iterations"),
        count(options["restart"], "restart"),
        ordering_view(options["ordering"]),
        count(options["seed"], "seed"),
        count(options["refine"], "refine"),
    )


@dataclass(frozen=True)
class Report:
    """How a solve went."""

    method: str
    """The one that ran last."""
    converged: bool
    stop: str
    """Why it ended: "converged", "max_iterations", "breakdown" or "stagnation"."""
    iterations: float
    """Those of all methods. BiCGSTAB can end on a half, and with Cholesky each is one solve with the factor."""
    relative_residual: float
    """``‖b − Ax‖₂ / ‖b‖₂``, computed anew from x."""
    history: tuple[float, ...] = field(repr=False)
    """``‖b − Ax‖₂`` as the iteration went."""


class Solver(Unpicklable):
    """A sparse matrix with its factor, for many solves. It takes the options of :func:`solve`, from ``method`` on.

    It computes in ``dtype``, by default the matrix's. It may borrow the matrix's values, so call :meth:`refactor` after
    changing them.

    >>> A = spargo.gallery.matrix("reservoir-3-8x8x8")
    >>> solver = spargo.Solver(A, method="bicgstab")
    >>> x = solver.solve(np.ones(1536))
    >>> solver.refactor(1.1 * A)
    >>> x = solver.solve(np.ones(1536), x0=x)
    >>> solver.report.converged
    True
    """

    report: Report | None = None
    """That of the last solve. Of several right-hand sides, it is that of the worst."""

    def __init__(self, A: Array, *, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> None:
        options, matrix = with_defaults(options), sparse(A)
        self.shape, self.dtype = matrix.shape, scalar_type(matrix.values) if dtype is None else np.dtype(dtype).name
        self.device = device_for(options["device"], matrix.home)
        self._matrices = Matrices(matrix, self.dtype, options["block_size"], self.device)
        self._solver = _native.Solver(self._matrices.last[0], checked(options))
        warn_if_nearly_singular(self._solver.refactor(self._matrices.last[0]))
        if options["autotune"]:
            self._solver.autotune()

    def refactor(self, A: Array) -> None:
        """Takes a matrix with the stored entries of the first, and other values."""
        warn_if_nearly_singular(self._solver.refactor(self._matrices.convert(sparse(A))))

    def solve(self, b: Array, x0: Array = None) -> Array:
        """``A⁻¹ b`` for a vector or for each column, from the guess ``x0``. It raises :class:`NotConvergedError`."""
        rhs = given(b, "the right-hand side")
        if is_complex(rhs.dtype) and not is_complex(self.dtype):
            return self.solve(b.real, x0 if x0 is None else x0.real) + 1j * self.solve(
                b.imag, x0 if x0 is None else x0.imag
            )
        guess = None if x0 is None else given(x0, "x0").view(self.dtype, "F")
        result, summaries = self._solver.solve(rhs.view(self.dtype, "F"), guess)
        x = rhs.home.adopt(result)
        if summaries:
            method, failure, stop, iterations, residual, history = max(summaries, key=lambda it: (bool(it[1]), it[3]))
            self.report = Report(method, failure is None, stop, iterations, residual, tuple(history))
            if failure:
                raise NotConvergedError(failure, x, self.report)
        return x

    def __repr__(self) -> str:
        return f"<spargo.Solver of shape {self.shape}, {self.dtype} on {self.device}>"
