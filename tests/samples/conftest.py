import pytest
from harness import INSTRUMENTED, SAMPLES, TARGETS, TILEC, run


@pytest.fixture(params=[*TARGETS, *["pallas"] * (not INSTRUMENTED)])
def run_sample(request):
    """Runs a sample on each target, and as its export, with its dims open, in Pallas's TPU interpreter."""

    def on_target(name, *flags, **operands):
        return run(SAMPLES / name, f"--target={request.param}", "-Werror", *flags, **operands)

    def exported(name, *flags, **operands):
        import exporting

        return exporting.run([TILEC, SAMPLES / name, "-Werror", *flags], operands)

    return exported if request.param == "pallas" else on_target
