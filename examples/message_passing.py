"""One layer of message passing on a graph, whose output does not depend on the order of the edges.

Each node gathers the mean, the maximum and the spread of the messages that reach it.
"""

from typing import Any

import numpy as np

import gpureduce as gr


def layer(features: Any, sources: Any, targets: Any, strengths: Any) -> list[Any]:
    # The edges are sorted once, for all three reductions.
    incoming = gr.Groups(targets, len(features))
    messages = gr.map(lambda sent, strength: sent * strength, features[sources], strengths[:, None])
    # A node that no edge reaches gets zeros.
    return [
        reduce(messages, incoming, fill=0) for reduce in (gr.group_mean, gr.group_max, gr.group_std)
    ]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 32)).astype(np.float32)
    sources, targets = rng.integers(0, 1000, (2, 5000))
    strengths = rng.random(5000, np.float32)
    gathered = layer(features, sources, targets, strengths)

    order = rng.permutation(5000)
    shuffled = layer(features, sources[order], targets[order], strengths[order])
    assert np.array_equal(gathered, shuffled)
    print(f"three arrays of shape {gathered[0].shape}, the same for edges in any order")
