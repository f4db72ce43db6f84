"""The source that the importer writes, its command, and what it says when something is wrong."""

import inspect
import os
import sys
import types

import harness
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tilec.pallas
from comparing import like, normal
from jax.experimental import pallas as pl
from tilec.pallas.__main__ import main

MODULE = """\
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def softmax_kernel(*refs):
    x_ref, o_ref = refs
    max = x_ref[...].max(axis=1, keepdims=True)
    weights = jnp.exp(x_ref[...] - max)
    o_ref[...] = weights / weights.sum(axis=1)[:, None]


def softmax(x, rows=8):
    spec = pl.BlockSpec((rows, x.shape[1]), lambda row: (row, 0))
    call = pl.pallas_call(softmax_kernel, x, grid=len(x) // rows, in_specs=[spec], out_specs=spec)
    return call(x) * 100


def spectrum(x):
    return jnp.fft.rfft(x).real
"""
EXPECTED = """
@grid(parallel row: 2)  // kernels.py:16
kernel softmax_kernel(  // kernels.py:6
    in x_ref: f32[32, 128] @block([16, 128], [row, 0]),  // kernels.py:14
    out o_ref: f32[32, 128] @block([16, 128], [row, 0]),  // kernels.py:14
) {
    let max_ = max(x_ref, axis = 1, keepdims = true);  // kernels.py:8
    let weights = exp(x_ref - max_);  // kernels.py:9
    o_ref = weights / sum(weights, axis = 1, keepdims = true);  // kernels.py:10
}

program softmax(in x: f32[32, 128], out result: f32[32, 128]) {  // kernels.py:13
    scratch t: f32[32, 128];  // kernels.py:16
    softmax_kernel(x, t);  // kernels.py:16
    kernel() {  // kernels.py:16
        result = t * 100.0;  // kernels.py:16
    }
}
"""


def test_the_command_writes_readable_source(tmp_path):
    (tmp_path / "kernels.py").write_text(MODULE)
    words = "-m tilec.pallas kernels:softmax f32[32,128] -D rows=16 -o softmax.tile".split()
    environment = os.environ | {"PYTHONPATH": os.path.dirname(tilec.__path__[0])}
    harness.command(sys.executable, *words, cwd=tmp_path, env=environment)
    assert (tmp_path / "softmax.tile").read_text().partition("\n")[2] == EXPECTED
    x = normal(32, 128)
    result = tilec.compile(tmp_path / "softmax.tile").softmax(x)
    np.testing.assert_allclose(result, np.exp(x) / np.exp(x).sum(1, keepdims=True) * 100, rtol=1e-5)


def test_the_command_refuses(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "kernels.py").write_text(MODULE)
    assert main(["kernels.py:spectrum", "f32[8]", "-o", "k.tile"]) == 1
    assert "kernels.py:20: error: cannot import 'fft'" in capsys.readouterr().err
    assert main(["kernels.py:softmax", "f32[8,128]", "-o", "nowhere/k.tile"]) == 2
    assert not (tmp_path / "k.tile").exists()
    for words, complaint in (
        (["kernels.py:softmax", "f33[8]"], "is not a type"),
        (["json:soft"], "has no 'soft'"),
    ):
        with pytest.raises(SystemExit, match="2"):
            main(words)
        assert complaint in capsys.readouterr().err


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if text in line)}"


def test_a_refusal_names_the_primitive_and_the_line():
    def kernel(o_ref):
        o_ref[...] = jax.lax.lgamma(o_ref[...])

    with pytest.raises(tilec.pallas.UnsupportedError) as raised:
        tilec.pallas.export(pl.pallas_call(kernel, like(normal(8))))
    assert str(raised.value).startswith(line_of(kernel, "lgamma") + ": error: cannot import 'lgamma'")
    with pytest.raises(tilec.pallas.UnsupportedError, match="no element type for complex64"):
        tilec.pallas.export(lambda x: x, np.complex64(1))


@pytest.mark.parametrize("target", harness.TARGETS)
def test_a_fault_points_at_the_python_line(target):
    def kernel(x_ref, at_ref, o_ref):
        doubled = x_ref[at_ref[...]] * 2
        o_ref[...] = doubled

    function = tilec.pallas.jit(pl.pallas_call(kernel, like(normal())), target=target)
    with pytest.raises(tilec.Fault, match=r"\[bounds\]") as raised:
        function(normal(4), 4)
    assert f"note: imported from {line_of(kernel, 'doubled =')}\n" in str(raised.value)


def test_a_diagnostic_points_at_the_block_spec():
    def function(x):
        narrow = pl.BlockSpec((2, 128), lambda i: (i, 0))
        return pl.pallas_call(
            lambda x_ref, o_ref: o_ref.set(x_ref[...]), like(x[:2]), grid=8, in_specs=[narrow]
        )(x)

    with pytest.raises(tilec.CompileError, match=r"\[block-shape\]") as raised:
        tilec.pallas.jit(function, target="tpu-sim")(normal(16, 128))
    assert f"note: imported from {line_of(function, 'narrow =')}\n" in str(raised.value)


def test_printing_and_checking(capfd):
    def kernel(x_ref, o_ref):
        pl.debug_print('step {} of "x" \\ {}', pl.program_id(0), x_ref[...])
        pl.debug_check(x_ref[0] < 2, "x is too {{large}}")
        o_ref[...] = x_ref[...]

    spec, x = pl.BlockSpec((2,), lambda i: (i,)), np.arange(4, dtype=np.int32)
    call = pl.pallas_call(kernel, like(x), grid=2, in_specs=[spec], out_specs=spec)
    tilec.pallas.jit(call)(x)
    assert capfd.readouterr().out == 'step 0 of "x" \\ [0 1]\nstep 1 of "x" \\ [2 3]\n'
    with pl.enable_debug_checks(), pytest.raises(tilec.Fault, match="x is too"):
        tilec.pallas.jit(call)(x)


def test_jit_compiles_once_for_each_signature():
    traced = []

    @tilec.pallas.jit(static_argnames="power")
    def function(x, power, *, shift=0):
        traced.append(power)
        return x**power + shift

    x = np.float32([1, 2])
    results = [
        function(x, 2),
        function(x + 1, 2),
        function(x, 3),
        function(x, power=2, shift=x),
        function(x[:1], 2),
    ]
    assert [result.tolist() for result in results] == [[1, 4], [4, 9], [1, 8], [2, 6], [1]]
    assert traced == [2, 3, 2, 2]
    assert jax.jit(jax.vmap(lambda x: function(x, 2) + 1))(jnp.stack([x, x + 2])).tolist() == [
        [2, 5],
        [10, 17],
    ]


def test_constants_are_exact_in_the_source():
    floats = np.float32([0.1, -0.0, 1e-45, 3.4028235e38, -np.inf, np.nan])
    constants = floats, floats.astype(jnp.bfloat16), np.uint32([[2**32 - 1], [0]]), normal(70, 70) > 0
    results = tilec.compile_source(tilec.pallas.export(lambda: constants, name="constants")).constants()
    assert [result.tobytes() for result in results] == [constant.tobytes() for constant in constants]


def test_the_command_puts_large_constants_in_files(tmp_path, monkeypatch):
    table = normal(100, 100, dtype=jnp.bfloat16)
    monkeypatch.setitem(sys.modules, "tables", types.SimpleNamespace(row=lambda at: jnp.asarray(table)[at]))
    assert main(["tables:row", "i32", "-o", str(tmp_path / "k.tile")]) == 0
    assert (tmp_path / "k.tile").stat().st_size < 2000
    assert tilec.compile(tmp_path / "k.tile").row(-2).tobytes() == table[-2].tobytes()
