"""Each layer of a QDQ or QOperator model is within one step of onnxruntime's."""

import numpy as np
import pytest

from rowcast_tools.errors import RowcastError
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.options import Options
from support.onnx_cases import made
from support.onnx_models import (
    Net,
    layer_errors,
    quantize_with_onnxruntime,
    real_outputs,
    reference,
)

SCHEMES = [
    ("QDQ", "QInt8", "QInt8", True),
    ("QDQ", "QUInt8", "QUInt8", False),
    ("QOperator", "QUInt8", "QInt8", True),
    ("QOperator", "QUInt8", "QUInt8", False),
]
NAMES = [
    "Conv groups", "Conv 1-D", "Add", "Mul", "Add channels", "Mul channels", "Relu", "Sigmoid",
    "LeakyRelu", "MaxPool padded", "AveragePool plain", "AveragePool padded", "GlobalAveragePool",
    "Softmax", "computed flatten", "MatMul rows", "Pad constant", "Resize linear half_pixel",
    "shuffle unit", "squeeze and excite", "hard swish", "detector head", "ConvTranspose plain",
]  # fmt: skip


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: "-".join(scheme[:3]))
@pytest.mark.parametrize("name", NAMES)
def test_layers_are_within_one_step(tmp_path, name, scheme):
    if name.startswith("ConvTranspose") and scheme[0] == "QOperator":
        name = "Conv strided"  # ONNX has no quantised form of it
    net, source = made(name, tmp_path)
    samples = net.samples(4)
    path = quantize_with_onnxruntime(source, tmp_path / "int8.onnx", samples, *scheme)
    errors = layer_errors(path, samples[0])
    assert len(errors) > 1
    assert max(errors.values()) <= 1, errors


def rounded(net, source, scale, zero_point=np.int8(0), **attributes):  # noqa: B008
    levels = net.QuantizeLinear(source, scale, zero_point, **attributes)
    return net.DequantizeLinear(levels, scale, zero_point, **attributes)


def test_integer_edges_and_weights_quantised_in_the_graph(tmp_path):
    net = Net(dtype="uint8")
    weights = rounded(
        net, net.weights(3, 4, 3, 3), [0.005, 0.004, 0.006], np.zeros(3, np.int8), axis=0
    )
    sums = net.Conv(net.DequantizeLinear("x", 0.02, np.uint8(100)), weights, net.weights(3))
    levels = net.Clip(net.QuantizeLinear(sums, 0.05, np.int8(-5)), np.int8(-40), np.int8(30))
    path = net.save(tmp_path / "net.onnx", levels)
    graph, tensor = import_model(path), net.random.integers(0, 256, net.shape, np.uint8)
    assert (graph.input.dtype, graph.outputs[0].dtype) == ("uint8", "int8")
    (found,), ((wanted,),) = real_outputs(graph, tensor), reference(path, [tensor])
    assert np.abs(np.rint(found / 0.05) - 5 - wanted).max() <= 1


def test_a_steep_scale_for_each_channel_is_within_one_step(tmp_path):
    net, gains = Net((1, 9, 4)), np.array([900.0, 1, -2, 0.5])
    source = net.Mul(rounded(net, "x", 1.0), gains)
    path = net.save(tmp_path / "net.onnx", rounded(net, net.Add(source, 0.3), 0.1))
    assert max(layer_errors(path, net.samples(1)[0]).values()) <= 1


def test_a_layer_left_in_float_needs_samples(tmp_path):
    net = Net()
    path = net.save(
        tmp_path / "net.onnx", net.conv(rounded(net, net.conv(rounded(net, "x", 0.03)), 0.03))
    )
    with pytest.raises(RowcastError, match=r"layers in float, such as Conv5_0.*--calibrate"):
        import_model(path)
    assert import_model(path, Options(calibrate=net.samples())).nodes[1].tensor.scale == np.float32(
        0.03
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda n: rounded(n, "x", 0.1, np.int16(0)), "16-bit model"),
        (lambda n: rounded(n, "x", [0.1] * 4, np.zeros(4, np.int8)), "single scale"),
        (lambda n: rounded(n, "x", 0.0), "a scale of 0"),
        (lambda n: rounded(n, "x", 0.1, block_size=2), "field block_size"),
        (lambda n: n.DynamicQuantizeLinear("x", outputs=3)[0], "quantise statically"),
        (
            lambda n: n.Conv(
                "x", rounded(n, n.weights(2, 4, 1, 1), [0.1, 0.2] * 2, np.zeros(4, np.int8))
            ),
            "one per output channel",
        ),
    ],
)
def test_quantisation_that_is_not_understood_is_refused(tmp_path, build, message):
    net = Net(opset=21)
    with pytest.raises(RowcastError, match=message):
        import_model(net.save(tmp_path / "net.onnx", build(net)))
