"""Parallel steps that share memory: what stays parallel, and that no result depends on the threads."""

import itertools
import random
import re
import subprocess

import numpy as np
import pytest
from harness import TILEC, tilec

PASSES = "--passes=infer-memory,check-parallel,fold,cse,dce,guard-steps,split-accumulators"


def parallel_axes(source):
    """Those of the first grid, once the steps that may share have been put in order."""
    text = tilec("opt", "-", PASSES, input=source).stdout
    assert "program" not in text
    return "".join(re.findall(r"parallel %(\w)", re.search(r"grid \[.*", text)[0]))


@pytest.mark.parametrize(
    ("body", "axes"),
    [
        ("o[i, j] += 1;", "ij"),
        ("o[N - 1 - i, j + n] = o[N - 1 - i, j + n] * 2;", "ij"),
        ("o[0, 4 * i + j] = 1;", "ij"),
        ("o[i, ds(8 * j, 8)] = 1;", "ij"),
        ("o[i, 8 * j + arange(8)] = 1;", "ij"),
        ("for r in 0..8 step 4 { o[i, ds(8 * j + r, 4)] = 1; }", "ij"),
        ("for r in 8 * j..8 * j + 8 { o[i, r] = 1; }", "ij"),
        ("@unroll for r in 0..100 { o[i, 100 * j + r] = 1; }", "ij"),
        ("o[i, j] = 1; o[i, 4 + j] = 2;", "ij"),
        ("if j == 0 && n > 0 { o[i, 0] = 1; }", "ij"),
        ("o[at[i], j] = 1;", "ij"),
        ("@grid(k: 2) pipeline(out p = o @block([None, 8], [i, 2 * j + k])) { p = 1; }", "ij"),
        ("ref r = reshape(o, [N, 4, 100]); r[i, j] = 1;", "ij"),
        ("ref r = bitcast(o, u4); r[i, ds(2 * j, 2)] = u4(1);", "ij"),
        ("ref r = bitcast(o, u4); r[i, j] = u4(1);", "i"),
        ("ref r = bitcast(o, u8); r[i, j] = u8(o[i, j + n]);", ""),
        ("o[i, ::-1][j] = 1;", "ij"),
        ("o[i / 2, j] = 1;", ""),
        ("o[i, j * n] = 1;", "i"),
        ("if at[j] > o[i, 0] { o[i, 0] = at[j]; }", "i"),
        ("for r in 0..n { o[i, 8 * j + r] = 1; }", "i"),
    ],
)
def test_steps_stay_parallel_only_if_they_are_apart(body, axes):
    operands = "scalar n: i32, scalar at: i32[N], inout o: i32[N, 400]"
    assert (
        parallel_axes(f"dim N; @grid(parallel i: N, parallel j: 4) kernel k({operands}) {{ {body} }}") == axes
    )


def test_a_remark_says_why_steps_run_in_order():
    source = "dim N; @grid(parallel i: N) kernel k(inout o: i32[N]) { o[i / 2] = i; }"
    said = tilec("-", "--remarks", "-S", input=source).stderr
    assert "steps along 'i' run in order, since they may share elements of 'o'" in said


def random_accesses(choices):
    """A body over o[200, 200], and what a step (i, j) of it writes and reads."""

    def index():
        terms = [
            f"{choices.choice([1, 1, 2, 3, 4, 8, -1, -4])} * {name}"
            for name in choices.sample("ijr", choices.randrange(3))
        ]
        text = " + ".join([*terms, str(choices.choice([60, 60, 61, 64, 90]))])
        return f"({text}) {choices.choice(['/ 2', '% 5'])}" if choices.random() < 0.1 else text

    row, column = (
        f"{choices.choice([1, 1, 2, 4])} * {name} + {index() if choices.random() < 0.4 else 60}"
        for name in "ij"
    )
    accesses = [
        (row, column),
        (row, index() if choices.random() < 0.3 else column + choices.choice(["", " + 1", " + 40"])),
    ]
    guard = choices.choice(["i >= 0", "i >= 0", "j == 1", "i == 0 && r > 0"])
    width, (first, end, step) = (
        choices.choice([1, 1, 2, 4]),
        choices.choice([(0, 1, 1), (0, 3, 1), (0, 7, 4), (2, -1, -1)]),
    )
    written, read = (f"o[{a}, ds({b}, {width})]" for a, b in accesses)
    body = f"for r in {first}..{end} step {step} {{ if {guard} {{ {written} = {read} * 3; }} }}"

    def touched(access, i, j):
        points = [{"i": i, "j": j, "r": r} for r in range(first, end, step)]
        starts = [
            eval(", ".join(access).replace("/", "//"), at)
            for at in points
            if eval(guard.replace("&&", "and"), at)
        ]
        return {(a, b + n) for a, b in starts for n in range(width)}

    return body, lambda i, j: [touched(access, i, j) for access in accesses]


@pytest.mark.parametrize("seed", range(60))
def test_verdicts_agree_with_trying_every_step(seed):
    body, touched = random_accesses(random.Random(seed))
    steps = {step: touched(*step) for step in itertools.product(range(3), range(4))}
    meeting = [
        (a, b) for a, b in itertools.permutations(steps, 2) if steps[a][0] & (steps[b][0] | steps[b][1])
    ]
    source = f"@grid(parallel i: 3, parallel j: 4) kernel k(inout o: i32[200, 200]) {{ {body} }}"
    done = subprocess.run([TILEC, "opt", "-", PASSES], input=source, capture_output=True, text=True)
    if done.returncode:
        assert "[parallel]" in done.stderr and meeting, source
    else:
        count = done.stdout.count("parallel %")
        assert all(a[:count] == b[:count] for a, b in meeting), source


def test_a_sum_of_floats_is_the_same_on_any_number_of_threads(tmp_path):
    source = """dim N; @grid(parallel i: cdiv(N, 4096))
    kernel k(in x: f32[N] @block([4096], [i]), inout s: f32[64]) { s += sum(reshape(exp(x), [64, 64]), 0); }"""
    x = np.random.default_rng(0).standard_normal(4096 * 500).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    results = []
    for threads in 1, 2, 7:
        tilec(
            "run",
            "-",
            f"--threads={threads}",
            "x=x.npy",
            "s=zeros",
            "-o",
            "s.npy",
            input=source,
            cwd=tmp_path,
        )
        results.append(np.load(tmp_path / "s.npy"))
    assert len({result.tobytes() for result in results}) == 1
    np.testing.assert_allclose(results[0], np.exp(x.astype(float)).reshape(-1, 64).sum(0), rtol=1e-6)
