"""Convolutions and dense layers: each sum is a dot product, taken 16 bytes at a time.

No sum can saturate. The accumulator has 40 bits, and `within_kernel_range` has proved from the
weights that every sum, with its bias, stays within 30.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rowcast import layout

from ....ir.layer import ConvolutionSpec, aligned
from ....ir.tensors import STORED_OFFSET
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..layers import NativeLayer
from ..microkernels.base import stepping
from .rescaling import DIGIT_BITS, DIGIT_MASK, Range, Rescaler, blocked, lines_of
from .results import Results
from .writer import LANES, VECTOR_BYTES, Writer, vectorised

_SUM_BYTES = 4 * LANES
_MOST_HELD = 6  # vectors of a patch that stay in registers, beside two of weights
_MOST_PIXELS = 24
_CACHED_BYTES = 16384


@dataclass(frozen=True)
class DotMicrokernel:
    """Its patch has each pixel's inputs as signed bytes.

    A block is the weights of eight channels one after another, their biases, and their rescaling.
    """

    pixels: int
    rows: int
    run: int  # the inputs under one row of a window
    outputs: int  # of one group
    step: int  # bytes between output pixels
    rescaler: Rescaler

    @property
    def run_bytes(self) -> int:
        """Each run is padded to what one kind of store writes. The padding has no weight."""
        return aligned(self.run, 4 if self.run <= 4 else 8 if self.run <= 8 else VECTOR_BYTES)

    @property
    def patch_bytes(self) -> int:
        return aligned(self.rows * self.run_bytes, VECTOR_BYTES)

    @property
    def vectors(self) -> int:
        return self.patch_bytes // VECTOR_BYTES

    @property
    def held(self) -> int:
        return self.vectors if self.vectors <= _MOST_HELD else _MOST_HELD - 2

    @property
    def channels(self) -> int:
        return min(self.outputs, LANES)

    @property
    def block_bytes(self) -> int:
        return self.channels * self.patch_bytes + _SUM_BYTES + self.rescaler.size

    @property
    def results(self) -> Results:
        return Results(self.pixels, self.step, self.outputs)

    @property
    def sums_offset(self) -> int:
        """The scratch has the patches, a block's sums, the stash, and room to line up a run."""
        return self.pixels * self.patch_bytes

    @property
    def line_offset(self) -> int:
        return self.sums_offset + _SUM_BYTES + self.results.stash_bytes

    @property
    def group_bytes(self) -> int:
        return -(-self.outputs // LANES) * self.block_bytes

    @generator
    def pack(
        self,
        code: Builder,
        target: Expression,
        source: Expression,
        step: Expression,
        pixels: Expression,
    ) -> None:
        vectorised(code, self._pack, target, source, step - (self.run - 1), rounds=pixels)

    def _pack(self, writer: Writer, target: int, source: int, skip: int) -> None:
        """Copies a run for each pixel, from any address. The last load is of its last byte."""
        writer.selector.emit("store2", (), (target, writer.number(-0x7F80)), 0)
        flips = writer.copies(target, 0)
        whole, last = divmod(self.run - 1, VECTOR_BYTES)
        with writer.repeat():
            early = writer.load(source, VECTOR_BYTES if whole else last, "load16_aiming")
            late = writer.vector()

            def copy(step: int) -> None:
                values = writer.vector()
                writer.do("join_on", early, late, writes=[values, early])
                self._store(writer, target, writer.make("xor128", values, flips), step)

            if whole > 1:
                with writer.repeat(whole - 1):
                    writer.load(source, into=late)
                    copy(VECTOR_BYTES)
            if whole:
                writer.load(source, last, into=late)
                copy(VECTOR_BYTES)
            writer.do("load16_by", source, skip, writes=[late, source])
            copy(self.patch_bytes - whole * VECTOR_BYTES)

    def _store(self, writer: Writer, target: int, values: int, step: int) -> None:
        if self.run_bytes == 4:
            writer.selector.emit("store4", (), (target, writer.take("take_word", values, 0)), 0)
            writer.advance(target, step)
        else:
            writer.store(target, values, step, "store8" if self.run_bytes == 8 else "store16")

    @generator
    def multiply(
        self,
        code: Builder,
        patch: Expression,
        weights: Expression,
        channels: Expression,
        pixel: Expression,
        pixels: Expression,
    ) -> None:
        sums = code.settle(patch + self.sums_offset)
        end = code.settle(pixel + channels)
        size = channels if self.results.grain == LANES else channels + (LANES - 1) & -LANES
        size = LANES if self.outputs <= LANES else size
        with stepping(code, size, [(pixel, LANES), (weights, self.block_bytes)]) as (target, block):
            operands = (patch, block, sums)
            self.results.each_pixel(
                code, self._pixel, operands, target, end - target, sums + _SUM_BYTES, pixels
            )

    def _pixel(self, writer: Writer, patch: int, block: int, sums: int) -> int:
        weights = writer.offset(block)
        self._sums(writer, patch, weights, sums)
        cursor = writer.offset(sums)
        # The last products have loaded the biases too, but into registers that they still held.
        writer.advance(weights, -VECTOR_BYTES * min(2, self.vectors))
        parts = [writer.load(each) for each in (cursor, weights, cursor, weights)]
        singles = writer.offset(weights, self.rescaler.singles_offset)
        low, others = writer.make("add32", *parts[:2]), writer.make("add32", *parts[2:])
        writer.do("aim_right", writer.number(DIGIT_BITS))
        mask, first = writer.copies(singles), writer.load(weights)
        high, rest = writer.make("shift32", low), writer.make("shift32", others)
        writer.shuffle("unzip16", high, rest)
        writer.shuffle("unzip16", low, others)
        low = writer.make("and128", low, mask)
        return self.rescaler.write(writer, high, low, first, weights, singles)

    def _sums(self, writer: Writer, patch: int, weights: int, sums: int) -> None:
        """Two registers take turns at the weights, and each product loads for its next turn."""
        streamed, emit = self.vectors - self.held, writer.selector.emit
        turns = [writer.load(weights) for _ in range(min(2, self.vectors))]
        turns = turns[::-1] if self.vectors % 2 else turns
        held = [writer.load(patch) for _ in range(self.held)]

        def product(parity: int, inputs: int) -> None:
            factors = turns[parity], inputs
            writer.load(weights, name="load_dot", factors=factors, into=turns[parity])

        def dot() -> None:
            writer.do("clear_dot")
            # The pointer ends where it began, ready for the next channel.
            steps = [*[VECTOR_BYTES] * (streamed - 1), -VECTOR_BYTES * (streamed - 1)]
            first = writer.load(patch, steps[0]) if streamed else None
            for index, inputs in enumerate(held):
                product(index & 1, inputs)
            if first is not None:
                writer.stream(patch, steps[1:], first, product)

        if self.vectors <= 2:
            total = None
            for channel in range(self.channels):
                dot()
                if total is not None:
                    writer.do("store4", sums, total, constant=4 * channel - 4)
                total = writer.take("take_dot", writer.number(0))
            assert total is not None
            emit("store4", (), (sums, total), 4 * self.channels - 4)
            return
        cursor = writer.offset(sums, -4)
        with writer.repeat(self.channels):
            dot()
            writer.do("+i", cursor, writes=[cursor], constant=4)
            emit("store4", (), (cursor, writer.take("take_dot", writer.number(0))), 0)
        writer.advance(patch, VECTOR_BYTES * streamed)


def _is_scattered(spec: ConvolutionSpec) -> bool:
    return spec.groups > 1 or spec.window.columns.extent != spec.window.columns.taps


def _row_cycles(spec: ConvolutionSpec, kernel: DotMicrokernel) -> tuple[float, float]:
    """The cycles to gather the patches of one row of one group, and to multiply them."""
    width, columns = spec.result.width, spec.window.columns
    patches, inputs = -(-width // kernel.pixels), spec.source.channels // spec.groups
    lefts = np.arange(width) * columns.stride - columns.padding
    lined = int(np.sum((lefts < 0) | (lefts + columns.extent > spec.source.width)))
    lined = width if _is_scattered(spec) else lined
    lining = 25 + columns.taps * (10 + inputs * (4 if inputs % 4 else 1))
    packing = 4 + 5 * -(-kernel.run // VECTOR_BYTES)
    gathering = kernel.rows * (patches * 25 + lined * lining + width * packing)
    dots = kernel.channels * (2 * kernel.vectors - kernel.held + 4) + kernel.held
    pixel = dots + 24 + kernel.rescaler.instructions + kernel.results.instructions
    blocks = -(-kernel.outputs // LANES)
    return gathering, patches * (20 + blocks * 12) + width * blocks * pixel


def dot_layer(spec: ConvolutionSpec, scratch_bytes: int) -> NativeLayer | None:
    """It takes as many pixels at once as have their patches in about `scratch_bytes`."""
    if (lines := lines_of(spec.scaling)) is None:
        return None
    (channels, depth), rows, limits = spec.weights.shape, spec.window.rows.taps, Range.of(spec)
    outputs, groups = channels // spec.groups, spec.groups
    kernel = DotMicrokernel(1, rows, depth // rows, outputs, channels, Rescaler.of(lines, limits))

    # Large weights are read as seldom as can be, for they may have to cross a slow bus each time.
    scratch_bytes *= 2 if spec.weights.size > _CACHED_BYTES else 1
    most = min(max(1, scratch_bytes // kernel.patch_bytes), _MOST_PIXELS)
    kernel = replace(kernel, pixels=-(-spec.result.width // -(-spec.result.width // most)))

    runs = spec.weights.reshape(channels, rows, -1)
    weights = np.pad(runs, [(0, 0), (0, 0), (0, kernel.run_bytes - kernel.run)])
    weights = weights.reshape(channels, -1)
    weights = np.pad(weights, [(0, 0), (0, -weights.shape[1] % VECTOR_BYTES)])
    if kernel.vectors % 2 and kernel.vectors > 1:
        # The second register is then the first to be free for the next channel.
        weights[:, : 2 * VECTOR_BYTES] = np.roll(weights[:, : 2 * VECTOR_BYTES], VECTOR_BYTES, 1)
    bias = spec.bias + STORED_OFFSET * spec.weights.sum(axis=1)
    parts = (
        blocked(weights, groups)[:, : kernel.channels].astype(np.int8),
        blocked(bias, groups).astype("<i4"),
        kernel.rescaler.numbers(lines, limits, groups, DIGIT_MASK).astype("<i2"),
    )
    packed = np.hstack([each.reshape(len(each), -1).view(np.uint8) for each in parts])
    gathering, rest = (groups * spec.result.height * each for each in _row_cycles(spec, kernel))
    lines_up = _is_scattered(spec) or spec.parameters[layout.WINDOW_PADDED]
    return NativeLayer(
        "vector_convolve",
        {
            **spec.parameters,
            layout.CONV_GROUP_INPUTS: spec.source.channels // groups,
            layout.CONV_GROUP_OUTPUTS: outputs,
        },
        packed.tobytes(),
        block_channels=outputs if groups > 1 else LANES,
        block_bytes=kernel.group_bytes if groups > 1 else kernel.block_bytes,
        scratch_bytes=kernel.line_offset + kernel.run * lines_up,
        alignment=VECTOR_BYTES,
        cycles=int(gathering + rest),
        cycles_per_pass=0 if groups > 1 else int(gathering),
        arguments=(("microkernel", kernel),),
    )
