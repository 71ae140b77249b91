"""A Vecchia model's field, given observations."""

from functools import cached_property

import numpy as np

from . import _native
from ._arrays import Array, Unpicklable, count, given
from ._compiler import methods_never_compiled
from ._estimator import Seed, seed_of
from ._features import on_host
from ._forms import Form, for_sites, is_frame, numbers_of, texts
from ._matrices import Matrices, layout_of, sparse


@methods_never_compiled
class Posterior(Unpicklable):
    """What :meth:`Vecchia.condition` returns. Results are in the library of y, and in the form of the model's draws."""

    def __init__(self, model: _native.Model, form: Form, H: Array, y: Array, noise_variance: float | Array) -> None:
        if hasattr(H, "iloc") and H.ndim == 1 and H.dtype == bool:
            H = for_sites(H, model.axes)
        matrix = operator(H, model)
        names = observation_names(H, matrix, model)
        y = in_order(y, names, "y")
        noise_variance = in_order(noise_variance, labels_of(y) or names, "the noise variance")
        values, self._home = on_host(y, "y")
        if values.ndim not in (1, 2):
            raise ValueError(f"y must be one set of values or a row for each set, but has the shape {values.shape}")
        self._sets, self._form = None if values.ndim == 1 else len(values), form
        variances = on_host(noise_variance, "the noise variance")[0]
        if variances.ndim > 1:
            raise ValueError(f"the noise variance must be a number or one for each observation, not {variances.shape}")
        views = (given(array, "y").view("float64") for array in (np.atleast_2d(values), np.atleast_1d(variances)))
        self._native = _native.Posterior(model, matrix, *views)

    @cached_property
    def mean(self) -> Array:
        """The field's mean, or a row with that for each set of values."""
        rows = self._home.adopt(self._native.mean(self._home.place()))
        return self._wrapped(rows) if self._sets else first(self._wrapped(rows))

    @cached_property
    def std(self) -> Array:
        """The exact standard deviation of each site, which is the same for every set."""
        return first(self._wrapped(self._home.adopt(self._native.deviations(self._home.place()))[None]))

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """A row for each draw. With several sets of values, it is a plain array of (draw, set, site)."""
        draws = count(n_samples, "n_samples")
        rows = self._home.adopt(self._native.sample(draws, seed_of(random_state), self._home.place()))
        return rows.reshape(draws, self._sets, rows.shape[1]) if self._sets else self._wrapped(rows)

    def _wrapped(self, rows: Array) -> Array:
        return self._form.wrap(rows) if isinstance(rows, np.ndarray) or type(self._form) is Form else rows


def first(rows: Array) -> Array:
    return rows.iloc[0] if hasattr(rows, "iloc") else rows[0]


def operator(H: Array, model: _native.Model) -> _native.Matrix | list[int]:
    """A matrix with its columns in the model's order, or a list of sites."""
    if is_frame(H):
        columns = model.match_sites([("", texts(H.columns))])
        H = numbers_of(H) if columns is None else numbers_of(H)[:, columns]
    if layout_of(H) != "dense" or len((listed := given(H, "H")).shape) != 1:
        return Matrices(sparse(H), "float64", 1, "cpu").last
    if listed.dtype.startswith(("str", "object")):
        return model.sites_named(texts(listed.array))
    if listed.dtype != "bool":
        numbers: list[int] = listed.on_host("int64").tolist()
        names = site_names(model)
        if set(texts(numbers)) <= set(names) and [names[k] for k in numbers if k < len(names)] != texts(numbers):
            raise ValueError("the sites' names are numbers too; give H as names in text, or as a mask")
        return numbers
    if listed.shape != (sites := model.figures[0],):
        raise ValueError(f"a mask must have an entry for each of the {sites} sites, not {listed.shape[0]}")
    return [*np.flatnonzero(listed.on_host("float64")).tolist()]


def site_names(model: _native.Model) -> list[str]:
    return axes[0][1] if len(axes := model.axes) == 1 else []


def observation_names(H: Array, matrix: _native.Matrix | list[int], model: _native.Model) -> list[str]:
    """The index of a data frame H, or the names of the observed sites, if there are any."""
    if not isinstance(matrix, list):
        return texts(H.index) if hasattr(H, "iloc") else []
    names = site_names(model)
    return [names[site] for site in matrix if 0 <= site < len(names)]


def labels_of(values: Array) -> list[str]:
    """Those of the observations in a data frame or a series. A plain count is none."""
    labels = values.columns if is_frame(values) else values.index if hasattr(values, "iloc") else []
    return [] if texts(labels) == texts(range(len(labels))) else texts(labels)


def in_order(values: Array, names: list[str], what: str) -> Array:
    """Values whose labels are the observations' names, in the order of those. Other labels say nothing."""
    labels = labels_of(values)
    if labels == names or set(labels).isdisjoint(names):
        return values
    if sorted(labels) != sorted(set(names)) or len(labels) != len(names):
        raise ValueError(f"the labels of {what} must be those of the observations, each once; or pass an array")
    positions = {label: k for k, label in enumerate(labels)}
    order = [positions[name] for name in names]
    return values[[values.columns[k] for k in order]] if is_frame(values) else values.iloc[order]
