"""Calling the cuda target: from C, with the application's own contexts, streams and graphs, and from the commands."""

import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import C_FLAGS, INSTRUMENTED, ON_EMULATOR, SAMPLES, TILEC, command, compile_c, tilec

HERE = Path(__file__).parent
ADD = [SAMPLES / "add.tile", "--target=cuda", "M=8", "N=100"]
emulated = pytest.mark.skipif(not ON_EMULATOR, reason="it needs a device that is made to order")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    tilec(HERE / "guest.tile", "--target=cuda", "-o", folder / "guest.o", "--header", folder / "guest.h")
    program = compile_c(folder / "guest", f"-I{folder}", HERE / "guest.c", folder / "guest.o")
    return lambda scenario: command(program, scenario).stdout.splitlines()


def fault_on_cpu(at):
    said = tilec("run", HERE / "guest.tile", "--entry=pick", f"at={at}", status=3).stderr
    return "4 " + re.search(r"error: (.*)", said)[1]


@pytest.mark.xdist_group("cuda-guest")
class TestGuest:
    def test_a_stream_keeps_its_first_fault_and_the_context_goes_on(self, guest):
        assert guest("faults") == ["0", "0", "0", "0", fault_on_cpu([0, 7, 9]), "0", "10 20 40"]

    def test_arrays_are_device_pointers_of_any_alignment(self, guest):
        assert guest("pointers") == ["1 'at' is not a device pointer [argument]", "0", "0", "0", "0 20 30"]

    def test_a_call_is_captured_in_a_graph_unless_it_waits(self, guest):
        captured, refused, *rest = guest("graph")
        assert captured == "0" and re.match("16 this call cannot be captured.*print", refused)
        assert rest == ["0 0 0", "0", "80 40 20", fault_on_cpu([4, 1, 0])]

    def test_each_context_gets_the_module(self, guest):
        assert guest("contexts") == [
            "0",
            "no context",
            "20 20 10",
            "0",
            "10 30 40",
            "0",
            "20 30 40",
            "at 1",
            "0",
        ]


def test_the_sample_links_with_plain_cc(tmp_path):
    folder = shutil.copytree(SAMPLES / "cuda", tmp_path / "cuda")
    shutil.copy(SAMPLES / "matmul.tile", tmp_path)
    command("make", "-C", folder, f"TILEC={TILEC}", f"LDFLAGS={' '.join(C_FLAGS)}", "clean", "main")
    assert command(folder / "main").stdout == "27200 of 27200 elements are right\n"
    assert not re.search("cuda|LLVM", command("ldd", folder / "main").stdout)


@pytest.mark.skipif(INSTRUMENTED, reason="Python cannot load an instrumented library")
def test_a_shared_library_stands_alone(tmp_path):
    tilec(HERE / "guest.tile", "--target=cuda", "-o", tmp_path / "guest.so")
    library = ctypes.CDLL(str(tmp_path / "guest.so"))
    assert library.pick(ctypes.c_int64(0), None, None, None) == 0
    assert library.tile_synchronize(None) == 0


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"TILE_CUDA_DRIVER": "/no/such/libcuda.so"}, [], "there is no CUDA driver: /no/such/libcuda.so"),
        ({"TILE_CUDA_DRIVER": "libm.so.6"}, [], "'libm.so.6' has no cuInit"),
        pytest.param({"TILE_EMULATOR_GPU": "none"}, [], "finds no device", marks=emulated),
        pytest.param(
            {"TILE_EMULATOR_GPU": "sm_75"}, [], "no code for this GPU, which is an sm_75", marks=emulated
        ),
        pytest.param({"TILE_EMULATOR_GPU": "sm_86"}, ["--gpu=sm_90a"], "add sm_86 to --gpu", marks=emulated),
        pytest.param({"TILE_EMULATOR_MEMORY": "5000"}, [], "the GPU is out of memory", marks=emulated),
    ],
)
def test_what_is_missing_is_named(settings, flags, message):
    assert (
        message in tilec("run", *ADD, "x=ones", "y=ones", *flags, env=os.environ | settings, status=3).stderr
    )


def test_an_unknown_gpu_is_refused():
    assert "sm_80" in tilec("check", *ADD[:2], "--gpu=ampere", status=2).stderr


@emulated
@pytest.mark.parametrize("gpu", ["sm_86", "sm_90", "sm_120"])
def test_the_default_code_runs_on_later_devices(gpu):
    words = ["compare", SAMPLES / "matmul.tile", "--target=cuda", "x=ones", "y=iota", "M=8", "N=8", "K=8"]
    assert "identical" in tilec(*words, env=os.environ | {"TILE_EMULATOR_GPU": gpu}).stdout


def test_bench_and_tune_time_on_the_device():
    small = [*ADD, "-DBM=8", "-DBN=128"]
    timing = json.loads(tilec("bench", *small, "--json").stdout)
    assert timing["seconds"] > 0 and timing["bytes"] == 3 * 8 * 100 * 4
    tuned = tilec("tune", *ADD, "-DBM=8", "BN=128,256", "--stages=2", "--cluster=1")
    assert re.fullmatch(r"-D BN=(128|256)( --warps=\d+)?\n", tuned.stdout)
    assert set(re.findall(r"--\S+", tuned.stderr)) == {f"--warps={count}" for count in (2, 4, 8, 16)}
