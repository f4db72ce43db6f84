"""The package as pip installs it."""

import os
import shutil
import sys

import pytest
import tilec
from harness import ROOT, TILEC, command

SCRIPT = """
import importlib.resources, tilec
print(tilec.compile_source("kernel k(out o: i32) { o = 7; }").k(), tilec.__file__)
print(*sorted(path.name for path in importlib.resources.files(tilec).rglob("*") if path.is_file() and ".py" not in path.suffix))
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installing(source, tmp_path):
    project, site = tmp_path / "checkout" / "runtime" / "python", tmp_path / "site"
    shutil.copytree(
        ROOT / "runtime" / "python",
        project,
        ignore=shutil.ignore_patterns("build", "*.egg-info", "__pycache__"),
    )
    pip, offline = (
        [sys.executable, "-m", "pip", "--disable-pip-version-check"],
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    if source == "wheel":
        command(*pip, "wheel", *offline, "--wheel-dir", tmp_path, project)
        requirement = tmp_path / f"tilec-{tilec.__version__}-py3-none-any.whl"
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"],
        ):
            command("git", *words, cwd=tmp_path / "checkout")
        requirement = f"git+file://{tmp_path}/checkout#subdirectory=runtime/python"
    command(*pip, "install", *offline, "--no-compile", "--target", site, requirement)

    environment = os.environ | {"PYTHONPATH": str(site), "PATH": f"{TILEC.parent}:{os.environ['PATH']}"}
    del environment["TILEC"]
    printed = command(sys.executable, "-c", SCRIPT, env=environment, cwd=tmp_path).stdout
    assert printed == f"7 {site}/tilec/__init__.py\nprelude.tile py.typed\n"
    modules = [{path.relative_to(root) for path in root.glob("tilec/**/*.py")} for root in (site, project)]
    assert modules[0] == modules[1]


def test_the_version_is_the_compiler_s():
    assert tilec.__version__ in command(TILEC, "--version").stdout.split()
