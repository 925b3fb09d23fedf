"""Scales a camera's frame, eight result pixels at once, as `kernels/resample.py` does.

Scalar code gathers the source pixels under each tap into vectors. The lanes convert them, blend
along each row, and blend the rows. A blend keeps `MIDDLE`, since its weights add up to one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rowcast import layout
from rowcast.kernels import pixels, resample
from rowcast.kernels.memory import fill_bytes, load_address, output_row, parameter
from rowcast.viper import ptr16, ptr32, viper

from ....ir.layer import Layer, padded
from ....ir.ops.resample import Resample
from ....ir.tensors import Shape
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..layers import NativeLayer
from .colours import MIDDLE, Colours
from .rescaling import blocked
from .writer import LANES, VECTOR_BYTES, Writer, vectorised

_MOST_TAPS = 7
_HEADER_BYTES = VECTOR_BYTES  # The weights open with a vector for rounding, and then the colours'.


@dataclass(frozen=True)
class Resampler:
    """The scratch has a vector for each component of each column tap, and then of each row tap.

    A block of weights is the byte offsets of eight columns, and then a vector for each tap.
    """

    colours: Colours
    step: int  # the bytes of a source pixel
    column_taps: int
    row_taps: int
    channels: tuple[int, ...]  # the component that each takes

    @property
    def tap_bytes(self) -> int:
        return VECTOR_BYTES * max(len(self.colours.components), len(self.colours.planes))

    @property
    def blocks_offset(self) -> int:
        return _HEADER_BYTES + len(self.colours.weights)

    @property
    def rows_offset(self) -> int:
        return self.tap_bytes * self.column_taps

    @property
    def block_bytes(self) -> int:
        return VECTOR_BYTES * (1 + self.column_taps)

    @property
    def block_cycles(self) -> int:
        components = len(self.colours.components)
        tap = self.colours.cycles + 4 * components
        row = 25 + 5 * LANES + self.column_taps * tap + 9 * components
        return self.row_taps * row + 20 + 8 * components + LANES * (2 + 2 * len(self.channels))

    @generator
    def across(self, code: Builder, *operands: Expression) -> None:
        vectorised(code, self._across, *operands)

    def _across(
        self, writer: Writer, row: int, header: int, block: int, scratch: int, result: int
    ) -> None:
        emit, fresh, lane = writer.selector.emit, writer.selector.fresh, writer.offset(scratch)
        with writer.repeat(LANES):
            emit("load2", (source := fresh(),), (block,), 0)
            writer.advance(block, 2)
            pairs = self._pairs(writer, source, row)
            emit("+", (source,), (source, row))
            for tap in range(self.column_taps):
                values = [fresh() for _ in self.colours.planes]
                for value, (offset, size, is_paired) in zip(
                    values, self.colours.planes, strict=True
                ):
                    pointer, pixel = (pairs[tap & 1], tap & -2) if is_paired else (source, tap)
                    emit(f"load{size}", (value,), (pointer,), pixel * self.step + offset)
                for at, value in enumerate(values):
                    emit("store2", (), (lane, value), tap * self.tap_bytes + at * VECTOR_BYTES)
            writer.advance(lane, 2)
        weights = writer.offset(header, _HEADER_BYTES)
        self.colours.convert(writer, weights, scratch, self.column_taps, self.tap_bytes)
        for component in range(len(self.colours.components)):
            levels, weights = writer.offset(scratch, component * VECTOR_BYTES), writer.offset(block)
            taps = (writer.load(weights) for _ in range(self.column_taps))
            self._blend(writer, levels, taps)
            blended = writer.make("take_lanes", writer.number(resample.WEIGHT_BITS))
            writer.store(result, blended, VECTOR_BYTES)

    def _pairs(self, writer: Writer, offset: int, row: int) -> list[int]:
        """The addresses of the pairs that hold the first two taps, if pixels share their colour."""
        if not any(plane.is_paired for plane in self.colours.planes):
            return []
        pairs = [writer.offset(offset, tap * self.step) for tap in range(min(2, self.column_taps))]
        for pair in pairs:
            writer.selector.emit("&", (pair,), (pair, writer.number(-2 * self.step)))
            writer.selector.emit("+", (pair,), (pair, row))
        return pairs

    def _blend(self, writer: Writer, levels: int, weights: Iterator[int]) -> None:
        writer.do("clear_lanes")
        for weight in weights:
            writer.do("lanes+", weight, writer.load(levels, self.tap_bytes))

    @generator
    def down(self, code: Builder, count: Expression, *operands: Expression) -> None:
        vectorised(code, self._down, *operands, rounds=count)

    def _down(self, writer: Writer, header: int, entry: int, scratch: int, target: int) -> None:
        rounding, one = writer.copies(header), writer.copies(header)
        results, shift = writer.offset(scratch), resample.WEIGHT_BITS + pixels.FRACTION_BITS - 1
        for component in range(len(self.colours.components)):
            levels = writer.offset(scratch, self.rows_offset + component * VECTOR_BYTES)
            weights = writer.offset(entry, 2)
            self._blend(writer, levels, (writer.copies(weights) for _ in range(self.row_taps)))
            writer.make("take_lanes", writer.number(shift))
            writer.do("lanes+", one, rounding)
            writer.store(results, writer.make("take_lanes", writer.number(1)), VECTOR_BYTES)
        emit = writer.selector.emit
        with writer.repeat():
            for channel, component in enumerate(self.channels):
                value = writer.selector.fresh()
                emit("load1", (value,), (scratch,), component * VECTOR_BYTES)
                emit("store1", (), (target, value), channel)
            writer.advance(scratch, 2)
            writer.advance(target, len(self.channels))


@viper
def vector_resample(call: int, microkernel: Any) -> None:
    """The weights are the header, a block for each eight columns, and the table of rows."""
    target, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    width = parameter(call, resample.RESAMPLE_WIDTH)
    height = parameter(call, resample.RESAMPLE_HEIGHT)
    if parameter(call, layout.NODE_WIDTH) - width | parameter(call, layout.NODE_ROWS) - height:
        fill_bytes(target, length, parameter(call, resample.RESAMPLE_BORDER), 1)
    line = ptr32(call)[layout.CALL_ROW] - parameter(call, resample.RESAMPLE_TOP)
    if (height - 1 - line | line) >= 0:
        header = load_address(call, layout.CALL_WEIGHTS)
        scratch = load_address(call, layout.CALL_SCRATCH)
        blocks = header + microkernel.blocks_offset
        rows = blocks + (width + LANES - 1) // LANES * microkernel.block_bytes
        entry = line * (2 * (microkernel.row_taps + 1)) + rows
        slots = resample.slots_of(call)
        top = ptr16(entry)[0] * slots.step + slots.first
        target += parameter(call, resample.RESAMPLE_LEFT) * channels
        left = width
        for block in range(blocks, rows, microkernel.block_bytes):
            slot = top
            result = scratch + microkernel.rows_offset
            for weight in range(entry + 2, entry + 2 * (microkernel.row_taps + 1), 2):
                # A row outside the window has no address, and no weight.
                if ptr16(weight)[0]:
                    source = resample.row_at(slot, slots.is_row)
                    microkernel.across(source, header, block, scratch, result)
                slot += slots.step
                result += microkernel.tap_bytes
            microkernel.down(LANES if left > LANES else left, header, entry, scratch, target)
            target += LANES * channels
            left -= LANES


def resample_layer(op: Resample, source: Shape, result: Shape, scalar: Layer) -> Layer | None:
    """`scalar` is the op's usual layer, whose weights open with its table of rows."""
    colours = Colours.of(op.pixels, result.channels)
    rows, columns = op.rows.trimmed(), op.columns.trimmed(source.width)
    taps = rows.count, columns.count
    if not colours or op.turned or source.row_bytes > 0xFFFF:
        return None
    is_converted = colours.clamps or op.pixels.family == "rgb565"
    # With few taps and little to convert, gathering costs more than the lanes save.
    if not (1 if is_converted else 2) < max(taps) <= _MOST_TAPS:
        return None
    order = tuple(np.resize(range(len(colours.components)), result.channels).tolist())
    order = order[::-1] if op.swaps_colours else order
    kernel = Resampler(colours, op.pixels.size, columns.count, rows.count, order)
    # The first number rounds a result to the nearest level, and adds the middle back.
    header = np.array([1 + (MIDDLE >> 7), 1], "<i2").tobytes()
    header = padded(header, _HEADER_BYTES) + colours.weights
    blocks = blocked(np.column_stack([columns.first * op.pixels.size, columns.weights]))
    row_table = scalar.weights[: 2 * len(rows) * (1 + rows.count)]
    return NativeLayer(
        "vector_resample",
        scalar.parameters,
        header + blocks.swapaxes(1, 2).astype("<u2").tobytes() + row_table,
        scratch_bytes=kernel.tap_bytes * sum(taps),
        alignment=VECTOR_BYTES,
        cycles=len(rows) * (40 + len(blocks) * kernel.block_cycles),
        arguments=(("microkernel", kernel),),
    )
