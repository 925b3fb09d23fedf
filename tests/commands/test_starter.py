"""`rowcast new` writes programs that run against each driver's fake."""

import shlex

import pytest

from rowcast_tools.commands import starter
from support.bundles import build
from support.cameras import mirror, on_micropython
from support.command_line import rowcast
from support.scenes import MEGA_5MP, assert_saw_the_scene, run_with_driver, set_scene

NAME = 'it\'s "né"\nraise.rcb'
BOARDS = {"esp32": "esp32s3", "openmv": "openmv-h7", "pico": "pico2"}
MEGA_3MP, NEWER_MEGA = 0x84, 0x86
PROGRAMS = [
    (BOARDS[recipe.boards], f"{mode}:{size}", recipe.example, version)
    for recipe in starter._RECIPES
    if recipe.boards in BOARDS
    for mode in recipe.modes
    for size in recipe.sizes
    if (BOARDS[recipe.boards], size) not in recipe.too_large
    for version in ((MEGA_5MP, MEGA_3MP, NEWER_MEGA) if "mega" in mode else (MEGA_5MP,))
]


@pytest.mark.parametrize(
    ("board", "camera", "example", "version"),
    [
        *PROGRAMS,
        ("pico", "ov7670-rgb565", "ov7670_camera", MEGA_5MP),
        ("esp32-cam", "esp32-grayscale:96x96", "esp32_camera", MEGA_5MP),
        ("xiao-esp32s3-sense", "esp32-rgb565", "esp32_camera", MEGA_5MP),
    ],
)
def test_the_program_runs_the_bundle_that_its_command_makes(
    tmp_path, board, camera, example, version
):
    main = tmp_path / "main.py"
    arguments = ("-o", main, "--board", board, "--camera", camera, "--bundle", NAME, "--json")
    words = shlex.split(rowcast("new", *arguments)["command"])
    flags = dict(zip(words[3::2], words[4::2], strict=True))
    options = {key[2:].replace("-", "_"): flags[key] for key in flags.keys() - {"-o", "--main"}}
    assert options["camera"].startswith(camera)
    set_scene(tmp_path, flags["-o"], options, version)
    lines = run_with_driver(tmp_path, main.read_text(), example)
    assert_saw_the_scene(lines, "gray" in camera or "mlx" in camera)


def test_without_a_camera(tmp_path):
    rowcast("new", "-o", tmp_path / "main.py", "--board", "pyboard")
    build(tmp_path, mirror((2, 2, 1)), labels=["only"], board="unix")
    assert on_micropython(tmp_path, (tmp_path / "main.py").read_text()).startswith("only ")


def test_refusals(tmp_path):
    main = tmp_path / "main.py"
    main.write_text("mine")
    for arguments, message in {
        (): "add --yes",
        ("--camera", "esp32-rgb565"): "it has: arducam-mega-yuv",
        ("--camera", "ov7670-yuv:7x7"): "no size 7x7",
        ("--board", "openmv-h7", "--camera", "openmv-rgb565:vga"): "no room",
    }.items():
        assert message in rowcast("new", "-o", main, *arguments, status=1)
    assert main.read_text() == "mine"
