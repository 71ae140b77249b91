"""The C interface beside Python's. SPARGO_PREFIX is where scripts/install-c has put it."""

import ctypes
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import spargo


class C:
    """Calls the library with the header's constants. An array goes as its address, on either device."""

    def __init__(self, prefix):
        self.library = ctypes.CDLL(str(prefix / "lib/libspargo.so"))
        self.library.spargo_last_error.restype = ctypes.c_char_p
        header = (prefix / "include/spargo.h").read_text()
        self.constants = {name: int(value) for name, value in re.findall(r"#define SPARGO_(\w+) (\d+)", header)}

    def __call__(self, function, *arguments):
        status = getattr(self.library, f"spargo_{function}")(*map(self.converted, arguments))
        assert status == 0, self.library.spargo_last_error()

    def converted(self, argument):
        if isinstance(argument, str):
            return self.constants.get(argument, argument.encode())
        if isinstance(argument, int):
            return ctypes.c_int64(argument)
        return ctypes.c_void_p(argument.data_ptr()) if hasattr(argument, "data_ptr") else argument

    def new(self, function, *arguments):
        self(function, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
        return handle

    def solve(self, matrix, b, x, options):
        solver = self.new("solver_create", matrix, options)
        self("solver_solve", solver, 1, b, x)
        self("solver_destroy", solver)


@pytest.fixture
def c():
    if "SPARGO_PREFIX" not in os.environ:
        pytest.skip("needs SPARGO_PREFIX")
    return C(Path(os.environ["SPARGO_PREFIX"]))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    "name, options",
    [
        ("poisson-3d-20", {}),
        ("poisson-3d-20", {"preconditioner": "amg", "rtol": 1e-10}),
        ("waterflood-12x12x4", {"preconditioner": "cpr"}),
        ("convection-2d-40", {"method": "lu"}),
    ],
)
def test_c_has_the_bits_of_python(c, torch, device, name, options):
    a = spargo.gallery.matrix(name)
    a = a if a.format == "bsr" else a.tocsr()
    side = a.blocksize[0] if a.format == "bsr" else 1
    arrays = a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32), np.sin(np.arange(a.shape[0]))
    values, columns, offsets, b = (torch.from_numpy(array).to(device) for array in arrays)

    x = torch.empty_like(b)
    matrix = c.new("matrix_from_rows", "F64", "I32", len(offsets) - 1, side, 0, offsets, columns, values, None)
    c.solve(matrix, b, x, " ".join(f"{option}={value}" for option, value in options.items()))
    c("matrix_destroy", matrix)
    assert torch.equal(x, spargo.solve((values, columns, offsets), b, **options))


@pytest.mark.gpu
@pytest.mark.parametrize("options", ["preconditioner=amg", "method=bicgstab", "method=cholesky"])
@pytest.mark.parametrize("form", ["rows", "triplets"])
def test_values_stay_on_the_gpu_and_work_on_the_stream(c, torch, tmp_path, form, options):
    a = spargo.gallery.matrix("poisson-3d-30").tocsr()
    n, entries = a.shape[0], a.tocoo()
    if form == "rows":
        indices, values = (a.indptr + 1, a.indices + 1), a.data
    else:
        indices, values = (np.tile(entries.row + 1, 2), np.tile(entries.col + 1, 2)), np.tile(entries.data / 2, 2)
    indices = [torch.from_numpy(array.astype(np.int32)).cuda() for array in indices]
    values, b = torch.from_numpy(values).cuda(), torch.from_numpy(a @ np.ones(n)).cuda()
    x, stream = torch.empty_like(b), torch.cuda.Stream()
    torch.cuda.synchronize()

    c("set_stream", "cuda", ctypes.c_void_p(stream.cuda_stream))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        sizes = (n, 1) if form == "rows" else (n, len(values))
        matrix = c.new(f"matrix_from_{form}", "F64", "I32", *sizes, 1, *indices, values, "cuda")
        c.solve(matrix, b, x, options)
        with torch.cuda.stream(stream):
            x.sub_(1)
        torch.cuda.synchronize()
    c("set_stream", "cuda", None)
    c("matrix_destroy", matrix)
    assert x.abs().max() < 1e-5

    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    streams = [event["args"]["stream"] for event in events if event.get("cat") == "kernel"]
    assert len(streams) > 5 and len(set(streams)) == 1
    # The host sorts triplets, and orders a factor. For that it fetches indices, once.
    fetched = sum(event["args"]["bytes"] for event in events if event["name"].startswith("Memcpy DtoH"))
    needs_indices = form == "triplets" or options == "method=cholesky"
    assert 0 < fetched < needs_indices * sum(array.nbytes for array in indices) + a.data.nbytes / 10
