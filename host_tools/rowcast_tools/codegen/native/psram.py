"""Keeps code clear of the fault in how an ESP32 before revision 3 reaches its PSRAM.

Espressif's erratum CPU-3.9 says that a load can spoil a store to the same address. That happens
when fewer than four instructions lie between them, or, for longer, when the load is the wider.
A `memw` between the two prevents it. The stack is never in PSRAM.

A barrier after every store would be slow, so each access is first traced to the regions that it
may reach. A kernel never reads from its source what it has just written as output, even where
the two rows overlap.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from rowcast import layout

from ...targets.isa.base import Isa
from ...targets.isa.instructions import FIRST_VIRTUAL, Instruction, VirtualCode

_PIPELINE = 4
_WORD = 4
_LEAVING = ("call", "call_pointer", "return")
# A set of regions is a bit mask. The last two bits tell where in the control block a pointer is:
# among the addresses of source rows, or at some unknown place. With neither, it is at the start.
_CONTROL, _SOURCE, _OUTPUT, _WEIGHTS, _SCRATCH, _ROW_SLOTS, _MOVED = (1 << n for n in range(7))
_ANYWHERE = -1
_CALL_WORDS = {
    layout.CALL_OUTPUT: _OUTPUT,
    layout.CALL_WEIGHTS: _WEIGHTS,
    layout.CALL_SCRATCH: _SCRATCH,
    **dict.fromkeys(range(layout.CALL_ROW, layout.CALL_ROWS), 0),
}


def trace_regions(virtual: VirtualCode, isa: Isa) -> VirtualCode:
    """Notes where each load and store may reach. The first parameter is the control block."""
    pointing: dict[int, int] = defaultdict(int, dict.fromkeys(range(FIRST_VIRTUAL), _ANYWHERE))
    _, *code = virtual.instructions
    is_control = code[0].name == "mov" and code[0].reads == isa.parameters[:1]
    if is_control:
        pointing[code.pop(0).writes[0]] = _CONTROL
    changed = True
    while changed:
        changed = False
        for each in code:
            if each.writes and (found := _result(each, pointing)) & ~pointing[each.writes[0]]:
                pointing[each.writes[0]] |= found
                changed = True
    traced = [
        replace(each, regions=pointing[each.reads[0]] or _ANYWHERE) if _size(each) else each
        for each in virtual.instructions
    ]
    return replace(virtual, instructions=traced)


def _result(instruction: Instruction, pointing: dict[int, int]) -> int:
    """The regions into which the instruction's result may point."""
    name, constant = instruction.name, instruction.constant or 0
    operands = 0
    for register in instruction.reads:
        operands |= pointing[register] if register >= FIRST_VIRTUAL or name == "mov" else 0
    if name == "load4":
        if operands == _CONTROL:
            word = constant // _WORD
            return _SOURCE if word >= layout.CALL_ROWS else _CALL_WORDS.get(word, _ANYWHERE)
        if operands == _CONTROL | _ROW_SLOTS:
            return _SOURCE
        return _ANYWHERE if operands & (_CONTROL | _SCRATCH) else 0
    if instruction.is_load:
        return 0
    if name == "mov" or not operands & _CONTROL:
        return operands
    if name == "+i" and constant >= (0 if operands & _ROW_SLOTS else layout.CALL_ROWS * _WORD):
        return operands | _ROW_SLOTS
    return operands | _MOVED


def _size(instruction: Instruction) -> int:
    """The bytes that it loads or stores, unless they are on the stack."""
    if not instruction.name.startswith(("load", "store")):
        return 0
    digit = instruction.name.removeprefix("load").removeprefix("store")[0]
    return int(digit) if digit.isdigit() else _WORD


class _Store(NamedTuple):
    """A store that a load could still spoil."""

    regions: int
    size: int
    age: int  # instructions since, up to the pipeline's length
    base: int | None  # the register from which its address is still known
    offset: int

    def is_spoilt_by(self, load: Instruction) -> bool:
        if not self.regions & load.regions or (self.age == _PIPELINE and _size(load) <= self.size):
            return False
        if load.reads[0] != self.base or load.constant is None:
            return True
        # The base may be unaligned, so only a word's distance shows that they share no word.
        return abs(load.constant - self.offset) < _WORD

    def after(self, instruction: Instruction) -> _Store:
        if self.age + 1 >= _PIPELINE:
            return _Store(self.regions, self.size, _PIPELINE, None, 0)
        base, offset = self.base, self.offset
        if base in instruction.writes:
            steps = instruction.name == "+i" and instruction.reads == (base,)
            base, offset = (base, offset - (instruction.constant or 0)) if steps else (None, 0)
        return _Store(self.regions, self.size, self.age + 1, base, offset)


def with_barriers(code: list[Instruction]) -> list[Instruction]:
    """Puts a barrier before each load that, by any path, could meet a store at risk."""
    arriving: dict[object, frozenset[_Store]] = defaultdict(frozenset)
    guarded: set[int] = set()
    changed = True
    while changed:
        changed, stores = False, frozenset[_Store]()
        for index, each in enumerate(code):
            if each.name == "label":
                stores |= arriving[each.target]
                continue
            if stores and (index in guarded or _is_risky(each, stores)):
                guarded.add(index)
                stores = frozenset()
            if stores and each.name != "loop_end":
                aged = (store.after(each) for store in stores)
                stores = frozenset(one for one in aged if one.age < _PIPELINE or one.size < _WORD)
            if each.name.startswith("store"):
                stores |= {_Store(each.regions, _size(each), 0, each.reads[0], each.constant or 0)}
            if isinstance(each.target, int) and not stores <= arriving[each.target]:
                arriving[each.target] |= stores
                changed = True
            if each.name == "jump":
                stores = frozenset()
    return [
        one
        for index, each in enumerate(code)
        for one in ((Instruction("barrier"), each) if index in guarded else (each,))
    ]


def _is_risky(instruction: Instruction, stores: frozenset[_Store]) -> bool:
    if instruction.name in _LEAVING:
        return True
    is_load = instruction.name.startswith("load")
    return is_load and any(store.is_spoilt_by(instruction) for store in stores)
