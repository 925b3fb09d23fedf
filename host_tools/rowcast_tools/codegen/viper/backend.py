"""Lowers a graph to the flashed viper kernels, with weights packed for their plain tile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast import layout

from ...ir.graph import Graph, to_stored
from ...ir.layer import Layer, Problem, aligned
from ...ir.program import Code
from ..board_package.build import compiled_module


def _trail(problem: Problem) -> int:
    """These kernels go pixel by pixel, so each pixel must end before its window starts."""
    columns = problem.window.columns
    return max(
        (x + 1) * problem.result.channels
        - max(0, columns.positions(x)[0]) * problem.source.channels
        for x in range(problem.result.width)
    )


@dataclass(frozen=True)
class ViperBackend:
    """Its costs are a Cortex-M0+'s. The planner needs only their proportions."""

    architecture: str
    cycles_per_mac = 12.0
    cycles_per_value = 110.0

    def lower(self, graph: Graph) -> list[Layer]:
        return graph.lower(self)

    def link(self, graph: Graph, layers: Sequence[Layer]) -> Code:
        names = dict.fromkeys(["start", "advance", *(layer.kernel for layer in layers[1:])])
        modules = tuple(compiled_module(f"viper_{name}", self.architecture) for name in names)
        return Code(modules, report={"kernels": "viper"})

    def convolution(self, problem: Problem) -> Layer:
        channels, used = problem.weights.shape
        depth = aligned(used)
        weights = to_stored(np.pad(problem.weights, [(0, 0), (0, depth - used)]))
        rows = np.frombuffer(weights, np.uint8).reshape(channels, depth)
        block = 1 if problem.groups == 1 else channels // problem.groups
        pixels = problem.result.height * problem.result.width
        gathering = pixels * (7 * depth + 300)
        per_value = depth * self.cycles_per_mac + self.cycles_per_value
        return Layer(
            "convolve",
            {
                **problem.parameters,
                layout.CONV_GROUP_INPUTS: problem.source.channels // problem.groups,
                layout.CONV_GROUP_OUTPUTS: channels // problem.groups,
                layout.CONV_DEPTH: depth,
            },
            np.hstack([problem.scaling.records(problem.bias), rows]).tobytes(),
            block_channels=block,
            block_bytes=block * (layout.SCALING_BYTES + depth),
            scratch_bytes=depth + (0 if problem.groups == 1 else 4 * block),
            scratch_per_channel=4 if problem.groups == 1 else 0,
            trail=_trail(problem) if problem.groups == 1 else None,
            cycles=int(problem.result.size * per_value) + gathering * problem.groups,
            cycles_per_pass=gathering if problem.groups == 1 else 0,
        )

    def depthwise(self, problem: Problem) -> Layer:
        channels, taps = problem.weights.shape
        records, block = problem.scaling.records(problem.bias), layout.DEPTHWISE_BLOCK
        weights = b"".join(
            records[first : first + block].tobytes()
            + to_stored(problem.weights[first : first + block].T)
            for first in range(0, channels, block)
        )
        listing = problem.result.height * problem.result.width * taps * 70
        return Layer(
            "depthwise",
            problem.parameters,
            weights,
            block_channels=block,
            block_bytes=block * (layout.SCALING_BYTES + taps),
            scratch_bytes=taps * layout.ADDRESS_BYTES + 4 * min(channels, block),
            scratch_per_channel=1,
            trail=_trail(problem),
            cycles=int(problem.result.size * (16 * taps + self.cycles_per_value)) + listing,
            cycles_per_pass=listing,
        )
