"""An `Accumulator` with a dtype takes narrower chunks, and `extend` takes many at once."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import on_host, outcome

TYPES = [*bank.TYPES, np.dtype("complex64"), np.dtype("complex128")]


def extremes(dtype):
    """Return values that a type holds only if it holds all of this one."""
    if dtype.kind == "c":
        return extremes(np.finfo(dtype).dtype).astype(dtype) * dtype.type(1j)
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    if dtype.kind == "b":
        return np.array([True, False])
    least, one = np.array([1], f"u{dtype.itemsize}"), np.ones(1, dtype).view(f"u{dtype.itemsize}")
    return np.concatenate([least, one + 1]).view(dtype)


def exactly(array):
    return array.astype(float).tolist() if array.dtype.name == "bfloat16" else array.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wide", TYPES, ids=str)
def test_it_takes_just_the_types_whose_values_it_holds(place, wide):
    for dtype in TYPES:
        chunk, accumulator = extremes(dtype), gr.Accumulator(dtype=wide)
        cast = (chunk.astype(float) if dtype.name == "bfloat16" else chunk).astype(wide)
        if exactly(cast) != exactly(chunk):
            with pytest.raises(TypeError, match=f"type {dtype.name}, .* dtype, {wide.name}"):
                place(accumulator.add, chunk)
            continue
        place(accumulator.add, chunk)
        assert_same_bits(
            outcome(accumulator.add(cast).sum), outcome(gr.sum, np.tile(cast, 2)), dtype
        )
        assert accumulator.count == 4


@pytest.mark.parametrize("shape", [(5, 3), (2, 300)])
def test_a_dtype_with_axes_masks_copies_and_pickles(shape):
    values = bank.make(bank.ordinary, shape, np.dtype("float16"))
    masked = np.ma.masked_array(values, bank.masks(shape)[0])
    empty = gr.Accumulator(0, dtype="float32", variance=True)
    assert_same_bits(empty.sum(), np.float32(0))
    running = pickle.loads(pickle.dumps(empty)).add(masked).add(values.astype(np.float32))
    running = copy.copy(pickle.loads(pickle.dumps(running))).add(np.ones(shape, np.int8))
    whole = np.ma.concatenate([masked, values, np.ones(shape)]).astype(np.float32)
    assert_same_bits(running.std(), oracle.of_one_array("std", whole.data, 0, ~whole.mask))
    with pytest.raises(ValueError, match="not the accumulator's dtype"):
        empty.merge(gr.Accumulator(0, variance=True).add(values))
    with pytest.raises(TypeError, match="complex64"):
        gr.Accumulator(dtype="complex64", variance=True)


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", bank.TYPES[-4:], ids=str)
@pytest.mark.parametrize(("variance", "skipna"), [(False, False), (True, False), (True, True)])
def test_many_chunks(place, dtype, variance, skipna):
    lengths = [3, 0, 1, 20_000, *range(40), 4096, 4097]
    chunks = [bank.make(bank.cancelling, (n,), dtype).copy() for n in lengths]
    if skipna:
        chunks[3][::7] = np.nan
    running = gr.Accumulator(variance=variance, skipna=skipna)
    assert running.extend([place.put(chunk) for chunk in chunks]) is running
    whole = np.concatenate(chunks)
    kept = oracle.included(whole, True, skipna)
    for name in ["sum", "norm"][: 1 + variance]:
        expected = oracle.of_one_array(name, whole, None, kept)
        assert_same_bits(on_host(getattr(running, name)()), expected)
    assert running.count == np.count_nonzero(np.broadcast_to(kept, whole.shape))


@pytest.mark.sweep
@bank.over("dtype", bank.FLOATS)
@bank.over("values", [bank.ordinary, bank.ties, bank.tiny, bank.extreme, bank.special])
def test_chunks_whose_batches_add_exactly_in_doubles_or_not(gpu_place, values, dtype):
    whole = bank.make(values, (40_000,), dtype)
    chunks = [gpu_place.put(chunk) for chunk in np.split(whole, [5, 4000, 4001])]
    running = gr.Accumulator(variance=True).extend(chunks)
    for name in ("sum", "norm", "var"):
        expected = getattr(gr, name)(whole, device="cpu")
        assert_same_bits(on_host(getattr(running, name)()), expected)


def test_chunks_of_every_layout_type_and_place(place):
    types = itertools.cycle(["float16", "float32", "int16", "float32", "float32"])
    chunks = [
        layout(bank.make(bank.ordinary, (6, 1 + n % 9), np.dtype(next(types))))
        for n, layout in enumerate(list(bank.LAYOUTS) * 30)
    ]
    given = [chunk if n % 11 == 0 else place.put(chunk) for n, chunk in enumerate(chunks)]
    running = gr.Accumulator(dtype="float32", variance=True).extend(given)
    whole = np.concatenate([chunk.astype(np.float32).ravel() for chunk in chunks])
    assert_same_bits(on_host(running.var()), oracle.of_one_array("var", whole, None))
    assert pickle.loads(pickle.dumps(running)).count == whole.size


def test_a_chunk_that_fails_leaves_out_all(place):
    running = gr.Accumulator().add(np.float32([5]))
    for error, bad in [(ValueError, np.ones(2)), (TypeError, "text")]:
        with pytest.raises(error):
            running.extend([*[place.put(np.ones(3, np.float32))] * 40, bad])
    assert running.extend([]).sum() == 5


def test_an_iterator_may_fill_one_buffer_again(place):
    def refilled(buffer):
        for n in range(4):
            gr.sum(np.full((1, 3), float(n)), 0, out=buffer)
            yield buffer

    assert gr.Accumulator().extend(refilled(place.put(np.zeros(3)))).sum() == 18


@pytest.mark.hardware
def test_tensors_on_a_side_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors = [torch.randn(n * 4099, 3, device="cuda").T for n in range(300)]
        tensors += [torch.ones(2**26 + 1, device="cuda", dtype=torch.bfloat16)]
        found = gr.Accumulator(dtype=torch.float32, variance=True).extend(tensors).norm()
        assert torch.equal(found, gr.norm(torch.cat([t.float().ravel() for t in tensors])))
