import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from kinds import DTYPES, assert_close, dominant, random

import spargo


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("hermitian", [True, False])
def test_sparse_and_dense_systems_are_solved(kind, dtype, hermitian):
    A = dominant(40, dtype, hermitian)
    for matrix in kind.sparse(A), kind.dense(A.toarray()):
        for b in random(40, dtype), random((40, 1), dtype), random((40, 3), dtype):
            x = spargo.solve(matrix, kind.dense(b), **kind.options)
            assert_close(kind.fetch(x), np.linalg.solve(A.toarray(), b), dtype)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "cholesky", "ordering": "amd"},
        {"method": "cholesky", "ordering": "dissection", "seed": 3, "refine": 1},
        {"method": "cg", "autotune": True},
        {"method": "cg", "preconditioner": "jacobi"},
        {"method": "bicgstab", "preconditioner": None},
        {"method": "gmres", "preconditioner": "dilu", "restart": 5, "block_size": 2},
        {"method": "iterative", "factor_precision": "f32"},
    ],
)
def test_a_solver_takes_the_options_and_new_values(kind, options):
    A, b = dominant(60), random(60)
    solver = spargo.Solver(kind.sparse(A), rtol=1e-11, **options, **kind.options)
    for seed in 1, 2, 3:
        solver.refactor(kind.sparse(A := dominant(60, seed=seed)))
        x = solver.solve(kind.dense(b))
        residual = np.linalg.norm(b - A @ kind.fetch(x)) / np.linalg.norm(b)
        assert residual < 1e-11 and abs(solver.report.relative_residual - residual) < 1e-14
    assert solver.report.method == options["method"].replace("iterative", "cg")
    solver.solve(kind.dense(b), x0=x)
    assert (solver.report.iterations, solver.report.stop) == (0, "converged")


def test_a_real_solver_takes_a_complex_side(kind):
    A, b = dominant(9, hermitian=False), random(9, "complex128")
    solver = spargo.Solver(kind.sparse(A), dtype=np.float32, **kind.options)
    assert_close(kind.fetch(solver.solve(kind.dense(b))), np.linalg.solve(A.toarray(), b), "complex64")
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(solver)


def test_a_batch_is_solved(kind):
    A, b = np.stack([dominant(5, seed=seed).toarray() for seed in range(6)]).reshape(2, 3, 5, 5), random((2, 3, 5))
    x = spargo.solve(kind.dense(A), kind.dense(b), **kind.options)
    assert_close(kind.fetch(x), np.linalg.solve(A, b[..., None])[..., 0])


def test_failures_say_what_and_where(kind):
    A, b = spargo.gallery.matrix("plane-10"), kind.dense(random(100))
    with pytest.raises(np.linalg.LinAlgError, match="no convergence") as failure:
        spargo.solve(kind.sparse(A), b, method="cg", preconditioner="none", max_iterations=2, **kind.options)
    assert kind.fetch(failure.value.x).shape == (100,) and failure.value.report.iterations == 2
    assert failure.value.report.stop == "max_iterations"

    with pytest.raises(spargo.SingularMatrixError) as failure:
        spargo.ilu0(kind.sparse(sp.csr_array(np.array([[1.0, 0, 0], [0, 1, 2], [0, 2, 4]]))), **kind.options)
    assert pickle.loads(pickle.dumps(failure.value)).row == 2

    A.data[A.indptr[7]] = np.nan
    with pytest.raises(ValueError, match="NaN or an infinity in row 7, column 6"):
        spargo.solve(kind.sparse(A), b, **kind.options)
    singular = np.array([[1, 1], [1, 1 + 2**-52]]) * 0.7
    with pytest.raises(np.linalg.LinAlgError):
        spargo.solve(kind.dense(singular), kind.dense(np.array([0.3, 0.1])), method="cholesky", **kind.options)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"b": np.ones(5)}, ValueError, "has 5 entries, but needs 4"),
        ({"b": 1.0}, ValueError, "needs one or two axes"),
        ({"b": ["a"] * 4}, TypeError, "must hold numbers"),
        ({"b": np.array([1, np.inf, 1, 1])}, ValueError, "right-hand side holds a NaN or an infinity in row 1"),
        ({"transpose": "N"}, TypeError, "transpose must be True or False"),
        ({"A": sp.eye_array(4, 5)}, ValueError, "square"),
        ({"b": np.ones((4, 2, 2))}, ValueError, "needs one or two axes"),
        ({"b": None}, TypeError, "must be an array, not NoneType"),
        ({"max_iterations": None}, TypeError, "max_iterations"),
        ({"A": np.ones(4)}, ValueError, "two axes"),
        ({"A": (np.ones(2), np.array([0, 9]), np.array([0, 1, 2]))}, ValueError, "column index 9"),
        ({"A": (np.ones(3), np.array([0, 1]), np.array([0, 1, 2]))}, ValueError, "3"),
        ({"method": "qr"}, ValueError, "unknown method"),
        ({"tol": 1}, TypeError, "unknown option 'tol'"),
        ({"rtol": -1}, ValueError, "-1"),
        ({"max_iterations": -1}, ValueError, "max_iterations"),
        ({"block_size": 3}, ValueError, "does not divide"),
        ({"x0": np.ones(3)}, ValueError, "guess"),
        ({"device": "gpu"}, ValueError, "unknown device"),
        ({"device": "cuda:99"}, spargo.DeviceError, "driver"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        spargo.solve(**{"A": sp.eye_array(4), "b": np.ones(4), **arguments})


@pytest.mark.parametrize("dtype", DTYPES)
def test_ilu0_of_a_block_tridiagonal_matrix_is_exact(kind, dtype):
    band = np.kron(abs(np.subtract.outer(range(6), range(6))) <= 1, np.ones((3, 3), bool))
    A, r = sp.csr_array(random((18, 18), dtype) * band + 9 * np.eye(18, dtype=dtype)), random((18, 2), dtype)
    for m in (
        spargo.ilu0(kind.sparse(A), block_size=3, **kind.options),
        spargo.ilu0(kind.sparse(A.tobsr((3, 3))), **kind.options),
    ):
        assert_close(kind.fetch(m.solve(kind.dense(r))), np.linalg.solve(A.toarray(), r), dtype)
        m.refactor(kind.sparse(2 * A))
        assert_close(kind.fetch(m.matvec(kind.dense(r[:, 0]))), np.linalg.solve(2 * A.toarray(), r[:, 0]), dtype)


@pytest.mark.parametrize("solver", [spla.cg, spla.bicgstab, spla.gmres, spla.lgmres, spla.minres, spla.cgs])
def test_ilu0_speeds_up_the_solvers_of_scipy(solver):
    A, b, plain, preconditioned = spargo.gallery.matrix("plane-40"), random(1600), [], []
    options = {"callback_type": "pr_norm"} if solver is spla.gmres else {}
    solver(A, b, rtol=1e-9, callback=plain.append, **options)
    x, info = solver(A, b, rtol=1e-9, M=spargo.ilu0(A), callback=preconditioned.append, **options)
    assert info == 0 and len(preconditioned) < 0.6 * len(plain) and np.allclose(A @ x, b, atol=1e-4)


def test_ilu0_is_a_linear_operator():
    m, x = spargo.ilu0(sp.diags_array([2.0, 4.0])), np.array([[2, 4j], [4, 8]])
    assert isinstance(m, spla.LinearOperator) and m.shape == (2, 2) and m.dtype == np.float64
    assert np.array_equal(m @ x, [[1, 2j], [1, 2]]) and np.array_equal((2 * m)(x[:, 0]), [2, 2])


@pytest.mark.gpu
def test_ilu0_works_in_the_solvers_of_cupy():
    cupy, sparse = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
    A = sparse.csr_matrix(spargo.gallery.matrix("plane-40"))
    x, info = pytest.importorskip("cupyx.scipy.sparse.linalg").cg(A, cupy.ones(1600), M=spargo.ilu0(A), maxiter=50)
    assert info == 0 and cupy.allclose(A @ x, 1, atol=1e-3)


def test_options_are_checked_for_a_dense_matrix_too():
    assert np.allclose(spargo.solve(2 * np.eye(3), np.ones(3), ordering="amd", refine=1), 0.5)
    for name, value in {"ordering": "bogus", "preconditioner": "sor", "factor_precision": "f8", "rtol": -1}.items():
        with pytest.raises(ValueError, match=str(value)):
            spargo.solve(np.eye(3), np.ones(3), **{name: value})
    with pytest.raises(ValueError, match="limit of 100"):
        spargo.solve(np.eye(3), np.ones(3), refine=101)
