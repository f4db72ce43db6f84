"""What the front end refuses: each source gets exactly one error, with its code and helpful words."""

import json
import re
import subprocess

import numpy as np
import pytest
from harness import TILEC, tilec


def kernel(body, before=""):
    return f"{before}\nkernel k(scalar n: i32, in x: f32[8, 8], in ids: i32[8], out o: f32[8, 8]) {{\n{body}\n}}\n"


def program(body):
    return (
        "kernel move(in a: f32[4], out b: f32[4]) { b = a; }\n"
        f"program p(in x: f32[8], inout y: f32[8]) {{\n{body}\n}}\n"
    )


def blocked(grid, block):
    return f"{grid} kernel k(in w: i32[2], out o: f32[16] {block}) {{ o = 0; }}"


@pytest.fixture
def check(tmp_path):
    def run(source, *flags):
        (tmp_path / "k.tile").write_bytes(source if isinstance(source, bytes) else source.encode())
        return subprocess.run(
            [TILEC, "check", "k.tile", *flags],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    return run


def codes(done):
    return re.findall(r"^k\.tile:\d+:\d+: error: .*\[([a-z-]+)\]$", done.stderr, re.MULTILINE)


DOUBLING = "fn g0(v) { return v + 1; }" + "".join(
    f"fn g{i + 1}(v) {{ return g{i}(g{i}(v)); }}" for i in range(40)
)
REFUSED = [
    # Other languages' habits, and what editors put in a file.
    ("syntax", "fn f(x)", "def f(x):\n    return x\n"),
    ("syntax", "write //", kernel("# a comment\no = x;")),
    ("syntax", "pow(a, b)", kernel("o = x ** 2;")),
    ("syntax", "&&", kernel("if n > 0 and n < 3 { o = x; } else { o = 0; }")),
    ("syntax", "write !", kernel("if not n { o = x; }")),
    ("syntax", "transpose(x)", kernel("o = x.T;")),
    ("syntax", "dot(a, b)", kernel("o = x @ x;")),
    ("syntax", "write dot", kernel("o = jnp.matmul(x, x);")),
    ("syntax", "0..n", kernel("for i in range(4) { }")),
    ("syntax", "floors", kernel("let h = n // 2;\no = x;")),
    ("syntax", "'kernel'", "kernal k(out o: i32) { o = 1; }"),
    ("syntax", "reserved", kernel("let out = 1;")),
    ("syntax", "suffix", kernel("o = 1.0f;")),
    ("syntax", "no-break space", kernel("o =\u00a0x;")),
    ("syntax", "curly quote", kernel("print(\u201chello\u201d);")),
    ("syntax", "UTF-16", kernel("").encode("utf-16")),
    ("syntax", "UTF-16", kernel("").encode("utf-16-be")),
    ("syntax", "never ends", kernel("/* o = x;")),
    ("syntax", "'}'", "kernel k(out o: i32) { o = 1;"),
    ("syntax", "last statement", "fn f(v) { if v > 0 { return 1; } return 2; }"),
    ("name", "true", kernel("let t = True;")),
    ("name", "f32", kernel("o = float32(x);")),
    ("name", "'maximum'", kernel("o = maxmum(x, 0); o += maxmum(x, 1);")),
    ("name", "'keepdims'", kernel("o = sum(x, 0, keepdim = true);")),
    # Names.
    ("name", "file-level", kernel("o = f();", "fn f() { return x; }")),
    ("name", "before it is declared", "param A = B, B = 1;"),
    ("name", "twice", "dim N; param N = 1;"),
    ("import", "nothing.tile", 'import "nothing.tile";'),
    ("io", "nothing.npy", 'const t = embed("nothing.npy");'),
    # Types and shapes.
    ("type", "does not fit", kernel("let v = u8(ids) + [1, 2, 3, 4, 5, 6, 7, 256];")),
    ("type", "does not fit", kernel("let v = u32(ids) + -1;")),
    ("type", "without a cast", kernel("var s = 0; s = 0.5;")),
    ("type", "bool", kernel("let v = (x > 0) + (x > 1);")),
    ("type", "floats", kernel("let v = mean(ids);")),
    ("type", "width", kernel("let v = bitcast(x[0, 0], u8);")),
    ("type", "bool", kernel("if n { }")),
    ("type", "maximum(a, b)", kernel("o = max(x, x);")),
    ("type", "2 values", kernel("let a = f();", "fn f() { return 1, 2; }")),
    ("type", "tile", kernel("ref r = x[ids];")),
    ("type", "semaphore", kernel("scratch s: sem; s = 1;")),
    ("type", "dma_sem", kernel("scratch s: sem; copy_wait(x, o, s);")),
    ("type", "None", kernel("o = x;") + "kernel b = vmap(k, 2, o = None);"),
    ("shape", "[8]", kernel("var v = zeros([8]); v = x;")),
    ("shape", "adjacent", kernel("let v = x[ids, None, 0];")),
    ("shape", "ds(", kernel("let v = x[n:n + 2];")),
    ("shape", "empty", kernel("let v = x[3:3];")),
    ("shape", "one shape", kernel("let v = [[1, 2], [3]] + 1;")),
    ("shape", "compile time", kernel("@unroll for i in 0..n { }")),
    ("shape", "overflows", "kernel k(out o: f32[(1 << 32) * (1 << 32)]) { }"),
    ("shape", "-1", "kernel k(out o: f32[3 - 4]) { }"),
    ("shape", "params and dims", "kernel k(out o: f32[n], scalar n: i32) { }"),
    ("shape", "-D N", "dim N; const t = arange(N);"),
    ("shape", "own index", "@grid(i: 2, j: i) kernel k() { }"),
    ("shape", "4 elements", program("move(x, y[:4]);")),
    # Memory.
    ("bounds", "-9", kernel("o[0] = x[-9];")),
    ("bounds", "index 8", kernel("o = x[arange(8) + 1];")),
    ("bounds", "core 2", "@mesh(c: 2) kernel k(scratch s: sem) { signal(s, core = 2); }"),
    ("bounds", "i = 2", blocked("@grid(i: 3)", "@block([8], [i])")),
    (
        "bounds",
        "index 4",
        "fn f() { scratch t: i32[4]; for i in 0..5 { t[i] = i; } return t; } const c = f();",
    ),
    ("index-map", "scalar", blocked("@grid(i: 2)", "@block([8], [w[i]])")),
    ("memory-space", "smem", "kernel k(scalar t: i32 @vmem) { }"),
    ("read-only", "whole", kernel("var v = x; v[0] = 1;")),
    ("read-only", "const", kernel("t[0] = 1;", "const t = [1, 2];")),
    ("read-only", "var", program("var s = 0; kernel() { s = 1; }")),
    ("read-only", "inout", program("move(y[:4], x[:4]);")),
    ("alias", "'y'", program("move(y[:4], y[3:7]);")),
    ("alias", "'y'", program("kernel(out b = y) { b = y + 1; }")),
    ("host-tile", "kernel", program("y += 1;")),
    ("recursion", "'p'", program("p(x, y);")),
    # Calls and builtins.
    ("type", "too many arguments", kernel("o = exp(x, x);")),
    ("type", "lacks its argument 'b'", kernel("o = maximum(x);")),
    ("type", "given twice", kernel("o = sum(x, 0, axis = 0);")),
    ("type", "hides the builtin", kernel("let sum = 1; o = sum(x);")),
    ("type", "no value", kernel("let v = f();", "fn f() { }")),
    ("type", "not bool", kernel("o = f32(dot(x > 0, x > 0));")),
    ("type", "mask must be bool", kernel("o = load(x, x);")),
    ("type", "must be a string", kernel("assert(n > 0, 1);")),
    ("type", "element type", kernel("o = zeros([8, 8], 3);")),
    ("type", "expected a value", kernel("o = f32;")),
    ("type", "bits of integers", kernel("let v = n && n;")),
    ("type", "cannot be copied", kernel("scratch a: sem; scratch b: sem; copy(a, b);")),
    ("shape", "one semaphore", kernel("scratch s: sem[2]; wait(s);")),
    ("shape", "named twice", kernel("o = sum(x, [0, 0]);")),
    ("shape", "no axis 2", kernel("o = sum(x, 2);")),
    ("shape", "only one size", kernel("o = reshape(x, [-1, -1]);")),
    ("shape", "permutation", kernel("o = transpose(x, [0, 0]);")),
    ("shape", "cannot be joined", kernel("o = concat([x, x[:, :4]]);")),
    ("shape", "does not broadcast", kernel("o = broadcast(x, [4, 8]);")),
    ("shape", "must be a scalar", kernel("o = roll(x, ids, 0);")),
    ("shape", "too many indices", kernel("o = x[0, 0, 0];")),
    ("shape", "only one '...'", kernel("o = x[..., ...];")),
    ("shape", "other than 0", kernel("for i in 0..4 step 0 { }")),
    ("shape", "none here", kernel("o = f32(program_id(0));")),
    ("syntax", "does nothing", kernel("x + 1;")),
    ("syntax", "f32(x)", kernel("o = x.astype(f32);")),
    ("syntax", "octal", kernel("o = 010;")),
    ("syntax", "zero byte", kernel("o = x;\0")),
    ("syntax", "not UTF-8", kernel("o = \xe9;").encode("latin-1")),
    # Declarations.
    ("type", "must be scratch", "kernel k(in s: sem) { }"),
    ("memory-space", "already in", "kernel k(in x: f32[8] @vmem @smem) { }"),
    ("index-map", "no @block", "@mesh(c: 2) kernel k(in x: f32[8] @block([4], [c])) { }"),
    ("unsupported", "in a program", kernel("kernel() { }")),
    ("name", "did you mean 'ids'", kernel("o = x;") + "kernel b = vmap(k, 2, idz = None);"),
    # Limits.
    ("limit", "cores", "@mesh(c: 1000) kernel k() { }"),
    (
        "limit",
        "views of views",
        kernel("ref v0 = x;" + "".join(f"ref v{i + 1} = v{i}[None][0];" for i in range(300))),
    ),
    (
        "limit",
        "call one another",
        "program p0() { }" + "".join(f"program p{i + 1}() {{ p{i}(); }}" for i in range(257)),
    ),
    ("limit", "brackets", kernel("o = " + "(" * 5000 + "x" + ")" * 5000 + ";")),
    ("limit", "levels", kernel("o = " + "-" * 50000 + "x;")),
    ("limit", "levels", kernel("o = x" + "[:]" * 5000 + ";")),
    ("limit", "levels", kernel("if n == 0 { } else " * 5000 + "{ }")),
    ("limit", "passes", kernel("@unroll for i in 0..1000000000 { }")),
    ("limit", "unrolling", kernel("@unroll for i in 0..60000 { @unroll for j in 0..60000 { } }")),
    ("limit", "inlining", kernel("o = g40(x);", DOUBLING)),
    ("limit", "operations", "fn f() { var i = 0; while true { i += 1; } return i; } const c = f();"),
    ("limit", "constant", "const c = ones([16384, 16384]);"),
    ("limit", "elements", kernel("let v = zeros([65536, 65536]);")),
    ("limit", "terms", "dim N; kernel k(out o: f32[" + "N + " * 300 + "N]) { }"),
    ("limit", "axes", kernel("let v = x[" + "None, " * 11 + "];")),
]


@pytest.mark.parametrize(
    ("code", "words", "source"), REFUSED, ids=[f"{i}-{r[0]}" for i, r in enumerate(REFUSED)]
)
def test_refused(check, code, words, source):
    done = check(source)
    assert (done.returncode, set(codes(done))) == (1, {code}), done.stderr
    assert len(codes(done)) == 1 or "curly" in words, done.stderr
    assert words in re.sub(r"^ *\d* \| .*$", "", done.stderr, flags=re.MULTILINE)


def test_calls_that_multiply_are_refused_before_they_are_inlined(check):
    source = "program p0() { }" + "".join(f"program p{i + 1}() {{ p{i}(); p{i}(); }}" for i in range(80))
    assert codes(check(source, "--target=tpu-sim")) == ["limit"]


def test_one_run_reports_several_errors(check):
    assert codes(check(kernel("let a = ;\nlet b = 1 +;\nif { }\no = x;"))) == ["syntax"] * 3
    assert codes(check(kernel("let a = y;\no = a + 1;\no = x[9];\nx = 1;"))) == [
        "name",
        "bounds",
        "read-only",
    ]


def test_a_syntax_error_leaves_the_other_declarations_checked(check):
    source = """dim N; param B = ;
        fn broken(v) { let w = v +; return w; }
        fn early(v) { return v; v; }
        kernel uses(in x: f32[B], out o: f32[N]) { o = broken(x) + early(x); }
        kernel unfixed(out o: f32[N]) { o = o + 1; }
        kernel wrong(in x: f32[8]) { x = 1; }"""
    assert codes(check(source)) == ["syntax", "syntax", "read-only"]


def test_an_unrolled_error_is_reported_once(check):
    assert codes(check(kernel("@unroll for i in 0..100 { o[i] = 0; }"))) == ["bounds"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_caret_lines_up(check, line_end):
    done = check("\ufeff" + kernel("\t/* d\u00e9j\u00e0 */ o = wrong;").replace("\n", line_end))
    head, line, caret = done.stderr.splitlines()[:3]
    assert head.startswith("k.tile:3:17:")
    assert caret[line.index("wrong") :] == "^~~~~"


def test_json_holds_any_text(tmp_path):
    path = tmp_path / 'a"\\\t\u00e9.tile'
    path.write_text(kernel("o = maxmum(x, 0);"))
    error = json.loads(tilec("check", path, "--diagnostics=json", status=1).stderr)
    assert (error["file"], error["severity"], error["code"]) == (str(path), "error", "name")
    assert (error["line"], error["column"], error["end_column"]) == (3, 5, 11)
    assert "'maximum'" in error["remarks"][0]["message"]


def test_colour_adds_nothing_else(check):
    plain, coloured = (check(kernel("o = y;"), f"--color={when}").stderr for when in ("auto", "always"))
    assert coloured != plain == re.sub(r"\033\[[0-9;]*m", "", coloured)


def test_a_long_line_is_windowed(check):
    done = check(kernel("o = " + "1 + " * 20000 + "wrong" + " + 1" * 20000 + ";"))
    _, line, caret = done.stderr.splitlines()[:3]
    assert len(line) < 250
    assert caret.index("^") == line.index("wrong")


@pytest.mark.parametrize("define", ["BLOK=1", "BLOCK=x y", "N=-1", "N=1.5"])
def test_a_bad_define_is_a_usage_error(check, define):
    assert check("param BLOCK = 1; dim N;", "-D", define).returncode == 2


def test_embed_converts_to_the_declared_type(check, tmp_path):
    np.save(tmp_path / "t.npy", np.array([0.5, 2.0]))
    source = 'const t: f32[2] = embed("t.npy"); kernel k() { assert(sum(t) == f32(%s), "sum"); }'
    assert check(source % 2.5).returncode == 0
    assert codes(check(source % 3)) == ["assert"]
