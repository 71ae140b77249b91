"""Times sparse Cholesky on a GPU as Python's callers see it, and prints spargo-bench's JSON lines: cholesky.py CASE...

A case is a name of the gallery, or a file. Its lower triangle and its right-hand sides start on the GPU. The peer is
cuDSS 1.0, whose times were recorded on an H100. The analysis is what a first factorization takes beyond a later one.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from direct import ACCURATE, backward_error, recorded_cudss
from measuring import Placed, case_name, least_ms, matrix_of, print_record

import spargo

WIDTH = 32

# A call of a millisecond needs more runs than a long one to show its least time.
SHORT_RUNS = 10


def compare(name: str) -> None:
    case, a = case_name(name), sp.csr_array(matrix_of(name))
    by_columns = np.asfortranarray(a @ np.random.default_rng(1).standard_normal((a.shape[0], WIDTH)))
    system = Placed.on("cuda", sp.tril(a), by_columns)
    matrix, many, one, wait = system.matrix, system.rhs, system.rhs[:, 0], system.wait
    factor = spargo.cholesky(matrix)
    solutions = system.fetch(factor.solve(one)), system.fetch(factor.solve(many)[:, 0])
    error = max(backward_error(a, by_columns[:, 0], x) for x in solutions)
    assert error <= ACCURATE

    refactor = least_ms(lambda: factor.refactor(matrix), wait, SHORT_RUNS)
    times = {
        "analyze": least_ms(lambda: spargo.cholesky(matrix), wait) - refactor,
        "factor": refactor,
        "solve": least_ms(lambda: factor.solve(one), wait, SHORT_RUNS),
    }
    for phase, ms in times.items():
        record: dict[str, Any] = {"ms": ms, "error": error}
        for row in recorded_cudss(case):
            record |= {"peer": "cuDSS", "peer_ms": row[f"{phase}_ms"]}
        print_record("cuda", case, phase, record)
    together = least_ms(lambda: factor.solve(many), wait)
    print_record("cuda", case, f"solve-{WIDTH}", {"ms": together, "peer": "one solve", "peer_ms": times["solve"]})


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        compare(argument)
