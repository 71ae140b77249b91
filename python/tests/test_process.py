"""The package within its process: imports, threads, signals, forks and the command."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kinds import random

import spargo


def run(program):
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=300)


def test_only_what_is_used_is_imported():
    run("""
        import sys, spargo
        assert "numpy" not in sys.modules
        from spargo import *
        gspmm(Graph([0], [0]), "copy_lhs", "sum", solve(gallery.matrix("plane-1"), [1]), None)
        assert not {"torch", "cupy", "sklearn"} & sys.modules.keys()
    """)


def test_the_first_use_may_be_under_the_compiler():
    pytest.importorskip("torch")
    run("""
        import spargo
        g = spargo.Graph([0, 1], [1, 1])
        import torch
        @torch.compile(fullgraph=True, backend="aot_eager")
        def layer(x):
            return spargo.gspmm(g, "copy_lhs", "sum", x, None)
        assert layer(torch.ones(2)).tolist() == [0, 2]
    """)


def test_a_forked_child_can_work():
    run("""
        import multiprocessing, numpy as np, spargo
        def logdet(_):
            return spargo.cholesky(spargo.gallery.matrix("plane-100")).logdet()
        expected = logdet(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(logdet, range(2)) == [expected] * 2
    """)


@pytest.mark.gpu
def test_a_forked_child_can_work_on_a_gpu():
    pytest.importorskip("torch")
    run("""
        import multiprocessing, numpy as np, spargo
        A = spargo.gallery.matrix("plane-300").tocsr()
        def logdet_on_gpu(_):
            import torch
            return spargo.cholesky(tuple(torch.from_numpy(x).cuda() for x in (A.data, A.indices, A.indptr))).logdet()
        expected = spargo.cholesky(A).logdet()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert np.isclose(pool.apply_async(logdet_on_gpu, [0]).get(100), expected)
    """)


@pytest.mark.parametrize("make", ["cholesky(A)", "cholesky(A := A[:900, :900].toarray())", "Solver(A)"])
def test_a_forked_child_never_waits_for_its_parent(make):
    run(f"""
        import os, signal, threading, time, numpy as np, spargo
        A, done = spargo.gallery.matrix("plane-120"), threading.Event()
        factor = spargo.{make}
        def work():
            while not done.is_set():
                factor.refactor(A)
        (thread := threading.Thread(target=work)).start()
        statuses = []
        for _ in range(8):
            time.sleep(0.02)
            if not (child := os.fork()):
                signal.alarm(20)
                try:
                    os._exit(int(not np.allclose(A @ factor.solve(np.ones(A.shape[0])), 1)))
                except RuntimeError as error:
                    os._exit(7 if "forked" in str(error) else 1)
            statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        done.set()
        thread.join()
        assert 7 in statuses and set(statuses) <= {{0, 7}}, statuses
    """)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_another_thread_runs_and_interrupts_a_solve(device):
    A = spargo.gallery.matrix("plane-300")
    solver = spargo.Solver(A @ A, method="gmres", preconditioner=None, restart=2, max_iterations=10**7, device=device)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background inherits it as ignored.
    (timer := threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        try:
            solver.solve(random(90_000))
        finally:
            timer.cancel()
    assert not solver.solve(np.zeros(90_000)).any()


def test_threads_share_a_factor(kind):
    A, sides = spargo.gallery.matrix("plane-40"), random((32, 1600))
    f = spargo.cholesky(kind.sparse(A), **kind.options)

    def solve(b):
        return kind.fetch(f.solve(kind.dense(b)))

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(solve, sides)), list(map(solve, sides)))


def test_the_thread_count_changes_no_bit():
    A, usual, solutions = spargo.gallery.matrix("reservoir-2-20x20x20"), spargo.get_num_threads(), []
    for count in 1, 3, usual:
        spargo.set_num_threads(count)
        assert spargo.get_num_threads() == count
        solutions.append(spargo.solve(A, np.ones(16_000)).tobytes())
    assert set(solutions) == {spargo.solve(A, np.ones(16_000), threads=5).tobytes()}
    assert spargo.get_num_threads() == usual
    with pytest.raises(ValueError, match="thread count"):
        spargo.set_num_threads(0)


def test_the_command_is_installed(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for command in ["spargo"], [sys.executable, "-m", "spargo"]:
        report = subprocess.run([*command, "solve", "gallery:plane-9", "--json"], capture_output=True, check=True)
        assert json.loads(report.stdout)["converged"]
        assert subprocess.run([*command, "solve", "none.mtx"], capture_output=True).returncode == 2


def test_an_edge_index_is_never_a_matrix(tmp_path):
    command = [sys.executable, "-m", "spargo", "aggregate", tmp_path / "g.npz", "-o", tmp_path / "degrees.npy"]
    np.savez(tmp_path / "g.npz", edge_index=[[0, 1], [1, 2]])
    subprocess.run(command, capture_output=True, check=True)
    assert np.load(tmp_path / "degrees.npy").tolist() == [0, 1, 1]
    np.savez(tmp_path / "g.npz", edge_index=np.eye(3, dtype=int))
    assert b"two rows of integers" in subprocess.run(command, capture_output=True).stderr
