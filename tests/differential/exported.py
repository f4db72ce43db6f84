#!/usr/bin/env python3
"""Exports seeded random kernels with --emit=pallas. JAX must lower each, and its TPU interpreter agree with NumPy."""

import argparse
import collections
import contextlib
import io
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

# XLA loses NaNs in two places: YNNPACK's max and min, and its simplification of a product with a mask. The other
# flags halve the time.
os.environ["XLA_FLAGS"] = (
    "--xla_cpu_experimental_ynn_fusion_type= --xla_disable_hlo_passes=algsimp"
    " --xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
    " --xla_llvm_disable_expensive_passes=true --xla_cpu_parallel_codegen_split_count=1"
)
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import exporting
from differential import compare
from kernels import Kernel

FLAGS = ["--relax-layout", "-Wno-block-shape", "--vmem-limit=64000000"]
# The TPU interpreter calls back into Python for each access, so a large gather would take it an hour. Such a kernel
# goes to Pallas's plain interpreter. Each row: what a right result is called, `interpret=`, and seconds of processor.
INTERPRETERS = [("right", exporting.TPU_INTERPRETER, 15), ("right in the plain interpreter", True, 120)]
ACCEPTABLE = ["refused", "too large", *(verdict for verdict, _, _ in INTERPRETERS)]


def outcome(tilec, seed, right, interpret, seconds):
    """`right`, "refused", "too large" for the simulated chip, or what went wrong. Dies after `seconds`."""
    kernel = Kernel(seed)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        source = Path(folder, "k.tile")
        source.write_text(kernel.source())
        try:
            got = exporting.run(
                [tilec, source, *FLAGS], kernel.inputs(), fixes_dims=True, interpret=interpret
            )
        except subprocess.CalledProcessError as failure:
            told = failure.stderr
            return "refused" if "[mosaic]" in told else "too large" if "mem-limit]" in told else told[:600]
        except Exception as error:
            return f"{type(error).__name__}: {str(error)[-600:]}"
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    wanted = {name: array for name, array in kernel.results().arrays.items() if name in got}
    return compare(wanted, got) or right


class Worker:
    """A process that keeps JAX warm, and is replaced when it dies."""

    def __init__(self):
        self.pool = ProcessPoolExecutor(1)

    def outcome(self, tilec, seed):
        for interpreter in INTERPRETERS:
            try:
                return self.pool.submit(outcome, tilec, seed, *interpreter).result()
            except BrokenProcessPool:
                self.pool = ProcessPoolExecutor(1)
        return "neither interpreter finished"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", help="default: the first 500 with no 64-bit type")
    parser.add_argument("--tilec", default="build/bin/tilec")
    options = parser.parse_args()
    for_a_tpu = (seed for seed in itertools.count() if not Kernel(seed).is_wide)
    counts, worker = collections.Counter(), Worker()
    for seed in options.seeds or itertools.islice(for_a_tpu, 500):
        found = worker.outcome(options.tilec, seed)
        counts[found if found in ACCEPTABLE else "failed"] += 1
        print(f"seed {seed}: {found}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
