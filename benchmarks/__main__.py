"""Checks each job's result, and then times gpureduce beside the libraries that are installed."""

import argparse
import re
import sys

from benchmarks.job import Method
from benchmarks.jobs import groups
from benchmarks.peers import MODULES
from benchmarks.run import Run, can_run

FAMILIES = {"groups": groups.groups, "scatter": groups.scatters}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for job names")
    parser.add_argument("--family", action="append", choices=FAMILIES)
    parser.add_argument("--peers", nargs="*", choices=MODULES, default=list(MODULES))
    Run.add_options(parser)
    options = parser.parse_args()
    jobs = [job for family in options.family or FAMILIES for job in FAMILIES[family]()]
    run = Run(options)
    chosen = [job for job in jobs if re.search(options.filter, job.name) and can_run(job)]
    run.measure(chosen, Method(options.peers))
    return run.finish()


if __name__ == "__main__":
    sys.exit(main())
