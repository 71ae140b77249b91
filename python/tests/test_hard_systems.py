"""Systems on which a plain residual misleads: each answer is right, or an error with its cause."""

import contextlib

import numpy as np
import pytest
import scipy.io
import scipy.optimize
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from models import band, convection, floating_bar, penalized, poisson

import spargo


def error(x, expected):
    return np.linalg.norm(x - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("weight", [1e10, 1e30])
@pytest.mark.parametrize(("method", "model"), [("auto", convection), ("bicgstab", convection), ("cg", poisson)])
def test_a_penalty_does_not_hide_the_other_rows(device, weight, method, model):
    A, b = penalized(model(32), weight)
    assert error(spargo.solve(A, b, method=method, device=device), spla.spsolve(A, b)) < 1e-5


def test_a_penalty_does_not_pass_an_old_solution(device):
    (A, first), (_, second) = penalized(poisson(32), 1e30), penalized(poisson(32), 1e30, load=1.0)
    solver = spargo.Solver(A, method="cholesky", device=device)
    assert error(solver.solve(second, x0=solver.solve(first)), spla.spsolve(A, second)) < 1e-12


def test_equations_in_other_units_are_solved(device):
    A = sp.block_diag([2 * sp.eye_array(256), 1e-10 * (poisson(16) + 0.3 * sp.eye_array(256, k=1))], format="csr")
    assert abs(spargo.solve(A, A @ np.ones(512), device=device) - 1).max() < 1e-5


@pytest.mark.parametrize(("dtype", "n", "excess", "bound"), [("f4", 200, 2e-4, 1e-4), ("f8", 3000, 1e-8, 1e-10)])
def test_a_nearly_symmetric_matrix_is_solved_as_given(device, dtype, n, excess, bound):
    A = band(n, -1, 2, -1 - excess).toarray().astype(dtype)
    assert error(spargo.solve(A, A @ np.ones(n, dtype), device=device), np.ones(n)) < bound


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_two_full_sets_of_dummies_have_a_factor_only_if_regularized(device, store):
    for seed in range(20):
        draw = np.random.default_rng(seed).integers
        design = np.c_[np.eye(30)[draw(30, size=2000)], np.eye(7)[draw(7, size=2000)]]
        with pytest.raises(spargo.NotPositiveDefiniteError) as failure:
            spargo.cholesky(store(design.T @ design), device=device)
        assert 0 <= failure.value.row < 37
        factor, y = spargo.cholesky(store(design.T @ design), regularize=True, device=device), draw(9, size=2000)
        assert factor.perturbed_pivots == 1
        assert error(design @ factor.solve(design.T @ y), design @ np.linalg.lstsq(design, y)[0]) < 1e-12


@pytest.mark.parametrize("seed", range(8))
def test_a_laplacian_is_solved_only_if_there_is_a_solution(device, seed):
    edges, b = sp.triu(poisson(12), 1).tocsr(), np.cos(np.arange(144))
    edges.data = np.random.default_rng(seed).uniform(0.5, 1.5, edges.nnz)
    A, b = sp.csr_array(sp.csgraph.laplacian(edges + edges.T)), b - b.mean()
    with pytest.raises(spargo.NoSolutionError, match="singular"):
        spargo.solve(A, b + 1e-5, device=device)
    x = spargo.solve(A, b, device=device)
    assert abs(x).max() < 100 and error(x - x.mean(), np.linalg.pinv(A.toarray(), rcond=1e-9) @ b) < 1e-10


@pytest.mark.parametrize("method", ["iterative", "cg", "bicgstab", "gmres"])
def test_an_iteration_without_a_solution_ends_soon_at_its_best(device, method):
    A, b = poisson(64), np.cos(np.arange(4096))
    A, b = sp.csr_array(A - sp.diags_array(A.sum(1))), b - b.mean() + 1e-6
    with pytest.raises(spargo.NotConvergedError, match="seems singular") as failure:
        spargo.solve(A, b, method=method, device=device)
    assert error(A @ failure.value.x, b) < 1.1 * 64e-6 / np.linalg.norm(b)
    assert failure.value.report.iterations < 1000


def test_missing_supports_are_named_at_once(device):
    K, load = floating_bar()
    with pytest.raises(spargo.NotPositiveDefiniteError) as of_factor:
        spargo.cholesky(K, device=device)
    with pytest.raises(spargo.NoSolutionError, match=f"row {of_factor.value.row}") as of_solve:
        spargo.solve(K, load, device=device)
    assert of_solve.value.report.iterations < 100 and of_solve.value.report.perturbed_pivots == 6


@pytest.mark.parametrize("n", [2000, 5000])
def test_an_answer_that_rounding_keeps_from_the_tolerance_has_an_honest_estimate(device, n):
    T, b = band(n, -1, 2, -1), np.full(n, float(n) ** -4)
    solver, i = spargo.Solver(T @ T, device=device), np.arange(1.0, n + 1)
    exact = b * i * (n + 1 - i) * (i * (n + 1 - i) + (n + 1) ** 2 + 1) / 24
    assert error(solver.solve(b), exact) < 10 * solver.report.error_estimate < 1e-6
    assert solver.report.converged and not solver.report.met_tolerance


def beam(n):
    return band(n, -1, 2, -1) @ band(n, -1, 2, -1)


ILL_CONDITIONED = {
    "beam": beam,
    "dense-beam": lambda n: beam(n).toarray(),
    "indefinite-beam": lambda n: sp.block_diag([127 * beam(n), [[1, 2], [2, 1]]], format="csr"),
    "string": lambda n: band(n, -1, 2, -1),
    "plate": lambda n: poisson(n) @ poisson(n),
}


@pytest.mark.parametrize(
    ("model", "dtype", "n", "must_be_solved"),
    [
        *[("beam", "f4", n, n <= 80) for n in (60, 80, 100, 150, 200, 300, 500, 1000, 3000)],
        *[("dense-beam", "f4", n, n <= 80) for n in (60, 80, 150, 300)],
        *[("indefinite-beam", "f4", n, False) for n in (111, 140, 169, 176)],
        *[("beam", "f8", n, n <= 20_000) for n in (20_000, 45_428, 50_000)],
        *[("string", "f4", n, n <= 3000) for n in (3000, 10_000, 30_000)],
        *[("plate", "f4", n, n <= 100) for n in (100, 200)],
    ],
)
def test_a_small_residual_does_not_pass_an_ill_conditioned_system(device, model, dtype, n, must_be_solved):
    """The entries are small integers, so the solution is exactly 1."""
    A = ILL_CONDITIONED[model](n).astype(dtype)
    ones = np.ones(A.shape[0], dtype)
    try:
        assert error(spargo.solve(A, A @ ones, device=device), ones) < (1e-4 if must_be_solved else 1e-2)
    except spargo.NotConvergedError as failure:
        assert not must_be_solved and ("ill-conditioned" in str(failure) or "two correct digits" in str(failure))


def test_an_ill_conditioned_matrix_gets_a_regularized_factor(device):
    """With its last pivot lifted it is still within rounding of a singular matrix, but has no other to lift."""
    factor = spargo.cholesky(beam(150).toarray().astype("f4"), regularize=True, device=device)
    assert factor.perturbed_pivots <= 1 and np.isfinite(factor.L).all()


@pytest.mark.parametrize(
    ("seed", "sizes", "is_shuffled"),
    [
        pytest.param(4289, (90, 260), False, id="an-eigenvalue-far-below-epsilon"),
        pytest.param(4403, (90, 260), True, id="many-lifted-pivots"),
        pytest.param(100_040, (260, 520), False, id="no-factor-gmres"),
        pytest.param(100_380, (260, 520), False, id="no-factor-cg"),
    ],
)
def test_the_least_mode_of_an_uneven_beam_is_no_null_vector(device, seed, sizes, is_shuffled):
    rng = np.random.default_rng(seed)
    n = rng.integers(*sizes)
    A = (band(n, -1, 2, -1) @ sp.diags_array(rng.integers(1, 4, n) * 1.0) @ band(n, -1, 2, -1)).toarray()
    order = rng.permutation(n) if is_shuffled else np.arange(n)
    A, ones = A[order][:, order].astype("f4"), np.ones(n, "f4")
    with contextlib.suppress(spargo.NotConvergedError):
        assert error(spargo.solve(A, A @ ones, device=device), ones) < 1e-2


def test_a_wrong_guess_with_a_small_residual_is_not_returned(device):
    A, ones = beam(2000), np.ones(2000)
    guess = ones + np.sin(np.pi * np.arange(1, 2001) / 2001)
    assert error(A @ guess, A @ ones) < 1e-8
    assert error(spargo.solve(A, A @ ones, x0=guess, device=device), ones) < 1e-8


def test_a_batch_tells_a_null_space_from_ill_conditioning(device):
    path = band(150, -1, 2, -1).toarray()
    laplacian, x = (path - np.diag(path.sum(1))) / 3, np.cos(np.arange(150))
    A = np.stack([laplacian, path, beam(150).toarray()]).astype("f4")
    b = np.stack([laplacian @ x, path @ x, A[2].sum(1)]).astype("f4")
    with pytest.raises(np.linalg.LinAlgError, match="matrix 2 of the batch"):
        spargo.solve(A, b, device=device)
    first, second = spargo.solve(A[:2], b[:2], device=device)
    assert error(first - first.mean(), x - x.mean()) < 1e-3 and error(second, x) < 1e-3


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("spread", [0, 0.5])
def test_a_rounded_laplacian_has_a_null_space(device, dtype, spread):
    edges, rng = sp.triu(poisson(150), 1).tocsr(), np.random.default_rng(0)
    edges.data = rng.uniform(1 - spread, 1 + spread, edges.nnz) / 3.3
    A, expected = sp.csr_array(sp.csgraph.laplacian(edges + edges.T)), rng.standard_normal(150**2)
    solver = spargo.Solver(A.astype(dtype), device=device)
    x = solver.solve(A @ expected)
    assert error(x - x.mean(), expected - expected.mean()) < 1e-3 and solver.report.iterations < 10


@pytest.mark.parametrize("seed", range(6))
def test_a_laplacian_of_high_contrast_is_solved_though_too_many_pivots_are_lifted(device, seed):
    edges, rng = sp.triu(poisson(30), 1).tocsr(), np.random.default_rng(seed)
    edges.data = np.exp(2 * rng.standard_normal(edges.nnz))
    A, expected = sp.csr_array(sp.csgraph.laplacian(edges + edges.T)), rng.standard_normal(900)
    x = spargo.solve(A.astype("f4"), (A @ expected).astype("f4"), device=device)
    assert error(x - x.mean(), expected - expected.mean()) < 1e-3


def test_a_transposed_jacobian_is_solved(device, data):
    A = sp.csr_array(scipy.io.mmread(data / "general/opm_spe1.mtx.gz"))
    b = np.ones(A.shape[0])
    x = spargo.solve(A.T.tocsr(), b, block_size=3, device=device)
    assert error(x, spla.spsolve(A.T.tocsr(), b)) < 1e-6
    assert np.array_equal(x, spargo.solve(A, b, block_size=3, transpose=True, device=device))


def test_a_badly_scaled_system_is_solved_in_single_precision(device):
    scale, b = 10 ** np.random.default_rng(0).uniform(-5, 5, 100), np.ones(100, "f4")
    A = sp.csr_array((poisson(10) + 4 * sp.eye_array(100)).toarray() * np.outer(scale, scale)).astype("f4")
    expected = np.linalg.solve(A.toarray() / np.outer(scale, scale), b / scale) / scale
    for x in spargo.cholesky(A, device=device).solve(b), spargo.solve(A, b, device=device):
        assert error(x, expected) < 1e-6


def test_an_indefinite_preconditioner_gives_way(device):
    A, b = poisson(40) @ poisson(40), np.ones(1600)
    solver = spargo.Solver(A, method="iterative", device=device)
    assert error(solver.solve(b), spla.spsolve(A, b)) < 1e-7 and solver.report.iterations < 300
    assert "indefinite" in solver.report.notes[0]


def test_helmholtz_takes_the_iterations_of_complex_arithmetic(device):
    A, b, steps = poisson(64) - 0.03 * (1 + 0.2j) * sp.eye_array(4096), np.eye(1, 4096, 1300, complex)[0], []
    spla.bicgstab(A, b, M=spargo.ilu0(A), rtol=1e-8, callback=steps.append)
    solver = spargo.Solver(A, method="bicgstab", device=device)
    assert error(solver.solve(b), spla.spsolve(A, b)) < 1e-6 and solver.report.iterations < 1.3 * len(steps)


def test_an_interior_point_method_finishes_degenerate_programs(device):
    """Mehrotra's method, whose normal equations A D Aᵀ become singular to working precision near the optimum."""

    def reach(v, dv):
        return min(1, 0.995 * np.min(-v[dv < 0] / dv[dv < 0], initial=9))

    def direction(gap):
        dy = factor.solve(primal + A @ (x / s * dual - gap / s))
        ds = dual - A.T @ dy
        return (gap - x * ds) / s, dy, ds

    rng, m, n, lifted = np.random.default_rng(0), 100, 300, 0
    for _ in range(4):
        signs = rng.choice([-1.0, 1.0], (m, n - m)) * (rng.random((m, n - m)) < 4 / m)
        A = sp.csr_array(np.c_[signs, np.eye(m)])
        b, c = A @ (rng.random(n) * (rng.random(n) < 0.1)), rng.uniform(0.1, 1, n)
        x, s, y = np.ones(n), np.ones(n), np.zeros(m)
        for _ in range(40):
            primal, dual, mu = b - A @ x, c - A.T @ y - s, x @ s / n
            if mu < 1e-10 and np.linalg.norm(primal) < 1e-7:
                break
            factor = spargo.cholesky(A @ sp.diags_array(x / s) @ A.T, regularize=True, device=device)
            lifted += factor.perturbed_pivots
            dx, dy, ds = direction(-x * s)
            centering = ((x + reach(x, dx) * dx) @ (s + reach(s, ds) * ds) / n / mu) ** 3
            dx, dy, ds = direction(centering * mu - x * s - dx * ds)
            x, y, s = x + reach(x, dx) * dx, y + reach(s, ds) * dy, s + reach(s, ds) * ds
        assert c @ x == pytest.approx(scipy.optimize.linprog(c, A_eq=A, b_eq=b).fun, rel=1e-6)
    assert lifted > 0


@pytest.mark.parametrize(("method", "dtype"), [("gmres", "f8"), ("iterative", "f4"), ("auto", "f8")])
def test_the_best_iterate_is_a_least_squares_solution_of_moderate_size(device, method, dtype):
    A, b = poisson(10), np.sin(np.arange(100.0))
    A, b = sp.csr_array(0.1 * (A - sp.diags_array(A.sum(1)))), b - b.mean() + 0.01
    with pytest.raises(spargo.NoSolutionError) as failure:
        spargo.solve(A.astype(dtype), b.astype(dtype), method=method, device=device)
    assert np.linalg.norm(b - A @ failure.value.x) < 0.105 and abs(failure.value.x).max() < 100


def test_conjugate_gradients_are_not_chosen_for_an_unsymmetric_preconditioner(device):
    A, b, rows = poisson(6).tocoo(), np.ones(36), np.arange(31)
    one_sided_zeros = sp.csr_array((np.r_[A.data, 0 * rows], (np.r_[A.row, rows], np.r_[A.col, rows + 5])))
    for matrix, m in (one_sided_zeros, "ilu0"), (A, spla.splu(sp.tril(A, format="csc"))):
        solver = spargo.Solver(matrix, method="iterative", preconditioner=m, device=device)
        assert error(solver.solve(b), spla.spsolve(A.tocsr(), b)) < 1e-7 and solver.report.iterations < 30
