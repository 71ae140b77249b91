"""Gaussian processes and posteriors, as JSON lines: gp.py cpu|cuda TASK...

A task is likelihood:SITES, fit:SITES, condition:SIDE, or field:FILE.npz. The file has train_ and test_ locations and
values. Where GPBoost is installed, it is the peer of field, and checks the value of likelihood.
"""

import importlib.util
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gaps import matern_maps
from measuring import case_name, least_ms, print_record
from scipy.stats import norm

import spargo

NEIGHBORS = 30
HAS_GPBOOST = importlib.util.find_spec("gpboost") is not None


def survey(sites: int) -> tuple[Any, Any]:
    """Noisy values at random sites of the unit square, of a field with an exponential covariance and the range 0.05."""
    rng, side = np.random.default_rng(0), 4096
    waves = 2 * np.pi * np.fft.fftfreq(side, 1 / side)
    amplitudes = (0.05**-2 + waves[:, None] ** 2 + waves[: side // 2 + 1] ** 2) ** -0.75
    field = np.fft.irfft2(amplitudes * np.fft.rfft2(rng.standard_normal((side, side))))
    points = rng.random((sites, 2))
    return points, field[*(side * points.T).astype(int)] / field.std() + 0.1 * rng.standard_normal(sites)


def gpboost_model(points: Any, **options: Any) -> Any:
    import gpboost

    form = {"cov_function": "matern", "cov_fct_shape": 0.5, "gp_approx": "vecchia", "num_neighbors": NEIGHBORS}
    return gpboost.GPModel(gp_coords=points, **form, **options)


def torch_likelihood_ms(points: Any, values: Any) -> float:
    """Batched PyTorch on the GPU. Its neighbours are the rows before, which are the quickest to gather."""
    import torch

    sites, y = torch.from_numpy(points).cuda(), torch.from_numpy(values).cuda()
    near = (torch.arange(len(y))[:, None] + torch.arange(-NEIGHBORS, 1)).cuda() % len(y)
    nugget = 0.01 * torch.eye(NEIGHBORS + 1, dtype=y.dtype, device="cuda")

    def run() -> None:
        for part in near.split(250_000):
            block = sites[part]
            covariance = (block[:, :, None] - block[:, None]).square().sum(-1).sqrt().mul(-20).exp() + nugget
            factor = torch.linalg.cholesky_ex(covariance).L
            white = torch.linalg.solve_triangular(factor, y[part][:, :, None], upper=False)
            (factor[:, -1, -1].log() + white[:, -1, 0].square() / 2).sum()

    return least_ms(run, torch.cuda.synchronize)


def likelihood(device: str, sites: str) -> None:
    (points, values), case = survey(int(sites)), f"{int(sites):,} sites"
    process = spargo.GaussianProcess(0.5, NEIGHBORS, trend="none", device=device)
    f = process.likelihood(points, values)
    figures: dict[str, Any] = {"ms": least_ms(lambda: f(1.0, 0.05, 0.01, derivatives=False))}
    if device == "cuda":
        figures |= {"peer": "PyTorch", "peer_ms": torch_likelihood_ms(points, values)}
    elif HAS_GPBOOST:
        peer = gpboost_model(points[f.permutation], vecchia_ordering="none")
        arguments = {"cov_pars": np.array([0.01, 1.0, 0.05]), "y": values[f.permutation]}
        error = abs(f(1.0, 0.05, 0.01).negative_log_likelihood / peer.neg_log_likelihood(**arguments) - 1)
        figures |= {
            "peer": "GPBoost",
            "peer_ms": least_ms(lambda: peer.neg_log_likelihood(**arguments)),
            "error": error,
        }
    print_record(device, case, "likelihood", figures)
    print_record(device, case, "derivatives", {"ms": least_ms(lambda: f(1.0, 0.05, 0.01))})
    print_record(device, case, "neighbours", {"ms": least_ms(lambda: process.likelihood(points, values))})


def peak_megabytes(device: str, work: Callable[[], object]) -> float:
    """On a GPU, or what the work adds to the process's resident size."""
    if device == "cuda":
        work()
        return spargo.peak_memory(device) / 1e6

    def high_water() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")  # This resets the mark.
    before = high_water()
    work()
    return 1024 * (high_water() - before) / 1e6


def fit(device: str, sites: str) -> None:
    """The new sites are as many again, on a grid."""
    (points, values), case = survey(int(sites)), f"{int(sites):,} sites"
    process, line = spargo.GaussianProcess(0.5, NEIGHBORS, device=device), np.linspace(0, 1, round(int(sites) ** 0.5))
    megabytes = peak_megabytes(device, lambda: process.fit(points, values))
    ms = least_ms(lambda: process.fit(points, values))
    assert abs(process.range_ / 0.05 - 1) < 0.5 and abs(process.nugget_ / 0.01 - 1) < 0.5
    print_record(device, case, "fit", {"ms": ms, "iterations": process.n_iter_, "megabytes": megabytes})
    grid = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    print_record(device, case, "means", {"ms": least_ms(lambda: process.predict(grid))})
    print_record(device, case, "deviations", {"ms": least_ms(lambda: process.predict(grid, True), runs=2)})


def scores(truth: Any, mean: Any, deviation: Any) -> dict[str, float]:
    z = (truth - mean) / deviation
    crps = np.mean(deviation * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5))
    return {"rmse": np.sqrt(np.mean((truth - mean) ** 2)), "crps": crps, "coverage": np.mean(abs(z) < 1.96)}


def field(device: str, path: str) -> None:
    arrays = np.load(path)
    points, values, new, truth = (
        arrays[f"{part}_{it}"] for part in ("train", "test") for it in ("locations", "values")
    )
    process = spargo.GaussianProcess(0.5, NEIGHBORS, trend="linear", device=device)
    fitting: dict[str, Any] = {"ms": least_ms(lambda: process.fit(points, values)), "iterations": process.n_iter_}
    whole: dict[str, Any] = {"ms": least_ms(lambda: process.fit(points, values).predict(new, True))}
    whole |= scores(truth, *process.predict(new, True))
    if HAS_GPBOOST:
        terms, new_terms = (np.c_[np.ones(len(it)), it - points.mean(0)] for it in (points, new))
        started = time.perf_counter()
        peer = gpboost_model(points)
        peer.fit(y=values, X=terms)
        fitting |= {"peer": "GPBoost", "peer_ms": 1e3 * (time.perf_counter() - started)}
        guess = peer.predict(gp_coords_pred=new, X_pred=new_terms, predict_var=True, predict_response=True)
        whole |= {"peer": "GPBoost", "peer_ms": 1e3 * (time.perf_counter() - started)}
        whole |= {f"peer_{name}": it for name, it in scores(truth, guess["mu"], np.sqrt(guess["var"])).items()}
    print_record(device, case_name(path), "fit", fitting)
    print_record(device, case_name(path), "whole", whole)


def condition(device: str, side: str) -> None:
    """A model with 10 neighbours, and noisy observations of one site in a hundred."""
    maps, rng, sites = matern_maps(int(side)), np.random.default_rng(1), int(side) ** 2
    model = spargo.Vecchia(10, device=device).fit(maps[1:], locations=np.argwhere(np.ones(maps.shape[1:])))
    observed, noise = rng.choice(sites, sites // 100, replace=False), maps.var() / 100
    values = maps[0].ravel()[observed] + np.sqrt(noise) * rng.standard_normal(len(observed))
    posterior = model.condition(observed, values, noise)
    assert np.mean(abs(posterior.mean - maps[0]) < 1.96 * posterior.std) > 0.8
    for phase, work in {
        "mean": lambda: model.condition(observed, values, noise).mean,
        "deviations": lambda: model.condition(observed, values, noise).std,
        "16-draws": lambda: posterior.sample(16, 0),
    }.items():
        print_record(device, f"grid-{side}", phase, {"ms": least_ms(work, runs=2)})


if __name__ == "__main__":
    for task in sys.argv[2:]:
        name, argument = task.split(":", 1)
        {"likelihood": likelihood, "fit": fit, "field": field, "condition": condition}[name](sys.argv[1], argument)
