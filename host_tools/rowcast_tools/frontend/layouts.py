"""Maps shapes of any rank to height x width x channels, without reordering any values."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..ir.spans import Padding, Span, Window
from ..ir.tensors import Shape
from .limits import MAX_DIMENSION, MAX_RANK, MAX_TENSOR_VALUES
from .problems import Problem

Dimensions = tuple[int, ...]

# Transposing by one of these orders turns the other layout into the one that it names.
CHANNELS_FIRST = (0, 3, 1, 2)
CHANNELS_LAST = (0, 2, 3, 1)


class Axis(NamedTuple):
    size: int
    reduced: bool = False


class Blocks(NamedTuple):
    """Windows of `rows` x `columns` that cover `source` without gaps or overlap."""

    source: Shape
    rows: int
    columns: int

    @property
    def window(self) -> Window:
        def span(taps: int, size: int) -> Span:
            rule = Padding("tied" if taps > 1 else "fixed")
            return Span(taps, stride=taps if taps < size else 1, rule=rule)

        return Window(span(self.rows, self.source.height), span(self.columns, self.source.width))

    def result(self, channels: int) -> Shape:
        return Shape(self.source.height // self.rows, self.source.width // self.columns, channels)


def check_size(dimensions: Dimensions) -> None:
    if min(dimensions, default=1) < 1:
        raise Problem(
            f"A tensor has the shape {list(dimensions)}", "Give the model a larger input."
        )
    if math.prod(map(int, dimensions)) > MAX_TENSOR_VALUES or len(dimensions) > MAX_RANK:
        raise Problem(
            f"A tensor of {list(dimensions)} is over the limit of {MAX_TENSOR_VALUES:,} values "
            f"on {MAX_RANK} axes",
            "Use a smaller model or input.",
        )


def broadcast(first: Dimensions, second: Dimensions) -> Dimensions:
    try:
        dimensions = np.broadcast_shapes(first, second)
    except ValueError:
        raise Problem(f"{list(first)} and {list(second)} do not broadcast") from None
    check_size(dimensions)
    return dimensions


def settled_input(stated: Sequence[int], given: Dimensions | None) -> Dimensions:
    """The input's dimensions. `stated` has 0 where the file leaves a size open."""
    shown = "x".join(str(size or "?") for size in stated)
    if given and stated and len(given) != len(stated):
        raise Problem(
            f"--input-shape has {len(given)} axes, but the input is {shown}",
            "Give a size for each axis.",
        )
    sizes = given or (*(size or 1 for size in stated[:1]), *stated[1:])
    if min(sizes, default=0) < 1:
        example = "x".join(str(size or 96) for size in sizes) or "1x3x96x96"
        raise Problem(
            f"The input's size is not fixed: it is {shown or 'not stated'}",
            f"Set it with --input-shape, such as --input-shape {example}.",
        )
    check_size(sizes)
    return sizes


def gathered(values: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
    """Picks values. The last axis of `indices` is a position on the first axes of `values`."""
    check_size((*indices.shape[:-1], *values.shape[indices.shape[-1] :]))
    return np.asarray(values[*np.moveaxis(indices, -1, 0)])


def collapsed(values: NDArray[Any]) -> NDArray[Any]:
    """Shrinks to a size of 1 each axis along which the values do not change."""
    for axis in range(values.ndim):
        first = values.take([0], axis)
        if (values == first).all():
            values = first
    return values


def natural_shape(dimensions: Dimensions) -> Shape:
    """The usual shape for a tensor. A 1-D signal runs down the rows, so that it can stream."""
    *outer, channels = dimensions or (1,)
    while outer and outer[0] == 1:
        del outer[0]
    width = outer.pop() if len(outer) > 1 else 1
    return Shape(math.prod(outer), width, channels)


def shape_near(dimensions: Dimensions, height: int) -> Shape:
    """Like `natural_shape`, but a flat list of pixels keeps the `height` of its image."""
    natural = natural_shape(dimensions)
    pixels = natural.height * natural.width
    is_list = len(dimensions) != 4 or natural.width == 1
    if is_list and natural.height % height == 0 and pixels // height <= MAX_DIMENSION:
        return Shape(height, pixels // height, natural.channels)
    return natural


def nearest_reshape(
    old: Dimensions, places: Sequence[int], new: Dimensions
) -> tuple[list[int], list[int]]:
    """The orders of the old and the new axes in which a reshape moves the fewest values.

    `places` ranks the old axes as they lie in memory. A reshape only splits or merges runs of axes,
    and those runs can stay in that order. So a channels-first model need not be transposed before a
    reshape.
    """
    shared = sorted({*accumulate(old, mul)} & {*accumulate(new, mul)})

    def runs_of(dimensions: Dimensions) -> list[int]:
        return [bisect_left(shared, product) for product in accumulate(dimensions, mul)]

    ranks: dict[int, int] = {}
    for run, size, place in zip(runs_of(old), old, places, strict=True):
        if size > 1:
            ranks[run] = min(place, ranks.get(run, place))

    def order_of(dimensions: Dimensions) -> list[int]:
        # Leading axes of size 1 stay in front.
        products = zip(runs_of(dimensions), accumulate(dimensions, mul), strict=True)
        keys = [ranks[run] if product > 1 else -1 for run, product in products]
        return sorted(range(len(dimensions)), key=keys.__getitem__)

    return order_of(old), order_of(new)


def image_shape(dimensions: Dimensions) -> Shape:
    if len(dimensions) != 4:
        raise Problem(f"A window needs an input of rank 4, not {list(dimensions)}")
    if dimensions[0] != 1:
        raise Problem(
            f"The batch size is {dimensions[0]}", "Export the model with a batch size of 1."
        )
    return Shape(*dimensions[1:])


def blocks_in_place(shape: Shape, axes: Sequence[Axis]) -> Blocks | None:
    """Blocks that each hold the values that reduce to one result, if `shape` allows it."""
    wanted = _merged(axes)
    taps = math.prod(axis.size for axis in wanted if axis.reduced)
    for columns in range(1, min(taps, shape.width) + 1):
        rows = taps // columns
        if taps % columns or shape.width % columns or shape.height % rows:
            continue
        sizes = (shape.height // rows, rows, shape.width // columns, columns, shape.channels)
        if _merged(Axis(size, place % 2 == 1) for place, size in enumerate(sizes)) == wanted:
            return Blocks(shape, rows, columns)
    return None


def blocks_after_reshape(axes: Sequence[Axis]) -> Blocks:
    remaining = _merged(axes)

    def take(reduced: bool) -> int:
        return remaining.pop().size if remaining and remaining[-1].reduced == reduced else 1

    channels, columns, across, rows, down = map(take, (False, True, False, True, False))
    if remaining:
        raise Problem("A reduction spans three separate axes", "Split it into two reductions.")
    if rows == 1:
        return Blocks(Shape(across, columns, channels), 1, columns)
    return Blocks(Shape(down * rows, across * columns, channels), rows, columns)


def _merged(axes: Iterable[Axis]) -> list[Axis]:
    """Neighbouring axes that are both reduced, or both kept, act as one."""
    runs = groupby((axis for axis in axes if axis.size > 1), key=lambda axis: axis.reduced)
    return [Axis(math.prod(axis.size for axis in run), reduced) for reduced, run in runs]
