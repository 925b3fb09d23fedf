"""JPEG frames give Pillow's pixels, from any source, and a bad one harms nothing."""

import io
import random
import re
from array import array
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

import rowcast
from rowcast import selftest
from rowcast_tools import RowcastError
from rowcast_tools.commands.running.intake import Intake
from rowcast_tools.commands.running.local import run_in_cpython
from rowcast_tools.commands.running.remote import run_on_unix_port
from support import ROOT, unix_port
from support.bundles import build
from support.cameras import NATIVE_BOARDS, mirror, on_micropython, seen_by, warped
from support.command_line import rowcast as command
from support.jpegs import by_pillow, encoded, every_kind, scene
from support.scenes import COLOURS, FAKES, run_with_driver

FRAME = encoded(scene(40, 24), "4:2:0")


def modelled(bundle, frames):
    return [np.atleast_3d(each) for each in Intake(bundle.report).pictures_seen(frames)]


@pytest.mark.parametrize("width, height, channels", [(37, 51, 3), (5, 1, 3), (64, 48, 1)])
def test_at_full_scale_the_pixels_are_pillows(tmp_path, width, height, channels):
    bundle = build(tmp_path, mirror((height, width, channels)), camera=f"jpeg:{width}x{height}")
    frames = every_kind(width, height)
    seen = seen_by(bundle, frames)
    np.testing.assert_array_equal(seen, modelled(bundle, frames))
    expected = [by_pillow(frame, channels) for frame in frames]
    np.testing.assert_allclose(seen, expected, atol=2 if channels == 3 else 0)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("factor, board", list(zip((2, 4, 8), NATIVE_BOARDS[1:], strict=True)))
def test_reduced_they_are_the_mean_of_pillows(tmp_path, factor, board, channels):
    width, height = 136 // factor, 72 // factor
    bundle = build(tmp_path, mirror((height, width, channels)), camera="jpeg:136x72", board=board)
    assert [layer["op"] for layer in bundle.report["layers"]][1:2] == ["jpeg"]

    frames = every_kind(136, 72)[4 * (board == "esp32") :]
    seen = seen_by(bundle, frames)
    np.testing.assert_array_equal(seen, modelled(bundle, frames))
    # The last kinds are white noise, and no photo is.
    for frame, pixels in zip(frames[:-3], seen, strict=False):
        means = by_pillow(frame, channels).reshape(height, factor, width, factor, -1).mean((1, 3))
        assert np.abs(pixels - means).mean() < 3


@pytest.mark.parametrize("crop", ["16,16,16,16", "15,17,18,14", "33,1,18,46"])
def test_a_crop_has_the_whole_frames_pixels(tmp_path, crop):
    x, y, width, height = map(int, crop.split(","))
    whole = build(tmp_path, mirror((47, 51, 3)), "whole.rcb", camera="jpeg:51x47", kernels="viper")
    part = build(
        tmp_path, mirror((height, width, 3)), camera="jpeg:51x47", crop=crop, kernels="viper"
    )
    frames = every_kind(51, 47)
    expected = np.array(modelled(whole, frames))[:, y : y + height, x : x + width]
    np.testing.assert_array_equal(seen_by(part, frames), expected)


@pytest.mark.parametrize("options", [{}, {"warp": True}, {"crop": "3,2,11,11"}])
def test_the_unix_ports_wider_words_change_nothing(tmp_path, monkeypatch, options):
    monkeypatch.setenv("PATH", str(unix_port.find().parent))
    bundle = build(tmp_path, mirror((11, 11, 3)), camera="jpeg:40x24", board="unix", **options)
    # With these steps, the transform's sums overflow.
    overflowing = re.sub(rb"(?s)(\xff\xdb...).{64}", b"\\1" + b"\xfe" * 64, every_kind(40, 24)[1])
    frames = [*every_kind(40, 24), overflowing]
    np.testing.assert_array_equal(
        seen_by(bundle, frames, run_on_unix_port), modelled(bundle, frames)
    )
    selftest.check(bundle.path)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return build(tmp_path_factory.mktemp("jpeg"), mirror((12, 20, 3)), camera="jpeg:40x24")


@pytest.fixture
def net(bundle):
    with rowcast.load(bundle.path) as network:
        yield network


def pixels_of(net, frame):
    net.run(frame)
    return bytes(net.raw())


class Pipe:
    """It cannot seek, and gives short reads."""

    def __init__(self, data):
        self._file = io.BytesIO(data)
        self.tell = self._file.tell

    def readinto(self, target):
        return self._file.readinto(memoryview(target)[: 1 + self.tell() % 3])


def test_any_buffer_will_do_and_stays_untouched(net):
    expected, padded = pixels_of(net, FRAME), b"\0\xff\x55" + FRAME + bytes(len(FRAME) % 2 + 9)
    writable = bytearray(padded)
    for source in (writable, memoryview(padded)[1:], array("b", padded), array("H", padded)):
        assert pixels_of(net, source) == expected
    assert writable == padded


@pytest.mark.parametrize("stream_of", [io.BytesIO, Pipe])
def test_a_stream_is_left_at_the_end_of_each_frame(net, stream_of):
    frames = [bytes(index) + frame for index, frame in enumerate(every_kind(40, 24))]
    stream, end = stream_of(b"".join(frames)), 0
    for frame in frames:
        end += len(frame)
        assert pixels_of(net, stream) == pixels_of(net, frame)
        assert stream.tell() == end


RESTARTING = encoded(scene(40, 24), restart_marker_blocks=2)
BAD_FRAMES = [
    (FRAME[:-2], "cut short"),
    (FRAME[:-90], "cut short"),
    (FRAME[:-90] + FRAME[-2:], "cut short"),
    (FRAME[:300], "cut short"),
    (FRAME[:-2] + FRAME[-40:], "damaged"),
    (RESTARTING.replace(b"\xff\xd1", b"\xff\xd2"), "damaged"),
    (encoded(scene(40, 24), progressive=True), "progressive"),
    (encoded(scene(24, 40)), "is 24x40, not 40x24"),
    (encoded(scene(40, 24).convert("CMYK"), 0), "rare kind"),
    (encoded(scene(40, 24), 0, keep_rgb=True), "rare kind"),
]


@pytest.mark.parametrize("frame, message", BAD_FRAMES, ids=range(len(BAD_FRAMES)))
def test_a_bad_frame_is_refused_and_spares_the_next(net, frame, message):
    expected = pixels_of(net, FRAME)
    for first, second in (
        (frame, FRAME),
        [io.BytesIO(frame + FRAME)] * 2,
        [Pipe(frame + FRAME)] * 2,
    ):
        with pytest.raises(rowcast.Error, match=message):
            net.run(first)
        with pytest.raises(rowcast.Error, match="no outputs"):
            net.raw()
        assert pixels_of(net, second) == expected


def test_what_is_no_jpeg_is_refused(net):
    class Unplugged:
        ends_with_frame = True

        def readinto(self, target):
            target[:] = bytes(len(target))
            return len(target)

    for source in (b"", bytes(960), io.BytesIO(), Unplugged()):
        with pytest.raises(rowcast.Error, match="no JPEG"):
            net.run(source)
    with pytest.raises(rowcast.Error, match="not NoneType"):
        net.run(None)


def damaged(rng, frame):
    data = bytearray(frame)
    for _ in range(rng.choice([1, 1, 2, 8])):
        start = rng.choice([0, max(0, data.find(b"\xff\xc0")), max(0, data.find(b"\xff\xda"))])
        at = min(len(data) - 1, start + rng.randrange(rng.choice([20, 60, len(data)])))
        byte = rng.choice([0, 1, 0x11, 0x22, 0xFF, data[at] ^ 1 << rng.randrange(8)])
        data[at : at + rng.choice([0, 1, 1, 1, 9])] = [byte] * rng.choice([0, 1, 1, 1, 1, 300])
    return bytes(data)


@pytest.mark.parametrize("shape", [(9, 17, 3), (4, 8, 3), (2, 2, 1)])
def test_no_damage_leads_to_a_stray_access(tmp_path, shape, seed=0, rounds=25):
    """CPython checks each access. A write to another part of the arena would change the pixels."""
    bundle = build(tmp_path, mirror(shape), camera="jpeg:17x9", kernels="viper")
    rng, frames, taken = random.Random(f"{seed} {shape}"), every_kind(17, 9), 0
    with rowcast.load(bundle.path) as net:
        for _ in range(rounds):
            frame = damaged(rng, rng.choice(frames))
            with suppress(rowcast.Error):
                net.run(frame)
                assert bytes(net.stored(0)) == modelled(bundle, [frame])[0].tobytes()
                taken += 1
    assert 0 < taken < rounds
    np.testing.assert_array_equal(
        seen_by(bundle, frames[:1], run_in_cpython), modelled(bundle, frames[:1])
    )


@pytest.mark.parametrize("channels, border", [(1, 70), (3, "edge")])
def test_the_warp_cuts_regions_out_of_one_photo(tmp_path, channels, border):
    bundle = build(
        tmp_path, mirror((9, 11, channels)), camera="jpeg:83x61", warp=True, border=border
    )
    frame = encoded(scene(83, 61), "4:2:0")
    whole = build(
        tmp_path, mirror((61, 83, channels)), "whole.rcb", camera="jpeg:83x61", board="unix"
    )
    source, rng = modelled(whole, [frame])[0].astype(float), random.Random(0)
    views = [(32, 32, 11, 9, 0), (-50, -50, 9, 9, 0), (200, 200, 9, 9, 90), (40, 30, 0, 0, 0)]
    views += [[rng.uniform(0, most) for most in (83, 61, 60, 60, 360)] for _ in range(12)]
    with rowcast.load(bundle.path) as net:
        for first in (frame, io.BytesIO(frame)):
            net.run(first)
            for view in views:
                net.warp.crop(*view)
                net.warp.again()
                a, b, c, d, e, f = net.view[2:]
                x, y = np.meshgrid(np.arange(11) + 0.5, np.arange(9) + 0.5)
                places = a * x + b * y + c - 0.5, d * x + e * y + f - 0.5
                expected = warped(source, *places, None if border == "edge" else border)
                np.testing.assert_allclose(
                    np.add(net.raw(), 128, dtype=int), expected.ravel(), atol=1
                )
        net.run(Pipe(frame))
        with pytest.raises(rowcast.Error, match="no frame to run again"):
            net.warp.again()


def test_the_commands_take_frames_and_pictures(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in {
        "sent.raw": bytes(3) + FRAME + bytes(5),
        "same.jpg": FRAME,
        "other.jpg": encoded(Image.open(io.BytesIO(FRAME)), 0, progressive=True, quality=98),
        "cut.raw": FRAME[:-50],
    }.items():
        (tmp_path / name).write_bytes(data)
    command("run", bundle.path, "sent.raw", "same.jpg", "other.jpg", "--save-input", ".")
    sent, same, other = (
        np.array(Image.open(f"{n}.input.png"), int) for n in ("sent", "same", "other")
    )
    np.testing.assert_array_equal([sent, same], modelled(bundle, [FRAME] * 2))
    assert np.abs(other - same).mean() < 5
    assert command("profile", bundle.path, "--json")["cycles"] > 0
    command("preview", "sent.raw", "--camera", "esp32-jpeg:40x24", "-o", "preview.png")
    for words in (("run", bundle.path), ("profile", bundle.path, "--input")):
        assert "cut short" in command(*words, "cut.raw", status=1)
    assert "cut.raw" in command("run", bundle.path, "sent.raw", "cut.raw", status=1)
    with pytest.raises(RowcastError, match="not a whole baseline JPEG"):
        modelled(bundle, [FRAME[:-50]])


def test_a_frame_allocates_nothing(tmp_path):
    build(tmp_path, mirror((6, 6, 1)), camera="jpeg:40x24", board="unix", warp=True)
    (tmp_path / "frame").write_bytes(FRAME)
    program = """
import micropython, rowcast
net, file = rowcast.load("net.rcb"), open("frame", "rb")
data = file.read()
for source in (data, memoryview(data), file):
    file.seek(0)
    micropython.heap_lock()
    net.run(source)
    net.warp.again()
    micropython.heap_unlock()
print("done")
"""
    assert on_micropython(tmp_path, program) == "done\n"


def test_the_doorbell_saves_the_photo_in_which_it_saw_a_person(tmp_path):
    program = (ROOT / "boards" / "pico" / "doorbell.py").read_text()
    assert len(program.splitlines()) < 40
    labels = ("cat", "person", "dog")
    build(tmp_path, mirror((2, 2, 3)), "person.rcb", labels, board="unix", camera="jpeg:320x240")
    frames = [encoded(Image.new("RGB", (320, 240), colour)) for colour in COLOURS]
    for index, frame in enumerate([frames[2][:-99], *frames]):
        (tmp_path / f"frame{index}").write_bytes(frame)
    for name, text in {"camera": "jpeg:320x240", "version": "132", "visitor0.jpg": "old"}.items():
        (tmp_path / name).write_text(text)
    lines = run_with_driver(tmp_path, program, FAKES / "arducam_mega")
    assert [line.split()[0] for line in lines] == ["the", "cat", "dog", "person"]
    assert [each.read_bytes() for each in sorted(tmp_path.glob("visitor*"))] == [b"old", frames[2]]
