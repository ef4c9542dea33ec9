"""What is measured, and the bars that each row must reach."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

M = 2**20
GIB = 2**30


class Bar(NamedTuple):
    """gpureduce must be ``ratio`` times as fast as "ceiling", "best" (of the peers) or one peer."""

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
    # "view" drops each row's ends, "shifted" starts one element in, "masked" passes where=,
    # "nan" spoils one element in 1,000, and "cancelling" is x with -x over a wide range.
    twist: Literal["", "view", "shifted", "masked", "nan", "cancelling"] = ""

    @property
    def axes(self) -> tuple[int, ...]:
        if self.function == "sum_columns":
            return (0,)
        if self.axis is None:
            return tuple(range(len(self.shape) - (self.function == "mean_vector")))
        return self.axis if isinstance(self.axis, tuple) else (self.axis,)

    @property
    def name(self) -> str:
        shape = "x".join(f"{n // M}M" if n % M == 0 else str(n) for n in self.shape)
        details = [
            "" if self.axis is None else f"axis={self.axis}".replace(" ", ""),
            self.twist,
            "" if self.strategy == "auto" else self.strategy,
            self.library if self.section == "small" else "",
        ]
        return " ".join(filter(None, [self.section, self.function, self.dtype, shape, *details]))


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
    wholes = {"float32": 256 * M, "float64": 128 * M, "float16": 512 * M, "int32": 256 * M}
    return [
        Row("large", "count_leq", "float32", (128 * M,), bars),
        Row("large", "count_leq", "int64", (64 * M,), bars),
        *(Row("large", "sum", dtype, (length,), bars) for dtype, length in wholes.items()),
        *(Row("large", "sum_columns", "float32", shape, bars) for shape in columns),
        Row("large", "sum_columns", "float64", (M, 100), bars),
        *(Row("large", "sum", "float32", shape, bars, axis=1) for shape in rows),
        Row("large", "sum", "float32", (256, 64, 128, 128), bars, axis=(0, 2, 3)),
        Row("large", "sum", "float32", (16384, 16384), bars, twist="view"),
        Row("large", "mean_vector", "float64", (350, 350, 350, 3), bars),
        *_family("large", 1, bars),
    ]


def _cliffs() -> list[Row]:
    usual, lenient = (Bar("ceiling", 0.8),), (Bar("ceiling", 0.7),)
    found = [
        Row("width", "sum", dtype, (GIB // size // width, width), usual, axis=axis)
        for dtype, size in (("float32", 4), ("float64", 8))
        for width in (3, 7, 13, 17, 33, 127, 1000, 4099, 65537, 2**22 + 1)
        for axis in (0, 1)
    ]
    for axis in (0, 1):
        found += [
            Row("twist", "sum", "float32", (M, 256), usual, axis=axis, twist="shifted"),
            Row("twist", "sum", "float32", (M, 256), lenient, axis=axis, twist="masked"),
            Row("twist", "sum", "int8", (M, 1024), lenient, axis=axis),
            Row("twist", "sum", "float16", (M, 512), lenient, axis=axis),
        ]
    for dtype, length in (("float32", 256 * M), ("float64", 128 * M)):
        found += [
            Row("twist", "sum", dtype, (length,), (Bar("ceiling", 0.9 / 1.2),), twist="nan"),
            Row("twist", "sum", dtype, (length,), (Bar("ceiling", 1 / 3),), twist="cancelling"),
        ]
    return found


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


def _host() -> list[Row]:
    staged = partial(Row, "staged", library="numpy", device="cuda")
    threaded = partial(Row, "cpu", library="numpy", device="cpu")
    single = partial(Row, "cpu1", library="numpy", device="cpu", threads=1)
    close = (Bar("numpy", 0.8),)
    family = _family("cpu1", 4, close, library="numpy", device="cpu", threads=1)
    family.append(single("norm", "float32", (64 * M,), close))
    blas = (Bar("numpy", 0.3),)
    return [
        staged("count_leq", "float32", (128 * M,), (Bar("cupy", 4),)),
        threaded("count_leq", "float32", (128 * M,), (Bar("best", 2),)),
        threaded("sum_columns", "float32", (64 * M, 2), (Bar("best", 10),)),
        threaded("sum_columns", "float32", (2 * M, 64), (Bar("best", 3),)),
        threaded("sum", "float32", (128 * M,), (Bar("best", 0.85),)),
        single("sum", "float32", (64 * M,), close),
        single("sum", "float64", (32 * M,), close),
        single("sum_columns", "float32", (8192, 8192), close),
        single("sum_columns", "float64", (8192, 4096), close),
        single("count_leq", "float32", (32 * M,), close),
        single("count_leq", "int64", (16 * M,), close),
        single("sum_columns", "float32", (32 * M, 2), (Bar("numpy", 20),)),
        single("sum", "float32", (16 * M, 4), (Bar("numpy", 6),), axis=1),
        single("sum", "float64", (100,), (Bar("numpy", 1),)),
        *(replace(row, bars=blas) if row.function in ("dot", "norm") else row for row in family),
    ]


def board() -> list[Row]:
    strategies = [
        Row("strategy", "count_leq", "float32", (128 * M,), (), strategy=strategy)
        for strategy in ("atomic", "thread", "shared", "tree")
    ]
    return _large() + _cliffs() + strategies + _small() + _host()
