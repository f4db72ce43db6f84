"""The ways to run a saved kernel. Each is called for what it printed and its results, and raises if a command fails."""

import functools
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import spelt_out
from launches import AXES

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from harness import CPU_RUNTIME, ROOT


def output_of(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, check=True, timeout=120, **options).stdout


@dataclass
class Run:
    """`tilec run`."""

    flags: str
    emulated_gpu: str = ""

    def __str__(self):
        return self.flags + f" on {self.emulated_gpu}" * bool(self.emulated_gpu)

    def __call__(self, tilec, kernel, folder):
        inputs = (f"{name}={folder}/in.npz" for name in kernel.inputs())
        printed = output_of(
            tilec,
            "run",
            folder / "k.tile",
            *self.flags.split(),
            "-o",
            folder / "out.npz",
            *inputs,
            env=os.environ | {"TILE_EMULATOR_GPU": self.emulated_gpu},
        )
        with np.load(folder / "out.npz") as got:
            return printed, dict(got)


SIMULATOR = Run("--target=tpu-sim --relax-layout -Wno-block-shape --vmem-limit=64000000")


def usual(seed, kernel):
    """Each kernel meets both levels, two vector widths and both thread counts; seeds pair them differently."""
    narrow = ["x86-64-v2", "x86-64"][seed % 5 == 4] if platform.machine() == "x86_64" else "generic"
    cpus, threads = ["native", narrow][:: -1 if seed % 3 == 2 else 1], [3, 1][:: -1 if seed % 4 == 3 else 1]
    runs = [Run(f"-O{2 - 2 * n} --cpu={cpus[n]} --threads={threads[n]}") for n in range(2)]
    return runs + [SIMULATOR] * (not kernel.is_wide)


def on_gpu(seed, _):
    """Through the driver that TILE_CUDA_DRIVER names, which is the emulator unless it is set."""
    return [
        Run(
            "--target=cuda " + ["-O2", "-O2 --warps=2", "-O2", "-O0"][seed % 4],
            ["sm_80", "sm_90"][seed % 3 == 0],
        )
    ]


def on_hopper(seed, _):
    """With each choice that the compiler leaves open. A few run the code for earlier GPUs."""
    choices = [
        "",
        "",
        "",
        "--warps=4",
        "--warps=8",
        "--warps=16",
        "--stages=1",
        "--stages=2",
        "--cluster=1",
        "-g",
    ]
    return [Run(f"--target=cuda {choices[seed % 10]}".strip(), ["sm_90", "sm_80"][seed % 7 == 6])]


def each_level(seed, _):
    """Every level of x86-64 that this processor has. Each picks other instructions. One of them is not optimised."""
    cpus = ["native", "x86-64-v3", "x86-64-v2", "x86-64"] if platform.machine() == "x86_64" else ["native"]
    cpus = [cpu for cpu in cpus if cpu != "x86-64-v3" or "avx512f" in processor_flags()]
    return [Run(f"-O{0 if n == seed % 8 else 2} --cpu={cpu}") for n, cpu in enumerate(cpus)]


@functools.cache
def processor_flags():
    return set(Path("/proc/cpuinfo").read_text().split())


@dataclass
class Linked:
    """An object that caller.c calls, on arrays that touch an unmapped page at one end."""

    cpu: str
    caller: Path
    guarded_end: str
    own_linker: bool = False  # tilec's, in place of ld

    def __str__(self):
        return f"an object for {self.cpu}"

    def link(self, tilec, folder):
        is_arm, target = self.caller.name == "aarch64", folder / "k.o"
        compile_ = [tilec, folder / "k.tile", f"--cpu={self.cpu}", *["--triple=aarch64-linux-gnu"] * is_arm]
        output_of(*compile_, "-o", target)
        if self.cpu in ("znver4", "alderlake") and "avx512bw" in processor_flags():
            (folder / "k.s").write_text(spelt_out.without_vnni(output_of(*compile_, "-S")))
            output_of("as", folder / "k.s", "-o", target)
        elif not is_arm and self.cpu != "native":
            output_of(*spelt_out.llc_command(output_of(*compile_, "--emit=llvm"), self.cpu, target))
        output_of("aarch64-linux-gnu-ld" if is_arm else "ld", "-shared", target, "-o", folder / "k.so")
        if self.own_linker:
            output_of(*compile_, "-g", "--shared-runtime", "-o", folder / "k.so")
        return [
            "qemu-aarch64",
            "-L",
            "/usr/aarch64-linux-gnu",
            "-cpu",
            self.cpu.replace("generic", "cortex-a53"),
        ] * is_arm

    def __call__(self, tilec, kernel, folder):
        words = [f"={kernel.extents[axis]}" for axis in AXES] * kernel.has_dims
        operands = [o for o in kernel.operands if o.role != "scratch"]
        for o in operands:
            raw = (o.array.view(np.uint32) >> 16).astype(np.uint16) if o.dtype == "bf16" else o.array
            raw.tofile(folder / o.name)
            words.append(folder / o.name if o.array.ndim else f"={o.array}")
        emulator = self.link(tilec, folder)
        printed = output_of(*emulator, self.caller, folder / "k.so", kernel.entry, self.guarded_end, *words)
        return printed, {o.name: self.read(o, folder) for o in operands}

    @staticmethod
    def read(o, folder):
        raw = np.fromfile(folder / o.name, np.uint16 if o.dtype == "bf16" else o.array.dtype)
        return ((raw.astype(np.uint32) << 16).view(np.float32) if o.dtype == "bf16" else raw).reshape(
            o.array.shape
        )


class Objects:
    """Chooses this processor, AVX-512 or VNNI spelt out, and AArch64 under QEMU. It needs an x86-64 host."""

    def __init__(self, folder):
        self.folder = folder
        sources = [Path(__file__).with_name("caller.c"), *CPU_RUNTIME]
        flags = [
            "-O1",
            "-D_GNU_SOURCE",
            "-pthread",
            "-rdynamic",
            f"-I{ROOT}/runtime",
            f"-I{ROOT}/runtime/include",
        ]
        for name, compiler in ("x86-64", "cc"), ("aarch64", "aarch64-linux-gnu-gcc"):
            # The caller holds the runtime, and stands for libtilert.so to a library that asks for it.
            output_of(compiler, *flags, *sources, "-Wl,-soname,libtilert.so.1", "-lm", "-o", folder / name)

    def __call__(self, seed, _):
        end = ["after", "after", "before"][seed % 3]
        return [
            Linked("native", self.folder / "x86-64", end, seed % 2 == 0),
            Linked(["znver4", "x86-64-v4", "znver4", "alderlake"][seed % 4], self.folder / "x86-64", end),
            Linked(["neoverse-n1", "generic"][seed % 5 == 4], self.folder / "aarch64", end, seed % 2 == 0),
        ]
