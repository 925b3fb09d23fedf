"""Compiles a few bundles that between them use every viper kernel, hook and instruction set.

Run `PYTHONPATH=host_tools:tests python -m support.released_bundles` once, when a format version is
released. The archive then stays as it is, so that the tests prove that later code still opens it.
For a dry run, give it another folder to write to.
"""

import re
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import rowcast
from rowcast import layout
from rowcast.kernels import KERNELS
from rowcast_tools import (
    Options,
    compile_model,
    compile_network,
    feature_plane,
    load_board,
    network_input,
)
from rowcast_tools.bundle.container import open_bundle
from rowcast_tools.targets.cores import CORES
from support import TESTS, onnx_cases, sounds
from support import flow_ops as ops
from support.onnx_models import Net
from support.random_layers import conv, dense, depthwise, image
from support.random_models import EDGE_MODELS
from support.recurrent_ops import FUSED_MODELS, RECURRENT_CASES, STEPPED_MODELS
from support.special_models import four_bits, two_inputs
from support.state_ops import STATEFUL_MODELS

FOLDER = TESTS / "released"
FORMATS = ("gray", "rgb888", "rgb565be", "yuyv", "bayer-rggb")
NATIVE_ONLY = {"quantize_by_guess"}  # no viper bundle uses these kernels
FORMAT_1_ONLY = {"stretch_contrast", "the lasting hook"}
NATIVE_CORES = [name for name, core in CORES.items() if core.native]
HOOKS = [
    path.stem
    for path in Path(rowcast.__file__).parent.glob("*.py")
    if re.search(r"^class Hook\(", path.read_text("utf-8"), re.MULTILINE)
]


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
    yield "fused LSTM", FUSED_MODELS["stacked"]().to_bytes(), {}
    yield "script", STEPPED_MODELS["loop"]().to_bytes(), {}
    for name in ("echo", "wide svdf"):
        yield name, STATEFUL_MODELS[name]().to_bytes(), {}
    wide = conv(image(16, 32, 1), 6, 1)
    total = wide.add(conv(wide, 6, 1))
    yield "add and look up", ops.unary(total, "TANH").to_bytes(), {}
    for name, flow in (("tables", wide), ("add and tables", total)):
        shifted = ops.unary(ops.binary("ADD", flow, ops.constant(flow, [-0.3, 0.6] * 3)), "TANH")
        chain = ops.binary("MUL", shifted, ops.constant(shifted, [0.9, -0.4] * 3))
        yield f"{name} by channel", chain.to_bytes(), {}
    floats = image(6, 8, 1, "float32").quantize(quantization=(0.1, 0)).to_bytes()
    yield "quantize by guess", floats, {"kernels": "native", "ram": "100K"}
    for channels in (1, 3):
        model = conv(image(6, 8, channels), 2).to_bytes()
        cameras = [{"camera": f"{name}:20x14"} for name in FORMATS]
        cameras += [{**camera, "warp": True} for camera in cameras[:3]]
        cameras += [{"camera": "jpeg:40x30"}, {"camera": "jpeg:40x30", "warp": True}]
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
    small = dense(conv(depthwise(conv(image(8, 8, 2), 8)), 16, stride=2), 10).to_bytes()
    for core in NATIVE_CORES:
        native = {"board": replace(load_board("pico"), core=core), "kernels": "native"}
        yield f"{core} resident", small, {**native, "ram": "100K", "weights": "mapped"}
        yield f"{core} streamed", small, {**native, "ram": "min", "method": "page"}
    yield "two cores", small, {"kernels": "native", "cores": 2}
    yield "held weights", small, {"kernels": "native", "ram": "100K", "weights": "file"}
    yield "two inputs", two_inputs()[1].to_bytes(), {}
    nibbles = four_bits(image(1, 1, 512).reshape(1, -1), "dense", (24, 512))
    yield "4-bit weights", nibbles.to_bytes(), {"weights": "file"}
    jpeg = {"camera": "jpeg:40x30", "pixel_range": "0,1", "kernels": "native", "ram": "min"}
    yield "stored decoder", flow.to_bytes(), {"decode": "centroids", "version": "1.0"}
    wake_word = {"microphone": "microwakeword", "kernels": "native"}
    yield "wake word", sounds.streaming().to_bytes(), wake_word
    yield "spoken words", sounds.spotting().to_bytes(), {"microphone": "micro-speech"}
    yield "native jpeg", conv(image(6, 8, 3), 2).to_bytes(), jpeg


def _made(path):
    """Returns a bundle's bytes, and the names of the kernels, hooks and code that it uses."""
    bundle = open_bundle(path)
    manifest = bundle.manifest
    uses = {*manifest["kernels"], *(f"the {name} hook" for name, *_ in manifest["hooks"])}
    if native := manifest.get("native"):
        code = bundle.report["code"]
        uses |= {name.rpartition("_")[0] for name in code["routines"]} & NATIVE_ONLY
        uses.add(f"{'resident' if code['resident'] else 'streamed'} {native['core']} code")
    return path.read_bytes(), uses


def _compiled(folder, cases):
    source, bundle = folder / "net.tflite", folder / "net.rcb"
    for name, model, options in cases:
        source.write_bytes(model)
        compile_model(source, bundle, Options(**{"kernels": "viper", **options}))
        yield name, *_made(bundle)


def _beyond_tflite(folder):
    """Some layers come only from ONNX, the quantiser, or a network that is written in Python."""
    bundle = folder / "net.rcb"
    net, source = onnx_cases.made("transformer written out", folder)
    compile_model(source, bundle, Options(kernels="viper", calibrate=net.samples()))
    yield "spatial transformer", *_made(bundle)
    rng = np.random.default_rng(0)
    plane = feature_plane([network_input(8, 8, 1)], rng.normal(0, 0.3, (1, 3, 3)))
    samples = list(rng.normal(size=(40, 1, 8, 8, 1)).astype(np.float32))
    compile_network([plane], bundle, Options(kernels="viper", calibrate=samples))
    yield "feature plane", *_made(bundle)
    net, gains = Net((1, 3, 4)), np.array([1, 99, 0.1, 5])
    hidden = net.HardSwish(net.MatMul("x", np.diag(gains / [1, 1000, 0.01, 1])))
    source = net.save(folder / "net.onnx", net.MatMul(hidden, np.diag(1 / gains)))
    samples = list(np.float32(rng.uniform(-1, 1, (20, 1, 3, 4)) * [1, 1000, 0.01, 1]))
    compile_model(source, bundle, Options(kernels="viper", calibrate=samples))
    yield "uneven features", *_made(bundle)
    for name in ("GRU", "GRU, reset after", "RNN"):
        shape, make = RECURRENT_CASES[name]
        net = Net(shape)
        source = net.save(folder / "net.onnx", make(net))
        compile_model(source, bundle, Options(kernels="viper", calibrate=net.samples()))
        yield name, *_made(bundle)


def bundles(folder):
    """Returns every plan's bundle by name, and the smallest bundle that uses each other part."""
    missing = {*KERNELS, *(f"the {name} hook" for name in HOOKS)} - FORMAT_1_ONLY
    missing |= {f"{kind} {core} code" for core in NATIVE_CORES for kind in ("resident", "streamed")}
    plans, chosen = [*_compiled(folder, _for_plans())], {}
    others = [*_compiled(folder, _for_kernels()), *_beyond_tflite(folder)]
    for case in plans + sorted(others, key=lambda each: len(each[1])):
        name, data, uses = case
        if case in plans or missing & uses:
            chosen[name] = data
            missing -= uses
    assert not missing, f"add cases that use {sorted(missing)}"
    return chosen


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        made = bundles(Path(scratch))
    folder = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"format{layout.FORMAT_VERSION}.zip", "x") as archive:
        for name, data in sorted(made.items()):
            archive.writestr(zipfile.ZipInfo(f"{name}.rcb"), data, zipfile.ZIP_DEFLATED, 9)
