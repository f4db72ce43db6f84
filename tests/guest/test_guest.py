"""The runtime inside other people's programs. tests/guest has the programs."""

import os
import re
import shutil

import pytest
from harness import BUILD, C_FLAGS, CPU_RUNTIME, INSTRUMENTED, ROOT, command, compile_c, tilec

GUEST = ROOT / "tests/guest"
HOST = ["-O1", "-g", "-D_GNU_SOURCE", GUEST / "host.c", GUEST / "calls.c"]
SCENARIOS = re.findall(r"SCENARIO\((?!name)(\w+)\)", (GUEST / "host.c").read_text())
THREADED = ["many_small_threads", "own_pool", "restart", "failing_allocator", "cancelled"]
CLANG = shutil.which("clang", path=os.environ.get("TILEC_LLVM_BIN"))

# One worker builds each program.
pytestmark = pytest.mark.xdist_group("guest")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    tilec(GUEST / "kernels.tile", "-o", folder / "kernels.o", "--header", folder / "kernels.h")
    return compile_c(folder / "host", f"-I{folder}", *HOST, folder / "kernels.o")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(host, scenario):
    if INSTRUMENTED and scenario == "after_fork":
        pytest.skip("the sanitizers' own allocator may be locked at a fork")
    assert command(host, scenario).stderr == ""


@pytest.mark.skipif(INSTRUMENTED, reason="the plain build covers it")
def test_openmp_binding_does_not_confine_the_pool(tmp_path):
    (tmp_path / "main.c").write_text(
        "#include <omp.h>\n#include <stdio.h>\n#include <tilert.h>\n"
        'int main(void) { printf("%d", tile_num_threads()); return omp_get_max_threads() < 1; }'
    )
    program = compile_c(tmp_path / "main", "-fopenmp", tmp_path / "main.c")
    bound = {**os.environ, "OMP_PROC_BIND": "true"}
    assert command(program, env=bound).stdout == command(program).stdout
    assert command("taskset", "-c", min(os.sched_getaffinity(0)), program, env=bound).stdout == "1"


def test_control_group_quotas(tmp_path):
    files = {
        "cpu.max": "max 100000",
        "jobs/cpu.max": "250000 100000",
        "jobs/one/cpu.max": "800000 100000",
        "cpu,cpuacct/cpu.cfs_quota_us": "50000",  # a container's own group, where version 1 mounts it
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    (tmp_path / "main.c").write_text(
        '#include "cpu/processors.c"\nint main(void) { return (int)processors_in_quota("/dev/stdin", "."); }'
    )
    command("cc", *C_FLAGS, "-D_GNU_SOURCE", f"-I{ROOT}/runtime", "main.c", "-o", "main", cwd=tmp_path)
    groups = {"0::/": 0, "0::/jobs/one": 3, "4:cpu:/\n0::/": 0, "3:memory:/a\n2:cpu,cpuacct:/docker/1f": 1, "?": 0}
    for text, count in groups.items():
        command("./main", input=text + "\n", cwd=tmp_path, status=count)


def thread_sanitized(folder, source, *inputs):
    """The runtime, the generated code and the application, all instrumented."""
    code = tilec(source, "--emit=llvm", "--header", folder / "kernels.h").stdout
    code, count = re.subn(r"^attributes #\d+ = \{", r"\g<0> sanitize_thread", code, flags=re.MULTILINE)
    assert count
    (folder / "kernels.ll").write_text(code)
    flags = ["-fsanitize=thread", "-O1", "-g", "-w", "-D_GNU_SOURCE"]
    flags += [f"-I{folder}", f"-I{ROOT}/runtime", f"-I{ROOT}/runtime/include"]
    command(CLANG, *flags, *inputs, folder / "kernels.ll", *CPU_RUNTIME, "-lm", "-o", folder / "program")
    # ThreadSanitizer cannot start under the widest address randomisation.
    return ["setarch", "--addr-no-randomize", folder / "program"]


needs_thread_sanitizer = pytest.mark.skipif(
    INSTRUMENTED or not CLANG, reason="needs the plain build, and LLVM's own clang"
)


@needs_thread_sanitizer
def test_threads_and_cores_do_not_race(tmp_path):
    program = thread_sanitized(tmp_path, GUEST / "kernels.tile", *HOST)
    for scenario in THREADED:
        assert command(*program, scenario).stderr == ""


@needs_thread_sanitizer
def test_a_race_in_a_kernel_would_show(tmp_path):
    (tmp_path / "k.tile").write_text(
        "@mesh(c: 2) kernel k(out o: i32[1]) { scratch t: i32[1]; t = c; copy(t, o); }"
    )
    (tmp_path / "main.c").write_text('#include "kernels.h"\nint main(void) { int32_t o; return k(&o); }')
    program = thread_sanitized(tmp_path, tmp_path / "k.tile", tmp_path / "main.c")
    assert "data race" in command(*program, status=99).stderr


@pytest.mark.parametrize("flags", [[], ["--shared-runtime"]], ids=["own runtimes", "one runtime"])
def test_two_libraries_come_and_go(flags, tmp_path):
    environment = {**os.environ, "CC": " ".join(["cc", *C_FLAGS]), "LD_LIBRARY_PATH": str(BUILD / "lib")}
    libraries = [tmp_path / "doubles.so", tmp_path / "triples.so"]
    for factor, library in enumerate(libraries, 2):
        tilec(GUEST / "scale.tile", f"-DFACTOR={factor}", *flags, "-o", library, env=environment)
    command("cc", *C_FLAGS, GUEST / "loader.c", "-o", tmp_path / "loader")
    assert command(tmp_path / "loader", *libraries, env=environment).stderr == ""


def test_two_objects_link_into_one_program(tmp_path):
    for factor, name in enumerate(["two", "three"], 2):
        outputs = ["-o", f"{name}.o", "--header", f"{name}.h"]
        tilec(GUEST / "scale.tile", f"-DFACTOR={factor}", f"--prefix={name}_", *outputs, cwd=tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "two.h"\n#include "three.h"\n#include <stdio.h>\nint32_t x[4096] = {0, 5}, y[4096], z[4096];\n'
        'int main(void) { int status = two_scale(1, x, y) | three_scale(1, y, z); printf("%d", z[1]); return status; }'
    )
    program = compile_c(tmp_path / "main", *(tmp_path / name for name in ("main.c", "two.o", "three.o")))
    assert command(program).stdout == str((5 * 2 + 2) * 3 + 3)
