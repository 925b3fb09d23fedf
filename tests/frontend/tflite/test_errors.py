"""A model that cannot run gets a `RowcastError` with its cause and a remedy."""

import contextlib
import random

import numpy as np
import pytest
import tflite

from rowcast_tools.errors import RowcastError
from rowcast_tools.frontend import reading as importers
from rowcast_tools.frontend.limits import MAX_OPERATORS
from rowcast_tools.frontend.problems import ModelError
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.frontend.tflite import import_tflite
from support import corpus
from support.random_layers import conv, dense, depthwise, image, start
from support.random_models import random_model


def refusal(flow, *more):
    with pytest.raises(RowcastError) as caught:
        import_tflite(flow.to_bytes(*more))
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.tflite", None, "Cannot read .*net.tflite: No such file"),
        ("net.tflite", b"", "is empty. Export"),
        ("net.tflite", b"\xff" * 99, "not a TFLite model.*Convert"),
        ("net.tflite", random_model(0)[:400], "truncated or damaged.*\n.*Download"),
        ("net.tflite", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("net.tflite", b"\n<!DOCTYPE html>", "web page"),
        ("net.h5", b"\x89HDF\r\n", "Keras"),
        ("net.zip", b"PK\x03\x04", "zip archive"),
        ("net.onnx", b"\x08\x07", "ONNX"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_models(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(RowcastError, match=message):
        import_model(tmp_path / name)


def test_a_folder(tmp_path):
    with pytest.raises(RowcastError, match="is a folder with no"):
        import_model(tmp_path)


def test_a_file_over_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(importers, "MAX_FILE_BYTES", 1 << 20)
    (tmp_path / "big").write_bytes(bytes(2 << 20))
    with pytest.raises(RowcastError, match="over the limit of 1 MB"):
        import_model(tmp_path / "big")


def test_every_problem_is_listed_at_once_with_its_remedy():
    flow = image(4, 4, 2)
    for kind in ("TOPK_V2", "REVERSE_SEQUENCE", "MyDetector", "TOPK_V2"):
        flow = flow.then(kind, flow.samples)
    flow = flow.then("ADD", flow.samples, [flow.mean(3).tensor])
    lines = refusal(flow).splitlines()[1:]
    assert lines[::2] == [
        "- TOPK_V2 is not supported (op 0, op 3).",
        "- REVERSE_SEQUENCE is not supported (op 1).",
        "- The custom op MyDetector is not supported (op 2).",
        "- [1, 4, 4, 2] and [1, 4, 4] do not broadcast (op 5).",
    ]
    for remedy, words in zip(lines[1::2], ["top()", "docs/", "without", "again"], strict=True):
        assert words in remedy
    with pytest.raises(ModelError) as caught:
        import_tflite(flow.to_bytes())
    assert [each.node for each in caught.value.findings] == ["op 0", "op 3", "op 1", "op 2", "op 5"]


@pytest.mark.parametrize(
    ("activations", "weights", "message"),
    [
        ("float32", "float32", "a float model.*--calibrate"),
        ("float32", "int8", "a hybrid model.*--calibrate"),
        ("int16", "int8", "16-bit model.*\n.*representative_dataset"),
        ("int32", "int8", "computes on int32"),
    ],
)
def test_other_number_formats_are_named(tmp_path, activations, weights, message):
    flow = conv(image(4, 4, 2), 2)
    source, filters, _, result = flow.writer.tensors
    source.dtype, filters.dtype, result.dtype = activations, weights, activations
    filters.data = np.frombuffer(filters.data, np.int8).astype(weights).tobytes()
    (tmp_path / "net.tflite").write_bytes(flow.to_bytes())
    with pytest.raises(RowcastError, match=message):
        import_model(tmp_path / "net.tflite")


SOURCE, WEIGHTS, BIAS, RESULT = range(4)


@pytest.mark.parametrize(
    ("tensor", "change", "message"),
    [
        (SOURCE, {"scale": 0.0}, "scale of 0.0"),
        (SOURCE, {"shape": (2, 4, 4, 2)}, "batch size is 2"),
        (SOURCE, {"shape": (1, 0, 4, 2)}, "shape [1, 0, 4, 2]"),
        (SOURCE, {"shape": (4, 4, 2)}, "rank 4"),
        (SOURCE, {"shape": (1, 4, 4, 3)}, "do not suit 3 input channels"),
        (SOURCE, {"shape": (1, 1, 1, 2), "signature": (1, -1, -1, 2)}, "size is not fixed"),
        (SOURCE, {"shape": (1, 1 << 20, 1 << 20, 2)}, "values in one tensor"),
        (SOURCE, {"shape": (1,) * 9}, "9 axes"),
        (SOURCE, {"fields": {"IsVariable": True}}, "variable tensor"),
        (WEIGHTS, {"zero_point": 3}, "zero point other than 0"),
        (WEIGHTS, {"axis": 3}, "one per output channel"),
        (WEIGHTS, {"scale": [1.0, 1.0]}, "one per output channel"),
        (WEIGHTS, {"scale": ()}, "one per output channel"),
        (WEIGHTS, {"scale": -1.0}, "negative or not finite"),
        (WEIGHTS, {"dtype": "int16"}, "is int16, not int8"),
        (WEIGHTS, {"data": b"123"}, "has 3 bytes"),
        (WEIGHTS, {"data": b""}, "computed, not constant"),
        (WEIGHTS, {"shape": (3, 18)}, "not rank 4"),
        (WEIGHTS, {"quantization_fields": {"DetailsType": 1}}, "quantisation fields"),
        (BIAS, {"shape": (1,), "data": bytes(4)}, "1 values for 3 channels"),
        (BIAS, {"dtype": "int64"}, "is int64, not int32"),
        (RESULT, {"scale": np.nan}, "scale of nan"),
        (RESULT, {"scale": 1e-30}, "times finer"),
        (RESULT, {"scale": [1.0] * 3}, "single scale"),
        (RESULT, {"zero_point": 128}, "outside int8"),
        (RESULT, {"shape": (1, 4, 3, 3)}, "but the file says int8 [1, 4, 3, 3]"),
    ],
)
def test_faulty_tensors(tensor, change, message):
    flow = conv(image(4, 4, 2), 3)
    vars(flow.writer.tensors[tensor]).update(change)
    assert message in refusal(flow)


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        (depthwise, {"StrideH": 0}, "StrideH of 0"),
        (depthwise, {"DilationWFactor": 1 << 30}, "window or stride is over"),
        (depthwise, {"DilationWFactor": 2, "Padding": tflite.Padding.VALID}, "larger than its"),
        (depthwise, {"Padding": 7}, "not SAME or VALID"),
        (depthwise, {"FusedActivationFunction": 4}, "fused activation TANH"),
        (lambda flow: dense(flow, 2), {"WeightsFormat": 1}, "shuffled"),
        (lambda flow: flow.softmax(), {"Beta": -1.0}, "beta of -1.0"),
    ],
)
def test_faulty_options(layer, options, message):
    flow = layer(image(4, 4, 2))
    flow.writer.operators[0].options.update(options)
    assert message in refusal(flow)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": [99, 1, 2]}, "refers to tensor 99, but has 4"),
        ({"inputs": [RESULT, 1, 2]}, "no earlier op computes it"),
        ({"inputs": [SOURCE]}, "lacks input 1"),
        ({"outputs": []}, "0 outputs"),
        ({"outputs": [SOURCE]}, "written twice"),
    ],
)
def test_faulty_wiring(change, message):
    flow = conv(image(4, 4, 2), 3)
    vars(flow.writer.operators[0]).update(change)
    assert message in refusal(flow)


@pytest.mark.parametrize(
    ("kind", "constant", "message"),
    [
        ("PAD", [[0, 0], [-1, 1], [0, 0], [0, 0]], "negative"),
        ("PAD", [[0, 0]], "has 2 values, not 8"),
        ("MEAN", [4], "names an axis"),
        ("MEAN", [1], "but the file says"),
        ("FULLY_CONNECTED", np.ones((2, 5), np.int8), "depth 5 do not suit"),
        ("DEPTHWISE_CONV_2D", np.ones((2, 1, 1, 2), np.int8), "Depthwise weights"),
        ("SOFTMAX", [0], "lacks scale 1/256"),
    ],
)
def test_faulty_operands(kind, constant, message):
    flow = image(4, 4, 2)
    values = constant if isinstance(constant, np.ndarray) else np.array(constant, np.int32)
    assert message in refusal(flow.then(kind, flow.samples, [flow.writer.constant(values, 1.0)]))


def test_a_pool_that_rescales():
    assert "pool changes the scale" in refusal(image(4, 4, 2).pool("MAX", 2, quantization=(9.0, 0)))


def test_a_mean_over_three_separate_axes():
    assert "three separate axes" in refusal(start((2,) * 5).mean(0, 2, 4))


def test_faulty_edges():
    flow = image(4, 4, 2, "float32")
    assert "unquantised input" in refusal(flow)
    assert "more than once" in refusal(flow.quantize(), flow.quantize(quantization=(9.0, 0)))
    flow = depthwise(image(4, 4, 2))
    with pytest.raises(RowcastError, match="no outputs"):
        import_tflite(flow.writer.to_bytes([]))
    flow.writer.inputs.append(WEIGHTS)
    assert "An input is a constant" in refusal(flow)


def test_too_many_operators():
    flow = image(1, 1, 1).softmax()
    flow.writer.operators *= MAX_OPERATORS + 1
    assert f"operators, and the limit is {MAX_OPERATORS:,}" in refusal(flow)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_damage_never_escapes_as_another_exception(seed):
    model, rng = random_model(seed), random.Random(seed)
    for _ in range(60):
        damaged = bytearray(model)
        for _ in range(rng.choice([1, 2, 8])):
            damaged[rng.randrange(len(model))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        with contextlib.suppress(RowcastError):
            import_tflite(bytes(damaged))
    for length in range(8, len(model) - 32, 97):
        with pytest.raises(RowcastError):
            import_tflite(model[:length])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mlperf_resnet8_f32", "float model"),
        ("mlperf_kws_hybrid", "hybrid model"),
    ],
)
def test_real_models_of_other_kinds(name, message):
    with pytest.raises(RowcastError, match=message):
        import_model(corpus.model_path(name))
