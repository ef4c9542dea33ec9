"""The plots of docs/performance/."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from benchmarks.job import Job, Result, shape_text

Measured: TypeAlias = Sequence[tuple[Job, Result]]

# These colours are from Okabe and Ito's palette for colour-blind readers.
_STYLES = {
    "gpureduce": {"color": "#0072B2", "marker": "o", "linewidth": 2.5, "zorder": 3},
    "CuPy": {"color": "#009E73", "marker": "s", "linewidth": 1.2},
    "PyTorch": {"color": "#D55E00", "marker": "^", "linewidth": 1.2},
    "JAX": {"color": "#CC79A7", "marker": "D", "linewidth": 1.2},
}
_REFERENCE = {"color": "grey", "linestyle": ":", "linewidth": 1.5}


def _in_digits(axis: Any, base: int = 10) -> None:
    axis.set_major_locator(LogLocator(base))
    axis.set_major_formatter(
        FuncFormatter(lambda x, _: f"{x / 1e6:g} million" if x >= 1e6 else f"{x:,g}")
    )
    axis.set_minor_locator(NullLocator())


def _two_panels(title: str) -> tuple[Any, Any]:
    figure = Figure((10, 4.2), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, 2, sharey=True)
    for panel in panels:
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _draw_libraries(panel: Any, points: list[tuple[int, Result]], as_rate: bool) -> None:
    for library, style in _STYLES.items():
        timed = [(x, one.nbytes, t) for x, one in points if (t := one.seconds_of(library))]
        heights = [nbytes / t / 1e9 if as_rate else t * 1e6 for _, nbytes, t in timed]
        if timed:
            panel.plot([x for x, _, _ in timed], heights, label=library, markersize=4, **style)
    panel.set_xscale("log")
    _in_digits(panel.xaxis, 100)


def _add_legend(figure: Any) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)


def draw_widths(measured: Measured, read_rate: float | None) -> Any:
    figure, panels = _two_panels(f"Sums of a 1 GiB float32 matrix, on {measured[0][1].hardware}")
    for axis, panel in enumerate(panels):
        own = [(job.shape[1], one) for job, one in measured if vars(job)["axis"] == axis]
        _draw_libraries(panel, own, as_rate=True)
        if read_rate:
            panel.axhline(read_rate / 1e9, label="a kernel that only reads", **_REFERENCE)
        panel.set_title(f"{('Column', 'Row')[axis]} sums: sum(a, axis={axis})", fontsize=11)
        panel.set_xlabel("Columns of the matrix")
    panels[0].set(ylabel="GB/s read and written (higher is faster)", ylim=(0, None))
    _add_legend(figure)
    return figure


def draw_groups(measured: Measured) -> Any:
    title = f"A scatter-add of float32 by random labels, on {measured[0][1].hardware}"
    figure, panels = _two_panels(title)
    for shape, panel in zip(dict.fromkeys(job.shape for job, _ in measured), panels, strict=False):
        own = [(vars(job)["size"], one) for job, one in measured if job.shape == shape]
        _draw_libraries(panel, own, as_rate=False)
        rows = "single values" if len(shape) == 1 else f"rows of {shape[1]} values"
        panel.set_title(f"{shape_text(shape[:1])} {rows}", fontsize=11)
        panel.set_xlabel("Number of groups")
    panels[0].set(ylabel="Time in µs (lower is faster)", yscale="log")
    panels[0].set_ylim(bottom=10 ** math.floor(math.log10(panels[0].get_ylim()[0])))
    _in_digits(panels[0].yaxis)
    _add_legend(figure)
    return figure


def draw_sweeps(sweeps: dict[tuple[str, bool], list[Result]]) -> Any:
    """The keys are a family, and whether it ran on the GPU."""
    figure, panels = _two_panels("Random jobs, from gpureduce's worst to its best")
    for on_gpu, panel in zip((True, False), panels, strict=True):
        own = {family: found for (family, where), found in sweeps.items() if where == on_gpu}
        for (family, results), dashes in zip(own.items(), ("-", "--", "-.", ":"), strict=False):
            shares = [100 * (rank + 0.5) / len(results) for rank in range(len(results))]
            ratios, colour = sorted(one.ratio for one in results), _STYLES["gpureduce"]["color"]
            panel.plot(shares, ratios, dashes, color=colour, label=family)
            peer = "Against PyTorch, on" if on_gpu else "Against NumPy, on one thread of"
            panel.set_title(f"{peer}\n{results[0].hardware}", fontsize=11)
        panel.axhline(1, label="the same speed", **_REFERENCE)
        panel.set(xlabel="Percent of the jobs", xlim=(0, 100))
        panel.legend(loc="upper left")
    panels[0].set(ylabel="Times as fast as the peer", yscale="log")
    _in_digits(panels[0].yaxis)
    return figure
