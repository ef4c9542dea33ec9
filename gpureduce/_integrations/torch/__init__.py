"""gpureduce as an operator of PyTorch."""
