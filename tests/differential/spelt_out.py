"""Runs code for newer processors by spelling their instructions out.

In LLVM IR, that runs the loop nests for AVX-512 and VNNI on any AVX2 machine. In assembly, it also runs what LLVM's own
patterns chose for VNNI, on any AVX-512 machine.
"""

import functools
import re
import subprocess
from pathlib import Path


@functools.cache
def llc():
    def output(*words):
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout.strip()

    return Path(
        output(output(Path(__file__).resolve().parents[2] / "tools" / "find-llvm.sh"), "--bindir"), "llc"
    )


def multiply_adds(name, lanes, group, extend_left):
    """LLVM IR for vpmaddwd (a group of 2) or vpdpbusd (4), from their description in Intel's manual."""
    narrow, wide, words = (
        f"<{lanes * group} x i{32 // group}>",
        f"<{lanes * group} x i32>",
        f"<{lanes} x i32>",
    )
    lines = [f"define internal {words} @{name}({words} %sum0, {narrow} %a, {narrow} %b) {{"]
    lines += [
        f"%x = {extend_left} {narrow} %a to {wide}",
        f"%y = sext {narrow} %b to {wide}",
        f"%p = mul {wide} %x, %y",
    ]
    for part in range(group):
        picks = ", ".join(f"i32 {lane * group + part}" for lane in range(lanes))
        lines.append(f"%part{part} = shufflevector {wide} %p, {wide} poison, {words} <{picks}>")
        lines.append(f"%sum{part + 1} = add {words} %sum{part}, %part{part}")
    return "\n".join([*lines, f"ret {words} %sum{group}", "}", ""])


def bf16_pairs():
    """vdpbf16ps, but for its flushing of subnormals. A bf16 is the high half of an f32."""
    reals, words, halves = "<16 x float>", "<16 x i32>", "<32 x bfloat>"
    lines = [f"define internal {reals} @dpbf16ps({reals} %sum0, {halves} %a, {halves} %b) {{"]
    for part, (operation, number) in enumerate([("and", -65536), ("shl", 16)]):
        for x in "ab":
            lines.append(f"%bits{x}{part} = bitcast {halves} %{x} to {words}")
            lines.append(f"%high{x}{part} = {operation} {words} %bits{x}{part}, splat (i32 {number})")
            lines.append(f"%{x}{part} = bitcast {words} %high{x}{part} to {reals}")
        lines.append(f"%product{part} = fmul {reals} %a{part}, %b{part}")
        lines.append(f"%sum{part + 1} = fadd {reals} %sum{part}, %product{part}")
    return "\n".join([*lines, f"ret {reals} %sum2", "}", ""])


def in_halves(name, instruction, lanes, bits, result_lanes, result_bits):
    """An AVX-512 instruction that works within each 16 bytes, as AVX2's on each half."""

    def picks(first, count):
        return f"<{count} x i32> <" + ", ".join(f"i32 {first + lane}" for lane in range(count)) + ">"

    whole, half = f"<{lanes} x i{bits}>", f"<{lanes // 2} x i{bits}>"
    result, part = f"<{result_lanes} x i{result_bits}>", f"<{result_lanes // 2} x i{result_bits}>"
    lines = [f"define internal {result} @{name}({whole} %a, {whole} %b) {{"]
    for i in range(2):
        for x in "ab":
            lines.append(
                f"%{x}{i} = shufflevector {whole} %{x}, {whole} poison, {picks(i * lanes // 2, lanes // 2)}"
            )
        lines.append(f"%r{i} = call {part} @llvm.x86.avx2.{instruction}({half} %a{i}, {half} %b{i})")
    lines.append(f"%r = shufflevector {part} %r0, {part} %r1, {picks(0, result_lanes)}")
    return "\n".join([*lines, f"ret {result} %r", "}", ""])


def permute():
    """vpermd on 16 lanes."""
    words = "<16 x i32>"
    lines = [f"define internal {words} @permvar.si.512({words} %table, {words} %at) {{"]
    for i in range(16):
        lines += [f"%at{i} = extractelement {words} %at, i32 {i}", f"%low{i} = and i32 %at{i}, 15"]
        lines.append(f"%x{i} = extractelement {words} %table, i32 %low{i}")
        lines.append(f"%r{i + 1} = insertelement {words} {f'%r{i}' if i else 'poison'}, i32 %x{i}, i32 {i}")
    return "\n".join([*lines, f"ret {words} %r16", "}", ""])


def exponential_parts():
    """vpermi2ps, from vpermd on each half of its table; and vscalefps, of a finite first operand in every lane."""
    reals, words = "<16 x float>", "<16 x i32>"
    return f"""
    define internal {reals} @vpermi2var.ps.512({reals} %table0, {words} %at, {reals} %table1) {{
        %bits0 = bitcast {reals} %table0 to {words}
        %bits1 = bitcast {reals} %table1 to {words}
        %from0 = call {words} @permvar.si.512({words} %bits0, {words} %at)
        %from1 = call {words} @permvar.si.512({words} %bits1, {words} %at)
        %half = and {words} %at, splat (i32 16)
        %is_first = icmp eq {words} %half, zeroinitializer
        %bits = select <16 x i1> %is_first, {words} %from0, {words} %from1
        %result = bitcast {words} %bits to {reals}
        ret {reals} %result
    }}
    define internal {reals} @mask.scalef.ps.512({reals} %x, {reals} %n, {reals} %other, i16 %mask, i32 %rounding) {{
        %floor = call {reals} @llvm.floor.v16f32({reals} %n)
        %exponent = call {words} @llvm.fptosi.sat.v16i32.v16f32({reals} %floor)
        %scaled = call {reals} @llvm.ldexp.v16f32.v16i32({reals} %x, {words} %exponent)
        %is_nan = fcmp uno {reals} %n, %n
        %result = select <16 x i1> %is_nan, {reals} %n, {reals} %scaled
        ret {reals} %result
    }}
    """


HALVED = {
    "pmaddubs.w.512": ("pmadd.ub.sw", 64, 8, 32, 16),
    "packssdw.512": ("packssdw", 16, 32, 32, 16),
    "pshuf.b.512": ("pshuf.b", 64, 8, 64, 8),
}


def without_registers(match):
    """An empty `asm` that only hides its operands from LLVM, and names registers that AVX2 lacks."""
    result, whole, operands = match.groups()
    parts, lines, last = re.split(r", (?=<\d+ x )", operands), [], "poison"
    if len(parts) == 1:
        return f"{result} = freeze {operands}"
    for at, part in enumerate(parts):
        name = result if at == len(parts) - 1 else f"%part{at}.{result[1:]}"
        lines.append(f"{name} = insertvalue {whole} {last}, {part}, {at}")
        last = name
    return "\n".join(lines)


def llc_command(text, cpu, output):
    """Saves tilec's LLVM IR for `cpu` beside `output`, translated, and returns the command that compiles it."""
    lanes = 8 if cpu == "alderlake" else 16
    words = f"<{lanes} x i32>"
    text = re.sub(r'"(target-cpu|tune-cpu|target-features)"="[^"]*"|declare .*@llvm\.x86\.avx.*', "", text)
    text = re.sub(r'(%[\w.]+) = call (.*) asm "", "=v[^"]*"\((.*)\).*', without_registers, text)
    text = re.sub(r'call void asm sideeffect "", "v.*', "", text)
    text = text.replace("@llvm.x86.avx512bf16.dpbf16ps.512(", "@dpbf16ps(")
    for name in [*HALVED, "permvar.si.512", "vpermi2var.ps.512", "mask.scalef.ps.512"]:
        text = text.replace(f"@llvm.x86.avx512.{name}(", f"@{name}(")
    text = re.sub(r"@llvm\.x86\.avx\w*\.pmadd(w\.d\.512|\.wd)\(", f"@pairs({words} zeroinitializer, ", text)
    text = re.sub(r"@llvm\.x86\.avx512\.vpdpbusd\.\d+\(", "@quads(", text)
    text = re.sub(r"call i64 @tile_rt_features\(\).*", "add i64 -1, 0", text)
    text += multiply_adds("pairs", lanes, 2, "sext") + multiply_adds("quads", lanes, 4, "zext")
    text += "".join(in_halves(name, *rest) for name, rest in HALVED.items()) + permute() + bf16_pairs()
    text += exponential_parts()
    source = output.with_suffix(".ll")
    source.write_text(text)
    return [llc(), "-O1", "-mcpu=x86-64-v3", "-relocation-model=pic", "-filetype=obj", source, "-o", output]


def dot_product(match):
    """vpdpbusd or vpdpwssd from vpmaddwd, in three registers that are saved meanwhile, below the red zone."""
    kind, right, left, total, mask = match.groups()
    width = total[:4]
    numbers = [n for n in range(16, 32) if f"mm{n}" not in match[0]][:3]
    a, b, c = (f"{width}{n}" for n in numbers)
    lines = [f"vmovdqu64 %zmm{n}, {-192 - 64 * at}(%rsp)" for at, n in enumerate(numbers)]
    lines.append(
        f"vpbroadcastd {right.partition('{')[0]}, {a}" if "{" in right else f"vmovdqu64 {right}, {a}"
    )
    if kind == "busd":
        lines += [f"vpsraw $8, {a}, {b}", f"vpsrlw $8, {left}, {c}", f"vpmaddwd {b}, {c}, {b}"]
        lines += [
            f"vpsllw $8, {a}, {a}",
            f"vpsraw $8, {a}, {a}",
            f"vpsllw $8, {left}, {c}",
            f"vpsrlw $8, {c}, {c}",
        ]
        lines += [f"vpmaddwd {a}, {c}, {a}", f"vpaddd {b}, {a}, {a}"]
    else:
        lines.append(f"vpmaddwd {a}, {left}, {a}")
    lines.append(f"vpaddd {a}, {total}, {total}{mask}")
    return "\n".join(lines + [f"vmovdqu64 {-192 - 64 * at}(%rsp), %zmm{n}" for at, n in enumerate(numbers)])


def without_vnni(assembly):
    assembly = re.sub(r"callq\s+\*?tile_rt_features.*", "movq $-1, %rax", assembly)
    pattern = r"(?:\{vex\}\s*)?vpdp(busd|wssd)\s+(.*), (%[xyz]mm\d+), (%[xyz]mm\d+)((?: \{[^}]*\})*)"
    return re.sub(pattern, dot_product, assembly)
