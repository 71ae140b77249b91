"""Factors and solvers as linear operators and as preconditioners, and the right-hand sides that they take."""

import json
import subprocess
import sys
import typing

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from kinds import DTYPES, assert_close, dominant, random
from models import convection, penalized, poisson

import spargo


def test_the_report_covers_both_parts_of_a_complex_side(device):
    A, b = poisson(10), np.arange(100.0)
    solver = spargo.Solver(A, method="cg", rtol=1e-3, device=device)
    x, report = solver.solve(b), solver.report
    for unit in 1 + 0j, 1j:
        assert np.array_equal(solver.solve(unit * b), unit * x) and solver.report == report
    assert_close(spargo.cholesky(A, device=device).solve([1j] * 100), 1j * spla.spsolve(A, np.ones(100)))


@pytest.mark.parametrize("make", [spargo.Solver, spargo.cholesky])
def test_a_side_beyond_single_precision_is_an_error(kind, make):
    inverse = make(kind.sparse(poisson(10).astype("f4")), **kind.options)
    for size in 1e-50, 1e50:
        with pytest.raises(ValueError, match="beyond the range of float32"):
            inverse.solve(kind.dense(np.outer(np.ones(100), [1, size])))
    bump = np.exp(-(np.arange(100.0) ** 2) / 40)
    assert_close(kind.fetch(inverse.solve(kind.dense(bump))), spla.spsolve(poisson(10), bump), "float32")


@pytest.mark.parametrize("method", ["auto", "gmres"])
def test_sparse_sides_are_solved_as_by_spsolve(device, method):
    for columns in 1, 3:
        A, b = sp.csc_array(poisson(5)), sp.csc_array(np.eye(25, columns))
        x, expected = spargo.solve(A, b, method=method, device=device), spla.spsolve(A, b)
        assert type(x) is type(expected) and x.shape == expected.shape and abs(x - expected).max() < 1e-7


def test_a_refactorization_keeps_its_shift_and_takes_absent_entries_as_zeros(device):
    A, identity = poisson(10), sp.eye_array(100)
    factor, solver = spargo.cholesky(A, shift=1.0, device=device), spargo.Solver(A, method="cg", device=device)
    first = factor.logdet()
    factor.refactor(A)
    assert factor.logdet() == first
    factor.refactor(identity + 0 * A)
    assert factor.logdet() == pytest.approx(100 * np.log(2))
    factor.refactor(identity + 0 * A, shift=0)
    solver.refactor(2 * identity + 0 * A)
    assert factor.logdet() == 0 and np.allclose(solver.solve(np.ones(100)), 0.5)


def test_one_triangle_is_taken_in_blocks_as_in_scalars(device):
    lower = sp.csr_array(np.kron(np.eye(3), [[4.0, 0], [1, 4]]))
    for A in lower, lower.tobsr((2, 2)):
        assert spargo.cholesky(A, device=device).logdet() == pytest.approx(3 * np.log(15))


@pytest.mark.parametrize("make", [spargo.Solver, spargo.cholesky, spargo.ilu0])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_each_inverse_is_a_linear_operator(kind, make, dtype):
    A = random((6, 6), dtype) + 9 * np.eye(6)
    A, X = (A @ A.conj().T if make is spargo.cholesky else A), random((6, 6), "complex128", seed=1)
    m, inverse = make(kind.sparse(sp.csr_array(A)), **kind.options), np.linalg.inv(A)
    assert isinstance(m, spla.LinearOperator) and m.shape == (6, 6) and m.dtype == dtype
    assert_close(kind.fetch(m @ kind.dense(X)), inverse @ X)
    assert_close(kind.fetch(m.matvec(kind.dense(X))), X @ inverse.T)
    assert_close(kind.fetch(m.matvec(kind.dense(X[:, :1]))), inverse @ X[:, :1])
    assert_close(kind.fetch(m.rmatvec(kind.dense(X[0]))), inverse.conj().T @ X[0])
    assert_close((2 * m.H + m.T @ m) @ X, (2 * inverse.conj().T + inverse.T @ inverse) @ X)


@pytest.mark.parametrize("make", [spargo.Solver, spargo.cholesky])
def test_an_inverse_serves_an_eigensolver(device, make):
    A = spargo.gallery.matrix("plane-10")
    assert spla.eigsh(A, 1, sigma=0, OPinv=make(A, device=device))[0] == pytest.approx(0.01)


PRECONDITIONERS = {
    "ilu0": spargo.ilu0,
    "single": lambda A, **options: spargo.cholesky(sp.csr_array(A + A.conj().T).astype("complex64"), **options),
    "inner iteration": lambda A, **options: spargo.Solver(A, max_iterations=1, preconditioner=None, **options),
    "operator": lambda A, **_: spla.aslinearoperator(sp.diags_array(1 / A.diagonal())),
    "nested": lambda A, **options: 2 * spargo.Solver(A, rtol=1e-2, **options),
}


@pytest.mark.parametrize("name", PRECONDITIONERS)
@pytest.mark.parametrize("transpose", [False, True])
def test_any_operator_preconditions(kind, name, transpose):
    A, b = dominant(80, "complex128", hermitian=False), random(80, "complex128")
    options = {"method": "fgmres", "rtol": 1e-10, "transpose": transpose, **kind.options}
    plain = spargo.Solver(kind.sparse(A), preconditioner=None, **options)
    solver = spargo.Solver(kind.sparse(A), preconditioner=PRECONDITIONERS[name](A, **kind.options), **options)
    for it in plain, solver:
        assert_close(kind.fetch(it.solve(kind.dense(b))), np.linalg.solve((A.T if transpose else A).toarray(), b))
    assert solver.report.preconditioner == "given" and solver.report.iterations < 0.7 * plain.report.iterations


def test_a_preconditioner_may_be_another_factor_or_a_function_and_may_fail(device):
    A, b = sp.csc_array(convection(8)), random(64)

    def solve(m, **options):
        return spargo.solve(A, b, preconditioner=m, device=device, threads=1, **options)

    for m in spla.spilu(A), lambda r: r / 4, lambda r: spargo.solve(A, r), lambda r: np.nan * r:
        assert_close(solve(m), spla.spsolve(A, b))
    with pytest.raises(ZeroDivisionError):
        solve(lambda r: 1 // 0)
    for m, options, error, words in [
        (lambda r: r[1:], {}, ValueError, "must return the shape"),
        (spargo.ilu0(poisson(3)), {}, ValueError, "has the shape"),
        (A, {}, TypeError, "aslinearoperator"),
        (spla.spilu(A), {"transpose": True}, TypeError, "rmatvec"),
        (spla.spilu(A), {"method": "cholesky"}, ValueError, "takes no preconditioner"),
    ]:
        with pytest.raises(error, match=words):
            solve(m, **options)


def test_the_typed_options_are_those_of_the_library():
    hints = typing.get_type_hints(spargo._solver.Options)
    assert list(hints) == [name for name, _ in spargo._native.settings()] + list(spargo._solver.ARRAYS)
    for name, words in spargo._native.settings():
        assert typing.get_origin(hints[name]) is not typing.Literal or list(typing.get_args(hints[name])) == words


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("A", "options"),
    [
        (poisson(12), {}),
        (poisson(12).toarray(), {"transpose": True}),
        (penalized(convection(12), 1e10)[0], {"block_size": 2}),
        (convection(12).tobsr((3, 3)), {"method": "fgmres", "restart": 7, "transpose": True, "preconditioner": "dilu"}),
    ],
)
def test_the_command_gives_the_same_bits(device, tmp_path, dtype, A, options):
    A, b, name = A.astype(dtype), random((144, 3), dtype), "A.npz" if sp.issparse(A) else "A.npy"
    sp.save_npz(tmp_path / name, A) if sp.issparse(A) else np.save(tmp_path / name, A)
    np.save(tmp_path / "b.npy", b)
    flags = [f"--{key.replace('_', '-')}={value}".removesuffix("=True") for key, value in options.items()]
    flags += ["--device", device, "--precision", f"f{np.finfo(dtype).bits}", "--json"]
    command = [sys.executable, "-m", "spargo", "solve", name, "b.npy", "-o", "x.npy", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    solver = spargo.Solver(A, device=device, **options)
    assert solver.solve(b).tobytes() == np.load(tmp_path / "x.npy").tobytes()
    for key in "method", "reason", "iterations", "met_tolerance", "backward_error":
        assert report[key] == getattr(solver.report, key)
