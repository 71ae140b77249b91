"""Times the C interface beside Rust, and prints spargo-bench's JSON lines: c_interface.py cpu|cuda C RUST [CASE...]

C and RUST are the two programs of crates/spargo-c/benchmark. A case is a gallery name or a file, with any options after
it, as in "cube-50 method=direct". The two programs and Python must give the same bits.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measuring import Placed, case_name, print_record, system_of

import spargo

CASES = (
    "poisson-3d-128 preconditioner=amg",
    "waterflood preconditioner=cpr",
    "reservoir-3-60x110x42 method=bicgstab",
    "plane-300 method=cholesky",
    "poisson-2d-100 method=cg",
)

# The two programs take turns, so that a drift of the machine's speed touches both.
ROUNDS = 3


def compare(device: str, programs: list[str], case: str, folder: Path) -> None:
    name, *options = case.split()
    system = Placed.on(device, *system_of(name))
    a, b = system.host_matrix, system.host_rhs
    side = a.blocksize[0] if a.format == "bsr" else 1
    sizes = np.array([len(a.indptr) - 1, side, len(a.indices)], np.int64)
    arrays = sizes, a.data, b, np.zeros_like(b), a.indptr.astype(np.int32), a.indices.astype(np.int32)
    (folder / "system").write_bytes(b"".join(array.tobytes() for array in arrays))

    keywords: dict[str, Any] = dict(option.split("=") for option in options)
    x = spargo.solve(system.matrix, system.rhs, **keywords)
    assert system.is_solved_by(x)

    def times_of(program: str) -> list[float]:
        command = [program, str(folder / "system"), device, " ".join(options), str(folder / "x")]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        assert (folder / "x").read_bytes() == system.fetch(x).tobytes(), f"{program} has other bits than Python"
        return [float(number) for number in printed.split()]

    in_c, in_rust = np.min([[times_of(program) for program in programs] for _ in range(ROUNDS)], axis=0)
    for phase, ms, peer_ms in zip(("whole", "solve", "refactor"), in_c, in_rust, strict=True):
        figures = {"ms": float(ms), "peer": "Rust", "peer_ms": float(peer_ms)}
        print_record(device, f"{case_name(name)}, {', '.join(keywords.values())}", phase, figures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for argument in sys.argv[4:] or CASES:
            compare(sys.argv[1], sys.argv[2:4], argument, Path(scratch))
