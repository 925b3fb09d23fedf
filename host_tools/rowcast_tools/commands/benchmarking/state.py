"""The cycles that one run of each kind of state takes on each kind of core, with seeded weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ...frontend.floats.moves import Concatenate
from ...frontend.floats.state import Latest, Memory, Recalled, Remembered
from ...frontend.floats.steps import Operation
from ...frontend.floats.weighted import Conv, Dense
from ...frontend.int8 import layers
from ...frontend.int8.builder import GraphBuilder, Quantization, Value
from ...frontend.int8.layers import Result, Slide
from ...frontend.int8.movement import take
from ...ir.graph import Graph
from ...ir.ops.wide_svdf import WideSvdf
from ...ir.program import Program
from ...ir.tensors import Shape
from ..profile import profile_program
from .parts import Request, Row
from .shapes import TARGETS

_STEPS, _CHANNELS = 16, 64
_RESULT = Result("op", Quantization(0.02, 3))
_FEATURES, _TIMES = (
    np.random.default_rng(0).integers(-127, 128, (_CHANNELS, depth), np.int8)
    for depth in (_CHANNELS, _STEPS)
)


def _then(builder: GraphBuilder, operation: Operation, *sources: Value) -> Value:
    return operation.lower(builder, sources, _RESULT)


def _zeros(steps: int) -> Memory:
    return Memory(np.zeros((1, steps, 1, _CHANNELS), np.float32))


def _window(builder: GraphBuilder, window: Value) -> Value:
    weights = _TIMES.reshape(_CHANNELS, _STEPS, 1, 1) / 512
    return _then(builder, Conv(weights, np.zeros(_CHANNELS), None, Slide(_STEPS), Slide(1)), window)


def _ring(builder: GraphBuilder, source: Value) -> Value:
    return _window(builder, _then(builder, Latest(_zeros(_STEPS - 1), 1), source))


def _copied(builder: GraphBuilder, source: Value) -> Value:
    """The same as the ring, as a variable that is shifted by copying would run."""
    memory = _zeros(_STEPS - 1)
    old = _then(builder, Recalled(memory), source)
    window = _then(builder, Concatenate(1), old, source)
    _then(builder, Remembered(memory), take(builder, window, {1: range(1, _STEPS)}, "op"), old)
    return _window(builder, window)


def _svdf(builder: GraphBuilder, source: Value) -> Value:
    return _ring(
        builder, _then(builder, Dense(_FEATURES / 1024, np.zeros(_CHANNELS), None), source)
    )


def _wide_svdf(builder: GraphBuilder, source: Value) -> Value:
    op = WideSvdf(_FEATURES, _TIMES.astype(np.int16), np.zeros(_CHANNELS, np.int32), 0.1, 1e-4)
    return builder.add("op", op, [source], Shape(1, 1, _CHANNELS), _RESULT.quantization)


CASES: dict[str, Callable[[GraphBuilder, Value], Value]] = {
    "A window over a ring": _ring,
    "The same over a copied variable": _copied,
    "SVDF, int8 state": _svdf,
    "SVDF, int16 state": _wide_svdf,
}


def graph_of(name: str) -> Graph:
    builder = GraphBuilder("input", (1, 1, 1, _CHANNELS), "int8", _RESULT.quantization)
    return builder.finish([("output", CASES[name](builder, layers.int8_input(builder, "input")))])


def benchmark_state(request: Request) -> Iterator[Row]:
    """The cycles of the kernels and the sequencer, for 16 steps of 64 channels."""
    for name in request.each(filter(request.wants, CASES)):
        row: Row = {"layer": name}
        for target, options in TARGETS.items():
            profile = profile_program(Program(graph_of(name)), options)
            row[target] = profile["kernel_cycles"] + profile["sequencer_cycles"]
        yield row
