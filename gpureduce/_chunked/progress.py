"""Lets Dask's progress bars follow a long call that has no Dask array in it."""

import sys
from collections.abc import Iterator


def run_steps(steps: Iterator[None], count: int) -> None:
    """Run a generator that yields ``count`` times. Under a bar, each step is a task of Dask's."""

    def step(*_earlier: None) -> None:
        next(steps)

    callbacks = sys.modules.get("dask.callbacks")
    if callbacks and callbacks.Callback.active:
        tasks = {("piece", at): (step, *[("piece", at - 1)] * (at > 0)) for at in range(count)}
        sys.modules["dask"].get(tasks, ("piece", count - 1))
    for _ in steps:
        pass
