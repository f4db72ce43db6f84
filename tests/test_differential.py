"""A quick run of the random kernels; `make fuzz` has the long one."""

import re
import sys

import pytest
from harness import INSTRUMENTED, ROOT, TILEC

sys.path.insert(0, str(ROOT / "tests" / "differential"))
import differential
from kernels import Kernel


@pytest.mark.parametrize("seed", range(30 if INSTRUMENTED else 120))
def test_random_kernel_agrees_with_numpy(seed, tmp_path):
    assert differential.check(TILEC, tmp_path, seed)[0] is None


@pytest.mark.skipif(INSTRUMENTED, reason="runs no compiled code")
def test_generator_writes_every_builtin():
    table = (ROOT / "compiler" / "front" / "builtin.c").read_text().partition("\n};")[0]
    missing = set(re.findall(r'(?:^    \{|(?:UNARY|BINARY|REDUCTION)\()"(\w+)"', table, re.MULTILINE))
    assert {"abs", "dot", "barrier"} < missing
    missing.remove("embed")  # it reads a file, and is then a const like any other
    seeds = iter(range(2000))
    while missing and (seed := next(seeds, None)) is not None:
        missing -= set(re.findall(r"(\w+)\(", Kernel(seed).source()))
    assert not missing


def test_wrong_result_is_found_and_shrunk(tmp_path):
    """The stand-in for a faulty compiler starts every output at 1."""
    faulty = tmp_path / "tilec"
    faulty.write_text(f'#!/bin/sh\nsed -i "/if k == 0/s/(0)/(1)/g" "$2"\nexec "{TILEC}" "$@"\n')
    faulty.chmod(0o755)
    seed = next(seed for seed in range(20) if differential.check(faulty, tmp_path, seed)[0])
    assert len((tmp_path / str(seed) / "k.tile").read_text()) < len(Kernel(seed).source())
