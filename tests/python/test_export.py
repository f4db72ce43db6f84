"""--emit=pallas: JAX lowers what it writes, and Pallas's TPU interpreter gives NumPy's results."""

import re
import shlex

import exporting
import jax
import numpy as np
import pytest
from directives import check_results, evaluate, read_cases
from harness import ROOT, SAMPLES, TILEC, tilec

# Between them, these need every pass. tests/differential/exported.py runs many more.
CASES = """
    conformance/refs/inout_revisited conformance/refs/halo conformance/refs/masked conformance/sync/exchange
    conformance/sync/pipeline_in_grid conformance/sync/until_small export/rewrites export/types
    export/cores_apart export/copies_of_whole_blocks export/rows_across_tiles
    devices/shift
""".split()


def exported(source, *flags):
    module = {}
    exec(tilec("-", "--emit=pallas", *flags, input=source).stdout, module)
    return module


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    path = ROOT / f"tests/cases/{name}.tile"
    case = next(case for case in read_cases(path) if case.target == "tpu-sim" and case.all("expect"))
    with np.errstate(all="ignore"):
        scope, inputs = evaluate(case)
        command = [TILEC, path, *shlex.split(" ".join(case.all("flags")))]
        check_results(case, scope, exporting.run(command, inputs, fixes_dims=True))


def test_one_export_serves_every_size_and_checks_its_operands():
    matmul = exported((SAMPLES / "matmul.tile").read_text(), "--chip=7x")["matmul"]
    x, y = np.arange(3 * 130, dtype=np.float32).reshape(3, 130) % 5, np.ones((130, 7), np.float32)
    np.testing.assert_array_equal(jax.jit(lambda x, y: matmul(y=y, x=x, interpret=True))(x, y), x @ y)
    large = jax.ShapeDtypeStruct((512, 512), np.float32)
    assert "tpu_custom_call" in exporting.lower(matmul, large, large, chip="7x")
    with pytest.raises(ValueError, match=r"'y' must be float32\(130, 7\), not float32\(129, 7\)"):
        matmul(x, y[1:])


def test_statements_stay_whole():
    assert "acc_ref[...] += jnp.dot(x_ref[...], y_ref[...]," in tilec(SAMPLES / "matmul.tile", "--emit=pallas").stdout
    attention = tilec(SAMPLES / "flash_attention.tile", "-DCAUSAL=true", "--emit=pallas").stdout
    assert not re.search(r"\bt(_\d+)? = ", attention)


def test_a_reshape_across_axes_of_one():
    source = """kernel k(in x: f32[2, 3, 2, 1, 4], out o: f32[2, 2, 4, 1, 3]) {
        o = reshape(x * 2, [2, 2, 4, 1, 3]);
    }"""
    x = np.arange(48, dtype=np.float32).reshape(2, 3, 2, 1, 4)
    np.testing.assert_array_equal(exported(source)["k"](x, interpret=True).ravel(), 2 * x.ravel())


def test_a_reshaped_arange_moves_nothing():
    source = "kernel k(scalar n: i32, out o: f32[6, 5, 2]) { o = reshape(f32(arange(60) % n) / 2, [6, 5, 2]); }"
    assert "concatenate" not in tilec("-", "--emit=pallas", input=source).stdout
    np.testing.assert_array_equal(exported(source)["k"](7, interpret=True).ravel(), np.arange(60) % 7 / 2)


def test_names_and_messages_stay_text():
    source = r"""kernel len(scalar lambda: i32, out jax: i32) { print("\"); raise SystemExit #\n\\", lambda); jax = lambda; }"""
    assert exported(source)["len_1"](lambda_1=3, interpret=True) == 3


def test_settings_are_passed_on():
    source = """@tpu(vmem_limit = 40 << 20, precision = bf16) @grid(parallel i: 2)
        kernel k(in x: f32[256, 128] @block([128, 128], [i, 0], buffers = 1), out o: f32[256, 128] @block([128, 128], [i, 0])) {
            o = dot(x, x);
        }"""
    text = tilec("-", "--emit=pallas", input=source).stdout
    assert "vmem_limit_bytes=40 * 2**20" in text
    assert "pl.Buffered(1)" in text
    assert "highest" not in text
    assert "highest" in tilec("-", "--emit=pallas", input=source.replace(", precision = bf16", "")).stdout


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("dim N; kernel k(scalar at: i32, in x: f32[N], out o: f32[8]) { o = x[ds(at, 8)]; }", "-D"),
        ("@mesh(c: 2) kernel k(out o: i32[2, 128] @vmem) { barrier(); o[c] = c; }", "keep it in hbm"),
        (
            "@mesh(c: 2) kernel k(out o: i32[2, 5], scratch t: i32[5]) { t = c; barrier(); copy(t, o[c]); }",
            "whole tiles",
        ),
        (
            "@mesh(c: 2) kernel k(out o: i32[2, 3, 5], scratch t: i32[5]) { t = c; barrier(); copy(t, o[c, 0]); copy(t, o[1 - c, 1]); }",
            "a matrix of its own",
        ),
        ("@mesh(c: 2, core = sparse_scalar) kernel k() { barrier(); }", "SparseCores"),
        ("kernel k(in x: f32[1 << 20, 1 << 16], out o: f32[8, 128]) { copy(x[:8, :128], o); }", "GB of HBM"),
    ],
)
def test_what_cannot_be_exported(source, reason):
    warned = tilec("check", "-", "--target=tpu-sim", input=source).stderr
    assert "warning:" in warned
    assert "[mosaic]" in warned
    assert reason in warned
    assert tilec("-", "--emit=pallas", input=source, status=1).stderr == warned.replace("warning:", "error:")
