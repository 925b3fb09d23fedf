"""What a bundle's frames hold, and how a user's input files become frames."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .errors import RowcastError
from .graph import Graph, Tensor, from_stored, to_stored
from .ops import Lookup
from .options import Options
from .stage import Program

_FORMATS = {1: "gray", 3: "rgb888"}
_PIXEL_RANGES = ((0, 1), (-1, 1), (0, 255), (-128, 127))


def _pixel_range(tensor: Tensor) -> tuple[int, int] | None:
    """The usual range that the quantisation spans. Then the 256 pixel values are its 256 levels."""
    low, high = (tensor.scale * (level - tensor.zero_point) for level in (-128, 127))
    for usual in _PIXEL_RANGES:
        if max(abs(low - usual[0]), abs(high - usual[1])) <= 1.01 * tensor.scale:
            return usual
    return None


def _native_camera(graph: Graph) -> str | None:
    tensor = graph.nodes[graph.input.node].tensor
    height, width, channels = tensor.shape
    if channels in _FORMATS and _pixel_range(tensor):
        return f"{_FORMATS[channels]}:{width}x{height}"
    return None


def attach_camera(program: Program, options: Options) -> Program:
    model, camera = program.graph, options.camera
    tensor = model.nodes[model.input.node].tensor
    frames = {
        "camera": camera,
        "pixels": _native_camera(model),
        "pixel_range": _pixel_range(tensor),
    }
    return replace(
        program, graph=_with_camera(model, camera), report={**program.report, "frames": frames}
    )


def _with_camera(graph: Graph, camera: str | None) -> Graph:
    """The graph that takes that camera's pixels in place of the model's own input."""
    if camera is None:
        return graph
    native = _native_camera(graph)
    if camera != native:
        remedy = f"Use --camera {native}" if native else "Leave --camera out, and pass its tensor"
        raise RowcastError(f"This model cannot take frames of {camera}. {remedy}.")
    frame, first, *rest = graph.nodes
    unchanged = Lookup(from_stored(bytes(range(256))))
    nodes = (replace(frame, tensor=Tensor(first.tensor.shape)), replace(first, op=unchanged))
    return replace(graph, nodes=(*nodes, *rest))


def read_frame(path: str | Path, report: Mapping[str, Any]) -> bytes:
    """The bytes that `net.run` takes, from a picture, a raw frame or a .npy tensor."""
    path = Path(path)
    try:
        if path.suffix.lower() == ".npy":
            return frame_of_tensor(np.load(path, allow_pickle=False), report)
        if path.suffix.lower() in Image.registered_extensions():
            return _frame_of_pixels(_read_picture(path, report), report)
        return _frame_of_raw(path.read_bytes(), report)
    except RowcastError as error:
        raise RowcastError(f"{path}: {error}") from None
    except (OSError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise RowcastError(
            f"Cannot read {path}: {error}. Give a picture, a raw frame or a .npy tensor."
        ) from None


def frame_of_tensor(tensor: NDArray[Any], report: Mapping[str, Any]) -> bytes:
    port = report["input"]
    if list(tensor.shape) != port["shape"] or tensor.dtype.name != port["dtype"]:
        raise RowcastError(
            f"the tensor is {tensor.dtype.name} of shape {tensor.shape}, but the model takes "
            f"{port['dtype']} of shape {tuple(port['shape'])}. Save it that way."
        )
    if not report["frames"]["camera"]:
        return tensor.astype(tensor.dtype.newbyteorder("<")).tobytes()
    if port["dtype"] == "float32":
        tensor = np.clip(np.rint(tensor / port["scale"]) + port["zero_point"], -128, 127)
    return tensor.tobytes() if port["dtype"] == "uint8" else to_stored(tensor)


def _read_picture(path: Path, report: Mapping[str, Any]) -> bytes:
    pixels = re.fullmatch(r"(\w+):(\d+)x(\d+)", report["frames"]["pixels"] or "")
    if not pixels:
        raise RowcastError(
            "the model does not say what range of pixels it takes. Give its input as a .npy tensor."
        )
    with Image.open(path) as opened:
        picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture = picture.convert("L" if pixels[1] == "gray" else "RGB")
    size = (int(pixels[2]), int(pixels[3]))
    return ImageOps.fit(picture, size, Image.Resampling.BILINEAR).tobytes()


def _frame_of_raw(data: bytes, report: Mapping[str, Any]) -> bytes:
    frame_bytes, values = (int(np.prod(layer["shape"])) for layer in report["layers"][:2])
    if report["frames"]["pixels"] and len(data) == values:
        return _frame_of_pixels(data, report)
    if len(data) != frame_bytes:
        expected = report["frames"]["pixels"] or f"the {report['input']['dtype']} input tensor"
        raise RowcastError(
            f"the frame has {len(data):,} bytes, but {expected} takes "
            f"{values if report['frames']['pixels'] else frame_bytes:,}. Check its size and format."
        )
    return data


def _frame_of_pixels(pixels: bytes, report: Mapping[str, Any]) -> bytes:
    port = report["input"]
    if report["frames"]["camera"] or port["dtype"] == "uint8":
        return pixels
    levels = from_stored(pixels)
    if port["dtype"] == "int8":
        return levels.tobytes()
    reals = (levels.astype(np.int16) - port["zero_point"]) * port["scale"]
    return bytes(reals.astype("<f4").tobytes())
