"""Ops that TFLite Micro refuses or gets wrong must come within one int8 step of another answer.

That answer is LiteRT's, in int8 or in floats, or else the formula from the op's definition.
"""

import numpy as np
import pytest
from scipy import special

from rowcast_tools import Options, run_bundle
from rowcast_tools.commands.running.local import run_in_cpython, run_in_emulator
from rowcast_tools.commands.running.results import result_of
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.ops.wide_channels import WideChannels
from support import corpus
from support import flow_ops as ops
from support.bundles import build
from support.edge_ops import batched_blocks
from support.flow_ops import binary, concatenate, constant, unary
from support.onnx_models import real_outputs
from support.oracle import Oracle, as_held, litert, litert_function, litert_outputs
from support.random_layers import conv, dense, depthwise, image, start, transposed_conv
from support.random_models import inputs_for

ACTIVATIONS = (
    *("ABS", "COS", "ELU", "EXP", "GELU", "HARD_SWISH", "LOGISTIC", "NEG", "SIN", "SQUARE", "TANH"),
    *("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"),
)
OF_POSITIVES = ("SQRT", "RSQRT", "LOG")


def steps_from_litert(model, tensor):
    """Returns how far each node is from LiteRT at worst, when it is given LiteRT's inputs."""
    graph, nodes = import_tflite(model)
    interpreter = litert(model, tensor)
    theirs = {node: as_held(interpreter.get_tensor(index)) for index, node in nodes.items()}
    values, steps = graph.evaluate(tensor.tobytes()), []
    for index, node in enumerate(graph.nodes[2:], 2):
        inputs = [values[source] for source in node.sources]
        values[index] = node.op.evaluate(inputs, graph.source_tensors(node), node.tensor)
        if index in theirs:
            expected = theirs[index].reshape(node.tensor.shape)
            steps.append(np.abs(values[index].astype(int) - expected).max())
            values[index] = expected
    return steps


def assert_kernels_agree(folder, model, tensor, runs=(run_in_emulator, run_in_cpython)):
    """Checks that the kernels and `Graph.evaluate` agree, and returns the first output.

    Both are our own code, so the caller must still compare one of them with an outside answer.
    """
    graph = import_tflite(model).graph
    values = graph.evaluate(tensor.tobytes())
    for run, options in zip(runs, ({}, {"kernels": "viper", "ram": "min"}), strict=False):
        (raw,) = run(build(folder, model, **options), [tensor.tobytes()])
        for port, found in zip(graph.outputs, raw, strict=True):
            found = as_held(np.frombuffer(found, "uint8" if port.dtype == "uint8" else "int8"))
            np.testing.assert_array_equal(found, values[port.node].ravel())
    return values[graph.outputs[0].node]


def assert_near(folder, flow, function):
    """The model's output is within one step of `function`, applied to the real input values."""
    model = flow.to_bytes()
    graph, tensor = import_tflite(model).graph, inputs_for(model)[0]
    first, last = graph.nodes[1].tensor, graph.nodes[graph.outputs[0].node].tensor
    expected = function((tensor.astype(float) - first.zero_point) * first.scale)
    expected = np.clip(expected / last.scale + last.zero_point, -128, 127)
    found = assert_kernels_agree(folder, model, tensor).reshape(expected.shape)
    assert len(np.unique(found)) > 8
    assert np.abs(found - expected).max() <= 1


def uint8_model(zero_point):
    whole = {"per_channel": False}
    flow = conv(image(7, 6, 3, "uint8"), 6, stride=2, activation="RELU6", **whole)
    flow = flow.add(conv(depthwise(flow, multiplier=2, dilation=2, **whole), 6, 1, **whole))
    flow = concatenate([flow, flow.pool("AVERAGE", 3, padding="SAME")], 3).pad((1, 0), (0, 1))
    flow = transposed_conv(conv(flow, 4, padding="VALID", **whole), 2, (3, 3), bias=None, **whole)
    return ops.with_uint8_weights(dense(flow.reshape(1, -1), 9, **whole), zero_point).to_bytes()


@pytest.mark.parametrize("zero_point", [0, 60, 128, 131, 200, 255])
def test_uint8_models(tmp_path, zero_point):
    model = uint8_model(zero_point)
    nodes = import_tflite(model).graph.nodes
    assert any(isinstance(node.op, WideChannels) for node in nodes) == (zero_point != 128)
    for tensor in inputs_for(model):
        assert max(steps_from_litert(model, tensor)) <= 1
    assert_kernels_agree(tmp_path, model, inputs_for(model)[0])


@pytest.mark.parametrize("layer", [conv, depthwise])
def test_every_wide_channel_runs_exactly(tmp_path, layer):
    arguments = [6] if layer is conv else []
    flow = layer(image(5, 4, 5, "uint8"), *arguments, stride=(1, 2), per_channel=False)
    model = ops.with_uint8_weights(flow, 120).to_bytes()
    tensor = inputs_for(model)[0]
    assert max(steps_from_litert(model, tensor)) <= 1
    assert len(np.unique(assert_kernels_agree(tmp_path, model, tensor))) > 20


def test_a_real_uint8_model(tmp_path):
    model = corpus.model_path("coral_mbv1_025_128_uint8").read_bytes()
    grey = np.fromfile(corpus.frame_paths(96)[0], np.uint8).reshape(1, 96, 96, 1)
    picture = np.pad(grey.repeat(3, axis=3), [(0, 0), (16, 16), (16, 16), (0, 0)], "edge")
    for tensor in (inputs_for(model)[0], picture):
        steps = steps_from_litert(model, tensor)
        assert len(steps) == 30
        assert max(steps) <= 1
    assert_kernels_agree(tmp_path, model, picture, [run_in_emulator])


def test_batched_blocks_are_padded_with_real_zeros():
    model = batched_blocks(padding=2).to_bytes()
    graph, nodes = import_tflite(model)
    tensor, last = inputs_for(model)[0], max(nodes)
    expected = litert(model, tensor).get_tensor(last)
    found = graph.evaluate(tensor.tobytes())[nodes[last]]
    assert np.abs(found.astype(int) - expected[0]).max() <= 1


def test_concatenation_with_unequal_scales(tmp_path):
    flow = image(5, 4, 3)
    joined = concatenate([flow, unary(flow, "RELU")], 3, quantization=(0.021, 5))
    assert_near(tmp_path, joined, lambda x: np.concatenate([x, np.maximum(x, 0)], 3))


@pytest.mark.parametrize("kind", ["MAXIMUM", "MINIMUM"])
def test_extremes_with_unequal_scales(tmp_path, kind):
    flow, limits = image(5, 4, 6), np.linspace(-2, 1.5, 6)
    fixed = constant(flow, limits)
    result = binary(kind, flow, fixed, quantization=(0.03, 5))
    assert_near(tmp_path, result, litert_function(kind, limits))


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_activations_that_change_scale(tmp_path, kind):
    result = unary(image(6, 6, 4), kind, quantization=(0.013, -20))
    assert_near(tmp_path, result, litert_function(kind))


def test_a_leaky_relu_that_changes_scale(tmp_path):
    result = ops.leaky_relu(image(6, 6, 4), 0.3, quantization=(0.013, -20))
    assert_near(tmp_path, result, lambda x: np.maximum(x, 0.3 * x))


@pytest.mark.parametrize("kind", OF_POSITIVES)
def test_functions_of_positive_values(tmp_path, kind):
    flow = start((1, 90))
    flow.tensor.zero_point = -128
    result = flow.then(kind, flow.samples, quantization=(0.03, 0))
    assert_near(tmp_path, result, litert_function(kind))


@pytest.mark.parametrize("kind", ["DIV", "POW", "SQUARED_DIFFERENCE"])
def test_arithmetic_with_one_number(tmp_path, kind):
    flow = image(5, 4, 3)
    assert_near(tmp_path, binary(kind, flow, constant(flow, 2.0)), litert_function(kind, 2.0))


@pytest.mark.parametrize("classes", [1, 2, 10, 300])
def test_log_softmax(tmp_path, classes):
    model = ops.log_softmax(start((1, 5, classes)).quantize(quantization=(0.07, 3))).to_bytes()
    for tensor in inputs_for(model)[::3]:
        found = assert_kernels_agree(tmp_path, model, tensor).astype(int).ravel()
        assert np.abs(found - Oracle(model).run(tensor).outputs[0].ravel()).max() <= 1


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("LOGISTIC", special.expit),
        ("LOG_SOFTMAX", lambda x: special.log_softmax(x, -1)),
        ("SOFTMAX", lambda x: special.softmax(x, -1)),
    ],
)
def test_float_ops_that_end_a_model(tmp_path, kind, function):
    flow = image(4, 3, 5).dequantize()
    options = ("SoftmaxOptions", {"Beta": 1.0}) if kind == "SOFTMAX" else ()
    assert_near(tmp_path, flow.then(kind, flow.samples, (), *options), function)


@pytest.mark.parametrize(
    ("shape", "axis", "kind", "dtype"),
    [
        ((1, 4, 3, 5), 3, "ARG_MAX", "int32"),
        ((1, 4, 3, 5), 1, "ARG_MAX", "int64"),
        ((1, 4, 3, 5), -2, "ARG_MIN", "int32"),
        ((1, 256), 1, "ARG_MAX", "int64"),
        ((1, 6, 700), 2, "ARG_MAX", "int32"),
        ((1, 1), 1, "ARG_MIN", "int32"),
    ],
)
def test_indices(tmp_path, shape, axis, kind, dtype):
    model = ops.arg_max(start(shape), axis, kind, dtype).to_bytes()
    bundle = build(tmp_path, model)
    for tensor in inputs_for(model)[::3]:
        assert_kernels_agree(tmp_path, model, tensor)
        (found,) = next(run_bundle(bundle.path, [tensor])).outputs
        expected = getattr(tensor, kind.lower().replace("_", ""))(axis).astype(dtype)
        np.testing.assert_array_equal(found, expected, strict=True)
        if dtype == "int32":
            np.testing.assert_array_equal(found, Oracle(model).run(tensor).outputs[0], strict=True)


def test_slices_with_new_axes_and_an_ellipsis():
    flow = ops.strided_slice(image(5, 4, 3), ..., None, slice(1, 3), 2)
    model = ops.moved(flow, "TILE", lambda x: np.tile(x, (1, 2, 3, 1)), [[1, 2, 3, 1]]).to_bytes()
    graph, tensor = import_tflite(model).graph, inputs_for(model)[0]
    found = graph.evaluate(tensor.tobytes())[-1].reshape(graph.outputs[0].shape)
    np.testing.assert_array_equal(found, np.tile(tensor[..., None, 1:3, 2], (1, 2, 3, 1)))


@pytest.mark.parametrize("divisor", ["tensor", "channels", "dividend"])
def test_division(tmp_path, divisor):
    flow, numbers = image(9, 8, 6), np.linspace(0.5, 2, 6)
    turned = ops.strided_slice(flow, slice(None), slice(None, None, -1))
    fixed = constant(flow, numbers, quantization=(0.1, -100))
    first, second = {
        "tensor": (flow, turned),
        "channels": (flow, fixed),
        "dividend": (fixed, flow),
    }[divisor]

    def quotient(x):
        top, bottom = {"tensor": (x, x[:, ::-1]), "channels": (x, numbers)}.get(
            divisor, (numbers, x)
        )
        with np.errstate(all="ignore"):
            return np.nan_to_num(top / bottom).clip(-99, 99)

    assert_near(tmp_path, binary("DIV", first, second, quantization=(0.04, 5)), quotient)


def divided_by_top_row(flow):
    return binary(
        "DIV", flow, ops.strided_slice(flow, slice(None), slice(1)), quantization=(0.04, 5)
    )


# For each op: how to add it to a model, its result for real values, and the error that it may have.
ON_EVERY_BACK_END = {
    "divide": (divided_by_top_row, lambda x: x / x[:, :1], 1),
    "log softmax": (ops.log_softmax, lambda x: special.log_softmax(x, -1), 1),
    "arg max": (lambda flow: ops.arg_max(flow, 3), lambda x: x.argmax(3), 0),
}


@pytest.mark.parametrize("kernels", ["native", "viper"])
@pytest.mark.parametrize("board", ["pico", "pyboard", "esp32c3", "esp32"])
@pytest.mark.parametrize("name", ON_EVERY_BACK_END)
def test_every_back_end_gives_the_same_right_answer(tmp_path, name, board, kernels):
    add_op, function, allowed_steps = ON_EVERY_BACK_END[name]
    flow = image(12, 12, 32)
    result, (scale, zero_point) = add_op(flow), flow.quantization
    model = result.to_bytes()
    bundle, tensor = build(tmp_path, model, board=board, kernels=kernels), inputs_for(model)[0]
    (raw,) = run_in_emulator(bundle, [tensor.tobytes()])
    assert raw[0] == import_tflite(model).graph.evaluate(tensor.tobytes())[-1].tobytes()
    with np.errstate(all="ignore"):
        expected = np.nan_to_num(function((tensor - float(zero_point)) * scale)).clip(-99, 99)
    if result.tensor.dtype == "int8":
        expected = np.clip(expected / result.tensor.scale + result.tensor.zero_point, -128, 127)
    assert np.abs(result_of(bundle, raw).outputs[0] - expected).max() <= allowed_steps


def cumulative_sum(flow, axis, options, **result):
    samples = flow.samples.cumsum(axis + (axis >= 0))
    return flow.then("CUMSUM", samples, [flow.integers(axis)], "CumsumOptions", options, **result)


@pytest.mark.parametrize(
    ("shape", "axis", "options", "quantization"),
    [
        ((1, 4, 3, 9), 3, {}, None),
        ((1, 4, 3, 9), 1, {"Exclusive": 1}, None),
        ((1, 6, 5), -2, {"Reverse": 1}, (1e-5, 7)),
        ((1, 700), 1, {"Exclusive": 1, "Reverse": 1}, (0.9, -3)),
        ((1, 1), 1, {"Exclusive": 1}, (0.004, 0)),
    ],
)
def test_cumulative_sums(tmp_path, shape, axis, options, quantization):
    source = start(shape)
    result = cumulative_sum(source, axis, options, quantization=quantization)
    model, (scale, zero_point) = result.to_bytes(), source.quantization
    in_floats = cumulative_sum(start(shape, "float32"), axis, options).to_bytes()
    (path := tmp_path / "floats.tflite").write_bytes(in_floats)
    for tensor in inputs_for(model)[::2]:
        reals = ((tensor.astype(int) - zero_point) * scale).astype(np.float32)
        (sums,) = litert_outputs(in_floats, reals)
        wanted = np.clip(sums / result.quantization[0] + result.quantization[1], -128, 127)
        found = assert_kernels_agree(tmp_path, model, tensor)
        assert np.abs(found.ravel() - wanted.ravel()).max() < 1
        (found,) = real_outputs(import_model(path, Options(calibrate=[reals])), reals)
        np.testing.assert_allclose(found, sums, atol=np.abs(sums).max() / 10 + 1e-6)
