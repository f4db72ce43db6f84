"""Kernels that read and write a few refs and variables of one type, again and again.

Nearly every statement depends on the one before and overlaps its own source, which tests each decision to delay,
fuse or reorder a load or a store.
"""

from leaves import Name
from statements import StatementGenerator


class CrowdGenerator(StatementGenerator):
    deepest_nesting = 3

    def __init__(self, rng, _):
        super().__init__(rng, ["bool", "i32"])
        self.is_large = self.chance(0.5)

    def block_size(self):
        return self.pick([48, 64, 64, 80, 100, 128]) if self.is_large else super().block_size()

    def common_dtype(self):
        return "i32"

    def changing(self):
        return [name for name in self.names if name.kind in ("ref", "var") and name.shape]

    def shape(self):
        return self.pick(self.changing()).shape if self.changing() and self.chance(0.85) else ()

    def leaf(self, dtype, shape):
        for _ in range(3 if self.changing() and self.chance(0.85) else 0):
            name = self.pick(self.changing())
            if (view := self.view(name, shape)) is not None:
                return self.converted(view, name.dtype, dtype)
        return super().leaf(dtype, shape)

    def operator(self, dtype):
        """Mostly those that lose nothing of either operand."""
        return super().operator(dtype) if dtype != "i32" or self.chance(0.1) else self.pick("+-^")

    def expression_forms(self, shape):
        return super().expression_forms(shape) + [self.normalized] * 4 * bool(shape)

    def variable(self, _):
        return self.declare(Name(self.fresh("t"), "i32", self.shape(), "var"))

    def statement_forms(self, nesting):
        forms = (
            super().statement_forms(nesting) + [self.assignment] * 6 + [self.variable] * 4 * (nesting == 0)
        )
        return forms + [self.branch, self.loop] * 2 * (nesting < self.deepest_nesting)
