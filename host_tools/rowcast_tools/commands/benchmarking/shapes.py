"""Cycles per MAC over a sweep of layer shapes, to show any shape that is unusually slow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...ir.graph import Graph, Node, Port
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import Frame, Reshape
from ...ir.program import Program
from ...ir.spans import Span, Window
from ...ir.tensors import Shape, Tensor
from ...options import Options
from ..profile import profile_program
from .parts import Request, Row

_BOARDS = ("pico", "pyboard", "pico2-riscv", "esp32", "esp32s3")
TARGETS = {board: Options(board=board, weights="mapped") for board in _BOARDS}
TARGETS["pico, viper"] = Options(weights="mapped", kernels="viper")
_WEIGHT_SPREAD = 45  # about that of trained weights, scaled to -127..127


class Case(NamedTuple):
    source: Shape
    channels: int
    taps: tuple[int, int] = (1, 1)
    stride: int = 1
    dilation: int = 1
    groups: int = 1

    def __str__(self) -> str:
        kind = "depthwise" if 1 < self.groups == self.source.channels else "conv"
        kind = "dense" if self.source[:2] == (1, 1) else f"{kind} {self.taps[0]}x{self.taps[1]}"
        notes = {
            f" stride {self.stride}": self.stride > 1,
            f" dilation {self.dilation}": self.dilation > 1,
            f" in {self.groups} groups": 1 < self.groups < self.source.channels,
        }
        details = "".join(note for note, holds in notes.items() if holds)
        return f"{kind}{details}, {self.source} to {self.channels}"


def _depthwise(source: Shape, taps: tuple[int, int], stride: int = 1, dilation: int = 1) -> Case:
    return Case(source, source.channels, taps, stride, dilation, source.channels)


CASES = (
    Case(Shape(14, 14, 64), 64),
    Case(Shape(13, 11, 37), 53),
    Case(Shape(20, 20, 3), 7),
    Case(Shape(3, 3, 130), 70),
    Case(Shape(40, 1, 48), 48),
    Case(Shape(15, 15, 24), 40, stride=2),
    Case(Shape(14, 14, 24), 24, (3, 3)),
    Case(Shape(13, 11, 13), 17, (3, 3)),
    Case(Shape(31, 31, 1), 6, (3, 3)),
    Case(Shape(31, 31, 3), 12, (3, 3), 2),
    Case(Shape(14, 14, 12), 1, (3, 3)),
    Case(Shape(14, 14, 6), 16, (5, 5)),
    Case(Shape(33, 33, 3), 16, (7, 7), 2),
    Case(Shape(12, 12, 16), 16, (3, 3), dilation=2),
    Case(Shape(12, 12, 32), 32, (3, 3), groups=4),
    Case(Shape(50, 1, 20), 24, (5, 1)),
    Case(Shape(1, 50, 20), 24, (1, 5)),
    _depthwise(Shape(14, 14, 48), (3, 3)),
    _depthwise(Shape(13, 11, 37), (3, 3)),
    _depthwise(Shape(15, 15, 40), (3, 3), 2),
    _depthwise(Shape(14, 14, 30), (5, 5)),
    _depthwise(Shape(15, 15, 30), (5, 5), 2),
    _depthwise(Shape(10, 10, 24), (7, 7)),
    _depthwise(Shape(12, 12, 24), (3, 3), dilation=2),
    _depthwise(Shape(2, 2, 200), (3, 3)),
    _depthwise(Shape(50, 1, 32), (9, 1)),
    Case(Shape(14, 14, 8), 24, (3, 3), groups=8),
    Case(Shape(1, 1, 512), 100),
    Case(Shape(1, 1, 333), 7),
    Case(Shape(1, 1, 19), 301),
)


def graph_of(case: Case) -> Graph:
    """One layer with SAME padding, seeded weights, and results that span their range."""
    spans, sides = [], []
    for length, taps in zip(case.source, case.taps, strict=False):
        sides.append(-(-length // case.stride))
        overhang = (sides[-1] - 1) * case.stride + (taps - 1) * case.dilation + 1 - length
        spans.append(Span(taps, case.stride, case.dilation, max(0, overhang) // 2))
    size = (case.channels, *case.taps, case.source.channels // case.groups)
    weights = np.random.default_rng(0).normal(0, _WEIGHT_SPREAD, size).clip(-127, 127)
    factors = np.full(case.channels, 0.7 / _WEIGHT_SPREAD / np.sqrt(weights[0].size))
    bias = np.zeros(case.channels, np.int32)
    op = Convolution(Window(*spans), weights.astype(np.int8), bias, factors, case.groups)
    result = Shape(sides[0], sides[1], case.channels)
    nodes = (
        Node("frame", Frame(), (), Tensor(case.source)),
        Node("input", Reshape(), (0,), Tensor(case.source)),
        Node("layer", op, (1,), Tensor(result, zero_point=-128)),
    )
    ports = Port("input", 1, (1, *case.source), "uint8"), Port("layer", 2, (1, *result), "int8")
    return Graph(nodes, ports[0], ports[1:])


def benchmark_shapes(request: Request) -> Iterator[Row]:
    """The layer's own cycles per MAC, as native code on each board and as viper on a Pico."""
    for case in request.each(case for case in CASES if request.wants(str(case))):
        row: Row = {"layer": str(case)}
        for name, options in TARGETS.items():
            layers = profile_program(Program(graph_of(case)), options)["layers"]
            cycles = sum(layer["cycles"] for layer in layers if layer["macs"])
            row[name] = cycles / sum(layer["macs"] for layer in layers)
        yield row
