"""NVIDIA's assembler, from its own package."""

import importlib.util
from pathlib import Path

from harness import command


def assemble(ptx, *flags):
    """Returns what it says of each kernel's resources. It mends some mistakes with only a C75 note."""
    ptxas = Path(importlib.util.find_spec("nvidia.cuda_nvcc").submodule_search_locations[0], "bin/ptxas")
    said = command(ptxas, "-v", *flags, ptx, "-o", ptx.with_suffix(".cubin")).stderr
    assert "C75" not in said and "warning" not in said
    return said
