"""Times the Python package, and prints spargo-bench's JSON lines: package.py calls|training cpu|cuda"""

import json
import platform
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import spargo

GNN = runpy.run_path(str(Path(__file__).parents[2] / "examples/gnn.py"))

# Those of the baselines for ogbn-arxiv.
WIDTHS = [128, 256, 256, 40]


def report(device: str, case: str, phase: str, ms: float, **figures: float | str) -> None:
    hardware = torch.cuda.get_device_name() if device == "cuda" else platform.machine()
    record = {"hardware": hardware, "device": device, "threads": spargo.get_num_threads(), "case": case, "phase": phase}
    rounded = {name: it if isinstance(it, str) else float(f"{it:.4g}") for name, it in {"ms": ms, **figures}.items()}
    print(json.dumps(record | rounded), flush=True)


def median_ms(device: str, work: Callable[[], object], calls: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        for _ in range(calls):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - started) / calls

    return statistics.median([once() for _ in range(8)][1:])


def calls(device: str) -> None:
    """A whole call on a graph so small that the rest is overhead; and importing every name."""
    g = spargo.Graph(range(8), range(8), device=device)
    x, e = torch.ones(8, 16, device=device), torch.ones(8, 1, device=device)
    operands: dict[str, Any] = {"PyTorch": (x, e), "PyTorch-recording": (x.clone().requires_grad_(), e)}
    if device == "cuda":
        import cupy

        operands["CuPy"] = cupy.asarray(x), cupy.asarray(e)
    else:
        operands["NumPy"] = x.numpy(), e.numpy()
    for case, pair in operands.items():
        report(device, case, "gspmm", median_ms(device, partial(spargo.gspmm, g, "mul", "sum", *pair), 2000))
    program = "import scipy.sparse.linalg, time\nt = time.perf_counter()\nfrom spargo import *\n"
    command = [sys.executable, "-c", program + "print(1e3 * (time.perf_counter() - t))"]
    report(device, "spargo", "import", statistics.median(float(subprocess.check_output(command)) for _ in range(5)))


class Geometric(nn.Module):
    """The same layer from PyTorch Geometric, with the same parameters."""

    def __init__(self, ours: Any) -> None:
        from torch_geometric import nn as layers

        super().__init__()
        if isinstance(ours, GNN["SAGE"]):
            self.layer = layers.SAGEConv(ours.own.in_features, ours.own.out_features, aggr="max")
            self.layer.lin_l.load_state_dict(ours.others.state_dict())
            self.layer.lin_r.load_state_dict(ours.own.state_dict())
            return
        outputs, inputs = ours.linear.weight.shape
        if isinstance(ours, GNN["GCN"]):
            self.layer = layers.GCNConv(inputs, outputs, cached=True, add_self_loops=False, bias=False)
        else:
            self.layer = layers.GATConv(inputs, outputs // ours.heads, ours.heads, add_self_loops=False, bias=False)
            self.layer.att_src.data, self.layer.att_dst.data = ours.attention.detach().clone()[:, None]
        self.layer.lin.load_state_dict(ours.linear.state_dict())

    def forward(self, edges: Tensor, x: Tensor) -> Any:
        return self.layer(x, edges)


def step_cost(network: nn.Module, graph: object, x: Tensor, labels: Tensor) -> tuple[float, float]:
    """The milliseconds of a training step, and PyTorch's peak of megabytes."""
    optimizer = torch.optim.Adam(network.train().parameters())

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(graph, x), labels).backward()
        optimizer.step()

    torch.cuda.reset_peak_memory_stats()
    return median_ms("cuda", step, 3), torch.cuda.max_memory_allocated() / 1e6


def training(device: str) -> None:
    torch.manual_seed(0)
    src, dst = (torch.from_numpy(end) for end in spargo.gallery.graph("arxiv-like").edges())
    n = int(dst.max()) + 1
    edges = torch.cat([torch.stack([dst, src]), torch.arange(n).expand(2, n)], 1)
    adjacency = torch.sparse_coo_tensor(edges, torch.ones(edges.shape[1]), (n, n)).coalesce()
    edges = adjacency.indices().flip(0)
    x, labels = torch.randn(n, WIDTHS[0], device=device), torch.randint(WIDTHS[-1], (n,), device=device)
    g = spargo.Graph(edges[0], edges[1], n, n, device=device)
    for name, layer in GNN["LAYERS"].items():
        ours, theirs = (GNN["Network"](layer, WIDTHS, dropout=0.5) for _ in range(2))
        # Only its GCN can use a sparse product, which is faster than its edge list.
        links = (
            torch.sparse_coo_tensor(edges.flip(0), torch.ones(edges.shape[1])).to_sparse_csr()
            if name == "gcn"
            else edges
        )
        theirs.layers = nn.ModuleList(map(Geometric, ours.layers))
        with torch.no_grad():
            outputs = ours.to(device).eval()(g, x).cpu(), theirs.to(device).eval()(links.to(device), x).cpu()
        error = float((outputs[0] - outputs[1]).norm() / outputs[1].norm())
        assert error < 1e-4
        peer_ms, peer_megabytes = step_cost(theirs, links.to(device), x, labels)
        del theirs
        spargo.peak_memory(device, reset=True)
        ms, megabytes = step_cost(ours, g, x, labels)
        figures = {"megabytes": megabytes + spargo.peak_memory(device) / 1e6, "peer_megabytes": peer_megabytes}
        report(device, name, "step", ms, peer="PyTorch Geometric", peer_ms=peer_ms, error=error, **figures)


if __name__ == "__main__":
    {"calls": calls, "training": training}[sys.argv[1]](sys.argv[2])
