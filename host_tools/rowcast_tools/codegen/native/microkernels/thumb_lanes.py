"""Two pixels per multiplication on ARMv6-M, with its eight working registers assigned by hand.

Every group is two products, so there is nothing to test. One load-multiple fetches a pair of
pixels' two inputs and moves the patch pointer on. That pointer also indexes the weights: a
block interleaves as many channels as make their stride equal the patch's.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....targets.isa.thumb import LINK
from ...expansion.builder import Builder
from ...expansion.tree import Expression
from ..library import nearby
from ..selection import Selector
from .base import Blocks, Work
from .lanes import HALF_RANGE, PairedPixels

_FIRST, _SECOND, _FIRST_WEIGHT, _SECOND_WEIGHT, _PATCH, _WEIGHTS = range(6)
_TOPS = (6, 7, 11)
_TOTALS = (8, 9, 10)
_HALF = 12


def rounds_by_carry(layer: Blocks) -> bool:
    """Two weights of -128 can take a word below -2**31 unless its low half is raised first."""
    return bool(layer.weights.reshape(-1, 2).sum(axis=1).min() > -256)


@dataclass(frozen=True, kw_only=True)
class ThumbLanes(PairedPixels):
    """A block is its scaling records, then for each step, two weights of every channel."""

    by_carry: bool
    step = 2
    pack_cycles = 4.8

    def blocks(self, layer: Blocks) -> list[bytes]:
        steps = layer.weights.reshape(len(layer.weights), self.channels, -1, 2)
        return layer.packed(self.centred_bias(layer), steps.transpose(0, 2, 1, 3).astype(np.int8))

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        step = 4 + 7 * self.pairs + 2 * self.whole + (self.whole == 3) + 3 / self.unroll
        multiplying = layer.used_channels * (layer.weights.shape[2] / 2 * step + 40)
        return self.pack_cycles * 2 * self.pairs, multiplying

    def multiply_block(self, code: Builder, work: Work) -> None:
        patch, depth, block, cursor, end, step, output = work
        weights = code.variable(block - patch + self.channels * self.record_bytes)
        patch_end = code.variable(patch + self.packed_bytes(depth))
        emit = partial(self._emit, loops=depth != self.step * self.unroll)
        with self.each_channel(code, block, cursor, end) as record:
            operands = (self.bias(record, 0), patch, weights, patch_end)
            results = code.foreign(emit, *operands, results=self.pixels)
            sums = self.unpair(results[: self.pairs], results[self.pairs :])
            self.write(code, sums, nearby(code, record), nearby(code, cursor), step, output)
            code.assign(weights, weights + 2)

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        raise NotImplementedError("it takes one channel at a time")

    def _emit(self, selector: Selector, operands: list[int], loops: bool) -> list[int]:
        end = LINK if self.pairs == 3 else _TOTALS[2]
        if loops:
            selector.emit("mov", (end,), (operands[3],))
        self._begin(selector, *operands[:3])
        with selector.until_equal(_PATCH, end) if loops else nullcontext():
            self._steps(selector)
        return [*_TOTALS[: self.pairs], *_TOPS[: self.whole]]

    def _begin(self, selector: Selector, bias: int, patch: int, weights: int) -> None:
        emit = selector.emit
        emit("mov", (_PATCH,), (patch,))
        emit("mov", (_WEIGHTS,), (weights,))
        emit("mov", (_TOPS[0],), (bias,))
        emit("<<i", (_FIRST,), (_TOPS[0],), 16)
        emit("+", (_FIRST,), (_FIRST, _TOPS[0]))
        for pair in range(self.pairs):
            emit("mov", (_TOTALS[pair],), (_FIRST if pair < self.whole else _TOPS[0],))
        for top in _TOPS[1 : self.whole]:
            emit("mov", (top,), (_TOPS[0],))
        if self.whole == 3 or not self.by_carry:
            emit("const", (_FIRST,), (), HALF_RANGE)
            emit("mov", (_HALF,), (_FIRST,))

    def _steps(self, selector: Selector) -> None:
        emit = selector.emit

        def update(name: str, register: int, operand: int) -> None:
            emit(name, (register,), (register, operand))

        for _ in range(self.unroll):
            emit("load_halves", (_SECOND_WEIGHT,), (_WEIGHTS, _PATCH))
            emit("extend", (_FIRST_WEIGHT,), (_SECOND_WEIGHT,))
            emit(">>i", (_SECOND_WEIGHT,), (_SECOND_WEIGHT,), 8)
            for pair, total, top in zip(range(self.pairs), _TOTALS, _TOPS, strict=False):
                emit("load_2_words", (_PATCH, _FIRST, _SECOND), (_PATCH,))
                update("*", _FIRST, _FIRST_WEIGHT)
                update("*", _SECOND, _SECOND_WEIGHT)
                update("+", _FIRST, _SECOND)
                update("+", total, _FIRST)
                if pair == self.whole:
                    break
                # The shift leaves the low half's sign in the carry, which is just its borrow.
                carries = self.by_carry and top < _TOTALS[0]
                if not carries:
                    update("+", _FIRST, _HALF)
                emit(">>i", (_FIRST,), (_FIRST,), 16)
                update("add_carry" if carries else "+", top, _FIRST)
