"""Arrays as people have them."""

import gc
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from kinds import Bare, assert_close, dominant, random

import spargo

WAYS_TO_SOLVE = [spargo.solve, lambda A, b: spargo.cholesky(A).solve(b)]


@pytest.mark.parametrize("solve", WAYS_TO_SOLVE)
@pytest.mark.parametrize("flavour", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_format_of_scipy_is_taken(solve, format, flavour):
    A, b = dominant(12), random(12)
    assert_close(solve(getattr(sp, f"{format}_{flavour}")(A), b), np.linalg.solve(A.toarray(), b))


@pytest.mark.parametrize("solve", WAYS_TO_SOLVE)
@pytest.mark.parametrize("blocks", [(3, 3), (2, 3), (12, 12)])
def test_any_blocks_are_taken(solve, blocks):
    A, b = dominant(12), random(12)
    assert_close(solve(A.tobsr(blocks), b), np.linalg.solve(A.toarray(), b))


@pytest.mark.parametrize("solve", WAYS_TO_SOLVE)
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("make", [sp.csr_array, sp.csc_array])
def test_unsorted_repeated_and_read_only_entries_are_left_alone(solve, index, make):
    A = make(([1, 1, 3, 3, 1], np.array([1, 0, 0, 1, 0], index), np.array([0, 3, 5], index)))
    for array in A.data, A.indices, A.indptr:
        array.flags.writeable = False
    assert_close(solve(A, [5, 4]), np.ones(2), "float64")
    assert A.indices.dtype == index and A.indices.tolist() == [1, 0, 0, 1, 0]


def layouts(x):
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    strided, reversed_ = np.repeat(x, 2, axis=-1)[..., ::2], x[::-1].copy()[::-1]
    return [x.copy(), np.asfortranarray(x), strided, reversed_, unaligned, x.astype(">f8"), x.tolist(), Bare(x)]


def test_every_layout_gives_the_same():
    A, b, g = dominant(6), random((6, 4)), spargo.Graph(range(6), range(6))
    expected, model = np.linalg.solve(A.toarray(), b), spargo.Vecchia(bandwidth=1, lam=0).fit(b)
    for matrix, rhs in zip(layouts(A.toarray()), layouts(b), strict=True):
        before = pickle.dumps([x for x in (matrix, rhs) if not isinstance(x, Bare)])
        for solve in WAYS_TO_SOLVE:
            assert_close(solve(matrix, rhs), expected)
            assert_close(solve(A, rhs), expected)
        assert np.array_equal(spargo.gspmm(g, "copy_lhs", "sum", rhs), b)
        assert spargo.Vecchia(bandwidth=1, lam=0).fit(rhs).score(rhs) == model.score(b)
        assert pickle.dumps([x for x in (matrix, rhs) if not isinstance(x, Bare)]) == before


def test_views_of_any_library_are_taken(kind):
    A, b = dominant(6, "complex128").toarray(), random((4, 12), "complex128")
    given_a, given_b = kind.dense(A), kind.dense(b)
    x = spargo.cholesky(given_a.T, **kind.options).solve(given_b.conj().T[::2])
    assert_close(kind.fetch(x), np.linalg.solve(A.T, b.conj().T[::2]))
    assert np.array_equal(kind.fetch(given_a), A) and np.array_equal(kind.fetch(given_b), b)


@pytest.mark.parametrize(
    ("of_matrix", "of_rhs", "expected"),
    [("int8", "bool", "float64"), ("float32", "float16", "float32"), ("float32", "float64", "float64")]
    + [("uint64", "complex64", "complex128"), ("float32", "complex64", "complex64")],
)
def test_types_are_promoted(of_matrix, of_rhs, expected):
    A = np.array([[2, 0], [0, 4]], of_matrix)
    for matrix in A, sp.csr_array(A):
        assert_close(spargo.solve(matrix, np.ones(2, of_rhs)), np.array([0.5, 0.25]), expected)


def test_nothing_is_dropped_silently():
    with pytest.raises(TypeError, match="must be real"):
        spargo.cholesky(np.eye(2)).refactor(np.eye(2) + 0j)
    with pytest.raises(TypeError, match="at most double precision"):
        spargo.cholesky(np.eye(2, dtype=np.clongdouble))
    with pytest.raises(TypeError, match="must hold integers"):
        spargo.Graph([0.5], [1.0])
    with pytest.raises(ValueError, match="NaN"):
        spargo.solve(np.eye(2), np.ma.array([1, 2], mask=[0, 1]))


def test_results_are_writable_and_outlive_their_maker(kind):
    L = spargo.cholesky(kind.dense(4 * np.eye(300)), **kind.options).L
    gc.collect()
    spargo.cholesky(kind.dense(np.eye(300)), **kind.options)
    L += 1
    assert np.array_equal(kind.fetch(L), 2 * np.eye(300) + 1)


def test_an_empty_system_has_an_empty_solution():
    for A in sp.csr_array((0, 0)), np.empty((0, 0)):
        assert spargo.solve(A, np.empty(0)).shape == (0,) and spargo.cholesky(A).logdet() == 0
    assert spargo.solve(sp.eye_array(3), np.empty((3, 0))).shape == (3, 0)


@pytest.mark.gpu
def test_work_moves_between_devices_and_libraries():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    A, b = dominant(30), random((30, 2))
    expected = np.linalg.solve(A.toarray(), b)
    on_gpu = torch.tensor(A.toarray(), device="cuda")
    for f in spargo.cholesky(on_gpu.to_sparse_csr(), device="cpu"), spargo.cholesky(on_gpu), spargo.Solver(A):
        assert_close(f.solve(cupy.asarray(b)).get(), expected)
        assert_close(f.solve(b), expected)
    assert spargo.cholesky(A, device="auto").device == "cuda:0"

    bare = spargo.solve(Bare(on_gpu), Bare(torch.tensor(b, device="cuda")))
    with pytest.raises(ValueError, match="stream 0"):
        bare.__dlpack__(stream=0)
    assert_close(torch.from_dlpack(bare).cpu().numpy(), expected)
    bare = spargo.solve(A, Bare(torch.tensor(b, device="cuda")), device="cuda")
    assert_close(cupy.from_dlpack(bare).get(), expected)


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_jax_gets_its_own_arrays(platform, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    A, b, device = dominant(30, "float32"), random((30, 2), "float32"), jax.devices(platform)[0]
    for matrix in A.toarray(), (A.data, A.indices, A.indptr):
        x = spargo.solve(jax.device_put(matrix, device), jax.device_put(b, device))
        assert x.device == device
        assert_close(np.asarray(x), np.linalg.solve(A.toarray(), b))
