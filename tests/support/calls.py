"""Calls of every function, to be made plainly and under each transform of PyTorch and JAX.

Each takes a matrix x of shape (7, 3), a vector w of 7 positive weights, and the `Constants`.
"""

from typing import Any, NamedTuple

import numpy as np

import gpureduce as gr

_rng = np.random.default_rng(19)
X, W = _rng.normal(size=(7, 3)), _rng.uniform(0.5, 2, 7)
DROP = {"size": 4, "mode": "drop"}


class Constants(NamedTuple):
    labels: Any
    grid: Any  # labels for both axes
    mask: Any
    holes: Any  # zeros and NaNs, to be added to x
    sorted: Any
    sparse: Any
    ranges: Any


def constants(put, dtype="float64"):
    def integers(*values):
        return put(np.array(values, np.int32))

    labels = integers(2, 0, 9, 2, 0, 2, -1)
    mask = np.arange(21).reshape(7, 3) % 8 != 3
    return Constants(
        labels,
        put(np.arange(21, dtype=np.int32).reshape(7, 3) % 4),
        put(mask),
        put(np.where(mask, 0, np.nan).astype(dtype)),
        gr.Groups(labels, **DROP),
        gr.Groups.from_offsets(integers(0, 3, 3, 6), integers(5, 1, 5, 0, 30, 2, 4), mode="drop"),
        gr.Groups.from_offsets(integers(1, 3, 3, 6)),
    )


def _named(name, *arguments, **options):
    function = getattr(gr, name)
    return lambda x, w, c: function(x, *arguments, **options)


def _skipping(name, *arguments):
    function = getattr(gr, name)
    return lambda x, w, c: function(x + c.holes, *arguments, axis=0)


def _grouped(name, labels="labels", **options):
    function = getattr(gr, f"group_{name}")
    options = options | (DROP if labels in ("labels", "grid") else {})
    return lambda x, w, c: function(x, getattr(c, labels), fill=0, **options)


def _complex(function):
    def call(x, w, c):
        result = function(x + 1j * (x * x), w[:, None] * (1 - 2j), c) + 0j
        return result.real, result.imag

    return call


_PLAIN = ["sum", "mean", "var", "std", "min", "max", "median", "cumsum"]
_BY_LABEL = ["sum", "mean", "var", "std", "min", "max", "first", "last", "median", "logsumexp"]
_METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]

DIFFERENTIABLE = {
    **{name: _named(name, axis=0) for name in [*_PLAIN, "norm", "minmax", "mean_var", "logsumexp"]},
    **{f"{name} of all": _named(name) for name in ["sum", "std", "max", "cumsum", "mean_vector"]},
    **{f"nan{name}": _skipping(f"nan{name}") for name in _PLAIN},
    **{f"quantile {m}": _named("quantile", [0.3, 0.5, 0.85], 0, method=m) for m in _METHODS},
    **{f"group_{name}": _grouped(name) for name in _BY_LABEL},
    **{
        f"sorted group_{name}": _grouped(name, "sorted")
        for name in ["sum", "std", "last", "logsumexp"]
    },
    **{
        f"sparse group_{name}": _grouped(name, "sparse")
        for name in ["mean", "max", "first", "logsumexp"]
    },
    **{f"norm {order}": _named("norm", ord=order, axis=1) for order in (1, np.inf)},
    "ranges group_var": _grouped("var", "ranges", ddof=1),
    "ranges group_logsumexp": _grouped("logsumexp", "ranges"),
    "grid group_logsumexp": _grouped("logsumexp", "grid"),
    "grid group_mean": _grouped("mean", "grid"),
    "sum_columns": _named("sum_columns"),
    "sum of no axis": _named("sum", ()),
    "sum from 2": _named("sum", 1, keepdims=True, initial=2),
    "max from 0": _named("max", 1, initial=0),
    "percentile": _named("percentile", 37, 1, keepdims=True),
    "nanquantile": _skipping("nanquantile", 0.3),
    "nanpercentile": _skipping("nanpercentile", [20, 90]),
    "masked var": lambda x, w, c: gr.var(x, 0, ddof=1, where=c.mask),
    "masked cumsum": lambda x, w, c: gr.cumsum(x, 1, where=c.mask),
    "rolling_sum": _named("rolling_sum", 4, 0, center=True, min_count=0),
    "rolling_mean": lambda x, w, c: gr.rolling_mean(x, 3, 0, min_count=1)[1:],
    "rolling_sum of NaNs": lambda x, w, c: gr.rolling_sum(
        x + c.holes, 2, min_count=0, skipna=True, where=c.mask
    ),
    "masked logsumexp": lambda x, w, c: gr.logsumexp(x, 1, where=c.mask),
    "dot": lambda x, w, c: gr.dot(x[:, 1], w),
    "vecdot": lambda x, w, c: gr.vecdot(w, x, axis=0),
    "vecdot of all": lambda x, w, c: gr.vecdot(x, w[:, None], axis=None),
    "average": lambda x, w, c: gr.average(x, 0, w),
    "average of NaNs": lambda x, w, c: gr.average(x + c.holes, 0, w, skipna=True, returned=True),
    "weighted group_sum": lambda x, w, c: gr.group_sum(x, c.labels, weights=w, **DROP),
    "weighted group_mean": lambda x, w, c: gr.group_mean(x.T, c.sorted, axis=1, weights=w, fill=0),
    "weighted grid": lambda x, w, c: gr.group_sum(x, c.grid, weights=w[:, None], **DROP),
    "heads": lambda x, w, c: gr.group_sum(
        x[:, :, None] * x[:, None, :2], c.labels, weights=(x * w[:, None])[:, :, None], **DROP
    ),
    "weighted columns": lambda x, w, c: gr.group_mean(x, c.sorted, weights=w[None, :3], fill=0),
    "weighted ranges": lambda x, w, c: gr.group_mean(x, c.ranges, weights=x * x, fill=0),
    "sparse bag": lambda x, w, c: gr.group_sum(x.T, c.sparse, axis=1),
    "sparse vector": lambda x, w, c: gr.group_sum(x[:, 0], c.sparse, weights=w),
    "sparse masked": lambda x, w, c: gr.group_sum(x.T, c.sparse, axis=1, weights=w, where=c.mask.T),
    "sparse skipping": lambda x, w, c: gr.group_mean(x + c.holes, c.sparse, skipna=True, fill=0),
    "sparse weighted": lambda x, w, c: gr.group_mean(x, c.sparse, weights=w, fill=0),
    "weighted sorted": lambda x, w, c: gr.group_sum(x, c.sorted, weights=w),
    "weighted rows of ranges": lambda x, w, c: gr.group_sum(x, c.ranges, weights=w),
    "from 2": lambda x, w, c: gr.group_sum(x, c.labels, weights=w, initial=2, **DROP),
    "from an array": lambda x, w, c: gr.group_sum(x * x, c.sorted, initial=x[:4] * w[0]),
    "from a row": lambda x, w, c: gr.group_sum(x, c.sparse, weights=w, initial=w[:3]),
    "from a scalar": lambda x, w, c: gr.group_sum(x, c.grid, initial=w[1], **DROP),
    "from alone": lambda x, w, c: gr.group_sum(c.grid, c.sorted, initial=w[:4, None]),
    "complex from an array": _complex(lambda z, v, c: gr.group_sum(z, c.sorted, initial=v[:4])),
    "complex from reals": _complex(lambda z, v, c: gr.group_sum(z, c.sorted, initial=z.real[0])),
    "complex from alone": _complex(lambda z, v, c: gr.group_sum(z.imag, c.sorted, initial=v[:4])),
    "sparse product": lambda x, w, c: gr.group_sum(x, c.sparse, weights=w),
    "skipping group_mean": lambda x, w, c: gr.group_mean(
        x + c.holes, c.sorted, skipna=True, fill=0
    ),
    "group_quantile": lambda x, w, c: gr.group_quantile(x, c.labels, [0.2, 0.7], fill=0, **DROP),
    "bincount": lambda x, w, c: gr.bincount(c.grid[:, 0], w, 4),
    "histogram": lambda x, w, c: gr.histogram(c.labels, 2, (0, 2), weights=w)[0],
    "density": lambda x, w, c: gr.histogram(x[:, 0], [-9, 0, 1, 9], None, True, w)[0],
    "complex sum": _complex(lambda z, v, c: gr.sum(z, 0)),
    "complex nanmean": _complex(lambda z, v, c: gr.nanmean(z + c.holes, 0)),
    "complex std": _complex(lambda z, v, c: gr.std(z, 0)),
    "complex norm": _complex(lambda z, v, c: gr.norm(z)),
    "complex dot": _complex(lambda z, v, c: gr.dot(z[:, 0], v[:, 0])),
    "complex vecdot": _complex(lambda z, v, c: gr.vecdot(z, v, axis=(0,))),
    "complex group_sum": _complex(lambda z, v, c: gr.group_sum(z, c.labels, **DROP)),
}


def _formula(function, reduce=lambda terms, c: gr.sum(terms, 0)):
    return lambda x, w, c: reduce(gr.map(function, x, w[:, None]), c)


def _long(x, w):
    for _ in range(40):
        x = np.sin(x * w) + w
    return x


def _of_twelve(x, w, c):
    columns = [x[:, n % 3] * (n + 1) for n in range(11)]
    return gr.var(gr.map(lambda w, *own: sum(w * a for a in own), w, *columns))


WITH_MAPS = {
    "arithmetic": _formula(lambda x, w: -((x - w) ** 2) / w + abs(x) * 3 + x % w + np.floor(x)),
    "powers": _formula(lambda x, w: w**x + np.sqrt(w) * x**3 + np.copysign(w, x)),
    "exponentials": _formula(lambda x, w: np.exp(x) * np.log(w) + np.expm1(x) * np.log1p(w)),
    "waves": _formula(lambda x, w: np.sin(x * w) * np.cos(x) + np.tanh(x / w)),
    "choices": _formula(lambda x, w: np.where(x > 0, x * w, w) + np.clip(x, -w, 0.7)),
    "unused": _formula(lambda x, w: w * w),
    "evaluate": _formula(lambda x, w: x * w, lambda terms, c: terms.evaluate()),
    "std of terms": _formula(np.divide, lambda terms, c: gr.std(terms, 1)),
    "cumsum of terms": _formula(np.divide, lambda terms, c: gr.cumsum(terms)),
    "median of terms": _formula(np.divide, lambda terms, c: gr.median(terms, 0, where=c.mask)),
    "groups of terms": _formula(np.divide, lambda terms, c: gr.group_max(terms, c.sparse, fill=0)),
    "sparse terms": lambda x, w, c: gr.group_sum(
        gr.map(np.multiply, x, x[:1]), c.sparse, weights=w
    ),
    "grid of terms": _formula(np.divide, lambda terms, c: gr.group_sum(terms, c.grid, **DROP)),
    "a long formula": _formula(_long),
    "twelve arrays": _of_twelve,
}

_COUNTS = ["count_leq", "count_lt", "count_geq", "count_gt", "count_eq", "count_neq"]
FLAT = {
    **{name: _named(name, 0.1, axis=0) for name in _COUNTS},
    **{name: _named(name) for name in ["count_nonzero", "any", "all", "argmin"]},
    **{name: _skipping(name) for name in ["argmax", "nanargmin", "nanargmax"]},
    **{f"group_{name}": _grouped(name) for name in ["count", "argmin", "argmax"]},
    "count of two": lambda x, w, c: gr.count_lt(x, w[:, None], axis=1),
    "counts in bins": lambda x, w, c: gr.histogram(x, 5, (-1, 1)),
}
EVERY = DIFFERENTIABLE | WITH_MAPS | FLAT


def parts(result):
    return result if isinstance(result, tuple) else (result,)
