"""Writes the tables and plots of the README and the performance pages, from saved runs.

Each lies between `<!-- measured: NAME -->` and `<!-- end -->`. One with no results stays as it is.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks import plots, sweep
from benchmarks.catalog import COUNT, FAMILIES, SUM
from benchmarks.job import Job, Result
from benchmarks.peers import MODULES, library_of
from benchmarks.run import microseconds, ratio_text, read

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(<!-- measured: (.*?) -->\n).*?<!-- end -->", re.DOTALL)
_PLOTTED = ("widths", "group-counts")
_OTHER_COLUMNS = {"baseline": "Plain job"} | {n: n for n in ("`Tally.sum`", "`Tally.clear`")}
_HEADLINES = 3  # of wins, and as many of losses


def _markdown(lines: list[list[str]], caption: str) -> str:
    rule = ["---", *["--:"] * (len(lines[0]) - 1)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in [lines[0], rule, *lines[1:]])
    return f"{table}\n{caption}\n"


def _hardware(results: list[Result]) -> str:
    return " and ".join(
        dict.fromkeys(n for result in results for n in result.hardware.split(" and "))
    )


def _setting(results: list[Result]) -> str:
    versions = {name: number for result in results for name, number in result.versions.items()}
    peers = ", ".join(f"{name} {versions[name]}" for name in MODULES if name in versions)
    return _hardware(results) + f", with {peers}" * bool(peers)


def _time(seconds: float | None) -> str:
    return microseconds(seconds) if seconds else ""


class Report:
    def __init__(self, results: dict[str, Result], root: Path) -> None:
        self._results, self._root = results, root

    def _measured(self, jobs: Iterable[Job]) -> list[tuple[Job, Result]]:
        return [(job, self._results[job.name]) for job in jobs if job.name in self._results]

    def _of(self, family: str) -> list[Result]:
        return [result for _, result in self._measured(FAMILIES[family].published)]

    def _times(self, family: str) -> str:
        if not (results := self._of(family)):
            return ""
        timed = [n for n in (*MODULES, *_OTHER_COLUMNS) if any(r.seconds_of(n) for r in results)]
        is_mixed = len({result.queued for result in results}) > 1
        lines = [["Job", "gpureduce", *(_OTHER_COLUMNS.get(n, n) for n in timed), "Ratio"]]
        for result in results:
            ours = result.seconds["gpureduce"]
            ratio = result.ratio or result.seconds.get("baseline", 0) / ours
            times = [_time(result.seconds_of(name)) for name in ("gpureduce", *timed)]
            name = result.name + " †" * (is_mixed and not result.queued)
            lines.append([name, *times, f"**{ratio_text(ratio)}**" if ratio else ""])
        note = " † A small job, with a wait after each call." * is_mixed
        return _markdown(lines, f"Times in µs on {_setting(results)}.{note}")

    def _errors(self) -> str:
        results = [result for result in self._of("large") if any(result.errors.values())]
        peers = [name for name in MODULES if any(name in result.errors for result in results)]
        lines = [["Job", *peers]]
        for result in results:
            errors = (result.errors.get(name) for name in peers)
            lines.append([result.name, *("" if e is None else f"{e:,.1f}" for e in errors)])
        caption = "The mean distance from gpureduce's result, in units in the last place."
        return _markdown(lines, caption) if results else ""

    def _headlines(self) -> str:
        """Two plain jobs, and the best wins and the worst losses, with one of each a family."""
        families = [name for name in FAMILIES if name not in (*_PLOTTED, "strategies")]
        ranked = [sorted((r for r in self._of(n) if r.ratio), key=_ratio) for n in families]
        wins = sorted((found[-1] for found in ranked if found), key=_ratio)[-_HEADLINES:]
        losses = sorted((found[0] for found in ranked if found), key=_ratio)[:_HEADLINES]
        plain = [result for _, result in self._measured([COUNT, SUM]) if result.ratio]
        if not plain:
            return ""
        results = list({result.name: result for result in wins + plain + losses}.values())
        lines = [["Job", "gpureduce", "Fastest peer", "Ratio"]]
        for result in sorted(results, key=_ratio, reverse=True):
            peer = library_of(result.best_peer or "")
            times = [
                _time(result.seconds["gpureduce"]),
                f"{peer}: {_time(result.seconds_of(peer))}",
            ]
            lines.append([result.name, *times, f"**{ratio_text(result.ratio)}**"])
        return _markdown(lines, f"Times in µs on {_hardware(plain + results)}. M is 2^20.")

    def _sweeps(self) -> dict[tuple[str, bool], list[Result]]:
        found = {
            (family, on_gpu): [r for _, r in self._measured(sweep.jobs(family, on_gpu)) if r.ratio]
            for on_gpu in (True, False)
            for family in sweep.PUBLISHED
        }
        return {key: results for key, results in found.items() if results}

    def _sweep_table(self) -> str:
        lines = [["Family", "Jobs", "Median", f"Below {sweep.SLOW}", "Worst", "The worst job"]]
        for (family, on_gpu), results in (sweeps := self._sweeps()).items():
            median, slow, worst = sweep.figures(results)
            name = f"{family}, against {'PyTorch on the GPU' if on_gpu else 'NumPy'}"
            figures = [str(len(results)), ratio_text(median), f"{slow:.0%}", ratio_text(worst)]
            lines.append([name, *figures, min(results, key=_ratio).name])
        everything = [result for results in sweeps.values() for result in results]
        return _markdown(lines, f"Ratios on {_setting(everything)}.") if sweeps else ""

    def _plot(self, name: str, page: Path) -> str:
        if name == "sweeps":
            figure = (sweeps := self._sweeps()) and plots.draw_sweeps(sweeps)
        elif not (measured := self._measured(FAMILIES[name].published)):
            return ""
        elif name == "widths":
            whole = self._results.get(SUM.name, Result("", True))
            reading = whole.seconds_of("only reading")
            figure = plots.draw_widths(measured, whole.nbytes / reading if reading else None)
        else:
            figure = plots.draw_groups(measured)
        if not figure:
            return ""
        figure.savefig(path := self._root / "docs" / "performance" / f"{name}.png", dpi=100)
        return f"![{figure.get_suptitle()}]({path.relative_to(page.parent)})\n"

    def writers(self, page: Path) -> dict[str, Callable[[], str]]:
        """Return what can stand between markers, by its name."""
        return {
            **{family: partial(self._times, family) for family in FAMILIES},
            **{
                f"plot of {name}": partial(self._plot, name, page) for name in (*_PLOTTED, "sweeps")
            },
            "errors": self._errors,
            "headlines": self._headlines,
            "sweeps": self._sweep_table,
        }

    def rewrite(self, page: Path) -> None:
        def rewritten(found: re.Match[str]) -> str:
            text = self.writers(page)[found[2]]()
            return f"{found[1]}\n{text}\n<!-- end -->" if text else found[0]

        page.write_text(MARKED.sub(rewritten, page.read_text("utf-8")), "utf-8")


def _ratio(result: Result) -> float:
    return result.ratio


def pages(root: Path) -> list[Path]:
    return [
        root / "README.md",
        root / "docs" / "windows.md",
        root / "docs/covariance.md",
        *sorted(root.glob("docs/performance/*.md")),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="from --json; a later file wins")
    files = parser.parse_args().files
    results = {name: result for file in files for name, result in read(file).items()}
    for page in pages(ROOT):
        Report(results, ROOT).rewrite(page)
    published = [job.name for family in FAMILIES.values() for job in family.published]
    faults = [f"not measured: {name}" for name in published if name not in results]
    faults += [f"{found.name}: {text}" for found in results.values() for text in found.failures]
    print(*faults, sep="\n", file=sys.stderr, end="\n" * bool(faults))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
