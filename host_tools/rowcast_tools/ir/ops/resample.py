"""Converts a frame's pixels and moves them: any crop, scale, flip or quarter turn."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rowcast import layout
from rowcast.kernels import pixels as fields
from rowcast.kernels import resample

from ..layer import Layer, Target
from ..op import Op
from ..spans import Span
from ..tensors import Arrays, Int8Array, Int64Array, Tensor, Tensors
from .pixels import Pixels, levels, stored

_MACS_PER_READ = {"gray": 2, "rgb888": 5, "rgb565": 5, "yuv": 12, "bayer": 14}


@dataclass(frozen=True, eq=False)
class Taps:
    """Along one axis: result `i` blends the source from `first[i]` on, by `weights[i]`."""

    first: Int64Array
    weights: Int64Array

    def __len__(self) -> int:
        return len(self.first)

    @property
    def count(self) -> int:
        return int(self.weights.shape[1])

    def reversed(self) -> Taps:
        return Taps(self.first[::-1], self.weights[::-1])

    def used(self) -> tuple[Int64Array, Int64Array]:
        """The first and last position that has any weight, for each result."""
        heavy = self.weights != 0
        last = self.count - 1 - heavy[:, ::-1].argmax(1)
        return self.first + heavy.argmax(1), self.first + last

    def trimmed(self, length: int | None = None) -> Taps:
        """The same blend in the fewest taps. Given a source's length, they all lie inside it."""
        first, last = self.used()
        count = int((last - first).max()) + 1
        first = first if length is None else np.minimum(first, length - count)
        taps = (first - self.first)[:, None] + np.arange(count)
        moved = np.take_along_axis(self.weights, taps.clip(0, self.count - 1), 1)
        return Taps(first, np.where((taps >= 0) & (taps < self.count), moved, 0))

    def blend(self, values: Int64Array) -> Int64Array:
        """Blends along the first axis."""
        terms = (
            values[(self.first + tap).clip(0, len(values) - 1)] * self.weights[:, tap, None, None]
            for tap in range(self.count)
        )
        return np.asarray(sum(terms))


def tap_table(*fields: Int64Array) -> bytes:
    return np.column_stack(fields).astype("<u2").tobytes()


def covering_span(first: Int64Array, last: Int64Array, skipped: int) -> Span:
    """The shortest sliding window that holds rows `first[i]` to `last[i]` at row `skipped + i`."""
    rows = np.arange(len(first)) + skipped
    slope = max(0.0, np.polyfit(rows, first + last, 1)[0] / 2) if len(rows) > 1 else 0.0
    spans = []
    # The fields have 16 bits, so the exact ratio may not fit; a near one costs a tap at most.
    for divisor in range(1, len(rows) + 1):
        for stride in {int(slope * divisor), int(slope * divisor) + 1}:
            offset = int(((first + 1) * divisor - 1 - rows * stride).min())
            taps = int((last - (rows * stride + offset) // divisor).max()) + 1
            if abs(offset) < layout.PADDING_BIAS and stride <= 0xFFFF:
                spans.append(Span(taps, stride, padding=-offset, divisor=divisor))
    return min(spans, key=lambda span: span.taps)


@dataclass(frozen=True, eq=False)
class Resample(Op):
    """`rows` and `columns` run along the source's axes; `turned` swaps them in the result.

    The picture starts at (`left`, `top`) of the result, and the rest is `border`. If the picture
    is turned or upside down, the whole source must be at hand: as a page, or, if it
    `reads_anywhere`, as the caller's buffer.
    """

    pixels: Pixels
    rows: Taps
    columns: Taps
    turned: bool = False
    left: int = 0
    top: int = 0
    border: int = 0
    swaps_colours: bool = False
    reads_anywhere: bool = False

    @property
    def needs_page(self) -> bool:
        first, last = self.rows.used()
        return self.turned or bool(first[-1] + last[-1] < first[0] + last[0])

    @cached_property
    def _window(self) -> Span:
        first, last = self.rows.used()
        return covering_span(first - self.pixels.margin, last + self.pixels.margin, self.top)

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        if not self.needs_page:
            return (self._window,)
        return (Span(1 if self.reads_anywhere else sources[0].shape.height, stride=0),)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        source = self.pixels.read(stored(values[0]), result.shape.channels)
        across = self.columns.blend(source.swapaxes(0, 1)) >> resample.WEIGHT_BITS
        total = self.rows.blend(across.swapaxes(0, 1))
        picture = (total >> resample.WEIGHT_BITS + fields.FRACTION_BITS - 1) + 1 >> 1
        picture = picture.swapaxes(0, 1) if self.turned else picture
        height, width, _ = picture.shape
        whole = np.full(result.shape, self.border)
        whole[self.top : self.top + height, self.left : self.left + width] = picture
        return levels(whole[..., ::-1] if self.swaps_colours else whole)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        source, margin = sources[0].shape, self.pixels.margin
        rows, columns = self.rows.trimmed(), self.columns.trimmed(source.width)
        (span,) = self.row_spans(sources, result)
        tops = np.array([span.positions(self.top + row)[0] for row in range(len(rows))])
        row_table = tap_table(rows.first - tops, rows.weights, *[rows.first] * margin)
        width, height = (len(rows), len(columns)) if self.turned else (len(columns), len(rows))
        parameters = {
            **self.pixels.parameters(source.width),
            fields.PIXEL_SWAPS_COLOURS: int(self.swaps_colours),
            resample.RESAMPLE_ROW_TAPS: rows.count,
            resample.RESAMPLE_COLUMN_TAPS: columns.count,
            resample.RESAMPLE_LEFT: self.left,
            resample.RESAMPLE_TOP: self.top,
            resample.RESAMPLE_WIDTH: width,
            resample.RESAMPLE_HEIGHT: height,
            resample.RESAMPLE_BORDER: self.border,
            resample.RESAMPLE_TURNED: int(self.turned),
            resample.RESAMPLE_ROW_BYTES: source.row_bytes * self.reads_anywhere,
            resample.RESAMPLE_LAST_ROW: source.height - 1,
        }
        per_pixel = 8 + rows.count * columns.count * _MACS_PER_READ[self.pixels.family]
        return Layer(
            f"resample_{self.pixels.reader(result.shape.channels)}",
            parameters,
            row_table + tap_table(columns.first, columns.weights),
            cycles=int(width * height * per_pixel * target.cycles_per_mac),
        )
