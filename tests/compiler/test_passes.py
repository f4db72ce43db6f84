"""The passes keep a program's meaning: no check that can fail is dropped, and no view moves."""

import os
import random
import subprocess

import numpy as np
import pytest
from harness import TARGETS, TILEC, run, tilec

ROUNDS = int(os.environ.get("TILEC_ROUNDS", "60"))
OPERATORS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} / {})": lambda a, b: a // b if b else 0,
    "({} % {})": lambda a, b: a % b if b else 0,
    "({} & {})": lambda a, b: a & b,
    "cdiv({}, {})": lambda a, b: -(-a // b) if b else 0,
    "minimum({}, {})": min,
    "maximum({}, {})": max,
}


def expression(generator, depth):
    """An i32 expression that is not a constant: its text, and its value as a function of the variables."""
    if depth == 0:
        name = generator.choice("iitnM")
        return name, lambda variables: variables[name]
    form, apply = generator.choice(list(OPERATORS.items()))
    constant = generator.choice([0, 1, 2, 4, 4, 7, -1, 2**31 - 1])
    left = expression(generator, depth - 1)
    right = generator.choice([(str(constant), lambda _: constant)] * 2 + [expression(generator, 0)])
    (a, first), (b, second) = generator.choice([(left, right), (left, right), (right, left)])
    return form.format(
        a, b
    ), lambda variables: (apply(first(variables), second(variables)) + 2**31) % 2**32 - 2**31


def test_an_index_faults_just_when_it_is_outside():
    generator = random.Random(0)
    for _ in range(ROUNDS):
        index, position = expression(generator, generator.randint(0, 3))
        (low, lesser), (high, greater) = (expression(generator, generator.randint(0, 1)) for _ in range(2))
        M, n = generator.choice([1, 4, 7, 8, 9]), generator.choice([-1, 0, 3, 8])
        steps, count = generator.choice([("M", M), ("cdiv(M, 4)", -(-M // 4)), ("M / 4", M // 4), ("3", 3)])
        array, extent = generator.choice([("x", M), ("y", 8)])
        source = f"""dim M; @grid(i: {steps}) kernel k(scalar n: i32, in x: i32[M], in y: i32[8], inout o: i32) {{
            for t in 0..n {{ if {low} < {high} {{ o += {array}[{index}]; }} }} }}"""
        points = [{"i": i, "t": t, "n": n, "M": M} for i in range(count) for t in range(n)]
        read = [position(point) for point in points if lesser(point) < greater(point)]
        words = [TILEC, "run", "-", "--target=tpu-sim", f"M={M}", f"n={n}", "x=iota", "y=iota", "o=0"]
        done = subprocess.run(words, input=source, text=True, capture_output=True)
        if all(0 <= at < extent for at in read):
            assert done.stdout == f"{sum(read)}\n", f"{source} {words}\n{done.stderr}"
        else:
            assert f"is outside axis 0 of '{array}'" in done.stderr, f"{source} {words}"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "views", ["[1:, ::2][::2, 1:][1]", "[None, 2][:, None, 1::3][0]", "[:, None, 3][2:5, :][:, 0]"]
)
def test_merged_views(views, target):
    x = np.arange(48, dtype=np.int32).reshape(6, 8)
    wanted = eval(f"x{views}")
    shape = list(wanted.shape)
    source = f"kernel k(in x: i32[6, 8], out a: i32{shape}, out b: i32{shape}) {{ let v = x; a = x{views}; b = v{views}; }}"
    assert tilec("-", "--emit=ir", input=source).stdout.count("= view") == 1
    for result in run(source, f"--target={target}", x=x).values():
        np.testing.assert_array_equal(result, wanted)


def test_a_load_is_not_reused_past_a_write_through_another_name():
    source = """kernel k(scalar i: i32, inout x: f32[2, 4], out o: f32[4]) {
        ref row = x[i];
        let before = x[0];
        for t in 0..i + 2 { row += x[0]; }
        o = x[0] - before;
    }"""
    assert run(source, i=0, x="ones")["o"].tolist() == [3] * 4


@pytest.mark.parametrize("target", TARGETS)
def test_an_inline_kernel_captures_for_its_index_map(target):
    source = """const bias = f32(arange(128));
    program p(scalar pick: i32[2], scalar n: i32, in x: f32[3, 8, 128], out o: f32[2, 8, 128]) {
        let shift = n - 1;
        @grid(i: n)
        kernel(in a = x @block([None, 8, 128], [pick[i] + shift, 0, 0]), out b = o @block([None, 8, 128], [i, 0, 0])) {
            b = a + bias + f32(pick[i]);
        }
    }"""
    x = np.arange(3 * 8 * 128, dtype=np.float32).reshape(3, 8, 128)
    got = run(source, f"--target={target}", pick="[1,0]", n=2, x=x)["o"]
    np.testing.assert_array_equal(got, x[[2, 1]] + np.arange(128) + np.array([1, 0])[:, None, None])
