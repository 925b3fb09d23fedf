"""Moves loads a little earlier, where the core makes that quicker."""

from __future__ import annotations

from ...targets.isa.base import Isa
from ...targets.isa.instructions import Instruction

_REACH = 8


def schedule(code: list[Instruction], isa: Isa) -> list[Instruction]:
    if not (isa.loads_like_company or isa.loads_stall):
        return code
    code = list(code)

    def penalty(first: Instruction, second: Instruction) -> int:
        if isa.loads_like_company:
            return -(first.is_load and second.is_load)
        needed = second.reads[:1] if second.name.startswith("store") else second.reads
        return first.is_load and second.name != "spill" and first.writes[0] in needed

    for index in range(1, len(code) - 1):
        moved = code[index]
        if moved.is_control or moved.is_store or (isa.loads_like_company and not moved.is_load):
            continue
        saved = penalty(code[index - 1], moved) + penalty(moved, code[index + 1])
        saved -= penalty(code[index - 1], code[index + 1])
        for place in range(index - 1, max(0, index - _REACH), -1):
            if not _may_pass(moved, code[place]):
                break
            added = penalty(code[place - 1], moved) + penalty(moved, code[place])
            if added - penalty(code[place - 1], code[place]) < saved:
                code.insert(place, code.pop(index))
                break
    return code


def _may_pass(moved: Instruction, other: Instruction) -> bool:
    if other.is_control:
        return False
    if moved.is_load and other.is_store:
        on_stack = (moved.name == "reload", other.name == "spill")
        if on_stack == (False, False) or (all(on_stack) and moved.constant == other.constant):
            return False
    return not ({*moved.writes} & {*other.reads, *other.writes} or {*moved.reads} & {*other.writes})
