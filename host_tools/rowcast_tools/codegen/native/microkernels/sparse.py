"""Several pixels against one channel's weights, leaving out those that were pruned to zero."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....ir.tensors import Int64Array
from ....targets.cores import NativeCore
from ...expansion import tree
from ...expansion.builder import Builder
from ..library import intrinsic, nearby
from .base import WORD_BYTES, Blocks, Work
from .chained_pixels import ChainedPixels, lane_bits
from .packings import WORD_BITS, splits_chains

_MOST_DENSITY = 0.6  # With more weights than this, their entries would take much more room.
_ENTRY_BYTES = 2
_LONGEST_STRIDE = 255
_CHANNELS = 8  # Blocks are padded to one size, and this many channels even out their counts.
_LOOP_REGISTERS = 7  # beside the totals


@dataclass(frozen=True, kw_only=True)
class SparsePixels(ChainedPixels):
    """A block is its scaling records, then for each channel a 16-bit count and so many entries.

    An entry is the words to move on in the patch, and a weight. Entries whose weight is zero
    bridge long gaps, and fill the loop's last round.
    """

    def _entries(self, weights: Int64Array) -> bytes:
        entries, position = bytearray(), 0
        for index in np.flatnonzero(weights).tolist():
            bridges, stride = divmod(index * self.words - position, _LONGEST_STRIDE)
            entries += bytes([_LONGEST_STRIDE, 0] * bridges + [stride, weights[index] & 255])
            position = index * self.words
        rounds = max(1, -(-len(entries) // (_ENTRY_BYTES * self.unroll)))
        count = rounds * self.unroll
        return count.to_bytes(2, "little") + entries.ljust(count * _ENTRY_BYTES, b"\0")

    def blocks(self, layer: Blocks) -> list[bytes]:
        entries = (b"".join(map(self._entries, block)) for block in layer.weights)
        return self._with_records(layer, entries)

    @property
    def depth_multiple(self) -> int:
        return 1

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        packing, _ = super().cycles(layer)
        load = min(self.weight_cycles, 2)
        step = self.weight_cycles + load + 2 + self.words * (load + self.product_cycles)
        entries = np.count_nonzero(layer.weights) + layer.used_channels * self.unroll / 2
        splitting = 2 * self.words + 5 * (self.pixels - self.words) + 14 * load
        return packing, entries * (step + 4 / self.unroll) + layer.used_channels * splitting

    def multiply_block(self, code: Builder, work: Work) -> None:
        patch, _, block, cursor, end, *_ = work
        following = code.variable(block + self.channels * self.record_bytes)
        with self.each_channel(code, block, cursor, end) as record:
            entry, inputs = nearby(code, following), nearby(code, patch)
            last = code.variable(entry + tree.load(2, entry, 0) * _ENTRY_BYTES)
            totals = self._first_totals(code, record)
            with code.repeat("!=", entry, last):
                for at in range(2, 2 + self.unroll * _ENTRY_BYTES, _ENTRY_BYTES):
                    stride = code.settle(tree.load(1, entry, at))
                    weight = code.settle(intrinsic("load1s", entry, at + 1))
                    code.assign(inputs, inputs + stride * WORD_BYTES)
                    for word, total in enumerate(totals):
                        code.assign(total, code.settle(tree.load(4, inputs, word)) * weight + total)
                code.assign(entry, entry + self.unroll * _ENTRY_BYTES)
            code.assign(following, entry + 2)
            self._write_chain(code, work, totals, nearby(code, record), nearby(code, cursor))


def sparse_microkernels(layer: Blocks, core: NativeCore, pixels: int) -> Iterator[SparsePixels]:
    """`layer` has one channel in each block. Weights of 4 bits are left to be stored as such."""
    weights = layer.weights
    if np.mean(weights != 0) > _MOST_DENSITY or np.abs(weights).max() <= 8:
        return
    bits = lane_bits(layer)
    fits = -(-pixels * bits // WORD_BITS) <= len(core.isa.registers) - _LOOP_REGISTERS
    if fits and bits < WORD_BITS and splits_chains(core.isa) and weights.shape[2] < 1 << 15:
        for unroll in (2, 4):
            yield SparsePixels(
                pixels=pixels,
                channels=min(_CHANNELS, len(weights)),
                unroll=unroll,
                bits=bits,
                product_cycles=core.product_cycles,
                weight_cycles=core.weight_cycles,
            )
