"""A Vecchia model's field, given observations."""

from functools import cached_property

import numpy as np

from . import _native
from ._arrays import Array, Unpicklable, count, given
from ._compiler import methods_never_compiled
from ._estimator import Seed, seed_of
from ._features import on_host
from ._forms import Form, is_frame, numbers_of, texts
from ._matrices import Matrices, layout_of, sparse


@methods_never_compiled
class Posterior(Unpicklable):
    """What :meth:`Vecchia.condition` returns. Results are in the library of y, and in the form of the model's draws."""

    def __init__(self, model: _native.Model, form: Form, H: Array, y: Array, noise_variance: float | Array) -> None:
        values, self._home = on_host(y, "y")
        if values.ndim not in (1, 2):
            raise ValueError(f"y must be one set of values or a row for each set, but has the shape {values.shape}")
        self._sets, self._form = None if values.ndim == 1 else len(values), form
        variances = on_host(noise_variance, "the noise variance")[0]
        if variances.ndim > 1:
            raise ValueError(f"the noise variance must be a number or one for each observation, not {variances.shape}")
        views = (given(array, "y").view("float64") for array in (np.atleast_2d(values), np.atleast_1d(variances)))
        self._native = _native.Posterior(model, operator(H, model), *views)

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
        return Matrices(sparse(H), "float64", 1, "cpu").last[0]
    if listed.dtype.startswith(("str", "object")):
        return model.sites_named(texts(listed.array))
    if listed.dtype != "bool":
        return [*listed.on_host("int64").tolist()]
    if listed.shape != (sites := model.figures[0],):
        raise ValueError(f"a mask must have an entry for each of the {sites} sites, not {listed.shape[0]}")
    return [*np.flatnonzero(listed.on_host("float64")).tolist()]
