"""The peers that spargo-bench runs in Python. It calls `peers.py PART ARGUMENT` and reads the JSON it prints."""

import ctypes
import functools
import json
import statistics
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.spatial
from numpy.typing import NDArray

Array = NDArray[np.float64]


def wall_ms(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return 1e3 * (time.perf_counter() - start)


def median_ms(run: Callable[[], object], reset: Callable[[], object] = lambda: None) -> float:
    """The median after one warm-up, with fewer repeats of slow work, as spargo-bench takes its own."""

    def once() -> float:
        reset()
        return wall_ms(run)

    first = once()
    return statistics.median(once() for _ in range(1 if first > 5000 else 3 if first > 400 else 7))


def petsc(folder: Path) -> dict[str, object]:
    """Block ILU(0) and right-preconditioned BiCGSTAB, on one thread."""
    from petsc4py import PETSc

    offsets, columns, values, rhs, probe = (
        np.load(folder / f"{name}.npy") for name in ("offsets", "columns", "values", "b", "x")
    )
    n, csr = len(rhs), (offsets.astype(PETSc.IntType), columns.astype(PETSc.IntType), values)
    block = n // (len(offsets) - 1)
    a = PETSc.Mat().createBAIJ((n, n), block, csr=csr) if block > 1 else PETSc.Mat().createAIJ((n, n), csr=csr)
    x, y = a.createVecs()

    ksp = PETSc.KSP().create()
    ksp.setType("bcgs")
    ksp.setOperators(a)
    ksp.setPCSide(PETSc.PC.Side.RIGHT)
    ksp.setTolerances(rtol=1e-8, max_it=10_000)
    pc = ksp.getPC()
    pc.setType("ilu")
    first_setup = wall_ms(pc.setUp)
    factor = median_ms(pc.setUp, reset=lambda: a.scale(-1.0))  # an even number of times

    x.setArray(probe)
    apply = median_ms(lambda: pc.apply(x, y))
    np.save(folder / "applied.npy", y.getArray())
    product = median_ms(lambda: a.mult(x, y))
    np.save(folder / "multiplied.npy", y.getArray())

    y.setArray(rhs)
    solve = median_ms(lambda: ksp.solve(y, x))
    if ksp.getConvergedReason() <= 0:
        sys.exit("PETSc did not converge")
    return {
        "name": "PETSc",
        "analyze": max(first_setup - factor, 0.0),
        "factor": factor,
        "apply": apply,
        "product": product,
        "solve": solve,
        "iterations": ksp.getIterationNumber(),
    }


def cholesky(folder: Path) -> tuple[float, list[float | None]]:
    """LAPACK's potrf and potrs in place for one matrix, or NumPy for a batch."""
    a = np.load(folder / "a.npy")
    if len(a) > 1:
        np.save(folder / "l.npy", np.linalg.cholesky(a))
        return median_ms(lambda: np.linalg.cholesky(a)), [None, None]

    given, factor = np.asfortranarray(a[0]), a[0].copy("F")
    potrf, potrs = scipy.linalg.get_lapack_funcs(("potrf", "potrs"), (given,))
    ms = median_ms(lambda: potrf(factor, lower=1, clean=0, overwrite_a=1), reset=lambda: np.copyto(factor, given))
    np.save(folder / "l.npy", np.tril(factor)[None])

    def solve_ms(width: int) -> float:
        b = np.ones((len(given), width), given.dtype, "F")
        return median_ms(lambda: potrs(factor, b, lower=1, overwrite_b=1), reset=lambda: b.fill(1))

    return ms, [solve_ms(1), solve_ms(1024)]


class Cholmod:
    """The C interface of CHOLMOD 5, on the lower triangle in FOLDER/a.npz."""

    GIVEN, METIS = 1, 3

    def __init__(self, folder: Path) -> None:
        a = self.a = scipy.sparse.load_npz(folder / "a.npz").tocsc()
        self.n, a.indptr, a.indices = a.shape[0], a.indptr.astype(np.int32), a.indices.astype(np.int32)
        arrays = (a.indptr.ctypes.data, a.indices.ctypes.data, 0, a.data.ctypes.data, 0)
        self.matrix = struct.pack("3N5P6i", self.n, self.n, a.nnz, *arrays, -1, 0, 1, 0, 1, 1)
        self.c, self.common = ctypes.CDLL(f"{sys.prefix}/lib/libcholmod.so.5"), ctypes.create_string_buffer(1 << 16)
        self.factor = ctypes.POINTER(ctypes.c_size_t)()
        self.c.cholmod_analyze_p.restype = self.c.cholmod_solve.restype = type(self.factor)
        self.c.cholmod_start(self.common)

    def use_only(self, ordering: int) -> None:
        struct.pack_into("i", self.common, 168, 1)  # nmethods
        struct.pack_into("i", self.common, 316, ordering)  # method[0].ordering

    def analyze(self, permutation: int | None = None) -> None:
        self.c.cholmod_free_factor(ctypes.byref(self.factor), self.common)
        given = ctypes.c_void_p(permutation)
        self.factor = self.c.cholmod_analyze_p(self.matrix, given, None, ctypes.c_size_t(0), self.common)

    def counts(self) -> Array:
        return np.array((ctypes.c_int * self.n).from_address(self.factor[3]), float)

    def solve(self, b: Array) -> float:
        """Returns the first unknown."""
        dense = struct.pack("4N2P2i", *b.shape, b.size, self.n, b.ctypes.data, 0, 1, 0)
        x = self.c.cholmod_solve(0, self.factor, dense, self.common)
        first = ctypes.c_double.from_address(x[4]).value
        self.c.cholmod_free_dense(ctypes.byref(x), self.common)
        return first


def cholmod_analysis(folder: Path) -> tuple[float, float, int]:
    """The time and the flops of the analysis with METIS alone, and the count of entries in spargo's order."""
    peer, given = Cholmod(folder), np.load(folder / "p.npy").astype(np.int32)
    peer.use_only(peer.METIS)
    ms, flops = median_ms(peer.analyze), float(peer.counts() @ peer.counts())
    peer.use_only(peer.GIVEN)
    peer.analyze(given.ctypes.data)
    return ms, flops, int(peer.counts().sum())


def direct_times(
    a: scipy.sparse.sparray, analyze: float, factor: Callable[[], object], solve: Callable[[Array], float]
) -> list[float]:
    """Times a factorization, and solves whose unknowns are all 1. `a` is a triangle."""
    times, sums = [analyze, median_ms(factor)], np.ravel(a.sum(0)) + np.ravel(a.sum(1)) - a.diagonal()
    for width in (1, 32):
        b = np.asfortranarray(np.tile(sums[:, None], width))
        times.append(median_ms(functools.partial(solve, b)))
        if not abs(solve(b) - 1) < 1e-4:
            sys.exit("the peer's solution is wrong")
    return times


def cholmod(folder: Path) -> list[float]:
    """With METIS, which leaves less work on these cases than the default does."""
    peer = Cholmod(folder)
    peer.use_only(peer.METIS)
    analyze = median_ms(peer.analyze)
    return direct_times(
        peer.a, analyze, lambda: peer.c.cholmod_factorize(peer.matrix, peer.factor, peer.common), peer.solve
    )


def load_mkl() -> ctypes.CDLL:
    return ctypes.CDLL(str(next(Path(sys.prefix).glob("lib/libmkl_rt.so*"))))


class Pardiso:
    """MKL's PARDISO, with its threaded nested dissection, on the triangle in FOLDER/a.npz."""

    def __init__(self, folder: Path) -> None:
        a = self.a = scipy.sparse.csr_array(scipy.sparse.load_npz(folder / "a.npz").T)
        self.arrays = (a.data, a.indptr.astype(np.int32), a.indices.astype(np.int32))
        self.c = load_mkl()
        self.handle, self.settings = np.zeros(64, np.int64), np.zeros(64, np.int32)
        self.settings[[0, 1, 34]] = 1, 3, 1  # these settings; threaded dissection; indices from 0
        self.ones, self.x = np.ones(a.shape[0]), np.zeros(32 * a.shape[0])

    def run(self, phase: int, b: Array) -> float:
        """Returns the first unknown."""
        n, error = len(b), np.zeros(1, np.int32)
        one, definite, code, rows, width, quiet = (np.array([k], np.int32) for k in (1, 2, phase, n, b.size // n, 0))
        arrays = (self.handle, one, one, definite, code, rows, *self.arrays, quiet, width, self.settings, quiet)
        self.c.pardiso(*(ctypes.c_void_p(array.ctypes.data) for array in (*arrays, b, self.x, error)))
        if error[0]:
            sys.exit(f"PARDISO failed with {error[0]}")
        return float(self.x[0])

    def analysis_ms(self) -> float:
        return median_ms(lambda: self.run(11, self.ones), lambda: self.run(-1, self.ones))


def pardiso_analysis(folder: Path) -> float:
    return Pardiso(folder).analysis_ms()


def pardiso(folder: Path) -> list[float]:
    peer = Pardiso(folder)
    return direct_times(peer.a, peer.analysis_ms(), lambda: peer.run(22, peer.ones), lambda b: peer.run(33, b))


def spmm(folder: Path) -> float:
    """MKL's inspector-executor product, optimised beforehand for this width."""
    offsets, columns = (np.load(folder / f"{name}.npy").astype(np.int32) for name in ("offsets", "columns"))
    weights, given, misalignment = (np.load(folder / f"{name}.npy") for name in ("weights", "x", "misalignment"))
    x, y = (np.zeros(given.size + 16, np.float32) for _ in range(2))
    x, y = (it[(misalignment[0] - it.ctypes.data) % 64 // 4 :][: given.size].reshape(given.shape) for it in (x, y))
    x[:] = given
    (n, width), a, mkl = x.shape, ctypes.c_void_p(), load_mkl()
    plain, by_rows = 10, 101

    class Description(ctypes.Structure):
        _fields_ = [(name, ctypes.c_int) for name in ("type", "mode", "diagonal")]

    general, one, zero = Description(20, 42, 50), ctypes.c_float(1), ctypes.c_float(0)
    arrays = [ctypes.c_void_p(array.ctypes.data) for array in (offsets, offsets[1:], columns, weights, x, y)]
    mkl.mkl_sparse_s_create_csr(ctypes.byref(a), 0, n, n, *arrays[:4])
    mkl.mkl_sparse_set_mm_hint(a, plain, general, by_rows, width, 1000)
    mkl.mkl_sparse_optimize(a)
    product = (plain, one, a, general, by_rows, arrays[4], width, width, zero, arrays[5], width)
    ms = median_ms(lambda: mkl.mkl_sparse_s_mm(*product))
    np.save(folder / "y.npy", y)
    return ms


def mmread(path: Path) -> dict[str, object]:
    """SciPy's parser, which uses every core, and the conversion to CSR."""
    ms = median_ms(lambda: scipy.io.mmread(path, spmatrix=False).tocsr())
    a = scipy.io.mmread(path, spmatrix=False).tocsr().tocoo()
    return {"ms": ms, "nnz": a.nnz, "checksum": float(abs(a.data) @ (a.row + 2.0 * a.col))}


def grid_columns(case: Path) -> tuple[NDArray[np.int64], int]:
    """Each site's nearest later ones, wrapped round, and then itself; and the number of samples."""
    side, neighbors, samples = map(int, case.name.split(":"))
    dy, dx = (steps.ravel()[9:] for steps in np.mgrid[:9, -8:9])
    shifts = (dx + side * dy)[np.argsort(dx**2 + dy**2, kind="stable")[:neighbors]]
    return np.add.outer(np.arange(side**2), np.append(shifts, 0)) % side**2, samples


def numpy_fit(case: Path) -> float:
    """A gather, a batched product and a batched solve, for 128 columns at a time so that they stay in the cache."""
    columns, samples = grid_columns(case)
    x, unit = np.random.default_rng(0).standard_normal((len(columns), samples)), np.eye(columns.shape[1])[:, -1:]

    def fit() -> None:
        for first in range(0, len(columns), 128):
            gathered = x[columns[first : first + 128]]
            np.linalg.solve(gathered @ gathered.mT, unit)

    return median_ms(fit)


def torch_fit(case: Path) -> float:
    """The same on a GPU, with a batched Cholesky factorization, for 4 GB of gathered samples at a time."""
    import torch

    sites, samples = grid_columns(case)
    columns, size = torch.from_numpy(sites).cuda(), sites.shape[1]
    x = torch.randn(len(sites), samples, dtype=torch.float64, device="cuda")
    unit = samples**0.5 * torch.eye(size, dtype=torch.float64, device="cuda")[:, -1:]

    def fit() -> None:
        for some in columns.split(500_000_000 // (size * samples)):
            gathered = x[some]
            upper = torch.linalg.cholesky_ex(gathered @ gathered.mT).L.mT
            torch.linalg.solve_triangular(upper, unit.expand(len(some), size, 1), upper=True)
        torch.cuda.synchronize()

    return median_ms(fit)


def kd_tree(case: Path) -> float:
    """The query alone, on one thread, for each site's nearest among all."""
    side, neighbors = map(int, case.name.split(":"))
    points = np.random.default_rng(0).random((side**2, 2))
    tree = scipy.spatial.cKDTree(points)
    return median_ms(lambda: tree.query(points, neighbors, workers=1))


if __name__ == "__main__":
    peers = (petsc, cholesky, cholmod_analysis, cholmod, pardiso_analysis, pardiso, spmm, mmread)
    parts = {part.__name__: part for part in (*peers, numpy_fit, torch_fit, kd_tree)}
    print(json.dumps(parts[sys.argv[1]](Path(sys.argv[2]))))
