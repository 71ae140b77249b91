"""Each test that takes `kind` runs for each library, device and stream. Those of a GPU are skipped without one."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from kinds import KINDS, random
from test_graph import DST, SRC

import spargo


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and len(spargo.devices()) == 1:
        pytest.skip("needs a GPU")


def kinds(*names):
    marked = [pytest.param(name, marks=[pytest.mark.gpu] * ("cuda" in name)) for name in names]

    @pytest.fixture(params=marked)
    def fixture(request):
        with contextlib.ExitStack() as stack:
            yield KINDS[request.param](stack)

    return fixture


kind = kinds(*KINDS)
torch_kind = kinds(*(name for name in KINDS if name.startswith("torch")))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def g(torch_kind):
    return spargo.Graph(torch_kind.dense(SRC), torch_kind.dense(DST), 7, 5)


@pytest.fixture
def leaf(torch_kind):
    def make(*shape, dtype="float64"):
        values = random(shape, dtype, seed=shape[0])
        return torch_kind.dense(values + np.sign(values) / 2).requires_grad_()

    return make


@pytest.fixture
def data():
    if "SPARGO_DATA" not in os.environ:
        pytest.skip("needs SPARGO_DATA")
    return Path(os.environ["SPARGO_DATA"])
