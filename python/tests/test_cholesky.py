import numpy as np
import pytest
import scipy.sparse as sp
from kinds import DTYPES, assert_close, dominant, random

import spargo


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_array, lambda A: sp.tril(A, format="csc")])
def test_a_sparse_factor_multiplies_back(kind, dtype, store):
    f, b = spargo.cholesky(kind.sparse(store(dominant(50, dtype))), **kind.options), random((50, 3), dtype)
    for seed in 1, 2:
        A = dominant(50, dtype, seed=seed)
        f.refactor(kind.sparse(store(A)), shift=0.5)
        A, L, p = A.toarray() + 0.5 * np.eye(50), kind.fetch_sparse(f.L), kind.fetch(f.permutation)
        assert np.array_equal(L, np.tril(L)) and np.count_nonzero(L) == f.nnz
        assert_close(L @ L.conj().T, A[p][:, p], dtype)
        assert f.logdet() == pytest.approx(np.linalg.slogdet(A)[1], rel=1e-5)
        assert_close(kind.fetch(f(kind.dense(b))), np.linalg.solve(A, b), dtype)
        assert_close(kind.fetch(f.solve_forward(kind.dense(b[:, 0])))[p], np.linalg.solve(L, b[p, 0]))
        assert_close(kind.fetch(f.solve_backward(kind.dense(b)))[p], np.linalg.solve(L.conj().T, b[p]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("leading", [(), (1,), (2, 3), (0,)])
def test_dense_factors_are_those_of_numpy(kind, dtype, leading):
    root, b = random((*leading, 7, 20), dtype), random((*leading, 7, 2), dtype)
    A = root @ root.conj().mT
    f = spargo.cholesky(kind.dense(2 * A), **kind.options)
    f.refactor(kind.dense(np.asfortranarray(A)))
    assert_close(kind.fetch(f.L), np.linalg.cholesky(A), dtype)
    assert_close(kind.fetch(f.inverse()), np.linalg.inv(A), dtype)
    assert_close(kind.fetch(f.solve(kind.dense(b))), np.linalg.solve(A, b), dtype)
    assert_close(kind.fetch(f.solve(kind.dense(b[..., 0]))), np.linalg.solve(A, b)[..., 0], dtype)
    assert np.allclose(kind.fetch(f.logdet()) if leading else f.logdet(), np.linalg.slogdet(A)[1], rtol=1e-5)
    assert np.array_equal(kind.fetch(f.permutation), range(7))
    upper = spargo.cholesky(kind.dense(np.triu(A)), triangle="upper", **kind.options)
    assert_close(kind.fetch(upper.L), np.linalg.cholesky(A), dtype)


def test_the_seed_decides_the_dissection():
    A = spargo.gallery.matrix("cube-20")
    first, again, other = (spargo.cholesky(A, ordering="dissection", seed=seed).permutation for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("is_sparse", [True, False])
def test_a_failure_names_its_row_and_leaves_the_factor_usable(kind, is_sparse):
    def given(rows):
        return kind.sparse(sp.csr_array(np.array(rows))) if is_sparse else kind.dense(np.array(rows))

    f, b = spargo.cholesky(given([[4.0, 2], [2, 2]]), ordering="natural", **kind.options), kind.dense(np.ones(2))
    with pytest.raises(spargo.NotPositiveDefiniteError) as failure:
        f.refactor(given([[4.0, 2], [2, 0.5]]))
    assert (failure.value.row, failure.value.matrix) == (1, None)
    with pytest.raises(ValueError, match="not positive definite|no values"):
        f.solve(b)
    with pytest.raises(ValueError, match="not symmetric"):
        f.refactor(given([[4.0, 1], [2, 2]]))
    with pytest.raises(ValueError, match="no values"):
        f.solve(b)
    with pytest.raises(ValueError, match="pattern|shape"):
        f.refactor(given(np.eye(3)))
    f.refactor(given([[4.0, 2], [2, 2]]))
    assert_close(kind.fetch(f.solve(b)), np.array([0, 0.5]))
    with pytest.raises(ValueError, match="right-hand side holds a NaN or an infinity in row 1"):
        f.solve(kind.dense(np.array([1, np.nan])))
    assert np.isnan(kind.fetch(f.solve(kind.dense(np.array([1, np.nan])), check_finite=False))).all()


def test_a_batch_names_the_matrix_that_fails(kind):
    with pytest.raises(spargo.NotPositiveDefiniteError) as failure:
        spargo.cholesky(kind.dense(np.stack([np.eye(3), np.diag([1.0, 1, -1])])), **kind.options)
    assert (failure.value.row, failure.value.matrix) == (2, 1)


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_a_lost_pivot_is_an_error(device, store):
    with pytest.raises(spargo.LostPivotError, match="singular") as failure:
        spargo.cholesky(store([[1, 1], [1, 1 + 2**-52]]), ordering="natural", device=device)
    assert failure.value.row == 1


def test_a_given_ordering_is_kept(kind):
    A, order = kind.sparse(dominant(9)), np.random.default_rng(0).permutation(9)
    assert np.array_equal(kind.fetch(spargo.cholesky(A, ordering=kind.dense(order)).permutation), order)
    for bad in [0] * 9, [-1] * 9, [0, 1]:
        with pytest.raises(ValueError, match="permutation|ordering"):
            spargo.cholesky(A, ordering=bad)


def test_indices_that_change_in_place_are_noticed():
    A = sp.csr_array([[4.0, 0, 0], [0, 4, 0], [1, 0, 4]])
    f = spargo.cholesky(A)
    f.refactor(A)
    A.indices[2] = 1
    with pytest.raises(ValueError, match="pattern"):
        f.refactor(A)


def test_a_factor_that_does_not_fit_is_a_memory_error():
    n = 500_000
    arrow = sp.coo_array((np.ones(n), (np.arange(n), np.zeros(n, int))), shape=(n, n)) + n * sp.eye_array(n)
    with pytest.raises(MemoryError, match="bytes are needed"):
        spargo.cholesky(arrow, ordering="natural")
