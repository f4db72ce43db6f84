#!/usr/bin/env python3
"""Runs seeded random kernels under several configurations, against NumPy, and shrinks any that disagree."""

import argparse
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import model
import numpy as np
from kernels import Kernel

NARROW_CPU = "x86-64-v2" if platform.machine() == "x86_64" else "generic"
CONFIGURATIONS = {
    "O2": ["-O2", "--threads=3"],
    "O0": ["-O0", "--threads=1"],
    "narrow": ["-O2", f"--cpu={NARROW_CPU}", "--threads=1"],
    "tpu": [
        "--target=tpu-sim",
        "--relax-layout",
        "-Wno-block-shape",
        "--vmem-limit=64000000",
    ],
}


def compare(want, got):
    for name, expected in want.items():
        same = (got[name] == expected) | ((got[name] != got[name]) & (expected != expected))
        if not same.all():
            at = tuple(int(i) for i in np.argwhere(~same)[0])
            return f"{name}{list(at)} is {got[name][at]}, not {expected[at]} ({(~same).sum()} of {same.size} differ)"
    return None


def disagreement(tilec, kernel, want, flags, folder):
    """What went wrong, or None. The kernel and its inputs are left in `folder`."""
    inputs = kernel.inputs()
    (folder / "k.tile").write_text(kernel.source())
    np.savez(folder / "in.npz", **inputs)
    command = [tilec, "run", folder / "k.tile", *flags, "-o", folder / "out.npz"]
    done = subprocess.run(
        command + [f"{name}={folder}/in.npz" for name in inputs],
        capture_output=True,
        text=True,
        check=False,
        timeout=120,
    )
    if "[vmem-limit]" in done.stderr:  # padding makes some random shapes too large for any chip
        return None
    if done.returncode:
        return f"exit status {done.returncode}\n{done.stderr[:1500]}"
    with np.load(folder / "out.npz") as got:
        return compare(want, dict(got))


def shrink(kernel, statements, still_fails):
    """Removes every statement that the failure does not need."""
    for at in reversed(range(len(statements))):
        statement = statements.pop(at)
        if not still_fails():
            statements.insert(at, statement)
            for body in statement.bodies:
                shrink(kernel, body, still_fails)


def kind_of(problem):
    return problem and (re.findall(r"\[[a-z-]+\]$|status -\d+", problem, re.MULTILINE) or ["wrong"])[0]


def check(tilec, seed, configurations, keep):
    """Returns a report of the first configuration that disagrees, or None."""
    kernel = Kernel(seed)
    want = kernel.results()
    with tempfile.TemporaryDirectory() as temporary:
        for name in configurations:
            flags = CONFIGURATIONS[name]
            if name == "tpu" and kernel.is_wide:
                continue
            problem = disagreement(tilec, kernel, want, flags, Path(temporary))
            if not problem:
                continue

            def still_fails(flags=flags, problem=problem):
                try:
                    return kind_of(
                        disagreement(tilec, kernel, kernel.results(), flags, Path(temporary))
                    ) == kind_of(problem)
                except (KeyError, model.Inexact):
                    return False

            shrink(kernel, kernel.body, still_fails)
            folder = keep / str(seed)
            folder.mkdir(parents=True, exist_ok=True)
            problem = disagreement(tilec, kernel, kernel.results(), flags, folder)
            np.savez(folder / "want.npz", **kernel.results())
            return f"seed {seed}, {' '.join(flags)}: {problem}\n{folder}/k.tile"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilec", default="build/bin/tilec")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument(
        "--only",
        default=",".join(CONFIGURATIONS),
        help="configurations, with commas between",
    )
    parser.add_argument(
        "--keep",
        type=Path,
        default=Path("build/differential"),
        help="where failures go",
    )
    options = parser.parse_args()
    failed = 0
    for seed in range(options.first, options.first + options.count):
        if report := check(options.tilec, seed, options.only.split(","), options.keep):
            print(report, flush=True)
            failed += 1
    print(f"{options.count - failed} kernels agree, {failed} do not")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
