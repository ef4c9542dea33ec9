"""Calls on arrays that PyTorch or JAX is tracing, for a gradient, a batch or a compiler.

Each call becomes a `Primitive`, the one operator that the frameworks know. Its shapes, derivatives
and batches are written once, here. `gpureduce._integrations` registers them.
"""
