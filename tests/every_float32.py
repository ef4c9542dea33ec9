"""Checks the float32 elementary functions of one argument on all 2^32 inputs.

Each must be within 1 ulp of the float64 function, and have the same bits on the CPU and the GPU.
This needs cc, nvcc and NumPy, but no build of the extension.
"""

import argparse
import sys
import tempfile
import time

import numpy as np
from elementary_loops import RUN_LENGTH, UNARY, CpuLoops, GpuLoops, instruction_sets


def check(name, stride, cpu, gpu):
    start = time.perf_counter()
    findings = cpu.sweep(name, stride)
    _, error, argument = findings[findings["worst_error"].argmax()].item()
    report = f"{name:5}  {error:.4f} ulp at {argument.hex():23}"
    differing = []
    if gpu:
        differing = np.flatnonzero(gpu.digests(name, stride) != findings["digest"])
        report += f"  the GPU differs in {len(differing)} of {len(findings)} runs"
    if len(differing):
        report += f", first in that from the bits {differing[0] * RUN_LENGTH * stride:#010x}"
    print(f"{report}  ({time.perf_counter() - start:.1f} s)", flush=True)
    return error < 1 and not len(differing)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=UNARY, help="the functions to check")
    parser.add_argument("--stride", type=int, default=1, help="the step between bit patterns")
    parser.add_argument("--cpu-only", action="store_true", help="measure only the errors")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cpu = CpuLoops(folder, instruction_sets()[-1])
        gpu = None if options.cpu_only else GpuLoops(folder)
    passed = [check(name, options.stride, cpu, gpu) for name in options.names]
    print("passed" if all(passed) else "FAILED")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
