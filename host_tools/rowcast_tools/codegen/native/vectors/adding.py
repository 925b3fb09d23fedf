"""Adds or subtracts two maps of one shape, eight values at once.

`LinearSum` has found a line that gives TFLite Micro's result for all 65,536 pairs of bytes. Its
numbers are cut into two digits, which the lanes multiply one after the other.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import gcd

import numpy as np

from rowcast import layout
from rowcast.kernels.memory import load_address, source_row

from ....ir.ops.chains import LinearSum
from ....ir.tensors import STORED_OFFSET
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..layers import NativeLayer
from .writer import LANES, VECTOR_BYTES, Writer, vectorised

_DIGIT_BITS = 16
_HALF = 1 << _DIGIT_BITS - 1
_CYCLES_PER_VECTOR = 31


@dataclass(frozen=True)
class Adder:
    """The weights are two digits each of both factors and the offset, and then three singles."""

    length: int  # of a row
    shift: int

    def row(
        self, writer: Writer, target: int, first: int, second: int, singles: int, stash: int
    ) -> None:
        digits, one = writer.load(singles), writer.copies(singles)
        lowest, highest = writer.copies(singles), writer.copies(singles)
        grain = gcd(self.length, LANES)

        def add(count: int) -> None:
            last, step = writer.number(count - 1), writer.number(1)
            values = [*(writer.widened(each, step, last) for each in (first, second)), one]
            writer.do("clear_lanes")
            for at, shift in enumerate((_DIGIT_BITS, self.shift - _DIGIT_BITS)):
                for index, each in enumerate(values):
                    writer.do("lanes_by+", each, digits, constant=2 * index + at)
                result = writer.make("take_lanes", writer.number(shift))
            result = writer.make("least16", writer.make("most16", result, lowest), highest)
            writer.shuffle("unzip8", result, writer.make("clear"))
            if grain == LANES:
                writer.store(target, result, LANES, "store8")
                return
            writer.store(stash, result, 0)
            for at in range(0, count, grain):
                value = writer.selector.fresh()
                writer.selector.emit(f"load{grain}", (value,), (stash,), at)
                writer.selector.emit(f"store{grain}", (), (target, value), at)
            writer.advance(target, LANES)

        whole, rest = divmod(self.length, LANES)
        if whole:
            with writer.repeat(whole):
                add(LANES)
        if rest:
            add(rest)


@generator
def vector_add(code: Builder, call: Expression, microkernel: Adder) -> None:
    target, weights, stash = (
        code.call(load_address, call, word)
        for word in (layout.CALL_OUTPUT, layout.CALL_WEIGHTS, layout.CALL_SCRATCH)
    )
    first, second = (code.call(source_row, call, index) for index in range(2))
    vectorised(code, microkernel.row, target, first, second, weights, stash)


def add_layer(total: LinearSum, parameters: Mapping[int, int]) -> NativeLayer | None:
    shape = total.tensors.result.shape
    parts = [divmod(each + _HALF, 2 * _HALF) for each in (*total.factors, total.offset)]
    digits = [digit for high, low in parts for digit in (low - _HALF, high)]
    if total.shift < _DIGIT_BITS or max(digits) >= _HALF:
        return None
    singles = [1, *(each + STORED_OFFSET for each in total.add.clamp)]
    grain = gcd(shape.row_bytes, LANES)
    per_vector = _CYCLES_PER_VECTOR + (grain < LANES) * 3 * LANES // grain
    return NativeLayer(
        "vector_add",
        parameters,
        np.array([*digits, 0, 0, *singles, 0], "<i2").tobytes(),
        scratch_bytes=VECTOR_BYTES * (grain < LANES),
        in_place=True,
        alignment=VECTOR_BYTES,
        cycles=shape.height * (20 + per_vector * -(-shape.row_bytes // LANES)),
        arguments=(("microkernel", Adder(shape.row_bytes, total.shift)),),
    )
