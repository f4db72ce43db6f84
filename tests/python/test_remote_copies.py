"""Pallas kernels that copy between four devices: their results, and the fault that each missing wait gives."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tilec.pallas
from comparing import check, like, normal
from jax import P, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

pytestmark = pytest.mark.filterwarnings("error::tilec.TileWarning")

X, PARTS = normal(4, 8, 128), normal(4, 4, 8, 128)
TILE = pltpu.VMEM((8, 128), jnp.float32)
DMA, SEM = pltpu.SemaphoreType.DMA, pltpu.SemaphoreType.REGULAR
HBM = pl.BlockSpec(memory_space=pl.ANY)
left_out = None


def wait(label, function, *arguments):
    """Every wait goes through this, so that a test can leave one out."""
    if label != left_out:
        function(*arguments)


def neighbour(step):
    return (lax.axis_index("x") + step) % 4


def to_the_right(source, destination, sent, received):
    return pltpu.make_async_remote_copy(source, destination, sent, received, device_id=(neighbour(1),))


def on_devices(local, **sizes):
    sizes = sizes or {"x": 4}
    mesh = jax.make_mesh((*sizes.values(),), (*sizes,), (jax.sharding.AxisType.Auto,) * len(sizes))
    spec = P(tuple(sizes))
    return jax.shard_map(lambda x: local(x[0])[None], mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)


def permute():
    def kernel(x, o, sent, received):
        copy = to_the_right(x, o, sent, received)
        copy.start()  # send
        wait("sent", copy.wait_send)
        wait("received", copy.wait_recv)

    call = pl.pallas_call(kernel, like(X[0]), in_specs=[HBM], out_specs=HBM, scratch_shapes=[DMA, DMA])
    return on_devices(call), X, np.roll(X, 1, 0)


def all_gather():
    def kernel(x, o, placed, sent, received):
        hop = pl.program_id(0)

        @pl.when(hop == 0)
        def _():
            own = pltpu.async_copy(x, o.at[neighbour(0)], placed)  # place
            wait("placed", own.wait)

        part = o.at[neighbour(-hop)]
        copy = to_the_right(part, part, sent, received.at[hop])
        copy.start()  # send
        wait("sent", copy.wait_send)
        wait("received", copy.wait_recv)

    call = pl.pallas_call(kernel, like(X), grid=(3,), in_specs=[HBM], out_specs=HBM, scratch_shapes=[DMA, DMA, DMA((3,))])
    return on_devices(call), X, np.stack([X] * 4)


def all_reduce():
    """Each part goes all the way round through two slots, so a sender needs to hear that the next one is free."""

    def kernel(x, o, slots, sent, received, free):
        barrier = pltpu.get_barrier_semaphore()
        pl.semaphore_signal(barrier, device_id=(neighbour(-1),))  # greet
        wait("begun", pl.semaphore_wait, barrier)
        o[...] = slots[0] = x[...]  # start
        for hop in range(3):
            if hop:
                wait("free", pl.semaphore_wait, free)
            copy = to_the_right(slots.at[hop % 2], slots.at[1 - hop % 2], sent, received)
            copy.start()  # send
            wait("sent", copy.wait_send)
            wait("received", copy.wait_recv)
            o[...] += slots[1 - hop % 2]  # add
            if hop < 2:
                pl.semaphore_signal(free, device_id={"x": neighbour(-1)})

    scratch = [pltpu.VMEM((2, 8, 128), jnp.float32), DMA, DMA, SEM]
    call = pl.pallas_call(kernel, like(X[0]), scratch_shapes=scratch, compiler_params=pltpu.CompilerParams(collective_id=0))
    return on_devices(call), X, np.stack([X.sum(0)] * 4)


def reduce_scatter():
    def kernel(x, o, inboxes, sent, received):
        o[...] = x[neighbour(-1)]

        @pl.loop(0, 3)
        def _(hop):
            copy = to_the_right(o, inboxes.at[hop], sent, received.at[hop])
            copy.start()  # send
            wait("sent", copy.wait_send)
            wait("received", copy.wait_recv)
            o[...] = inboxes[hop] + x[neighbour(-2 - hop)]  # add

    scratch = [pltpu.VMEM((3, 8, 128), jnp.float32), DMA, DMA((3,))]
    return on_devices(pl.pallas_call(kernel, like(X[0]), scratch_shapes=scratch)), PARTS, PARTS.sum(0)


@pytest.mark.parametrize("collective", [permute, all_gather, all_reduce, reduce_scatter])
def test_results(collective):
    function, x, expected = collective()
    check(function, x, expected=expected, flags=())


@pytest.mark.parametrize(
    ("collective", "label", "code", "blamed"),
    [
        (permute, "sent", "semaphore-leak", {"send"}),
        (permute, "received", "semaphore-leak", {"send"}),
        (all_gather, "placed", "race", {"place", "send"}),
        (all_gather, "sent", "semaphore-leak", {"send"}),
        (all_gather, "received", "race", {"send"}),
        (all_reduce, "begun", "semaphore-leak", {"greet"}),
        (all_reduce, "free", "race", {"start", "send"}),
        (all_reduce, "sent", "race", {"send"}),
        (all_reduce, "received", "race", {"send", "add"}),
        (reduce_scatter, "sent", "race", {"send", "add"}),
        (reduce_scatter, "received", "race", {"send", "add"}),
    ],
)
def test_a_missing_wait_is_found(collective, label, code, blamed, monkeypatch):
    monkeypatch.setitem(globals(), "left_out", label)
    function, x, _ = collective()
    with pytest.raises(tilec.Fault, match="on device x = ") as caught:
        tilec.pallas.jit(function, "tpu-sim", flags=["-Wno-mosaic"])(x)
    lines = inspect.getsource(inspect.getmodule(collective)).splitlines()
    named = re.findall(r"// test_remote_copies\.py:(\d+)", str(caught.value))
    assert (caught.value.code, {lines[int(n) - 1].partition("# ")[2] for n in named}) == (code, blamed)


@pytest.mark.parametrize(
    ("device", "kind", "order"),
    [
        (lambda a, b: (1 - a, 0, b), "MESH", [2, 3, 0, 1]),
        (lambda a, b: {"b": 1 - b}, "MESH", [1, 0, 3, 2]),
        (lambda a, b: {("b", "a"): (2 * b + a + 1) % 4}, "MESH", [3, 2, 0, 1]),
        (lambda a, b: (2 * a + b + 1) % 4, "LOGICAL", [3, 0, 1, 2]),
    ],
)
def test_ways_to_name_a_device(device, kind, order):
    def kernel(x, o, sent, received):
        peer = device(lax.axis_index("a"), lax.axis_index("b"))
        how = {"device_id_type": pl.DeviceIdType.LOGICAL} if kind == "LOGICAL" else {}
        pltpu.async_remote_copy(x, o, sent, received, peer, **how).wait()

    call = pl.pallas_call(kernel, like(X[0]), scratch_shapes=[DMA, DMA])
    check(on_devices(call, a=2, one=1, b=2), X, expected=X[order], targets=["tpu-sim"])


def test_a_copy_to_the_other_core_of_another_device():
    def local(x):
        make_mesh = getattr(pltpu, "create_tensorcore_mesh", None) or pltpu.TensorCoreMesh

        @pl.kernel(out_type=like(x), mesh=make_mesh(axis_name="core"), scratch_types=[TILE, DMA, DMA])
        def kernel(x, o, inbox, sent, received):
            core = lax.axis_index("core")
            pltpu.async_remote_copy(x.at[core], inbox, sent, received, {"x": neighbour(1), "core": 1 - core}).wait()
            pltpu.sync_copy(inbox, o.at[core])

        return kernel(x)

    check(on_devices(local), PARTS[:, :2], expected=np.roll(PARTS[:, 1::-1], 1, 0))


def test_the_plain_interpreter_hides_a_race_that_a_tpu_has():
    def kernel(x, o, sent, received):
        o[...] = jnp.zeros_like(o)
        pltpu.async_remote_copy(x, o, sent, received, (neighbour(1),)).wait()

    function = on_devices(pl.pallas_call(kernel, like(X[0]), scratch_shapes=[DMA, DMA], interpret=True))
    check(function, X, expected=np.roll(X, 1, 0), targets=["cpu"])
    with pytest.raises(tilec.Fault, match=r"\[race\]"):
        tilec.pallas.jit(function, "tpu-sim")(X)


def test_one_device_copies_to_itself():
    def kernel(x, o, sent, received):
        pltpu.async_remote_copy(x, o, sent, received, (0,)).wait()

    check(on_devices(pl.pallas_call(kernel, like(X[0]), scratch_shapes=[DMA, DMA]), x=1), X[:1], expected=X[:1])


def test_a_fault_under_jit_stops_every_device(monkeypatch):
    monkeypatch.setitem(globals(), "left_out", "received")
    function, x, _ = permute()
    spread = jax.device_put(x, jax.NamedSharding(jax.make_mesh((4,), ("x",), (jax.sharding.AxisType.Auto,)), P("x")))
    with pytest.raises(jax.errors.JaxRuntimeError, match="semaphore-leak"):
        jax.jit(tilec.pallas.jit(function, "tpu-sim"))(spread).block_until_ready()
    jax._src.dispatch.runtime_tokens.clear()  # or JAX raises it again at exit


def in_two_kernels(waits=True):
    """Only the even devices send, so they differ in what they are owed."""
    semaphores = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)

    def start(x, o, both):
        pl.when(neighbour(0) % 2 == 0)(to_the_right(x, o, both.at[0], both.at[1]).start)

    def finish(x, arrived, both, o):
        is_sender = neighbour(0) % 2 == 0
        pl.when(waits | is_sender)(pltpu.make_async_copy(x, x, both.at[neighbour(0) % 2]).wait)
        lax.cond(is_sender, lambda: pltpu.sync_copy(x, o), lambda: pltpu.sync_copy(arrived, o))

    def local(x):
        started = pl.pallas_call(start, [like(x), DMA((2,))], in_specs=[HBM], out_specs=[HBM, semaphores])(x)
        return pl.pallas_call(finish, like(x), in_specs=[HBM, HBM, semaphores], out_specs=HBM)(x, *started)

    return on_devices(local)


def test_a_copy_that_a_later_kernel_waits_for():
    check(in_two_kernels(), X, expected=X[[0, 0, 2, 2]])
    with pytest.raises(tilec.Fault, match="leaves its kernel is waited for"):
        tilec.pallas.jit(in_two_kernels(waits=False))(X)


def test_devices_meet_on_a_semaphore_from_an_earlier_kernel():
    semaphore = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)

    def kernel(x, ready, o, sent, received):
        o[...] = x[...]
        pl.semaphore_signal(ready, device_id=(neighbour(-1),))
        pl.semaphore_wait(ready)
        pltpu.async_remote_copy(x, o, sent, received, (neighbour(1),)).wait()

    def local(x):
        ready = pl.pallas_call(lambda ready: None, SEM(()), out_specs=semaphore)()
        return pl.pallas_call(kernel, like(x), in_specs=[pl.BlockSpec(), semaphore], scratch_shapes=[DMA, DMA])(x, ready)

    check(on_devices(local), X, expected=np.roll(X, 1, 0))


def test_the_report_has_only_the_kernels_traffic():
    function, x, _ = all_gather()
    estimate, part = tilec.pallas.report(function, like(x)), x[0].nbytes
    assert (estimate["devices"], estimate["link_bytes"], estimate["hbm_written_bytes"]) == (4, 12 * part, 16 * part)


def test_a_repaired_kernel_keeps_its_devices():
    function, x, expected = reduce_scatter()
    np.testing.assert_allclose(tilec.pallas.repair(function)(x, interpret=True), expected, atol=1e-5)
