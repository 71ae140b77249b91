"""Borrowing arrays from their libraries, and handing results back to them."""

import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from . import _native
from ._devices import current_gpu, full_name

Array: TypeAlias = Any
"""An array of NumPy, PyTorch or CuPy, or anything else that speaks DLPack."""

Order: TypeAlias = Literal["C", "F", "A"]
"""NumPy's letters: row-major, column-major, or either."""

Compressed: TypeAlias = tuple[_native.Array, _native.Array, _native.Array]

HOST = _native.Place()
DEFAULT_STREAM = 1
DLPACK_GPUS = (2, 13)

INTEGERS = ("bool", "int", "uint")
SINGLES = ("float16", "bfloat16", "float32", "complex64")


@dataclass
class Home:
    """An array's library and device. This one is NumPy, or on the host another library that NumPy can view."""

    gpu: int | None = None
    namespace: Any = np

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else f"cuda:{self.gpu}"

    def place(self) -> _native.Place:
        """The device, with its current stream."""
        return HOST

    def convert(self, x: Array, dtype: str, order: Order) -> Array:
        """The array without gaps in this type, which is itself if possible."""
        order = "F" if x.ndim == 2 and (order == "F" or (order == "A" and x.flags.f_contiguous)) else "C"
        x = self.library().asarray(x, dtype=dtype, order=order)
        return x if self.gpu is not None or x.flags.aligned else x.copy(order)

    def borrow(self, x: Array) -> _native.Array:
        return _native.Array(x.__dlpack__(max_version=(1, 0)), HOST)

    def adopt(self, result: _native.Array) -> Array:
        """A result in memory of the library's own, so that its rules for streams and for moving memory hold."""
        return self.namespace.asarray(self.namespace.from_dlpack(result), copy=True)

    def empty(self, shape: Sequence[int], dtype: str) -> Array:
        """Room for a result that spargo can write, or None if the library gives none."""
        return np.empty(shape, dtype) if self.namespace is np else None

    def library(self) -> Any:
        return np

    def sparse_place(self) -> _native.Place:
        """Where the library can have a sparse matrix."""
        return self.place()

    def adopt_sparse(self, arrays: Compressed, n: int, layout: Literal["csr", "csc", "bsr"]) -> Array:
        import scipy.sparse

        return getattr(scipy.sparse, f"{layout}_array")(tuple(map(NUMPY.adopt, arrays)), shape=(n, n))

    def copy(self, x: Array) -> Array:
        return x.copy()

    def are_equal(self, x: Array, y: Array) -> bool:
        return bool(self.library().array_equal(x, y))


class CuPyHome(Home):
    def library(self) -> Any:
        return self.namespace

    def convert(self, x: Array, dtype: str, order: Order) -> Array:
        if order != "F" and x.flags.c_contiguous and type_name(x) == dtype:
            return x
        with x.device:
            return super().convert(x, dtype, order)

    def place(self) -> _native.Place:
        stream = self.namespace.cuda.get_current_stream(self.gpu)
        return _native.Place(self.gpu, stream.ptr or DEFAULT_STREAM, stream)

    def borrow(self, x: Array) -> _native.Array:
        # The work goes on the array's own current stream, so there is nothing to wait for.
        return _native.Array(x.__dlpack__(stream=-1), self.place())

    def adopt(self, result: _native.Array) -> Array:
        with self.namespace.cuda.Device(self.gpu):
            return self.namespace.from_dlpack(result).copy("K")

    def empty(self, shape: Sequence[int], dtype: str) -> Array:
        if self.namespace.cuda.runtime.getDevice() == self.gpu:
            return self.namespace.empty(shape, dtype)
        with self.namespace.cuda.Device(self.gpu):
            return self.namespace.empty(shape, dtype)

    def adopt_sparse(self, arrays: Compressed, n: int, layout: Literal["csr", "csc", "bsr"]) -> Array:
        import cupyx.scipy.sparse

        with self.namespace.cuda.Device(self.gpu):
            return getattr(cupyx.scipy.sparse, f"{layout}_matrix")(tuple(map(self.adopt, arrays)), shape=(n, n))


class ForeignHome(Home):
    """Another library on a GPU, with the default stream. Without a namespace, results are bare DLPack arrays."""

    def place(self) -> _native.Place:
        return _native.Place(self.gpu)

    def library(self) -> Any:
        return self.namespace

    def convert(self, x: Array, dtype: str, order: Order) -> Array:
        if self.namespace is None or type_name(x) == dtype:
            return x
        return self.namespace.astype(x, getattr(self.namespace, dtype))

    def borrow(self, x: Array) -> _native.Array:
        return _native.Array(x.__dlpack__(stream=DEFAULT_STREAM), self.place())

    def adopt(self, result: _native.Array) -> Array:
        return result if self.namespace is None else super().adopt(result)

    def sparse_place(self) -> _native.Place:
        return HOST

    def copy(self, x: Array) -> Array:
        return None

    def are_equal(self, x: Array, y: Array) -> bool:
        return False


NUMPY = Home()


class Unpicklable:
    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or copied; make it anew from its inputs")


@dataclass(slots=True)
class Given:
    """A caller's array."""

    array: Array
    home: Home
    name: str

    @property
    def dtype(self) -> str:
        return type_name(self.array)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def detached(self) -> "Given":
        """The same values, for a caller that sees to their gradient itself."""
        return Given(self.array.detach(), self.home, self.name) if is_followed(self.array) else self

    def converted(self, dtype: str, order: Order = "C") -> Array:
        own = self.dtype
        if own != dtype:
            scalar_type(self)
            if dtype.startswith("int") and not own.startswith(INTEGERS[1:]) and 0 not in self.array.shape:
                raise TypeError(f"{self.name} must hold integers, not {own}")
            if is_complex(own) and not is_complex(dtype):
                raise TypeError(f"{self.name} must be real, not {own}")
        return self.home.convert(self.array, dtype, order)

    def rounded(self, dtype: str, order: Order, axis: int) -> Array:
        """The array in single precision, unless that changes a vector along ``axis`` by more than rounding."""
        if self.dtype not in ("float64", "complex128") or self.home.namespace is None:
            return self.converted(dtype, order)
        with np.errstate(all="ignore"):
            single = self.converted(dtype, order)
            change, size = abs(self.array - single).sum(axis), abs(self.array).sum(axis)
        if (change > float(np.finfo(np.float32).eps) * size).any():
            raise ValueError(f"{self.name} is beyond the range of {dtype}; scale it, or work in double precision")
        return single

    def view(self, dtype: str, order: Order = "C") -> _native.Array:
        return self.home.borrow(self.converted(dtype, order))

    def host_view(self, dtype: str) -> _native.Array:
        view = self.view(dtype, "A")
        return view if self.home.gpu is None else view.to_host()

    def on_host(self, dtype: str) -> Array:
        return np.from_dlpack(self.host_view(dtype))


def is_tensor(x: object) -> bool:
    """Whether it is PyTorch's, without importing PyTorch."""
    return not isinstance(x, np.ndarray) and hasattr(x, "__torch_function__")


def is_followed(x: object) -> bool:
    """Whether it is a tensor whose uses autograd records now."""
    return bool(getattr(x, "requires_grad", False) and is_tensor(x) and sys.modules["torch"].is_grad_enabled())


def given(x: Array, name: str) -> Given:
    if type(x) is np.ndarray:
        return Given(x, NUMPY, name)
    if is_tensor(x):
        from ._torch.arrays import given_tensor

        return given_tensor(x, name)
    if (cupy := sys.modules.get("cupy")) and isinstance(x, cupy.ndarray):
        return Given(x, CuPyHome(x.device.id, cupy), name)
    if hasattr(x, "tocsr"):
        raise TypeError(f"{name} must be a dense array, not a sparse one")
    if isinstance(x, np.ndarray) or not hasattr(x, "__dlpack__"):
        if hasattr(x, "mask") and np.ma.is_masked(x):
            x = x.astype(np.result_type(x.dtype, np.float32)).filled(np.nan)
        if (array := np.asarray(x)).dtype == object and not array.ndim:
            raise TypeError(f"{name} must be an array, not {type(x).__name__}")
        return Given(array, NUMPY, name)
    namespace = x.__array_namespace__() if hasattr(x, "__array_namespace__") else None
    kind, ordinal = x.__dlpack_device__()
    if kind not in DLPACK_GPUS:
        return Given(np.from_dlpack(x), Home(None, namespace or np), name)
    home = ForeignHome(ordinal, namespace)
    return Given(x if namespace else home.borrow(x), home, name)


_type_names: dict[object, str] = {}


def type_name(x: Array) -> str:
    """As NumPy has it. Looking it up is many times faster than asking."""
    if (name := _type_names.get(x.dtype)) is None:
        name = _type_names[x.dtype] = getattr(x.dtype, "name", str(x.dtype).rpartition(".")[2])
    return name


def is_complex(dtype: str) -> bool:
    return dtype.startswith("complex")


def scalar_type(*arrays: Given) -> str:
    """The type to compute in: single precision if all have at most that, and else double."""
    for x in arrays:
        if x.dtype not in (*SINGLES, "float64", "complex128") and not x.dtype.startswith(INTEGERS):
            raise TypeError(f"{x.name} must hold numbers of at most double precision, not {x.dtype}")
    is_single = all(x.dtype in SINGLES for x in arrays)
    if any(is_complex(x.dtype) for x in arrays):
        return "complex64" if is_single else "complex128"
    return "float32" if is_single else "float64"


def real_type(*arrays: Given) -> str:
    return "float32" if all(x.dtype in SINGLES for x in arrays) else "float64"


def index_views(arrays: Sequence[Given]) -> list[_native.Array]:
    dtype = "int32" if all(x.dtype == "int32" for x in arrays) else "int64"
    return [x.view(dtype) for x in arrays]


def ordering_view(ordering: str | Array) -> str | _native.Array:
    return ordering if isinstance(ordering, str) else given(ordering, "the ordering").host_view("int64")


def device_for(device: object, home: Home) -> str:
    """Where work runs."""
    if device is None or (device == "auto" and home.gpu is not None):
        return home.device
    return _native.gpu_or_cpu(current_gpu(home.namespace)) if device == "auto" else full_name(device, home.namespace)


def count(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not 0 <= (number := operator.index(value)) <= sys.maxsize:
        raise ValueError(f"{name} must be a count, not {number}")
    return number
