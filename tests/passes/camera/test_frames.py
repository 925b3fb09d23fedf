"""Every format and geometry gives the pixels that an independent reference does."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from rowcast_tools.commands.running.intake import Intake
from rowcast_tools.commands.running.local import run_in_cpython, run_in_emulator
from rowcast_tools.commands.running.remote import run_on_unix_port
from rowcast_tools.errors import RowcastError
from rowcast_tools.pictures.formats import FORMATS, THERMAL_TYPES
from support.bundles import build
from support.cameras import assert_within_a_level, decoded, mirror, noise, scaled, see, seen_by

COLOUR_FORMATS = [name for name in FORMATS if name not in (*THERMAL_TYPES, "jpeg")]
SCALERS = ("nearest", "bilinear", "area")
KERNELS = ("viper", None)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", COLOUR_FORMATS)
def test_each_format_at_its_own_size(tmp_path, name, channels):
    width, height = 14 if "y" in name[:2] else 13, 9
    frame = noise(name, width, height)
    found = see(tmp_path, frame, (height, width, channels), camera=f"{name}:{width}x{height}")
    expected = decoded(frame, name, width, height, channels)
    # Exact, but for rounding, unless a matrix's coefficients are involved.
    defined = name == "gray" or (channels == 1) == ("y" in name[:2])
    assert np.abs(found - expected).max() <= (0.5 if defined else 0.6)


def test_grey_from_rgb_is_pillows(tmp_path):
    frame = noise("rgb888", 31, 17)
    expected = Image.frombytes("RGB", (31, 17), frame).convert("L")
    found = see(tmp_path, frame, (17, 31, 1), camera="rgb888:31x17")
    np.testing.assert_array_equal(found[..., 0], expected)


def test_every_rgb565_value_is_the_nearest_level(tmp_path):
    frame = (np.arange(64) * 0x0821 & 0xF81F | np.arange(64) << 5).astype("<u2").tobytes()
    found = see(tmp_path, frame, (1, 64, 3), camera="rgb565le:64x1")
    np.testing.assert_array_equal(found, np.rint(decoded(frame, "rgb565le", 64, 1, 3)))


def random_case(seed):
    """Options, a frame, and the picture that they should make."""
    rng = np.random.default_rng(seed)
    name, channels = COLOUR_FORMATS[seed % len(COLOUR_FORMATS)], int(rng.choice([1, 3]))
    width, height, columns, rows = (int(each) for each in rng.integers(2, [40, 40, 20, 20]))
    width += width % 2 * ("y" in name[:2])
    x, y = (int(rng.integers(side // 2)) for side in (width, height))
    crop = (x, y, int(rng.integers(1, width - x + 1)), int(rng.integers(1, height - y + 1)))
    options = {
        "camera": f"{name}:{width}x{height}",
        "crop": crop if rng.random() < 0.5 else None,
        "rotate": str(rng.choice([0, 0, 90, 180, 270])),
        "flip": rng.choice([None, None, "horizontal", "vertical", "both"]),
        "framing": str(rng.choice(["crop", "fit", "stretch"])),
        "scaler": str(rng.choice(SCALERS)),
        "channel_order": str(rng.choice(["rgb", "bgr"])),
        "source": str(rng.choice(["buffer", "stream"])),
        "border": 114,
    }
    frame = noise(name, width, height, seed)
    picture = decoded(frame, name, width, height, channels)
    if options["crop"]:
        picture = picture[y : y + crop[3], x : x + crop[2]]
    # Scaling comes before the turn, which shows only where a sample falls between two pixels.
    quarters = int(options["rotate"]) // 90
    wanted = np.array((columns, rows) if quarters % 2 else (rows, columns))
    sides = np.array(picture.shape[:2])
    if options["framing"] == "crop":
        kept = np.rint(
            wanted * sides[(sides / wanted).argmin()] / wanted[(sides / wanted).argmin()]
        )
        (top, left), kept = (sides - kept.clip(1).astype(int)) // 2, kept.clip(1).astype(int)
        picture = picture[top : top + kept[0], left : left + kept[1]]
    elif options["framing"] == "fit":
        longer = (sides / wanted).argmax()
        wanted = np.rint(sides * wanted[longer] / sides[longer]).clip(1).astype(int)
    picture = np.rot90(scaled(picture, wanted[1], wanted[0], options["scaler"]), -quarters)
    axes = {None: (), "horizontal": 1, "vertical": 0, "both": (0, 1)}[options["flip"]]
    picture = np.flip(picture, axes)[..., :: -1 if options["channel_order"] == "bgr" else 1]
    spare = np.array((rows, columns, channels)) - picture.shape
    padding = np.column_stack([spare // 2, spare - spare // 2])
    return options, frame, np.pad(picture, padding, constant_values=114)


@pytest.mark.parametrize("seed", range(72))
def test_random_geometry(tmp_path, seed):
    options, frame, expected = random_case(seed)
    run, kernels = ((run_in_cpython, "viper"), *((run_in_emulator, k) for k in KERNELS))[
        seed % 5 % 3
    ]
    bundle = build(tmp_path, mirror(expected.shape), kernels=kernels, **options)
    (found,) = seen_by(bundle, [frame], run)
    assert_within_a_level(found, expected)
    (saved,) = Intake(bundle.report).pictures_seen([frame])
    order = -1 if options["channel_order"] == "bgr" else 1
    np.testing.assert_array_equal(np.atleast_3d(saved), found[..., ::order])


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_geometry_with_64_bit_ints(tmp_path, seed, micropython_on_path):
    options, frame, expected = random_case(seed)
    found = see(tmp_path, frame, expected.shape, run_on_unix_port, board="unix", **options)
    assert_within_a_level(found, expected)


@pytest.mark.parametrize(
    "scaler, method, size",
    [
        ("nearest", Image.Resampling.NEAREST, (11, 7)),
        ("bilinear", Image.Resampling.BILINEAR, (61, 47)),
        ("area", Image.Resampling.BOX, (11, 7)),
    ],
)
def test_scalers_where_pillow_defines_them_alike(tmp_path, scaler, method, size):
    frame = noise("rgb888", 33, 21)
    expected = ImageOps.mirror(Image.frombytes("RGB", (33, 21), frame).resize(size, method))
    options = {"scaler": scaler, "framing": "stretch", "flip": "horizontal"}
    found = see(tmp_path, frame, (*size[::-1], 3), camera="rgb888:33x21", **options)
    assert_within_a_level(found, np.asarray(expected, int))


def test_a_crop_far_down_a_tall_frame(tmp_path):
    """The exact ratio's offset overflows the structure table's fields."""
    frame = noise("gray", 3, 2001)
    options = {"camera": "gray:3x2001", "crop": "0,1500,3,499", "framing": "stretch"}
    expected = scaled(decoded(frame, "gray", 3, 2001, 1)[1500:1999], 2, 97, "bilinear")
    assert_within_a_level(see(tmp_path, frame, (97, 2, 1), **options), expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_video_range_yuv(tmp_path, channels):
    frame = noise("yuyv", 8, 5)
    y, u, _, v = np.frombuffer(frame, np.uint8).reshape(5, 4, 4).astype(float).transpose(2, 0, 1)
    y, u, v = (y - 16) * 255 / 219, (u - 128) * 255 / 224, (v - 128) * 255 / 224
    planes = (
        [y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u] if channels > 1 else [y]
    )
    found = see(tmp_path, frame, (5, 8, channels), camera="yuyv:8x5", yuv_range="video")
    assert_within_a_level(found[:, ::2], np.dstack(planes).clip(0, 255))
    options = {"camera": "yuyv:8x5", "yuv_range": "video", "framing": "fit", "border": 40}
    bordered = see(tmp_path, frame, (7, 8, channels), **options)
    assert_within_a_level(bordered[0], np.full((8, channels), 40))


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize(
    "name, low, high",
    [("int16", -32768, 32767), ("int16", -50, 70), ("uint16", 29000, 41000), ("float32", -5.5, 40)],
)
def test_thermal_frames_saturate_outside_their_range(tmp_path, name, low, high, kernels):
    readings = np.random.default_rng(0).uniform(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low, 35)
    if name == "float32":
        readings[:3] = np.inf, -np.inf, -273.15
    else:
        readings = readings.clip(np.iinfo(name).min, np.iinfo(name).max)
    readings = readings.astype(name).reshape(5, 7, 1)
    grey = ((readings.astype(float) - low) * 255 / (high - low)).clip(0, 255)
    options = {"camera": f"{name}:7x5", "thermal_range": (low, high), "kernels": kernels}
    assert np.abs(see(tmp_path, readings.tobytes(), (5, 7, 1), **options) - grey).max() <= 0.51
    found = see(tmp_path, readings.tobytes(), (15, 21, 1), **options)
    assert_within_a_level(found, scaled(grey, 21, 15, "bilinear"))


@pytest.mark.parametrize(
    "contrast, curve",
    [
        ("gamma:2", lambda v: 255 * np.sqrt(v / 255)),
        ("levels:50,100", lambda v: ((v - 50) * 5.1).clip(0, 255)),
        ("curve:255,0", lambda v: 255 - v),
        (list(range(0, 512, 2))[:128] + [9] * 128, lambda v: np.where(v < 128, 2 * v, 9)),
    ],
)
def test_fixed_contrast_curves(tmp_path, contrast, curve):
    found = see(tmp_path, bytes(range(256)), (16, 16, 1), camera="gray:16x16", contrast=contrast)
    assert np.abs(found.ravel() - curve(np.arange(256))).max() <= 0.501


def test_normalisation_by_channel(tmp_path):
    mean, std, frame = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), noise("rgb888", 9, 8)
    model = mirror((8, 9, 3), 0.0186311, -14)
    with pytest.raises(RowcastError, match=r"quantised for -2.12 to 2.63.*--pixel-range"):
        build(tmp_path, model, camera="rgb888:9x8")
    bundle = build(tmp_path, model, camera="rgb888:9x8", mean=mean, std=std)
    reals = (decoded(frame, "rgb888", 9, 8, 3) / 255 - mean) / std
    expected = np.rint(reals / 0.0186311 - 14).clip(-128, 127) + 128
    np.testing.assert_array_equal(seen_by(bundle, [frame])[0], expected)
    assert bundle.report["frames"]["normalisation"].startswith("0 to 1, less 0.485/")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"camera": "rgb565:320x240"}, "rgb565be or rgb565le"),
        ({"camera": "arducam-mega-rgb565:96x96"}, "rowcast preview"),
        ({"camera": "bayer:8x8"}, "bayer-rggb or"),
        ({"camera": "jpeg"}, "needs the frame's size"),
        ({"camera": "cmyk:8x8"}, "no format 'cmyk'.*esp32-rgb565"),
        ({"camera": "gray"}, "gray:320x240"),
        ({"camera": "gray:0x8"}, "each side must be"),
        ({"camera": "gray:99999x8"}, "each side must be"),
        ({"camera": "yuyv:7x8"}, "even width"),
        ({"camera": "mlx90640"}, "--thermal-range"),
        ({"camera": "int16:8x8", "thermal_range": "0,1e6"}, "whole numbers"),
        ({"camera": "float32:8x8", "thermal_range": "40,15"}, "lower number first"),
        ({"camera": "gray:8x8", "crop": "4,4,5,4"}, "not a part of the 8x8 frame"),
        ({"camera": "gray:8x8", "crop": "middle"}, "like 40,0,240,240"),
        ({"camera": "gray:8x8", "pixel_range": "0,255"}, "almost one value"),
        ({"camera": "gray:8x8", "pixel_range": "0,nan"}, "like 0,1"),
        ({"camera": "gray:8x8", "mean": "1,2,3"}, "one number per channel"),
        ({"camera": "gray:8x8", "std": "0"}, "above zero"),
        ({"camera": "gray:8x8", "contrast": "more"}, "Use auto, gamma"),
        ({"camera": "gray:9x9", "border": "256"}, "from 0 to 255"),
        ({"rotate": "90"}, "--rotate works on a camera's frames"),
    ],
)
def test_what_is_refused(tmp_path, options, message):
    with pytest.raises(RowcastError, match=message):
        build(tmp_path, mirror((8, 8, 1)), **options)


@pytest.mark.parametrize(
    "preset, camera",
    [
        ("esp32-rgb565:qvga", "rgb565be:320x240"),
        ("OpenMV-RGB565:QQVGA", "rgb565le:160x120"),
        ("openmv-yuv422:8x8", "yvyu:8x8"),
        ("hm01b0", "bayer-rggb:324x244"),
    ],
)
def test_presets(tmp_path, preset, camera):
    assert build(tmp_path, mirror((8, 8, 1)), camera=preset).report["frames"]["camera"] == camera


@pytest.mark.parametrize("kernels", KERNELS)
def test_automatic_contrast_follows_the_previous_frame(tmp_path, kernels):
    dull = np.random.default_rng(0).integers(90, 150, (20, 20), np.uint8)
    dull[0, :3] = 0, 255, 255
    frames = [each.tobytes() for each in (dull, dull, dull * 0 + 99, dull // 8 + 85)]
    options = {"camera": "gray:20x20", "framing": "fit", "border": 7, "kernels": kernels}
    bundle = build(tmp_path, mirror((20, 24, 1)), contrast="auto", **options)
    found = seen_by(bundle, frames)
    np.testing.assert_array_equal(found[0][:, 2:22, 0], dull)
    expected = ImageOps.autocontrast(Image.fromarray(dull), cutoff=1)
    assert_within_a_level(found[1][:, 2:22, 0], np.asarray(expected, int))
    assert set(found[1][:, [0, 1, 22, 23]].flat) == {7}
    # After a blank frame the gain is held to 8.
    assert np.abs(found[3][:, 2:22, 0] - ((dull // 8 + 2.0) * 255 / 32).clip(0, 255)).max() <= 0.51
    saved = Intake(bundle.report).pictures_seen(frames)
    np.testing.assert_array_equal([np.atleast_3d(each) for each in saved], found)
