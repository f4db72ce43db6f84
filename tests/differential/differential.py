#!/usr/bin/env python3
"""Runs seeded random kernels under several configurations, against NumPy, and shrinks any that disagree."""

import argparse
import collections
import functools
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import additions
import model
import numpy as np
import ways
from kernels import Kernel
from patterns import KERNELS, Patterns
from products import Products

TOO_LARGE = "too large for the simulated chip"  # padding does that to some random shapes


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


def disagreement(tilec, kernel, want, way, folder):
    """What went wrong with the kernel that is saved in `folder`, or None."""
    try:
        printed, got = way(tilec, kernel, folder)
    except subprocess.TimeoutExpired:
        return "no result in time [timeout]"
    except subprocess.CalledProcessError as failure:
        is_too_large = way is ways.SIMULATOR and re.search(r"\[[sv]mem-limit\]", failure.stderr)
        return TOO_LARGE if is_too_large else f"exit status {failure.returncode}\n{failure.stderr[:1500]}"
    if sorted(printed.splitlines()) != want.printed:
        return f"printed {printed.splitlines()[:8]}, not {want.printed[:8]}"
    return compare(want.arrays, got)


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


def keep_small(tilec, kernel, way, problem, folder):
    """Leaves the smallest kernel that fails in the same way in `folder`, and says how it fails."""

    def failure():
        save(kernel, folder)
        return disagreement(tilec, kernel, kernel.results(), way, folder)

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


def check(tilec, keep, seed, choose=ways.usual, generate=Kernel):
    """Returns a report of the first way that disagrees or None, and the names of those that agreed."""
    kernel, agreed = generate(seed), []
    with tempfile.TemporaryDirectory() as temporary:
        save(kernel, Path(temporary))
        for way in choose(seed, kernel):
            problem = disagreement(tilec, kernel, kernel.expected, way, Path(temporary))
            if problem not in (None, TOO_LARGE):
                problem = keep_small(tilec, kernel, way, problem, keep / str(seed))
                return f"seed {seed}, {way}: {problem}\n{keep / str(seed)}/k.tile", agreed
            agreed += [str(way)] * (problem is None)
    return None, agreed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilec", default="build/bin/tilec")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, default=Path("build/differential"), help="where failures go")
    parser.add_argument("--objects", action="store_true", help="link objects, for other processors too")
    parser.add_argument("--cuda", action="store_true", help="run on the cuda target instead")
    parser.add_argument("--patterns", action="store_true", help=f"each seed is {KERNELS} small kernels")
    parser.add_argument(
        "--additions", action="store_true", help="small kernels with narrow types, views and more"
    )
    parser.add_argument("--products", action="store_true", help="large products, on the cuda target")
    options = parser.parse_args()
    generate, each = (Patterns, KERNELS) if options.patterns else (Kernel, 1)
    generate, each = (additions.Additions, additions.KERNELS) if options.additions else (generate, each)
    seeds, failed, runs = range(options.first, options.first + options.count), 0, collections.Counter()
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(options.jobs) as pool:
        choose = ways.on_gpu if options.cuda else ways.each_level if options.patterns else ways.usual
        generate, choose = (Products, ways.on_hopper) if options.products else (generate, choose)
        choose = ways.Objects(Path(folder)) if options.objects else choose
        outcomes = pool.imap(
            functools.partial(check, options.tilec, options.keep, choose=choose, generate=generate), seeds
        )
        for done, (report, agreed) in enumerate(outcomes, 1):
            failed += bool(report)
            runs.update(agreed)
            if report:
                print(report, flush=True)
            if done * each % 500 == 0 or done == options.count:
                print(f"{(done - failed) * each} kernels agree; {failed} seeds do not", flush=True)
    for way, count in sorted(runs.items()):
        print(f"{count * each:7} {way}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
