"""A quick run of the random kernels; `make fuzz` has the long one."""

import sys

import pytest
from harness import INSTRUMENTED, ROOT, TILEC

sys.path.insert(0, str(ROOT / "tests" / "differential"))
import differential


@pytest.mark.parametrize("seed", range(20 if INSTRUMENTED else 60))
def test_random_kernel_agrees_with_numpy(seed, tmp_path):
    assert differential.check(TILEC, seed, differential.CONFIGURATIONS, tmp_path) is None
