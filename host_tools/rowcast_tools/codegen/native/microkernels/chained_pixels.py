"""Several pixels against several channels, with the pixels in the lanes of a chain.

Three multiplications give about five products, where paired pixels would give six. But the lanes
hold whole sums, so nothing is taken apart before the end.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.kernels.scaling import clamp_low_byte

from ....targets.cores import NativeCore
from ....targets.isa.operators import wrap
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Variable
from ..library import held, intrinsic, nearby
from .base import WORD_BYTES, Blocks, Microkernel, Work, largest_divisor, result_writer, stepping
from .lane_scaling import FIRST_TOTALS, MULTIPLIER, OFFSET, SHIFT
from .packings import NARROWEST_LANE, WORD_BITS, Chain, splits_chains

CENTRE = 128  # taken from each input, so that every channel's sums lie evenly around zero
_LOOP_REGISTERS = 4  # beside the totals and the weights: two pointers, a word and a product
_PRODUCTS_IN_LOOP = 80


@dataclass(frozen=True, kw_only=True)
class ChainedPixels(Microkernel):
    """A block is its scaling records, then each input's weights side by side.

    A patch holds a chain for each input. Every lane starts in the middle of its range, or near
    it if it is `by_lanes`. Its records are then those of lane_scaling.py, with the first totals.
    """

    bits: int
    product_cycles: int
    weight_cycles: int
    by_lanes: bool = False

    @property
    def chain(self) -> Chain:
        return Chain(channels=self.pixels, bits=self.bits)

    @property
    def words(self) -> int:
        return -(-self.pixels * self.bits // WORD_BITS)

    def _in_every_lane(self, value: int) -> list[int]:
        return [wrap(value * int(each)) for each in self.chain.places.sum(axis=1)]

    def packed_bytes(self, depth: Expression) -> Expression:
        return depth * (WORD_BYTES * self.words)

    @property
    def record_bytes(self) -> int:
        return WORD_BYTES * (FIRST_TOTALS + self.words) if self.by_lanes else super().record_bytes

    def _with_records(self, layer: Blocks, weights: Iterable[bytes]) -> list[bytes]:
        if not self.by_lanes:
            bias = layer.bias + CENTRE * layer.weights.sum(axis=2) - (1 << self.bits - 1)
            return layer.packed(bias, weights)
        assert layer.lines is not None
        scaling, starts = np.split(layer.lines, [FIRST_TOTALS], axis=2)
        records = np.dstack([scaling, starts * self.chain.places.sum(axis=1)]).astype("<i4")
        return [each.tobytes() + rest for each, rest in zip(records, weights, strict=True)]

    def blocks(self, layer: Blocks) -> list[bytes]:
        return self._with_records(
            layer, (each.T.astype(np.int8).tobytes() for each in layer.weights)
        )

    def _first_totals(self, code: Builder, record: Expression) -> list[Variable]:
        if self.by_lanes:
            return [
                code.variable(tree.load(4, record, FIRST_TOTALS + x)) for x in range(self.words)
            ]
        return [code.variable(each) for each in self._in_every_lane(1 << self.bits - 1)]

    def _write_chain(
        self,
        code: Builder,
        work: Work,
        chain: Sequence[Expression],
        record: Expression,
        at: Expression,
    ) -> None:
        lanes, output = self.chain.split(code, chain), work.output
        if self.by_lanes:
            multiplier, offset, shift = (
                code.settle(tree.load(4, record, word)) for word in (MULTIPLIER, OFFSET, SHIFT)
            )
            for index, lane in lanes:
                level = code.settle(intrinsic("high", lane, multiplier) + offset >> shift)
                byte = code.call(clamp_low_byte, level, output.lowest, output.highest)
                code.store(1, at, work.step * index, byte)
            return
        bias = code.settle(self.bias(record, 0))
        store = result_writer(code, record, output, self.by_line)
        for index, lane in lanes:
            store(at, work.step * index, *self.split(code.settle(lane + bias)))

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        blocks, _, depth = layer.weights.shape
        products, load = self.words * self.channels, self.weight_cycles
        step = self.words * load + self.channels * load + products * self.product_cycles
        splitting = products + self.channels * (5 * (self.pixels - self.words) + self.words)
        return 6 * self.words + self.pixels * load, blocks * (
            depth * (step + 5 / self.unroll) + splitting
        )

    @generator
    def pack(
        self,
        code: Builder,
        patch: Expression,
        source: Expression,
        gap: Expression,
        size: Expression,
    ) -> None:
        offsets = [code.settle(gap * pixel) for pixel in range(self.pixels)]
        centres = [held(code, each) for each in self._in_every_lane(-CENTRE)]
        count = largest_divisor(size, 2)
        pointers = [(source, count), (patch, self.packed_bytes(count))]
        with stepping(code, size, pointers) as (inputs, words):
            for index in range(count):
                values = [code.settle(tree.load(1, inputs + each, index)) for each in offsets]
                for word, start in enumerate(centres):
                    total: Expression = start
                    for value, place in zip(values, self.chain.places[word], strict=True):
                        total += value << int(place).bit_length() - 1 if place else 0
                    code.store(4, words, index * self.words + word, total)

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        """Returns each channel's chain, which `multiply_block` takes apart."""
        records, size = nearby(code, weights), self.record_bytes
        totals = [self._first_totals(code, records + each * size) for each in range(self.channels)]
        first = records + self.channels * size
        strides = [(patch, self.packed_bytes(self.unroll)), (first, self.unroll * self.channels)]
        with stepping(code, self.packed_bytes(depth), strides) as (inputs, factors):
            for step in range(self.unroll):
                loaded = [
                    code.settle(intrinsic("load1s", factors, step * self.channels + channel))
                    for channel in range(self.channels)
                ]
                for word in range(self.words):
                    value = code.settle(tree.load(4, inputs, step * self.words + word))
                    for weight, chain in zip(loaded, totals, strict=True):
                        code.assign(chain[word], weight * value + chain[word])
        return totals

    def multiply_block(self, code: Builder, work: Work) -> None:
        patch, depth, block, cursor, end, *_ = work
        chains = self.sums(code, patch, depth, block)
        records, pixel = nearby(code, block), nearby(code, cursor)
        for channel, chain in enumerate(chains):
            with code.when(
                tree.binary("<", pixel + channel, end) if self.ragged and channel else 1
            ):
                record = records + channel * self.record_bytes
                self._write_chain(code, work, chain, record, pixel + channel)
        code.assign(cursor, pixel + self.channels)


def lane_bits(layer: Blocks) -> int:
    reach = CENTRE * int(np.abs(layer.weights).sum(axis=2).max())
    return max(NARROWEST_LANE, reach.bit_length() + 1)


def chained_microkernels(layer: Blocks, core: NativeCore, pixels: int) -> Iterator[ChainedPixels]:
    """Those whose totals fit the core's registers. `layer` has one channel in each block."""
    bits, depth = lane_bits(layer), layer.weights.shape[2]
    words = -(-pixels * bits // WORD_BITS)
    if words < pixels and splits_chains(core.isa):
        for channels in range(2, (len(core.isa.registers) - _LOOP_REGISTERS) // (words + 1) + 1):
            most = max(1, _PRODUCTS_IN_LOOP // (words * channels))
            yield ChainedPixels(
                pixels=pixels,
                channels=channels,
                unroll=largest_divisor(depth, most),
                bits=bits,
                product_cycles=core.product_cycles,
                weight_cycles=core.weight_cycles,
            )
