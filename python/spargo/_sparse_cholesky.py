"""The Cholesky factor of a sparse matrix."""

from . import _native
from ._arrays import Array, count, device_for, given, is_followed, is_tensor, ordering_view, scalar_type
from ._compiler import methods_never_compiled
from ._factor import Cholesky
from ._matrices import Matrices, Sparse, layout_of, sparse
from ._selected import OnPattern, real_diagonal


@methods_never_compiled
class SparseCholesky(Cholesky):
    """A supernodal factor. See :func:`cholesky`."""

    _factor: _native.SparseFactor
    _learned_shift: Array = None
    """The last shift, if it is a tensor that requires a gradient."""

    def __init__(
        self,
        A: Array,
        *,
        ordering: str | Array = "auto",
        seed: int = 0,
        shift: float = 0.0,
        refine: int = 0,
        regularize: bool = False,
        device: object = None,
    ) -> None:
        by_columns = layout_of(A) == "csc"
        matrix = sparse(A, by_columns)
        self._allocate(matrix.detached(), False, by_columns, ordering, seed, refine, regularize, device)
        self._factor_values(matrix, is_tensor(A), self._matrices.last, shift)

    def _allocate(
        self,
        matrix: Sparse,
        is_normal: bool,
        by_columns: bool,
        ordering: str | Array,
        seed: int,
        refine: int,
        regularize: bool,
        device: object,
    ) -> None:
        super().__init__((matrix.shape[0],) * 2 if is_normal else matrix.shape, scalar_type(matrix.values))
        self._home, self._device, self._by_columns = matrix.home, device_for(device, matrix.home), by_columns
        self._matrices = Matrices(matrix, self._type, 1 if is_normal else None, matrix.values.home.device)
        first, order = self._matrices.last, ordering_view(ordering)
        seed, refine = count(seed, "seed"), count(refine, "refine")
        self._factor = _native.SparseFactor(
            first, is_normal, by_columns, order, seed, refine, bool(regularize), self.device
        )
        self._on_pattern = OnPattern(self._factor, self._home, "csc" if by_columns else "csr")

    def refactor(self, A: Array, *, shift: float | None = None) -> None:
        """Factors ``A + shift I``, by default with the last shift. A has the entries of the first matrix, or fewer."""
        matrix = sparse(A, self._by_columns)
        self._factor_values(matrix, is_tensor(A), self._matrices.convert(matrix.detached()), shift)

    def _factor_values(self, matrix: Sparse, is_sparse_tensor: bool, converted: _native.Matrix, shift: Array) -> None:
        origin, shift = None, self._learned_shift if shift is None else shift
        self._learned_shift = shift if getattr(shift, "requires_grad", False) else None
        if is_followed(matrix.values.array) or is_followed(shift):
            from ._torch.origin import SparseOrigin

            origin = SparseOrigin(
                matrix, converted, is_sparse_tensor, self._by_columns, shift if is_followed(shift) else None, self._type
            )
        number = given(shift, "the shift").detached().array if is_tensor(shift) else shift
        self._change(origin, lambda: self._factor.refactor(converted, None, number))

    def update(self, C: Array) -> None:
        """Makes this the factor of ``A + C Cᴴ``, for a vector C or a few columns, which may be sparse.

        On the CPU only the columns of L that depend on C change. On a GPU the sum is factored. If ``C Cᴴ`` has entries
        that L lacks, the sum is analyzed anew, which changes the permutation. After any error, the factor is as it was.
        """
        self._modify(C, is_downdate=False)

    def downdate(self, C: Array) -> None:
        """The same for ``A − C Cᴴ``. If that is not positive definite, this is :class:`NotPositiveDefiniteError`."""
        self._modify(C, is_downdate=True)

    def _modify(self, C: Array, is_downdate: bool) -> None:
        columns = given(C, "C").array if layout_of(C) == "dense" else C
        if (axes := getattr(columns, "ndim", None)) not in (1, 2):
            raise ValueError(f"C must be a vector or a matrix, not {type(C).__name__} with {axes} axes")
        transposed = sparse(columns.reshape((-1, 1)) if axes == 1 else columns, transposed=True)
        transposed.values.name = "C"
        self._factor.modify(Matrices(transposed, self._type, 1, "cpu").last, is_downdate)
        self._revision += 1
        self._on_pattern.forget()

    def _logdet(self) -> float:
        return self._factor.logdet()

    def inverse_diagonal(self) -> Array:
        diagonal = self._home.adopt(self._factor.inverse_diagonal(self._home.place()))
        return self._without_derivative(real_diagonal(diagonal, self._type), "inverse_diagonal")

    def selected_inverse(self) -> Array:
        values, _ = self._factor.selected(None, self._home.sparse_place())
        return self._without_derivative(self._on_pattern.matrix(values, self.shape[0]), "selected_inverse")

    @property
    def L(self) -> Array:
        lower = self._home.adopt_sparse(self._factor.lower(self._home.sparse_place()), self.shape[0], "csr")
        return self._without_derivative(lower, "L")

    @property
    def nnz(self) -> int:
        """The entries of L."""
        return self._factor.nnz()
