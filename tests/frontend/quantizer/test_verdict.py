"""A quantisation that would give wrong answers is refused, and a sound one is not."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from rowcast_tools import (
    Options,
    RowcastError,
    check_model,
    compile_network,
    network_input,
    run_bundle,
)
from rowcast_tools.cli import main
from rowcast_tools.frontend.reading import load_program
from support import corpus
from support.command_line import refusal, rowcast
from support.flow_ops import unary
from support.onnx_models import Net
from support.random_layers import image

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

COLOURS = ["red", "green", "blue"]


def quantization(outputs, samples, **options):
    return compile_network(outputs, "net.rcb", Options(calibrate=samples, **options))[
        "quantization"
    ]


def unlike_outputs():
    """One output has one scale and one offset, which cannot suit both of these values."""
    net = Net((1, 1))
    net.save(Path("unlike.onnx"), net.Gemm("x", [[500.0, 500]], [101_000.0, -50_000]))
    np.save("samples.npy", np.linspace(-1, 1, 20).reshape(-1, 1))
    return Path("unlike.onnx"), "--calibrate", "samples.npy"


def test_a_poor_quantisation_writes_nothing():
    model = unlike_outputs()
    message = refusal("compile", *model)
    for words in ("dB, below 15", "starts at layer Gemm", "after the model", "--accept-poor"):
        assert words in message
    assert len(list(Path().iterdir())) == 2
    problems = check_model(model[0], Options(calibrate=model[2]))["problems"]
    assert "dB, below 15" in problems[0]["cause"]
    result = CliRunner().invoke(main, ["compile", *map(str, model), "--json"])
    assert (result.exit_code, list(json.loads(result.stdout))) == (1, ["error"])


def test_a_poor_quantisation_may_be_accepted_and_still_says_so():
    assert "Poor" in rowcast("compile", *unlike_outputs(), "-o", "net.rcb", "--accept-poor")
    (fault,) = rowcast("inspect", "net.rcb", "--json")["quantization"]["poor"]
    assert "dB, below 15" in fault


def photos(names, colours=COLOURS, count=4):
    for name, colour in zip(names, colours, strict=True):
        Path("photos", name).mkdir(parents=True)
        for number in range(count):
            Image.new("RGB", (4, 4), colour).save(f"photos/{name}/{number}.png")
    return "photos"


def colour_scores():
    """It takes pixels of 0 to 255. Given 0 to 1, its bias decides, and it always says red."""
    return network_input(4, 4, 3).mean().dense(np.eye(3) / 64, [0.5, 0.2, 0.1])


@pytest.mark.parametrize(("names", "labels"), [(COLOURS, COLOURS), ("012", None), ("012", COLOURS)])
def test_a_wrong_pixel_range_scores_at_chance(names, labels):
    folder = photos(names)
    with pytest.raises(RowcastError, match=r"(?s)float model gets 33% of 12 .*--pixel-range 0,255"):
        quantization(colour_scores(), folder, pixel_range="0,1", labels=labels)
    assert not Path("net.rcb").exists()
    report = quantization(colour_scores(), folder, pixel_range="0,255", labels=labels)
    assert (report["accuracy"]["float"], report["accuracy"]["quantized"]) == (1, 1)
    assert "float 100.0%, int8 100.0%, on 12 labelled" in rowcast("inspect", "net.rcb")


def test_a_constant_answer_is_chance_however_common_its_class():
    photos(["0"], ["red"], 40)
    photos(["1"], ["green"], 4)
    with pytest.raises(RowcastError, match=r"(?s)91% of 44 .* chance gets 91%.*--pixel-range"):
        quantization(colour_scores(), "photos", pixel_range="0,1")


def test_a_wrong_pixel_range_is_found_even_above_chance():
    folder = photos("012")
    with pytest.raises(RowcastError, match=r"gets 67% .* but 100% with pixels of 0,255"):
        quantization(colour_scores(), folder, pixel_range="0,32")


def test_labels_in_the_wrong_order_score_at_chance():
    with pytest.raises(RowcastError, match=r"(?s)gets 33% .*in the model's order"):
        quantization(colour_scores(), photos(COLOURS), pixel_range="0,255", labels=sorted(COLOURS))


def test_one_class_cannot_tell_chance():
    report = quantization(colour_scores(), photos(["0"], ["red"]), pixel_range="0,255")
    assert (report["accuracy"]["float"], report["poor"]) == (1, [])


@pytest.mark.parametrize("names", [["monday", "tuesday", "friday"], "123"])
def test_subfolders_need_not_be_classes(names):
    assert quantization(colour_scores(), photos(names), pixel_range="0,255")["accuracy"] is None
    assert "not measured" in rowcast("inspect", "net.rcb")


def test_each_tensor_of_a_stack_has_the_class_of_its_folder():
    for number, count in enumerate((300, 200, 100)):
        Path("samples", str(number)).mkdir(parents=True)
        np.save(f"samples/{number}/all.npy", np.full((count, 4, 4, 3), 255 * np.eye(3)[number]))
    accuracy = quantization(colour_scores(), "samples")["accuracy"]
    assert (accuracy["samples"], accuracy["largest_class"], accuracy["quantized"]) == (100, 50, 1)


def test_scores_that_an_offset_drowns_are_refused():
    samples = list(np.random.default_rng(0).random((20, 1, 1, 3), np.float32))
    with pytest.raises(RowcastError, match=r"answer changes in \d+ of 20"):
        quantization(network_input(1, 1, 3).dense(np.eye(3), 1000).relu(), samples)


def test_near_ties_in_an_embedding_are_no_fault():
    rng = np.random.default_rng(0)
    embedding = network_input(1, 1, 16).dense(rng.normal(size=(400, 16)) / 4).tanh()
    report = quantization(embedding, list(rng.normal(size=(50, 1, 1, 16))))
    assert report["outputs"][0]["top1"] < 0.95
    assert report["poor"] == []


def test_near_ties_between_two_classes_are_no_fault():
    pairs = [(0, 1), (1, 0), *((0.4, 0.4 + gap / 1e4) for gap in range(1, 9))]
    samples = list(np.reshape(pairs, (-1, 1, 1, 2)))
    report = quantization(network_input(1, 1, 2).dense(4 * np.eye(2)).softmax(), samples)
    assert (report["outputs"][0]["top1"], report["poor"]) == (0.2, [])


@pytest.mark.parametrize(("offset", "is_sound"), [(0, True), (1000, False)])
def test_an_index_is_judged_by_how_often_it_changes(offset, is_sound):
    net = Net((1, 300))
    path = net.save(Path("net.onnx"), net.ArgMax(net.Add("x", float(offset)), axis=1))
    samples = list(np.eye(300, dtype=np.float32)[::15])
    report = load_program(path, Options(calibrate=samples, accept_poor=True)).quantization
    assert (report["poor"] == []) == is_sound


def test_a_real_model_that_rescales_its_own_input():
    model = corpus.folder("cases") / "keras_rescaling.tflite"
    folder = photos("012", [(0, 200, 0), (200, 0, 0), (0, 0, 200)])
    assert "--pixel-range 0,255" in refusal(
        "compile", model, "--calibrate", folder, "--pixel-range", "0,1"
    )
    report = rowcast("compile", model, "--calibrate", folder, "--json")
    assert report["quantization"]["accuracy"]["quantized"] == 1
    assert report["frames"]["pixel_range"] == [0, 255]


def test_a_steep_float_ending_is_quantised_from_samples():
    """Its whole range reaches 25,000, so 256 even steps would make every usual value 0."""
    flow = image(1, 1, 4)
    floats = flow.quantize(quantization=(0.08, 0)).dequantize()
    Path("exp.tflite").write_bytes(unary(floats, "EXP").to_bytes())
    assert "--calibrate" in refusal("compile", "exp.tflite")
    reals = np.float32([[[[-0.8, 0, 0.8, 1.6]]]])
    scale, zero = flow.quantization
    np.save("sample.npy", tensor := np.rint(reals / scale + zero).astype(np.int8))
    rowcast("compile", "exp.tflite", "--calibrate", "sample.npy")
    (result,) = run_bundle("exp.rcb", [tensor])
    np.testing.assert_allclose(result.outputs[0], np.exp(reals), atol=0.02)


def test_an_offset_is_not_signal():
    samples = list(np.random.default_rng(0).uniform(-1, 1, (20, 1, 1, 1)))
    gains = np.full((2, 1), 500.0)
    with pytest.raises(RowcastError, match=r"(?s)Signal to noise .*scale them after the model"):
        quantization(network_input(1, 1, 1).dense(gains, [101_000, -50_000]), samples)
    assert quantization(network_input(1, 1, 1).dense(gains), samples)["poor"] == []
