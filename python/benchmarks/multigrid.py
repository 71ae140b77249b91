"""Times multigrid's setup and solve to 1e-8, and prints spargo-bench's JSON lines: multigrid.py cpu|cuda CASE...

A case is a name of the gallery, or a file. On the CPU the peer is the best setting of petsc_multigrid.py, with a rank
for each of spargo's threads. On a GPU it is the best of four settings of hypre 3.1 that were recorded on an H100.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import SOLVED, Placed, case_name, is_symmetric, least_ms, print_record, system_of

import spargo

HERE = Path(__file__).parent


def best_peer(name: str, device: str) -> dict[str, Any]:
    """The figures of the quickest setting that solved the system, if any did."""
    if device == "cuda":
        peer, lines = "hypre", (HERE / "hypre-h100.jsonl").read_text()
    else:
        launcher = ["mpirun", "-x", "OMP_NUM_THREADS=1", "-n", str(spargo.get_num_threads())]
        command = [*launcher, sys.executable, str(HERE / "petsc_multigrid.py"), name]
        peer, lines = "PETSc", subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = [row for row in map(json.loads, lines.splitlines()) if row["case"] == case_name(name)]
    times = [(row["setup_ms"] + row["solve_ms"], row["iterations"]) for row in rows if row["residual"] <= SOLVED]
    return {"peer": peer, "peer_ms": min(times)[0], "peer_iterations": min(times)[1]} if times else {}


def compare(name: str, device: str) -> None:
    system, case = Placed.on(device, *system_of(name)), case_name(name)
    a, b, wait = system.matrix, system.rhs, system.wait
    options: dict[str, Any] = {"method": "cg" if is_symmetric(system.host_matrix) else "bicgstab"}
    options |= {"preconditioner": "amg", "strict": True}

    figures: dict[str, Any] = {}
    if device == "cuda":
        spargo.peak_memory(device, reset=True)
    assert system.is_solved_by(spargo.solve(a, b, **options))
    if device == "cuda":
        figures["memory_ratio"] = spargo.peak_memory(device) / sum(array.nbytes for array in a)
    assert system.is_solved_by(spargo.solve(a, b))

    times = {
        "whole": least_ms(lambda: spargo.solve(a, b, **options), wait),
        "auto": least_ms(lambda: spargo.solve(a, b), wait),
        "setup": least_ms(lambda: spargo.Solver(a, borrow=True, **options), wait),
    }
    solver = spargo.Solver(a, borrow=True, **options)
    times["solve"] = least_ms(lambda: solver.solve(b), wait)
    assert solver.report is not None
    figures |= {"iterations": solver.report.iterations, "operator_complexity": solver.report.operator_complexity}
    times["refactor"] = least_ms(lambda: solver.refactor(a), wait)

    peer = best_peer(name, device)
    for phase, ms in times.items():
        print_record(device, case, phase, {"ms": ms, **figures, **(peer if phase in ("whole", "auto") else {})})


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        compare(argument, sys.argv[1])
