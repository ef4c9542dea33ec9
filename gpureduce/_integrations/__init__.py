"""What gpureduce.torch, gpureduce.jax and gpureduce.numba need from each of those libraries."""
