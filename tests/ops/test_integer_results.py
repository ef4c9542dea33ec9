"""An integer result is never a wrapped sum or its type's identity, unless that is asked for."""

from math import nan

import numpy as np
import pytest

import gpureduce as gr
from oracle import assert_same_bits
from places import on_host

LARGE = np.int64([2**62] * 3)
OVERFLOWS = {
    "sum": lambda put, **given: gr.sum(put(LARGE), **given),
    "below": lambda put, **given: gr.nansum(put(-LARGE), **given),
    "initial": lambda put, **given: gr.sum(put(LARGE[:1]), initial=2**62, **given),
    "sum_columns": lambda put, **given: gr.sum_columns(put(LARGE[:, None]), **given),
    "dot": lambda put, **given: gr.dot(
        put(np.int32([2**31 - 1] * 3)), put(np.int32([2**31 - 1] * 3)), **given
    ),
    "cumsum": lambda put, **given: gr.cumsum(put(np.int64([2**62, 2**62, -5])), **given),
    "groups": lambda put, **given: gr.group_sum(put(LARGE), put(np.int8([0, 0, 0])), **given),
    "terms": lambda put, **given: gr.sum(gr.map(lambda n: n + 1, put(LARGE)), **given),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_an_overflow_is_an_error_unless_the_type_is_named(place, name):
    def call(**given):
        return on_host(OVERFLOWS[name](place.put, device=place.device, **given))

    with pytest.raises(OverflowError, match=r"does not fit int64.*dtype="):
        call()
    wrapped, rounded = call(dtype="int64"), call(dtype="float64")
    assert np.abs(wrapped - rounded).max() == 2.0**64
    assert_same_bits(call(out=np.zeros_like(wrapped)), wrapped)


def test_only_the_result_counts(place):
    assert place(gr.sum, np.int64([2**63 - 1] * 500 + [-(2**63) + 1] * 499)) == 2**63 - 1
    assert place(gr.sum, np.int64([-(2**62)] * 2)) == -(2**63)
    assert place(gr.sum, np.uint64([2**63, 2**63 - 1])) == 2**64 - 1
    assert place(gr.sum, np.uint64([2**63, 2**63])).error is OverflowError


def test_timestamps_and_time_spans(device):
    with pytest.raises(OverflowError):
        gr.sum(np.full(6, np.datetime64("2024-06-01", "ns")).view(np.int64), device=device)
    years = np.full(400, np.timedelta64(365, "D"), "m8[ns]")
    for call in (gr.sum, lambda a, **given: gr.group_sum(a, np.zeros(400, int), **given)):
        with pytest.raises(OverflowError, match="coarser unit"):
            call(years, device=device)
    assert gr.sum(years[:290], device=device) == np.timedelta64(365 * 290, "D")
    assert gr.mean(years, device=device) == years[0]


@pytest.mark.parametrize("name", ["min", "max", "first", "last"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
def test_an_empty_group_needs_a_fill(place, both_plans, name, dtype):
    function, values, labels = (
        getattr(gr, f"group_{name}"),
        np.array([1, 0], dtype),
        np.int8([1, 2]),
    )
    with pytest.raises(ValueError, match=r"output \(0,\).*fill="):
        function(place.put(values), place.put(labels), device=place.device)
    assert_same_bits(place(function, values, labels, fill=1), np.array([1, 1, 0], dtype))
    assert_same_bits(place(function, values, labels, fill=nan), np.array([nan, 1, 0]))


def test_an_extreme_of_masked_integers_needs_an_initial(device):
    hidden = np.ma.masked_array(np.int16([[1, 2], [3, 4]]), [[0, 1], [0, 1]])
    with pytest.raises(ValueError, match=r"output \(1,\).*initial="):
        gr.max(hidden, 0, device=device)
    assert gr.max(hidden, 0, initial=-7, device=device).tolist() == [3, -7]
    assert_same_bits(gr.max(hidden, 0, out=np.zeros(2), device=device), np.array([3, nan]))
    with pytest.raises(ValueError, match="nothing to choose"):
        gr.quantile(hidden, 0.5, 0, method="lower", device=device)


def test_the_end_of_a_type_is_a_value_like_any_other(place):
    assert place(gr.max, np.int16([-32768, 5]), where=np.array([True, False])) == -32768
    assert place(gr.group_min, np.uint8([255]), np.int8([0])).tolist() == [255]


def test_a_list_is_not_rounded():
    for given in ([2**63 + 1, -2], [[2**53 + 1], [0.5]]):
        with pytest.raises(ValueError, match="would round"):
            gr.sum(given)
    assert gr.sum([2**53, 0.0]) == 2**53


def test_nan_is_never_a_label(place):
    values = place.put(np.array([1.5, nan, 25]))
    with pytest.raises(ValueError, match="negative"):
        place(gr.bincount, gr.map(lambda v: (v // 10).astype(int), values))
    for dtype in ("int8", "uint8", "uint32", "int64"):
        labels = gr.map(lambda v, dtype=dtype: (v // 10).astype(dtype), values)
        assert place(gr.group_count, values, labels, 3, mode="drop").tolist() == [1, 0, 1]


@pytest.mark.parametrize("method", ["lower", "higher", "linear"])
def test_a_percentile_multiplies_first(place, method):
    found = place(gr.percentile, np.arange(101), list(range(101)), method=method)
    assert found.tolist() == list(range(101))


@pytest.mark.gpu
def test_only_a_call_that_could_go_wrong_waits():
    def waits(function, *arguments, **options):
        return "the call waits for the GPU" in gr.explain(function, *arguments, **options)

    wide, narrow, kept = map(gr.to_device, (np.ones(9, int), np.ones(9, "i4"), np.ones(9, bool)))
    assert all([waits(gr.sum, wide), waits(gr.max, wide, where=kept)])
    assert not any([waits(gr.sum, narrow), waits(gr.sum, wide, dtype=int), waits(gr.max, wide)])
    assert not any([waits(gr.count_leq, wide, wide), waits(gr.max, wide, where=kept, initial=0)])


@pytest.mark.hardware
def test_a_capture_refuses_a_check_and_names_the_cure(cupy):
    values, stream = cupy.ones(9, int), cupy.cuda.Stream(non_blocking=True)
    kept = values > 0
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        with pytest.raises(ValueError, match="dtype="):
            gr.sum(values)
        with pytest.raises(ValueError, match="initial="):
            gr.min(values, where=kept)
        found = gr.sum(values, dtype=int), gr.min(values, where=kept, initial=7)
        stream.end_capture().launch(stream)
        stream.synchronize()
    assert [own.item() for own in found] == [9, 1]
