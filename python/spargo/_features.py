"""A regressor's X and y as sites and values. The errors have the words that scikit-learn's users look for."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from . import _native
from ._arrays import Array, Home, given
from ._forms import is_frame, numbers_of, texts


def on_host(x: Array, name: str) -> tuple[Array, Home]:
    """The numbers of an array, a series or a data frame in double precision, and where they were."""
    if hasattr(x, "to_frame") and not is_frame(x):
        x = numbers_of(x.to_frame())[:, 0]
    numbers = given(numbers_of(x) if is_frame(x) else x, name)
    if numbers.dtype == "object":
        numbers = given(numbers.array.astype(float), name)
    if numbers.dtype.startswith("complex"):
        raise ValueError(f"Complex data not supported: {name} must be real")
    return numbers.on_host("float64"), numbers.home


def features(X: Array) -> tuple[Array, Home]:
    rows, home = on_host(X, "X")
    if rows.ndim != 2:
        raise ValueError(
            f"Reshape your data to a row for each site and a column for each coordinate, from {rows.shape}"
        )
    if rows.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required.")
    return rows, home


def target(y: Array) -> Array:
    if y is None:
        raise ValueError("GaussianProcess requires y to be passed, but the target y is None")
    values, _ = on_host(y, "y")
    if values.shape[1:] == (1,):
        category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning)
        warnings.warn("A column-vector y was passed when a 1d array was expected", category, stacklevel=2)
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y must have one value for each site, but has the shape {values.shape}")
    return values


def names_of(x: Array) -> list[str]:
    """Those of a data frame's columns, if all are text."""
    return texts(x.columns) if is_frame(x) and all(isinstance(name, str) for name in x.columns) else []


def check_same_rows(X: Array, **others: Array) -> None:
    """Refuses pandas's rows with the labels of X's in another order, since they may go by position or by label."""
    for name, other in others.items():
        if all(hasattr(it, "iloc") for it in (X, other)) and len(X) == len(other):
            if not X.index.equals(other.index) and other.index.isin(X.index).all():
                raise ValueError(f"{name} has the index of X in another order; reindex it, or pass an array")


@dataclass
class Columns:
    """The columns of X at the fit: how many, their names if any, and which are coordinates and covariates."""

    count: int
    names: list[str]
    coordinates: list[int]
    covariates: list[int]

    @classmethod
    def of_coordinates(cls, count: int, names: list[str]) -> Self:
        return cls(count, names, list(range(count)), [])

    @classmethod
    def of(cls, X: Array, covariates: Sequence[str | int] | None, sphere: bool) -> Self:
        count, names = features(X)[0].shape[1], names_of(X)
        positions: dict[str | int, int] = {k: k % count for k in range(-count, count)}
        positions |= {name: k for k, name in enumerate(names)}
        wanted = [] if covariates is None else [covariates] if isinstance(covariates, str | int) else list(covariates)
        if unknown := [column for column in wanted if column not in positions]:
            raise ValueError(f"X has no column {unknown[0]!r} for a covariate")
        of_covariates = [positions[column] for column in wanted]
        rest = [k for k in range(count) if k not in of_covariates]
        if sphere and names:
            angles = [rest[k] for k in (_native.coordinate_columns([(names[k], False) for k in rest], True) or [])]
            rest = angles + [k for k in rest if k not in angles]
        return cls(count, names, rest, of_covariates)

    def sites(self, X: Array, covariates: Array) -> tuple[_native.Sites, Home]:
        """A data frame that has all the names goes by those, and may have other columns too."""
        check_same_rows(X, covariates=covariates)
        if self.names and set(self.names) <= set(names_of(X)) and self.names != names_of(X):
            X = X[self.names]
        (rows, home), names = features(X), names_of(X)
        if rows.shape[1] != self.count:
            raise ValueError(
                f"X has {rows.shape[1]} features, but GaussianProcess is expecting {self.count} features as input"
            )
        coordinate_names, covariate_names = (
            [names[k] for k in part if names] for part in (self.coordinates, self.covariates)
        )
        terms = rows[:, self.covariates]
        if covariates is not None:
            if self.covariates:
                raise ValueError("give covariates or covariate_columns, but not both")
            terms, covariate_names = on_host(covariates, "the array of covariates")[0], names_of(covariates)
        points, terms = (given(part, "X").view("float64", "A") for part in (rows[:, self.coordinates], np.c_[terms]))
        return _native.Sites(points, terms, (coordinate_names, covariate_names)), home
