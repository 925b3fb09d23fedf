"""Layers with two operands, which broadcast as in numpy. One of them may be a `Constant`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ir.ops.pairwise import (
    Add,
    Divide,
    Maximum,
    Minimum,
    Multiply,
    Operands,
    Pairwise,
    Prelu,
    SquaredDifference,
)
from ...ir.scaling import Clamp
from ...ir.tensors import Shape, Tensor
from ..layouts import broadcast, collapsed, natural_shape
from ..problems import Problem
from .builder import Constant, GraphBuilder, Quantization, Value
from .layers import Result, check_factor, requantizer, reshape
from .movement import written_out
from .tables import Chain, add_chain, chain_of, common_chain, look_up

Operand = Value | Constant

# A table takes 256 bytes for each channel, so it pays only for as few as an image's colours.
_MAX_TABLE_CHANNELS = 4

_OPS: dict[str, Callable[[Clamp], Pairwise]] = {
    "add": Add,
    "sub": partial(Add, signs=(1, -1)),
    "mul": Multiply,
    "div": Divide,
    "squared_difference": SquaredDifference,
    "prelu": Prelu,
}


def binary(
    builder: GraphBuilder, kind: str, first: Operand, second: Operand, result: Result
) -> Value:
    """`kind` is prelu, or a key of `functions.BINARY`."""
    if kind in ("maximum", "minimum"):
        first, second = (rescaled(builder, each, result) for each in (first, second))
        op = Maximum() if kind == "maximum" else Minimum()
        return _combine(builder, op, first, second, result)
    if kind in ("mul", "prelu"):
        product = first.quantization.scale * second.quantization.scale
        check_factor(product / result.quantization.scale)
    has_computed_divisor = kind == "div" and isinstance(second, Value)
    if has_computed_divisor and isinstance(first, Constant) and first.values.size > 1:
        first = written_out(builder, first, f"{result.name}/constant")
    return _combine(builder, _OPS[kind](result.clamp), first, second, result)


def rescaled(builder: GraphBuilder, operand: Operand, result: Result) -> Operand:
    """Stores the same real values with the result's quantisation and clamp."""
    table = result.clamp.apply(requantizer(operand.quantization, result.quantization).table)
    if isinstance(operand, Constant):
        return Constant(table[operand.values.astype(np.intp) + 128], result.quantization)
    name = f"{builder.name_of(operand)}/rescaled"
    return look_up(builder, operand, table, name, result.quantization)


def _combine(
    builder: GraphBuilder, op: Pairwise, first: Operand, second: Operand, result: Result
) -> Value:
    """Adds a two-operand op. The largest computed operand goes first, and sets the axis order."""
    dimensions = broadcast(first.dimensions, second.dimensions)
    if not isinstance(op, Multiply):
        coarsest = max(first.quantization.scale, second.quantization.scale)
        check_factor(coarsest / result.quantization.scale)
    if (common := common_chain(builder, (first, second))) and len(common.axes) == len(dimensions):
        chain = Chain(
            common.root,
            op.apply(common.tables[0], common.tables[1], _tensors(first, second, result)),
        )
        return add_chain(builder, chain, result.name, result.quantization).transposed(common.axes)
    if _computed_size(second) > _computed_size(first) and (swapped := op.swapped()):
        op, first, second = swapped, second, first
    if isinstance(first, Constant):
        raise Problem(f"The {op.label} of a constant is not supported", "Fold it into a constant.")
    first = _of_rank(builder, first, len(dimensions))
    if isinstance(second, Constant):
        values = np.broadcast_to(second.values, dimensions).transpose(first.inverse)
        second = Constant(values, second.quantization)
    else:
        second = _of_rank(builder, second, len(dimensions)).transposed(first.inverse)
    main, full = first.untransposed, tuple(dimensions[axis] for axis in first.inverse)
    if main.dimensions != full:
        positions = np.broadcast_to(main.positions(), full)
        main = builder.gather(f"{result.name}/repeated", main, positions, "repeat")
    main = builder.held(main)
    if isinstance(second, Constant):
        return _with_constant(builder, op, main, second, result).transposed(first.axes)
    return _with_value(builder, op, main, second, result).transposed(first.axes)


def _with_constant(
    builder: GraphBuilder, op: Pairwise, first: Value, second: Constant, result: Result
) -> Value:
    shape = _shape_for(builder, first, second.values)
    first, values = builder.held_as(first, shape), collapsed(second.values.reshape(shape))
    if values.size == values.shape[2] <= _MAX_TABLE_CHANNELS:
        root, table = chain_of(builder, first)
        column = values.reshape(-1, 1) if values.size > 1 else values.reshape(1)
        table = op.apply(table, column, _tensors(first, second, result))
        return add_chain(builder, Chain(root, table), result.name, result.quantization)
    op = replace(op, constant=(values, Tensor(Shape(*values.shape), *second.quantization)))
    return builder.add(result.name, op, [first], shape, result.quantization, first.dimensions)


def _with_value(
    builder: GraphBuilder, op: Pairwise, first: Value, second: Value, result: Result
) -> Value:
    if second.size == first.size:
        second = builder.held(second, builder.shape_of(first))
        shape = max(map(builder.shape_of, (first, second)), key=lambda each: each.height)
        second = builder.held_as(second, shape)
    else:
        positions = np.broadcast_to(second.positions(), first.dimensions)
        shape = _shape_for(builder, first, positions)
        positions = collapsed(positions.reshape(shape))
        small = Shape(*positions.shape)
        second = builder.gather(f"{result.name}/repeated", second, positions, "repeat", small)
        second = builder.held_as(second, small)
    sources = [builder.held_as(first, shape), second]
    return builder.add(result.name, op, sources, shape, result.quantization, first.dimensions)


def _shape_for(builder: GraphBuilder, first: Value, second: NDArray[Any]) -> Shape:
    """The first operand's present shape, unless another needs fewer copies of the second."""
    shapes = builder.shape_of(first), natural_shape(first.dimensions)
    return min(shapes, key=lambda shape: collapsed(second.reshape(shape)).size)


def _computed_size(operand: Operand) -> int:
    return operand.size if isinstance(operand, Value) else 0


def _of_rank(builder: GraphBuilder, value: Value, rank: int) -> Value:
    missing = rank - len(value.dimensions)
    return reshape(builder, value, (1,) * missing + value.dimensions) if missing else value


def _tensors(first: Operand, second: Operand, result: Result) -> Operands:
    def tensor(quantization: Quantization) -> Tensor:
        return Tensor(Shape(1, 1, 1), *quantization)

    return Operands(*(tensor(each.quantization) for each in (first, second, result)))
