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
from .rescaling import DIGIT_BASE, Lines, Range, Rescaler, blocked, lane_image
from .results import Results
from .writer import IMAGE_BYTES, LANES, VECTOR_BYTES, Writer, vectorised

_MOST_TAPS = 128


@dataclass(frozen=True)
class Channelwise:
    """A block is its biases, a vector of weights for each tap, and its rescaling.

    Without a rescaler it finds each window's maximum, and a block is just the limits of a result.
    With a `multiplier`, a block opens with masks that say which lanes take each source channel.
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
    multiplier: int = 1  # the result channels that each source channel makes

    @property
    def masks(self) -> int:
        if self.multiplier == 1:
            return 0
        sources = blocked(np.arange(self.channels) // self.multiplier)
        return int((sources.max(axis=1) - sources[:, 0]).max()) + 1

    @property
    def source_channels(self) -> int:
        return self.channels // self.multiplier

    @property
    def overhangs(self) -> bool:
        """Whether any window passes the left or right edge."""
        last = (self.width - 1) * self.columns.stride + self.columns.extent - self.columns.padding
        return self.columns.padding > 0 or last > self.source_width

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
        widening = self.masks + 9 if self.masks else 6 if self.channels % LANES else 4
        staging = self.rows * (14 + self.strip_columns * widening)
        strip = 40 + staging + self.pixels * (pixel + self.results.cycles)
        return strip * -(-self.width // self.pixels) * -(-self.channels // LANES)

    def fill_strip(
        self,
        code: Builder,
        call: Expression,
        strip: Expression,
        x: Expression,
        first: Expression,
        block: Expression,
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

        if self.padded and self.overhangs:
            before = _limited(code, 0 - left, self.strip_columns)
            end = _limited(code, self.source_width - left, self.strip_columns)
            inside = code.settle(end - before)
            pad(strip, before * self.rows, VECTOR_BYTES)
            after = (self.strip_columns - end) * self.rows
            pad(end * self.column_bytes + strip, code.settle(after), VECTOR_BYTES)
        if self.masks:
            first = code.settle(code.divide(first, self.multiplier))
        offset = code.settle((left + before) * self.source_channels + first)
        last = LANES - 1
        if self.channels % LANES or self.masks:
            last = code.settle(intrinsic("least", self.source_channels - 1 - first, last))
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
                self._widen_row(code, target, code.settle(row + offset), inside, last, block)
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
        block: Expression,
    ) -> None:
        def write(writer: Writer, target: int, source: int, *odd: int) -> None:
            step, last = odd or (self.channels, None)
            with writer.repeat():
                writer.store(target, writer.widened(source, step, last), self.column_bytes)

        def spread(writer: Writer, target: int, source: int, step: int, last: int, at: int) -> None:
            masks = [writer.load(at) for _ in range(self.masks)]
            with writer.repeat():
                values = writer.widened(source, step, last)
                writer.do("clear_lanes")
                for lane, mask in enumerate(masks):
                    writer.do("lanes_by+", mask, values, constant=lane)
                writer.store(target, writer.make("take_lanes", writer.number(0)), self.column_bytes)

        if self.masks:
            step = self.source_channels - last
            vectorised(code, spread, target, source, step, last, block, rounds=count)
            return
        # Even with whole blocks of channels, a caller's frame may be unaligned.
        whole = not self.channels % LANES and self.strip_columns > 1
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
        writer.move_lanes("load", numbers, IMAGE_BYTES)
        weights = writer.load(numbers)

        def product(_parity: int, inputs: int) -> None:
            writer.load(numbers, name="load_lanes+", factors=(weights, inputs), into=weights)

        writer.stream(strip, steps, first, product)
        return self.rescaler.write_from_lanes(writer, weights, numbers, spare)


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
    strip, pixels = spare + IMAGE_BYTES, microkernel.pixels
    size = count + (LANES - 1) & -LANES if microkernel.channels > LANES else LANES
    span = -(-microkernel.width // pixels) * pixels
    with (
        stepping(code, size, [(first, LANES), (weights, microkernel.block_step)]) as (at, block),
        stepping(code, span, [(0, pixels)]) as (x,),
    ):
        if span != microkernel.width:  # The last strip overlaps the one before it.
            x = code.settle(Operation("least", (x, microkernel.width - pixels)))
        microkernel.fill_strip(code, call, strip, x, at, block)
        target = code.settle(x * microkernel.channels + row + at)
        left, stash = microkernel.channels - at, strip + microkernel.strip_bytes
        operands = (strip, block + VECTOR_BYTES * microkernel.masks, spare)
        microkernel.results.each_pixel(
            code, microkernel.pixel, operands, target, left, stash, pixels
        )


def channelwise_layer(
    spec: ConvolutionSpec, lines: Lines | None, scratch_bytes: int
) -> NativeLayer | None:
    """A pool's `spec` has one channel's weights. Without `lines`, it is a max pool."""
    window, (height, width, channels), limits = spec.window, spec.result, Range.of(spec.parameters)
    if window.taps > _MOST_TAPS or window.rows.taps * window.columns.extent > 2 * _MOST_TAPS:
        return None
    rescaler = lines and Rescaler.of(lines, limits)
    if lines and rescaler:
        by_column = spec.weights.reshape(-1, window.rows.taps, window.columns.taps).swapaxes(1, 2)
        weights = blocked(by_column.reshape(-1, window.taps)).swapaxes(1, 2)
        numbers = rescaler.numbers(lines, limits, 1, DIGIT_BASE)
        parts = lane_image(blocked(spec.bias)), weights.reshape(len(weights), -1), numbers
        blocks: Int64Array = np.hstack(parts)
    else:
        blocks = np.resize([limits.lowest, limits.highest], (1, LANES))
    single = Channelwise(
        window.rows.taps,
        window.columns,
        spec.source.width,
        width,
        channels,
        1,
        bool(spec.parameters[layout.WINDOW_PADDED]),
        rescaler,
        multiplier=channels // spec.source.channels,
    )
    if single.masks:
        sources = blocked(np.arange(channels) // single.multiplier)
        masks = [sources - sources[:, :1] == each for each in range(single.masks)]
        blocks = np.hstack([*masks, blocks])
    step = 2 * blocks.shape[1] * (spec.groups > 1)
    single = replace(single, block_step=step)
    choices = [replace(single, pixels=pixels) for pixels in range(2, min(width, 64) + 1)]
    fitting = [each for each in choices if each.strip_bytes <= scratch_bytes]
    kernel = min([single, *fitting], key=lambda each: each.row_cycles)
    return NativeLayer(
        "vector_channels",
        spec.parameters,
        blocks.astype("<i2").tobytes(),
        block_channels=LANES if step else 0,
        block_bytes=step,
        scratch_bytes=IMAGE_BYTES + kernel.strip_bytes + kernel.results.stash_bytes,
        alignment=VECTOR_BYTES,
        cycles=height * kernel.row_cycles,
        cycles_per_pass=height * 30,
        arguments=(("microkernel", kernel),),
    )
