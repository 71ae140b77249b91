"""The exceptions of spargo's own. Bad arguments raise ValueError or TypeError, and a lack of memory MemoryError."""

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


class SingularMatrixError(FactorizationError, RuntimeError):
    """A pivot is zero to working precision. ``row`` is None if only the residual shows that.

    It is a ``RuntimeError`` too, which is what SciPy's ``splu`` raises.
    """


class LostPivotError(NotPositiveDefiniteError, SingularMatrixError):
    """Every Cholesky pivot is positive, but the one in ``row`` is lost in rounding: the matrix is singular."""


class NotConvergedError(LinAlgError):
    """A solve found no answer that it can vouch for. ``x`` is its best iterate, and ``report`` says how it went.

    ``row`` is that of a pivot that a factorization lost, if any did.
    """

    def __init__(self, message: str, x: Any = None, report: Any = None, row: int | None = None) -> None:
        super().__init__(message)
        self.x, self.report, self.row = x, report, row


class NoSolutionError(NotConvergedError, SingularMatrixError):
    """The matrix is singular to working precision, and no x meets the tolerance."""


class DeviceError(RuntimeError):
    """A GPU or one of its libraries is missing, or has reported a fault."""
