"""The examples of tilec --explain and of the language manual do what they say."""

import re
import subprocess
import textwrap

import pytest
from harness import ROOT, TILEC, tilec

CODES = [line.split()[0] for line in tilec("--explain", "all").stdout.splitlines()]
MANUAL = (ROOT / "docs" / "language.md").read_text()


@pytest.mark.parametrize("code", [code for code in CODES if code not in ("device", "internal", "ir")])
def test_explained_examples(code, tmp_path):
    text = tilec("--explain", code).stdout
    command, wrong, right = re.search(
        r"Shown by: tilec (.*?) FILE\n\nWrong:(.*)Right:(.*)", text, re.DOTALL
    ).groups()
    source = tmp_path / "k.tile"
    source.write_text(textwrap.dedent(wrong))
    done = subprocess.run(
        [TILEC, *command.split(), source], capture_output=True, text=True, timeout=60, check=False
    )
    assert f"[{code}]\n" in done.stderr
    source.write_text(textwrap.dedent(right))
    assert tilec(*command.split(), source).stderr == ""


def test_every_code_in_the_manual_is_explained():
    assert set(re.findall(r"`\[([a-z-]+)\]`", MANUAL)) - {"brackets"} <= set(CODES)


def test_an_unknown_code_is_a_usage_error():
    assert "--explain all" in tilec("--explain", "nothing", status=2).stderr


@pytest.mark.parametrize("target", ["cpu", "tpu-sim"])
def test_the_manuals_examples_compile(target, tmp_path):
    examples = re.findall(r"```tile\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "k.tile").write_text(example)
        fixed = ["-DN=256"] if target == "tpu-sim" and "[8, N]" in example else []
        assert tilec("check", tmp_path / "k.tile", f"--target={target}", *fixed).stderr == ""
