"""Writes a first main.py, by adapting one of the camera examples in boards/."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, TypedDict

from ..bundle.container import open_bundle
from ..device.install import Confirm
from ..device.scripts import call
from ..errors import RowcastError
from ..files import PROGRAM, guard, write_whole
from ..ir.report import Report
from ..pictures.formats import SIZES, split_camera
from ..targets.boards import Board, board_names
from .boards import load_board


class _Recipe(NamedTuple):
    """How to adapt one example. Its text for the first mode and size is replaced by another's."""

    example: str
    boards: str  # how the names of the boards that have this driver begin
    modes: Mapping[str, str]
    sizes: Mapping[str, str]
    flags: tuple[str, ...] = ()
    too_large: tuple[tuple[str, str], ...] = ()  # boards, each with a size that it cannot hold
    edits: tuple[tuple[str, str], ...] = ()  # other texts, each with its replacement


def _named_sizes(prefix: str, **more: str) -> dict[str, str]:
    names = {size: name.upper() for name, size in SIZES.items()}
    return {size: prefix + name for size, name in (names | more).items()}


_ESP32 = _Recipe(
    "esp32/esp32_camera.py",
    "esp32",
    {
        f"esp32-{mode}": f"PixelFormat.{mode.upper()}"
        for mode in ("rgb565", "grayscale", "yuv422", "jpeg")
    },
    _named_sizes("FrameSize.", **{"96x96": "R96X96", "240x240": "R240X240"}),
)
_OV7670 = _Recipe(
    "pico/ov7670_camera.py",
    "pico",
    {"ov7670-rgb565": "wrapper_configure_rgb", "ov7670-yuv": "wrapper_configure_yuv"},
    {f"{640 // n}x{480 // n}": f"OV7670_WRAPPER_SIZE_DIV{n}" for n in (4, 2, 8, 16)},
)
# The first that suits a board is taken.
_RECIPES = (
    _ESP32._replace(example="esp32-cam/esp32_cam.py", boards="esp32-cam"),
    _ESP32._replace(example="xiao-esp32s3-sense/xiao_sense.py", boards="xiao-esp32s3-sense"),
    _ESP32,
    _Recipe(
        "openmv-h7/openmv_camera.py",
        "openmv",
        {f"openmv-{mode}": f"sensor.{mode.upper()}" for mode in ("rgb565", "grayscale", "jpeg")}
        # One setting gives either order, depending on the sensor.
        | dict.fromkeys(("openmv-yuv422", "openmv-yvu422"), "sensor.YUV422"),
        _named_sizes("sensor."),
        # The firmware reserves two bytes a pixel even for grey, and the H7 has 480 KB for frames.
        too_large=(("openmv-h7", "640x480"),),
    ),
    _Recipe(
        "pico/arducam_mega.py",
        "pico",
        {"arducam-mega-yuv": "CAM_IMAGE_PIX_FMT_YUV", "arducam-mega-jpeg": "CAM_IMAGE_PIX_FMT_JPG"},
        {
            size: f"RESOLUTION_{size.upper()}, {newer_code}"
            for size, newer_code in (("320x240", 3), ("96x96", 0), ("128x128", 1), ("320x320", 4))
        },
        ("--source", "stream"),
    ),
    _OV7670,
    _OV7670._replace(
        modes={"ov7670-gray": ""},
        edits=(
            ("wrapper_configure_rgb", "wrapper_configure_yuv"),
            ("    data_pin_base", "    half_capture=True,  # It keeps only Y.\n    data_pin_base"),
            ("2 * width", "width"),
        ),
    ),
    _Recipe(
        "pico/mlx90640_camera.py",
        "pico",
        {"mlx90640": ""},
        {"32x24": ""},
        ("--thermal-range", "15,40"),
    ),
)
_EXAMPLES_LOAD = 'net = rowcast.load("person.rcb")'
_WITHOUT_CAMERA = f"""\
import rowcast

{_EXAMPLES_LOAD}
frame = bytearray(net.frame_bytes)

# Fill `frame` from your sensor here, and put these lines in a loop.
net.run(frame)
print(*net.top())
"""


_FILL_IT_YOURSELF = "leave --camera out and fill the frame yourself"


class CameraProgram(NamedTuple):
    text: str  # It loads a network, opens the camera, and gives each frame to `net.run`.
    camera: str  # the --camera for its frames, with their size
    flags: tuple[str, ...]  # any other flags that they need


class Starter(TypedDict):
    path: str
    command: str  # the command that deploys a model to suit the program
    spare_core: bool  # whether --cores 2 could be added to it


def write_starter(
    output: str | Path = "main.py",
    board: str | Path | Board = "pico",
    camera: str | None = None,
    bundle: str = "net.rcb",
    confirm: Confirm | None = None,
    microphone: str | None = None,
) -> Starter:
    """Writes a program that runs `bundle` on each frame from `camera`, or on an I2S microphone."""
    report = _report_of(Path(bundle))
    profile, bundle = load_board(board), Path(bundle).name
    if report and not camera:
        microphone = microphone or report["frames"].get("microphone")
    body, flags = _WITHOUT_CAMERA, list[str]()
    if camera and microphone:
        raise RowcastError("A network takes frames or sound. Give --camera or --microphone.")
    if microphone:
        body = _example("pico/i2s_microphone.py").replace("wake.rcb", "person.rcb")
        flags = ["--microphone", microphone]
    if camera:
        adapted = camera_program(camera, profile.name, _FILL_IT_YOURSELF)
        body, flags = adapted.text, ["--camera", adapted.camera, *adapted.flags]
    if not microphone:
        body = _with_reset(body, report)
    body = body.lstrip().replace(_EXAMPLES_LOAD, f"net = {call('rowcast.load', bundle)}")
    command = shlex.join(
        ["rowcast", "deploy", "MODEL", "-o", bundle, *flags, "--main", str(output)]
    )
    comment = command.encode("unicode_escape").decode()
    guard(PROGRAM, output, inputs=[board])
    if Path(output).exists() and not (confirm and confirm(f"Replace {output}?")):
        raise RowcastError(f"{output} exists. Choose another name with -o, or add --yes.")
    write_whole(output, f"# {comment}\n{body}".encode(), PROGRAM)
    return {
        "path": str(output),
        "command": command,
        "spare_core": profile.cores > 1 and not microphone,
    }


def _report_of(bundle: Path) -> Report | None:
    """The bundle need not have been compiled yet."""
    try:
        return open_bundle(bundle).report
    except RowcastError:
        return None


def _with_reset(body: str, report: Report | None) -> str:
    if report and report.get("takes_sequences"):
        line = "net.reset()  # Otherwise the LSTM goes on from the run before."
    elif not report and body == _WITHOUT_CAMERA:
        line = "# If the model is an LSTM that takes whole sequences, call net.reset() first."
    else:
        return body
    return re.sub(r"(?m)^( *)(?=net\.run\()", rf"\1{line}\n\1", body)


def _example(name: str) -> str:
    """Its text, without the docstring."""
    return (files("rowcast_boards") / name).read_text("utf-8").split('"""', 2)[2]


def camera_program(camera: str, board: str, other_way: str) -> CameraProgram:
    """Adapts an example. If none suits, the error offers `other_way`."""
    mode, size = split_camera(camera)
    offered = [recipe for recipe in _RECIPES if board.startswith(recipe.boards)]
    # A profile of the user's own could have any driver, on any pins.
    offered = offered or ([] if board in board_names() else [*_RECIPES[_RECIPES.index(_ESP32) :]])
    mode = mode.replace("jpg", "jpeg")
    if mode == "jpeg":  # No board has more than one driver for it.
        mode = next((name for each in offered for name in each.modes if "jpeg" in name), mode)
    recipe = next((each for each in offered if mode in each.modes), None)
    if recipe is None:
        modes = ", ".join({name: 0 for each in offered for name in each.modes}) or "none"
        raise RowcastError(
            f"There is no example of --camera {mode} on {board} (it has: {modes}). "
            f"Choose one of those, or {other_way}."
        )
    size = SIZES.get(size, size) or next(iter(recipe.sizes))
    if size not in recipe.sizes:
        raise RowcastError(f"{mode} has no size {size}. Choose from {', '.join(recipe.sizes)}.")
    if (board, size) in recipe.too_large:
        raise RowcastError(
            f"The camera driver on {board} has no room for a frame of {size}. "
            "Choose a smaller size, or give --board the profile of a board with more RAM."
        )
    text = _example(recipe.example)
    for choices, chosen in ((recipe.modes, mode), (recipe.sizes, size)):
        text = text.replace(next(iter(choices.values())), choices[chosen])
    for old, new in recipe.edits:
        text = text.replace(old, new)
    return CameraProgram(text, f"{mode}:{size}", recipe.flags)
