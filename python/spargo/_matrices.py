"""Sparse matrices of any library, as compressed rows."""

from dataclasses import dataclass, replace

from . import _native
from ._arrays import Array, Given, Home, count, given, index_views, is_tensor, scalar_type


@dataclass(frozen=True)
class Sparse:
    """Compressed rows of square blocks, in any order and perhaps repeated."""

    shape: tuple[int, int]
    values: Given
    indices: Given
    offsets: Given
    home: Home

    @staticmethod
    def of(values: Array, indices: Array, offsets: Array, shape: tuple[int, int] | None = None) -> "Sparse":
        arrays = given(values, "the matrix"), given(indices, "indices"), given(offsets, "indptr")
        sides = tuple(arrays[0].array.shape)
        if len(sides) != 1 and (len(sides) != 3 or sides[1] != sides[2]):
            raise ValueError(f"the matrix's values must be a vector or square blocks, but have the shape {sides}")
        if shape is None:
            shape = (max(sum(arrays[2].array.shape) - 1, 0) * (*sides, 1)[1],) * 2
        return Sparse(shape, *arrays, arrays[0].home)

    def detached(self) -> "Sparse":
        return replace(self, values=self.values.detached())

    @property
    def block_size(self) -> int:
        return int((*self.values.array.shape, 1)[1])


def is_triple(A: Array) -> bool:
    return isinstance(A, tuple) and len(A) == 3 and all(hasattr(array, "__dlpack__") for array in A)


def layout_of(A: Array) -> str:
    """SciPy's name for the format, or "dense"."""
    if is_tensor(A):
        return str(A.layout).removeprefix("torch.sparse_").replace("torch.strided", "dense")
    return "csr" if is_triple(A) else getattr(A, "format", "coo") if hasattr(A, "tocsr") else "dense"


def sparse(A: Array, transposed: bool = False) -> Sparse:
    """The matrix, or its transpose, without a copy if it is stored so."""
    if isinstance(A, Sparse):
        return A
    if is_triple(A):
        if transposed:
            raise ValueError("a factor of compressed columns needs a matrix, not its three arrays")
        return Sparse.of(*A)
    layout = layout_of(A)
    dense = given(A, "the matrix") if layout == "dense" else None
    shape = tuple((dense.array if dense else A).shape)
    if len(shape) != 2:
        raise ValueError(f"the matrix must have two axes, but has the shape {shape}")
    if dense:
        import scipy.sparse

        return replace(sparse(scipy.sparse.csr_array(dense.on_host(scalar_type(dense))), transposed), home=dense.home)
    shape = (shape[1], shape[0]) if transposed else (shape[0], shape[1])
    if is_tensor(A):
        from ._torch.arrays import compressed

        return Sparse.of(*compressed(A, transposed), shape)
    if transposed:
        A = A.tocsc()
    elif layout == "bsr" and A.blocksize[0] == A.blocksize[1]:
        A = A.tobsr((_native.supported_block_size(A.blocksize[0]),) * 2)
    else:
        A = A.tocsr()
    return Sparse.of(A.data, A.indices, A.indptr, shape)


def matrix_of(A: Array) -> Sparse | Given:
    """The matrix as it is stored: sparse, or dense with any axes."""
    if isinstance(A, Sparse | Given):
        return A
    return given(A, "the matrix") if layout_of(A) == "dense" else sparse(A)


def values_of(matrix: Sparse | Given) -> Given:
    return matrix.values if isinstance(matrix, Sparse) else matrix


class Matrices:
    """Takes one matrix after another, and checks and uploads their pattern only while it changes."""

    def __init__(self, first: Sparse, dtype: str, block_size: int | None, device: str) -> None:
        self.dtype, self.device = dtype, device
        self.block_size = first.block_size if block_size is None else count(block_size, "block_size")
        self.last = self._convert(first, None)

    def convert(self, A: Sparse) -> _native.Matrix:
        self.last = self._convert(A, self.last)
        return self.last

    def _convert(self, A: Sparse, previous: _native.Matrix | None) -> _native.Matrix:
        indices, offsets = index_views([A.indices, A.offsets])
        values = A.values.view(self.dtype)
        return _native.Matrix(A.shape, values, indices, offsets, A.block_size, self.block_size, self.device, previous)


class Operands:
    """Takes one matrix after another, sparse or dense, and converts it to one type."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self._matrices: Matrices | None = None

    def convert(self, matrix: Sparse | Given) -> _native.Matrix | _native.Array:
        if isinstance(matrix, Given):
            return matrix.view(self.dtype, "A")
        if self._matrices is None:
            self._matrices = Matrices(matrix, self.dtype, None, matrix.values.home.device)
            return self._matrices.last
        return self._matrices.convert(matrix)
