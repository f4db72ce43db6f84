#!/usr/bin/env python3
"""Runs seeded random kernels under several configurations, against NumPy, and shrinks any that disagree."""

import argparse
import functools
import multiprocessing
import os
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
SIMULATOR = ["--target=tpu-sim", "--relax-layout", "-Wno-block-shape", "--vmem-limit=64000000"]
TOO_LARGE = "too large for the simulated chip"  # padding does that to some random shapes


def configurations(seed, kernel):
    """Each kernel meets both levels, both vector widths and both thread counts; seeds pair them differently."""
    widths = ["--cpu=native", f"--cpu={NARROW_CPU}"][:: -1 if seed % 3 == 2 else 1]
    threads = ["--threads=3", "--threads=1"][:: -1 if seed % 4 == 3 else 1]
    return [
        *map(list, zip(["-O2", "-O0"], widths, threads, strict=True)),
        *[SIMULATOR] * (not kernel.is_wide),
    ]


def compare(want, got):
    for name, expected in want.items():
        same = (got[name] == expected) | ((got[name] != got[name]) & (expected != expected))
        if not same.all():
            at = tuple(int(i) for i in np.argwhere(~same)[0])
            return f"{name}{list(at)} is {got[name][at]}, not {expected[at]} ({(~same).sum()} of {same.size} differ)"
    return None


def save(kernel, folder):
    (folder / "k.tile").write_text(kernel.source())
    np.savez(folder / "in.npz", **kernel.inputs())


def disagreement(tilec, kernel, want, flags, folder):
    """What went wrong with the kernel that is saved in `folder`, or None."""
    command = [tilec, "run", folder / "k.tile", *flags, "-o", folder / "out.npz"]
    command += [f"{name}={folder}/in.npz" for name in kernel.inputs()]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    except subprocess.TimeoutExpired:
        return "no result in time [timeout]"
    if "[vmem-limit]" in done.stderr or "[smem-limit]" in done.stderr:
        return TOO_LARGE
    if done.returncode:
        return f"exit status {done.returncode}\n{done.stderr[:1500]}"
    if sorted(done.stdout.splitlines()) != want.printed:
        return f"printed {done.stdout.splitlines()[:8]}, not {want.printed[:8]}"
    with np.load(folder / "out.npz") as got:
        return compare(want.arrays, dict(got))


def shrink(statements, still_fails):
    """Removes every statement that the failure does not need."""
    for at in reversed(range(len(statements))):
        statement = statements.pop(at)
        if not still_fails():
            statements.insert(at, statement)
            for body in statement.bodies:
                shrink(body, still_fails)


def kind_of(problem):
    kinds = problem and re.findall(r"\[[a-z-]+\]$|status -\d+|^too large", problem, re.MULTILINE)
    return problem and (kinds or ["wrong"])[0]


def keep_small(tilec, kernel, flags, problem, folder):
    """Leaves the smallest kernel that fails in the same way in `folder`, and says how it fails."""

    def failure():
        save(kernel, folder)
        return disagreement(tilec, kernel, kernel.results(), flags, folder)

    def still_fails():
        try:
            return kind_of(failure()) == kind_of(problem)
        except (KeyError, model.Inexact):
            return False

    folder.mkdir(parents=True, exist_ok=True)
    shrink(kernel.body, still_fails)
    shrink(kernel.constants, still_fails)
    np.savez(folder / "want.npz", **kernel.results().arrays)
    return failure() or f"only now and then, {problem}"


def check(tilec, keep, seed):
    """Returns a report of the first configuration that disagrees or None, and whether the simulator ran it."""
    kernel = Kernel(seed)
    with tempfile.TemporaryDirectory() as temporary:
        save(kernel, Path(temporary))
        for flags in configurations(seed, kernel):
            problem = disagreement(tilec, kernel, kernel.expected, flags, Path(temporary))
            if problem == TOO_LARGE and flags is SIMULATOR:
                return None, False
            if problem:
                problem = keep_small(tilec, kernel, flags, problem, keep / str(seed))
                return f"seed {seed}, {' '.join(flags)}: {problem}\n{keep / str(seed)}/k.tile", False
    return None, not kernel.is_wide


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilec", default="build/bin/tilec")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, default=Path("build/differential"), help="where failures go")
    options = parser.parse_args()
    os.environ["TILEC_VERIFY"] = "1"
    seeds, failed, simulated = range(options.first, options.first + options.count), 0, 0
    with multiprocessing.Pool(options.jobs) as pool:
        outcomes = pool.imap(functools.partial(check, options.tilec, options.keep), seeds)
        for done, (report, was_simulated) in enumerate(outcomes, 1):
            failed += bool(report)
            simulated += was_simulated
            if report:
                print(report, flush=True)
            if done % 500 == 0 or done == options.count:
                print(
                    f"{done - failed} kernels agree, {simulated} of them on tpu-sim too; {failed} do not",
                    flush=True,
                )
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
