"""JAX's random numbers, and a stand-in for the TPU's, whose algorithm is not published. A key is stored as its data."""

import math
from collections.abc import Sequence
from typing import Any

from .. import elements, jax_internals
from ..elements import U32, Shape
from ..memory import Ref, Storage
from ..origin import Refusal
from ..subscripts import select
from ..syntax import Symbol, listed
from ..translate import Item, Operation, Translator, rule
from ..values import Value, literal, named_scalar, typed, whole


@rule(
    "random_seed",
    "random_split",
    "random_bits",
    "random_fold_in",
    knows="bit_width impl num_streams out_sharding shape",
    takes_items=True,
)
def on_keys(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    if op.params.get("num_streams", 1) != 1:
        raise Refusal("it gives several streams")
    key_type: Any = op.result_types[0] if op.name == "random_seed" else op.operand_types[0]
    function = jax_internals.key_function(
        op.name, jax_internals.key_implementation(key_type.dtype), op.params
    )
    (result,) = t.call(function, [jax_internals.physical(type_) for type_ in op.operand_types], operands)
    # Pallas's own kinds of key give signed bits.
    return [t.cast(result, op.dtype) if isinstance(result, Value) else result]


@rule("iota_2x32_shape", knows="out_sharding shape")
def flat_positions(t: Translator, op: Operation) -> list[Value]:
    if math.prod(op.shape) > elements.limits(elements.I32)[1]:
        raise Refusal("the array is too large")
    low = t.reshape(t.iota((math.prod(op.shape),), 0), op.shape)
    return [literal(0, U32, op.shape), t.cast(low, U32)]


def _threefry(t: Translator, key: Sequence[Value], counts: Sequence[Value], shape: Shape) -> list[Value]:
    halves = Symbol("bits"), Symbol("bits")
    arguments = listed([*map(typed, key), *(whole(count.broadcast(shape)) for count in counts)])
    t.statement(
        "let {}, {} = {}({});", *halves, t.module.function("threefry2x32"), arguments, declares=halves
    )
    return [t.expression("{}", named_scalar(half).node, shape=shape, dtype=U32) for half in halves]


@rule("threefry2x32")
def threefry(t: Translator, op: Operation, key0: Value, key1: Value, *counts: Value) -> list[Value]:
    return _threefry(t, [key0, key1], counts, op.shape)


def _generator(t: Translator) -> list[Ref]:
    """The state of the stand-in for a TPU's generator: the two words of a key, and a count of draws."""
    if t.grid is None or t.grid.is_inline:
        raise Refusal("only a kernel has the TPU's random numbers")
    names = "random_key0", "random_key1", "random_draws"
    return [t.grid.own(Storage(name, dtype=U32, space="smem", starts_as=0)) for name in names]


def _words(t: Translator, x: Value) -> list[Value]:
    flat = t.reshape(t.cast(x, U32), (math.prod(x.shape),))
    return [select(t, flat, [literal(at)]) for at in range(flat.shape[0])] if x.rank else [t.cast(x, U32)]


@rule("prng_seed", moves=True)
def seed(t: Translator, op: Operation, *seeds: Value) -> None:
    """Each word of the seeds is folded into the key (0, 0), as by `jax.random.fold_in`."""
    zero = literal(0, U32)
    key = [zero, zero]
    for word in (word for x in seeds for word in _words(t, x)):
        key = _threefry(t, key, [zero, word], ())
    for ref, value in zip(_generator(t), [*key, zero], strict=True):
        t.store(ref, value)


@rule("prng_random_bits", knows="shape")
def draw(t: Translator, op: Operation) -> Value:
    """The nth draw after a seed is `jax.random.bits(jax.random.fold_in(key, n), shape)`."""
    *key, draws = _generator(t)
    count = t.load(draws)
    own = _threefry(t, [t.load(ref) for ref in key], [literal(0, U32), count], ())
    t.store(draws, t.binary("+", count, 1))
    left, right = _threefry(t, own, flat_positions(t, op), op.shape)
    return t.cast(t.binary("^", left, right), op.dtype)


@rule("prng_split", moves=True)
def split_key(t: Translator, op: Operation, key: Value) -> list[Value]:
    return _words(t, key)


@rule("prng_join", knows="impl", moves=True)
def join_key(t: Translator, op: Operation, *words: Value) -> Value:
    return t.concat([t.cast(word, U32).broadcast((1, 1)) for word in words], 1)
