"""One pixel against several channels, one product at a time: dense layers, and narrow maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast import layout

from ...expansion import tree
from ...expansion.builder import Builder
from ...expansion.tree import Expression
from ..library import intrinsic
from .base import Blocks, Microkernel, stepping


@dataclass(frozen=True, kw_only=True)
class ScalarMicrokernel(Microkernel):
    """A block is its scaling records, then each input's weights side by side."""

    product_cycles: float
    skips_zeros: bool  # worth a test after a ReLU, which leaves about half its values at zero
    reads_in_place = True

    def packed_bytes(self, depth: Expression) -> Expression:
        return 0

    def blocks(self, layer: Blocks) -> list[bytes]:
        return layer.packed(layer.bias, layer.weights.transpose(0, 2, 1).astype(np.int8))

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        return 0, layer.weights.size * (self.product_cycles + (2 + 6 / self.unroll) / self.channels)

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        sums = [code.variable(self.bias(weights, channel)) for channel in range(self.channels)]
        first = weights + self.channels * layout.SCALING_BYTES
        strides = [(patch, self.unroll), (first, self.unroll * self.channels)]
        with stepping(code, depth, strides) as (inputs, factors):
            for step in range(self.unroll):
                value = code.settle(tree.load(1, inputs, step))
                with code.when(value if self.skips_zeros else 1):
                    for channel, total in enumerate(sums):
                        weight = intrinsic("load1s", factors, step * self.channels + channel)
                        code.assign(total, weight * value + total)
        return [[total] for total in sums]
