"""A quick run of the random kernels; `make fuzz` has the long one."""

import platform
import re
import sys

import pytest
from harness import INSTRUMENTED, ROOT, TILEC

sys.path.insert(0, str(ROOT / "tests" / "differential"))
import differential
import ways
from additions import Additions
from kernels import Kernel
from patterns import Patterns


@pytest.mark.parametrize("seed", range(30 if INSTRUMENTED else 120))
def test_random_kernel_agrees_with_numpy(seed, tmp_path):
    assert differential.check(TILEC, tmp_path, seed)[0] is None


@pytest.mark.parametrize("seed", range(1 if INSTRUMENTED else 3))
def test_instruction_patterns_agree_with_numpy(seed, tmp_path):
    assert differential.check(TILEC, tmp_path, seed, ways.each_level, Patterns)[0] is None


@pytest.mark.parametrize("seed", range(2 if INSTRUMENTED else 8))
def test_narrow_types_views_and_run_time_extents_agree_with_numpy(seed, tmp_path):
    report, agreed = differential.check(TILEC, tmp_path, seed, generate=Additions)
    assert report is None and len(agreed) == 3


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    if INSTRUMENTED or platform.machine() != "x86_64":
        pytest.skip("needs a plain x86-64 build")
    return ways.Objects(tmp_path_factory.mktemp("callers"))


@pytest.mark.xdist_group("objects")
@pytest.mark.parametrize("seed", range(1000, 1020))
def test_random_object_agrees_on_other_processors(seed, objects, tmp_path):
    report, agreed = differential.check(TILEC, tmp_path, seed, objects)
    assert report is None and len(agreed) == 3


@pytest.mark.skipif(INSTRUMENTED, reason="runs no compiled code")
def test_generator_writes_every_builtin():
    table = (ROOT / "compiler" / "front" / "builtins" / "builtin.c").read_text().partition("\n};")[0]
    missing = set(re.findall(r'(?:^    \{|(?:UNARY|BINARY|REDUCTION)\()"(\w+)"', table, re.MULTILINE))
    assert {"abs", "dot", "barrier"} < missing
    missing.remove("embed")  # it reads a file, and is then a const like any other
    seeds = iter(range(2000))
    while missing and (seed := next(seeds, None)) is not None:
        missing -= set(re.findall(r"(\w+)\(", Kernel(seed).source()))
    assert not missing


@pytest.mark.xdist_group("objects")
@pytest.mark.parametrize("links", [False, True])
def test_wrong_result_is_found_and_shrunk(links, request, tmp_path):
    """The stand-in for a faulty compiler starts every output at 1."""
    faulty, choose = tmp_path / "tilec", request.getfixturevalue("objects") if links else ways.usual
    faulty.write_text(f'#!/bin/sh\nsed -i "s/)(0);/)(1);/" "${1 if links else 2}"\nexec "{TILEC}" "$@"\n')
    faulty.chmod(0o755)
    seed = next(seed for seed in range(20) if differential.check(faulty, tmp_path, seed, choose)[0])
    assert len((tmp_path / str(seed) / "k.tile").read_text()) < len(Kernel(seed).source())
