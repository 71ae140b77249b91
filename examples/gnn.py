"""GCN, GraphSAGE with max, and GAT, trained to classify a graph's nodes.

    python gnn.py gcn|sage|gat [FILE.npz]

The file has src, dst, features, labels, train_idx, val_idx and test_idx. Without one, communities are made up.
"""

import sys
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import spargo


class GCN(nn.Module):
    """Kipf and Welling, 2017. The graph is symmetric, and has its self loops."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, g: spargo.Graph, x: Tensor) -> Any:
        scale = spargo.gspmm(g, "copy_lhs", "sum", torch.ones(len(x), 1, device=x.device), None).rsqrt()
        return scale * spargo.gspmm(g, "copy_lhs", "sum", scale * self.linear(x), None)


class SAGE(nn.Module):
    """Hamilton, Ying and Leskovec, 2017."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.others = nn.Linear(inputs, outputs, bias=False), nn.Linear(inputs, outputs)

    def forward(self, g: spargo.Graph, x: Tensor) -> Any:
        return self.own(x) + self.others(spargo.gspmm(g, "copy_lhs", "max", x, None))


class GAT(nn.Module):
    """Veličković and others, 2018. It has four heads if they divide the outputs."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.heads = 1 if outputs % 4 else 4
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.attention = nn.Parameter(nn.init.xavier_uniform_(torch.empty(2, self.heads, outputs // self.heads)))

    def forward(self, g: spargo.Graph, x: Tensor) -> Any:
        z = self.linear(x).unflatten(1, (self.heads, -1))
        # a · (W x) = (Wᵀ a) · x, and that is one thin product for all heads.
        probes = torch.einsum("shd,hdi->shi", self.attention, self.linear.weight.unflatten(0, (self.heads, -1)))
        at_source, at_destination = functional.linear(x, probes.flatten(0, 1)).chunk(2, dim=1)
        scores = functional.leaky_relu(spargo.gsddmm(g, "add", at_source, at_destination), 0.2)
        return spargo.gspmm(g, "mul", "sum", z, spargo.edge_softmax(g, scores)[..., None]).flatten(1)


class Network(nn.Module):
    def __init__(self, layer: Callable[[int, int], nn.Module], widths: list[int], dropout: float) -> None:
        super().__init__()
        self.layers, self.dropout = nn.ModuleList(layer(*sides) for sides in pairwise(widths)), nn.Dropout(dropout)

    def forward(self, g: Any, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = layer(g, self.dropout(x.relu() if depth else x))
        return x


LAYERS: dict[str, Callable[[int, int], nn.Module]] = {"gcn": GCN, "sage": SAGE, "gat": GAT}


def communities() -> dict[str, Any]:
    """Nodes in five classes. Most edges stay within one, and each node's features only hint at it."""
    rng, nodes = np.random.default_rng(0), np.arange(1000)
    src = rng.integers(1000, size=4000)
    dst = np.where(rng.random(4000) < 0.9, rng.integers(200, size=4000) * 5 + src % 5, rng.permutation(src))
    features = rng.random((1000, 50)) < np.where(np.arange(50) % 5 == nodes[:, None] % 5, 0.3, 0.1)
    edges = {"src": np.r_[src, dst], "dst": np.r_[dst, src], "features": features, "labels": nodes % 5}
    return edges | {"train_idx": nodes[:200], "val_idx": nodes[200:400], "test_idx": nodes[400:]}


def train(layer: str, arrays: Mapping[str, Any], device: str) -> float:
    """The test nodes' accuracy, at the epoch that does best on the validation nodes."""
    torch.manual_seed(0)
    data = {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
    x, labels = functional.normalize(data["features"].float(), p=1), data["labels"].long()
    loops = torch.arange(len(x), device=device)
    g = spargo.Graph(torch.cat([data["src"], loops]), torch.cat([data["dst"], loops]), len(x), len(x))
    network = Network(LAYERS[layer], [x.shape[1], 16, int(labels.max()) + 1], dropout=0.5).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)

    accuracies = []
    for _ in range(200):
        optimizer.zero_grad()
        functional.cross_entropy(network.train()(g, x)[data["train_idx"]], labels[data["train_idx"]]).backward()
        optimizer.step()
        with torch.no_grad():
            is_right = network.eval()(g, x).argmax(1) == labels
        accuracies.append([float(is_right[data[part]].float().mean()) for part in ("val_idx", "test_idx")])
    return max(accuracies, key=lambda pair: pair[0])[1]


if __name__ == "__main__":
    arrays = np.load(sys.argv[2]) if len(sys.argv) > 2 else communities()
    accuracy = train(sys.argv[1] if len(sys.argv) > 1 else "gcn", arrays, spargo.devices()[-1])
    print(f"test accuracy {accuracy:.1%}")
