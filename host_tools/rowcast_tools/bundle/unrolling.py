"""Reads a sequence table back as steps. It shares nothing with the encoder or the sequencer."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from rowcast import layout

_PART = layout.STEP_LONG << layout.STEP_SHIFT | layout.LONG_PART
_PAIR = layout.STEP_ACT << layout.STEP_SHIFT | layout.ACTION_PAIR


class BadSequence(Exception):
    pass


def steps_of(tables: bytes) -> Iterator[tuple[int, int, list[list[int]]]]:
    """Each step's kind and operand, with the numbers of a move or of a unit's parts.

    A pair comes just before its two units, which have no parts. Where it pairs two parts, it is
    not a step: the first of them gets a fourth number instead. After that come the actions of any
    reads that lie between the two.
    """
    fields = struct.unpack_from(f"<{len(tables) // 2}H", tables)
    position = struct.unpack_from("<I", tables, 4 * layout.TABLES_SEQUENCE)[0] // 2
    rounds = [0] * layout.MAX_NESTING
    held: tuple[int, int, list[list[int]]] | None = None  # a unit that is listing its parts
    paired = False  # whether the latest step was a pair
    while True:
        step = fields[position]
        kind, operand = divmod(step, 1 << layout.STEP_SHIFT)
        if kind == layout.STEP_REPEAT:
            count, depth = fields[position + 1], fields[position + 2]
            if not count or not operand:
                raise BadSequence("a loop is empty or endless")
            rounds[depth] = (rounds[depth] + 1) % count
            position += -operand if rounds[depth] else 3
            continue
        numbers = []
        if kind == layout.STEP_LONG:
            lows = range(position + 1, position + layout.LONG_FIELDS, 2)
            numbers = [[fields[low] + (fields[low + 1] << 16) for low in lows]]
        position += layout.LONG_FIELDS if numbers else 1
        if paired and step != _PART and kind != layout.STEP_RUN:
            raise BadSequence("a pair has no calls")
        if step == _PAIR:
            paired = True
            continue
        if step == _PART:
            if held is None:
                raise BadSequence("a part follows no unit")
            held[2].append(numbers[0] + [True] * paired)
            paired = False
            continue
        action = operand % (1 << layout.ACTION_SHIFT)
        if held and held[2][-1][3:] and (kind, action) == (layout.STEP_ACT, layout.ACTION_READ):
            held[2][-1].append(operand)
            continue
        if held:
            yield held
        held = None
        if (kind, operand) == (layout.STEP_ACT, layout.ACTION_END):
            return
        if kind == layout.STEP_RUN and fields[position] == _PART:
            held = (kind, operand, [])
        else:
            if paired:
                yield layout.STEP_ACT, layout.ACTION_PAIR, []
                paired = False
            yield kind, operand, numbers
