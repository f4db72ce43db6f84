"""The samples give NumPy's results."""

import os
import shutil

import numpy as np
import pytest
from harness import C_FLAGS, SAMPLES, TILEC, command


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def test_add(run_sample):
    x, y = normal(70, 600), normal(70, 600, seed=1)
    np.testing.assert_array_equal(run_sample("add.tile", x=x, y=y)["o"], x + y)


def test_matmul(run_sample):
    x, y = normal(130, 200), normal(200, 150)
    np.testing.assert_allclose(run_sample("matmul.tile", x=x, y=y)["o"], x @ y, atol=1e-3)


def test_softmax(run_sample):
    x = normal(11, 300)
    np.testing.assert_allclose(run_sample("softmax.tile", x=x)["o"], softmax(x), rtol=1e-4)


@pytest.mark.parametrize("causal", ["false", "true"])
def test_flash_attention(run_sample, causal):
    q, k, v = (normal(2, 200, 64, seed=seed) for seed in range(3))
    scores = np.where(np.tri(200, dtype=bool) | (causal == "false"), q @ k.swapaxes(1, 2) / 8, -np.inf)
    got = run_sample("flash_attention.tile", f"-DCAUSAL={causal}", q=q, k=k, v=v)["o"]
    np.testing.assert_allclose(got, softmax(scores) @ v, atol=1e-4)


def test_a_layer_and_its_gradients(run_sample):
    x, w, dy = normal(20, 130), normal(130, 9) / 16, normal(20, 9)
    y = run_sample("training/layer.tile", "--entry=forward", x=x, w=w)["y"]
    np.testing.assert_allclose(y, np.tanh(x @ w), atol=1e-4)
    got = run_sample("training/layer.tile", "--entry=backward", x=x, w=w, y=y, dy=dy)
    np.testing.assert_allclose(got["dx"], dy * (1 - y * y) @ w.T, atol=1e-4)
    np.testing.assert_allclose(got["dw"], x.T @ (dy * (1 - y * y)), atol=1e-4)


def test_c_program_links_no_llvm_and_follows_its_imports(tmp_path):
    folder = shutil.copytree(SAMPLES / "c", tmp_path / "c")
    make = ["make", "-C", folder, f"TILEC={TILEC}", f"LDFLAGS={' '.join(C_FLAGS)}"]
    command(*make, "clean")
    command(*make)
    assert command(folder / "main").stdout == "4.5 25\n0 9\n"
    assert "LLVM" not in command("ldd", folder / "main").stdout
    command(*make, "-q")
    for path in folder.iterdir():
        os.utime(path, (1e9, 1e9))
    (folder / "activation.tile").write_text("fn activate(x) { return -x; }")
    command(*make)
    assert command(folder / "main").stdout == "-4.5 -25\n9.5 -9\n"
