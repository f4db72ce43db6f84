"""Commands that once lost a file, crashed or hid a difference, with no option given."""

import io
import platform
import shutil
import warnings
import zipfile

import numpy as np
import pytest
from harness import INSTRUMENTED, TILESIM, command, compile_c, run, tilec

SOURCE = 'import "lib.tile";\nconst t = embed("t.npy");\nkernel k(out o: f32[4]) { o = twice(t); }\n'
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "k.tile").write_text(SOURCE)
    (tmp_path / "lib.tile").write_text("fn twice(x) { return 2 * x; }\n")
    np.save(tmp_path / "t.npy", np.ones(4, np.float32))
    (tmp_path / "link").symlink_to("k.tile")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "words", ["run -o {}", "run -o o={}", "opt -o {}", "report --trace {}", "--emit=ir -o {}"]
)
def test_no_command_writes_over_what_it_read(words, folder):
    before = contents(folder)
    for victim in "k.tile", "./lib.tile", "t.npy", "link":
        assert (
            "is also an input" in tilec(*words.format(victim).split(), "k.tile", cwd=folder, status=2).stderr
        )
    with open(folder / "k.tile") as source:
        tilec(*words.format("k.tile").split(), "-", stdin=source, cwd=folder, status=2)
    assert contents(folder) == before


def test_no_command_writes_over_its_object(folder):
    tilec("k.tile", "-o", "k.tso", cwd=folder)
    before = contents(folder)
    tilec("run", "k.tso", "-o", "k.tso", cwd=folder, status=2)
    tilec("report", "k.tso", "--trace", "k.tso", cwd=folder, status=2)
    command(TILESIM, "k.tso", "-o", "k.tso", cwd=folder, status=2)
    assert contents(folder) == before


def test_two_spellings_of_one_output_are_refused(folder):
    tilec("run", "k.tile", "-o", "o=o.npy", "-o", "./o.npy", cwd=folder, status=2)
    tilec("k.tile", "-o", "k.o", "--header", "./k.o", cwd=folder, status=2)


@on_x86
def test_code_for_another_processor_is_not_run(folder):
    assert "--triple" in tilec("run", "k.tile", "--triple=aarch64-linux-gnu", cwd=folder, status=2).stderr


@on_x86
@pytest.mark.skipif(INSTRUMENTED or not shutil.which("qemu-x86_64"), reason="needs QEMU and the plain build")
def test_an_older_processor_gets_an_error_code(folder):
    tilec("k.tile", "--cpu=x86-64-v3", "-o", "k.o", "--header", "k.h", cwd=folder)
    (folder / "main.c").write_text('#include "k.h"\nint main(void) { float o[4]; return k(o); }\n')
    program = compile_c(folder / "main", folder / "main.c", folder / "k.o")
    command("qemu-x86_64", "-cpu", "Nehalem", program, status=1)
    command("qemu-x86_64", "-cpu", "max", program)


def test_compare_fails_on_a_real_difference():
    source = "kernel k(in x: f32[8, 128], out o: f32[8, 8]) { o = dot(x, transpose(x)); }"
    tilec("compare", "-", input=source)
    assert (
        "largest difference" in tilec("compare", "-", "--mxu-precision=bf16", input=source, status=4).stdout
    )


def test_the_last_member_of_one_name_is_read(tmp_path):
    with warnings.catch_warnings(), zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        warnings.simplefilter("ignore")
        for value in 1, 2:
            np.save(member := io.BytesIO(), np.full(4, value, np.int32))
            archive.writestr("x.npy", member.getvalue())
    got = run("kernel k(in x: i32[4], out o: i32[4]) { o = x; }", x=tmp_path / "a.npz")["o"]
    with np.load(tmp_path / "a.npz") as want:
        np.testing.assert_array_equal(got, want["x"])
