"""Writes a run's tables into docs/performance/, and draws the plots.

A table lies between `<!-- MACHINE: REGEX -->` and `<!-- end -->`, and has the rows that match.
"""

import argparse
import json
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.plots import NAMES, draw_errors, draw_groups, draw_times, draw_widths

_DOCS = Path(__file__).parent.parent / "docs" / "performance"
_DRAWN_FROM_TABLES = ("terms", "lines", "frameworks", "cpu")
# These sections share a table with another.
_PREFIXES = {
    "first": "first call of a process: ",
    "map-first": "first call of a process: ",
    "staged": "through the GPU: ",
}


def _markdown(lines: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(lines[0]) - 2), "---"]
    return "".join(f"| {' | '.join(line)} |\n" for line in [lines[0], rule, *lines[1:]])


def _microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"


def _verdict(bar: dict[str, Any]) -> str:
    loss = f" (**loss**, bar {bar['ratio']:.3g})" if bar["loss"] else ""
    return f"{bar['measured']:.2f} of {bar['against']}{loss}"


def _times(rows: list[dict[str, Any]]) -> str:
    timed = [name for name in NAMES if any(name in row["seconds"] for row in rows)]
    lines = [["Job", *(NAMES[name] for name in timed), "Speed"]]
    for row in rows:
        verdicts = "; ".join(_verdict(bar) for bar in row["bars"] if bar["measured"])
        times = [_microseconds(row["seconds"].get(name)) for name in timed]
        section, _, job = row["name"].partition(" ")
        lines.append([_PREFIXES.get(section, "") + job, *times, verdicts])
    return _markdown(lines)


def _sweep(rows: list[dict[str, Any]]) -> str:
    kinds = defaultdict(list)
    for row in rows:
        _, _, dtype, _, *rest = row["name"].split()
        kinds[" ".join([dtype, *rest])].append((row["bars"][0], row["shape"][1]))
    lines = [["Sum of", "Least", "Median", "Losses, by width"]]
    for kind, found in kinds.items():
        ratios = [bar["measured"] for bar, _ in found]
        losses = [f"{width:,}: {bar['measured']:.2f}" for bar, width in found if bar["loss"]]
        lines.append(
            [
                kind,
                f"{min(ratios):.2f}",
                f"{statistics.median(ratios):.2f}",
                "; ".join(losses) or "none",
            ]
        )
    return _markdown(lines)


def _first_table(text: str) -> list[dict[str, str]]:
    lines = text.partition("-->\n")[2].partition("<!-- end")[0].strip().splitlines()
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("machine", help="whose tables to rewrite")
    parser.add_argument("json", type=Path, help="from python -m benchmarks --json")
    options = parser.parse_args()
    rows = json.loads(options.json.read_text())["rows"]

    def rewritten(found: re.Match[str]) -> str:
        chosen = [row for row in rows if re.search(found[2], row["name"])]
        table = _sweep if found[2] == "^width" else _times
        return f"{found[1]}\n{table(chosen)}\n<!-- end -->" if chosen else found[0]

    pattern = rf"(<!-- {options.machine}: (.*?) -->\n).*?<!-- end -->"
    for page in _DOCS.glob("*.md"):
        text = re.sub(pattern, rewritten, page.read_text("utf-8"), flags=re.DOTALL)
        page.write_text(text, "utf-8")
        if page.stem in _DRAWN_FROM_TABLES:
            draw_times(_first_table(text), page.with_suffix(".png"))
    if widths := [
        row for row in rows if row["name"].startswith("width") and "cupy" in row["seconds"]
    ]:
        draw_widths(widths, _DOCS / "widths.png")
    if sizes := [
        row for row in rows if row["name"].startswith("sizes") and "jax" in row["seconds"]
    ]:
        draw_groups(sizes, _DOCS / "groups.png")
    if inexact := [row for row in rows if row["errors"]]:
        draw_errors(inexact, _DOCS / "errors.png")


if __name__ == "__main__":
    main()
