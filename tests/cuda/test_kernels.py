"""The cases and the random kernels on the cuda target, and what NVIDIA's assembler says of their PTX."""

import dataclasses
import math
import os
import sys

import numpy as np
import pytest
from assembler import assemble
from directives import check, read_cases
from harness import INSTRUMENTED, ON_EMULATOR, ROOT, SAMPLES, TILEC, run, tilec

sys.path.insert(0, str(ROOT / "tests" / "differential"))
import differential
import ways

FOLDER = "tests/cases" if os.environ.get("TILEC_ALL_CASES") or not ON_EMULATOR else "tests/cases/conformance"
LEFT_OUT = {
    "long_sums": "too long for the emulator" if ON_EMULATOR else None,
    "blocks_of_run_time_size": "on a GPU, a block with pad = edge has a fixed size",
}
ON_ONE_DEVICE = [path for path in sorted(SAMPLES.glob("*.tile")) if "@devices" not in path.read_text()]
# Whatever runs on the processor, unless it is about the processor.
CASES = [
    dataclasses.replace(case, target="cuda")
    for path in sorted((ROOT / FOLDER).rglob("*.tile"))
    for case in read_cases(path)
    if case.target == "cpu" and path.parent.name not in ("cpu", "devices") and "--cpu" not in " ".join(case.all("flags"))
]


@pytest.mark.parametrize("case", CASES[::8] if INSTRUMENTED else CASES, ids=str)
def test_case(case):
    if reason := LEFT_OUT.get(case.path.stem):
        pytest.skip(reason)
    with np.errstate(all="ignore"):
        check([str(TILEC)], case)


@pytest.mark.parametrize("seed", range(4 if INSTRUMENTED else 9))
def test_random_kernel_agrees_with_numpy(seed, tmp_path):
    assert differential.check(TILEC, tmp_path, seed, ways.on_gpu)[0] is None


@pytest.mark.parametrize(
    ("call", "model"),
    [
        ("erf(x)", lambda x, y: np.vectorize(math.erf)(x)),
        ("pow(x, y)", np.power),
        ("x % y", np.mod),
        ("sin(x)", lambda x, y: np.sin(x)),
    ],
)
def test_doubles_that_the_processor_leaves_to_its_library(call, model):
    random, edges = np.random.default_rng(0), [0, -0.0, 1, -1, 2, -2, 0.5, 3, np.inf, -np.inf, np.nan, 5e-324]
    x = np.concatenate([np.repeat(edges, 12), random.normal(0, 2, 56), 10 ** random.uniform(-300, 300, 56)])
    y = np.concatenate([np.tile(edges, 12), random.normal(0, 20, 56), random.normal(0, 1, 56)])
    source = f"kernel k(in x: f64[256], in y: f64[256], out o: f64[256]) {{ o = {call}; }}"
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            run(source, "--target=cuda", x=x, y=y)["o"], model(x, y), rtol=1e-15, atol=1e-323
        )


@pytest.mark.skipif(INSTRUMENTED, reason="the plain build's PTX is the same")
@pytest.mark.parametrize(
    "words",
    [*([path] for path in ON_ONE_DEVICE), [SAMPLES / "matmul.tile", "-DT=bf16", "-DBK=32"]],
    ids=lambda words: words[0].stem,
)
def test_ptxas_accepts_the_samples(words, tmp_path):
    tilec(*words, "-g", "-o", tmp_path / "k.ptx")
    assert ".loc" in (text := (tmp_path / "k.ptx").read_text()) and ", debug" not in text
    said = assemble(tmp_path / "k.ptx", "-arch=sm_90")
    if len(words) > 1:
        assert "0 bytes stack frame, 0 bytes spill stores" in said
