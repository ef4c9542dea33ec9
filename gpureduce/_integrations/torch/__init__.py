"""gpureduce as an operator of PyTorch, and in the place of its kernels."""
