"""What each rank checks under test_mpi.py: mpirun -n N python on_ranks.py cpu|cuda"""

import itertools
import os
import resource
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

import spargo

COMM, DEVICE = MPI.COMM_WORLD, sys.argv[1]
LAST = COMM.size - 1
ON_LAST = f"on rank {LAST}: " if LAST else ""


def own_rows(n, side=1):
    """Rank 1 has none if there are four."""
    shares = np.cumsum([0, *[[1], [1, 2], [2, 1, 1], [1, 0, 2, 1]][LAST]])
    first, end = (n // side * shares[k] // shares[-1] * side for k in (COMM.rank, COMM.rank + 1))
    return slice(first, end)


def system(name):
    """This rank's rows, with its parts of a right-hand side and of the solution."""
    whole = spargo.gallery.matrix(name)
    side = whole.blocksize[0] if whole.format == "bsr" else 1
    x, own = np.random.default_rng(1).standard_normal(whole.shape[0]), own_rows(whole.shape[0], side)
    rows = sp.csr_array(whole)[own]
    return rows.tobsr((side, side)) if side > 1 else rows, (whole @ x)[own], x[own]


def solver_for(rows, **options):
    return spargo.Solver(rows, comm=COMM, device=DEVICE, **options)


@contextmanager
def all_raise(kind, words):
    try:
        yield
    except kind as error:
        assert words in str(error), error
        assert len(set(COMM.allgather(str(error)))) == 1
    else:
        raise AssertionError(f"no {kind.__name__} with {words!r}")


def check_known_solutions():
    for name, options in [
        ("poisson-3d-24", {"preconditioner": "amg"}),
        ("convection-2d-60", {"method": "gmres", "overlap": 1}),
        ("waterflood-30x30x6", {"preconditioner": "cpr"}),
        ("helmholtz-2d-16", {"method": "bicgstab"}),
        ("elasticity-2d-50", {}),
    ]:
        rows, b, x = system(name)
        solver = solver_for(rows, rtol=1e-12, **options)
        assert np.allclose(solver.solve(b), x, atol=1e-5), name
        assert isinstance(solver, spargo.Solver) and solver.device.startswith(DEVICE)
        assert len(set(COMM.allgather(solver.report))) == 1


def check_columns_guesses_and_new_values():
    rows, b, x = system("poisson-2d-70")
    solver = solver_for(rows, preconditioner="amg", rtol=1e-11)
    assert np.allclose(solver.solve(np.stack([b, 2 * b], 1)), np.stack([x, 2 * x], 1))
    assert np.allclose(solver @ (1j * b), 1j * x)
    solver.solve(b, x0=x)
    assert solver.report.iterations == 0
    rows.data *= 2
    solver.refactor(rows)
    assert np.allclose(solver.solve(b), x / 2)
    solver.refactor((2 * rows.data, rows.indices.astype(np.int64), rows.indptr))
    assert np.allclose(solver.solve(b), x / 4)


def check_the_bits_repeat():
    rows, b, _ = system("poisson-3d-20")
    first, second = (solver_for(rows, preconditioner="amg").solve(b) for _ in range(2))
    assert first.tobytes() == second.tobytes()


def check_the_callers_messages_are_left_alone():
    rows, b, x = system("poisson-2d-30")
    waiting = COMM.irecv(source=MPI.ANY_SOURCE)
    assert np.allclose(solver_for(rows, rtol=1e-11).solve(b), x)
    COMM.send("mine", (COMM.rank + 1) % COMM.size)
    assert waiting.wait() == "mine"


def check_a_part_of_the_ranks_can_solve():
    part = COMM.Split(COMM.rank % 2)
    rows = sp.eye_array(3 * part.size, format="csr")[3 * part.rank : 3 * part.rank + 3]
    assert np.allclose(spargo.Solver(2 * rows, comm=part).solve(np.ones(3)), 0.5)
    part.Free()


def check_tensors_stay_on_the_gpu():
    if DEVICE == "cuda":
        import torch

        rows, b, x = system("poisson-3d-24")
        data, indices, indptr, b = (torch.from_numpy(a).cuda() for a in (rows.data, rows.indices, rows.indptr, b))
        solver = spargo.Solver((data, indices, indptr), comm=COMM, preconditioner="amg", rtol=1e-11)
        solver.refactor((2 * data, indices, indptr))
        found = solver.solve(b)
        assert found.is_cuda and np.allclose(found.cpu().numpy(), x / 2)


def check_one_ranks_bad_input_is_everyones_error():
    rows, b, x = system("poisson-2d-30")
    solver, is_last = solver_for(rows, method="cg", rtol=1e-11), COMM.rank == LAST
    spoiled = rows.copy()
    if is_last:
        spoiled.data[-1] = np.nan
    with all_raise(ValueError, f"{ON_LAST}the matrix holds a NaN or an infinity in row 899, column 899"):
        solver.refactor(spoiled)
    with all_raise(ValueError, "no values"):
        solver.solve(b)
    solver.refactor(rows)
    if is_last:
        spoiled.data[-1] = 0
    with all_raise(spargo.SingularMatrixError, f"{ON_LAST}singular pivot in row 899"):
        solver_for(spoiled, preconditioner="jacobi", method="cg", strict=True)
    with all_raise(TypeError, f"{ON_LAST}unknown option 'tolerance'"):
        solver_for(rows, **({"tolerance": 1} if is_last else {}))
    with all_raise(ValueError, f"{ON_LAST}the right-hand side has the shape"):
        solver.solve(b[:, None, None] if is_last else b)
    with all_raise(ValueError, "the matrix has 901 columns on rank 0, but the ranks have 900 rows"):
        solver_for(sp.csr_array((rows.data, rows.indices, rows.indptr), shape=(rows.shape[0], 901)))
    with all_raise(spargo.NotConvergedError, "limit of 2 iterations"):
        solver_for(rows, method="cg", max_iterations=2).solve(b)
    assert np.allclose(solver.solve(b), x)


def check_the_ranks_have_one_type():
    rows, b, _ = system("poisson-2d-30")
    if LAST > 0:
        with all_raise(ValueError, f"the dtype is float64 on rank 0, but complex128 on rank {LAST}"):
            solver_for(rows * 1j if COMM.rank == LAST else rows)
        with all_raise(ValueError, f"the right-hand side is real on rank 0, but complex on rank {LAST}"):
            solver_for(rows).solve(b * 1j if COMM.rank == LAST else b)


def check_a_direct_method_needs_one_rank():
    rows, b, x = system("poisson-2d-30")
    if LAST == 0:
        assert np.allclose(solver_for(rows, method="direct").solve(b), x)
        return
    with all_raise(ValueError, "needs the whole matrix in one process"):
        solver_for(rows, method="direct")


def check_ctrl_c_on_one_rank_ends_all():
    rows, b, _ = system("poisson-2d-700")
    solver = solver_for(rows, method="gmres", restart=2, preconditioner=None, rtol=0, max_iterations=10**9)
    if COMM.rank == LAST:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with all_raise(KeyboardInterrupt, ""):
        solver.solve(b)


def with_more_and_more_memory(work):
    """Each limit lets the last rank get further. Gives the result, and the number of failures before it."""
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    for failures in itertools.count():
        try:
            if COMM.rank == LAST:
                in_use = int(Path("/proc/self/status").read_text().split("VmData:")[1].split()[0]) << 10
                resource.setrlimit(resource.RLIMIT_DATA, (in_use + ((failures + 1) << 22), usual[1]))
            return work(), failures
        except (MemoryError, spargo.DeviceError) as error:
            message = str(error)
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, usual)
        assert message.startswith(ON_LAST) and "MPI has failed" not in message
        assert len(set(COMM.allgather(message))) == 1


def check_too_little_memory_on_one_rank_is_everyones_error():
    if DEVICE != "cpu":
        return
    rows, b, x = system("poisson-3d-48")
    found, failures = with_more_and_more_memory(lambda: solver_for(rows, preconditioner="amg").solve(b))
    assert failures > 0 and np.allclose(found, x, atol=1e-5)
    # One solver goes on after each failure, while its basis grows.
    solver = solver_for(rows, method="gmres", preconditioner="jacobi", restart=200, rtol=1e-6)
    assert np.allclose(with_more_and_more_memory(lambda: solver.solve(b))[0], x, atol=1e-2)


for check in [check for name, check in globals().items() if name.startswith("check_")]:
    check()
if COMM.rank == 0:
    print("all passed")
