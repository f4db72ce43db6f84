"""--remarks names the line and the reason, and debuggers see the code that `run` loads."""

import json
import os
import shutil

import pytest
from harness import INSTRUMENTED, TILEC, command, tilec

SOURCE = """dim N;
@grid(i: N)
kernel k(in x: f32[64, 1024], in at: i32[64], in w: u8[64, 32], out o: f32[64, 1024], out p: f32[64, 64],
         out s: i32[64], out t: f32[256]) {
    let e = exp(x - max(x, 1, keepdims = true));
    o = e / sum(e, 1, keepdims = true);
    p = dot(x, transpose(x));
    s = sum(i32(w & 15) * i32(w >> 4), 1);
    t[at] = x[0, :64];
    t[:64] += x[1, at];
}"""


@pytest.fixture(scope="module")
def remarks():
    flags = ["--remarks", "--diagnostics=json", "-Werror", "--triple=x86_64-linux-gnu", "--cpu=x86-64-v3"]
    lines = tilec("-", *flags, "--emit=llvm", input=SOURCE).stderr.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize(
    "line, topic, says",
    [
        (5, "memory", "computed more than once"),
        (5, "fused", "rows at a time"),
        (5, "fused", "stored by the reduction"),
        (7, "packed", "its right packed"),
        (8, "vector", "pmaddubsw"),
        (10, "gather", "loaded one by one"),
        (9, "scalar", "one element at a time"),
        (None, "serial", "no parallel steps"),
    ],
)
def test_remark(remarks, line, topic, says):
    found = [r for r in remarks if r["code"] == topic and says in r["message"]]
    assert found and found[0]["severity"] == "remark" and line in (None, found[0]["line"])


def test_remarks_are_off_by_default_and_change_no_code():
    plain, told = (tilec("-", "--emit=llvm", *flags, input=SOURCE) for flags in ([], ["--remarks"]))
    assert plain.stderr == "" and ": remark: " in told.stderr and plain.stdout == told.stdout


@pytest.fixture
def doubling(tmp_path):
    (tmp_path / "k.tile").write_text("kernel twice(in x: f32[64], out o: f32[64]) {\n    o = x * 2;\n}\n")
    return tmp_path / "k.tile"


@pytest.mark.skipif(INSTRUMENTED or not shutil.which("gdb"), reason="needs gdb and a plain build")
def test_gdb_stops_at_a_line(doubling):
    script = ["set breakpoint pending on", "break k.tile:2", "run", "backtrace 1"]
    words = [word for line in script for word in ("-ex", line)]
    shown = command("gdb", "-nx", "-batch", *words, "--args", TILEC, "run", "-g", doubling, "x=ones").stdout
    assert "twice" in shown.splitlines()[-1] and "k.tile:2" in shown.splitlines()[-1]


@pytest.mark.skipif(INSTRUMENTED, reason="LLVM keeps its listeners to the end")
def test_perf_gets_a_dump_with_names_and_lines(doubling, tmp_path):
    tilec("run", "-g", doubling, "x=ones", env=os.environ | {"JITDUMPDIR": str(tmp_path)})
    (dump,) = tmp_path.rglob("jit-*.dump")
    assert b"twice." in dump.read_bytes() and b"k.tile" in dump.read_bytes()
