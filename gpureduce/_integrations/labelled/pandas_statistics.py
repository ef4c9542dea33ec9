"""pandas' rules for missing values, over a whole axis or over groups of rows."""

from functools import cached_property
from typing import Any

import numpy as np

from gpureduce._api import counts, groupby, scans
from gpureduce._api.groups import Groups
from gpureduce._core import take
from gpureduce._integrations.labelled.methods import METHODS, Options
from gpureduce._integrations.labelled.pandas_columns import Array, Values

ARGUMENTS = {"axis", "skipna", "numeric_only", "min_count", "ddof", "q", "interpolation"}
_PICKING = ("min", "max", "median", "quantile")


class Axis:
    """Reduces values along one axis."""

    def __init__(self, values: Values, axis: int = 0) -> None:
        self.values, self.axis, self.sizes = values, axis, values.data.shape[axis]
        if not self.sizes:
            # An empty axis has no extreme, but one missing element has, which is missing too.
            shape = [1 if at == axis else n for at, n in enumerate(values.data.shape)]
            self.values = Values(np.zeros(shape, values.data.dtype), np.zeros(shape, bool))

    @cached_property
    def count(self) -> Array:
        data, where = self.values
        if data.dtype.kind in "biuf":
            found = counts.count_eq(data, data, axis=self.axis, where=where)
        else:
            found = counts.count_nonzero(where & (data == data), self.axis)
        return np.asarray(found).reshape(-1)

    def run(self, name: str, data: Array, **options: Any) -> Array:
        where = self.values.where
        if name in _PICKING and where is not True and data.dtype.kind != "f":
            # An integer output with no element needs some value, which is masked afterwards.
            where = where | ~where.any(self.axis, keepdims=True)
        function = METHODS[name].skipping
        found: Array = function(data, axis=self.axis, where=where, **options)
        return found[..., None] if data.ndim == 1 else found


class Rows:
    """The group of each row, or -1. Columns and aggregates share what is derived from it."""

    def __init__(self, sizes: Array, labels: Array | None = None, skipped: int = 0) -> None:
        """Without ``labels``, the groups follow one another, after ``skipped`` rows."""
        self.sizes, self.in_order, self._skipped = sizes, labels is None, skipped
        if labels is not None:
            self.labels = labels

    @cached_property
    def labels(self) -> Array:
        return np.repeat(np.arange(-1, len(self.sizes)), np.append(self._skipped, self.sizes))

    @cached_property
    def offsets(self) -> Array:
        found: Array = scans.cumsum(np.append(self._skipped, self.sizes))
        return found

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """Offsets, and the rows of one group after another, in no set order within a group."""
        offsets, rows = Groups(self.labels, len(self.sizes), mode="drop")._members()
        return offsets, rows[: offsets[-1]]


class Grouped:
    """Reduces a column in groups."""

    def __init__(self, values: Values, rows: Rows, gather: bool = False) -> None:
        """``gather`` copies each group together, which makes every later pass quick."""
        self.values, self.sizes = values, rows.sizes
        self._groups: Groups | Array
        # One quick pass that finds no NaN spares every later pass the test.
        data = values.data
        self._has_nan = data.dtype.kind == "f" and bool(counts.count_neq(data, data))
        self._has_nan |= data.dtype.kind == "c"
        if rows.in_order:
            self._groups = Groups.from_offsets(rows.offsets, mode="drop")
        elif gather and data.dtype.kind in "biuf":
            (data, where), (offsets, members) = values, rows.members
            self.values = Values(take(data, members, 0), where is True or take(where, members, 0))
            self._groups = Groups.from_offsets(offsets, mode="drop")
        else:
            self._groups = rows.labels

    @cached_property
    def count(self) -> Array:
        data, where = self.values
        present = where & (data == data) if self._has_nan else where
        return self.sizes if present is True else self._call(groupby.group_sum, present, True)

    def _call(self, function: Any, data: Array, where: object, **options: Any) -> Array:
        options |= {
            "size": len(self.sizes),
            "skipna": self._has_nan,
            "mode": "drop",
            "where": where,
        }
        found: Array = function(data, self._groups, **options)
        return found

    def run(self, name: str, data: Array, **options: Any) -> Array:
        where = self.values.where
        if name in ("first", "last"):
            function = groupby.group_min if name == "first" else groupby.group_max
            present = where & (data == data) if options["skipna"] else True
            return self._call(function, np.arange(len(data)), present, fill=-1)
        if name in _PICKING and data.dtype.kind in "biu":
            options["fill"] = 0
        return self._call(METHODS[name].grouped, data, where, **options)


def statistic(
    over: Axis | Grouped, name: str, options: Options, dtype: np.dtype[Any] | None = None
) -> tuple[Array, Any]:
    """Return the results, and where they are missing besides NaN. Floats are of type ``dtype``.

    Quantiles have a first axis for ``q``. A method that picks a row gives its position.
    """
    if name == "count":
        return over.count, False
    data, skipna = over.values.data, options.get("skipna", True)
    given: Options = {"ddof": options["ddof"]} if "ddof" in options else {}
    rounds_to = dtype if dtype is not None and dtype.kind == "f" else None
    if name in ("first", "last"):
        given["skipna"], skipna = skipna, True
    elif name == "quantile":
        given = {"q": np.atleast_1d(options["q"]), "method": options["interpolation"]}
    if name in ("median", "quantile"):
        # These take no dtype, and widening a float rounds nothing.
        if rounds_to and data.dtype.kind == "f" and rounds_to.itemsize > data.itemsize:
            data = data.astype(rounds_to)
    elif rounds_to and rounds_to != data.dtype and name in ("sum", "mean", "var", "std"):
        given["dtype"] = rounds_to
    picks = name in ("min", "max") or given.get("method") in ("lower", "higher", "nearest")
    if picks and data.dtype.kind in "mM":
        found = over.run(name, data.view(np.int64), **given).view(data.dtype)
    else:
        found = over.run(name, data, **given)
    needs_element = name != "sum" and data.dtype.kind not in "fc"
    least = max(options.get("min_count", 0), needs_element)
    missing = over.count < least if least else False
    missing = missing if skipna else missing | (over.count < over.sizes)
    if options.get("observed") and missing is not False:
        missing &= over.sizes > 0  # No row takes an empty group's NaN, so integers stay integers.
    return found, missing


def running_sum(
    values: Values, skipna: bool, dtype: np.dtype[Any], axis: int = 0
) -> tuple[Array, Array]:
    """Return pandas' cumsum, and where it is missing."""
    data, where = values
    present = data == data if where is True else where & (data == data)
    missing = ~present
    data = data.view(np.int64) if data.dtype.kind == "m" else data
    wider = dtype if dtype.kind == "f" and dtype != data.dtype else None
    found = scans.cumsum(data, axis, wider, where=present)
    return found, missing if skipna else np.logical_or.accumulate(missing, axis)


def running_sum_in_groups(
    values: Values, rows: Rows, skipna: bool, dtype: np.dtype[Any]
) -> tuple[Array, Array]:
    """Groups whose lengths are within a factor of two are summed as the rows of one matrix."""
    data, where = values
    order = np.argsort(rows.labels, kind="stable")
    starts = rows.offsets[:-1] + len(data) - rows.offsets[-1]
    found = running_sum(Values(data[:0]), skipna, dtype)[0]
    found, missing = np.zeros(len(data), found.dtype), np.ones(len(data), bool)
    classes = np.frexp(rows.sizes)[1]
    for size_class in np.unique(classes[classes > 0]):
        chosen = classes == size_class
        steps = np.arange(rows.sizes[chosen].max())
        inside = steps < rows.sizes[chosen, None]
        at = order.take(starts[chosen, None] + steps, mode="clip")
        matrix = Values(data[at], inside if where is True else inside & where[at])
        sums, absent = running_sum(matrix, skipna, dtype, 1)
        found[at[inside]], missing[at[inside]] = sums[inside], absent[inside]
    return found, missing


def check_positions(over: Axis | Grouped, name: str, options: Options) -> None:
    """Raise where pandas has no label to give."""
    if 0 in (over.count[over.sizes > 0] if options.get("observed") else over.count):
        raise ValueError(f"{name} met no value, or only NA values")
    if not options["skipna"] and (over.count < over.sizes).any():
        raise ValueError(f"{name} met an NA value with skipna=False")
