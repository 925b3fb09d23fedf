"""`rowcast new` writes programs that run against each driver's fake."""

import ast
import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from bundles import build
from cameras import mirror, on_micropython
from deploying import rowcast
from rowcast_tools.camera.formats import parse_camera
from rowcast_tools.camera.inputs import Intake
from rowcast_tools.camera.pictures import picture_of
from rowcast_tools.deploy import starter

FAKES = Path(__file__).parent / "fake_drivers"
NAME = 'it\'s "né"\nraise.rcb'


@pytest.mark.parametrize(
    ("board", "camera", "driver"),
    [
        ("esp32s3", "esp32-rgb565", "esp32_camera"),
        ("openmv-h7", "openmv-rgb565:qqvga", "openmv_camera"),
        ("pico2", "arducam-mega-yuv:320x240", "arducam_mega"),
        ("pico", "ov7670-rgb565", "ov7670_camera"),
    ],
)
def test_the_program_runs_the_bundle_that_its_command_makes(tmp_path, board, camera, driver):
    main = tmp_path / "main.py"
    arguments = ("-o", main, "--board", board, "--camera", camera, "--bundle", NAME, "--json")
    words = shlex.split(json.loads(rowcast("new", *arguments))["command"])
    flags = dict(zip(words[3::2], words[4::2], strict=True))
    options = {key: flags[f"--{key}"] for key in ("camera", "source") if f"--{key}" in flags}
    labels = ("red", "green", "blue")
    bundle = build(tmp_path, mirror((2, 2, 3)), flags["-o"], labels, board="unix", **options)
    picture = picture_of(np.full((3, 4, 3), (40, 90, 160)))
    (tmp_path / "frame0").write_bytes(Intake(bundle.report).frame_of_picture(picture))
    assert on_micropython(tmp_path, main.read_text(), FAKES, FAKES / driver).startswith("blue ")


def test_without_a_camera(tmp_path):
    rowcast("new", "-o", tmp_path / "main.py", "--board", "pyboard")
    build(tmp_path, mirror((2, 2, 1)), labels=["only"], board="unix")
    assert on_micropython(tmp_path, (tmp_path / "main.py").read_text()).startswith("only ")


@pytest.mark.parametrize("recipe", starter._RECIPES, ids=lambda recipe: recipe.example)
def test_every_mode_and_size_reaches_the_driver(recipe):
    for mode, mode_text in recipe.modes.items():
        for size, size_text in recipe.sizes.items():
            text, flags = starter._adapted(f"{mode}:{size}", recipe.boards)
            assert mode_text in text and size_text in text
            assert ast.parse(text) and str(parse_camera(flags[1])).endswith(size)


def test_refusals(tmp_path):
    main = tmp_path / "main.py"
    main.write_text("mine")
    for arguments, message in {
        (): "add --yes",
        ("--camera", "esp32-rgb565"): "it has: arducam-mega-yuv",
        ("--camera", "ov7670-yuv:7x7"): "no size 7x7",
    }.items():
        assert message in rowcast("new", "-o", main, *arguments, status=1)
    assert main.read_text() == "mine"
