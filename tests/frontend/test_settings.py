"""Every attribute and option is obeyed or refused, and a result that is not exact says so."""

import numpy as np
import onnx
import pytest
import tflite
from onnx.reference import ReferenceEvaluator

from model_making.tflite_writer import _Serializer
from rowcast_tools import RowcastError, compile_model
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.frontend.tflite import import_tflite, prepared_model
from rowcast_tools.frontend.tflite.exactness import departures
from rowcast_tools.frontend.tflite.reader import read_model
from rowcast_tools.options import Options
from rowcast_tools.reports.bundles import facts
from support import TESTS, corpus, flow_ops
from support.onnx_models import Net, decibels, network_in, real_outputs, reference
from support.oracle import Oracle, litert_outputs
from support.random_layers import conv, image
from support.random_models import inputs_for

CASES = TESTS / "cases"


def in_float(path, tensor):
    network = network_in(path)
    return network.evaluate(tensor)[network.outputs[0].step]


def in_int8(model, tensor):
    graph = import_tflite(model).graph
    return graph.evaluate(tensor.tobytes())[graph.outputs[0].node].ravel().tolist()


@pytest.mark.parametrize(
    "name",
    [
        "conv_transpose_output_shape",
        "instance_norm_batch2",
        "resize_opset10_nearest",
        "space_to_depth_crd",
    ],
)
def test_an_onnx_file_with_an_unusual_attribute_is_right(name):
    path = CASES / f"{name}.onnx"
    shape = network_in(path).input.dimensions
    tensors = list(np.random.default_rng(0).normal(size=(8, *shape)).astype(np.float32))
    if name == "space_to_depth_crd":  # onnxruntime lacks its opset
        (wanted,) = ReferenceEvaluator(onnx.load(path)).run(None, {"x": tensors[0]})
    else:
        ((wanted,),) = reference(path, tensors[:1])
    np.testing.assert_allclose(in_float(path, tensors[0]), wanted, atol=1e-5)
    (found,) = real_outputs(import_model(path, Options(calibrate=tensors)), tensors[0])
    assert decibels(wanted, found) > 25


@pytest.mark.parametrize("size", [7, 8, 9, 10])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_a_transposed_convolution_has_the_shape_that_it_states(tmp_path, size, auto_pad):
    net = Net((1, 2, 4, 4))
    attributes = {"strides": [2, 2], "output_shape": [size, size], "auto_pad": auto_pad}
    path = net.save(
        tmp_path / "a.onnx", net.ConvTranspose("x", net.weights(2, 2, 3, 3), **attributes)
    )
    (tensor,) = net.samples(1)
    np.testing.assert_allclose(in_float(path, tensor), reference(path, [tensor])[0][0], atol=1e-5)


@pytest.mark.parametrize(("negative", "positive"), [(0, 1), (1, 0), (1, 1), (0, 0)])
def test_is_inf_obeys_its_flags(tmp_path, negative, positive):
    net = Net((1, 3))
    found = net.IsInf("x", detect_negative=negative, detect_positive=positive)
    tensor = np.array([[-np.inf, 1, np.inf]], np.float32)
    assert in_float(net.save(tmp_path / "a.onnx", found), tensor).tolist() == [
        [negative, 0, positive]
    ]


@pytest.mark.parametrize(
    ("opset", "make", "problem"),
    [
        (20, lambda net: net.Dropout("x", 0.5, True), "Dropout is in training mode"),
        (6, lambda net: net.Dropout("x"), "Dropout is in training mode"),
        (20, lambda net: net.Relu("x", leak=2), "Relu sets leak = 2, which is not supported"),
        (20, lambda net: net.Sigmoid("x", alpha=2.0), "Sigmoid sets alpha = 2.0"),
        (20, lambda net: net.conv(layout="NHWC"), "Conv sets layout = NHWC"),
        (20, lambda net: net.conv(auto_pad="WRAP"), "auto_pad WRAP"),
        (20, lambda net: net.DepthToSpace("x", blocksize=2, mode="RCD"), "mode RCD"),
        (7, lambda net: net.BatchNormalization("x", *np.ones((4, 4)), spatial=0), "spatial = 0"),
        (6, lambda net: net.Add("x", net.Relu("x"), axis=1, broadcast=1), "Add sets axis = 1"),
    ],
)
def test_an_onnx_attribute_that_nothing_obeys_is_refused(tmp_path, opset, make, problem):
    net = Net(opset=opset)
    onnx.save(net.model(make(net)), tmp_path / "a.onnx")
    with pytest.raises(RowcastError, match=problem):
        network_in(tmp_path / "a.onnx")


def test_an_attribute_at_its_default_or_without_effect_is_accepted(tmp_path):
    net = Net(opset=7)
    normal = net.BatchNormalization("x", *np.ones((4, 4)), spatial=1, momentum=0.5)
    path, (tensor,) = net.save(tmp_path / "a.onnx", net.Dropout(normal, ratio=0.3)), net.samples(1)
    np.testing.assert_allclose(in_float(path, tensor), reference(path, [tensor])[0][0], atol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_tflite_option_that_nothing_reads_is_refused(tmp_path, dtype):
    def model(keeps):
        flow = image(4, 4, 2, dtype)
        flow = flow.then("ABS", np.abs(flow.samples), (), "ReducerOptions", {"KeepDims": keeps})
        (tmp_path / "a.tflite").write_bytes(flow.to_bytes())
        return network_in(tmp_path / "a.tflite")

    model(False)
    with pytest.raises(RowcastError, match="ABS sets KeepDims = True, which is not supported"):
        model(True)


def test_a_tflite_option_newer_than_the_schema_is_refused(monkeypatch):
    def with_third_field(self, table, **fields):
        if table != "SoftmaxOptions":
            return plain(self, table, **fields)
        self.builder.StartObject(3)
        tflite.SoftmaxOptionsAddBeta(self.builder, 1)
        self.builder.PrependInt8Slot(2, 5, 0)
        return self.builder.EndObject()

    plain = _Serializer.table
    monkeypatch.setattr(_Serializer, "table", with_third_field)
    with pytest.raises(RowcastError, match="SOFTMAX sets field 2 = 5"):
        import_tflite(image(2, 2, 4).softmax().to_bytes())


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("form", ["int8", "float32", "float inside int8"])
def test_gelu_obeys_approximate(tmp_path, form, approximate):
    # The two forms differ by under 0.0005, so only a fine scale shows it.
    flow = type(image(1, 1, 1)).start(np.linspace(-4, -2, 256).reshape(1, 1, 256), form.split()[-1])
    fine = {"quantization": (2e-4, 127)}
    inner = flow.dequantize() if "inside" in form else flow
    options = {"Approximate": approximate}
    flow = inner.then(
        "GELU", inner.samples, (), "GeluOptions", options, **fine if form == "int8" else {}
    )
    model = (flow.quantize(**fine) if "inside" in form else flow).to_bytes()
    if form == "float32":
        (tmp_path / "a.tflite").write_bytes(model)
        tensor = inner.samples[0].astype(np.float32)
        found = in_float(tmp_path / "a.tflite", tensor)
        np.testing.assert_allclose(found, litert_outputs(model, tensor)[0], atol=1e-5)
    else:
        tensor = np.arange(-128, 128, dtype=np.int8)[None]
        assert in_int8(model, tensor) == litert_outputs(model, tensor)[0].ravel().tolist()


@pytest.mark.parametrize("before", [None, "TANH"])
def test_floats_that_are_only_moved_stay_exact(before):
    floats = conv(image(4, 4, 2), 4).dequantize()
    first, second = flow_ops.split(flow_ops.unary(floats, before) if before else floats, 3, 2)
    second = flow_ops.unary(flow_ops.transpose(second, 0, 2, 1, 3), "ABS")
    model = conv(first.quantize().add(second.quantize()), 3).to_bytes()
    tensor = inputs_for(model)[0]
    assert in_int8(model, tensor) == Oracle(model).run(tensor).outputs[0].ravel().tolist()
    assert departures(read_model(model)) == []


def test_an_unrolled_lstm_with_a_float_split_is_exact():
    path = corpus.folder("cases") / "float_split.tflite"
    assert in_int8(path.read_bytes(), np.load(path.with_suffix(".in.npy"))) == [88, -29, 26]


def test_a_dilation_with_an_open_batch_is_as_litert():
    path = CASES / "dilated_open_batch.tflite"
    model, tensor = path.read_bytes(), np.load(path.with_suffix(".in.npy"))
    assert in_int8(model, tensor) == np.load(path.with_suffix(".want.npy")).ravel().tolist()
    assert in_int8(model, tensor) == [-120, 7, 48, 18]
    assert "SPACE_TO_BATCH_ND" in departures(prepared_model(model, "a"))[0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda flow: flow.softmax(), None),
        (lambda flow: flow.dequantize(), None),
        (lambda flow: flow_ops.unary(flow, "EXP"), "EXP is the real function, rounded"),
        (lambda flow: flow_ops.unary(flow, "TANH", quantization=(0.01, 0)), "TANH has a result's"),
        (lambda flow: flow_ops.unary(flow.dequantize(), "TANH"), "rounded to 256 steps"),
        (lambda flow: flow.dequantize().softmax(), "SOFTMAX is in float"),
        (lambda flow: flow.dequantize().pool("MAX", 2).quantize(), "layers in float"),
    ],
)
def test_the_summary_and_the_report_say_why_a_result_is_not_exact(tmp_path, make, cause):
    (tmp_path / "a.tflite").write_bytes(make(conv(image(4, 4, 2), 4)).to_bytes())
    report = compile_model(tmp_path / "a.tflite", tmp_path / "a.rcb", Options(kernels="viper"))
    line = facts("a.rcb", report).get("Inexact")
    if cause is None:
        assert report["inexact"] == [] and line is None
    else:
        assert cause in report["inexact"][0] and cause in line and "not bit-exact" in line
