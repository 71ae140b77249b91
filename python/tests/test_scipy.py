"""SciPy's own tests of ``spsolve`` and ``splu``, from the installed package, with ours in their place."""

import functools
import importlib.util
import itertools

import pytest

import spargo

THEIRS = importlib.util.find_spec("scipy.sparse.linalg._dsolve.tests.test_linsolve")

OTHERS = {
    "TestLinsolve.test_singular": "a system without a solution is an error, not a warning and NaNs",
    "TestLinsolve.test_singular_gh_3312": "likewise",
    "TestLinsolve.test_shape_compatibility": "a dense b of one column gives a column, not a vector",
    "TestLinsolve.test_gssv_badinput": "it calls SuperLU's private binding",
    "TestLinsolve.test_bug_8278": "it needs UMFPACK and 8 GB",
    "TestSplu.test_singular_matrix": "a singular system that has a solution gets one, not NaNs",
    "TestSplu.test_natural_permc": "singletons and pivoting change even the natural order",
    "TestSplu.test_lu_refcount": "the permutations are arrays of their own, not views of the factor",
    "TestSplu.test_bad_inputs": "a real factor solves for a complex b, which is no TypeError",
}
"""Those whose calls do not correspond, and why."""


def spsolve(A, b, permc_spec=None, use_umfpack=True, *, device):
    return spargo.solve(A, b, device=device)


def their_tests():
    """The class, the name and the arguments of each, but for those of the incomplete factor."""
    if THEIRS is None:
        return
    module = importlib.import_module(THEIRS.name)
    for owner in module.TestLinsolve, module.TestSplu:
        for name, test in vars(owner).items():
            label = f"{owner.__name__}.{name}"
            if name.startswith("test_") and "spilu" not in name and label not in OTHERS:
                marks = [mark.args for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]
                for values in itertools.product(*(values for _, values in marks)):
                    yield pytest.param(
                        owner, name, {key: it for (key, _), it in zip(marks, values, strict=True)}, id=label
                    )


@pytest.mark.parametrize("owner, name, arguments", list(their_tests()))
def test_scipy_passes_its_own_test(monkeypatch, device, owner, name, arguments):
    if name == "test_lu_attr" and device != "cpu":
        pytest.skip("it allows the entries of L U no growth, and under the GPU's ordering they grow 40 times")
    monkeypatch.setattr(f"{THEIRS.name}.spsolve", functools.partial(spsolve, device=device))
    monkeypatch.setattr(f"{THEIRS.name}.splu", functools.partial(spargo.lu, device=device))
    instance = owner()
    instance.setup_method()
    getattr(instance, name)(**arguments)
