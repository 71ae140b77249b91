"""Times what else a factor gives, and prints spargo-bench's JSON lines: factors.py cpu|cuda TASK[:CASE]...

Each task's peer is what it is measured against, which is spargo's own factorization unless that is said otherwise.

    inverse:CASE   a selected inverse by Cholesky; ldl-inverse:CASE, the same by LDLᵀ
    schur:K        a Schur complement on a face of cube-K; ldl-schur:K and lu-schur:K, the same by those methods
    update:K       an update and a downdate of plane-K by one edge; beside CHOLMOD too, if scikit-sparse 0.5 is there
    likelihood:K   a value and a gradient for a Markov field of K² sites, from examples/markov_likelihood.py
"""

import contextlib
import resource
import runpy
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from measuring import Placed, case_name, least_ms, matrix_of, print_record

import spargo

FACTORIZATIONS: dict[str, Callable[..., Any]] = {"cholesky": spargo.cholesky, "ldl": spargo.ldl, "lu": spargo.lu}

# The edges whose updates are timed.
EDGES = 20


def beside(ms: float, peer: str, peer_ms: float, **figures: float) -> dict[str, Any]:
    return {"ms": ms, "peer": peer, "peer_ms": peer_ms, **figures}


def peak_from_now(device: str) -> Callable[[], int]:
    """Gives the function for the most bytes that are added. On the CPU, it holds only for a process's first task."""
    if device == "cuda":
        spargo.peak_memory(device, reset=True)
        return partial(spargo.peak_memory, device)
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - resident


def inverse(method: str, device: str, name: str) -> None:
    """The error is that of three variances, beside solves."""
    a = sp.csr_array(matrix_of(name))
    n = a.shape[0]
    sites = [0, n // 3, n // 2]
    system = Placed.on(device, sp.tril(a), sp.eye_array(n, format="csc")[:, sites].toarray())
    peak_bytes = peak_from_now(device)
    factor = FACTORIZATIONS[method](system.matrix)
    refactor = least_ms(lambda: factor.refactor(system.matrix), system.wait, 2)
    own_bytes = peak_bytes()
    first = least_ms(factor.selected_inverse, system.wait, 1)
    ms = least_ms(factor.selected_inverse, system.wait, 3 if device == "cuda" else 1)
    figures = {"memory_ratio": peak_bytes() / own_bytes - 1}
    expected = system.fetch(factor.solve(system.rhs))[sites, range(3)]
    figures["error"] = abs(system.fetch(factor.inverse_diagonal())[sites] / expected - 1).max()
    case = case_name(name) if method == "cholesky" else f"{case_name(name)}, {method}"
    print_record(device, case, "inverse", beside(ms, "factorization", refactor, **figures))
    print_record(device, case, "first-call", beside(first, "factorization", refactor))


def schur(method: str, device: str, side: str) -> None:
    """`whole` has the analysis, and `numeric` does not. The error is that of the face's part of a solution."""
    a, keep = spargo.gallery.matrix(f"cube-{side}"), np.arange(int(side) ** 2)
    x = np.random.default_rng(1).standard_normal(a.shape[0])
    system = Placed.on(device, a, a @ x)
    matrix, wait, new = system.matrix, system.wait, FACTORIZATIONS[method]
    complement, factor = spargo.Schur(matrix, keep, method=method), new(matrix)  # type: ignore[arg-type]
    solved = np.linalg.solve(system.fetch(complement.matrix), system.fetch(complement.condense(system.rhs)))
    phases = {
        "whole": (lambda: spargo.schur(matrix, keep, method=method), lambda: new(matrix)),  # type: ignore[arg-type]
        "numeric": (lambda: complement.refactor(matrix), lambda: factor.refactor(matrix)),
    }
    for phase, (own, plain) in phases.items():
        figures = beside(least_ms(own, wait), "factorization", least_ms(plain, wait), error=abs(solved - x[keep]).max())
        print_record(device, f"cube-{side}, {method}", phase, figures)


def median_ms(change: Callable[[Any], object], columns: list[Any]) -> float:
    times = []
    for column in columns:
        started = time.perf_counter()
        change(column)
        times.append(1e3 * (time.perf_counter() - started))
    return float(np.median(times))


def update(device: str, side: str) -> None:
    """Each column doubles the weight of a random edge. The error is that of a solution after the updates."""
    a, random = sp.csr_array(spargo.gallery.matrix(f"plane-{side}")), np.random.default_rng(1)
    n, edges = a.shape[0], sp.tril(a, -1, format="coo")
    ends = np.array(edges.coords).T[random.choice(edges.nnz, EDGES)]
    columns = [sp.csc_array(([1.0, -1.0], (pair, [0, 0])), shape=(n, 1)) for pair in ends]
    x = random.standard_normal(n)
    system = Placed.on(device, sp.tril(a), a @ x + sum(c @ (c.T @ x) for c in columns))
    factor = spargo.cholesky(system.matrix)
    refactor = least_ms(lambda: factor.refactor(system.matrix), system.wait)
    times = {"update": median_ms(factor.update, columns)}
    error = abs(system.fetch(factor.solve(system.rhs)) - x).max()
    times["downdate"] = median_ms(factor.downdate, columns)
    for phase, ms in times.items():
        print_record(device, f"plane-{side}", phase, beside(ms, "factorization", refactor, error=error))

    with contextlib.suppress(ImportError):
        from sksparse.cholmod import cho_factor

        peer = cho_factor(sp.csc_array(a))
        for phase, ms in times.items():
            figures = beside(ms, "CHOLMOD", median_ms(getattr(peer, phase), columns))
            print_record(device, f"plane-{side}", f"{phase}-CHOLMOD", figures)


def likelihood(device: str, side: str) -> None:
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/markov_likelihood.py"))
    theta, seconds = example["fit"](example["Field"](int(side), device))
    error = abs(np.divide(theta.tolist(), example["TRUTH"]) - 1).max()
    print_record(
        device, f"{side}²", "step", {"ms": 1e3 * float(np.median(seconds)), "steps": len(seconds), "error": error}
    )


TASKS: dict[str, Callable[[str, str], None]] = {
    "inverse": partial(inverse, "cholesky"),
    "ldl-inverse": partial(inverse, "ldl"),
    "schur": partial(schur, "cholesky"),
    "ldl-schur": partial(schur, "ldl"),
    "lu-schur": partial(schur, "lu"),
    "update": update,
    "likelihood": likelihood,
}

if __name__ == "__main__":
    for argument in sys.argv[2:]:
        task, _, case = argument.partition(":")
        TASKS[task](sys.argv[1], case)
