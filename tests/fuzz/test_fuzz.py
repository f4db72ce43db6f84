"""The fuzz targets, without libFuzzer, on seeds and on the inputs that once broke them."""

import pytest
from fuzz.seeds import source_seeds, write_seeds
from harness import BUILD, ROOT, SAMPLES, command

TARGETS = ["tile", "tir", "tso", "npy"]

pytestmark = pytest.mark.xdist_group("fuzz")


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    write_seeds(folder, [SAMPLES / "mlp.tile", SAMPLES / "two_core_exchange.tile"])
    return folder


@pytest.mark.parametrize("target", TARGETS)
def test_replay(target, seeds):
    inputs = [*(seeds / target).iterdir(), *ROOT.glob(f"tests/fuzz/findings/*.{target}")]
    assert command(BUILD / "replayers" / target, *inputs, cwd=ROOT).stderr.splitlines() == list(
        map(str, inputs)
    )


def test_mutated_objects_stay_in_their_buffers(tmp_path):
    """Bytes change under a repaired checksum. A stray access ends the program, always so under the sanitizers."""
    for source in ("stored/version1.tile", "simulator/every_instruction.tile"):
        (tmp_path / "payload").write_bytes(dict(source_seeds(ROOT / "tests" / source))["tso"])
        done = command(BUILD / "replayers/mutate", tmp_path / "payload", 1, 600)
        refused, faulted, ran = map(int, done.stdout.splitlines()[-1].split())
        assert min(refused, faulted, ran) > 10
