"""Random kernels: a grid over ragged arrays, a body, inputs, and the results that NumPy gives."""

import itertools
from dataclasses import dataclass

import model
import numpy as np
from expressions import SIZES, Expression, Name
from statements import (
    Statement,
    StatementGenerator,
    fetch_block,
    run_all,
    text_of,
    type_text,
)

AXES = {"i": "M", "j": "N", "k": "K"}  # the first two are parallel


@dataclass
class Operand:
    role: str
    name: str
    dtype: str
    axes: str  # the grid axis of each of its own, or "-" for one that is whole
    block: tuple
    array: np.ndarray
    halo: int = 0
    pad: int = 0


class Kernel:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.is_wide = rng.random() < 0.15
        dtypes = ["bool", *model.INTEGERS, *model.FLOATS, *model.WIDE * self.is_wide]
        self.generator = g = StatementGenerator(rng, dtypes)
        self.blocks = {axis: g.pick(SIZES + [96, 130] * g.chance(0.5)) for axis in AXES}
        self.steps = {axis: g.pick([1, 1, 2, 3]) for axis in AXES}
        self.extents = {
            a: size * self.steps[a] - g.below(size) * g.chance(0.6) for a, size in self.blocks.items()
        }
        self.has_dims = g.chance(0.6)
        self.batch = 2 if g.chance(0.1) else 0
        self.operands = []
        self.add("scalar", "i32", "")
        for axes in ["ik", "kj", "ij"] + [
            g.pick(["ji", "jk", "i", "j", "--", "-ij", "i-k", "-"]) for _ in range(2)
        ]:
            self.add("in", g.common_dtype(), axes)
        for role in ["out", g.pick(["out", "inout", "inout"]), "scratch"]:
            self.add(role, g.common_dtype(), g.pick(["ij", "ij", "ij", "ji", "-ij", "ij-"]))
        g.names += [Name(axis, "i32", (), "value") for axis in AXES]
        self.body = []
        for _ in range(2 + g.below(6)):
            self.grow(lambda: g.statement(0))
        for operand in self.operands[-3:-1]:
            target = Expression(operand.name, lambda env, name=operand.name: env[name])
            self.grow(lambda target=target, operand=operand: self.absorb(target, operand))

    def add(self, role, dtype, axes):
        g = self.generator
        block = [self.blocks.get(axis) or g.pick(SIZES[:5] if len(axes) > 2 else SIZES) for axis in axes]
        shape = [self.extents.get(axis, size) for axis, size in zip(axes, block, strict=False)]
        array = model.random_array(g.rng, dtype, [self.batch] * bool(self.batch) + shape)
        halo = g.pick([1, 2]) if role == "in" and g.chance(0.15) else 0
        block = tuple(size + 2 * halo * (axis in AXES) for axis, size in zip(axes, block, strict=False))
        pad = g.pick([0, 0, 0, 1]) if role != "scratch" else 0
        self.operands.append(Operand(role, g.fresh("x"), dtype, axes, block, np.asarray(array), halo, pad))
        g.names.append(
            Name(
                self.operands[-1].name,
                dtype,
                block,
                {"scalar": "value", "in": "in"}.get(role, "ref"),
            )
        )

    def absorb(self, target, operand):
        """Makes an output depend on what the body declared last."""
        g, everything = self.generator, self.generator.names
        g.names = everything[-4:] + everything[-12:-3] * g.chance(0.5)
        statement = g.update(target, operand.dtype, operand.block)
        g.names = everything
        return statement

    def grow(self, make):
        """Adds a statement whose result is exactly known."""
        for _ in range(4):
            names = list(self.generator.names)
            self.body.append(make())
            try:
                self.results()
                return
            except model.Inexact:
                self.body.pop()
                self.generator.names = names

    def prologue(self):
        names = [operand for operand in self.operands if operand.role in ("out", "scratch")]
        stores = " ".join(f"{operand.name} = {operand.dtype}(0);" for operand in names)
        return Statement(
            f"if k == 0 {{ {stores} }}",
            lambda env: [env[o.name].fill(0) for o in names if env["k"] == 0],
        )

    def declare(self, operand):
        if operand.role in ("scalar", "scratch") or set(operand.axes) == {"-"}:
            return f"{operand.role} {operand.name}: {type_text(operand.dtype, operand.block)}"
        shape, sizes, index = [], [], []
        for axis, size in zip(operand.axes, operand.block, strict=False):
            is_window = operand.halo and axis in AXES
            shape.append(AXES.get(axis, size))
            sizes.append(f"elem({size})" if is_window else str(size))
            index.append(
                f"{axis} * {self.blocks[axis]} - {operand.halo}" if is_window else axis.replace("-", "0")
            )
        pad = str(bool(operand.pad)).lower() if operand.dtype == "bool" else operand.pad
        spec = f"@block([{', '.join(sizes)}], [{', '.join(index)}], pad = {pad})"
        return f"{operand.role} {operand.name}: {type_text(operand.dtype, shape)} {spec}"

    def source(self):
        sizes = ", ".join(f"{dim} = {self.extents[axis]}" for axis, dim in AXES.items())
        grid = ", ".join(
            f"{'parallel ' * (a != 'k')}{a}: cdiv({dim}, {self.blocks[a]})" for a, dim in AXES.items()
        )
        operands = "".join(f"    {self.declare(operand)},\n" for operand in self.operands)
        text = "dim M, N, K;\n" if self.has_dims else f"param {sizes};\n"
        text += f"@grid({grid})\nkernel random(\n{operands}) {{\n{text_of([self.prologue(), *self.body])}}}\n"
        return text + f"kernel batched = vmap(random, {self.batch});\n" * bool(self.batch)

    def inputs(self):
        return {
            operand.name: operand.array for operand in self.operands if operand.role not in ("out", "scratch")
        }

    def run_row(self, arrays, env):
        """The steps that share their parallel indices, through which written blocks stay where they are."""
        places = {}
        for k in range(self.steps["k"]):
            env["k"] = np.int32(k)
            for o in self.operands:
                if o.role == "scalar":
                    env[o.name] = arrays[o.name]
                elif o.role == "in" or k == 0:
                    offsets = [int(env[a]) * self.blocks[a] - o.halo if a in AXES else 0 for a in o.axes]
                    env[o.name], *places[o.name] = fetch_block(arrays[o.name], offsets, o.block, o.pad)
            run_all([self.prologue(), *self.body], env)
        for o in self.operands:
            if o.role in ("out", "inout"):
                arrays[o.name][places[o.name][0]] = env[o.name][places[o.name][1]]

    def results(self):
        whole = {operand.name: operand.array.copy() for operand in self.operands}
        with np.errstate(all="ignore"):
            for b, i, j in itertools.product(
                range(self.batch or 1), range(self.steps["i"]), range(self.steps["j"])
            ):
                arrays = {name: array[b] if self.batch else array for name, array in whole.items()}
                self.run_row(arrays, {"i": np.int32(i), "j": np.int32(j)})
        return {
            operand.name: whole[operand.name] for operand in self.operands if operand.role in ("out", "inout")
        }
