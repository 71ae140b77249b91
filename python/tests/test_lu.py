import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from kinds import DTYPES, assert_close, dominant, random
from models import convection, floating_bar, poisson

import spargo


def shuffled(dtype="float64", seed=0):
    """Of 50 unknowns, with hardly any on the diagonal. The pattern does not depend on the seed."""
    return sp.csr_array(dominant(50, dtype, hermitian=False, seed=seed)[np.random.default_rng(0).permutation(50)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_array, None])
def test_a_factor_multiplies_back(kind, dtype, store):
    def given(A):
        return kind.sparse(store(A)) if store else kind.dense(A.toarray())

    fetch, b = kind.fetch_sparse if store else kind.fetch, random((50, 3), dtype)
    f = spargo.lu(given(shuffled(dtype)), **kind.options)
    assert fetch(f.L).shape == (50, 50)
    f.refactor(given(shuffled(dtype, seed=1)))
    A, L, U = shuffled(dtype, seed=1).toarray(), fetch(f.L), fetch(f.U)
    assert np.array_equal(L, np.tril(L)) and (L.diagonal() == 1).all() and np.array_equal(U, np.triu(U))
    assert_close((L @ U)[kind.fetch(f.perm_r)][:, kind.fetch(f.perm_c)], A, dtype)
    assert kind.fetch(f.row_scale).shape == kind.fetch(f.column_scale).shape == (50,)
    assert f.slogdet() == pytest.approx(tuple(np.linalg.slogdet(A)), rel=1e-4)
    assert 0.3 < f.cond() / np.linalg.cond(A, 1) < 1.01
    for trans, operator in ("N", A), ("T", A.T), ("H", A.conj().T):
        assert_close(kind.fetch(f.solve(kind.dense(b), trans=trans)), np.linalg.solve(operator, b), dtype)


def test_a_factor_is_an_operator_and_a_preconditioner(device):
    A, b = shuffled("complex128"), random(50, "complex128")
    f = spargo.lu(A, device=device)
    assert f.device.startswith(device)
    assert_close(f.H @ b, np.linalg.solve(A.conj().T.toarray(), b))
    near = A + 1e-3 * sp.eye_array(50)
    for transpose in False, True:
        x = spargo.solve(near, b, preconditioner=f, transpose=transpose, rtol=1e-12, device=device)
        assert_close((near.T if transpose else near) @ x, b)


@pytest.mark.parametrize("method", ["auto", "direct", "lu"])
def test_a_solve_takes_lu(kind, method):
    A, b = shuffled(), random(50)
    solver = spargo.Solver(kind.sparse(A), method=method, **kind.options)
    assert_close(kind.fetch(solver.solve(kind.dense(b))), np.linalg.solve(A.toarray(), b))
    assert solver.report.method == "lu" and solver.report.backward_error < 1e-15


def test_the_gradient_goes_through_the_factor(torch_kind):
    A, b = shuffled("complex128"), random(50, "complex128")
    rhs = torch_kind.dense(b).requires_grad_()
    spargo.solve(torch_kind.sparse(A), rhs).real.sum().backward()
    assert_close(torch_kind.fetch(rhs.grad), np.linalg.solve(A.conj().T.toarray(), np.ones(50)))


def test_a_zero_diagonal_is_no_obstacle(device):
    assert_close(spargo.solve(sp.csr_array([[0.0, 1], [1, 0]]), np.array([1.0, 2]), device=device), np.array([2.0, 1]))
    assert spargo.solve(sp.csr_array([[0.0, 1], [2, 0]]), np.array([1.0, 2]), device=device).tolist() == [1, 1]


def test_the_defaults_solve_an_indefinite_mesh(device):
    b = np.cos(np.arange(256))
    for A in poisson(16), convection(16):
        A = sp.csr_array(A - 2.5 * sp.eye_array(256))
        assert_close(spargo.solve(A, b, device=device), np.linalg.solve(A.toarray(), b))


@pytest.mark.parametrize("dtype, diagonal", [("float64", 200), ("float64", 0), ("float32", 0)])
def test_a_dense_matrix_gets_lu(device, dtype, diagonal):
    A, x = (diagonal * np.eye(700) + random((700, 700))).astype(dtype), random(700, dtype)
    solver = spargo.Solver(A, device=device)
    assert_close(solver.solve((A.astype("float64") @ x).astype(dtype)), x, dtype)
    assert solver.report.method == "lu"


@pytest.mark.parametrize("keeps_zeros", [True, False])
def test_rows_replaced_by_the_identity_leave_a_definite_problem(device, keeps_zeros):
    (K, load), fixed = floating_bar(), np.arange(480) < 48
    expected = np.zeros(480)
    expected[~fixed] = np.linalg.solve(K.toarray()[48:, 48:], load[48:])
    rows, columns = K.tocoo().coords
    K.data = np.where(fixed[rows], rows == columns, K.data)
    if not keeps_zeros:
        K.eliminate_zeros()
    solver = spargo.Solver(K, device=device)
    x = solver.solve(np.where(fixed, 0, load))
    assert np.linalg.norm(x - expected) < 1e-10 * np.linalg.norm(expected) and solver.report.method == "cholesky"


def test_a_singular_matrix_has_no_factor_but_may_have_a_solution(kind):
    A = kind.sparse(sp.csr_array([[1.0, 2, 3], [0, 0, 4], [0, 0, 5]]))
    with pytest.raises(spargo.SingularMatrixError, match=r"structurally singular.*row [12] and column [01]"):
        spargo.lu(A, **kind.options)
    x = kind.fetch(spargo.solve(A, kind.dense(np.array([5.0, 4, 5])), **kind.options))
    assert (x[0] + 2 * x[1], x[2]) == (2, 1)
    with pytest.raises(spargo.NoSolutionError, match="structurally singular") as failure:
        spargo.solve(A, kind.dense(np.ones(3)), **kind.options)
    assert failure.value.row in (1, 2)


@pytest.mark.parametrize("name", ["opm_reek", "opm_spe10_layers"])
def test_the_defaults_solve_a_reservoir(data, device, name):
    A, b = sp.load_npz(data / f"reservoir/{name}.npz").astype("float64"), np.load(data / f"reservoir/{name}_b.npy")
    solver = spargo.Solver(A, device=device)
    assert np.linalg.norm(A @ solver.solve(b) - b) < 1.01e-8 * np.linalg.norm(b) and solver.report.iterations < 1000


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: spargo.lu(np.ones((2, 3))), ValueError, "square.*lstsq"),
        (lambda: spargo.solve(sp.csr_array(np.ones((3, 2))), np.ones(3)), ValueError, "square.*lstsq"),
        (lambda: spargo.lu(np.ones((2, 2, 2))), ValueError, "batch"),
        (lambda: spargo.lu(np.array([[0.0, 1], [1, np.inf]])), ValueError, "row 1, column 1"),
        (lambda: spargo.lu(np.arange(9).reshape(3, 3)), spargo.SingularMatrixError, "singular to working precision"),
        (lambda: spargo.lu(np.eye(2)).solve(np.ones(2), trans="C"), ValueError, "trans must be"),
        (lambda: spargo.lstsq(np.ones((3, 2)), np.ones(3)), spargo.SingularMatrixError, "rank-deficient.*column"),
        (lambda: spargo.lstsq(np.eye(3, 2), np.ones(2)), ValueError, "2 rows, but needs 3"),
        (lambda: spargo.lstsq(np.eye(3, 2), np.ones(3), damp=np.nan), ValueError, "damp"),
        (lambda: spargo.lstsq(np.eye(3, 2), np.ones((3, 1, 1))), ValueError, "axes"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape, damp", [((50, 30), 0), ((30, 50), 0), ((50, 30), 2.0), ((30, 50), 2.0)])
def test_least_squares_agrees_with_numpy(kind, dtype, shape, damp):
    A, b = dominant(50, dtype, hermitian=False)[: shape[0], : shape[1]], random((shape[0], 2), dtype)
    damped = np.vstack([A.toarray(), damp * np.eye(shape[1])])
    expected = np.linalg.lstsq(damped, np.vstack([b, np.zeros((shape[1], 2))]))[0]
    assert_close(kind.fetch(spargo.lstsq(kind.sparse(A), kind.dense(b), damp, **kind.options)), expected, dtype)
    x = spargo.lstsq(kind.dense(A.toarray()), kind.dense(b[:, 0].copy()), damp, **kind.options)
    assert_close(kind.fetch(x), expected[:, 0], dtype)


@pytest.mark.parametrize("condition", [1e2, 1e6, 1e8, 1e10])
@pytest.mark.parametrize("residual", [0, 1e-6, 1, None])
def test_least_squares_is_as_accurate_as_qr(device, condition, residual):
    """Without a residual the matrix is wide. The errors that its rounding causes are the same for both methods."""
    left, right = np.linalg.qr(random((200, 151), seed=1))[0], np.linalg.qr(random((150, 150), seed=2))[0]
    A = left[:, :150] * np.geomspace(1, 1 / condition, 150) @ right
    Q, R = np.linalg.qr(A)
    if residual is None:
        A, x = A.T, left[:, :150] @ random(150)
        b = A @ x
        by_qr = Q @ scipy.linalg.solve_triangular(R, b, trans="T")
    else:
        x = random(150)
        b = A @ x + residual * left[:, 150]
        by_qr = scipy.linalg.solve_triangular(R, Q.T @ b)
    assert np.linalg.norm(spargo.lstsq(A, b, device=device) - x) <= 10 * np.linalg.norm(by_qr - x)
