"""An exact atomic add for Numba: in ``@cuda.jit``, in its simulator, and in ``@njit``."""

from gpureduce._integrations.numba.atomic_add import atomic_add

__all__ = ["atomic_add"]

atomic_add.__module__ = __name__
