"""Registers gpureduce with JAX.

Calls import this as they need it. Import it yourself only before calling what `jax.export` saved.
"""

from gpureduce._integrations.jax.primitive import FRAMEWORK as FRAMEWORK

__all__: list[str] = []
