"""Builds kernels through a cache on disk.

A *request* (toolchain, processor, options and source) names a manifest. The manifest lists every file that
the compiler read, with the digest of its contents, and names the product. Files are put in place by renaming,
so any number of processes may share the cache.
"""

import atexit
import dataclasses
import functools
import hashlib
import json
import os
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import toolchain

SYMBOL_PREFIX = "tilec_entry_"
_FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Build:
    product: Path
    abi: Any
    warnings: str


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


def _file_digest(path: str | Path) -> str | None:
    try:
        return _digest(Path(path).read_bytes())
    except OSError:
        return None


@functools.cache
def _temporary_folder() -> Path:
    made, owner = tempfile.mkdtemp(prefix="tilec-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(made, ignore_errors=True)

    return Path(made)


def folder() -> Path:
    """The cache's folder, or one that lasts as long as the process if that cannot be written."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    wanted = Path(os.environ.get("TILEC_CACHE_DIR") or Path(base, "tilec")).absolute()
    try:
        wanted.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return _temporary_folder()
    return wanted if os.access(wanted, os.W_OK) else _temporary_folder()


@functools.cache
def _processor() -> str:
    """What decides the code of --cpu=native, for a home folder that several machines share."""
    try:
        with open("/proc/cpuinfo") as lines:
            first = "".join(iter(lambda: lines.readline().lstrip("\n"), ""))
    except OSError:
        return platform.node()
    return " ".join(re.findall(r"^(?:model name|flags|Features|CPU part)\s*:(.*)", first, re.MULTILINE))


def _toolchain_stamp() -> list[object]:
    paths = [toolchain.command(), toolchain.runtime_library()]
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]


def _prerequisites(depfile: str) -> list[str]:
    """Undoes the quoting of a rule whose target is one plain word."""
    text = re.sub(r"\$\(strip ([=;])\)", r"\1", depfile.partition(": ")[2].removesuffix("\n"))
    words = text.split(" \\\n  ") if text else []
    return [re.sub(r"\\([\\ \t#:*?[|;])|\$(\$)", r"\1\2", word) for word in words]


def _look_up(manifest: Path) -> Build | None:
    try:
        record = json.loads(manifest.read_text())
        product = manifest.with_name(record["product"])
        is_current = all(_file_digest(path) == digest for path, digest in record["inputs"].items())
        if is_current and _file_digest(product) == product.stem:
            return Build(product, record["abi"], record["warnings"])
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def _digests_if_settled(paths: Sequence[str], started: int) -> dict[str, str | None] | None:
    """None if a file may have changed while the compiler ran: its digest would not describe the product."""
    digests = {path: _file_digest(path) for path in paths}
    is_settled = all(digest and os.stat(path).st_mtime_ns <= started for path, digest in digests.items())
    return digests if is_settled else None


def _make(manifest: Path, arguments: list[str], source: str | None, target: str) -> Build:
    is_cpu, started = target == "cpu", time.time_ns()
    with tempfile.TemporaryDirectory(dir=manifest.parent, prefix="making-") as work:
        output, depfile = Path(work, "product.so" if is_cpu else "product.tso"), Path(work, "product.d")
        outputs = ["-o", str(output), "-MD", "-MF", str(depfile), "-MT", "product"]
        linking = ["--shared-runtime", "--prefix", SYMBOL_PREFIX]
        warnings = toolchain.run([*arguments, *outputs, *linking], source).stderr.rstrip()
        abi = json.loads(toolchain.run([*arguments, "--emit=abi"], source).stdout)
        # A product is named for its contents, since the loader keeps a library by its path.
        product = output.replace(manifest.with_name(_digest(output.read_bytes()) + output.suffix))
        inputs = _digests_if_settled(_prerequisites(os.fsdecode(depfile.read_bytes())), started)
        if inputs is not None:
            record = {"inputs": inputs, "product": product.name, "abi": abi, "warnings": warnings}
            Path(work, "manifest").write_text(json.dumps(record))
            Path(work, "manifest").replace(manifest)
    return Build(product, abi, warnings)


def build(path: str, source: str | None, target: str, options: Sequence[str]) -> Build:
    """Compiles the file at `path`, or `source` if the path is "-", unless that has been done."""
    arguments = [path, f"--target={target}", *options, "--consts=embed"]
    contents = _file_digest(path) if source is None else source
    is_relative = source is None and not os.path.isabs(path)
    searches_here = (
        is_relative or any(o.startswith("-I") for o in options) or re.search("import|embed", source or "")
    )
    request = [
        _FORMAT,
        _toolchain_stamp(),
        _processor(),
        arguments,
        contents,
        os.getcwd() if searches_here else "",
    ]
    manifest = folder() / f"{_digest(json.dumps(request).encode())}.json"
    return _look_up(manifest) or _make(manifest, arguments, source, target)
