"""Deleting any one barrier or wait from the matmul's PTX makes the sample fail."""

import os
import re
import subprocess

import pytest
from harness import INSTRUMENTED, ON_EMULATOR, SAMPLES, command, compile_c, tilec

pytestmark = pytest.mark.skipif(INSTRUMENTED or not ON_EMULATOR, reason="only the emulator is sure to notice")

ON_HOPPER = re.compile(
    rb"\b(bar\.sync|barrier\.cluster\.wait|wgmma\.(?:wait|fence)|fence\.proxy|cp\.async\.bulk\.wait|mbarrier\.try_wait)[^;]*;"
)
SYNCHRONISES = re.compile(rb"\b(bar\.|barrier\.|cp\.async\.wait_)[\w.]+[^;]*;")


def ptx_of(program):
    start = program.index(b".address_size 64")
    return program[start : program.index(b"\0", start)]


def is_spare(match):
    """The general version loads through registers, so its wait has no copy to wait for."""
    kernel = match.string[match.string.rindex(b".entry", 0, match.start()) :].split(b"\n}")[0]
    return match[1] == b"cp.async.wait_" and not re.search(rb"cp\.async\.c[ag]", kernel)


def fails_without(program, match, instead=b"", seed=1):
    whole, ptx, damaged = program.read_bytes(), match.string, program.with_name("damaged")
    damaged.write_bytes(
        whole.replace(ptx, (ptx[: match.start()] + instead).ljust(match.end()) + ptx[match.end() :])
    )
    damaged.chmod(0o755)
    done = subprocess.run(
        [damaged],
        capture_output=True,
        text=True,
        timeout=60,
        env=os.environ | {"TILE_EMULATOR_SEED": str(seed)},
    )
    return done.returncode and "cannot load" not in done.stderr


def sample_program(folder, depth, *flags):
    outputs = ["-o", folder / "matmul.o", "--header", folder / "matmul.h"]
    tilec(SAMPLES / "matmul.tile", "--target=cuda", "-DT=bf16", "-DBK=32", *flags, *outputs)
    (folder / "main.c").write_text((SAMPLES / "cuda/main.c").read_text().replace("K = 264", f"K = {depth}"))
    program = compile_c(folder / f"main{depth}", folder / "main.c", folder / "matmul.o")
    command(program)
    return program


def test_no_barrier_or_wait_can_go_unnoticed(tmp_path):
    # Rows that are not multiples of 16 bytes take the kernel's general version.
    programs = [sample_program(tmp_path, depth, "--gpu=sm_80") for depth in (264, 263)]
    found = list(SYNCHRONISES.finditer(ptx_of(programs[0].read_bytes())))
    assert {match[1] for match in found} >= {b"bar.", b"cp.async.wait_"}
    unnoticed = [match for match in found if not any(fails_without(program, match) for program in programs)]
    assert [match for match in unnoticed if not is_spare(match)] == []


def test_nor_can_one_on_hopper(tmp_path, monkeypatch):
    monkeypatch.setenv("TILE_EMULATOR_GPU", "sm_90")
    program = sample_program(tmp_path, 104, "--gpu=sm_90a", "-DBM=64", "-DBN=16", "--stages=2")
    ptx = ptx_of(program.read_bytes())
    found = list(ON_HOPPER.finditer(ptx, 0, ptx.index(b".entry tile_matmul_1")))
    assert len({match[1] for match in found}) == 7

    def is_noticed(match):
        """Only some orders of the warps show that a block ends before its neighbour has finished with it."""
        passes = b"setp.eq.u32 %s 0, 0;" % match[0].split()[1] if match[1] == b"mbarrier.try_wait" else b""
        return any(fails_without(program, match, passes, seed) for seed in range(40))

    assert [match for match in found if not is_noticed(match)] == []
