"""Where frames come from: buffers, streams, FIFOs, and each driver's example against a fake."""

import importlib
import io
import re
from array import array

import pytest

import rowcast
from rowcast.sources import SpiFifo
from support import ROOT
from support.bundles import build
from support.cameras import mirror, noise
from support.scenes import FAKES, assert_saw_the_scene, run_with_driver, set_scene

BOARDS = ROOT / "boards"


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
    program = (BOARDS / f"{example}.py").read_text()
    options = dict(re.findall(r"--(camera|source) ([\w:-]+)", program.split('"""')[1]))
    set_scene(tmp_path, "person.rcb", options, failures=bool(complaint))
    lines = run_with_driver(tmp_path, program, example)
    if complaint:
        assert lines.pop(0).startswith(complaint)
    assert_saw_the_scene(lines)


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
    fifo = SpiFifo(BrokenBus(), levels.append, net.frame_bytes, dummy_bytes=1)
    with pytest.raises(rowcast.Error, match="ended or stalled"):
        net.run(fifo)
    with pytest.raises(rowcast.Error, match="jpeg:WxH"):
        fifo.begin(200)
    with pytest.raises(OSError, match="bus"):
        net.run(fifo.begin(net.frame_bytes + 8))
    assert levels == [0, 1]


@pytest.fixture
def arducam(monkeypatch):
    """Makes a chip of some version, and the bus and select pin that reach it."""
    monkeypatch.syspath_prepend(FAKES)

    def connect(version, dummy_bytes):
        chip = importlib.import_module("arducam_chip").Chip(version, dummy_bytes)

        class Bus:
            def write(self, data):
                for byte in data:
                    chip.exchange(byte)

            def readinto(self, target):
                target[:] = bytes(chip.exchange(0) for _ in target)

        return chip, Bus(), lambda level: chip.deselect()

    return connect


def assert_gives_whole_frames(fifo, chip):
    for frame in (bytes(range(12)), bytes(range(100, 112))):
        chip.load(frame + bytes(8))
        fifo.begin(len(frame) + 8)
        rows = [bytearray(4) for _ in range(3)]
        assert [fifo.readinto(row) for row in rows] == [4, 4, 4]
        assert b"".join(rows) == frame
        assert fifo.readinto(bytearray(4)) == 0


@pytest.mark.parametrize(
    "version, dummy_bytes",
    [(0x40, 1), (0x41, 1), (0x62, 0), (0x73, 0), (0x81, 1), (0x84, 1), (0x87, 1)],
)
def test_a_fifo_knows_which_cameras_send_a_dummy_byte(arducam, version, dummy_bytes):
    chip, bus, select = arducam(version, dummy_bytes)
    assert_gives_whole_frames(SpiFifo(bus, select, 12), chip)


@pytest.mark.parametrize("version", [0x00, 0x74])
@pytest.mark.parametrize("dummy_bytes", [0, 1])
def test_a_fifo_does_not_guess_for_an_unknown_camera(arducam, version, dummy_bytes):
    chip, bus, select = arducam(version, dummy_bytes)
    fifo = SpiFifo(bus, select, 12)
    with pytest.raises(rowcast.Error, match=f"version {version:02x} .*dummy_bytes"):
        fifo.begin(12)
    assert fifo.readinto(bytearray(4)) == 0
    assert_gives_whole_frames(SpiFifo(bus, select, 12, dummy_bytes=dummy_bytes), chip)
