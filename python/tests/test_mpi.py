"""Runs on_ranks.py under a real mpirun. A rank that is left waiting ends in the timeout."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import spargo

# Open MPI gets shared memory alone, and consent to root and to more ranks than cores. Others ignore these.
LAUNCHER_SETTINGS = {
    "OMPI_MCA_btl": "^tcp,ofi",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and importlib.util.find_spec("mpi4py")), reason="needs mpirun and mpi4py"
)


def mpirun(count, script, *arguments):
    # With -m mpi4py, an exception on one rank ends the job.
    command = ["mpirun", "-n", str(count), sys.executable, "-m", "mpi4py", str(script), *arguments]
    done = subprocess.run(command, env=LAUNCHER_SETTINGS | os.environ, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_mpi
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_every_check_passes_on_the_ranks(count, device):
    assert "all passed" in mpirun(count, Path(__file__).with_name("on_ranks.py"), device)


@needs_mpi
def test_the_manuals_program_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/distributed.md").read_text()
    (tmp_path / "program.py").write_text(page.split("```python\n")[1].split("```")[0])
    assert mpirun(3, tmp_path / "program.py").count("converged") == 1


def test_importing_spargo_does_not_start_mpi():
    check = "import sys, spargo; spargo.Solver(spargo.gallery.matrix('plane-4')); assert 'mpi4py' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_solve_points_to_the_solver():
    with pytest.raises(TypeError, match=r"use Solver\(rows, comm=comm\)"):
        spargo.solve([[1.0]], [1.0], comm=object())
