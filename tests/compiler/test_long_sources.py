"""Sources so long or so wide that the CPU back end treats them differently, to keep LLVM's time linear."""

import sys

import numpy as np
import pytest
from harness import ROOT, command, compile_c, run, tilec

sys.path.insert(0, str(ROOT / "bench"))
from scaling import each


def test_every_one_of_many_operands_is_checked(tmp_path):
    source = f"dim N; kernel k({each(150, 'out o#: f32[N + #],')}) {{ {each(150, 'o#[#] = #;')} }}"
    tilec("-", "-o", "k.o", "--header", "k.h", input=source, cwd=tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "k.h"\n#include <stdio.h>\n#include <tilert.h>\nfloat o[150][200];\n'
        f"int call(float *last) {{ return k(1, {each(149, 'o[#],')} last); }}\n"
        'int main(void) { int status = call(o[149]); printf("%g %g\\n", o[70][70], o[149][149]);\n'
        "if (call(o[130] + 130) == TILE_ERROR_ALIAS) puts(tile_last_error());\nreturn status; }"
    )
    printed = command(compile_c(tmp_path / "main", tmp_path / "main.c", tmp_path / "k.o")).stdout
    assert printed.startswith("70 149\n") and "'o130' is written, and overlaps 'o149'" in printed


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_values_pass_between_the_functions_of_a_long_loop(level):
    count, x = 400, np.arange(4 * 512, dtype=np.int32).reshape(4, 512) % 97
    source = f"""
    kernel k(in x: i32[4, 512], out o: i32[4, 3]) {{
        for row in 0..4 {{
            {each(count, "let v# = x[row, #] * (row + #);")}
            @grid(parallel p: 3) pipeline(out b = o[row] @block([None], [p])) {{
                var total = p;
                {each(count, "total = total * 3 + v#;")}
                b = total;
            }}
        }}
    }}"""
    want = np.broadcast_to(np.arange(3, dtype=np.int32), (4, 3))
    for n in range(count):
        want = want * 3 + (x[:, n] * (np.arange(4, dtype=np.int32) + n))[:, None]
    np.testing.assert_array_equal(run(source, level, x=x)["o"], want)
