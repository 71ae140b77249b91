"""Finding and opening GPUs and their libraries. A mock driver stands in for several GPUs, and for other chips."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from test_mpi import LAUNCHER_SETTINGS, needs_mpi

MOCK = Path(__file__).parents[2] / "crates/spargo-python/mock/cuda.rs"

# No kernel of the mock runs, so only where the work went can be checked.
PRELUDE = """
import contextlib, sys, types, warnings, numpy as np, spargo
def launch(device="cuda"):
    with contextlib.suppress(ValueError):
        spargo.cholesky(np.eye(2), device=device)
"""


def run(program, **variables):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    if not (shutil.which("rustc") and MOCK.exists() and sys.platform == "linux"):
        pytest.skip("needs rustc and the source tree, on Linux")
    folder, build = tmp_path_factory.mktemp("mock"), ["rustc", "--edition=2024", "--crate-type=cdylib", "-o"]
    subprocess.run([*build, folder / "libcuda.so.1", MOCK], check=True)
    shutil.copy(folder / "libcuda.so.1", folder / "libnvrtc.so.13")
    # Beside the driver is a stub like the toolkit's, which every test must pass over.
    stub = '#[unsafe(no_mangle)] extern "C" fn cuInit() -> i32 { 34 }'
    subprocess.run([*build, folder / "libcuda.so", "-"], input=stub, text=True, check=True)
    return folder


@pytest.fixture
def mock(libraries, tmp_path):
    """Runs a program on the mock, and gives its output and the mock's log."""

    def run_on_mock(program, **variables):
        (log := tmp_path / "log").write_text("")
        usual = {"MOCK_CHIPS": "90,90,90", "MOCK_NVRTC_CHIPS": "70,75,80,90", "MOCK_LOG": log}
        places = {"LD_LIBRARY_PATH": libraries, "SPARGO_CUDA_LIBS": libraries, "SPARGO_CACHE": tmp_path / "cache"}
        return run(program, **(usual | places | variables)).strip(), log.read_text().splitlines()

    return run_on_mock


LIST_BY_COMMAND = "spargo._native.run_command(['spargo', 'devices', '--json'])"


def test_listing_opens_no_gpu(mock):
    assert mock("print(*spargo.devices())") == ("cpu cuda:0 cuda:1 cuda:2", [])
    output, log = mock(LIST_BY_COMMAND)
    assert json.loads(output)["devices"][3] == {"device": "cuda:2", "name": "Mock", "memory_bytes": 16 << 30}
    assert log == []


def test_auto_opens_one_gpu(mock):
    assert mock("print(spargo.Vecchia(device='auto') and spargo._arrays.device_for('auto', spargo._arrays.NUMPY))") == (
        "cuda:0",
        ["context 0"],
    )


CURRENT_IS_1 = {
    "torch": "types.SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 1)",
    "cupy": "types.SimpleNamespace(runtime=types.SimpleNamespace(getDevice=lambda: 1))",
}


@pytest.mark.parametrize("library", CURRENT_IS_1)
def test_cuda_is_the_current_device(mock, library):
    _, log = mock(f"""
        A = spargo.gallery.matrix("plane-3")
        spargo.solve(A, np.ones(9))
        sys.modules["{library}"] = types.SimpleNamespace(cuda={CURRENT_IS_1[library]})
        launch("cuda"), launch("auto"), spargo.peak_memory()
        for options in {{"device": "cuda"}}, {{"device": "auto", "solves": 10**12}}:
            with contextlib.suppress(ValueError):
                spargo.Solver(A, **options)
    """)
    assert [line for line in log if line.startswith("context")] == ["context 1"]


@pytest.mark.parametrize(("chip", "loaded"), [(90, "cubin sm_90"), (120, "ptx compute_90"), (89, "ptx compute_80")])
def test_a_chip_that_nvrtc_does_not_know_gets_ptx(mock, chip, loaded):
    _, log = mock("launch()", MOCK_CHIPS=chip)
    assert {line for line in log if line.startswith("load")} == {f"load {loaded}"}


AUTO = """
    A = spargo.gallery.matrix("plane-3")
    solver = spargo.Solver(A, device="auto", solves=10**12)
    assert np.allclose(A @ solver.solve(np.ones(9)), 1)
    print(spargo.cholesky(A, device="auto").device, solver.device, *solver.report.notes)
"""


@pytest.mark.parametrize(
    ("variables", "reason"),
    [({"MOCK_CHIPS": "70"}, "needs sm_75"), ({"MOCK_CHIPS": "75", "MOCK_NVRTC_CHIPS": "80,90"}, "cannot compile")],
)
def test_a_gpu_that_cannot_be_used_says_why(mock, variables, reason):
    output, _ = mock(LIST_BY_COMMAND, **variables)
    assert len(json.loads(output)["devices"]) == 1 and reason in json.loads(output)["unavailable"][0]
    program = "with warnings.catch_warnings(record=True) as caught: print(spargo.devices(), caught[0].message)"
    output, _ = mock(program, **variables)
    assert output.startswith("['cpu']") and reason in output
    output, log = mock(AUTO, **variables)
    assert output.startswith("cpu cpu") and reason in output and log == []


def test_auto_takes_the_cpu_if_the_gpu_is_busy(mock):
    output, _ = mock(AUTO, MOCK_BUSY=0)
    assert output.startswith("cpu cpu") and "the device is busy" in output


def test_an_earlier_folder_wins_over_a_newer_version(mock, libraries, tmp_path):
    shutil.copy(libraries / "libnvrtc.so.13", older := tmp_path / "libnvrtc.so.12")
    program = "spargo.devices(); print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libnvrtc' in line})"
    assert mock(program, SPARGO_CUDA_LIBS=f"{tmp_path}:{libraries}")[0] == str(older)


KEEPS_LOCALE = """
    import locale
    before = locale.setlocale(locale.LC_ALL)
    launch()
    print(locale.setlocale(locale.LC_ALL) == before, locale.getencoding())
"""


def test_the_locale_survives_an_old_nvrtc(mock):
    output, log = mock(KEEPS_LOCALE, LC_ALL="C.UTF-8")
    assert "compile" in log and output == "True UTF-8"


@pytest.mark.gpu
def test_the_locale_survives_this_nvrtc(tmp_path):
    assert run(KEEPS_LOCALE, LC_ALL="C.UTF-8", SPARGO_CACHE=tmp_path) == "True UTF-8\n"


def test_the_cache_is_used_only_if_no_other_user_can_write_it(mock, tmp_path):
    assert "compile" in mock("import os; os.umask(0o002); launch()")[1]
    assert {entry.stat().st_mode & 0o777 for entry in (tmp_path / "cache").iterdir()} == {0o644}
    assert "compile" not in mock("launch()")[1]
    (tmp_path / "cache").chmod(0o777)
    assert "compile" in mock("launch()")[1]


IN_A_FORKED_CHILD = """
    import os
    launch()
    if not (child := os.fork()):
        try:
            launch()
        except spargo.DeviceError as error:
            print(spargo.cholesky(np.eye(2), device="auto").device, error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)
"""


def test_a_forked_child_is_refused_the_mock(mock):
    assert mock(IN_A_FORKED_CHILD)[0].startswith("cpu a forked process cannot use a GPU")


@pytest.mark.gpu
def test_a_forked_child_is_refused_the_gpu():
    assert run(IN_A_FORKED_CHILD).startswith("cpu a forked process cannot use a GPU")


@pytest.mark.gpu
def test_no_variable_lowers_the_precision():
    program = """
        for dtype in "f4", "f8", "c8":
            points = np.linspace(0, 1, 8300, dtype="f4")
            A = (np.exp(-abs(points[:, None] - points)) + np.eye(8300, dtype="f4")).astype(dtype)
            last_rows = spargo.cholesky(A, device="cuda").L[-50:].astype("c16")
            print(abs(last_rows @ last_rows.conj().T - A[-50:, -50:]).mean() / np.finfo(dtype).eps)
    """
    lowering = {
        "NVIDIA_TF32_OVERRIDE": 1,
        "CUBLAS_EMULATE_SINGLE_PRECISION": 1,
        "CUBLAS_EMULATE_DOUBLE_PRECISION": 1,
        "CUBLAS_EMULATION_STRATEGY": "eager",
        "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT": 16,
    }
    for lowered, usual in zip(run(program, **lowering).split(), run(program).split(), strict=True):
        assert float(lowered) < 2 * float(usual)


@pytest.mark.gpu
def test_the_bits_do_not_depend_on_the_number_of_multiprocessors():
    program = """
        import hashlib
        def show(x):
            print(hashlib.sha256(np.ascontiguousarray(x)).hexdigest())
        random = np.random.default_rng(0).standard_normal
        cube, reservoir = spargo.gallery.matrix("cube-85"), spargo.gallery.matrix("reservoir-3-60x60x60")
        show(spargo.solve(cube, random(85**3), method="cg", device="cuda"))
        for method in "bicgstab", "gmres":
            show(spargo.solve(reservoir, random(3 * 60**3), method=method, device="cuda"))
        show(spargo.solve(spargo.gallery.matrix("cube-40"), random((40**3, 3)), device="cuda"))
        for shape in (3000, 3000), (2000, 40, 40), (300, 200, 200):
            X = random(shape)
            show(spargo.solve(X @ X.mT + np.eye(shape[-1]), random(shape[:-1]), device="cuda"))
        g = spargo.gallery.graph("arxiv-like").to("cuda")
        x = random((g.num_src, 32), "f4")
        show(spargo.gspmm(g, "mul", "sum", x, spargo.edge_softmax(g, spargo.gsddmm(g, "dot", x, x))))
        model = spargo.Vecchia(20, device="cuda").fit(samples := random((100, 20_000)), locations=random((20_000, 2)))
        show(model.factor_.data), show(model.score_samples(samples)), show(model.sample(3, 0))
    """
    assert run(program, SPARGO_AS_MULTIPROCESSORS=114) == run(program) == run(program, SPARGO_AS_MULTIPROCESSORS=20)


@needs_mpi
def test_each_rank_opens_its_own_gpu(mock, tmp_path):
    (script := tmp_path / "ranks.py").write_text(
        PRELUDE
        + "from mpi4py import MPI\n"
        + "rows = np.eye(4)[MPI.COMM_WORLD.rank, None]\n"
        + "with contextlib.suppress(ValueError, spargo.FactorizationError):\n"
        + "    spargo.Solver(rows, comm=MPI.COMM_WORLD, device='cuda', method='cg', preconditioner=None)\n"
    )
    launch = f"import subprocess; subprocess.run(['mpirun', '-n', '4', sys.executable, '{script}'], check=True)"
    _, log = mock(launch, **LAUNCHER_SETTINGS)
    assert sorted(line for line in log if line.startswith("context")) == [f"context {k}" for k in (0, 0, 1, 2)]
