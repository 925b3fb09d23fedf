"""Float, hybrid and partly float TFLite models mean what LiteRT says, and survive quantising."""

import numpy as np
import pytest

from model_making.tflite_writer import ModelWriter, OperatorSpec
from rowcast_tools import Options, RowcastError
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.frontend.tflite import import_tflite
from support import flow_ops as ops
from support.onnx_models import decibels, network_in, real_outputs
from support.oracle import litert_outputs
from support.random_layers import conv, image
from support.random_models import EDGE_MODELS

# LiteRT refuses the first two in floats. A softmax has steps of 1/256, too coarse for the last.
NO_FLOAT_FORM = (
    "rearranged",
    "no_bias",
    "four_bit_weights",
    "bytes_cast_to_floats",
    "softmax_many",
)
write = ModelWriter.to_bytes


def write_in_floats(writer, outputs):
    """The model as it was before it was quantised."""
    for tensor in writer.tensors:
        if np.size(tensor.scale):
            if tensor.data:
                shape = [-1 if at == tensor.axis else 1 for at in range(len(tensor.shape))]
                levels = np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)
                steps = levels.astype(float) - tensor.zero_point
                tensor.data = (steps * np.reshape(tensor.scale, shape)).astype("<f4").tobytes()
            tensor.dtype, tensor.scale = "float32", ()
    for operator in writer.operators:
        if operator.kind in ("QUANTIZE", "DEQUANTIZE"):
            operator.kind = "CAST"
    return write(writer, outputs)


def samples_for(path):
    shape = network_in(path).input.dimensions
    return list(np.random.default_rng(0).uniform(-1, 1, (3, *shape)).astype(np.float32))


@pytest.mark.parametrize("name", [name for name in EDGE_MODELS if name not in NO_FLOAT_FORM])
def test_each_edge_model_in_floats(tmp_path, monkeypatch, name):
    monkeypatch.setattr(ModelWriter, "to_bytes", write_in_floats)
    (path := tmp_path / "net.tflite").write_bytes(EDGE_MODELS[name]())
    network, samples = network_in(path), samples_for(path)
    wanted, values = litert_outputs(path.read_bytes(), samples[0]), network.evaluate(samples[0])
    graph = import_model(path, Options(calibrate=samples))
    for output, expected, found in zip(
        network.outputs, wanted, real_outputs(graph, samples[0]), strict=True
    ):
        np.testing.assert_allclose(values[output.step], expected, rtol=1e-3, atol=1e-4)
        if expected.dtype == np.float32 and expected.any():
            assert decibels(expected, found) > 20


def partly_float(kind):
    flow = conv(image(6, 5, 2), 4)
    others = ops.unary(conv(flow, 4), "LOGISTIC")
    return ops.binary(kind, flow.dequantize(), others.dequantize())


def test_a_float_layer_in_an_int8_model_needs_no_samples(tmp_path):
    (path := tmp_path / "net.tflite").write_bytes(
        conv(partly_float("MUL").quantize(), 3).dequantize().to_bytes()
    )
    tensor = np.random.default_rng(0).integers(-128, 128, (1, 6, 5, 2), np.int8)
    found = real_outputs(import_model(path), tensor)
    assert decibels(litert_outputs(path.read_bytes(), tensor), found) > 35


def test_a_quotient_of_unknown_range_needs_samples(tmp_path):
    (path := tmp_path / "net.tflite").write_bytes(partly_float("DIV").to_bytes())
    with pytest.raises(RowcastError, match=r"layers in float, such as div.*--calibrate"):
        import_model(path)


def test_weights_that_the_model_itself_quantises_by_channel():
    """Quantisation-aware training gives these, when the converter has no optimisations."""
    flow = conv(image(4, 3, 2), 3)
    writer, weights = flow.writer, flow.writer.tensors[1]
    reals = np.frombuffer(weights.data, np.int8).reshape(3, -1) * np.reshape(weights.scale, (3, 1))
    given = writer.constant(reals.reshape(weights.shape).astype(np.float32))
    wanted = import_tflite(flow.to_bytes()).graph.nodes[2].op.weights
    weights.data = b""
    writer.operators.insert(0, OperatorSpec("QUANTIZE", [given.index], [weights.index]))
    np.testing.assert_array_equal(import_tflite(flow.to_bytes()).graph.nodes[2].op.weights, wanted)
