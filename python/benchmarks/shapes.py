"""Times systems of shapes that the gallery lacks, and prints spargo-bench's JSON lines: shapes.py [CASE...]

Nothing was tuned on them. The peer is spargo on the host's cores, so a ratio far below 1 shows a cliff on the GPU.
`auto` is a whole solve with no option. The other phases belong to a direct solver, where the case has a small factor.
"""

import sys
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from measuring import Matrix, Placed, least_ms, print_record

import spargo

# One more than fills a pass over the factor.
WIDTH = 33


def laplacian(n: int, sources: Matrix, targets: Matrix, weights: Matrix = 1.0) -> Matrix:
    """That of a graph, plus 0.01 on the diagonal."""
    edges = sp.coo_array((np.where(sources == targets, 0.0, weights), (sources, targets)), shape=(n, n))
    edges = edges + edges.T
    return sp.diags_array(edges.sum(1) + 0.01) - edges


def grid(*sides: int, conductance: Callable[[Matrix], Matrix] = np.ones_like) -> Matrix:
    cells = np.arange(np.prod(sides)).reshape(sides)
    lines = [np.moveaxis(cells, axis, 0) for axis in range(len(sides))]
    sources, targets = (np.concatenate([line[part].ravel() for line in lines]) for part in (np.s_[:-1], np.s_[1:]))
    return laplacian(cells.size, sources, targets, conductance(sources))


def random_tree(n: int) -> Matrix:
    children = np.arange(1, n)
    return laplacian(n, children, np.random.default_rng(1).integers(children))


def arrow(n: int, hubs: int) -> Matrix:
    return laplacian(n, np.tile(np.arange(n), hubs), np.repeat(np.arange(hubs), n))


def power_law(n: int) -> Matrix:
    """Its degrees have the exponent 2.5."""
    return laplacian(n, *(n * np.random.default_rng(1).random((2, 3 * n)) ** 3).astype(int))


def band(n: int, width: int) -> Matrix:
    rows = np.tile(np.arange(n), width)
    return laplacian(n, rows, np.minimum(rows + np.repeat(np.arange(1, width + 1), n), n - 1))


def queue(n: int) -> Matrix:
    """A birth-death process that is stopped at a small rate. It is unsymmetric."""
    return sp.diags_array([-0.4, 1.01, -0.6], offsets=[-1, 0, 1], shape=(n, n))


def network_flow(side: int) -> Matrix:
    """The saddle point of a flow through a square grid, of which one node is grounded."""
    step, identity = sp.eye_array(side - 1, side, k=1) - sp.eye_array(side - 1, side), sp.eye_array(side)
    incidence = sp.vstack([sp.kron(step, identity), sp.kron(identity, step)], format="csc")[:, 1:]
    resistances = np.exp(np.random.default_rng(1).standard_normal(incidence.shape[0]))
    return sp.block_array([[sp.diags_array(resistances), incidence], [incidence.T, None]])


CASES: dict[str, Callable[[], Matrix]] = {
    "path": lambda: grid(500_000),
    "short-paths": lambda: sp.kron(sp.eye_array(50_000), grid(10), format="csr"),
    "tree": lambda: random_tree(500_000),
    "arrow": lambda: arrow(300_000, 3),
    "band": lambda: band(50_000, 40),
    "bar": lambda: grid(2000, 13, 11),
    "contrast": lambda: grid(53, 47, 59, conductance=lambda cells: 1e5 ** (cells // 331 % 2)),
    "plate": lambda: grid(401, 389) @ grid(401, 389),
    "power-law": lambda: power_law(300_000),
    "queue": lambda: queue(300_000),
    "network-flow": lambda: network_flow(300),
}

WITHOUT_FACTOR = ("power-law",)


def times_on(device: str, a: Matrix, has_factor: bool) -> dict[str, float]:
    sides = np.asfortranarray(a @ np.random.default_rng(2).standard_normal((a.shape[0], WIDTH)))
    system, many = Placed.on(device, a, sides[:, 0]), Placed.on(device, a, sides).rhs
    matrix, b, wait = system.matrix, system.rhs, system.wait
    assert system.is_solved_by(spargo.solve(matrix, b, device=device))
    work: dict[str, Callable[[], object]] = {"auto": lambda: spargo.solve(matrix, b, device=device)}
    if has_factor:
        solver = spargo.Solver(matrix, method="direct", device=device)
        assert system.is_solved_by(solver.solve(many)[:, 0])
        work["refactor"] = lambda: solver.refactor(matrix)
        work |= {"solve": lambda: solver.solve(b), f"solve-{WIDTH}": lambda: solver.solve(many)}
    return {phase: least_ms(timed, wait, 2) for phase, timed in work.items()}


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        a = sp.csr_array(CASES[case]())
        on_gpu, on_host = (times_on(device, a, case not in WITHOUT_FACTOR) for device in ("cuda", "cpu"))
        for phase, ms in on_gpu.items():
            print_record("cuda", case, phase, {"ms": ms, "peer": "CPU", "peer_ms": on_host[phase]})
