"""Winograd's F(4, 3) along the row: four outputs of a three-column window from six products.

The host transforms each three weights into six 16-bit factors, and the board transforms each six
inputs likewise. It then sums the products at each of the six positions over the whole depth, and
mixes those sums into four outputs. All of it is integer arithmetic modulo 2**32, and gives 24
times the true sum, so it is exact. It halves the products, for four times the weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rowcast.kernels.scaling import Output

from ....targets.isa.operators import wrap
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Variable
from ..library import held, intrinsic
from ..selection import Selector
from .base import Blocks, Microkernel, Work, stepping

TAPS, OUTPUTS, POSITIONS = 3, 4, 6
GROWTH = 4  # in the bytes of a weight
_FACTORS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_INVERSE_OF_THREE = wrap(0xAAAAAAAB)


def is_exact(layer: Blocks) -> bool:
    """Dividing by 3 modulo 2**32 leaves 8 times the sum, which must fit."""
    return bool((abs(layer.bias) + 255 * abs(layer.weights).sum(axis=2)).max() < 1 << 28)


def _spread(code: Builder, inputs: Sequence[Expression]) -> list[Expression]:
    first, second, third, fourth, fifth, sixth = inputs
    even, odd = code.settle((fifth - third, fourth - second))
    far_even, far_odd, twice = code.settle((fifth - (third << 2), fourth - (second << 2), odd << 1))
    return [
        (first - third << 2) + even,
        far_even + far_odd,
        far_even - far_odd,
        even + twice,
        even - twice,
        sixth - fourth - (odd << 2),
    ]


def _mixed(code: Builder, sums: Sequence[Expression], bias: Expression) -> list[Expression]:
    first, second, third, fourth, fifth, sixth = sums
    second, third, fourth, fifth = code.settle((second + bias, third, fourth, fifth))
    near, near_gap = code.settle((second + third, second - third))
    far, far_gap = code.settle((fourth + fifth, fourth - fifth))
    return [
        near + far + first,
        near_gap + (far_gap << 1),
        near + (far << 2),
        near_gap + (far_gap << 3) + sixth,
    ]


@dataclass(frozen=True, kw_only=True)
class Winograd(Microkernel):
    """A patch is laid out by position, then step, then run of four pixels. A block is its scaling
    records, then factors by position, then step, then channel. A step is one row and input.
    """

    rows: int
    inputs: int
    product_cycles: float
    weight_cycles: float
    together: ClassVar[int] = 1  # steps that share a word
    value_bytes: ClassVar[int] = 2
    pack_cycles: ClassVar[float] = 24

    @property
    def runs(self) -> int:
        return -(-self.pixels // OUTPUTS)

    @property
    def steps(self) -> int:
        """The number of steps. The last few may be padding, whose factors are zero."""
        multiple = self.together * self.unroll
        return -(-self.rows * self.inputs // multiple) * multiple

    @property
    def depth_multiple(self) -> int:
        return 1

    @property
    def _step_bytes(self) -> int:
        return self.runs * self.value_bytes

    @property
    def spare_bytes(self) -> int:
        return 4 * POSITIONS * self.runs * self.channels

    def packed_bytes(self, depth: Expression) -> Expression:
        return POSITIONS * self.steps * self._step_bytes

    def row_bytes(self, size: Expression) -> Expression:
        return self.inputs * self._step_bytes

    def split(self, total: Expression) -> tuple[Expression, Expression]:
        return total >> 3, total >> 1

    def blocks(self, layer: Blocks) -> list[bytes]:
        count = len(layer.weights)
        weights = layer.weights.reshape(count, self.channels, self.rows, TAPS, self.inputs)
        factors = np.einsum("pt,bcrti->bpric", _FACTORS, weights)
        factors = factors.reshape(count, POSITIONS, -1, self.channels)
        factors = np.pad(factors, [(0, 0), (0, 0), (0, self.steps - factors.shape[2]), (0, 0)])
        packed = factors.reshape(count, -1, self.together, self.channels).swapaxes(2, 3)
        return layer.packed(24 * layer.bias, packed.astype("<i2"))

    def _step_cycles(self) -> float:
        """The cycles of one step, for all the channels of a block."""
        loads = (self.runs + self.channels) * self.weight_cycles
        return loads + self.runs * self.channels * self.product_cycles + 5 / self.unroll

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        sums = self.runs * self.channels
        position = self.steps / self.together * self._step_cycles() + 2 * sums + 8
        mixing = sums * (16 + 6 * self.weight_cycles)
        blocks = layer.used_channels / self.channels if self.value_bytes == 4 else len(layer.bias)
        return self.pack_cycles * self.runs / TAPS, blocks * (POSITIONS * position + mixing)

    @generator
    def pack(
        self,
        code: Builder,
        patch: Expression,
        source: Expression,
        gap: Expression,
        size: Expression,
    ) -> None:
        """The row's columns lie side by side, since the stride is one."""
        plane, size = self.steps * self._step_bytes, self.value_bytes
        whole, left = divmod(self.pixels, OUTPUTS)

        def pack_run(column: Expression, target: Expression, pixels: int) -> None:
            moves = [(column, self.together), (target, self.together * self._step_bytes)]
            with stepping(code, self.inputs, moves) as (inputs, values):
                for index in range(self.together):
                    loaded = [
                        code.settle(tree.load(1, inputs, number * self.inputs + index))
                        if number < pixels + TAPS - 1
                        else 0
                        for number in range(POSITIONS)
                    ]
                    for position, value in enumerate(_spread(code, loaded)):
                        code.store(size, values + position * plane, index, value)

        strides = OUTPUTS * self.inputs, self.together * size
        if whole:
            moves = list(zip((source, patch), strides, strict=True))
            with stepping(code, whole * strides[0], moves) as (column, target):
                pack_run(column, target, OUTPUTS)
        if left:
            pack_run(source + whole * strides[0], patch + whole * strides[1], left)

    def _load(self, base: Expression, index: int) -> Expression:
        return intrinsic("load2s", base, index)

    def _add_product(self, value: Expression, factor: Expression, total: Expression) -> Expression:
        added: Expression = value * factor + total
        return added

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        """Returns one position's sums, by channel and run, and moves both pointers to the next."""
        assert isinstance(patch, Variable) and isinstance(weights, Variable)
        sums = [[code.variable(0) for _ in range(self.runs)] for _ in range(self.channels)]
        with code.repeat("!=", patch, code.variable(patch + self.steps * self._step_bytes)):
            for step in range(self.unroll):
                factors = [
                    code.settle(self._load(weights, step * self.channels + channel))
                    for channel in range(self.channels)
                ]
                for run in range(self.runs):
                    value = code.settle(self._load(patch, step * self.runs + run))
                    for factor, totals in zip(factors, sums, strict=True):
                        code.assign(totals[run], self._add_product(value, factor, totals[run]))
            steps = self.unroll * self.together
            code.assign(patch, patch + steps * self._step_bytes)
            code.assign(weights, weights + steps * self.channels * 2)
        return sums

    def _park_sums(
        self, code: Builder, patch: Expression, factors: Expression, parked: Expression
    ) -> None:
        """Leaves the sums at `parked`, by channel, then run, then position."""
        inputs, factors = code.variable(patch), code.variable(factors)
        with stepping(code, 4 * POSITIONS, [(parked, 4)]) as (slot,):
            sums = [each for row in self.sums(code, inputs, 0, factors) for each in row]
            for index, total in enumerate(sums):
                code.store(4, slot, index * POSITIONS, total)

    def multiply_block(self, code: Builder, work: Work) -> None:
        patch, depth, block, cursor, end, step, output = work
        parked = patch + self.packed_bytes(depth)
        self._park_sums(code, patch, block + self.channels * self.record_bytes, parked)
        slot = code.variable(parked)
        with self.each_channel(code, block, cursor, end) as record:
            self._finish(code, slot, record, cursor, step, output)
            code.assign(slot, slot + 4 * POSITIONS * self.runs)

    def _finish(
        self,
        code: Builder,
        parked: Expression,
        record: Expression,
        pixel: Expression,
        step: Expression,
        output: Output,
    ) -> None:
        third = held(code, _INVERSE_OF_THREE)

        def write_run(slot: Expression, address: Expression, pixels: int) -> None:
            sums = [tree.load(4, slot, position) for position in range(POSITIONS)]
            totals = _mixed(code, sums, self.bias(record, 0))[:pixels]
            self.write(
                code, [code.settle(each * third) for each in totals], record, address, step, output
            )

        whole, left = divmod(self.pixels, OUTPUTS)
        size = 4 * POSITIONS
        if whole:
            with stepping(code, whole * size, [(parked, size), (pixel, OUTPUTS * step)]) as at:
                write_run(at[0], at[1], OUTPUTS)
        if left:
            write_run(parked + whole * size, pixel + whole * OUTPUTS * step, left)


@dataclass(frozen=True, kw_only=True)
class DspWinograd(Winograd):
    """SMLAD takes two steps at once, so the inputs must be even in number."""

    together = 2

    def _step_cycles(self) -> float:
        return super()._step_cycles() + self.runs

    def _load(self, base: Expression, index: int) -> Expression:
        return tree.load(4, base, index)

    def _add_product(self, value: Expression, factor: Expression, total: Expression) -> Expression:
        return intrinsic("dot+", value, factor, total)


_PATCH, _FACTORS_AT, _FACTOR, _END = 4, 5, 6, 11
_SUMS = (7, 8, 9, 10)


@dataclass(frozen=True, kw_only=True)
class ThumbWinograd(Winograd):
    """For ARMv6-M, a channel at a time with registers assigned by hand, as in `ThumbLanes`.

    A block has two channels per run, so that the patch pointer also indexes the factors.
    """

    value_bytes = 4
    pack_cycles = 58

    def _step_cycles(self) -> float:
        return self.channels * (3 + 3 * self.runs + 3 / self.unroll)

    def multiply_block(self, code: Builder, work: Work) -> None:
        patch, depth, block, cursor, end, step, output = work
        parked = patch + self.packed_bytes(depth)
        factors = code.variable(block - patch + self.channels * self.record_bytes)
        with self.each_channel(code, block, cursor, end) as record:
            inputs = code.variable(patch)
            with stepping(code, 4 * POSITIONS, [(parked, 4)]) as (slot,):
                plane = code.settle(inputs + self.steps * self._step_bytes)
                moved, *sums = code.foreign(
                    self._emit, inputs, factors, plane, results=1 + self.runs
                )
                code.assign(inputs, moved)
                for index, total in enumerate(sums):
                    code.store(4, slot, index * POSITIONS, total)
            self._finish(code, parked, record, cursor, step, output)
            code.assign(factors, factors + 2)

    def _emit(self, selector: Selector, operands: list[int]) -> list[int]:
        emit = selector.emit
        for register, operand in zip((_PATCH, _FACTORS_AT, _END), operands, strict=True):
            emit("mov", (register,), (operand,))
        emit("const", (_SUMS[0],), (), 0)
        for total in _SUMS[1 : self.runs]:
            emit("mov", (total,), (_SUMS[0],))
        with selector.until_equal(_PATCH, _END):
            for _ in range(self.unroll):
                emit("load_halves", (_FACTOR,), (_FACTORS_AT, _PATCH))
                emit(f"load_{self.runs}_words", (_PATCH, *range(self.runs)), (_PATCH,))
                for value, total in zip(range(self.runs), _SUMS, strict=False):
                    emit("*", (value,), (value, _FACTOR))
                    emit("+", (total,), (total, value))
        return [_PATCH, *_SUMS[: self.runs]]
