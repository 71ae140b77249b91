"""The docstrings, the manual's snippets and the examples all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import spargo

ROOT = Path(__file__).parents[2]


def test_the_docstrings_are_right():
    names = [f"spargo.{module.name}" for module in pkgutil.iter_modules(spargo.__path__)]
    modules = map(importlib.import_module, ["spargo", *names])
    results = [doctest.testmod(module, extraglobs={"np": np, "spargo": spargo}) for module in modules]
    assert sum(result.attempted for result in results) > 40 and not any(result.failed for result in results)


@pytest.mark.parametrize("page", ["../README", "python", "ldl", "lu", "least-squares", "factors", "multigrid"])
def test_the_snippets_run(page):
    pytest.importorskip("torch")
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    assert snippets
    exec("".join(snippets), {})


def test_the_terrain_is_predicted_as_the_tutorial_says():
    pytest.importorskip("matplotlib")
    [snippet] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/gaussian-processes.md").read_text(), re.DOTALL)
    exec(snippet, names := {})
    assert names["errors"].std() < 20 and 0.93 < np.mean(abs(names["errors"]) < 1.96 * names["std"]) < 0.97


@pytest.mark.parametrize("name", ["newton", "interior_point", "modes", "markov_field", "vecchia", "vecchia_ipopt"])
def test_an_example_meets_its_own_assertion(name):
    if name == "vecchia_ipopt":
        pytest.importorskip("cyipopt")
    runpy.run_path(str(ROOT / f"examples/{name}.py"))


@pytest.fixture
def gnn(torch_kind):
    return runpy.run_path(str(ROOT / "examples/gnn.py"))


@pytest.mark.parametrize("layer", ["gcn", "sage", "gat"])
def test_a_network_finds_the_communities(gnn, torch_kind, layer):
    assert gnn["train"](layer, gnn["communities"](), torch_kind.device) > 0.7


def test_the_gcn_reaches_80_percent_on_cora(gnn, torch_kind, data):
    assert gnn["train"]("gcn", np.load(data / "graphs/cora.npz"), torch_kind.device) >= 0.8
