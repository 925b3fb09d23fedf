"""An instruction form: its assembly text and its bit pattern, from which all encoding follows.

A pattern lists bits from the top down. `d[3:0]` is bits 3 to 0 of field `d`. A value fits when
the listed bits hold all of it. The fields:

    d, e      registers written          a, b, c   registers read
    i, s      constant, unsigned or signed         t         signed distance to a target
    n, r, m   the constant negated, taken from 32, or as a Thumb-2 modified immediate
    D, A, B   a register among x8 to x15, less 8
    u         the distance to a target, unsigned         Y         `y`, a register from m2, less 2

A form without `a` takes its first operand from `d`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache

from .operators import wrap

_SIGNED = "st"


@cache
def modified_immediates() -> dict[int, int]:
    """Thumb-2's 12-bit code for each constant that has one."""
    spread = (1, 0x00010001, 0x01000100, 0x01010101)
    codes = {wrap(b * spread[kind]): kind << 8 | b for kind in (3, 2, 1, 0) for b in range(256)}
    rotated = ((turn, low) for turn in range(8, 32) for low in range(128))
    return codes | {wrap((128 | low) << 32 - turn): turn << 7 | low for turn, low in rotated}


# These fields are worked out from an operand: each has that operand's name, and a function.
DERIVED: dict[str, tuple[str, Callable[[int], int]]] = {
    "s": ("i", lambda value: value),
    "n": ("i", lambda value: -value),
    "r": ("i", lambda value: 32 - value),
    "u": ("t", lambda value: value),
    "Y": ("y", lambda register: register - 2),
    "m": ("i", lambda value: modified_immediates().get(value, -1)),
    **{name: (name.lower(), lambda register: register - 8) for name in "DAB"},
}


class Form:
    def __init__(self, text: str, pattern: str) -> None:
        self.text = text
        self.bits = self.fixed = self.fixed_mask = 0
        self.slices: list[tuple[str, int, int, int]] = []  # field, its low bit, width, position
        self.masks: dict[str, int] = {}
        for token in reversed(pattern.split()):
            if found := re.fullmatch(r"(\w)\[(\d+)(?::(\d+))?\]", token):
                low = int(found[3] or found[2])
                width = int(found[2]) - low + 1
                self.slices.append((found[1], low, width, self.bits))
                self.masks[found[1]] = self.masks.get(found[1], 0) | ((1 << width) - 1) << low
            else:
                width = len(token)
                self.fixed |= int(token, 2) << self.bits
                self.fixed_mask |= ((1 << width) - 1) << self.bits
            self.bits += width
        self.operands = {DERIVED[name][0] if name in DERIVED else name for name in self.masks}

    def _extended(self, field: str, bits: int) -> int:
        sign = 1 << self.masks[field].bit_length() - 1 if field in _SIGNED else 0
        return (bits ^ sign) - sign

    def encode(self, operands: Mapping[str, int]) -> int | None:
        """The instruction word, or None if an operand does not fit."""
        if "a" in operands and "a" not in self.operands and operands["a"] != operands.get("d"):
            return None
        values = {}
        for field, mask in self.masks.items():
            source, derive = DERIVED.get(field, (field, int))
            values[field] = value = derive(operands[source])
            if self._extended(field, value & mask) != value:
                return None
        word = self.fixed
        for field, low, width, position in self.slices:
            word |= (values[field] >> low & (1 << width) - 1) << position
        return word

    def decode(self, word: int) -> dict[str, int] | None:
        """Each field's value, or None if the word is not of this form."""
        if word & self.fixed_mask != self.fixed:
            return None
        fields = dict.fromkeys(self.masks, 0)
        for field, low, width, position in self.slices:
            fields[field] |= (word >> position & (1 << width) - 1) << low
        return {field: self._extended(field, bits) for field, bits in fields.items()}


def table(source: str) -> dict[str, list[Form]]:
    """Lines of `name | text | pattern`. A name's forms are tried in order."""
    forms: dict[str, list[Form]] = {}
    for line in source.strip().splitlines():
        name, text, pattern = (part.strip() for part in line.split(" | "))
        forms.setdefault(name, []).append(Form(text, pattern))
    return forms
