"""One pixel against many channels, leaving out the inputs that are zero.

It lists the pixel's other inputs once. Then, for each block of channels, it multiplies each listed
input by its row of weights, which are packed so that one product serves more than one channel.
The time depends on how many inputs are zero, and not on how large the others are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rowcast import layout
from rowcast.kernels.memory import load_address, parameter
from rowcast.kernels.scaling import Output, requantize_once

from ....ir.tensors import Int64Array
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation, Variable
from ..library import nearby
from ..selection import Selector
from .base import BLOCK_WORDS, WORD_BYTES, Blocks, Microkernel, Work
from .packings import Packing, Sums

# An entry of the list is an input, and the distance from the end of the block to its row of
# weights. That distance is negative, so a zero in its place can end the list.
ENTRY_BYTES = 2 * WORD_BYTES


@dataclass(frozen=True, kw_only=True)
class SkippingMicrokernel(Microkernel):
    """A block is its scaling records, the totals' first values, then each input's row of weights.

    The scratch holds a patch of bytes if the inputs are not side by side already, then the list.
    """

    packing: Packing
    listed_together: int  # inputs in each round of the loop that lists them
    gathers: bool  # whether the scratch starts with a patch
    stored_channels: int = 0  # in the block, if it makes only the first of them
    reads_in_place = True

    @property
    def groups(self) -> int:
        return self.channels // self.packing.channels

    @property
    def row_words(self) -> int:
        return self.groups * len(self.packing.stored_places)

    @property
    def products(self) -> int:
        """The multiplications for each input, which is also the number of totals."""
        return self.groups * len(self.packing.places)

    @property
    def depth_multiple(self) -> int:
        return 1

    def packed_bytes(self, depth: Expression) -> Expression:
        return 0

    def _list_offset(self, depth: Expression) -> Expression:
        return depth + 3 & -4 if self.gathers else 0

    def scratch_bytes(self, depth: int) -> int:
        offset = self._list_offset(depth)
        assert isinstance(offset, int)
        return offset + ENTRY_BYTES * (depth + 1)

    def blocks(self, layer: Blocks) -> list[bytes]:
        packing, count = self.packing, len(layer.weights)
        weights = layer.weights.reshape(count, self.groups, packing.channels, -1)
        rows = (packing.stored_places @ (weights + packing.lift)).transpose(0, 3, 1, 2)
        words, bias = rows.reshape(count, -1), layer.bias
        if not packing.is_signed:
            least: Int64Array = 255 * weights.clip(max=0).sum(axis=3)
            words = np.hstack([(-least @ packing.places.T).reshape(count, -1), words])
            bias = bias + least.reshape(count, -1)
        return layer.packed(bias, np.ascontiguousarray(words, "<u4"))

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        raise NotImplementedError("its cycles depend on the inputs")

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        raise NotImplementedError("it takes its sums apart as it writes them")

    @generator
    def multiply(
        self,
        code: Builder,
        call: Expression,
        patch: Expression,
        weights: Expression,
        channels: Expression,
        pixel: Expression,
        output: Output,
    ) -> None:
        depth, words = (
            code.settle(code.call(parameter, call, name))
            for name in (layout.CONV_DEPTH, BLOCK_WORDS)
        )
        scratch = code.call(load_address, call, layout.CALL_SCRATCH)
        entries = code.settle(scratch + self._list_offset(depth))
        lifted = self._list(code, patch, depth, entries) * -self.packing.lift
        # The totals start lower by all that the lift of the weights will add to them.
        starts = [code.settle(lifted * int(each)) for each in self.packing.places.sum(axis=1)]
        block, cursor, end = map(code.variable, (weights, pixel, pixel + channels))
        work = Work(entries, depth, block, cursor, end, 0, output)
        stop = code.variable(end - self.rest) if self.rest else end
        any_whole = Operation("<", (cursor, stop)) if self.rest else 1
        with code.when(any_whole), code.repeat("<", cursor, stop):
            following = code.settle(block + words * 4)
            self._make(code, work, following, starts)
            code.assign(block, following)
        if self.rest:
            groups = -(-self.rest // self.packing.channels)
            channels = groups * self.packing.channels
            last = replace(
                self, channels=channels, ragged=channels != self.rest, stored_channels=self.channels
            )
            with code.when(Operation("<", (cursor, end))):
                last._make(code, work, code.settle(block + words * 4), starts)

    def _make(
        self, code: Builder, work: Work, following: Expression, starts: Sequence[Expression]
    ) -> None:
        totals = self._totals(code, work.patch, work.block, following, starts)
        self._write(code, work, self._split(code, totals))

    def _list(
        self, code: Builder, patch: Expression, depth: Expression, entries: Expression
    ) -> Variable:
        """Lists the inputs that are not zero, and returns their sum."""
        row_bytes = WORD_BYTES * self.row_words
        inputs, entry, total = map(code.variable, (patch, entries, 0))
        distance = code.variable(depth * -row_bytes)
        with code.repeat("!=", distance, 0):
            # Loading first keeps a test from waiting for its value.
            ahead = code.settle(tree.load(1, inputs, 0))
            for index in range(self.listed_together):
                value = ahead
                if index + 1 < self.listed_together:
                    ahead = code.settle(tree.load(1, inputs, index + 1))
                else:
                    code.assign(inputs, inputs + self.listed_together)
                with code.when(value):
                    code.store(4, entry, 0, value)
                    code.store(4, entry, 1, distance + index * row_bytes)
                    code.assign(entry, entry + ENTRY_BYTES)
                    if self.packing.lift:
                        code.assign(total, total + value)
            code.assign(distance, distance + self.listed_together * row_bytes)
        code.store(4, entry, 1, distance)
        return total

    def _totals(
        self,
        code: Builder,
        entries: Expression,
        block: Expression,
        following: Expression,
        starts: Sequence[Expression],
    ) -> Sequence[Expression]:
        firsts = nearby(code, block) + (self.stored_channels or self.channels) * self.record_bytes
        totals = [
            code.variable(start if self.packing.is_signed else tree.load(4, firsts, index) + start)
            for index, start in enumerate([*starts] * self.groups)
        ]
        entry, base = code.variable(entries), nearby(code, following)
        distance = code.variable(tree.load(4, entry, 1))

        def take(step: int) -> None:
            row, value = code.settle((base + distance, tree.load(4, entry, 2 * step)))
            if step + 1 == self.unroll:
                code.assign(entry, entry + self.unroll * ENTRY_BYTES)
            waiting = iter(totals)
            for index in range(self.row_words):
                for factor in self.packing.factors(code, code.settle(tree.load(4, row, index))):
                    total = next(waiting)
                    code.assign(total, factor * value + total)
            code.assign(distance, tree.load(4, entry, 2 * ((step + 1) % self.unroll) + 1))
            if step + 1 < self.unroll:
                with code.when(distance):
                    take(step + 1)

        with code.when(distance), code.repeat("!=", distance, 0):
            take(0)
        return totals

    def _split(self, code: Builder, totals: Sequence[Expression]) -> Sums:
        size = len(self.packing.places)
        for group in range(self.groups):
            for channel, total in self.packing.split(code, totals[group * size :][:size]):
                yield group * self.packing.channels + channel, total

    def _write(self, code: Builder, work: Work, sums: Sums) -> None:
        records, pixel = nearby(code, work.block), nearby(code, work.cursor)
        for channel, total in sums:
            wanted = tree.binary("<", pixel + channel, work.end) if self.ragged and channel else 1
            with code.when(wanted):
                record = records + channel * self.record_bytes
                biased = code.settle(total + self.bias(record, 0))
                byte = code.call(requantize_once, biased, record, self.by_line, work.output)
                code.store(1, pixel, channel, byte)
        code.assign(work.cursor, pixel + self.channels)


_FIRST, _SECOND, _SPARE, _INPUT, _ROW, _ENTRY, _BASE = range(7)
_TOTALS = (7, 8, 9, 10, 11, 12)


@dataclass(frozen=True, kw_only=True)
class ThumbSkipping(SkippingMicrokernel):
    """Two mirrored quads on ARMv6-M, with its registers assigned by hand."""

    def _totals(
        self,
        code: Builder,
        entries: Expression,
        block: Expression,
        following: Expression,
        starts: Sequence[Expression],
    ) -> Sequence[Expression]:
        # A word and its mirror image have the same lift.
        return code.foreign(self._emit, entries, following, *starts[1:], results=len(_TOTALS))

    def _emit(self, selector: Selector, operands: list[int]) -> list[int]:
        emit = selector.emit
        entries, following, whole, half = operands
        for register, operand in zip(
            (_ENTRY, _BASE, _FIRST, _SECOND), (entries, following, whole, half), strict=True
        ):
            emit("mov", (register,), (operand,))
        for total, start in zip(_TOTALS, (_FIRST, _FIRST, _SECOND) * 2, strict=True):
            emit("mov", (total,), (start,))
        top, end = selector.fresh(), selector.fresh()

        def next_row(test: str, target: int) -> None:
            # Adding a negative distance sets the carry, and adding the final zero does not.
            emit("load_entry", (_ENTRY, _INPUT, _ROW), (_ENTRY,))
            emit("+", (_ROW,), (_ROW, _BASE))
            emit(test, target=target)

        next_row("if<u", end)
        emit("label", target=top)
        for step in range(self.unroll):
            emit("load_2_words", (_ROW, _FIRST, _SECOND), (_ROW,))
            for word, totals in ((_FIRST, _TOTALS[:3]), (_SECOND, _TOTALS[3:])):
                emit("reverse", (_SPARE,), (word,))
                emit(">>>i", (_ROW,), (word,), 16)
                for factor, total in zip((word, _SPARE, _ROW), totals, strict=True):
                    emit("*", (factor,), (factor, _INPUT))
                    emit("+", (total,), (total, factor))
            next_row(*(("if<u", end) if step + 1 < self.unroll else ("if>=u", top)))
        emit("label", target=end)
        return list(_TOTALS)
