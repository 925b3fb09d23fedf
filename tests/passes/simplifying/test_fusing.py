"""Chains of per-value ops become one node, and the results stay TFLite Micro's."""

import numpy as np
import pytest

from rowcast_tools.commands.running.local import run_in_cpython, run_in_emulator
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.ops.elementwise import quantize
from rowcast_tools.passes.simplifying.simplify import simplified
from support import flow_ops as ops
from support.bundles import assert_outputs_match, build
from support.oracle import Oracle
from support.random_layers import conv, depthwise, image
from support.random_models import chained_model, inputs_for, pruned, spelled_prelu

BOARDS = ("pico", "pico2", "pico2-riscv", "esp32")


def residual(side, channels=8):
    flow = conv(image(side, side, 1), channels, 1)
    return flow.add(conv(flow, channels, 1))


def labels_of(bundle):
    return [layer["op"] for layer in bundle.report["layers"] if "conv" not in layer["op"]][2:]


def test_random_chains_keep_their_outputs():
    shorter = 0
    for seed in range(60):
        model = pruned(chained_model(seed), seed) if seed % 3 == 0 else chained_model(seed)
        graph, tensor = import_tflite(model).graph, inputs_for(model)[0]
        simple = simplified(graph)
        shorter += len(simple.nodes) < len(graph.nodes)
        values = simple.evaluate(tensor.tobytes())
        for port, expected in zip(simple.outputs, Oracle(model).run(tensor).outputs, strict=True):
            np.testing.assert_array_equal(values[port.node], expected[0], f"seed {seed}")
    assert shorter > 45


@pytest.mark.parametrize("seed", range(8))
def test_the_kernels_run_random_chains(tmp_path, seed):
    model = chained_model(seed)
    bundle = build(tmp_path, model, board=BOARDS[seed % 4], ram="min" if seed > 5 else None)
    assert_outputs_match(bundle, model, inputs_for(model)[:2])


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize(
    ("options", "least_bytes", "most_bytes"),
    [({"board": "pico2", "ram": "200K"}, 2048, 2060), ({"kernels": "viper"}, 576, 588)],
)
def test_whole_tables_are_only_for_speed(
    tmp_path, unfolded, adds, options, least_bytes, most_bytes
):
    flow = residual(24) if adds else conv(image(24, 24, 1), 8, 1)
    model = spelled_prelu(flow, np.linspace(-0.3, 1.2, 8)).to_bytes()
    bundle = build(tmp_path, model, **options)
    assert labels_of(bundle) == ["add, lookup" if adds else "lookup"]
    assert least_bytes <= bundle.report["layers"][-1]["weight_bytes"] <= most_bytes
    assert_outputs_match(bundle, model, inputs_for(model)[:2])


def test_the_viper_kernels_run_in_cpython(tmp_path):
    flow = spelled_prelu(spelled_prelu(residual(4), [0.5, -0.2] * 4).pad((1, 0), (0, 0)), [0.3])
    flow = ops.unary(flow.add(depthwise(flow)), "TANH")
    model = flow.add(depthwise(flow)).to_bytes()
    bundle = build(tmp_path, model, kernels="viper")
    assert_outputs_match(bundle, model, inputs_for(model)[:1], run_in_cpython)


def test_a_lone_activation_joins_the_layer_before_it(tmp_path, unfolded):
    model = ops.unary(conv(image(5, 5, 2), 4), "RELU6").to_bytes()
    bundle = build(tmp_path, model)
    assert labels_of(bundle) == []
    assert_outputs_match(bundle, model, inputs_for(model))


def test_a_layer_that_an_option_names_stays(tmp_path, unfolded):
    total = residual(6)
    last = ops.unary(total, "TANH")
    model, both = last.to_bytes(), last.to_bytes(total)
    assert labels_of(build(tmp_path, model)) == ["add, lookup"]
    assert labels_of(build(tmp_path, model, rings=(f"{total.tensor.name}=6",))) == ["add", "lookup"]
    assert_outputs_match(build(tmp_path, model, tap=(total.tensor.name,)), both, inputs_for(both))


@pytest.mark.parametrize(
    ("board", "scale", "zero"),
    list(zip(BOARDS, (1 / 127.5, 1.0, 3e-7, 0.37), (-1, -128, 127, 20), strict=True)),
)
def test_floats_round_exactly_on_both_sides_of_every_step(tmp_path, board, scale, zero):
    ties = (np.arange(-520, 520) / 2 * np.float32(scale)).astype(np.float32)
    near = (ties.view(np.int32) + np.arange(-2, 3, dtype=np.int32)[:, None]).view(np.float32)
    far = [0, -0.0, np.inf, -np.inf, 1e38, -1e38, 1e-44, -1e-44]
    floats = np.append(np.nan_to_num(near), np.array(far, np.float32)).reshape(1, 3, -1, 1)
    model = image(*floats.shape[1:], "float32").quantize(quantization=(scale, zero)).to_bytes()
    graph = import_tflite(model).graph
    bundle = build(tmp_path, model, board=board, ram="100K")
    assert "quantize_by_guess" in bundle.report["code"]["layers"][1]
    (found,) = next(iter(run_in_emulator(bundle, [floats.tobytes()])))
    expected = quantize(floats, graph.nodes[-1].tensor)
    np.testing.assert_array_equal(np.frombuffer(found, np.int8), expected.ravel())
    assert_outputs_match(bundle, model, inputs_for(model))
