"""Reductions of Dask arrays: each chunk leaves exact states, and Dask's tree merges them."""
