"""tilec fmt."""

import json
import random
import re

import pytest
from harness import ROOT, SAMPLES, tilec

FOLDERS = ["bench", "samples", "std", "tests", "runtime"]
SOURCES = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.tile"))]
PARSING = [path for path in SOURCES if not re.search(r"^//! error syntax", path.read_text(), re.M)]
PIECE = re.compile(r'//[^\n]*\n?|/\*.*?\*/|"(?:\\.|[^"\\])*"|[ \n]+|[(\[{,;]|[^ \n(\[{,;"/]+|/=?', re.S)


def formatted(text):
    return tilec("fmt", "-", input=text).stdout


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("", ""),
        ("\n\n// only a comment   ", "// only a comment\n"),
        ("fn f(a,b=-1){return -a- -b*( a+1 );}", "fn f(a, b = -1) { return -a - -b * (a + 1); }\n"),
        (
            "fn f(x){return x[ 1 : , : : -1 , ... ][(1):(2)];}",
            "fn f(x) { return x[1:, ::-1, ...][(1):(2)]; }\n",
        ),
        ("fn f(step){for i in 0 .. step step-1{ }}", "fn f(step) { for i in 0..step step -1 {} }\n"),
        ("fn f() { for i in 1. .. 2 {} }", "fn f() { for i in 1. ..2 {} }\n"),
        (
            "fn f(c)\n{\n\n\nif(c){g();\n}\nelse\n{g();}\n\n\n\ng();\n\n}",
            "fn f(c) {\n    if (c) {\n        g();\n    } else { g(); }\n\n    g();\n}\n",
        ),
        ("const c = f(1,\n2) +\n3;", "const c = f(1,\n            2) +\n    3;\n"),
        (
            "const c=[/* a */1,//b\n// c\n2/* d */];",
            "const c = [/* a */ 1, //b\n           // c\n           2 /* d */];\n",
        ),
        ("dim A; // é\nparam LONG=1;// b\n", "dim A;          // é\nparam LONG = 1; // b\n"),
        (
            "@grid(i:2)\nkernel k(\nin x:f32[8]\n@block([4],[i]),\nscratch long:f32,\n){}",
            "@grid(i: 2)\nkernel k(\n    in      x:    f32[8]\n                  @block([4], [i]),\n    scratch long: f32,\n) {}\n",
        ),
    ],
)
def test_layout(written, expected):
    assert formatted(written) == expected
    assert formatted(expected) == expected


def scramble(text, seed):
    """Puts other white space, and comments, wherever there is some or may be."""
    choose = random.Random(seed).choice
    gaps = [" ", " ", " ", " ", "  \t", "\n", "\n\n\n", " /* a */ ", " // b\n", "\n/* c\n */"]
    pieces = PIECE.findall(text)
    return "".join(
        choose(gaps) if p.isspace() else p + choose(["", choose(gaps)]) if p in "([{,;" else p for p in pieces
    )


def test_any_layout_settles_and_keeps_its_tokens_and_comments(tmp_path):
    texts = [scramble(path.read_text("utf-8-sig"), seed) for seed, path in enumerate(PARSING)]
    paths = [tmp_path / f"{seed}.tile" for seed in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    tilec("fmt", *paths)
    tilec("fmt", "--check", *paths)
    for path, text in zip(paths, texts, strict=True):
        assert "".join(path.read_text().split()) == "".join(text.split())


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.tile")), ids=lambda path: path.stem)
def test_formatting_changes_no_ir(path):
    assert (
        tilec("opt", "-", input=formatted(scramble(path.read_text(), 1))).stdout == tilec("opt", path).stdout
    )


def test_files_are_rewritten_only_when_they_should_be(tmp_path):
    good, bad, link = tmp_path / "good.tile", tmp_path / "bad.tile", tmp_path / "link.tile"
    good.write_bytes(b'import  "missing.tile";\r\ndim  N;')
    good.chmod(0o640)
    link.symlink_to(good)
    bad.write_text("dim  N")
    assert "good.tile" in tilec("fmt", "--check", good, status=1).stderr
    assert b"  " in good.read_bytes()
    assert "[syntax]" in tilec("fmt", bad, link, status=1).stderr
    assert bad.read_text() == "dim  N"
    assert good.read_bytes() == b'import "missing.tile";\r\ndim N;\r\n'
    assert link.is_symlink() and good.stat().st_mode & 0o777 == 0o640
    assert "[io]" in tilec("fmt", tmp_path / "absent.tile", status=2).stderr


def test_the_grammars_know_every_keyword_and_type():
    keywords = re.findall(r'^"(\w+)" +TOKEN', (ROOT / "grammar/tile.l").read_text(), re.M)
    types = re.findall(r'^    X\(\w+, +"(\w+)"', (ROOT / "runtime/numeric/dtype.h").read_text(), re.M)
    assert "kernel" in keywords and "bf16" in types
    for path, words in [
        ("packaging/vscode/tile.tmLanguage.json", keywords + types),
        ("packaging/tile.vim", keywords + types),
        ("compiler/front/syntax/syntax.h", keywords),
    ]:
        assert set(words) - set(re.findall(r"\w+", (ROOT / path).read_text())) == set(), path


def test_the_textmate_grammar_tells_words_by_their_place():
    rules = json.loads((ROOT / "packaging/vscode/tile.tmLanguage.json").read_text())["patterns"]

    def scope(marked):
        text, at = marked.replace("|", ""), marked.index("|")
        matches = ((rule, re.compile(rule.get("match") or rule["begin"]).match(text, at)) for rule in rules)
        return next(((rule["name"].split(".")[0], match[0]) for rule, match in matches if match), None)

    assert scope("in 0..n |step 2") == ("keyword", "step")
    assert scope("let |step = 2") is None
    assert scope("in |0..8") == ("constant", "0")
    assert scope("x: |bf16[8]") == ("support", "bf16")
    assert scope("|// a") == ("comment", "// a")
