"""What a job is, and how one is checked and measured."""

import os
import platform
import re
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

import gpureduce
from benchmarks.arrays import M, Shape, Source, installed, on_host
from benchmarks.peers import MODULES, Peers, library_of
from benchmarks.timing import Call, Timer, Under

_LARGE_BYTES = 16 * M  # from which the calls of a GPU job are queued
_COMPARED = 4096  # results of a peer


def count_text(count: int) -> str:
    return f"{count // M}M" if count % M == 0 else str(count)


def shape_text(shape: Shape) -> str:
    return count_text(shape[0]) if len(shape) == 1 else f"({', '.join(map(count_text, shape))})"


class Method(NamedTuple):
    peers: Collection[str] = tuple(MODULES)
    turn_seconds: float = 0.02
    rounds: int = 3
    compares: bool = True  # whether a peer's result must be near the exact one


@dataclass
class Trial:
    """A job whose inputs have been made."""

    ours: Call
    is_right: Callable[[Any], bool]  # takes the result of `ours`
    inputs: list[Any]
    peers: Peers
    others: Peers = field(default_factory=dict)  # timed too, though they do not do the job


@dataclass
class Result:
    name: str
    on_gpu: bool
    hardware: str = ""
    versions: dict[str, str] = field(default_factory=dict)  # of the peers
    nbytes: int = 0  # read and written
    queued: bool = False
    seconds: dict[str, float] = field(default_factory=dict)  # "gpureduce", "baseline", the peers...
    errors: dict[str, float] = field(default_factory=dict)  # in units in the last place
    peak_bytes: dict[str, int] = field(default_factory=dict)
    plan: str = ""
    unproved: int = 0  # outputs that took the exact pass
    failures: list[str] = field(default_factory=list)

    def seconds_of(self, library: str) -> float | None:
        """Return the time of the library's fastest variant."""
        return min((t for n, t in self.seconds.items() if library_of(n) == library), default=None)

    @property
    def best_peer(self) -> str | None:
        peers = [name for name in self.seconds if library_of(name) in MODULES]
        return min(peers, key=self.seconds.__getitem__, default=None)

    @property
    def ratio(self) -> float:
        """The best peer's time over gpureduce's, or 0 if either is missing."""
        best, ours = self.best_peer, self.seconds.get("gpureduce")
        return self.seconds[best] / ours if best and ours else 0


@dataclass(frozen=True)
class Job:
    """A subclass in benchmarks/jobs/ names its jobs, and makes the inputs and calls of each."""

    function: str
    dtype: str
    shape: Shape
    _: KW_ONLY
    threads: int | None = None  # None for data on the GPU, and 0 for all the CPU's threads
    baseline: "Job | None" = None  # another job of gpureduce's, which is timed in the same turns
    without: tuple[str, ...] = ()  # peers that are left out

    def describe(self) -> tuple[str, list[str]]:
        """Return the call as a user writes it, and what is special about its input."""
        raise NotImplementedError

    def prepare(self, source: Source) -> Trial:
        raise NotImplementedError

    @property
    def on_gpu(self) -> bool:
        return self.threads is None

    @property
    def needs_gpu(self) -> bool:
        return self.on_gpu

    @property
    def needs(self) -> list[str]:
        """The packages without which the job cannot run."""
        return ["torch"] if self.on_gpu else []

    @property
    def records_memory(self) -> bool:
        return False

    @property
    def name(self) -> str:
        call, notes = self.describe()
        where = {None: [], 0: ["all CPU threads"], 1: ["1 CPU thread"]}
        notes = notes + where.get(self.threads, [f"{self.threads} CPU threads"])
        return ", ".join([f"`{call}` of {self.dtype} {shape_text(self.shape)}", *notes])

    def against_itself(self, **changes: Any) -> Self:
        """Return a variant of the job, which is compared with the job and not with peers."""
        return replace(self, baseline=self, without=tuple(MODULES), **changes)

    def measure(self, method: Method) -> Result:
        """Check gpureduce's result, and then time the job. What fails is listed in the result."""
        result = Result(self.name, self.on_gpu)
        with _noting_failure(result, "gpureduce"), _using_threads(self.threads):
            result.hardware = " and ".join(map(_hardware, sorted({self.on_gpu, self.needs_gpu})))
            with np.errstate(all="ignore"):  # NumPy's own results may overflow, or be 0 / 0.
                self.fill(result, method)
        return result

    def fill(self, result: Result, method: Method) -> None:
        if self.on_gpu:
            _empty_pools()
        trial = self.prepare(Source(self.on_gpu))
        exact_outputs = partial(gpureduce._core.exact_outputs, 0 if self.needs_gpu else -1)
        with _compiling_first():
            before, found = exact_outputs(), trial.ours()
        result.unproved = exact_outputs() - before
        if not trial.is_right(found):
            raise AssertionError("the result is wrong")
        result.nbytes = sum(getattr(array, "nbytes", 0) for array in [*trial.inputs, found])
        result.queued = self.on_gpu and result.nbytes >= _LARGE_BYTES
        with _noting_failure(result, "explain"):
            result.plan = _plan_of(trial.ours)

        # Sums that a peer keeps in 16 bits can be wrong by any amount, so they are not compared.
        is_comparable = hasattr(found, "shape") and not self.dtype.endswith("float16")
        right = _head(found).copy() if is_comparable and method.compares else None
        trial.ours()  # a small job is interpreted from here on, which loads other kernels
        calls = {"gpureduce": trial.ours}
        for peer in chosen_peers(self, trial, method):
            with _noting_failure(result, peer):
                _set_up(library_of(peer), result)
                theirs = (call := trial.peers[peer]())()
                getattr(theirs, "block_until_ready", int)()
                calls[peer] = call
                if right is not None:
                    result.errors[peer] = _error_in_ulps(_head(theirs), right)
        baseline: Peers = {"baseline": self.baseline._call} if self.baseline else {}
        for name, prepare in (trial.others | baseline).items():
            with _noting_failure(result, name):
                with _compiling_first():
                    (call := prepare())()
                calls[name] = call
        if self.records_memory:
            result.peak_bytes = {name: _peak_bytes(call) for name, call in calls.items()}
        timer = Timer(self.on_gpu, result.queued, method.turn_seconds, method.rounds)
        result.seconds = timer.median_seconds(calls, partial(_noting_failure, result))

    def _call(self) -> Call:
        return Under(partial(_using_threads, self.threads), self.prepare(Source(self.on_gpu)).ours)


def chosen_peers(job: Job, trial: Trial, method: Method) -> list[str]:
    wanted = set(method.peers) - set(job.without)
    peers = (peer for peer in trial.peers if library_of(peer) in wanted)
    return [peer for peer in peers if installed(MODULES[library_of(peer)])]


def _set_up(library: str, result: Result) -> None:
    """Note a peer's version, and give PyTorch as many threads as gpureduce has."""
    package = MODULES[library].partition(".")[0]
    name = next(name for name, module in MODULES.items() if module == MODULES[library])
    result.versions[name] = str(installed(package).__version__).partition("+")[0]
    if package == "torch" and not result.on_gpu:
        installed("torch").set_num_threads(gpureduce.get_num_threads())


def _hardware(on_gpu: bool) -> str:
    if on_gpu:
        return str(installed("torch").cuda.get_device_name())
    about = Path("/proc/cpuinfo").read_text()
    model = [*re.findall(r"model name\s*: (.*)", about), platform.machine()][0]
    vectors = ", AVX-512" * ("avx512f" in about)
    return f"{re.sub(r'[(](R|TM)[)]', '', model)} ({len(os.sched_getaffinity(0))} cores{vectors})"


@contextmanager
def _noting_failure(result: Result, contender: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        traceback.print_exc(limit=-3)
        result.failures.append(f"{contender}: {type(error).__name__}: {error}"[:300])


@contextmanager
def _using_threads(threads: int | None) -> Iterator[None]:
    usual = gpureduce.get_num_threads()
    gpureduce.set_num_threads(threads or usual)
    try:
        yield
    finally:
        gpureduce.set_num_threads(usual)


@contextmanager
def _compiling_first() -> Iterator[None]:
    """Have a call wait for its formula's kernel, which later calls then find ready."""
    usual = os.environ.get("GPUREDUCE_COMPILE", "")
    os.environ["GPUREDUCE_COMPILE"] = usual or "wait"
    try:
        yield
    finally:
        os.environ["GPUREDUCE_COMPILE"] = usual


def _plan_of(call: Call) -> str:
    """Return what `explain` says of the plan and the kernel, if the call is a plain reduction."""
    if not isinstance(call, partial) or not any(call.func is f for f in vars(gpureduce).values()):
        return ""
    text = gpureduce.explain(call.func, *call.args, **call.keywords)
    return "; ".join(re.findall(r"^(?:groups|kernel): (.*)", text, re.MULTILINE))


def _head(results: Any) -> Any:
    if hasattr(results, "block_until_ready") or not hasattr(results, "reshape"):
        results = np.asarray(results)  # JAX would compile a slice.
    return on_host(results.reshape(-1)[:_COMPARED])


def _error_in_ulps(found: Any, right: Any) -> float:
    """Return a peer's mean error. Raise if the error is so large that the job is another one."""
    found, right = found[np.isfinite(right)].astype(float), right[np.isfinite(right)]
    distance = np.abs(found - right)
    if not np.all(distance <= 0.2 * np.abs(right).max(initial=0)):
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
