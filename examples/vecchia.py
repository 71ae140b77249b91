"""Learns a field at scattered stations from 100 samples, and fills the gaps of a new one."""

import numpy as np
from scipy.spatial.distance import cdist

import spargo

rng = np.random.default_rng(0)
stations = rng.random((2000, 2))
covariance = np.exp(-cdist(stations, stations) / 0.3)
samples = rng.standard_normal((120, 2000)) @ spargo.cholesky(covariance).L.T
train, test = samples[:100], samples[100:]

model = spargo.Vecchia().fit(train, locations=stations)
print(f"{model.neighbors_} neighbours, λ = {model.lam_:.2g}, and {model.score(test) / 2000:.2f} nats a station")

is_missing = rng.random(test.shape) < 0.2
filled = model.fill(np.where(is_missing, np.nan, test))
error = np.sqrt(np.mean((filled - test)[is_missing] ** 2))
print(f"the filled values are off by {error:.2f}, and the field varies by {test.std():.2f}")
assert error < test.std() / 3
