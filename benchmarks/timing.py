"""The method of timing, which is the same for every library."""

import math
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

from benchmarks.arrays import installed

Call: TypeAlias = Callable[[], Any]
Context: TypeAlias = AbstractContextManager[object]

_MOST_QUEUED = 64
_SLOW_TURNS = 5  # a call that takes longer than so many turns is timed once


@dataclass
class Under:
    """A call that needs a global setting. Changing the setting is not part of the time."""

    setting: Callable[[], Context]
    call: Call

    def __call__(self) -> Any:
        with self.setting():
            return self.call()


def _waiter(on_gpu: bool) -> Callable[[Any], object]:
    """JAX has streams of its own. The other libraries share the GPU's default stream."""
    wait = installed("torch").cuda.default_stream().synchronize if on_gpu else lambda: None
    return lambda result: getattr(result, "block_until_ready", wait)()


class Timer(NamedTuple):
    on_gpu: bool
    queues: bool  # whether a turn is many calls and one wait, and not a wait after each call
    turn_seconds: float
    rounds: int

    def _turn(self, call: Call, queued: int, seconds: float) -> list[float]:
        """Return the seconds of one call, for each wait."""
        setting, call = (
            (call.setting, call.call) if isinstance(call, Under) else (nullcontext, call)
        )
        wait, samples = _waiter(self.on_gpu), list[float]()
        with setting():
            end = perf_counter() + seconds
            while not samples or perf_counter() < end:
                start = perf_counter()
                for _ in range(queued - 1):
                    call()
                wait(call())
                samples.append((perf_counter() - start) / queued)
        return samples

    def median_seconds(
        self, calls: dict[str, Call], guard: Callable[[str], Context] = nullcontext
    ) -> dict[str, float]:
        """Time calls that have been made once already. They take turns, so drift touches all.

        `guard(name)` is entered around each turn, and may swallow its exception.
        """
        _waiter(self.on_gpu)(None)
        first: dict[str, float] = {}
        for name, call in calls.items():
            with guard(name):
                first[name] = self._turn(call, 1, 0)[0]
        quick = [name for name in first if first[name] <= _SLOW_TURNS * self.turn_seconds]
        samples: dict[str, list[float]] = {name: [] for name in quick}
        for name in quick * self.rounds:
            with guard(name):
                if self.queues:
                    queued = min(math.ceil(self.turn_seconds / first[name]), _MOST_QUEUED)
                    samples[name] += self._turn(calls[name], queued, 0)
                else:
                    samples[name] += self._turn(calls[name], 1, self.turn_seconds)
        return {name: statistics.median(samples.get(name) or [first[name]]) for name in first}
