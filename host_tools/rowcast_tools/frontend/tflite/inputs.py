"""Looks ahead from a model's input, to learn how its frames are laid out and quantised."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from ...ir.ops.elementwise import EVERY_VALUE, Lookup
from ..int8 import layers
from ..int8.builder import GraphBuilder, Value
from ..layouts import CHANNELS_LAST
from ..problems import Problem
from .operators import OPERATORS
from .reader import FileModel, FileOperator
from .real_functions import BINARY, UNARY
from .tensors import activation_quantization, constant

_KEEP_AXES = {*UNARY, *BINARY, "CAST", "QUANTIZE", "DEQUANTIZE", "PAD", "PADV2", "MIRROR_PAD"}
_MOVE_FLOATS = {
    kind for kind, each in OPERATORS.items() if "float32" in each.dtypes and kind != "QUANTIZE"
}


def start(model: FileModel) -> tuple[GraphBuilder, Value | None]:
    """Returns a builder and the input's value. A float input that is never quantised has none."""
    (tensor,) = model.inputs
    if not len(tensor.scales) and all(op.kind == "CAST" for op in _readers(model, ())):
        tensor = replace(tensor, scales=np.ones(1, np.float32), zero_points=np.zeros(1, np.int64))
    name, quantization = tensor.name or "input", activation_quantization(tensor)
    builder = GraphBuilder(name, tensor.dimensions, tensor.dtype, quantization, is_planar(model))
    if tensor.dtype == "int8":
        return builder, layers.int8_input(builder, name)
    if tensor.dtype == "uint8":
        return builder, builder.convert_frame(
            name, Lookup(EVERY_VALUE), builder.frame, quantization
        )
    return builder, _float_input(model, builder)


def _float_input(model: FileModel, builder: GraphBuilder) -> Value | None:
    """Quantises the input at once, even if the file moves its floats first. The result is equal."""
    readers = list(_readers(model, _MOVE_FLOATS))
    floats = {each for op in readers if op.kind in _MOVE_FLOATS for each in op.outputs}
    results = [each for op in readers if op.kind == "QUANTIZE" for each in op.outputs]
    if not {*floats, *model.inputs}.isdisjoint(model.outputs):
        raise Problem("An output is the unquantised input itself", "Remove that output.")
    if not results:
        return None
    if len(set(map(activation_quantization, results))) > 1:
        raise Problem("The input is quantised more than once", "Export it with an int8 input.")
    result = layers.Result(results[0].name or "input", activation_quantization(results[0]))
    return layers.requantize(builder, builder.frame, result)


def is_planar(model: FileModel) -> bool:
    """Whether the input is one channels-first image."""
    dimensions = model.inputs[0].dimensions
    orders = (op.inputs[1:2] for op in _readers(model, _KEEP_AXES) if op.kind == "TRANSPOSE")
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


def _readers(model: FileModel, through: Collection[str]) -> Iterator[FileOperator]:
    """The operators that read the input, directly or through those kinds."""
    reached = set(model.inputs)
    for operator in model.operators:
        if not reached.isdisjoint(operator.inputs):
            yield operator
            if operator.kind in through:
                reached.update(operator.outputs)
