"""Two pixels per multiplication, in the two halves of a word.

A half holds a sum of products only while the sum fits 16 bits. The host knows the weights, so it
cuts them into groups that cannot overflow for any input. After each group, we add the word to a
running total and its top half to a second sum. The low sum is then their difference.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from rowcast import layout

from ....ir.tensors import Int64Array
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation, Variable
from ..library import held, intrinsic, nearby
from .base import Blocks, Microkernel, largest_divisor, stepping

# Inputs are centred on this, so that they span -127..128 and any two products fit a half.
CENTRE = 127
HALF_RANGE = 1 << 15
_PACK_UNROLL = 8


@dataclass(frozen=True, kw_only=True)
class PairedPixels(Microkernel):
    """A patch holds, for each step, `step` words for every pair of pixels."""

    pack_cycles: ClassVar[float] = 3.3

    @property
    def pairs(self) -> int:
        return (self.pixels + 1) // 2

    @property
    def whole(self) -> int:
        """The pairs that have both their pixels."""
        return self.pixels // 2

    def packed_bytes(self, depth: Expression) -> Expression:
        return depth * (4 * self.pairs)

    @staticmethod
    def centred_bias(layer: Blocks) -> Int64Array:
        return np.asarray(layer.bias + CENTRE * layer.weights.sum(axis=2))

    @staticmethod
    def unpair(totals: Sequence[Expression], tops: Sequence[Expression]) -> list[Expression]:
        """An odd last pixel has a word to itself, so its total is its sum."""
        pairs = ((total - (top << 16), top) for total, top in zip(totals, tops, strict=False))
        return [*(each for pair in pairs for each in pair), *totals[len(tops) :]]

    @generator
    def pack(
        self,
        code: Builder,
        patch: Expression,
        source: Expression,
        gap: Expression,
        size: Expression,
    ) -> None:
        centre = held(code, -CENTRE * 0x10001)
        steps = code.divide(size, self.step)
        count = self.step * largest_divisor(steps, _PACK_UNROLL // self.step)

        def pack_pair(target: Expression, first: Expression, second: Expression | None) -> None:
            pointers = [(first, count), (target, 4 * self.pairs * count), (second or first, count)]
            with stepping(code, size, pointers) as (low, words, high):
                for index in range(count):
                    word = tree.load(1, low, index) + (centre if second else -CENTRE)
                    if second:
                        word += tree.load(1, high, index) << 16
                    step, within = divmod(index, self.step)
                    code.store(4, words, step * self.step * self.pairs + within, word)

        if whole := self.whole:
            left = code.variable(source)
            with stepping(code, whole * 4 * self.step, [(patch, 4 * self.step)]) as (target,):
                pack_pair(target, left, left + gap)
                code.assign(left, left + gap * 2)
        if self.pixels % 2:
            pack_pair(patch + whole * 4 * self.step, source + gap * (2 * whole), None)


def group_starts(weights: Int64Array, longest: int, mark: int) -> NDArray[np.bool_]:
    """For blocks x channels x depth, where each block must begin a new group."""
    # The most that each weight can add to a half, and the most that it can take away.
    gains = np.where(weights > 0, (255 - CENTRE) * weights, -CENTRE * weights)
    losses = np.where(weights > 0, CENTRE * weights, (CENTRE - 255) * weights)
    reach = np.concatenate([gains, losses], axis=1).transpose(2, 0, 1).copy()
    limits = np.repeat([HALF_RANGE - 1, HALF_RANGE], weights.shape[1])
    mistakable = (weights[:, 0] == mark).T
    starts = np.zeros(mistakable.shape, bool)
    used, length = np.zeros_like(reach[0]), np.full(len(weights), longest)
    for index, added in enumerate(reach):
        overflows = (used + added > limits).any(axis=1) | (mistakable[index] & (length >= 2))
        starts[index] = begins = overflows | (length == longest)
        used = used * ~begins[:, None] + added
        length = length * ~begins + 1
    return starts.T


@dataclass(frozen=True, kw_only=True)
class GroupedLanes(PairedPixels):
    """A block is its scaling records, each channel's first total, then the weights by step.

    A group has at least two steps. One shorter than `longest` is followed by `mark`, so a
    step whose first weight is that value must be among the first two of its group.
    """

    longest: int  # steps in a group
    mark: int
    spare_registers: int
    product_cycles: int  # to multiply and add
    weight_cycles: int  # to load one

    @property
    def spare_bytes(self) -> int:
        return 2 * 4 * self.pairs  # the last group may read two steps past the depth

    def _groups(self, layer: Blocks) -> NDArray[np.bool_]:
        if self.longest not in layer.groupings:
            layer.groupings[self.longest] = group_starts(layer.weights, self.longest, self.mark)
        return layer.groupings[self.longest]

    def blocks(self, layer: Blocks) -> list[bytes]:
        starts, bias = self._groups(layer), self.centred_bias(layer)
        firsts = (bias * 0x10001 - starts.sum(axis=1, keepdims=True) * HALF_RANGE).astype("<i4")
        blocks = []
        for index in range(len(bias)):
            steps = layer.weights[index].T.astype(np.int8).tobytes()
            edges = (np.flatnonzero(starts[index]) * self.channels).tolist()
            groups = [steps[a:b] for a, b in zip(edges, [*edges[1:], len(steps)], strict=True)]
            groups[-1] = groups[-1].ljust(2 * self.channels, b"\0")
            mark, full = bytes([self.mark & 255]), self.longest * self.channels
            marked = b"".join(group + mark * (len(group) < full) for group in groups)
            blocks.append(firsts[index].tobytes() + marked)
        return layer.packed(bias, blocks)

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        products, words = self.pairs * self.channels, self.whole * self.channels
        step = self.pairs + self.channels * self.weight_cycles + products * self.product_cycles + 1
        spilled = max(
            0, 2 * words + products + self.channels - self.spare_registers - (not self.mark)
        )
        group = 3 * words + 7 + 2.5 * spilled + 20 * max(0, spilled - 2 * words)
        blocks, _, depth = layer.weights.shape
        multiplying = blocks * (depth * step + 4 * words) + int(self._groups(layer).sum()) * group
        return self.pack_cycles * 2 * self.pairs, multiplying

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        channels, pairs, whole = map(range, (self.channels, self.pairs, self.whole))
        weights = nearby(code, weights)
        firsts = weights + self.channels * layout.SCALING_BYTES
        tops = [[code.variable(self.bias(weights, c)) for _ in whole] for c in channels]
        totals = [[code.variable(tree.load(4, firsts, c)) for _ in whole] for c in channels]
        words = [[Variable("word") for _ in whole] for _ in channels]
        for channel in channels if self.pixels % 2 else ():
            totals[channel].append(code.variable(self.bias(weights, channel)))
            words[channel].append(totals[channel][-1])
        inputs, factors = code.variable(patch), code.variable(firsts + 4 * self.channels)
        half, mark = held(code, HALF_RANGE), self.mark and held(code, self.mark)

        def finish(steps: int, marks: int) -> None:
            code.assign(inputs, inputs + self.packed_bytes(steps))
            code.assign(factors, factors + (steps * self.channels + marks))

        def take(step: int) -> None:
            if step == self.longest:
                return finish(step, 0)
            loaded = [code.settle(intrinsic("load1s", factors, step * self.channels))]
            value = code.settle(tree.load(4, inputs, step * self.pairs))
            with code.when(Operation("!=", (loaded[0], mark)) if step >= 2 else 1):
                for channel in channels[1:]:
                    weight = intrinsic("load1s", factors, step * self.channels + channel)
                    loaded.append(code.settle(weight))
                for pair in pairs:
                    if pair:
                        value = code.settle(tree.load(4, inputs, step * self.pairs + pair))
                    for weight, word in zip(loaded, words, strict=True):
                        before = half if not step and pair in whole else word[pair]
                        code.assign(word[pair], weight * value + before)
                take(step + 1)
            if step >= 2:
                with code.otherwise():
                    finish(step, 1)

        with code.repeat("<", inputs, code.variable(patch + self.packed_bytes(depth))):
            take(0)
            for rows in zip(words, totals, tops, strict=True):
                for word, total, top in zip(*rows, strict=False):
                    code.assign(total, total + word)
                    code.assign(top, top + (word >> 16))
        return [self.unpair(*rows) for rows in zip(totals, tops, strict=True)]
