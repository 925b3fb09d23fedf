"""Compiles a few bundles that between them use every viper kernel, hook and instruction set.

Run `PYTHONPATH=host_tools:tests python -m support.released_bundles` once, when a format version is
released. The archive then stays as it is, so that the tests prove that later code still opens it.
"""

import tempfile
import zipfile
from pathlib import Path

import numpy as np

from rowcast import layout
from rowcast.bundle import Bundle
from rowcast.kernels import KERNELS
from rowcast_tools import Options, compile_model, compile_network, feature_plane, network_input
from support import TESTS, onnx_cases
from support import flow_ops as ops
from support.random_layers import conv, dense, depthwise, image
from support.random_models import EDGE_MODELS

FOLDER = TESTS / "released"
FORMATS = ("gray", "rgb888", "rgb565be", "yuyv", "bayer-rggb")


def _for_kernels():
    """Yields a name, a model and options for each case that might use another kernel.

    A new kernel needs one more line here, and `bundles` names any that has none.
    """
    yield from ((name, model(), {}) for name, model in EDGE_MODELS.items())
    stem = conv(image(6, 8, 2), 8)
    yield "log softmax", ops.log_softmax(stem).to_bytes(), {}
    yield "arg max", ops.arg_max(stem, 3).to_bytes(), {}
    sums = stem.samples.cumsum(4), [stem.integers(3)], "CumsumOptions", {}
    yield "cumulative sum", stem.then("CUMSUM", *sums).to_bytes(), {}
    yield "divide", ops.binary("DIV", stem, conv(stem, 8)).to_bytes(), {}
    yield "mean of a map", stem.mean(1, 2).to_bytes(), {"arena": "min"}
    yield "maximum of a map", ops.reduce_max(stem, 1, 2).to_bytes(), {"arena": "min"}
    yield (
        "dense by rows",
        dense(stem.reshape(1, -1), 2).to_bytes(),
        {"arena": "min", "weights": "mapped"},
    )
    yield "average of a map", stem.pool("AVERAGE", (6, 8), padding="VALID").to_bytes(), {}
    for channels in (1, 3):
        model = conv(image(6, 8, channels), 2).to_bytes()
        cameras = [{"camera": f"{name}:20x14"} for name in FORMATS]
        cameras += [{**camera, "warp": True} for camera in cameras[:3]]
        cameras.append({"camera": "int16:8x6", "thermal_range": "0,900"})
        cameras.append({"camera": "gray:8x6", "contrast": "auto"})
        if channels == 3:
            cameras.append({"camera": "rgb888:8x6", "mean": "0.2,0.3,0.4"})
        for number, camera in enumerate(cameras):
            yield f"camera {number} to {channels}", model, {**camera, "pixel_range": "0,1"}


def _for_plans():
    """Yields a name, a model and options for each kind of plan and each instruction set."""
    flow = conv(depthwise(conv(image(12, 32, 1), 32, 1)), 2, 1)
    classifier = dense(flow.reshape(1, -1), 8).to_bytes()
    yield "passes", classifier, {"ram": "min", "method": "page", "tap": ("4",)}
    yield "tiles", flow.to_bytes(), {"arena": 3600, "weights": "mapped"}
    yield "pieces", flow.to_bytes(), {"pieces": 4000, "by_rows": ("output0",)}
    yield "split calls", conv(image(1, 16, 16), 16).to_bytes(), {"call_ms": 1}
    yield "endless", conv(image(9, 1, 3), 2, (3, 1)).to_bytes(), {"source": "endless"}
    for board in ("pico", "pyboard", "pico2-riscv", "esp32"):
        yield f"native {board}", classifier, {"board": board, "kernels": "native"}


def _compiled(folder, cases):
    source, bundle = folder / "net.tflite", folder / "net.rcb"
    for name, model, options in cases:
        source.write_bytes(model)
        compile_model(source, bundle, Options(**{"kernels": "viper", **options}))
        yield name, bundle.read_bytes()


def _beyond_tflite(folder):
    """Two kinds of layer come only from ONNX or from a network that is written in Python."""
    bundle = folder / "net.rcb"
    net, source = onnx_cases.made("transformer written out", folder)
    compile_model(source, bundle, Options(kernels="viper", calibrate=net.samples()))
    yield "spatial transformer", bundle.read_bytes()
    rng = np.random.default_rng(0)
    plane = feature_plane([network_input(8, 8, 1)], rng.normal(0, 0.3, (1, 3, 3)))
    samples = list(rng.normal(size=(40, 1, 8, 8, 1)).astype(np.float32))
    compile_network([plane], bundle, Options(kernels="viper", calibrate=samples))
    yield "feature plane", bundle.read_bytes()


def bundles(folder):
    """Returns every plan's bundle by name, and the smallest bundle that uses each kernel."""
    chosen, missing = dict(_compiled(folder, _for_plans())), set(KERNELS)
    candidates = [*_compiled(folder, _for_kernels()), *_beyond_tflite(folder)]
    for name, data in sorted(candidates, key=lambda each: len(each[1])):
        kernels = Bundle(data).manifest()["kernels"]
        if missing.intersection(kernels):
            chosen[name] = data
            missing.difference_update(kernels)
    assert not missing, f"add cases that use {sorted(missing)}"
    return chosen


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        made = bundles(Path(scratch))
    FOLDER.mkdir(exist_ok=True)
    with zipfile.ZipFile(FOLDER / f"format{layout.FORMAT_VERSION}.zip", "x") as archive:
        for name, data in sorted(made.items()):
            archive.writestr(zipfile.ZipInfo(f"{name}.rcb"), data, zipfile.ZIP_DEFLATED, 9)
