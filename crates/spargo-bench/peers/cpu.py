"""The CPU peers of spargo-bench, which runs this as `cpu.py PART PATH` and reads the JSON it prints."""

import ctypes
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


def cholmod(folder: Path) -> tuple[float, float, int]:
    """The time and the flops of CHOLMOD 5's analysis with METIS alone, and its count of entries in spargo's order."""
    a, given = scipy.sparse.load_npz(folder / "a.npz").tocsc(), np.load(folder / "p.npy").astype(np.int32)
    n, offsets, rows = a.shape[0], a.indptr.astype(np.int32), a.indices.astype(np.int32)
    pattern = struct.pack("3N5P6i", n, n, a.nnz, offsets.ctypes.data, rows.ctypes.data, 0, 0, 0, -1, 0, 0, 0, 1, 1)
    library, common = ctypes.CDLL(f"{sys.prefix}/lib/libcholmod.so.5"), ctypes.create_string_buffer(1 << 16)
    library.cholmod_analyze_p.restype = ctypes.POINTER(ctypes.c_size_t)
    library.cholmod_start(common)
    counts = np.zeros(n)

    def analyze(permutation: ctypes.c_void_p | None) -> None:
        struct.pack_into("i", common, 168, 1)  # nmethods
        struct.pack_into("i", common, 316, 1 if permutation else 3)  # method[0].ordering: given, or METIS
        factor = library.cholmod_analyze_p(pattern, permutation, None, ctypes.c_size_t(0), common)
        counts[:] = np.frombuffer((ctypes.c_int * n).from_address(factor[3]), np.int32)
        library.cholmod_free_factor(ctypes.byref(factor), common)

    ms, flops = median_ms(lambda: analyze(None)), float(counts @ counts)
    analyze(ctypes.c_void_p(given.ctypes.data))
    return ms, flops, int(counts.sum())


def pardiso(folder: Path) -> float:
    """The analysis of MKL's PARDISO, with its threaded nested dissection."""
    from pypardiso import PyPardisoSolver

    a, solver = scipy.sparse.csr_matrix(scipy.sparse.load_npz(folder / "a.npz").T), PyPardisoSolver(mtype=2)
    b = np.ones(a.shape[0])

    def reset() -> None:
        solver.free_memory(everything=True)
        solver.set_iparm(1, 1)
        solver.set_iparm(2, 3)
        solver.set_phase(11)

    return median_ms(lambda: solver._call_pardiso(a, b), reset)


def mmread(path: Path) -> dict[str, object]:
    """SciPy's parser, which uses every core, and the conversion to CSR."""
    ms = median_ms(lambda: scipy.io.mmread(path, spmatrix=False).tocsr())
    a = scipy.io.mmread(path, spmatrix=False).tocsr().tocoo()
    return {"ms": ms, "nnz": a.nnz, "checksum": float(abs(a.data) @ (a.row + 2.0 * a.col))}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (petsc, cholesky, cholmod, pardiso, mmread)}
    print(json.dumps(parts[sys.argv[1]](Path(sys.argv[2]))))
