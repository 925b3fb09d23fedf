"""Turns counted loops into zero-overhead ones, on a core that has them.

Such a loop is `loop`, which reads how many rounds to run, then a label, a body with no branches,
and `loop_end`. Until the code is assembled, both ends have that label as their target.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from ...targets.isa.instructions import FIRST_VIRTUAL, Instruction, VirtualCode
from ...targets.isa.operators import MIRRORED
from .selection import LOOP_WEIGHT, Selector

_FEWEST_ROUNDS = 3
# A register's value, as some unknown number plus a constant. None stands for no unknown number.
_Value = tuple[object, int]


@contextmanager
def counted(selector: Selector, rounds: int) -> Iterator[None]:
    """Repeats the few instructions emitted inside it. The register `rounds` must be positive."""
    top = selector.fresh()
    selector.emit("loop", (), (rounds,), target=top)
    selector.emit("label", target=top)
    selector.weight *= LOOP_WEIGHT
    yield
    selector.emit("loop_end", target=top)
    selector.weight /= LOOP_WEIGHT


def count_loops(virtual: VirtualCode, longest: int) -> VirtualCode:
    """Converts each loop of at most `longest` instructions whose rounds can be worked out."""
    code = virtual.instructions
    used = (n for each in code for n in (*each.writes, *each.reads))
    numbers = count(1 + max(FIRST_VIRTUAL, *used, *virtual.classes))
    entries = Counter(each.target for each in code if each.name != "label")
    writers = Counter(n for each in code for n in each.writes)
    readers = Counter(n for each in code for n in each.reads)
    constants: dict[int, _Value] = {
        each.writes[0]: (None, each.constant or 0)
        for each in code
        if each.name == "const" and writers[each.writes[0]] == 1
    }
    result: list[Instruction] = []
    values, entering, top = dict(constants), dict(constants), 0
    for each in code:
        if each.name.startswith("if") and each.target == result[top].target:
            label, *body = result[top:]
            is_straight = entries[each.target] == 1 and not any(one.is_control for one in body)
            suits = is_straight and len(body) <= longest
            if suits and (setup := _rounds(each, body, entering, next(numbers))):
                start = Instruction("loop", (), setup[-1].writes, None, each.target)
                weight = each.weight / LOOP_WEIGHT
                if len(each.reads) == 1 and readers[each.reads[0]] == 2:
                    # Only the branch and its own step read the counter, so the step can go.
                    result[top + 1 :] = [one for one in body if one.writes != each.reads]
                result[top:top] = [replace(one, weight=weight) for one in (*setup, start)]
                each = Instruction("loop_end", target=label.target, weight=each.weight)
        if each.name == "label":
            values, entering, top = dict(constants), values, len(result)
        _follow(each, values)
        result.append(each)
    return replace(virtual, instructions=_without_counters(result))


def _follow(instruction: Instruction, values: dict[int, _Value]) -> None:
    operands = [values.setdefault(each, (object(), 0)) for each in instruction.reads]
    unknowns = [unknown for unknown, _ in operands if unknown]
    for register in instruction.writes:
        values[register] = (object(), 0)
    if instruction.name in ("const", "mov", "+i", "+") and len(unknowns) <= 1:
        offset = sum(known for _, known in operands) + (instruction.constant or 0)
        values[instruction.writes[0]] = (unknowns[0] if unknowns else None, offset)


def _rounds(
    branch: Instruction, body: list[Instruction], entering: dict[int, _Value], rounds: int
) -> list[Instruction]:
    """Code that puts the number of rounds in a register, or nothing if that would not pay."""
    test, compared = branch.name[2:], branch.reads
    steps = [each for each in body if {*each.writes} & {*compared}]
    if len(steps) != 1 or steps[0].name != "+i" or steps[0].reads != steps[0].writes:
        return []
    (cursor,), stride = steps[0].writes, steps[0].constant or 0
    if cursor != compared[0]:
        test, compared = MIRRORED[test], compared[::-1]
    if test not in ("!=", "<" if stride > 0 else ">") or not stride:
        return []
    first = entering.get(cursor, (object(), 0))
    last = entering.get(compared[1], (object(), 0)) if compared[1:] else (None, 0)
    if first[0] is last[0]:
        known = -((first[1] - last[1]) // stride)
        return [Instruction("const", (rounds,), (), known)] * (known >= _FEWEST_ROUNDS)
    same = (rounds,)
    if test == "!=" and stride == -1 and not compared[1:]:
        return [Instruction("mov", same, (cursor,))]
    if test != "!=" or stride < 0 or stride & stride - 1 or not compared[1:]:
        return []
    setup = [Instruction("-", same, (compared[1], cursor))]
    return setup + [Instruction(">>i", same, same, stride.bit_length() - 1)] * (stride > 1)


def _without_counters(code: list[Instruction]) -> list[Instruction]:
    """Drops the sums that only the replaced branches needed."""
    while True:
        needed = {
            register
            for each in code
            for register in each.reads
            if not (_is_sum(each) and register in each.writes)
        }
        kept = [each for each in code if not _is_sum(each) or each.writes[0] in needed]
        if len(kept) == len(code):
            return code
        code = kept


def _is_sum(instruction: Instruction) -> bool:
    is_simple = instruction.name in ("const", "mov", "+i", "+")
    return is_simple and instruction.writes[0] >= FIRST_VIRTUAL


def with_loop_ends(code: list[Instruction]) -> list[Instruction]:
    """Points each `loop` at the end of its body, which is what its encoding holds."""
    result: list[Instruction] = []
    for each in code:
        if each.name == "loop_end":
            result.append(replace(each, name="label"))
        elif not (each.name == "label" and result[-1].name == "loop"):
            result.append(each)
    return result
