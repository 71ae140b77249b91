"""Vecchia estimation on data as stations and models give them: in mixed units, with repeats, labels and gaps."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from kinds import assert_close
from scipy.spatial.distance import cdist

import spargo

SITES = np.random.default_rng(1).random((400, 2))
FIELD = np.random.default_rng(0).normal(size=(300, 400)) @ np.linalg.cholesky(np.exp(-cdist(SITES, SITES) / 0.3)).T


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def with_gaps(samples, share):
    return np.where(np.random.default_rng(2).random(samples.shape) < share, np.nan, samples)


@pytest.fixture
def air(data):
    years = np.random.default_rng(0).permutation(np.load(data / "fields/e1_airtemp_samples.npy")).astype(float)
    return years[:180], years[180:], np.loadtxt(data / "fields/e1_airtemp_locs.csv", delimiter=",", skiprows=1)


@pytest.mark.parametrize(("other", "options"), [(0.05, {}), (1e5, {}), (1e-13, {"neighbors": 4, "lam": 0})])
def test_sites_in_small_units_get_draws_of_their_own_spread(device, other, options):
    units = np.where(SITES[:, 0] < 0.5, 1e-13, other)
    model = spargo.Vecchia(**options, device=device).fit(FIELD[:100] * units, locations=SITES)
    ratios = (model.sample(500, 0) / units).std(0)
    assert 0.7 < ratios.min() and ratios.max() < 1.3 and not len(model.clamped_)


def test_repeated_sites_leave_the_others_as_they_were(device):
    for copies in 0, 20:
        listed = np.r_[:400, :copies]
        model = spargo.Vecchia(device=device).fit(FIELD[:10, listed], locations=SITES[listed])
        gaps = FIELD[100:, listed]
        gaps[:, 200:260] = np.nan
        assert rms((model.fill(gaps)[:, :400] - FIELD[100:])[:, 200:260]) == pytest.approx(0.42, abs=0.01)
        assert model.singular_.tolist() == list(range(400, 400 + copies))


@pytest.mark.parametrize("copies", [0, 2, 5, 10, 40])
def test_an_analysis_works_with_stations_that_are_listed_twice(device, air, copies):
    (train, test, sites), rng = air, np.random.default_rng(1)
    listed = np.r_[:1813, np.random.default_rng(copies).choice(1813, copies, replace=False)]
    model = spargo.Vecchia(sphere=True, device=device).fit(train[:, listed], locations=sites[listed])
    assert (model.neighbors_, model.relative_lam_) == (15, pytest.approx(10**-4.5))
    seen, truth = rng.choice(1813, 100, replace=False), test[:, listed]
    H = sp.eye_array(len(listed), format="csr")[seen]
    innovation = truth[:, seen] + 0.3 * rng.standard_normal((60, 100)) - model.mean_[seen]
    step = spargo.cholesky(model.precision_ + H.T @ H / 0.09).solve(H.T @ innovation.T / 0.09)
    assert rms(model.mean_ + step.T - truth) == pytest.approx(0.295, abs=0.002)


@pytest.mark.parametrize(
    ("years", "share", "most"),
    [(180, 0, -1.317), (40, 0, -1.08), (180, 0.1, -1.28), (180, 0.3, -1.2), (180, 0.7, -0.5)],
)
def test_air_temperatures_keep_their_score(device, air, years, share, most):
    train, test, sites = air
    model = spargo.Vecchia(sphere=True, device=device).fit(with_gaps(train[:years], share), locations=sites)
    assert -model.score(test) / 1813 < most


def test_gaps_may_be_in_any_kind_of_array(kind):
    samples = with_gaps(FIELD[:50, :30], 0.1)
    samples[:, 4] = np.nan
    expected = spargo.Vecchia().fit(np.ma.masked_invalid(samples), locations=SITES[:30])
    model = spargo.Vecchia(**kind.options).fit(kind.dense(samples), locations=SITES[:30])
    assert kind.fetch(model.unobserved_).tolist() == [4]
    assert model.score(kind.dense(samples)) == pytest.approx(expected.score(samples), rel=1e-6)
    maps = kind.fetch(model.fill(kind.dense(samples.reshape(50, 5, 6))))
    np.testing.assert_allclose(maps, expected.fill(samples).reshape(50, 5, 6), atol=1e-6)


def test_too_few_samples_are_refused_with_the_remedy():
    with pytest.raises(ValueError, match="5 samples for 10 neighbours.*fewer neighbours or a larger lambda"):
        spargo.Vecchia(10, lam=0).fit(FIELD[:5], locations=SITES)
    assert spargo.Vecchia(lam=0).fit(FIELD[:5], locations=SITES).neighbors_ <= 2


def test_a_relative_lambda_repeats_a_fit():
    model = spargo.Vecchia().fit(FIELD[:20], locations=SITES)
    again = spargo.Vecchia(model.neighbors_, relative_lam=model.relative_lam_).fit(FIELD[:20], locations=SITES)
    assert (again.objective_, again.lam_) == (model.objective_, model.lam_)
    assert model.lam_ == pytest.approx(model.relative_lam_ * 20 * FIELD[:20].var(0).mean())


def frames():
    pd = pytest.importorskip("pandas")
    names = [f"s{site}" for site in range(40)]
    samples = pd.DataFrame(FIELD[:60, :40], pd.date_range("2020", periods=60), names)
    return samples, pd.DataFrame(80 * SITES[:40], names, ["lon", "lat"])


def test_frames_are_matched_by_name(device, tmp_path):
    samples, sites = frames()
    plain = spargo.Vecchia(sphere=True, device=device).fit(samples.values, locations=sites.values)
    gappy = samples.mask(np.isnan(with_gaps(samples.values, 0.3))).sort_index(axis=1)
    for locations in sites, sites.sort_index(), sites.sort_index().reset_index(names="station"):
        model = spargo.Vecchia(sphere=True, device=device).fit(samples, locations=locations)
        assert model.objective_ == plain.objective_
    model.save(tmp_path / "model.npz")
    assert np.load(tmp_path / "model.npz")["labels"].tolist() == list(samples)

    for same in model, pickle.loads(pickle.dumps(model)), spargo.Vecchia.load(tmp_path / "model.npz"):
        assert same.feature_names_in_.tolist() == list(samples)
        assert same.score(gappy.convert_dtypes()) == pytest.approx(plain.score(gappy[list(samples)].values))
        for method in "fill", "transform":
            result = getattr(same, method)(gappy)
            assert result.index.equals(gappy.index) and result.columns.equals(gappy.columns)
            expected = getattr(plain, method)(gappy[list(samples)].values)
            np.testing.assert_allclose(result[list(samples)], expected, atol=1e-10)
    assert model.sample(3).columns.equals(samples.columns)


def test_names_that_do_not_match_are_refused():
    samples, sites = frames()
    model = spargo.Vecchia().fit(samples, locations=sites)
    for frame in samples.rename(columns={"s5": "other"}), samples.drop(columns="s5"), samples.add_prefix("t"):
        with pytest.raises(ValueError, match='the model has the column "s[05]"'):
            model.score(frame)
    for locations, words in [
        (sites.rename(index={"s5": "other"}), '"s5" must name exactly one row'),
        (sites.assign(wmo=70000 + np.arange(40)), "do not tell which columns"),
    ]:
        with pytest.raises(ValueError, match=words):
            spargo.Vecchia().fit(samples, locations=locations)
    with pytest.raises(TypeError, match="column 'index'.*make it the index"):
        spargo.Vecchia(bandwidth=1).fit(samples.reset_index())


def test_a_labelled_array_keeps_its_form(device, tmp_path):
    xr = pytest.importorskip("xarray")
    values = with_gaps(FIELD[:50, :42].cumsum(1), 0.1).reshape(50, 6, 7)
    values[:, 2, 3] = np.nan
    coords = {"time": np.arange(50), "lat": np.linspace(-10, 15, 6), "lon": np.arange(7.0)}
    field = xr.DataArray(values, coords, name="air", attrs={"units": "K"})
    model = spargo.Vecchia(sphere=True, device=device).fit(field)
    points = np.stack(np.meshgrid(field.lon, field.lat), -1).reshape(-1, 2)
    plain = spargo.Vecchia(sphere=True, device=device).fit(values.reshape(50, -1), locations=points)
    filled = field.copy(data=plain.fill(values))
    xr.testing.assert_identical(model.fill(field), filled)
    assert model.sample(2).sizes == {"sample": 2, "lat": 6, "lon": 7} and model.sample()[0, 2, 3].isnull()
    assert model.transform(field).dims == field.dims and not model.transform(field).attrs

    model.save(tmp_path / "model.npz")
    loaded = spargo.Vecchia.load(tmp_path / "model.npz", device=device)
    for change in lambda it: it.transpose("lon", "time", "lat"), lambda it: it[:, ::-1], lambda it: it[7]:
        xr.testing.assert_identical(loaded.fill(change(field)), change(filled))
    with pytest.raises(ValueError, match='the model has the lon "0.0"'):
        loaded.fill(field.assign_coords(lon=field.lon + 1))
    with pytest.raises(TypeError, match="one variable of the dataset"):
        model.fill(field.to_dataset())


def test_sites_are_known_by_any_of_their_coordinates():
    xr = pytest.importorskip("xarray")
    lon, lat = 80 * SITES[:42].T
    grid = {"lon": (("y", "x"), lon.reshape(6, 7)), "lat": (("y", "x"), lat.reshape(6, 7))}
    stations = {"lon": ("station", lon), "lat": ("station", lat)}
    for field in (
        xr.DataArray(FIELD[:30, :42].reshape(30, 6, 7), grid, ["time", "y", "x"]),
        xr.DataArray(FIELD[:30, :42], stations, ["time", "station"]),
    ):
        model = spargo.Vecchia(4, sphere=True).fit(field)
        assert model.score(field[:, ::-1]) == model.score(field)
        with pytest.raises(ValueError, match="the model has the"):
            model.score(field.assign_coords(lat=field.lat - 30))
    with pytest.raises(ValueError, match=r"maps have the shape \(6, 7\)"):
        spargo.Vecchia(bandwidth=1).fit(FIELD[:30, :42].reshape(30, 6, 7)).score(np.ones((1, 7, 6)))


def test_other_labelled_arguments_are_matched_too():
    xr = pytest.importorskip("xarray")
    samples, sites = frames()
    expected = spargo.Vecchia(3).fit(samples, locations=sites).objective_
    assert spargo.Vecchia(3).fit(samples, locations=xr.DataArray(sites[::-1])).objective_ == expected
    bounds = (1e3 + 0 * sites.lon).mask(sites.index == "s2", 1e-3)[::-1]
    assert spargo.Vecchia(3, max_diagonal=bounds).fit(samples, locations=sites).clamped_.tolist() == [2]
    assert spargo.Vecchia(bandwidth=1).fit(samples.assign(s4=None)).unobserved_.tolist() == [4]


def test_a_frame_of_polars_keeps_its_form_and_hides_no_date():
    pl = pytest.importorskip("polars")
    samples = pl.DataFrame(with_gaps(FIELD[:30, :3], 0.1), ["a", "b", "c"], orient="row").fill_nan(None)
    model = spargo.Vecchia(bandwidth=1).fit(samples)
    assert model.fill(samples["c", "a", "b"])["a", "b", "c"].equals(model.fill(samples))
    with pytest.raises(TypeError, match="column 'day' holds Date"):
        model.fit(samples.with_columns(day=pl.date(2020, 1, 1)))


def test_scikit_learns_checks_pass():
    checks = pytest.importorskip("sklearn.utils.estimator_checks")
    with pytest.warns(UserWarning, match="does not inherit"):
        results = checks.check_estimator(spargo.Vecchia(bandwidth=2), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30
    for check in (
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_get_feature_names_out_error,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
    ):
        check("Vecchia", spargo.Vecchia(bandwidth=2))


def test_a_search_keeps_the_locations():
    sklearn = pytest.importorskip("sklearn")
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    samples, sites, grid = FIELD[:40, :40], SITES[:40], {"neighbors": [0, 3]}
    best = GridSearchCV(spargo.Vecchia(locations=sites), grid).fit(samples).best_estimator_
    assert best.objective_ == spargo.Vecchia(3).fit(samples, locations=sites).objective_
    with pytest.raises(ValueError, match=r"Vecchia\(locations=...\)"):
        GridSearchCV(spargo.Vecchia(), grid, error_score="raise").fit(samples, locations=sites)

    with sklearn.config_context(enable_metadata_routing=True):
        for last, name in (spargo.Vecchia(), "locations"), (spargo.Vecchia().set_fit_request(locations="xy"), "xy"):
            search = GridSearchCV(make_pipeline(StandardScaler(), last), {"vecchia__neighbors": [0, 3]})
            white = search.fit(FIELD[:60, :40], **{name: sites}).transform(samples)
            assert_close(white, spargo.Vecchia(3).fit(FIELD[:60, :40], locations=sites).transform(samples))
