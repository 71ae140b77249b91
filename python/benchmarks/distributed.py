"""Times distributed solves to 1e-8, and prints spargo-bench's JSON lines: distributed.py cpu|cuda N,N... CASE...

Each N is a number of ranks. A rank has one thread and an equal share of consecutive rows, and reads no others.
A reservoir's Jacobian gets CPR, and any other case multigrid. Where petsc4py is installed, two ranks on the CPU have
the peer of multigrid.py. `threads` in a record is the number of ranks.
"""

import contextlib
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse as sp
from measuring import SOLVED, case_name, is_symmetric, least_ms, print_record, system_of
from multigrid import best_peer

import spargo
from spargo import _ranks


def launch(device: str, counts: list[int], name: str) -> None:
    a, b = system_of(name)
    a = a if a.format == "bsr" else sp.csr_array(a)
    is_reservoir = case_name(name).startswith(("opm", "waterflood"))
    options = {"method": "cg" if is_symmetric(a) else "bicgstab", "preconditioner": "cpr" if is_reservoir else "amg"}
    side = a.blocksize[0] if a.format == "bsr" else 1
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            for rank in range(count):
                first, end = (len(b) // side * k // count for k in (rank, rank + 1))
                own = slice(a.indptr[first], a.indptr[end])
                rows = a.data[own], a.indices[own], a.indptr[first : end + 1] - a.indptr[first]
                np.savez(f"{folder}/{rank}.npz", *rows, b[first * side : end * side])
            command = ["mpirun", "-n", str(count), sys.executable, __file__, folder, device, json.dumps(options)]
            figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
            x = np.concatenate([np.load(f"{folder}/x{rank}.npy") for rank in range(count)])
        assert np.linalg.norm(b - a @ x) <= SOLVED * np.linalg.norm(b)

        spargo.set_num_threads(count)
        has_peer = (device, count) == ("cpu", 2) and not is_reservoir and importlib.util.find_spec("petsc4py")
        peer = best_peer(name, device) if has_peer else {}
        for phase, ms in figures.pop("times").items():
            print_record(device, case_name(name), phase, {"ms": ms, **figures, **(peer if phase == "whole" else {})})


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def traffic_of_an_iteration(rows: Any, b: Any, comm: Any, options: dict[str, Any]) -> Counter[str]:
    """What this rank sends in a solve of three iterations beyond one of two."""
    counts: Counter[str] = Counter()

    class Counting(_ranks.Communicator):
        def start(self, sends: _ranks.Messages, receives: _ranks.Messages) -> list[Any]:
            counts.update(exchanges=1, messages=len(sends), bytes=sum(len(buffer) for _, buffer in sends))
            return super().start(sends, receives)

        def all_gather(self, own: memoryview, lengths: list[int], gathered: memoryview) -> None:
            counts.update(gathers=1)
            super().all_gather(own, lengths, gathered)

    def of_solve(iterations: int) -> Counter[str]:
        with mock.patch("spargo._distributed.Communicator", Counting):
            solver = spargo.Solver(rows, comm=comm, max_iterations=iterations, **options)
        counts.clear()
        with contextlib.suppress(spargo.NotConvergedError):
            solver.solve(b)
        return counts.copy()

    return of_solve(3) - of_solve(2)


def run_rank(folder: str, device: str, options: dict[str, Any]) -> None:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    spargo.set_num_threads(1)
    *arrays, b = np.load(f"{folder}/{comm.rank}.npz").values()
    rows, options = tuple(arrays), options | {"strict": True, "device": device}

    before = peak_megabytes()
    solver = spargo.Solver(rows, comm=comm, **options)
    np.save(f"{folder}/x{comm.rank}.npy", solver.solve(b))
    megabytes = spargo.peak_memory(solver.device) / 1e6 if device == "cuda" else peak_megabytes() - before
    assert solver.report is not None
    figures = {"iterations": solver.report.iterations, "operator_complexity": solver.report.operator_complexity}

    times = {
        "whole": least_ms(lambda: spargo.Solver(rows, comm=comm, **options).solve(b), comm.Barrier),
        "solve": least_ms(lambda: solver.solve(b), comm.Barrier),
        "refactor": least_ms(lambda: solver.refactor(rows), comm.Barrier),
    }
    traffic = traffic_of_an_iteration(rows, b, comm, options)
    own = {"megabytes": megabytes, "kilobytes": traffic["bytes"] / 1e3}
    own |= {name: traffic[name] for name in ("exchanges", "messages", "gathers")}
    figures |= {name: comm.allreduce(figure, MPI.MAX) for name, figure in own.items()}
    if comm.rank == 0:
        print(json.dumps({"times": times, **figures}))


if __name__ == "__main__":
    if sys.argv[1] in ("cpu", "cuda"):
        for argument in sys.argv[3:]:
            launch(sys.argv[1], [int(count) for count in sys.argv[2].split(",")], argument)
    else:
        run_rank(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
