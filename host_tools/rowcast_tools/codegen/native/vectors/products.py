"""The vector unit's dot products, for kernels that scale the sums themselves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rowcast import layout
from rowcast.kernels.wide_sums import WideOutput, store_wide

from ....ir.layer import ConvolutionSpec, aligned
from ....ir.tensors import STORED_OFFSET
from ...expansion import tree
from ...expansion.builder import Builder, generator
from ...expansion.tree import Expression, Operation
from ..layers import NativeLayer
from .dots import DotMicrokernel
from .rescaling import Rescaler, blocked
from .writer import LANES, VECTOR_BYTES, vectorised

_SCALING_CYCLES = 22


@dataclass(frozen=True)
class VectorProducts:
    """A block is the weights of eight channels, then their scaling records.

    The patch is followed by the sums of one block.
    """

    dots: DotMicrokernel  # Only its patch and its sums are used.
    pixels = 1
    reads_in_place = False

    @property
    def block_bytes(self) -> int:
        return LANES * (self.dots.patch_bytes + layout.SCALING_BYTES)

    def packed_bytes(self, depth: Expression) -> int:
        return self.dots.patch_bytes + 4 * LANES

    def prepare(self, call: Expression, channels: Expression) -> None:
        return None

    def weight_bytes(self, call: Expression, channels: int) -> int:
        return -(-channels // LANES) * self.block_bytes

    @generator
    def pack(
        self,
        code: Builder,
        patch: Expression,
        source: Expression,
        gap: Expression,
        size: Expression,
    ) -> None:
        code.call(self.dots.pack, patch, source, gap, 1)

    @generator
    def multiply(
        self,
        code: Builder,
        call: Expression,
        patch: Expression,
        weights: Expression,
        channels: Expression,
        target: Expression,
        output: WideOutput,
    ) -> None:
        sums = code.settle(patch + self.dots.patch_bytes)
        block, cursor, end = map(code.variable, (weights, target, target + channels))
        with code.repeat("!=", cursor, end):
            vectorised(code, self.dots.sums, patch, block, sums)
            record, total = (
                code.variable(block + LANES * self.dots.patch_bytes),
                code.variable(sums),
            )
            last = code.variable(cursor + LANES)
            with code.when(Operation(">", (last, end))):
                code.assign(last, end)
            with code.repeat("!=", cursor, last):
                biased = code.settle(tree.load(4, total, 0) + tree.load(4, record, 0))
                code.call(store_wide, cursor, 0, biased, record, output)
                for pointer, step in ((cursor, 1), (total, 4), (record, layout.SCALING_BYTES)):
                    code.assign(pointer, pointer + step)
            code.assign(block, block + self.block_bytes)


def products_layer(spec: ConvolutionSpec) -> NativeLayer:
    (channels, depth), groups = spec.weights.shape, spec.groups
    dots = DotMicrokernel(1, 1, depth, LANES, LANES, Rescaler(0, (), (), False))
    kernel = VectorProducts(dots)
    bias = spec.bias + STORED_OFFSET * spec.weights.sum(axis=1)
    parts = dots.arranged(spec.weights), spec.scaling.records(bias).astype(np.int64)
    blocks = [blocked(each, groups) for each in parts]
    packed = np.hstack([each.reshape(len(each), -1).astype(np.uint8) for each in blocks])
    pixels, products = spec.result.height * spec.result.width, 2 * dots.vectors - dots.held + 6
    packing = pixels * (25 + 5 * dots.vectors)
    return NativeLayer(
        "",
        {**spec.parameters, layout.CONV_GROUP_INPUTS: depth, layout.CONV_DEPTH: depth},
        packed.tobytes(),
        block_channels=LANES,
        block_bytes=kernel.weight_bytes(0, channels // groups if groups > 1 else 1),
        scratch_bytes=kernel.packed_bytes(depth) + aligned(depth),
        alignment=VECTOR_BYTES,
        cycles=packing + pixels * (len(packed) * LANES * products + channels * _SCALING_CYCLES),
        cycles_per_pass=packing,
        arguments=(("microkernel", kernel),),
    )
