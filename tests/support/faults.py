"""Fails each driver call, or each allocation, of some calls in turn. test_faults.py runs this.

Each trial is a forked child, so that what is made on first use is tried as well.
"""

import ctypes
import os
import pickle
import sys
import traceback

import numpy as np

import gpureduce as gr
import standin
from gpureduce._base.streams import _keeper

ONES = np.ones((9000, 2))
LARGE = np.ones(2**19)


def resident_sums():
    array = gr.to_device(ONES)
    counts = gr.count_leq(array[:9], 1, axis=0, strategy="tree")  # a new array on the device
    found = [gr.sum(array, stream=2), np.asarray(counts)[0]]
    return [*found, np.asarray(gr.nanargmax(array[:9], 0, out=array[0]))[0]] == [18_000, 9, 0]


def staged_sum():
    return gr.sum(LARGE[: 2**18 + 9], device="cuda") == 2**18 + 9


def groups():
    counts = gr.histogram(ONES[:9], 2, density=True, device="cuda")[0]
    return [*counts, *gr.group_sum([1, 2], [1, 1], device="cuda")] == [0, 2, 0, 3]


def sorted_groups():
    by_label = gr.group_argmax([1, 2, 3], gr.Groups([1, 1, 0], device="cuda"))
    weighted = gr.group_sum(ONES[:3], [1, 1, 0], 2, weights=[1, 2, 4], device="cuda")
    return [*by_label, *weighted[:, 0]] == [2, 1, 4, 3]


def scattered_groups():
    gr._core.force_group_plan(3)
    gr._core.plan_as_large(True)
    cells = gr.to_device(np.ones(2))
    sums = gr.group_sum([1e300, 2, -1e300], [1, 1, 1], 2, initial=cells, device="cuda")
    return [*np.asarray(sums), *gr.group_mean([1.0, 2], [0, 0], device="cuda")] == [1, 3, 1.5]


def in_place():
    """The table and the sorted plan take two passes here. A failure must add nothing."""
    values, labels = np.ones((2, 24), np.int64), np.array([0, 2**15 - 1])
    for plan in (1, 2):
        gr._core.force_group_plan(plan)
        cells = np.zeros((2**15, 24), np.int64)
        try:
            gr.group_sum(values, labels, 2**15, initial=cells, out=cells)
        except MemoryError:
            assert not cells.any()
            raise
        finally:
            gr._core.force_group_plan(0)
        assert cells.sum() == 48
    return True


def accumulator():
    running = gr.Accumulator(0).add(gr.to_device(ONES[:3])).add(ONES[:2])
    return pickle.loads(pickle.dumps(running)).sum().tolist() == [5, 5]


def frames():
    rows = np.ones((4, 16_384), np.float32)
    rows[:, 7] = 2.0**120, 2.0**60, 1, -(2.0**120)
    running = gr.Accumulator(0).add(gr.to_device(rows))
    return running.add(-rows[1:2], device="cuda").sum().copy_to_host()[6:8].tolist() == [3, 1]


def on_the_cpu():
    gr.set_num_threads(2)
    out = np.ones((), ">f8")
    running = pickle.loads(pickle.dumps(gr.Accumulator(0).add(ONES.T[:, :999])))
    found = [
        gr.sum(LARGE, out=out),
        *gr.group_sum(LARGE, np.zeros(2**19, np.int8)),
        *gr.group_last(ONES[:, 0], np.zeros(9000, np.int8)),
        running.sum()[0],
    ]
    return found == [2**19, 2**19, 1, 2]


def in_child(work):
    """Return what `work` does, which must be a number below 250."""
    if (child := os.fork()) == 0:
        try:
            os._exit(work())
        except BaseException:
            traceback.print_exc()
            os._exit(255)
    code = os.waitstatus_to_exitcode(os.wait4(child, 0)[1])
    assert 0 <= code < 250
    return code


def try_every_fault(scenario, countdown, live):
    """Return how many faults there were to try, and how many of them raised."""

    def settled():
        """A thread lets go of a call's arrays, and may be late."""
        _keeper.stop()
        _keeper.reset()
        return live()

    usual = in_child(lambda: scenario() and settled())
    not_reached, raised, ignored = range(3)

    def trial(number):
        countdown.value, outcome = number, ignored
        try:
            assert scenario(), f"fault {number} gave a wrong result"
        except (gr.CudaError, MemoryError):
            outcome = raised
        outcome, countdown.value = not_reached if countdown.value > 0 else outcome, 0
        assert scenario(), f"the call after fault {number} is wrong"
        assert settled() <= usual, f"fault {number} leaked"
        return outcome

    outcomes = []
    while (outcome := in_child(lambda: trial(len(outcomes) + 1))) != not_reached:
        outcomes.append(outcome)
    return len(outcomes), outcomes.count(raised)


def main(kind, name):
    gr.set_num_threads(1)
    driver = standin.load()
    if kind == "driver":
        countdown = ctypes.c_int.in_dll(driver, "standin_calls_to_fault")
        print(*try_every_fault(globals()[name], countdown, driver.standin_allocations))
    else:
        shim = ctypes.CDLL(os.environ["LD_PRELOAD"])
        countdown, live = (
            ctypes.c_int.in_dll(shim, n) for n in ("calls_to_fault", "live_allocations")
        )
        ctypes.c_bool.in_dll(shim, "is_watching").value = True
        print(*try_every_fault(globals()[name], countdown, lambda: live.value))


if __name__ == "__main__":
    main(*sys.argv[1:])
