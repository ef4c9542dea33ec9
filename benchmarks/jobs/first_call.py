"""The first call of a process that has its CUDA context, which includes any compilation."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from benchmarks.arrays import Source, on_host
from benchmarks.job import Job, Method, Result, chosen_peers


def _first_seconds(job: Job, contender: str) -> float:
    trial = job.prepare(Source(job.on_gpu))
    call = trial.ours if contender == "gpureduce" else trial.peers[contender]()
    start = time.perf_counter()
    on_host(result := call())
    seconds = time.perf_counter() - start
    if contender == "gpureduce" and not trial.is_right(result):
        raise AssertionError("the result is wrong")
    return seconds


@dataclass(frozen=True)
class FirstCall(Job):
    job: Job

    @classmethod
    def of(cls, job: Job) -> "FirstCall":
        return cls(job.function, job.dtype, job.shape, job, threads=job.threads)

    def describe(self) -> tuple[str, list[str]]:
        call, notes = self.job.describe()
        return call, [*notes, "the first call of a process"]

    def fill(self, result: Result, method: Method) -> None:
        peers = chosen_peers(self.job, self.job.prepare(Source(self.on_gpu)), method)
        for contender in ["gpureduce", *peers]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds = process.submit(_first_seconds, self.job, contender).result()
            result.seconds[contender] = seconds
