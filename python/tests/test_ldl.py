import numpy as np
import pytest
import scipy.sparse as sp
from kinds import DTYPES, assert_close, dominant, random

import spargo


def saddle_point(dtype="float64", hermitian=True, seed=0):
    """Of 40 unknowns and 15 constraints. The pattern does not depend on the seed."""
    C = sp.csr_array(dominant(40, dtype, hermitian=False, seed=seed)[::-1][:15])
    H = dominant(40, dtype, seed=seed)
    H = H if hermitian else H + H.T + 1j * sp.eye_array(40)
    return sp.block_array([[H, C.conj().T if hermitian else C.T], [C, None]], format="csr").astype(dtype)


def inertia_of(A):
    values = np.linalg.eigvalsh(A)
    return (values > 1e-10).sum(), (values < -1e-10).sum(), (abs(values) <= 1e-10).sum()


@pytest.mark.parametrize("dtype, hermitian", [*((dtype, True) for dtype in DTYPES), ("complex128", False)])
@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_array, lambda A: sp.tril(A, format="csc"), None])
def test_a_factor_multiplies_back(kind, dtype, hermitian, store):
    def given(A):
        return kind.sparse(store(A)) if store else kind.dense(A.toarray())

    fetch, b = kind.fetch_sparse if store else kind.fetch, random((55, 3), dtype)
    symmetry = "hermitian" if hermitian else "symmetric"
    f = spargo.ldl(given(saddle_point(dtype, hermitian)), symmetry=symmetry, **kind.options)
    A, shift = saddle_point(dtype, hermitian, seed=1), np.linspace(-3, 0, 55)
    f.refactor(given(A), shift=shift)
    A, L, D, p = A.toarray() + np.diag(shift), fetch(f.L), fetch(f.D), kind.fetch(f.permutation)
    assert np.array_equal(L, np.tril(L)) and (L.diagonal() == 1).all() and not np.triu(D, 2).any()
    assert_close(L @ D @ (L.conj().T if hermitian else L.T), A[p][:, p], dtype)
    assert f.slogdet() == pytest.approx(tuple(np.linalg.slogdet(A)), rel=1e-4)
    assert_close(kind.fetch(f(kind.dense(b))), np.linalg.solve(A, b), dtype)
    if hermitian:
        assert f.inertia == inertia_of(A)
    else:
        pytest.raises(ValueError, lambda: f.inertia).match("no inertia")


@pytest.mark.parametrize("hermitian", [True, False])
def test_a_factor_is_an_operator_and_a_preconditioner(device, hermitian):
    A, b = saddle_point("complex128", hermitian), random(55, "complex128")
    f = spargo.ldl(A, device=device)
    assert_close(f.H @ b, np.linalg.solve(A.conj().T.toarray(), b))
    near = A + 1e-3 * sp.eye_array(55)
    for transpose in False, True:
        x = spargo.solve(near, b, preconditioner=f, transpose=transpose, rtol=1e-12, device=device)
        assert_close((near.T if transpose else near) @ x, b)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_one_triangle_may_fill_diagonal_blocks(dtype):
    A, b = dominant(4, dtype).toarray() - 3 * np.eye(4), random(4, dtype)
    f = spargo.ldl(sp.bsr_array(np.tril(A), blocksize=(4, 4)), symmetry="hermitian")
    assert_close(f.solve(b), np.linalg.solve(A, b))


def test_one_analysis_serves_many_factors(kind):
    pattern = saddle_point()
    pattern.data[:] = np.nan
    analysis = spargo.analyze(kind.sparse(pattern))
    assert sorted(kind.fetch(analysis.permutation)) == list(range(55)) and analysis.flops > analysis.nnz > 55
    for dtype in "float32", "float64":
        f = analysis.ldl(kind.sparse(saddle_point(dtype)), **kind.options)
        assert f.inertia == (40, 15, 0) and f.dtype == dtype


def test_a_singular_matrix_has_its_inertia_and_refuses_what_has_no_solution(kind):
    A = np.array([[2.0, 0, 1, 1], [0, 1, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0]])
    f = spargo.ldl(kind.sparse(sp.csr_array(A)), **kind.options)
    assert (f.inertia, f.slogdet(), f.perturbed_pivots) == ((2, 1, 1), (0, -np.inf), 1)
    assert_close(kind.fetch(f.solve(kind.dense(np.array([0.0, 0, 3, 3]))))[:2], np.array([1.0, 2]))
    with pytest.raises(spargo.NoSolutionError) as failure:
        f.solve(kind.dense(np.array([0.0, 0, 3, 4])))
    assert failure.value.row in (2, 3)


@pytest.mark.parametrize("method", ["auto", "direct", "ldl"])
def test_a_solve_takes_ldl(kind, method):
    A, b = saddle_point(), random(55)
    solver = spargo.Solver(kind.sparse(A), method=method, **kind.options)
    assert_close(kind.fetch(solver.solve(kind.dense(b))), np.linalg.solve(A.toarray(), b))
    assert (solver.report.method, solver.report.inertia) == ("ldl", (40, 15, 0))


@pytest.mark.parametrize("hermitian", [True, False])
def test_the_gradient_goes_through_the_factor(torch_kind, hermitian):
    A, b = saddle_point("complex128", hermitian), random(55, "complex128")
    rhs = torch_kind.dense(b).requires_grad_()
    spargo.solve(torch_kind.sparse(A), rhs).real.sum().backward()
    assert_close(torch_kind.fetch(rhs.grad), np.linalg.solve(A.conj().T.toarray(), np.ones(55)))


@pytest.mark.parametrize(
    "A, options, error, words",
    [
        (np.ones((2, 3)), {}, ValueError, "square"),
        (np.ones((2, 2, 2)), {}, ValueError, "axes|shape"),
        (np.array([[0.0, 1], [2, 0]]), {}, ValueError, "not symmetric"),
        (np.array([[0.0, 1], [1, np.inf]]), {}, ValueError, "row 1, column 1"),
        (sp.csr_array([[1, 1j], [0, 1]]), {}, ValueError, "Hermitian or for a complex symmetric"),
        (sp.csr_array([[1, 1j], [0, 1]]), {"symmetry": "skew"}, ValueError, "use one of hermitian, symmetric"),
        (np.eye(2), {"shift": 1j}, TypeError, "must be real"),
        (np.eye(2), {"shift": np.ones(3)}, ValueError, "3 entries"),
        (np.eye(2, dtype="float32"), {"shift": 1e300}, ValueError, "shift 1e300 in row 0 does not fit"),
        (np.eye(2), {"signs": [1, 0.5]}, ValueError, "sign 1"),
    ],
)
def test_bad_input_is_named(A, options, error, words):
    with pytest.raises(error, match=words):
        spargo.ldl(A, **options)
