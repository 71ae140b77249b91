"""``read`` and ``write``, against SciPy's and NumPy's own readers and writers."""

import bz2
import logging
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from kinds import random

import spargo

SPARSE = ["mtx", "mtx.gz", "mtx.bz2", "npz", "rb", "hb", "petsc", "ijv", "tar.gz"]
DENSE = ["mtx", "npy", "csv", "tsv.gz", "txt.bz2", "petsc"]


def matrix(dtype="float64"):
    return sp.csr_array(random((5, 7), dtype) * (random((5, 7), "float64", seed=3) > 0))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_what_is_written_reads_back(tmp_path, dtype):
    A = matrix(dtype)
    for extension in SPARSE:
        for given in A, A.tocsc(), A.tocoo():
            spargo.write(path := tmp_path / f"a.{extension}", given)
            assert isinstance(B := spargo.read(path), sp.csr_array)
            np.testing.assert_array_equal(B.toarray(), A.toarray())
    for extension in DENSE:
        for given in A.toarray(), A.toarray().T, random((6,), dtype):
            spargo.write(path := str(tmp_path / f"a.{extension}"), given)
            np.testing.assert_array_equal(spargo.read(path), given, strict=extension == "npy")
    spargo.write(tmp_path / "batch.npy", batch := random((3, 2, 4), dtype))
    np.testing.assert_array_equal(spargo.read(tmp_path / "batch.npy"), batch, strict=True)


def test_any_kind_of_array_is_written(tmp_path, kind):
    A = matrix()
    spargo.write(tmp_path / "a.mtx", kind.sparse(A))
    spargo.write(tmp_path / "a.npy", kind.dense(A.toarray()))
    np.testing.assert_array_equal(scipy.io.mmread(tmp_path / "a.mtx").toarray(), A.toarray())
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), A.toarray())


def test_blocks_are_kept(tmp_path):
    A = spargo.gallery.matrix("reservoir-3-2x2x1")
    for name in "a.mtx", "a.npz":
        spargo.write(tmp_path / name, A)
        assert (B := spargo.read(tmp_path / name)).blocksize == (3, 3)
        np.testing.assert_array_equal(B.toarray(), A.toarray())


def test_harwell_boeing_as_scipy_has_it(tmp_path):
    A = sp.csc_array(matrix()[:, :5])
    scipy.io.hb_write(tmp_path / "theirs", A)
    np.testing.assert_array_equal(spargo.read(tmp_path / "theirs").toarray(), A.toarray())
    spargo.write(tmp_path / "ours.hb", A)
    np.testing.assert_array_equal(scipy.io.hb_read(tmp_path / "ours.hb", spmatrix=False).toarray(), A.toarray())


def test_archives_as_python_has_them(tmp_path):
    A = matrix()
    scipy.io.mmwrite(tmp_path / "k.mtx", A)
    scipy.io.mmwrite(tmp_path / "k_b.mtx", np.ones((5, 1)))
    with tarfile.open(tmp_path / "k.tar.gz", "w:gz") as archive:
        for name in "k_b.mtx", "k.mtx":
            archive.add(tmp_path / name, f"k/{name}")
    (tmp_path / "k.bz2").write_bytes(bz2.compress((tmp_path / "k.mtx").read_bytes()))
    for name in "k.tar.gz", "k.bz2":
        np.testing.assert_array_equal(spargo.read(tmp_path / name).toarray(), A.toarray())
    spargo.write(tmp_path / "ours.tar.bz2", A)
    with tarfile.open(tmp_path / "ours.tar.bz2") as archive:
        np.testing.assert_array_equal(scipy.io.mmread(archive.extractfile("ours/ours.mtx")).toarray(), A.toarray())


def test_a_table_in_doubt_names_the_keyword(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("0,1\n2,3\n")
    with pytest.raises(ValueError, match=r"line 1: .*header=True.*header=False"):
        spargo.read(path)
    with caplog.at_level(logging.INFO, "spargo"):
        assert spargo.read(path, header=True).tolist() == [[2, 3]]
    assert "line 1 as a header" in caplog.text
    assert spargo.read(path, header=False, columns=[2]).tolist() == [1, 3]
    path.write_text("1,1,4\n2,2,5\n3,3,6\n")
    with pytest.raises(ValueError, match='header=False, columns="row,column,value"'):
        spargo.read(path)
    assert spargo.read(path, columns="row,column,value").diagonal().tolist() == [4, 5, 6]


def test_bad_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.mtx"):
        spargo.read(tmp_path / "absent.mtx")
    with pytest.raises(TypeError, match="header must be"):
        spargo.read(tmp_path / "a.csv", header="yes")
    for name, value, words in ("a.xlsx", np.eye(2), "unknown extension"), ("a.npy", 1.0, "expected a vector"):
        with pytest.raises(ValueError, match=words):
            spargo.write(tmp_path / name, value)
    assert not list(tmp_path.iterdir())


LIMITED = """
import resource, numpy as np, spargo
spargo.set_num_threads(2)
A = spargo.gallery.matrix("cube-30")
b, solve = A @ np.ones(27000), spargo.solve
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for spare in 1.3 ** np.arange(40) * 2**20:
    resource.setrlimit(resource.RLIMIT_AS, (used + int(spare), resource.RLIM_INFINITY))
    try:
        print(np.allclose(solve(A, b, method="cholesky", device="cpu"), 1))
        break
    except MemoryError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_running_out_of_memory_is_an_exception():
    lines = subprocess.check_output([sys.executable, "-c", LIMITED], text=True, timeout=300).splitlines()
    assert lines[-1] == "True"
    assert any("under ulimit -v" in line for line in lines)


def test_a_triangle_from_r_needs_a_keyword(tmp_path):
    (path := tmp_path / "a.csv").write_text("i,j,x\n1,1,4\n1,2,-1\n2,2,2\n")
    with pytest.raises(ValueError, match="symmetric=True.*symmetric=False"):
        spargo.read(path)
    assert spargo.read(path, symmetric=True).toarray().tolist() == [[4, -1], [-1, 2]]
    assert spargo.read(path, symmetric=False).toarray().tolist() == [[4, -1], [0, 2]]
