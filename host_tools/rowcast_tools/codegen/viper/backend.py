"""Lowers a graph to the viper kernels, with weights packed for the portable microkernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast import layout

from ...ir.graph import Graph
from ...ir.layer import ConvolutionSpec, Fold, Layer, aligned
from ...ir.program import Code
from ...ir.tensors import to_stored
from ..board_package.build import compiled_module


def overlap_gap(spec: ConvolutionSpec) -> int:
    """These kernels go pixel by pixel, so each pixel must end before its window starts."""
    columns = spec.window.columns
    return max(
        (x + 1) * spec.result.channels - max(0, columns.positions(x)[0]) * spec.source.channels
        for x in range(spec.result.width)
    )


@dataclass(frozen=True)
class ViperBackend:
    """Its costs are a Cortex-M0+'s. The planner needs only their proportions."""

    architecture: str
    is_last_resort = False
    cycles_per_mac = 12.0
    cycles_per_value = 110.0
    spends_code = False
    spends_weights = False

    def lower(self, graph: Graph) -> list[Layer]:
        return graph.lower(self)

    def fold(self, fold: Fold) -> Layer | None:
        """A node's record has room for only one kernel's parameters."""
        return None

    def link(self, layers: Sequence[Layer]) -> Code:
        names = dict.fromkeys(["start", "advance", *(layer.kernel for layer in layers[1:])])
        modules = tuple(compiled_module(f"viper_{name}", self.architecture) for name in names)
        return Code(modules)

    def convolution(self, spec: ConvolutionSpec) -> Layer:
        channels, used = spec.weights.shape
        depth = aligned(used)
        weights = to_stored(np.pad(spec.weights, [(0, 0), (0, depth - used)]))
        rows = np.frombuffer(weights, np.uint8).reshape(channels, depth)
        block = 1 if spec.groups == 1 else channels // spec.groups
        pixels = spec.result.height * spec.result.width
        gathering = pixels * (7 * depth + 300)
        per_value = depth * self.cycles_per_mac + self.cycles_per_value
        return Layer(
            "convolve",
            {
                **spec.parameters,
                layout.CONV_GROUP_INPUTS: spec.source.channels // spec.groups,
                layout.CONV_GROUP_OUTPUTS: channels // spec.groups,
                layout.CONV_DEPTH: depth,
            },
            np.hstack([spec.scaling.records(spec.bias), rows]).tobytes(),
            block_channels=block,
            block_bytes=block * (layout.SCALING_BYTES + depth),
            scratch_bytes=depth + (0 if spec.groups == 1 else 4 * block),
            scratch_per_channel=4 if spec.groups == 1 else 0,
            overlap_gap=overlap_gap(spec) if spec.groups == 1 else None,
            cycles=int(spec.result.size * per_value) + gathering * spec.groups,
            cycles_per_pass=gathering if spec.groups == 1 else 0,
        )

    def products(self, spec: ConvolutionSpec) -> Layer:
        return self.convolution(spec)

    def depthwise(self, spec: ConvolutionSpec) -> Layer:
        channels, taps = spec.weights.shape
        records, block = spec.scaling.records(spec.bias), layout.DEPTHWISE_BLOCK
        weights = b"".join(
            records[first : first + block].tobytes()
            + to_stored(spec.weights[first : first + block].T)
            for first in range(0, channels, block)
        )
        listing = spec.result.height * spec.result.width * taps * 70
        return Layer(
            "depthwise",
            spec.parameters,
            weights,
            block_channels=block,
            block_bytes=block * (layout.SCALING_BYTES + taps),
            scratch_bytes=taps * layout.ADDRESS_BYTES + 4 * min(channels, block),
            scratch_per_channel=1,
            overlap_gap=overlap_gap(spec),
            cycles=int(spec.result.size * (16 * taps + self.cycles_per_value)) + listing,
            cycles_per_pass=listing,
        )
