"""What a job is, and how one is checked and measured."""

import re
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

import gpureduce
from benchmarks.arrays import M, Shape, Source, installed, on_host
from benchmarks.peers import MODULES, Peers, library_of
from benchmarks.timing import Call, Timer

_LARGE_BYTES = 16 * M  # from which the calls of a GPU job are queued
_COMPARED = 4096  # results of a peer


def count_text(count: int) -> str:
    return f"{count // M}M" if count % M == 0 else str(count)


def shape_text(shape: Shape) -> str:
    return count_text(shape[0]) if len(shape) == 1 else f"({', '.join(map(count_text, shape))})"


class Trial(NamedTuple):
    """A job whose inputs have been made."""

    ours: Call
    is_right: Callable[[Any], bool]  # of the result of `ours`
    inputs: list[Any]
    peers: Peers


@dataclass(frozen=True)
class Job:
    """A subclass in benchmarks/jobs/ names its jobs, and makes the inputs and calls of each."""

    function: str
    dtype: str
    shape: Shape
    _: KW_ONLY
    threads: int | None = None  # None for a job on the GPU, and 0 for all the CPU's threads
    baseline: "Job | None" = None  # another job of gpureduce's, which is timed in the same turns
    without: tuple[str, ...] = ()  # peers that are left out

    @property
    def on_gpu(self) -> bool:
        return self.threads is None

    @property
    def needs(self) -> list[str]:
        """The modules without which the job cannot run."""
        return ["torch"] if self.on_gpu else []

    @property
    def records_memory(self) -> bool:
        return False

    def describe(self) -> tuple[str, list[str]]:
        """Return the call as a user writes it, and what is special about its input."""
        raise NotImplementedError

    def prepare(self, source: Source) -> Trial:
        raise NotImplementedError

    @property
    def name(self) -> str:
        call, notes = self.describe()
        where = {None: [], 0: ["all threads"], 1: ["1 thread"]}
        notes = notes + where.get(self.threads, [f"{self.threads} threads"])
        return ", ".join([f"`{call}` of {self.dtype} {shape_text(self.shape)}", *notes])

    def against_itself(self, **changes: Any) -> Self:
        """Return a variant of the job, which is compared with the job and not with peers."""
        return replace(self, baseline=self, without=tuple(MODULES), **changes)

    def measure(self, method: "Method") -> "Result":
        """Check gpureduce's result, and then time the job. What fails is listed in the result."""
        result = Result(self.name, self.on_gpu)
        with noting_failure(result, "gpureduce"), using_threads(self.threads):
            _measure(self, method, result)
        return result


class Method(NamedTuple):
    peers: Collection[str] = tuple(MODULES)
    turn_seconds: float = 0.02
    rounds: int = 3


@dataclass
class Result:
    name: str
    on_gpu: bool
    nbytes: int = 0  # read and written
    queued: bool = False
    seconds: dict[str, float] = field(default_factory=dict)  # "gpureduce", "baseline" and peers
    errors: dict[str, float] = field(default_factory=dict)  # in units in the last place
    peak_bytes: dict[str, int] = field(default_factory=dict)
    plan: str = ""
    unproved: int = 0  # outputs that took the exact pass
    failures: list[str] = field(default_factory=list)

    def seconds_of(self, library: str) -> float | None:
        """The time of the library's best variant."""
        return min((t for n, t in self.seconds.items() if library_of(n) == library), default=None)

    @property
    def best_peer(self) -> str | None:
        peers = [name for name in self.seconds if library_of(name) in MODULES]
        return min(peers, key=self.seconds.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the best peer gpureduce is."""
        best = self.best_peer
        return self.seconds[best] / self.seconds["gpureduce"] if best else None


@contextmanager
def noting_failure(result: Result, contender: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        traceback.print_exc(limit=-3)
        result.failures.append(f"{contender}: {type(error).__name__}: {error}"[:300])


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    usual = gpureduce.get_num_threads()
    gpureduce.set_num_threads(threads or usual)
    try:
        yield
    finally:
        gpureduce.set_num_threads(usual)


def _plan_of(call: Call) -> str:
    """Return what `explain` says of the plan and the kernel, if the call is a plain reduction."""
    if not isinstance(call, partial):
        return ""
    text = gpureduce.explain(call.func, *call.args, **call.keywords)
    return "; ".join(re.findall(r"^(?:groups|kernel): (.*)", text, re.MULTILINE))


def _head(array: Any) -> Any:
    return on_host(array.reshape(-1)[:_COMPARED] if hasattr(array, "reshape") else array).ravel()


def _error_in_ulps(found: Any, right: Any) -> float:
    """Return a peer's mean error. Raise if the error is so large that the job is another one."""
    finite = np.isfinite(right)
    distance, right = np.abs(found[finite].astype(float) - right[finite]), right[finite]
    if not np.all(distance <= 0.05 * np.abs(right).max(initial=0)):
        raise AssertionError("its result is far from the exact one")
    is_rounded = right.dtype.kind == "f" and right.size > 0
    return float(np.mean(distance / np.abs(np.spacing(right)))) if is_rounded else 0.0


def _peak_bytes(call: Call) -> int:
    """Return the most that PyTorch's allocator holds during the call, beyond what it held."""
    cuda = installed("torch").cuda
    before = cuda.memory_allocated()
    cuda.reset_peak_memory_stats()
    call()
    return int(cuda.max_memory_allocated() - before)


def _empty_pools() -> None:
    """Each library keeps the GPU memory that it has freed, and would starve the others."""
    cuda = installed("torch").cuda
    free, total = cuda.mem_get_info()
    if free < total / 2:
        cuda.empty_cache()
        if cupy := installed("cupy"):
            cupy.get_default_memory_pool().free_all_blocks()


def _measure(job: Job, method: Method, result: Result) -> None:
    if job.on_gpu:
        _empty_pools()
    trial = job.prepare(Source(job.on_gpu))
    exact_outputs = partial(gpureduce._core.exact_outputs, 0 if job.on_gpu else -1)
    before, found = exact_outputs(), trial.ours()
    result.unproved = exact_outputs() - before
    if not trial.is_right(found):
        raise AssertionError("the result is wrong")
    result.nbytes = sum(getattr(array, "nbytes", 0) for array in [*trial.inputs, found])
    result.queued = job.on_gpu and result.nbytes >= _LARGE_BYTES
    with noting_failure(result, "explain"):
        result.plan = _plan_of(trial.ours)

    # Sums that the peers keep in 16 bits can be wrong by any amount, so those are not compared.
    is_comparable = hasattr(found, "shape") and not job.dtype.endswith("float16")
    right = _head(found).copy() if is_comparable else None
    calls = {"gpureduce": trial.ours}
    for peer, prepare in trial.peers.items():
        library = library_of(peer)
        if library in method.peers and library not in job.without and installed(MODULES[library]):
            with noting_failure(result, peer):
                theirs = (call := prepare())()
                calls[peer] = call
                getattr(theirs, "block_until_ready", int)()
                if right is not None:
                    result.errors[peer] = _error_in_ulps(_head(theirs), right)
    if job.baseline:
        with noting_failure(result, "baseline"):
            (call := job.baseline.prepare(Source(job.on_gpu)).ours)()
            calls["baseline"] = call
    if job.records_memory:
        result.peak_bytes = {name: _peak_bytes(call) for name, call in calls.items()}
    timer = Timer(job.on_gpu, result.queued, method.turn_seconds, method.rounds)
    result.seconds = timer.median_seconds(calls)
