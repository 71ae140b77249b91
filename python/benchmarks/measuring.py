"""What the benchmarks of whole solves share: their cases, their clock, and spargo-bench's JSON lines."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import spargo

Matrix = Any

RUNS = 3

# The relative residual that counts as a solution: 1e-8, with room for the rounding of the check itself.
SOLVED = 1.05e-8


def case_name(name: str) -> str:
    return re.sub(r"\.(mtx|npz).*", "", Path(name).name)


def in_double(array: Any) -> Any:
    return array.astype(np.result_type(array.dtype, np.float64))


def matrix_of(name: str) -> Matrix:
    """The matrix in a file, or else the gallery's."""
    return in_double(spargo.read(name)) if Path(name).exists() else spargo.gallery.matrix(name)


def is_symmetric(a: Matrix) -> bool:
    return bool((a != a.T).nnz == 0)


def system_of(name: str) -> tuple[Matrix, Any]:
    """For a file NAME.*, b is in NAME_b.*, or else is A times white noise. For the gallery, it is white noise."""
    a, path = matrix_of(name), Path(name)
    noise = np.random.default_rng(1).standard_normal(a.shape[0])
    if not path.exists():
        return a, noise
    beside = [spargo.read(file) for file in path.parent.glob(f"{case_name(name)}_b.*")]
    return a, in_double(np.ravel(beside[0])) if beside else a @ noise


@dataclass
class Placed:
    """A system on the host, and the arguments that give it to spargo on a device."""

    host_matrix: Matrix
    host_rhs: Any
    matrix: tuple[Any, ...]
    rhs: Any
    wait: Callable[[], object]

    @classmethod
    def on(cls, device: str, a: Matrix, b: Any) -> "Placed":
        a = a if a.format == "bsr" else sp.csr_array(a)
        a.sort_indices()
        arrays = a.data, a.indices, a.indptr
        if device != "cuda":
            return cls(a, b, arrays, b, lambda: None)
        import torch

        moved = tuple(torch.from_numpy(array).cuda() for array in arrays)
        return cls(a, b, moved, torch.from_numpy(b).cuda(), torch.cuda.synchronize)

    def fetch(self, x: Any) -> Any:
        return x if isinstance(x, np.ndarray) else x.cpu().numpy()

    def is_solved_by(self, x: Any) -> bool:
        residual = self.host_rhs - self.host_matrix @ self.fetch(x)
        return bool(np.linalg.norm(residual) <= SOLVED * np.linalg.norm(self.host_rhs))


def least_ms(work: Callable[[], object], wait: Callable[[], object] = lambda: None, runs: int = RUNS) -> float:
    times = []
    for _ in range(runs):
        wait()
        started = time.perf_counter()
        work()
        wait()
        times.append(1e3 * (time.perf_counter() - started))
    return min(times)


def hardware(device: str) -> str:
    if device == "cuda":
        import torch

        return torch.cuda.get_device_name()
    return str(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])


def print_record(device: str, case: str, phase: str, figures: dict[str, Any]) -> None:
    record = {"hardware": hardware(device), "device": device, "threads": spargo.get_num_threads()}
    record |= {"case": case, "phase": phase, **figures}
    rounded = {key: float(f"{it:.4g}") if isinstance(it, float) else it for key, it in record.items()}
    print(json.dumps(rounded), flush=True)
