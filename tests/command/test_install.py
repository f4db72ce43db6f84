"""An installed tree, moved elsewhere, builds Make and CMake projects."""

import os
import re
import shutil
import sys

import pytest
from harness import BUILD, INSTRUMENTED, ROOT, SAMPLES, command

pytestmark = pytest.mark.skipif(INSTRUMENTED, reason="the plain build covers it")

# -o keeps make from rebuilding what the other tests are running.
MAKE = ["make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}"]
MAKE += [f"-o{os.path.relpath(BUILD, ROOT)}/{name}.record" for name in ("compile", "link")]
PRINTED = "4.5 25\n0 9\n"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    command(*MAKE, "install", f"DESTDIR={folder}", "PREFIX=/opt/tilec")
    return (folder / "opt/tilec").rename(folder / "moved")


@pytest.fixture
def project(tmp_path):
    for name in ("main.c", "dense.tile", "activation.tile"):
        shutil.copy(SAMPLES / "c" / name, tmp_path)
    return tmp_path


def test_make_fragment(prefix, project):
    (project / "Makefile").write_text(
        "include $(shell pkg-config --variable=fragment tilert)\nmain: main.o dense.o\nmain.o: dense.h\n"
    )
    command("make", cwd=project, env={**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")})
    assert command(project / "main").stdout == PRINTED


def test_shared_runtime(prefix, project):
    command(prefix / "bin/tilec", "dense.tile", "--header", "dense.h", cwd=project)
    flags = command("pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/tilert.pc").stdout.split()
    command("cc", "main.c", "dense.o", *flags, f"-Wl,-rpath,{prefix}/lib", cwd=project)
    assert command(project / "a.out").stdout == PRINTED
    names = command("nm", "-Dj", "--defined-only", prefix / "lib/libtilert.so").stdout.split()
    assert "tile_last_error" in names and all(name.startswith("tile_") for name in names)


def test_cmake_package(prefix, project):
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\nfind_package(Tilec 0.1 REQUIRED)\n"
        "add_executable(main main.c)\ntilec_add_kernels(main dense.tile OPTIONS -D B=32)\n"
    )
    command("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project)
    command("cmake", "--build", "build", cwd=project)
    assert command(project / "build/main").stdout == PRINTED
    (project / "activation.tile").write_text("fn activate(x) { return -x; }")
    command("cmake", "--build", "build", cwd=project)
    assert command(project / "build/main").stdout == "-4.5 -25\n9.5 -9\n"


def test_cmake_takes_two_files_of_one_name(prefix, tmp_path):
    for name, value in ("a", 3), ("b", 4):
        (tmp_path / name).mkdir()
        (tmp_path / name / "k.tile").write_text(f"kernel from_{name}(out o: i32) {{ o = {value}; }}")
    (tmp_path / "main.c").write_text(
        '#include "a/k.h"\n#include "b/k.h"\nint main(void) { int32_t a, b; from_a(&a); from_b(&b); return a * b; }'
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(demo C)\nfind_package(Tilec REQUIRED)\n"
        "add_executable(main main.c)\ntilec_add_kernels(main a/k.tile b/k.tile)\n"
    )
    command("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    command("cmake", "--build", "build", cwd=tmp_path)
    command(tmp_path / "build/main", status=12)


def test_the_wheel_needs_no_llvm_and_no_c_compiler(tmp_path):
    command(*MAKE, "wheel-tree", f"WHEEL_TREE={tmp_path}/tree")
    packing = f"import wheel_backend as w; w.pack(w.Path('{tmp_path}/tree'), w.Path('{tmp_path}'))"
    command(sys.executable, "-B", "-c", packing, cwd=ROOT / "tools")
    prefix, (wheel,) = tmp_path / "prefix", tmp_path.glob("tilec-*-manylinux_*.whl")
    command(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "--prefix",
        prefix,
        wheel,
    )
    needed = set(re.findall(r"NEEDED +lib([\w+]+)", command("objdump", "-p", prefix / "bin/tilec").stdout))
    assert needed <= {"c", "m", "z", "stdc++", "gcc_s"}
    (site,) = prefix.glob("lib*/python*/*-packages")
    source = 'import "std/activations.tile"; kernel k(in x: f32[2], out o: f32[2]) { o = relu(x); }'
    script = f"import tilec; print(tilec.compile_source({source!r}).k([-1, 2]), tilec.toolchain.command())"
    bare = {"PATH": "/nowhere", "PYTHONPATH": str(site), "TILEC_CACHE_DIR": str(tmp_path / "cache")}
    assert command(sys.executable, "-c", script, env=bare).stdout == f"[0. 2.] {prefix}/bin/tilec\n"
    assert command(prefix / "bin/tilec", "run", "-", "x=[3,-4]", input=source, env=bare).stdout == "[3. 0.]\n"


def test_completion(prefix):
    script = f"""source {prefix}/share/bash-completion/completions/tilec
        COMP_WORDS=(tilec --target = t); COMP_CWORD=3; _tilec {prefix}/bin/tilec; echo "${{COMPREPLY[@]}}\""""
    assert command("bash", "-c", script).stdout == "tpu-sim\n"


def test_uninstall_leaves_no_file(tmp_path):
    command(*MAKE, "install", f"PREFIX={tmp_path}/a b")
    assert (tmp_path / "a b/bin/tilesim").exists()
    command(*MAKE, "uninstall", f"PREFIX={tmp_path}/a b")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="not Debian")
def test_debian_package(tmp_path):
    command(*MAKE, "deb")
    package = max(BUILD.glob("tilec_*.deb"), key=os.path.getmtime)
    assert "zlib1g " in command("dpkg-deb", "-f", package, "Depends").stdout
    command("dpkg-deb", "-x", package, tmp_path)
    done = command(tmp_path / "usr/bin/tilec", "run", SAMPLES / "add.tile", "x=[[1]]", "y=[[2]]")
    assert done.stdout == "[[3.]]\n"
