"""Compiles a few bundles that between them use every viper kernel, hook and instruction set.

Run `PYTHONPATH=host_tools:tests python -m support.released_bundles` once, when a format version is
released. The archive then stays as it is, so that the tests prove that later code still opens it.
"""

import zipfile

from rowcast import layout
from rowcast.bundle import Bundle
from rowcast.kernels import KERNELS
from rowcast_tools import Options
from rowcast_tools.commands.benchmarking.ops import OP_NAMES, op_graph
from rowcast_tools.compiler.pipeline import compile_program
from rowcast_tools.frontend.tflite import import_tflite
from rowcast_tools.ir.program import Program
from support import TESTS
from support.random_layers import conv, dense, depthwise, image

FOLDER = TESTS / "released"
FORMATS = ("gray", "rgb888", "rgb565be", "yuyv", "bayer-rggb")


def _graph(flow):
    return import_tflite(flow.to_bytes()).graph


def _for_kernels():
    yield from ((name, op_graph(name), {}) for name in OP_NAMES)
    stem = conv(image(6, 8, 2), 8)
    yield (
        "dense by rows",
        _graph(dense(stem.reshape(1, -1), 2)),
        {"arena": "min", "weights": "mapped"},
    )
    yield "average of a map", _graph(stem.pool("AVERAGE", (6, 8), padding="VALID")), {}
    for channels in (1, 3):
        graph = _graph(conv(image(6, 8, channels), 2))
        cameras = [{"camera": f"{name}:20x14"} for name in FORMATS]
        cameras += [{**camera, "warp": True} for camera in cameras[:3]]
        cameras.append({"camera": "int16:8x6", "thermal_range": "0,900"})
        cameras.append({"camera": "gray:8x6", "contrast": "auto"})
        if channels == 3:
            cameras.append({"camera": "rgb888:8x6", "mean": "0.2,0.3,0.4"})
        for number, camera in enumerate(cameras):
            yield f"camera {number} to {channels}", graph, {**camera, "pixel_range": "0,1"}


def _for_plans():
    flow = conv(depthwise(conv(image(12, 32, 1), 32, 1)), 2, 1)
    classifier = _graph(dense(flow.reshape(1, -1), 8))
    yield "passes", classifier, {"ram": "min", "method": "page", "tap": ("4",)}
    yield "tiles", _graph(flow), {"arena": 3600, "weights": "mapped"}
    yield "pieces", _graph(flow), {"pieces": 4000, "by_rows": ("output0",)}
    yield "split calls", _graph(conv(image(1, 16, 16), 16)), {"call_ms": 1}
    yield "endless", _graph(conv(image(9, 1, 3), 2, (3, 1))), {"source": "endless"}
    for board in ("pico", "pyboard", "pico2-riscv", "esp32"):
        yield f"native {board}", classifier, {"board": board, "kernels": "native"}


def _compiled(cases):
    for name, graph, options in cases:
        program = Program(graph)
        yield name, compile_program(program, Options(**{"kernels": "viper", **options}))


def bundles():
    chosen, missing = dict(_compiled(_for_plans())), set(KERNELS)
    for name, data in sorted(_compiled(_for_kernels()), key=lambda each: len(each[1])):
        kernels = Bundle(data).manifest()["kernels"]
        if missing.intersection(kernels):
            chosen[name] = data
            missing.difference_update(kernels)
    assert not missing, f"add cases that use {sorted(missing)}"
    return chosen


if __name__ == "__main__":
    made = bundles()
    FOLDER.mkdir(exist_ok=True)
    with zipfile.ZipFile(FOLDER / f"format{layout.FORMAT_VERSION}.zip", "w") as archive:
        for name, data in sorted(made.items()):
            archive.writestr(zipfile.ZipInfo(f"{name}.rcb"), data, zipfile.ZIP_DEFLATED, 9)
