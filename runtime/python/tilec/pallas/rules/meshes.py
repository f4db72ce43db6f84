"""The primitives that launch a kernel on meshes of cores: core_map, and pl.kernel's mpmd_map.

Several meshes, each with a program of its own, become one mixed mesh and a branch for each.
"""

from collections.abc import Sequence
from typing import Any

from .. import cores, origin
from ..blocks import Axis
from ..elements import BOOL
from ..kernel import Operand
from ..memory import Ref, Storage
from ..syntax import Statement, Symbol
from ..translate import CoreGroup, Grid, Item, Operation, Translator, rule
from ..values import literal
from .launch import LAUNCH, capture, operand_storage, start_kernel
from .refs import common_scratch, current_grid, storage_for

_CORE_KINDS = {"ScalarSubcoreMesh": ", core = sparse_scalar", "VectorSubcoreMesh": ", core = sparse_vector"}


class _Launch:
    def __init__(self, t: Translator, op: Operation, meshes: Sequence[Any], jaxprs: Sequence[Any]) -> None:
        self._t, self._jaxprs, self._groups = t, jaxprs, cores.groups_of(meshes)
        names = [axis for mesh in meshes for axis in mesh.shape]
        count = max(group.first + group.count for group in self._groups)
        axis = Axis(Symbol(str(names[0]) if len(names) == 1 else "core"), literal(count))
        kind = ", core = mixed" if len(meshes) > 1 else _CORE_KINDS.get(type(meshes[0]).__name__, "")
        self.kernel = start_kernel(t, op, jaxprs[0], [axis])
        self.kernel.annotation = Statement(f"@mesh({{}}: {count}{kind})", (axis.symbol,), t.origin)

    def _run_group(
        self, group: CoreGroup, jaxpr: Any, seen: Sequence[Item], scratch: Sequence[Storage]
    ) -> None:
        t, grid = self._t, current_grid(self._t)
        assert grid.core is not None
        grid.group, grid.named = group, cores.coordinates(t, group, grid.core)
        grid.indices, grid.sizes = list(grid.named.values()), list(map(literal, group.mesh.shape.values()))

        def view(storage: Storage) -> Ref:
            # A TensorCore's program is given the SparseCores' scratch too, but cannot use it.
            is_reached = storage.space != "vmem_shared" or cores.is_sparse(group.mesh)
            return common_scratch(t, storage) if _is_common(storage) and is_reached else storage.ref()

        t.evaluate(jaxpr, [*seen, *map(view, scratch)])

    def run(self, seen: Sequence[Item], scratch: Sequence[Storage]) -> list[Item]:
        t, kernel, core = self._t, self.kernel, self.kernel.axes[0].index
        kernel.scratch += [storage for storage in scratch if not _is_common(storage)]
        for number, storage in enumerate(scratch):
            storage.name += f"_{number}" * _is_common(storage)
        for operand in kernel.operands:
            operand.storage.is_common = True

        def body() -> None:
            if len(self._groups) == 1:
                self._run_group(self._groups[0], self._jaxprs[0], seen, scratch)
                return
            for group, jaxpr in zip(self._groups, self._jaxprs, strict=True):
                last = group.first + group.count - 1
                is_member = t.binary("&", t.binary(">=", core, group.first), t.binary("<=", core, last))
                # Every core of the group takes the branch, which is as good as a loop of one pass.
                with t.under(literal(True, BOOL)) as branch:
                    self._run_group(group, jaxpr, seen, scratch)
                t.statement("if {}", is_member.node, body=branch, is_optional=True)

        kernel.translate(Grid([], [], {}, core, self._groups), body)
        return kernel.launch()


def _is_common(scratch: Storage) -> bool:
    return scratch.space in ("hbm", "vmem_shared")


@rule("core_map", knows=LAUNCH + "debug_info jaxpr mesh", takes_items=True)
def core_map(t: Translator, op: Operation, *consts: Item) -> list[Item]:
    jaxpr = op.params["jaxpr"]
    launch = _Launch(t, op, [op.params["mesh"]], [jaxpr])
    seen = [
        capture(launch.kernel, var.aval, None, item)
        for var, item in zip(jaxpr.constvars, consts, strict=True)
    ]
    return launch.run(
        seen, list(map(storage_for, [var.aval for var in jaxpr.invars], origin.argument_names(jaxpr)))
    )


@rule(
    "mpmd_map",
    knows=LAUNCH + "external_meshes input_output_aliases jaxprs meshes out_avals",
    takes_items=True,
)
def mpmd_map(t: Translator, op: Operation, *inputs: Item) -> list[Item]:
    """Every program has the same parameters: the inputs, the outputs and the scratch."""
    jaxpr = op.params["jaxprs"][0]
    launch = _Launch(t, op, op.params["meshes"], op.params["jaxprs"])
    kernel = launch.kernel
    parameters = list(zip([var.aval for var in jaxpr.invars], origin.argument_names(jaxpr), strict=True))
    seen = [capture(kernel, *parameter, item) for parameter, item in zip(parameters, inputs, strict=False)]
    aliases = {result: given for given, result in op.params["input_output_aliases"].items()}
    for number in range(len(op.result_types)):
        storage = operand_storage(*parameters[len(inputs) + number])
        initial = inputs[aliases[number]] if number in aliases else None
        seen.append(kernel.add(Operand(storage, storage.shape, initial, is_result=True)))
        if number in aliases:
            seen[aliases[number]] = seen[-1]
    return launch.run(seen, [storage_for(*parameter) for parameter in parameters[len(seen) :]])
