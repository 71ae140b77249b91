"""Gaussian processes, as a regressor in scikit-learn's manner."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from . import _native
from ._arrays import HOST, NUMPY, Array, Home, count, device_for, given, ordering_view
from ._compiler import methods_never_compiled
from ._estimator import Estimator, Seed, file_bytes, from_file_bytes, seed_of
from ._features import Columns, check_same_rows, names_of, target


@dataclass(frozen=True)
class LikelihoodValue:
    """The derivatives are by the logarithms of the variance, of each range and of the nugget, in that order."""

    negative_log_likelihood: float
    coefficients: Array
    gradient: Array
    fisher_information: Array


@methods_never_compiled
class Likelihood:
    """The likelihood of one field, for your own optimiser or sampler. :meth:`GaussianProcess.likelihood` makes it."""

    def __init__(self, field: _native.Field) -> None:
        self._field = field

    def __call__(
        self, variance: float, range: float | Sequence[float], nugget: float, *, derivatives: bool = True
    ) -> LikelihoodValue:
        """One pass over the sites, at the best trend. Without ``derivatives``, those are None."""
        value, coefficients, found = self._field.likelihood(variance, listed(range), nugget, derivatives)
        if found is None:
            return LikelihoodValue(value, np.array(coefficients), None, None)
        gradient, information = map(np.array, found)
        return LikelihoodValue(value, np.array(coefficients), gradient, information.reshape(len(gradient), -1))

    @property
    def permutation(self) -> Array:
        """The rows that count, in the sites' order."""
        return NUMPY.adopt(self._field.permutation(HOST))


class Fitted:
    """A model, what it says of itself, and which columns of X it takes."""

    def __init__(self, model: _native.Process, columns: Columns | None = None) -> None:
        self.model, self.facts = model, model.describe()
        self.columns = columns or Columns.of_coordinates(self.facts["widths"][0], self.facts["names"][0])

    def sites(self, X: Array, covariates: Array) -> tuple[_native.Sites, Home]:
        """Covariates that were given apart may now be among the columns of a data frame."""
        named = self.facts["names"][1]
        if covariates is None and not self.columns.covariates and named and set(named) <= set(names_of(X)):
            covariates = X[named]
        return self.columns.sites(X, covariates)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (file_bytes(self.model.save), self.columns)


def _unpickle(archive: bytes, columns: Columns) -> Fitted:
    return Fitted(from_file_bytes(archive, _native.Process.load), columns)


@methods_never_compiled
class GaussianProcess(Estimator):
    """A field with a Matérn covariance, a trend and noise, fitted by Vecchia's likelihood to one value at each site.

    X has a row of coordinates for each site, and may be a data frame. A row whose value is NaN is left out.
    A fit needs no starting values. Time and memory are linear in the sites.

    Args:
        smoothness: The Matérn parameter ν: 0.5, 1.5, 2.5 or ``inf``.
        neighbors: The nearest earlier sites that each is conditioned on. A prediction takes twice as many.
        trend: The mean: "none", "constant", or "linear" in the coordinates. Any covariates are added to it.
        anisotropic: Whether each coordinate has a range of its own, as space and time need.
        sphere: Whether the first two coordinates are a longitude and a latitude, in degrees.
            A data frame's "lon" and "lat" are found by name.
        covariate_columns: The names or the positions of those columns of X that are covariates, and not coordinates.
        variance, range, nugget: Fixes the field's variance, the range or ranges, or the variance of the noise.
        ordering: That of the sites: "maximin", "natural", or a permutation.
        max_iterations: A fit that needs more raises :class:`NotConvergedError`.
        device: Where the work runs: "cpu", "cuda", "cuda:N" or "auto". By default, where X is.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.random((2000, 2))
    >>> y = np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1]) + 0.1 * rng.standard_normal(2000)
    >>> gp = spargo.GaussianProcess(smoothness=2.5).fit(X, y)
    >>> round(gp.nugget_, 2)
    0.01
    >>> mean, std = gp.predict([[0.25, 0.4]], return_std=True)
    >>> abs(mean).round(1), std.round(1)
    (array([0.]), array([0.1]))
    """

    def __init__(
        self,
        smoothness: float = 1.5,
        neighbors: int = 30,
        *,
        trend: Literal["none", "constant", "linear"] = "constant",
        anisotropic: bool = False,
        sphere: bool = False,
        covariate_columns: Sequence[str | int] | None = None,
        variance: float | None = None,
        range: float | Sequence[float] | None = None,
        nugget: float | None = None,
        ordering: str | Array = "maximin",
        max_iterations: int = 200,
        device: object = None,
    ) -> None:
        self.smoothness = smoothness
        self.neighbors = neighbors
        self.trend = trend
        self.anisotropic = anisotropic
        self.sphere = sphere
        self.covariate_columns = covariate_columns
        self.variance = variance
        self.range = range
        self.nugget = nugget
        self.ordering = ordering
        self.max_iterations = max_iterations
        self.device = device

    def fit(self, X: Array, y: Array, *, covariates: Array = None) -> Self:
        """Maximises the likelihood. ``covariates`` has a row for each site, and predictions then need them too."""
        field, columns = self._field(X, y, covariates)
        self._state = Fitted(field.fit(), columns)
        return self

    def likelihood(self, X: Array, y: Array, *, covariates: Array = None) -> Likelihood:
        """Orders the sites and finds their neighbours, once for any number of likelihoods. It needs no fit."""
        return Likelihood(self._field(X, y, covariates)[0])

    def predict(self, X: Array, return_std: bool = False, *, covariates: Array = None, nugget: bool = True) -> Array:
        """The means, and perhaps the standard deviations: of new observations, or without the ``nugget`` of the field.

        The new sites are conditioned on each other, so predict a whole gap in one call.
        """
        sites, home = self._fitted.sites(X, covariates)
        mean, std = self._fitted.model.predict(sites, nugget, self._device(home), home.place(), return_std)
        return home.adopt(mean) if std is None else (home.adopt(mean), home.adopt(std))

    def sample_y(
        self, X: Array, n_samples: int = 1, random_state: Seed = None, *, covariates: Array = None, nugget: bool = True
    ) -> Array:
        """Joint draws, one in each column. An integer seed gives the command's draws, and None new ones each time."""
        sites, home = self._fitted.sites(X, covariates)
        draws, seed = count(n_samples, "n_samples"), seed_of(random_state)
        return home.adopt(self._fitted.model.sample(sites, nugget, self._device(home), home.place(), draws, seed))

    def score(self, X: Array, y: Array, sample_weight: Array = None, *, covariates: Array = None) -> float:
        """The coefficient of determination R², over the rows that have a value."""
        check_same_rows(X, y=y, sample_weight=sample_weight)
        values, predicted = target(y), given(self.predict(X, covariates=covariates), "the mean").on_host("float64")
        if len(values) != len(predicted):
            raise ValueError(f"there are {len(predicted)} sites, but {len(values)} values")
        counts = ~np.isnan(values)
        weights = None if sample_weight is None else target(sample_weight)[counts]
        values, predicted = values[counts], predicted[counts]
        error = np.average((values - predicted) ** 2, weights=weights)
        spread = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
        return float(1 - error / spread if spread else error == 0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as the command does: an ``.npz``, which holds the observations too."""
        self._fitted.model.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: object = None) -> Self:
        """Reads a model. An array X is then the coordinates alone, on a sphere with the longitude first."""
        state = Fitted(_native.Process.load(path))
        form = {name: state.facts[name] for name in ("smoothness", "neighbors", "trend", "anisotropic", "sphere")}
        process = cls(**form, device=device)
        process._state = state
        return process

    @property
    def variance_(self) -> float:
        """That of the field."""
        return float(self._by_name("parameters")["variance"])

    @property
    def range_(self) -> float | Array:
        """The range, or if anisotropic an array with one for each coordinate. The sphere's two share one."""
        return self._by_name("parameters")["range"]

    @property
    def nugget_(self) -> float:
        """The variance of the noise."""
        return float(self._by_name("parameters")["nugget"])

    @property
    def coefficients_(self) -> Array:
        """Those of the trend: the constant, the coordinates and the covariates."""
        return np.array(self._fitted.facts["coefficients"])

    @property
    def standard_errors_(self) -> dict[str, Any]:
        """Of "variance", "range", "nugget" and "coefficients". They are infinite if the data do not tell them."""
        of_trend = np.array(self._fitted.facts["coefficient_standard_errors"])
        return {**self._by_name("standard_errors"), "coefficients": of_trend}

    @property
    def negative_log_likelihood_(self) -> float:
        """The total at the estimates."""
        return float(self._fitted.facts["negative_log_likelihood"])

    @property
    def n_iter_(self) -> int:
        """The steps of Fisher scoring."""
        return int(self._fitted.facts["iterations"])

    @property
    def n_missing_(self) -> int:
        """The rows that were left out, since they have no value."""
        return int(self._fitted.facts["missing"])

    @property
    def n_copies_(self) -> int:
        """The rows that were left out as copies, which happens only if no two rows at one site differ."""
        return int(self._fitted.facts["copies"])

    @property
    def permutation_(self) -> Array:
        """The rows that count, in the sites' order."""
        return NUMPY.adopt(self._fitted.model.permutation(HOST))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def _feature_names(self) -> tuple[int, list[str] | None]:
        return self._fitted.columns.count, self._fitted.columns.names or None

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()
        return self._state

    def _by_name(self, fact: str) -> dict[str, Any]:
        variance, *ranges, nugget = self._fitted.facts[fact]
        range = np.array(ranges) if self._fitted.facts["anisotropic"] else ranges[0]
        return {"variance": variance, "range": range, "nugget": nugget}

    def _device(self, home: Home) -> str:
        return device_for(self.device, home)

    def _field(self, X: Array, y: Array, covariates: Array) -> tuple[_native.Field, Columns]:
        check_same_rows(X, y=y)
        columns = Columns.of(X, self.covariate_columns, bool(self.sphere))
        sites, home = columns.sites(X, covariates)
        field = _native.Field(
            sites,
            given(target(y), "y").view("float64"),
            float(self.smoothness),
            count(self.neighbors, "neighbors"),
            self.trend or "none",
            bool(self.anisotropic),
            bool(self.sphere),
            (self.variance, None if self.range is None else listed(self.range), self.nugget),
            ordering_view(self.ordering),
            count(self.max_iterations, "max_iterations"),
            self._device(home),
        )
        return field, columns


def listed(ranges: float | Sequence[float]) -> list[float]:
    return [float(it) for it in np.ravel(ranges)]
