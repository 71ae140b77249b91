"""The gradients of a Cholesky factor's log-determinant and solves."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from kinds import assert_close, dominant, random

import spargo

torch = pytest.importorskip("torch")


def results(f, b):
    return f.logdet(), f.solve(b), f.solve_forward(b), f.solve_backward(b)


def triple(kind, A):
    return kind.dense(A.data).requires_grad_(), kind.dense(A.indices), kind.dense(A.indptr)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("triangle", [sp.tril, sp.triu])
@pytest.mark.parametrize("block_size", [1, 2])
def test_gradcheck_passes_on_one_triangle(torch_kind, dtype, triangle, block_size):
    A = triangle(dominant(8, dtype), format="csr")
    values, *structure = triple(torch_kind, A if block_size == 1 else A.tobsr((2, 2)))
    b, shift = torch_kind.dense(random((8, 2), dtype)).requires_grad_(), torch_kind.dense(0.5).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda values, shift, b: results(spargo.cholesky((values, *structure), shift=shift), b),
        (values, shift, b),
        fast_mode=True,
    )


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("leading", [(), (2,)])
@pytest.mark.parametrize("triangle", [None, "lower", "upper"])
def test_gradcheck_passes_on_dense_matrices(torch_kind, dtype, leading, triangle):
    A, b = (
        torch_kind.dense(x).requires_grad_()
        for x in (random((*leading, 4, 4), dtype) + 9 * np.eye(4), random((*leading, 4), dtype))
    )
    assert torch.autograd.gradcheck(
        lambda A, b: results(spargo.cholesky(A if triangle else A + A.mH, triangle=triangle), b), (A, b), fast_mode=True
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_array])
def test_a_sparse_tensor_gets_the_gradient_of_pytorchs_own_factor(torch_kind, dtype, store):
    A, b = dominant(40, dtype), torch_kind.dense(random((40, 3), "complex128" if dtype == "float64" else dtype))
    sparse, dense = torch_kind.sparse(store(A)).requires_grad_(), torch_kind.dense(A.toarray()).requires_grad_()
    f = spargo.cholesky(sparse)
    p, weights = f.permutation, b.roll(1, 0)
    L = torch.linalg.cholesky(dense[p][:, p])
    G = L[p.argsort()][:, p.argsort()].to(b.dtype)
    expected = 2 * L.diagonal().real.log().sum(), *(torch.linalg.solve(M, b) for M in (G @ G.mH, G, G.mH))
    for found, wanted in zip(results(f, b), expected, strict=True):
        (own,) = torch.autograd.grad((found * weights).real.sum(), sparse, retain_graph=True)
        (of_torch,) = torch.autograd.grad((wanted * weights).real.sum(), dense, retain_graph=True)
        assert_close(
            torch_kind.fetch_sparse(own), torch_kind.fetch(of_torch + of_torch.mH) / 2 * (A.toarray() != 0), dtype
        )


def test_entries_may_be_unsorted_repeated_or_fewer(torch_kind):
    indices, offsets = torch_kind.dense(np.array([0, 1, 0, 1, 2, 1])), torch_kind.dense(np.array([0, 1, 4, 6]))
    values = torch_kind.dense(np.array([3.0, 1, 0.5, 2, 4, -1])).requires_grad_()
    f, b = spargo.cholesky(sp.csr_array(np.tril(np.ones((3, 3))) + np.eye(3))), torch_kind.dense(random(3))

    def refactored(values):
        f.refactor((values, indices, offsets))
        return f.logdet() + f.solve(b).sum() + f.solve_backward(b).sum()

    (found,) = torch.autograd.grad(refactored(values), values)
    steps = 1e-6 * torch.eye(6, dtype=values.dtype, device=values.device)
    expected = [(refactored(values + step).item() - refactored(values - step).item()) / 2e-6 for step in steps]
    assert_close(torch_kind.fetch(found), np.array(expected))


def test_logdet_and_the_quadratic_form_are_those_of_a_density(torch_kind):
    A, x = dominant(30), random(30)
    values, *structure = triple(torch_kind, A)
    inverse, y = np.linalg.inv(A.toarray()), np.linalg.solve(A.toarray(), x)
    spargo.logdet((values, *structure)).backward()
    assert_close(torch_kind.fetch(values.grad), inverse[A.nonzero()])
    form = spargo.cholesky((values, *structure)).solve_forward(torch_kind.dense(x)).square().sum()
    assert_close(torch_kind.fetch(torch.autograd.grad(form, values)[0]), -np.outer(y, y)[A.nonzero()])
    constant = spargo.logdet((values.detach(), *structure))
    assert constant.device == values.device and constant.item() == pytest.approx(spargo.logdet(A))


def test_a_solve_has_second_derivatives(torch_kind):
    values, *structure = triple(torch_kind, sp.tril(dominant(5), format="csr"))
    b = torch_kind.dense(random(5)).requires_grad_()
    assert torch.autograd.gradgradcheck(lambda values, b: spargo.cholesky((values, *structure)).solve(b), (values, b))
    with pytest.raises(NotImplementedError, match="only a first derivative"):
        torch.autograd.grad(spargo.logdet((values, *structure)), values, create_graph=True)


@pytest.mark.parametrize("which", range(4))
def test_a_backward_pass_after_a_change_is_an_error(torch_kind, which):
    values, *structure = triple(torch_kind, dominant(10))
    b = torch_kind.dense(random(10))

    def fail(f):
        with pytest.raises(spargo.NotPositiveDefiniteError):
            f.refactor((-values, *structure))

    for change in lambda f: f.refactor((2 * values, *structure)), lambda f: f.update(b), fail:
        f = spargo.cholesky((values, *structure))
        result = results(f, b)[which]
        change(f)
        with pytest.raises(RuntimeError, match="the factor has changed"):
            result.sum().backward()

    f = spargo.cholesky((values, *structure))
    with torch.no_grad():
        values *= 2
    with pytest.raises(RuntimeError, match="changed in place"):
        results(f, b)[which].sum().backward()


def test_what_has_no_derivative_says_so(torch_kind):
    values, *structure = triple(torch_kind, dominant(10))
    f = spargo.cholesky((values, *structure))
    for result in f.inverse_diagonal(), f.selected_inverse().to_dense(), f.L.to_dense():
        with pytest.raises(NotImplementedError, match="no derivative"):
            (result.sum() + values.sum()).backward()
    for new in spargo.cholesky_aat, spargo.ldl, lambda A: spargo.schur(A, [0]):
        with pytest.raises(RuntimeError, match="no gradient"):
            new((values, *structure))


def test_a_learned_shift_is_kept_by_a_refactor(torch_kind):
    A, shift = dominant(10), torch_kind.dense(np.array([0.5])).requires_grad_()
    f = spargo.cholesky(torch_kind.sparse(A), shift=shift)
    with torch.no_grad():
        shift += 1
        f.refactor(torch_kind.sparse(A))
    f.refactor(torch_kind.sparse(A))
    f.logdet().backward()
    assert shift.grad.item() == pytest.approx(np.linalg.inv(A.toarray() + 1.5 * np.eye(10)).trace())


def test_the_example_finds_its_fields_parameters(torch_kind):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/markov_likelihood.py"))
    theta, _ = example["fit"](example["Field"](150, torch_kind.device))
    np.testing.assert_allclose(theta.tolist(), example["TRUTH"], rtol=0.25)


def test_pytorchs_sparse_tensors_give_no_wrong_derivative(torch_kind):
    A, b = dominant(6), torch_kind.dense(random(6))
    values, indices, offsets = triple(torch_kind, A)
    coo = torch.sparse_coo_tensor(torch_kind.dense(np.array(A.nonzero())), values, A.shape, check_invariants=True)
    with pytest.raises(NotImplementedError, match="only a first derivative"):
        torch.autograd.grad(spargo.cholesky(coo).solve(b).sum(), values, create_graph=True)

    # A factor of columns takes triplets too.
    f = spargo.cholesky(torch_kind.sparse(A.tocsc()))
    f.refactor(coo)
    assert_close(torch_kind.fetch(torch.autograd.grad(f.logdet(), values)[0]), np.linalg.inv(A.toarray())[A.nonzero()])

    order = torch_kind.dense(np.lexsort((-A.indices, A.nonzero()[0])))
    unsorted = torch.sparse_csr_tensor(offsets, indices[order], values[order], A.shape, check_invariants=False)
    for call in spargo.logdet, lambda A: spargo.solve(A, b):
        with pytest.raises(ValueError, match="sorted indices"):
            call(unsorted)
    assert spargo.logdet(unsorted.detach()).item() == pytest.approx(spargo.logdet(A))
