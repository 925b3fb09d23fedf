"""Depthwise convolution one channel at a time, a few weights at a time.

The sums of a run of outputs stay in registers while each row of the window sweeps across them.
That needs far fewer registers than sliding the whole window does. It also lets a value of zero,
or a whole row of padding, be left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import getitem

import numpy as np

from rowcast import layout
from rowcast.kernels.memory import channel_range, load_address, source_row
from rowcast.kernels.scaling import LINE_BYTES, Output, bias_of, output_of
from rowcast.kernels.window import Window, is_outside, pad_rows, read_window, tap_columns

from ....ir.layer import ConvolutionSpec, aligned
from ....ir.ops.scaling_lines import fit_lines, line_records
from ....ir.tensors import Int64Array
from ....targets.cores import NativeCore
from ....targets.isa.base import Isa
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation, Variable
from ..layers import NativeLayer
from ..library import intrinsic, nearby
from .base import WORD_BYTES, requantizer, stepping

_STRIP = 3  # weights in registers at once
_SWEEP_REGISTERS = 6  # beside the sums: those weights, a pointer, a value and a product
_LONGEST_RUN = 8  # unless one run can cover the row
# Written out in one routine, at about 12 bytes each. The second is for code that may spend RAM.
_MOST_PRODUCTS = (80, 256)


@dataclass(frozen=True, kw_only=True)
class SweepingMicrokernel:
    """A channel is its scaling record, then a word for each strip of three weights in a row."""

    isa: Isa
    window: Window
    rows: int
    padded_rows: tuple[int, ...]  # those of the window that can lie outside the source
    fill: int
    multiplier: int  # output channels for each source channel
    width: int  # of the output
    run: int  # outputs whose sums are in registers at once
    skips_zeros: bool
    by_line: bool = False

    @property
    def _scaling_bytes(self) -> int:
        return LINE_BYTES if self.by_line else layout.SCALING_BYTES

    @property
    def _strips(self) -> int:
        return -(-self.window.columns // _STRIP)

    @property
    def record_bytes(self) -> int:
        return self._scaling_bytes + WORD_BYTES * self.rows * self._strips

    @property
    def blank_bytes(self) -> int:
        """A row of padding, which is needed only if it adds something to the sums."""
        size = aligned(self.window.source_width * self.window.source_channels, 16)
        return size if self.fill and self.padded_rows else 0

    def pack(self, spec: ConvolutionSpec, lines: Int64Array | None) -> bytes:
        weights = spec.weights.reshape(-1, self.window.columns)
        strips = np.pad(weights, [(0, 0), (0, -self.window.columns % _STRIP)]).reshape(-1, _STRIP)
        words = np.insert(strips, 2, 0, axis=1).astype(np.int8).view(np.uint8)
        scaling = (
            spec.scaling.records(spec.bias) if lines is None else line_records(lines, spec.bias)
        )
        return np.hstack([scaling, words.reshape(len(scaling), -1)]).tobytes()

    def _weights(self, code: Builder, address: Expression) -> Sequence[Expression]:
        if self.isa.has("load1s"):
            return [code.settle(intrinsic("load1s", address, index)) for index in (0, 1, 3)]
        word = code.settle(tree.load(4, address, 0))
        parts = (intrinsic("extend", word), word << 16 >> 24, word >> 24)
        return [code.settle(each) for each in parts]

    def uses(self, outputs: range, strip: int) -> list[tuple[int, list[tuple[int, int]]]]:
        """Each column under a strip, with the places of the sums and weights that it goes with."""
        found: dict[int, list[tuple[int, int]]] = {}
        for place, output in enumerate(outputs):
            for tap, column in enumerate(
                tap_columns(self.window, output)[_STRIP * strip :][:_STRIP]
            ):
                if self.fill or not is_outside(self.window, column):
                    found.setdefault(column, []).append((place, tap))
        return sorted(found.items())

    def _sweep(
        self,
        code: Builder,
        sums: Sequence[Variable],
        weights: Sequence[Expression],
        row: Expression,
        uses: list[tuple[int, list[tuple[int, int]]]],
    ) -> None:
        offsets = [self.window.source_channels * column for column, _ in uses]
        position = max(offsets[0], 0)
        pointer = code.variable(row + position)

        def load(index: int) -> Expression:
            nonlocal position
            if index == len(uses) or is_outside(self.window, uses[index][0]):
                return self.fill
            if not self.isa.takes("load1", offsets[index] - position):
                code.assign(pointer, pointer + (offsets[index] - position))
                position = offsets[index]
            value: Expression = code.settle(tree.load(1, pointer, offsets[index] - position))
            return value

        # Where a load is slow to arrive, each is made one turn early.
        early = int(self.isa.loads_stall)
        values = [load(0)] if early else []
        for index, (_, pairs) in enumerate(uses):
            values.append(load(index + early))
            value = values[index]
            copy, test = value, value if self.skips_zeros and len(pairs) == _STRIP else 1
            if isinstance(test, Variable) and self.isa.has("test_copy"):
                # The first product needs a copy anyway, and making it sets the flags.
                copy, test = code.settle(intrinsic("test_copy", value)), Operation("!=", ())
            with code.when(test):
                for number, (place, tap) in enumerate(pairs):
                    product = (value if number else copy) * weights[tap]
                    code.assign(sums[place], sums[place] + product)

    def runs(self) -> list[range]:
        return [
            range(self.width)[start : start + self.run] for start in range(0, self.width, self.run)
        ]

    def is_steady(self, outputs: range) -> bool:
        """Such runs all have the same code, so a loop can make them."""
        ends = (tap_columns(self.window, outputs[0])[0], tap_columns(self.window, outputs[-1])[-1])
        return len(outputs) == self.run and not any(is_outside(self.window, end) for end in ends)

    @property
    def written_outputs(self) -> int:
        """How many outputs have code of their own."""
        steady = sum(map(self.is_steady, self.runs()))
        return self.width - self.run * max(0, steady - 1)

    def channel(
        self,
        code: Builder,
        record: Expression,
        rows: Sequence[Expression],
        source: Expression,
        target: Expression,
        output: Output,
    ) -> None:
        """Makes one channel of the row. `source` is its place among the source's channels."""
        step = self.window.source_channels * self.multiplier

        def make(outputs: range, source: Expression, target: Expression) -> None:
            bias = code.settle(code.call(bias_of, record))
            sums = [code.variable(bias) for _ in outputs]
            for index, row in enumerate(rows):
                start = nearby(code, row)
                with code.when(start if index in self.padded_rows and not self.fill else 1):
                    start = code.settle(start + source)
                    for strip in range(self._strips):
                        offset = self._scaling_bytes + WORD_BYTES * (index * self._strips + strip)
                        if uses := self.uses(outputs, strip):
                            self._sweep(
                                code, sums, self._weights(code, record + offset), start, uses
                            )
            requantize = requantizer(code, nearby(code, record), output, self.by_line)
            position = step * outputs[0]
            pointer = code.variable(target + position)
            for index, each in zip(outputs, sums, strict=True):
                total = nearby(code, each)
                result = code.settle(requantize(total, total << 2))
                if not self.isa.takes("store1", step * index - position):
                    code.assign(pointer, pointer + (step * index - position))
                    position = step * index
                code.store(1, pointer, step * index - position, result)

        steady = list(filter(self.is_steady, self.runs()))
        for outputs in self.runs():
            if outputs not in steady:
                make(outputs, source, target)
        if steady:
            first, reach = steady[0], self.window.source_channels * self.window.stride
            made, read = step * first[0], reach * first[0]
            cursors = [(target + made, step * self.run), (source + read, reach * self.run)]
            with stepping(code, len(steady) * step * self.run, cursors) as (to, moving):
                make(first, moving - read, to - made)


@generator
def sweep_channels(code: Builder, call: Expression, microkernel: SweepingMicrokernel) -> None:
    output = code.settle(code.call(output_of, call))
    first, count = code.settle(code.call(channel_range, call))
    rows = [code.variable(code.call(source_row, call, index)) for index in range(microkernel.rows)]
    if microkernel.blank_bytes:
        blank = code.settle(code.call(load_address, call, layout.CALL_SCRATCH))
        code.call(pad_rows, rows, blank, microkernel.blank_bytes, microkernel.fill)
    target = code.call(load_address, call, layout.CALL_OUTPUT) + first
    record = code.call(load_address, call, layout.CALL_WEIGHTS)
    multiplier, size = microkernel.multiplier, microkernel.record_bytes
    pointers = [
        (target, multiplier),
        (record, size * multiplier),
        (code.divide(first, multiplier), 1),
    ]
    with (
        stepping(code, count, pointers) as (targets, records, source),
        stepping(code, multiplier, [(targets, 1), (records, size)]) as (target, record),
    ):
        microkernel.channel(code, record, rows, source, target, output)


def sweeping_layer(spec: ConvolutionSpec, core: NativeCore, spends_ram: bool) -> NativeLayer | None:
    """Returns None where sliding the whole window is quicker, or the code would be too long."""
    isa, rows, (height, width, channels) = core.isa, spec.window.rows, spec.result
    window = read_window(getitem, spec.parameters)
    few_registers = isa.has("test_copy")
    # The sweep wants signed bytes, and has no use for a core's dual products.
    suits = few_registers or (isa.has("load1s") and not isa.has("dot+"))
    fewest_zeros = 0.15 if few_registers else 0.3  # below this, the tests cost more than they save
    skips_zeros = spec.zero_share > fewest_zeros and window.stride == window.dilation == 1
    skips_zeros &= window.columns >= _STRIP
    is_quicker = few_registers or skips_zeros or spec.source.channels == 1
    if not suits or not is_quicker or width < _STRIP or window.columns == 1:
        return None
    most = len(isa.registers) - _SWEEP_REGISTERS
    runs = 1 if width <= min(most, _LONGEST_RUN * 3 // 2) else -(-width // min(most, _LONGEST_RUN))
    ends = zip(rows.positions(0), rows.positions(height - 1), strict=True)
    microkernel = SweepingMicrokernel(
        isa=isa,
        window=window,
        rows=rows.taps,
        padded_rows=tuple(
            index for index, (top, low) in enumerate(ends) if top < 0 or low >= spec.source.height
        ),
        fill=spec.parameters[layout.IN_FILL],
        multiplier=channels // spec.source.channels,
        width=width,
        run=-(-width // runs),
        skips_zeros=skips_zeros,
    )
    # With registers to spare, a sweep gains too little to be worth long code.
    most_products = _MOST_PRODUCTS[spends_ram and few_registers]
    if microkernel.written_outputs * spec.window.taps > most_products:
        return None
    lines = fit_lines(spec) if few_registers else None
    microkernel = replace(microkernel, by_line=lines is not None)
    product = core.product_cycles + few_registers + window.stride * core.weight_cycles / _STRIP
    per_value = spec.window.taps * product * (1 - skips_zeros * spec.zero_share / 3)
    per_value += core.value_cycles - 10 * microkernel.by_line + 40 / microkernel.run
    return NativeLayer(
        "sweep_channels",
        spec.parameters,
        microkernel.pack(spec, lines),
        block_channels=microkernel.multiplier,
        block_bytes=microkernel.record_bytes * microkernel.multiplier,
        scratch_bytes=microkernel.blank_bytes,
        cycles=int(spec.result.size * per_value),
        skips_zeros=skips_zeros,
        arguments=(("microkernel", microkernel),),
    )
