"""Layers that only move values. Axes count from 0, as the model sees them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ...ir.ops.elementwise import Literal
from ...ir.ops.movement import Join
from ...ir.tensors import Shape
from ..layouts import check_size, natural_shape, shape_near
from ..problems import Problem
from . import layers
from .builder import INPUT_NODE, Constant, GraphBuilder, Value
from .layers import Result


def transpose(source: Value, order: Sequence[int]) -> Value:
    """Adds no node. A later reader that needs the values in this order does."""
    if sorted(order) != list(range(len(source.dimensions))):
        raise Problem(f"{list(order)} is not an order of the axes of {list(source.dimensions)}")
    return source.transposed(order)


def take(
    builder: GraphBuilder,
    source: Value,
    indices: Mapping[int, ArrayLike],
    name: str,
    kind: str = "slice",
) -> Value:
    """Picks these indices along these axes: a slice, a split, a mirror or a nearest resize."""
    picks = [
        np.asarray(indices.get(axis, np.arange(size)), np.int64).ravel()
        for axis, size in enumerate(source.dimensions)
    ]
    check_size(tuple(map(len, picks)))
    for pick, size in zip(picks, source.dimensions, strict=True):
        if pick.min() < 0 or pick.max() >= size:
            raise Problem(f"A {kind} reaches outside {list(source.dimensions)}")
    positions = source.positions()[np.ix_(*picks)].transpose(source.inverse)
    return builder.gather(name, source, positions, kind).transposed(source.axes)


def written_out(builder: GraphBuilder, constant: Constant, name: str) -> Value:
    """Adds a node that holds a constant, for a reader that cannot keep it in its weights."""
    shape = natural_shape(constant.dimensions)
    op = Literal(constant.values.reshape(shape))
    anchor = Value(INPUT_NODE, (), constant.quantization)
    return builder.add(name, op, [anchor], shape, constant.quantization, constant.dimensions)


def concatenate(
    builder: GraphBuilder, sources: Sequence[Value], axis: int, result: Result
) -> Value:
    """Joins the sources. Any whose quantisation differs from the result's is rescaled first."""
    if len({(*each.dimensions[:axis], 0, *each.dimensions[axis + 1 :]) for each in sources}) != 1:
        found = ", ".join(str(list(each.dimensions)) for each in sources)
        raise Problem(f"{found} cannot be joined on axis {axis}")
    main = max(sources, key=lambda each: each.size)
    rescaling = result._replace(name=f"{result.name}/rescaled")
    parts = [
        builder.held(layers.requantize(builder, each, rescaling).transposed(main.inverse))
        for each in sources
    ]
    if len(parts) == 1:
        return parts[0].transposed(main.axes)
    axis, first = main.axes[axis], parts[0].dimensions
    dimensions = (*first[:axis], sum(each.dimensions[axis] for each in parts), *first[axis + 1 :])
    check_size(dimensions)
    along, shapes = _side_by_side(builder, parts, axis)
    ends = np.cumsum([shape[along] for shape in shapes]).tolist()
    corners = tuple(_corner(along, start) for start in (0, *ends[:-1]))
    shape = shapes[0]._replace(**{Shape._fields[along]: ends[-1]})
    held = [builder.held_as(part, each) for part, each in zip(parts, shapes, strict=True)]
    joined = builder.add(result.name, Join(corners), held, shape, result.quantization, dimensions)
    return joined.transposed(main.axes)


def _corner(along: int, start: int) -> tuple[int, int, int]:
    return start * (along == 0), start * (along == 1), start * (along == 2)


def _side_by_side(
    builder: GraphBuilder, parts: Sequence[Value], axis: int
) -> tuple[int, list[Shape]]:
    """Chooses whether to join along the height, width or channels, and a shape for each part."""
    outer, present = math.prod(parts[0].dimensions[:axis]), list(map(builder.shape_of, parts))
    for shapes in (present, [natural_shape(part.dimensions) for part in parts]):
        for along in range(3):
            others = {(*shape[:along], 0, *shape[along + 1 :]) for shape in shapes}
            is_thin = shapes is not present and min(shape.width for shape in shapes) == 1
            if len(others) == 1 and math.prod(shapes[0][:along]) == outer and not is_thin:
                return along, shapes
    if outer == 1:
        common = math.gcd(*(part.size for part in parts))
        channels = math.gcd(common, parts[0].dimensions[-1])
        longest = max(1, max(shape.row_bytes for shape in present) // channels)
        width = max(each for each in range(1, longest + 1) if common // channels % each == 0)
        return 0, [Shape(part.size // (width * channels), width, channels) for part in parts]
    tallest = max(shape.height for shape in present)
    height, width, _ = shape_near((*parts[0].dimensions[:axis], 1), tallest)
    return 2, [Shape(height, width, part.size // outer) for part in parts]


def pad(
    builder: GraphBuilder,
    source: Value,
    amounts: Sequence[tuple[int, int]],
    name: str,
    fill: int | None = None,
) -> Value:
    """Pads before and after each axis. `fill` is an int8 value, by default that of real zero."""
    if min(map(min, amounts), default=0) < 0:
        raise Problem("A padding is negative")
    value, zero = source.untransposed, source.quantization.zero_point
    fill = zero if fill is None else fill
    amounts = [amounts[axis] for axis in source.inverse]
    dimensions = tuple(
        size + sum(each) for size, each in zip(value.dimensions, amounts, strict=True)
    )
    check_size(dimensions)
    padded = [axis for axis, each in enumerate(amounts) if any(each)]
    is_image = len(dimensions) == 4 and dimensions[0] == 1
    if is_image and fill == zero and 3 not in padded:
        return layers.pad(value, amounts[1], amounts[2]).transposed(source.axes)
    for axes in [(1, 2, 3)] if is_image and padded else [(axis,) for axis in padded]:
        value = _padded(builder, value, {axis: amounts[axis] for axis in axes}, fill, name)
    return value.transposed(source.axes)


def _padded(
    builder: GraphBuilder,
    value: Value,
    amounts: Mapping[int, tuple[int, int]],
    fill: int,
    name: str,
) -> Value:
    """Pads along one axis, or along all three axes of an image."""
    sizes, axis = value.dimensions, min(amounts)
    dimensions = tuple(size + sum(amounts.get(at, ())) for at, size in enumerate(sizes))
    outer, inner = math.prod(sizes[:axis]), math.prod(sizes[axis + 1 :])
    inside, grown = natural_shape(sizes), natural_shape(dimensions)
    before = amounts[axis][0]
    if len(amounts) == 3:
        inside, grown = Shape(*sizes[1:]), Shape(*dimensions[1:])
        corner = (amounts[1][0], amounts[2][0], amounts[3][0])
    elif axis == len(sizes) - 1:
        corner = _corner(2, before)
    elif outer == 1:
        width, channels = inner // sizes[-1], sizes[-1]
        inside, grown = (
            Shape(sizes[axis], width, channels),
            Shape(dimensions[axis], width, channels),
        )
        corner = _corner(0, before)
    else:
        inside, grown = Shape(outer, sizes[axis], inner), Shape(outer, dimensions[axis], inner)
        corner = _corner(1, before)
    source = builder.held_as(value, inside)
    padded = builder.add(name, Join((corner,), fill), [source], grown, value.quantization)
    return replace(value, node=padded.node, dimensions=dimensions, border=None)
