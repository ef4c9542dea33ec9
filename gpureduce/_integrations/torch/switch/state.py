"""Turns the table of replaced operators on and off, along with PyTorch's deterministic mode."""

import importlib
import warnings
from collections import Counter
from typing import NamedTuple, Self

import torch
import torch.utils.deterministic

from gpureduce._arrays.adapter import require_version
from gpureduce._integrations.torch.switch.detours import Importer
from gpureduce._integrations.torch.switch.table import CALLS, TABLE, kernel_of

_LEAST_VERSION = "2.9"  # the first with torch.library.get_kernel


class _Settings(NamedTuple):
    """PyTorch's settings that decide whether its own kernels are reproducible."""

    deterministic: bool = True
    warn_only: bool = False
    fills_new_memory: bool = False
    times_convolutions: bool = False  # cuDNN would choose its algorithms by the clock

    @classmethod
    def read(cls) -> Self:
        return cls(
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
            torch.utils.deterministic.fill_uninitialized_memory,
            torch.backends.cudnn.benchmark,
        )

    def write(self) -> None:
        if self == self.read():
            return
        torch.use_deterministic_algorithms(self.deterministic, warn_only=self.warn_only)
        torch.utils.deterministic.fill_uninitialized_memory = self.fills_new_memory
        torch._C._set_cudnn_benchmark(self.times_convolutions)


_library: torch.library.Library | None = None  # holds our kernels while the switch is on
_users_settings: _Settings | None = None  # kept while ours are in their place


def _replace_kernels(mode: bool) -> None:
    global _library
    if mode and _library is None:
        kernels = [(row, key, kernel_of(row, key)) for row in TABLE for key in row.dispatch_keys]
        _library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for row, key, kernel in kernels:
                _library.impl(row.operator, kernel, key, with_keyset=True, allow_override=True)
        torch.nn.functional.importlib = Importer
    elif not mode and _library is not None:
        _library._destroy()
        _library = None
        torch.nn.functional.importlib = importlib


class Switch:
    """What `use_exact_sums` returns.

    As a context manager it puts back the state before that call. Its ``repr`` counts the calls
    since then: those that ran on gpureduce, and those that were left to PyTorch, with the reason.
    """

    def __init__(self) -> None:
        self._before = _library is not None, _users_settings, _Settings.read()
        self._calls_before = Counter(CALLS)
        self._calls_after = CALLS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        global _users_settings
        was_on, _users_settings, settings = self._before
        _replace_kernels(was_on)
        settings.write()
        self._calls_after = CALLS.copy()

    def __repr__(self) -> str:
        calls = Counter(self._calls_after) - self._calls_before
        width = max(len(name) for name, _ in [("Operator", ""), *calls])
        lines = [f"{'Operator':{width}}  {'Calls':>9}  Ran on"]
        for name, reason in sorted(calls, key=lambda key: (bool(key[1]), key)):
            place = f"PyTorch: {reason}" if reason else "gpureduce"
            lines.append(f"{name:{width}}  {calls[name, reason]:9,}  {place}")
        return "\n".join(lines)


def use_exact_sums(mode: bool = True, *, deterministic: bool = True) -> Switch:
    """Replace PyTorch's summing kernels with exact ones, at once and for the whole process.

    Models and their backward passes need no change. Each replaced result is the exact sum, rounded
    once, so it does not depend on the run or on the order of the terms. Matrix products,
    convolutions, attention, softmax and fused norms stay PyTorch's.

    Args:
        mode: False gives PyTorch its kernels and its settings back.
        deterministic: Also turn on PyTorch's deterministic algorithms, without their filling of new
            memory, and turn off ``cudnn.benchmark``. A run is then reproducible, or it raises and
            names the operator.

    Returns:
        A context manager that puts back the state before. Its ``repr`` is a table of the operators
        that have run since, on gpureduce or on PyTorch.

    >>> with gpureduce.torch.use_exact_sums():
    ...     torch.tensor([1e8, 1, -1e8]).sum()
    tensor(1.)
    """
    global _users_settings
    if not isinstance(mode, bool) or not isinstance(deterministic, bool):
        raise TypeError(f"mode and deterministic must be bools, not {mode!r} and {deterministic!r}")
    require_version("use_exact_sums", "PyTorch", torch.__version__, _LEAST_VERSION)
    switch = Switch()
    _replace_kernels(mode)
    if mode and deterministic:
        _users_settings = _users_settings or _Settings.read()
        _Settings().write()
    elif _users_settings:
        _users_settings.write()
        _users_settings = None
    return switch
