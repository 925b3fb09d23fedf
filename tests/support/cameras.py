"""Float references for what a camera should give a model, and ways to see what it gave."""

import subprocess

import numpy as np
from scipy import ndimage

from rowcast_tools.codegen.board_package.build import runtime_files
from rowcast_tools.commands.running.local import run_in_emulator
from rowcast_tools.device.micropython_version import QUESTION, firmware_of
from rowcast_tools.emulator.engine import EmulatedEngine
from rowcast_tools.ir.graph import Graph, Node, Port
from rowcast_tools.ir.ops.elementwise import Frame, Reshape
from rowcast_tools.ir.tensors import Shape, Tensor
from support import unix_port
from support.bundles import build

NATIVE_BOARDS = ("pico", "pyboard", "pico2-riscv", "esp32")
LUMA = (0.299, 0.587, 0.114)
PIXEL_BYTES = {"gray": 1, "bayer": 1, "rgb888": 3, "bgr888": 3, "float32": 4}


def mirror(shape, scale=1 / 255, zero_point=-128):
    """A model that returns its own input, so that a test can see what the camera gave it."""
    tensor = Tensor(Shape(*shape), scale, zero_point)
    nodes = (Node("frame", Frame(), (), Tensor(tensor.shape)), Node("in", Reshape(), (0,), tensor))
    ports = [Port("in", 1, (1, *shape), dtype) for dtype in ("uint8", "int8")]
    return Graph(nodes, ports[0], (ports[1],))


def seen_by(bundle, frames, run=run_in_emulator, **settings):
    """Runs a bundle of `mirror`, and returns the pixel values that it saw in each frame."""
    shape = bundle.report["outputs"][0]["shape"][1:]
    raws = run(bundle, frames, **settings)
    return [np.frombuffer(raw[0], np.int8).astype(int).reshape(shape) + 128 for raw in raws]


def see(folder, frame, shape, run=run_in_emulator, **options):
    return seen_by(build(folder, mirror(shape), **options), [frame], run)[0]


def noise(name, width, height, seed=0):
    size = width * height * PIXEL_BYTES.get(name.partition("-")[0], 2)
    return np.random.default_rng(seed).bytes(size)


def decoded(frame, name, width, height, channels, video_range=False):
    """Decodes a frame to float pixels, by the public definition of its format."""
    data = np.frombuffer(frame, np.uint8).reshape(height, width, -1).astype(float)
    if name == "gray":
        return data.repeat(channels, 2)
    if name.startswith("rgb565"):
        words = np.frombuffer(frame, ">u2" if name.endswith("be") else "<u2").reshape(height, width)
        colours = 255 * np.dstack([words // 2048 / 31, words // 32 % 64 / 63, words % 32 / 31])
    elif name.endswith("888"):
        colours = data[..., [name.index(colour) for colour in "rgb"]]
    elif name.startswith("bayer"):
        sites = np.tile(np.array(list(name[-4:])).reshape(2, 2), (height, width))[:height, :width]
        cross, square = [[0, 1, 0], [1, 4, 1], [0, 1, 0]], np.outer([1, 2, 1], [1, 2, 1])
        planes = [
            ndimage.convolve(data[..., 0] * (sites == colour), kernel, mode="mirror") / 4
            for colour, kernel in zip("rgb", (square, cross, square), strict=True)
        ]
        colours = np.dstack(planes)
    else:
        y = data[..., name.index("y")]
        y = (y - 16) * 255 / 219 if video_range else y
        if channels == 1:
            return y[..., None]
        u, v = (data.reshape(height, -1, 4)[..., name.index(c)].repeat(2, 1) - 128 for c in "uv")
        u, v = (each * 255 / 224 if video_range else each for each in (u, v))
        colours = np.dstack([y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u])
        colours = colours.clip(0, 255)
    return colours if channels == 3 else (colours @ LUMA)[..., None]


def scaled(picture, width, height, scaler):
    if scaler == "area":
        rows, columns, channels = picture.shape
        tall = picture.repeat(height, 0).reshape(height, rows, columns, channels).mean(1)
        return tall.repeat(width, 1).reshape(height, width, columns, channels).mean(2)
    zoom = (height / picture.shape[0], width / picture.shape[1], 1)
    if scaler == "bilinear":
        return ndimage.zoom(picture, zoom, order=1, mode="nearest", grid_mode=True)
    rows, columns = (
        ((np.arange(count) + 0.5) * length / count).astype(int)
        for count, length in zip((height, width), picture.shape, strict=False)
    )
    return picture[rows][:, columns]


def assert_within_a_level(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 1


def warped(picture, x, y, border):
    """Samples at (x, y), where whole numbers are centres. A border of None repeats the edge."""
    rule = {"mode": "nearest"} if border is None else {"mode": "grid-constant", "cval": border}
    planes = np.moveaxis(picture.astype(float), 2, 0)
    return np.dstack([ndimage.map_coordinates(each, [y, x], order=1, **rule) for each in planes])


def on_micropython(folder, program, *paths):
    """Runs a program on the unix port, with `paths` to import from, and returns its output."""
    micropython = unix_port.find()

    def run(source):
        environment = {"MICROPYPATH": ":".join(map(str, ["", *paths, ".frozen"]))}
        command = [micropython, "-X", "heapsize=8M", "-c", source]
        process = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    (folder / "rowcast").mkdir(exist_ok=True)
    for name, data in runtime_files(firmware_of(run(QUESTION)).architecture).items():
        (folder / name).write_bytes(data)
    return run(program)


def emulated(bundle, manifest):
    """Pass this as `rowcast.load`'s engine to run the kernels on an emulated Pico."""
    return EmulatedEngine(bundle, manifest, "cortex-m0plus")
