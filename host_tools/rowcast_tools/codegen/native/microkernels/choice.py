"""Chooses each convolution's microkernel by estimated cycles, and packs its weights."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from rowcast import layout

from ....ir.layer import ConvolutionSpec, aligned
from ....ir.ops.scaling_lines import fit_lines
from ....ir.scaling import Scaling
from ....ir.tensors import Int64Array
from ....targets.cores import NativeCore
from ..layers import NativeLayer
from . import mac16
from .base import BLOCK_WORDS, WORD_BYTES, Blocks, Microkernel
from .chained_pixels import CENTRE, ChainedPixels, chained_microkernels
from .dsp import REGISTERS, DspMicrokernel, may_scale
from .lane_scaling import fit_lanes
from .lanes import GroupedLanes
from .scalar import ScalarMicrokernel
from .sparse import SparsePixels, sparse_microkernels
from .thumb_lanes import ThumbLanes, rounds_by_carry
from .winograd import GROWTH, OUTPUTS, TAPS, DspWinograd, ThumbWinograd, Winograd, is_exact

_GATHER_CYCLES = 25  # for each window row of a patch
# Larger weights cost RAM and flash, and repay it only in a layer with many pixels.
_ADDED_BYTES_PER_PIXEL = 128
_LARGE_BLOCK = 4096  # bytes. From a file, a dense layer's block can be most of the arena
_WORTH_A_TAIL = 0.97  # a second microkernel doubles the code


def _least_waste(steps: int, most: int) -> int:
    """Chooses the steps per loop round: few cost more loop tests, and many cost more padding."""
    return min(range(most, 0, -1), key=lambda unroll: -(-steps // unroll) * (unroll + 0.2))


@dataclass
class _Chooser:
    """Lists the microkernels that could run one convolution, and estimates their cycles."""

    spec: ConvolutionSpec
    core: NativeCore
    spends_weights: bool  # whether the weights may grow, and take more RAM, for speed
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

        def blocked(values: Int64Array) -> Int64Array:
            grouped = values.reshape(spec.groups, self.outputs, -1)
            extra = depth - grouped.shape[2] if values.ndim == 2 else 0
            padding = [(0, 0), (0, -self.outputs % channels), (0, extra)]
            return np.pad(grouped, padding).reshape(-1, channels, *[depth] * (values.ndim - 1))

        if (channels, depth) not in self._blocks:
            scaling = Scaling(blocked(spec.scaling.multiplier), blocked(spec.scaling.exponent))
            self._blocks[channels, depth] = Blocks(
                blocked(spec.weights), blocked(spec.bias), scaling, len(spec.weights)
            )
        return self._blocks[channels, depth]

    def layer_for(self, microkernel: Microkernel) -> Blocks:
        return self.blocks(microkernel.channels, microkernel.depth_multiple)

    def parts(
        self, microkernel: Microkernel, lines: Int64Array | None = None
    ) -> list[tuple[Microkernel, Blocks]]:
        layer = self.layer_for(microkernel)
        if lines is not None:
            padding = [(0, 0), (0, -self.outputs % microkernel.channels), (0, 0)]
            lines = np.pad(lines.reshape(self.spec.groups, -1, 4), padding)
            layer = replace(layer, lines=lines.reshape(-1, microkernel.channels, 4))
        if not microkernel.rest:
            return [(microkernel, layer)]
        whole = layer.part(np.s_[:-1], microkernel.channels)
        last = layer.part(np.s_[-1:], microkernel.rest)
        return [(microkernel, whole), (microkernel.narrowed, last)]

    def unroll(self, step: int, most: int) -> int:
        steps: int = -(-self.spec.weights.shape[1] // step)
        return steps if steps <= most * 3 // 2 else _least_waste(steps, most)

    def microkernels(self, pixels: int) -> Iterator[Microkernel]:
        core, isa = self.core, self.core.isa
        if self.spends_weights:  # its patch is larger
            yield from sparse_microkernels(self.blocks(1, 1), core, pixels)
        if isa.has("set_sum"):
            layer, rows = self.blocks(1, mac16.STEP), self.spec.window.rows.taps
            may_grow = self.spends_weights and self.repays(self.spec.weights.size)
            yield from mac16.microkernels(layer, rows, self.inputs, pixels, may_grow)
        if isa.has("dot+"):
            for channels in range(1, min(4, (REGISTERS - 1) // (pixels + 1)) + 1):
                scaled = may_scale(self.blocks(channels, 4))
                unroll = self.unroll(4, 8 if pixels > 1 else 4)
                yield DspMicrokernel(pixels=pixels, channels=channels, unroll=unroll, scaled=scaled)
        elif pixels == 1:
            for channels in core.dense_channels:
                yield ScalarMicrokernel(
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
            if self.spends_weights:  # its code and its patch are larger
                yield from chained_microkernels(self.blocks(1, 1), core, pixels)
            spare = len(isa.registers) - 6
            # A mark of zero takes no register, but suits only weights that are seldom zero.
            mark = 0 if np.mean(self.spec.weights == 0) < 0.025 else -128
            for channels in range(1, min(4, (spare + 4) // (pixels + pixels // 2)) + 1):
                yield GroupedLanes(
                    pixels=pixels,
                    channels=channels,
                    longest=10,
                    mark=mark,
                    spare_registers=spare,
                    product_cycles=core.product_cycles,
                    weight_cycles=core.weight_cycles,
                )

    def repays(self, added_bytes: int) -> bool:
        pixels = self.spec.result.height * self.spec.result.width
        return added_bytes <= _ADDED_BYTES_PER_PIXEL * pixels

    def winograd_microkernels(self) -> Iterator[Microkernel]:
        spec, core, isa = self.spec, self.core, self.core.isa
        columns, width = spec.window.columns, spec.result.width
        suits = (columns.taps, columns.stride, columns.dilation, spec.groups) == (TAPS, 1, 1, 1)
        added = (GROWTH - 1) * spec.weights.size
        if not suits or not self.repays(added) or not is_exact(self.blocks(1, 1)):
            return
        kind = ThumbWinograd if isa.has("add_carry") else Winograd
        kind = DspWinograd if isa.has("dot+") and self.inputs % 2 == 0 else kind
        steps = spec.window.rows.taps * self.inputs // kind.together
        for runs in range(2 if kind is ThumbWinograd else 1, 5):
            # Share the row out as evenly as that many runs allow.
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

    def fitted(self, microkernel: Microkernel) -> Microkernel:
        run = self.spec.window.columns.taps * self.inputs
        # Whole words of a row are aligned only if every pixel is.
        whole_steps = (self.inputs if microkernel.step == 4 else run) % microkernel.step == 0
        ragged = self.outputs % microkernel.channels != 0
        return replace(
            microkernel,
            ragged=ragged,
            grouped=self.spec.groups > 1,
            packs_rows=whole_steps and not microkernel.reads_in_place,
        )

    def cycles(self, microkernel: Microkernel) -> tuple[float, float]:
        """The cycles to gather one patch, and the cycles for all the rest of its work."""
        layer, window = self.layer_for(microkernel), self.spec.window
        packings, products = zip(
            *(each.cycles(part) for each, part in self.parts(microkernel)), strict=True
        )
        packing, multiplying = packings[0], sum(products)
        gathering = packing * layer.weights.shape[2] + _GATHER_CYCLES * window.rows.taps
        finishing = self.core.value_cycles * microkernel.pixels * layer.used_channels
        return gathering * self.spec.groups, multiplying + finishing

    def line_up_bytes(self, microkernel: Microkernel, depth: int) -> int:
        """The scratch in which `convolve` puts inputs side by side before they are packed."""
        spec, columns = self.spec, self.spec.window.columns
        if not microkernel.packs_rows:
            return microkernel.pixels * depth
        if spec.groups == 1 == columns.dilation and not spec.parameters[layout.WINDOW_PADDED]:
            return 0
        if spec.groups == 1 and columns.extent == columns.taps:
            return ((microkernel.pixels - 1) * columns.stride + columns.taps) * self.inputs
        return microkernel.pixels * columns.taps * self.inputs

    def rows(self) -> Iterator[list[tuple[Microkernel, int]]]:
        """Lists the ways to cover a row, as microkernels and how many times each runs."""
        width = self.spec.result.width
        sizes = range(1, min(width, 8) + 1)
        for each in (self.fitted(each) for pixels in sizes for each in self.microkernels(pixels)):
            is_large = each.channels * self.spec.weights.shape[1] > _LARGE_BLOCK
            if each.pixels == 1 < each.channels and is_large and not self.spends_weights:
                continue
            whole, left = divmod(width, each.pixels)
            yield [(each, whole + bool(left))]
            if isinstance(each, ThumbLanes | SparsePixels):  # Their blocks suit only themselves.
                continue
            if left:
                yield [(each, whole), (replace(each, pixels=left), 1)]
            elif each.ragged and not each.grouped and self.outputs > each.channels:
                yield [(replace(each, ragged=False, rest=self.outputs % each.channels), whole)]
        for microkernel in self.winograd_microkernels() if self.spends_weights else ():
            yield [(microkernel, -(-width // microkernel.pixels))]

    def row_cycles(self, row: list[tuple[Microkernel, int]]) -> tuple[float, float]:
        costs = [np.multiply(self.cycles(microkernel), count) for microkernel, count in row]
        gathering, rest = np.sum(costs, axis=0)
        return float(gathering), float(rest)

    def price(self, row: list[tuple[Microkernel, int]]) -> float:
        """Cycles, with a surcharge for more code."""
        copies = len(row) + bool(row[0][0].rest) / 2
        return float(sum(self.row_cycles(row)) / _WORTH_A_TAIL**copies)


def convolution_layer(spec: ConvolutionSpec, core: NativeCore, spends_weights: bool) -> NativeLayer:
    chooser = _Chooser(spec, core, spends_weights)
    return _layer(chooser, min(chooser.rows(), key=chooser.price))


def plain_layer(spec: ConvolutionSpec, core: NativeCore) -> NativeLayer:
    """One product at a time, which takes the least code and scratch, and the smallest blocks."""
    chooser = _Chooser(spec, core, spends_weights=False)
    scalar = ScalarMicrokernel(
        pixels=1,
        channels=1,
        unroll=WORD_BYTES,
        product_cycles=core.product_cycles + core.weight_cycles,
        skips_zeros=False,
    )
    return _layer(chooser, [(chooser.fitted(scalar), spec.result.width)])


def _layer(chooser: _Chooser, row: list[tuple[Microkernel, int]]) -> NativeLayer:
    spec, core = chooser.spec, chooser.core
    microkernel, *tails = (each for each, _ in row)
    lines = None
    if core.isa.has("add_carry"):
        takes_lines = isinstance(microkernel, ThumbLanes | ThumbWinograd | SparsePixels)
        if takes_lines and (lines := fit_lines(spec)) is not None:
            microkernel = replace(microkernel, by_line=True)
    elif core.isa.has("high") and isinstance(microkernel, ChainedPixels) and not tails:
        lines = fit_lanes(spec, CENTRE, microkernel.bits)
        microkernel = replace(microkernel, by_lanes=lines is not None)
    layer, parts = chooser.layer_for(microkernel), chooser.parts(microkernel, lines)
    blocks = [block for each, part in parts for block in each.blocks(part)]
    size, depth = aligned(max(map(len, blocks)), microkernel.alignment), layer.weights.shape[2]
    packed = microkernel.packed_bytes(depth)
    assert isinstance(packed, int)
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
        block_channels=chooser.outputs if grouped else microkernel.channels,
        block_bytes=size * (len(blocks) // spec.groups if grouped else 1),
        scratch_bytes=packed
        + max(microkernel.spare_bytes, chooser.line_up_bytes(microkernel, depth)),
        alignment=microkernel.alignment,
        cycles=int(gathering + rest),
        cycles_per_pass=0 if grouped else int(gathering),
        skips_zeros=isinstance(microkernel, ScalarMicrokernel) and microkernel.skips_zeros,
        arguments=(("microkernel", microkernel), ("tails", tuple(tails))),
    )
