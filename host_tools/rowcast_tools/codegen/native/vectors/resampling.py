"""Scales a grey or RGB565 frame, eight result pixels at once, as `kernels/resample.py` does.

Scalar code gathers the source pixels under each tap into a vector. The lanes convert them, blend
along each row, and blend the rows. A level with its fraction needs all 16 bits, so the lanes hold
it less `_MIDDLE`. That passes through a blend unchanged, since its weights add up to one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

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
from .rescaling import blocked
from .writer import LANES, VECTOR_BYTES, Writer, vectorised

_MIDDLE = 1 << 15
_MOST_TAPS = 7
# The weights open with a vector of numbers. These lanes follow a gain for each field.
_BASE, _NUDGED_BASE, _ROUNDING = 3, 4, 5
_HEADER_BYTES = 2 * VECTOR_BYTES


class _Format(NamedTuple):
    widths: tuple[int, ...]  # of the fields of a pixel, from its lowest bits up
    gains: tuple[int, ...]
    components: tuple[tuple[tuple[int, ...], int], ...]  # the fields that each adds, and its base


_FORMATS = {
    "gray": _Format((8,), (1 << pixels.FRACTION_BITS, 0, 0), (((0,), _BASE),)),
    "rgb565_gray": _Format((5, 6, 5), pixels.RGB565_LUMA[::-1], (((0, 1, 2), _BASE),)),
    "rgb565": _Format(
        (5, 6, 5), pixels.RGB565_GAINS[::-1], (((2,), _BASE), ((1,), _NUDGED_BASE), ((0,), _BASE))
    ),
}


@dataclass(frozen=True)
class Resampler:
    """The scratch has a vector for each component of each column tap, and then of each row tap.

    A block of weights is the byte offsets of eight columns, and then a vector for each tap.
    """

    format: _Format
    parts: tuple[int, ...]  # where a pixel's bytes are, from its lowest up
    step: int  # the bytes of a source pixel
    column_taps: int
    row_taps: int
    channels: tuple[int, ...]  # the component that each takes

    @property
    def tap_bytes(self) -> int:
        return VECTOR_BYTES * len(self.format.components)

    @property
    def rows_offset(self) -> int:
        return self.tap_bytes * self.column_taps

    @property
    def block_bytes(self) -> int:
        return VECTOR_BYTES * (1 + self.column_taps)

    @property
    def block_cycles(self) -> int:
        components, fields = len(self.format.components), len(self.format.widths)
        tap = 2 * LANES * len(self.parts) + 4 * fields + 8 * components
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
            emit("+", (source,), (source, row))
            for tap in range(self.column_taps):
                values = [fresh() for _ in self.parts]
                for value, part in zip(values, self.parts, strict=True):
                    emit("load1", (value,), (source,), tap * self.step + part)
                for at, value in enumerate(values):
                    emit("store1", (), (lane, value), tap * VECTOR_BYTES + at)
            writer.advance(lane, 2)
        self._convert(writer, header, scratch)
        for component in range(len(self.format.components)):
            levels, weights = writer.offset(scratch, component * VECTOR_BYTES), writer.offset(block)
            taps = (writer.load(weights) for _ in range(self.column_taps))
            self._blend(writer, levels, taps)
            blended = writer.make("take_lanes", writer.number(resample.WEIGHT_BITS))
            writer.store(result, blended, VECTOR_BYTES)

    def _convert(self, writer: Writer, header: int, scratch: int) -> None:
        """Goes from the last tap to the first, since a tap's components may take more room."""
        widths, components = self.format.widths, self.format.components
        numbers, one = writer.load(header), writer.copies(header)
        masks = {width: writer.copies(header) for width in dict.fromkeys(widths)}
        source = writer.offset(scratch, (self.column_taps - 1) * VECTOR_BYTES)
        target = writer.offset(scratch, self.rows_offset - VECTOR_BYTES)
        with writer.repeat(self.column_taps):
            rest, fields = writer.load(source, -VECTOR_BYTES), []
            for width in widths[:-1]:
                writer.do("aim_right", writer.number(width))
                fields.append(writer.make("and128", rest, masks[width]))
                rest = writer.make("shift32", rest)
            fields.append(writer.make("and128", rest, masks[widths[-1]]))
            for added, base in reversed(components):
                writer.do("clear_lanes")
                for field in added:
                    writer.do("lanes_by+", fields[field], numbers, constant=field)
                writer.do("lanes_by+", one, numbers, constant=base)
                writer.store(target, writer.make("take_lanes", writer.number(0)), -VECTOR_BYTES)

    def _blend(self, writer: Writer, levels: int, weights: Iterator[int]) -> None:
        writer.do("clear_lanes")
        for weight in weights:
            writer.do("lanes+", weight, writer.load(levels, self.tap_bytes))

    @generator
    def down(self, code: Builder, count: Expression, *operands: Expression) -> None:
        vectorised(code, self._down, *operands, rounds=count)

    def _down(self, writer: Writer, header: int, entry: int, scratch: int, target: int) -> None:
        numbers, one = writer.load(header), writer.copies(header)
        results, shift = writer.offset(scratch), resample.WEIGHT_BITS + pixels.FRACTION_BITS - 1
        for component in range(len(self.format.components)):
            levels = writer.offset(scratch, self.rows_offset + component * VECTOR_BYTES)
            weights = writer.offset(entry, 2)
            self._blend(writer, levels, (writer.copies(weights) for _ in range(self.row_taps)))
            writer.make("take_lanes", writer.number(shift))
            writer.do("lanes_by+", one, numbers, constant=_ROUNDING)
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
        rows = header + _HEADER_BYTES + (width + LANES - 1) // LANES * microkernel.block_bytes
        entry = line * (2 * (microkernel.row_taps + 1)) + rows
        slots = ptr16(entry)[0] * layout.ADDRESS_BYTES + call + 4 * layout.CALL_ROWS
        target += parameter(call, resample.RESAMPLE_LEFT) * channels
        left = width
        for block in range(header + _HEADER_BYTES, rows, microkernel.block_bytes):
            slot = slots
            result = scratch + microkernel.rows_offset
            for weight in range(entry + 2, entry + 2 * (microkernel.row_taps + 1), 2):
                # A row outside the window has no address, and no weight.
                if ptr16(weight)[0]:
                    microkernel.across(load_address(slot, 0), header, block, scratch, result)
                slot += layout.ADDRESS_BYTES
                result += microkernel.tap_bytes
            microkernel.down(LANES if left > LANES else left, header, entry, scratch, target)
            target += LANES * channels
            left -= LANES


def resample_layer(op: Resample, source: Shape, result: Shape, scalar: Layer) -> Layer | None:
    """`scalar` is the op's usual layer, whose weights open with its table of rows."""
    form = _FORMATS.get(op.pixels.reader(result.channels))
    rows, columns = op.rows.trimmed(), op.columns.trimmed(source.width)
    taps = rows.count, columns.count
    if not form or op.needs_page or op.reads_anywhere or source.row_bytes > 0xFFFF:
        return None
    # With few taps and little to convert, gathering costs more than the lanes save.
    if not (2 if len(form.widths) == 1 else 1) < max(taps) <= _MOST_TAPS:
        return None
    order = tuple(np.resize(range(len(form.components)), result.channels).tolist())
    parts = op.pixels.parts[::-1] if len(form.widths) > 1 else op.pixels.parts[:1]
    order = order[::-1] if op.swaps_colours else order
    kernel = Resampler(form, parts, op.pixels.size, columns.count, rows.count, order)
    # The last number rounds a result to the nearest level, and adds the middle back.
    numbers = [-_MIDDLE, pixels.RGB565_GREEN_NUDGE - _MIDDLE, 1 + (_MIDDLE >> 7), 0, 0]
    masks = [(1 << width) - 1 for width in dict.fromkeys(form.widths)]
    header = np.array([*form.gains, *numbers, 1, *masks], "<i2").tobytes()
    blocks = blocked(np.column_stack([columns.first * op.pixels.size, columns.weights]))
    row_table = scalar.weights[: 2 * len(rows) * (1 + rows.count)]
    return NativeLayer(
        "vector_resample",
        scalar.parameters,
        padded(header, _HEADER_BYTES) + blocks.swapaxes(1, 2).astype("<u2").tobytes() + row_table,
        scratch_bytes=kernel.tap_bytes * sum(taps),
        alignment=VECTOR_BYTES,
        cycles=len(rows) * (40 + len(blocks) * kernel.block_cycles),
        arguments=(("microkernel", kernel),),
    )
