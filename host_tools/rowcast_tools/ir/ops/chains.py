"""One op in place of an addition, the per-value ops after it, or both."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from rowcast.kernels import chains as fields

from ..layer import Layer, Target
from ..op import PixelOp
from ..scaling import Clamp, output_parameters
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Int64Array, Tensor, Tensors, to_stored
from .elementwise import EVERY_VALUE, Lookup
from .pairwise import Add, Operands

# A table for each channel is the quickest, but its 256 bytes repay only a map with many pixels.
PIXELS_FOR_TABLES = 512

_STORED = np.arange(256)
_NUDGES = sorted(product(range(-2, 3), repeat=2), key=np.linalg.norm)
_STEEPEST = 32 << fields.SLOPE_POINT  # this keeps a slope's products and offset within 32 bits
_FAR = 1 << 40


class LinearSum(NamedTuple):
    """An addition as `(first * factors[0] + second * factors[1] + offset) >> shift`, on bytes."""

    add: Add
    tensors: Operands
    factors: tuple[int, int]
    offset: int
    shift: int

    @classmethod
    def of(cls, add: Add, tensors: Operands) -> LinearSum | None:
        """TFLite Micro rounds several times, but nearly always one line gives all its results.

        This tries each line on every pair of bytes, and returns None if none is exact.
        """
        wanted = _stored(add.apply(EVERY_VALUE[:, None], EVERY_VALUE, tensors))
        ratios = np.multiply(add.signs, [each.scale / tensors.result.scale for each in tensors[:2]])
        centre = tensors.result.zero_point - ratios @ [each.zero_point for each in tensors[:2]]
        reach = abs(centre + STORED_OFFSET) + 128 * np.abs(ratios).sum() + 2
        shift = 31 - int(max(reach, 255 * np.abs(ratios).max() + 2)).bit_length()
        above, below = (wanted != end + STORED_OFFSET for end in add.clamp)
        for nudge in _NUDGES if above.any() and below.any() and shift > 0 else ():
            first, second = map(int, np.rint(ratios * 2**shift) + nudge)
            linear = _STORED[:, None] * first + _STORED * second
            gaps = (wanted << shift) - linear
            offset = int(gaps[above].max())
            fits = max(np.abs(linear + offset).max(), abs(offset)) < 1 << 31
            if fits and offset < gaps[below].min() + (1 << shift):
                return cls(add, tensors, (first, second), offset, shift)
        return None


class Rectifier(NamedTuple):
    """Every channel's table in little space: `max(floor[v], outer[the channel's line at v])`.

    That is the form of PReLU, however a converter spells it, and of a scale or a shift by channel.
    """

    floor: Int8Array
    outer: Int8Array
    lines: Int64Array  # a factor and an offset for each channel

    @classmethod
    def of(cls, table: Int8Array, inner: Int8Array) -> Rectifier | None:
        """`inner` is a guess at what the lines give. None if no exact form comes of it."""
        floor, outer = table.min(axis=0), np.full(256, 127, np.int8)
        np.minimum.at(outer, _stored(inner).ravel(), table.ravel())
        outer = np.minimum.accumulate(outer[::-1])[::-1]
        least = np.where(table > floor, np.searchsorted(outer, table), 0)
        beyond = np.searchsorted(outer, table, "right")
        lines = _lines_between(
            np.where(least > 0, least << fields.SLOPE_POINT, -_FAR),
            np.where(beyond < 256, beyond << fields.SLOPE_POINT, _FAR),
        )
        sloped = (lines[:, :1] * _STORED + lines[:, 1:] >> fields.SLOPE_POINT).clip(0, 255)
        is_exact = np.array_equal(np.maximum(floor, outer[sloped]), table)
        return cls(floor, outer, lines) if is_exact else None

    def packed(self) -> bytes:
        return to_stored(self.floor) + to_stored(self.outer) + self.lines.astype("<i4").tobytes()


def _stored(values: Int8Array) -> Int64Array:
    return values.astype(np.int64) + STORED_OFFSET


def _lines_between(lows: Int64Array, highs: Int64Array) -> Int64Array:
    """For each row, the line that best stays at or over `lows`, and under `highs`."""
    gentlest, steepest = np.full(len(lows), -_STEEPEST), np.full(len(lows), _STEEPEST)
    while (gentlest < steepest).any():
        factors = (gentlest + steepest) >> 1
        rises = factors[:, None] * _STORED
        # If the tightest low lies further along than the tightest high, a steeper line does better.
        steeper = (lows - rises).argmax(axis=1) > (highs - rises).argmin(axis=1)
        gentlest = np.where(steeper, np.minimum(factors + 1, steepest), gentlest)
        steepest = np.where(steeper, steepest, factors)
    offsets = (lows - steepest[:, None] * _STORED).max(axis=1)
    return np.column_stack([steepest, offsets.clip(-1 << 30, 1 << 30)])


@dataclass(frozen=True, eq=False)
class Chain(PixelOp):
    """Adds its two sources if it has a `total`, and then applies `table` as a lookup would."""

    total: LinearSum | None
    table: Int8Array | None = None
    rectifier: Rectifier | None = None  # the same as `table`, if that has a row for each channel

    @property
    def label(self) -> str:
        steps = [self.total.add.label] if self.total else []
        return ", ".join(steps + ["lookup"] * (self.table is not None))

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        if self.total:
            values = [self.total.add.apply(values[0], values[1], self.total.tensors)]
        if self.table is None:
            return values[0]
        return Lookup(self.table).evaluate(values, sources, result)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        shape, total, table = result.shape, self.total, self.table
        has_room = target.spends_weights and shape.height * shape.width >= PIXELS_FOR_TABLES
        if table is None:
            kernel, weights, run, work = "along_line", b"", shape.row_bytes, 0
        elif table.ndim == 1:
            kernel, weights, run, work = "look_up", to_stored(table), shape.row_bytes, 1
        elif self.rectifier and not has_room:
            kernel, weights, run, work = "rectify", self.rectifier.packed(), shape.channels, 5
        else:
            kernel, weights, run, work = "map_channels", to_stored(table), shape.channels, 2
        block = (
            math.gcd(run, 16 if work == 2 else 8 if work < 5 else 4) if target.spends_code else 1
        )
        parameters = {
            **output_parameters(result, total.add.clamp if total else Clamp()),
            fields.CHAIN_BLOCK: block,
            fields.CHAIN_TOGETHER: min(block, 4 if kernel == "map_channels" and not total else 2),
            fields.CHAIN_SHIFT: total.shift if total else 0,
        }
        if total:
            kernel = f"add_{kernel}" if table is None else f"add_and_{kernel}"
            weights = np.array([*total.factors, total.offset], "<i4").tobytes() + weights
        looping = 3 / block
        cycles = int(shape.size * (work + (3 if total else 1) + looping) * target.cycles_per_mac)
        return Layer(kernel, parameters, weights, in_place=True, cycles=cycles)
