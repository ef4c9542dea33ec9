"""Checks each job's result, and then times gpureduce beside the libraries that are installed."""

import argparse
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import sweep
from benchmarks.catalog import FAMILIES
from benchmarks.job import Job, Method
from benchmarks.peers import MODULES
from benchmarks.run import LEGEND, Run, can_run


def _options() -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("filter", nargs="?", default="", help="a regular expression for the names of jobs")
    add("--family", nargs="+", choices=[*FAMILIES, "sweeps"], help="only these families")
    add("--published", action="store_true", help="only what the docs show, with the sweeps")
    add("--peers", nargs="*", choices=MODULES, default=list(MODULES), help="only these, or none")
    add("--rounds", type=int, default=Method().rounds, help="the turns that each library takes")
    add("--list", action="store_true", help="only print the names of the jobs")
    Run.add_options(parser)
    return parser, parser.parse_args()


def _tasks(options: argparse.Namespace) -> list[tuple[Job, Method]]:
    families = options.family or [*FAMILIES, *["sweeps"] * options.published]
    method, tasks = Method(options.peers, rounds=options.rounds), list[tuple[Job, Method]]()
    for name in families:
        if name == "sweeps":
            tasks += [(job, sweep.method(job.on_gpu)) for job in sweep.published_jobs()]
        else:
            jobs = FAMILIES[name].published if options.published else FAMILIES[name].jobs
            tasks += [(job, method) for job in jobs]
    unique: dict[str, tuple[Job, Method]] = {}
    for task in tasks:
        unique.setdefault(task[0].name, task)
    return [task for name, task in unique.items() if re.search(options.filter, name)]


def main() -> int:
    parser, options = _options()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    wanted = _tasks(options)
    if options.list:
        print(*(job.name for job, _ in wanted), sep="\n")
        return 0
    tasks = [task for task in wanted if can_run(task[0])]
    if not tasks:
        parser.error("no job that can run here matches; the GPU jobs need a GPU and PyTorch")

    run, start = Run(options), time.monotonic()
    print(LEGEND, flush=True)
    # Jobs on one thread run beside those on the GPU. Those on more need the machine to themselves.
    with ThreadPoolExecutor(1) as beside:
        on_one = beside.submit(run.measure, [task for task in tasks if task[0].threads == 1])
        run.measure(task for task in tasks if task[0].on_gpu)
        on_one.result()
    run.measure(task for task in tasks if task[0].threads not in (None, 1))
    seconds, skipped = time.monotonic() - start, len(wanted) - len(tasks)
    print(f"{len(tasks)} jobs took {seconds:.0f} s, and {skipped} need a GPU or a missing package")
    return run.finish()


if __name__ == "__main__":
    sys.exit(main())
