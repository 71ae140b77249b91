import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from kinds import DTYPES, random

import spargo


def error(x, expected):
    return np.linalg.norm(x - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_hierarchy_preconditions(kind, dtype):
    A, expected = spargo.gallery.matrix("poisson-2d-40").astype(dtype), random(1600, dtype)
    m = spargo.amg(kind.sparse(A), **kind.options)
    assert m.levels >= 3 and 1 < m.operator_complexity < 3
    solver = spargo.Solver(kind.sparse(A), method="cg", preconditioner=m, **kind.options)
    assert error(kind.fetch(solver.solve(kind.dense(A @ expected))), expected) < 1e4 * np.finfo(dtype).eps ** 0.75
    assert solver.report.iterations < 20

    before = kind.fetch(m.solve(kind.dense(expected)))
    m.refactor(kind.sparse(2 * A))
    assert np.array_equal(2 * kind.fetch(m.solve(kind.dense(expected))), before)


@pytest.mark.parametrize("name, make", [("convection-3d-14", spargo.amg), ("waterflood-20x20x4", spargo.cpr)])
def test_scipy_iterates_with_it(device, name, make):
    A = spargo.gallery.matrix(name)
    expected = random(A.shape[0])
    x, info = scipy.sparse.linalg.bicgstab(A, A @ expected, M=make(A, device=device), rtol=1e-12, maxiter=25)
    assert info == 0 and error(x, expected) < 1e-6


def test_rigid_motions_help(kind):
    A, points = spargo.gallery.matrix("elasticity-2d-40"), spargo.gallery.coordinates("elasticity-2d-40")
    modes = np.c_[np.tile(np.eye(2), (1600, 1)), (points[:, ::-1] * [-1, 1]).ravel()]

    def iterations(**options):
        solver = spargo.Solver(kind.sparse(A), preconditioner="amg", **options, **kind.options)
        solver.solve(kind.dense(random(3200)))
        assert solver.report.levels >= 2 and solver.report.pressure_index is None
        return solver.report.iterations

    with_points = iterations(coordinates=kind.dense(points))
    assert abs(iterations(null_space=kind.dense(modes)) - with_points) <= 1
    assert with_points < 0.8 * iterations(null_space="constant")


def test_cpr_takes_a_scalar_matrix_and_weights(kind):
    A, expected = sp.csr_array(spargo.gallery.matrix("waterflood-20x20x4")), random(3200)
    m = spargo.cpr(kind.sparse(A), block_size=2, weights=kind.dense(np.ones((1600, 2))), **kind.options)
    assert m.pressure_index == 0
    x = spargo.solve(kind.sparse(A), kind.dense(A @ expected), preconditioner=m, rtol=1e-12, **kind.options)
    assert error(kind.fetch(x), expected) < 1e-6


def test_a_gradient_goes_through_multigrid(torch_kind):
    A, w = spargo.gallery.matrix("convection-2d-30"), random(900, seed=1)
    b = torch_kind.dense(random(900)).requires_grad_()
    (spargo.solve(torch_kind.sparse(A), b, preconditioner="amg") @ torch_kind.dense(w)).backward()
    assert error(torch_kind.fetch(b.grad), scipy.sparse.linalg.spsolve(A.T.tocsc(), w)) < 1e-6


def test_bad_input_is_named():
    A = spargo.gallery.matrix("poisson-2d-20")
    hollow = A.copy()
    hollow[33, 33] = 0
    with pytest.raises(spargo.FactorizationError, match="row 33 has a zero on the diagonal") as caught:
        spargo.amg(hollow)
    assert caught.value.row == 33
    for kind, words, call in [
        (ValueError, "399 rows", lambda: spargo.amg(A, near_null_space=np.ones(399))),
        (ValueError, "either", lambda: spargo.amg(A, near_null_space=np.ones(400), coordinates=np.ones((400, 2)))),
        (ValueError, "chebyshev", lambda: spargo.amg(A, smoother="sor")),
        (TypeError, "must be an array", lambda: spargo.solve(A, np.ones(400), coordinates="nodes.csv")),
        (ValueError, "block size", lambda: spargo.cpr(A)),
    ]:
        with pytest.raises(kind, match=words):
            call()


@pytest.mark.parametrize("contrast", [1e-6, 1e-8, 1e-9])
def test_new_barriers_leave_no_hidden_error(device, contrast):
    """The first hierarchy knows nothing of the compartments, whose levels hardly show in the residual."""
    side = 32
    even = sp.coo_array(sp.triu(spargo.gallery.matrix(f"poisson-3d-{side}"), 1))
    is_barrier = (np.indices((side,) * 3) % 6 == 3).any(axis=0).ravel()
    b = 1.0 * (np.arange(side**3) < side**2)

    def diffusion(barrier):
        conductances = np.where(is_barrier[even.row] | is_barrier[even.col], barrier, 1.0)
        flux = sp.csr_array((conductances, even.coords), even.shape)
        return sp.csr_array(sp.diags_array((flux + flux.T).sum(axis=1) + b) - flux - flux.T)

    solver = spargo.Solver(diffusion(1.0), device=device)
    solver.refactor(diffusion(contrast))
    assert abs(solver.solve(b) - 1).max() < 1e-3
