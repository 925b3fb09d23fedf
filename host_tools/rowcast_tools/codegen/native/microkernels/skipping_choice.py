"""Chooses which convolutions skip their zeros, and how each packs its weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rowcast import layout

from ....ir.layer import ConvolutionSpec, Layer
from ....ir.ops.scaling_lines import fit_lines
from ....ir.scaling import Scaling
from ....ir.tensors import Int64Array
from ....targets.cores import NativeCore
from ....targets.costs import REFERENCE
from ..layers import NativeLayer
from .base import BLOCK_WORDS, WORD_BYTES, Blocks, largest_divisor
from .packings import (
    NARROWEST_LANE,
    WORD_BITS,
    Chain,
    MirroredQuad,
    Packing,
    Quad,
    Triple,
    splits_chains,
)
from .skipping import SkippingMicrokernel, ThumbSkipping

# With no zeros at all, a frame may take this much longer than it would without skipping. We
# promise 0.3, and the rest is room for errors in the estimates.
_MOST_SLOWDOWN = 0.27
_FEWEST_ZEROS = 0.1  # with a smaller share, a layer is not worth a look
_WORTHWHILE = 0.97  # of the layer's cycles without skipping
_LOOP_REGISTERS = 6  # beside the totals
_MAPPED_BLOCK = 12288  # bytes, so that a block stays in the flash cache
_ADDED_BYTES = 3072  # of arena, for a layer whose code may spend RAM


class _Offer(NamedTuple):
    """One way for a layer to skip zeros. The cycles are estimates for the whole layer."""

    microkernel: SkippingMicrokernel
    cycles: int
    worst_cycles: int  # when no input is zero
    listing_cycles: int
    size: int  # of the weights


@dataclass(frozen=True)
class _Chooser:
    spec: ConvolutionSpec
    core: NativeCore
    largest_unit: int  # the most bytes that one block and the scratch may take
    spends_code: bool

    @property
    def depth(self) -> int:
        return int(self.spec.weights.shape[1])

    @property
    def is_thumb(self) -> bool:
        return self.core.isa.has("load_entry")

    @property
    def _unroll(self) -> int:
        if self.depth <= 16 or not (self.is_thumb or self.spends_code):
            return 1
        return 2 if self.is_thumb else 4

    def _packings(self) -> Iterator[tuple[Packing, int]]:
        """The packings whose lanes hold every sum, each with the groups in a block."""
        weights, outputs = self.spec.weights, len(self.spec.weights)
        gains, losses = (255 * (sign * weights).clip(min=0).sum(axis=1) for sign in (1, -1))
        if self.is_thumb:
            if max(gains.max(), losses.max()) < 1 << MirroredQuad.bits - 1:
                yield MirroredQuad(), 2
            return
        if not splits_chains(self.core.isa):
            return
        bits = max(NARROWEST_LANE, int((gains + losses).max()).bit_length())
        totals = len(self.core.isa.registers) - _LOOP_REGISTERS
        for packing in (Triple(), Quad()):
            # Each mask takes a register too.
            most = (totals - packing.unpacking_cycles // 2) // len(packing.places)
            if bits <= packing.bits:
                yield from ((packing, groups) for groups in range(2, most + 1))
        if bits < WORD_BITS:
            fewest = -(-outputs // (totals * WORD_BITS // bits))
            for blocks in range(fewest, fewest + 4):
                yield Chain(channels=-(-outputs // blocks), bits=bits), 1

    @cached_property
    def offers(self) -> list[_Offer]:
        spec, offers = self.spec, []
        for packing, groups in self._packings():
            channels = packing.channels * groups
            left = len(spec.weights) % channels
            # A last block that would waste a whole group gets code of its own.
            has_tail = self.spends_code and groups > 1 and 0 < left <= channels - packing.channels
            each = (ThumbSkipping if self.is_thumb else SkippingMicrokernel)(
                pixels=1,
                channels=channels,
                unroll=self._unroll,
                ragged=bool(left) and not has_tail,
                rest=left * has_tail,
                packing=packing,
                listed_together=largest_divisor(self.depth, 8),
                gathers=spec.window.taps > 1 or bool(spec.parameters[layout.WINDOW_PADDED]),
            )
            words = each.row_words * self.depth + each.products * (not packing.is_signed)
            size = WORD_BYTES * words + channels * each.record_bytes
            if size + each.scratch_bytes(self.depth) <= self.largest_unit:
                listing, rest = self._cycles(each, spec.zero_share)
                worst, blocks = sum(self._cycles(each, 0)), -(-len(spec.weights) // channels)
                offers.append(_Offer(each, listing + rest, worst, listing, size * blocks))
        return offers

    def _cycles(self, each: SkippingMicrokernel, zero_share: float) -> tuple[int, int]:
        """The cycles to list the inputs of every pixel, and the cycles for all the rest."""
        spec, core, packing = self.spec, self.core, each.packing
        outputs, listed = len(spec.weights), self.depth * (1 - zero_share)
        blocks, load = -(-outputs // each.channels), 1 if core.weight_cycles == 1 else 2
        listing = self.depth * (2 * load + 1 + 4 / each.listed_together) + listed * (2 * load + 2)
        if each.gathers:
            copying = 5 * load / (1 if spec.source.channels % WORD_BYTES else WORD_BYTES)
            listing += self.depth * copying + 15 * load * spec.window.rows.taps
        step = 6 + 1 / each.unroll if self.is_thumb else 2 + 2 / each.unroll + 2 * load
        products = each.products * core.product_cycles
        products += each.row_words * (packing.unpacking_cycles + (1 if self.is_thumb else load))
        unused = (each.channels - each.rest) // packing.channels / each.groups * bool(each.rest)
        step += products * (1 - unused / blocks)
        block = listed * step + 2 * each.products + 12 * load
        # Each scaling record is read for every pixel, where other microkernels share it.
        value = core.value_cycles + packing.splitting_cycles + (8 if self.is_thumb else 2 * load)
        pixels = spec.result.height * spec.result.width
        return int(pixels * (listing + 15 * load)), int(pixels * (blocks * block + outputs * value))

    def _blocks(self, channels: int, lines: Int64Array | None) -> Blocks:
        spec = self.spec

        def blocked(values: Int64Array) -> Int64Array:
            padding = [(0, -len(values) % channels), *[(0, 0)] * (values.ndim - 1)]
            return np.pad(values, padding).reshape(-1, channels, *values.shape[1:])

        scaling = Scaling(*map(blocked, spec.scaling))
        layer = Blocks(blocked(spec.weights), blocked(spec.bias), scaling, len(spec.weights))
        return layer if lines is None else replace(layer, lines=blocked(lines))

    def layer(self, offer: _Offer) -> NativeLayer:
        spec = self.spec
        lines = fit_lines(spec) if self.is_thumb else None
        microkernel = replace(offer.microkernel, by_line=lines is not None)
        blocks = microkernel.blocks(self._blocks(microkernel.channels, lines))
        return NativeLayer(
            "convolve",
            {
                **spec.parameters,
                layout.CONV_GROUP_INPUTS: spec.source.channels,
                layout.CONV_GROUP_OUTPUTS: len(spec.weights),
                layout.CONV_DEPTH: self.depth,
                BLOCK_WORDS: len(blocks[0]) // WORD_BYTES,
            },
            b"".join(blocks),
            block_channels=microkernel.channels,
            block_bytes=len(blocks[0]),
            scratch_bytes=microkernel.scratch_bytes(self.depth),
            cycles=offer.cycles,
            cycles_per_pass=offer.listing_cycles,
            skips_zeros=True,
            arguments=(("microkernel", microkernel),),
        )


def with_zeros_skipped(
    layers: Sequence[Layer], core: NativeCore, spends_ram: bool, room: int | None
) -> list[Layer]:
    """Replaces the layers that are quicker when they skip zeros.

    Some packings make the weights larger. Mapped weights may grow until all of them take `room`
    bytes. If that is None, they are read from a file, and each byte costs its reading.
    """
    if core.isa.has("dot+"):
        return list(layers)  # Two products in one instruction are quicker than finding the zeros.
    # Longer code pays only if it need not be read for each frame.
    spends_code = spends_ram and room is not None and not core.isa.has("load_entry")
    choosers = {
        index: _Chooser(spec, core, _largest_unit(layer, spends_ram, room is not None), spends_code)
        for index, layer in enumerate(layers)
        if isinstance(layer, NativeLayer) and (spec := layer.spec) and spec.groups == 1
        # A row of one pixel has no other way to share a product, so it may gain with no zeros.
        if spec.zero_share >= _FEWEST_ZEROS or spec.result.width == 1
    }
    byte_cycles = REFERENCE.read_per_byte if room is None else 0.5
    taken = _taken(layers, choosers, byte_cycles)
    if room is not None:
        spare = max(0, room - sum(len(layer.weights) for layer in layers))
        price = byte_cycles
        while _growth(layers, taken) > spare:
            price *= 1.03
            taken = _taken(layers, choosers, price)
        # Layers that are alike pass that price together, and there may be room for some of them.
        for index in sorted(taken, key=lambda each: -taken[each].cycles):
            offers = (
                x for x in choosers[index].offers if x.worst_cycles <= taken[index].worst_cycles
            )
            fitting = (x for x in offers if _growth(layers, taken | {index: x}) <= spare)
            taken[index] = min(fitting, key=lambda x: x.cycles + byte_cycles * x.size)
    return [
        choosers[index].layer(taken[index]) if index in taken else layer
        for index, layer in enumerate(layers)
    ]


def _growth(layers: Sequence[Layer], taken: dict[int, _Offer]) -> int:
    return sum(offer.size - len(layers[index].weights) for index, offer in taken.items())


def _largest_unit(layer: Layer, spends_ram: bool, is_mapped: bool) -> int:
    """The most that a block and the scratch may take. A mapped block is never copied."""
    allowed = layer.block_bytes + layer.scratch_bytes + _ADDED_BYTES * spends_ram
    return allowed + _MAPPED_BLOCK * (is_mapped and spends_ram)


def _taken(
    layers: Sequence[Layer], choosers: dict[int, _Chooser], byte_cycles: float
) -> dict[int, _Offer]:
    """The offers that pay, least risky first, for as long as the worst frame stays quick."""
    paying = []
    for index, chooser in choosers.items():
        layer = layers[index]
        for offer in chooser.offers:
            added = byte_cycles * max(0, offer.size - len(layer.weights))
            if (gain := _WORTHWHILE * layer.cycles - offer.cycles - added) > 0:
                paying.append((gain, index, offer))
    best = {index: (gain, offer) for gain, index, offer in sorted(paying, key=lambda each: each[0])}
    risks = {index: offer.worst_cycles - layers[index].cycles for index, (_, offer) in best.items()}
    taken, allowance = {}, _MOST_SLOWDOWN * sum(each.cycles for each in layers)
    for index in sorted(best, key=lambda each: risks[each] / best[each][0]):
        if risks[index] <= allowance:
            taken[index], allowance = best[index][1], allowance - risks[index]
    return taken
