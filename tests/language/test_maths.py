"""Every maths builtin against higher precision. Run as a script, it sweeps densely and prints the worst errors."""

import math
import platform
import sys

import numpy as np
import pytest
from harness import ROOT, run

sys.path.insert(0, str(ROOT / "tests" / "differential"))
from model import to_bf16

REFERENCES = {
    "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x), "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1,
    "log": np.log, "log2": np.log2, "log1p": np.log1p, "tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": lambda x: np.frompyfunc(math.erf, 1, 1)(x).astype(float), "sin": np.sin, "cos": np.cos,
}  # fmt: skip
# Stored bits of the fraction, the least normal exponent, and the greatest.
FORMATS = {"f16": (10, -14, 15), "bf16": (7, -126, 127), "f32": (23, -126, 127), "f64": (52, -1022, 1023)}
SPECIALS = [
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    1,
    -1,
    2,
    -2,
    0.5,
    -0.5,
    3,
    -3,
    1e-45,
    -1e-40,
    3e38,
    -3e38,
    1e6,
]
MACHINES = {"cpu": [], "tpu-sim": ["--target=tpu-sim"], "cuda": ["--target=cuda"]}
if platform.machine() == "x86_64":
    MACHINES["no-fma"] = ["--cpu=x86-64-v2"]


def arguments(dtype, count):
    """Every 16-bit number; else bit patterns spread evenly, the range of common use, and multiples of pi / 2."""
    if dtype == "f16":
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    if dtype == "bf16":
        return (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)
    real, bits = (np.float32, np.uint32) if dtype == "f32" else (np.float64, np.uint64)
    spread = (np.arange(count, dtype=bits) * bits(np.iinfo(bits).max // count | 1)).view(real)
    rng = np.random.default_rng(0)
    common = [
        rng.uniform(-reach, reach, count // 4).astype(real)
        for reach in (1.5, 12, 110 if dtype == "f32" else 750)
    ]
    quarter_turns = np.arange(count // 16) * np.pi / 2
    # Just past 1 / 2 a sine is under 1 / 2, and an error in its argument counts twice.
    return np.concatenate([real(SPECIALS), spread, *common, real(quarter_turns), real(quarter_turns + 0.52)])


def computed(expressions, dtype, machine, x, y=None):
    source = f"""dim N;
        @grid(parallel i: cdiv(N, 4096))
        kernel k(in x: {dtype}[N] @block([4096], [i]), in y: {dtype}[N] @block([4096], [i]),
                 out o: {dtype}[{len(expressions)}, N] @block([{len(expressions)}, 4096], [0, i])) {{
            {" ".join(f"o[{row}] = {text};" for row, text in enumerate(expressions))}
        }}"""
    return run(source, *MACHINES[machine], x=x, y=x if y is None else y)["o"]


def worst_ulps(dtype, got, want):
    """Infinite if a NaN or the sign of an exact zero is wrong."""
    digits, least, greatest = FORMATS[dtype]
    got = got.astype(want.dtype)
    is_zero = (want == 0) & (got == 0)
    if (np.isnan(got) != np.isnan(want)).any() or (np.signbit(got) != np.signbit(want))[is_zero].any():
        return np.inf
    top = np.ldexp(want.dtype.type(1), greatest + 1)
    got, want = np.clip(got, -top, top), np.clip(want, -top, top)
    exponent = np.where(want == 0, least, np.maximum(np.frexp(want)[1] - 1, least))
    return float(np.nanmax(np.ldexp(np.abs(got - want), digits - exponent)))


def errors(dtype, machine, count):
    precise = np.longdouble if dtype == "f64" else np.float64
    with np.errstate(all="ignore"):
        x = arguments(dtype, count)
        results = computed([f"{name}(x)" for name in REFERENCES], dtype, machine, x)
        found = {name: worst_ulps(dtype, got, REFERENCES[name](x.astype(precise)).astype(precise))
                 for name, got in zip(REFERENCES, results, strict=True)}  # fmt: skip
        rng = np.random.default_rng(1)
        specials = [part.ravel() for part in np.meshgrid(SPECIALS, SPECIALS)]
        y = np.where(rng.random(len(x)) < 0.3, rng.integers(-9, 10, len(x)), rng.normal(0, 4, len(x)))
        x, y = (np.concatenate(parts).astype(x.dtype) for parts in zip(specials, (x, y), strict=True))
        x, y = (to_bf16(x), to_bf16(y)) if dtype == "bf16" else (x, y)
        x = np.where(np.isnan(x), x.dtype.type(np.nan), x)
        power, remainder, angle = computed(["pow(x, y)", "x % y", "atan2(y, x)"], dtype, machine, x, y)
        found["atan2"] = worst_ulps(dtype, angle, np.arctan2(y.astype(precise), x.astype(precise)))
        found["pow"] = worst_ulps(dtype, power, x.astype(precise) ** y.astype(precise))
        found["%"] = worst_ulps(dtype, remainder, x.astype(precise) % y.astype(precise))
    return found


CASES = [
    (dtype, machine)
    for dtype in FORMATS
    for machine in MACHINES
    if (dtype, machine) != ("f64", "tpu-sim") and (machine != "cuda" or dtype == "f32")
]


@pytest.mark.parametrize(("dtype", "machine"), CASES)
def test_builtins_are_within_4_ulp(dtype, machine):
    assert {
        name: error
        for name, error in errors(dtype, machine, 1 << (13 if machine == "cuda" else 16)).items()
        if error > 4
    } == {}


if __name__ == "__main__":
    for dtype, machine in CASES:
        found = errors(dtype, machine, 1 << (22 if dtype == "f32" else 19))
        print(
            f"{dtype:5}{machine:8}",
            " ".join(f"{name} {error:.2f}" for name, error in found.items()),
            flush=True,
        )
