"""`rowcast train`, on drawn photos and tiny bases. Nothing here uses the network."""

import json
import shutil
import sys
from datetime import datetime
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from PIL import Image

import rowcast_tools
from rowcast_tools import Options, RowcastError, train_model
from rowcast_tools.cli import main
from rowcast_tools.commands.training import train as training_module
from rowcast_tools.commands.training.base import load_base
from rowcast_tools.commands.training.head import fit, narrowed
from rowcast_tools.commands.training.onnx_writer import onnx_file
from rowcast_tools.commands.training.photos import burst_name, find_photos, split
from rowcast_tools.frontend.reading import import_model
from rowcast_tools.ir.graph import Graph
from rowcast_tools.ir.ops.grouped_tables import GroupedLookup
from rowcast_tools.ir.tensors import to_stored
from rowcast_tools.options.model import ModelOptions
from rowcast_tools.options.shared import PixelOptions
from support.onnx_models import Net

COLOURS = {"blue": (0, 0, 90), "grün": (0, 90, 0), "red [b]": (90, 0, 0)}
PIXELS = {"mean": "0.4,0.5,0.6", "std": "0.2,0.25,0.3"}


def draw(path, colour, seed, shift=0):
    blotches = np.random.default_rng(seed).integers(0, 160, (6, 8, 3)) + colour
    picture = Image.fromarray(blotches.astype(np.uint8)).resize((80, 60), Image.Resampling.BICUBIC)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.crop((shift, 0, 72 + shift, 60)).save(path)


def album(folder, count):
    for number, (name, colour) in enumerate(COLOURS.items()):
        for each in range(count):
            draw(folder / name / f"{each}.png", colour, (number, each))
    return folder


def mobile(net):
    uneven = net.weights(8, 3, 3, 3) * np.geomspace(0.05, 8, 8)[:, None, None, None]
    x = net.HardSwish(net.Conv("x", uneven, strides=[2, 2], pads=[1] * 4))
    y = net.Relu(net.conv(x, 8, 8, group=8))
    gates = net.HardSigmoid(net.conv(net.GlobalAveragePool(y), 8, 8, size=1))
    x = net.Add(x, net.conv(net.Mul(y, gates), 8, 8, size=1))
    x = net.GlobalAveragePool(net.HardSwish(net.conv(x, 8, 16, size=1)))
    return net.Gemm(net.Flatten(x), net.weights(4, 16), transB=1)


def flattened(net):
    x = net.MaxPool(net.Clip(net.conv("x", 3), 0.0, 1.0), kernel_shape=[4, 4], strides=[4, 4])
    x = net.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.Relu(net.Gemm(net.Flatten(x), net.weights(12, 16), transB=1))
    return net.Softmax(net.Gemm(x, net.weights(4, 12), transB=1))


def scored_by_pixel(net):
    x = net.Relu(net.conv("x", 3))
    x = net.Concat(net.Relu(net.conv(x)), net.Sub(net.conv(x), x), axis=1)
    return net.Flatten(net.GlobalAveragePool(net.conv(x, 8, 5, size=1)))


def ending_in_a_map(net):
    x = net.Relu(net.conv("x", 3, strides=[4, 4]))
    return net.Gemm(net.Flatten(x), net.weights(4, 64), transB=1)


def saved(build, folder):
    net = Net((1, 3, 16, 16))
    return net.save(folder / "base.onnx", build(net))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return album(tmp_path_factory.mktemp("photos"), 10)


@pytest.fixture
def base(tmp_path):
    return saved(mobile, tmp_path)


def train(*arguments):
    flags = [f"--{name}={value}" for name, value in PIXELS.items()]
    return CliRunner().invoke(main, ["train", *map(str, arguments), *flags])


@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize("build", [mobile, flattened, scored_by_pixel, ending_in_a_map])
def test_the_file_computes_what_the_quantised_base_does(build, order, photos, tmp_path):
    options = ModelOptions(**PIXELS, channel_order=order)
    nodes, is_bgr = load_base(saved(build, tmp_path), None, options, find_photos(photos)[1])
    (path := tmp_path / "out.onnx").write_bytes(onnx_file(nodes, is_bgr))
    onnx.checker.check_model(path, full_check=True)
    graph, session = import_model(path), onnxruntime.InferenceSession(path)
    pixels = np.array(Image.open(photos / "blue/0.png").resize((16, 16)))
    own = pixels[..., ::-1] if order == "bgr" else pixels
    frame = to_stored(own.astype(int) - 128)
    wanted = Graph(tuple(nodes), graph.input, ()).evaluate(frame)[-1].transpose(2, 0, 1).ravel()
    tensor = (pixels.transpose(2, 0, 1)[None] / 255).astype("<f4")
    assert np.ptp(wanted.astype(int)) > 20
    assert (graph.evaluate(tensor.tobytes())[graph.outputs[0].node].ravel() == wanted).all()
    reals, last = session.run(None, {"pixels": tensor})[0][0], nodes[-1].tensor
    assert np.abs(reals / last.scale + last.zero_point - wanted).max() < 4


@pytest.mark.parametrize(("build", "size"), [(mobile, 24), (ending_in_a_map, 16)])
def test_the_bundle_needs_no_options_and_scores_as_shown(build, size, photos, tmp_path):
    folder, model, bundle = tmp_path / "photos", tmp_path / "m.onnx", tmp_path / "m.rcb"
    shutil.copytree(photos, folder)
    # A photo in the wrong folder gives a mistake to compare.
    wrong = split(find_photos(folder)[1], lambda: None)[1][0].path
    draw(wrong, COLOURS["grün"], 99)
    found = train(folder, "-o", model, "--base", saved(build, tmp_path), "--size", size, "--json")
    training = json.loads(found.stdout)
    shown = training["evaluation"]
    assert training["labels"] == list(COLOURS) and training["picture"] == [size, size, 3]
    assert (training["learned_from"], shown["count"], shown["correct"]) == (24, 6, 5)
    assert [(m["input"], m["label"]) for m in shown["mistakes"]] == [(str(wrong), "grün")]
    rowcast_tools.compile_model(model, bundle)
    results = list(rowcast_tools.run_bundle(bundle, training["held_out"]))
    assert [each.label for each in results] == ["grün", "blue", "grün", "grün", *["red [b]"] * 2]
    assert results[0].score == shown["mistakes"][0]["score"]
    rowcast_tools.compile_model(model, bundle, Options(camera="rgb565be:80x60"))
    (result,) = rowcast_tools.run_bundle(bundle, [photos / "red [b]/1.png"])
    assert result.label == "red [b]"


def test_a_trained_model_is_the_same_base_again(base, photos, tmp_path):
    first, second = tmp_path / "1.onnx", tmp_path / "2.onnx"
    train_model(photos, first, base, pixels=PixelOptions(**PIXELS))
    train_model(photos, second, first)
    graphs = [import_model(each) for each in (first, second)]
    assert any(isinstance(node.op, GroupedLookup) for node in graphs[0].nodes)
    frame = np.random.default_rng(0).random(3 * 16 * 16).astype("<f4").tobytes()
    features = [graph.evaluate(frame)[-3] for graph in graphs]
    assert features[0].size == 16 and (features[0] == features[1]).all()


def test_a_wide_base_loses_the_filters_that_the_new_layer_can_do_without(photos, tmp_path):
    def wide(net):
        x = net.GlobalAveragePool(net.Relu(net.conv("x", 3, 8, strides=[4, 4])))
        uneven = net.weights(400, 8, 1, 1) * np.geomspace(0.05, 8, 400)[:, None, None, None]
        return net.Gemm(net.Flatten(net.HardSwish(net.Conv(x, uneven))), net.weights(400, 4) * 9)

    model, bundle = tmp_path / "m.onnx", tmp_path / "m.rcb"
    train_model(photos, model, saved(wide, tmp_path), pixels=PixelOptions(**PIXELS))
    graph = import_model(model)
    assert isinstance(graph.nodes[-3].op, GroupedLookup)
    layers = rowcast_tools.compile_model(model, bundle)["layers"]
    assert max(layer["shape"][-1] for layer in layers) == 256
    frame = np.random.default_rng(0).random((1, 3, 16, 16)).astype("<f4")
    (result,) = rowcast_tools.run_bundle(bundle, [frame])
    wanted = graph.evaluate(frame.tobytes())[-1].ravel().astype(int)
    assert (256 * result.scores[0].ravel() == wanted + 128).all()


@pytest.mark.parametrize(("enough", "views"), [(30, 2), (29, 1)])
def test_progress_counts_the_photos_and_then_their_views(
    enough, views, base, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr(training_module, "_VIEWS_IN_ALL", 0)
    monkeypatch.setattr(training_module, "_VARIED_ENOUGH", enough)
    steps, pixels = [], PixelOptions(**PIXELS)
    train_model(photos, tmp_path / "m.onnx", base, None, pixels, lambda *step: steps.append(step))
    assert steps == [(done + 1, total) for total in (30, 24 * views) for done in range(total)]


def test_a_narrowed_layer_gives_much_the_same_scores():
    random = np.random.default_rng(0)
    causes = random.normal(size=(300, 20))
    features = (causes @ random.normal(size=(20, 600)) + 5).astype(np.float32)
    truths = causes[:, :3].argmax(axis=1)
    whole = fit(features[:200], truths[:200], 200)
    narrow, unseen = narrowed(whole, features[:200]), features[200:]
    assert np.count_nonzero(narrow.weights.any(axis=0)) == 256
    assert np.abs(narrow.evaluate(unseen) - whole.evaluate(unseen)).max() < 0.1
    assert np.mean(narrow.evaluate(unseen).argmax(axis=1) == truths[200:]) > 0.8


def test_a_burst_is_never_split(tmp_path):
    for name, colour in COLOURS.items():
        for burst in range(6):
            for shift in range(5):
                draw(tmp_path / name / f"{shift}-{burst}.jpg", colour, burst, 2 * shift)
    learned, held = split(find_photos(tmp_path)[1], lambda: None)
    bursts = [{(p.truth, p.path.stem[-1]) for p in each} for each in (learned, held)]
    assert not bursts[0] & bursts[1] and [len(each) for each in bursts] == [12, 6]


def test_a_burst_is_known_by_its_names_however_it_looks(tmp_path):
    for name, colour in COLOURS.items():
        for each in range(18):
            stem = burst_name(datetime(2026, 1, 1, minute=each // 3), each % 3 + 1)
            draw(tmp_path / name / f"{stem}.png", colour, each)
    learned, held = split(find_photos(tmp_path)[1], lambda: None)
    bursts = [{(p.truth, p.path.stem[:-4]) for p in each} for each in (learned, held)]
    assert bursts[1] and not bursts[0] & bursts[1]


def test_a_class_of_one_burst_is_learned_but_not_scored(base, tmp_path):
    folder = album(tmp_path / "photos", 5)
    for each in range(5):
        draw(folder / "blue" / f"{each}.png", COLOURS["blue"], 0, each)
    text = train(folder, "-o", tmp_path / "m.onnx", "--base", base).stdout
    assert "No score for blue:" in text and "2 of 2" in text and "red [b]" in text
    assert "from 13 photos at 16x16" in text


def test_what_systems_leave_in_a_folder_is_passed_over(tmp_path):
    clean = find_photos(album(tmp_path, 5))
    for name in ("__MACOSX/blue/._0.png", "@eaDir/x.png", ".trash/0.png", "blue/._0.png"):
        draw(tmp_path / name, 0, 0)
    for name in ("Thumbs.db", "blue/Thumbs.db", "blue/.DS_Store", "blue/desktop.ini"):
        (tmp_path / name).write_text("")
    assert find_photos(tmp_path) == clean


def as_a_split_set(folder):
    (folder / "train").mkdir()
    for name in COLOURS:
        (folder / name).rename(folder / "train" / name)
    shutil.copytree(folder / "train/blue", folder / "Test/blue")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "blue/0.png").unlink(), "too few photos: blue has 4"),
        (lambda f: [shutil.rmtree(f / n) for n in list(COLOURS)[1:]], "one class only, blue"),
        (lambda f: (f / "blue/2.png").write_text("text"), r"Cannot read the photo .*2\.png"),
        (lambda f: shutil.copy(f / "blue/0.png", f), "not in a class's folder"),
        (lambda f: [p.write_text("") for p in f.glob("*/2.png")], r"blue.2\.png.*\n.*\n.*red"),
        (lambda f: [p.rename(p.with_suffix(".mov")) for p in f.glob("blue/*")], "blue has 0"),
        (lambda f: (f / "blue").rename(f / "two\nlines"), "is not plain text"),
        (as_a_split_set, r"split into Test, train.* Give .*photos.train,"),
        (shutil.rmtree, "is not a folder"),
    ],
)
def test_a_poor_folder_is_explained(spoil, message, base, tmp_path):
    spoil(folder := album(tmp_path / "photos", 5))
    with pytest.raises(RowcastError, match=message):
        train_model(folder, tmp_path / "m.onnx", base, pixels=PixelOptions(**PIXELS))
    assert not list(tmp_path.glob("m.*"))


def test_only_an_earlier_result_is_replaced(base, tmp_path):
    folder, other = album(tmp_path / "photos", 5), Path(shutil.copy(base, tmp_path / "other.onnx"))
    for kept in (base, other):
        assert "overwrit" in train(folder, "-o", kept, "--base", base).stderr
    assert base.read_bytes() == other.read_bytes()
    for _ in range(2):
        assert train(folder, "-o", tmp_path / "m.onnx", "--base", base).exit_code == 0


def test_the_default_base_says_what_it_lacks(photos, tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError("No route")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(RowcastError, match=r"No route\. It needs the network once"):
        train_model(photos, tmp_path / "m.onnx")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(RowcastError, match=r"rowcast\[hub\]"):
        train_model(photos, tmp_path / "m.onnx")
