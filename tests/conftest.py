"""Adds each run's counts to the tally that .ci/run keeps."""

import os


def pytest_terminal_summary(terminalreporter, config):
    if "TILEC_TALLY" not in os.environ or hasattr(config, "workerinput"):
        return
    passed, failed, errors = (
        len(terminalreporter.stats.get(key, [])) for key in ("passed", "failed", "error")
    )
    with open(os.environ["TILEC_TALLY"], "a") as tally:
        print(passed, failed + errors, file=tally)
