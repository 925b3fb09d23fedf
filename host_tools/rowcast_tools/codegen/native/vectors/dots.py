"""Convolutions and dense layers: each sum is a dot product, taken 16 bytes at a time.

No sum can saturate. The accumulator has 40 bits, and `within_kernel_range` has proved from the
weights that every sum, with its bias, stays within 30.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....ir.layer import ConvolutionSpec, aligned
from ....ir.tensors import STORED_OFFSET, Int64Array
from .gathering import PatchMicrokernel
from .rescaling import DIGIT_BITS, DIGIT_MASK, Lines, Range, blocked
from .writer import LANES, VECTOR_BYTES, Writer

_SUM_BYTES = 4 * LANES
_MOST_HELD = 6  # vectors of a patch that stay in registers, beside two of weights


@dataclass(frozen=True)
class DotMicrokernel(PatchMicrokernel):
    """Its patch has each pixel's inputs as signed bytes.

    A block is the weights of eight channels one after another, their biases, and their rescaling.
    """

    input_bytes = 1
    spare_bytes = _SUM_BYTES

    @property
    def run_bytes(self) -> int:
        """Each run is padded to what one kind of store writes. The padding has no weight."""
        return aligned(self.run, 4 if self.run <= 4 else 8 if self.run <= 8 else VECTOR_BYTES)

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
    def counts_channels(self) -> bool:
        """Where a loop makes the sums, a short block stops early."""
        return self.vectors > 2 and self.outputs > LANES and self.outputs % LANES > 0

    def sum_cycles(self, channels: int) -> int:
        dots = channels if self.counts_channels else self.channels
        return dots * (2 * self.vectors - self.held + 4) + self.held + 24

    def arranged(self, weights: Int64Array) -> Int64Array:
        """Each channel's weights, in the order in which `sums` reads them."""
        channels = len(weights)
        runs = weights.reshape(channels, self.rows, -1)
        weights = np.pad(runs, [(0, 0), (0, 0), (0, self.run_bytes - self.run)])
        weights = weights.reshape(channels, -1)
        weights = np.pad(weights, [(0, 0), (0, -weights.shape[1] % VECTOR_BYTES)])
        if self.vectors % 2 and self.vectors > 1:
            # The second register is then the first to be free for the next channel.
            weights[:, : 2 * VECTOR_BYTES] = np.roll(
                weights[:, : 2 * VECTOR_BYTES], VECTOR_BYTES, 1
            )
        return weights

    def blocks(self, spec: ConvolutionSpec, lines: Lines) -> Sequence[NDArray[np.integer]]:
        weights, groups = self.arranged(spec.weights), spec.groups
        bias = spec.bias + STORED_OFFSET * spec.weights.sum(axis=1)
        return (
            blocked(weights, groups)[:, : self.channels].astype(np.int8),
            blocked(bias, groups).astype("<i4"),
            self.rescaler.numbers(lines, Range.of(spec.parameters), groups, DIGIT_MASK).astype(
                "<i2"
            ),
        )

    def constant(self, writer: Writer, target: int) -> int:
        writer.selector.emit("store2", (), (target, writer.number(-0x7F80)), 0)
        return writer.copies(target, 0)

    def keep(
        self, writer: Writer, target: int, values: int, count: int, step: int, constant: int | None
    ) -> None:
        assert constant
        values = writer.make("xor128", values, constant)
        if self.run_bytes == 4:
            writer.store_bytes(target, values, 4)
            writer.advance(target, step)
        else:
            writer.store(target, values, step, "store8" if self.run_bytes == 8 else "store16")

    def pixel(self, writer: Writer, patch: int, block: int, spare: int, *channels: int) -> int:
        weights = writer.offset(block)
        self.sums(writer, patch, weights, spare, *channels)
        cursor = writer.offset(spare)
        # The last products have loaded the biases too, but into registers that they still held.
        if channels:
            writer.offset(block, LANES * self.patch_bytes, weights)
        else:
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

    def sums(self, writer: Writer, patch: int, weights: int, sums: int, *channels: int) -> None:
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
        with writer.repeat(self.channels, *channels):
            dot()
            writer.do("+i", cursor, writes=[cursor], constant=4)
            emit("store4", (), (cursor, writer.take("take_dot", writer.number(0))), 0)
        writer.advance(patch, VECTOR_BYTES * streamed)
