"""`sort` and `argsort` on the CPU, to the bit, for each way that lines are laid into vectors."""

import platform

import numpy as np
import pytest
from harness import run

TYPES = {
    "i8": "i1", "u8": "u1", "i16": "i2", "u16": "u2", "i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8",
    "f16": "f2", "bf16": "u2", "f32": "f4", "f64": "f8",
}  # fmt: skip
# One line, of every kind of length; many short ones; lines that are not contiguous; too few lines for the lanes.
LINES = [((1,), 0), ((3,), 0), ((37,), 0), ((2, 64), 1), ((5000,), 0), ((19, 9), 1), ((130, 11), 0), ((2, 300, 3), 1)]  # fmt: skip
FLAGS = [[], ["--cpu=x86-64", "-O0"] if platform.machine() == "x86_64" else ["-O0"]]


def numbers(name, bits):
    return (bits.astype(np.uint32) << 16).view("f4") if name == "bf16" else bits.view(TYPES[name])


def patterns(name, shape, rng):
    """Half are random bits. The rest are both zeros, the extreme integers, and NaNs of either sign."""
    unsigned = np.dtype("u" + TYPES[name][1])
    most = np.iinfo(unsigned).max
    special = np.array([0, most // 2 + 1, most // 2, most, most - 1, 1], unsigned)
    anything = rng.integers(0, most, shape, unsigned, endpoint=True)
    return np.where(rng.random(shape) < 0.5, anything, rng.choice(special, shape))


def check(name, lines, flags):
    rng = np.random.default_rng(0)
    inputs = {f"x{i}": patterns(name, shape, rng) for i, (shape, _) in enumerate(lines)}
    bits = f"u{8 * int(TYPES[name][1])}"
    operands = body = ""
    for i, (shape, axis) in enumerate(lines):
        operands += (
            f"in x{i}: {bits}{list(shape)}, out v{i}: {bits}{list(shape)}, out at{i}: i32{list(shape)},"
        )
        body += f"v{i} = bitcast(sort(bitcast(x{i}, {name}), {axis}), {bits});"
        body += f"at{i} = argsort(bitcast(x{i}, {name}), {axis});"
    results = run(f"kernel k({operands}) {{ {body} }}", *flags, **inputs)
    for i, (_, axis) in enumerate(lines):
        order = np.argsort(numbers(name, inputs[f"x{i}"]), axis, "stable")
        np.testing.assert_array_equal(results[f"at{i}"], order)
        np.testing.assert_array_equal(results[f"v{i}"], np.take_along_axis(inputs[f"x{i}"], order, axis))


@pytest.mark.parametrize("flags", FLAGS, ids=["native", "plain"])
@pytest.mark.parametrize("name", TYPES)
def test_every_type_is_sorted_stably(name, flags):
    check(name, LINES, flags)


def test_the_longest_line_of_a_network_and_one_longer():
    check("f32", [((1 << 20,), 0), (((1 << 20) + 1,), 0)], [])


def test_truth_values_and_lines_of_which_one_has_a_tie():
    x = np.random.default_rng(0).standard_normal((20, 12), np.float32)
    x[13, [2, 5, 7]] = [0.0, -0.0, 0.0]
    source = "kernel k(in x: f32[20, 12], out v: f32[20, 12], out b: bool[20, 12]) { v = sort(x); b = sort(x > 0); }"
    results = run(source, x=x)
    assert results["v"].tobytes() == np.sort(x, 1, "stable").tobytes()
    np.testing.assert_array_equal(results["b"], np.sort(x > 0))
