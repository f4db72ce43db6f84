"""The ways to start one body. All but `plain` run it once for each element of a batch."""

AXES = {"i": "M", "j": "N", "k": "K"}


def type_text(dtype, shape):
    return f"{dtype}[{', '.join(map(str, shape))}]" if shape else dtype


def listed(items):
    return "(\n" + "".join(f"    {item},\n" for item in items) + ")"


def plain(kernel, body):
    def declared(o):
        is_blocked = o.role not in ("scalar", "scratch") and set(o.axes) != {"-"}
        return f"{o.role} {o.name}: {kernel.array_type(o)} {kernel.block_spec(o) * is_blocked}".strip()

    return f"{kernel.grid()}\nkernel generated{listed(map(declared, kernel.operands))} {{\n{body}}}\n"


def vmap(kernel, body):
    axes = "".join(f", {o.name} = {o.batch_axis}" for o in passed(kernel) if o.batch_axis != 0)
    return plain(kernel, body) + f"kernel batched = vmap(generated, {kernel.batch}{axes});\n"


def passed(kernel):
    return [o for o in kernel.operands if o.role != "scratch"]


def whole_arrays(kernel, extents=AXES):
    return listed(f"{o.role} {o.name}: {kernel.array_type(o, extents, batched=True)}" for o in passed(kernel))


def element(o):
    """An operand's part of the batch element `b`."""
    return o.name if o.batch_axis is None else f"{o.name}[{':, ' * o.batch_axis}b]"


def calling_program(kernel, name, extents, space=""):
    """Calls the kernel on views, which may be strided, or on copies of them."""
    staged = [o for o in passed(kernel) if o.is_staged]
    lines = [f"scratch {o.name}_copy: {kernel.array_type(o, extents)}{space};" for o in staged]
    lines += [f"copy({element(o)}, {o.name}_copy);" for o in staged if o.role != "out"]
    arguments = (f"{o.name}_copy" if o.is_staged else element(o) for o in passed(kernel))
    lines.append(f"generated({', '.join(arguments)});")
    lines += [f"copy({o.name}_copy, {element(o)});" for o in staged if o.role != "in"]
    loop = f"for b in 0..{kernel.batch} {{\n    " + "\n    ".join(lines) + "\n}"
    return f"program {name}{whole_arrays(kernel, extents)} {{\n{loop}\n}}\n"


def program(kernel, body):
    return plain(kernel, body) + calling_program(kernel, "batched", AXES)


def relayed(kernel, body):
    """Through a program whose extents are fixed if the kernel's are dims, and the other way round."""
    extents = kernel.extents if kernel.has_dims else {axis: f"R{dim}" for axis, dim in AXES.items()}
    relay = "dim RM, RN, RK;\n" + calling_program(kernel, "relay", extents, " @vmem")
    call = f"relay({', '.join(o.name for o in passed(kernel))});"
    return plain(kernel, body) + relay + f"program batched{whole_arrays(kernel)} {{ {call} }}\n"


def over_views(kernel, keyword, body):
    """A pipeline or an inline kernel, in a scope that names the batch element's scalars."""
    scalars = "".join(
        f"{'ref' if o.axes else 'let'} {o.name} = {element(o)};\n"
        for o in kernel.operands
        if o.role == "scalar"
    )
    bindings = (
        f"scratch {o.name}: {kernel.array_type(o)}"
        if o.role == "scratch"
        else f"{o.role} {o.name} = {element(o)} {kernel.block_spec(o)}"
        for o in kernel.operands
        if o.role != "scalar"
    )
    return f"{scalars}{kernel.grid()} {keyword}{listed(bindings)} {{\n{body}}}\n"


def inline(kernel, body):
    loop = f"for b in 0..{kernel.batch} {{\n{over_views(kernel, 'kernel', body)}}}"
    return f"program batched{whole_arrays(kernel)} {{\n{loop}\n}}\n"


def mesh(kernel, body):
    """A core for each element. Each wakes the next, and all meet at the end."""
    ring = f"scratch turn: sem;\nsignal(turn, 2, core = (b + 1) % {kernel.batch});\nwait(turn, 2);\n"
    work = f"if b >= 0 {{\n{over_views(kernel, 'pipeline', body)}}}\n"
    return f"@mesh(b: {kernel.batch})\nkernel batched{whole_arrays(kernel)} {{\n{ring}{work}barrier();\n}}\n"


BATCHED = [vmap, vmap, program, relayed, inline, mesh]
