"""The importer translates exactly, or refuses."""

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
import tilec.pallas
from comparing import assert_same, check, like, normal
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def test_a_namesake_is_refused():
    own = jax.extend.core.Primitive("add")
    own.def_abstract_eval(lambda a, b: a)
    with pytest.raises(tilec.pallas.UnsupportedError, match="'add': this primitive has no translation"):
        tilec.pallas.export(lambda x: own.bind(x, x), normal(4))


def test_an_unknown_parameter_is_refused(monkeypatch):
    monkeypatch.setattr(lax.neg_p, "abstract_eval", lambda x, **params: (x, set()))
    with pytest.raises(tilec.pallas.UnsupportedError, match="'neg': its parameter 'saturates'"):
        tilec.pallas.export(lambda x: lax.neg_p.bind(x, saturates=False), normal(4))


@pytest.mark.parametrize("use", ["position", "window", "gather", "block"])
def test_a_wide_index_does_not_wrap(use):
    def kernel(at_ref, x_ref, o_ref):
        index = {"position": at_ref[0], "window": pl.ds(at_ref[0], 1), "gather": at_ref[...], "block": 0}[use]
        o_ref[...] = x_ref[index].reshape(4)

    x = normal(3, 4)
    block = pl.BlockSpec((1, 4), lambda at: (at[0], 0)) if use == "block" else pl.BlockSpec()
    spec = pltpu.PrefetchScalarGridSpec(1, (), [block])
    function = tilec.pallas.jit(pl.pallas_call(kernel, like(x[0]), grid_spec=spec))
    with jax.enable_x64():
        assert_same(function(np.int64([1]), x), x[1])
        for at in 2**32 + 1, 1 - 2**32:
            with pytest.raises(tilec.Fault, match="bounds"):
                function(np.int64([at]), x)


def test_top_k_orders_nans_and_zeros_as_xla_does():
    def function(x, y):
        return lax.top_k(x / y, 7)[1], lax.top_k(x.astype(jnp.bfloat16), 7)[1]

    x, y = np.float32([0, -0.0, 2, np.nan, 0, -np.inf, 2]), np.float32([0, 1, 1, 1, 1, 1, 1])
    assert_same(tilec.pallas.jit(function)(x, y), jax.jit(function)(x, y))


def test_a_failure_of_the_importer_is_a_refusal(monkeypatch):
    monkeypatch.setattr(lax.rev_p, "abstract_eval", lambda x: (x, set()))
    with pytest.raises(
        tilec.pallas.UnsupportedError, match=r"test_translation.py:\d+: error: cannot import 'rev'"
    ):
        tilec.pallas.export(lambda x: lax.rev_p.bind(x), normal(4))


def test_a_kernel_captures_arrays():
    at, x = np.int32([[3, 0], [1, 1]]), normal(5, 4)

    def function(x):
        return pl.pallas_call(lambda x, o: o.set(x[at]), like(x[at]))(x)

    def with_traced(x):
        doubled = x * 2
        return pl.pallas_call(lambda x, o: o.set(x[...] + doubled), like(x))(x)

    check(jax.vmap(function), x, expected=x[:, at])
    check(with_traced, x, expected=3 * x)
    with pytest.raises(ValueError, match="captures constants"):
        jax.make_jaxpr(function)(x[0])


def test_the_function_sees_the_chip():
    seen = []

    def function():
        seen.extend([jax.devices()[0].device_kind, pltpu.get_tpu_info().generation])
        seen.extend([jax.devices("tpu")[0].num_cores, jax.default_backend()])

    tilec.pallas.export(function, chip="v6e")
    assert seen == ["TPU v6 lite", 6, 1, "tpu"] and jax.default_backend() == "cpu"
    assert (jax.devices()[0].device_kind, jax.devices()[0].platform) == ("cpu", "cpu")


def test_a_tpus_settings_are_passed_on():
    def function(precision):
        def kernel(x, o):
            o[...] = jnp.dot(x[...], x[...], precision=precision)

        spec = pl.BlockSpec((128, 128), lambda i: (i, 0), pipeline_mode=pl.Buffered(1))
        settings = pltpu.CompilerParams(vmem_limit_bytes=100_000)
        return pl.pallas_call(kernel, x, grid=2, in_specs=[spec], out_specs=spec, compiler_params=settings)

    x = normal(256, 128)
    for precision, name in (None, "bf16"), ("highest", "f32"):
        source = tilec.pallas.export(function(precision), x, target="tpu-sim")
        assert f"@grid(i: 2) @tpu(vmem_limit = 100000, precision = {name})" in source
        assert source.count("buffers = 1") == 2
    with pytest.raises(tilec.CompileError, match="vmem-limit"):
        tilec.compile_source(source, target="tpu-sim")


def test_multiple_of_is_checked():
    def kernel(at, x, o):
        o[...] = x[pl.ds(pl.multiple_of(at[0], 8), 8)]

    x = normal(16, 128)
    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec()]
    function = tilec.pallas.jit(pl.pallas_call(kernel, like(x[:8]), in_specs=specs), target="tpu-sim")
    assert_same(function(np.int32([8]), x), x[8:])
    with pytest.raises(tilec.Fault, match="multiple_of"):
        function(np.int32([3]), x)


def test_an_index_map_asks_for_the_grid():
    def function(x, steps):
        specs = [
            pl.BlockSpec((8, 128), f) for f in (lambda i: (pl.num_programs(0) - 1 - i, 0), lambda i: (i, 0))
        ]
        return pl.pallas_call(
            lambda x, o: o.set(x[...]), x, grid=(steps,), in_specs=specs[:1], out_specs=specs[1]
        )(x)

    x = normal(24, 128)
    check(function, x, np.int32(3), expected=np.concatenate(np.split(x, 3)[::-1]))
