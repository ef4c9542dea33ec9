"""Trains a small graph network to the same weights in every run, for nodes and edges in any order.

Every sum, forward and backward, is gpureduce's. The same model on PyTorch's own operations ends on
other weights when the batch is shuffled, and on a GPU even when it is not.
"""

import hashlib
import sys
from typing import Any

import numpy as np
import torch

import gpureduce as gr

NODES, EDGES, WIDTH, STEPS, RATE = 500, 4000, 16, 20, 0.2


class Exact:
    @staticmethod
    def linear(x: Any, weights: Any) -> Any:
        return gr.vecdot(x[:, None], weights)

    @staticmethod
    def mean_of_neighbours(x: Any, sources: Any, targets: Any) -> Any:
        # This is x[sources], written as a group for each edge so that its gradient is an exact sum.
        edges = torch.arange(len(sources) + 1, device=x.device)
        messages = gr.group_sum(x, gr.Groups.from_offsets(edges, sources, mode="drop"))
        return gr.group_mean(messages, targets, len(x), mode="drop", fill=0)

    @staticmethod
    def activation(x: Any, gain: Any) -> Any:
        squares = gr.mean(gr.map(np.square, x), 1, keepdims=True)
        return gr.map(
            lambda a, s, g: np.tanh(a / np.sqrt(s + 1e-6) * g), x, squares, gain
        ).evaluate()

    @staticmethod
    def loss(predicted: Any, wanted: Any) -> Any:
        return gr.mean(gr.map(lambda p, w: (p - w) ** 2, predicted, wanted))

    @staticmethod
    def descend(weights: list[Any], gradients: list[Any]) -> None:
        norm = gr.Accumulator(variance=True).extend(gradients).norm()
        for own, gradient in zip(weights, gradients, strict=True):
            step = gr.map(lambda w, g, n: w - RATE * g / np.maximum(n, 1), own, gradient, norm)
            step.evaluate(out=own)


class Native:
    linear = staticmethod(torch.nn.functional.linear)
    loss = staticmethod(torch.nn.functional.mse_loss)

    @staticmethod
    def mean_of_neighbours(x: Any, sources: Any, targets: Any) -> Any:
        counts = torch.bincount(targets, minlength=len(x)).clamp(min=1)
        return torch.zeros_like(x).index_add(0, targets, x[sources]) / counts[:, None]

    @staticmethod
    def activation(x: Any, gain: Any) -> Any:
        return torch.tanh(torch.nn.functional.rms_norm(x, gain.shape, gain, 1e-6))

    @staticmethod
    def descend(weights: list[Any], gradients: list[Any]) -> None:
        norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
        for own, gradient in zip(weights, gradients, strict=True):
            own -= RATE * gradient / norm.clamp(min=1)


def train(model: Any, device: str, shuffle: int = 0) -> tuple[str, list[float]]:
    """Return a hash of the weights, and each step's loss. ``shuffle`` seeds the batch's order."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((NODES, WIDTH), np.float32)
    ends = rng.integers(0, NODES, (2, EDGES))
    shapes = [(WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH,)] * 2 + [(1, WIDTH)]
    starts = [rng.standard_normal(shape, np.float32) / 4 + (len(shape) == 1) for shape in shapes]
    if shuffle:
        rng = np.random.default_rng(shuffle)
        order = rng.permutation(NODES)
        features, ends = features[order], np.argsort(order)[ends[:, rng.permutation(EDGES)]]

    inputs, (sources, targets) = (torch.tensor(own, device=device) for own in (features, ends))
    wanted = model.mean_of_neighbours(inputs[:, :1], sources, targets) + inputs[:, 1:2]
    weights, losses = [torch.tensor(own, device=device, requires_grad=True) for own in starts], []
    for _ in range(STEPS):
        x = inputs
        for own, other, gain in (weights[:3], weights[3:6]):
            around = model.mean_of_neighbours(x, sources, targets)
            x = model.activation(model.linear(x, own) + model.linear(around, other), gain)
        loss = model.loss(model.linear(x, weights[6]), wanted)
        gradients = list(torch.autograd.grad(loss, weights))
        with torch.no_grad():
            model.descend(weights, gradients)
        losses.append(loss.item())
    data = b"".join(own.detach().cpu().numpy().tobytes() for own in weights)
    return hashlib.sha256(data).hexdigest()[:16], losses


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    exact = set()
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        for model in (Exact, Native):
            found = [train(model, device, shuffle) for shuffle in [0] * runs + [1]]
            hashes, losses = [own for own, _ in found], found[0][1]
            assert losses[-1] < losses[0] / 2
            print(
                f"{model.__name__} on {device}: loss {losses[-1]:.3f}, weights {hashes[0]}, "
                f"{len(set(hashes[:-1]))} result(s) in {runs} runs, shuffled {hashes[-1]}"
            )
            exact |= set(hashes) if model is Exact else set()
    assert len(exact) == 1
