"""Samples as data frames, labelled arrays and stacks of maps. No library of those is imported."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._arrays import Array

Axes: TypeAlias = list[tuple[str, list[str]]]
"""Each axis of the sites, with its name and its labels."""


@dataclass
class Form:
    """What it takes to give a result the form of some samples. This one is that of a plain array."""

    shape: tuple[int, ...]

    @property
    def axes(self) -> Axes:
        return []

    def wrap(self, rows: Array) -> Array:
        return rows.reshape(len(rows), *self.shape[1:]) if len(self.shape) > 2 else rows

    def for_draws(self) -> "Form":
        """The same sites, for any number of unlabelled samples."""
        return self


@dataclass
class FrameForm(Form):
    """A data frame of pandas, or of Polars, which has no index."""

    kind: Any
    columns: Any
    index: Any

    @property
    def axes(self) -> Axes:
        return [("", texts(self.columns))]

    def wrap(self, rows: Array) -> Array:
        if hasattr(self.kind, "index"):
            return self.kind(rows, index=self.index, columns=self.columns, copy=False)
        return self.kind(rows, schema=self.columns, orient="row")

    def for_draws(self) -> Form:
        return replace(self, index=None)


@dataclass
class DataArrayForm(Form):
    """An array of xarray. Its `shape` has the samples first, on an axis that a single map lacks."""

    kind: Any
    dims: tuple[Any, ...]
    site_dims: tuple[Any, ...]
    coords: dict[Any, Any]
    description: dict[str, Any] = field(default_factory=dict)

    @property
    def axes(self) -> Axes:
        return [(str(dim), self.labels(dim, side)) for dim, side in zip(self.site_dims, self.shape[1:], strict=True)]

    def labels(self, dim: Any, side: int) -> list[str]:
        """A dimension's index. Without one, its other coordinates tell its places apart, by their range across it."""
        if dim in self.coords:
            return texts(self.coords[dim].values)
        parts = []
        for _, coord in sorted(self.site_coords().items(), key=lambda item: str(item[0])):
            if dim in coord.dims:
                across = np.sort(coord.transpose(dim, ...).values.reshape(side, -1))
                if coord.ndim == 1 and across.dtype.kind in "OSU" and len(np.unique(across)) == side:
                    return texts(across[:, 0].astype(str))
                parts += [across[:, 0], across[:, -1]][: coord.ndim]
        return [" ".join(texts(place)) for place in zip(*parts, strict=True)] if parts else texts(range(side))

    def wrap(self, rows: Array) -> Array:
        sample_dims = [dim for dim in self.dims if dim not in self.site_dims]
        values = rows.reshape(*(len(rows) for _ in sample_dims), *self.shape[1:])
        return self.kind(values, self.coords, [*sample_dims, *self.site_dims], **self.description).transpose(*self.dims)

    def for_draws(self) -> Form:
        return replace(self, dims=("sample", *self.site_dims), coords=self.site_coords())

    def site_coords(self) -> dict[Any, Any]:
        return {name: it for name, it in self.coords.items() if set(it.dims) <= set(self.site_dims)}

    def locations(self, sphere: bool) -> Array:
        """The sites' coordinates. An array that has none is a regular grid."""
        sizes = dict(zip(self.site_dims, self.shape[1:], strict=True))
        columns = {name: it.set_dims(sizes).values.ravel() for name, it in self.site_coords().items() if it.dims}
        if not columns and not sphere:
            return np.indices(self.shape[1:]).reshape(len(sizes), -1).T
        return np.column_stack([columns[name] for name in coordinate_names(columns, sphere)])


def texts(labels: Any) -> list[str]:
    return [str(label) for label in labels]


def is_frame(x: object) -> bool:
    return hasattr(type(x), "columns") and hasattr(x, "to_numpy")


def flattened(X: Array, site_axes: list[str]) -> tuple[Array, Form]:
    """The samples with a row for each and a column for each site, and their form. A model may know its `site_axes`."""
    if hasattr(type(X), "data_vars"):
        raise TypeError(f"the samples must be one variable of the dataset, among {list(X.data_vars)}")
    if hasattr(type(X), "dims") and hasattr(type(X), "coords"):
        return flattened_data_array(X, site_axes)
    if is_frame(X):
        return numbers_of(X), FrameForm(X.shape, type(X), X.columns, getattr(X, "index", None))
    shape = tuple(getattr(X, "shape", ()))
    return X.reshape(shape[0], math.prod(shape[1:])) if len(shape) > 2 else X, Form(shape)


def flattened_data_array(X: Array, site_axes: list[str]) -> tuple[Array, Form]:
    if site_axes and set(site_axes) <= set(texts(X.dims)):
        sample_dims = [dim for dim in X.dims if str(dim) not in site_axes]
    else:
        sample_dims = ["time"] if "time" in X.dims else list(X.dims[:1])
    site_dims = tuple(dim for dim in X.dims if dim not in sample_dims)
    if len(sample_dims) > 1 or not site_dims:
        raise ValueError(f"the samples need one dimension beside those of the sites, but have {X.dims}")
    shape = (math.prod(X.sizes[dim] for dim in sample_dims), *(X.sizes[dim] for dim in site_dims))
    coords = {name: it.variable for name, it in X.coords.items()}
    form = DataArrayForm(shape, type(X), X.dims, site_dims, coords, {"name": X.name, "attrs": X.attrs})
    return X.transpose(*sample_dims, *site_dims).values.reshape(shape[0], math.prod(shape[1:])), form


def numbers_of(frame: Array) -> Array:
    """A data frame's values, with NaN for any that is missing."""
    # Polars would turn dates into numbers.
    has_dates = hasattr(type(frame), "schema") and any(kind.is_temporal() for kind in frame.dtypes)
    if not has_dates and (values := frame.to_numpy()).dtype != object:
        return values
    return np.column_stack([numbers_in(column) for column in columns_of(frame)])


def numbers_in(column: Array) -> Array:
    values = np.asarray(column)
    if values.dtype == object and hasattr(column, "isna"):
        values = np.array(np.where(column.isna(), np.nan, values).tolist())
    if values.dtype.kind not in "biuf":
        raise TypeError(f"the column {column.name!r} holds {column.dtype}; drop it, make it the index, or convert it")
    return values


def columns_of(frame: Array) -> list[Array]:
    return [column for _, column in frame.items()] if hasattr(frame, "items") else list(frame)


def coordinate_names(columns: dict[Any, Array], sphere: bool) -> list[Any]:
    """Those of the columns that are coordinates, by the rules for a file of locations."""
    names = list(columns)
    found = _native.coordinate_columns([(str(name), columns[name].dtype.kind in "OSU") for name in names], sphere)
    if not found:
        raise ValueError(
            f"the names {names} do not tell which columns are the coordinates; "
            f"pass only those as locations, in an array{' with the longitude first' * sphere}"
        )
    return [names[column] for column in found]


def coordinates(locations: Array, sphere: bool, axes: Axes) -> Array:
    """The coordinates of the sites on these axes. A data frame's rows are matched to them by name."""
    if hasattr(type(locations), "coords"):
        locations = locations.to_pandas()
    if hasattr(locations, "to_frame"):
        locations = locations.to_frame()
    if not is_frame(locations):
        return locations
    columns = dict(zip(locations.columns, map(np.asarray, columns_of(locations)), strict=True))
    points = np.column_stack([columns.pop(name) for name in coordinate_names(columns, sphere)])
    return by_name(points, {"index": getattr(locations, "index", range(len(points))), **columns}, axes)


def for_sites(values: Array, axes: Axes) -> Array:
    """A value for each site. Those of a series are matched to the sites by name."""
    is_series = hasattr(values, "to_frame") and hasattr(values, "index")
    return by_name(np.asarray(values), {"index": values.index}, axes) if is_series else values


def by_name(rows: Array, labels: dict[Any, Any], axes: Axes) -> Array:
    if len(axes) != 1:
        return rows
    order = _native.location_rows([(str(name), texts(cells)) for name, cells in labels.items()], axes[0][1])
    return rows if order is None else rows[order]
