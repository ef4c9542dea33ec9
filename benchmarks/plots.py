"""The plots of docs/performance/, from rows of the harness's JSON."""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

NAMES = {
    "gpureduce": "gpureduce",
    "cupy": "CuPy",
    "torch": "PyTorch",
    "deterministic": "PyTorch, deterministic",
    "torch.compile": "torch.compile",
    "jax": "JAX",
    "numba": "Numba",
    "numpy": "NumPy",
    "numexpr": "numexpr",
    "dask": "Dask",
    "atomic": "Float atomic",
    "sum()": "`sum()`",
    "clear()": "`clear()`",
}
_MARKERS = {"gpureduce": "o", "cupy": "s", "torch": "^", "jax": "x"}


def _rate(row: dict[str, Any], name: str) -> float:
    return float(row["bytes"] / row["seconds"][name] / 1e9)


def draw_widths(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    for axis, panel in enumerate(figure.subplots(1, 2, sharey=True)):
        own = [row for row in rows if f"axis={axis}" in row["name"]]
        widths = [row["shape"][1] for row in own]
        for name in filter(own[0]["seconds"].__contains__, _MARKERS):
            rates = [_rate(row, name) for row in own]
            panel.plot(
                widths, rates, marker=_MARKERS[name], markersize=3, linewidth=1, label=NAMES[name]
            )
        panel.axhline(_rate(own[0], "ceiling"), color="grey", linestyle=":", label="read ceiling")
        panel.set_xscale("log", base=2)
        panel.set(title=f"sum of 1 GiB of float32, axis={axis}", xlabel="matrix width")
    figure.axes[0].set(ylabel="GB/s", ylim=(0, None))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def draw_groups(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    titles = ["32M float32 values", "4M rows of 64 float32 values"]
    for ndim, (panel, title) in enumerate(
        zip(figure.subplots(1, 2, sharey=True), titles, strict=True), 1
    ):
        own = [row for row in rows if len(row["shape"]) == ndim]
        for name, marker in [*_MARKERS.items(), ("ceiling", "")]:
            times = [row["seconds"][name] * 1e6 for row in own]
            style = {"marker": marker, "markersize": 3} if marker else {"color": "grey", "ls": ":"}
            label = NAMES.get(name, "read ceiling")
            panel.plot([row["groups"] for row in own], times, linewidth=1, label=label, **style)
        panel.set_xscale("log", base=2)
        panel.set(title=f"group_sum of {title}", xlabel="groups", yscale="log")
    figure.axes[0].set(ylabel="µs")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


def draw_times(table: list[dict[str, str]], path: Path) -> None:
    """Draw each peer's time over ours, from the cells of a published table."""
    figure = Figure((10, 1.2 + 0.28 * len(table)), layout="constrained")
    panel = figure.subplots()
    times = [{name: cell.replace(",", "") for name, cell in row.items()} for row in table]
    for peer, marker in zip(list(table[0])[2:-1], "s^xDv*", strict=False):
        places = [place for place, row in enumerate(times) if row[peer]]
        ratios = [float(times[at][peer]) / float(times[at]["gpureduce"]) for at in places]
        panel.scatter(ratios, places, marker=marker, label=peer)
    panel.axvline(1, color="grey", linestyle=":")
    panel.set_yticks(range(len(table)), [row["Job"] for row in table], fontsize=8)
    panel.set(xscale="log", xlabel="time over gpureduce's", ylim=(len(table) - 0.5, -0.5))
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


def draw_errors(rows: list[dict[str, Any]], path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    panel = figure.subplots()
    for name in filter(rows[0]["errors"].__contains__, _MARKERS):
        rates, errors = [_rate(row, name) for row in rows], [row["errors"][name] for row in rows]
        panel.scatter(
            rates, errors, marker=_MARKERS[name], alpha=0.7, label=NAMES[name], clip_on=False
        )
    panel.axvline(_rate(rows[0], "ceiling"), color="grey", linestyle=":", label="read ceiling")
    panel.set_yscale("symlog", linthresh=1)
    panel.set(title="each large job with a rounded result", xlabel="GB/s", ylim=(0, None))
    panel.set_ylabel("mean error, in units in the last place")
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


def draw_sweep(on_gpu: list[dict[str, Any]], on_cpu: list[dict[str, Any]], path: Path) -> None:
    figure = Figure((10, 4), layout="constrained")
    runs = {"GPU, against PyTorch": on_gpu, "One CPU thread, against NumPy": on_cpu}
    for panel, (title, rows) in zip(figure.subplots(1, 2, sharey=True), runs.items(), strict=True):
        ranked = list(enumerate(sorted(rows, key=lambda row: row["ratio"])))
        for label, is_exact in [("first pass only", False), ("with the exact pass", True)]:
            own = [
                (rank, row["ratio"]) for rank, row in ranked if bool(row["unproved"]) == is_exact
            ]
            panel.scatter([rank for rank, _ in own], [ratio for _, ratio in own], 6, label=label)
        panel.axhline(1, color="gray", linestyle=":")
        panel.set(title=title, yscale="log", xlabel="jobs, from the worst to the best")
    figure.axes[0].set_ylabel("times as fast")
    figure.axes[0].legend()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    gpu_rows, cpu_rows = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
    draw_sweep(gpu_rows, cpu_rows, Path(__file__).parents[1] / "docs/performance/sweep.png")
