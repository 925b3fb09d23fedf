"""Depthwise convolutions and pools: eight channels at once, one in each lane.

The source pixels under a few windows are first widened to halfwords in a strip, column by column
and with their padding. So one loop serves every position, alignment and number of channels.
A lane has 40 bits, and `within_kernel_range` has proved that every sum stays within 30.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rowcast import layout
from rowcast.kernels.memory import channel_range, load_address, parameter
from rowcast.kernels.window import row_slots

from ....ir.layer import ConvolutionSpec
from ....ir.spans import Span
from ....ir.tensors import Int64Array
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation
from ..layers import NativeLayer
from ..library import intrinsic
from ..microkernels.base import stepping
from .rescaling import DIGIT_BITS, Lines, Range, Rescaler, blocked, lane_image
from .results import Results
from .writer import LANES, VECTOR_BYTES, Writer, vectorised

_IMAGE_BYTES = 3 * VECTOR_BYTES
_MOST_TAPS = 128


@dataclass(frozen=True)
class Channelwise:
    """A block is its biases, a vector of weights for each tap, and its rescaling.

    Without a rescaler it finds each window's maximum, and a block is just the limits of a result.
    """

    rows: int
    columns: Span
    source_width: int
    width: int
    channels: int
    pixels: int  # that one strip serves
    padded: bool
    rescaler: Rescaler | None
    block_step: int = 0  # in bytes. A pool has one block for all its channels

    @property
    def strip_columns(self) -> int:
        return (self.pixels - 1) * self.columns.stride + self.columns.extent

    @property
    def column_bytes(self) -> int:
        return self.rows * VECTOR_BYTES

    @property
    def strip_bytes(self) -> int:
        return self.strip_columns * self.column_bytes

    @property
    def results(self) -> Results:
        return Results(self.pixels, self.channels, self.channels)

    @property
    def row_cycles(self) -> int:
        taps = self.rows * self.columns.taps
        pixel = 2 * taps + 8 + (self.rescaler.instructions + 20 if self.rescaler else 0)
        staging = self.rows * (14 + self.strip_columns * (6 if self.channels % LANES else 4))
        strip = 40 + staging + self.pixels * (pixel + self.results.instructions)
        return strip * -(-self.width // self.pixels) * -(-self.channels // LANES)

    def fill_strip(
        self, code: Builder, call: Expression, strip: Expression, x: Expression, first: Expression
    ) -> None:
        """Widens the source under the windows from column `x` on, for the block at `first`."""
        left = x * self.columns.stride - self.columns.padding
        before, inside = 0, self.strip_columns  # type: tuple[Expression, Expression]
        fill = code.settle(code.call(parameter, call, layout.IN_FILL))

        def pad(target: Expression, count: Expression, step: int) -> None:
            def write(writer: Writer, target: int, value: int) -> None:
                writer.selector.emit("store2", (), (target, value), 0)
                values = writer.copies(target, 0)
                with writer.repeat():
                    writer.store(target, values, step)

            with code.when(tree.binary(">", count, 0)):
                vectorised(code, write, target, fill, rounds=count)

        if self.padded:
            before = _limited(code, 0 - left, self.strip_columns)
            end = _limited(code, self.source_width - left, self.strip_columns)
            inside = code.settle(end - before)
            pad(strip, before * self.rows, VECTOR_BYTES)
            after = (self.strip_columns - end) * self.rows
            pad(end * self.column_bytes + strip, code.settle(after), VECTOR_BYTES)
        offset = code.settle((left + before) * self.channels + first)
        last = LANES - 1
        if self.channels % LANES:
            last = code.settle(intrinsic("least", self.channels - 1 - first, last))
        slots = code.call(row_slots, call).start
        pointers = [
            (slots, layout.ADDRESS_BYTES),
            (before * self.column_bytes + strip, VECTOR_BYTES),
        ]
        with (
            code.when(tree.binary(">", inside, 0)),
            stepping(code, self.rows * layout.ADDRESS_BYTES, pointers) as (slot, target),
        ):
            row = code.settle(tree.load(4, slot, 0))
            with code.when(row if self.padded else 1):
                self._widen_row(code, target, code.settle(row + offset), inside, last)
            if self.padded:
                with code.otherwise():
                    pad(target, inside, self.column_bytes)

    def _widen_row(
        self,
        code: Builder,
        target: Expression,
        source: Expression,
        count: Expression,
        last: Expression,
    ) -> None:
        def write(writer: Writer, target: int, source: int, *odd: int) -> None:
            step, last = odd or (self.channels, None)
            with writer.repeat():
                writer.store(target, writer.widened(source, step, last), self.column_bytes)

        # Even with whole blocks of channels, a caller's frame may be unaligned.
        whole = not self.channels % LANES
        with code.when(source & LANES - 1 if whole else 1):
            vectorised(code, write, target, source, self.channels - last, last, rounds=count)
        if whole:
            with code.otherwise():
                vectorised(code, write, target, source, rounds=count)

    def pixel(self, writer: Writer, strip: int, block: int, spare: int) -> int:
        columns, size = self.columns, self.column_bytes
        places = [
            column * size + row * VECTOR_BYTES
            for column in range(0, columns.extent, columns.dilation)
            for row in range(self.rows)
        ]
        first_step, *steps = np.diff([*places, columns.stride * size]).tolist()
        numbers, first = writer.offset(block), writer.load(strip, first_step)
        if not self.rescaler:
            best, highest = writer.copies(numbers), writer.copies(numbers)
            writer.stream(
                strip, steps, first, lambda _, each: writer.do("most16", best, each, writes=[best])
            )
            result = writer.make("least16", best, highest)
            writer.shuffle("unzip8", result, highest)
            return result
        writer.move_lanes("load", numbers, _IMAGE_BYTES)
        weights = writer.load(numbers)

        def product(_parity: int, inputs: int) -> None:
            writer.load(numbers, name="load_lanes+", factors=(weights, inputs), into=weights)

        writer.stream(strip, steps, first, product)
        singles = writer.selector.fresh()
        writer.offset(numbers, self.rescaler.singles_offset - VECTOR_BYTES, singles)
        # Taking the high digit shifts the low one away, so the sums are put back afterwards.
        writer.move_lanes("store", spare, 0)
        high = writer.make("take_lanes", writer.number(DIGIT_BITS))
        base = writer.copies(singles)
        writer.move_lanes("load", spare, 0)
        writer.do("lanes+", high, base)
        low = writer.make("take_lanes", writer.number(0))
        return self.rescaler.write(writer, high, low, weights, numbers, singles)


def _limited(code: Builder, value: Expression, most: int) -> Expression:
    if isinstance(value, int):
        return min(max(value, 0), most)
    limited: Expression = code.settle(intrinsic("least", intrinsic("most", value, 0), most))
    return limited


@generator
def vector_channels(code: Builder, call: Expression, microkernel: Channelwise) -> None:
    first, count = code.settle(code.call(channel_range, call))
    row, weights, spare = (
        code.settle(code.call(load_address, call, word))
        for word in (layout.CALL_OUTPUT, layout.CALL_WEIGHTS, layout.CALL_SCRATCH)
    )
    strip, pixels = spare + _IMAGE_BYTES, microkernel.pixels
    size = count + (LANES - 1) & -LANES if microkernel.channels > LANES else LANES
    span = -(-microkernel.width // pixels) * pixels
    with (
        stepping(code, size, [(first, LANES), (weights, microkernel.block_step)]) as (at, block),
        stepping(code, span, [(0, pixels)]) as (x,),
    ):
        if span != microkernel.width:  # The last strip overlaps the one before it.
            x = code.settle(Operation("least", (x, microkernel.width - pixels)))
        microkernel.fill_strip(code, call, strip, x, at)
        target = code.settle(x * microkernel.channels + row + at)
        left, stash = microkernel.channels - at, strip + microkernel.strip_bytes
        operands = (strip, block, spare)
        microkernel.results.each_pixel(
            code, microkernel.pixel, operands, target, left, stash, pixels
        )


def channelwise_layer(
    spec: ConvolutionSpec, lines: Lines | None, scratch_bytes: int
) -> NativeLayer | None:
    """A pool's `spec` has one channel's weights. Without `lines`, it is a max pool."""
    window, (height, width, channels), limits = spec.window, spec.result, Range.of(spec)
    if window.taps > _MOST_TAPS or window.rows.taps * window.columns.extent > 2 * _MOST_TAPS:
        return None
    rescaler = lines and Rescaler.of(lines, limits)
    if lines and rescaler:
        by_column = spec.weights.reshape(-1, window.rows.taps, window.columns.taps).swapaxes(1, 2)
        weights = blocked(by_column.reshape(-1, window.taps)).swapaxes(1, 2)
        numbers = rescaler.numbers(lines, limits, 1, -1 << DIGIT_BITS)
        parts = lane_image(blocked(spec.bias)), weights.reshape(len(weights), -1), numbers
        blocks: Int64Array = np.hstack(parts)
    else:
        blocks = np.resize([limits.lowest, limits.highest], (1, LANES))
    padded = bool(spec.parameters[layout.WINDOW_PADDED])
    step = 2 * blocks.shape[1] * (spec.groups > 1)
    single = Channelwise(
        window.rows.taps,
        window.columns,
        spec.source.width,
        width,
        channels,
        1,
        padded,
        rescaler,
        step,
    )
    choices = [replace(single, pixels=pixels) for pixels in range(2, min(width, 64) + 1)]
    fitting = [each for each in choices if each.strip_bytes <= scratch_bytes]
    kernel = min([single, *fitting], key=lambda each: each.row_cycles)
    return NativeLayer(
        "vector_channels",
        spec.parameters,
        blocks.astype("<i2").tobytes(),
        block_channels=LANES if step else 0,
        block_bytes=step,
        scratch_bytes=_IMAGE_BYTES + kernel.strip_bytes + kernel.results.stash_bytes,
        alignment=VECTOR_BYTES,
        cycles=height * kernel.row_cycles,
        cycles_per_pass=height * 30,
        arguments=(("microkernel", kernel),),
    )
