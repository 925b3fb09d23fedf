"""Models kept as source code or in folders, and what they say of their labels and pixels."""

import numpy as np
import pytest
from PIL import Image

from rowcast_tools import Options, RowcastError, compile_model, run_bundle
from rowcast_tools.files import PROGRAM, guard
from rowcast_tools.frontend.reading import load_program
from rowcast_tools.frontend.source_code import SourceCode
from support import TESTS
from support.command_line import invoke
from support.model_forms import SPELLINGS, in_floats, with_metadata, xxd
from support.onnx_models import Net
from support.random_layers import conv, dense, image

FIRST = image(4, 4, 3)
MODEL = dense(conv(FIRST, 2).reshape(1, -1), 2).to_bytes()
OTHER = conv(image(4, 4, 1), 3).to_bytes()
LABELS = 'const char* kCategoryLabels[kCount] = {\n  //"unused",\n  "café", "a, }b",\n};'


def folder_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_models_bytes(spelling, encoding):
    model = MODEL + bytes(range(256))
    assert SourceCode(SPELLINGS[spelling](model).encode(encoding), "").models() == [model]


def test_source_code_is_not_run_and_gives_the_same_bundle(tmp_path):
    text = f"open({str(tmp_path / 'ran')!r}, 'w')\n" + SPELLINGS["Python bytes"](MODEL)
    folder_of(tmp_path, {"net.py": text, "net.tflite": MODEL})
    for suffix in ("py", "tflite"):
        compile_model(tmp_path / f"net.{suffix}", tmp_path / f"{suffix}.rcb")
    assert (tmp_path / "py.rcb").read_bytes() == (tmp_path / "tflite.rcb").read_bytes()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extern const unsigned char net[];", "only declares one"),
        (xxd(MODEL) + xxd(OTHER), "holds 2 models"),
        (xxd(MODEL).replace(",\n", ",\n...\n", 1), r"Line 3 of .* has '\.\.\.'"),
        (xxd(MODEL).replace(",\n", ", 256,\n", 1), "Line 2 of .* has '256'"),
        (xxd(MODEL[:200]), "truncated or damaged"),
        ("TfLiteStatus trained_model_invoke() {}", "turn the EON Compiler off"),
    ],
    ids=range(6),
)
def test_source_code_without_one_whole_model(tmp_path, text, message):
    with pytest.raises(RowcastError, match=message):
        load_program(folder_of(tmp_path, {"net.cpp": text}) / "net.cpp", Options())


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        ({"data.cpp": xxd(MODEL), "copy/data.h": xxd(MODEL), "a.cpp": LABELS}, ["café", "a, }b"]),
        ({"data.cpp": xxd(MODEL), "a.cpp": LABELS.replace("//", "")}, []),
        ({"src/tflite-model/a.h": xxd(MODEL), "src/edge-impulse-sdk/b.h": xxd(OTHER)}, []),
        ({"model.tflite": MODEL, "labels.txt": "0 Class 1\n1 2 cats\n"}, ["Class 1", "2 cats"]),
        ({"trained.tflite": MODEL, "labels.txt": "0 cats\n1 cat\n"}, ["0 cats", "1 cat"]),
    ],
)
def test_a_projects_folder(tmp_path, files, labels):
    assert list(load_program(folder_of(tmp_path, files), Options()).labels) == labels


def test_no_output_replaces_a_model_kept_as_source_code(tmp_path):
    files = {"net.h": xxd(MODEL), "net.py": SPELLINGS["Python bytes"](MODEL), "labels.txt": "a\nb"}
    folder_of(tmp_path, files)
    for name, text in files.items():
        assert invoke("compile", tmp_path, "-o", tmp_path / name).exit_code == 1
        with pytest.raises(RowcastError, match="would be overwritten"):
            guard(PROGRAM, tmp_path / name)
        assert (tmp_path / name).read_text() == text


def pictures(folder, shape):
    folder.mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (3, *shape), "u1")):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


def test_teachable_machines_float_model_needs_no_pixel_range(tmp_path):
    model = in_floats(dense(conv(image(4, 4, 3), 2).reshape(1, -1), 2)).to_bytes()
    files = {"labels.txt": "0 a\n1 b\n", "model_unquant.tflite": model}
    options = Options(calibrate=pictures(tmp_path / "samples", (4, 4, 3)), accept_poor=True)
    report = compile_model(folder_of(tmp_path / "export", files), tmp_path / "net.rcb", options)
    assert report["frames"]["normalisation"] == "-1 to 1"


@pytest.mark.parametrize(
    ("options", "normalisation", "labels"),
    [
        ({}, "0 to 255, less 100/110/120, over 50", ["cat", "dog"]),
        ({"pixel_range": "-2,2", "labels": "none"}, "-2 to 2", []),
    ],
)
def test_tflite_metadata(tmp_path, options, normalisation, labels):
    first = image(4, 4, 3)
    first.tensor.scale, first.tensor.zero_point = 0.02, 0
    model = dense(conv(first, 2).reshape(1, -1), 2).to_bytes()
    (path := tmp_path / "net.tflite").write_bytes(
        with_metadata(model, "cat\ndog\n", [100, 110, 120], [50])
    )
    options = Options(camera="rgb888:4x4", **options)
    report = compile_model(path, tmp_path / "net.rcb", options)
    assert report["frames"]["normalisation"] == normalisation
    assert list(load_program(path, options).labels) == labels


def test_metadata_that_does_not_suit_the_model_is_passed_over(tmp_path):
    (path := tmp_path / "net.tflite").write_bytes(with_metadata(MODEL, "a\nb\nc", [1, 2], [3]))
    program = load_program(path, Options())
    assert (program.labels, program.own_pixels) == ((), None)


@pytest.mark.parametrize(
    ("properties", "pixel_range"),
    [
        ({"author": "Ultralytics", "names": "{1: 'b', 0: \"a's\"}"}, [0, 1]),
        ({"Image.NominalPixelRange": "Normalized_1_1", "labels": '["a\'s", "b"]'}, [-1, 1]),
    ],
)
def test_onnx_metadata(tmp_path, properties, pixel_range):
    net = Net((1, 3, 4, 4))
    model = net.model(net.conv(inputs=3, outputs=2))
    for key, value in properties.items():
        model.metadata_props.add(key=key, value=value)
    (path := tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    options = Options(calibrate=pictures(tmp_path / "samples", (4, 4, 3)), accept_poor=True)
    report = compile_model(path, tmp_path / "net.rcb", options)
    assert report["frames"]["pixel_range"] == pixel_range
    assert load_program(path, options).labels == ["a's", "b"]


@pytest.mark.parametrize(
    ("name", "right"), [("c_array.h", [-4, -13]), ("unrolled_open_batch.tflite", [57, -27])]
)
def test_cases_give_their_right_values(tmp_path, name, right):
    path = TESTS / "cases" / name
    compile_model(path, tmp_path / "net.rcb")
    (result,) = run_bundle(tmp_path / "net.rcb", [path.with_suffix(".in.npy")], "cpython")
    assert result.outputs[0].ravel().tolist() == right
