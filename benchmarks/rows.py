"""What is measured, and the bars that each row must reach."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from benchmarks.formulas import FORMULAS

M = 2**20
GIB = 2**30

Twist: TypeAlias = Literal[
    "",
    "view",  # each row's ends are dropped
    "shifted",  # it starts one element past an aligned address
    "masked",  # with where=
    "mixed",  # the second operand is float64
    "nan",  # one element in 1,000
    "infinity",  # likewise
    "centred",  # the mean has been subtracted
    "cancelling",  # x with -x over 180 binades
    "sorted",  # labels, or else the values
    "constant",
    "two-valued",
    "skewed",  # nine tenths of the labels are one
    "streamed",  # Accumulator.add
    "chunked",  # a Dask array of 16 chunks
    "steps",  # a Dask array in chunks of 5 time steps
    "frame",  # Accumulator.add, against +=
    "decided",  # by its first element
    "in jit",  # JAX's
    "and backward",  # in PyTorch
    "in 300 tensors",  # Accumulator.extend
]

Grouped: TypeAlias = Literal[
    "",  # by labels
    "Groups",  # the same labels, sorted beforehand
    "offsets",  # rows that lie in the order of their groups
    "bags",  # each group has `members` indices, at random
    "sparse",  # each has that many neighbours on a grid, and weights
]

FIVE_FRACTIONS = [0.05, 0.25, 0.5, 0.75, 0.95]

GROUP_COUNTS = [4**power for power in range(13)]

# Powers of two, their neighbours and primes.
WIDTHS = [
    *(1, 2, 3, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 97, 127, 128, 129, 255, 256),
    *(257, 509, 1023, 1024, 1025, 4099, 16384, 65535, 65537, 262147, M, M + 1, 4 * M + 1),
    *(16 * M, 16 * M + 43, 64 * M),
]


class Bar(NamedTuple):
    """gpureduce must be ``ratio`` times as fast as one peer, or as one of these.

    "ceiling" is the GPU's read rate, and "best" the fastest peer. The others are gpureduce itself:
    "plain" without the row's twist, "sum" for the same groups, "uploaded" with device="cuda", and
    "alone" on one thread. "growth" is NumPy's time, scaled by our ratio to it on a tenth as much.
    """

    against: str
    ratio: float


@dataclass(frozen=True)
class Row:
    section: str
    function: str
    dtype: str
    shape: tuple[int, ...]
    bars: tuple[Bar, ...]
    axis: int | tuple[int, ...] | None = None
    library: Literal["cupy", "torch", "numba", "numpy"] = "cupy"  # that holds gpureduce's input
    device: str | None = None
    threads: int | None = None
    strategy: str = "auto"
    twist: Twist = ""
    groups: int = 0  # or bins
    grouped: Grouped = ""
    members: int = 0
    formula: str = ""  # of a map, whose terms the function reduces

    @property
    def axes(self) -> tuple[int, ...]:
        if self.function == "sum_columns" or self.groups:
            return (0,)
        if self.axis is None:
            return tuple(range(len(self.shape) - (self.function == "mean_vector")))
        return self.axis if isinstance(self.axis, tuple) else (self.axis,)

    @property
    def name(self) -> str:
        def short(n: int) -> str:
            return f"{n // M}M" if n % M == 0 else str(n)

        details = [
            self.formula,
            "x".join(map(short, self.shape)),
            "" if self.axis is None else f"axis={self.axis}".replace(" ", ""),
            f"into {short(self.groups)}" if self.groups else "",
            f"by {self.grouped}" if self.grouped else "",
            f"of {self.members}" if self.members else "",
            self.twist,
            "" if self.strategy == "auto" else self.strategy,
            self.library if self.section in ("small", "tally") else "",
        ]
        return " ".join(filter(None, [self.section, self.function, self.dtype, *details]))


def _family(section: str, share: int, bars: tuple[Bar, ...], **options: Any) -> list[Row]:
    """The rows beyond sums and counts, with one `share`th of their bytes."""
    jobs = [
        ("max", "float32", (256 * M,), None),
        ("argmax", "float32", (256 * M,), None),
        ("argmax", "float32", (4 * M, 64), 0),
        ("argmax", "float32", (4 * M, 64), 1),
        ("var", "float32", (256 * M,), None),
        ("var", "float64", (M, 100), 0),
        ("nansum", "float32", (256 * M,), None),
        ("dot", "float32", (128 * M,), None),
        ("dot", "float64", (64 * M,), None),
    ]
    return [
        Row(section, function, dtype, (shape[0] // share, *shape[1:]), bars, axis, **options)
        for function, dtype, shape, axis in jobs
    ]


def _large() -> list[Row]:
    bars = (Bar("ceiling", 0.9), Bar("best", 0.98))
    columns = [(128 * M, 2), (4 * M, 64), (16384, 16384), (64, 4 * M)]
    rows = [(64 * M, 4), (M, 192), (16384, 16384), (4, 64 * M), (256, 4096, 256)]
    lengths = {"float32": 256 * M, "float64": 128 * M, "float16": 512 * M, "int32": 256 * M}
    return [
        Row("large", "count_leq", "float32", (128 * M,), bars),
        Row("large", "count_leq", "int64", (64 * M,), bars),
        *(Row("large", "sum", dtype, (length,), bars) for dtype, length in lengths.items()),
        *(Row("large", "sum_columns", "float32", shape, bars) for shape in columns),
        Row("large", "sum_columns", "float64", (M, 100), bars),
        *(Row("large", "sum", "float32", shape, bars, axis=1) for shape in rows),
        Row("large", "sum", "float32", (256, 64, 128, 128), bars, axis=(0, 2, 3)),
        Row("large", "sum", "float32", (16384, 16384), bars, twist="view"),
        Row("large", "mean_vector", "float64", (350, 350, 350, 3), bars),
        *_family("large", 1, bars),
    ]


def _widths() -> list[Row]:
    twists: list[Twist] = ["", "shifted"]
    bars = (Bar("ceiling", 0.8),)
    return [
        Row("width", "sum", dtype, (GIB // size // width, width), bars, axis, twist=twist)
        for (dtype, size), twist, axis, width in product(
            [("float32", 4), ("float64", 8)], twists, [0, 1], WIDTHS
        )
    ]


def _twists() -> list[Row]:
    row = partial(Row, "twist")
    lenient, generic = (Bar("ceiling", 0.7),), (Bar("ceiling", 0.2),)
    level, two_passes = (Bar("plain", 1 / 1.2),), (Bar("plain", 1 / 3),)
    found = []
    for axis in (0, 1):
        found += [
            row("sum", "float32", (M, 256), lenient, axis, twist="masked"),
            row("sum", "int8", (M, 1024), lenient, axis),
            row("sum", "int16", (M, 512), lenient, axis),
            row("sum", "float16", (M, 512), lenient, axis),
            row("count_leq", "float32", (M // 4, 341), generic, axis, twist="mixed"),
        ]
    bytewise = (Bar("ceiling", 0.8),)
    found += [row("count_leq", "int8", (512 * M,), bytewise), row("any", "bool", (GIB,), bytewise)]
    found.append(row("dot", "float32", (85 * M,), generic, twist="mixed"))
    for dtype, length in (("float32", 256 * M), ("float64", 128 * M)):
        found += [
            row("sum", dtype, (length,), level, twist="nan"),
            row("sum", dtype, (length,), level, twist="infinity"),
            row("sum", dtype, (length,), level, twist="centred"),
            row("sum", dtype, (length,), two_passes, twist="cancelling"),
            row("sum", dtype, (length // 4096, 4096), two_passes, 1, twist="cancelling"),
            row("sum", dtype, (4096, length // 4096), two_passes, 0, twist="cancelling"),
            row("sum", dtype, (length // 64, 64), (), 1, twist="cancelling"),
        ]
    return found


def _groups() -> list[Row]:
    def row(function: str, dtype: str, shape: tuple[int, ...], groups: int, ratio: float) -> Row:
        return Row("groups", function, dtype, shape, (Bar("best", ratio),), groups=groups)

    shuffled = [
        row("group_sum", "float32", (32 * M,), 4, 100),
        row("group_sum", "float32", (32 * M,), 1000, 12),
        row("group_sum", "float64", (32 * M,), 1000, 5),
        row("group_sum", "float32", (32 * M,), M, 0.8),
        row("bincount", "int32", (128 * M,), 256, 5),
    ]
    twists: list[Twist] = ["sorted", "skewed"]
    level = (Bar("plain", 1 / 1.5),)
    return [
        *shuffled,
        row("histogram", "float32", (256 * M,), 256, 2.5),
        row("group_mean", "float32", (4 * M, 64), 256, 1),
        *(replace(plain, twist=twist, bars=level) for plain in shuffled for twist in twists),
    ]


def _scatters() -> list[Row]:
    def row(name: str, dtype: str, shape: tuple[int, ...], groups: int, *bar: Any) -> Row:
        return Row("scatter", f"group_{name}", dtype, shape, (Bar(*bar),), groups=groups)

    graph = row("sum", "float32", (2 * M, 128), 170_000, "best", 2.5)
    plain = [
        graph,
        replace(graph, grouped="Groups", bars=(Bar("ceiling", 0.8),)),
        replace(graph, grouped="offsets", bars=(Bar("ceiling", 0.8),)),
        replace(graph, function="group_max"),
        row("sum", "float32", (16384, 768), 50_257, "best", 0.85),
        row("sum", "bfloat16", (32768, 4096), 16384, "best", 3),
        replace(
            row("sum", "float32", (200_000, 128), 32768, "best", 1), grouped="bags", members=32
        ),
        replace(row("sum", "float64", (2 * M,), 2 * M, "best", 0.7), grouped="sparse", members=7),
        row("sum", "float64", (4 * M,), 4 * M, "best", 0.3),
        row("sum", "float64", (32 * M,), M, "best", 0.3),
        row("std", "float64", (32 * M,), 1000, "sum", 0.25),
        row("mean", "float32", (1460, 180, 360), 12, "ceiling", 0.7),
        row("std", "float32", (1460, 180, 360), 12, "ceiling", 0.5),
        row("mean", "float32", (4 * M, 64), 256, "best", 2.5),
        Row("scatter", "histogram", "float32", (4 * M,), (Bar("best", 0.3),), groups=4 * M),
    ]
    skewed = [replace(one, twist="skewed", bars=(Bar("plain", 0.66),)) for one in plain]
    sweep = [
        Row("sizes", "group_sum", "float32", shape, (), groups=groups)
        for shape, groups in product([(32 * M,), (4 * M, 64)], GROUP_COUNTS)
    ]
    return plain + skewed + sweep


def _scatters_on_one_thread() -> list[Row]:
    row = partial(Row, "scatter-cpu1", "group_sum", library="numpy", device="cpu", threads=1)
    narrow, wide, grown = (Bar("numpy", 0.25),), (Bar("best", 0.5),), (Bar("growth", 1 / 1.2),)
    return [
        *(row("float64", (M,), narrow, groups=groups) for groups in (100_000, M)),
        row("float32", (100_000, 64), wide, groups=10_000),
        row("float32", (24, 40_000), wide, groups=12),
        *(row("float64", (10 * M,), grown, groups=groups) for groups in (10**6, 10 * M)),
    ]


def _tallies() -> list[Row]:
    bars = {
        "float32": {1: 100, 64: 10, 1000: 3, 65536: 0.5, M: 0.5, 4 * M: 0.5},
        "float64": {1: 50, 64: 5, 1000: 1.5, 65536: 0.25, M: 0.25},
    }
    row = partial(Row, "tally", "add")
    return [
        row(dtype, (32 * M,), (Bar("atomic", ratio),), library=library, groups=cells)
        for library in ("numba", "cupy")
        for dtype, by_cells in bars.items()
        for cells, ratio in by_cells.items()
    ]


def _streamed(section: str, share: int, **options: Any) -> list[Row]:
    return [
        Row(section, function, dtype, (GIB // share // size // width, width), bars, 0, **options)
        for function, bars in [("sum", (Bar("plain", 0.7),)), ("var", (Bar("plain", 0.25),))]
        for dtype, size in [("float32", 4), ("float64", 8)]
        for width in (1, 1024)
    ]


def _small() -> list[Row]:
    level = (Bar("best", 1),)
    found = [Row("small", "count_leq", "int64", (5,), (Bar("numba", 1),), library="numba")]
    for library in ("cupy", "torch"):
        found += [
            Row("small", "count_leq", "int64", (5,), (Bar("best", 1.7),), library=library),
            Row("small", "sum_columns", "float32", (1024, 2), level, library=library),
            Row("small", "sum", "float32", (192,), level, library=library),
            Row("small", "sum", "float32", (M,), level, library=library),
            Row("small", "mean_vector", "float64", (100, 100, 100, 3), level, library=library),
        ]
    return [*found, Row("first", "sum", "float32", (192,), (Bar("best", 2),))]


def _all_threads() -> list[Row]:
    row = partial(Row, "cpu", library="numpy", device="cpu")
    upload, threaded = (Bar("cupy", 4),), Bar("alone", 1 / 1.2)
    choices = (Bar("uploaded", 1 / 1.2), threaded)
    return [
        Row("staged", "count_leq", "float32", (128 * M,), upload, library="numpy", device="cuda"),
        row("count_leq", "float32", (128 * M,), (Bar("best", 2), *choices)),
        row("sum_columns", "float32", (64 * M, 2), (Bar("best", 10), *choices)),
        row("sum_columns", "float32", (2 * M, 64), (Bar("best", 3), *choices)),
        row("sum", "float32", (128 * M,), (Bar("best", 0.85), *choices)),
        *(
            row("sum", "float32", (length,), (Bar("best", 0.5), *choices))
            for length in (M // 2, M, 4 * M)
        ),
    ]


def _two_threads() -> list[Row]:
    options: dict[str, Any] = {"library": "numpy", "device": "cpu", "threads": 2}
    row: Callable[..., Row] = partial(Row, "cpu2", **options)
    types = ["float32", "float64"]
    return [
        *(
            row("group_sum", dtype, (16 * M,), (Bar("numpy", 1),), groups=groups)
            for dtype, groups in product(types, [4, 1000, 10_000])
        ),
        *(row("histogram", dtype, (16 * M,), (Bar("numpy", 5),), groups=256) for dtype in types),
        row("sum", "float64", (M, 100), (Bar("dask", 1 / 1.2),), 0, twist="chunked"),
        *(
            row(name, "float64", (40, 400, 400), (Bar("dask", 0.4),), 0, twist="steps")
            for name in ("mean", "std")
        ),
        *_streamed("cpu2", 4, twist="streamed", **options),
    ]


def _one_thread() -> list[Row]:
    options: dict[str, Any] = {"library": "numpy", "device": "cpu", "threads": 1}
    row: Callable[..., Row] = partial(Row, "cpu1", **options)
    close, blas = (Bar("numpy", 0.8),), (Bar("numpy", 0.6),)
    family = _family("cpu1", 4, close, **options)
    return [
        row("sum", "float32", (64 * M,), close),
        row("sum", "float64", (32 * M,), close),
        row("sum_columns", "float32", (8192, 8192), close),
        row("sum_columns", "float64", (8192, 4096), close),
        row("count_leq", "float32", (32 * M,), close),
        row("count_leq", "int64", (16 * M,), close),
        row("sum_columns", "float32", (32 * M, 2), (Bar("numpy", 20),)),
        row("sum", "float32", (16 * M, 4), (Bar("numpy", 6),), axis=1),
        row("sum", "float64", (100,), (Bar("numpy", 1),)),
        *(replace(job, bars=blas) if job.function == "dot" else job for job in family),
        row("norm", "float32", (64 * M,), close),
        row("any", "bool", (64 * M,), (Bar("numpy", 0.33),), twist="decided"),
        row("sum", "float64", (1, 512, 512), (Bar("numpy", 0.15),), 0, twist="frame"),
    ]


def _maps() -> list[Row]:
    def row(function: str, formula: str, dtype: str, axis: int | None, ceiling: float) -> Row:
        count = GIB // FORMULAS[formula].arrays // np.dtype(dtype).itemsize // M * M
        shape = (count,) if axis is None else (count // 4096, 4096)
        bars = (Bar("ceiling", ceiling), Bar("torch.compile", 1), Bar("jax", 1))
        return Row("map", function, dtype, shape, bars, axis, formula=formula)

    # Each reduction is measured whole and along both axes, in one type or the other.
    jobs: list[tuple[str, str, list[int | None], list[int | None]]] = [
        ("sum", "weighted", [None, 0, 1], [None]),
        ("mean", "chi-square", [None], [None, 0, 1]),
        ("max", "difference", [None, 0], [1]),
        ("count_nonzero", "circle", [None, 1], [0]),
        ("sum", "polynomial", [None], [None]),
    ]
    pairs, first = (Bar("torch", 8),), (Bar("jax", 10),)
    level = (Bar("torch", 1),)
    return [
        *(
            row(function, formula, dtype, axis, 0.85)
            for function, formula, single, double in jobs
            for dtype, axes in [("float32", single), ("float64", double)]
            for axis in axes
        ),
        *(row("sum", formula, "float32", None, 0.7) for formula in ("exp", "log", "tanh")),
        Row("map-pairs", "sum", "float32", (32768, 32768), pairs, 1, formula="potential"),
        Row("map-first", "sum", "float32", (1000,), first, formula="five"),
        Row("map-small", "sum", "float32", (1000,), level, library="torch", formula="five"),
    ]


def _maps_on_one_thread() -> list[Row]:
    row = partial(Row, "map-cpu1", library="numpy", device="cpu", threads=1)
    bars = (Bar("numba", 0.8), Bar("numpy", 2.5), Bar("numexpr", 1))
    jobs = [("sum", "chi-square"), ("max", "difference"), ("count_nonzero", "circle")]
    return [
        row(function, dtype, (length,), bars, formula=formula)
        for function, formula in jobs
        for dtype, length in [("float32", 32 * M), ("float64", 16 * M)]
    ]


def _lines() -> list[Row]:
    def row(function: str, shape: tuple[int, ...], axis: int | None, bar: float) -> Row:
        return Row("lines", function, "float32", shape, (Bar("best", bar),), axis)

    def as_float64(job: Row) -> Row:
        return replace(job, dtype="float64", shape=(64 * M,))

    sums, middle = row("cumsum", (128 * M,), None, 0.75), row("median", (128 * M,), None, 8)
    medians = [
        middle,
        row("median", (8192, 16384), 1, 3),
        row("median", (M, 101), 1, 3),
        row("median", (3650, 32768), 0, 5),
        row("median", (25, 4 * M), 0, 5),
    ]
    twists: list[Twist] = ["constant", "sorted", "two-valued", "nan"]
    on_cpu = partial(replace, section="lines-cpu1", library="numpy", device="cpu", threads=1)
    return [
        sums,
        as_float64(sums),
        row("cumsum", (1024, 131072), 1, 1),
        row("cumsum", (2 * M, 64), 1, 2.5),
        row("cumsum", (131072, 1024), 0, 2),
        row("cumsum", (2 * M, 16), 0, 2),
        *medians,
        as_float64(middle),
        row("quantile", (128 * M,), None, 4),
        row("logsumexp", (2048, 131072), 1, 1.2),
        row("logsumexp", (4 * M, 64), 1, 1.2),
        *(
            replace(job, section="lines-twist", twist=twist, bars=(Bar("plain", 0.5),))
            for job, twist in product(medians, twists)
        ),
        on_cpu(row("median", (16 * M,), None, 2)),
        on_cpu(row("nanmedian", (65536, 100), 1, 2)),
        on_cpu(row("nanmedian", (100, 65536), 0, 2)),
        on_cpu(row("cumsum", (16 * M,), None, 0.6)),
        on_cpu(replace(row("cumsum", (16 * M,), None, 0.6), dtype="float64")),
        on_cpu(row("cumsum", (16384, 1024), 0, 0.6)),
    ]


def _frameworks() -> list[Row]:
    row = partial(Row, "frameworks", dtype="float32", library="torch")
    scatter = row("group_sum", shape=(2 * M, 128), bars=(Bar("deterministic", 1.5),))
    return [
        row("sum", shape=(64 * M,), bars=(Bar("jax", 0.9),), library="cupy", twist="in jit"),
        replace(scatter, groups=170_000, twist="and backward"),
        row("norm", shape=(211 * M,), bars=(Bar("torch", 0.7),), twist="in 300 tensors"),
    ]


def board() -> list[Row]:
    strategies = [
        Row("strategy", "count_leq", "float32", (128 * M,), (), strategy=strategy)
        for strategy in ("atomic", "thread", "shared", "tree", "auto")
    ]
    on_gpu = _large() + _widths() + _twists() + _groups() + _streamed("stream", 1, twist="streamed")
    on_cpu = _all_threads() + _two_threads() + _one_thread() + _maps_on_one_thread()
    on_gpu += strategies + _small() + _maps() + _scatters() + _tallies()
    return on_gpu + on_cpu + _scatters_on_one_thread() + _lines() + _frameworks()
