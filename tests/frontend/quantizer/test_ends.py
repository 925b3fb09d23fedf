"""Inputs in mixed units, outputs far from zero, and models that rescale their own pixels."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rowcast
from rowcast_tools import Options, RowcastError, compile_model, run_bundle
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.ir.ops.features import QuantizeFeatures
from rowcast_tools.ir.ops.grouped_tables import GroupedLookup
from support import TESTS
from support.onnx_models import Net, decibels, real_outputs, reference

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

MEANS, SPREADS = np.array([20, 101_325, -0.002, 0]), np.array([5, 300, 0.0001, 2000])


def test_temperature_and_pressure():
    options = Options(calibrate=TESTS / "cases" / "sensor_units.samples.npy")
    compile_model(TESTS / "cases" / "sensor_units.tflite", "net.rcb", options)
    (result,) = run_bundle("net.rcb", [np.float32([[27, 101_000]])])
    assert result.outputs[0].item() == pytest.approx(27, abs=0.15)


def normalised(net):
    return net.MatMul(net.Div(net.Sub("x", MEANS), SPREADS), net.weights(4, 3))


def folded(net):
    weights = net.weights(4, 3) / SPREADS[:, None]
    return net.Add(net.MatMul("x", weights), -MEANS @ weights)


@pytest.mark.parametrize("kernels", ["native", "viper"])
@pytest.mark.parametrize(("shape", "model"), [((1, 4), folded), ((1, 5, 4), normalised)])
def test_each_feature_has_its_own_range(shape, model, kernels):
    net = Net(shape)
    path = net.save(Path("net.onnx"), model(net))
    tensors = list(np.float32(MEANS + SPREADS * net.random.uniform(-1, 1, (60, *shape))))
    report = compile_model(path, "net.rcb", Options(calibrate=tensors[:50], kernels=kernels))
    assert len(report["layers"]) <= 3  # the normalisation takes no layer
    found = [each.outputs[0] for each in run_bundle("net.rcb", tensors[50:])]
    assert decibels([each[0] for each in reference(path, tensors[50:])], found) > 35


def test_an_output_far_from_zero_keeps_its_precision():
    net = Net((1, 1))
    path = net.save(Path("net.onnx"), net.Gemm("x", [[500.0]], [101_000.0]))
    tensors = list(np.linspace(-1, 1, 20, dtype=np.float32).reshape(-1, 1, 1))
    compile_model(path, "net.rcb", Options(calibrate=tensors))
    found = [each.outputs[0].item() for each in run_bundle("net.rcb", tensors)]
    np.testing.assert_allclose(found, np.linspace(100_500, 101_500, 20), atol=6)
    with rowcast.load("net.rcb") as board:
        board.run(tensors[3].tobytes())
        assert board.output()[0] == pytest.approx(found[3])


def test_a_leading_rescaling_settles_the_pixel_range():
    net = Net((1, 3, 6, 8))
    path = net.save(Path("net.onnx"), net.conv(net.Div("x", 255.0), inputs=3))
    Path("photos").mkdir()
    for number in range(3):
        pixels = net.random.integers(30, 200, (6, 8, 3), np.uint8)
        Image.fromarray(pixels).save(f"photos/{number}.png")
    with pytest.raises(RowcastError, match=r"(?s)rescales its own input.*--pixel-range 0,255"):
        compile_model(path, "net.rcb", Options(calibrate="photos", pixel_range="0,1"))
    report = compile_model(path, "net.rcb", Options(calibrate="photos", camera="rgb888:8x6"))
    assert list(report["frames"]["pixel_range"]) == [0, 255]


@pytest.mark.parametrize("kernels", ["native", "viper"])
def test_the_kernels_for_features_and_grouped_tables_are_exact(kernels):
    net = Net((1, 3, 4))
    standard = net.MatMul(net.Div(net.Sub("x", MEANS), SPREADS), np.eye(4) * [1, 99, 0.1, 5])
    hidden = net.MatMul(net.HardSwish(standard), np.eye(4) / [1, 99, 0.1, 5])
    path = net.save(Path("net.onnx"), hidden)
    tensors = list(np.float32(MEANS + SPREADS * net.random.uniform(-1, 1, (20, 1, 3, 4))))
    options = Options(calibrate=tensors, kernels=kernels)
    graph = import_model(path, options)
    assert {QuantizeFeatures, GroupedLookup} <= {type(node.op) for node in graph.nodes}
    compile_model(path, "net.rcb", options)
    extremes = [0, -0.0, 1e-42, 1e9, -1e9, 3e38, np.inf, -np.inf, np.nan]
    tensors = tensors[:4] + [np.full((1, 3, 4), each, np.float32) for each in extremes]
    for tensor, result in zip(tensors, run_bundle("net.rcb", tensors), strict=True):
        np.testing.assert_allclose(result.outputs[0], real_outputs(graph, tensor)[0], atol=1e-6)
    highest, lowest = (graph.evaluate(tensors[at].tobytes())[1] for at in (7, 8))
    assert (highest.min(), lowest.max()) == (127, -128)
