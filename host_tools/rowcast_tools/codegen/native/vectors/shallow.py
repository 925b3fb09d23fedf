"""Convolutions with few inputs to a sum: each input multiplies the weights of eight channels.

A dot product costs three instructions more than its products, which is most of a shallow one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....ir.layer import ConvolutionSpec, aligned
from .gathering import PatchMicrokernel
from .rescaling import DIGIT_BASE, Lines, Range, blocked, lane_image
from .writer import IMAGE_BYTES, LANES, VECTOR_BYTES, Writer

MOST_INPUTS = 48  # Beyond this, dot products are quicker.


@dataclass(frozen=True)
class ShallowMicrokernel(PatchMicrokernel):
    """Its patch has halfwords. A block is its biases, a vector for each input, and rescaling."""

    input_bytes = 2
    spare_bytes = IMAGE_BYTES

    @property
    def run_bytes(self) -> int:
        return 2 * aligned(self.run, LANES)

    @property
    def block_bytes(self) -> int:
        return IMAGE_BYTES + VECTOR_BYTES * self.rows * self.run + self.rescaler.size

    def sum_cycles(self, channels: int) -> int:
        return self.rows * self.run + self.patch_bytes // VECTOR_BYTES + 26

    def blocks(self, spec: ConvolutionSpec, lines: Lines) -> Sequence[NDArray[np.integer]]:
        parts = (
            lane_image(blocked(spec.bias, spec.groups)),
            blocked(spec.weights, spec.groups).swapaxes(1, 2),
            self.rescaler.numbers(lines, Range.of(spec.parameters), spec.groups, DIGIT_BASE),
        )
        return [np.ascontiguousarray(each, "<i2") for each in parts]

    def constant(self, writer: Writer, target: int) -> None:
        return None

    def keep(
        self, writer: Writer, target: int, values: int, count: int, step: int, constant: int | None
    ) -> None:
        upper = writer.make("clear")
        writer.shuffle("zip8", values, upper)
        if count > LANES:
            writer.store(target, values, VECTOR_BYTES)
            values, step = upper, step - VECTOR_BYTES
        writer.store(target, values, step)

    def pixel(self, writer: Writer, patch: int, block: int, spare: int, *channels: int) -> int:
        """Two registers take turns at the weights, and each product loads for its next turn."""
        counts = [min(LANES, self.run - at) for at in range(0, self.run, LANES)] * self.rows
        weights, following = writer.offset(block), writer.load(patch)
        writer.move_lanes("load", weights, IMAGE_BYTES)
        turns, left = [writer.load(weights), writer.load(weights)], self.rows * self.run
        for index, count in enumerate(counts, 1):
            inputs, following = following, writer.load(patch) if index < len(counts) else 0
            for lane in range(count):
                if left := left - 1:
                    reads, writes = (weights, turns[0], inputs), [turns[0], weights]
                    writer.do("load_lanes_by+", *reads, writes=writes, constant=lane)
                else:
                    writer.do("lanes_by+", turns[0], inputs, constant=lane)
                turns.reverse()
        return self.rescaler.write_from_lanes(writer, turns[0], weights, spare)
