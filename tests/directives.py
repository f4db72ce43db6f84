"""Reads and checks the cases under tests/cases. README.md there describes their directives."""

import json
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TARGETS = ["cpu", "tpu-sim"]
DIRECTIVES = {
    "targets",
    "flags",
    "py",
    "given",
    "expect",
    "tolerance",
    "error",
    "fault",
    "warning",
    "says",
    "prints",
    "abi",
}
REFUSED, FAULTED = 1, 3
SECONDS = 60


class Failure(Exception):
    pass


@dataclass
class Case:
    path: Path
    label: str
    target: str
    directives: list[tuple[str, str]]

    def all(self, word: str) -> list[str]:
        return [text for key, text in self.directives if key == word]

    def __str__(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}{self.label}@{self.target}"


def read_cases(path: Path) -> list[Case]:
    common: list[tuple[str, str]] = []
    variants: dict[str, list[tuple[str, str]]] = {}
    current = common
    for word, text in re.findall(r"^//! (\w+) ?(.*)$", path.read_text("utf-8-sig"), re.M):
        if word == "case":
            current = variants[":" + text.strip()] = list(common)
        elif word in DIRECTIVES:
            current.append((word, text.rstrip() if word == "py" else text.strip()))
        else:
            raise Failure(f"{path}: unknown directive '{word}'")
    if not common and not variants:
        return []  # a file that other cases import
    cases = []
    for label, directives in (variants or {"": common}).items():
        named = [text.split() for word, text in directives if word == "targets"]
        cases += [Case(path, label, target, directives) for target in (named[-1] if named else TARGETS)]
    return cases


def to_bf16(x):
    """Rounds to the nearest bfloat16, ties to even, and returns it as float32."""
    x = np.asarray(x, np.float32)
    bits = x.view(np.uint32).astype(np.uint64)
    rounded = ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).astype(np.uint32)
    return np.where(np.isnan(x), x, rounded.view(np.float32))


def evaluate(case: Case) -> tuple[dict, dict]:
    """Runs the case's `py` and `given` lines in order; returns their scope and the inputs."""
    rng = np.random.default_rng(0)
    scope = {
        "np": np,
        "rng": rng,
        "bf16": to_bf16,
        "normal": lambda *shape: rng.standard_normal(shape, np.float32),
        "ints": lambda low, high, *shape: rng.integers(low, high, shape, np.int32),
        "iota": lambda *shape: np.arange(np.prod(shape), dtype=np.int32).reshape(shape),
    }
    exec("\n".join(text for word, text in case.directives if word in ("py", "given")), scope)
    names = [text.split("=")[0].strip() for text in case.all("given")]
    return scope, {name: scope[name] for name in names}


def invoke(tilec: list[str], case: Case, *words: str, status: int = 0) -> subprocess.CompletedProcess:
    flags = [flag for text in case.all("flags") for flag in shlex.split(text)]
    command = [*tilec, *words, f"--target={case.target}", *flags]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure(f"no answer in {SECONDS} s") from None
    if done.returncode != status:
        raise Failure(f"exit status {done.returncode}, expected {status}\n{done.stderr[:600]}")
    return done


def check_diagnostics(case: Case, stderr: str) -> None:
    source = case.path.read_text("utf-8-sig").splitlines()
    for word, severity in (("error", "error"), ("fault", "error"), ("warning", "warning")):
        for code in case.all(word):
            lines = re.findall(rf"^.+?:(\d+):\d+: {severity}: .*\[{code}\]$", stderr, re.M)
            marked = [str(n) for n, line in enumerate(source, 1) if re.search(rf"// <- {code}$", line)]
            if not lines:
                raise Failure(f"no {severity} [{code}] with a source position\n{stderr[:600]}")
            if marked and not set(marked) & set(lines):
                raise Failure(f"[{code}] reported at line {lines[0]}, expected line {marked[0]}")
    quoted = [line.strip() for line in source if len(line.strip()) > 8]
    message = "\n".join(line for line in stderr.splitlines() if not any(q in line for q in quoted))
    for text in case.all("says"):
        if text not in message:
            raise Failure(f"the message does not say '{text}'\n{stderr[:600]}")


def check_results(case: Case, scope: dict, results) -> None:
    tolerance = float((case.all("tolerance") or ["1e-5"])[-1])
    for text in case.all("expect"):
        subject, expression = (part.strip() for part in text.split(" = ", 1))
        got = np.asarray(eval(subject, {**scope, **results}))
        want = np.asarray(eval(expression, scope))
        if got.shape != want.shape:
            raise Failure(f"{subject} has shape {got.shape}, expected {want.shape}")
        if got.dtype.kind == "f":
            same = np.isclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
        else:
            same = got == want
        if not same.all():
            at = tuple(int(i) for i in np.argwhere(~same)[0])
            raise Failure(f"{subject} at {at} is {got[at]}, expected {want[at]} ({(~same).sum()} differ)")


def check_abi(tilec: list[str], case: Case) -> None:
    entry = json.loads(invoke(tilec, case, str(case.path), "--emit=abi").stdout)["entries"][-1]
    facts = {
        key: {op["name"]: op[key] for op in entry["operands"]}
        for key in ("role", "space", "color", "block", "tiling")
    }
    facts.update(
        order=[op["name"] for op in entry["operands"]],
        dims=entry["dims"],
        roles=[op["role"] for op in entry["operands"]],
    )
    for claim in case.all("abi"):
        if not eval(claim, dict(facts)):
            raise Failure(f"not true of --emit=abi: {claim}\n{json.dumps(entry)[:600]}")


def check(tilec: list[str], case: Case) -> None:
    if not any(case.all(word) for word in ("error", "fault", "expect", "prints", "abi")):
        raise Failure("the case asserts nothing")
    if case.all("error"):
        return check_diagnostics(case, invoke(tilec, case, "check", str(case.path), status=REFUSED).stderr)
    if case.all("abi"):
        check_abi(tilec, case)
    if not any(case.all(word) for word in ("fault", "expect", "prints")):
        return None
    scope, inputs = evaluate(case)
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "results.npz")
        words = ["run", str(case.path), "-o", str(saved)]
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                np.save(Path(folder, f"{name}.npy"), value)
                value = Path(folder, f"{name}.npy")
            words.append(f"{name}={value}")
        done = invoke(tilec, case, *words, status=FAULTED if case.all("fault") else 0)
        check_diagnostics(case, done.stderr)
        for text in case.all("prints"):
            if text not in done.stdout:
                raise Failure(f"did not print '{text}'\n{done.stdout[:600]}")
        if case.all("expect"):
            with np.load(saved) as results:
                check_results(case, scope, dict(results))
    return None
