"""Archives, files that need exporting, other ends for a model, and `rowcast check`."""

import json
import shlex
import zipfile

import numpy as np
import pytest

from rowcast_tools import Options, RowcastError, check_model
from rowcast_tools.frontend.reading import import_model, load_program
from support import flow_ops as ops
from support.command_line import invoke
from support.onnx_models import Net, decibels, real_outputs, reference
from support.oracle import litert_outputs
from support.random_layers import conv, dense, image

CLASSIFIER = dense(conv(image(4, 4, 1), 2).reshape(1, -1), 2).to_bytes()
HEAT_MAP = conv(image(4, 4, 1), 3).softmax().to_bytes()


def archive(folder, files):
    with zipfile.ZipFile(folder / "export.zip", "w", zipfile.ZIP_DEFLATED) as made:
        for name, content in files.items():
            made.writestr(name, content)
    return folder / "export.zip"


def library(model):
    """As Edge Impulse's C++ and Arduino exports have it."""
    array = ",\n  ".join(f"0x{byte:02x}" for byte in model)
    return {
        "src/tflite-model/tflite_learn_5.h": f"const unsigned char model[] = {{\n{array}\n}};",
        "src/model-parameters/model_variables.h": (
            'const char* ei_classifier_inferencing_categories_7_0[] = { "cat", "a \\"dog\\"" };'
        ),
    }


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        ({"trained.tflite": CLASSIFIER, "labels.txt": "cat\r\ndog", "ei.py": ""}, ["cat", "dog"]),
        ({"ei/trained.tflite": CLASSIFIER, "__MACOSX/ei/._trained.tflite": "junk"}, []),
        (library(CLASSIFIER), ["cat", 'a "dog"']),
        (library(HEAT_MAP), ["background", "cat", 'a "dog"']),
    ],
)
def test_edge_impulse_exports(tmp_path, files, labels):
    program = load_program(archive(tmp_path, files), Options())
    assert (list(program.labels), program.graph.input.shape) == (labels, (1, 4, 4, 1))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tflite": CLASSIFIER, "b.tflite": HEAT_MAP}, "several models: 'a.tflite', 'b.tflite'"),
        ({"tflite-model/tflite_learn_5_compiled.cpp": ""}, "turn the EON Compiler off"),
        ({"trained.tflite": CLASSIFIER, "labels.txt": "cat"}, "1 labels, but the model has 2"),
        ({"config.json": "", "model.weights.h5": ""}, r"(?s)Keras.*from_keras_model"),
        ({"net/data.pkl": ""}, r"(?s)PyTorch.*torch\.onnx\.export"),
        ({"net/data.pkl": "", "net/constants.pkl": ""}, r"(?s)TorchScript.*torch\.jit\.load"),
        ({"photo.png": ""}, "no .tflite or .onnx model"),
    ],
)
def test_other_archives(tmp_path, files, message):
    with pytest.raises(RowcastError, match=message):
        import_model(archive(tmp_path, files))


def detector(folder, suffix):
    """Two heads, and post-processing that cannot run."""
    if suffix == "onnx":
        net = Net()
        trunk = net.conv()
        boxes = net.NonZero(net.Add(net.conv(trunk), net.conv(trunk, size=1)))
        net.nodes[-2].output[0] = net.nodes[-1].input[0] = "it's a head"
        return net.save(folder / "net.onnx", [boxes, trunk])
    trunk = conv(image(4, 4, 2), 3)
    boxes, scores = conv(trunk, 4), conv(trunk, 2)
    boxes.tensor.name = "a name that a converter has joined;" * 2
    last = boxes.then("TFLite_Detection_PostProcess", boxes.samples, [scores.tensor])
    (folder / "net.tflite").write_bytes(last.to_bytes())
    return folder / "net.tflite"


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_check_names_the_node_and_the_options_that_cut_it_off(tmp_path, suffix):
    path = detector(tmp_path, suffix)
    result = invoke("check", path, "--json")
    (problem,) = json.loads(result.stdout)["problems"]
    assert (result.exit_code, problem["node"]) == (
        1,
        {"tflite": "op 3", "onnx": "node NonZero4_0"}[suffix],
    )
    result = invoke("check", path, "--json", *shlex.split(result.stderr.rpartition("add: ")[2]))
    assert (result.exit_code, len(json.loads(result.stdout)["outputs"])) == (0, 2)


def test_check_lists_every_layer_that_its_kernel_cannot_hold(tmp_path):
    flow = image(2, 2, 2)
    other, fine = conv(flow, 2), {"quantization": (1e-8, 0)}
    model = ops.binary("MUL", flow, other, **fine).to_bytes(flow.add(other, **fine))
    (tmp_path / "net.tflite").write_bytes(model)
    problems = check_model(tmp_path / "net.tflite")["problems"]
    assert [each["node"] for each in problems] == ["layer mul_1", "layer add_2"]
    assert all("Quantise the model again" in each["remedy"] for each in problems)


def test_check_says_which_boards_a_float_model_fits_without_samples(tmp_path):
    net = Net((1, 3, 16, 16))
    path = net.save(
        tmp_path / "net.onnx",
        net.Gemm(net.Flatten(net.conv(inputs=3, outputs=3)), net.weights(768, 200)),
    )
    report = check_model(path, Options(camera="rgb565be:32x32", pixel_range="0,255"))
    assert "--calibrate" in report["needs"]
    fits = {each["board"]: each["fits"] for each in report["boards"]}
    assert (fits["pico"], fits["pyboard"]) == (True, False)
    assert "no: flash" in invoke("check", path).stdout


def test_compile_prints_what_quantising_cost(tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.conv())
    np.save(tmp_path / "samples.npy", net.samples(3))
    printed = invoke("compile", path, "-o", tmp_path / "net.rcb", "--calibrate", tmp_path).stdout
    for words in ("from 3 of 3 samples", "signal to noise", "Conv0_0: from"):
        assert words in printed


def test_a_tflite_input_of_open_size(tmp_path):
    flow = conv(image(1, 1, 2), 3, stride=2).pool("MAX", 2, padding="SAME").dequantize()
    for tensor in flow.writer.tensors:
        tensor.signature = () if tensor.data else (-1, -1, -1, tensor.shape[3])
    (path := tmp_path / "net.tflite").write_bytes(flow.to_bytes())
    with pytest.raises(RowcastError, match="such as --input-shape 1x96x96x2"):
        import_model(path)
    flow.writer.tensors[0].shape = (1, 7, 10, 2)
    tensor = np.random.default_rng(0).integers(-128, 128, (1, 7, 10, 2), np.int8)
    found = real_outputs(import_model(path, Options(input_shape="1x7x10x2")), tensor)
    assert decibels(litert_outputs(flow.to_bytes(), tensor), found) > 40


def test_an_onnx_input_of_open_size(tmp_path):
    net = Net(("batch", 4, "height", "width"))
    path = net.save(tmp_path / "net.onnx", net.conv())
    for shape, message in (
        (None, "--input-shape 1x4x96x96"),
        ("5x7", "2 axes"),
        ("1x0", "like 1x3"),
    ):
        with pytest.raises(RowcastError, match=message):
            import_model(path, Options(input_shape=shape))
    net.shape = (1, 4, 5, 7)
    samples = net.samples(1)
    graph = import_model(path, Options(input_shape="1x4x5x7", calibrate=samples))
    assert decibels(reference(path, samples)[0], real_outputs(graph, samples[0])) > 30
