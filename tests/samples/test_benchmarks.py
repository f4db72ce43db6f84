"""The benchmarks' kernels give NumPy's results. Nothing is timed."""

import json
import runpy
import sys

import numpy as np
import pytest
from harness import INSTRUMENTED, ROOT, TILEC

BENCH = ROOT / "bench"
sys.path.insert(0, str(BENCH))
import compare  # noqa: E402

SUITES = [runpy.run_path(str(BENCH / name)) for name in ("suite.py", "idioms.py")]
ROWS = {name: (suite["SOURCE"], row) for suite in SUITES for name, row in suite["ROWS"].items()}
INFERENCE = runpy.run_path(str(BENCH / "inference.py"))
TUNED = json.loads((BENCH / "tuned.json").read_text())


@pytest.mark.skipif(INSTRUMENTED, reason="Python cannot load a sanitized library")
@pytest.mark.parametrize("name", ROWS)
def test_row(name):
    source, row = ROWS[name]
    entry, inputs = row.get("entry", name), compare.make_inputs(row)
    want = row["numpy"](*inputs)
    flags = [f"-D{key}={value}" for key, value in (TUNED.get(name, {}) | row.get("defines", {})).items()]
    got = compare.bind_tilec(
        [TILEC, BENCH / source, *flags, "--one-entry", "--entry", entry], entry, inputs, want
    )()
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max() * (want.dtype.kind == "f"))


@pytest.mark.skipif(INSTRUMENTED, reason="Python cannot load a sanitized library")
@pytest.mark.parametrize("name", INFERENCE["ROWS"])
def test_inference_row(name):
    row = INFERENCE["ROWS"][name]
    entry, inputs = row.get("entry", name), compare.make_inputs(row)
    want = row["numpy"](*inputs)
    source = BENCH / row.get("source", INFERENCE["SOURCE"])
    assert compare.is_right(
        compare.bind_tilec([TILEC, source, "--one-entry", "--entry", entry], entry, inputs, want)(), want
    )
