"""The samples that move their own data give NumPy's results, and fault when any one wait is taken out."""

import re

import numpy as np
import pytest
from harness import SAMPLES, tilec


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("chunks", [0, 1, 5])
def test_double_buffer(run_sample, chunks):
    if chunks == 0 and run_sample.__name__ == "exported":
        pytest.skip("Pallas's TPU interpreter takes no empty array")
    x = normal(chunks, 16, 256)
    # The integral of the normal density, by the midpoint rule.
    t = x[..., None] * (np.arange(400) + 0.5) / 400
    want = x * (0.5 + x * np.exp(-t * t / 2).mean(-1) / np.sqrt(2 * np.pi))
    got = run_sample("double_buffer.tile", "-DROWS=16", "-DCOLUMNS=256", x=x)["o"]
    np.testing.assert_allclose(got, want, atol=1e-4)


def test_block_sparse_matmul(run_sample):
    row, column = np.int32([0, 0, 2, 3, 3]), np.int32([0, 2, 1, 0, 1])
    blocks, y = normal(5, 128, 128), normal(384, 200)
    dense = np.zeros((4, 128, 3, 128), np.float32)
    dense[row, :, column] = blocks
    operands = {"row": row, "column": column, "blocks": blocks, "y": y, "o": np.zeros((512, 200), np.float32)}
    got = run_sample("block_sparse_matmul.tile", **operands)["o"]
    np.testing.assert_allclose(got, dense.reshape(512, 384) @ y, atol=1e-3)


def test_paged_attention(run_sample):
    lengths, table = np.int32([300, 1, 128]), np.int32([[4, 0, 2], [1, -1, -1], [3, 99, 99]])
    q, keys, values = normal(3, 8, 128), normal(5, 128, 128), normal(6, 128, 128)[1:]
    operands = {"lengths": lengths, "table": table, "q": q, "keys": keys, "values": values}
    got = run_sample("paged_attention.tile", **operands)["o"]
    for b, length in enumerate(lengths):
        k, v = (cache[table[b, : -(-length // 128)]].reshape(-1, 128)[:length] for cache in (keys, values))
        weights = np.exp(q[b] @ k.T / np.sqrt(128))
        np.testing.assert_allclose(got[b], weights / weights.sum(1, keepdims=True) @ v, atol=1e-4)


def test_two_core_exchange(run_sample):
    parts = normal(2, 5, 8, 128)
    got = run_sample("two_core_exchange.tile", parts=parts)["sums"]
    np.testing.assert_array_equal(got, [parts.sum(0)] * 2)


def test_ring_all_gather(run_sample):
    part = normal(4, 8, 128)
    np.testing.assert_array_equal(run_sample("ring_all_gather.tile", part=part)["whole"], [part] * 4)


SMALL_PRODUCT = ("-DDEVICES=3", "-DM=16", "-DK=128", "-DN=256", "-DBM=8", "-DBN=128", "-DT=f32")


def test_all_gather_matmul(run_sample):
    a, b = normal(3, 16, 128), normal(3, 128, 256)
    got = run_sample("all_gather_matmul.tile", *SMALL_PRODUCT, a=a, b=b)["o"]
    np.testing.assert_allclose(got, a @ b[:, None], atol=1e-3)


def test_mlp(run_sample):
    x, w1, b1, w2, b2 = normal(130, 150), normal(150, 300), normal(300), normal(300, 7), normal(7)
    got = run_sample("mlp.tile", x=x, w1=w1, b1=b1, w2=w2, b2=b2)["y"]
    np.testing.assert_allclose(got, np.maximum(x @ w1 + b1, 0) @ w2 + b2, atol=5e-3)


DOUBLE_BUFFER = ("double_buffer.tile", "x=ones", "N=5", "-DROWS=8")
EXCHANGE = ("two_core_exchange.tile", "parts=ones", "ROUNDS=3")
RING = ("ring_all_gather.tile", "part=ones")
PRODUCT = ("all_gather_matmul.tile", "a=ones", "b=ones", *SMALL_PRODUCT)
# Each wait, the fault without it, the statement that it points at, and the other one that it names.
WAITS = [
    (DOUBLE_BUFFER, "copy_wait(x[i], inbox[slot], arrived[slot]);", "race", "gelu(inbox[slot])", "copy_start(x[0]"),
    (DOUBLE_BUFFER, "copy_wait(outbox[slot], o[i - 2], left[slot]);", "race", "outbox[slot] =", "copy_start(outbox"),
    (DOUBLE_BUFFER, "copy_wait(outbox[i % 2], o[i], left[i % 2]);", "semaphore-leak", "copy_start(outbox", None),
    (EXCHANGE, "wait(posted);", "race", "copy(mailbox[other], theirs)", "copy(mine, mailbox[c])"),
    (EXCHANGE, "wait(taken);", "race", "copy(mailbox[other], theirs)", "copy(mine, mailbox[c])"),
    (RING, "wait(ready);", "semaphore-leak", "signal(ready", None),
    (RING, "copy_wait(outgoing, outgoing, sent);", "semaphore-leak", "copy_start(", None),
    (RING, "copy_wait(incoming, incoming, received[hop]);", "race", "copy_start(", "copy_start("),
    (PRODUCT, "copy_wait(rows[hop], rows[hop], sent);", "semaphore-leak", "copy_start(", None),
    (PRODUCT, "copy_wait(rows[hop + 1], rows[hop + 1], received[hop]);", "race", "copy_start(", "copy_start("),
]


@pytest.mark.parametrize("sample", [DOUBLE_BUFFER, EXCHANGE, RING, PRODUCT])
def test_every_wait_is_listed(sample):
    found = re.findall(r"\w*wait\(.*?\);", (SAMPLES / sample[0]).read_text())
    assert found == [wait for owner, wait, *_ in WAITS if owner == sample]


@pytest.mark.parametrize(("sample", "wait", "code", "blamed", "other"), WAITS, ids=[row[1] for row in WAITS])
def test_a_missing_wait_is_found(sample, wait, code, blamed, other):
    source = (SAMPLES / sample[0]).read_text().replace(wait, "")

    def line_of(statement):
        return source[: source.index(statement)].count("\n") + 1

    fault = tilec("run", "-", "--target=tpu-sim", *sample[1:], input=source, status=3).stderr
    assert re.match(rf"<stdin>:{line_of(blamed)}:\d+: error: .* \[{code}\]\n", fault), fault
    assert other is None or f"the other access is at <stdin>:{line_of(other)}:" in fault
