"""tilec's options, outputs and exit statuses."""

import ctypes
import fcntl
import json
import os
import re
import select
import signal
import subprocess

import numpy as np
import pytest
from harness import INSTRUMENTED, ROOT, SAMPLES, TILEC, command, compile_c, run, tilec

ADD, MATMUL = SAMPLES / "add.tile", SAMPLES / "matmul.tile"
RAMP = "const ramp = f32(arange(4)); kernel scale(in x: f32[4], out o: f32[4]) { o = x * ramp; }"


@pytest.mark.parametrize(
    "words, says",
    [
        ([], "no input file"),
        (["rnu", ADD], "unknown command 'rnu'"),
        ([ADD, "--fast"], "unknown option"),
        ([ADD, "-o"], "needs a value"),
        ([ADD, "--target=gpu"], "cpu|cuda|tpu-sim"),
        ([ADD, "-DNOPE=1"], "NOPE"),
        ([ADD, "--dump-after=nope"], "--list-passes"),
        ([ADD, "--prefix", "a b"], "C identifier"),
        ([ADD, "--emit=ir", "-o", "missing/add.tir"], "missing/add.tir"),
        ([ADD, "--cpu=pentium"], "the choices are native"),
        ([ADD, "--triple=mips-linux-gnu"], "aarch64"),
        ([ADD, "--target=tpu-sim", "--chip=v9"], "v5p"),
        ([ADD, "--target=tpu-sim", "--vmem-limit=9999M"], "bytes of VMEM"),
        ([ADD, "--target=tpu-sim", "-S"], "--target=cpu"),
        ([ADD, "--target=cpu", "-o", "add.tso"], "--target=tpu-sim"),
        ([ADD, MATMUL], "expected one file"),
        (["tune", ADD], "nothing to tune"),
        (["missing.tile"], "missing.tile"),
        (["run", ADD, "x=ones", "M=2", "N=2"], "'y'"),
        (["run", ADD, "x=ones", "y=ones", "M=2"], "N=SIZE"),
        (["run", ADD, "x=[[1]]", "y=[[1,2]]"], "N is 1"),
        (["run", ADD, "x=[[1]]", "y=[[1]]", "z=1"], "'z'"),
        (["run", ADD, "x=[[1]]", "y=[[1]]", "-o", "x=x.npy"], "no out or inout"),
        (["run", ADD, "--entry", "nope"], "nope"),
    ],
)
def test_bad_usage(words, says, tmp_path):
    assert says in tilec(*words, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "extension, mark",
    {
        "o": b"\x7fELF",
        "so": b"\x7fELF",
        "bc": b"BC",
        "ll": b"define",
        "s": b"add:",
        "h": b"int add(",
        "tir": b"tir 1",
    }.items(),
)
def test_output_follows_its_extension(extension, mark, tmp_path):
    tilec("-o", tmp_path / f"k.{extension}", ADD)
    assert mark in (tmp_path / f"k.{extension}").read_bytes()


def test_objects_and_textual_ir_run(tmp_path):
    tilec(ADD, "--target", "tpu-sim", cwd=tmp_path)
    tilec(ADD, "-o", "add.tir", cwd=tmp_path)
    for name in ("add.tso", "add.tir"):
        assert tilec("run", name, "x=[[1,2]]", "y=ones", cwd=tmp_path).stdout == "[[2. 3.]]\n"


def test_abi():
    (entry,) = json.loads(tilec(MATMUL, "--emit=abi", "--target=tpu-sim").stdout)["entries"]
    assert entry["dims"] == ["M", "N", "K"]
    assert entry["operands"][0] == {
        **{
            "name": "x",
            "strided": False,
            "role": "in",
            "dtype": "f32",
            "shape": ["M", "K"],
            "block": [128, 128],
        },
        **{"space": "vmem", "color": 1, "tiling": [8, 128]},
    }


def test_a_failure_leaves_the_earlier_outputs(tmp_path):
    (tmp_path / "k.tir").write_text("earlier")
    tilec("-", "-o", "k.tir", input="kernel k( {", cwd=tmp_path, status=1)
    tilec(ADD, "-o", "k.tir", "--header", "missing/k.h", cwd=tmp_path, status=2)
    command("prlimit", "--fsize=100", TILEC, ADD, "-o", "k.tir", cwd=tmp_path, status=2)
    assert (
        "are both"
        in tilec("-", "-o", "k.tir", "--header", "k.tir", input=RAMP, cwd=tmp_path, status=2).stderr
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("k.tir", "earlier")]


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_leaves_the_earlier_outputs(interrupt, tmp_path):
    """The header goes to a pipe that is full, so the command stops with its main output half made."""
    (tmp_path / "k.tir").write_text("earlier")
    os.mkfifo(tmp_path / "k.h")
    reader = os.open(tmp_path / "k.h", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
    (tmp_path / "k.tile").write_text("".join(f"kernel k{i}(out o: i32) {{ o = 1; }}" for i in range(2000)))
    child = subprocess.Popen(
        ["env", "--default-signal=INT", TILEC, "k.tile", "-o", "k.tir", "--header", "k.h"], cwd=tmp_path
    )
    assert select.select([reader], [], [], 100)[0]
    child.send_signal(interrupt)
    assert child.wait() == -interrupt
    os.close(reader)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["k.h", "k.tile", "k.tir"]
    assert (tmp_path / "k.tir").read_text() == "earlier"


def test_a_crash_says_whose_fault_it_is(tmp_path):
    os.mkfifo(tmp_path / "k.tile")
    words = ["sh", "-c", 'ulimit -c 0; exec "$0" check k.tile', TILEC]
    child = subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    with open(tmp_path / "k.tile", "w"):  # returns once tilec has begun to read
        child.send_signal(signal.SIGABRT)
        assert "not in the source [internal]" in child.communicate()[1]
    assert child.returncode == -signal.SIGABRT


def test_a_full_disk_leaves_the_earlier_results(tmp_path):
    (tmp_path / "o.npy").write_text("earlier")
    words = ["run", "-", "-o", "a=o.npy", "-o", "b=/dev/full"]
    source = "kernel k(out a: i32, out b: i32) { a = 1; b = 2; }"
    assert "No space left" in tilec(*words, input=source, cwd=tmp_path, status=2).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("o.npy", "earlier")]


def test_the_source_is_never_the_output(tmp_path):
    (tmp_path / "k.tile").write_text(RAMP)
    assert "also an input" in tilec("k.tile", "--emit=ir", "-o", "./k.tile", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "k.tile").read_text() == RAMP


@pytest.mark.parametrize("compiler", ["cc -std=c99 -xc", "cc -xc", "c++ -xc++"])
def test_header_is_valid_whatever_the_names(compiler):
    source = "dim I; kernel k(scalar int: bool, in class: f16[I], in class_: u8[2], in linux: f32, out int64_t: f32) {}"
    header = tilec("-", "--emit=header", input=source).stdout
    command(*compiler.split(), "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-", input=header + header)


@pytest.mark.parametrize("name", ["exp", "write", "int", "main", "tile_last_error"])
def test_a_kernel_never_replaces_a_symbol(name, tmp_path):
    source = f"kernel {name}(out o: i32) {{ o = 7; }}"
    assert "--prefix" in tilec("-", "-o", tmp_path / "k.o", input=source, status=1).stderr
    tilec("-", "-o", tmp_path / "k.o", "--prefix=my_", input=source)
    assert run(source)["o"] == 7


def test_extern_consts(tmp_path):
    tilec("-", "--consts=extern", "-o", "k.o", "--header", "k.h", input=RAMP, cwd=tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "k.h"\nint main(void) { float r[4] = {5, 6, 7, 8}, x[4] = {1, 1, 1, 3}, o[4];'
        " return scale(r, x, o) ? 1 : (int)o[3]; }"
    )
    command(compile_c(tmp_path / "main", tmp_path / "main.c", tmp_path / "k.o"), status=24)


@pytest.mark.skipif(INSTRUMENTED, reason="Python does not load sanitized libraries")
def test_shared_library_stands_alone(tmp_path):
    tilec("-", "-o", tmp_path / "k.so", input=RAMP)
    names = command("nm", "-Dj", "--defined-only", tmp_path / "k.so").stdout.split()
    assert "scale" in names
    assert all(
        f"{name}(" in (ROOT / "runtime/include/tilert.h").read_text() for name in set(names) - {"scale"}
    )
    x, o = np.full(4, 2, np.float32), np.zeros(4, np.float32)
    assert ctypes.CDLL(tmp_path / "k.so").scale(x.ctypes, o.ctypes) == 0
    assert o.tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("folder", ["a b", "#1", "$(x)", "a:b", "é", "a=b", "50%"])
def test_make_reads_the_depfile(folder, tmp_path):
    (tmp_path / folder).mkdir()
    library = tmp_path / folder / "lib.tile"
    library.write_text("param N = 4;")
    (tmp_path / "k.tile").write_text('import "lib.tile"; kernel k(out o: f32[N]) { o = 0; }')
    (tmp_path / "Makefile").write_text("k.tir:\n\ttouch $@\ninclude k.d\n")
    tilec("k.tile", "-I", folder, "-o", "k.tir", "-MD", "-MP", cwd=tmp_path)
    command("make", "-q", cwd=tmp_path)
    os.utime(library, (4e9, 4e9))
    command("make", "-q", cwd=tmp_path, status=1)
    library.unlink()
    command("make", cwd=tmp_path)


def test_the_manual_has_every_option():
    manual = (ROOT / "man/tilec.1").read_text().replace("\\-", "-")
    options = re.findall(r"^  (-[\w-]+)", tilec("--help").stdout, re.M)
    assert len(options) > 30
    assert [option for option in options if option[: 2 if option[1] in "OW" else None] not in manual] == []


def test_bench_counts_the_work():
    timing = json.loads(tilec("bench", MATMUL, "M=256", "N=128", "K=384", "--json").stdout)
    assert timing["flops"] == 2 * 256 * 128 * 384 + 256 * 128 * 3
    assert timing["bytes"] == 4 * (256 * 384 + 384 * 128 + 256 * 128)
    assert 0 < timing["fastest"] <= timing["seconds"] <= timing["slowest"]


def test_bench_does_not_count_padding():
    timing = json.loads(tilec("bench", MATMUL, "M=130", "N=20", "K=200", "--json").stdout)
    assert timing["flops"] == pytest.approx(2 * 130 * 20 * 200, rel=0.01)


def test_bench_follows_a_programs_calls():
    source = """dim N; @grid(i: N / 8) kernel add(inout x: f32[N] @block([8], [i])) { x += 1; }
        program p(scalar n: i32, inout y: f32[64]) { for t in 0..n { add(y[:32]); } }"""
    assert json.loads(tilec("bench", "-", "n=5", "--json", input=source).stdout)["flops"] == 5 * 32


def test_tune_takes_one_param_at_a_time_when_there_are_too_many():
    source = """param A = 1, B = 1, C = 1;
        kernel k(out o: f32[8, 128]) { o = 1; for i in 0..abs(A - 5) + abs(B - 2) + abs(C - 7) { o *= o; } }"""
    lists = [f"{name}=1,2,3,4,5,6,7" for name in "ABC"]
    assert tilec("tune", "-", *lists, "--target=tpu-sim", input=source).stdout == "-D A=5 -D B=2 -D C=7\n"


def test_the_syntax_tree_and_the_times_of_the_stages():
    assert re.search(r"kernel.*add", tilec(ADD, "--emit=ast").stdout, re.IGNORECASE)
    stages = re.findall(r" ms  (\S+)", tilec("check", ADD, "--time-passes").stderr)
    listed = tilec("--list-passes", "--target=cpu").stdout
    assert stages == ["parse", "front", *re.findall(r"^\S+", listed, re.MULTILINE)]


def test_a_pass_that_changes_nothing_is_dumped_only_by_name():
    dumps = tilec("check", ADD, "--dump-after=all").stderr
    assert "// after front\ntir 1" in dumps
    assert "\n// hoist-consts changed nothing\n" in dumps
    assert tilec("check", ADD, "--dump-after=hoist-consts").stderr.startswith("// after hoist-consts\ntir 1")


def test_opt_checks_the_options_of_another_targets_pass():
    assert "v9" in tilec("opt", ADD, "--passes=check-layout", "--chip=v9", status=2).stderr


def test_a_missing_linker_is_named(tmp_path):
    done = tilec(ADD, "-o", "add.so", cwd=tmp_path, status=2, env={**os.environ, "CC": "no-such-cc"})
    assert "'no-such-cc' cannot be run" in done.stderr and not list(tmp_path.iterdir())


def test_tune_skips_wrong_and_illegal_candidates():
    source = """param B = 8;
        @grid(i: 64 / B) kernel k(in x: f32[64, 128] @block([B, 128], [i, 0]), out o: f32[64, 128] @block([B, 128], [i, 0]))
        { o = x + f32(B == 64); }"""
    done = tilec("tune", "-", "B=2,8,32,64", "--target=tpu-sim", input=source)
    assert done.stdout == "-D B=32\n"
    assert re.search(r"skipped  -D B=2: .*block-shape", done.stderr)
    assert re.search(r"skipped  -D B=64: .*wrong results", done.stderr)
    assert tilec("tune", "-", "B=64,16", input=source).stdout == "-D B=16\n"


def test_compare():
    assert tilec("compare", ADD, "M=9", "N=5").stdout == "o: identical (45 elements)\n"
    done = tilec("compare", MATMUL, "x=[[1.001]]", "y=[[3]]", "--mxu-precision=bf16", status=4)
    assert "at [0, 0]: cpu 3.003" in done.stdout and "tpu-sim 3.0 " in done.stdout
