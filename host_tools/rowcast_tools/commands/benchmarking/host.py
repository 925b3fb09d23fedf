"""Times each feature of the host through the CLI and through its function, small and large."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ...bundle.container import inspect_bundle
from ...frontend.python_api import network_input
from ...options import Options
from ...options.declaration import flag_of
from ..check import check_model
from ..compile import compile_model, compile_network
from ..demo import run_demo
from ..export import export_folder
from ..preview import preview_frame
from ..profile import profile_bundle
from ..running.evaluating import evaluate_bundle
from ..running.run import run_bundle
from .parts import Request, Row

# The demo's detector, at its own size and with ten and a hundred times the pixels.
_SIZES = ("64x48", "200x152", "640x480")
_PHOTO = (4000, 3000)


class _Case(NamedTuple):
    feature: str
    input: str
    command: str  # the CLI's arguments, if it has the feature
    function: Callable[[], object] | None


def _write_inputs() -> None:
    """Fills the working folder with what the cases read."""
    data = files("rowcast_tools") / "data"
    for name in ("digits.tflite", "finder.tflite"):
        Path(name).write_bytes((data / name).read_bytes())
    rng = np.random.default_rng(0)
    for count in (10, 100):
        for number in range(count):
            folder = Path(f"photos{count}", str(number % 10))
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(0, 256, (28, 28), np.uint8)).save(folder / f"{number}.png")
    Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).resize(_PHOTO).save("photo.jpg")
    for side in (1, 4):
        Path(f"frame{side}.raw").write_bytes(rng.bytes(2 * 320 * 240 * side**2))


def _compiling(feature: str, size: str, model: str, bundle: str, **options: Any) -> _Case:
    flags = "".join(f" {flag_of(name)} {value}" for name, value in options.items())
    function = partial(compile_model, model, bundle, Options(**options))
    return _Case(feature, size, f"compile {model} -o {bundle}{flags}", function)


def _running(feature: str, size: str, bundle: str, source: str, on: str = "emulator") -> _Case:
    command = f"run {bundle} {source} --on {on}"
    return _Case(feature, size, command, lambda: list(run_bundle(bundle, [source], on)))


def _built(layers: int) -> object:
    rng, flow = np.random.default_rng(0), network_input(16, 16, 8)
    for _ in range(layers):
        flow = flow.conv(rng.normal(0, 0.17, (8, 3, 3, 8))).relu()
    samples = list(rng.random((20, 16, 16, 8), np.float32))
    # A hundred random layers leave little but noise, and only the time matters here.
    options = Options(board="pico2", calibrate=samples, accept_poor=True)
    return compile_network(flow, "built.rcb", options)


def _cases() -> Iterator[_Case]:
    yield _Case("help", "", "--help", None)
    yield _Case("demo", "", "demo", run_demo)
    yield _Case("check", "digits", "check digits.tflite", partial(check_model, "digits.tflite"))
    yield _compiling("compile", "digits", "digits.tflite", "digits.rcb", camera="gray:28x28")
    yield _compiling("compile, viper", "digits", "digits.tflite", "viper.rcb", kernels="viper")
    for size in _SIZES:
        bundle = f"{size}.rcb"
        scanning = {"input_size": size, "camera": f"gray:{size}", "source": "stream"}
        yield _compiling("compile", size, "finder.tflite", bundle, **scanning)
        yield _Case("inspect", size, f"inspect {bundle}", partial(inspect_bundle, bundle))
        yield _Case("inspect --html", size, f"inspect {bundle} --html page.html", None)
        yield _Case("profile", size, f"profile {bundle}", partial(profile_bundle, bundle))
        yield _running("run", f"{size}, a 12-megapixel JPEG", bundle, "photo.jpg")
    for size, arena in (("64x48", 3000), ("200x152", 9000)):
        tiled = {"input_size": size, "arena": arena, "weights": "mapped"}
        yield _compiling("compile in tiles", size, "finder.tflite", "tiled.rcb", **tiled)
    for layers in (10, 100):
        yield _Case("build and calibrate", f"{layers} layers", "", partial(_built, layers))
    for count in (10, 100):
        folder, size = f"photos{count}", f"{count} pictures"
        yield _running("run", size, "digits.rcb", folder)
        scoring = partial(evaluate_bundle, "digits.rcb", folder)
        yield _Case("eval", size, f"eval digits.rcb {folder}", scoring)
    yield _running("run --on cpython, viper", "1 picture", "viper.rcb", "photos10/0", "cpython")
    for side in (1, 4):
        frame, size = f"frame{side}.raw", f"{320 * side}x{240 * side}"
        previewing = partial(preview_frame, frame, f"rgb565:{size}", "preview.png")
        yield _Case("preview", size, f"preview {frame} --camera rgb565:{size}", previewing)
    exporting = partial(export_folder, "exported", ["digits.rcb"])
    yield _Case("export", "digits", "export exported digits.rcb", exporting)


def _seconds(function: Callable[[], object]) -> float:
    """CPU time, which other work on the machine hardly changes. Windows omits child processes."""
    before, children = time.process_time(), sum(os.times()[2:4])
    function()
    return time.process_time() - before + sum(os.times()[2:4]) - children


def benchmark_host(request: Request) -> Iterator[Row]:
    """A row for each case. The CLI starts afresh each time; the functions share this process."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _write_inputs()
        for feature, size, command, function in request.each(_cases()):
            arguments = [sys.executable, "-m", "rowcast_tools", *command.split()]
            cli = partial(subprocess.run, arguments, check=True, stdout=subprocess.DEVNULL)
            yield {
                "feature": feature,
                "input": size,
                "CLI_seconds": _seconds(cli) if command else None,
                "function_seconds": _seconds(function) if function else None,
            }
