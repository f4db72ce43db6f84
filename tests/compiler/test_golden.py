"""tests/golden/PASS.tile goes through its passes, and the IR must be PASS.tir. `make golden` refreshes those."""

import os
import re

import pytest
from harness import ROOT, tilec

GOLDEN = ROOT / "tests/golden"


@pytest.mark.parametrize("name", [line.split()[0] for line in tilec("--list-passes").stdout.splitlines()])
def test_pass(name):
    source = GOLDEN / f"{name}.tile"
    if source.read_text().startswith("// refused"):  # a pass that only checks; PASS.txt has what it says
        said = tilec("opt", source.name, f"--passes={name}", cwd=GOLDEN, status=1).stderr
        if os.environ.get("TILEC_REFRESH"):
            source.with_suffix(".txt").write_text(said)
        assert said == source.with_suffix(".txt").read_text()
        return
    earlier = re.search(r"^// after: (.*)$", source.read_text(), re.M)
    before = tilec("opt", source, f"--passes={earlier[1] if earlier else ''}").stdout
    options = ["opt", "-", f"--passes={name}"]
    after = tilec(*options, input=before).stdout
    if os.environ.get("TILEC_REFRESH"):
        source.with_suffix(".tir").write_text(after)
    assert after.partition("\n")[2] != before.partition("\n")[2]
    assert after == source.with_suffix(".tir").read_text()
    assert tilec(*options, input=after).stdout == after
