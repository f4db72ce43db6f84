"""One object serves every width."""

import numpy as np
import pytest
from harness import run, tilec

ROWS = """
import "std/softmax.tile"; import "std/norms.tile";
dim M, N;
@grid(parallel i: cdiv(M, 4))
kernel k(in x: f32[M, N] @block([4, N], [i, 0]), in w: f32[N], out a: f32[M, N] @block([4, N], [i, 0]),
         out b: f32[M, N] @block([4, N], [i, 0]), out at: i32[M, 3] @block([4, 3], [i, 0])) {
    a = softmax(x);
    b = log_softmax(x) + layer_norm(x, w) + rms_norm(x) + logsumexp(x, keepdims = true);
    at = transpose([argmax(x, 1), argmin(x, 1), sum(x > 0, 1)]);
}"""


@pytest.mark.parametrize("width", [1, 32, 1111])
def test_the_standard_library_takes_rows_as_they_are(width):
    x, w = np.split(np.random.default_rng(width).normal(size=(12, width)).astype(np.float32), [11])
    got = run(ROWS, x=x, w=w[0])
    total, centred = np.exp(x).sum(1, keepdims=True), x - x.mean(1, keepdims=True)
    norms = centred / np.sqrt(x.var(1, keepdims=True) + 1e-5) * w
    norms += x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(got["a"], np.exp(x) / total, rtol=1e-5)
    np.testing.assert_allclose(got["b"], x + norms, atol=1e-5)
    np.testing.assert_array_equal(got["at"], np.stack([x.argmax(1), x.argmin(1), (x > 0).sum(1)], 1))


def test_the_dims_stay_dims_but_on_a_tpu():
    assert "[M, N](" in tilec("-", "--emit=ir", input=ROWS).stdout
    assert "-D N=" in tilec("check", "-", "--target=tpu-sim", input=ROWS, status=1).stderr


@pytest.mark.parametrize(
    ("shape", "axes"), [((1 << 18, 3), 0), ((1 << 18, 3), (0, 1)), ((1, 1 << 22), (0, 1))]
)
def test_long_sums_do_not_drift(shape, axes):
    x = np.full(shape, 0.1, np.float32)
    result, total = ("f32[N]", "sum(x, 0)") if axes == 0 else ("f32", "sum(x)")
    source = f"dim M, N; kernel k(in x: f32[M, N], out o: {result}) {{ o = {total}; }}"
    np.testing.assert_allclose(run(source, x=x)["o"], x.sum(axes, np.float64), rtol=3e-6)
    x[0, 0] = np.inf
    assert run(source, x=x)["o"].flat[0] == np.inf
