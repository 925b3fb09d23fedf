"""Turns a network into an int8 graph."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...ir.graph import Graph
from ...ir.ops.features import QuantizeFeatures
from ..floats.moves import Concatenate
from ..floats.steps import Identity, Network, Step
from ..floats.weighted import Weighted
from ..int8 import layers
from ..int8.activations import clamp_to
from ..int8.builder import GraphBuilder, Quantization, Value
from ..int8.layers import Result
from ..int8.values import TRUTH, quantization_for
from ..problems import Problems
from .calibration import Calibration
from .coding import Coding


class Quantized(NamedTuple):
    """`nodes` maps a step that computes to the node that holds its values, in the same order."""

    graph: Graph
    nodes: dict[Step, int]


def unsettled(network: Network) -> list[Step]:
    """The steps whose range only samples can tell."""
    return [
        step
        for step in network.steps
        if step.quantization is None
        and (
            step is network.input or isinstance(step.operation, Weighted) or step.operation.is_steep
        )
    ]


def quantized(network: Network, calibration: Calibration, name: str) -> Quantized:
    """The calibration's ranges must cover the unsettled steps."""
    ranges, steps, codings, _ = calibration
    wanted = _shared(network, {step: quantization_for(*each) for step, each in ranges.items()})
    wanted.update({each.step: TRUTH for each in network.outputs if each.dtype == "bool"})
    wanted.update({step: step.quantization for step in network.steps if step.quantization})
    builder, values = _start(network, wanted[network.input], codings.get(network.input))
    problems = Problems()
    for step in network.steps[1:]:
        if all(source in values for source in step.sources):
            with problems.noting(f"layer {step.name}"):
                sources = [values[source] for source in step.sources]
                values[step] = _lowered(builder, steps.get(step, step), sources, wanted.get(step))
    if problems:
        raise problems.error(name)
    graph = builder.finish(
        [
            (name, replace(_with_offset(builder, values[step], codings.get(step)), dtype=dtype))
            for name, step, dtype in network.outputs
        ]
    )
    places = {node.name: index for index, node in enumerate(graph.nodes)}
    names = {
        step: builder.name_of(value)
        for step, value in values.items()
        if not (step.operation.only_selects or value.order or value.border)
    }
    return Quantized(graph, {step: places[name] for step, name in names.items() if name in places})


def _with_offset(builder: GraphBuilder, value: Value, coding: Coding | None) -> Value:
    """An output's offset goes into a zero point beyond int8, which only the caller applies."""
    if coding is None:
        return value
    scale, zero_point = value.quantization
    steps = round(coding.shift.item() / scale)
    return builder.reinterpreted(value, Quantization(scale, zero_point - steps))


def _start(
    network: Network, wanted: Quantization, coding: Coding | None
) -> tuple[GraphBuilder, dict[Step, Value]]:
    step, dtype = network.input, network.given.dtype
    channels_first = network.given.channels_first and len(step.dimensions) == 4
    given = Quantization() if dtype == "float32" else wanted
    places = network.given.places
    builder = GraphBuilder(step.name, step.dimensions, dtype, given, channels_first, places)
    if coding:
        ends = (np.array([[-128], [127]]) - wanted.zero_point) * wanted.scale
        op = QuantizeFeatures(*coding.real(ends + np.zeros(step.dimensions[-1:])))
        return builder, {step: builder.convert_frame(step.name, op, builder.frame, wanted)}
    if dtype == "int8":
        return builder, {step: layers.int8_input(builder, step.name)}
    return builder, {step: layers.requantize(builder, builder.frame, Result(step.name, wanted))}


def _shared(network: Network, measured: dict[Step, Quantization]) -> dict[Step, Quantization]:
    """Gives a join's quantisation to the sources that only it reads, so that it merely copies."""
    readers = network.readers()
    for step in reversed(network.steps):
        if isinstance(step.operation, Concatenate) and step in measured:
            for source in step.sources:
                if len(readers[source]) == 1 and source is not network.input:
                    measured[source] = step.quantization or measured[step]
    return measured


def _lowered(
    builder: GraphBuilder, step: Step, sources: list[Value], wanted: Quantization | None
) -> Value:
    operation = step.operation
    if operation.keeps_scale(step.quantization is not None):
        wanted = sources[0].quantization
    elif wanted is None:
        reach = np.clip(np.nan_to_num(operation.reach(sources), posinf=0, neginf=0), *step.bounds)
        wanted = quantization_for(float(reach.min()), float(reach.max()))
    result = Result(step.name, wanted, clamp_to(*step.bounds, wanted))
    value = operation.lower(builder, sources, result)
    if step.quantization in (None, value.quantization):
        return value
    assert step.quantization is not None
    return Identity().lower(builder, [value], Result(f"{step.name}/rescaled", step.quantization))
