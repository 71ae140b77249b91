"""Gives Vecchia's constrained form to Ipopt, which finds the closed form's factor. This needs cyipopt."""

from time import perf_counter

import cyipopt
import numpy as np

import spargo

pattern = spargo.gallery.matrix("vecchia-50-10")
samples = np.random.default_rng(0).standard_normal((100, 2500)).cumsum(axis=1)
estimator = spargo.Vecchia(lam=0)

started = perf_counter()
closed_form = estimator.fit(samples, pattern=pattern).factor_
fitted = perf_counter()

p = spargo.VecchiaProblem(samples, pattern, lam=0)
ipopt = cyipopt.Problem(p.n, p.m, p, p.lb, p.ub, p.cl, p.cu)
ipopt.add_option("print_level", 0)
x, info = ipopt.solve(p.x0)
solved = perf_counter()

difference = abs(p.model(x).factor_ - closed_form).max() / abs(closed_form).max()
print(
    f"closed form {1e3 * (fitted - started):.1f} ms, Ipopt {1e3 * (solved - fitted):.0f} ms, apart by {difference:.0e}"
)
assert info["status"] == 0 and difference < 1e-6
