"""GaussianProcess, and a Vecchia model's posterior."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

import spargo
from spargo import GaussianProcess


def survey(n=300, dimensions=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, dimensions))
    return X, np.sin(5 * X[:, 0]) * np.cos(3 * X[:, -1]) + 0.1 * rng.standard_normal(n)


@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5, np.inf])
def test_all_neighbours_give_scikit_learns_process(device, smoothness):
    sk = pytest.importorskip("sklearn.gaussian_process")
    (X, y), new = survey(120), survey(50, seed=1)[0]
    kernel = 1.3 * sk.kernels.Matern([0.3, 0.6], nu=smoothness) + sk.kernels.WhiteKernel(0.02)
    dense = sk.GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y)
    value, gradient = dense.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    fixed = {"variance": 1.3, "range": [0.3, 0.6], "nugget": 0.02}
    gp = GaussianProcess(smoothness, 119, trend="none", anisotropic=True, device=device, **fixed)
    found = gp.likelihood(X, y)(**fixed)
    np.testing.assert_allclose([found.negative_log_likelihood, *found.gradient], [-value, *-gradient], rtol=1e-9)
    np.testing.assert_allclose(gp.fit(X, y).predict(new, True), dense.predict(new, True), atol=1e-9)


def test_the_likelihood_is_gpboosts(device):
    """The value is that of GPBoost 1.8, with vecchia_ordering="none" and the rows in spargo's order."""
    found = GaussianProcess(1.5, 30, trend="none", device=device).likelihood(*survey(2000))(0.8, 0.3, 0.015)
    assert found.negative_log_likelihood == pytest.approx(-1430.3500862868823, rel=1e-11)


def test_results_are_of_the_inputs_kind(kind):
    X, y = survey()
    gp = GaussianProcess(**kind.options).fit(kind.dense(X), kind.dense(y))
    mean, std = map(kind.fetch, gp.predict(kind.dense(X[:9]), return_std=True))
    np.testing.assert_allclose((mean, std), GaussianProcess().fit(X, y).predict(X[:9], True), atol=1e-6)
    draws = kind.fetch(gp.sample_y(kind.dense(X[:9]), 400, random_state=1))
    assert draws.shape == (9, 400) and np.allclose(draws.std(1), std, rtol=0.2)
    assert gp.score(kind.dense(X), kind.dense(y)) > 0.9


def test_the_cloud_is_predicted_as_well_as_by_gpboost(data, device):
    modis = np.load(data / "fields/modis_temperature.npz")
    gp = GaussianProcess(0.5, trend="linear", device=device).fit(modis["train_locations"], modis["train_values"])
    mean, std = gp.predict(modis["test_locations"], return_std=True)
    errors = mean - modis["test_values"]
    assert np.sqrt(np.mean(errors**2)) <= 1.656 and 0.93 <= np.mean(abs(errors) < 1.96 * std) <= 0.97
    assert gp.variance_ / gp.range_ == pytest.approx(6.35 / 0.1185, rel=0.01)


@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5, np.inf])
def test_fields_that_do_not_follow_the_model_are_fitted(device, smoothness):
    (X, _), rng = survey(1500), np.random.default_rng(1)
    for y, most_error in [
        (np.sin(6 * X[:, 0]) + X[:, 1] ** 2, 0.02),
        (X @ [1.0, 2.0], 0.01),
        (np.sign(X[:, 0] - X[:, 1]), 0.35),
        (np.sin(60 * X[:, 0]), 0.5),
        (rng.standard_normal(1500), 1.1),
        (rng.standard_cauchy(1500), np.inf),
    ]:
        for anisotropic in False, True:
            gp = GaussianProcess(smoothness, anisotropic=anisotropic, device=device).fit(X[100:], y[100:])
            assert np.std(gp.predict(X[:100]) - y[:100]) < most_error * y[:100].std()


def test_one_quick_coordinate_is_not_taken_for_noise(device):
    (X, _), rng = survey(1000, 3), np.random.default_rng(1)
    y = np.sin(100 * X[:, 2]) + X[:, 0] + 0.1 * rng.standard_normal(1000)
    assert GaussianProcess(anisotropic=True, device=device).fit(X, y).nugget_ == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("dimensions", [10, 16])
def test_irrelevant_coordinates_get_long_ranges(device, dimensions):
    """Friedman's first function."""
    (X, _), rng = survey(800, dimensions), np.random.default_rng(1)
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    gp = GaussianProcess(anisotropic=True, device=device).fit(X, y + rng.standard_normal(800))
    assert gp.range_[5:].min() > gp.range_[:5].max() and gp.n_iter_ < 120 and np.std(gp.predict(X) - y) < 0.5


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_field_with_two_scales_gets_the_higher_maximum(device, seed):
    rng = np.random.default_rng(seed)
    t = np.sort(rng.random(600) * rng.choice([600, 1000]))
    X, y = t[:, None], 5 * np.sin(t / 100) + 0.3 * np.sin(t / 2) + 0.2 * rng.standard_normal(600)
    profile = [GaussianProcess(range=it).fit(X, y).negative_log_likelihood_ for it in np.geomspace(5, 2000, 12)]
    assert GaussianProcess(device=device).fit(X, y).negative_log_likelihood_ < min(profile) + 1e-3


def test_a_plane_is_fitted_by_a_rough_covariance(device):
    """The Fisher information is then far from the Hessian in every direction."""
    X = np.round(8 * survey(600, 5)[0]) / 8
    assert GaussianProcess(0.5, anisotropic=True, device=device).fit(X, X.sum(1)).n_iter_ < 100


def test_uncorrelated_stations_give_the_variance_of_their_replicates():
    """The range then ends where it is too short to matter."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, noise = np.repeat(np.arange(8.0), 5)[:, None], 1e-3 * rng.standard_normal((8, 5))
        y = (-1) ** X[:, 0] * np.repeat(1 + rng.random(8), 5) + noise.ravel()
        assert GaussianProcess().fit(X, y).nugget_ == pytest.approx(noise.var(1, ddof=1).mean(), rel=0.01)


@pytest.mark.parametrize(("spread", "tolerance"), [(0.0, 1e-9), (0.004, 0.12)])
def test_clusters_do_not_hide_each_other(device, spread, tolerance):
    sk, rng = pytest.importorskip("sklearn.gaussian_process"), np.random.default_rng(0)
    X = (rng.random((20, 1, 2)) + spread * rng.standard_normal((20, 80, 2))).reshape(-1, 2)
    y, new = np.sin(6 * X[:, 0]) + 0.2 * rng.standard_normal(1600), rng.random((20, 2))
    kernel = sk.kernels.Matern(0.3) + sk.kernels.WhiteKernel(0.04)
    _, exact = sk.GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y).predict(new, True)
    _, std = GaussianProcess(variance=1, range=0.3, nugget=0.04, device=device).fit(X, y).predict(new, True)
    assert np.mean(abs(std / exact - 1)) < tolerance


def test_noise_is_not_hidden_in_a_nugget_of_zero():
    X, y = survey()
    with pytest.raises(ValueError, match="rows 0 and 300, counted from 0, differ at one site"):
        GaussianProcess(nugget=0).fit(np.r_[X, X[:1]], np.r_[y, 5])
    with pytest.raises(ValueError, match="too rough"):
        GaussianProcess(nugget=0).fit(np.r_[X, X[:9] + 1e-13], np.r_[y, y[:9] + 0.2])


def test_it_keeps_scikit_learns_contract():
    checks = pytest.importorskip("sklearn.utils.estimator_checks")
    with pytest.warns(UserWarning, match="does not inherit"):
        results = checks.check_estimator(GaussianProcess(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    from sklearn.model_selection import GridSearchCV

    search = GridSearchCV(GaussianProcess(), {"smoothness": [0.5, 2.5]}, cv=3).fit(*survey())
    assert search.best_params_ == {"smoothness": 2.5} and search.best_score_ > 0.9


def test_columns_go_by_name(tmp_path):
    pd = pytest.importorskip("pandas")
    X, y = survey(dimensions=3)
    frame = pd.DataFrame(40 * X, columns=["lat", "height", "lon"])
    y = pd.Series(y + 0.5 * frame["height"], dtype="Float64").mask(frame.index == 3)
    gp = GaussianProcess(sphere=True, covariate_columns=["height"]).fit(frame, y)
    plain = GaussianProcess(sphere=True).fit(40 * X[:, [2, 0]], y, covariates=40 * X[:, 1])
    assert gp.n_missing_ == 1 and gp.range_ == plain.range_ and list(gp.feature_names_in_) == list(frame)
    assert abs(gp.coefficients_[1] - 0.5) < 3 * gp.standard_errors_["coefficients"][1] < 0.01
    expected = plain.predict(40 * X[:5, [2, 0]], covariates=40 * X[:5, 1])
    for new in frame[:5], frame[:5].to_numpy(), frame[:5].iloc[:, ::-1].assign(name="well"):
        assert np.array_equal(pickle.loads(pickle.dumps(gp)).predict(new), expected)
    gp.save(tmp_path / "model.npz")
    loaded = GaussianProcess.load(tmp_path / "model.npz")
    assert loaded.sphere and np.array_equal(loaded.predict(frame[:5], covariates=frame[["height"]][:5]), expected)
    assert np.array_equal(loaded.predict(frame[:5]), expected)
    with pytest.raises(ValueError, match="the model has 1 covariate"):
        loaded.predict(frame[["lon", "lat"]])
    for method in gp.fit, gp.score:
        with pytest.raises(ValueError, match="y has the index of X in another order"):
            method(frame, y[::-1])
    with pytest.raises(ValueError, match='the coordinate "lon"'):
        gp.predict(frame.rename(columns={"lon": "east"}))


def test_the_command_gives_the_same_bits(tmp_path, device):
    X, y = survey()
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)

    def run(arguments):
        line = [sys.executable, "-m", "spargo", "gp", *arguments.split(), "--json", "--device", device]
        return json.loads(subprocess.run(line, cwd=tmp_path, check=True, capture_output=True).stdout)

    report, gp = run("fit X.npy y.npy -o m.npz"), GaussianProcess(device=device).fit(X, y)
    assert (report["range"], report["negative_log_likelihood"]) == (gp.range_, gp.negative_log_likelihood_)
    run("predict m.npz X.npy --draws draws.npy --count 2 --seed 7")
    assert np.array_equal(np.load(tmp_path / "draws.npy").T, gp.sample_y(X, 2, 7))


def test_damaged_models_are_refused(tmp_path):
    GaussianProcess().fit(*survey(20)).save(path := tmp_path / "model.npz")
    arrays = dict(np.load(path))
    for change, words in [
        ({"gp_format_version": 2}, "reads only 1"),
        ({"residuals": np.zeros(3)}, '"residuals" has 3 entries, but needs 20'),
        ({"range": [-1.0]}, "range must be positive"),
        ({"trend": ["linear"]}, "needs 3"),
        ({"locations": np.full((20, 2), np.nan)}, "finite"),
        ({"covariates": -1}, "not be negative"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=words):
            GaussianProcess.load(path)


def test_a_fit_that_does_not_converge_is_an_error():
    with pytest.raises(spargo.NotConvergedError, match="can still rise"):
        GaussianProcess(max_iterations=0).fit(*survey(30_000))


@pytest.fixture
def walks():
    return np.random.default_rng(0).standard_normal((80, 12)).cumsum(axis=1) + 3


def test_a_posterior_is_the_kalman_update(kind, walks):
    model, rng = spargo.Vecchia(bandwidth=2, **kind.options).fit(kind.dense(walks)), np.random.default_rng(1)
    C, mean = np.linalg.inv(kind.fetch_sparse(model.precision_)), kind.fetch(model.mean_)
    H, y, noise = np.eye(12)[[2, 5, 9]], rng.standard_normal((4, 3)), np.array([0.1, 0.0, 2.0])
    gain = C @ H.T @ np.linalg.inv(H @ C @ H.T + np.diag(noise))
    for observed in [2, 5, 9], kind.dense(H.any(0)), kind.dense(H), kind.sparse(sp.csr_array(H)):
        posterior = model.condition(observed, kind.dense(y), kind.dense(noise))
        np.testing.assert_allclose(kind.fetch(posterior.mean), mean + (y - H @ mean) @ gain.T, atol=1e-10)
        np.testing.assert_allclose(kind.fetch(posterior.std) ** 2, np.diag(C - gain @ H @ C), atol=1e-10)
    assert np.allclose(kind.fetch(posterior.sample(5, 0))[:, :, 5], y[:, 1])

    gappy = np.where(H.any(0), walks[:1], np.nan)
    filled, std = map(kind.fetch, model.fill(kind.dense(gappy), return_std=True))
    exact = model.condition([2, 5, 9], walks[0, [2, 5, 9]], 0)
    np.testing.assert_allclose([filled[0], std[0]], [exact.mean, exact.std], atol=1e-12)


def test_a_posterior_has_the_models_form(walks):
    pd, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    named = spargo.Vecchia(bandwidth=2).fit(pd.DataFrame(walks, columns=list("abcdefghijkl")))
    posterior = named.condition(["k", "b", "k"], [1.0, 2.0, np.nan], 0.0)
    assert posterior.mean[["k", "b"]].tolist() == pytest.approx([1, 2]) and posterior.std["b"] == 0
    y, noise = pd.Series({"b": 2.0, "k": 1.0}), pd.Series({"b": 0.0, "k": 9.0})
    expected, mask = named.condition([10, 1], [1.0, 2.0], [9.0, 0.0]), pd.Series(True, ["k", "b"])
    for H in ["k", "b"], [10, 1], mask.reindex(list("lkjihgfedcba"), fill_value=False):
        assert np.allclose(named.condition(H, y, noise[::-1]).mean, expected.mean)
        assert np.allclose(named.condition(H, y.to_frame().T, noise).std, expected.std)
    with pytest.raises(ValueError, match="labels of y"):
        named.condition(["k", "c"], y, 1.0)
    with pytest.raises(ValueError, match="names are numbers too"):
        spargo.Vecchia(bandwidth=2).fit(pd.DataFrame(walks, columns=range(1, 13))).condition([3], [1.0], 1.0)
    with pytest.raises(ValueError, match='"z" is not the name'):
        named.condition(["z"], [1.0], 1.0)
    maps = spargo.Vecchia(3).fit(xarray.DataArray(walks.reshape(80, 3, 4), dims=["time", "y", "x"]))
    posterior = maps.condition([5], [7.0], 0.0)
    assert posterior.std.dims == ("y", "x") and posterior.sample(2)[1, 1, 1] == pytest.approx(7)
