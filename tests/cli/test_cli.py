"""The commands, their JSON and their errors."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support import corpus
from support.command_line import DIGITS, refusal, rowcast
from support.oracle import Oracle
from support.random_layers import conv, dense, image
from support.random_models import inputs_for

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def test_the_demo_reads_its_digits():
    demo = rowcast("demo", "--json")
    assert [r["label"] for r in demo["results"]] == [r["truth"] for r in demo["results"]]
    assert "not measured on hardware" in " ".join(rowcast("demo").split())


def test_compile_inspect_and_profile_agree(tmp_path):
    compiled = rowcast("compile", DIGITS, "-o", "a b.rcb", "--board", "pico", "--json")
    assert compiled == rowcast("inspect", "a b.rcb", "--json")
    assert compiled["bundle_bytes"] == (tmp_path / "a b.rcb").stat().st_size
    assert compiled["arena_bytes"] < compiled["ram_bytes"]
    profile = rowcast("profile", "a b.rcb", "--json")
    assert sum(layer["cycles"] for layer in profile["layers"]) == profile["kernel_cycles"]
    assert compiled["macs"] < profile["kernel_cycles"] < profile["cycles"]
    assert "depthwise" in rowcast("inspect", "a b.rcb")
    assert "depthwise" in rowcast("profile", "a b.rcb")


def test_separate_processes_write_the_same_bytes(tmp_path):
    for name in ("a.rcb", "b.rcb"):
        command = [sys.executable, "-m", "rowcast_tools", "compile", DIGITS, "-o", name]
        subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / "a.rcb").read_bytes() == (tmp_path / "b.rcb").read_bytes()


@pytest.mark.parametrize("on", ["emulator", "cpython"])
def test_saved_outputs_are_the_models(tmp_path, on):
    body = conv(image(5, 6, 2, "float32").quantize(), 3)
    model = dense(body, 4).dequantize().to_bytes(body.quantize("uint8"))
    (tmp_path / "m.tflite").write_bytes(model)
    np.save("in.npy", inputs_for(model)[0])
    rowcast("compile", "m.tflite")
    rowcast("run", "m.rcb", "in.npy", "--on", on, "--save", "out.npz")
    with np.load("out.npz") as saved:
        for index, expected in enumerate(Oracle(model).run(np.load("in.npy")).outputs):
            np.testing.assert_array_equal(saved[f"output{index}"], expected, strict=True)


@pytest.mark.parametrize("camera", [(), ("--camera", "gray:28x28")])
def test_pictures_raw_frames_and_tensors_agree(tmp_path, camera):
    pixels = np.load(DIGITS.replace(".tflite", "_frames.npz"))["frames"][7]
    Image.fromarray(pixels).save("seven.png")
    pixels.tofile("seven.raw")
    np.save("seven.npy", (pixels ^ 128).view(np.int8).reshape(1, 28, 28, 1))
    (tmp_path / "names.txt").write_bytes(
        b"\xef\xbb\xbf" + b"[b]%d\r\n" * 10 % tuple(range(10)) + b"\r\n"
    )
    rowcast("compile", DIGITS, "--labels", "names.txt", *camera)
    results = rowcast("run", "digits.rcb", "seven.png", "seven.raw", "seven.npy", "--json")[
        "results"
    ]
    assert [each["label"] for each in results] == ["[b]7"] * 3
    assert results[0]["outputs"] == results[1]["outputs"] == results[2]["outputs"]
    assert "[b]7" in rowcast("run", "digits.rcb", "seven.png")


def test_person_detect_tells_people_from_animals():
    rowcast("compile", corpus.model_path("tflm_person_detect"), "-o", "net.rcb")
    frames = [path for path in corpus.frame_paths(96) if path.stem[-3:] in ("dog", "cat")]
    frames.append(corpus.frame_paths(96)[0])
    results = rowcast("run", "net.rcb", *frames, "--json")["results"]
    assert [each["label"] for each in results] == [0, 0, 1]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (("--ram", "1K"), "The smallest budget that works is --ram"),
        (("--ram", "0"), "The smallest budget that works is --ram"),
        (("--ram", "lots"), "like 65536, 64K or 1M"),
        (("--board", "uno"), "Choose one of"),
        (("--board", DIGITS), "profile"),
        (("--labels", "absent.txt"), "Cannot read the labels"),
        (("--labels", __file__), "the model has 10 classes"),
        (("-o", "absent/net.rcb"), "Cannot write"),
    ],
)
def test_a_refused_compile_keeps_the_old_bundle(tmp_path, flags, problem):
    (tmp_path / "digits.rcb").write_bytes(b"RCST\1\0old")
    assert problem in refusal("compile", DIGITS, *flags)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [
        ("digits.rcb", b"RCST\1\0old")
    ]


def test_bad_inputs_and_bundles_are_named(tmp_path):
    rowcast("compile", DIGITS)
    (tmp_path / "short.raw").write_bytes(bytes(700))
    (tmp_path / "text.png").write_text("not a picture")
    np.save("floats.npy", np.zeros((1, 28, 28, 1)))
    assert "700 bytes" in refusal("run", "digits.rcb", "short.raw")
    assert "text.png" in refusal("run", "digits.rcb", "text.png")
    assert "takes int8" in refusal("run", "digits.rcb", "floats.npy")
    assert "not a bundle" in refusal("inspect", DIGITS)
    (tmp_path / "cut.rcb").write_bytes((tmp_path / "digits.rcb").read_bytes()[:-1])
    assert "damaged or cut short" in refusal("profile", "cut.rcb")


def test_a_profile_file_describes_a_board(tmp_path):
    profile = 'name = "mine"\ncore = "cortex-m3"\nclock_mhz = 72\nheap_bytes = 60000\n'
    (tmp_path / "mine.toml").write_text(profile + 'flash_bytes = 9000\nweights = "mapped"\n')
    assert "does NOT fit" in " ".join(rowcast("compile", DIGITS, "--board", "mine.toml").split())
    assert rowcast("profile", "digits.rcb", "--json")["clock_mhz"] == 72
    (tmp_path / "mine.toml").write_text(profile)
    assert "`flash_bytes` must be" in refusal("compile", DIGITS, "--board", "mine.toml")


def test_the_benchmark_sets_a_model_beside_its_baselines():
    parts = ("--part", "models", "--part", "layers")
    found = rowcast("benchmark", corpus.folder("."), *parts, "--only", "mlperf_ad", "--json")
    (model,), (dense,) = found["models"], found["layers"]
    assert model["cycles"] > model["macs"]
    assert model["cmsis_nn_cycles"] and model["tflm_arena_bytes"]
    assert (dense["op"], dense["layers"]) == ("FULLY_CONNECTED", 10)


def test_the_benchmark_prints_a_table_for_each_part():
    printed = rowcast("benchmark", "--part", "shapes", "--only", "1x1x333")
    assert "## shapes" in printed and "| dense, 1x1x333 to 7 |" in printed
    assert "needs --port" in refusal("benchmark", "--part", "runtime")
