"""Constant channels, unread channels and pruned taps go, and the results stay TFLite Micro's."""

import numpy as np
import pytest

from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.passes.simplifying.bounds import bounds_of
from rowcast_tools.passes.simplifying.simplify import simplified
from support import flow_ops as ops
from support.bundles import assert_outputs_match, build
from support.oracle import Oracle, as_held
from support.random_layers import conv, depthwise, filters, image
from support.random_models import inputs_for, pruned, random_model, waisted_model


def pruned_model(seed):
    return pruned((random_model if seed % 3 else waisted_model)(seed), seed)


def with_constants(flow, level, **options):
    """Sixteen channels, of which all the even ones always have that real value."""
    chosen = filters(flow, (16, 1, 1, flow.shape[3]))
    chosen["weights"][::2], chosen["bias"][::2] = 0, level
    return flow.conv(**chosen, activation="RELU", **options)


def channels_of(folder, flow, **options):
    model = flow.to_bytes()
    bundle = build(folder, model, **options)
    assert_outputs_match(bundle, model, inputs_for(model))
    return [layer["shape"][2] for layer in bundle.report["layers"][2:]]


def test_pruned_models_keep_their_outputs_and_stay_within_their_bounds():
    smaller = 0
    for seed in range(90):
        model = pruned_model(seed)
        graph, oracle = import_tflite(model).graph, Oracle(model)
        simple, bounds = simplified(graph), bounds_of(graph)
        smaller += simple.macs < graph.macs
        for tensor in inputs_for(model)[::3]:
            values = simple.evaluate(tensor.tobytes())
            for port, expected in zip(simple.outputs, oracle.run(tensor).outputs, strict=True):
                if port.dtype != "float32":
                    found = port.ordered(values[port.node]).ravel()
                    np.testing.assert_array_equal(found, as_held(expected).ravel(), f"seed {seed}")
            for node, held in oracle.node_values(tensor).items():
                np.testing.assert_array_equal(held.clip(*bounds[node]), held, f"seed {seed}")
    assert smaller > 60


@pytest.mark.parametrize("seed", range(12))
def test_the_kernels_run_pruned_models(tmp_path, seed):
    model, board = pruned_model(seed), ("pico", "pico2", "pico2-riscv", "esp32")[seed % 4]
    assert_outputs_match(build(tmp_path, model, board=board), model, inputs_for(model)[:2])


@pytest.mark.parametrize(
    ("level", "size", "padding", "left"),
    [(0.7, 1, "SAME", 8), (0.7, 3, "VALID", 8), (0, 3, "SAME", 8), (0.7, 3, "SAME", 16)],
)
def test_a_constant_channel_stays_only_if_padding_differs(tmp_path, level, size, padding, left):
    flow = conv(with_constants(image(6, 7, 3), level), 4, size, padding=padding)
    assert channels_of(tmp_path, flow) == [left, 4]


def test_channels_go_from_every_layer_that_keeps_them_apart(tmp_path):
    start = image(8, 8, 3)
    first = with_constants(start, 0.5)
    second = with_constants(start, 0.2, quantization=first.quantization)
    joined = ops.concatenate([first.add(second, quantization=first.quantization), second], 3)
    flow = conv(depthwise(joined, 3, 2, padding="VALID").pool("MAX", 2, 2), 5, 1)
    assert channels_of(tmp_path, flow) == [8, 8, 8, 16, 32, 32, 5]


def test_a_tap_keeps_its_constant_channels(tmp_path):
    flow = with_constants(image(6, 7, 3), 0.7)
    last = conv(flow, 4, 1)
    bundle = build(tmp_path, last.to_bytes(), tap=(flow.tensor.name,))
    both = last.to_bytes(flow)
    assert_outputs_match(bundle, both, inputs_for(both))


def test_a_window_loses_its_pruned_edges(tmp_path):
    flow = image(9, 9, 4)
    chosen = filters(flow, (4, 5, 5, 4))
    chosen["weights"][:, [0, 1, 4]] = chosen["weights"][:, :, [0, 4]] = 0
    model = flow.conv(**chosen).to_bytes()
    bundle = build(tmp_path, model)
    assert bundle.report["layers"][-1]["op"] == "conv 2x3/1"
    assert_outputs_match(bundle, model, inputs_for(model))
