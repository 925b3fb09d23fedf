"""Where frames come from: buffers, streams, FIFOs, and each driver's example against a fake."""

import io
import re
from array import array
from pathlib import Path

import numpy as np
import pytest

import rowcast
from bundles import build
from cameras import mirror, noise, on_micropython
from rowcast.sources import SpiFifo
from rowcast_tools.camera.formats import parse_camera
from rowcast_tools.camera.inputs import Intake
from rowcast_tools.camera.pictures import picture_of

BOARDS = Path(__file__).parents[1] / "boards"
FAKES = Path(__file__).parent / "fake_drivers"


@pytest.mark.parametrize(
    "example, complaint",
    [
        ("esp32/esp32_camera", "no frame"),
        ("openmv-h7/openmv_camera", None),
        ("pico/arducam_mega", "the FIFO holds 5000000 bytes"),
        ("pico/ov7670_camera", None),
    ],
)
def test_each_example_reads_its_driver(tmp_path, example, complaint):
    """The network's best class is the brightest value of a 2x2 colour picture."""
    program = (BOARDS / f"{example}.py").read_text()
    options = dict(re.findall(r"--(camera|source) ([\w:-]+)", program.split('"""')[1]))
    graph = mirror((2, 2, 3))
    bundle = build(tmp_path, graph, "person.rcb", ("red", "green", "blue"), board="unix", **options)
    frames = [
        Intake(bundle.report).frame_of_picture(picture_of(np.full((3, 4, 3), colour)))
        for colour in ((200, 40, 90), (40, 90, 160), (90, 120, 40))
    ]
    for index, frame in enumerate([b""] * bool(complaint) + frames):
        (tmp_path / f"frame{index}").write_bytes(frame)
    lines = on_micropython(tmp_path, program, FAKES, FAKES / Path(example).name).splitlines()
    if complaint:
        assert lines.pop(0).startswith(complaint)
    assert [line.split()[0] for line in lines] == ["red", "blue", "green"]
    scores = [255 * float(line.split()[1]) for line in lines]
    assert scores == pytest.approx([200, 160, 120], abs=5)


class Trickle(io.BytesIO):
    def readinto(self, target):
        return super().readinto(memoryview(target)[:7])


class Stalled:
    def readinto(self, target):
        return None


@pytest.fixture
def net(tmp_path):
    bundle = build(tmp_path, mirror((5, 6, 1)), camera="rgb565be:21x15", source="stream")
    with rowcast.load(bundle.path) as network:
        yield network


def test_every_kind_of_source_gives_the_same_input(net, tmp_path):
    frame = noise("rgb565be", 21, 15)
    net.run(frame)
    expected = net.raw()
    (tmp_path / "frames").write_bytes(bytes(len(frame)) + frame)
    with open(tmp_path / "frames", "rb") as file:
        unaligned = memoryview(b"." + frame)[1:]
        for source in (array("b", frame), array("H", frame), unaligned, Trickle(frame), file):
            net.run(file if source is file else bytes(len(frame)))
            assert not any(value + 128 for value in net.raw())
            net.run(source)
            assert net.raw() == expected


def test_a_bad_frame_is_an_error_that_spares_the_next(net, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    frame = noise("rgb565be", 21, 15)
    net.run(frame)
    expected = net.raw()
    for source, message in [
        (frame[:-1], "not 629 bytes"),
        (None, "not NoneType"),
        (False, "not bool"),
        (io.BytesIO(frame[:-1]), "ended or stalled"),
        (Stalled(), "ended or stalled"),
    ]:
        with pytest.raises(rowcast.Error, match=message):
            net.run(source)
        with pytest.raises(rowcast.Error, match="no outputs"):
            net.raw()
        net.run(frame)
        assert net.raw() == expected


def test_a_fifo_frees_the_bus_and_gives_each_frame_once(net):
    class BrokenBus:
        def write(self, data):
            raise OSError("bus")

    levels = []
    fifo = SpiFifo(BrokenBus(), levels.append, parse_camera("rgb565be:21x15").shape.size)
    with pytest.raises(rowcast.Error, match="ended or stalled"):
        net.run(fifo)
    with pytest.raises(rowcast.Error, match="not JPEG"):
        fifo.begin(200)
    with pytest.raises(OSError, match="bus"):
        net.run(fifo.begin(net.frame_bytes + 8))
    assert levels == [0, 1]
