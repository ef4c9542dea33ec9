"""The exact atomic add, for Numba's compilers and its simulator."""
