"""Fast, reproducible sparse linear algebra on NVIDIA GPUs and on CPUs.

Inputs are NumPy arrays, SciPy's sparse arrays, PyTorch's or CuPy's, or anything that speaks DLPack. They are never
changed. Results come back in the input's kind and on its device, and ``device=`` moves the work.

>>> import numpy as np, spargo
>>> A = spargo.gallery.matrix("plane-30")
>>> x = spargo.solve(A, A @ np.ones(900))
>>> np.allclose(x, 1)
True
"""

import importlib
from typing import TYPE_CHECKING

from . import _wheels
from ._devices import devices, peak_memory
from ._native import VERSION, get_num_threads, set_num_threads

__version__ = VERSION

__all__ = [
    "CPR",
    "LDL",
    "LU",
    "Analysis",
    "Cholesky",
    "DenseCholesky",
    "DeviceError",
    "FactorizationError",
    "GaussianProcess",
    "Graph",
    "IncompleteLU",
    "LostPivotError",
    "Multigrid",
    "NoSolutionError",
    "NormalCholesky",
    "NotConvergedError",
    "NotPositiveDefiniteError",
    "Posterior",
    "Report",
    "Schur",
    "SingularMatrixError",
    "Solver",
    "SparseCholesky",
    "Vecchia",
    "VecchiaProblem",
    "amg",
    "analyze",
    "cholesky",
    "cholesky_aat",
    "cpr",
    "devices",
    "edge_softmax",
    "gallery",
    "get_num_threads",
    "gsddmm",
    "gspmm",
    "ilu0",
    "ldl",
    "logdet",
    "lstsq",
    "lu",
    "peak_memory",
    "read",
    "schur",
    "set_num_threads",
    "solve",
    "write",
]

if TYPE_CHECKING:
    from . import gallery
    from ._cholesky import cholesky, logdet
    from ._dense_cholesky import DenseCholesky
    from ._errors import (
        DeviceError,
        FactorizationError,
        LostPivotError,
        NoSolutionError,
        NotConvergedError,
        NotPositiveDefiniteError,
        SingularMatrixError,
    )
    from ._factor import Cholesky
    from ._files import read, write
    from ._gaussian_process import GaussianProcess
    from ._graph import Graph, edge_softmax, gsddmm, gspmm
    from ._ilu import IncompleteLU, ilu0
    from ._ldl import LDL, Analysis, analyze, ldl
    from ._lu import LU, lstsq, lu
    from ._multigrid import CPR, Multigrid, amg, cpr
    from ._normal import NormalCholesky, cholesky_aat
    from ._posterior import Posterior
    from ._problem import VecchiaProblem
    from ._schur import Schur, schur
    from ._solve import solve
    from ._solver import Report, Solver
    from ._sparse_cholesky import SparseCholesky
    from ._vecchia import Vecchia
else:

    def __getattr__(name: str) -> object:
        """Imports on first use, so that the command starts without NumPy and SciPy."""
        if name == "gallery":
            return importlib.import_module(".gallery", __name__)
        if name in __all__:
            solvers = "_cholesky", "_solver", "_solve", "_ilu", "_ldl", "_lu", "_multigrid", "_normal", "_schur"
            fields = "_vecchia", "_problem", "_posterior", "_gaussian_process"
            for part in ("_errors", "_files", "_graph", *fields, *solvers):
                if hasattr(module := importlib.import_module(f".{part}", __name__), name):
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_wheels.add_cuda_libraries()
