"""ggml's quantised matrix product as a peer. GGML_LIB names the folder of a natively built libggml-cpu.so."""

import ctypes
import os
from collections.abc import Callable
from ctypes import c_bool, c_int, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path

import numpy as np

TYPES = {"f32": 0, "q4_0": 2, "q4_1": 3, "q8_0": 8, "q4_k": 12, "iq4_nl": 20}
FOLDER = Path(os.environ.get("GGML_LIB") or Path(find_spec("llama_cpp").origin).with_name("lib"))
LIBRARY = ctypes.CDLL(str(FOLDER / "libggml-cpu.so"))


class Memory(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool)]


def call(name: str, *arguments: object) -> c_void_p:
    function = LIBRARY["ggml_" + name]
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def product(kind: str, weights: np.ndarray, x: np.ndarray) -> Callable[[], np.ndarray]:
    """Returns a call of `weights @ x`, which includes quantising x. A row of `weights` is its blocks' bytes."""
    call("cpu_init")
    context = call("init", Memory(1 << 30, None, False))

    def tensor(of: str, data: np.ndarray, rows: int) -> c_void_p:
        made = call("new_tensor_2d", context, c_int(TYPES[of]), c_int64(x.size), c_int64(rows))
        ctypes.memmove(call("get_data", made), data.ctypes.data, data.nbytes)
        return made

    result = call("mul_mat", context, tensor(kind, weights, len(weights)), tensor("f32", x, 1))
    graph = call("new_graph", context)
    call("build_forward_expand", graph, result)
    output = np.ctypeslib.as_array(
        ctypes.cast(call("get_data", result), ctypes.POINTER(ctypes.c_float)), [len(weights)]
    )
    # Each call takes its work buffer from a context. Resetting that gives it the same warm memory every time.
    work = call("init", Memory(1 << 26, None, False))
    threads = c_int(len(os.sched_getaffinity(0)))

    def run() -> np.ndarray:
        call("reset", work)
        call("graph_compute_with_ctx", work, graph, threads)
        return output

    return run
