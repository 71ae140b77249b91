"""What else a factor gives: selected inverses, Schur complements, the normal equations and updates."""

import numpy as np
import pytest
import scipy.sparse as sp
from kinds import DTYPES, assert_close, dominant, random

import spargo

STORES = [sp.csr_array, sp.csc_array, lambda A: sp.tril(A, format="csc"), lambda A: sp.triu(A, format="csr")]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("method", ["cholesky", "ldl"])
def test_the_selected_inverse_is_that_of_numpy(kind, dtype, store, method):
    A = dominant(50, dtype)
    options = {"symmetry": "hermitian"} if method == "ldl" else {}
    f, inverse = getattr(spargo, method)(kind.sparse(store(A)), **options, **kind.options), np.linalg.inv(A.toarray())
    assert_close(kind.fetch_sparse(f.selected_inverse()), inverse * (store(A).toarray() != 0), dtype)
    assert_close(kind.fetch(f.inverse_diagonal()), inverse.diagonal().real, np.finfo(dtype).dtype)


def test_dense_matrices_and_blocks_have_selected_inverses(kind):
    A = dominant(12, "complex128")
    inverse, blocks = np.linalg.inv(A.toarray()), sp.bsr_array(A, blocksize=(2, 2))
    for new in spargo.cholesky, spargo.ldl:
        f = new(kind.dense(A.toarray()), **kind.options)
        assert_close(kind.fetch(f.selected_inverse()), inverse)
        assert_close(kind.fetch(f.inverse_diagonal()), inverse.diagonal().real)
        if not hasattr(kind, "cupy"):
            is_stored = sp.bsr_array((np.ones(blocks.data.shape), blocks.indices, blocks.indptr)).toarray()
            assert_close(
                kind.fetch_sparse(new(kind.sparse(blocks), **kind.options).selected_inverse()), inverse * is_stored
            )


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("seed", [159, 205, 269, 537])
def test_a_badly_scaled_indefinite_inverse_keeps_its_digits(device, seed, dtype):
    """Single precision holds these inverses well, but no factor of them in it is stable enough."""
    rng = np.random.default_rng(seed)
    n = rng.integers(20, 160)
    half = sp.random_array(
        (n, n), density=3 / n, rng=rng, data_sampler=lambda size: rng.normal(size=size) * 10 ** rng.uniform(-3, 3, size)
    )
    A = (half + half.T + sp.diags_array(rng.choice([-1, 1], n) * 10 ** rng.uniform(-9, 0, n))).tocsr().astype(dtype)
    inverse = np.linalg.inv(A.toarray().astype(complex))
    errors = spargo.ldl(A, device=device).selected_inverse().toarray() - inverse * (A.toarray() != 0)
    assert abs(errors).max() < 1e-4 * abs(inverse).max()


@pytest.mark.parametrize("name", ["1138_bus.mtx", "nos7.mtx", "bcsstk13.mtx.gz", "mhd1280b.mtx.gz"])
def test_real_matrices_match_dense_algebra(device, data, name):
    A = sp.csr_array(spargo.read(data / "spd" / name))
    n, scales = A.shape[0], A.diagonal().real ** -0.5
    scaled = A.toarray() * scales * scales[:, None]
    inverse = np.linalg.inv(scaled) * scales * scales[:, None]
    deviations = inverse.diagonal().real ** 0.5
    for new in spargo.cholesky, spargo.ldl:
        found = new(A, device=device).selected_inverse().tocoo()
        assert abs((found.data - inverse[found.coords]) / deviations[found.row] / deviations[found.col]).max() < 1e-7

    keep, is_interior = np.arange(0, n, 17), np.arange(n) % 17 > 0
    across = scaled[is_interior][:, keep]
    expected = scaled[keep][:, keep] - across.conj().T @ np.linalg.solve(scaled[is_interior][:, is_interior], across)
    for method in "cholesky", "ldl", "lu":
        assert_close(spargo.schur(A, keep, method=method, device=device) * scales[keep] * scales[keep, None], expected)

    f, c = spargo.cholesky(A, device=device), sp.csc_array(A[:, [3, n // 2]] * scales[[3, n // 2]])
    changed = scaled + (c @ c.conj().T).toarray() * scales * scales[:, None]
    before = f.logdet()
    f.update(c)
    assert f.logdet() - before == pytest.approx(np.linalg.slogdet(changed)[1] - np.linalg.slogdet(scaled)[1], abs=1e-6)
    f.downdate(c)
    assert f.logdet() == pytest.approx(before, abs=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("hermitian", "method"), [(True, "auto"), (True, "ldl"), (False, "auto")])
def test_a_system_is_solved_through_its_schur_complement(kind, dtype, hermitian, method):
    A, x = dominant(90, dtype, hermitian), random((90, 2), dtype)
    keep, b = np.random.default_rng(0).permutation(90)[:40], A @ x
    s = spargo.Schur(kind.sparse(2 * A), kind.dense(keep), method=method, **kind.options)
    s.refactor(kind.sparse(A))
    assert s.method == ("lu" if not hermitian else "cholesky" if method == "auto" else method)
    assert_close(kind.fetch(s.matrix), np.linalg.inv(np.linalg.inv(A.toarray())[keep][:, keep]), dtype)
    assert_close(kind.fetch(s.condense(kind.dense(b))), kind.fetch(s.matrix) @ x[keep], dtype)
    assert_close(kind.fetch(s.expand(kind.dense(x[keep, 0]), kind.dense(b[:, 0]))), x[:, 0], dtype)


def test_the_unknowns_to_keep_come_in_any_form():
    A = dominant(6)
    expected = spargo.schur(A.toarray(), [3, 4, 5])
    for keep in np.arange(6) > 2, slice(3, None), range(3, 6), np.array([3, 4, 5], "uint8"):
        assert_close(spargo.schur(A, keep), expected)
    assert spargo.schur(A, []).shape == (0, 0)
    for keep, error, words in [
        ([-1], ValueError, "entry 0 of keep is out of range"),
        ([1, 1], ValueError, "both 1"),
        ([0.5], TypeError, "integers"),
        ([True], ValueError, "the matrix has 6 rows"),
    ]:
        with pytest.raises(error, match=words):
            spargo.schur(A, keep)
    with pytest.raises(spargo.SingularMatrixError, match="no Schur complement") as caught:
        spargo.schur(np.array([[1.0, 1], [1, 0]]), [0])
    assert caught.value.row == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_normal_equations_take_new_weights(kind, dtype):
    A = sp.hstack([dominant(20, dtype, hermitian=False), dominant(20, dtype, seed=1)], format="csr")
    weights, b = np.exp(random(40)), random(20, dtype)
    f = spargo.cholesky_aat(kind.sparse(A), shift=0.5, **kind.options)
    f.refactor(weights=kind.dense(weights))
    assert f.shape == (20, 20)
    for scale in 1, 2:
        product = scale**2 * (A * weights @ A.conj().T).toarray() + 0.5 * np.eye(20)
        assert_close(kind.fetch(f.solve(kind.dense(b))), np.linalg.solve(product, b), dtype)
        f.refactor(kind.sparse(2 * A))


def test_a_growing_pattern_is_sent_to_cholesky_aat(device):
    A = sp.csr_array([[1.0, 1], [1, -1]])
    with pytest.raises(ValueError, match=r"entry \(0, 1\) is outside.*cholesky_aat"):
        spargo.cholesky(A @ A.T, device=device).refactor(A @ sp.diags_array([1.0, 2]) @ A.T)
    f = spargo.cholesky_aat(A, device=device)
    f.refactor(weights=[1, 2])
    assert_close(f.solve([2.0, 2.0]), np.ones(2))


def degenerate_program(seed, m=400, n=1200):
    """min cᵀx with A x = b and x ≥ 0. Its optimum has fewer than m positive unknowns, so A D Aᵀ becomes singular."""
    rng = np.random.default_rng(seed)
    entries = rng.choice([-1.0, 0, 1], (m, n - m), p=[2 / m, 1 - 4 / m, 2 / m])
    A, feasible = sp.csr_array(np.c_[entries, np.eye(m)]), rng.random(n) * (rng.random(n) < 0.1)
    return A, A @ feasible, rng.uniform(0.1, 1, n)


def step_length(positive, change):
    return 0.995 / max(0.995, (-change / positive).max())


def ends_at_an_optimum(seed, device):
    """Mehrotra's predictor-corrector method."""
    A, b, c = degenerate_program(seed)
    f, y, x, s = spargo.cholesky_aat(A, regularize=True, device=device), 0 * b, 1 + 0 * c, 1 + 0 * c

    def newton_step(complementarity):
        dual_residual = c - A.T @ y - s
        dy = f.solve(b - A @ (x + (complementarity - x * dual_residual) / s))
        ds = dual_residual - A.T @ dy
        return (complementarity - x * ds) / s, dy, ds

    for _ in range(60):
        if (mu := np.mean(x * s)) < 1e-10 and np.linalg.norm(A @ x - b) < 1e-7:
            return True
        f.refactor(weights=x / s)
        dx, _, ds = newton_step(-x * s)
        predicted = np.mean((x + step_length(x, dx) * dx) * (s + step_length(s, ds) * ds))
        dx, dy, ds = newton_step(predicted**3 / mu**2 - x * s - dx * ds)
        x, y, s = x + step_length(x, dx) * dx, y + step_length(s, ds) * dy, s + step_length(s, ds) * ds
    return False


def test_degenerate_programs_end(device):
    assert sum(ends_at_an_optimum(seed, device) for seed in range(12)) >= 11


@pytest.mark.parametrize("dtype", DTYPES)
def test_updates_take_vectors_and_sparse_columns(kind, dtype):
    A, b = dominant(30, dtype), random(30, dtype)
    f, whole = spargo.cholesky(kind.sparse(A), **kind.options), A.toarray()
    vector, columns = b * (np.arange(30) % 14 == 0), sp.csc_array(dominant(30, dtype, seed=1)[:, :3] / 4)
    f.selected_inverse()
    f.update(kind.dense(vector))
    f.update(kind.sparse(columns))
    whole = whole + np.outer(vector, vector.conj()) + (columns @ columns.conj().T).toarray()
    assert_close(kind.fetch(f.solve(kind.dense(b))), np.linalg.solve(whole, b), dtype)
    assert_close(kind.fetch_sparse(f.selected_inverse()), np.linalg.inv(whole) * (whole != 0), dtype)
    p, L = kind.fetch(f.permutation), kind.fetch_sparse(f.L)
    assert_close(L @ L.conj().T, whole[p][:, p])

    with pytest.raises(spargo.NotPositiveDefiniteError):
        f.downdate(kind.dense(10 * vector))
    assert np.array_equal(kind.fetch_sparse(f.L), L)
    f.downdate(kind.sparse(columns))
    f.downdate(list(vector))
    assert_close(kind.fetch(f.solve(kind.dense(b))), np.linalg.solve(A.toarray(), b), dtype)
