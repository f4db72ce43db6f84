"""Builds a kernel's declaration, and the program's call of it.

Pallas does not say whether an operand is read, or which steps are independent, so the body is translated
first, and the roles and the `parallel` axes follow from what it did. For a TPU they are taken as written
instead: a result is an `out` that nothing fills, and an axis is `parallel` if the kernel says so.
"""

import dataclasses
from collections.abc import Callable, Sequence

from . import counters, deliveries, elements
from .blocks import Axis, Blocking, is_set_along, spell_grid
from .memory import Ref, Storage, Stored
from .mesh import KernelDevices
from .origin import Origin, Refusal
from .syntax import Block, Node, Part, Statement, Symbol, listed
from .translate import Grid, Item, Translator
from .values import Value, literal


@dataclasses.dataclass(eq=False)
class Operand:
    storage: Storage  # what the body sees
    shape: elements.Shape  # the array's
    argument: Item | None = None  # for a result, the array that it starts as
    is_scalar: bool = False
    is_result: bool = False
    is_scratch: bool = False  # a result that has become one
    blocking: Blocking | None = None

    def is_defined(self, grid: Sequence[Axis]) -> bool:
        """Whether the kernel gives every element a value before it reads any."""
        return self.argument is None and (self.blocking or Blocking((), None)).defines(self.storage, grid)

    def may_differ_along(self, axis: Axis) -> bool:
        """Whether steps along the axis may write different elements of it."""
        if self.blocking and not self.is_whole:
            return self.blocking.mentions(axis) and not self.storage.is_contended
        return not self.storage.is_direct

    @property
    def is_whole(self) -> bool:
        return self.blocking is None or self.blocking.is_trivial


def _is_set_afresh(scratch: Storage, later: Sequence[Axis]) -> bool:
    """Whether the scratch is written whole, before it is read, when the later axes start from 0."""
    return not scratch.is_used or is_set_along(scratch, later)


def _starts_by(scratch: Storage, axis: Axis) -> bool:
    """Whether the first use of the scratch depends on the axis, as when only its first step sets it."""
    parts: list[Part] = [condition.node for condition in scratch.first_conditions if condition]
    seen: set[Part] = set()
    while parts:
        part = parts.pop()
        if isinstance(part, Node) and part not in seen:
            parts += part.parts
        seen.add(part)
    return axis.symbol in seen


class Kernel:
    def __init__(self, t: Translator, name: str, place: Origin | None, axes: Sequence[Axis]) -> None:
        self._t, self._symbol, self._place, self.axes = t, Symbol(name), place or t.origin, list(axes)
        self.operands: list[Operand] = []
        self.scratch: list[Storage] = []
        self.promised: Sequence[bool] = [False] * len(axes)  # parallel by Pallas's word
        self.batch_axes: Sequence[int] = ()  # those that vmap added
        self.annotation: Statement | None = None  # in place of @grid
        self.is_unchecked = False
        self.vmem_limit: int | None = None
        self._precisions: set[str] = set()
        self._body = Block()
        self._has_output_in_order = False
        self._devices = KernelDevices(t)
        for storage, index in self._devices.indices_passed:
            self.add(Operand(storage, (), index, is_scalar=True))

    def add(self, operand: Operand) -> Ref:
        argument, ref = operand.argument, operand.storage.ref()
        if operand.storage.is_handed_on:
            # Its count changes in place, even if it is an input.
            if isinstance(argument, Stored) and not operand.is_result:
                operand.argument = argument.ref
            elif argument is None:
                operand.argument = literal(0, shape=operand.shape)
        if isinstance(argument, Ref | Stored):
            self._t.hand_over((argument if isinstance(argument, Ref) else argument.ref).storage, ref)
        self.operands.append(operand)
        return ref

    def translate(self, grid: Grid, body: Callable[[], object]) -> None:
        """TPU kernels keep a row's statistic in all 128 lanes. Each scratch is first taken to be like that,
        and the body is translated again while any turns out not to be."""
        t, printed = self._t, self._t.prints
        if any(operand.storage.is_handed_on for operand in self.operands):
            total = self._devices.one_of(t.program.unawaited(self._devices.shape))
            grid.unawaited = self.add(Operand(Storage("unawaited", space="smem"), (), total))
        storages = [*self.scratch, *(operand.storage for operand in self.operands)]
        states = [dict(vars(storage)) for storage in storages]
        candidates = [] if t.is_for_tpu else self.scratch
        collapsed = {
            s
            for s in candidates
            if not s.semaphore and s.dtype.itemsize > 1 and len(s.shape) > 1 and s.shape[-1] > 1
        }
        waited_for: dict[Operand, Storage] = {}  # semaphores that no counter can stand for
        while True:
            for storage, state in zip(storages, states, strict=True):
                vars(storage).update(state, is_collapsed=storage in collapsed)
            self._body, attempt = (
                Block(),
                dataclasses.replace(grid, scratch=[], is_unchecked=self.is_unchecked),
            )
            with t.in_kernel(self._body, attempt):
                for operand, storage in waited_for.items():
                    operand.storage = deliveries.as_semaphore(storage)
                    attempt.scratch.append(storage)
                    counters.require_empty(t, operand.storage.ref())
                body()
                deliveries.await_copies(t, self.axes)
            refuted = {storage for storage in collapsed if storage.must_not_collapse}
            found = {o: o.storage for o in self.operands if o.storage.owed and o.storage.is_awaited}
            if not refuted and not found:
                break
            waited_for |= found
            collapsed -= refuted
        for storage in attempt.scratch:
            if storage.is_common:
                self.add(Operand(storage, storage.shape, self._common_memory(storage)))
            else:
                self.scratch.append(storage)
        self._precisions = attempt.precisions
        self._has_output_in_order = t.prints != printed

    def _common_memory(self, storage: Storage) -> Ref:
        """Scratch that cores share is the program's, and an operand."""
        ref = self._t.scratch(storage.name, self._devices.shape + storage.shape, storage.dtype)
        if storage.starts_as is not None:
            self._t.store(ref, literal(storage.starts_as, storage.dtype))
        elif not self._t.is_for_tpu:
            self._t.store(ref, literal(elements.unwritten(storage.dtype), storage.dtype))
        return self._devices.one_of(ref)

    def _written(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.storage.is_written or operand.is_result]

    def _is_proved_parallel(self, number: int) -> bool:
        axis, later = self.axes[number], self.axes[number + 1 :]
        return (
            not self._has_output_in_order
            and all(operand.blocking and operand.blocking.separates(axis) for operand in self._written())
            and all(_is_set_afresh(scratch, later) for scratch in self.scratch)
        )

    def _may_be_parallel(self, number: int) -> bool:
        """False if steps along the axis write the same block, or only one of them sets a scratch."""
        axis, later = self.axes[number], self.axes[number + 1 :]
        return all(operand.may_differ_along(axis) for operand in self._written()) and not any(
            _starts_by(scratch, axis) and not _is_set_afresh(scratch, later) for scratch in self.scratch
        )

    def _is_parallel(self, number: int) -> bool:
        if self.axes[number].size.within(0, 1):
            return True
        if self._t.is_for_tpu and number not in self.batch_axes:
            return self.promised[number]
        # The interpreter forgives a false promise, so a plainly false one is not kept.
        return self._is_proved_parallel(number) or (self.promised[number] and self._may_be_parallel(number))

    def _check_promises(self, parallel: int) -> None:
        """Finds the false promises that the simulator cannot. The language has `parallel` axes only at the front,
        and lets their steps accumulate into an `inout`, which on a TPU is a race."""
        for number, axis in enumerate(self.axes):
            for operand in self._written() if self.promised[number] and not axis.size.within(0, 1) else ():
                is_unchecked = number >= parallel or self._role(operand) == "inout"
                is_all_written = operand.storage.is_written_whole or not operand.is_whole
                if is_unchecked and is_all_written and not operand.may_differ_along(axis):
                    names = f"'{axis.symbol.name}' is parallel, but its steps write one block of '{operand.storage.name}'"
                    raise Refusal(f'the axis {names}; make it "arbitrary"', "parallel")

    def _count_parallel(self) -> int:
        if self._devices.is_crossed:
            return 0
        count = next(
            (number for number in range(len(self.axes)) if not self._is_parallel(number)), len(self.axes)
        )
        while count and self.axes[count - 1].size.within(0, 1) and not self.promised[count - 1]:
            count -= 1
        return count

    def _start_scratch(self, parallel: int) -> None:
        """Scratch that may be read before it is written starts with the interpreter's marker, but not on a TPU."""
        t = self._t
        unwritten = [
            scratch
            for scratch in self.scratch
            if scratch.is_read
            and not scratch.is_received
            and not is_set_along(scratch, self.axes[parallel:])
            and not (t.is_for_tpu and scratch.starts_as is None)
        ]
        with t.inside(Block()) as start:
            is_first = literal(True, elements.BOOL)
            for axis in self.axes[parallel:]:
                is_first = t.binary("&", is_first, t.binary("==", axis.index, 0))
            with t.inside(start if is_first.literal else Block()) as body:
                for scratch in unwritten:
                    first = (
                        elements.unwritten(scratch.dtype) if scratch.starts_as is None else scratch.starts_as
                    )
                    t.store(scratch.ref(), literal(first, scratch.dtype))
            if body is not start:
                t.statement("if {}", is_first.node, body=body, is_optional=True)
        self._body.items[:0] = start.items

    def _role(self, operand: Operand) -> str:
        if not operand.is_result:
            return "inout" if operand.storage.is_written else "scalar" if operand.is_scalar else "in"
        if self._t.is_for_tpu:
            # A TPU never fetches an output's block, even from an array that an input gave its contents.
            return "inout" if operand.argument is not None and operand.is_whole else "out"
        return "out" if operand.is_defined(self.axes) else "inout"

    def _spell(self, operand: Operand) -> Statement:
        storage, role = operand.storage, self._role(operand)
        block = operand.blocking.spell(storage) if operand.blocking else ""
        space = "" if role == "scalar" else storage.spell_space()
        if self.annotation and storage.is_direct and role != "scalar" and not space:
            space = " @vmem"
        type_ = elements.spell_type(elements.name_of(storage.dtype), operand.shape)
        place = operand.blocking.origin if operand.blocking and block else None
        return Statement(
            f"{role} {{}}: {type_}{{}}{'' if block and space == ' @hbm' else space}", (storage, block), place
        )

    def _with_settings(self, annotation: Statement | None) -> Statement | None:
        """The language has one precision for a kernel, so that is the highest that any product asks for."""
        settings = [f"vmem_limit = {int(self.vmem_limit)}"] if self.vmem_limit else []
        if self._precisions:
            settings.append(f"precision = {'f32' if 'f32' in self._precisions else 'bf16'}")
        if not settings or not self._t.is_for_tpu:
            return annotation
        text = f"@tpu({', '.join(settings)})"
        if annotation is None:
            return Statement(text, (), self._t.origin)
        return dataclasses.replace(annotation, template=f"{annotation.template} {text}")

    def _is_input(self, operand: Operand) -> bool:
        return self._role(operand) in ("in", "scalar")

    def _as_passed(self, operand: Operand) -> Operand:
        shape, argument = self._devices.widened(operand.shape, operand.argument, self._is_input(operand))
        return dataclasses.replace(operand, shape=shape, argument=argument)

    def _argument(self, operand: Operand) -> Ref | Value:
        program, storage, argument = self._t.program, operand.storage, operand.argument
        if isinstance(argument, Ref):
            self._t.note(argument, reads=storage.is_read, writes=storage.is_written)
            return argument
        if argument is None:
            result = self._t.scratch("t", operand.shape, storage.dtype)
            if self._role(operand) == "inout":
                program.write(result, literal(elements.unwritten(storage.dtype), storage.dtype))
            return result
        if program.leaves_unset(argument):
            return self._t.scratch("t", operand.shape, storage.dtype)
        if operand.is_result or storage.is_written:
            return program.copy_of(argument, "t")
        return (
            self._t.value(argument) if operand.is_scalar and not operand.shape else program.ref_of(argument)
        )

    def demote_unneeded(self, is_needed: Sequence[bool]) -> None:
        """Kernels older than `scratch_shapes` keep their scratch in results that they then drop."""
        for operand, is_wanted in zip(self._results(), is_needed, strict=True):
            is_whole = operand.blocking is not None and operand.blocking.is_trivial
            if (
                is_whole
                and not is_wanted
                and operand.argument is None
                and operand.storage.space not in ("any", "hbm")
            ):
                operand.is_scratch = True
                self.scratch.append(operand.storage)

    def _results(self) -> list[Operand]:
        return [operand for operand in self.operands if operand.is_result]

    def launch(self) -> list[Item]:
        """Declares the kernel, calls it, and gives its results."""
        results = self._results()
        self.operands = [operand for operand in self.operands if not operand.is_scratch]
        t, parallel = self._t, len(self.axes) if self.annotation else self._count_parallel()
        if t.is_for_tpu:
            self._check_promises(parallel)
        self._start_scratch(parallel)
        passed = [o for o in self.operands if o.is_result or o.is_scalar or o.storage.is_used]
        scratch = [storage for storage in self.scratch if storage.is_used]
        operands = [self._spell(operand) for operand in passed]
        operands += [Statement(f"scratch {{}}: {s.spell_type()}{s.spell_space()}", (s,)) for s in scratch]
        symbols = (*(operand.storage for operand in passed), *scratch, *(axis.symbol for axis in self.axes))
        annotation = self._with_settings(self.annotation or spell_grid(self.axes, parallel, t.origin))
        annotation = self._devices.annotate(
            annotation, {o.storage: o.argument for o in passed if self._is_input(o)}
        )
        symbols = (*self._devices.indices_declared, *symbols)
        declaration = Statement("kernel {}", (self._symbol,), self._place, self._body, declares=symbols)
        t.module.declare(
            self._symbol, dataclasses.replace(declaration, operands=operands, annotation=annotation)
        )

        arguments = {operand: self._argument(self._as_passed(operand)) for operand in passed}
        parts: list[Part] = [argument.node for argument in arguments.values()]
        written = [
            a.storage for o, a in arguments.items() if isinstance(a, Ref) and self._role(o).endswith("out")
        ]
        t.statement("{}({});", self._symbol, listed(parts), writes=tuple(written))
        refs = {o.storage: argument for o, argument in arguments.items() if isinstance(argument, Ref)}
        for storage, ref in refs.items():
            t.hand_over(storage, ref)
            if storage.owed:
                deliveries.deliver(t, refs[storage.owed], ref)
        made = [arguments.get(operand) for operand in results]
        items: list[Item] = [Stored(ref) if isinstance(ref, Ref) else literal(0) for ref in made]
        return self._devices.finish(items)
