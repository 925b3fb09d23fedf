"""`rowcast watch` against the unix port, with a fake of each camera's driver."""

import base64
import io
import json
import os
import subprocess
import sys
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image

import rowcast_tools
from model_making.flow import Flow
from rowcast_tools import RowcastError, watch_camera
from rowcast_tools.commands.preview import frame_picture
from rowcast_tools.device import relay
from rowcast_tools.device.connection import Connection
from rowcast_tools.options import Options
from rowcast_tools.pictures.formats import parse_camera
from support.bundles import build
from support.cameras import mirror
from support.deploying import checksums
from support.recurrent_ops import fused_lstm
from support.watching import (
    OV7670,
    camera_board,
    colour_bundle,
    frame_for,
    install,
    put_files,
    scene,
    until,
)

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def picture_in(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def difference(picture, other):
    return np.abs(np.asarray(picture.resize(other.size), int) - np.asarray(other)).mean()


def live(watch):
    return until(watch, lambda state: state["live"])["live"]


@pytest.fixture
def slow_link(monkeypatch):
    """The stand-in's link is quick, so this leaves a frame next to no time on it."""
    monkeypatch.setattr(relay, "_SECONDS_A_FRAME", 0)


@pytest.mark.usefixtures("slow_link")
@pytest.mark.parametrize(
    ("preset", "driver", "step"),
    [
        ("ov7670-rgb565:160x120", "ov7670_camera", 5),
        ("ov7670-yuv:160x120", "ov7670_camera", 5),
        ("esp32-grayscale:176x144", "esp32_camera", 5),
        ("esp32-jpeg:160x120", "esp32_camera", 1),
        ("openmv-rgb565:160x120", "openmv_camera", 5),
        ("openmv-jpeg:160x120", "openmv_camera", 1),
        ("ov7670-gray:80x60", "ov7670_camera", 2),
        ("arducam-mega-yuv:96x96", "arducam_mega", 3),
        ("arducam-mega-jpeg:96x96", "arducam_mega", 1),
    ],
)
def test_a_bare_board_shows_its_camera_and_saves_every_pixel(new_board, preset, driver, step):
    board, camera = camera_board(new_board, preset, driver), parse_camera(preset)
    whole = frame_picture(frame_for(preset), camera, Options())
    board.cut_power_after(None)
    with watch_camera(port=board.port, camera=preset) as watch:
        shown, saved = live(watch), watch.save("cat")
    assert (shown["step"], shown["bundle"], board.writes) == (step, None, 0)
    assert difference(picture_in(shown["drawing"]["frame"]), whole) < 3
    if camera.is_jpeg:
        assert saved.read_bytes() == frame_for(preset)
    else:
        np.testing.assert_array_equal(Image.open(saved), whole)


@pytest.mark.parametrize(
    ("preset", "driver", "source"),
    [
        (OV7670, "ov7670_camera", "buffer"),
        ("arducam-mega-yuv:96x96", "arducam_mega", "stream"),
        ("arducam-mega-jpeg:96x96", "arducam_mega", "stream"),
    ],
)
def test_the_board_s_own_bundle_answers(new_board, tmp_path, preset, driver, source):
    board = camera_board(new_board, preset, driver)
    bundle = colour_bundle(tmp_path, preset, source=source, crop="0,0,40,20")
    install(board, colour_bundle(tmp_path, "gray:8x8", "another.rcb"), bundle)
    put_files(board.port, {"main.py": b"rowcast.load('net.rcb')", "broken.rcb": b"RCB"})
    before, (expected,) = checksums(board), rowcast_tools.run_bundle(bundle, [frame_for(preset)])
    if source == "stream":  # The host must not take this for the board's, which it has to fetch.
        colour_bundle(tmp_path, preset, labels="xyz")
    with watch_camera(port=board.port) as watch:
        shown, saved = live(watch), watch.save("cat")
    best = shown["drawing"]["answers"][0]
    assert (best["label"], best["score"]) == ("green", pytest.approx(expected.score))
    assert shown["note"].endswith("trained on them without --crop.")
    assert shown["bundle"] == "net.rcb" and shown["network_ms"] is not None
    assert difference(Image.open(saved), scene(parse_camera(preset))) < 3
    assert checksums(board) == before


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_fused_lstm_starts_afresh_on_each_frame(new_board, tmp_path, is_installed):
    board, samples = camera_board(new_board), np.repeat([0.0, 1.0], 48).reshape(2, 1, 4, 4, 3)
    rows = Flow.start(samples, "int8").reshape(1, 2, 24)
    model = fused_lstm(rows, 4, gain=0.1).reshape(1, -1).to_bytes()
    bundle = build(tmp_path, model, camera=OV7670, board="unix").path
    if is_installed:
        install(board, bundle)
    fresh, later = rowcast_tools.run_bundle(bundle, [frame_for(OV7670)] * 2, carry_state=True)
    assert fresh.score != later.score
    with watch_camera(bundle, board.port) as watch:
        shown = until(watch, lambda state: state["live"] and state["live"]["number"] > 1)["live"]
    assert shown["drawing"]["answers"][0]["score"] == pytest.approx(fresh.score)
    assert (shown["network_ms"] is not None) == is_installed


def test_a_thermal_camera_needs_its_range(new_board):
    readings = np.linspace(10, 30, 768, dtype="<f4")
    board = camera_board(new_board, "mlx90640", "mlx90640_camera", [readings.tobytes()])
    with pytest.raises(RowcastError, match="--thermal-range"):
        watch_camera(port=board.port, camera="mlx90640")
    with watch_camera(port=board.port, camera="mlx90640", thermal_range="10,30") as watch:
        greys = np.asarray(Image.open(watch.save("hand")).convert("L"))
    assert greys.ravel() == pytest.approx(np.linspace(0, 255, 768), abs=1)


def test_a_save_fetches_one_whole_frame_and_no_more(new_board, slow_link, monkeypatch):
    """A second would hold up the view, and be stale by the time of the next save."""
    board, tell, steps = camera_board(new_board), Connection.tell, []
    monkeypatch.setattr(Connection, "tell", lambda to, step: (steps.append(step), tell(to, step)))
    with watch_camera(port=board.port, camera=OV7670) as watch:
        for _ in range(3):
            watch.save("cat")
            until(watch, lambda state: state["live"]["step"] > 1)
    assert steps.count(b"1") == 3


def test_the_emulator_answers_for_a_board_that_lacks_the_bundle(new_board, tmp_path, slow_link):
    board, bundle = camera_board(new_board), colour_bundle(tmp_path, board="pico")
    board.cut_power_after(None)
    with watch_camera(bundle, board.port) as watch:
        shown = live(watch)
    assert shown["drawing"]["answers"][0]["label"] == "green" and "emulator" in shown["note"]
    assert (shown["step"], shown["network_ms"], board.writes) == (1, None, 0)


def test_a_bundle_for_other_frames_is_left_out_or_refused(new_board, tmp_path):
    board, bundle = camera_board(new_board), colour_bundle(tmp_path, "ov7670-yuv:80x60")
    put_files(board.port, {"net.rcb": bundle.read_bytes()})
    with watch_camera(port=board.port, camera=OV7670) as watch:
        assert "net.rcb takes yuyv:80x60" in live(watch)["note"]
    with pytest.raises(RowcastError, match="Deploy it with this --camera"):
        watch_camera(bundle, board.port, OV7670)


def test_a_program_of_your_own_may_aim_a_warp(new_board, tmp_path):
    board, camera = new_board(), parse_camera("rgb888:40x30")
    install(board, colour_bundle(tmp_path, str(camera), warp=True))
    put_files(board.port, {"frame": frame_for(str(camera))})
    (tmp_path / "mine.py").write_text(
        "from rowcast import load\nwith load('net.rcb') as net:\n    net.warp.crop(36, 4, 4)\n"
        "    while True:\n        net.run(open('frame', 'rb').read())\n        print(net.top())"
    )
    with watch_camera(port=board.port, main="mine.py") as watch:
        seen = picture_in(live(watch)["drawing"]["seen"]).getpixel((2, 2))
    assert seen == pytest.approx(scene(camera).getpixel((36, 4)), abs=8)


def test_it_resumes_after_a_pulled_cable_and_then_starts_main(new_board, tmp_path, monkeypatch):
    board, link, started = camera_board(new_board), tmp_path / "port", []
    link.symlink_to(board.port)
    start_main = Connection.start_main
    monkeypatch.setattr(Connection, "start_main", lambda self: started.append(start_main(self)))
    with watch_camera(port=link, camera=OV7670) as watch:
        live(watch)
        link.unlink()  # The pty's number may go to another test's board.
        board.unplug_at = board.received + 1
        number = until(watch, lambda state: not state["is_connected"])["live"]["number"]
        with pytest.raises(RowcastError, match="Nothing was saved"):
            watch.save("cat")
        board.replug()
        link.symlink_to(board.port)
        assert not until(watch, lambda state: state["live"]["number"] > number)["problem"]
        assert not started
    assert started


def test_a_frame_that_is_damaged_on_the_way_is_dropped(new_board, monkeypatch):
    board, listen, spoils = camera_board(new_board), Connection.listen, [True]

    def noisy(connection):
        data = listen(connection)
        return data.replace(b"k", b"K") if spoils else data

    monkeypatch.setattr(Connection, "listen", noisy)
    with watch_camera(port=board.port, camera=OV7670) as watch:
        state = watch.state()
        assert "damaged on its way" in state["problem"] and not state["live"]
        spoils.clear()
        assert live(watch)


def test_a_damaged_jpeg_is_explained_and_never_saved(new_board, tmp_path):
    preset = "esp32-jpeg:160x120"
    board = camera_board(new_board, preset, "esp32_camera", [frame_for(preset)[:900]])
    with watch_camera(port=board.port, camera=preset) as watch:
        assert "damaged JPEG" in watch.state()["problem"]
        with pytest.raises(RowcastError, match="damaged JPEG"):
            watch.save("cat")
    assert not (tmp_path / "photos").exists()


def test_a_camera_that_gives_no_frames_is_explained(new_board):
    preset = "esp32-grayscale:96x96"
    board = camera_board(new_board, preset, "esp32_camera", [b""])
    with watch_camera(port=board.port, camera=preset) as watch:
        assert watch.state()["problem"].endswith("The board says: no frame")


def test_refusals(new_board, tmp_path):
    port = new_board().port
    (tmp_path / "ends.py").write_text("raise SystemExit('no light')")
    for message, settings in {
        "Say which camera": {},
        "no module named 'sensor'.*driver": {"camera": "openmv-rgb565"},
        "it has: esp32-rgb565.*--main": {"camera": "rgb565be:qvga"},
        "failed with .*no light": {"camera": "gray:8x8", "main": "ends.py"},
        "no board at": {"camera": OV7670, "port": "nowhere"},
        "has no pictures": {"port": tmp_path},
        "is not a folder": {"photos": "ends.py"},
        "Cannot serve": {"http_port": 70000},
    }.items():
        with pytest.raises(RowcastError, match=message):
            watch_camera(**{"port": port} | settings)


def test_a_folder_shows_the_objects_that_run_finds(tmp_path):
    picture = Image.new("L", (64, 64))
    picture.paste(255, (40, 8, 56, 24))
    (tmp_path / "pictures").mkdir()
    picture.save("pictures/spot.png")
    options = {"camera": "gray:64x64", "decode": "centroids"}
    bundle = build(tmp_path, mirror((8, 8, 1)), labels=["spot"], **options).path
    with watch_camera(bundle, "pictures") as watch:
        drawing = live(watch)["drawing"]
    found = [rowcast_tools.find_objects(*rowcast_tools.run_bundle(bundle, ["pictures"]))]
    (drawn,) = rowcast_tools.draw_objects(bundle, ["pictures"], found, "drawn")
    assert (drawing["found"], drawing["answers"][0]["label"]) == (1, "spot")
    box = (390, 70, 570, 250)
    assert difference(picture_in(drawing["frame"]).crop(box), Image.open(drawn).crop(box)) < 2


def test_the_command_prints_its_address_and_ends_cleanly(tmp_path):
    Image.new("RGB", (50, 90), "red").save("red.png")
    command = [sys.executable, "-m", "rowcast_tools", "watch", "--no-browser", "--json"]
    with subprocess.Popen([*command, "--port", "."], stdout=subprocess.PIPE) as process:
        try:
            with urlopen(json.loads(process.stdout.readline())["url"] + "state") as reply:
                assert json.load(reply)["live"]["camera"] == "rgb888:320x240"
        finally:
            process.terminate()
        assert not process.stdout.read()
    assert process.returncode == 0 or os.name == "nt"
