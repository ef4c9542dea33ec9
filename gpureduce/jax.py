"""Registers gpureduce with JAX.

Calls import this as they need it. Import it yourself only before calling what `jax.export` saved,
or before passing `jax.jit` a `Groups` that was made before JAX was imported.
"""

from gpureduce._integrations.jax.primitive import FRAMEWORK as FRAMEWORK

__all__: list[str] = []
