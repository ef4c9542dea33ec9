"""Every job, by family. A family's first list is what the performance pages show."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from benchmarks.arrays import GIB, M, Shape, item_size
from benchmarks.job import Job
from benchmarks.jobs import maps
from benchmarks.jobs.first_call import FirstCall
from benchmarks.jobs.frameworks import Backward, Gradient, GradientNorm, InJit
from benchmarks.jobs.groups import Bins, ByLabels, ByMembers
from benchmarks.jobs.maps import FORMULAS, Map
from benchmarks.jobs.pairs import Grid, Pairs
from benchmarks.jobs.reductions import Accumulate, Lines, OnDask, Quantiles, Reduce
from benchmarks.jobs.tally import AtomicAdd
from benchmarks.jobs.windows import Windows
from benchmarks.peers import MODULES

F32, F64 = "float32", "float64"
SUM = Reduce("sum", F32, (256 * M,), with_read_rate=True)
COUNT = Reduce("count_leq", F32, (128 * M,))
_scatter = partial(ByLabels, "group_sum")


class Family(NamedTuple):
    published: Sequence[Job]
    more: Sequence[Job] = ()

    @property
    def jobs(self) -> list[Job]:
        """All of them. Of two with one name, the published one counts."""
        names = {job.name for job in self.published}
        return [*self.published, *(job for job in self.more if job.name not in names)]


def _length(dtype: str, nbytes: int = GIB) -> int:
    return nbytes // item_size(dtype)


def _statistics(share: int, **options: Any) -> list[Job]:
    """The jobs beyond sums and counts, with one `share`th of 1 GiB."""
    jobs = [
        *((name, F32, (256 * M,), None) for name in ("max", "argmax", "var", "nansum")),
        *(("argmax", F32, (4 * M, 64), axis) for axis in (0, 1)),
        ("var", F64, (M, 100), 0),
        *(("dot", dtype, (_length(dtype) // 2,), None) for dtype in (F32, F64)),
    ]
    return [
        Reduce(name, dtype, (n // share, *rest), axis, "0.1% NaN" * ("nan" in name), **options)
        for name, dtype, (n, *rest), axis in jobs
    ]


def _large() -> Family:
    published = [
        COUNT,
        SUM,
        Reduce("sum", F64, (128 * M,)),
        Reduce("sum_columns", F32, (4 * M, 64)),
        Reduce("sum", F32, (256, 64, 128, 128), (0, 2, 3)),
        Reduce("mean_vector", F64, (350, 350, 350, 3)),
        Reduce("argmax", F32, (4 * M, 64), 1),
        Reduce("var", F32, (256 * M,)),
        Reduce("var", F64, (M, 100), 0),
        Reduce("dot", F32, (128 * M,)),
    ]
    rows = [(64 * M, 4), (M, 192), (16384, 16384), (4, 64 * M), (256, 4096, 256)]
    more = [
        Reduce("count_leq", "int64", (64 * M,)),
        *(Reduce("sum", dtype, (_length(dtype),)) for dtype in ("float16", "int32")),
        *(Reduce("sum_columns", F32, s) for s in [(128 * M, 2), (16384, 16384), (64, 4 * M)]),
        Reduce("sum_columns", F64, (M, 100)),
        *(Reduce("sum", F32, shape, 1) for shape in rows),
        Reduce("sum", F32, (16384, 16384), sliced=True),
        Reduce("norm", "bfloat16", (16384, 4096), 1),
        *(Reduce("sum", t, (M, _length(t, 1024)), a) for t in ("int8", "int16") for a in (0, 1)),
        *(Reduce("sum", "float16", (M, 512), axis) for axis in (0, 1)),
        Reduce("count_leq", "int8", (512 * M,)),
        Reduce("any", "bool", (GIB,)),
    ]
    return Family(published, more + _statistics(1))


def _widths() -> Family:
    def job(dtype: str, axis: int, width: int) -> Reduce:
        return Reduce("sum", dtype, (_length(dtype) // width, width), axis)

    plotted = [2, 7, 17, 33, 128, 1025, 16384, 262147, 4 * M + 1, 64 * M]
    # Powers of two, their neighbours and primes.
    widths = [*plotted, 1, 3, 4, 5, 8, 9, 13, 15, 16, 31, 32, 63, 64, 65, 97, 127, 129, 255, 256]
    widths += [257, 509, 1023, 1024, 4099, 65535, 65537, M, M + 1, 16 * M, 16 * M + 43]
    aligned = [job(*one) for one in product([F32, F64], [0, 1], sorted(widths))]
    more = [one if one.dtype == F32 else replace(one, without=tuple(MODULES)) for one in aligned]
    more += [one.against_itself(data="misaligned") for one in aligned]
    return Family([job(F32, axis, width) for axis in (0, 1) for width in plotted], more)


def _awkward() -> Family:
    whole, rows = Reduce("sum", F32, (256 * M,)), Reduce("sum", F32, (4 * M, 64), 1)
    published = [
        whole.against_itself(data="0.1% NaN"),
        whole.against_itself(data="centred"),
        Reduce("sum", F32, (M, 256), 0).against_itself(masked=True),
        whole.against_itself(data="cancelling"),
        rows.against_itself(data="cancelling"),
    ]
    more = [
        Reduce("sum", F32, (M, 256), 1).against_itself(masked=True),
        *(Reduce("count_leq", F32, (M // 4, 341), a).against_itself(mixed=True) for a in (0, 1)),
        Reduce("dot", F32, (85 * M,)).against_itself(mixed=True),
    ]
    for dtype in (F32, F64):
        n, kinds = _length(dtype), ["0.1% NaN", "0.1% infinity", "centred", "cancelling"]
        more += [Reduce("sum", dtype, (n,)).against_itself(data=data) for data in kinds]
        layouts = [((n // 4096, 4096), 1), ((4096, n // 4096), 0), ((n // 64, 64), 1)]
        more += [Reduce("sum", dtype, *one).against_itself(data="cancelling") for one in layouts]
    return Family(published, more)


def _accumulated(nbytes: int, threads: int | None = None) -> list[Job]:
    shapes = [(t, (_length(t, nbytes) // w, w)) for t, w in product([F32, F64], [1024, 1])]
    return [
        Accumulate(name, *one, 0, threads=threads, baseline=Reduce(name, *one, 0, threads=threads))
        for one, name in product(shapes, ["sum", "var"])
    ]


def _small() -> Family:
    jobs = [
        Reduce("count_leq", "int64", (5,)),
        Reduce("sum_columns", F32, (1024, 2)),
        Reduce("sum", F32, (192,)),
        Reduce("sum", F32, (M,)),
        Reduce("mean_vector", F64, (100, 100, 100, 3)),
    ]
    in_cupy = [replace(job, library="CuPy") for job in jobs]
    published = [*jobs[:4], in_cupy[2], replace(jobs[0], library="Numba")]
    formula = Map("sum", F32, (1000,), formula=maps.FIVE_STEPS)
    more = [Lines("logsumexp", F32, (8, 128), 1), Bins("histogram", F32, (1000,), 64)]
    return Family(published, [*jobs, *in_cupy, *more, FirstCall.of(jobs[2]), FirstCall.of(formula)])


def _formulas() -> Family:
    def job(function: str, formula: str, dtype: str = F32, axis: int | None = None) -> Map:
        count = _length(dtype) // FORMULAS[formula].arrays // M * M
        shape = (count,) if axis is None else (count // 4096, 4096)
        return Map(function, dtype, shape, axis, formula=formula)

    published = [
        job("mean", maps.CHI_SQUARE),
        job("sum", maps.WEIGHTED, F32, 1),
        job("sum", "x * tanh(x)"),
        job("sum", "x * sin(x)"),
        Map("sum", F32, (32768, 32768), 1, formula=maps.POTENTIAL),
        Map("sum", F32, (M, 64, 32), 2, formula=maps.CENTRES),
        maps.MapInGroups("group_sum", F32, (M, 128), formula=maps.DISTANCE, size=100_000),
        Map("sum", F32, (1000,), formula=maps.FIVE_STEPS, without=("torch.compile", "JAX")),
    ]
    pairs = [("sum", maps.WEIGHTED), ("mean", maps.CHI_SQUARE), ("max", maps.DISTANCE)]
    pairs += [("count_nonzero", maps.CIRCLE)]
    more = [job(*pair, *rest) for pair in pairs for rest in product([F32, F64], [None, 0, 1])]
    more += [job("sum", f, t) for f in (maps.POLYNOMIAL, "exp(-x**2 / 2)") for t in (F32, F64)]
    more += [job("sum", "x * log(x)"), job("sum", maps.DISTANCE, "int32")]
    more += [job("sum", maps.SOFTPLUS), job("mean", maps.POLYNOMIAL, "float16")]
    more += [replace(job("sum", maps.WEIGHTED, F32, axis), masked=True) for axis in (0, 1)]
    more += [
        Map("sum", F32, (120 * M // width, width), axis, formula=maps.CHI_SQUARE)
        for width, axis in product([3, 31, 1001], [0, 1])
    ]
    more += [
        maps.MapInGroups(function, F32, (128 * M,), formula=maps.DISTANCE, size=size)
        for function, size in [("histogram", 100), ("group_sum", 100), ("group_sum", 100_000)]
    ]
    return Family(published, more)


def _groups() -> Family:
    """Few groups and wide rows, and labels that crowd together."""
    graph = _scatter(F32, (2 * M, 128), 170_000)
    published: list[Job] = [
        _scatter(F32, (32 * M,), 4),
        _scatter(F64, (32 * M,), 1000),
        Bins("bincount", "int32", (128 * M,), 256),
        Bins("histogram", F32, (256 * M,), 256),
        ByLabels("group_mean", F32, (1460, 180, 360), 12),
        graph,
        replace(graph, presorted=True),
        ByMembers("group_sum", F32, (200_000, 128), 32768, "bags", M),
    ]
    single = [_scatter(F32, (32 * M,), size) for size in (1000, M)]
    more: list[Job] = [
        *single,
        Bins("histogram", F32, (256 * M,), 256, on_edges=True),
        ByLabels("group_mean", F32, (4 * M, 64), 256),
        ByLabels("group_std", F32, (1460, 180, 360), 12),
        replace(graph, function="group_max"),
        _scatter("bfloat16", (32768, 4096), 16384),
        ByMembers("group_sum", F32, (2 * M, 128), 170_000, "segments", 2 * M),
        ByMembers("group_sum", F64, (2 * M,), 2 * M, "stencil", 14 * M),
    ]
    many = [_scatter(F32, (16384, 768), 50_257), Bins("histogram", F32, (4 * M,), 4 * M)]
    many += [_scatter(F64, (4 * M,), 4 * M), _scatter(F64, (32 * M,), M)]
    many += [ByLabels("group_std", F64, (32 * M,), 1000)]
    more += [job.against_itself(spread="90% in one") for job in [*published, *more, *many]]
    more += [job.against_itself(spread="sorted") for job in [*published[:3], *single]]
    return Family(published, more)


def _scatters() -> Family:
    """Many groups, where the float atomic of the other libraries is at its best."""
    table = _scatter(F32, (16384, 768), 50_257)
    sparse = ByMembers("group_sum", F32, (170_000, 256), 170_000, "sparse matrix", 2_500_000)
    published = [
        _scatter(F32, (M,), 262_144),
        _scatter(F64, (4 * M,), 4 * M),
        _scatter(F32, (4 * M, 3), 700_000),
        table,
        replace(table, in_place=True),
        Bins("histogram", F32, (4 * M,), 4 * M),
        _scatter(F32, (20 * M,), 10_000, weighted=True),
        sparse,
    ]
    jobs: list[tuple[Shape, int]] = [((M,), 262_144), ((4 * M,), 4 * M)]
    jobs += [((32 * M,), size * M) for size in (1, 4, 16)]
    jobs += [((4 * M, 3), 50_000), ((4 * M, 3), 700_000)]
    sums = _scatter(F64, (32 * M,), 1000)
    median = ByLabels("group_median", F32, (16 * M,), 4000, "half in one")
    more = [
        *(_scatter(dtype, *job) for job, dtype in product(jobs, [F32, F64])),
        _scatter(F32, (M,), 262_144, drops=True),
        Bins("bincount", F32, (4 * M,), 4 * M),
        replace(sparse, backward=True),
        replace(sums, function="group_std", baseline=sums),
        replace(median, size=5000, baseline=median),
        *(_scatter(F64, (M,), size, threads=1, without=("PyTorch",)) for size in (100_000, M)),
    ]
    return Family(published, more)


def _group_counts() -> Family:
    def jobs(powers: range) -> list[Job]:
        scatter = partial(_scatter, F32, without=("deterministic PyTorch",))
        return [scatter(shape, 4**n) for shape in [(32 * M,), (4 * M, 64)] for n in powers]

    return Family(jobs(range(1, 12, 2)), jobs(range(13)))


def _tallies() -> Family:
    add = partial(AtomicAdd, "atomic_add", shape=(32 * M,))
    published = [add(F32, cells=cells) for cells in (1, 1000, M)]
    published += [add(F64, cells=cells) for cells in (1000, M)]
    more = [add(t, cells=n) for t in (F32, F64) for n in (1, 64, 1000, 65536, M, 4 * M)]
    return Family(published, more + [replace(job, language="Numba") for job in more])


def _lines() -> Family:
    layouts = [((8192, 16384), 1), ((M, 101), 1), ((3650, 32768), 0), ((25, 4 * M), 0)]
    medians = [Lines("median", F32, (128 * M,)), *(Lines("median", F32, *one) for one in layouts)]
    published = [
        Lines("cumsum", F32, (128 * M,)),
        Lines("cumsum", "bfloat16", (128 * M,)),
        Lines("cumsum", F32, (131072, 1024), 0),
        medians[0],
        medians[3],
        Quantiles("quantile", F32, (128 * M,), 0, count=99),
        Lines("logsumexp", F32, (2048, 131072), 1),
        Lines("logsumexp", F32, (4 * M, 64), 1),
    ]
    layouts = [((1024, 131072), 1), ((2 * M, 64), 1), ((2 * M, 16), 0)]
    kinds = ["constant", "sorted", "two values", "0.1% NaN"]
    more = [
        *(Lines(name, F64, (64 * M,)) for name in ("cumsum", "median")),
        *(Lines("cumsum", F32, *one) for one in layouts),
        Lines("cumsum", F32, (4 * M,)),
        Lines("cumsum", "float16", (3, 32 * M), 0),
        Lines("quantile", F32, (128 * M,)),
        Quantiles("quantile", F32, (M,), 0, count=1000),
        Quantiles("quantile", F32, (32768, 1000), 1, count=99),
        *medians,
        *(job.against_itself(data=data) for job, data in product(medians, kinds)),
    ]
    return Family(published, more)


def _pairs() -> Family:
    layouts = [(F32, 8), (F32, 32), (F64, 32), (F32, 64), (F32, 256)]
    tall, wide = Pairs("cov", F64, (M, 32)), Pairs("cov", F64, (2520, 1000))
    published: list[Job] = [
        *(Pairs("cov", dtype, (32 * M // width, width)) for dtype, width in layouts),
        wide,
        replace(tall, function="corrcoef"),
        Grid("histogram2d", F32, (16 * M,), 100),
    ]
    kinds = ["constant", "two values", "prices", "lognormal", "0.1% NaN", "principal components"]
    more: list[Job] = [
        *(Pairs("cov", dtype, (32 * M // width, width), True) for dtype, width in layouts),
        *(job.against_itself(data=data) for job, data in product([tall, wide], kinds)),
        *(
            Grid("histogram2d", F32, (16 * M,), 100, uneven=True),
            Grid("histogram2d", F32, (160 * M,), 100),
        ),
        *(replace(job, shape=(10 * job.shape[0], job.shape[1])) for job in (tall, wide)),
    ]
    return Family(published, more)


def _pairs_on_one_thread() -> Family:
    published: list[Job] = [
        Pairs("cov", F64, (400_000, 10)),
        Pairs("cov", F64, (20_000, 200)),
        Pairs("corrcoef", F64, (100_000, 20), data="0.1% NaN"),
        Grid("histogram2d", F64, (M,), 100),
    ]
    more: list[Job] = [
        Pairs("cov", F64, (400_000, 10), True),
        Pairs("cov", F64, (4_000_000, 10)),
        Pairs("cov", F64, (100, 1000)),
        Grid("histogram2d", F64, (M,), 100, uneven=True),
    ]
    return Family(*([replace(job, threads=1) for job in jobs] for jobs in (published, more)))


def _frameworks() -> Family:
    return Family(
        [
            InJit("sum", F32, (64 * M,)),
            Backward("group_sum", F32, (2 * M, 128), 170_000),
            Backward("sum", F32, (1000,)),
            GradientNorm("norm", F32, (211 * M,)),
        ],
        [
            Gradient("vecdot", F32, (8192, 512), 1),
            ByMembers("group_sum", F32, (100_000, 64), 8192, "bags", 20 * 8192, backward=True),
        ],
    )


def _all_threads() -> Family:
    job = partial(Reduce, threads=0)
    count, total = job("count_leq", F32, (128 * M,)), job("sum", F32, (128 * M,))
    published = [count, job("sum_columns", F32, (2 * M, 64)), total, job("sum", F32, (M,))]
    more = [job("sum_columns", F32, (64 * M, 2)), *(job("sum", F32, (n,)) for n in (M // 2, 4 * M))]
    uploads = [one.against_itself(uploads=True) for one in published[1:] + more]
    more = [replace(one, baseline=replace(one, threads=1)) for one in more]
    return Family([*published, replace(count, uploads=True)], more + uploads)


def _two_threads() -> list[Job]:
    sizes = product([F32, F64], [4, 1000, 10_000])
    return [
        *(_scatter(dtype, (16 * M,), size, threads=2) for dtype, size in sizes),
        *(Bins("histogram", dtype, (16 * M,), 256, threads=2) for dtype in (F32, F64)),
        OnDask("sum", F64, (M, 100), 0, chunk_rows=M // 16, threads=2),
        *(
            OnDask(name, F64, (40, 400, 400), 0, chunk_rows=5, threads=2)
            for name in ("mean", "std")
        ),
        *_accumulated(GIB // 4, threads=2),
    ]


def _windows() -> Family:
    long, tall = (64 * M,), (65536, 1024)
    published = [
        *(Windows("mean", F32, long, window) for window in (5, 1000, 100_000)),
        *(Windows(name, F32, long, 1000) for name in ("max", "std")),
        Windows("mean", F32, tall, 100),
        *(Windows(name, F64, long, 1000) for name in ("mean", "std")),
    ]
    shapes = [(long, 5), (long, 1000), (long, 100_000), (tall, 5), ((M, 64), 100_000)]
    plain = [
        Windows(name, dtype, *shape)
        for name, dtype, shape in product(["sum", "mean", "max", "var"], [F32, F64], shapes)
    ]
    kinds = ["constant stretches", "decaying", "spikes"]
    awkward = [
        job.against_itself(data=data) for job in plain if job.shape == long for data in kinds
    ]
    tenth = Windows("std", F32, (6 * M,), 100_000)
    return Family(published, [*plain, *awkward, tenth.against_itself(shape=(60 * M,))])


def _windows_on_one_thread() -> Family:
    job = partial(Windows, dtype=F64, shape=(4 * M,), threads=1)
    names = ["mean", "std", "max"]
    published = [job(name, window=window) for name in names for window in (20, 100_000)]
    more = [job(name, window=window) for name in names for window in (5, 1000)]
    more += [job(name, shape=(16384, 256), window=100) for name in names]
    return Family(published, [*more, published[3].against_itself(shape=(40 * M,))])


def _one_thread() -> Family:
    published: list[Job] = [
        Reduce("count_leq", F32, (32 * M,)),
        Reduce("sum", F32, (64 * M,)),
        Reduce("sum", F64, (100,)),
        Reduce("sum_columns", F32, (8192, 8192)),
        Reduce("sum_columns", F32, (32 * M, 2)),
        Reduce("var", F32, (64 * M,)),
        Reduce("dot", F64, (16 * M,)),
        Lines("median", F32, (16 * M,)),
        Lines("cumsum", F32, (16 * M,)),
        Bins("histogram", F32, (16 * M,), 256),
        _scatter(F64, (16 * M,), 1000),
        _scatter(F64, (M,), M),
        _scatter(F32, (100_000, 64), 10_000),
        Accumulate("sum", F64, (1, 512, 512), 0),
    ]
    more = [
        Reduce("sum", F64, (32 * M,)),
        Reduce("sum", F32, (16 * M, 4), 1),
        Reduce("sum_columns", F64, (8192, 4096)),
        Reduce("count_leq", "int64", (16 * M,)),
        Reduce("norm", F32, (64 * M,)),
        Reduce("any", "bool", (64 * M,), data="true from the start"),
        *_statistics(4),
        Lines("nanmedian", F32, (65536, 100), 1, "0.1% NaN"),
        Lines("nanmedian", F32, (100, 65536), 0, "0.1% NaN"),
        Lines("cumsum", F64, (16 * M,)),
        Lines("cumsum", F32, (16384, 1024), 0),
        _scatter(F32, (24, 40_000), 12),
        *(_scatter(F64, (10 * M,), size) for size in (10**6, 10 * M)),
    ]
    return Family(*([replace(job, threads=1) for job in jobs] for jobs in (published, more)))


def _formulas_on_one_thread() -> Family:
    pairs = [("sum", maps.CHI_SQUARE), ("max", maps.DISTANCE), ("count_nonzero", maps.CIRCLE)]
    return Family(
        *(
            [Map(name, t, (_length(t, GIB // 8),), formula=f, threads=1) for name, f in pairs]
            for t in (F32, F64)
        )
    )


_STRATEGIES = ("atomic", "thread", "shared", "tree")
# A run that is cut short has the first of these.
FAMILIES = {
    "large": _large(),
    "groups": _groups(),
    "scatter": _scatters(),
    "widths": _widths(),
    "small": _small(),
    "awkward": _awkward(),
    "accumulator": Family(_accumulated(GIB)[:2], _accumulated(GIB)),
    "strategies": Family([replace(COUNT, strategy=strategy) for strategy in _STRATEGIES]),
    "tally": _tallies(),
    "frameworks": _frameworks(),
    "lines": _lines(),
    "windows": _windows(),
    "one-thread-windows": _windows_on_one_thread(),
    "pairs": _pairs(),
    "one-thread-pairs": _pairs_on_one_thread(),
    "group-counts": _group_counts(),
    "formulas": _formulas(),
    "one-thread": _one_thread(),
    "one-thread-formulas": _formulas_on_one_thread(),
    "two-threads": Family([], _two_threads()),
    "all-threads": _all_threads(),
}
