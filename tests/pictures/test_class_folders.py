"""A folder with a subfolder for each class, as people really name and link them."""

import unicodedata
from pathlib import Path

import numpy as np
import pytest

from rowcast_tools import (
    Options,
    RowcastError,
    compile_model,
    compile_network,
    evaluate_bundle,
    network_input,
)
from rowcast_tools.pictures.inputs import files_in
from support.onnx_models import Net

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

CAFE, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
ONE_HOT = np.eye(3, dtype=np.float32).reshape(3, 1, 1, 1, 3)


def fill(folders, tensors=ONE_HOT):
    """`folders` maps each subfolder's name to the class that its one sample shows."""
    for name, number in folders.items():
        Path("samples", name).mkdir(parents=True, exist_ok=True)
        np.save(Path("samples", name, f"{number}.npy"), tensors[number])


def compiled(labels, samples):
    scores = network_input(1, 1, 3).dense(np.eye(3))
    return compile_network(scores, "net.rcb", Options(calibrate=samples, labels=labels))


@pytest.mark.parametrize(
    ("labels", "folders", "classes"),
    [
        (["A", "a", "b"], {"a": 1, "B": 2}, ["a", "b"]),
        (["a", "A", "b"], {"a": 0, "B": 2}, ["a", "b"]),
        ([CAFE, "Café", "tea"], {DECOMPOSED: 0, "tea": 2}, [CAFE, "tea"]),
        (["x", DECOMPOSED, "tea"], {CAFE.upper(): 1}, [DECOMPOSED]),
        (["crane", "crane", "owl"], {"crane": 0, "Crane": 1}, ["crane"]),
        (["crane", "crane", "owl"], {"0": 0, "1": 1}, ["crane (0)", "crane (1)"]),
        (["1", "2", "3"], {"1": 0, "2": 1, "3": 2}, ["1", "2", "3"]),
        (["10", "20", "50"], {"0": 0, "20": 1, "2": 2}, ["10", "20", "50"]),
        (None, {"00": 0, "02": 2}, ["0", "2"]),
    ],
)
def test_eval_and_calibration_find_the_same_classes(labels, folders, classes):
    fill(folders)
    assert compiled(labels, "samples")["quantization"]["accuracy"]["float"] == 1
    evaluation = evaluate_bundle("net.rcb", "samples")
    assert (evaluation["correct"], list(evaluation["confusion"])) == (len(folders), classes)


@pytest.mark.parametrize("labels", [["A", "a", "b"], ["crane", "crane", "owl"]])
def test_a_class_with_a_like_label_is_still_a_mistake(labels):
    fill({"0": 1})
    compiled(labels, list(ONE_HOT))
    (mistake,) = evaluate_bundle("net.rcb", "samples")["mistakes"]
    assert mistake["truth"] != mistake["label"]


@pytest.mark.parametrize(
    ("labels", "folders", "message"),
    [
        (["Ab", "aB", "c"], {"ab": 0}, "may be the label Ab or aB"),
        (["1", "2", "3"], {"0": 0, "1": 1}, "may be class 1 or the label of class 0"),
        (None, {"3": 0}, "class number: 0, 1, 2"),
        (None, {"²": 0}, "not a class's folder"),
        (None, {"": 0}, "not in a class's folder"),
    ],
)
def test_a_name_is_never_guessed(labels, folders, message):
    fill(folders)
    compiled(labels, list(ONE_HOT))
    with pytest.raises(RowcastError, match=message):
        evaluate_bundle("net.rcb", "samples")


def test_links_are_followed_and_loops_are_not():
    fill({"0": 0, "../elsewhere": 1, "2": 2, "../unrelated": 0})
    links = {"1": "../elsewhere", "0/self": ".", "0/up": "..", "0/out": "../..", "0/twin": "../2"}
    for name, target in links.items():
        Path("samples", name).symlink_to(target)
    assert files_in(Path("samples")) == [Path(f"samples/{n}/{n}.npy") for n in range(3)]
    assert compiled(None, "samples")["quantization"]["accuracy"]["samples"] == 3
    assert evaluate_bundle("net.rcb", "samples")["correct"] == 3


@pytest.mark.parametrize("target", ["../unplugged", "1"])
def test_a_broken_link_does_not_drop_a_class(target):
    fill({"0": 0})
    Path("samples/1").symlink_to(target)
    with pytest.raises(RowcastError, match=r"samples.1: .*broken link"):
        files_in(Path("samples"))


@pytest.mark.parametrize("head", ["planes", "index", "logit", "probability"])
def test_each_kind_of_classifier_is_scored(head):
    net = Net((1, 3, 1, 1))
    tensors = ONE_HOT.reshape(3, 1, 3, 1, 1)
    if head in ("planes", "index"):
        output = net.Conv("x", np.eye(3).reshape(3, 3, 1, 1))
        output = net.ArgMax(net.Flatten(output), axis=1) if head == "index" else output
        fill({"0": 0, "1": 1, "2": 2}, tensors)
    else:
        output = net.Conv("x", np.array([-3, 0.3, 3]).reshape(1, 3, 1, 1))
        output = net.Sigmoid(output) if head == "probability" else output
        fill({"0": 0, "1": 1}, tensors)
        fill({"1": 2}, tensors)
    fill({"0": 2}, tensors)
    path = net.save(Path("net.onnx"), output)
    accuracy = compile_model(path, "net.rcb", Options(calibrate="samples"))["quantization"][
        "accuracy"
    ]
    evaluation = evaluate_bundle("net.rcb", "samples")
    assert accuracy["float"] == accuracy["quantized"] == evaluation["accuracy"] == 0.75
    assert [each["input"] for each in evaluation["mistakes"]] == [str(Path("samples/0/2.npy"))]
