"""The cycles that recurrent layers take on each kind of core, with seeded weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...frontend.floats.recurrent import Recurrent
from ...frontend.floats.weighted import Dense
from ...frontend.int8 import activations, arithmetic, layers, movement
from ...frontend.int8.builder import GraphBuilder, Quantization
from ...ir.graph import Graph
from ...ir.ops.recurrent import GATES, Kind
from ...ir.program import Program
from ..profile import profile_program
from .parts import Request, Row
from .shapes import TARGETS

_STEPS = 16


def graph_of(kind: Kind, inputs: int, channels: int, steps: int = _STEPS) -> Graph:
    random, rows = np.random.default_rng(0), GATES[kind] * channels
    given, own = (
        Dense(random.normal(0, depth**-0.5, (rows, depth)), random.normal(0, 0.3, rows), None)
        for depth in (inputs, channels)
    )
    builder = GraphBuilder("input", (1, steps, inputs), "int8", Quantization(0.02, 3))
    source, result = layers.int8_input(builder, "input"), layers.Result("layer", layers.UNIT_RANGE)
    return builder.finish([("layer", Recurrent(kind, given, own).lower(builder, [source], result))])


def unrolled_graph(inputs: int, channels: int) -> Graph:
    """A plain recurrent layer in int8 ops, as a converter writes it out."""
    random, sums = np.random.default_rng(0), Quantization(0.03, 0)
    given, own = (
        Dense(random.normal(0, depth**-0.5, (channels, depth)), np.zeros(channels), None)
        for depth in (inputs, channels)
    )
    builder = GraphBuilder("input", (1, _STEPS, inputs), "int8", Quantization(0.02, 3))
    source, hidden = layers.int8_input(builder, "input"), None
    for step in range(_STEPS):
        result, row = (
            layers.Result(f"step {step}", sums),
            movement.take(builder, source, {1: [step]}, "row"),
        )
        total = given.lower(builder, [row], result)
        if hidden:
            total = arithmetic.binary(
                builder, "add", total, own.lower(builder, [hidden], result), result
            )
        hidden = activations.tanh(builder, total, result._replace(quantization=layers.UNIT_RANGE))
    assert hidden
    return builder.finish([("layer", hidden)])


CASES: dict[str, Callable[[], Graph]] = {
    "LSTM, 6 to 16": partial(graph_of, "lstm", 6, 16),
    "LSTM, 40 to 64": partial(graph_of, "lstm", 40, 64),
    "LSTM, 257 to 80": partial(graph_of, "lstm", 257, 80),
    "GRU, 40 to 64": partial(graph_of, "gru", 40, 64),
    "GRU that resets first, 40 to 64": partial(graph_of, "early_gru", 40, 64),
    "Plain recurrent, 40 to 64": partial(graph_of, "rnn", 40, 64),
    "The same in int8 ops, as a script": partial(unrolled_graph, 40, 64),
}


def benchmark_recurrent(request: Request) -> Iterator[Row]:
    """Cycles per MAC of the layer's kernels together, its gates included."""
    for name in request.each(filter(request.wants, CASES)):
        row: Row = {"layer": name}
        for target, options in TARGETS.items():
            timed = profile_program(Program(CASES[name]()), options)["layers"]
            cycles = sum(layer["cycles"] for layer in timed if layer["macs"])
            row[target] = cycles / sum(layer["macs"] for layer in timed)
        yield row
