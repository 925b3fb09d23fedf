"""The warp that a caller aims: a float reference, and the same bytes however the frame is held."""

import io
import math

import numpy as np
import pytest

import rowcast
from rowcast import selftest
from rowcast_tools.errors import RowcastError
from support.bundles import build
from support.cameras import (
    assert_within_a_level,
    decoded,
    emulated,
    mirror,
    noise,
    on_micropython,
    warped,
)

WIDTH, HEIGHT, SHAPE = 70, 23, (9, 11, 1)
VIEWS = [(35, 11.5, 70, 23, 0), (30.3, 12.1, 28, 17, 33), (3, 20, 14, 30, -100), (60, 4, 3, 2, 200)]


class OneWay:
    """A stream that cannot seek, and gives short reads."""

    def __init__(self, data):
        self.file = io.BytesIO(data)

    def readinto(self, target):
        return self.file.readinto(memoryview(target)[:50])


def load(folder, name="gray", shape=SHAPE, engine=None, width=WIDTH, **options):
    bundle = build(folder, mirror(shape), camera=f"{name}:{width}x{HEIGHT}", warp=True, **options)
    return rowcast.load(bundle.path, engine=engine)


def seen(net):
    return np.array(net.raw(), int).reshape(net.shape()[1:]) + 128


def positions(x, y, width, height, angle):
    across, down = np.meshgrid(*((np.arange(count) + 0.5) / count - 0.5 for count in SHAPE[1::-1]))
    turned = (across * width + 1j * down * height) * np.exp(1j * math.radians(angle))
    return x + turned.real - 0.5, y + turned.imag - 0.5


@pytest.mark.parametrize("border", [0, 255, "edge"])
@pytest.mark.parametrize(
    "name, channels",
    [
        ("gray", 1),
        ("gray", 3),
        ("uyvy", 1),
        ("rgb565be", 1),
        ("rgb565le", 3),
        ("bgr888", 1),
        ("bgr888", 3),
    ],
)
def test_each_format_is_within_a_level_of_floats(tmp_path, name, channels, border):
    frame = noise(name, WIDTH, HEIGHT)
    picture = decoded(frame, name, WIDTH, HEIGHT, channels)
    options = {"border": border, "warp_rows": 11, "warp_layout": "banks", "source": "stream"}
    with load(tmp_path, name, (*SHAPE[:2], channels), emulated, **options) as net:
        for view in VIEWS:
            net.warp.crop(*view)
            expected = warped(picture, *positions(*view), None if border == "edge" else border)
            for source in (frame, io.BytesIO(frame)):
                net.run(source)
                assert_within_a_level(seen(net), expected)


@pytest.mark.parametrize("kernels", ["viper", None])
@pytest.mark.parametrize("layout", ["rows", "banks"])
@pytest.mark.parametrize("rows", [0, 1, 11, 12, HEIGHT - 1, HEIGHT])
def test_every_threshold_store_and_layout_agree(tmp_path, rows, layout, kernels):
    frame, expected = noise("rgb565be", 69, HEIGHT), []
    with load(tmp_path, "rgb565be", width=69, engine=emulated, kernels="viper") as net:
        for view in VIEWS:
            net.warp.crop(*view)
            net.run(frame)
            expected.append(net.raw())
    options = {"warp_rows": rows, "warp_layout": layout, "warp_cache": 2, "kernels": kernels}
    with load(tmp_path, "rgb565be", width=69, **options) as net:
        for source, store in [
            (np.frombuffer(frame, np.int8), None),
            (io.BytesIO(frame), None),
            (OneWay(frame), bytearray(net.warp.store_bytes)),
            (OneWay(frame), io.BytesIO()),
        ]:
            net.warp.use_store(store)
            for index, view in enumerate(VIEWS):
                net.warp.crop(*view)
                net.warp.again() if index else net.run(source)
                assert net.raw() == expected[index]


def test_reads_are_cached_and_counted(tmp_path):
    class Counting(io.BytesIO):
        calls = 0

        def readinto(self, target):
            self.calls += 1
            return super().readinto(target)

    file = Counting(bytes(5) + noise("gray", WIDTH, HEIGHT))
    with load(tmp_path, source="stream", warp_rows=10) as net:
        net.warp.offset = 5
        net.warp.crop(30, 12, 11)  # rows 7 to 16, and two lines of each
        net.run(file)
        assert (net.warp.reads, file.calls) == (14, 15)
        first = net.raw()
        net.warp.again()
        assert (net.warp.reads, file.calls) == (0, 15)
        net.run(file.getvalue()[5:])
        assert net.raw() == first


def test_an_upright_view_needs_no_store(tmp_path):
    frames = [noise("gray", WIDTH, HEIGHT, seed) for seed in range(2)]
    stream = OneWay(b"".join(frames) * 2)
    with load(tmp_path, source="stream", warp_rows=3, warp_cache=8) as net:
        net.warp.crop(40, 9, 50, 12)
        for frame in frames:
            net.run(frame)
            expected = net.raw()
            net.run(stream)
            assert net.raw() == expected
        net.warp.crop(40, 9, 50, 12, 180)
        with pytest.raises(rowcast.Error, match="use_store"):
            net.run(stream)
    selftest.check(tmp_path / "net.rcb")


@pytest.mark.parametrize("engine", [None, emulated])
def test_odd_transforms_are_defined_or_refused(tmp_path, engine):
    frame = noise("gray", WIDTH, HEIGHT)
    with load(tmp_path, engine=engine, border=77, source="stream", warp_rows=9) as net:
        for source in (frame, io.BytesIO(frame)):
            net.warp.set(0, 0, 5.5, 0, 0, 20.5)
            net.run(source)
            assert set(seen(net).flat) == {frame[20 * WIDTH + 5]}
            net.warp.set(-372, 0, 2047, 0, 454, -2047)
            net.run(source)
            assert set(seen(net).flat) == {77}
        net.warp.crop(*VIEWS[1])
        net.run(frame)
        expected = net.raw()
        for bad in (1e9, -1e38, math.inf, math.nan):
            with pytest.raises(rowcast.Error, match="within 2047 pixels"):
                net.warp.set(1, 0, 0, bad, 1, 0)
            with pytest.raises(rowcast.Error, match="within 2047 pixels"):
                net.warp.crop(0, 0, bad)
        for source in (None, frame[1:], io.BytesIO(frame[:100]), io.BytesIO(frame[:1000])):
            with pytest.raises(rowcast.Error, match=r"a frame must be|ended"):
                net.run(source)
            net.run(frame)
            assert net.raw() == expected


def test_a_shared_arena_makes_it_load_the_frame_again(tmp_path):
    frame, arena = noise("gray", WIDTH, HEIGHT), bytearray(8000)
    load(tmp_path, source="stream", warp_rows=HEIGHT).close()
    other = build(tmp_path, mirror((40, 40, 1)), "other.rcb")
    with (
        rowcast.load(tmp_path / "net.rcb", arena) as net,
        rowcast.load(other.path, arena) as second,
    ):
        with pytest.raises(rowcast.Error, match="no frame to run again"):
            net.warp.again()
        net.run(io.BytesIO(frame))
        expected = net.raw()
        second.run(bytes(1600))
        net.warp.again()
        assert net.raw() == expected
        net.run(OneWay(frame))
        second.run(bytes(1600))
        with pytest.raises(rowcast.Error, match="another network has replaced"):
            net.warp.again()


def test_the_budget_sets_the_threshold(tmp_path):
    def report(**options):
        options = {"camera": "gray:160x120", "warp": True, "source": "stream", **options}
        return build(tmp_path, mirror(SHAPE), **options).report

    least = report(ram="min")
    assert least["warp"]["upper_rows"] == report(source="buffer")["warp"]["upper_rows"] == 0
    assert report()["warp"]["upper_rows"] == 120
    for layout in ("rows", "banks"):
        split = report(arena=12_000, warp_layout=layout)
        assert 12_000 - 3 * 160 < split["arena_bytes"] <= 12_000
    assert report(ram=least["ram_bytes"] + 12_000)["warp"]["upper_rows"] in range(40, 76)


def test_micropython_agrees_and_allocates_nothing(tmp_path):
    frame, expected = noise("rgb565le", WIDTH, HEIGHT), []
    options = {"warp_rows": 7, "warp_layout": "banks", "source": "stream", "kernels": "viper"}
    with load(tmp_path, "rgb565le", board="unix", border="edge", **options) as net:
        for view in VIEWS:
            net.warp.crop(*view)
            net.run(frame)
            expected += [str(list(net.raw()))] * 3
    program = f"""
import io, micropython, rowcast
from array import array
net = rowcast.load("net.rcb")
frame = {frame!r}
for view in {VIEWS}:
    net.warp.crop(*view)
    for source in (frame, memoryview(array("b", frame)), io.BytesIO(frame)):
        micropython.heap_lock()
        net.run(source)
        micropython.heap_unlock()
        print(list(net.raw()))
"""
    assert on_micropython(tmp_path, program).splitlines() == expected


@pytest.mark.parametrize(
    "options, message",
    [
        ({"name": "bayer-rggb"}, "cannot read bayer-rggb"),
        ({"name": "yuyv", "shape": (4, 4, 3)}, "YUV for a grey model"),
        ({"warp_rows": 24}, "from 0 to 23"),
        ({"scaler": "area"}, "Leave --scaler out"),
        ({"width": 2002}, "2,000 pixels a side"),
    ],
)
def test_what_is_refused(tmp_path, options, message):
    with pytest.raises(RowcastError, match=message):
        load(tmp_path, **options)
