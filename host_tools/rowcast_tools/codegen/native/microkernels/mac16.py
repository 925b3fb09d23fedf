"""Microkernels for Xtensa's MAC16 unit, which adds one product and loads a word per instruction.

Both factors must be 16-bit halves, so a patch holds its inputs widened. There is only one sum, so
a block is one channel, and its pixels take turns. A step is four inputs, in two words.

A mask turns two bytes of a word of weights into signed halves, which are 256 times too large.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rowcast import layout
from rowcast.kernels.scaling import bias_of

from ....targets.isa.xtensa_mac16 import M0, M1, M2, M3
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..library import held, nearby
from ..loops import counted
from ..selection import Selector
from .base import Blocks, Microkernel, Work, largest_divisor, result_writer, stepping
from .mac16_unit import add_product, first_factors, inline, read_sum, set_sum

STEP = 4
_MOST_WRITTEN_STEPS = 16  # more would not fit a zero-overhead loop over the pixels


def _widened(code: Builder, word: Expression, mask: Expression) -> tuple[Expression, Expression]:
    """A word of weights as halves: its first and third bytes, then its second and fourth."""
    word = code.settle(word)
    return code.settle(word << 8 & mask), code.settle(word & mask)


def microkernels(
    layer: Blocks, rows: int, inputs: int, pixels: int, may_grow: bool
) -> Iterator[Microkernel]:
    """The choices for that many pixels. If `may_grow`, the weights may double in size."""
    steps = layer.weights.shape[2] // STEP
    written = steps if steps <= _MOST_WRITTEN_STEPS else 1
    plain = Mac16Microkernel(
        pixels=pixels,
        channels=1,
        unroll=written,
        loops=written < steps,
        rows=rows,
        by_words=inputs % STEP == 0,
    )
    narrow = replace(plain, long_sums=not _fits_one_word(layer))
    if may_grow:
        yield replace(plain, stores_halves=True)
    if pixels > 1:
        yield narrow
    else:
        unroll = largest_divisor(steps, 4)
        yield Mac16Dense(**{**vars(narrow), "unroll": unroll, "loops": False})


def _fits_one_word(layer: Blocks) -> bool:
    """Whether every sum fits 32 bits even when it is 256 times too large."""
    least, most = (
        layer.bias + 255 * layer.weights.clip(*side).sum(axis=2) for side in ((None, 0), (0, None))
    )
    return bool(least.min() >= -1 << 23 and most.max() < 1 << 23)


@dataclass(frozen=True, kw_only=True)
class Mac16Microkernel(Microkernel):
    """Widens a channel's weights into scratch once, and then streams them past each pixel.

    A block is a scaling record, then the weights. A patch is each pixel's inputs in turn, then
    the widened weights.
    """

    rows: int  # of the window
    by_words: bool  # whether inputs are widened a word at a time, which swaps the middle two
    stores_halves: bool = False  # whether the weights are kept widened, and four times too large
    long_sums: bool = False  # whether a sum may need the unit's top eight bits
    loops: bool = False  # whether the depth has more steps than the `unroll` that are written out

    @property
    def depth_multiple(self) -> int:
        return STEP

    def packed_bytes(self, depth: Expression) -> Expression:
        return depth * (2 * (self.pixels + (not self.stores_halves)))

    def row_bytes(self, size: Expression) -> Expression:
        return size * 2

    @property
    def spare_bytes(self) -> int:
        return 8  # the loads run two words past the last input

    def blocks(self, layer: Blocks) -> list[bytes]:
        steps = layer.weights.reshape(len(layer.weights), -1, STEP)
        if self.by_words == self.stores_halves:
            steps = steps[..., [0, 2, 1, 3]]
        if self.stores_halves:
            return layer.packed(4 * layer.bias, np.ascontiguousarray(4 * steps, "<i2"))
        gain = 4 if self.long_sums else 256
        return layer.packed(gain * layer.bias, np.ascontiguousarray(steps, np.int8))

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        channels, _, depth = layer.weights.shape
        widening = 0 if self.stores_halves else 1.57 * depth + 10
        each = depth + 5 * self.loops + 6 * self.long_sums - self.stores_halves
        return self._packing, channels * (widening + self.pixels * each + 24)

    @property
    def _packing(self) -> float:
        return self.pixels * (1.7 if self.by_words else 2.3)

    @generator
    def pack(
        self,
        code: Builder,
        patch: Expression,
        source: Expression,
        gap: Expression,
        size: Expression,
    ) -> None:
        pixel_bytes = code.settle((size * self.rows + (STEP - 1) & -STEP) * 2)
        unit = STEP if self.by_words else 1
        count = largest_divisor(size >> 2, 4) if self.by_words else largest_divisor(size, 9)
        mask = held(code, 0x00FF00FF)
        pixels = [(0, 1), (patch, pixel_bytes), (source, gap)]
        with (
            stepping(code, self.pixels, pixels) as (_, target, first),
            stepping(code, size, [(first, unit * count), (target, 2 * unit * count)]) as (at, to),
        ):
            values = [code.variable(tree.load(unit, at, index)) for index in range(count)]
            for index, value in enumerate(values):
                if self.by_words:
                    code.store(4, to, 2 * index, value & mask)
                    code.store(4, to, 2 * index + 1, value >> 8 & mask)
                else:
                    code.store(2, to, index, value)

    def multiply_block(self, code: Builder, work: Work) -> None:
        patch, depth, block, cursor, _, step, output = work
        weights = block + layout.SCALING_BYTES
        if not self.stores_halves:
            weights = self._widen(code, weights, patch + depth * (2 * self.pixels), depth)
        inputs, factors = first_factors(code, patch, M0, M1), first_factors(code, weights, M2)
        start = code.variable(weights - 4)
        bias = code.settle(code.call(bias_of, block))
        store = result_writer(code, block, output, by_line=False)
        rounds = [nearby(code, (depth >> 2) - self.unroll)] if self.loops else []
        with stepping(code, self.pixels, [(0, 1), (cursor, step)]) as (_, target):
            self._begin(code, bias)
            inline(code, self._products, [inputs, factors], start, *rounds)
            quadruple = self._quadruple(code, bias)
            store(target, 0, quadruple >> 2, quadruple)
        code.assign(cursor, cursor + 1)

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        raise NotImplementedError("each sum is written before the next begins")

    def _widen(
        self, code: Builder, weights: Expression, scratch: Expression, depth: Expression
    ) -> Expression:
        count, mask = largest_divisor(depth >> 2, 8), held(code, 0xFF00FF00)
        with stepping(code, depth, [(weights, 4 * count), (scratch, 8 * count)]) as (at, to):
            for index in range(count):
                for half, word in enumerate(_widened(code, tree.load(4, at, index), mask)):
                    code.store(4, to, 2 * index + half, word)
        return scratch

    def _begin(self, code: Builder, bias: Expression) -> None:
        set_sum(code, 0 if self.long_sums else bias)
        if self.long_sums:
            set_sum(code, 0, "set_sum_top")

    def _quadruple(self, code: Builder, bias: Expression) -> Expression:
        """Four times the sum, which is what requantisation starts from."""
        total: Expression = read_sum(code)
        if self.long_sums:
            total = (total >> 6 & (1 << 26) - 1 | read_sum(code, "sum_top") << 26) + bias
        elif not self.stores_halves:
            total = total >> 6
        return code.variable(total)

    def _products(
        self, selector: Selector, inputs: int, factors: int, start: int, rounds: int = 0
    ) -> None:
        """One pixel's products. The last loads fetch what the next pixel begins with."""

        def step(is_last: bool) -> None:
            add_product(selector, "ll", M0, M2, (M3, factors))
            add_product(selector, "hh", M0, M2, (M0, inputs))
            if is_last:
                selector.emit("mov", (factors,), (start,))
            add_product(selector, "ll", M1, M3, (M2, factors))
            add_product(selector, "hh", M1, M3, (M1, inputs))

        if self.loops:
            with counted(selector, rounds):
                step(False)
        for index in range(self.unroll):
            step(index == self.unroll - 1)


@dataclass(frozen=True, kw_only=True)
class Mac16Dense(Mac16Microkernel):
    """With only one pixel, each word of weights is used once, so it is widened in registers."""

    def packed_bytes(self, depth: Expression) -> Expression:
        return depth * 2

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        channels, _, depth = layer.weights.shape
        return self._packing, channels * (depth * (2 + 0.25 / self.unroll) + 24)

    def multiply_block(self, code: Builder, work: Work) -> None:
        patch, depth, block, cursor, _, _, output = work
        inputs, mask = first_factors(code, patch, M0, M1), held(code, 0xFF00FF00)
        bias = code.settle(code.call(bias_of, block))
        self._begin(code, bias)
        with stepping(code, depth, [(block + layout.SCALING_BYTES, STEP * self.unroll)]) as (at,):
            for index in range(self.unroll):
                inline(code, self._step, [inputs], *_widened(code, tree.load(4, at, index), mask))
        quadruple = self._quadruple(code, bias)
        store = result_writer(code, block, output, by_line=False)
        store(cursor, 0, quadruple >> 2, quadruple)
        code.assign(cursor, cursor + 1)

    def _step(self, selector: Selector, inputs: int, *words: int) -> None:
        for factor, word in zip((M0, M1), words, strict=True):
            add_product(selector, "ll", factor, word)
            add_product(selector, "hh", factor, word, (factor, inputs))
