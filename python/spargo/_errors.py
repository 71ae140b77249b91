"""The exceptions of spargo's own. Bad arguments raise ValueError or TypeError, and a lack of memory MemoryError."""

import warnings
from typing import Any

from numpy.linalg import LinAlgError


class FactorizationError(LinAlgError):
    """A factorization failed in ``row``, counted from 0 in the caller's numbering."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class NotPositiveDefiniteError(FactorizationError):
    """A Cholesky pivot is not positive. In a batch, ``matrix`` is the first that fails, counted in C's order.

    >>> try:
    ...     spargo.cholesky(np.diag([1.0, -1.0]))
    ... except spargo.NotPositiveDefiniteError as error:
    ...     error.row
    1
    """

    def __init__(self, message: str, row: int | None = None, matrix: int | None = None) -> None:
        super().__init__(message, row)
        self.matrix = matrix


class SingularMatrixError(FactorizationError):
    """A pivot is zero to working precision. ``row`` is None if only the residual shows that."""


class NotConvergedError(LinAlgError):
    """A solve ended short of its tolerance. ``x`` is where it ended, and ``report`` says how."""

    def __init__(self, message: str, x: Any = None, report: Any = None) -> None:
        super().__init__(message)
        self.x, self.report = x, report


class DeviceError(RuntimeError):
    """A GPU or one of its libraries is missing, or has reported a fault."""


def warn_if_nearly_singular(row: int | None) -> None:
    if row is not None:
        from scipy.linalg import LinAlgWarning

        message = f"the matrix may be singular to working precision: the pivot in row {row} is lost in rounding"
        warnings.warn(message, LinAlgWarning, stacklevel=3)
