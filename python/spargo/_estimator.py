"""scikit-learn's contract for an estimator and a transformer, kept without depending on it."""

import copy
import importlib
import inspect
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np

from ._arrays import Array, Given, count, given

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Loaded = TypeVar("Loaded")


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's, where that is not in use."""


def seed_of(random_state: Seed) -> int:
    """The integer itself, or one that is drawn."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        random_state = int(np.random.default_rng(random_state).integers(sys.maxsize))
    return count(random_state, "the seed")


def file_bytes(save: Callable[[Path], None]) -> bytes:
    """A model's file, for pickling."""
    with tempfile.TemporaryDirectory() as folder:
        save(path := Path(folder, "model.npz"))
        return path.read_bytes()


def from_file_bytes(archive: bytes, load: Callable[[Path], Loaded]) -> Loaded:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.npz")).write_bytes(archive)
        return load(path)


class Estimator:
    """One that keeps its constructor's arguments as attributes, and its fit as ``_state``."""

    _fit_metadata: tuple[str, ...] = ()
    """The keywords of ``fit`` that a pipeline or a search passes on."""

    _metadata_request: Any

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

    def _not_fitted(self) -> Exception:
        error: type[Exception] = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        return error(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _feature_names(self) -> tuple[int, list[str] | None]:
        """The number of columns at the fit, and their names if they had any."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        """The number of columns at the fit."""
        return self._feature_names()[0]

    @property
    def feature_names_in_(self) -> Array:
        """Their names, if they had any."""
        if (names := self._feature_names()[1]) is None:
            raise AttributeError("the samples had no names for their columns")
        return np.array(names, dtype=object)

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's routing passes to ``fit``. By default that is each of its keywords."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for name in self._fit_metadata:
            request.fit.add_request(param=name, alias=True)
        # A pipeline's score always routes this, if only as None. Real weights are an error.
        request.score.add_request(param="sample_weight", alias=None)
        return request

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Says for a keyword of ``fit`` whether routing passes it on, or under which name it looks for it."""
        if unknown := requests.keys() - set(self._fit_metadata):
            raise TypeError(f"fit takes no metadata {min(unknown)!r}, but only {', '.join(self._fit_metadata)}")
        routing = self.get_metadata_routing()
        for name, request in requests.items():
            routing.fit.add_request(param=name, alias=request)
        # scikit-learn's clone copies the attribute of this name.
        self._metadata_request = routing
        return self


class Transformer(Estimator):
    """One whose output has a column for each of its input's."""

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        inputs = InputTags(allow_nan=True)
        return Tags("density_estimator", TargetTags(required=False), TransformerTags(), input_tags=inputs)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """The names of the columns of ``transform``: those of its input, or else x0, x1 and so on."""
        count, names = self._feature_names()
        if input_features is None:
            return np.array(names or [f"x{column}" for column in range(count)], dtype=object)
        if names is not None and list(input_features) != names:
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(input_features) != count:
            raise ValueError(f"input_features should have length equal to the {count} sites, not {len(input_features)}")
        return np.array(input_features, dtype=object)

    def set_output(self, *, transform: Literal["default", "pandas", "polars"] | None = None) -> Self:
        """Makes ``transform`` return an array or a data frame, in the sites' order, whatever its input is."""
        if transform not in (None, "default", "pandas", "polars"):
            raise ValueError(f"the output must be 'default', 'pandas' or 'polars', not {transform!r}")
        if transform is not None:
            # scikit-learn's clone copies the attribute of this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    def _output(self) -> str | None:
        """What ``set_output`` or scikit-learn's configuration asks for."""
        if config := getattr(self, "_sklearn_output_config", None):
            return str(config["transform"])
        usual = sys.modules["sklearn"].get_config()["transform_output"] if "sklearn" in sys.modules else "default"
        return None if usual == "default" else str(usual)

    def _as_output(self, output: str, rows: Array, index: Any) -> Array:
        if output == "default":
            return rows
        frame, names = importlib.import_module(output).DataFrame, list(self.get_feature_names_out())
        values = given(rows, "the result").on_host("float64")
        return frame(values, index=index, columns=names) if output == "pandas" else frame(values, names, orient="row")

    def _checked(self, X: Array, sites: int | None) -> Given:
        """The samples. The errors have the words that scikit-learn's users and its checks look for."""
        samples = given(X, "the array of samples")
        if samples.dtype == "object":
            samples = given(samples.array.astype(float), samples.name)
        if samples.dtype.startswith("complex"):
            raise ValueError("Complex data not supported: the samples must be real")
        shape = samples.shape
        if len(shape) != 2:
            raise ValueError(f"Reshape your data to a row for each sample and a column for each site, from {shape}")
        if shape[1] == 0:
            raise ValueError(f"the samples have 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        if sites not in (None, shape[1]):
            turned = "; is the array transposed?" if shape[0] == sites else ""
            name = type(self).__name__
            raise ValueError(f"X has {shape[1]} features, but {name} is expecting {sites} features as input{turned}")
        return samples
