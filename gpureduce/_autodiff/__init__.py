"""Calls on arrays that PyTorch or JAX is watching, for a gradient, a batch or a compiler.

Each becomes a `Step`, which is the one operator that the frameworks know. Its shapes, derivatives
and batches are written once, here. `gpureduce.torch` and `gpureduce.jax` register them.
"""
