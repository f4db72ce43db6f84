"""Arrays as people save them, and as NumPy prints them."""

import io
import os
import pickle
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import pytest
from harness import TILEC, run, tilec

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5


def identity(dtype="f32", shape=(2, 3, 4)):
    """Copies with a program, which takes empty arrays too."""
    dims = [f"D{axis}" for axis in range(len(shape))]
    declared, extents = (f"dim {', '.join(dims)};", f"[{', '.join(dims)}]") if dims else ("", "")
    return f"{declared} program same(in x: {dtype}{extents}, out o: {dtype}{extents}) {{ copy(x, o); }}"


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


def npz(save, **arrays):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


def zip64():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        patch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
        return npz(np.savez_compressed, first=X * 2, x=X)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


GOOD = {
    **{f"version {n}": npy(X, (n, 0)) for n in (1, 2, 3)},
    **{dtype: npy(X.astype(dtype)) for dtype in (">f4", ">f8", "<f8", "<i8", ">i2", "i1", "<f2")},
    "fortran": npy(np.asfortranarray(X)),
    "bfloat16": npy(X.astype(ml_dtypes.bfloat16)),
    "stored": npz(np.savez, y=X * 2, x=X),
    "only member": npz(np.savez_compressed, anything=X),
    "zip64": zip64(),
}

BAD = {
    "pickled Python objects": npy(np.array([{}, None])),
    "is a Python pickle": pickle.dumps(X),
    "structured": npy(np.zeros(2, [("a", "f4")])),
    "complex": npy(X.astype(np.complex64)),
    "bytes of data are too few": npy(X)[:-1],
    "it is truncated": npy(X)[:40],
    "has no directory": GOOD["stored"][:-30],
    "checksum": flipped(npz(np.savez, x=X), 200),
    "empty": b"",
    "not an .npy": b"1,2,3\n4,5,6\n",
    "version 4": npy(X).replace(b"NUMPY\1", b"NUMPY\4"),
    "only: a, b": npz(np.savez, a=X, b=X),
    "has shape [6, 4]": npy(X.reshape(6, 4)),
    "cannot hold": npy(X.astype("f8") * 1e300),
}


@pytest.mark.parametrize("name", GOOD)
def test_reads(name, tmp_path):
    (tmp_path / "data").write_bytes(GOOD[name])
    np.testing.assert_array_equal(run(identity(), x=tmp_path / "data")["o"], X, strict=True)


@pytest.mark.parametrize("cause", BAD)
def test_refuses_with_file_operand_and_cause(cause, tmp_path):
    (tmp_path / "data.npy").write_bytes(BAD[cause])
    done = tilec("run", "-", "x=data.npy", "-o", "o.npz", input=identity(), cwd=tmp_path, status=2)
    assert all(part in done.stderr for part in (cause, "'data.npy'", "'x'"))
    assert [path.name for path in tmp_path.iterdir()] == ["data.npy"]


def test_an_endless_file_is_refused_by_its_first_bytes():
    assert "not an .npy" in tilec("run", "-", "x=/dev/zero", input=identity(), status=2).stderr
    assert "not a .tso" in tilec("dis", "/dev/zero", status=2).stderr


def test_a_member_that_unpacks_past_the_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", npy(X))
        archive.getinfo("x.npy").file_size = 1 << 40
    assert "[limit]" in tilec("run", "-", "x=x.npz", input=identity(), cwd=tmp_path, status=2).stderr


def from_open_pipe(data, tmp_path, *words):
    """Runs tilec on a pipe that holds `data` and is never closed."""
    (tmp_path / "k.tile").write_text(identity())
    read, write = os.pipe()
    os.write(write, data)
    try:
        return subprocess.run([TILEC, *words], stdin=read, capture_output=True, timeout=60, cwd=tmp_path)
    finally:
        os.close(read)
        os.close(write)


@pytest.mark.parametrize("version", [1, 2])
def test_a_pipe_is_read_only_as_far_as_its_array(version, tmp_path):
    done = from_open_pipe(
        npy(X, (version, 0)) + b"more", tmp_path, "run", "k.tile", "x=/dev/stdin", "-o", "o=/dev/stdout"
    )
    np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), X, strict=True)


def header_of(shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def test_a_pipe_past_the_limit_is_refused_by_its_header(tmp_path):
    done = from_open_pipe(header_of((2**13, 2**10, 2**10)), tmp_path, "run", "k.tile", "x=/dev/stdin")
    assert b"is larger than 16384 MiB [limit]" in done.stderr


def test_an_object_in_a_pipe_is_refused_at_the_first_byte_too_many(tmp_path):
    tilec("-", "--target=tpu-sim", "-o", tmp_path / "k.tso", input=identity())
    done = from_open_pipe((tmp_path / "k.tso").read_bytes() + b"?", tmp_path, "dis", "/dev/stdin")
    assert b"goes on past" in done.stderr


@pytest.mark.parametrize("name", ["t.npy", "t.npz"])
def test_an_embedded_array_past_the_limit_is_not_read(name, tmp_path):
    """Neither file has the 8 GiB that it claims: one is a hole, and the other would fail its checksum."""
    header = header_of((2**31,))
    (tmp_path / "t.npy").write_bytes(header)
    os.truncate(tmp_path / "t.npy", len(header) + 2**33)
    with zipfile.ZipFile(tmp_path / "t.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.npy", header + np.random.default_rng(0).bytes(9 << 20), compresslevel=1)
        archive.getinfo("t.npy").file_size = len(header) + 2**33
    done = tilec("check", "-", input=f'const t = embed("{name}");', cwd=tmp_path, status=1)
    assert "is larger than 256 MiB [limit]" in done.stderr


def test_pipe_in_and_out(tmp_path):
    (tmp_path / "k.tile").write_text(identity())
    words = [TILEC, "run", tmp_path / "k.tile", "x=/dev/stdin", "-o", "o=/dev/stdout"]
    done = subprocess.run(words, input=GOOD["zip64"], capture_output=True, check=True)
    np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), X, strict=True)


@pytest.mark.parametrize(
    "dtype, literal, expected",
    [
        ("u64", "[18446744073709551615, 0x10]", np.uint64([2**64 - 1, 16])),
        ("i64", "-9223372036854775808", np.int64(-(2**63))),
        ("bool", "[[true], [False],]", np.array([[True], [False]])),
        ("bf16", "[1, -inf, 1e-1]", np.float32([1, -np.inf, 0.10009765625])),
        ("f32", "[[], []]", np.zeros((2, 0), np.float32)),
    ],
)
def test_literals(dtype, literal, expected):
    np.testing.assert_array_equal(run(identity(dtype, expected.shape), x=literal)["o"], expected, strict=True)


@pytest.mark.parametrize("literal", ["[1, 2", "[[1], 2]", "[1, x]", "[256]", "[-1]", "[0.5]", "[1]]"])
def test_bad_literals(literal):
    assert "operand 'x'" in tilec("run", "-", f"x={literal}", input=identity("u8", [1]), status=2).stderr


RNG = np.random.default_rng(0)
PRINTED = [
    X,
    np.float32(0.1),
    np.float64(1e20),
    np.float32([1e-5, 1, -np.inf, np.nan]),
    np.float32([0.5, -0.0, np.nan, 123.25]),
    np.float64([1e-200, 1 / 3]),
    np.float64([0.999999999, 2]),
    np.float16([0.1, 2000]),
    RNG.standard_normal((3, 20), np.float32),
    RNG.uniform(1, 9, (2, 2, 9)),
    RNG.standard_normal((7, 8, 30), np.float32),
    RNG.integers(-1000, 1000, 2000),
    RNG.integers(0, 2, (2, 30)).astype(bool),
]


@pytest.mark.parametrize("array", PRINTED, ids=range(len(PRINTED)))
def test_prints_as_numpy_does(array, tmp_path):
    np.save(tmp_path / "x.npy", array)
    dtype = "bool" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
    assert (
        tilec("run", "-", "x=x.npy", input=identity(dtype, array.shape), cwd=tmp_path).stdout
        == f"{array!s}\n"
    )
