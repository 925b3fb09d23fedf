"""Shows three solid colours to a program through a fake camera driver."""

from pathlib import Path

import numpy as np
import pytest

from rowcast_tools.commands.running.intake import Intake
from rowcast_tools.pictures.files import picture_of
from rowcast_tools.pictures.formats import parse_camera
from support import TESTS
from support.bundles import build
from support.cameras import LUMA, mirror, on_micropython

FAKES = TESTS / "support" / "fake_drivers"
MEGA_5MP = 0x81
COLOURS = ((200, 40, 90), (40, 90, 160), (90, 120, 40))
LABELS = ("red", "green", "blue")


def set_scene(folder, bundle_name, options, version=MEGA_5MP, failures=0):
    """The network's best class is the brightest value of a 2x2 colour picture."""
    bundle = build(folder, mirror((2, 2, 3)), bundle_name, LABELS, board="unix", **options)
    camera = parse_camera(options["camera"])
    pictures = [picture_of(np.full((camera.height, camera.width, 3), each)) for each in COLOURS]
    frames = [Intake(bundle.report).frame_of_picture(picture) for picture in pictures]
    for index, frame in enumerate([b""] * failures + frames):
        (folder / f"frame{index}").write_bytes(frame)
    (folder / "camera").write_text(str(camera))
    (folder / "version").write_text(str(version))


def run_with_driver(folder, program, example):
    return on_micropython(folder, program, FAKES, FAKES / Path(example).stem).splitlines()


def assert_saw_the_scene(lines, grey=False):
    seen = [[np.dot(colour, LUMA)] if grey else colour for colour in COLOURS]
    assert [line.split()[0] for line in lines] == [LABELS[np.argmax(each)] for each in seen]
    scores = [255 * float(line.split()[1]) for line in lines]
    assert scores == pytest.approx([max(each) for each in seen], abs=5)
