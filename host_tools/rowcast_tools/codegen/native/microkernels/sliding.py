"""Depthwise convolution one channel at a time, sliding along the row.

Each source value is loaded once, and added to every output whose window covers it. The channel's
weights and scaling stay at hand for the whole row, and `rowcast.kernels.window` tells while
compiling which columns are padding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import ClassVar

import numpy as np

from rowcast import layout
from rowcast.kernels.memory import channel_range, load_address, parameter, source_row
from rowcast.kernels.scaling import LINE_BYTES, Output, bias_of, output_of
from rowcast.kernels.window import (
    Window,
    is_outside,
    left_column,
    pad_rows,
    read_window,
    tap_columns,
)

from ....ir.layer import ConvolutionSpec, aligned
from ....ir.ops.scaling_lines import fit_lines, line_records
from ....ir.tensors import Int64Array
from ....targets.cores import NativeCore
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression
from ..layers import NativeLayer
from ..library import intrinsic
from .base import WORD_BYTES, requantizer, stepping
from .mac16_sliding import slide_by_mac16

# Takes the values under one column of the window, that column's number and a sum. Returns the
# sum with their products added.
Products = Callable[[Sequence[Expression], int, Expression], Expression]

_WEIGHT_TYPES = {"bytes": "i1", "words": "<i4", "halves": "<i2", "pairs": "<i2"}
_MOST_OPEN_SUMS = 9
_MOST_TAPS = 121
_BLANK_MULTIPLE = 16  # a row of padding is filled four words at a time


@dataclass(frozen=True, kw_only=True)
class SlidingMicrokernel:
    """A channel is its scaling record, then its weights column by column, as one of:

    - `bytes`, for a core with few registers, or `words`, which it multiplies straight from memory;
    - `halves`, which like the bias are four times as large, since requantisation wants that;
    - `pairs`, the same for SMLAD. Rows go in pairs, and an odd last row pairs up its own columns.
    """

    rows: int
    window: Window
    multiplier: int  # output channels for each source channel
    width: int  # of the output
    padded_rows: bool
    weights: str
    unroll: int  # outputs that each round of the loop makes
    indexed: bool  # whether the rows share one moving index, to save registers
    by_line: bool
    by_mac16: bool
    alignment: ClassVar[int] = WORD_BYTES

    @property
    def _scaling_bytes(self) -> int:
        return LINE_BYTES if self.by_line else layout.SCALING_BYTES

    @property
    def _gain(self) -> int:
        return 4 if self.weights in ("halves", "pairs") else 1

    @property
    def record_bytes(self) -> int:
        size = np.dtype(_WEIGHT_TYPES[self.weights]).itemsize
        return self._scaling_bytes + aligned(size * self.rows * self.window.columns, self.alignment)

    @property
    def blank_bytes(self) -> int:
        row_bytes = self.window.source_width * self.window.source_channels
        return aligned(row_bytes, _BLANK_MULTIPLE) * self.padded_rows

    def pack(self, spec: ConvolutionSpec, lines: Int64Array | None) -> bytes:
        weights = spec.weights.reshape(-1, self.rows, self.window.columns).transpose(0, 2, 1)
        paired = self.rows - self.rows % 2 if self.weights == "pairs" else self.rows
        parts = [each.reshape(len(weights), -1) for each in np.split(weights, [paired], axis=2)]
        ordered = np.hstack(parts) * self._gain
        packed = np.ascontiguousarray(ordered, _WEIGHT_TYPES[self.weights]).view(np.uint8)
        bias = spec.bias * self._gain
        scaling = spec.scaling.records(bias) if lines is None else line_records(lines, bias)
        records = np.hstack([scaling, packed])
        return np.pad(records, [(0, 0), (0, self.record_bytes - records.shape[1])]).tobytes()

    def _kept(self, code: Builder, values: list[Expression]) -> list[Expression]:
        """Loads the values into registers, unless the row is one pixel and uses each only once."""
        return list(code.settle(tuple(values))) if self.width > 1 else values

    def _products(self, code: Builder, record: Expression) -> Products:
        base, taps = record + self._scaling_bytes, self.rows * self.window.columns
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
                name, word = ("by_low+", "by_top+")[tap % 2], self.window.columns * pairs + tap // 2
            if value != 0:
                total = code.settle(intrinsic(name, value, words[word], total))
        return total

    def _new_columns(self, output: int) -> range:
        """The source columns that this output is the first to read."""
        columns, before = tap_columns(self.window, output), tap_columns(self.window, output - 1)
        return range(max(columns[0], before[-1] + 1), columns[-1] + 1)

    def _absorb(
        self,
        code: Builder,
        products: Products,
        sums: list[Expression],
        output: int,
        column: int,
        values: list[Expression],
    ) -> None:
        """Adds one source column to `sums`, which belong to `output` and the outputs after it."""
        loaded = self._kept(code, values)
        if self.weights == "pairs":
            pairs = [a | b << 16 for a, b in zip(loaded[::2], loaded[1::2], strict=False)]
            loaded = [*self._kept(code, pairs), *loaded[self.rows - self.rows % 2 :]]
        for ahead in range(len(sums)):
            columns = tap_columns(self.window, output + ahead)
            if column in columns:
                sums[ahead] = code.settle(products(loaded, columns.index(column), sums[ahead]))

    def slide(
        self,
        code: Builder,
        record: Expression,
        rows: Sequence[Expression],
        target: Expression,
        fill: Expression,
        output: Output,
    ) -> None:
        if self.by_mac16:
            return slide_by_mac16(
                code, record, rows, target, fill, output, window=self.window,
                width=self.width, multiplier=self.multiplier, unroll=self.unroll,
            )  # fmt: skip
        window, channels = self.window, self.window.source_channels
        outputs = channels * self.multiplier
        products = self._products(code, record)
        bias = code.call(bias_of, record)
        bias = bias if self.weights == "words" else code.settle(bias)
        requantize = requantizer(code, record, output, self.by_line)
        sums: list[Expression] = [bias] * _open_sums(window)

        def read(index: int, columns: range, rows: Sequence[Expression], shift: Expression) -> None:
            for column in columns:
                outside = is_outside(window, column)
                offset = code.settle(channels * column + shift)
                values = [fill if outside else tree.load(1, row, offset) for row in rows]
                self._absorb(code, products, sums, index, column, values)

        def make(index: int, rows: Sequence[Expression], shift: Expression, to: Expression) -> None:
            read(index, self._new_columns(index), rows, shift)
            total = code.settle(sums.pop(0))
            sums.append(bias)
            forms = (total >> 2, total) if self._gain == 4 else (total, total << 2)
            code.store(1, to, outputs * index, requantize(*forms))

        read(0, range(left_column(window, 0), self._new_columns(0).start), rows, 0)
        # The outputs that read no new padding all have the same code, so a loop can make them.
        steady = [
            index
            for index in range(self.width)
            if not any(is_outside(window, column) for column in self._new_columns(index))
        ]
        rounds = len(steady) // self.unroll
        looped = steady[: rounds * self.unroll] if rounds > 1 else []
        for index in range(looped[0] if looped else self.width):
            make(index, rows, 0, target)
        if looped:
            carried = [code.variable(total) for total in sums[:-1]]
            advance = outputs * self.unroll
            reach = channels * self.unroll * window.stride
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


def _open_sums(window: Window) -> int:
    """How many outputs can be under way at once."""
    return (window.columns - 1) * window.dilation // window.stride + 1


@generator
def slide_channels(code: Builder, call: Expression, microkernel: SlidingMicrokernel) -> None:
    fill = code.settle(code.call(parameter, call, layout.IN_FILL))
    output = code.settle(code.call(output_of, call))
    first, count = code.settle(code.call(channel_range, call))
    rows = [code.variable(code.call(source_row, call, index)) for index in range(microkernel.rows)]
    if microkernel.padded_rows:
        blank = code.settle(code.call(load_address, call, layout.CALL_SCRATCH))
        code.call(pad_rows, rows, blank, microkernel.blank_bytes, fill)
    target = code.call(load_address, call, layout.CALL_OUTPUT) + first
    record = code.call(load_address, call, layout.CALL_WEIGHTS)
    first, size = code.settle(code.divide(first, microkernel.multiplier)), microkernel.record_bytes
    pointers = [(target, microkernel.multiplier), (record, size * microkernel.multiplier)]
    # With one pixel to a row, an index for all rows is cheaper than moving a pointer for each.
    one_pixel = microkernel.width == 1
    pointers += [(first, 1)] if one_pixel else [(row + first, 1) for row in rows]
    with (
        stepping(code, count, pointers) as (targets, records, *sources),
        stepping(code, microkernel.multiplier, [(targets, 1), (records, size)]) as (target, record),
    ):
        sources = [row + sources[0] for row in rows] if one_pixel else sources
        microkernel.slide(code, record, sources, target, fill, output)


def sliding_layer(
    spec: ConvolutionSpec, core: NativeCore, is_roomy: bool = False
) -> NativeLayer | None:
    """Returns None for a window so wide that its sums would not stay in registers."""
    taps, width, isa = spec.window.taps, spec.result.width, core.isa
    window = read_window(getitem, spec.parameters)
    if _open_sums(window) > _MOST_OPEN_SUMS or taps > _MOST_TAPS:
        return None
    few_registers = not isa.has("load2s")
    weights = "pairs" if isa.has("dot+") else "halves"
    if few_registers:
        # Words save a cycle in each product, which a single pixel loses by reading them.
        weights = "words" if width <= 8 and spec.result.height * width > 1 else "bytes"
    written_out = width * taps <= (216 if is_roomy else 72)
    rows, multiplier = spec.window.rows, spec.result.channels // spec.source.channels
    last_row = rows.positions(spec.result.height - 1)[-1]
    lines = fit_lines(spec) if few_registers else None
    microkernel = SlidingMicrokernel(
        rows=rows.taps,
        window=window,
        multiplier=multiplier,
        width=width,
        padded_rows=rows.padding > 0 or last_row >= spec.source.height,
        weights=weights,
        unroll=width if written_out else (4 if is_roomy else 2) if taps <= 9 else 1,
        indexed=few_registers,
        by_line=lines is not None,
        by_mac16=isa.has("set_sum"),
    )
    per_value = taps * core.sliding_cycles + core.value_cycles + 40 / width
    return NativeLayer(
        "slide_channels",
        spec.parameters,
        microkernel.pack(spec, lines),
        block_channels=multiplier,
        block_bytes=microkernel.record_bytes * multiplier,
        scratch_bytes=microkernel.blank_bytes,
        alignment=microkernel.alignment,
        cycles=int(spec.result.size * per_value),
        cycles_per_pass=spec.source.row_bytes * 2,
        arguments=(("microkernel", microkernel),),
    )
