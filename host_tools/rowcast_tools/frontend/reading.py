"""Reads a model's file, in any format that Rowcast knows, as a program."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..errors import RowcastError
from ..ir.graph import Graph
from ..ir.heads import Decoder
from ..ir.program import OwnPixels, Program
from ..options.model import ModelOptions
from ..pictures.tones import normalisation_of, with_own_pixels
from .exports import describe_foreign, saved_model
from .floats.joins import with_box_fractions
from .floats.steps import Network
from .labels import class_counts, labels_for, suit
from .layouts import Dimensions
from .limits import MAX_FILE_BYTES
from .metadata import Metadata
from .packages import Unpacked, from_archive, from_folder, from_source_code, is_archive
from .problems import ModelError
from .quantizer.programs import program_of
from .quantizer.samples import picture_shape
from .tflite import import_tflite, is_float, is_tflite, prepared_model, read_float_tflite
from .tflite.exactness import departures
from .tflite.metadata import read_metadata
from .tflite.tensors import IN_FLOATS

__all__ = ["Source", "import_model", "load_program", "program_from", "read_source"]

_ONNX_START = b"\x08"  # the tag of the first field, its version
_FROM_FLOATS = "The model has layers in float, so Rowcast quantises all of it"
_FROM_ONNX = "The model is ONNX, and runs in TFLite Micro's int8 arithmetic"


class Source(NamedTuple):
    """A model as its file has it, with whatever came with it."""

    name: str
    model: Graph | Network
    metadata: Metadata = Metadata()
    inexact: Sequence[str] = ()  # why its results may not be TFLite Micro's, bit for bit
    decoder: Decoder | None = None  # what stands in for an op that was taken off its end


def import_model(path: Path, options: ModelOptions | None = None) -> Graph:
    """Raises `RowcastError`, with every problem that it finds, for a model that cannot run."""
    return load_program(path, options or ModelOptions()).graph


def load_program(path: Path, options: ModelOptions) -> Program:
    return program_from(read_source(path, options), options)


def program_from(source: Source, options: ModelOptions) -> Program:
    name, model, metadata, inexact, decoder = source
    labels, pixels = metadata.labels, _suited(metadata.pixels, model)
    if isinstance(model, Graph):
        program = Program(model)
    else:
        program = program_of(model, with_own_pixels(options, pixels), name, labels)
    program = replace(program, decoder=decoder, inexact=inexact, own_pixels=pixels)
    graph = program.graph
    if options.labels is not None:
        return replace(program, labels=labels_for(graph, options.labels))
    if labels and len(graph.outputs[0].shape) == 4 and len(labels) + 1 == class_counts(graph)[0]:
        # Edge Impulse's C++ library leaves out the first class of a FOMO heat map.
        labels = ["background", *labels]
    if labels and (metadata.labels_must_suit or suit(graph, labels)):
        return replace(program, labels=labels_for(graph, labels))
    return program


def _suited(pixels: OwnPixels | None, model: Graph | Network) -> OwnPixels | None:
    """Metadata is written by hand, so an input's quantisation has the last word where it tells."""
    if pixels is None:
        return None
    if isinstance(model, Network):
        shape = picture_shape(model)
        return pixels if shape and {len(pixels.mean), len(pixels.std)} <= {1, shape[2]} else None
    tensor, plain = model.nodes[model.input.node].tensor, ModelOptions()
    with suppress(RowcastError):
        normalisation_of(with_own_pixels(plain, pixels), tensor)
        return None if normalisation_of(plain, tensor) else pixels
    return None


def read_source(path: Path, options: ModelOptions) -> Source:
    source = _source_in(path, options)
    if not options.box_fractions:
        return source
    if isinstance(source.model, Graph):
        raise RowcastError("--box-fractions is for float models, and this is int8. Leave it out.")
    return source._replace(model=with_box_fractions(source.model, picture_shape(source.model)))


def _source_in(path: Path, options: ModelOptions) -> Source:
    try:
        data, place, around = _unpacked(path)
    except OSError as error:
        raise RowcastError(
            f"Cannot read {error.filename or path}: {error.strerror}. "
            "Give the path of a model's file, or of the zip or folder that holds it."
        ) from error
    if is_tflite(data):
        source = _read_tflite(data, str(path), options)
        return source._replace(metadata=around.over(read_metadata(data)))
    if foreign := describe_foreign(path, data):
        raise RowcastError(f"{path} is {foreign}")
    if _is_onnx(place, data):
        network, metadata = _read_onnx(data, place, options)
        return Source(str(path), network, around.over(metadata), [_FROM_ONNX])
    raise RowcastError(f"{path} is not a TFLite model or an ONNX one. Convert it to either.")


def _is_onnx(path: Path, data: bytes) -> bool:
    return data.startswith(_ONNX_START) or path.suffix.lower() == ".onnx"


def _unpacked(path: Path) -> Unpacked:
    if (path / "saved_model.pb").is_file():
        raise RowcastError(f"{path} is {saved_model(path)}")
    if path.is_dir():
        return from_folder(path)
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if not data:
        raise RowcastError(f"{path} is empty. Export or download the model again.")
    if len(data) > MAX_FILE_BYTES:
        raise RowcastError(
            f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB. Use a smaller model."
        )
    if is_archive(data):
        return from_archive(path, data)
    is_known = is_tflite(data) or _is_onnx(path, data) or describe_foreign(path, data)
    return (not is_known and from_source_code(path, data)) or Unpacked(data, path)


def _read_tflite(data: bytes, name: str, options: ModelOptions) -> Source:
    model = prepared_model(data, name, *_ends(options))
    try:
        if not is_float(model):
            return Source(
                name,
                import_tflite(model, name).graph,
                inexact=departures(model),
                decoder=model.decoder,
            )
    except ModelError as error:
        if all(finding.cause != IN_FLOATS.cause for finding in error.findings):
            raise
    return Source(
        name, read_float_tflite(model, name), inexact=[_FROM_FLOATS], decoder=model.decoder
    )


def _read_onnx(data: bytes, path: Path, options: ModelOptions) -> tuple[Network, Metadata]:
    try:
        from .onnx import onnx_metadata, read_onnx
    except ModuleNotFoundError as error:
        raise RowcastError(
            f"{path} is an ONNX model, and reading it needs the package {error.name}. "
            "Install it with: pip install 'rowcast[onnx]'"
        ) from None
    return read_onnx(data, path, *_ends(options)), onnx_metadata(data)


def _ends(options: ModelOptions) -> tuple[Dimensions | None, Sequence[str]]:
    """The input's shape and the outputs' names, where the options set them."""
    outputs = options.output_tensor
    return _parse_shape(options.input_shape), [outputs] if isinstance(outputs, str) else outputs


def _parse_shape(shape: str | Sequence[int] | None) -> Dimensions | None:
    if shape is None:
        return None
    sizes = re.split(r"\s*[xX,]\s*", shape.strip("[]() ")) if isinstance(shape, str) else shape
    if not all(re.fullmatch(r"[1-9][0-9]{0,8}", str(size)) for size in sizes):
        raise RowcastError(f"--input-shape cannot be {shape}. Write it like 1x3x96x96.")
    return tuple(map(int, sizes))
