"""Chooses each convolution's tile by estimated cycles, and packs its weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from rowcast import layout

from ....ir.layer import ConvolutionSpec, aligned
from ....ir.ops.scaling import Int64Array, Scaling
from ....targets.cores import NativeCore
from ..layers import NativeLayer
from .base import BLOCK_WORDS, Blocks, Tile
from .dsp import REGISTERS, DspTile, may_scale
from .lanes import GroupedLanes
from .lines import fit_lines
from .scalar import ScalarTile
from .thumb_lanes import ThumbLanes, rounds_by_carry
from .winograd import GROWTH, OUTPUTS, TAPS, DspWinograd, ThumbWinograd, WinogradTile, is_exact

_GATHER_CYCLES = 25  # per window row of a tile
# Larger weights cost RAM and flash, and repay it only in a layer with many pixels.
_ADDED_BYTES_PER_PIXEL = 128
_ROOMY_BLOCK = 4096  # bytes. From a file, a dense layer's block can be most of the arena
_WORTH_A_TAIL = 0.97  # a second tile doubles the code


def _least_waste(steps: int, most: int) -> int:
    """Padding the depth to a whole number of rounds costs products, and rounds cost tests."""
    return min(range(most, 0, -1), key=lambda unroll: -(-steps // unroll) * (unroll + 0.2))


@dataclass
class _Chooser:
    """`roomy` spends code on speed. Otherwise tiles are short, and alike so that layers share.

    `transforms` spends weights, and RAM for them, on speed too.
    """

    spec: ConvolutionSpec
    core: NativeCore
    roomy: bool
    transforms: bool
    _blocks: dict[tuple[int, int], Blocks] = field(default_factory=dict)

    @property
    def outputs(self) -> int:
        return len(self.spec.weights) // self.spec.groups

    @property
    def inputs(self) -> int:
        return self.spec.source.channels // self.spec.groups

    def blocks(self, channels: int, multiple: int) -> Blocks:
        spec = self.spec
        depth = aligned(spec.weights.shape[1], multiple)

        def blocked(values: Int64Array, fill: int = 0) -> Int64Array:
            grouped = values.reshape(spec.groups, self.outputs, -1)
            extra = depth - grouped.shape[2] if values.ndim == 2 else 0
            padding = [(0, 0), (0, -self.outputs % channels), (0, extra)]
            padded = np.pad(grouped, padding, constant_values=fill)
            return padded.reshape(-1, channels, *[depth] * (values.ndim - 1))

        if (channels, depth) not in self._blocks:
            scaling = Scaling(blocked(spec.scaling.multiplier), blocked(spec.scaling.exponent))
            self._blocks[channels, depth] = Blocks(
                blocked(spec.weights), blocked(spec.bias), scaling, len(spec.weights)
            )
        return self._blocks[channels, depth]

    def layer_for(self, tile: Tile) -> Blocks:
        return self.blocks(tile.channels, tile.depth_multiple)

    def parts(self, tile: Tile) -> list[tuple[Tile, Blocks]]:
        layer = self.layer_for(tile)
        if not tile.rest:
            return [(tile, layer)]
        whole, last = layer.part(np.s_[:-1], tile.channels), layer.part(np.s_[-1:], tile.rest)
        return [(tile, whole), (tile.narrowed, last)]

    def unroll(self, step: int, most: int) -> int:
        if not self.roomy:
            return 1 if step == 4 else 2
        steps: int = -(-self.spec.weights.shape[1] // step)
        return steps if steps <= most * 3 // 2 else _least_waste(steps, most)

    def tiles(self, pixels: int) -> Iterator[Tile]:
        core, isa = self.core, self.core.isa
        if isa.has("dot+"):
            for channels in range(1, min(4, (REGISTERS - 1) // (pixels + 1)) + 1):
                scaled = may_scale(self.blocks(channels, 4))
                unroll = self.unroll(4, 8 if pixels > 1 else 4)
                yield DspTile(pixels=pixels, channels=channels, unroll=unroll, scaled=scaled)
        elif pixels == 1:
            for channels in core.dense_channels:
                yield ScalarTile(
                    pixels=1,
                    channels=channels,
                    unroll=self.unroll(1, min(8, 20 // channels)),
                    product_cycles=core.product_cycles + core.weight_cycles,
                    skips_zeros=channels > 2 and not self.spec.parameters[layout.IN_FILL],
                )
        elif isa.has("add_carry"):
            if (pairs := (pixels + 1) // 2) <= 3:
                by_carry = rounds_by_carry(self.blocks(1, 2))
                unroll = self.unroll(2, 8 if pairs < 3 else 4)
                yield ThumbLanes(
                    pixels=pixels, channels=4 * pairs, unroll=unroll, by_carry=by_carry
                )
        else:
            spare = len(isa.registers) - 6
            # A mark of zero takes no register, but suits only weights that are seldom zero.
            mark = 0 if self.roomy and np.mean(self.spec.weights == 0) < 0.025 else -128
            for channels in range(1, min(4, (spare + 4) // (pixels + pixels // 2)) + 1):
                yield GroupedLanes(
                    pixels=pixels,
                    channels=channels,
                    longest=10 if self.roomy else 6,
                    mark=mark,
                    spare_registers=spare,
                    product_cycles=core.product_cycles,
                    weight_cycles=core.weight_cycles,
                )

    def winograd_tiles(self) -> Iterator[Tile]:
        spec, core, isa = self.spec, self.core, self.core.isa
        columns, width = spec.window.columns, spec.result.width
        suits = (columns.taps, columns.stride, columns.dilation, spec.groups) == (TAPS, 1, 1, 1)
        added = (GROWTH - 1) * spec.weights.size
        pixels = spec.result.height * width
        if not suits or added > _ADDED_BYTES_PER_PIXEL * pixels or not is_exact(self.blocks(1, 1)):
            return
        kind = ThumbWinograd if isa.has("add_carry") else WinogradTile
        kind = DspWinograd if isa.has("dot+") and self.inputs % 2 == 0 else kind
        steps = spec.window.rows.taps * self.inputs // kind.together
        for runs in range(2 if kind is ThumbWinograd else 1, 5):
            # As even a share of the row as that many runs allow.
            pixels = -(-width // -(-width // (OUTPUTS * runs)))
            if pixels <= OUTPUTS * (runs - 1):
                continue
            fitting = range(1, min(8, (len(isa.registers) - 4) // (runs + 1)) + 1)
            for channels in [2 * runs] if kind is ThumbWinograd else fitting:
                most = 12 if kind is ThumbWinograd else max(2, 48 // (runs * channels))
                yield kind(
                    pixels=pixels,
                    channels=channels,
                    unroll=_least_waste(steps, most),
                    ragged=self.outputs % channels != 0,
                    packs_rows=True,
                    rows=spec.window.rows.taps,
                    inputs=self.inputs,
                    product_cycles=core.product_cycles,
                    weight_cycles=core.weight_cycles,
                )

    def fitted(self, tile: Tile) -> Tile:
        run = self.spec.window.columns.taps * self.inputs
        # Whole words of a row are aligned only if every pixel is.
        whole_steps = (self.inputs if tile.step == 4 else run) % tile.step == 0
        ragged = self.outputs % tile.channels != 0 or not self.roomy
        return replace(
            tile,
            ragged=ragged,
            grouped=self.spec.groups > 1,
            packs_rows=whole_steps and not tile.reads_in_place,
        )

    def cycles(self, tile: Tile) -> tuple[float, float]:
        """For one patch: gathering it, and all the rest."""
        layer, window = self.layer_for(tile), self.spec.window
        packings, products = zip(
            *(each.cycles(part) for each, part in self.parts(tile)), strict=True
        )
        packing, multiplying = packings[0], sum(products)
        gathering = packing * layer.weights.shape[2] + _GATHER_CYCLES * window.rows.taps
        finishing = self.core.value_cycles * tile.pixels * layer.used_channels
        return gathering * self.spec.groups, multiplying + finishing

    def rows(self) -> Iterator[list[tuple[Tile, int]]]:
        """Ways to cover a row: each tile, and how many times it runs."""
        width = self.spec.result.width
        sizes = range(1, min(width, 8) + 1) if self.roomy else [min(width, 4)]
        for tile in (self.fitted(each) for pixels in sizes for each in self.tiles(pixels)):
            block = tile.channels * self.spec.weights.shape[1]
            if tile.pixels == 1 < tile.channels and block > _ROOMY_BLOCK and not self.transforms:
                continue
            whole, left = divmod(width, tile.pixels)
            yield [(tile, whole + bool(left))]
            if not self.roomy or isinstance(tile, ThumbLanes):
                continue
            if left:
                yield [(tile, whole), (replace(tile, pixels=left), 1)]
            elif tile.ragged and not tile.grouped and self.outputs > tile.channels:
                yield [(replace(tile, ragged=False, rest=self.outputs % tile.channels), whole)]
        for tile in self.winograd_tiles() if self.transforms else ():
            yield [(tile, -(-width // tile.pixels))]

    def row_cycles(self, row: list[tuple[Tile, int]]) -> tuple[float, float]:
        costs = [np.multiply(self.cycles(tile), count) for tile, count in row]
        gathering, rest = np.sum(costs, axis=0)
        return float(gathering), float(rest)

    def price(self, row: list[tuple[Tile, int]]) -> float:
        """Cycles, with a surcharge for more code."""
        copies = len(row) + bool(row[0][0].rest) / 2
        return float(sum(self.row_cycles(row)) / _WORTH_A_TAIL**copies)


def convolution_layer(
    spec: ConvolutionSpec, core: NativeCore, roomy: bool, transforms: bool
) -> NativeLayer:
    chooser = _Chooser(spec, core, roomy, transforms)
    row = min(chooser.rows(), key=chooser.price)
    tile, *tails = (each for each, _ in row)
    layer, parts = chooser.layer_for(tile), chooser.parts(tile)
    lines = fit_lines(spec) if roomy and isinstance(tile, ThumbLanes | ThumbWinograd) else None
    if lines is not None:
        tile = replace(tile, by_line=True)
        padding = [(0, 0), (0, -chooser.outputs % tile.channels), (0, 0)]
        parts = [(tile, replace(layer, lines=np.pad(lines.reshape(spec.groups, -1, 4), padding)))]
    blocks = [block for each, part in parts for block in each.blocks(part)]
    size, depth = aligned(max(map(len, blocks))), layer.weights.shape[2]
    columns, packed = spec.window.columns, tile.packed_bytes(depth)
    assert isinstance(packed, int)
    staged = tile.pixels * (columns.taps * chooser.inputs if tile.packs_rows else depth)
    if tile.packs_rows and spec.groups == 1 and columns.extent == columns.taps:
        staged = ((tile.pixels - 1) * columns.stride + columns.taps) * chooser.inputs
    stages = not tile.packs_rows or spec.parameters[layout.WINDOW_PADDED] or spec.groups > 1
    stages = stages or spec.window.columns.dilation > 1
    gathering, rest = (spec.result.height * each for each in chooser.row_cycles(row))
    grouped = spec.groups > 1
    return NativeLayer(
        "convolve",
        {
            **spec.parameters,
            layout.CONV_GROUP_INPUTS: chooser.inputs,
            layout.CONV_GROUP_OUTPUTS: chooser.outputs,
            layout.CONV_DEPTH: depth,
            BLOCK_WORDS: size // 4,
        },
        b"".join(block.ljust(size, b"\0") for block in blocks),
        block_channels=chooser.outputs if grouped else tile.channels,
        block_bytes=size * (len(blocks) // spec.groups if grouped else 1),
        scratch_bytes=packed + max(tile.spare_bytes, staged if stages else 0),
        cycles=int(gathering + rest),
        cycles_per_pass=0 if grouped else int(gathering),
        arguments=(("tile", tile), ("tails", tuple(tails))),
    )
