"""The GPU benchmark builds, and its kernels give the processor's results at its tuned sizes. Nothing is timed."""

import json
import os
import sys

import pytest
from harness import BUILD, INSTRUMENTED, ROOT, TILEC, command, compile_c, tilec

pytestmark = pytest.mark.skipif(INSTRUMENTED, reason="the emulator is slow under the sanitizers")

BENCH = ROOT / "bench/gpu"
TUNED = json.loads((ROOT / "bench/tuned-cuda.json").read_text())
PRODUCT = "M=136 N=264 K=144"


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("matmul_4096", f"--entry=matmul {PRODUCT}"),
        ("matmul_i8", f"--entry=matmul_i8 {PRODUCT} x=ones w=ones"),
        ("matmul_f32", "--entry=matmul -DT=f32 M=40 N=132 K=100"),
        ("dense_gelu", f"--entry=dense_gelu {PRODUCT}"),
        ("gemv", "--entry=gemv M=5"),
        ("softmax", "--entry=softmax M=3"),
        ("layernorm", "--entry=layernorm M=3"),
        ("add_rmsnorm", "--entry=add_rmsnorm M=3"),
        ("transpose", "--entry=flip M=72 N=132"),
    ],
)
def test_row(row, words, monkeypatch):
    monkeypatch.setenv("TILE_EMULATOR_GPU", "sm_90")
    sizes = [f"-D{name}={value}" for name, value in TUNED.get(row, {}).items()]
    tilec(
        "compare",
        BENCH / "kernels.tile",
        "--target=cuda",
        "--gpu=sm_90a",
        "--one-entry",
        *sizes,
        *words.split(),
    )


def test_a_folder_is_built_that_can_report(tmp_path):
    (tmp_path / "tuned.json").write_text('{"gelu": {"RUN": 512, "--warps": 2}}')
    words = ["build", tmp_path, "gelu", "--tilec", TILEC, "--tuned", tmp_path / "tuned.json"]
    command(sys.executable, "-B", BENCH / "compare.py", *words)
    assert b".maxntid 64" in (tmp_path / "gelu.so").read_bytes()
    times = "{'a': 1.0, 'b': 'failed'}, {'tilec': {'a': 2.0, 'b': 'wrong'}, 'jax': {'a': 3.0, 'b': 1.0}}, ['a', 'b']"
    said = command(
        sys.executable, "-c", f"import chart, compare; compare.report({times})", cwd=tmp_path
    ).stdout
    assert "| a | 2.000 | 3.000 | 1.000 | 0.500 | 1.500 |" in said and "over 1 of 2 rows" in said


def test_the_timer_of_calls_runs(tmp_path):
    tilec(
        BENCH / "kernels.tile",
        "--target=cuda",
        "--entry=gelu",
        "--one-entry",
        "-DRUN=64",
        "-o",
        tmp_path / "k.o",
    )
    driver = os.environ["TILE_CUDA_DRIVER"]
    library = driver if driver.startswith(str(BUILD)) else f"-l:{driver}"
    assert (
        "times as long"
        in command(compile_c(tmp_path / "call", BENCH / "call.c", tmp_path / "k.o", library)).stdout
    )
