"""The self-test that every bundle carries."""

from dataclasses import replace

import numpy as np
import pytest

import rowcast
from rowcast.selftest import SeededFrame, check
from rowcast_tools.compiler.self_test import attach_self_test, seeded_frame
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.program import Program
from rowcast_tools.options import Options
from rowcast_tools.passes.camera.attaching import attach_camera
from support.bundles import build
from support.cameras import mirror, on_micropython
from support.random_layers import conv, dense, image

BYTES = ("B", 0, 1, 0)


def small_model(dtype="int8"):
    flow = image(5, 6, 2, dtype)
    return dense(conv(flow if dtype == "int8" else flow.quantize(), 3).reshape(1, -1), 9).to_bytes()


def values_under_test(model):
    graph = import_tflite(model).graph
    vector = attach_self_test(Program(graph)).self_test
    return graph.evaluate(seeded_frame(graph, vector["seed"], vector["readings"]))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_a_bundle_passes_on_a_frame_with_many_levels(tmp_path, dtype):
    model = small_model(dtype)
    check(build(tmp_path, model, board="unix").path)
    values = values_under_test(model)
    assert len(np.unique(values[1])) > 15
    assert len(np.unique(values[-1])) >= 8


@pytest.mark.parametrize(
    "options",
    [
        {"camera": "float32:12x10", "thermal_range": "15,40"},
        {"camera": "int16:12x10", "thermal_range": "-900,-300"},
        {"camera": "uint16:12x10", "thermal_range": "29000,31000"},
        {"camera": "rgb565be:21x15", "source": "stream", "contrast": "gamma:2"},
        {"camera": "yuyv:20x15", "rotate": "90"},
    ],
    ids=lambda options: options["camera"],
)
def test_a_camera_frame_has_many_levels_and_passes_on_micropython(tmp_path, options):
    graph = mirror((5, 6, 1))
    program = attach_self_test(attach_camera(Program(graph), Options(**options)))
    vector = program.self_test
    frame = seeded_frame(program.graph, vector["seed"], vector["readings"])
    assert len(np.unique(program.graph.evaluate(frame)[-1])) > 15
    build(tmp_path, graph, board="unix", **options)
    source = "from rowcast.selftest import check\ncheck('net.rcb')\nprint('passed')"
    assert on_micropython(tmp_path, source) == "passed\n"


def test_a_wrong_result_fails(tmp_path, monkeypatch):
    graph = import_tflite(small_model()).graph
    op = type(graph.nodes[-1].op)
    evaluate = op.evaluate
    monkeypatch.setattr(op, "evaluate", lambda *arguments: evaluate(*arguments) ^ 1)
    with pytest.raises(rowcast.Error, match="self-test failed at output 0"):
        check(build(tmp_path, graph, board="unix").path)


def test_the_search_avoids_a_saturated_output():
    flow = image(4, 4, 1).reshape(1, -1)
    model = flow.dense(np.full((1, 16), 1.0), np.zeros(1)).to_bytes()
    graph = import_tflite(model).graph
    last = graph.nodes[-1]
    first_try = graph.evaluate(seeded_frame(graph, 0, BYTES))[-1].item()
    # Moves the zero point, so that the first seed's result is clamped.
    tensor = replace(last.tensor, zero_point=last.tensor.zero_point + 127 - first_try)
    graph = replace(graph, nodes=(*graph.nodes[:-1], replace(last, tensor=tensor)))
    seed = attach_self_test(Program(graph)).self_test["seed"]
    assert graph.evaluate(seeded_frame(graph, 0, BYTES))[-1].item() == 127
    assert -126 < graph.evaluate(seeded_frame(graph, seed, BYTES))[-1].item() < 125


def test_the_frame_is_the_same_however_it_is_read():
    whole, stream = bytearray(1000), SeededFrame(3)
    SeededFrame(3).readinto(whole)
    pieces = [bytearray(size) for size in (1, 95, 96, 97, 711)]
    assert [stream.readinto(piece) for piece in pieces] == [1, 95, 96, 97, 711]
    assert b"".join(pieces) == whole
