"""The benchmarks' jobs for a GPU, run on PyTorch's CPU tensors: each peer does the same job."""

import numpy as np
import pytest

from benchmarks import arrays
from benchmarks.jobs import maps
from benchmarks.jobs.frameworks import Backward, Gradient
from benchmarks.jobs.groups import ByLabels, ByMembers
from benchmarks.jobs.reductions import Lines, Quantiles, Reduce


@pytest.mark.parametrize(
    "job",
    [
        Reduce("var", "float64", (40, 50), 0),
        Reduce("sum", "float64", (40, 50), sliced=True),
        Lines("median", "float64", (41, 50), 0),
        maps.Map("sum", "float64", (40, 50), 1, formula=maps.WEIGHTED),
        ByLabels("group_mean", "float64", (999, 3), 7, "skewed", weighted=True, masked=True),
        ByLabels("group_std", "float64", (999,), 7, "sorted"),
        ByLabels("group_min", "float64", (99, 2), 200),
        ByMembers("group_sum", "float64", (50, 4), 10, "bags", 70),
        ByMembers("group_sum", "float64", (50, 4), 10, "sparse matrix", 70, backward=True),
        ByMembers("group_sum", "float64", (50, 4), 10, "bags", 70, backward=True),
        Backward("group_sum", "float64", (50, 4), 10),
        Lines("logsumexp", "float64", (41, 3), 1),
        Lines("cumsum", "float64", (41, 3), 0),
        Quantiles("quantile", "float64", (5, 41), 1, count=3),
        *(Gradient(name, "float64", (9, 4), 1) for name in ["var", "norm", "vecdot", "logsumexp"]),
        Gradient("group_mean", "float64", (50, 4), size=30),
    ],
    ids=lambda job: job.name,
)
def test_pytorch_does_the_same_job(torch, monkeypatch, job):
    monkeypatch.setattr(arrays, "GPU", "cpu")
    trial = job.prepare(arrays.Source(on_gpu=True))
    ours = trial.ours()
    assert trial.is_right(ours)
    for peer in ["PyTorch", *(name for name in trial.peers if name.startswith("PyTorch,"))]:
        np.testing.assert_allclose(trial.peers[peer]()(), ours, 1e-9, 1e-12)
