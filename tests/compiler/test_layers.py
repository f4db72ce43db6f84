"""Includes point one way, as docs/architecture.md draws it."""

import re

from harness import ROOT

# Each layer, and those directly under it. It may include them, and what they may.
UNDER = {
    "compiler/driver": ["compiler/targets", "compiler/front"],
    "compiler/targets": ["compiler/passes", "compiler/codegen", "compiler/abi"],
    "compiler/front": ["compiler/analysis"],
    "compiler/passes": ["compiler/analysis"],
    "compiler/codegen": ["compiler/analysis"],
    "compiler/abi": ["compiler/analysis"],
    "compiler/analysis": ["compiler/ir"],
    "compiler/ir": ["compiler/support"],
    "compiler/support": ["runtime"],
    "runtime": [],
}
SOURCES = [path.relative_to(ROOT) for top in ("compiler", "runtime") for path in (ROOT / top).rglob("*.[ch]")]


def layer_of(path):
    return "runtime" if path.parts[0] == "runtime" else "/".join(path.parts[:2])


def reach(layer):
    return {layer}.union(*(reach(lower) for lower in UNDER[layer]))


def includes():
    by_name = {"/".join(path.parts[1:]): path for path in SOURCES}
    for path in SOURCES:
        for name in re.findall(r'^#include "(.*)"', (ROOT / path).read_text(), re.M):
            if name in by_name:
                yield path, by_name[name]


def test_includes_point_down():
    pairs = list(includes())
    assert len(pairs) > len(SOURCES)
    assert [(str(a), str(b)) for a, b in pairs if layer_of(b) not in reach(layer_of(a))] == []


def test_only_the_llvm_targets_include_llvm():
    users = [str(path) for path in SOURCES if "<llvm-c/" in (ROOT / path).read_text()]
    allowed = ("compiler/codegen/", "compiler/targets/cpu/", "compiler/targets/cuda/")
    assert users and [user for user in users if not user.startswith(allowed)] == []
