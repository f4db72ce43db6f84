"""The .tile files under tests/cases, on the targets that each names."""

import dataclasses
import shlex

import numpy as np
import pytest
from directives import check, read_cases
from harness import INSTRUMENTED, ROOT, TILEC, tilec

CASES = [case for path in sorted((ROOT / "tests/cases").rglob("*.tile")) for case in read_cases(path)]
RUNNING = [case for case in CASES if case.all("expect") or case.all("fault")]
# One variant of each file; one that is also refused may not compile without its inputs.
REFUSED = {case.path for case in CASES if case.all("error")}
COMPILING = list({(c.path, c.target): c for c in RUNNING if c.path not in REFUSED}.values())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    with np.errstate(all="ignore"):
        check([str(TILEC)], case)


@pytest.mark.skipif(INSTRUMENTED, reason="the plain build covers it")
@pytest.mark.parametrize("case", [case for case in RUNNING if "conformance" in case.path.parts], ids=str)
def test_case_without_optimisation(case):
    test_case(dataclasses.replace(case, directives=[*case.directives, ("flags", "-O0")]))


@pytest.mark.parametrize("case", [case for case in COMPILING if "conformance" in case.path.parts], ids=str)
def test_text_form_round_trips_after_every_pass(case):
    flags = [flag for text in case.all("flags") for flag in shlex.split(text)]
    done = tilec(case.path, "--emit=ir", "--dump-after=all", f"--target={case.target}", *flags)
    dumps = [
        part[part.index("tir 1") : part.rindex("\n}\n") + 3] for part in done.stderr.split("// after ")[1:]
    ]
    assert dumps[-1] == done.stdout
    for dump in dict.fromkeys(dumps if case.target == "cpu" and not INSTRUMENTED else dumps[-1:]):
        assert tilec("opt", "-", input=dump).stdout == dump
