"""Depthwise convolution one channel at a time, sliding along the row.

Each source value is loaded once, and added to every output whose window covers it. The channel's
weights and scaling stay at hand for the whole row, and padding is settled while compiling.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast import layout
from rowcast.kernels.memory import channel_range, fill_bytes, load_address, parameter, source_row
from rowcast.kernels.scaling import Output, bias_of, output_of

from ....ir.graph import Span
from ....ir.layer import ConvolutionSpec, aligned
from ....ir.ops.scaling import Int64Array
from ....targets.cores import NativeCore
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation
from ..layers import NativeLayer
from ..library import intrinsic
from .base import stepping
from .lines import LINE_BYTES, fit_lines, line_records, requantizer

# The values under one column of the window, and a tap: the sum with their products added.
Products = Callable[[Sequence[Expression], int, Expression], Expression]

_WEIGHT_TYPES = {"bytes": "i1", "words": "<i4", "halves": "<i2", "pairs": "<i2"}
_MOST_OPEN_SUMS = 9
_MOST_TAPS = 121


@dataclass(frozen=True, kw_only=True)
class SlidingTile:
    """A channel is its scaling record, then its weights column by column, as one of:

    - `bytes`, for a core with few registers, or `words`, which it multiplies straight from memory;
    - `halves`, which like the bias are four times as large, since requantisation wants that;
    - `pairs`, the same for SMLAD. Rows go in pairs, and an odd last row pairs up its own columns.
    """

    rows: int
    columns: Span
    channels: int  # of the source
    multiplier: int  # outputs of each
    source_width: int
    width: int
    padded_rows: bool
    weights: str
    unroll: int
    indexed: bool  # loads can add two registers
    by_line: bool

    @property
    def _scaling_bytes(self) -> int:
        return LINE_BYTES if self.by_line else layout.SCALING_BYTES

    @property
    def _open_sums(self) -> int:
        return -(-self.columns.extent // self.columns.stride)

    @property
    def _gain(self) -> int:
        return 4 if self.weights in ("halves", "pairs") else 1

    @property
    def record_bytes(self) -> int:
        size = np.dtype(_WEIGHT_TYPES[self.weights]).itemsize
        return self._scaling_bytes + aligned(size * self.rows * self.columns.taps)

    def pack(self, spec: ConvolutionSpec, lines: Int64Array | None) -> bytes:
        weights = spec.weights.reshape(-1, self.rows, self.columns.taps).transpose(0, 2, 1)
        paired = self.rows - self.rows % 2 if self.weights == "pairs" else self.rows
        parts = [each.reshape(len(weights), -1) for each in np.split(weights, [paired], axis=2)]
        ordered = np.hstack(parts) * self._gain
        packed = np.ascontiguousarray(ordered, _WEIGHT_TYPES[self.weights]).view(np.uint8)
        bias = spec.bias * self._gain
        scaling = spec.scaling.records(bias) if lines is None else line_records(lines, bias)
        records = np.hstack([scaling, packed])
        return np.pad(records, [(0, 0), (0, self.record_bytes - records.shape[1])]).tobytes()

    def _kept(self, code: Builder, values: list[Expression]) -> list[Expression]:
        """In registers, unless a lone pixel would use each only once."""
        return list(code.settle(tuple(values))) if self.width > 1 else values

    def _products(self, code: Builder, record: Expression) -> Products:
        base, taps = record + self._scaling_bytes, self.rows * self.columns.taps
        if self.weights == "pairs":
            words = self._kept(code, [tree.load(4, base, at) for at in range((taps + 1) // 2)])
            return lambda values, tap, total: self._dot(code, values, words, tap, total)
        weights: list[Expression] = [tree.load(4, base, index) for index in range(taps)]
        if self.weights != "words":
            load = "load1s" if self.weights == "bytes" else "load2s"
            weights = self._kept(code, [intrinsic(load, base, index) for index in range(taps)])

        def add(values: Sequence[Expression], tap: int, total: Expression) -> Expression:
            for row, value in enumerate(values):
                total = code.settle(weights[tap * self.rows + row] * value + total)
            return total

        return add

    def _dot(
        self,
        code: Builder,
        values: Sequence[Expression],
        words: list[Expression],
        tap: int,
        total: Expression,
    ) -> Expression:
        pairs = self.rows // 2
        for index, value in enumerate(values):
            name, word = "dot+", tap * pairs + index
            if index == pairs:
                name, word = ("by_low+", "by_top+")[tap % 2], self.columns.taps * pairs + tap // 2
            if value != 0:
                total = code.settle(intrinsic(name, value, words[word], total))
        return total

    def _new_columns(self, output: int) -> range:
        """The source columns that this output is the first to read."""
        window = self.columns.positions(output)
        unseen = self.columns.positions(output - 1)[-1] + 1
        return range(max(window[0], unseen), window[-1] + 1)

    def _absorb(
        self,
        code: Builder,
        products: Products,
        sums: list[Expression],
        output: int,
        column: int,
        values: list[Expression],
    ) -> None:
        """`sums` are those of `output` and the outputs after it."""
        loaded = self._kept(code, values)
        if self.weights == "pairs":
            pairs = [a | b << 16 for a, b in zip(loaded[::2], loaded[1::2], strict=False)]
            loaded = [*self._kept(code, pairs), *loaded[self.rows - self.rows % 2 :]]
        for ahead in range(len(sums)):
            window = self.columns.positions(output + ahead)
            if column in window:
                sums[ahead] = code.settle(products(loaded, window.index(column), sums[ahead]))

    def slide(
        self,
        code: Builder,
        record: Expression,
        rows: Sequence[Expression],
        target: Expression,
        fill: Expression,
        output: Output,
    ) -> None:
        channels, outputs = self.channels, self.channels * self.multiplier
        products = self._products(code, record)
        bias = code.call(bias_of, record)
        bias = bias if self.weights == "words" else code.settle(bias)
        requantize = requantizer(code, record, output, self.by_line)
        sums: list[Expression] = [bias] * self._open_sums

        def read(index: int, columns: range, rows: Sequence[Expression], shift: Expression) -> None:
            for column in columns:
                inside = 0 <= column < self.source_width
                offset = code.settle(channels * column + shift)
                values = [tree.load(1, row, offset) if inside else fill for row in rows]
                self._absorb(code, products, sums, index, column, values)

        def make(index: int, rows: Sequence[Expression], shift: Expression, to: Expression) -> None:
            read(index, self._new_columns(index), rows, shift)
            total = code.settle(sums.pop(0))
            sums.append(bias)
            forms = (total >> 2, total) if self._gain == 4 else (total, total << 2)
            code.store(1, to, outputs * index, requantize(*forms))

        read(0, range(-self.columns.padding, self._new_columns(0).start), rows, 0)
        steady = [
            index
            for index in range(self.width)
            if self._new_columns(index)[0] >= 0 and self._new_columns(index)[-1] < self.source_width
        ]
        rounds = len(steady) // self.unroll
        looped = steady[: rounds * self.unroll] if rounds > 1 else []
        for index in range(looped[0] if looped else self.width):
            make(index, rows, 0, target)
        if looped:
            carried = [code.variable(total) for total in sums[:-1]]
            advance = outputs * self.unroll
            reach = channels * self.unroll * self.columns.stride
            cursors = [
                (target, advance),
                *([(0, reach)] if self.indexed else [(r, reach) for r in rows]),
            ]
            with stepping(code, rounds * advance, cursors) as (to, *moving):
                sums[:-1] = [code.settle(each) for each in carried]
                for index in looped[: self.unroll]:
                    make(index, *((rows, moving[0]) if self.indexed else (moving, 0)), to)
                for variable, total in zip(carried, sums, strict=False):
                    code.assign(variable, total)
            sums[:-1] = carried
            for index in range(looped[-1] + 1, self.width):
                make(index, rows, 0, target)


@generator
def slide_channels(code: Builder, call: Expression, tile: SlidingTile) -> None:
    fill = code.settle(code.call(parameter, call, layout.IN_FILL))
    output = code.settle(code.call(output_of, call))
    first, count = code.settle(code.call(channel_range, call))
    rows = [code.variable(code.call(source_row, call, index)) for index in range(tile.rows)]
    if tile.padded_rows:
        blank = code.settle(code.call(load_address, call, layout.CALL_SCRATCH))
        missing = tuple(Operation("==", (row, 0)) for row in rows)
        with code.when(Operation("or", missing)):
            code.call(fill_bytes, blank, aligned(tile.source_width * tile.channels, 16), fill, 4)
            for row, test in zip(rows, missing, strict=True):
                with code.when(test):
                    code.assign(row, blank)
    target = code.call(load_address, call, layout.CALL_OUTPUT) + first
    record = code.call(load_address, call, layout.CALL_WEIGHTS)
    first, size = code.settle(code.divide(first, tile.multiplier)), tile.record_bytes
    pointers = [(target, tile.multiplier), (record, size * tile.multiplier)]
    # With one pixel to a row, an index for all rows is cheaper than moving a pointer for each.
    lone = tile.width == 1
    pointers += [(first, 1)] if lone else [(row + first, 1) for row in rows]
    with (
        stepping(code, count, pointers) as (targets, records, *sources),
        stepping(code, tile.multiplier, [(targets, 1), (records, size)]) as (target, record),
    ):
        sources = [row + sources[0] for row in rows] if lone else sources
        tile.slide(code, record, sources, target, fill, output)


def sliding_layer(spec: ConvolutionSpec, core: NativeCore, roomy: bool) -> NativeLayer | None:
    """None for a window so wide that its sums would not stay in registers."""
    window, width, isa = spec.window, spec.result.width, core.isa
    if window.columns.extent > _MOST_OPEN_SUMS * window.columns.stride or window.taps > _MOST_TAPS:
        return None
    few_registers = not isa.has("load2s")
    weights = "pairs" if isa.has("dot+") else "halves"
    if few_registers:
        weights = "words" if width <= 8 else "bytes"
    written_out = roomy and width * window.taps <= 72
    rows, multiplier = window.rows, spec.result.channels // spec.source.channels
    last_row = rows.positions(spec.result.height - 1)[-1]
    lines = fit_lines(spec) if roomy and few_registers else None
    tile = SlidingTile(
        rows=rows.taps,
        columns=window.columns,
        channels=spec.source.channels,
        multiplier=multiplier,
        source_width=spec.source.width,
        width=width,
        padded_rows=rows.padding > 0 or last_row >= spec.source.height,
        weights=weights,
        unroll=width if written_out else 2 if roomy and window.taps <= 9 else 1,
        indexed=few_registers,
        by_line=lines is not None,
    )
    per_value = window.taps * core.sliding_cycles + core.value_cycles + 40 / width
    return NativeLayer(
        "slide_channels",
        spec.parameters,
        tile.pack(spec, lines),
        block_channels=multiplier,
        block_bytes=tile.record_bytes * multiplier,
        scratch_bytes=aligned(spec.source.row_bytes, 16) * tile.padded_rows,
        cycles=int(spec.result.size * per_value),
        cycles_per_pass=spec.source.row_bytes * 2,
        arguments=(("tile", tile),),
    )
