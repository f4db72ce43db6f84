// The Python of the functions that an exported module defines for itself, when it needs them.
#include "targets/pallas/python/printer.h"

// clang-format off
static const struct {
    const char *name, *source;
} HELPERS[HELPER_COUNT] = {
    [HELPER_OPERAND] = {"_operand",
        "def _operand(name, value, dtype, shape):\n"
        "    is_array = isinstance(value, (jax.Array, np.ndarray))\n"
        "    value = jnp.asarray(value, None if is_array else dtype)\n"
        "    if value.dtype != dtype or value.shape != shape:\n"
        "        raise ValueError(f\"'{name}' must be {jnp.dtype(dtype)}{shape}, not {value.dtype}{value.shape}\")\n"
        "    return value\n"},
    [HELPER_PAD_TO_BLOCKS] = {"_pad_to_blocks",
        "def _pad_to_blocks(x, block, pad=0):\n"
        "    \"\"\"A TPU leaves garbage where a block crosses the edge of its array.\"\"\"\n"
        "    widths = [(0, -extent % (size or 1), 0) for extent, size in zip(x.shape, block)]\n"
        "    return x if widths == [(0, 0, 0)] * x.ndim else lax.pad(x, jnp.asarray(pad, x.dtype), widths)\n"},
    [HELPER_TO_BLOCKS] = {"_to_blocks",
        "def _to_blocks(x, block):\n"
        "    \"\"\"Indexes whole blocks by the leading axes. A TPU can then take a block of any shape.\"\"\"\n"
        "    counts = [extent // (size or 1) for extent, size in zip(x.shape, block)]\n"
        "    kept = [size for size in block if size is not None]\n"
        "    x = x.reshape([n for count, size in zip(counts, block) for n in (count, size or 1)])\n"
        "    x = x.transpose(np.arange(x.ndim).reshape(-1, 2).T.ravel())\n"
        "    return x.reshape(counts + [1] * (2 - len(kept)) + kept)\n"},
    [HELPER_FROM_BLOCKS] = {"_from_blocks",
        "def _from_blocks(x, block):\n"
        "    counts, sizes = x.shape[: len(block)], tuple(size or 1 for size in block)\n"
        "    x = x.reshape(counts + sizes).transpose(np.arange(2 * len(block)).reshape(2, -1).T.ravel())\n"
        "    return x.reshape([count * size for count, size in zip(counts, sizes)])\n"},
    [HELPER_ON_CORES] = {"_on_cores",
        "def _on_cores(interpret, cores):\n"
        "    \"\"\"Cores that wait for each other need the TPU interpreter, with a thread for each.\"\"\"\n"
        "    if not interpret:\n"
        "        return False\n"
        "    given = {} if interpret is True else vars(interpret)\n"
        "    return pltpu.InterpretParams(**{**given, \"num_cores_or_threads\": cores})\n"},
    [HELPER_ON_DEVICES] = {"_on_devices",
        "def _on_devices(function, axes, ins, outs):\n"
        "    \"\"\"Runs it on each device. `ins` and `outs` say where each array has the mesh's axes.\"\"\"\n"
        "    mesh = jax.make_mesh(tuple(axes.values()), tuple(axes), (jax.sharding.AxisType.Auto,) * len(axes))\n"
        "\n"
        "    def on_shards(*shards):\n"
        "        results = function(*(lax.squeeze(x, range(at, at + len(axes))) for x, at in zip(shards, ins)))\n"
        "        return tuple(lax.expand_dims(x, range(at, at + len(axes))) for x, at in zip(results, outs))\n"
        "\n"
        "    specs = [tuple(jax.P(*[None] * at, *axes) for at in places) for places in (ins, outs)]\n"
        "    return jax.shard_map(on_shards, mesh=mesh, in_specs=specs[0], out_specs=specs[1], check_vma=False)\n"},
    [HELPER_DIVIDE] = {"_divide",
        "def _divide(a, b):\n"
        "    return jnp.where(b == 0, 0, a // jnp.where(b == 0, 1, b))\n"},
    [HELPER_MODULO] = {"_modulo",
        "def _modulo(a, b):\n"
        "    return a % jnp.where(b == 0, 1, b)\n"},
    [HELPER_CDIV] = {"_cdiv",
        "def _cdiv(a, b):\n"
        "    divisor = jnp.where(b == 0, 1, b)\n"
        "    return jnp.where(b == 0, 0, a // divisor + (a % divisor != 0).astype(a.dtype))\n"},
    [HELPER_SHIFT_LEFT] = {"_shift_left",
        "def _shift_left(x, count):\n"
        "    return jnp.where((count >> 5) == 0, x << (count & 31), 0)\n"},
    [HELPER_SHIFT_RIGHT] = {"_shift_right",
        "def _shift_right(x, count):\n"
        "    return jnp.where((count >> 5) == 0, x >> (count & 31), x >> 31 >> 1)\n"},
    [HELPER_SATURATE] = {"_saturate",
        "def _saturate(x, dtype):\n"
        "    \"\"\"Casts a float to the nearest integer towards 0 that there is, and NaN to 0.\"\"\"\n"
        "    limits = jnp.iinfo(dtype)\n"
        "    is_large = x >= limits.max + 1.0\n"
        "    x = jnp.where(is_large | (x != x), 0.0, jnp.maximum(x, limits.min + 0.0))\n"
        "    return jnp.where(is_large, dtype(limits.max), x.astype(dtype))\n"},
    [HELPER_ROUND_TO] = {"_round_to",
        "def _round_to(x, dtype):\n"
        "    \"\"\"Rounds a float32 as a cast to `dtype` would, for a type that a TPU lacks here.\"\"\"\n"
        "    info = jnp.finfo(dtype)\n"
        "    bits, dropped = lax.bitcast_convert_type(jnp.abs(x), jnp.int32), 23 - info.nmant\n"
        "    bits = (bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped << dropped\n"
        "    rounded = lax.bitcast_convert_type(bits, jnp.float32)\n"
        "    if info.minexp > -126:\n"
        "        unit = 2.0 ** (info.minexp - info.nmant)\n"
        "        subnormal = lax.round(jnp.abs(x) / unit, lax.RoundingMethod.TO_NEAREST_EVEN) * unit\n"
        "        rounded = jnp.where(jnp.abs(x) < 2.0**info.minexp, subnormal, rounded)\n"
        "        too_large = np.float32(np.inf).astype(dtype).astype(np.float32)\n"
        "        rounded = jnp.where(rounded > np.float32(info.max), too_large, rounded)\n"
        "    sign = lax.bitcast_convert_type(x, jnp.int32) & -(2**31)\n"
        "    rounded = lax.bitcast_convert_type(lax.bitcast_convert_type(rounded, jnp.int32) | sign, jnp.float32)\n"
        "    return jnp.where(x != x, np.float32(np.nan).astype(dtype).astype(np.float32), rounded)\n"},
    [HELPER_EXPM1] = {"_expm1",
        "def _expm1(x):\n"
        "    half = jnp.tanh(x / 2)\n"
        "    return jnp.where(jnp.abs(x) < 0.5, 2 * half / (1 - half), jnp.exp(x) - 1)\n"},
};
// clang-format on

const char *helper_name(Helper helper) {
    return HELPERS[helper].name;
}

const char *helper_source(Helper helper) {
    return HELPERS[helper].source;
}
