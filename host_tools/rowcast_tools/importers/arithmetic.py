"""Layers with two operands, which broadcast as in numpy. One of them may be a `Constant`."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph import Shape, Tensor
from ..ops import Add, Maximum, Minimum, Multiply, Prelu
from ..ops.pairwise import Operands, Pairwise
from .builder import Constant, GraphBuilder, Quantization, Value
from .layers import Result, check_factor, requantizer, reshape
from .layouts import Dimensions, natural_shape
from .limits import MAX_TENSOR_VALUES
from .problems import Problem
from .tables import Chain, add_chain, chain_of, look_up

Operand = Value | Constant

# A table takes 256 bytes a channel, which is worth it for an image's colours but no more.
_MAX_TABLE_CHANNELS = 4


def add(builder: GraphBuilder, first: Operand, second: Operand, result: Result) -> Value:
    return _combine(builder, Add(result.clamp), first, second, result)


def subtract(builder: GraphBuilder, first: Operand, second: Operand, result: Result) -> Value:
    return _combine(builder, Add(result.clamp, signs=(1, -1)), first, second, result)


def multiply(builder: GraphBuilder, first: Operand, second: Operand, result: Result) -> Value:
    check_factor(first.quantization.scale * second.quantization.scale / result.quantization.scale)
    return _combine(builder, Multiply(result.clamp), first, second, result)


def prelu(builder: GraphBuilder, source: Operand, slopes: Operand, result: Result) -> Value:
    check_factor(source.quantization.scale * slopes.quantization.scale / result.quantization.scale)
    return _combine(builder, Prelu(result.clamp), source, slopes, result)


def maximum(builder: GraphBuilder, first: Operand, second: Operand, result: Result) -> Value:
    first, second = (rescaled(builder, each, result) for each in (first, second))
    return _combine(builder, Maximum(), first, second, result)


def minimum(builder: GraphBuilder, first: Operand, second: Operand, result: Result) -> Value:
    first, second = (rescaled(builder, each, result) for each in (first, second))
    return _combine(builder, Minimum(), first, second, result)


def rescaled(builder: GraphBuilder, operand: Operand, result: Result) -> Operand:
    """The same real values, quantised and clamped as the result is."""
    table = result.clamp.apply(requantizer(operand.quantization, result.quantization).table)
    if isinstance(operand, Constant):
        return Constant(table[operand.values.astype(np.intp) + 128], result.quantization)
    name = f"{builder.name_of(operand)}/rescaled"
    return look_up(builder, operand, table, name, result.quantization)


def _combine(
    builder: GraphBuilder, op: Pairwise, first: Operand, second: Operand, result: Result
) -> Value:
    """Puts the largest computed operand first, and works in the order of axes that it has."""
    dimensions = _broadcast(first.dimensions, second.dimensions)
    if not isinstance(op, Multiply):
        coarsest = max(first.quantization.scale, second.quantization.scale)
        check_factor(coarsest / result.quantization.scale)
    if _weight(second) > _weight(first) and (swapped := op.swapped()):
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
    first, values = builder.held_as(first, shape), _collapsed(second.values.reshape(shape))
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
        chains = [chain_of(builder, each) for each in (first, second)]
        if chains[0].root.node == chains[1].root.node:
            table = op.apply(chains[0].table, chains[1].table, _tensors(first, second, result))
            chain = Chain(chains[0].root, table)
            return add_chain(builder, chain, result.name, result.quantization)
        shape = max(map(builder.shape_of, (first, second)), key=lambda each: each.height)
        second = builder.held_as(second, shape)
    else:
        positions = np.broadcast_to(second.positions(), first.dimensions)
        shape = _shape_for(builder, first, positions)
        positions = _collapsed(positions.reshape(shape))
        small = Shape(*positions.shape)
        second = builder.gather(f"{result.name}/repeated", second, positions, "repeat", small)
        second = builder.held_as(second, small)
    sources = [builder.held_as(first, shape), second]
    return builder.add(result.name, op, sources, shape, result.quantization, first.dimensions)


def _shape_for(builder: GraphBuilder, first: Value, second: NDArray[Any]) -> Shape:
    """The shape that the first operand has, unless the second repeats better under another."""
    shapes = builder.shape_of(first), natural_shape(first.dimensions)
    return min(shapes, key=lambda shape: _collapsed(second.reshape(shape)).size)


def _collapsed(values: NDArray[Any]) -> NDArray[Any]:
    """With a size of 1 on each axis along which nothing changes."""
    for axis in range(values.ndim):
        first = values.take([0], axis)
        if (values == first).all():
            values = first
    return values


def _weight(operand: Operand) -> int:
    return operand.size if isinstance(operand, Value) else 0


def _of_rank(builder: GraphBuilder, value: Value, rank: int) -> Value:
    missing = rank - len(value.dimensions)
    return reshape(builder, value, (1,) * missing + value.dimensions) if missing else value


def _broadcast(first: Dimensions, second: Dimensions) -> Dimensions:
    try:
        dimensions = np.broadcast_shapes(first, second)
    except ValueError:
        raise Problem(f"{list(first)} and {list(second)} do not broadcast") from None
    if math.prod(dimensions) > MAX_TENSOR_VALUES:
        raise Problem(f"A broadcast gives over {MAX_TENSOR_VALUES:,} values", "Make it smaller.")
    return dimensions


def _tensors(first: Operand, second: Operand, result: Result) -> Operands:
    def tensor(quantization: Quantization) -> Tensor:
        return Tensor(Shape(1, 1, 1), *quantization)

    return Operands(*(tensor(each.quantization) for each in (first, second, result)))
