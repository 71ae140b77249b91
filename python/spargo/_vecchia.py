"""Vecchia estimation, as an estimator in scikit-learn's manner."""

import inspect
import os
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from . import _native
from ._arrays import NUMPY, Array, Given, Home, count, device_for, given, ordering_view, real_type, scalar_type
from ._compiler import methods_never_compiled
from ._matrices import Matrices, sparse


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's, where that is not in use."""


class Fitted:
    """A model, and the home of the arrays that describe it."""

    def __init__(self, model: _native.Model, home: Home) -> None:
        self.model, self.home = model, home
        self.sites, self.neighbors, self.lam, self.objective = model.figures

    @cached_property
    def factor(self) -> Array:
        return self.home.adopt_sparse(self.model.factor(self.home.sparse_place()), self.sites, "csc")

    @cached_property
    def precision(self) -> Array:
        return self.home.adopt_sparse(self.model.precision(self.home.sparse_place()), self.sites, "csr")

    def array(self, name: str) -> Array:
        return self.home.adopt(getattr(self.model, name)(self.home.place()))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(path := Path(folder, "model.npz"))
            return _unpickle, (path.read_bytes(),)


def _unpickle(archive: bytes) -> Fitted:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.npz")).write_bytes(archive)
        return Fitted(_native.Model.load(path, "cpu"), NUMPY)


@methods_never_compiled
class Vecchia:
    """Learns a sparse triangular T, whose ``T Tᵀ`` is a Gaussian field's precision matrix, from samples.

    Samples have a row for each sample and a column for each site. Every result numbers the sites as they do.

    Args:
        neighbors: The nearest earlier sites that each is regressed on. "auto" cross-validates.
        lam: The ridge λ, which is added to the sums of squares. "auto" cross-validates.
        bandwidth: Takes a band below the diagonal as the pattern, for sites along a line.
        center: Whether the sites' means are estimated. Otherwise they are 0.
        min_diagonal, max_diagonal: Bounds on T's diagonal, for all sites or for each.
        ordering: That of the sites at locations: "maximin", "natural", or a permutation.
        sphere: Whether locations are a longitude and a latitude, in degrees.
        device: Where the model is: "cpu", "cuda", "cuda:N" or "auto". By default, where the samples are.

    >>> walks = np.random.default_rng(0).standard_normal((100, 50)).cumsum(axis=1)
    >>> model = spargo.Vecchia(neighbors=2).fit(walks[:80], locations=np.arange(50))
    >>> model.factor_.shape, model.sample(5).shape
    ((50, 50), (5, 50))
    >>> model.score(walks[80:]) > -80
    True
    >>> walks[99, 20] = np.nan
    >>> bool(np.isfinite(model.fill(walks[99:])).all())
    True
    """

    def __init__(
        self,
        neighbors: int | Literal["auto"] = "auto",
        *,
        lam: float | Literal["auto"] = "auto",
        bandwidth: int | None = None,
        center: bool = True,
        min_diagonal: float | Array = None,
        max_diagonal: float | Array = None,
        ordering: str | Array = "maximin",
        sphere: bool = False,
        device: object = None,
    ) -> None:
        self.neighbors = neighbors
        self.lam = lam
        self.bandwidth = bandwidth
        self.center = center
        self.min_diagonal = min_diagonal
        self.max_diagonal = max_diagonal
        self.ordering = ordering
        self.sphere = sphere
        self.device = device

    def fit(self, X: Array, y: object = None, *, locations: Array = None, pattern: Array = None) -> Self:
        """Fits T on the pattern that ``locations``, ``pattern`` or the ``bandwidth`` gives. y is ignored.

        Args:
            locations: A row of coordinates for each site. A data frame's labels, such as "id", are left out, and on a
                sphere its "lon" and "lat" are found by name.
            pattern: A lower or upper triangular matrix with its whole diagonal, whose values are ignored.
                Or a fitted model, whose pattern needs no further analysis.
        """
        samples = given(X, "the array of samples")
        if sum(source is not None for source in (locations, pattern, self.bandwidth)) != 1:
            raise ValueError("a fit needs exactly one of locations, pattern and bandwidth")
        settings, view = self._settings(samples), samples.view(real_type(samples), "A")
        if locations is not None:
            if hasattr(locations, "columns"):
                locations = coordinates(locations, bool(self.sphere))
            model = settings.fit_at(view, given(locations, "the array of locations").host_view("float64"))
        elif self.neighbors != "auto":
            raise ValueError("neighbors is for locations; a pattern or a band fixes them")
        elif pattern is not None:
            model = settings.fit(view, analyze(pattern))
        else:
            band = _native.Analysis.banded((1, *view.shape)[-1], count(self.bandwidth, "bandwidth"))
            model = settings.fit(view, band)
        return self._holding(model, samples.home)

    def score_samples(self, X: Array) -> Array:
        """The log-density of each sample."""
        return self._apply(self._fitted.model.log_likelihoods, X)

    def score(self, X: Array, y: object = None) -> float:
        """The mean log-density of a sample, so higher is better. The command prints its negative, for each site."""
        samples = given(X, "the array of samples")
        densities = self._fitted.model.log_likelihoods(samples.view(real_type(samples), "A"))
        return float(np.from_dlpack(densities.to_host()).mean())

    def transform(self, X: Array) -> Array:
        """``(X − mean_) T``, which is white noise if the samples follow the model."""
        return self._apply(self._fitted.model.whiten, X)

    def fit_transform(self, X: Array, y: object = None, *, locations: Array = None, pattern: Array = None) -> Array:
        """:meth:`fit`, and then :meth:`transform`."""
        return self.fit(X, locations=locations, pattern=pattern).transform(X)

    def fill(self, X: Array) -> Array:
        """A copy in which each NaN, or masked value, is replaced by its mean given the rest of its sample."""
        return self._apply(self._fitted.model.fill, X)

    def sample(self, n_samples: int = 1, random_state: int | np.random.Generator | None = None) -> Array:
        """Draws samples. An integer seed gives the draws that the command does, and None new ones each time."""
        if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
            random_state = int(np.random.default_rng(random_state).integers(sys.maxsize))
        model, home = self._fitted.model, self._fitted.home
        return home.adopt(model.sample(count(n_samples, "n_samples"), count(random_state, "the seed"), home.place()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as the command does: an ``.npz``, which ``scipy.sparse.load_npz`` opens as T."""
        self._fitted.model.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: object = None) -> Self:
        """Reads a model. Its arrays are NumPy's, and its parameters the defaults."""
        return cls(device=device)._holding(_native.Model.load(path, device_for(device, NUMPY)), NUMPY)

    @property
    def factor_(self) -> Array:
        """T, in compressed columns. With ``p = permutation_``, ``T[p][:, p]`` is upper triangular."""
        return self._fitted.factor

    @property
    def precision_(self) -> Array:
        """``T Tᵀ``, in compressed rows."""
        return self._fitted.precision

    @property
    def mean_(self) -> Array:
        """Each site's mean."""
        return self._fitted.array("mean")

    @property
    def permutation_(self) -> Array:
        """The sites, each after its neighbours."""
        return self._fitted.array("permutation")

    @property
    def singular_(self) -> Array:
        """The sites that are constant, repeat a neighbour, or have more neighbours than the samples determine."""
        return self._fitted.array("singular")

    @property
    def clamped_(self) -> Array:
        """The sites whose diagonal is at a bound."""
        return self._fitted.array("clamped")

    @property
    def neighbors_(self) -> int:
        """The most neighbours that a site has."""
        return self._fitted.neighbors

    @property
    def lam_(self) -> float:
        """The λ of the fit."""
        return self._fitted.lam

    @property
    def objective_(self) -> float:
        """The minimum of :class:`VecchiaProblem`."""
        return self._fitted.objective

    @property
    def n_features_in_(self) -> int:
        """The number of sites."""
        return self._fitted.sites

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Changes them, for the next fit."""
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"unknown parameter {min(unknown)!r}; the parameters are {', '.join(self.get_params())}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = {name: it.default for name, it in inspect.signature(type(self)).parameters.items()}
        changed = (f"{name}={it!r}" for name, it in self.get_params().items() if repr(it) != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags("density_estimator", TargetTags(required=False), TransformerTags())

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
            raise error("this Vecchia is not fitted yet; call fit first")
        return self._state

    def _holding(self, model: _native.Model, home: Home) -> Self:
        self._state = Fitted(model, home)
        return self

    def _settings(self, samples: Given) -> _native.Settings:
        for name, value in (("neighbors", self.neighbors), ("lam", self.lam)):
            if isinstance(value, str) and value != "auto":
                raise ValueError(f"{name} must be a number or 'auto', not {value!r}")
        lower, upper = (
            None if bounds is None else given(bounds, "the diagonal's bounds").host_view("float64")
            for bounds in (self.min_diagonal, self.max_diagonal)
        )
        return _native.Settings(
            None if self.neighbors == "auto" else count(self.neighbors, "neighbors"),
            None if self.lam == "auto" else self.lam,
            bool(self.center),
            lower,
            upper,
            ordering_view(self.ordering),
            bool(self.sphere),
            device_for(self.device, samples.home),
        )

    @staticmethod
    def _apply(method: Any, X: Array) -> Array:
        samples = given(X, "the array of samples")
        return samples.home.adopt(method(samples.view(real_type(samples), "A")))


def coordinates(frame: Array, sphere: bool) -> Array:
    """The columns of a data frame that are coordinates, by the rules for a file of locations."""
    names = list(frame.columns)
    columns = [(str(name), np.asarray(frame[name]).dtype.kind in "OSU") for name in names]
    if (found := _native.coordinate_columns(columns, sphere)) is None:
        raise ValueError(
            f"the names {names} do not tell which columns are the coordinates; "
            f"pass only those, as an array{' with the longitude first' * sphere}"
        )
    return frame[[names[column] for column in found]]


def analyze(pattern: Array) -> _native.Analysis:
    if isinstance(pattern, Vecchia):
        return pattern._fitted.model.analysis
    matrix = sparse(pattern)
    return _native.Analysis(Matrices(matrix, scalar_type(matrix.values), 1, "cpu").last[0])
