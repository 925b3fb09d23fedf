"""Gives each virtual register a real one of its class, or else spills it to the stack.

A lifetime is a bit mask over the code, with two bits per instruction: one for its reads, then one
for its writes. Long lifetimes are placed first, and a value that is used more often may then
take their register.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from ...ir.layer import aligned
from ...targets.isa.base import Isa
from ...targets.isa.instructions import (
    FIRST_VIRTUAL,
    GENERAL,
    Instruction,
    RegisterClass,
    VirtualCode,
)
from ...targets.isa.operators import COMMUTATIVE


@dataclass(eq=False)
class _Value:
    lifetime: int
    kind: RegisterClass
    usable: tuple[int, ...]  # the registers that all its instructions reach
    cost: float = 0  # of spilling it, and infinite for the stand-in of a spilled value
    mentions: list[int] = field(default_factory=list)  # the instructions that use it
    partners: list[int] = field(default_factory=list)  # values that would like its register
    parked: bool = False  # in a register that most instructions cannot reach

    @property
    def density(self) -> float:
        return self.cost / self.lifetime.bit_count()


@dataclass
class _Slot:
    offset: int
    size: int
    occupied: int = 0  # the lifetimes of the values in it


def allocate(code: VirtualCode, isa: Isa) -> tuple[list[Instruction], int]:
    """The code with real registers, and the bytes of stack that it spills to."""
    allocator = _Allocator(code, isa)
    allocator.place_all()
    return allocator.rewritten(), allocator.stack_bytes


def _lifetimes(code: list[Instruction], isa: Isa) -> dict[int, int]:
    labels = {each.target: index for index, each in enumerate(code) if each.name == "label"}
    entering: dict[int, frozenset[int]] = dict.fromkeys(labels.values(), frozenset())
    while True:
        masks: dict[int, int] = defaultdict(int)
        until: dict[int, int] = {}  # each live register, and the end of its current stretch
        changed = False
        for index in range(len(code) - 1, -1, -1):
            instruction, after = code[index], 2 * index + 2
            if instruction.name == "label":
                if (live := frozenset(until)) != entering[index]:
                    entering[index], changed = live, True
            elif isinstance(instruction.target, int):
                there = entering[labels[instruction.target]]
                if instruction.name == "jump":
                    for register in set(until) - there:
                        masks[register] |= (1 << until.pop(register)) - (1 << after)
                for register in there:
                    until.setdefault(register, after)
            for register in instruction.writes:
                masks[register] |= (1 << until.pop(register, after)) - (1 << after - 1)
            for register in instruction.reads:
                until.setdefault(register, after - 1)
            if _outlasts_result(instruction, isa):
                masks[instruction.reads[1]] |= 1 << after - 1
        if not changed:
            for register, end in until.items():
                masks[register] |= (1 << end) - 1
            return masks


def _outlasts_result(instruction: Instruction, isa: Isa) -> bool:
    """Whether the first operand is copied to the result before the second is read."""
    name = instruction.name
    return name in ("<<", ">>") and isa.is_two_address(name)


class _Allocator:
    def __init__(self, virtual: VirtualCode, isa: Isa) -> None:
        code, self.classes = virtual.instructions, isa.register_classes
        self.code, self.isa = code, isa
        real = sum(self.classes.values(), ())
        self.slots: list[_Slot] = []
        self.stack_bytes = 0
        self.before: dict[int, list[Instruction]] = defaultdict(list)
        self.after: dict[int, list[Instruction]] = defaultdict(list)
        self.dropped: set[int] = set()
        self.holders: dict[int, set[int]] = {register: set() for register in real}
        self.queue: list[tuple[float, int]] = []
        for index, instruction in enumerate(code):
            if _outlasts_result(instruction, isa) and instruction.reads[1] in instruction.writes:
                # Otherwise the copy of the first operand would destroy the second.
                spare = self._unused_number()
                code[index : index + 1] = [
                    Instruction("mov", (spare,), instruction.reads[1:], weight=instruction.weight),
                    replace(instruction, reads=(instruction.reads[0], spare)),
                ]
        lifetimes = _lifetimes(code, isa)
        self.reserved = {register: lifetimes.get(register, 0) for register in real}
        self.occupied = dict(self.reserved)
        self.home = {register: register for register in range(FIRST_VIRTUAL)}
        self.values: dict[int, _Value] = {}
        for number, mask in lifetimes.items():
            if number >= FIRST_VIRTUAL:
                kind = virtual.classes.get(number, GENERAL)
                self.values[number] = _Value(mask, kind, self.classes[kind])
        self.next_number = self._unused_number()
        for index in range(len(code)):
            self._describe(index)
        for number, value in self.values.items():
            value.cost /= 2 if self._constant_of(number) else 1
            self._enqueue(number)

    def _unused_number(self) -> int:
        return 1 + max(n for each in self.code for n in (FIRST_VIRTUAL, *each.writes, *each.reads))

    def _describe(self, index: int) -> None:
        instruction = self.code[index]
        for number in {*instruction.writes, *instruction.reads} & self.values.keys():
            value = self.values[number]
            value.cost += instruction.weight * (
                (number in instruction.writes) + (number in instruction.reads)
            )
            value.mentions.append(index)
            value.usable = min(value.usable, self.isa.usable(instruction.name, value.kind), key=len)
        self._note_partners(instruction)

    def _note_partners(self, instruction: Instruction) -> None:
        """A result that reuses an operand's register may save a copy, or get a short encoding."""
        if len(instruction.writes) == 1 and not instruction.is_load:
            (result,) = instruction.writes
            for operand in instruction.reads[: 2 if instruction.name in COMMUTATIVE else 1]:
                for one, other in ((result, operand), (operand, result)):
                    if one in self.values:
                        position = 0 if instruction.name == "mov" else len(self.code)
                        self.values[one].partners.insert(position, other)

    def _enqueue(self, number: int) -> None:
        # Short lifetimes go in program order, which packs them without gaps.
        lifetime = self.values[number].lifetime
        length, start = lifetime.bit_count(), (lifetime & -lifetime).bit_length()
        heapq.heappush(self.queue, (-length if length > 24 else start, number))

    def place_all(self) -> None:
        while self.queue:
            _, number = heapq.heappop(self.queue)
            value = self.values[number]
            register = self._free_register(value)
            if register is None:
                register = self._evict_for(value)
            if register is None:
                self._spill(number)
            else:
                self.home[number] = register
                self.holders[register].add(number)
                self.occupied[register] |= value.lifetime

    def _free_register(self, value: _Value) -> int | None:
        free = [each for each in value.usable if not self.occupied[each] & value.lifetime]
        for partner in value.partners:
            if self.home.get(partner) in free:
                return self.home[partner]
        if len(value.usable) > len(self.isa.usable("const", value.kind)):
            free.reverse()  # leave the registers that every instruction reaches to others
        return free[0] if free else None

    def _evict_for(self, value: _Value) -> int | None:
        best: tuple[float, int, list[int]] | None = None
        for register in value.usable:
            if self.reserved[register] & value.lifetime:
                continue
            rivals = [n for n in self.holders[register] if self.values[n].lifetime & value.lifetime]
            cost = sum(self.values[rival].cost for rival in rivals)
            weaker = all(self.values[rival].density < value.density for rival in rivals)
            if weaker and (best is None or cost < best[0]):
                best = (cost, register, rivals)
        if best is None:
            return None
        _, register, rivals = best
        for rival in sorted(rivals):
            del self.home[rival]
            self.holders[register].remove(rival)
            self.occupied[register] &= ~self.values[rival].lifetime
            self._enqueue(rival)
        return register

    def _spill(self, number: int) -> None:
        value = self.values[number]
        if math.isinf(value.cost):
            raise ValueError("an instruction needs more registers than there are")
        if not value.parked and (writer := self._constant_of(number)):
            self._remake_at_each_use(number, writer)
        elif len(value.usable) < len(self.classes[value.kind]) and not value.parked:
            self._park(number)
        else:
            self._move_to_stack(number)

    def _constant_of(self, number: int) -> Instruction | None:
        writers = [
            self.code[i] for i in self.values[number].mentions if number in self.code[i].writes
        ]
        if len(writers) != 1 or writers[0].name != "const":
            return None
        return None if self.isa.is_dear(writers[0].constant or 0) else writers[0]

    def _remake_at_each_use(self, number: int, writer: Instruction) -> None:
        for index in self.values[number].mentions:
            if self.code[index] is writer:
                self.dropped.add(index)
            else:
                temporary = self._stand_in(index, number, "const")
                self.before[index].append(Instruction("const", (temporary,), (), writer.constant))

    def _park(self, number: int) -> None:
        """Tries the registers that only copies and sums reach, before the stack."""
        value = self.values[number]
        for index in value.mentions:
            instruction = self.code[index]
            if self.isa.usable(instruction.name, value.kind) != self.classes[value.kind]:
                self._copy_around(index, number, instruction.name)
        value.usable = tuple(each for each in self.classes[value.kind] if each not in value.usable)
        value.parked = True
        self._enqueue(number)

    def _move_to_stack(self, number: int) -> None:
        value = self.values[number]
        size = value.kind.size
        free = (each for each in self.slots if not each.occupied & value.lifetime)
        slot = next((each for each in free if each.size == size), None)
        if slot is None:
            slot = _Slot(aligned(self.stack_bytes, size), size)
            self.slots.append(slot)
            self.stack_bytes = slot.offset + size
        slot.occupied |= value.lifetime
        for index in value.mentions:
            self._copy_around(index, number, "reload")
            for copy in (*self.before[index], *self.after[index]):
                if copy.name == "mov" and copy.reads == (number,):
                    copy.name, copy.reads, copy.constant = "reload", (), slot.offset
                elif copy.name == "mov" and copy.writes == (number,):
                    copy.name, copy.writes, copy.constant = "spill", (), slot.offset

    def _copy_around(self, index: int, number: int, reached_by: str) -> None:
        """Has one instruction work on a copy of the value, made before it and put back after."""
        reads, writes = number in self.code[index].reads, number in self.code[index].writes
        if reads or writes:
            temporary = self._stand_in(index, number, reached_by)
            self.before[index] += [Instruction("mov", (temporary,), (number,))] * reads
            self.after[index] += [Instruction("mov", (number,), (temporary,))] * writes

    def _stand_in(self, index: int, number: int, reached_by: str) -> int:
        """Puts a new register, alive for this one instruction, in the place of `number`."""
        instruction, temporary = self.code[index], self.next_number
        self.next_number += 1
        lasts = _outlasts_result(instruction, self.isa) and instruction.reads[1] == number
        lifetime = (number in instruction.reads) | (number in instruction.writes or lasts) << 1
        kind = self.values[number].kind
        usable = self.isa.usable(reached_by, kind)
        self.values[temporary] = _Value(lifetime << 2 * index, kind, usable, math.inf, [index])
        instruction.reads = tuple(temporary if n == number else n for n in instruction.reads)
        instruction.writes = tuple(temporary if n == number else n for n in instruction.writes)
        self._note_partners(instruction)
        self._enqueue(temporary)
        return temporary

    def rewritten(self) -> list[Instruction]:
        result = []
        for index, original in enumerate(self.code):
            if index in self.dropped:
                continue
            for each in (*self.before[index], original, *self.after[index]):
                writes, reads = (
                    tuple(map(self.home.__getitem__, n)) for n in (each.writes, each.reads)
                )
                if each.name != "mov" or writes != reads:
                    result.append(replace(each, writes=writes, reads=reads))
        return result
