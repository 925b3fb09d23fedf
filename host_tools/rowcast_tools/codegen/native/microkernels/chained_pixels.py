"""Several pixels against several channels, with the pixels in the lanes of a chain.

Three multiplications give about five products, where paired pixels would give six. But the lanes
hold whole sums, so nothing is taken apart before the end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....ir.tensors import Int64Array
from ....targets.cores import NativeCore
from ....targets.isa.operators import wrap
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..library import held, intrinsic, nearby
from .base import WORD_BYTES, Blocks, Microkernel, Work, largest_divisor, result_writer, stepping
from .packings import NARROWEST_LANE, WORD_BITS, Chain, splits_chains

_CENTRE = 128  # taken from each input, so that every channel's sums lie evenly around zero
_LOOP_REGISTERS = 4  # beside the totals and the weights: two pointers, a word and a product
_PRODUCTS_IN_LOOP = 80


@dataclass(frozen=True, kw_only=True)
class ChainedPixels(Microkernel):
    """A block is its scaling records, then each input's weights side by side.

    A patch holds a chain for each input. Every lane starts in the middle of its range.
    """

    bits: int
    product_cycles: int
    weight_cycles: int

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
    def middles(self) -> list[int]:
        return self._in_every_lane(1 << self.bits - 1)

    def centred_bias(self, layer: Blocks) -> Int64Array:
        return np.asarray(layer.bias + _CENTRE * layer.weights.sum(axis=2) - (1 << self.bits - 1))

    def blocks(self, layer: Blocks) -> list[bytes]:
        weights = layer.weights.transpose(0, 2, 1).astype(np.int8)
        return layer.packed(self.centred_bias(layer), weights)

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
        centres = [held(code, each) for each in self._in_every_lane(-_CENTRE)]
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
        totals = [[code.variable(each) for each in self.middles] for _ in range(self.channels)]
        first = nearby(code, weights) + self.channels * self.record_bytes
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
        patch, depth, block, cursor, end, step, output = work
        chains = self.sums(code, patch, depth, block)
        records, pixel = nearby(code, block), nearby(code, cursor)
        for channel, chain in enumerate(chains):
            with code.when(
                tree.binary("<", pixel + channel, end) if self.ragged and channel else 1
            ):
                record = records + channel * self.record_bytes
                bias = code.settle(self.bias(record, 0))
                store = result_writer(code, record, output, self.by_line)
                for index, lane in self.chain.split(code, chain):
                    total = code.settle(lane + bias)
                    store(pixel + channel, step * index, *self.split(total))
        code.assign(cursor, pixel + self.channels)


def lane_bits(layer: Blocks) -> int:
    reach = _CENTRE * int(np.abs(layer.weights).sum(axis=2).max())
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
