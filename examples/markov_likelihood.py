"""Fits a Gaussian Markov field by maximum likelihood in PyTorch: markov_likelihood.py [SIDE [DEVICE]]

The field lies on a grid of SIDE² sites. Its precision matrix is Q = θ₀ I + θ₁ K₁ + θ₂ K₂, where each K takes second
differences along one axis. One factor serves all steps: `refactor` keeps its analysis, and the gradient of its
log-determinant is a selected inverse.
"""

import sys
import time

import numpy as np
import scipy.sparse as sp
import torch

import spargo

TRUTH = (0.05, 1.0, 0.3)


class Field:
    def __init__(self, side: int, device: str) -> None:
        line, identity = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side)), sp.eye_array(side)
        terms = [sp.csr_array(sp.kron(*pair)) for pair in ((identity, identity), (line, identity), (identity, line))]
        pattern = sp.csr_array(sp.tril(sum(terms)))
        rows, columns = pattern.tocoo().coords

        # Each term's values on the lower triangle of their sum, so that those of Q are one product.
        self.basis = torch.tensor(np.array([term[rows, columns] for term in terms]), device=device)
        self.structure = [torch.tensor(array, device=device) for array in (pattern.indices, pattern.indptr)]
        self.factor = spargo.cholesky((self.basis.new_tensor(TRUTH) @ self.basis, *self.structure))

        x = self.factor.solve_backward(np.random.default_rng(0).standard_normal(side**2))
        self.energies = self.basis.new_tensor([x @ (term @ x) for term in terms])

    def loss(self, theta: torch.Tensor) -> torch.Tensor:
        """(xᵀ Q x − ln det Q) / n, which is twice the negative log-likelihood of a site but for a constant."""
        self.factor.refactor((theta @ self.basis, *self.structure))
        log_determinant: torch.Tensor = self.factor.logdet()
        return (theta @ self.energies - log_determinant) / self.factor.shape[0]


def fit(field: Field) -> tuple[torch.Tensor, list[float]]:
    """The parameters, and the seconds that each value and gradient took."""
    logarithms, seconds = field.basis.new_zeros(3, requires_grad=True), []
    optimizer = torch.optim.LBFGS([logarithms], max_iter=50, line_search_fn="strong_wolfe")

    def step() -> float:
        started = time.perf_counter()
        optimizer.zero_grad()
        loss = field.loss(logarithms.exp())
        loss.backward()
        value = loss.item()
        seconds.append(time.perf_counter() - started)
        return value

    optimizer.step(step)
    return logarithms.detach().exp(), seconds


if __name__ == "__main__":
    device = sys.argv[2] if len(sys.argv) > 2 else "cuda" if torch.cuda.is_available() else "cpu"
    theta, seconds = fit(Field(int(sys.argv[1]) if len(sys.argv) > 1 else 1000, device))
    print(
        f"θ = {np.round(theta.tolist(), 4)} for {TRUTH}, in {len(seconds)} steps of {1e3 * np.median(seconds):.1f} ms"
    )
