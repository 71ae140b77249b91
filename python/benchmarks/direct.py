"""Times LDLᵀ and LU beside their peers, and prints spargo-bench's JSON lines: direct.py cpu|cuda|auto CASE...

A case is a name of the gallery, or a Matrix Market file. If it equals its transpose, every side gets its upper triangle
and LDLᵀ, and otherwise LU. b is A times white noise. On the CPU the peers are PARDISO, from the libmkl_rt of this
Python's environment, and python-mumps, and for LU also SciPy's SuperLU. Otherwise they are the times of cuDSS 1.0 that
were recorded on an H100. With auto, the matrix starts on the host.
"""

import ctypes
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
from measuring import Matrix, Placed, case_name, is_symmetric, least_ms, matrix_of, print_record

import spargo

# The backward error that counts as a solution.
ACCURATE = 1e-14


@dataclass
class Times:
    """In milliseconds. `whole` is the analysis, a factorization and a solve."""

    name: str
    whole: float
    factor: float
    solve: float
    error: float


def backward_error(a: Matrix, b: Any, x: Any) -> float:
    """‖b − Ax‖ / (‖A‖ ‖x‖ + ‖b‖) in the maximum norm."""
    return float(abs(b - a @ x).max() / (abs(a).sum(1).max() * abs(x).max() + abs(b).max()))


def stored(a: Matrix) -> Matrix:
    """The whole matrix, or the upper triangle of a symmetric one with all of its diagonal."""
    if not is_symmetric(a):
        return a
    upper, rows = sp.triu(a, format="coo"), np.arange(a.shape[0], dtype=np.int32)
    return sp.csr_array((np.r_[upper.data, 0 * rows], (np.r_[upper.row, rows], np.r_[upper.col, rows])))


def ours(a: Matrix, b: Any, device: str) -> tuple[Times, dict[str, float]]:
    system = Placed.on(device, stored(a), b)
    matrix, rhs, wait = system.matrix, system.rhs, system.wait
    new: Callable[..., Any] = partial(spargo.ldl, symmetry="symmetric") if is_symmetric(a) else spargo.lu
    whole = least_ms(lambda: new(matrix, device=device).solve(rhs), wait)
    if device == "cuda":
        spargo.peak_memory(device, reset=True)
    factor = new(matrix, device=device)
    x = system.fetch(factor.solve(rhs))
    figures = {"plans": float(factor.plans), "entries": float(factor.nnz)}
    if device == "cuda":
        figures["memory_ratio"] = spargo.peak_memory(device) / (factor.nnz * b.itemsize)
    refactor, solve = least_ms(lambda: factor.refactor(matrix), wait), least_ms(lambda: factor.solve(rhs), wait)
    return Times("spargo", whole, refactor, solve, backward_error(a, b, x)), figures


def pardiso(a: Matrix, b: Any) -> Times:
    """With its matching and scaling, and its threaded dissection."""
    mkl, given = ctypes.CDLL(str(Path(sys.prefix, "lib/libmkl_rt.so"))), stored(a)
    code = ((11, 13), (-2, 6))[is_symmetric(a)][np.iscomplexobj(b)]
    state, options, x = np.zeros(64, np.int64), np.zeros(64, np.int32), np.zeros_like(b)
    one, kind, n = (ctypes.byref(ctypes.c_int(k)) for k in (1, code, len(b)))
    arrays = [it.ctypes for it in (given.data, given.indptr, given.indices)]
    mkl.pardisoinit(state.ctypes, kind, options.ctypes)
    options[[1, 10, 12, 34]] = 3, 1, 1, 1

    def run(*phases: int) -> None:
        for phase in phases:
            code, quiet, status = (ctypes.c_int(k) for k in (phase, 0, 0))
            head = state.ctypes, one, one, kind, ctypes.byref(code), n
            tail = None, one, options.ctypes, ctypes.byref(quiet), b.ctypes, x.ctypes, ctypes.byref(status)
            mkl.pardiso(*head, *arrays, *tail)
            if status.value:
                raise RuntimeError(f"PARDISO's phase {phase} failed with {status.value}")

    whole = least_ms(lambda: run(11, 22, 33, -1))
    run(11)
    times = Times("PARDISO", whole, least_ms(lambda: run(22)), least_ms(lambda: run(33)), backward_error(a, b, x))
    run(-1)
    return times


def mumps(a: Matrix, b: Any) -> Times:
    from mumps import Context

    symmetric = is_symmetric(a)
    entries = sp.triu(a, format="coo") if symmetric else a.tocoo()

    def factored() -> Any:
        context = Context()
        context.set_matrix(entries, symmetric=symmetric)
        context.analyze()
        context.factor(reuse_analysis=True)
        return context

    whole, context = least_ms(lambda: factored().solve(b)), factored()
    factor, solve = least_ms(lambda: context.factor(reuse_analysis=True)), least_ms(lambda: context.solve(b))
    return Times("MUMPS", whole, factor, solve, backward_error(a, b, context.solve(b)))


def superlu(a: Matrix, b: Any) -> Times:
    """It has no analysis apart from its factorization."""
    columns = a.tocsc()
    factor = least_ms(lambda: scipy.sparse.linalg.splu(columns))
    factored = scipy.sparse.linalg.splu(columns)
    solve = least_ms(lambda: factored.solve(b))
    return Times("SuperLU", factor + solve, factor, solve, backward_error(a, b, factored.solve(b)))


def recorded_cudss(case: str) -> list[dict[str, Any]]:
    lines = Path(__file__).with_name("cudss-h100.jsonl").read_text().splitlines()
    return [row for row in map(json.loads, lines) if row["case"] == case]


def cudss(case: str) -> list[Times]:
    """Its default setting if that is accurate, and otherwise that with two steps of refinement."""
    rows = [row for row in recorded_cudss(case) if row["setting"] != "cholesky"]
    chosen = [row for row in rows if row["error"] <= ACCURATE][:1] or rows[-1:]
    phases = [(row["analyze_ms"], row["factor_ms"], row["solve_ms"], row["error"]) for row in chosen]
    return [Times("cuDSS", analyze + factor + solve, factor, solve, error) for analyze, factor, solve, error in phases]


def compare(name: str, device: str) -> None:
    case, a = case_name(name), sp.csr_array(matrix_of(name))
    b = a @ np.random.default_rng(1).standard_normal(a.shape[0])
    times, figures = ours(a, b, device)
    peers = [pardiso(a, b), mumps(a, b)] if device == "cpu" else cudss(case)
    comparisons = [(phase, phase, peers) for phase in ("whole", "factor", "solve")]
    if device == "cpu" and ".mtx" in name and not is_symmetric(a):
        comparisons.append(("superlu", "whole", [superlu(a, b)]))
    for label, phase, rivals in comparisons:
        record: dict[str, Any] = {"ms": getattr(times, phase), "error": times.error, **figures}
        for peer in sorted(rivals, key=lambda peer: getattr(peer, phase))[:1]:
            record |= {"peer": peer.name, "peer_ms": getattr(peer, phase), "peer_error": peer.error}
        print_record(device, case, label, record)


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        compare(argument, sys.argv[1])
