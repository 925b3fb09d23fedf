"""Gives a bundle its self-test: a seed, and checksums of the outputs for that seed's frame."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

import numpy as np

from rowcast.selftest import seeded

from ..bundle.description import Contents
from ..bundle.state import StateImage
from ..ir.graph import Graph
from ..ir.manifest import Readings, SelfTest
from ..ir.ops.elementwise import Planes, QuantizeFloats
from ..ir.ops.jpeg import DecodeJpeg
from ..ir.ops.tones import ScaleFloats, ScaleWords
from ..ir.program import Program
from ..ir.tensors import Int8Array, to_stored

_MOST_SEEDS = 12
_SEARCH_MACS = 200_000_000  # bounds the time that the search adds to a compile
_MACS_PER_FRAME_BYTE = 20  # as much time as it takes to make and scale one
_MACS_PER_JPEG_PIXEL = 200
_ENOUGH_LEVELS = 8
_SPARE_RUNS, _MOST_RUNS = 4, 32
_BOARD_MACS = 10_000_000  # bounds the time that several runs take on a board
_FLOAT_BITS = 20  # some ports keep only 22


class _Trial(NamedTuple):
    levels: int
    seed: int
    outputs: list[Int8Array]


def attach_self_test(program: Program) -> Program:
    """A saturated output would hide a wrong sum, so this seeks a seed with varied outputs."""
    graph, readings = program.graph, _readings(program.graph)
    values = sum(graph.nodes[port.node].tensor.shape.size for port in graph.outputs)
    trials = []
    work = graph.macs + _MACS_PER_FRAME_BYTE * graph.frame_shape.size
    work += _MACS_PER_JPEG_PIXEL * readings[1] * readings[2] * (readings[0] == "jpeg")
    runs = _runs(graph, work)
    for seed in range(0, runs * max(2, min(_MOST_SEEDS, _SEARCH_MACS // work) // runs), runs):
        states = graph.initial_states()
        frames = (seeded_frame(graph, seed + run, readings) for run in range(runs))
        computed = [graph.evaluate(frame, states) for frame in frames]
        outputs = [
            np.stack([port.ordered(each[port.node]) for each in computed]) for port in graph.outputs
        ]
        trials.append(_Trial(sum(map(_free_levels, outputs)), seed, outputs))
        if trials[-1].levels >= min(values, _ENOUGH_LEVELS):
            break
    best = max(trials, key=lambda trial: trial.levels)
    checksums = [crc32(to_stored(output)) for output in best.outputs]
    test = SelfTest(seed=best.seed, readings=readings, checksums=checksums)
    if runs > 1:
        test["runs"] = runs
    return replace(program, self_test=test)


def with_state_checksum(contents: Contents) -> Contents:
    """A model may answer all noise alike, but its state shows what its earlier layers made.

    The state's layout is known only once the graph has been simplified and planned.
    """
    graph, test = contents.graph, contents.program.self_test
    if not (graph.has_state and test):
        return contents
    states = graph.initial_states()
    for run in range(test["runs"]):
        graph.evaluate(seeded_frame(graph, test["seed"] + run, test["readings"]), states)
    image = StateImage.of(graph, contents.plan.rules.alignment, states)
    manifest = contents.manifest.copy()
    manifest["self_test"] = {**test, "state": crc32(image.data)}
    return replace(contents, manifest=manifest)


def _runs(graph: Graph, work: int) -> int:
    """With state, there are enough runs for every ring to wrap, if a board can make them soon."""
    if not graph.has_state:
        return 1
    rings = (node for node in graph.nodes if node.op.lies_in_state)
    turns = (n.tensor.shape.height // graph.source_tensors(n)[0].shape.height for n in rings)
    return max(2, min(max(turns, default=0) + _SPARE_RUNS, _MOST_RUNS, _BOARD_MACS // work))


def seeded_frame(graph: Graph, seed: int, readings: Readings) -> bytes:
    return bytes(seeded(seed, readings, graph.frame_shape.size))


def _free_levels(output: Int8Array) -> int:
    """How many different values lie clear of the ends, where clamps and softmax flatten errors."""
    return len(np.unique(output[(output > -126) & (output < 125)]))


def _readings(graph: Graph) -> Readings:
    """SeededFrame's `readings`: 256 levels across the range that the frame's reader tells apart."""
    reader = next(node for node in graph.nodes if graph.frame in node.sources)
    op = reader.op.convert if isinstance(reader.op, Planes) else reader.op
    if isinstance(op, DecodeJpeg):
        return ("jpeg", op.width, op.height, 0)
    if isinstance(op, ScaleWords):
        return ("<h" if op.signed else "<H", op.low << 8, op.high - op.low, -8)
    if isinstance(op, ScaleFloats):
        return _floats(op.low, (op.high - op.low) / 255)
    if isinstance(op, QuantizeFloats):
        return _floats((-128 - reader.tensor.zero_point) * reader.tensor.scale, reader.tensor.scale)
    return ("B", 0, 1, 0)


def _floats(first: float, step: float) -> Readings:
    exponent = math.frexp(abs(first) + 255 * abs(step))[1] - _FLOAT_BITS
    return ("<f", round(math.ldexp(first, -exponent)), round(math.ldexp(step, -exponent)), exponent)
