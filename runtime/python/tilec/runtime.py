"""Loads libtilert, and compiled code for either target. ctypes releases the GIL around every call."""

import ctypes
import functools
import warnings
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any, Protocol

from . import toolchain
from .cache import SYMBOL_PREFIX
from .errors import Fault, TileWarning, ToolchainError

_Warn = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)


def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ToolchainError(str(error)) from error


@functools.cache
def _runtime() -> ctypes.CDLL:
    """The one libtilert of the process: every library links to it, and so shares its threads."""
    runtime = _load(toolchain.runtime_library())
    signatures: dict[str, tuple[Any, ...]] = {
        "tile_last_error": (c_char_p,),
        "tile_set_num_threads": (None, c_int),
        "tile_object_load": (c_int, c_char_p, POINTER(c_void_p)),
        "tile_object_free": (None, c_void_p),
        "tile_object_find": (c_void_p, c_void_p, c_char_p),
        "tile_entry_call": (c_int, c_void_p, POINTER(c_int64), POINTER(c_void_p), _Warn, c_void_p),
    }
    for name, (result, *parameters) in signatures.items():
        getattr(runtime, name).restype = result
        getattr(runtime, name).argtypes = parameters
    return runtime


def set_num_threads(count: int) -> None:
    """Sets how many threads share a grid's parallel steps. 0 restores the default."""
    if count < 0:
        raise ValueError(f"the number of threads must not be negative, but is {count}")
    _runtime().tile_set_num_threads(count)


def num_threads() -> int:
    """How many threads share a grid's parallel steps."""
    return int(_runtime().tile_num_threads())


def last_fault() -> Fault:
    return Fault(_runtime().tile_last_error().decode(errors="replace").rstrip())


class Code(Protocol):
    """Loaded code."""

    takes_scalars_by_value: bool

    def function(self, name: str, dim_count: int, operands: Sequence[Any]) -> Callable[..., int]:
        """An entry point as a function of its dims and operands, which have the ctypes types given."""


class CpuCode:
    takes_scalars_by_value = True

    def __init__(self, path: Path) -> None:
        _runtime()
        self._library = _load(path)

    def function(self, name: str, dim_count: int, operands: Sequence[Any]) -> Callable[..., int]:
        function = self._library[SYMBOL_PREFIX + name]
        function.argtypes = [*[c_int64] * dim_count, *operands]
        return function


class SimulatedCode:
    takes_scalars_by_value = False

    def __init__(self, path: Path) -> None:
        self._object = c_void_p()
        if _runtime().tile_object_load(bytes(path), ctypes.byref(self._object)):
            raise last_fault()
        # At exit another thread may still be in a call.
        weakref.finalize(self, _runtime().tile_object_free, self._object).atexit = False

    def function(self, name: str, dim_count: int, operands: Sequence[Any]) -> Callable[..., int]:
        dims_type, arrays_type = c_int64 * dim_count, c_void_p * len(operands)

        def call(*words: int) -> int:
            texts: list[bytes] = []
            entry = _runtime().tile_object_find(self._object, name.encode())
            warn = _Warn(lambda _user, _code, text: texts.append(text))
            dims, arrays = dims_type(*words[:dim_count]), arrays_type(*words[dim_count:])
            status: int = _runtime().tile_entry_call(entry, dims, arrays, warn, None)
            for text in texts:
                warnings.warn(text.decode(errors="replace").rstrip(), TileWarning, stacklevel=3)
            return status

        return call
