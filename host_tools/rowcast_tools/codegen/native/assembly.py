"""Turns flat kernels into one block of machine code that runs at any address."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

from ...ir.layer import aligned
from ...targets.isa.base import Isa, TooFar
from ...targets.isa.instructions import Instruction
from ...targets.isa.thumb import LINK, Thumb
from ..expansion import tree
from .allocation import allocate
from .loops import count_loops, with_loop_ends
from .psram import trace_regions, with_barriers
from .scheduling import schedule
from .selection import select

_LONGEST_LOOP = 84  # instructions. The body of a zero-overhead loop may take 256 bytes


@dataclass(frozen=True)
class Routine:
    """A kernel as machine code. Its calls to other routines are filled in by `link`."""

    code: bytes
    calls: tuple[tuple[int, Instruction], ...]  # each call, after its offset in the code


def compile_routine(
    function: tree.Function, isa: Isa, outermost: bool = False, longest_loop: int = _LONGEST_LOOP
) -> Routine:
    virtual = select(function, isa)
    if isa.has("loop"):
        virtual = count_loops(virtual, longest_loop)
    if isa.guards_psram:
        virtual = trace_regions(virtual, isa)
    if isa.loads_stall:
        # Instructions move more freely now than once they share real registers.
        virtual = replace(virtual, instructions=schedule(virtual.instructions, isa))
    code, spill_bytes = allocate(virtual, isa)
    code = schedule(code, isa)
    code = with_loop_ends(with_barriers(code) if isa.guards_psram else code)
    try:
        return _assemble(code, isa, *isa.frame(spill_bytes, outermost))
    except TooFar:
        if isa.has("loop") and longest_loop:
            # Spills have made some body too long for a zero-overhead loop.
            return compile_routine(function, isa, outermost, longest_loop * 3 // 4)
        if not isinstance(isa, Thumb) or LINK not in isa.registers:
            raise
        # ARMv6-M's only long jump is a call, which needs the link register.
        return compile_routine(function, replace(isa, registers=isa.registers[:-1]), outermost)


def _assemble(code: list[Instruction], isa: Isa, prologue: bytes, epilogue: bytes) -> Routine:
    fixed = {"label": b"", "enter": prologue, "return": epilogue}
    parts = [fixed[each.name] if each.name in fixed else isa.encode(each, 0, 4) for each in code]
    labels = {each.target: index for index, each in enumerate(code) if each.name == "label"}
    branches = [i for i, each in enumerate(code) if each.target in labels and each.name != "label"]
    # Branches start short. None ever shrinks, so this ends.
    while True:
        addresses = list(accumulate(map(len, parts), initial=0))
        for index in branches:
            distance = addresses[labels[code[index].target]] - addresses[index]
            encoded = isa.encode(code[index], addresses[index], distance)
            if len(encoded) < len(parts[index]) and code[index].name != "loop":
                # The padding that aligns a loop has gone, and brought the target back in reach.
                encoded += isa.emit("wide_nop")
            parts[index] = encoded
        if list(accumulate(map(len, parts), initial=0)) == addresses:
            calls = [(addresses[i], each) for i, each in enumerate(code) if each.name == "call"]
            return Routine(b"".join(parts), tuple(calls))


def link(routines: Mapping[str, Routine], isa: Isa) -> tuple[bytes, dict[str, int]]:
    """The code, with the first routine at its start, and where each routine begins."""
    sizes = [aligned(len(routine.code)) for routine in routines.values()]
    starts = dict(zip(routines, accumulate(sizes, initial=0), strict=False))
    image = bytearray(sum(sizes))
    for name, routine in routines.items():
        start = starts[name]
        image[start : start + len(routine.code)] = routine.code
        for offset, call in routine.calls:
            address = start + offset
            encoded = isa.encode(call, address, starts[str(call.target)] - address)
            image[address : address + len(encoded)] = encoded
    return bytes(image), starts
