"""The microkernel for Arm's DSP extension: each SMLAD adds two products of 16-bit halves.

A step takes four inputs. Normally each word of weights would be unpacked twice. But a raw half
is `odd + 256 * even`, so against the right pair of inputs it serves as it is:

    (odd + 256 * even) * (x_even - 256)  +  odd * (256 * (x_odd - 128) + 255 - x_even)
        = 256 * (odd * (x_odd - 128) + even * (x_even - 256)) - odd

Each of those inputs is one bitwise operation on the source's word. The sums come out 256 times
too large, so the host uses this `scaled` form only where the weights prove that they fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast import layout

from ....targets.isa.operators import wrap
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Variable
from ..library import held, intrinsic
from .base import Blocks, Microkernel, largest_divisor, stepping

REGISTERS = 12  # besides the two pointers
_UNPACKING = {False: ("signed_even", "signed_odd"), True: ("", "signed_even")}


def may_scale(layer: Blocks) -> bool:
    weights = layer.weights
    least, most = (
        layer.bias + 255 * weights.clip(*side).sum(axis=2) for side in ((None, 0), (0, None))
    )
    halves = weights[..., 1::2] + 256 * weights[..., ::2]
    return bool(least.min() >= -1 << 23 and most.max() < 1 << 23 and halves.min() >= -1 << 15)


@dataclass(frozen=True, kw_only=True)
class DspMicrokernel(Microkernel):
    """A block is its scaling records, then for each step, a word of weights per channel.

    A patch holds, for each step, every pixel's first word and then every pixel's second.
    """

    scaled: bool
    step = 4

    @property
    def _loaded_together(self) -> int:
        return min(self.pixels, REGISTERS - (self.pixels + 1) * self.channels)

    def packed_bytes(self, depth: Expression) -> Expression:
        return depth * (2 * self.pixels)

    def split(self, total: Expression) -> tuple[Expression, Expression]:
        return (total >> 8, total >> 6) if self.scaled else super().split(total)

    def blocks(self, layer: Blocks) -> list[bytes]:
        bias, weights = layer.bias, layer.weights.astype(np.int8)
        if self.scaled:
            even, odd = layer.weights[..., ::2], layer.weights[..., 1::2]
            bias = 256 * (bias + (128 * odd + 256 * even).sum(axis=2)) + odd.sum(axis=2)
            weights = np.ascontiguousarray(odd + 256 * even, "<i2").view(np.int8)
        steps = weights.reshape(len(weights), self.channels, -1, 4).transpose(0, 2, 1, 3)
        return layer.packed(bias, steps)

    def cycles(self, layer: Blocks) -> tuple[float, float]:
        half = self.pixels * (1 + self.channels) + -(-self.pixels // self._loaded_together)
        step = 2 * half + self.channels * (2 if self.scaled else 4) + 7 / self.unroll
        blocks, _, depth = layer.weights.shape
        return 1.6 * self.pixels, blocks * (depth / 4 * step + self.pixels * self.channels + 15)

    @generator
    def pack(
        self,
        code: Builder,
        patch: Expression,
        source: Expression,
        gap: Expression,
        size: Expression,
    ) -> None:
        count = largest_divisor(size >> 2, max(1, 8 // self.pixels))
        flips = held(code, 0x80FF80FF)
        pointers = [(source + gap * pixel, 4 * count) for pixel in range(self.pixels)]
        pointers.append((patch, 8 * self.pixels * count))
        with stepping(code, size, pointers) as (*sources, target):
            for step in range(count):
                words = [code.settle(tree.load(4, each, step)) for each in sources]
                for pixel, word in enumerate(words):
                    halves = (intrinsic("even_bytes", word), intrinsic("odd_bytes", word))
                    if self.scaled:
                        halves = (word | wrap(0xFF00FF00), word ^ flips)
                    for half, value in enumerate(halves):
                        code.store(4, target, (2 * step + half) * self.pixels + pixel, value)

    def sums(
        self, code: Builder, patch: Expression, depth: Expression, weights: Expression
    ) -> Sequence[Sequence[Expression]]:
        channels, pixels = range(self.channels), range(self.pixels)
        biases = [code.settle(self.bias(weights, channel)) for channel in channels]
        sums = [[code.variable(bias) for _ in pixels] for bias in biases]
        first = weights + self.channels * layout.SCALING_BYTES
        strides = [(patch, 8 * self.pixels * self.unroll), (first, 4 * self.channels * self.unroll)]
        with stepping(code, self.packed_bytes(depth), strides) as (inputs, factors):
            words: list[Variable] = []
            for step, half in np.ndindex(self.unroll, 2):
                if not (half and self.scaled):
                    words = [
                        code.variable(tree.load(4, factors, step * self.channels + c))
                        for c in channels
                    ]
                unpack = _UNPACKING[self.scaled][half]
                for start in pixels[:: self._loaded_together]:
                    some = pixels[start : start + self._loaded_together]
                    offset = (2 * step + half) * self.pixels
                    values = [code.variable(tree.load(4, inputs, offset + pixel)) for pixel in some]
                    for word in words if unpack and not start else ():
                        code.assign(word, intrinsic(unpack, word))
                    for pixel, value in zip(some, values, strict=True):
                        for word, totals in zip(words, sums, strict=True):
                            code.assign(
                                totals[pixel], intrinsic("dot+", value, word, totals[pixel])
                            )
        return sums
