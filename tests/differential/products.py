"""Kernels of large products, in the many ways that they are written, to reach a GPU's tensor cores and TMA.

The elements are small integers, so every type holds them and every order of summing gives the same result.
"""

import random

import numpy as np
from kernels import Results

FLOATS = ["bf16", "bf16", "f16"]
# What both operands may be.
TYPES = [
    *[(t, t) for t in FLOATS * 2],
    ("i8", "i8"),
    ("u8", "u8"),
    ("u8", "i4"),
    ("f8e4m3", "f8e5m2"),
    ("bf16", "f8e4m3"),
]


def cdiv(a, b):
    return -(-a // b)


def swapped(items, swaps):
    return [*items[:-2], items[-1], items[-2]] if swaps else list(items)


def listed(items):
    return f"[{', '.join(map(str, items))}]"


def padded(array, shape):
    return np.pad(array, [(0, want - has) for want, has in zip(shape, array.shape, strict=True)])


class Products:
    """As a Kernel, to the code that runs one. It has nothing to shrink."""

    is_wide, constants, body = False, (), ()

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.arrays, self.outputs, self.operands = {}, {}, []
        self.grid, self.lines = self.rng.choices([self.blocked, self.chained, self.shifted], [5, 3, 2])[0]()
        self.expected = self.results()

    def source(self):
        operands = "".join(f"    {operand},\n" for operand in self.operands)
        lines = "".join(f"    {line}\n" for line in self.lines if line)
        return f"@grid({self.grid})\nkernel products(\n{operands}) {{\n{lines}}}\n"

    def inputs(self):
        return self.arrays

    def results(self):
        return Results(self.outputs, [])

    def often(self, chance=0.5):
        return self.rng.random() < chance

    def extent(self, block, most, grain=16):
        """Up to `most` blocks. The last is often partial, and now and then its rows are not aligned."""
        whole = block * self.rng.randint(1, most)
        return whole - self.rng.choice([0, 0, 0, grain, grain, grain, 1]) % block

    def add_input(self, name, dtype, shape, block="", swaps=False, most=2):
        """Returns its values as they are used, which is transposed if `swaps`."""
        values = self.numbers.integers(0 if dtype == "u8" else -most, most + 1, shape)
        given = {"i4": np.int8, "i8": np.int8, "u8": np.uint8, "i32": np.int32}.get(dtype, np.float32)
        self.arrays[name] = (values.swapaxes(-1, -2) if swaps else values).astype(given, "C")
        self.operands.append(f"in {name}: {dtype}{listed(swapped(shape, swaps))} {block}")
        return values

    def add_output(self, name, dtype, values, block):
        self.outputs[name] = values
        self.operands.append(f"out {name}: {dtype}{listed(values.shape)} {block}")

    def add_result(self, total, values, block):
        """Returns the statement that stores `sums`, in a type that may be narrower."""
        dtype = self.rng.choice([total, total, "bf16", "i8"])
        self.add_output("o", dtype, values if dtype == total else values.clip(-120, 120), block)
        return "o = sums;" if dtype == total else f"o = {dtype}(minimum(maximum(sums, -120), 120));"

    def blocked(self):
        """A matrix product whose depth is an axis of the grid, maybe batched, with some work on either side."""
        rng = self.rng
        types = rng.choice(TYPES)
        is_half = types[0] in FLOATS
        total = "i32" if types[0][0] in "iu" else "f32"
        bm, bn = rng.choice([64, 64, 128, 192, 256]), rng.choice([16, 32, 48, 64, 96, 128, 192, 256, 320])
        bk = rng.choice([16, 32, 48, 64, 128, 320] if is_half else [32, 64, 128, 192])
        most = 20 if bm * bn * bk <= 1 << 16 else 2
        m, n, k = (
            self.extent(bm, most),
            self.extent(bn, 3 if most > 2 else 2),
            self.extent(bk, 2 if bk > 128 else 6),
        )
        n, k = (size + size % 2 * (types[1] == "i4") for size in (n, k))  # its rows are whole bytes
        batch = rng.choice([[], [], [], [None], [2]]) if m * n < 1 << 16 else []
        lead, at = [2] * len(batch), ["b"] * len(batch)
        swaps = [self.often(0.3), self.often()] if is_half or self.often(0.1) else [False, True]
        axes = "" if batch != [2] else ", [0, 2, 1]"

        def operand(name, side, shape, block, index):
            spec = f"@block({listed(swapped(batch + block, swaps[side]))}, {listed(swapped(at + index, swaps[side]))})"
            values = self.add_input(name, types[side], lead + shape, spec, swaps[side])
            return values, f"transpose({name}{axes})" if swaps[side] else name

        x, left = operand("x", 0, [m, k], [bm, bk], ["i", "k"])
        y, right = operand("y", 1, [k, n], [bk, bn], ["k", "j"])
        if "f8" not in types[0] and self.often(0.15):
            x, left = x * 2, f"{left} * 2"
        if types[1] in [*FLOATS, "i8"] and self.often(0.15):
            y, right = abs(y), f"abs({right})"
        update = f"acc += dot({left}, {right});"
        if self.often(0.15):
            x, update = x * (np.arange(k) // bk % 3 != 1), f"if k % 3 != 1 {{ {update} }}"
        sums, start, finish = x @ y, "0", "acc"
        if self.often(0.15):
            z, other = operand("z", 1, [k, n], [bk, bn], ["k", "j"])
            sums, update = sums - x @ z, update.replace(");", f") - dot({left}, {other});")
        if self.often(0.3):
            sums, start = sums + self.add_input("bias", total, [n], f"@block([{bn}], [j])"), "bias"
        if self.often(0.2):
            sums, finish = np.maximum(sums, 0), "maximum(acc, 0)"
        block = f"@block({listed([*batch, bm, bn])}, {listed([*at, 'i', 'j'])})"
        grid = "".join(f"parallel b: {2 // (size or 1)}, " for size in batch)
        grid += f"parallel i: {cdiv(m, bm)}, parallel j: {cdiv(n, bn)}, k: {cdiv(k, bk)}"
        last = f"if k == num_programs({2 + len(batch)}) - 1"
        if self.often(0.3):
            self.add_output("acc", total, sums, block)
            return grid, [f"if k == 0 {{ acc = {start}; }}", update, f"{last} {{ acc = {finish}; }}"]
        store = self.add_result(total, sums, block)
        self.operands.append(f"scratch acc: {total}{listed([size for size in batch if size] + [bm, bn])}")
        return grid, [f"if k == 0 {{ acc = {start}; }}", update, f"{last} {{ let sums = {finish}; {store} }}"]

    def chained(self):
        """As attention: a loop whose second product takes the first one's result, masked and reduced by rows."""
        rng, dtype = self.rng, self.rng.choice(FLOATS)
        bq, bkv, d = (
            rng.choice([64, 128, 128]),
            rng.choice([16, 32, 64, 128]),
            rng.choice([16, 32, 64, 80, 128]),
        )
        heads, s = rng.randint(1, 5), max(bq, bkv) * rng.randint(1, 3)
        q = self.add_input("q", dtype, [heads, s, d], f"@block([None, {bq}, {d}], [h, i, 0])")
        k, v = (self.add_input(name, dtype, [heads, s, d]) for name in "kv")
        is_causal, reduces, scales, by_columns = (
            self.often(),
            self.often(0.7),
            self.often(0.3),
            self.often(0.15),
        )
        sums, rows = np.zeros((heads, s, d), int), np.arange(s)[:, None]
        for at in range(0, s, bkv):
            scores = (q * (1 + scales)) @ k[:, at : at + bkv].swapaxes(1, 2)
            scores = np.where((np.arange(at, at + bkv) <= rows) | (not is_causal), scores, -3)
            blocks = scores.reshape(heads, -1, bq, bkv)
            tops = blocks.max(2 if by_columns else 3, keepdims=True) * reduces
            fresh = (blocks - tops).reshape(scores.shape).clip(-9, 9) @ v[:, at : at + bkv] - sums
            sums = np.where((at < (rows // bq + 1) * bq) | (not is_causal), fresh, sums)
        scores = f"dot({'q * 2' if scales else 'q'}, transpose(k[h, ds(at, {bkv})]))"
        seen = f"iota([{bq}, {bkv}], 1) + at <= iota([{bq}, {bkv}], 0) + i * {bq}"
        end = f"(i + 1) * {bq}" if is_causal else s
        return f"parallel h: {heads}, parallel i: {s // bq}", [
            f"var sums = zeros([{bq}, {d}]);",
            f"for at in 0..{end} step {bkv} {{",
            f"let s = where({seen}, {scores}, -3);" if is_causal else f"let s = {scores};",
            f"let p = s - max(s, axis = {int(not by_columns)}, keepdims = true);"
            if reduces
            else "let p = s;",
            f"sums = sums * -1 + dot({dtype}(minimum(maximum(p, -9), 9)), v[h, ds(at, {bkv})]);",
            "}",
            self.add_result("f32", sums, f"@block([None, {bq}, {d}], [h, i, 0])"),
        ]

    def shifted(self):
        """As a convolution: a sum of products of shifted windows, or of blocks that a table chooses."""
        rng, dtype = self.rng, self.rng.choice(FLOATS)
        bm, n, c, taps = (
            rng.choice([64, 128]),
            rng.choice([16, 64, 128]),
            rng.choice([16, 32, 64]),
            rng.randint(1, 7),
        )
        m, halo = self.extent(bm, 12), rng.randint(0, taps - 1)
        steps = cdiv(m, bm)
        x = self.add_input(
            "x", dtype, [m, c], f"@block([elem({bm + taps - 1}), {c}], [i * {bm} - {halo}, 0])"
        )
        w = self.add_input("w", dtype, [taps, c, n])
        x = padded(np.pad(x, [(halo, 0), (0, 0)]), [steps * bm + taps, c])
        chosen, weights = np.arange(taps), "w[t]"
        if self.often(0.4):
            chosen, weights = self.add_input("table", "i32", [taps], most=9) % taps, f"w[table[t] % {taps}]"
        sums = sum(x[t : t + m] @ w[chosen[t]] for t in range(taps))
        window = f"x[ds(t, {bm})]"
        if self.often(0.2):
            sums, window = -sums, f"-{window}"
        update = f"sums += dot({window}, {weights});"
        loop = rng.choice(["for", "for", "@unroll for", "while"])
        return f"parallel i: {steps}", [
            f"var sums = zeros([{bm}, {n}]);",
            f"var t = 0; while t < {taps} {{ {update} t += 1; }}"
            if loop == "while"
            else f"{loop} t in 0..{taps} {{ {update} }}",
            self.add_result("f32", sums, f"@block([{bm}, {n}], [i, 0])"),
        ]
