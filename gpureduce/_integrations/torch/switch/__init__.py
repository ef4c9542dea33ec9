"""The switch, `use_exact_sums`, which replaces PyTorch's summing kernels with calls of gpureduce.

table.py says what a row is, and state.py turns the table on and off. Each of the modules that are
imported here adds the rows of one family.
"""

from gpureduce._integrations.torch.switch import grids, reductions, resampling, scatters, sparse

__all__ = ["grids", "reductions", "resampling", "scatters", "sparse"]
