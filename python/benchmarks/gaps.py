"""Vecchia fits with gaps, as JSON lines: gaps.py air cpu|cuda FOLDER, or gaps.py grid cpu|cuda SIDE SHARE"""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import spargo

GRID_SAMPLES = 50


def report(**figures: float | str | None) -> None:
    print(json.dumps({name: float(f"{it:.4g}") if isinstance(it, float) else it for name, it in figures.items()}))


def air(device: str, folder: str) -> None:
    """The score of 60 years of air temperatures, given 180 with each kind of gap."""
    years = np.random.default_rng(0).permutation(np.load(Path(folder, "e1_airtemp_samples.npy")))
    sites = np.loadtxt(Path(folder, "e1_airtemp_locs.csv"), delimiter=",", skiprows=1)
    rng, shape = np.random.default_rng(1), (180, len(sites))
    since_outage = (np.arange(180)[:, None] - rng.integers(0, 180, len(sites))) % 180
    rows, columns = np.divmod(np.arange(len(sites)), 49)
    top, left = rng.integers(-10, 27, (180, 1)), rng.integers(-13, 36, (180, 1))
    for case, gaps in {
        "none": np.zeros(shape, bool),
        "scattered-10": rng.random(shape) < 0.1,
        "scattered-30": rng.random(shape) < 0.3,
        "scattered-70": np.random.default_rng(2).random(shape) < 0.7,
        "stretches-10": since_outage < 18,
        "stretches-30": since_outage < 54,
        "uneven-records": since_outage < rng.uniform(0, 170, len(sites)),
        "two-eras": (np.arange(180)[:, None] < 90) == (rng.random(len(sites)) < 0.5),
        "clouds": (top <= rows) & (rows < top + 22) & (left <= columns) & (columns < left + 28),
    }.items():
        model = spargo.Vecchia(sphere=True, device=device).fit(np.where(gaps, np.nan, years[:180]), locations=sites)
        score = -model.score(years[180:]) / len(sites)
        report(device=device, case=case, missing=float(gaps.mean()), neighbors=model.neighbors_, score=score)


def matern_maps(side: int) -> Any:
    """Samples of a field on a torus, with the smoothness 1 and a range of about 50 cells."""
    rng, waves = np.random.default_rng(0), np.fft.fftfreq(side)
    spectrum = 1 / (1e-4 + waves[:, None] ** 2 + waves[: side // 2 + 1] ** 2)
    maps = np.empty((GRID_SAMPLES, side, side))
    for sample in maps:
        sample[:] = np.fft.irfft2(spectrum * np.fft.rfft2(rng.standard_normal((side, side))), (side, side))
    return maps


def grid(device: str, side: str, share: str) -> None:
    """A default fit from the host, with the order and the search. The peak of memory is the process's."""
    maps, rng = matern_maps(int(side)), np.random.default_rng(1)
    for sample in maps:
        sample[rng.random(sample.shape) < float(share)] = np.nan
    for field in maps[:, :40, :40], maps:  # The first compiles the kernels.
        started = time.perf_counter()
        model = spargo.Vecchia(device=device).fit(field, locations=np.argwhere(np.ones(field.shape[1:])))
    report(
        device=device,
        sites=maps[0].size,
        missing=float(share),
        neighbors=model.neighbors_,
        seconds=time.perf_counter() - started,
        host_megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        device_megabytes=spargo.peak_memory(device) / 1e6 if device == "cuda" else None,
    )


if __name__ == "__main__":
    if sys.argv[1] == "air":
        air(*sys.argv[2:])
    else:
        grid(*sys.argv[2:])
