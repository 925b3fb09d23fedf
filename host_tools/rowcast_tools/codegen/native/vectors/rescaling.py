"""Requantises eight sums at once, by long multiplication in the lanes.

TFLite Micro rounds twice. For a right shift of s, both roundings together are exactly

    (sum * multiplier + 2**30 + 2**(30 + s) - (2**31 if sum < 0 else 0)) >> 31 + s

so each channel's result lies along a line, and scaling its numbers up gives all channels one
shift. The sum and the line are cut into digits of 15 bits. The lanes add up one column of digit
products at a time, and then shift down a digit. That drops no bit that could reach the result.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rowcast import layout

from ....ir.scaling import Scaling
from ....ir.tensors import Int64Array
from .writer import LANES, VECTOR_BYTES, Writer

DIGIT_BITS = 15
DIGIT_MASK = (1 << DIGIT_BITS) - 1
DIGIT_BASE = -1 << DIGIT_BITS  # negated, since a halfword cannot hold it otherwise
_MOST_DIGITS = 4


class Lines(NamedTuple):
    """Each result is `(sum * slope + offset - (drop if sum < 0 else 0)) >> digits * DIGIT_BITS`."""

    slope: Int64Array
    offset: Int64Array
    drop: Int64Array
    digits: int


class Range(NamedTuple):
    """A result's zero point and limits, as stored bytes."""

    zero: int
    lowest: int
    highest: int

    @classmethod
    def of(cls, parameters: Mapping[int, int]) -> Range:
        fields = (layout.OUT_ZERO, layout.OUT_LOWEST, layout.OUT_HIGHEST)
        return cls(*(parameters[each] for each in fields))


def lines_of(scaling: Scaling) -> Lines | None:
    """None if a factor is 1 or more, or is below 2**-30."""
    shift = -scaling.exponent
    digits = -(-(31 + int(shift.max())) // DIGIT_BITS)
    if shift.min() < 0 or digits > _MOST_DIGITS:
        return None
    point = digits * DIGIT_BITS
    drop = np.where(shift > 0, 1 << point - shift, 0)
    return Lines(scaling.multiplier << point - 31 - shift, (1 << point) + drop >> 1, drop, digits)


def dividing_lines(count: int) -> Lines:
    """Division by 2 or more. The slope is a shade too steep, so halves round away from zero."""
    one = 1 << 3 * DIGIT_BITS
    return Lines(np.array([one // count + 1]), np.array([one // 2]), np.array([0]), 3)


def blocked(values: Int64Array, groups: int = 1) -> Int64Array:
    """Cuts the first axis into blocks of eight channels. Each group starts a block."""
    grouped = values.reshape(groups, -1, *values.shape[1:])
    padding = [(0, 0), (0, -grouped.shape[1] % LANES), *[(0, 0)] * (values.ndim - 1)]
    return np.pad(grouped, padding).reshape(-1, LANES, *values.shape[1:])


def lane_image(sums: Int64Array) -> Int64Array:
    """For each block, 24 halfwords that open with its sums as `Writer.move_lanes` moves them."""
    packed = sums.astype("<i8").view(np.uint8).reshape(-1, LANES, 8)[..., :5].reshape(-1, 2, 20)
    parts = [packed[..., :16].reshape(-1, 32), packed[..., 16:].reshape(-1, 8)]
    return np.pad(np.hstack(parts), [(0, 0), (0, 8)]).view("<i2").astype(np.int64)


@dataclass(frozen=True)
class Rescaler:
    """The form of a layer's rescaling. Its numbers are in the weights, at the end of each block.

    They are a vector for each digit that `_columns` names, and then a few single halfwords.
    """

    digits: int
    offset_digits: tuple[int, ...]  # those that some channel needs
    drop_digits: tuple[int, ...]
    has_zero: bool

    @classmethod
    def of(cls, lines: Lines, limits: Range) -> Rescaler:
        def used(values: Int64Array) -> tuple[int, ...]:
            return tuple(at for at in range(lines.digits) if _digit(values, at).any())

        # A ReLU clamps every negative sum, however it is rounded.
        drops = used(lines.drop) if limits.lowest < limits.zero else ()
        return cls(lines.digits, used(lines.offset), drops, limits.zero != 0)

    def _columns(self) -> list[list[tuple[str, str, int]]]:
        """Each column's products: a part of the sum, and a part of the line with its digit."""
        return [
            [("high", "slope", at - 1)] * (at > 0)
            + [("low", "slope", at)] * (at < self.digits)
            + [("one", "offset", at)] * (at in self.offset_digits)
            + [("sign", "drop", at)] * (at in self.drop_digits)
            for at in range(self.digits + 1)
        ]

    def _vectors(self) -> list[tuple[str, int]]:
        return list(dict.fromkeys(each[1:] for column in self._columns() for each in column))

    @property
    def singles_offset(self) -> int:
        return VECTOR_BYTES * len(self._vectors())

    @property
    def size(self) -> int:
        return self.singles_offset + VECTOR_BYTES

    @property
    def instructions(self) -> int:
        return sum(map(len, self._columns())) + self.digits + 12 + 2 * self.has_zero

    def numbers(self, lines: Lines, limits: Range, groups: int, *leading: int) -> Int64Array:
        """Each block's halfwords. `leading` are singles that the caller loads for itself."""
        parts = [blocked(_digit(getattr(lines, name), at), groups) for name, at in self._vectors()]
        singles = [*leading, 1, limits.lowest - limits.zero, limits.highest - limits.zero]
        singles += [limits.zero, *[0] * (LANES - 1 - len(singles))]
        return np.hstack([*parts, np.tile(singles, (len(parts[0]), 1))])

    def write_from_lanes(self, writer: Writer, first: int, line: int, spare: int) -> int:
        """Like `write`, for sums in the lanes. The leading single must be `DIGIT_BASE`."""
        singles = writer.offset(line, self.singles_offset - VECTOR_BYTES)
        # Taking the high digit shifts the low one away, so the sums are put back afterwards.
        writer.move_lanes("store", spare, 0)
        high = writer.make("take_lanes", writer.number(DIGIT_BITS))
        base = writer.copies(singles)
        writer.move_lanes("load", spare, 0)
        writer.do("lanes+", high, base)
        low = writer.make("take_lanes", writer.number(0))
        return self.write(writer, high, low, first, line, singles)

    def write(
        self, writer: Writer, high: int, low: int, first: int, line: int, singles: int
    ) -> int:
        """Returns a vector that opens with the stored bytes for `high << DIGIT_BITS | low`.

        `first` holds the first vector of the numbers, and `line` points at the second.
        """
        waiting, columns = self._vectors(), self._columns()
        loaded, unused = {waiting.pop(0): first}, 1
        parts, limits = {"high": high, "low": low}, []
        writer.do("clear_lanes")
        for at, column in enumerate(columns):
            for part, name, digit in column:
                if part == "sign" and part not in parts:
                    parts[part] = writer.make("below16", high, writer.make("clear"))
                factors = parts[part], loaded[name, digit]
                unused -= part != "high"
                if waiting and unused < 2:
                    loaded[waiting.pop(0)] = writer.load(line, name="load_lanes+", factors=factors)
                    unused += 1
                else:
                    writer.do("lanes+", *factors)
            # A single's load fills the cycle in which the sums are not yet ready.
            if at == 0:
                parts["one"] = writer.copies(singles)
            elif at >= self.digits - 1:
                limits.append(writer.copies(singles))
            result = writer.make("take_lanes", writer.number(DIGIT_BITS * (at < self.digits)))
        zero = writer.copies(singles) if self.has_zero else None
        result = writer.make("least16", writer.make("most16", result, limits[0]), limits[1])
        if zero is not None:
            result = writer.make("add16", result, zero)
        writer.shuffle("unzip8", result, limits[1])
        return result


def _digit(values: Int64Array, at: int) -> Int64Array:
    return values >> at * DIGIT_BITS & DIGIT_MASK
