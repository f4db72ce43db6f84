"""Kernels as people write them: large blocks of few types, used whole, in products and row reductions.

They reach what the CPU back end does for speed, which the general generator's odd slices mostly switch off.
"""

import numpy as np
from leaves import Expression, apply
from statements import StatementGenerator

FAMILIES = [
    ["f32"],
    ["f32"],
    ["f32", "bf16"],
    ["f32", "f16"],
    ["i32", "i8"],
    ["i32", "i8", "u8"],
    ["i32", "i16"],
]


class IdiomGenerator(StatementGenerator):
    def __init__(self, rng, dtypes):
        super().__init__(rng, dtypes)
        self.dtypes = ["bool", *(["f64"] if "f64" in dtypes and self.chance(0.5) else self.pick(FAMILIES))]

    def block_size(self):
        return self.pick([1, 6, 8, 16, 20, 32, 48, 64, 64, 72, 100, 128, 128, 130, 192])

    def common_dtype(self):
        return self.pick(self.dtypes[1:])

    def operand_dtype(self, role):
        return self.dtypes[-1 if role == "in" else 1] if self.chance(0.7) else self.common_dtype()

    def shape(self):
        shapes = [name.shape for name in self.names if len(name.shape) > 1]
        shape = self.pick(shapes) if shapes else ()
        return (*shape[:-1], 1) if shape and self.chance(0.2) else shape

    def size(self, beside=()):
        """An extent that some name has beside these."""
        fitting = [
            n.shape for n in self.names if len(n.shape) == len(beside) + 1 and set(beside) <= set(n.shape)
        ]
        if not fitting:
            return super().size(beside)
        rest = list(self.pick(fitting))
        for extent in set(beside):
            rest.remove(extent)
        return rest[0] if len(rest) == 1 else 2

    def inner_size(self, shape):
        return self.size(shape[-2:-1]) if len(shape) > 1 else self.size(shape)

    def whole(self, name):
        """Now and then backwards along an axis, which keeps the shape, but no element in its place."""
        whole = Expression(name.name, lambda env: env[name.name])
        if not name.shape or self.chance(0.9):
            return whole
        axis = self.pick(range(len(name.shape)))
        return apply("{}[" + ":, " * axis + "::-1]", lambda array: np.flip(array, axis), whole)

    def part_of(self, name):
        if self.chance(0.1):
            return super().part_of(name)
        return self.whole(name), name.shape

    def leaf(self, dtype, shape):
        fitting = [n for n in self.names if shape and shape in (n.shape, n.shape[::-1])]
        if not fitting or self.chance(0.05):
            return super().leaf(dtype, shape)
        name = max(self.pick(fitting), self.pick(fitting), key=lambda n: (n.shape == shape, n.dtype == dtype))
        whole = self.whole(name)
        if name.shape != shape:
            whole = apply(f"transpose({{}}, {list(range(len(shape)))[::-1]})", np.transpose, whole)
        return self.converted(whole, name.dtype, dtype)

    def operator(self, dtype):
        return super().operator(dtype) if dtype == "bool" or self.chance(0.1) else self.pick("++-*")

    def expression_forms(self, shape):
        forms = [self.binary] * 4 + [self.unary, self.cast, self.where, self.reduction]
        return forms + (
            [self.dot] * 5 + [self.normalized] * 4 + [self.along_axis, self.transpose, self.sliced]
        ) * bool(shape)

    def statement_forms(self, nesting):
        forms = [self.declaration] * 4 + [self.store] * 6 + [self.assignment]
        return forms + [self.branch, self.loop] * (nesting < 1)
