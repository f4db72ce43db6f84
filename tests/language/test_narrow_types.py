"""Every value of each narrow type, and every tie between two, against ml_dtypes."""

import json
import platform

import ml_dtypes
import numpy as np
import pytest
from harness import run, tilec

FLOATS = {
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
}
TYPES = {**FLOATS, "i4": ml_dtypes.int4, "u4": ml_dtypes.uint4}
MACHINES = {"cpu": [], "tpu-sim": ["--target=tpu-sim"]}
if platform.machine() == "x86_64":
    MACHINES["no-f16c"] = ["--cpu=x86-64-v2"]
EVERY_BF16 = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)


def codes_of(name):
    return np.arange(256 if name.startswith("f8") else 16, dtype=np.uint8)


def narrowed(x, name):
    """As f32. Unlike in ml_dtypes, a float saturates in an integer."""
    with np.errstate(all="ignore"):
        if name in FLOATS or x.dtype.kind != "f":
            return x.astype(TYPES[name]).astype(np.float32)
        limits = ml_dtypes.iinfo(TYPES[name])
        return np.clip(np.trunc(np.nan_to_num(x)), limits.min, limits.max).astype(np.float32) + 0


def assert_same(got, want):
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(want) | np.isnan(want))


@pytest.mark.parametrize("machine", MACHINES)
def test_every_code_widens(machine):
    codes = np.arange(256, dtype=np.uint8)
    stores = ""
    for row, name in enumerate(TYPES):
        value = f"bitcast({'codes' if name.startswith('f8') else 'u4(codes)'}, {name})"
        stores += f"o[{row}] = [f32({value}), f32(bf16({value})), f32(f16({value})), f32(i8({value}))];"
    source = f"kernel k(in codes: u8[256], out o: f32[5, 4, 256]) {{ {stores} }}"
    for name, got in zip(TYPES, run(source, *MACHINES[machine], codes=codes)["o"], strict=True):
        want = np.resize(codes_of(name), 256).view(TYPES[name]).astype(np.float32)
        assert_same(got, np.stack([want] * 3 + [np.clip(np.trunc(np.nan_to_num(want)), -128, 127) + 0]))


@pytest.mark.parametrize("machine", MACHINES)
def test_every_bf16_and_its_neighbours_narrow(machine):
    """The ties and the bounds of overflow are all among the bf16 values."""
    bits = EVERY_BF16.view(np.uint32)
    x = np.stack([bits, bits + 1, bits - 1]).view(np.float32)
    outputs = ", ".join(f"out {name}_: {name}[4, 65536]" for name in TYPES)
    stores = " ".join(f"{name}_[:3] = {name}(x); {name}_[3] = {name}(half);" for name in TYPES)
    source = f"""kernel k(in x: f32[3, 65536], in bits: u16[65536], {outputs}) {{
        let half = bitcast(bits, bf16); {stores} }}"""
    got = run(source, *MACHINES[machine], x=x, bits=np.arange(1 << 16, dtype=np.uint16))
    for name in TYPES:
        assert got[f"{name}_"].dtype == (
            np.float32 if name in FLOATS else np.int8 if name == "i4" else np.uint8
        )
        assert_same(got[f"{name}_"].astype(np.float32), narrowed(np.concatenate([x, x[:1]]), name))


@pytest.mark.parametrize("machine", MACHINES)
def test_integers_wrap_or_round(machine):
    x = np.concatenate([np.arange(-600, 600), 2 ** np.arange(8, 31), [-(2**31)]]).astype(np.int32)
    rows = ", ".join(f"f32({name}(x))" for name in TYPES)
    source = f"kernel k(in x: i32[{len(x)}], out o: f32[5, {len(x)}]) {{ o = [{rows}]; }}"
    assert_same(run(source, *MACHINES[machine], x=x)["o"], np.stack([narrowed(x, name) for name in TYPES]))


def test_an_f64_rounds_once():
    x = np.array([1.0625 + 1e-12, 1.1875 - 1e-12, 464 + 1e-9, 1.0625])
    got = run("kernel k(in x: f64[4], out o: f8e4m3[4]) { o = f8e4m3(x); }", x=x)["o"]
    assert_same(got, np.float32([1.125, 1.125, np.nan, 1]))


def test_constants_narrow_as_values_do():
    x = np.float32([0.25, 0.75, 2.5, 5, 7, -0.3, 449, 465, 1e-3, 61440])
    listed = f"f32([{', '.join(map(repr, x.tolist()))}])"
    consts = "".join(f"const {name}_ = {name}({listed});" for name in TYPES)
    rows = ", ".join(f"f32({name}_)" for name in TYPES)
    for flags in MACHINES.values():
        got = run(f"{consts} kernel k(out o: f32[5, 10]) {{ o = [{rows}]; }}", *flags)["o"]
        assert_same(got, np.stack([narrowed(x, name) for name in TYPES]))


def test_an_input_that_does_not_fit_is_refused(tmp_path):
    (tmp_path / "k.tile").write_text("kernel k(in a: i4[2], in b: f4e2m1[2], in c: f8e4m3[1]) {}")
    for bad in ("a=[8,0]", "b=[0,7]", "b=[0,nan]", "c=[500]", "c=[inf]"):
        words = {word[0]: word for word in ("a=[-8,7]", "b=[-6,6.5]", "c=[448]", bad)}
        assert "cannot hold" in tilec("run", tmp_path / "k.tile", *words.values(), status=2).stderr


def test_the_simulator_counts_real_bytes(tmp_path):
    def traffic(dtype):
        (tmp_path / "k.tile").write_text(
            f"kernel k(in x: {dtype}[64, 256], out o: {dtype}[64, 256]) {{ o = x; }}"
        )
        return json.loads(tilec("report", tmp_path / "k.tile", "--target=tpu-sim", "--json").stdout)

    for dtype, size in {"i4": 8192, "f8e4m3": 16384}.items():
        report = traffic(dtype)
        assert report["hbm_read_bytes"] == report["hbm_written_bytes"] == size
        assert report["vmem_bytes"] == 2 * size
