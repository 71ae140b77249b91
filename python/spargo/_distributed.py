"""A solver whose rows are spread over the ranks of an MPI communicator."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import SINGLES, Array, Home, given, index_views, is_complex, scalar_type
from ._compiler import methods_never_compiled
from ._inverse import like_spsolve
from ._matrices import Sparse, is_triple, sparse
from ._ranks import Communicator
from ._solver import Judged, Options, Solver, native_keywords


@dataclass(frozen=True)
class Indices:
    """A copy of a matrix's indices, since the caller may change those in place."""

    form: tuple[tuple[int, int], int, Home, Home]
    arrays: tuple[Array, Array]

    @staticmethod
    def of(rows: Sparse) -> "Indices":
        offsets, columns = rows.offsets, rows.indices
        return Indices(_form(rows), (offsets.home.copy(offsets.array), columns.home.copy(columns.array)))

    def are_those_of(self, rows: Sparse) -> bool:
        pairs = zip((rows.offsets, rows.indices), self.arrays, strict=True)
        return self.form == _form(rows) and all(new.home.are_equal(known, new.array) for new, known in pairs)


def _form(rows: Sparse) -> tuple[tuple[int, int], int, Home, Home]:
    return rows.shape, rows.block_size, rows.offsets.home, rows.indices.home


@methods_never_compiled
class DistributedSolver(Solver):
    """What ``Solver(rows, comm=comm)`` makes. Its ``shape`` is that of this rank's part of a vector, squared."""

    def __init__(
        self, A: Array, *, comm: Any, dtype: DTypeLike | None = None, borrow: bool = False, **options: Unpack[Options]
    ) -> None:
        self._communicator = Communicator(comm)
        self._indices: Indices | None = None
        ranks = self._communicator.ranks()
        with self._communicator.agreement() as agree:
            rows = sparse(A)
            self._type = scalar_type(rows.values) if dtype is None else np.dtype(dtype).name
            keywords = native_keywords(options)
            if not isinstance(keywords.get("preconditioner", "auto"), str):
                raise TypeError("with comm, the preconditioner must be a name or None")
            if "device" in keywords:
                keywords["device"] = ranks.device_name(str(keywords["device"]))
            self._spread = _native.DistributedSolver(ranks, self._type, keywords, rows.values.dtype in SINGLES)
            agree()
        self._communicator.expect_same("the dtype", self._type)
        self._factor(rows, has_width=not is_triple(A))
        Judged.__init__(self, (rows.shape[0],) * 2, self._type)

    @property
    def device(self) -> str:
        """Where this rank works."""
        return self._spread.device

    def refactor(self, A: Array) -> None:
        """Takes this rank's rows with other values. They have the stored entries of the first, or fewer."""
        self._factor(A, has_width=not is_triple(A))

    def _factor(self, A: Array, has_width: bool) -> None:
        """If the indices are the last matrix's on all ranks, only the values go to the library."""
        with self._communicator.agreement() as agree:
            rows, known = sparse(A), self._indices
            values, (columns, offsets) = rows.values.view(self._type), index_views([rows.indices, rows.offsets])
            indices = known if known is not None and known.are_those_of(rows) else Indices.of(rows)
            agree()
        heights, widths, are_known = zip(
            *self._communicator.comm.allgather((rows.shape[0], rows.shape[1] if has_width else None, indices is known)),
            strict=True,
        )
        for rank, width in enumerate(widths):
            if width not in (None, sum(heights)):
                raise ValueError(
                    f"the matrix has {width} columns on rank {rank}, but the ranks have {sum(heights)} rows in all"
                )
        self._indices = None
        if all(are_known):
            self._spread.refactor(values)
        else:
            self._spread.factor(values, columns, offsets, rows.block_size)
        self._indices = indices

    def solve(self, b: Array, x0: Array = None) -> Array:
        """This rank's entries of ``A⁻¹ b``, from its entries of b and of the guess ``x0``."""
        with self._communicator.agreement() as agree:

            def solve_dense(dense: Array) -> Array:
                guess = self._guess(dense, x0)
                kind = "complex" if is_complex(self._type) or is_complex(given(dense, "b").dtype) else "real"

                def native_solve(rhs: _native.Array) -> tuple[_native.Array, dict[str, Any], Exception | None]:
                    agree()
                    self._communicator.expect_same("the right-hand side", kind)
                    return self._spread.solve(rhs, guess)

                return self._judged(native_solve, dense)

            return like_spsolve(solve_dense, b)

    def _product(self, b: Array, adjoint: bool) -> Array:
        if adjoint:
            raise NotImplementedError("a distributed solver has no adjoint; make another with transpose=True")
        return self.solve(b)

    def _precondition(self, r: _native.Array, adjoint: bool) -> _native.Array:
        raise TypeError("a distributed solver cannot be the preconditioner of another solver")
