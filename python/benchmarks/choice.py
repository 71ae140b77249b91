"""Times `auto` beside each method that can be forced, and prints spargo-bench's JSON lines: choice.py cpu|cuda CASE...

A case is a name of the gallery, or a file. The phase `auto` has the quickest forced method as its peer.
A Jacobian in blocks also has the phase `cpr`, whose peer is ILU(0).
"""

import contextlib
import signal
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from measuring import Placed, case_name, is_symmetric, least_ms, print_record, system_of

import spargo

# A forced method is given up after twice the time of `auto`, and this many seconds more.
GRACE = 0.5

# A run that takes more milliseconds is not repeated.
LONG_MS = 3000


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupts the work as Ctrl-C does. A limit of 0 is none."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def measure(system: Placed, seconds: float, **options: Any) -> dict[str, Any] | None:
    """The figures of a whole solve, unless it fails or outlasts its limit."""
    reports = []

    def solve() -> None:
        solver = spargo.Solver(system.matrix, borrow=True, **options)
        solver.solve(system.rhs)
        reports.append(solver.report)

    try:
        with time_limit(seconds):
            ms = least_ms(solve, system.wait, runs=1)
    except (np.linalg.LinAlgError, MemoryError, KeyboardInterrupt):
        return None
    ms = ms if ms > LONG_MS else min(ms, least_ms(solve, system.wait))
    report = reports[-1]
    assert report is not None
    return {"ms": ms, "method": report.preconditioner or report.method, "iterations": report.iterations}


def compare(name: str, device: str) -> None:
    system, case = Placed.on(device, *system_of(name)), case_name(name)
    # The first call compiles the kernels.
    if measure(system, 0) is None or (auto := measure(system, 0)) is None:
        return
    seconds = 2e-3 * auto["ms"] + GRACE
    forced = {"direct": measure(system, seconds, method="direct")}
    is_jacobian = system.host_matrix.format == "bsr" and not is_symmetric(system.host_matrix)
    for family in ("ilu0", "cpr" if is_jacobian else "amg"):
        forced[family] = measure(system, 0 if is_jacobian else seconds, method="iterative", preconditioner=family)

    times = [(figures["ms"], method) for method, figures in forced.items() if figures]
    print_record(device, case, "auto", auto | ({"peer": min(times)[1], "peer_ms": min(times)[0]} if times else {}))
    if (cpr := forced.get("cpr")) and (ilu := forced["ilu0"]):
        peer = {"peer": "ILU(0)", "peer_ms": ilu["ms"], "peer_iterations": ilu["iterations"]}
        print_record(device, case, "cpr", cpr | peer)


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        compare(argument, sys.argv[1])
