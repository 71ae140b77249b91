"""The steps of a solve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import SINGLES, Array, given, is_complex, ordering_view, scalar_type
from ._compiler import methods_never_compiled
from ._devices import full_name
from ._errors import NotConvergedError
from ._inverse import Inverse, densified, like_spsolve
from ._matrices import Operands, matrix_of, values_of
from ._preconditioners import callback

Coarsening = Literal["auto", "classical", "aggregation"]
Smoother = Literal["auto", "l1-jacobi", "chebyshev", "dilu"]

ARRAYS = ("coordinates", "null_space", "pressure_weights")
"""The options whose values are arrays."""


class Options(TypedDict, total=False):
    """The types of the library's options, for editors and type checkers."""

    method: Literal["auto", "direct", "cholesky", "ldl", "lu", "iterative", "cg", "bicgstab", "gmres", "fgmres"]
    rtol: float | None
    atol: float
    transpose: bool
    device: object
    solves: int
    block_size: int | None
    preconditioner: Any
    pressure_index: int | None
    overlap: int
    coarsening: Coarsening
    smoother: Smoother
    sweeps: int | None
    strength: float | None
    factor_precision: Literal["f64", "f32"]
    strict: bool
    max_iterations: int
    restart: int
    autotune: bool
    ordering: str | Array
    seed: int
    refine: int
    regularize: bool
    coordinates: Array
    null_space: Array
    pressure_weights: Array


@dataclass(frozen=True)
class Report:
    """How a solve went. Of several right-hand sides, it has the largest residuals and the hardest one's course."""

    method: str
    """The one that ran last."""
    converged: bool
    """Whether x may be used: it met the tolerance, or it has an ``error_estimate``."""
    stop: str
    """Why it ended: converged, stagnation, max_iterations, breakdown, indefinite_preconditioner or singular."""
    iterations: float
    """Those of all methods. BiCGSTAB can end on a half, and with a complete factor each is one solve with it."""
    relative_residual: float
    """``‖b − Ax‖₂ / ‖b‖₂``, computed anew from x."""
    history: tuple[float, ...] = field(repr=False)
    """``‖b − Ax‖₂`` as the Krylov methods went."""
    met_tolerance: bool
    """Whether the residual met the tolerance, both as it is and with the rows scaled."""
    error_estimate: float | None
    """An estimate of ``‖x − x_true‖₂ / ‖x‖₂``, if rounding alone kept x from the tolerance."""
    scaled_residual: float
    """The relative residual with each equation divided by its largest coefficient."""
    backward_error: float
    """The largest ``|b − Ax|ᵢ / (|A||x| + |b|)ᵢ``."""
    preconditioner: str | None
    """The one that ran last. A direct solve has none."""
    perturbed_pivots: int
    """The pivots of a complete factor that were lifted, because the matrix is singular."""
    reason: str
    """Why this method ran."""
    notes: tuple[str, ...]
    """What failed on the way and was got round, and why a GPU was not used."""
    inertia: tuple[int, int, int] | None = None
    """The positive, negative and zero eigenvalues of a real symmetric or Hermitian matrix that has an LDLᵀ factor."""
    levels: int | None = None
    """The levels of the hierarchy, if "amg" or "cpr" ran last."""
    operator_complexity: float | None = None
    """The entries of all those levels over the entries of the finest."""
    pressure_index: int | None = None
    """The unknown of each block that "cpr" took for the pressure, counting from 0."""


NativeSolve = Callable[[_native.Array], tuple[_native.Array, dict[str, Any], Exception | None]]


class Judged(Inverse):
    """An inverse whose solves go through the library's driver."""

    report: Report | None = None
    """That of the last solve."""

    def _judged(self, native_solve: NativeSolve, b: Array) -> Array:
        """Keeps the report, and raises a failure with its best iterate."""
        outcomes = []

        def solve(rhs: _native.Array) -> _native.Array:
            x, fields, failure = native_solve(rhs)
            outcomes.append((Report(**fields), failure))
            return x

        x = self._through(solve, b, may_wait=True)
        report, failure = outcomes.pop()
        self.report = report
        if isinstance(failure, NotConvergedError):
            raise type(failure)(str(failure), x, report, failure.row)
        if failure:
            raise failure
        return x


@methods_never_compiled
class Solver(Judged):
    """A matrix with its factor, for many solves. It takes the options of :func:`solve`, from ``method`` on.

    It computes in ``dtype``, by default the matrix's. As a ``LinearOperator`` it is ``A⁻¹``.

    It keeps a copy of the matrix's values. ``borrow=True`` saves that memory: the values must then stay as and where
    they are until the next :meth:`refactor`.

    With ``comm``, a communicator of mpi4py, A is this rank's consecutive rows of a larger matrix, with all its columns.
    Each rank then gives and gets its own entries of every vector, and all ranks must make each call.

    >>> A = spargo.gallery.matrix("reservoir-3-8x8x8")
    >>> solver = spargo.Solver(A, method="bicgstab")
    >>> x = solver.solve(np.ones(1536))
    >>> solver.refactor(1.1 * A)
    >>> x = solver.solve(np.ones(1536), x0=x)
    >>> solver.report.converged
    True
    """

    def __new__(cls, *_arguments: Any, comm: Any = None, **_keywords: Any) -> Self:
        from ._distributed import DistributedSolver

        made: Self = super().__new__(DistributedSolver if comm is not None and cls is Solver else cls)
        return made

    def __init__(
        self,
        A: Array,
        *,
        comm: Any = None,
        dtype: DTypeLike | None = None,
        borrow: bool = False,
        **options: Unpack[Options],
    ) -> None:
        if comm is not None:
            raise TypeError(f"{type(self).__name__} takes no comm; only Solver itself does")
        matrix = matrix_of(A)
        values = values_of(matrix)
        self._type = scalar_type(values) if dtype is None else np.dtype(dtype).name
        self._operands = Operands(self._type)

        keywords = native_keywords(options)
        if "device" in keywords:
            keywords["device"] = full_name(keywords["device"], matrix.home.namespace)
        function = None
        if not isinstance(m := keywords.get("preconditioner", "auto"), str):
            del keywords["preconditioner"]
            function = callback(m, matrix.shape, self._type, matrix.home, bool(options.get("transpose")))

        self._solver = _native.Solver(
            self._operands.convert(matrix), keywords, values.dtype in SINGLES, bool(borrow), function
        )
        super().__init__(matrix.shape, self._type)

    @property
    def device(self) -> str:
        """Where the work runs."""
        return self._solver.device

    def refactor(self, A: Array) -> None:
        """Takes a matrix with other values. A sparse one has the stored entries of the first, or fewer."""
        self._solver.refactor(self._operands.convert(matrix_of(A)))

    def solve(self, b: Array, x0: Array = None) -> Array:
        """``A⁻¹ b`` for a vector or for each column, from the guess ``x0``. It raises :class:`NotConvergedError`."""
        return like_spsolve(partial(self._solve, kind="solution", x0=x0), b)

    def _product(self, b: Array, adjoint: bool) -> Array:
        return self._solve(b, "adjoint" if adjoint else "solution")

    def _solve(self, b: Array, kind: str, x0: Array = None) -> Array:
        """The ``kind`` is "solution" or "adjoint", or for a derivative "tangent" or "gradient"."""
        guess = self._guess(b, x0)
        return self._judged(lambda rhs: self._solver.solve(rhs, guess, kind), b)

    def _guess(self, b: Array, x0: Array) -> _native.Array | None:
        if x0 is None:
            return None
        in_parts = is_complex(given(b, "the right-hand side").dtype) and not is_complex(self._type)
        return self._view(given(densified(x0), "x0"), in_parts, may_wait=False)

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        return self._solver.solve(r, None, "adjoint" if adjoint else "solution")[0]


def native_keywords(options: Options) -> dict[str, Any]:
    """The options as the compiled half takes them, but for the device and a preconditioner that has no name."""
    optional = ("rtol", "block_size", "device", "pressure_index", "sweeps", "strength", *ARRAYS)
    keywords = {name: value for name, value in options.items() if value is not None or name not in optional}
    if "ordering" in keywords:
        keywords["ordering"] = ordering_view(keywords["ordering"])
    if isinstance(keywords.get("null_space"), str) and keywords["null_space"] == "constant":
        del keywords["null_space"]  # Multigrid represents the constants unless it is given other vectors.
    if "null_space" in keywords and "coordinates" in keywords:
        raise ValueError("give either the coordinates or the near-null space, which follows from them")
    if keywords.get("preconditioner", "auto") is None:
        keywords["preconditioner"] = "none"
    return keywords | {name: _array_option(name, keywords[name]) for name in ARRAYS if name in keywords}


def _array_option(name: str, value: Array) -> _native.Array:
    """The value as real numbers on the host. A single vector of a null space becomes a column."""
    if isinstance(value, str):
        raise TypeError(f"{name} must be an array{' or the word constant' * (name == 'null_space')}, not {value!r}")
    array = given(value, name).on_host("float64")
    if name == "pressure_weights":
        array = array.ravel()
    elif array.ndim == 1:
        array = array[:, None]
    return given(array, name).view("float64")


def single_use(A: Array, b: Array, options: Mapping[str, Any]) -> Solver:
    """A solver for these right-hand sides, in the type that they and A promote to. It borrows A."""
    matrix, rhs = matrix_of(A), given(b, "the right-hand side")
    dtype = scalar_type(values_of(matrix), rhs)
    columns = rhs.shape[-1] if len(rhs.shape) == len(matrix.shape) else 1
    return Solver(matrix, dtype=dtype, borrow=True, **{"solves": columns, **options})
