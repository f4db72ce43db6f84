"""The macros of the C header."""

from harness import command, compile_c, tilec


def test_each_param_is_a_macro_that_captures_no_name(tmp_path):
    (tmp_path / "k.tile").write_text(
        "dim N, M; param B = 8, T = f64, SCALE = 2.0, SHIFT = -3, ON = true, LOW = -inf, x = 5, other = 1;\n"
        "kernel k(out o: T[N], out k_B: f32[M]) { o[0] = 0; k_B[0] = 0; }\n"
        "kernel k_other(out o: f32) { o = 0; }\n"
    )
    tilec(tmp_path / "k.tile", "-DB=16", "-DN=3", "--emit=header", "-o", tmp_path / "k.h")
    (tmp_path / "main.c").write_text(
        '#include "k.h"\n#include "k.h"\n#include <stdio.h>\n'
        "#if defined(k_M) || defined(k_other) || k_other_B != 16\n#error\n#endif\n"
        "int main(void) { int B = k_B, x = k_x; k_T row[k_N];\n"
        'printf("%d %d %zu %g %d %d %g", B, x, sizeof row, 1 / k_SCALE, 1-k_SHIFT, k_ON, k_LOW); }\n'
    )
    compile_c(tmp_path / "main", tmp_path / "main.c")
    assert command(tmp_path / "main").stdout == "16 5 24 0.5 4 1 -inf"
