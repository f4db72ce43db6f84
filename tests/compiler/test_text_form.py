"""Textual IR that is wrong is refused, and that of earlier versions still runs."""

import random
import subprocess

import pytest
from harness import ROOT, TARGETS, TILEC, run, tilec


def kernel(body):
    return f"""tir 1
entry kernel k(in %x: &f32[4], out %o: &f32[4]) {{
    grid [] (in %x: &f32[4] = %x, out %o: &f32[4] = %o) {{
        %v: f32[4] = load %x
        {body}
    }}
}}
"""


@pytest.mark.parametrize(
    "body, says",
    [
        ("store %o, %w", "%w is not defined"),
        ("if true { %w = add 1, 2 }\n%u = neg %w", "%w is not defined"),
        ("store %x, %v", "read-only"),
        ("store %o, 1.0", "store a value of the type"),
        ("%w: f32[5] = exp %v", "give f32[4]"),
        ("%w: f32[4] = add %v, 1.0", "one shape"),
        ("%w: f32 = reduce %v, by = add, axes = [1]", "axes that its tile has"),
        ("%w: f32[N] = broadcast 1.0", "use only the function's dims"),
        ("%w: &f32[-1] = scratch", "extents within 0"),
        ("%w: f32 = if true { yield 1.0 }", "yield values"),
        ("for %i in 0..4 step 0 {}", "not 0"),
        ('print 1, "{} {}"', "{} for each value"),
        ("fill %o, 1.0", "in a program"),
        ("frobnicate %v", "no op 'frobnicate'"),
        ("store %o %v", "found a value"),
        ("%w = add 1, = 2", "cannot come here"),
        ("for 3 in 0..4 {}", "expected a value, found a number"),
        ("store\u00a0%o, %v", "a no-break space"),
        ("print 1, \u201c{}\u201d", "a curly quote"),
        ("if true {" * 3000, "[limit]"),
    ],
    ids=lambda text: text[:30],
)
def test_refused(body, says):
    assert says in tilec("check", "-", input=kernel(body), status=1).stderr


@pytest.mark.parametrize("target", TARGETS)
def test_a_bounds_message_need_not_show_both_numbers(target):
    source = kernel('bounds 7, 4, "row {} is too far"')
    done = tilec("run", "-", "x=ones", f"--target={target}", input=source, status=3)
    assert "error: row 7 is too far [bounds]" in done.stderr


LONG = {
    "calls inside": "local program p0() {}\n"
    + "".join(f"local program p{i + 1}() {{ call p{i}() }}\n" for i in range(1500)),
    "views of views": "entry program p(in %v0: &f32[4]) {\n"
    + "".join(f"%v{i + 1}: &f32[4] = view %v{i}[:]\n" for i in range(1500))
    + "}",
    "terms": "entry program p[N](in %v: &f32[" + "N + " * 1500 + "N]) {}",
}


@pytest.mark.parametrize("what", LONG)
def test_limits(what):
    error = tilec("check", "-", input="tir 1\n" + LONG[what], status=1).stderr.splitlines()[0]
    assert what in error and error.endswith("[limit]")


def test_a_newer_version_is_named():
    assert "version 2" in tilec("check", "-", input="tir 2\nanything!", status=1).stderr


def test_odd_names_and_numbers_round_trip():
    text = """tir 1

global $grid: f32[2] = "0100c07f00000080"

entry program p[$do](
    scalar %"a \\"b\\"": i64,
) {
    print $do, u64(18446744073709551615), bf16(-inf), -0.0, 1e-45, nan(-1), "\\x0a{{{}{}{}{}{}{} é"
}
"""
    assert tilec("opt", "-", input=text).stdout == text


def test_damaged_text_never_crashes():
    generator = random.Random(0)
    texts = [path.read_text() for path in sorted((ROOT / "tests/golden").glob("*.tir"))]
    for _ in range(150):
        words = generator.choice(texts).split(" ")
        for at in generator.sample([i for i, word in enumerate(words) if word], 1):
            words[at] = generator.choice([word for word in words if word[:1] == words[at][0]] + [""])
        done = subprocess.run([TILEC, "check", "-"], input=" ".join(words), text=True, capture_output=True)
        assert done.returncode in (0, 1), " ".join(words) + done.stderr


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["version1.tile", "version1.tir"])
def test_the_first_format_still_runs(name, target):
    got = run(ROOT / "tests/stored" / name, f"--target={target}", n=3, x="ones", M=9)["o"]
    assert got.tolist() == [[3.0 * column for column in range(128)]] * 9


@pytest.mark.parametrize("line_end", ["\r\n", "\r"], ids=["CRLF", "CR"])
def test_any_line_end(line_end, tmp_path):
    (tmp_path / "k.tir").write_text(
        "\ufeff// saved by hand\n" + kernel("store %o, %v // a copy"), newline=line_end
    )
    assert run(tmp_path / "k.tir", x="[1, 2, 3, 4]")["o"].tolist() == [1, 2, 3, 4]


def test_utf_16_is_named(tmp_path):
    """Windows PowerShell's `>` saves a dump so."""
    (tmp_path / "k.tir").write_text(kernel("store %o, %v"), encoding="utf-16")
    assert "this file is UTF-16" in tilec("check", tmp_path / "k.tir", status=1).stderr


def test_a_kernels_scratch_has_no_views_outside_its_grid():
    text = """tir 1
entry kernel k(scratch %t: &i32[3] @vmem) {
    %v: &i32[2] @vmem = view %t[0:2]
    grid [] (scratch %t: &i32[3] @vmem = %t) {}
}"""
    error = tilec("check", "-", "--target=tpu-sim", "-O0", input=text, status=1).stderr
    assert ":3:" in error and "through its binding" in error
