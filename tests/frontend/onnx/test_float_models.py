"""Float ONNX models mean what onnxruntime says, and survive quantising."""

import numpy as np
import pytest

from rowcast_tools import run_bundle
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.options import Options
from support.bundles import build
from support.onnx_cases import CASES, made
from support.onnx_models import Net, decibels, network_in, real_outputs, reference


@pytest.mark.parametrize("name", CASES)
def test_each_op_in_float_and_in_int8(tmp_path, name):
    net, path = made(name, tmp_path)
    samples = net.samples(4)
    wanted, network = reference(path, samples), network_in(path)
    values = network.evaluate(samples[0])
    for output, expected in zip(network.outputs, wanted[0], strict=True):
        np.testing.assert_allclose(values[output.step], expected, atol=1e-4, strict=True)
    graph = import_model(path, Options(calibrate=samples))
    assert (graph.input.shape, graph.input.dtype) == (net.shape, "float32")
    found = [real_outputs(graph, sample) for sample in samples]
    for place in range(len(graph.outputs)):
        assert decibels(*([each[place] for each in side] for side in (wanted, found))) > 26


def graph_of(name, folder):
    net, path = made(name, folder)
    return import_model(path, Options(calibrate=net.samples(2)))


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("computed flatten", ["conv", "conv"]),
        ("BatchNormalization flat", ["conv"]),
        ("BatchNormalization folded", ["conv", "rearrange"]),
        ("hard swish", ["conv", "lookup", "rearrange"]),
        ("MaxPool plain", ["conv", "maxpool", "rearrange"]),
        ("channels last", ["conv", "rearrange"]),
        ("transformer written out", ["conv", "locate", "warp", "conv", "rearrange"]),
    ],
)
def test_only_a_channels_first_output_is_transposed(tmp_path, name, labels):
    assert [node.op.label.split()[0] for node in graph_of(name, tmp_path).nodes[2:]] == labels


@pytest.mark.parametrize("name", ["shuffle unit", "detector head", "transformer", "Conv 1-D"])
def test_the_emulator_takes_and_gives_the_originals_tensors(tmp_path, name):
    net, path = made(name, tmp_path)
    samples = net.samples(4)
    bundle = build(tmp_path, import_model(path, Options(calibrate=samples)))
    (result,) = run_bundle(bundle.path, samples[:1])
    for found, wanted in zip(result.outputs, reference(path, samples)[0], strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        assert decibels(wanted, found) > 24


def test_arg_max_gives_indices(tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.ArgMax(net.conv(), axis=1, keepdims=0))
    samples = net.samples(4)
    graph = import_model(path, Options(calibrate=samples))
    ((wanted,),), (found,) = reference(path, samples[:1]), real_outputs(graph, samples[0])
    assert (graph.outputs[0].shape, graph.outputs[0].dtype) == (wanted.shape, wanted.dtype)
    assert np.mean(found == wanted) > 0.9


def test_a_uint8_input_that_the_model_casts(tmp_path):
    net = Net(dtype="uint8")
    path = net.save(tmp_path / "net.onnx", net.conv(net.Div(net.Cast("x", to=1), 255.0)))
    samples = list(net.random.integers(0, 256, (4, *net.shape), np.uint8))
    graph = import_model(path, Options(calibrate=samples))
    assert graph.input.dtype == "uint8"
    assert decibels(reference(path, samples)[0], real_outputs(graph, samples[0])) > 35
