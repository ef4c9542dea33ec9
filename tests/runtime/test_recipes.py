"""The docs' recipes, on inputs that their own examples leave out."""

import re
from pathlib import Path

import numpy as np

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()


def test_k_means_ends_when_a_cluster_is_empty():
    names = {}
    exec(re.search(r"## k-means.*?```python\n(.*?)```", RECIPES, re.DOTALL)[1], names)
    points, centroids = np.array([[0.0], [1], [10], [11]]), np.array([[0.0], [100]])
    assert names["k_means"](points, centroids).tolist() == [[5.5], [100]]
