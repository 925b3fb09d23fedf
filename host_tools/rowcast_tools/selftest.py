"""Gives a bundle its self-test: a seed, and checksums of the outputs for that seed's frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

import numpy as np

from rowcast.selftest import SeededFrame

from .graph import Graph, Int8Array, to_stored
from .ops import QuantizeFloats
from .stage import Program

_MOST_SEEDS = 12
_SEARCH_MACS = 200_000_000  # bounds the time that the search adds to a compile
_ENOUGH_LEVELS = 8


class _Trial(NamedTuple):
    levels: int
    seed: int
    outputs: list[Int8Array]


def attach_self_test(program: Program) -> Program:
    """A saturated output would hide a wrong sum, so this tries seeds until one is telling."""
    graph, floats = program.graph, _float_levels(program.graph)
    values = sum(graph.nodes[port.node].tensor.shape.size for port in graph.outputs)
    trials = []
    for seed in range(max(2, min(_MOST_SEEDS, _SEARCH_MACS // (graph.macs + 1)))):
        computed = graph.evaluate(seeded_frame(graph, seed, floats))
        outputs = [computed[port.node] for port in graph.outputs]
        trials.append(_Trial(sum(map(_free_levels, outputs)), seed, outputs))
        if trials[-1].levels >= min(values, _ENOUGH_LEVELS):
            break
    best = max(trials, key=lambda trial: trial.levels)
    checksums = [crc32(to_stored(output)) for output in best.outputs]
    vector = {"seed": best.seed, "floats": floats, "checksums": checksums}
    return replace(program, manifest={**program.manifest, "self_test": vector})


def seeded_frame(graph: Graph, seed: int, floats: Sequence[int] | None) -> bytes:
    frame = bytearray(graph.nodes[0].tensor.shape.size)
    SeededFrame(seed, floats).readinto(frame)
    return bytes(frame)


def _free_levels(output: Int8Array) -> int:
    """How many different values lie clear of the ends, where clamps and softmax flatten errors."""
    return len(np.unique(output[(output > -126) & (output < 125)]))


def _float_levels(graph: Graph) -> list[int] | None:
    """SeededFrame's `floats` for a frame of float32: 256 steps across the quantised range."""
    reader = next(node for node in graph.nodes if 0 in node.sources)
    if not isinstance(reader.op, QuantizeFloats):
        return None
    fraction, exponent = math.frexp(reader.tensor.scale)
    step = round(fraction * 1024)
    return [(-128 - reader.tensor.zero_point) * step, step, exponent - 10]
