"""Reading and writing matrices and vectors."""

import logging
import os
from collections.abc import Sequence

from . import _native
from ._arrays import NUMPY, Array, scalar_type
from ._matrices import Matrices, Sparse, matrix_of


def read(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    columns: str | Sequence[str] | None = None,
    symmetric: bool | None = None,
) -> Array:
    """Reads a file in any of spargo's formats, which its contents show.

    A sparse file gives a SciPy array in CSR, or in BSR if it declares blocks. Any other gives a NumPy array. Single
    precision is kept, and all else becomes double. A file with two reasonable readings raises ValueError, which names
    the argument that settles it. What was skipped, such as a header, goes to the logger "spargo" at the level INFO.

    Args:
        header: Whether a line of a table names its columns.
        columns: The columns of a table to read: names, numbers from 1 or ranges, as in "x,y" or ["2-"]. For a table
            without a header, their names, such as "row,column,value" for a list of entries.
        symmetric: Whether the file holds one triangle of a symmetric or Hermitian matrix, though it does not say so.
    """
    for name, answer in (("header", header), ("symmetric", symmetric)):
        if answer not in (None, True, False):
            raise TypeError(f"{name} must be True, False or None, not {answer!r}")
    listed = columns.split(",") if isinstance(columns, str) else [] if columns is None else list(map(str, columns))
    contents, notes = _native.read(path, header, listed, symmetric)
    for note in notes:
        logging.getLogger("spargo").info("%s: %s", os.fspath(path), note)
    if isinstance(contents, _native.Array):
        return NUMPY.adopt(contents)
    import scipy.sparse

    arrays, shape, size = contents
    values, indices, offsets = map(NUMPY.adopt, arrays)
    if size == 1:
        return scipy.sparse.csr_array((values, indices, offsets), shape=shape)
    return scipy.sparse.bsr_array((values.reshape(-1, size, size), indices, offsets), shape=shape)


def write(path: str | os.PathLike[str], A: Array) -> None:
    """Writes a sparse or dense matrix, a vector or a batch, in the format that the extension names.

    The file is written whole or not at all, and ``read`` gives the same values back.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     spargo.write(pathlib.Path(folder, "a.mtx.gz"), spargo.gallery.matrix("plane-3"))
    ...     spargo.read(pathlib.Path(folder, "a.mtx.gz")).nnz
    33
    """
    matrix = matrix_of(A)
    if isinstance(matrix, Sparse):
        _native.write_sparse(path, Matrices(matrix, scalar_type(matrix.values), None, "cpu").last)
    else:
        _native.write_dense(path, matrix.host_view(scalar_type(matrix)))
