"""Checks the float32 elementary functions of one argument on all 2^32 inputs.

Each must have the same bits on the CPU and the GPU or, with --errors, be within 1 ulp of the
float64 function. Run it from the root of a built checkout, as `python -m tests.every_float32`.
"""

import argparse
import functools
import operator
import sys
import time

import numpy as np

import gpureduce as gr

UNARY = ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"]
BINADES_AT_ONCE = 8


def blocks(stride):
    """Lists of arrays whose exact products are the inputs, so that few of those are stored."""
    fractions = np.arange(0, 2**23, stride, dtype=np.uint32)

    def floats(*signs_and_exponents):
        return (np.uint32(signs_and_exponents)[:, None] << 23 | fractions).view(np.float32)

    significands = floats(127)
    powers = np.ldexp(np.float32([[1], [-1]]), np.arange(-126, 128)).reshape(-1, 1)
    # Zeros, subnormal numbers, infinities and NaNs are given as they are.
    found = [[floats(0, 256, 255, 511)]]
    for start in range(0, len(powers), BINADES_AT_ONCE):
        found.append([significands, powers[start : start + BINADES_AT_ONCE]])
    return found


def product(*factors):
    return functools.reduce(operator.mul, factors)


def differ(x, y):
    same_number = (x == y) & (np.copysign(1, x) == np.copysign(1, y))
    return ~(same_number | np.isnan(x) & np.isnan(y))


def error_in_ulps(result, exact):
    """A wrong sign, a wrong NaN or a wrong infinity is an infinite error."""
    # This is Rump's way to the power of two at or below a float64.
    scaled = np.clip(abs(exact), 2.0**-126, 2.0**127) * (2.0**52 + 1)
    binade = scaled - scaled * (1 - 2.0**-53)
    rounded, error = exact.astype(np.float32), abs(result - exact) / binade * 2.0**23
    is_comparable = np.isfinite(error) & (np.copysign(1, result) == np.copysign(1, rounded))
    otherwise = np.where(differ(result, rounded), np.inf, 0.0)
    return np.where(np.isfinite(rounded) & is_comparable, error, otherwise)


def worst_error(function, stride, reference=None):
    """The largest distance from the float64 function, in ulps."""

    def error(x):
        return error_in_ulps(function(x), (reference or function)(x.astype(np.float64)))

    errors = (gr.map(error, gr.map(product, *block)) for block in blocks(stride))
    return max(float(gr.max(expression, device="cpu")) for expression in errors)


def count_differences(function, stride):
    """How many results differ between the CPU and the GPU, and how many were compared."""
    found, compared, inputs = 0, 0, blocks(stride)
    room = np.empty((BINADES_AT_ONCE, inputs[0][0].shape[1]), np.float32)
    arrays = {id(array): array for block in inputs for array in block}
    resident = {key: gr.to_device(array) for key, array in arrays.items()}
    for block in inputs:
        on_cpu = gr.map(function, gr.map(product, *block))
        on_gpu = gr.map(function, gr.map(product, *(resident[id(array)] for array in block)))
        results = on_cpu.evaluate(room[: on_cpu.shape[0]], device="cpu")
        found += int(gr.count_nonzero(gr.map(differ, on_gpu, results), device="cuda"))
        compared += results.size
    return found, compared


def check(name, options):
    start, function = time.perf_counter(), getattr(np, name)
    if options.errors:
        error = worst_error(function, options.stride)
        passed, report = error < 1, f"at most {error:.4f} ulp"
    else:
        found, compared = count_differences(function, options.stride)
        passed, report = found == 0, f"the GPU differs on {found:,} of {compared:,} inputs"
    print(f"{name:5}  {report}  ({time.perf_counter() - start:.1f} s)", flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=UNARY, help="the functions to check")
    parser.add_argument("--stride", type=int, default=1, help="the step between significands")
    parser.add_argument("--errors", action="store_true", help="measure the errors, on the CPU")
    options = parser.parse_args()
    passed = [check(name, options) for name in options.names]
    print("passed" if all(passed) else "FAILED")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
