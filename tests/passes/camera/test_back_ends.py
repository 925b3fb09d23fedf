"""Each camera kernel gives the same bytes as numpy: on every back end, and on a board."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from rowcast.kernels import KERNELS, frame_warp, resample, tones
from rowcast_tools import load_board
from rowcast_tools.codegen.viper.backend import ViperBackend
from rowcast_tools.commands.running.intake import Intake
from rowcast_tools.commands.running.local import run_in_emulator
from rowcast_tools.commands.running.remote import run_on_port
from rowcast_tools.device.connection import connect
from rowcast_tools.device.detection import core_at
from rowcast_tools.ir.program import Program
from rowcast_tools.options import Options
from rowcast_tools.passes.camera.attaching import attach_camera
from rowcast_tools.pictures.formats import parse_camera
from support.bundles import build
from support.cameras import NATIVE_BOARDS, mirror, noise, seen_by
from support.released_bundles import FORMAT_1_ONLY

FIT = {"framing": "fit", "border": 114}
# Between them: one, two, a few and many taps, each way of reaching rows, and each store.
CASES = {
    "gray": (1, {"camera": "gray:71x53", "scaler": "area", "contrast": "auto", **FIT}),
    "gray to colour": (3, {"camera": "gray:23x17", "mean": "0.1,0,-0.1", "std": "0.9"}),
    "rgb888": (3, {"camera": "bgr888:23x17", "scaler": "nearest", "rotate": "270"}),
    "rgb888 to gray": (1, {"camera": "rgb888:29x23", "scaler": "area", "flip": "vertical"}),
    "rgb565": (3, {"camera": "rgb565le:23x17", "rotate": "90", "source": "stream"}),
    "rgb565 to gray": (1, {"camera": "rgb565be:23x17", "contrast": "gamma:2"}),
    "yuv": (3, {"camera": "uyvy:24x17", "yuv_range": "video", "channel_order": "bgr"}),
    "yuv by area": (3, {"camera": "yuyv:30x23", "scaler": "area"}),
    "bayer": (3, {"camera": "bayer-gbrg:7x5", "rotate": "90", "framing": "stretch"}),
    "bayer to gray": (1, {"camera": "bayer-grbg:29x23", "scaler": "area", **FIT}),
    "int16": (1, {"camera": "int16:8x6", "thermal_range": "-20000,25000"}),
    "float32": (1, {"camera": "float32:8x6", "thermal_range": "-2,3"}),
    "warp gray": (1, {"camera": "gray:23x17", "warp": True, "warp_rows": 17, **FIT}),
    "warp rgb888": (3, {"camera": "rgb888:23x17", "warp": True, "rotate": "90", **FIT}),
    "warp rgb888 to gray": (1, {"camera": "bgr888:7x5", "warp": True, "border": "edge"}),
    "warp rgb565": (3, {"camera": "rgb565be:23x17", "warp": True, "warp_rows": 8}),
    "warp rgb565 to gray": (
        1,
        {"camera": "rgb565le:23x17", "warp": True, "warp_rows": 11, "warp_layout": "banks"},
    ),
}


def model_and_options(case):
    channels, options = CASES[case]
    return mirror((9, 11, channels)), options


def check(folder, case, run=run_in_emulator, **target):
    model, options = model_and_options(case)
    bundle, camera = build(folder, model, **options, **target), parse_camera(options["camera"])
    frames = [noise(camera.format, camera.width, camera.height, seed) for seed in range(2)]
    if "mean" in options:
        graph = attach_camera(Program(model), Options(**options)).graph
        expected = [graph.evaluate(frame)[-1].astype(int) + 128 for frame in frames]
    else:
        order = -1 if "channel_order" in options else 1
        pictures = Intake(bundle.report).pictures_seen(frames)
        expected = [np.atleast_3d(each)[..., ::order] for each in pictures]
    np.testing.assert_array_equal(seen_by(bundle, frames, run), expected)


def test_the_cases_use_every_kernel():
    graphs = (
        attach_camera(Program(model), Options(**options)).graph
        for model, options in map(model_and_options, CASES)
    )
    used = {layer.kernel for graph in graphs for layer in graph.lower(ViperBackend("armv6m"))}
    modules = {module.__name__ for module in (frame_warp, resample, tones)}
    kernels = {name for name, kernel in KERNELS.items() if kernel.__module__ in modules}
    assert used >= kernels - FORMAT_1_ONLY


@pytest.mark.parametrize("board", NATIVE_BOARDS)
@pytest.mark.parametrize("case", CASES)
def test_native_code(tmp_path, case, board):
    check(tmp_path, case, board=board, kernels="native")


@pytest.mark.parametrize("case", CASES)
def test_viper(tmp_path, case):
    check(tmp_path, case, kernels="viper")


@pytest.fixture(scope="module")
def profile(port):
    with connect(port) as connection:
        return replace(load_board("pico"), core=core_at(connection))


@pytest.mark.parametrize("case", CASES)
def test_on_a_board(tmp_path, case, port, profile):
    check(tmp_path, case, partial(run_on_port, port=port), board=profile)
