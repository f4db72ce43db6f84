"""seeds.py FOLDER: fills a folder for each fuzz target with inputs made from the project's own files."""

import re
import subprocess
import sys
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from command import test_arrays
from harness import ROOT, TILEC

TSO_HEADER_BYTES = 24


def compiled(path, *flags):
    return subprocess.run([TILEC, path, *flags, "-o", "-"], capture_output=True, check=False).stdout


def source_seeds(path):
    yield "tile", re.sub(rb"^\s*//.*\n|//.*", b"", path.read_bytes(), flags=re.MULTILINE)
    yield "tir", compiled(path, "--emit=ir")
    if tso := compiled(path, "--emit=tso", "--relax-layout"):
        yield "tso", zlib.decompress(tso[TSO_HEADER_BYTES:])


def write_seeds(folder, sources):
    seeds = [("npy", data) for data in (*test_arrays.GOOD.values(), *test_arrays.BAD.values())]
    seeds += [("tir", path.read_bytes()) for path in sorted(ROOT.glob("tests/*/*.tir"))]
    seeds += [seed for path in sources for seed in source_seeds(path)]
    for number, (target, data) in enumerate(seeds):
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / target / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    folders = [ROOT / name for name in ("bench", "samples", "std", "tests")]
    write_seeds(Path(sys.argv[1]), sorted(path for folder in folders for path in folder.rglob("*.tile")))
