"""Random inputs: NumPy arrays on the host, and PyTorch tensors on the GPU."""

import importlib
import math
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
M = 2**20
GIB = 2**30
GPU = "cuda"  # PyTorch's name for the device of the GPU jobs


@cache
def installed(name: str) -> Any:
    """Return the module, or None."""
    if name == "numba.cuda":
        # numba-cuda 0.30 still looks this name up, and NumPy 2.5 has dropped it.
        vars(np).setdefault("row_stack", np.vstack)
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def namespace(array: Any) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else installed("torch")


def numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(installed("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)


def item_size(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def type_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def cast(array: Any, dtype: str) -> Any:
    xp = namespace(array)
    return np.asarray(array, numpy_type(dtype)) if xp is np else array.to(getattr(xp, dtype))


def in_order(array: Any) -> Any:
    return np.sort(array) if namespace(array) is np else array.sort().values


def on_host(array: Any) -> Any:
    """Return any library's array as a NumPy array."""
    if not hasattr(array, "cpu"):
        return array.get() if hasattr(array, "get") else np.asarray(array)
    if type_name(array) == "bfloat16":
        return on_host(array.float()).astype(numpy_type("bfloat16"))
    return array.detach().cpu().numpy()


@lru_cache(maxsize=4)
def _normal_on_host(count: int, dtype: str, seed: int) -> Any:
    drawn: Any = "float64" if dtype == "float64" else "float32"
    return cast(np.random.default_rng(seed).standard_normal(count, drawn), dtype)


class Source:
    """Draws the seeded arrays of one job. Jobs may share them, so copy one to change it."""

    def __init__(self, on_gpu: bool) -> None:
        self.xp = installed("torch") if on_gpu else np
        self.device = GPU if on_gpu else "cpu"
        self._seed = 0

    def _next_seed(self) -> int:
        self._seed += 1
        return self._seed

    def _torch_options(self, dtype: str) -> dict[str, Any]:
        generator = self.xp.Generator(GPU).manual_seed(self._next_seed())
        return {"generator": generator, "dtype": getattr(self.xp, dtype), "device": GPU}

    def normal(self, shape: Shape, dtype: str) -> Any:
        if self.xp is np:
            return _normal_on_host(math.prod(shape), dtype, self._next_seed()).reshape(shape)
        return self.xp.randn(shape, **self._torch_options(dtype))

    def uniform(self, shape: Shape, dtype: str = "float32") -> Any:
        if self.xp is np:
            return np.random.default_rng(self._next_seed()).random(shape, numpy_type(dtype))
        return self.xp.rand(shape, **self._torch_options(dtype))

    def integers(self, low: int, high: int, shape: Shape, dtype: str = "int32") -> Any:
        if self.xp is np:
            rng = np.random.default_rng(self._next_seed())
            return rng.integers(low, high, shape, numpy_type(dtype))
        return self.xp.randint(low, high, shape, **self._torch_options(dtype))

    def values(self, shape: Shape, dtype: str) -> Any:
        """Floats are normal, integers are uniform, and bools are false."""
        if "float" in dtype:
            return self.normal(shape, dtype)
        if dtype == "bool":
            return self.xp.zeros(shape, dtype=self.xp.bool, device=self.device)
        limit = min(np.iinfo(dtype).max, 2**30)
        return self.integers(-limit, limit, shape, dtype)

    def arange(self, count: int, dtype: str = "int32") -> Any:
        return cast(self.xp.arange(count, device=self.device), dtype)
