"""Kernels without products: that their accesses are wide and early, and their results NumPy's."""

import numpy as np
import pytest
from harness import ROOT, run, tilec

KERNELS = ROOT / "bench/gpu/kernels.tile"


def aligned_version(*words):
    return tilec(KERNELS, *words, "--emit=ptx").stdout.split(".entry")[1]


@pytest.mark.parametrize("shape", [(200, 136), (37, 131), (8, 4)])
def test_a_loop_copies_its_blocks_ahead(shape):
    words = ["--target=cuda", "--entry=column_sum", "--one-entry"]
    assert "cp.async.wait_group 2;" in aligned_version(*words)
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
    np.testing.assert_array_equal(run(KERNELS, *words, x=x)["o"], x.sum(0))


def test_the_aligned_slices_of_a_window_are_loaded_as_vectors():
    words = ["--target=cuda", "--entry=stencil", "--one-entry"]
    assert aligned_version(*words).count("ld.global.nc.v4") == 3 * 4
    x = np.random.default_rng(0).integers(-99, 99, (40, 132)).astype(np.float32)
    p = np.pad(x, 1)
    want = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * x
    np.testing.assert_array_equal(run(KERNELS, *words, x=x)["o"], want)
