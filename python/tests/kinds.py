"""Ways to hand NumPy's and SciPy's arrays to spargo, and to check and fetch what comes back."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

# On a side stream, an input is written this late, so work that is out of order reads zeros.
DELAY_CYCLES = 2_000_000


class NumPy:
    def __init__(self, stack, device=None):
        self.options = {"device": device} if device else {}

    def dense(self, x):
        return x

    def sparse(self, A):
        return A

    def fetch(self, x):
        assert type(x) is np.ndarray
        return x

    def fetch_sparse(self, A):
        assert sp.issparse(A)
        return A.toarray()


class Torch:
    options = {}

    def __init__(self, stack, device, on_side_stream=False):
        self.torch, self.device, self.is_late = pytest.importorskip("torch"), device, on_side_stream
        if on_side_stream:
            stack.enter_context(self.torch.cuda.stream(self.torch.cuda.Stream()))

    def dense(self, x):
        x = self.torch.from_numpy(np.array(x)).to(self.device)
        if self.is_late:
            late = self.torch.zeros_like(x)
            self.torch.cuda._sleep(DELAY_CYCLES)
            return late.copy_(x)
        return x

    def sparse(self, A):
        arrays = map(self.dense, (A.indptr, A.indices, A.data))
        layout = getattr(self.torch, f"sparse_{A.format}")
        return self.torch.sparse_compressed_tensor(*arrays, A.shape, layout=layout, check_invariants=False)

    def fetch(self, x):
        assert x.device.type == self.device
        return x.detach().cpu().numpy()

    def fetch_sparse(self, A):
        assert A.layout != self.torch.strided
        return self.fetch(A.to_dense())


class CuPy:
    options = {}

    def __init__(self, stack, on_side_stream=False):
        self.cupy, self.library = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
        source = 'extern "C" __global__ void wait(long long n) { for (n += clock64(); clock64() < n;); }'
        self.wait, self.delay = self.cupy.RawKernel(source, "wait"), DELAY_CYCLES * on_side_stream
        if on_side_stream:
            stack.enter_context(self.cupy.cuda.Stream(non_blocking=True))

    def dense(self, x):
        x = self.cupy.asarray(x)
        late = self.cupy.zeros_like(x)
        self.wait((1,), (1,), (np.int64(self.delay),))
        late[...] = x
        return late

    def sparse(self, A):
        arrays = tuple(map(self.dense, (A.data, A.indices, A.indptr)))
        return arrays if A.format == "bsr" else getattr(self.library, f"{A.format}_matrix")(arrays, shape=A.shape)

    def fetch(self, x):
        assert type(x) is self.cupy.ndarray
        return x.get()

    def fetch_sparse(self, A):
        return A.get().toarray()


class Bare:
    """An array that speaks DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


KINDS = {
    "numpy": NumPy,
    "numpy-to-cuda": partial(NumPy, device="cuda"),
    "torch": partial(Torch, device="cpu"),
    "torch-cuda": partial(Torch, device="cuda"),
    "torch-cuda-side-stream": partial(Torch, device="cuda", on_side_stream=True),
    "cupy-cuda": CuPy,
    "cupy-cuda-side-stream": partial(CuPy, on_side_stream=True),
}

DTYPES = ["float32", "float64", "complex64", "complex128"]


def random(shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *np.atleast_1d(shape)))
    return (real + 1j * imaginary if dtype.startswith("complex") else real).astype(dtype)


def dominant(n, dtype="float64", hermitian=True, seed=0):
    """A random sparse matrix with a dominant diagonal."""
    A = random((n, n), dtype, seed) * (np.random.default_rng(n).random((n, n)) < 3 / n)
    A = A + A.conj().T if hermitian else A
    return sp.csr_array(A + np.diag(1 + 2 * abs(A).sum(axis=1)).astype(dtype))


def assert_close(found, expected, dtype=None):
    """To what the type allows. If that is given, it is checked too."""
    assert found.shape == expected.shape and found.dtype == (dtype or found.dtype)
    tolerance = 1e-3 if np.finfo(found.dtype).bits < 64 else 1e-7
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))
