"""Registers gpureduce with PyTorch.

Calls import this as they need it. Import it yourself only before `torch.export.load`.
"""

from gpureduce._integrations.torch.operator import FRAMEWORK as FRAMEWORK

__all__: list[str] = []
