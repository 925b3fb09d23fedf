"""Compiling and running test models, and comparing every layer with TFLite Micro."""

from dataclasses import replace

import numpy as np

from rowcast_tools.bundle.container import open_bundle
from rowcast_tools.commands.running.intake import Intake
from rowcast_tools.commands.running.local import run_in_emulator
from rowcast_tools.commands.running.results import result_of
from rowcast_tools.compiler.pipeline import compile_program
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.graph import Port
from rowcast_tools.ir.program import Program
from rowcast_tools.options import Options
from support.oracle import Oracle
from support.random_models import inputs_for


def build(folder, model, name="net.rcb", labels=(), **options):
    """`model` is a TFLite file's bytes, or a graph."""
    graph = import_tflite(model).graph if isinstance(model, bytes) else model
    (folder / name).write_bytes(compile_program(Program(graph, labels), Options(**options)))
    return open_bundle(folder / name)


def assert_outputs_match(bundle, model, tensors, run=run_in_emulator, **settings):
    oracle = Oracle(model)
    frames = [Intake(bundle.report).frame_of_tensor(tensor) for tensor in tensors]
    for tensor, raw in zip(tensors, run(bundle, frames, **settings), strict=True):
        outputs = result_of(bundle, raw).outputs
        for found, expected in zip(outputs, oracle.run(tensor).outputs, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def assert_layers_match(folder, model, run=run_in_emulator, settings=None, inputs=None, **options):
    """Makes every layer an output, so that a later clamp cannot hide a wrong value."""
    oracle, tensors = Oracle(model), inputs_for(model)[:inputs]
    expected = [oracle.node_values(tensor) for tensor in tensors]
    graph = import_tflite(model).graph
    ports = tuple(Port("", node, values.shape, "int8") for node, values in expected[0].items())
    bundle = build(folder, replace(graph, outputs=(*ports, *graph.outputs)), **options)
    frames = [tensor.tobytes() for tensor in tensors]
    for layers, raw in zip(expected, run(bundle, frames, **(settings or {})), strict=True):
        for (node, values), found in zip(layers.items(), raw, strict=False):
            np.testing.assert_array_equal(
                np.frombuffer(found, np.int8).reshape(values.shape),
                values,
                err_msg=f"layer {node}, {graph.nodes[node].op.label}",
            )
