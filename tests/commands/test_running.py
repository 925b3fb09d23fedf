"""`run`, `eval` and `preview` on users' files."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rowcast import load
from rowcast_tools import RowcastError, run_bundle, save_inputs
from rowcast_tools.options import Options
from rowcast_tools.pictures.files import encode_frame
from rowcast_tools.pictures.formats import FORMATS, parse_camera
from support import corpus
from support.bundles import build
from support.cameras import mirror
from support.command_line import DIGITS, refusal, rowcast
from support.oracle import Oracle

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

SCENE = np.dstack(np.meshgrid(np.arange(24) * 8, np.arange(16) * 9)).astype(np.uint8)[
    ..., [0, 1, 0]
]
SCENE[..., 2] = 200 - SCENE[..., 2] // 2


def seen(*arguments):
    (result,) = rowcast("run", "net.rcb", *arguments, "--save-input", "seen", "--json")["results"]
    pixels = np.atleast_3d(Image.open(result["saved_input"])).astype(int)
    np.testing.assert_array_equal(pixels - 128, result["outputs"][0][0])
    return pixels


@pytest.mark.parametrize("name", [None, *(name for name in FORMATS if name != "jpeg")])
def test_a_picture_survives_each_format(tmp_path, name):
    thermal = {"thermal_range": "0,900"} if name and FORMATS[name].family == "thermal" else {}
    grey = thermal or name == "gray"
    build(tmp_path, mirror((16, 24, 1 if grey else 3)), camera=name and f"{name}:24x16", **thermal)
    Image.fromarray(SCENE).save("scene.png")
    expected = np.atleast_3d(Image.fromarray(SCENE).convert("L" if grey else "RGB"))
    assert np.abs(seen("scene.png") - expected)[1:-1, 1:-1].max() <= 6


def test_ordinary_kinds_of_picture(tmp_path):
    build(tmp_path, mirror((16, 24, 3)), camera="rgb888:24x16")
    scene, exif = Image.fromarray(SCENE), Image.Exif()
    exif[0x0112] = 6
    scene.rotate(90, expand=True).save("turned.JPG", exif=exif, quality=98, subsampling=0)
    assert np.abs(seen("turned.JPG") - SCENE).max() <= 4
    scene.save("a.bmp")
    np.testing.assert_array_equal(seen("a.bmp"), SCENE)
    scene.quantize(16).save("palette.png")
    np.testing.assert_array_equal(seen("palette.png"), scene.quantize(16).convert("RGB"))
    Image.fromarray(SCENE[..., 0].astype(np.uint16) * 257).save("deep.png")
    np.testing.assert_array_equal(seen("deep.png"), SCENE[..., [0, 0, 0]])
    alpha = np.tile(np.array([0, 255], np.uint8), (16, 12))
    Image.fromarray(np.dstack([SCENE, alpha])).save("clear.png")
    np.testing.assert_array_equal(seen("clear.png"), np.where(alpha[..., None], SCENE, 255))


def test_rarer_kinds_of_picture(tmp_path):
    build(tmp_path, mirror((16, 24, 3)), camera="rgb888:24x16")
    scene = Image.fromarray(SCENE)
    scene.convert("CMYK").save("print.jpg", quality=98)
    scene.resize((2400, 1600)).save("large.jfif", progressive=True, quality=95)
    scene.save("phone.jpg", "MPO", save_all=True, append_images=[scene.rotate(180)], quality=98)
    scene.save("misnamed.png", "WEBP", lossless=True)
    scene.save("web.avif", quality=95)
    scene.save("scan.tiff", compression="tiff_lzw")
    for name in ("print.jpg", "large.jfif", "phone.jpg", "misnamed.png", "web.avif", "scan.tiff"):
        assert np.abs(seen(name) - SCENE).max() <= 9, name
    scene.convert("F").save("floats.tif")
    assert "Save it as a PNG" in refusal("run", "net.rcb", "floats.tif")
    Path("phone").mkdir()
    Path("phone/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert "such as a PNG or JPEG" in refusal("run", "net.rcb", "phone")


@pytest.mark.parametrize("size", [(16, 16), (16, 30)])
@pytest.mark.parametrize("camera", ["gray:24x16", "gray:16x22", "gray:23x16"])
def test_a_photo_is_not_cropped_twice(tmp_path, camera, size):
    """Whatever the camera's shape, a square model sees the photo's middle square."""
    build(tmp_path, mirror((16, 16, 1)), camera=camera)
    pixels = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
    Image.fromarray(pixels).save("photo.png")
    left, top = ((side - 16) // 2 for side in size)
    np.testing.assert_array_equal(seen("photo.png")[..., 0], pixels[top:, left:][:16, :16])


def test_the_host_api_takes_frames_as_they_are_in_memory(tmp_path):
    path = build(tmp_path, mirror((16, 24, 3)), camera="bgr888:24x16").path
    frame = SCENE[..., ::-1]
    for result in run_bundle(path, [Image.fromarray(SCENE), frame, frame.ravel(), frame.tobytes()]):
        np.testing.assert_array_equal(result.outputs[0][0], SCENE.astype(int) - 128)
    for wrong in (frame.tobytes()[1:], frame / 255, frame.T, frame + np.int16(256)):
        with pytest.raises(RowcastError, match=r"1,152 bytes|a frame of bgr888:24x16"):
            list(run_bundle(path, [wrong]))
    path = build(tmp_path, mirror((24, 32, 1)), camera="mlx90640", thermal_range="0,51").path
    (result,) = run_bundle(path, [np.full(768, 20.0)])
    assert set(result.outputs[0].flat) == {100 - 128}


def test_a_tensor_comes_through_a_lossless_camera_exactly(tmp_path):
    options = {"camera": "bgr888:32x48", "rotate": "90", "flip": "vertical", "channel_order": "bgr"}
    build(tmp_path, mirror((16, 24, 3)), **options)
    tensor = np.random.default_rng(0).integers(0, 256, (1, 16, 24, 3))
    np.save("x.npy", tensor.astype(np.uint8))
    assert rowcast("run", "net.rcb", "x.npy", "--json")["results"][0]["outputs"] == [
        (tensor - 128).tolist()
    ]


def test_files_that_are_no_frames(tmp_path):
    build(tmp_path, mirror((4, 4, 1)), camera="rgb565le:24x16")
    Image.fromarray(SCENE).save("frame.raw", "JPEG")
    Path("short.raw").write_bytes(bytes(100))
    Path("bad.png").write_bytes(b"\x89PNG")
    Path("empty").mkdir()
    assert "--camera jpeg:WxH" in refusal("run", "net.rcb", "frame.raw")
    assert "100 bytes, but rgb565le:24x16 takes 768" in refusal("run", "net.rcb", "short.raw")
    assert "Cannot read bad.png" in refusal("run", "net.rcb", "bad.png")
    assert "holds nothing to run" in refusal("run", "net.rcb", "empty")
    assert "need --decode" in refusal("run", "net.rcb", "short.raw", "--draw", "out")


def test_folders_are_run_and_scored():
    with np.load(DIGITS.replace(".tflite", "_frames.npz")) as shown:
        for folder, digit in (("zero", 0), ("Six", 6), ("3", 3), ("zero", 4)):
            Path("photos", folder).mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(shown["frames"][digit]).resize((200, 200))
            picture.save(f"photos/{folder}/{digit}.jpg")
    Path("photos/zero/._0.jpg").write_bytes(b"a Mac's litter")
    labels = DIGITS.replace(".tflite", ".txt")
    rowcast("compile", DIGITS, "-o", "net.rcb", "--labels", labels, "--camera", "yuyv:80x60")
    results = rowcast("run", "net.rcb", "photos", "--top", "2", "--json")["results"]
    assert [each["top"][0][0] for each in results] == ["three", "six", "zero", "four"]
    scores = rowcast("eval", "net.rcb", "photos", "--json")
    assert (scores["accuracy"], scores["confusion"]["zero"]) == (0.75, {"zero": 1, "four": 1})
    assert [Path(each["input"]).name for each in scores["mistakes"]] == ["4.jpg"]
    assert "75.0% right: 3 of 4" in rowcast("eval", "net.rcb", "photos")
    Path("photos/3").rename("photos/cats")
    assert "zero, one, two" in refusal("eval", "net.rcb", "photos")


def test_objects_are_listed_and_drawn(tmp_path):
    build(tmp_path, mirror((8, 8, 1)), labels=["[lamp]"], camera="gray:64x32")
    frame = np.zeros((32, 64), np.uint8)
    frame[8:16, 36:44] = 255
    frame.tofile("frame.raw")
    arguments = ("run", "net.rcb", "frame.raw", "--decode", "centroids", "--draw", "out")
    (result,) = rowcast(*arguments, "--json")["results"]
    assert [(each["label"], each["x"], each["y"]) for each in result["objects"]] == [
        ("[lamp]", 40, 12)
    ]
    drawn = Image.open(result["drawn"])
    assert (drawn.getpixel((400, 120)), drawn.getpixel((380, 140))) == ((255, 45, 85), (255,) * 3)
    assert "[lamp]" in rowcast(*arguments)
    assert "check the anchors" in refusal(*arguments[:4], "yolov3", "--anchors", "1,2,3,4")


def test_a_heat_map_may_have_no_background(tmp_path):
    build(tmp_path, mirror((4, 4, 3)), camera="rgb888:4x4")
    Image.new("RGB", (4, 4), "yellow").save("a.png")
    for choice, labels in (("0", [1]), ("1", [0]), ("none", [1, 0])):
        arguments = ("--decode", "centroids", "--background", choice, "--json")
        (result,) = rowcast("run", "net.rcb", "a.png", *arguments)["results"]
        assert [each["label"] for each in result["objects"]] == labels


def test_a_preview_shows_both_byte_orders():
    frame = encode_frame(Image.fromarray(SCENE), parse_camera("rgb565le:24x16"), Options())
    Path("frame.raw").write_bytes(frame)
    preview = rowcast("preview", "frame.raw", "--camera", "arducam-mega-rgb565:24x16", "--json")
    assert preview["roughness"]["rgb565le"] < preview["roughness"]["rgb565be"] / 3
    right = Image.open("preview.png").crop((632, 20, 1256, 436)).resize((24, 16), 0)
    assert np.abs(np.asarray(right, int) - SCENE).max() <= 4
    assert "takes 800" in refusal("preview", "frame.raw", "--camera", "rgb565:20x20")


@pytest.mark.parametrize("budget", [(), ("--ram", "min")], ids=str)
def test_person_detect_from_a_qvga_stream(budget):
    model = corpus.model_path("tflm_person_detect")
    common = ("compile", model, "-o", "net.rcb", "--board", "pico", *budget, "--json")
    plain = rowcast(*common)
    report = rowcast(*common, "--camera", "rgb565be:320x240", "--source", "stream")
    assert report["arena_bytes"] - plain["arena_bytes"] <= 3 * 1024
    Path("frames").mkdir()
    for path in corpus.frame_paths(96):
        picture = Image.frombytes("L", (96, 96), path.read_bytes()).resize((320, 240))
        frame = encode_frame(picture, parse_camera("rgb565be:320x240"), Options())
        Path("frames", path.name).write_bytes(frame)
    frames, oracle = sorted(Path("frames").iterdir()), Oracle(model.read_bytes())
    with load("net.rcb") as net:
        for frame, saved in zip(frames, save_inputs("net.rcb", frames, "seen"), strict=True):
            tensor = (np.asarray(Image.open(saved)) ^ 0x80).view(np.int8)
            (expected,) = oracle.run(tensor.reshape(1, 96, 96, 1)).outputs
            with frame.open("rb") as stream:
                net.run(stream)
            assert list(net.raw()) == expected[0].tolist()


def test_the_two_stage_demo_finds_and_reads_its_digits():
    demo = rowcast("demo", "--two-stage", "--json")
    assert demo["arena_bytes"] < sum(demo["arenas"])
    right = [
        found["label"] == shown["label"]
        for frame in demo["frames"]
        for shown in frame["shown"]
        for found in frame["objects"]
        if abs(found["x"] - shown["x"]) + abs(found["y"] - shown["y"]) < 8
    ]
    # The twelve digits were not chosen, and the networks are not perfect.
    assert len(right) == sum(len(frame["objects"]) for frame in demo["frames"])
    assert sum(right) >= 10
