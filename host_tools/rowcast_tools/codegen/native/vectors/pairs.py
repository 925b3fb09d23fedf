"""Adds, subtracts or multiplies two maps, eight values at once. The second may repeat one pixel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rowcast import layout
from rowcast.kernels import chains
from rowcast.kernels.memory import load_address, source_row

from ....ir.layer import Layer, padded
from ....ir.ops.chains import LinearSum
from ....ir.ops.pairwise import Operands
from ....ir.scaling import Scaling
from ....ir.tensors import STORED_OFFSET
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..layers import NativeLayer
from .rescaling import DIGIT_BASE, Range, Rescaler, lines_of
from .writer import IMAGE_BYTES, LANES, VECTOR_BYTES, Writer, vectorised

_DIGIT_BITS = 16
_HALF = 1 << _DIGIT_BITS - 1
_SUM_BYTES = 24
_CYCLES_PER_SUM = 31
_CYCLES_TO_MAP = {"add_and_look_up": 4, "add_and_map_channels": 5, "add_and_rectify": 14}
_CYCLES_PER_PRODUCT = 38  # before its rescaling

# Takes a vector of each operand's values, and returns one that opens with the result's bytes.
Combine = Callable[[int, int], int]


@dataclass(frozen=True)
class Pairs(ABC):
    """A row is `runs` runs, and each of them meets the same values of the second operand."""

    run: int
    runs: int

    @abstractmethod
    def prepare(self, writer: Writer, weights: int, spare: int) -> Combine: ...

    def row(
        self, writer: Writer, target: int, first: int, second: int, weights: int, spare: int
    ) -> None:
        combine = self.prepare(writer, weights, spare)

        def make(count: int) -> None:
            last, step = writer.number(count - 1), writer.number(1)
            result = combine(*(writer.widened(each, step, last) for each in (first, second)))
            if self.run % LANES:
                writer.store_bytes(target, result, count)
                writer.advance(target, count)
            else:
                writer.store(target, result, LANES, "store8")

        whole, rest = divmod(self.run, LANES)
        with writer.repeat(self.runs):
            if whole:
                with writer.repeat(whole):
                    make(LANES)
            if rest:
                make(rest)
            if self.runs > 1:
                writer.advance(second, -self.run)

    def cycles(self, per_vector: int) -> int:
        per_vector += 7 * bool(self.run % LANES)
        return 20 + self.runs * (5 + per_vector * -(-self.run // LANES))


@dataclass(frozen=True)
class Adder(Pairs):
    """`LinearSum` has found a line that gives TFLite Micro's result for all 65,536 pairs of bytes.

    The weights are two digits each of both its factors and its offset, and then three singles.
    """

    shift: int

    def prepare(self, writer: Writer, weights: int, spare: int) -> Combine:
        digits, one = writer.load(weights), writer.copies(weights)
        lowest, highest = writer.copies(weights), writer.copies(weights)

        def add(first: int, second: int) -> int:
            writer.do("clear_lanes")
            for at, shift in enumerate((_DIGIT_BITS, self.shift - _DIGIT_BITS)):
                for index, each in enumerate((first, second, one)):
                    writer.do("lanes_by+", each, digits, constant=2 * index + at)
                result = writer.make("take_lanes", writer.number(shift))
            result = writer.make("least16", writer.make("most16", result, lowest), highest)
            writer.shuffle("unzip8", result, first)
            return result

        return add


@dataclass(frozen=True)
class Multiplier(Pairs):
    """The weights are a vector of each operand's negated zero, and then the rescaling."""

    rescaler: Rescaler

    def prepare(self, writer: Writer, weights: int, spare: int) -> Combine:
        def multiply(first: int, second: int) -> int:
            numbers = writer.offset(weights)
            zeros = writer.load(numbers), writer.load(numbers)
            writer.do("clear_lanes")
            factors = writer.make("add16", first, zeros[0]), writer.make("add16", second, zeros[1])
            writer.do("lanes+", *factors)
            return self.rescaler.write_from_lanes(writer, writer.load(numbers), numbers, spare)

        return multiply


@generator
def vector_pairs(code: Builder, call: Expression, microkernel: Pairs, mapping: Any) -> None:
    """`mapping` is what scalar code then does to each value, if anything."""
    target, weights, spare = (
        code.settle(code.call(load_address, call, word))
        for word in (layout.CALL_OUTPUT, layout.CALL_WEIGHTS, layout.CALL_SCRATCH)
    )
    first, second = (code.call(source_row, call, index) for index in range(2))
    vectorised(code, microkernel.row, target, first, second, weights, spare)
    if mapping:
        code.call(chains.chain_row, call, target, weights + _SUM_BYTES, False, *mapping)


def runs_of(tensors: Operands) -> tuple[int, int] | None:
    """None if the second operand repeats along the channels, or is otherwise not a row or pixel."""
    first, second, result = (each.shape for each in tensors)
    if first[1:] != result[1:] or second.channels != result.channels:
        return None
    return second.row_bytes, result.width // second.width


def add_layer(total: LinearSum, scalar: Layer) -> NativeLayer | None:
    """`scalar` is the usual layer, which has any tables that follow the sum."""
    parts = [divmod(each + _HALF, 2 * _HALF) for each in (*total.factors, total.offset)]
    digits = [digit for high, low in parts for digit in (low - _HALF, high)]
    runs, shape = runs_of(total.tensors), total.tensors.result.shape
    if not runs or total.shift < _DIGIT_BITS or max(digits) >= _HALF:
        return None
    singles = [1, *(each + STORED_OFFSET for each in total.add.clamp)]
    weights = padded(np.array([*digits, 0, 0, *singles], "<i2").tobytes(), _SUM_BYTES)
    kernel, mapping = Adder(*runs, total.shift), chains.AFTER_SUM.get(scalar.kernel)
    cycles = shape.height * kernel.cycles(_CYCLES_PER_SUM)
    if mapping:
        weights += scalar.weights[chains.SUM_BYTES :]
        cycles += _CYCLES_TO_MAP[scalar.kernel] * shape.size
    return _layer(kernel, scalar, weights, cycles, 0, mapping)


def multiply_layer(tensors: Operands, scalar: Layer) -> NativeLayer | None:
    first, second, result = tensors
    lines = lines_of(Scaling.of(np.full(LANES, first.scale * second.scale / result.scale)))
    if not lines or not (runs := runs_of(tensors)):
        return None
    limits = Range.of(scalar.parameters)
    kernel = Multiplier(*runs, Rescaler.of(lines, limits))
    zeros = np.repeat([-each.zero_point - STORED_OFFSET for each in (first, second)], LANES)
    weights = np.append(zeros, kernel.rescaler.numbers(lines, limits, 1, DIGIT_BASE))
    cycles = result.shape.height * kernel.cycles(_CYCLES_PER_PRODUCT + kernel.rescaler.instructions)
    return _layer(kernel, scalar, weights.astype("<i2").tobytes(), cycles, IMAGE_BYTES)


def _layer(
    kernel: Pairs, scalar: Layer, weights: bytes, cycles: int, scratch: int, mapping: Any = None
) -> NativeLayer:
    return NativeLayer(
        "vector_pairs",
        scalar.parameters,
        weights,
        scratch_bytes=scratch,
        in_place=scalar.in_place,
        alignment=VECTOR_BYTES,
        cycles=cycles,
        arguments=(("microkernel", kernel), ("mapping", mapping)),
    )
