"""Trains an ordinary graph network with and without `use_exact_sums`, and prints its hashes.

The model is plain PyTorch. On a GPU it ends on other weights in every run, and on any device when
its edges are listed in another order. With the one line it always ends on the same weights.
"""

import hashlib

import torch
from torch import nn

import gpureduce.torch

NODES, EDGES, WIDTH, STEPS = 1000, 20_000, 32, 20
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class GraphLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.around = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        sources, targets = edges
        messages = torch.zeros_like(x).index_add(0, targets, x[sources])
        return self.own(x) + self.around(messages * (NODES / EDGES))


def train(shuffles: bool) -> str:
    """Return a hash of the weights after training from one seed."""
    torch.manual_seed(0)
    first, second = model = nn.ModuleList([GraphLayer(WIDTH, WIDTH), GraphLayer(WIDTH, 4)])
    model.to(DEVICE)
    x, edges = torch.randn(NODES, WIDTH).to(DEVICE), torch.randint(NODES, (2, EDGES)).to(DEVICE)
    if shuffles:
        edges = edges[:, torch.randperm(EDGES)]
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(STEPS):
        optimizer.zero_grad()
        scores = second(first(x, edges).relu(), edges)
        nn.functional.cross_entropy(scores, x[:, :4].argmax(1)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    weights = nn.utils.parameters_to_vector(model.parameters()).detach().cpu().numpy()
    return hashlib.sha256(weights).hexdigest()[:8]


if __name__ == "__main__":
    runs = [False, False, False, True]
    print(f"Weights on {DEVICE}, in three runs and then with the edges shuffled")
    print("PyTorch:   ", *map(train, runs))
    with gpureduce.torch.use_exact_sums() as switch:
        hashes = list(map(train, runs))
    print("Exact sums:", *hashes)
    print(f"\n{switch}")
    assert len(set(hashes)) == 1
