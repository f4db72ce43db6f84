"""The device and the core that a copy or a signal is for, from Pallas's `device_id`."""

import dataclasses
from typing import Any

import jax

from .memory import Storage
from .mesh import axis_names
from .origin import Refusal
from .syntax import Part, listed, phrase
from .translate import Translator
from .values import Value, literal


@dataclasses.dataclass(frozen=True)
class Peer:
    core: Value | None  # None for the one with this core's number
    device: list[Value] | None  # None for this one

    @property
    def is_self(self) -> bool:
        return self.core is None and self.device is None

    def spell(self) -> Part:
        """The last arguments of a copy_start or a signal, each after a comma."""
        core = phrase(", core = {}", self.core.node) if self.core else ""
        if self.device is None:
            return core
        template = ", device = {}{}" if len(self.device) == 1 else ", device = [{}]{}"
        return phrase(template, listed([index.node for index in self.device]), core)


def _index(t: Translator, given: Any) -> Value:
    return t.index_value(given) if isinstance(given, Value) else literal(given)


def _by_axis(t: Translator, device: Any, kind: Any) -> dict[Any, Any]:
    """A key is the name of an axis, or a tuple of those that one number runs over."""
    if device is None or isinstance(device, dict):
        return device or {}
    names, numbers = tuple(t.mesh.extents) if t.mesh else (), jax.tree.leaves(device)
    if getattr(kind, "name", None) == "LOGICAL" and len(numbers) == 1 and names:
        return {names: numbers[0]}
    if not names:
        if any(_index(t, number).literal != 0 for number in numbers):
            raise Refusal("there is no other device outside shard_map")
        return {}
    if len(numbers) != len(names):
        raise Refusal(f"its device_id has {len(numbers)} coordinates, and the mesh has {len(names)} axes")
    return dict(zip(names, numbers, strict=True))


def split_device_id(t: Translator, device: Any, kind: Any) -> tuple[list[Value] | None, dict[Any, Value]]:
    """The device's coordinates, if it names any axis of the mesh; and its other axes, which are those of cores."""
    mesh, position, rest = t.mesh, None, {}
    for key, given in _by_axis(t, device, kind).items():
        if mesh and all(name in mesh.extents for name in axis_names(key)):
            position = (position or mesh.position) | mesh.locate(_index(t, given), axis_names(key))
        else:
            rest[key] = _index(t, given)
    if mesh is None or position is None:
        return None, rest
    mesh.is_crossed = True
    return [position[name] for name in mesh.sizes], rest


def meet(t: Translator) -> None:
    """Goes before a copy to another device. Pallas's plain interpreter makes that a collective, which no device begins
    before all have got to it, and kernels that are written for it rely on that. Only a copy outside any branch or loop
    is one that every device is sure to get to."""
    mesh, grid = t.mesh, t.grid
    if mesh is None or grid is None or not mesh.is_in_lockstep or t.conditions:
        return
    met = grid.own(Storage("devices_met", semaphore="sem"))
    t.note(met, writes=True)
    with mesh.each() as position:
        t.statement("signal({}{});", met.node, Peer(None, list(position.values())).spell(), synchronizes=True)
    t.statement(f"wait({{}}, {mesh.count(list(mesh.sizes))});", met.node, synchronizes=True)
