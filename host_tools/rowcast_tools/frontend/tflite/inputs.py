"""Looks ahead from a model's input, to learn how its frames are laid out and quantised."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from ...ir.inputs import InputPlace
from ...ir.ops.elementwise import EVERY_VALUE, Lookup
from ..floats.inputs import TakeInput, builder_of
from ..int8 import layers
from ..int8.builder import GraphBuilder, Quantization, Value
from ..layouts import CHANNELS_LAST
from ..problems import Problem
from .operators import OPERATORS
from .reader import FileModel, FileOperator, FileTensor
from .real_functions import BINARY, UNARY
from .tensors import activation_quantization, constant

_KEEP_AXES = {*UNARY, *BINARY, "CAST", "QUANTIZE", "DEQUANTIZE", "PAD", "PADV2", "MIRROR_PAD"}
_MOVE_FLOATS = {
    kind for kind, each in OPERATORS.items() if "float32" in each.dtypes and kind != "QUANTIZE"
}


def start(model: FileModel) -> tuple[GraphBuilder, list[Value | None]]:
    """Returns a builder and each input's value. A float input that is never quantised has none."""
    if len(model.inputs) > 1:
        builder, frame = builder_of([place_of(model, each) for each in model.inputs])
        results = (_result(model, each) for each in model.inputs)
        return builder, [
            result and TakeInput(place).lower(builder, [frame], result)
            for place, result in zip(builder.places, results, strict=True)
        ]
    (tensor,) = model.inputs
    name, quantization = tensor.name or "input", _quantization(model, tensor)
    builder = GraphBuilder(name, tensor.dimensions, tensor.dtype, quantization, is_planar(model))
    if tensor.dtype == "int8":
        return builder, [layers.int8_input(builder, name)]
    if tensor.dtype == "uint8":
        return builder, [
            builder.convert_frame(name, Lookup(EVERY_VALUE), builder.frame, quantization)
        ]
    result = _result(model, tensor)
    return builder, [result and layers.requantize(builder, builder.frame, result)]


def place_of(model: FileModel, tensor: FileTensor) -> InputPlace:
    name = tensor.name or f"input{model.inputs.index(tensor)}"
    return InputPlace(name, tensor.dimensions, tensor.dtype, *_quantization(model, tensor))


def _quantization(model: FileModel, tensor: FileTensor) -> Quantization:
    if not len(tensor.scales) and all(op.kind == "CAST" for op in _readers(model, tensor, ())):
        tensor = replace(tensor, scales=np.ones(1, np.float32), zero_points=np.zeros(1, np.int64))
    return activation_quantization(tensor)


def _result(model: FileModel, tensor: FileTensor) -> layers.Result | None:
    """A float input is quantised at once, even if the file moves it first. The result is equal."""
    if tensor.dtype != "float32":
        return layers.Result(tensor.name or "input", _quantization(model, tensor))
    readers = list(_readers(model, tensor, _MOVE_FLOATS))
    floats = {each for op in readers if op.kind in _MOVE_FLOATS for each in op.outputs}
    results = [each for op in readers if op.kind == "QUANTIZE" for each in op.outputs]
    if not {*floats, tensor}.isdisjoint(model.outputs):
        raise Problem("An output is the unquantised input itself", "Remove that output.")
    if not results:
        return None
    if len(set(map(activation_quantization, results))) > 1:
        raise Problem("The input is quantised more than once", "Export it with an int8 input.")
    return layers.Result(results[0].name or "input", activation_quantization(results[0]))


def is_planar(model: FileModel) -> bool:
    """Whether the input is one channels-first image."""
    dimensions = model.inputs[0].dimensions
    readers = _readers(model, model.inputs[0], _KEEP_AXES)
    orders = (op.inputs[1:2] for op in readers if op.kind == "TRANSPOSE")
    return (
        len(dimensions) == 4
        and dimensions[0] == 1
        and any(
            tuple(constant(order, "order", "int32", "int64").ravel()) == CHANNELS_LAST
            for found in orders
            for order in found
            if order
        )
    )


def _readers(
    model: FileModel, tensor: FileTensor, through: Collection[str]
) -> Iterator[FileOperator]:
    """The operators that read the input, directly or through those kinds."""
    reached = {tensor}
    for operator in model.operators:
        if not reached.isdisjoint(operator.inputs):
            yield operator
            if operator.kind in through:
                reached.update(operator.outputs)
