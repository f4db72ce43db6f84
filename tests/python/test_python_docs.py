"""The examples in the Python package's manuals do what they say."""

import re
import runpy

from harness import ROOT, SAMPLES, tilec


def run_examples(page, folder):
    """Gives the page's text, and the names that its examples define."""
    text = (ROOT / "docs" / page).read_text()
    (folder / "model.py").write_text("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)))
    return text, runpy.run_path(str(folder / "model.py"))


def test_calling(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_examples("python.md", tmp_path)[1]["pick"](1, [5, 6, 7, 8]) == 6


def test_importing(tmp_path):
    text, names = run_examples("pallas.md", tmp_path)
    assert names["source"].endswith(re.search(r"```tile\n(.*?)```", text, re.DOTALL)[1])


def test_exporting(tmp_path, monkeypatch):
    tilec(SAMPLES / "matmul.tile", "--chip=v6e", "-o", tmp_path / "matmul.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert run_examples("export.md", tmp_path)[1]["o"][-1, -1] == 300
