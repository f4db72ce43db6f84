#!/usr/bin/env python3
"""Exports seeded random kernels with --emit=pallas. JAX must lower each, and its TPU interpreter agree with NumPy."""

import argparse
import collections
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# XLA hands large reductions on the CPU to YNNPACK, whose max and min drop NaNs. The other flag saves time.
os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type= --xla_backend_optimization_level=0"
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import exporting
from differential import compare
from kernels import Kernel

FLAGS = ["--relax-layout", "-Wno-block-shape", "--vmem-limit=64000000"]


def outcome(tilec, kernel):
    """One of "right", "refused" and "too large" for the simulated chip, or else what went wrong."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "k.tile")
        source.write_text(kernel.source())
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                got = exporting.run([tilec, source, *FLAGS], kernel.inputs(), fixes_dims=True)
        except subprocess.CalledProcessError as failure:
            told = failure.stderr
            return "refused" if "[mosaic]" in told else "too large" if "mem-limit]" in told else told[:600]
    return (
        compare({name: array for name, array in kernel.results().arrays.items() if name in got}, got)
        or "right"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(500))
    parser.add_argument("--tilec", default="build/bin/tilec")
    options = parser.parse_args()
    counts = collections.Counter()
    for seed in options.seeds:
        kernel = Kernel(seed)
        try:
            found = "has 64-bit types" if kernel.is_wide else outcome(options.tilec, kernel)
        except Exception as error:
            found = f"{type(error).__name__}: {str(error)[-600:]}"
        counts[found if found in ("right", "refused", "too large", "has 64-bit types") else "failed"] += 1
        print(f"seed {seed}: {found}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    return bool(counts["failed"])


if __name__ == "__main__":
    sys.exit(main())
