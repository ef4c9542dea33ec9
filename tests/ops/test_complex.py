"""Complex numbers, as inputs and as results."""

import itertools

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from bank import over
from oracle import assert_same_bits

CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))
MATRIX = np.ones((4, 3))


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@over("values", [bank.ordinary, bank.cancelling, bank.special, bank.thick])
def test_complex_sums_and_means(place, values, dtype):
    part = np.zeros(1, dtype).real.dtype
    for shape in [(), (0, 3), (1001,), (33, 4), (5, 67)]:
        parts = bank.make(values, (*shape, 2), part)
        array = parts.view(dtype).reshape(shape)
        for axes, where in itertools.product(
            bank.axis_sets(len(shape)), [True, bank.masks(shape)[0]]
        ):
            for name in ("sum", "mean"):
                halves = [oracle.of_one_array(name, parts[..., i], axes, where) for i in (0, 1)]
                expected = np.stack(halves, -1).view(dtype)[..., 0]
                for layout in bank.LAYOUTS:
                    actual = place(getattr(gr, name), layout(array), axes, where=where)
                    assert_same_bits(actual, expected, (name, shape, axes, layout.__name__))


def test_complex_results(place):
    values = (CUBE[0] + 1j * CUBE[1]).astype(np.complex64)
    wide = oracle.total(values.real, 0, np.float64) + 1j * oracle.total(values.imag, 0, np.float64)
    assert_same_bits(place(gr.sum_columns, values, dtype=complex, strategy="tree"), wide)
    assert_same_bits(place(gr.sum, values, 0, out=np.ones(10, complex)[::-2]), wide)
    assert_same_bits(place(gr.sum, MATRIX, 0, out=np.full(3, 7j)), np.full(3, 4 + 0j))
    pair = (np.complex64(1), np.complex64(0))
    assert_same_bits(place(gr.mean_var, MATRIX, dtype=np.complex64), pair)


@pytest.mark.gpu
def test_device_arrays_hold_complex_numbers_and_pairs():
    values = CUBE[0] + 1j * CUBE[1]
    resident = gr.to_device(values)
    assert_same_bits(resident[::2].copy_to_host(), values[::2])
    assert_same_bits(gr.mean_vector(resident).copy_to_host(), gr.mean(values, 0))
    assert_same_bits(gr.minmax(gr.to_device(CUBE), 0), oracle.of_one_array("minmax", CUBE, 0))


def _complex(values, shape, dtype):
    """The parts are set one by one, since arithmetic would mix their NaNs and infinities."""
    parts = bank.make(values, (*shape, 2), np.dtype(dtype))
    return parts.view(np.result_type(dtype, 1j))[..., 0], parts


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@bank.over(
    "values", [bank.ordinary, bank.cancelling, bank.extreme, bank.offset, bank.special, bank.thick]
)
def test_spreads_and_products(place, values, dtype):
    z, parts = _complex(values, (7, 19), dtype)
    w, others = _complex(bank.ordinary, (7, 19), dtype)
    assert_same_bits(place(gr.norm, z, axis=0), oracle.of_one_array("norm", parts, axis=(0, 2)))
    for name in ("var", "std"):
        assert_same_bits(
            place(getattr(gr, name), z, 1, ddof=1), oracle.complex_spread(name, parts, 1)
        )
    turned = others[..., ::-1] * np.array([1, -1], dtype)
    found = np.asarray(place(gr.vecdot, bank.backwards(z), w))
    assert_same_bits(found.real, oracle.dot(parts, others, (1, 2)))
    assert_same_bits(found.imag, oracle.dot(parts, turned, (1, 2)))
    found = np.asarray(place(gr.dot, z[0], w[0]))
    assert_same_bits(found.real, oracle.dot(parts[0], others[0] * np.array([1, -1], dtype), None))
    assert_same_bits(found.imag, oracle.dot(parts[0], others[0, :, ::-1], None))


@pytest.mark.sanitized
def test_products_of_mixed_kinds_and_into_out(place):
    z, x = np.array([[1 + 2j, 3 - 1j]] * 2, np.complex64), np.array([2, 5])
    assert_same_bits(place(gr.vecdot, z, x), np.full(2, 17 + 1j))
    assert_same_bits(place(gr.vecdot, x, z), np.full(2, 17 - 1j))
    assert_same_bits(place(gr.dot, z[0], x.astype("f4")), np.complex64(17 - 1j))
    for layout in (bank.dense, bank.big_endian):
        found = place(gr.vecdot, z, z, out=layout(np.ones(2, complex)))
        assert found.tolist() == [15, 15]
    assert_same_bits(place(gr.var, z, dtype=complex), np.complex128(3.25))
    gr.vecdot(z, z[::-1, ::-1], out=z[:, 0], device=place.device)
    assert z[:, 0].tolist() == [2, 2]


def test_a_number_is_nan_or_zero_as_a_whole(place):
    z = np.array([1 + 2j, complex(0, np.nan), 3, 0, 1j])
    assert_same_bits(place(gr.nanmean, z[:3]), np.complex128(2 + 1j))
    assert_same_bits(place(gr.nansum, z, where=z.real < 2), np.complex128(1 + 3j))
    assert_same_bits(place(gr.nanvar, z[:3]), np.float64(2))
    assert place(gr.count_nonzero, z) == 4
    assert place(gr.any, z[3:])
    assert not place(gr.all, z[3:])
    assert place(gr.count_nonzero, np.ma.masked_array(z, [1, 0, 0, 0, 0])) == 3
    with pytest.raises(TypeError, match="needs real numbers"):
        place(gr.nanmax, z)


@pytest.mark.parametrize("name", ["group_sum", "group_mean"])
def test_groups(place, both_plans, name):
    z, parts = _complex(bank.holed, (90, 2), "float32")
    labels, function = bank.generator().integers(0, 7, 90), getattr(gr, name)
    known = ~np.isnan(z)[..., None]
    for options, of_parts in [
        ({}, {}),
        ({"skipna": True}, {"where": known}),
        ({"weights": labels / 3},) * 2,
    ]:
        expected = function(parts, labels, 8, device="cpu", **of_parts)
        found = np.asarray(place(function, z, labels, 8, **options))
        assert_same_bits(np.stack([found.real, found.imag], -1), expected)
    assert np.asarray(place(function, z, labels, 8, fill=0))[7].tolist() == [0, 0]
    with pytest.raises(ValueError, match="fill must be 0 or NaN"):
        place(function, z, labels, 8, fill=5)
