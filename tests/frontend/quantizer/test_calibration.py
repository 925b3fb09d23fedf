"""Quantising from --calibrate: the samples that it takes, what it loses, and what it reports."""

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from rowcast_tools import Options, RowcastError, compile_model, run_bundle
from rowcast_tools.frontend.reading import import_model, load_program
from support import corpus
from support.onnx_models import Net, network_in, real_outputs, reference


def digit_reader(path, images, labels):
    """Seeded convolutions, under a dense layer that is fitted to real handwritten digits."""
    net = Net((1, 1, 8, 8))
    x = net.Relu(net.conv(net.Relu(net.conv(inputs=1, outputs=12)), 12, 24))
    features = net.Flatten(net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))
    known = np.concatenate([each[0] for each in reference(net.save(path, features), images)])
    fitted = LogisticRegression(C=10, max_iter=500).fit(known, labels)
    return net.save(
        path, net.Softmax(net.Gemm(features, fitted.coef_, fitted.intercept_, transB=1))
    )


def test_quantising_loses_at_most_a_point_on_real_digits(tmp_path):
    digits = load_digits()
    pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    images, labels = (pixels[:, None, None] / np.float32(255)), digits.target
    path = digit_reader(tmp_path / "net.onnx", images[:1000], labels[:1000])
    for number in range(100):
        (folder := tmp_path / "photos" / str(labels[number])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(folder / f"{number}.png")
    options = Options(calibrate=tmp_path / "photos", pixel_range="0,1")
    report = compile_model(path, tmp_path / "net.rcb", options)["quantization"]
    assert (report["samples_used"], report["outputs"][0]["top1"]) == (100, 1.0)
    assert report["accuracy"]["quantized"] == report["accuracy"]["float"] > 0.95
    before = np.mean([each[0].argmax() for each in reference(path, images[1000:])] == labels[1000:])
    results = run_bundle(tmp_path / "net.rcb", list(images[1000:]))
    assert np.mean([each.label for each in results] == labels[1000:]) >= before - 0.01 > 0.9


def test_the_layer_where_the_damage_starts_is_named(tmp_path):
    net = Net()
    gains = np.array([300, 1, 1, 1.0])[:, None, None, None]
    loud = net.Conv(net.conv(), net.weights(4, 4, 1, 1) * gains)
    last = net.Conv(loud, net.weights(4, 4, 1, 1) / gains.swapaxes(0, 1))
    path = net.save(tmp_path / "net.onnx", net.conv(last))
    options = Options(calibrate=net.samples(), accept_poor=True)
    report = load_program(path, options).quantization
    assert report["worst_layers"][0]["name"] == loud
    assert report["outputs"][0]["snr_db"] < 15


@pytest.mark.parametrize("head", ["yolov8", "yolov5"])
def test_boxes_in_pixels_never_drown_the_scores(tmp_path, head):
    net, sides = Net((1, 3, 32, 48)), np.array([48.0, 32] * 2)

    def part(channels):
        rows = net.Reshape(net.conv(inputs=3, outputs=channels, strides=[8, 8]), [1, channels, -1])
        return net.Sigmoid(rows if head == "yolov8" else net.Transpose(rows, perm=[0, 2, 1]))

    if head == "yolov8":
        joined = net.Concat(net.Mul(part(4), sides[:, None]), part(2), axis=1)
    else:
        parts = [[net.Mul(part(2), sides[:2]), net.Mul(part(2), 40.0), part(2)] for _ in range(2)]
        joined = net.Concat(*(net.Concat(*each, axis=2) for each in parts), axis=1)
    path, samples = net.save(tmp_path / "net.onnx", joined), net.samples()
    with pytest.raises(RowcastError, match="add --box-fractions"):
        import_model(path, Options(calibrate=samples))
    graph = import_model(path, Options(calibrate=samples, box_fractions=True))
    ((wanted,),), (found,) = reference(path, samples[:1]), real_outputs(graph, samples[0])
    divisors = np.append(sides, [1, 1])
    wanted /= divisors[:, None] if head == "yolov8" else divisors
    assert np.abs(found - wanted).max() < 0.03


@pytest.fixture
def colour_model(tmp_path):
    net = Net((1, 3, 6, 8))
    (tmp_path / "samples").mkdir()
    return net.save(tmp_path / "net.onnx", net.conv(inputs=3))


def test_pictures_raw_frames_and_tensors_give_one_result(tmp_path, colour_model):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 8, 3), np.uint8)
    np.save(tmp_path / "stack.npy", pixels.transpose(0, 3, 1, 2) / 127.5 - 1)
    (tmp_path / "raw").mkdir()
    for number, each in enumerate(pixels):
        Image.fromarray(each).convert("RGBA").save(tmp_path / "samples" / f"{number}.PNG")
        each.tofile(tmp_path / "raw" / f"{number}.raw")
    for name in ("notes.txt", "._0.png"):
        (tmp_path / "samples" / name).write_text("not a picture")
    scales = [
        [node.tensor.scale for node in import_model(colour_model, options).nodes]
        for given in ("samples", "raw", "stack.npy")
        for options in [Options(calibrate=tmp_path / given, pixel_range="-1,1")]
    ]
    np.testing.assert_allclose(scales[1:], [scales[0]] * 2, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "content", "pixel_range", "message"),
    [
        ("notes.txt", b"", None, "no pictures, .npy tensors or CSV"),
        ("a.png", Image.new("RGB", (8, 6)), None, "--pixel-range 0,1"),
        ("a.png", b"\x89PNG", "0,1", "Cannot read the sample .*a.png"),
        ("a.raw", bytes(5), "0,1", "a.raw: the frame has 5 bytes"),
        ("a.npy", b"junk", None, "numpy.save"),
        ("a.npy", np.zeros((6, 8, 3)), None, r"takes float32 of shape \(1, 3, 6, 8\)"),
        ("a.npy", np.full((3, 6, 8), np.nan), None, "infinite or undefined"),
        ("a.npy", np.full((3, 6, 8), 255.0), "0,1", "agree with the samples"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_samples(tmp_path, colour_model, name, content, pixel_range, message):
    path = tmp_path / "samples" / name
    if isinstance(content, np.ndarray):
        np.save(path, content)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        content.save(path)
    with pytest.raises(RowcastError, match=message):
        import_model(colour_model, Options(calibrate=path.parent, pixel_range=pixel_range))


@pytest.mark.parametrize(
    ("name", "side", "pixel_range"),
    [
        ("mlperf_resnet8_f32.tflite", 96, "0,255"),
        ("onnxzoo_mnist_f32.onnx", 28, "0,1"),
        ("st_mbv2_128_f32.onnx", 96, "-1,1"),
        ("yunet_s_320_f32.onnx", 96, "0,255"),
    ],
)
def test_real_float_models(tmp_path, name, side, pixel_range):
    for frame in corpus.frame_paths(side)[: 2 if "yunet" in name else 10]:
        Image.frombytes("L", (side, side), frame.read_bytes()).save(tmp_path / f"{frame.stem}.png")
    options = Options(calibrate=tmp_path, pixel_range=pixel_range)
    report = load_program(corpus.folder("models") / name, options).quantization
    assert report["poor"] == []
    assert np.median([each["snr_db"] for each in report["outputs"]]) > 15


def test_a_real_hybrid_model_agrees_with_its_int8_twin():
    path, twin = (
        corpus.model_path("mlperf_kws_hybrid"),
        import_model(corpus.model_path("mlperf_kws_int8")),
    )
    samples = list(np.random.default_rng(0).normal(0, 3, (20, 1, 49, 10, 1)).astype(np.float32))
    assert network_in(path).kind == "hybrid"
    graph, entry = import_model(path, Options(calibrate=samples)), twin.nodes[1].tensor
    for sample in samples[:3]:
        levels = np.rint(sample / entry.scale + entry.zero_point).astype(np.int8)
        assert real_outputs(graph, sample)[0].argmax() == real_outputs(twin, levels)[0].argmax()
