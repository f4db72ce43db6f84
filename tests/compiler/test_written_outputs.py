"""--emit=abi says which outputs are certainly wholly written, and for which dims."""

import json
import sys

import pytest
from harness import ROOT, tilec

sys.path.insert(0, str(ROOT / "runtime/python"))
from tilec import extents

BLOCKED = "out o: f32[M, 8] @block([4, 8], [i, 0])"
WHOLE = "out o: f32[M, 8]"
FILLER = f"@grid(i: M / 4) kernel fill({BLOCKED}) {{ o = 1; }}"
DIMS = [{"M": 8, "K": 1}, {"M": 9, "K": 1}, {"M": 8, "K": 0}]


@pytest.mark.parametrize(
    ("source", "whole"),
    [
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ o = 1; }}", "yyy"),
        (f"@grid(i: M / 4) kernel k({BLOCKED}) {{ o = 1; }}", "yny"),
        (f"@grid(i: cdiv(M, 4), k: K) kernel k({BLOCKED}) {{ if k == 0 {{ o = 0; }} o += 1; }}", "yyn"),
        (f"@grid(i: cdiv(M, 4), k: K) kernel k({BLOCKED}) {{ if k == K - 1 {{ o = 0; }} }}", "yyn"),
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ for r in 0..4 {{ o[r] = 1; }} }}", "yyy"),
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ if i > 0 {{ o = 1; }} else {{ o = 2; }} }}", "yyy"),
        (f"@grid(i: M) kernel k({WHOLE}) {{ for c in 0..2 {{ o[i, ds(4 * c, 4)] = 1; }} }}", "yyy"),
        (
            f"kernel k({WHOLE}) {{ @grid(i: M / 4) pipeline(out p = o @block([4, 8], [i, 0])) {{ p = 1; }} }}",
            "yny",
        ),
        ("@grid(i: M / 4) kernel k(out o: f32[M, K] @block([4, K], [i, 0])) { o = 1; }", "yny"),
        (f"program k({WHOLE}) {{ o = 0; }}", "yyy"),
        (f"{FILLER} program k({WHOLE}) {{ for t in 0..K {{ fill(o); }} }}", "ynn"),
        (f"{FILLER} program k({WHOLE}) {{ fill(o[4:]); }}", "nnn"),
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ o[:3] = 1; }}", "nnn"),
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ o[:, ::2] = 1; }}", "nnn"),
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ if i == 0 {{ o = 1; }} }}", "nnn"),
        (
            f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ for r in 0..4 {{ o[r, ds(2 * r, 2)] = 1; }} }}",
            "nnn",
        ),
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ store(o, 1, iota([4, 8], 0) > 0); }}", "nnn"),
        (f"@grid(i: cdiv(M, 4)) kernel k({BLOCKED}) {{ o[0] = 0; o += 1; }}", "nnn"),
        (f"@grid(k: 2, i: cdiv(M, 4)) kernel k({BLOCKED}) {{ if k == 0 {{ o = 1; }} }}", "nnn"),
    ],
)
def test_whole_if(source, whole):
    entry = json.loads(tilec("-", "--emit=abi", input=f"dim M, K; {source}").stdout)["entries"][-1]
    conditions = entry["operands"][0]["whole_if"]
    holds = [
        conditions is not None and all(extents.evaluate(c, dims) >= 0 for c in conditions) for dims in DIMS
    ]
    assert "".join("ny"[each] for each in holds) == whole
