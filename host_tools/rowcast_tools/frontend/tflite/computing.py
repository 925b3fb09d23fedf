"""Converters for activations, arithmetic and reductions."""

from collections.abc import Callable, Collection
from functools import partial

from ...ir.graph import STORED_OFFSET
from ..int8 import activations, arithmetic, layers, reductions
from ..int8.arithmetic import Operand
from ..int8.builder import GraphBuilder, Quantization, Value
from ..int8.layers import Result
from ..problems import Problem
from .operands import ACTIVATION_RANGES, Converter, Int8Operands
from .real_functions import function_of
from .tensors import EDGE_DTYPES, QUANTIZED_DTYPES, dtype_problem, real_values

_TABLE = "a table"
_BROADCASTS = "Either operand may be a constant, and either may broadcast"
ROUNDED = ("COS", "ELU", "EXP", "GELU", "LOG", "NEG", "SIN", "SQRT", "SQUARE")


def _unary(layer: Callable[[GraphBuilder, Value, Result], Value], operands: Int8Operands) -> Value:
    return layer(operands.builder, operands.source(), operands.result)


def _real(operands: Int8Operands) -> Value:
    function = function_of(operands)
    return activations.real_function(operands.builder, operands.source(), function, operands.result)


def _clip(operands: Int8Operands) -> Value:
    low, high = ACTIVATION_RANGES[operands.operator.kind]
    return activations.clip(operands.builder, operands.source(), low, high, operands.result)


def _leaky_relu(operands: Int8Operands) -> Value:
    slope = operands.option("Alpha")
    return activations.leaky_relu(operands.builder, operands.source(), slope, operands.result)


def _binary(
    layer: Callable[[GraphBuilder, Operand, Operand, Result], Value], operands: Int8Operands
) -> Value:
    if operands.tensor(1).dtype != operands.tensor(0).dtype:
        raise dtype_problem(operands.tensor(1).dtype)
    return layer(operands.builder, operands.operand(0), operands.operand(1), operands.result)


def _reduce(
    layer: Callable[[GraphBuilder, Value, Collection[int], Result], Value], operands: Int8Operands
) -> Value:
    source = operands.source()
    over = {operands.axis(each, source.dimensions) for each in operands.integers(1, "axes")}
    value = layer(operands.builder, source, over, operands.result)
    return _without(operands, value, () if operands.option("KeepDims") else over)


def _arg_max(smallest: bool, operands: Int8Operands) -> Value:
    source = operands.source()
    axis = operands.axis(operands.integer(1, "axis"), source.dimensions)
    value = reductions.arg_max(operands.builder, source, axis, operands.name, smallest)
    return _without(operands, value, [axis])


def _without(operands: Int8Operands, value: Value, axes: Collection[int]) -> Value:
    kept = tuple(size for axis, size in enumerate(value.dimensions) if axis not in axes)
    return operands.reshaped(value, kept)


def _softmax(operands: Int8Operands) -> Value:
    beta = operands.option("Beta")
    return layers.softmax(operands.builder, operands.source(), beta, operands.result)


def _power(operands: Int8Operands) -> Value:
    place = int(bool(operands.tensor(0).data))
    other = operands.tensor(1 - place)
    if not other.data or (number := real_values(other, *QUANTIZED_DTYPES).ravel()).size != 1:
        raise Problem(
            "POW is supported only with one constant number", "Write it with EXP, LOG and MUL."
        )
    return activations.real_function(
        operands.builder,
        operands.source(place),
        lambda x: number**x if place else x**number,
        operands.result,
    )


def _cast(operands: Int8Operands) -> Value:
    raw = Quantization(1.0, -STORED_OFFSET * (operands.tensor(0).dtype != "int8"))
    return operands.builder.reinterpreted(operands.source(), raw)


def _quantize(operands: Int8Operands) -> Value:
    if operands.output.dtype == "float32":
        raise Problem("QUANTIZE has a float32 output")
    return _unary(layers.requantize, operands)


def _dequantize(operands: Int8Operands) -> Value:
    if operands.output.dtype != "float32":
        raise Problem(f"DEQUANTIZE has a {operands.output.dtype} output")
    return operands.source()


def _index(smallest: bool) -> Converter:
    notes = "Any axis; as an output"
    return Converter(
        partial(_arg_max, smallest), "a search", notes, EDGE_DTYPES, ("int32", "int64")
    )


def _pairwise(layer: Callable[[GraphBuilder, Operand, Operand, Result], Value]) -> Converter:
    return Converter(partial(_binary, layer), "arithmetic, or a table", _BROADCASTS)


CONVERTERS = {
    **{kind: Converter(_real, _TABLE, "The real function, rounded") for kind in ROUNDED},
    **{kind: Converter(_clip, _TABLE) for kind in ACTIVATION_RANGES},
    "ABS": Converter(partial(_unary, activations.absolute), _TABLE),
    "HARD_SWISH": Converter(partial(_unary, activations.hard_swish), _TABLE),
    "LEAKY_RELU": Converter(_leaky_relu, _TABLE),
    "LOGISTIC": Converter(partial(_unary, activations.logistic), _TABLE),
    "RSQRT": Converter(partial(_unary, activations.inverse_root), _TABLE),
    "TANH": Converter(partial(_unary, activations.tanh), _TABLE),
    "ADD": _pairwise(arithmetic.add),
    "SUB": _pairwise(arithmetic.subtract),
    "MUL": _pairwise(arithmetic.multiply),
    "DIV": _pairwise(arithmetic.divide),
    "SQUARED_DIFFERENCE": _pairwise(arithmetic.squared_difference),
    "MAXIMUM": _pairwise(arithmetic.maximum),
    "MINIMUM": _pairwise(arithmetic.minimum),
    "PRELU": _pairwise(arithmetic.prelu)._replace(notes="Slopes of any shape that broadcasts"),
    "MEAN": Converter(partial(_reduce, reductions.mean), "a pool", "Over any axes"),
    "SUM": Converter(partial(_reduce, reductions.total), "a pool", "Over any axes"),
    "REDUCE_MAX": Converter(partial(_reduce, reductions.largest), "a pool", "Over any axes"),
    "REDUCE_MIN": Converter(partial(_reduce, reductions.smallest), "a pool", "Over any axes"),
    "ARG_MAX": _index(smallest=False),
    "ARG_MIN": _index(smallest=True),
    "SOFTMAX": Converter(_softmax, "a softmax"),
    "LOG_SOFTMAX": Converter(
        partial(_unary, layers.log_softmax), "a softmax", "Up to 2,048 classes"
    ),
    "L2_NORMALIZATION": Converter(
        partial(_unary, layers.unit_length), "a normalisation", "Up to 8,192 channels"
    ),
    "POW": Converter(_power, _TABLE, "With one constant; the real function, rounded"),
    "CAST": Converter(
        _cast, "nothing", "From bytes to floats", (*QUANTIZED_DTYPES, "bool"), ("float32",)
    ),
    "QUANTIZE": Converter(
        _quantize, "a table, or nothing", "At the edges or inside", EDGE_DTYPES, EDGE_DTYPES
    ),
    "DEQUANTIZE": Converter(
        _dequantize, "nothing", "The board gives real values on request", results=EDGE_DTYPES
    ),
}
