"""With the switch on, PyTorch's own samples give its shapes, types, strides, errors and gradients.

PyTorch is inexact, so values are compared with a tolerance here. test_switch_sums.py has the bits.
"""

import itertools
import warnings

import pytest
from conftest import require

from switches import DEVICES, calls_of, switch

pytestmark = pytest.mark.filterwarnings("ignore")
F = "nn.functional."
# For each entry of PyTorch's op_db, the replaced operators that its samples must reach.
REACHED = {
    "sum": "sum",
    "nansum": "nansum",
    "mean": "mean",
    "var": "var",
    "std": "std",
    "var_mean": "var_mean",
    "std_mean": "std_mean",
    "linalg.vector_norm": "linalg_vector_norm",
    "dot": "dot",
    "vdot": "vdot",
    "cumsum": "cumsum cumsum_",
    "index_add": "index_add index_add_",
    "index_reduce.mean": "index_reduce index_reduce_",
    "scatter": "scatter scatter_",
    "scatter_add": "scatter_add scatter_add_",
    "scatter_reduce.sum": "scatter_reduce scatter_reduce_",
    "scatter_reduce.mean": "scatter_reduce scatter_reduce_",
    "index_put": "_index_put_impl_",
    "put": "put_",
    "_segment_reduce.lengths": "segment_reduce",
    "_segment_reduce.offsets": "segment_reduce",
    "bincount": "bincount",
    "histc": "histc",
    "__getitem__": "_index_put_impl_",
    "gather": "scatter_add_",
    "take": "put_",
    "index_select": "index_add_",
    F + "embedding": "embedding_dense_backward",
    F + "embedding_bag": "_embedding_bag_dense_backward",
    F + "nll_loss": "nll_loss2d_forward",
    F + "grid_sample": "grid_sampler_2d_backward",
    "grid_sampler_2d": "grid_sampler_2d_backward",
    "grid_sampler_3d": "grid_sampler_3d_backward",
    F + "adaptive_avg_pool2d": "_adaptive_avg_pool2d_backward",
    F + "adaptive_avg_pool3d": "_adaptive_avg_pool3d_backward",
    F + "avg_pool3d": "avg_pool3d_backward",
    F + "max_pool3d": "max_pool3d_with_indices_backward",
    **{
        f"{F}{name}": f"{name}_backward"
        for name in (f"{kind}_max_pool{n}d" for kind in ("adaptive", "fractional") for n in (2, 3))
    },
    F + "pad.reflect": "reflection_pad1d_backward reflection_pad2d_backward",
    F + "pad.replicate": "replication_pad1d_backward replication_pad2d_backward",
    F + "pad.replicate_negative": "replication_pad2d_backward",
    F + "interpolate.nearest": " ".join(f"upsample_nearest{n}d_backward" for n in (1, 2, 3)),
    F + "interpolate.nearest-exact": "_upsample_nearest_exact2d_backward",
    F + "interpolate.linear": "upsample_linear1d_backward",
    F + "interpolate.bilinear": "upsample_bilinear2d_backward",
    F + "interpolate.bicubic": "upsample_bicubic2d_backward",
    F + "interpolate.trilinear": "upsample_trilinear3d_backward",
    F + "interpolate.area": "_adaptive_avg_pool2d_backward",
    "_upsample_bilinear2d_aa": "_upsample_bilinear2d_aa_backward",
}
# A valid sample may be left to PyTorch only for a reason that the docs give.
REASONS = {
    "not real floats",
    "no elements",
    "not a sum",
    "a scalar",
    "16-bit floats",
    "an order other than 1 or 2",
    "no degrees of freedom",
    "segments along a later axis",
    "a mean with an initial value",
    "scale_grad_by_freq",
}
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "bfloat16": 0.06}
MOST_SAMPLES = 80  # of an entry; pooling has thousands
MOST_ELEMENTS = 10_000


@pytest.fixture(scope="module")
def op_db():
    require("torch"), require("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return {entry.full_name: entry for entry in op_db}


def assert_alike(torch, found, expected, dtype, context):
    """Compare nests of tensors. A sum's error is relative to its terms, so to the largest value."""
    assert type(found) is type(expected), (context, found, expected)
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_alike(torch, *pair, dtype, context)
    elif isinstance(expected, torch.Tensor):
        dense = expected.to_dense()
        largest = float(dense.nan_to_num(0, 0, 0).abs().max()) if dense.numel() else 0
        torch.testing.assert_close(
            found.to_dense(),
            dense,
            rtol=0,
            atol=TOLERANCES[dtype] * max(largest, 1) * expected.is_floating_point(),
            equal_nan=True,
            msg=lambda text: f"{context}: {text}",
        )
        assert strides_of(found.to_dense()) == strides_of(dense), context
    else:
        assert found == expected, context


def strides_of(tensor):
    pairs = zip(tensor.stride(), tensor.shape, strict=True)
    return [stride for stride, length in pairs if length > 1 and tensor.numel()]


def outcome(function, *arguments):
    """Return what a call returns, or else its error, and then its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = function(*arguments)
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            found = f"{type(error).__name__}: {error}"
    return found, [str(one.message)[:40] for one in caught if "freedom" in str(one.message)]


def channels_last(torch, x):
    if not isinstance(x, torch.Tensor) or x.ndim not in (4, 5) or not x.is_floating_point():
        return x
    moved = x.detach().movedim(1, -1).contiguous().movedim(-1, 1)
    return moved.requires_grad_(x.requires_grad)


def copy_of(torch, x, dtype=None):
    if not isinstance(x, torch.Tensor):
        return x
    return x.detach().to(dtype, copy=True).requires_grad_(x.requires_grad)


def samples_of(torch, entry, device, dtype):
    torch.manual_seed(0)
    differentiable = entry.supports_autograd and dtype in entry.supported_backward_dtypes(device)
    differentiable &= entry.name != "scatter"  # which then has no samples that add
    if entry.name == "bincount":  # its samples have integer weights
        samples = [s for s in entry.sample_inputs(device, torch.int64) if s.input.numel()]
        for sample in samples:
            sample.kwargs["weights"] = torch.randn(len(sample.input), dtype=dtype, device=device)
    else:
        samples = list(entry.sample_inputs(device, dtype, requires_grad=differentiable))
    samples = [sample for sample in samples if sample.input.numel() <= MOST_ELEMENTS]
    step = len(samples) // MOST_SAMPLES + 1
    for number, sample in enumerate(samples[:: step + (step > 1 and step % 2 == 0)]):
        yield sample
        if number % 3 == 0:
            yield sample.noncontiguous()
        if sample.input.ndim in (4, 5) and number % 2 == 0:
            yield sample.transform(lambda x: channels_last(torch, x))


def run_sample(torch, entry, sample):
    """Return the results and gradients of an entry, and the result of its in-place form."""
    # An embedding with max_norm writes to its table.
    if "embedding" in entry.name:
        sample = sample.transform(lambda x: copy_of(torch, x))
    given = [sample.input, *sample.args]
    results = entry(*given, **sample.kwargs)
    results = list(results) if isinstance(results, tuple) else [results]
    leaves = [x for x in [*given, *sample.kwargs.values()] if getattr(x, "requires_grad", False)]
    outputs = [result for result in results if result.requires_grad]
    if outputs:
        torch.manual_seed(1)
        seeds = [torch.empty_like(y).copy_(torch.randn(y.shape).bfloat16()) for y in outputs]
        results += torch.autograd.grad(outputs, leaves, seeds, allow_unused=True)
    if entry.inplace_variant and not sample.broadcasts_input:
        with torch.no_grad():
            results.append(entry.inplace_variant(given[0].clone(), *given[1:], **sample.kwargs))
    return [None if result is None else result.detach() for result in results]


def in_deterministic_mode(torch, *call):
    with switch(False):
        torch.use_deterministic_algorithms(True)
        return outcome(*call)


def is_left_to_pytorch(name, sample):
    if name == "scatter":
        return not (sample.kwargs.get("reduce") == "add" and hasattr(sample.args[2], "shape"))
    is_empty = not sample.input.numel() and name in ("histc", "index_reduce.mean")
    return is_empty or (name == "put" and sample.args[-1] is False)


@pytest.mark.every_case
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", REACHED)
@DEVICES
def test_samples(torch, op_db, device, name, dtype):
    entry, real = op_db[name], getattr(torch, dtype)
    is_backward = "backward" in REACHED[name]
    types = entry.supported_backward_dtypes if is_backward else entry.supported_dtypes
    if name != "bincount" and real not in types(device):
        pytest.skip("PyTorch has no such kernel")
    samples = list(samples_of(torch, entry, device, real))
    expected = [outcome(run_sample, torch, entry, sample) for sample in samples]
    if (device, dtype) == ("cuda", "bfloat16") and "grid" in name:
        # PyTorch's backward pass finds its pixels in bfloat16, and so misses the forward pass's.
        wide = [sample.transform(lambda x: copy_of(torch, x, torch.float32)) for sample in samples]
        expected = [([x.to(real) for x in run_sample(torch, entry, sample)], []) for sample in wide]
    with switch() as on:
        found = [outcome(run_sample, torch, entry, sample) for sample in samples]
    for sample, ours, theirs in zip(samples, found, expected, strict=True):
        if is_left_to_pytorch(name, sample):  # whose deterministic mode may refuse it
            theirs = in_deterministic_mode(torch, run_sample, torch, entry, sample)
        assert_alike(torch, ours, theirs, dtype, sample.summary())
    ours, reasons = calls_of(on)
    assert reasons <= REASONS, on
    assert ours >= set(REACHED[name].split()) or "16-bit floats" in reasons, on


@DEVICES
def test_errors(torch, op_db, device):
    entries = [op_db[name] for name in REACHED if op_db[name].error_inputs_func]
    samples = [(e, given.sample_input) for e in entries for given in e.error_inputs(device)]

    def run(entry, sample):
        return entry(sample.input, *sample.args, **sample.kwargs)

    expected = [outcome(run, *pair) for pair in samples]
    with switch(deterministic=False):
        found = [outcome(run, *pair) for pair in samples]
    assert sum(isinstance(error, str) for error, _ in expected) > 50
    for pair, ours, theirs in zip(samples, found, expected, strict=True):
        assert_alike(torch, ours, theirs, "float32", pair[0].name)


def other_calls(torch, device):
    """Calls of the replaced operators that no sample of op_db makes."""
    aten, functional = torch.ops.aten, torch.nn.functional
    torch.manual_seed(0)
    x, volume = torch.randn(2, 3, 7, 9, device=device), torch.randn(2, 3, 4, 5, 6, device=device)
    matrix, dense = x[0, 0].relu(), x[1, 0].t()
    aten.norm.ScalarOpt_dim(x, 1, [1], True)
    aten.norm.ScalarOpt_dim_dtype(x, 2, [1, 2], False, dtype=torch.float64)
    torch._foreach_norm([x, volume, x[:0]], 2)
    for sparse in (matrix.to_sparse_csr(), matrix.to_sparse_csc(), matrix.to_sparse()):
        torch.addmm(x[1, 1, :, :7], sparse, dense)
        torch.addmm(x[0, 1, 0, :7], sparse, dense, beta=0.5, alpha=3)
    torch.addmm(x[0, 1, 0], dense, matrix.to_sparse_csr())
    torch.mm(matrix.to_sparse_csr(), dense), torch.mm(matrix.to_sparse_csc(), dense)
    torch.addmv(x[0, 1, :, 0], matrix.to_sparse_csr(), dense[:, 0])
    x.requires_grad_(), volume.requires_grad_()
    results = [
        functional.pad(volume, [1, 2, 3, 0, -1, 2], "reflect"),
        functional.pad(volume, [1, 2, 3, 0, -1, 2], "replicate"),
        functional.interpolate(x[0], 20, mode="nearest-exact"),
        functional.interpolate(volume, (3, 9, 7), mode="nearest-exact"),
        functional.interpolate(x, (3, 20), mode="bicubic", antialias=True),
        functional.grid_sample(x, x[:, :, :, :2], align_corners=True),
    ]
    if device == "cpu" and hasattr(aten, "_upsample_lanczos2d_aa"):
        results.append(functional.interpolate(x, (3, 20), mode="lanczos", antialias=True))
    torch.autograd.backward(results, [torch.randn_like(result) for result in results])


@DEVICES
def test_every_form_of_every_row(torch, op_db, device):
    """Calls are recorded as they reach PyTorch's kernels, and made again in each form."""
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_map_only

    from gpureduce._integrations.torch.switch.table import TABLE, overload_of

    rows = [row for row in TABLE if any(device.upper() in key for key in row.dispatch_keys)]
    recorded = {row.operator.partition(".")[0].removesuffix("_"): [] for row in rows}

    def copied(tree):
        return tree_map_only(torch.Tensor, lambda x: x.detach().clone(), tree)

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
            name = operator.overloadpacket.__name__.removesuffix("_")
            name = {"index_put": "_index_put_impl"}.get(name, name)
            name = {"_embedding_bag_backward": "_embedding_bag_dense_backward"}.get(name, name)
            is_loss = name == "nll_loss2d_forward"
            # A plain scatter is no sum. Nor is an unreduced loss, whose total weight is left unset.
            is_no_sum = (name == "scatter" and not options) or (is_loss and not arguments[3])
            if name in recorded and not is_no_sum:
                recorded[name].append(copied((arguments, options or {})))
            return operator(*arguments, **options or {})

    with Recorder():
        other_calls(torch, device)
        for name in REACHED:
            for sample in itertools.islice(
                samples_of(torch, op_db[name], device, torch.float32), 100
            ):
                outcome(run_sample, torch, op_db[name], sample)
    # A bag's backward pass chooses its dense form below the recorder, and test_samples covers that.
    rows = [row for row in rows if row.operator != "_embedding_bag_dense_backward"]

    def run(row, call):
        operator, (arguments, options) = overload_of(row.operator), copied(call)
        outs = [given.name for given in operator._schema.arguments if given.is_out]
        # Sparse kernels do not all resize their out.
        is_sparse = outs and "CPU" not in row.dispatch_keys
        shape = operator.overloadpacket(*arguments, **options).shape if is_sparse else (0,)
        for name in outs:
            options[name] = torch.empty(shape, dtype=options.get("dtype"), device=device)
        return operator(*arguments, **options)

    faults = {}
    for row in rows:
        name = row.operator.partition(".")[0]
        calls = recorded[name.removesuffix("_")]
        calls = calls[:: len(calls) // 15 + 1]
        expected = [outcome(run, row, call) for call in calls]
        with switch(deterministic=False) as on:
            found = [outcome(run, row, call) for call in calls]
        try:
            assert_alike(torch, found, expected, "float32", row.operator)
            assert name in calls_of(on)[0], on
        except AssertionError as error:
            faults[row.operator] = " ".join(str(error).split())[:400]
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
