"""Gives a stand-in board a fake camera that never runs out of frames."""

from pathlib import Path

import numpy as np

from model_making.flow import Flow
from rowcast_tools import flash_runtime
from rowcast_tools.device.connection import connect
from rowcast_tools.device.storage import Change, Storage
from rowcast_tools.options import Options
from rowcast_tools.pictures.files import encode_frame, picture_of
from rowcast_tools.pictures.formats import parse_camera
from support.bundles import build
from support.scenes import FAKES, LABELS, MEGA_5MP

OV7670 = "ov7670-rgb565:80x60"

# It takes the place of fake_drivers/scene.py. The frames are the files frame0, frame1, ...
_ENDLESS_SCENE = """
import os

_shown = 0


def setting(name):
    with open(name) as file:
        return file.read()


def next_frame(format_name, width, height):
    global _shown
    asked = f"{format_name}:{width}x{height}"
    assert asked == setting("camera"), f"the camera is set to {asked}"
    _shown = _shown + 1 if f"frame{_shown}" in os.listdir() else 1
    with open(f"frame{_shown - 1}", "rb") as file:
        return file.read()


def fill(buffer, data):
    memoryview(buffer)[:] = data
"""


def scene(camera):
    """It is mostly green, and changes across and down, so that a misplaced pixel shows."""
    y, x = np.indices((camera.height, camera.width))
    return picture_of(np.dstack([150 * x / camera.width, 0 * x + 200, 150 * y / camera.height]))


def frame_for(preset):
    camera = parse_camera(preset)
    return encode_frame(scene(camera), camera, Options())


def colour_bundle(folder, preset=OV7670, name="net.rcb", labels=LABELS, **options):
    """Its best class is the frame's strongest colour."""
    samples = np.repeat([0.0, 1.0], 48).reshape(2, 1, 4, 4, 3)
    model = Flow.start(samples, "int8").mean(1, 2).to_bytes()
    return build(folder, model, name, labels, camera=preset, **{"board": "unix"} | options).path


def camera_board(new_board, preset=OV7670, driver="ov7670_camera", frames=None):
    board = new_board(heap_bytes=1_000_000)
    fit_camera(board.port, driver, parse_camera(preset), frames or [frame_for(preset)])
    return board


def put_files(port, files):
    with connect(port) as connection:
        Storage(connection).stage(Change({f"/{name}": data for name, data in files.items()}))


def fit_camera(port, driver, camera, frames):
    """`driver` is a folder of fake_drivers, and `camera` is what the program must ask it for."""
    sources = [*Path(FAKES, driver).glob("*.py"), FAKES / "machine.py", FAKES / "arducam_chip.py"]
    files = {path.name: path.read_bytes() for path in sources}
    files |= {"scene.py": _ENDLESS_SCENE.encode(), "camera": str(camera).encode()}
    files |= {f"frame{number}": frame for number, frame in enumerate(frames)}
    put_files(port, files | {"version": str(MEGA_5MP).encode()})


def install(board, *bundles):
    flash_runtime(board.port)
    put_files(board.port, {path.name: path.read_bytes() for path in bundles})


def until(watch, is_so, versions=2000):
    """Waits for a state of which `is_so` is true, and returns it."""
    state = watch.state()
    for _ in range(versions):
        if is_so(state):
            return state
        state, before = watch.state(state["version"], 300), state
        assert state["version"] > before["version"], "nothing has changed"
    raise AssertionError(f"it never came: {state['problem']}")
