"""The .tso format, tilesim, tilec dis and the simulator's C interface."""

import struct
import zlib

import numpy as np
import pytest
from harness import ROOT, SAMPLES, TILESIM, command, compile_c, tilec

STORED = ROOT / "tests/stored/version1.tso"
ARGUMENTS = ["n=3", "x=ones", "M=9"]


def with_payload(whole, payload):
    """The object with other contents and a right checksum, as docs/tso.md lays it out."""
    stored = zlib.compress(payload)
    rest = struct.pack("<II", len(payload), len(stored)) + stored
    return whole[:12] + struct.pack("<I", zlib.crc32(rest)) + rest


def payload_of(whole):
    return zlib.decompress(whole[24:])


def test_the_first_format_still_runs(tmp_path):
    command(TILESIM, STORED, *ARGUMENTS, "-o", tmp_path / "a.npz")
    tilec("run", STORED, *ARGUMENTS, "-o", f"o={tmp_path}/b.npy")
    want = np.tile(3.0 * np.arange(128), (9, 1))
    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["o"], want)
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), want)


def test_the_same_source_gives_the_same_bytes(tmp_path):
    for name in "ab":
        tilec(SAMPLES / "mlp.tile", "--target=tpu-sim", "-o", tmp_path / f"{name}.tso")
    assert (tmp_path / "a.tso").read_bytes() == (tmp_path / "b.tso").read_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda b: b"", "truncated"),
        (lambda b: b[:5], "truncated"),
        (lambda b: b[:20], "truncated"),
        (lambda b: b[:-1], "truncated"),
        (lambda b: b + b"\0", "damaged"),
        (lambda b: b[:100] + bytes([b[100] ^ 1]) + b[101:], "checksum"),
        (lambda b: b[:16] + bytes([b[16] ^ 1]) + b[17:], "checksum"),
        (lambda b: b[:8] + struct.pack("<I", 1000) + b[12:], "version 1000, newer"),
        (lambda b: b.replace(b"\r\n", b"\n", 1), "not a .tso"),
        (lambda b: with_payload(b, payload_of(b)[:-1]), "malformed"),
        (lambda b: with_payload(b, payload_of(b) + b"\0"), "left over"),
        (lambda b: with_payload(b, payload_of(b).replace(b"v5p", b"v9z", 1)), "chip 'v9z'"),
        # The last instruction is three numbers: halt, its position and no operands.
        (lambda b: with_payload(b, payload_of(b)[:-3] + b"\2\0\0"), "does not end in a halt"),
    ],
)
def test_a_damaged_object_is_refused(tmp_path, damage, cause):
    path = tmp_path / "damaged.tso"
    path.write_bytes(damage(STORED.read_bytes()))
    for message in (command(TILESIM, path, *ARGUMENTS, status=2).stderr, tilec("dis", path, status=2).stderr):
        assert "damaged.tso" in message
        assert cause in message.split("damaged.tso")[-1]


def test_a_fault_needs_no_source(tmp_path):
    source = tmp_path / "k.tile"
    source.write_text("kernel k(scalar at: i32, in x: i32[4], out o: i32) {\n    o = x[at];\n}\n")
    tilec(source, "--target=tpu-sim", "-o", tmp_path / "k.tso")
    want = tilec("run", source, "--target=cpu", "at=4", "x=iota", status=3).stderr
    source.unlink()
    assert command(TILESIM, tmp_path / "k.tso", "at=4", "x=iota", status=3).stderr == want
    assert command(TILESIM, "at=2", "--entry=k", "x=iota", tmp_path / "k.tso", "-O2").stdout.split()[-1] == "2"


def test_tilesim_usage():
    assert "usage: tilesim" in command(TILESIM, "--help").stdout
    assert "no object" in command(TILESIM, status=2).stderr
    assert "unknown option --fast" in command(TILESIM, STORED, "--fast", status=2).stderr
    assert "missing after --entry" in command(TILESIM, STORED, "--entry", status=2).stderr
    assert "it has repeat" in command(TILESIM, STORED, "--entry", "other", status=2).stderr
    assert "'x'" in command(TILESIM, STORED, "n=1", "M=2", status=2).stderr
    assert "LLVM" not in command("ldd", TILESIM).stdout


def test_tilesim_warnings(tmp_path):
    path = tmp_path / "k.tso"
    tilec("-", "--target=tpu-sim", "-o", path, input="kernel k(out o: i32[2]) { o[0] = 1; }")
    assert "warning: 1 of the 2 elements of 'o'" in command(TILESIM, path).stderr
    assert command(TILESIM, path, "-Wno-unwritten-output").stderr == ""
    assert "error: 1 of the 2" in command(TILESIM, path, "-Werror", status=3).stderr


def test_dis():
    listing = tilec("dis", STORED).stdout
    for text in ("chip v5p", "entry repeat", "in        x: f32[M, 128]", "2 x f32[8, 128] in vmem at 0x", "dma.start"):
        assert text in listing
    assert "version1.tile:8" in listing


def test_the_c_interface(tmp_path):
    command(compile_c(tmp_path / "call", ROOT / "tests/simulator/call.c"), STORED)
