"""Reads a TFLite flatbuffer into dataclasses. No other module touches the file's offsets."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags
from numpy.typing import NDArray

from ...ir.heads import Decoder
from ..layouts import Dimensions
from ..limits import MAX_OPERATORS, MAX_RANK, MAX_TENSOR_VALUES, MAX_TENSORS
from ..problems import Problem, printable
from .sparsity import Compressed, Sparsity

NOT_IN_FILE = -1  # the index of a tensor that a rewrite made

_SCHEMA_VERSION = 3
_ABSENT = -1
_MAX_OPERANDS = 1024
_MAX_CUSTOM_BYTES = 4096  # The only custom options that are read take a few hundred.
_MAX_NAME_BYTES = 65_536
# Where a vtable lists the first field that this schema's QuantizationParameters lacks.
_FIRST_UNKNOWN_QUANTIZATION_SLOT = 18
_SLOTS_CHECKED = 16
_BUILTIN_CODE_SLOT = 10
_VECTOR_OPTIONS = ("NewShape", "SqueezeDims")
_TEXT_OPTIONS = ("Container", "SharedName")
_SUBGRAPH_OPTION = "SubgraphIndex"  # how the name of each option that refers to a subgraph ends
_MAX_SUBGRAPHS, _MAX_NESTING = 256, 8
_DAMAGED = "The file is truncated or damaged"
_FETCH_AGAIN = "Download or export the model again."


@dataclass(frozen=True, eq=False)
class FileTensor:
    index: int
    name: str
    dimensions: Dimensions
    dtype: str
    data: memoryview
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    quantized_axis: int
    has_unknown_quantization: bool
    free_axes: tuple[int, ...]  # those past the batch for which the file has no size
    sparsity: Sparsity | None
    is_variable: bool
    is_loose: bool = False  # its dimensions are only a placeholder


@dataclass(frozen=True, eq=False)
class FileOperator:
    """`options` holds the scalar options by the schema's names. Omitted inputs are None."""

    index: int
    kind: str
    is_custom: bool
    inputs: tuple[FileTensor | None, ...]
    outputs: tuple[FileTensor, ...]
    options: Mapping[str, float]
    vectors: Mapping[str, Sequence[int]] = field(default_factory=dict)
    defaults: Mapping[str, float] = field(default_factory=dict)  # of the options
    custom_options: bytes = b""
    texts: Mapping[str, bytes] = field(default_factory=dict)  # the options that are strings
    subgraphs: Mapping[str, FileModel] = field(default_factory=dict)  # by the option that names it


@dataclass(frozen=True, eq=False)
class FileModel:
    operators: tuple[FileOperator, ...]
    inputs: tuple[FileTensor, ...]
    outputs: tuple[FileTensor, ...]
    decoder: Decoder | None = None  # what stands in for an op that was taken off its end


def is_tflite(data: bytes) -> bool:
    return data[4:8] == b"TFL3"


def read_model(data: bytes) -> FileModel:
    """The main subgraph, with every index and size checked. Raises `Problem`."""
    try:
        return _model(tflite.Model.GetRootAs(data), memoryview(data))
    except (struct.error, ValueError, TypeError, IndexError, OverflowError) as error:
        # The generated accessors check nothing, so a wild offset surfaces as any of these.
        raise Problem(_DAMAGED, _FETCH_AGAIN) from error


@cache
def enum_names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


def _model(model: Any, data: memoryview) -> FileModel:
    if model.Version() != _SCHEMA_VERSION:
        raise Problem(f"The schema version is {model.Version()}, not {_SCHEMA_VERSION}")
    return _subgraph(0, model, data, {}, 0)


def _subgraph(
    number: int, model: Any, data: memoryview, known: dict[int, FileModel], depth: int
) -> FileModel:
    """Its operators hold the subgraphs that they call. `known` has those that have been read."""
    if number in known:
        return known[number]
    _limited(depth, _MAX_NESTING, "subgraphs within each other")
    _limited(len(known), _MAX_SUBGRAPHS, "subgraphs")

    def with_subgraphs(operator: FileOperator) -> FileOperator:
        called = {
            name: _subgraph(int(index), model, data, known, depth + 1)
            for name, index in operator.options.items()
            if name.endswith(_SUBGRAPH_OPTION)
        }
        return replace(operator, subgraphs=called) if called else operator

    graph = model.Subgraphs(_index(number, model.SubgraphsLength(), "subgraph"))
    tensor_count = _limited(graph.TensorsLength(), MAX_TENSORS, "tensors")
    operator_count = _limited(graph.OperatorsLength(), MAX_OPERATORS, "operators")
    tensors = [_tensor(index, graph.Tensors(index), model, data) for index in range(tensor_count)]
    operators = (_operator(i, graph.Operators(i), model, tensors) for i in range(operator_count))
    known[number] = FileModel(
        tuple(map(with_subgraphs, operators)),
        tuple(_at(tensors, index) for index in _operands(graph, "Inputs")),
        tuple(_at(tensors, index) for index in _operands(graph, "Outputs")),
    )
    return known[number]


def _tensor(index: int, tensor: Any, model: Any, data: memoryview) -> FileTensor:
    shape = _vector(tensor, "Shape")
    _limited(len(shape), MAX_RANK, "axes in one tensor")
    # A dynamic batch runs as a batch of one.
    dimensions = tuple(1 if (axis, n) == (0, -1) else n for axis, n in enumerate(shape.tolist()))
    _limited(math.prod(dimensions), MAX_TENSOR_VALUES, "values in one tensor")
    signature = _vector(tensor, "ShapeSignature")[:MAX_RANK].tolist()
    quantization = tensor.Quantization()
    return FileTensor(
        index,
        _text(tensor.Name()),
        dimensions,
        enum_names(tflite.TensorType).get(tensor.Type(), f"type {tensor.Type()}").lower(),
        _buffer(model.Buffers(_index(tensor.Buffer(), model.BuffersLength(), "buffer")), data),
        scales=_vector(quantization, "Scale"),
        zero_points=_vector(quantization, "ZeroPoint"),
        quantized_axis=quantization.QuantizedDimension() if quantization else 0,
        has_unknown_quantization=bool(quantization) and _has_unknown_fields(quantization),
        free_axes=tuple(
            axis
            for axis, (free, size) in enumerate(zip(signature, dimensions, strict=False))
            if axis and free < 0 and size <= 1
        ),
        sparsity=_sparsity(tensor.Sparsity()),
        is_variable=tensor.IsVariable(),
        is_loose=min(signature, default=0) < 0 or not dimensions,
    )


def _sparsity(table: Any) -> Sparsity | None:
    if table is None:
        return None

    def indices(level: Any, name: str) -> NDArray[Any]:
        kind = enum_names(tflite.SparseIndexVector).get(getattr(level, f"{name}Type")(), "")
        found = getattr(level, name)()
        if found is None or not hasattr(tflite, kind):
            raise Problem(_DAMAGED, _FETCH_AGAIN)
        vector = getattr(tflite, kind)()
        vector.Init(found.Bytes, found.Pos)
        return _vector(vector, "Values")

    count = _limited(table.DimMetadataLength(), 2 * MAX_RANK, "axes in one tensor")
    levels = [
        Compressed(indices(level, "ArraySegments"), indices(level, "ArrayIndices"))
        if level.Format()
        else level.DenseSize()
        for level in map(table.DimMetadata, range(count))
    ]
    return Sparsity(_operands(table, "TraversalOrder"), _operands(table, "BlockMap"), levels)


def _has_unknown_fields(quantization: Any) -> bool:
    slots = (_FIRST_UNKNOWN_QUANTIZATION_SLOT + 2 * slot for slot in range(_SLOTS_CHECKED))
    return bool(quantization.DetailsType()) or any(map(quantization._tab.Offset, slots))


def _buffer(buffer: Any, data: memoryview) -> memoryview:
    # Some exporters append the data after the flatbuffer. Offsets 0 and 1 mean that they did not.
    start = buffer.Offset()
    if start <= 1:
        return _vector(buffer, "Data").data
    if start + buffer.Size() > len(data):
        raise Problem(_DAMAGED, _FETCH_AGAIN)
    return data[start : start + buffer.Size()]


def _operator(index: int, operator: Any, model: Any, tensors: list[FileTensor]) -> FileOperator:
    code = model.OperatorCodes(_index(operator.OpcodeIndex(), model.OperatorCodesLength(), "op"))
    # Exporters fill in the old field, the new one, or both. BuiltinCode() prefers the old one.
    new = code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags)
    number = max(new, code.DeprecatedBuiltinCode())
    is_custom = number == tflite.BuiltinOperator.CUSTOM
    builtin = enum_names(tflite.BuiltinOperator).get(number, f"Op number {number}")
    return FileOperator(
        index,
        _text(code.CustomCode()) if is_custom else builtin,
        is_custom,
        tuple(None if i == _ABSENT else _at(tensors, i) for i in _operands(operator, "Inputs")),
        tuple(_at(tensors, i) for i in _operands(operator, "Outputs")),
        *_options(operator),
        _vector(operator, "CustomOptions")[:_MAX_CUSTOM_BYTES].tobytes(),
        _texts(operator),
    )


def _texts(operator: Any) -> dict[str, bytes]:
    table = operator.BuiltinOptions()
    if table is None or operator.BuiltinOptionsType() != tflite.BuiltinOptions.VarHandleOptions:
        return {}
    options = tflite.VarHandleOptions()
    options.Init(table.Bytes, table.Pos)
    return {each: (getattr(options, each)() or b"")[:_MAX_NAME_BYTES] for each in _TEXT_OPTIONS}


def _options(operator: Any) -> tuple[dict[str, float], dict[str, list[int]], dict[str, float]]:
    """The scalar options, the vectors, and the scalars' defaults."""
    table, number = operator.BuiltinOptions(), operator.BuiltinOptionsType()
    if table is None or not number:
        return {}, {}, {}
    name = enum_names(tflite.BuiltinOptions).get(number, "")
    if not hasattr(tflite, name):
        return _newer_fields(table, 0), {}, {}
    options = getattr(tflite, name)()
    options.Init(table.Bytes, table.Pos)
    defaults, known = _schema_of(name)
    return (
        {each: getattr(options, each)() for each in defaults} | _newer_fields(table, known),
        {each: _operands(options, each) for each in _VECTOR_OPTIONS if hasattr(options, each)},
        defaults,
    )


@cache
def _schema_of(name: str) -> tuple[dict[str, float], int]:
    """The default of each scalar field of a table, and how many fields it has in all."""
    builder, kind = flatbuffers.Builder(), getattr(tflite, name)
    getattr(tflite, f"{name}Start")(builder)
    count = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    empty = kind.GetRootAs(builder.Output())
    fields = (each for each in vars(kind) if hasattr(tflite, f"{name}Add{each}"))
    values = {each: getattr(empty, each)() for each in fields if not hasattr(kind, f"{each}Length")}
    return {each: value for each, value in values.items() if isinstance(value, int | float)}, count


def _newer_fields(table: Any, known: int) -> dict[str, float]:
    """The first byte of each field that this schema lacks. A file stores no default values."""
    offsets = {each: table.Offset(4 + 2 * each) for each in range(known, known + _SLOTS_CHECKED)}
    return {f"field {each}": table.Bytes[table.Pos + at] for each, at in offsets.items() if at}


def _vector(table: Any, name: str) -> NDArray[Any]:
    vector = getattr(table, f"{name}AsNumpy")() if table else None
    return vector if isinstance(vector, np.ndarray) else np.empty(0, np.uint8)


def _operands(table: Any, name: str) -> list[int]:
    indices = _vector(table, name)
    _limited(len(indices), _MAX_OPERANDS, f"{name.lower()} in one list")
    return [int(index) for index in indices]


def _text(raw: bytes | None) -> str:
    _limited(len(raw or b""), _MAX_NAME_BYTES, "bytes in one name")
    return printable(raw or b"")


def _at(tensors: list[FileTensor], index: int) -> FileTensor:
    return tensors[_index(index, len(tensors), "tensor")]


def _index(index: int, count: int, what: str) -> int:
    if not 0 <= index < count:
        raise Problem(f"The file refers to {what} {index}, but has {count}", _FETCH_AGAIN)
    return index


def _limited(count: int, limit: int, what: str) -> int:
    if count > limit:
        raise Problem(
            f"The model has {count:,} {what}, and the limit is {limit:,}",
            f"Use a smaller model. If this one is small, it is damaged. {_FETCH_AGAIN}",
        )
    return count
