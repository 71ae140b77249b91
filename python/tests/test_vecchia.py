import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from kinds import assert_close, random
from scipy.stats import multivariate_normal

import spargo

SAMPLES = 5 + random((40, 12)).cumsum(axis=1)
PATTERN = sp.csr_array(np.tri(12) - np.tri(12, k=-3))


def closed_form(samples, pattern, lam):
    x, T = samples - samples.mean(axis=0), np.zeros(pattern.shape)
    for j, column in enumerate(pattern.T):
        rows = np.flatnonzero(column)
        w = np.linalg.solve(x[:, rows].T @ x[:, rows] + lam * np.eye(len(rows)), rows == j)
        T[rows, j] = w * np.sqrt(len(x) / w[rows == j])
    return T


def test_a_model_is_the_closed_form_and_its_gaussian(kind):
    model = spargo.Vecchia(lam=0.5, **kind.options).fit(kind.dense(SAMPLES), pattern=kind.sparse(PATTERN))
    T, mean, test = closed_form(SAMPLES, PATTERN.toarray(), 0.5), SAMPLES.mean(axis=0), SAMPLES[:3] + 1
    Q = T @ T.T
    assert_close(kind.fetch_sparse(model.factor_), T)
    assert_close(kind.fetch_sparse(model.precision_), Q)
    assert_close(kind.fetch(model.mean_), mean)
    assert (model.neighbors_, model.lam_, model.n_features_in_) == (2, 0.5, 12)

    densities = multivariate_normal(mean, np.linalg.inv(Q)).logpdf(test)
    assert_close(kind.fetch(model.score_samples(kind.dense(test))), densities)
    assert model.score(kind.dense(test)) == pytest.approx(densities.mean())
    assert_close(kind.fetch(model.transform(kind.dense(test))), (test - mean) @ T)

    draws = kind.fetch(model.sample(3000, random_state=1))
    assert abs(np.cov(((draws - mean) @ T).T) - np.eye(12)).max() < 0.12
    assert np.array_equal(kind.fetch(model.sample(2, 1)), draws[:2])
    assert not np.array_equal(*(kind.fetch(model.sample()) for _ in range(2)))

    gaps, expected = test.astype(np.float32), test.copy()
    gaps[:, :4] = np.nan
    expected[:, :4] = mean[:4] - np.linalg.solve(Q[:4, :4], Q[:4, 4:] @ (test - mean)[:, 4:].T).T
    assert_close(kind.fetch(model.fill(kind.dense(gaps))), expected, "float32")


def test_each_source_of_a_pattern_gives_the_same(kind):
    def fit(where, **options):
        return spargo.Vecchia(lam=0, **options, **kind.options).fit(kind.dense(SAMPLES), **where)

    first = fit({}, bandwidth=2)
    backwards = fit({"locations": kind.dense(np.arange(12))}, neighbors=2, ordering=range(11, -1, -1))
    for model in first, backwards, fit({"pattern": first}), fit({"pattern": kind.dense(PATTERN.toarray() > 0)}):
        assert_close(kind.fetch_sparse(model.factor_), closed_form(SAMPLES, PATTERN.toarray(), 0))
        assert np.array_equal(kind.fetch(model.permutation_), range(11, -1, -1))


def test_degenerate_sites_are_listed(kind):
    samples = kind.dense(np.where(np.arange(12) == 0, 1, SAMPLES))
    model = spargo.Vecchia(bandwidth=1, lam=0, max_diagonal=100, **kind.options).fit(samples)
    assert kind.fetch(model.singular_).tolist() == kind.fetch(model.clamped_).tolist() == [0]


def test_a_model_is_saved_and_pickled(kind, tmp_path):
    model = spargo.Vecchia(**kind.options).fit(kind.dense(SAMPLES), locations=random((12, 2)))
    model.save(tmp_path / "model.npz")
    T = kind.fetch_sparse(model.factor_)
    assert np.array_equal(sp.load_npz(tmp_path / "model.npz").toarray(), T)
    for same in spargo.Vecchia.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(same.factor_.toarray(), T) and same.score(SAMPLES) == pytest.approx(model.score(SAMPLES))
    with pytest.raises(FileNotFoundError):
        spargo.Vecchia.load(tmp_path / "none.npz")


def test_air_temperatures_have_the_published_likelihood(kind, data):
    years = np.random.default_rng(0).permutation(np.load(data / "fields/e1_airtemp_samples.npy"))
    sites = np.loadtxt(data / "fields/e1_airtemp_locs.csv", delimiter=",", skiprows=1)
    model = spargo.Vecchia(**kind.options).fit(kind.dense(years[:180]), locations=sites)
    assert -model.score(kind.dense(years[180:])) / 1813 == pytest.approx(-1.31, abs=0.05)


def test_misuse_is_refused():
    for options, where, words in [
        ({}, {}, "exactly one of"),
        ({"bandwidth": 1}, {"pattern": PATTERN}, "exactly one of"),
        ({"neighbors": 3}, {"pattern": PATTERN}, "neighbors is for locations"),
        ({}, {"pattern": PATTERN + PATTERN.T}, "not triangular"),
        ({}, {"locations": np.arange(11)}, "11 sites"),
        ({"lam": "best"}, {"pattern": PATTERN}, "lam must be"),
        ({"neighbors": -1}, {"locations": np.arange(12)}, "neighbors must be"),
        ({"ordering": "random"}, {"locations": np.arange(12)}, "unknown ordering"),
    ]:
        with pytest.raises(ValueError, match=words):
            spargo.Vecchia(**options).fit(SAMPLES, **where)
    with pytest.raises(ValueError, match="not fitted"):
        spargo.Vecchia().sample()
    assert not hasattr(spargo.Vecchia(), "factor_")


def test_scikit_learn_can_search_over_it():
    selection = pytest.importorskip("sklearn.model_selection")
    from sklearn.base import clone
    from sklearn.exceptions import NotFittedError
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.utils.validation import check_is_fitted

    search = selection.GridSearchCV(spargo.Vecchia(lam=0), {"neighbors": [0, 1, 11]})
    search.set_params(estimator__ordering="natural").fit(SAMPLES, locations=np.arange(12))
    assert repr(search.best_estimator_) == "Vecchia(neighbors=1, lam=0, ordering='natural')"
    check_is_fitted(search.best_estimator_)
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).score(SAMPLES)
    white = make_pipeline(StandardScaler(), spargo.Vecchia(bandwidth=11, lam=0)).fit_transform(SAMPLES)
    assert_close(white.T @ white / 40, np.eye(12))


def test_the_problem_has_the_derivatives_of_its_functions(kind):
    p = spargo.VecchiaProblem(kind.dense(SAMPLES), PATTERN, lam=0.5, min_diagonal=0.25, **kind.options)
    x, v, y = (random(size, seed=seed) for seed, size in enumerate([p.n, p.n, p.m]))

    def call(method, *arguments):
        return kind.fetch(method(*(kind.dense(it) if np.ndim(it) else it for it in arguments)))

    def slope(function):
        return (function(x + 1e-5 * v) - function(x - 1e-5 * v)) / 2e-5

    def matrix(structure, values):
        return sp.coo_array((values, tuple(map(kind.fetch, structure)))).toarray()

    assert call(p.gradient, x) @ v == pytest.approx(slope(lambda x: p.objective(kind.dense(x))))
    J, H = matrix(p.jacobianstructure(), call(p.jacobian, x)), matrix(p.hessianstructure(), call(p.hessian, x, y, 2))
    for product in J @ v, call(p.jacobian_product, x, v):
        assert_close(product, slope(lambda x: call(p.constraints, x)))
    for product in (H + np.tril(H, -1).T) @ v, call(p.hessian_product, x, y, 2, v):
        assert_close(product, slope(lambda x: 2 * call(p.gradient, x) + call(p.jacobian_transpose_product, x, y)))
    assert np.array_equal(kind.fetch_sparse(p.model(p.x0).factor_), np.eye(12))
    assert set(kind.fetch(p.lb)) == {-np.inf, 0.25} and set(kind.fetch(p.ub)) == {np.inf, 1e10}
    assert np.array_equal([kind.fetch(p.cl), kind.fetch(p.cu)], np.zeros((2, 12)))


def test_a_frame_of_locations_goes_by_its_names():
    lon, lat = np.random.default_rng(0).uniform(-85, 85, (2, 12))
    frame = pytest.importorskip("pandas").DataFrame({"Station": list("abcdefghijkl"), "lat": lat, "lon": lon})
    for sphere, columns in (True, [lon, lat]), (False, [lat, lon]):
        model = spargo.Vecchia(3, lam=0, sphere=sphere)
        expected = model.fit(SAMPLES, locations=np.column_stack(columns)).objective_
        assert model.fit(SAMPLES, locations=frame).objective_ == expected
