"""How a user's pictures, raw frames and tensors become the bytes that `net.run` takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...errors import RowcastError
from ...ir.inputs import InputPlace
from ...ir.ops.elementwise import quantize
from ...ir.ops.pixels import levels, stored
from ...ir.report import Report
from ...ir.tensors import Int8Array, Int64Array, Shape, Tensor, from_stored
from ...options import Options
from ...passes.camera.seeing import pixels_seen
from ...pictures.files import (
    PICTURE_SUFFIXES,
    Picture,
    eight_bit_picture,
    encode_frame,
    is_jpeg_frame,
    open_picture,
    picture_of,
    scene_of,
)
from ...pictures.formats import THERMAL_TYPES, Camera, parse_camera
from ...pictures.geometry import geometry_of
from ...pictures.inputs import INPUT_SUFFIXES, files_in, fitted, read_frame, read_raw_frame
from ...pictures.tensors import Inputs, Sample, Tensors
from ...pictures.tones import ASK_FOR_RANGE, normalisation_of
from ...sounds.files import RAW_SUFFIXES, SOUND_SUFFIXES
from .aiming import View
from .hearing import frames_of_clip, takes_sound

Input = str | Path | Picture | bytes | bytearray | NDArray[Any] | Sample | Tensors


def inputs_of(report: Report) -> Inputs:
    port = report["input"]
    whole = port["name"], tuple(port["shape"]), port["dtype"], port["scale"], port["zero_point"]
    places = report["frames"].get("inputs") or [whole]
    return Inputs(
        [InputPlace(name, tuple(shape), *rest) for name, shape, *rest in places],
        InputPlace(*whole).size if len(places) == 1 else report["frame_bytes"],
    )


def suffixes_of(report: Report) -> tuple[str, ...]:
    """The kinds of file that count in a folder of inputs."""
    return (*SOUND_SUFFIXES, *RAW_SUFFIXES, ".npy") if takes_sound(report) else INPUT_SUFFIXES


def tables_in(path: Path, report: Report) -> list[Path]:
    """The spreadsheets and .npz files at that path. They never hold sound."""
    return [] if takes_sound(report) else inputs_of(report).files_of_samples(path)


def expand_inputs(inputs: Iterable[Input], report: Report) -> list[Input]:
    """A folder stands for its files, and a spreadsheet or an .npz file for its samples.

    For a model with state, a stack of tensors stands for its steps.
    """
    model = inputs_of(report)
    expanded: list[Input] = []
    for source in [inputs] if isinstance(inputs, (str, Path)) else inputs:
        if isinstance(source, (str, Path)) and (files := tables_in(Path(source), report)):
            expanded += [sample for path in files for sample in model.samples_in(path)]
        elif not isinstance(source, (str, Path)) or not Path(source).is_dir():
            expanded.append(source)
        elif files := files_in(Path(source), suffixes_of(report)):
            expanded += files
        else:
            raise RowcastError(
                f"{source} holds nothing to run. "
                f"Give a folder of {', '.join(suffixes_of(report))} files."
            )
    return [step for source in expanded for step in steps_of(source, report)]


def steps_of(source: Input, report: Report) -> Sequence[Input]:
    """The runs that one input makes, which are several only for a stack."""
    if "state_bytes" not in report or takes_sound(report):
        return [source]
    if isinstance(source, np.ndarray):
        steps = inputs_of(report).steps_of(source)
    elif isinstance(source, (str, Path)) and Path(source).suffix.lower() == ".npy":
        steps = inputs_of(report).steps_of(Path(source))
    else:
        steps = []
    if report.get("takes_sequences"):
        steps = [step._replace(follows=False) for step in steps]
    return steps if len(steps) > 1 else [source]


def _frame_of_array(array: NDArray[Any], camera: Camera) -> bytes | None:
    """Returns the array's bytes if it is a frame as the camera sends it, and otherwise None."""
    if camera.is_jpeg:
        return array.tobytes() if array.ndim == 1 and array.dtype == np.uint8 else None
    dtype = np.dtype(THERMAL_TYPES.get(camera.format, "u1"))
    shape = [camera.height, camera.width, camera.pixels.size // dtype.itemsize]
    sides = [side for side in array.shape if side > 1]
    if sides not in ([side for side in shape if side > 1], [math.prod(shape)]):
        return None
    # numpy's default types will do, so long as they hold the readings.
    exact = array.dtype.kind in "iu" and np.array_equal(array.astype(dtype), array)
    return array.astype(dtype).tobytes() if exact or array.dtype.kind == dtype.kind == "f" else None


class Intake:
    """Turns inputs into the frames that one bundle takes, and frames back into pictures."""

    def __init__(self, report: Report) -> None:
        self._frames, self._port = report["frames"], report["input"]
        self._report, self._frame_bytes = report, report["frame_bytes"]
        self._inputs = inputs_of(report)
        self.options = Options(**self._frames["settings"])
        self.camera = parse_camera(self._frames["camera"]) if self._frames["camera"] else None

    @property
    def shape(self) -> Shape:
        """The shape of the picture that the model takes."""
        if len(self._inputs.places) > 1:
            raise self._several_inputs()
        if takes_sound(self._report):
            raise RowcastError(
                "This network takes sound, so it has no pictures. Give it WAV files."
            )
        if not self._frames["picture"]:
            raise RowcastError("the model's input is not a picture. Give it as a .npy tensor.")
        return Shape(*self._frames["picture"])

    @property
    def _takes_jpeg(self) -> bool:
        return self.camera is not None and self.camera.is_jpeg

    def frame_of(self, source: Input) -> bytes:
        """Returns the bytes that `net.run` takes. Of a clip, they are its loudest step's."""
        if takes_sound(self._report):
            frames = frames_of_clip(self._report, source)
            return max(frames, key=lambda frame: float(np.frombuffer(frame, "<i2").std()))
        if isinstance(source, (str, Path)):
            return self._read(Path(source))
        if isinstance(source, Sample):
            tensor = source.frame.view(self._port["dtype"]).reshape(self._port["shape"])
            return self.frame_of_tensor(tensor)
        if isinstance(source, Mapping | tuple):
            frame, *others = self._inputs.frames_of(source)
            if others:
                raise RowcastError("The tensors are stacks of samples. Give one sample at a time.")
            return self.frame_of(Sample(Path(), 1, frame))
        if isinstance(source, Picture):
            return self.frame_of_picture(eight_bit_picture(source))
        if isinstance(source, np.ndarray):
            return self.frame_of_tensor(source)
        data, size = bytes(memoryview(source)), self._frame_bytes
        if len(data) != size and not self._takes_jpeg:
            raise RowcastError(f"A frame has {size:,} bytes, not {len(data):,}. Check its format.")
        return data

    def _read(self, path: Path) -> bytes:
        try:
            if path.suffix.lower() == ".npy":
                return self.frame_of_tensor(np.load(path, allow_pickle=False))
            if path.suffix.lower() in SOUND_SUFFIXES:
                raise RowcastError("this is sound. Compile the model with --microphone to hear it.")
            if path.suffix.lower() in PICTURE_SUFFIXES:
                if self.camera and self.camera.is_jpeg and is_jpeg_frame(path, self.camera):
                    return read_frame(path, self.camera)
                frame = self.camera or self.shape
                return self.frame_of_picture(open_picture(path, 2 * max(frame.height, frame.width)))
            return self._frame_of_raw_file(path)
        except RowcastError as error:
            raise RowcastError(f"{path}: {error}") from None
        except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
            raise RowcastError(
                f"Cannot read {path}: {error}. Give a picture, such as a PNG or JPEG, a raw frame "
                "or a .npy tensor."
            ) from None

    def frame_of_picture(self, picture: Picture) -> bytes:
        if camera := self.camera:
            scene = scene_of(picture, camera, geometry_of(camera, self.shape, self.options))
            return encode_frame(scene, camera, self.options)
        return self._frame_of_pixels(self._reordered(fitted(picture, self.shape, self.options)))

    def _frame_of_raw_file(self, path: Path) -> bytes:
        if self.camera:
            return read_frame(path, self.camera)
        dtype, values = np.dtype(self._port["dtype"]), math.prod(self._port["shape"])
        sizes = {values * dtype.itemsize: f"the {dtype} input tensor"}
        if self._frames["pixels"]:
            sizes[values] = self._frames["pixels"]
        data = read_raw_frame(path, sizes)
        if self._frames["pixels"] and len(data) == values:
            pixels = np.frombuffer(data, np.uint8).reshape(self.shape)
            return self._frame_of_pixels(self._reordered(pixels))
        return data

    def frame_of_tensor(self, tensor: NDArray[Any]) -> bytes:
        port, camera = self._port, self.camera
        is_input = list(tensor.shape) == port["shape"] and tensor.dtype.name == port["dtype"]
        if is_input and camera:
            return self._frame_showing(self._pixels_of(tensor), camera)
        if is_input:
            return tensor.astype(tensor.dtype.newbyteorder("<")).tobytes()
        if len(self._inputs.places) > 1:
            raise self._several_inputs()
        if camera and (frame := _frame_of_array(tensor, camera)):
            return frame
        raise RowcastError(
            f"the tensor is {tensor.dtype.name} of shape {tensor.shape}, but the model takes "
            f"{port['dtype']} of shape {tuple(port['shape'])}. Save it that way"
            + (f", or as a frame of {camera}." if camera else ".")
        )

    def _several_inputs(self) -> RowcastError:
        return RowcastError(
            f"the model has several inputs: {self._inputs.describe()}. Give them in an .npz file."
        )

    def pictures_seen(self, frames: Iterable[bytes], view: View | None = None) -> Iterator[Picture]:
        """What the model sees of each frame in turn, before its normalisation."""
        if self.camera:
            seen = pixels_seen(frames, self.camera, self.shape, self.options, view and view[2:])
        else:
            seen = (self._pixels_of(np.frombuffer(each, self._port["dtype"])) for each in frames)
        return (picture_of(self._reordered(pixels)) for pixels in seen)

    @property
    def _tensor(self) -> Tensor:
        return Tensor(self.shape, self._port["scale"], self._port["zero_point"])

    @property
    def _tables(self) -> Int8Array:
        normalisation = normalisation_of(self.options, self._tensor)
        if normalisation is None:
            raise RowcastError(
                "the model does not show what range of pixels it takes. Give its input as a .npy "
                f"tensor, or compile it again. {ASK_FOR_RANGE}"
            )
        return np.broadcast_to(normalisation.tables(self._tensor), (self.shape.channels, 256))

    def _reordered(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Converts from RGB to the model's order of colours, or back."""
        return pixels[..., ::-1] if self.options.channel_order == "bgr" else pixels

    def _frame_of_pixels(self, pixels: NDArray[np.uint8]) -> bytes:
        values, port = self._tables[np.arange(self.shape.channels), pixels], self._port
        values = values.transpose(2, 0, 1) if self._frames["planes"] else values
        if port["dtype"] == "float32":
            reals = (values.astype(np.int16) - port["zero_point"]) * port["scale"]
            return bytes(reals.astype("<f4").tobytes())
        return (stored(values).astype(np.uint8) if port["dtype"] == "uint8" else values).tobytes()

    def _pixels_of(self, tensor: NDArray[Any]) -> Int64Array:
        """Undoes the normalisation: finds the pixel values that come nearest to the tensor."""
        if tensor.dtype.name == "float32":
            tensor = quantize(tensor, self._tensor)
        values = from_stored(tensor.tobytes()) if tensor.dtype.name == "uint8" else tensor
        wanted = levels(np.arange(256)).astype(np.int64)[:, None]
        inverse: Int64Array = np.abs(self._tables[:, None] - wanted).argmin(2)
        if self._frames["planes"]:
            values = values.reshape(self.shape.channels, -1).T
        return inverse[np.arange(self.shape.channels), stored(values).reshape(self.shape)]

    def _frame_showing(self, pixels: Int64Array, camera: Camera) -> bytes:
        """Makes a frame that the model sees as these pixels. It is exact only without scaling."""
        geometry = geometry_of(camera, self.shape, self.options)
        rows, columns, (width, height) = geometry.rows, geometry.columns, geometry.size
        shown = self._reordered(pixels)[geometry.top :, geometry.left :][:height, :width]
        shown = shown.swapaxes(0, 1) if geometry.turned else shown
        shown = shown[:: -1 if rows.backwards else 1, :: -1 if columns.backwards else 1]
        part = picture_of(shown).resize((columns.length, rows.length), Image.Resampling.NEAREST)
        scene = Image.new(part.mode, (camera.width, camera.height))
        scene.paste(part, (columns.start, rows.start))
        return encode_frame(scene, camera, self.options)
