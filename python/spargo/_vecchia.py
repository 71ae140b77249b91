"""Vecchia estimation, as an estimator in scikit-learn's manner."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from . import _native
from ._arrays import NUMPY, Array, Given, Home, count, device_for, given, ordering_view, real_type, scalar_type
from ._compiler import methods_never_compiled
from ._estimator import Seed, Transformer, file_bytes, from_file_bytes, seed_of
from ._forms import Axes, DataArrayForm, Form, coordinates, flattened, for_sites
from ._matrices import Matrices, sparse
from ._posterior import Posterior


class Fitted:
    """A model, the home of the arrays that describe it, and the form of its draws."""

    def __init__(self, model: _native.Model, home: Home, form: Form | None = None) -> None:
        self.model, self.home, self.form = model, home, form or Form(())
        self.sites, self.neighbors, self.lam, self.relative_lam, self.objective = model.figures
        self.axes = model.axes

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
        return _unpickle, (file_bytes(self.model.save), self.form)


def _unpickle(archive: bytes, form: Form | None = None) -> Fitted:
    return Fitted(from_file_bytes(archive, lambda path: _native.Model.load(path, "cpu")), NUMPY, form)


@methods_never_compiled
class Vecchia(Transformer):
    """Learns a sparse triangular T, whose ``T Tᵀ`` is a Gaussian field's precision matrix, from samples.

    Samples have a row for each sample and a column for each site. Every result numbers the sites as they do.
    A NaN is a gap. Samples may also be a data frame, or an array of (time, y, x) from xarray or any other library.
    Sites with names are then matched by those, and results come in the same form.

    Args:
        neighbors: The nearest earlier sites that each is regressed on. "auto" cross-validates.
        lam: The ridge λ, which is added to the sums of squares. "auto" cross-validates a relative one.
        relative_lam: In place of λ, the share of its own sum of squares that is added to each site.
        locations, pattern: As for :meth:`fit`. Here a search cannot take them for something to split with the samples.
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

    _fit_metadata = ("locations", "pattern")

    def __init__(
        self,
        neighbors: int | Literal["auto"] = "auto",
        *,
        lam: float | Literal["auto"] = "auto",
        relative_lam: float | None = None,
        locations: Array = None,
        pattern: Array = None,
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
        self.relative_lam = relative_lam
        self.locations = locations
        self.pattern = pattern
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
                sphere its "lon" and "lat" are found by name. By default, the coordinates of an array from xarray.
            pattern: A lower or upper triangular matrix with its whole diagonal, whose values are ignored.
                Or a fitted model, whose pattern needs no further analysis.
        """
        rows, form = flattened(X, [])
        samples, sphere = self._checked(rows, None), bool(self.sphere)
        sources = {
            "locations": (locations, self.locations),
            "pattern": (pattern, self.pattern),
            "bandwidth": (self.bandwidth,),
        }
        named = [(kind, source) for kind, places in sources.items() for source in places if source is not None]
        if not named and isinstance(form, DataArrayForm):
            named = [("locations", form.locations(sphere))]
        if len(named) != 1:
            raise ValueError("a fit needs exactly one of locations, pattern and bandwidth")
        [(kind, source)], axes = named, form.axes
        if source is locations or source is pattern:
            check_not_split(kind, source, samples.shape)

        settings, view = self._settings(samples, axes), samples.view(real_type(samples), "A")
        if kind == "locations":
            points = given(coordinates(source, sphere, axes), "the array of locations")
            model = settings.fit_at(view, axes, points.host_view("float64"))
        elif self.neighbors != "auto":
            raise ValueError("neighbors is for locations; a pattern or a band fixes them")
        elif kind == "pattern":
            if isinstance(source, Vecchia) and source._fitted.model.match_sites(axes) is not None:
                raise ValueError("the samples' columns must be in the order of the model that gives the pattern")
            model = settings.fit(view, axes, analyze_pattern(source))
        else:
            model = settings.fit(view, axes, _native.Analysis.banded(samples.shape[1], count(source, "bandwidth")))
        return self._holding(model, samples.home, form.for_draws())

    def score_samples(self, X: Array) -> Array:
        """The log-density of what was observed of each sample."""
        samples, _, _ = self._matched(X)
        return apply(self._fitted.model.log_likelihoods, samples)

    def score(self, X: Array, y: object = None) -> float:
        """The mean of those, so higher is better. The command prints its negative, for each observed value."""
        samples, _, _ = self._matched(X)
        densities = self._fitted.model.log_likelihoods(samples.view(real_type(samples), "A"))
        return float(np.from_dlpack(densities.to_host()).mean())

    def transform(self, X: Array) -> Array:
        """``(X − mean_) T``, which is white noise if the samples follow the model. A gap stays NaN."""
        samples, form, sites = self._matched(X)
        white = apply(self._fitted.model.whiten, samples)
        if output := self._output():
            return self._as_output(output, white, getattr(form, "index", None))
        if isinstance(form, DataArrayForm):
            # White noise has neither the field's name nor its unit.
            form = replace(form, description={})
        return form.wrap(white if sites is None else white[:, sites])

    def fit_transform(self, X: Array, y: object = None, *, locations: Array = None, pattern: Array = None) -> Array:
        """:meth:`fit`, and then :meth:`transform`."""
        return self.fit(X, locations=locations, pattern=pattern).transform(X)

    def fill(self, X: Array, return_std: bool = False) -> Array:
        """A copy in which each NaN, or masked value, is replaced by its mean given the rest of its sample.

        With ``return_std``, also the standard deviation of each value, which is 0 where it was given.
        """
        samples, form, sites = self._matched(X)
        model, view = self._fitted.model, samples.view(real_type(samples), "A")
        results = map(samples.home.adopt, model.fill_with_deviations(view) if return_std else [model.fill(view)])
        wrapped = tuple(form.wrap(rows if sites is None else rows[:, sites]) for rows in results)
        return wrapped if return_std else wrapped[0]

    def condition(self, H: Array, y: Array, noise_variance: float | Array) -> Posterior:
        """The field's distribution, given observations ``y = H x + noise``.

        Args:
            H: A sparse or dense matrix with a column for each site. Or the observed sites: numbers, names or a mask.
            y: A value for each observation, or a row for each set of values. One that is NaN in all is left out.
            noise_variance: One for all observations, or one for each. It may be 0.

        >>> walks = np.random.default_rng(0).standard_normal((500, 50)).cumsum(axis=1)
        >>> posterior = spargo.Vecchia(bandwidth=1).fit(walks).condition([10, 40], [2.0, -1.0], 0.01)
        >>> posterior.mean[[10, 40]].round(1), posterior.std[[10, 40]].round(1), posterior.sample(3).shape
        (array([ 2., -1.]), array([0.1, 0.1]), (3, 50))
        """
        return Posterior(self._fitted.model, self._fitted.form, H, y, noise_variance)

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draws samples. An integer seed gives the draws that the command does, and None new ones each time."""
        model, home = self._fitted.model, self._fitted.home
        draws = model.sample(count(n_samples, "n_samples"), seed_of(random_state), home.place())
        return self._fitted.form.wrap(home.adopt(draws))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as the command does: an ``.npz``, which ``scipy.sparse.load_npz`` opens as T."""
        self._fitted.model.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: object = None) -> Self:
        """Reads a model. It knows its sites' names. Its draws are NumPy's arrays, and its parameters the defaults."""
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
        """Each site's mean, or NaN if it is left out."""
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
    def unobserved_(self) -> Array:
        """The sites that are left out, since they had too few values for a variance. They come back as NaN."""
        return self._fitted.array("unobserved")

    @property
    def neighbors_(self) -> int:
        """The most neighbours that a site has."""
        return self._fitted.neighbors

    @property
    def lam_(self) -> float:
        """The λ of the fit. If that was relative, this is its mean over the sites."""
        return self._fitted.lam

    @property
    def relative_lam_(self) -> float | None:
        """The share of its own sum of squares that was added to each site, unless λ was given."""
        return self._fitted.relative_lam

    @property
    def objective_(self) -> float:
        """The minimum, which for a given λ is that of :class:`VecchiaProblem`."""
        return self._fitted.objective

    def _feature_names(self) -> tuple[int, list[str] | None]:
        sites, axes = self._fitted.sites, self._fitted.axes
        names = axes[0][1] if len(axes) == 1 else None
        return sites, None if names == [str(site) for site in range(len(names or ()))] else names

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()
        return self._state

    def _holding(self, model: _native.Model, home: Home, form: Form | None = None) -> Self:
        self._state = Fitted(model, home, form)
        return self

    def _matched(self, X: Array) -> tuple[Given, Form, Array]:
        """The samples in the sites' order; their form; and the site of each of their columns, unless it is its own."""
        rows, form = flattened(X, [name for name, _ in self._fitted.axes])
        grid = tuple(len(labels) for _, labels in self._fitted.axes) or self._fitted.form.shape[1:]
        if not form.axes and len(grid) > 1 and len(form.shape) > 2 and form.shape[1:] != grid:
            raise ValueError(f"the model's maps have the shape {grid}, but these have {form.shape[1:]}")
        if (columns := self._fitted.model.match_sites(form.axes)) is None:
            return self._checked(rows, self._fitted.sites), form, None
        return self._checked(rows[:, columns], self._fitted.sites), form, np.argsort(columns)

    def _settings(self, samples: Given, axes: Axes) -> _native.Settings:
        for name, value in (("neighbors", self.neighbors), ("lam", self.lam)):
            if isinstance(value, str) and value != "auto":
                raise ValueError(f"{name} must be a number or 'auto', not {value!r}")
        if self.lam != "auto" and self.relative_lam is not None:
            raise ValueError("give lam or relative_lam, but not both")
        lower, upper = (
            None if bounds is None else given(for_sites(bounds, axes), "the diagonal's bounds").host_view("float64")
            for bounds in (self.min_diagonal, self.max_diagonal)
        )
        return _native.Settings(
            None if self.neighbors == "auto" else count(self.neighbors, "neighbors"),
            None if self.lam == "auto" else self.lam,
            self.relative_lam,
            bool(self.center),
            lower,
            upper,
            ordering_view(self.ordering),
            bool(self.sphere),
            device_for(self.device, samples.home),
        )


def apply(method: Any, samples: Given) -> Array:
    return samples.home.adopt(method(samples.view(real_type(samples), "A")))


def check_not_split(kind: str, source: Array, shape: tuple[int, ...]) -> None:
    """scikit-learn splits any argument of ``fit`` that has a row for each sample."""
    if getattr(source, "shape", ())[:1] == shape[:1] and shape[0] < shape[1]:
        raise ValueError(
            f"there are {shape[1]} sites, but {kind} has a row for each of the {shape[0]} samples; "
            f"either they are transposed, or a search has split {kind} with them, which Vecchia({kind}=...) prevents"
        )


def analyze_pattern(pattern: Array) -> _native.Analysis:
    if isinstance(pattern, Vecchia):
        return pattern._fitted.model.analysis
    matrix = sparse(pattern)
    return _native.Analysis(Matrices(matrix, scalar_type(matrix.values), 1, "cpu").last)
