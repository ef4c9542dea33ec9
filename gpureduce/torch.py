"""gpureduce inside PyTorch.

`use_exact_sums` puts exact sums in the place of PyTorch's own. Importing this module changes none
of PyTorch's results. It registers gpureduce's operator, which `torch.export.load` needs.
"""

from gpureduce._integrations.torch.operator import FRAMEWORK as FRAMEWORK
from gpureduce._integrations.torch.switch.state import use_exact_sums

__all__ = ["use_exact_sums"]
