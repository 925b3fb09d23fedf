"""At another input size, a window pads as the file says. The oracle runs the file at that size."""

import numpy as np
import pytest
import tflite

from rowcast_tools import RowcastError
from rowcast_tools.commands.running.local import run_in_emulator
from rowcast_tools.frontend.python_api import evaluate_network, network_input, network_of
from rowcast_tools.frontend.reading import Source, import_model, program_from
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.options import Options
from rowcast_tools.passes.rewriting.resizing import resized
from support import flow_ops
from support.bundles import build
from support.onnx_models import Net, decibels, real_outputs, reference
from support.oracle import Oracle
from support.random_layers import conv, dense, depthwise, image

RANDOM = np.random.default_rng(0)


def three_padded(flow):
    for _ in range(3):
        flow = conv(flow.pad((1, 1), (1, 1)), 4, stride=2, padding="VALID")
    return flow


TFLITE = {
    "three padded": (28, three_padded),
    "padded after": (8, lambda f: conv(f.pad((0, 1), (0, 1)), 2, stride=2, padding="VALID")),
    "padding unused": (9, lambda f: conv(f.pad((0, 1), (2, 1)), 2, stride=2, padding="VALID")),
    "padded and same": (8, lambda f: depthwise(f.pad((1, 0), (0, 2)), 3, stride=2)),
    "same adds nothing": (8, lambda f: conv(f, 2, 2, stride=2).pool("AVERAGE", 2, 2, "SAME")),
    "valid": (8, lambda f: conv(f, 2, 2, stride=2, padding="VALID")),
    "dilated": (8, lambda f: conv(f, 2, dilation=2)),
    "padded pool": (8, lambda f: f.pad((1, 1), (1, 1)).pool("AVERAGE", 3, 2)),
    "pool of a whole map": (2, lambda f: f.pool("MAX", 2, 2)),
    "pool before a mean": (2, lambda f: f.pool("MAX", 2, 2).mean(1, 2)),
    "mean": (8, lambda f: dense(conv(f, 4).mean(1, 2), 3)),
    "mean of one pixel": (3, lambda f: conv(f, 4, padding="VALID").mean(1, 2)),
    "mean of rows": (8, lambda f: f.mean(1, keep_dims=True)),
    "unit length": (8, lambda f: flow_ops.unit_length(conv(f, 4))),
    "arg max": (8, lambda f: flow_ops.arg_max(conv(f, 4), 3)),
    "largest": (8, lambda f: flow_ops.reduce_max(f, 1, 2)),
}


def twin(make, built, size):
    """The model at both sizes, with the same weights and scales."""
    small, large = make(image(built, built, 2)), make(image(*size, 2))
    for ours, theirs in zip(small.writer.tensors, large.writer.tensors, strict=True):
        theirs.data, theirs.scale, theirs.zero_point = ours.data, ours.scale, ours.zero_point
    return small.to_bytes(), large.to_bytes()


def assert_same_results(small, large, size):
    tensor = RANDOM.integers(-128, 128, (1, *size, 2), np.int8)
    graph = resized(import_tflite(small).graph, *size[::-1])
    (wanted,), (port,) = Oracle(large).run(tensor).outputs, graph.outputs
    assert port.shape == wanted.shape
    found = graph.evaluate(tensor.tobytes())[port.node].ravel().astype(int)
    zero = graph.nodes[port.node].tensor.zero_point * (port.dtype == "int32")
    assert (found - zero).tolist() == wanted.ravel().tolist()


@pytest.mark.parametrize("size", [(64, 64), (13, 18)])
@pytest.mark.parametrize("name", TFLITE)
def test_a_tflite_model_equals_tflite_micro_at_that_size(name, size):
    built, make = TFLITE[name]
    assert_same_results(*twin(make, built, size), size)


def test_the_pool_that_closes_a_classifier_is_global():
    def make(flow):
        return dense(conv(flow, 4).pool("AVERAGE", flow.shape[1:3], 2), 3)

    assert_same_results(*twin(make, 4, (5, 9)), (5, 9))


def test_a_padded_pool_that_would_gain_padding_of_its_own_is_refused():
    flow = image(6, 6, 2).pad((1, 1), (1, 1)).pool("AVERAGE", 2, 2, "SAME")
    assert flow.writer.operators[-1].options["Padding"] == tflite.Padding.SAME
    with pytest.raises(RowcastError, match="tied to the model's own size"):
        resized(import_tflite(flow.to_bytes()).graph, 7, 7)


def pool(net, kind, size=3, **attributes):
    return getattr(net, kind)(net.conv(), kernel_shape=[size] * 2, strides=[2, 2], **attributes)


ONNX = {
    "explicit": lambda net: net.conv(strides=[2, 2]),
    "uneven": lambda net: net.conv(strides=[2, 2], pads=[0, 2, 1, 0]),
    "pad node": lambda net: net.conv(net.Pad("x", [0, 0, 1, 1] * 2), strides=[2, 2], pads=[0] * 4),
    "same upper": lambda net: net.conv(strides=[2, 2], auto_pad="SAME_UPPER"),
    "same lower": lambda net: net.conv(strides=[2, 2], auto_pad="SAME_LOWER"),
    "ceil": lambda net: pool(net, "MaxPool", 2, ceil_mode=1),
    "ceil and pads": lambda net: pool(net, "AveragePool", ceil_mode=1, pads=[1] * 4),
    "counted pads": lambda net: pool(net, "AveragePool", count_include_pad=1, pads=[1] * 4),
    "average of a whole map": lambda net: pool(net, "AveragePool", 8),
    "largest of a whole map": lambda net: pool(net, "MaxPool", 8),
    "global": lambda net: net.GlobalMaxPool(net.conv()),
}


@pytest.mark.parametrize("size", [(13, 18), (16, 11)])
@pytest.mark.parametrize("name", ONNX)
def test_an_onnx_model_agrees_with_onnxruntime_at_that_size(tmp_path, name, size):
    def saved(net, file):
        return net.save(tmp_path / file, net.Transpose(ONNX[name](net), perm=[0, 2, 3, 1]))

    small, large = Net((1, 4, 8, 8)), Net((1, 4, *size))
    graph = import_model(saved(small, "small.onnx"), Options(calibrate=small.samples(40)))
    path, tensor = saved(large, "large.onnx"), large.samples(1)[0] * np.float32(0.7)
    (found,), ((wanted,),) = (
        real_outputs(resized(graph, *size[::-1]), tensor),
        reference(path, [tensor]),
    )
    assert found.shape == wanted.shape
    assert decibels(wanted, found) > 25


@pytest.mark.parametrize("border", ["fill", "drop"])
def test_a_network_built_in_python_keeps_its_borders(border):
    def network(*size):
        weights = np.random.default_rng(0).normal(size=(2, 2, 2, 2))
        return network_input(*size, 2).conv(weights, stride=2, border=border).max_pool(2, 2, border)

    samples = list(RANDOM.normal(size=(40, 1, 8, 8, 2)).astype(np.float32))
    source = Source("network", network_of(network(8, 8)))
    graph = resized(program_from(source, Options(calibrate=samples)).graph, 13, 11)
    tensor = RANDOM.normal(0, 0.7, (1, 11, 13, 2)).astype(np.float32)
    (found,), (wanted,) = real_outputs(graph, tensor), evaluate_network(network(11, 13), tensor)
    assert found.shape == wanted.shape
    assert decibels(wanted, found) > 25


@pytest.mark.parametrize("kernels", ["viper", None])
def test_the_kernels_slide_a_mean_that_stands_for_a_pool(tmp_path, kernels):
    net = Net((1, 4, 3, 3))
    path = net.save(tmp_path / "a.onnx", pool(net, "AveragePool"))
    graph = import_model(path, Options(calibrate=net.samples()))
    bundle = build(tmp_path, graph, input_size="8x7", kernels=kernels)
    frame, large = Net((1, 4, 7, 8)).samples(1)[0].tobytes(), resized(graph, 8, 7)
    assert large.outputs[0].shape == (1, 4, 3, 3)
    (raw,) = next(run_in_emulator(bundle, [frame]))
    assert raw == large.evaluate(frame)[large.outputs[0].node].tobytes()
