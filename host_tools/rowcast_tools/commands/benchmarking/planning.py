"""How the time to plan grows with a network's depth."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import product

import numpy as np

from ...compiler.pipeline import compile_program
from ...frontend.int8 import arithmetic, layers
from ...frontend.int8.builder import GraphBuilder, Quantization, Value
from ...frontend.int8.layers import Filters, Result, Slide
from ...ir.graph import Graph
from ...ir.program import Program
from ...options import Options
from .parts import Request, Row

_SIDE, _NARROW, _WIDE = 32, 8, 24
_GIVEN = Quantization(0.02, 3)
_CASES = tuple(product(("viper", "native"), (200, 2000)))


def deep_graph(depth: int) -> Graph:
    """Inverted residual blocks of four layers, each with weights of its own."""
    rng = np.random.default_rng(0)
    builder = GraphBuilder("in", (1, _SIDE, _SIDE, _NARROW), "int8", _GIVEN)

    def conv(source: Value, outputs: int, size: int, inputs: int) -> Value:
        weights = rng.integers(-127, 128, (outputs, size, size, inputs), np.int16)
        factors = np.full(outputs, 1 / (100 * size * inputs**0.5))
        filters = Filters(weights, np.zeros(outputs, np.int32), factors)
        slide = Slide(size).padded_same(_SIDE)
        return layers.convolution(builder, source, filters, slide, slide, Result("conv", _GIVEN))

    value = layers.int8_input(builder, "in")
    for _ in range(depth // 4):
        branch = conv(conv(conv(value, _WIDE, 1, _NARROW), _WIDE, 3, 1), _NARROW, 1, _WIDE)
        value = arithmetic.binary(builder, "add", value, branch, Result("add", _GIVEN))
    return builder.finish([("out", value)])


def benchmark_planning(request: Request) -> Iterator[Row]:
    """CPU seconds from a graph to a checked bundle."""
    for kernels, depth in request.each(_CASES):
        program = Program(deep_graph(depth))
        before = time.process_time()
        compile_program(program, Options(board="pico2", kernels=kernels))
        yield {"kernels": kernels, "layers": depth, "seconds": time.process_time() - before}
