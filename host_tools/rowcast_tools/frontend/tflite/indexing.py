"""Where the operators that pick or rearrange values put them, in constants and activations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..layouts import Dimensions, check_size, gathered
from ..problems import Problem
from .operands import Operands

Array = NDArray[Any]


class Picks(NamedTuple):
    """The indices to keep along some axes, and the result's dimensions if its rank differs."""

    indices: dict[int, Array]
    dimensions: Dimensions | None = None


def _slice(operands: Operands, dimensions: Dimensions) -> Picks:
    begins = operands.integers(1, "begin", len(dimensions))
    counts = operands.integers(2, "size", len(dimensions))
    indices = {}
    for axis, (size, begin, count) in enumerate(zip(dimensions, begins, counts, strict=True)):
        end = size if count == -1 else begin + count
        if not 0 <= begin < end <= size:
            raise Problem(f"A slice reaches outside {list(dimensions)}")
        indices[axis] = np.arange(begin, end)
    return Picks(indices)


def _strided_slice(operands: Operands, dimensions: Dimensions) -> Picks:
    begins = operands.integers(1, "begin")
    ends = operands.integers(2, "end", len(begins))
    strides = operands.integers(3, "strides", len(begins))

    names = ("Begin", "End", "Ellipsis", "NewAxis", "ShrinkAxis")
    masks = {name: int(operands.option(f"{name}Mask")) for name in names}
    is_relative = int(operands.option("Offset"))

    def marked(mask: str, place: int) -> int:
        return masks[mask] >> place & 1

    named = sum(not marked("NewAxis", at) and not marked("Ellipsis", at) for at in range(len(ends)))
    indices: dict[int, Array] = {}
    kept: list[int] = []
    axis = 0
    for place, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        if marked("Ellipsis", place):
            kept += dimensions[axis : axis + len(dimensions) - named]
            axis += len(dimensions) - named
        elif marked("NewAxis", place):
            kept.append(1)
        elif not 0 <= axis < len(dimensions) or not stride:
            raise Problem(f"STRIDED_SLICE's operands do not suit {list(dimensions)}")
        else:
            end += begin * is_relative
            first = None if marked("Begin", place) else begin
            last = None if marked("End", place) else end
            indices[axis] = np.arange(dimensions[axis])[first:last:stride]
            if marked("ShrinkAxis", place):
                indices[axis] = np.arange(dimensions[axis])[first:][:1]
            else:
                kept.append(len(indices[axis]))
            axis += 1
    return Picks(indices, (*kept, *dimensions[axis:]))


def _gather(operands: Operands, dimensions: Dimensions) -> Picks:
    if operands.option("BatchDims"):
        raise Problem("GATHER has batch dimensions", "Export it without batch_dims.")
    axis = operands.axis(int(operands.option("Axis")), dimensions)
    indices = np.array(operands.integers(1, "indices"))
    picked = operands.tensor(1).dimensions
    return Picks({axis: indices}, (*dimensions[:axis], *picked, *dimensions[axis + 1 :]))


def _reverse(operands: Operands, dimensions: Dimensions) -> Picks:
    axes = (operands.axis(each, dimensions) for each in operands.integers(1, "axes"))
    return Picks({axis: np.arange(dimensions[axis])[::-1] for axis in axes})


def _tile(operands: Operands, dimensions: Dimensions) -> Picks:
    copies = operands.integers(1, "multiples", len(dimensions))
    sizes = tuple(size * count for size, count in zip(dimensions, copies, strict=True))
    check_size(sizes)
    return Picks({axis: np.arange(size) % dimensions[axis] for axis, size in enumerate(sizes)})


def _mirror_pad(operands: Operands, dimensions: Dimensions) -> Picks:
    amounts = operands.paddings(1, len(dimensions))
    if any(
        not 0 <= min(each) <= max(each) <= n for each, n in zip(amounts, dimensions, strict=True)
    ):
        raise Problem(f"MIRROR_PAD reaches outside {list(dimensions)}")
    edges = (np.arange(size) for size in dimensions)
    mirrored = (
        np.pad(edge, each, "symmetric" if operands.option("Mode") else "reflect")
        for edge, each in zip(edges, amounts, strict=True)
    )
    return Picks(dict(enumerate(mirrored)))


PICKS: dict[str, Callable[[Operands, Dimensions], Picks]] = {
    "GATHER": _gather,
    "MIRROR_PAD": _mirror_pad,
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
}


def splits(operands: Operands, dimensions: Dimensions) -> list[Picks]:
    """The picks for each output of SPLIT, SPLIT_V or UNPACK."""
    kind, count = operands.kind, len(operands.operator.outputs)
    place = 0 if kind == "SPLIT" else 2
    number = int(operands.option("Axis")) if kind == "UNPACK" else operands.integer(place, "axis")
    axis = operands.axis(number, dimensions)
    length, others = dimensions[axis], (*dimensions[:axis], *dimensions[axis + 1 :])
    sizes = [1 if kind == "UNPACK" else length // max(1, count)] * count
    if kind == "SPLIT_V":
        sizes = operands.integers(1, "sizes", count)
        sizes = [length - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(sizes) != length or min(sizes) < 1:
        raise Problem(f"{list(dimensions)} does not split into {sizes} on axis {axis}")
    parts = np.split(np.arange(length), np.cumsum(sizes)[:-1])
    return [Picks({axis: each}, others if kind == "UNPACK" else None) for each in parts]


def _depth_to_space(operands: Operands, values: Array) -> Array:
    (batch, height, width, _), block = values.shape, operands.positive("BlockSize")
    blocks = values.reshape(batch, height, width, block, block, -1)
    return blocks.swapaxes(2, 3).reshape(batch, height * block, width * block, -1)


def _space_to_depth(operands: Operands, values: Array) -> Array:
    (batch, height, width, channels), block = values.shape, operands.positive("BlockSize")
    blocks = values.reshape(batch, height // block, block, width // block, block, channels)
    return blocks.swapaxes(2, 3).reshape(batch, height // block, width // block, -1)


def _broadcast_to(operands: Operands, values: Array) -> Array:
    dimensions = tuple(operands.integers(1, "shape"))
    check_size(dimensions)
    return np.broadcast_to(values, dimensions)


def _gather_nd(operands: Operands, values: Array) -> Array:
    indices = np.reshape(operands.integers(1, "indices"), operands.tensor(1).dimensions)
    return gathered(values, indices)


REARRANGEMENTS: dict[str, Callable[[Operands, Array], Array]] = {
    "BROADCAST_TO": _broadcast_to,
    "DEPTH_TO_SPACE": _depth_to_space,
    "GATHER_ND": _gather_nd,
    "SPACE_TO_DEPTH": _space_to_depth,
}


RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")


def reshaped_dimensions(operands: Operands, dimensions: Dimensions) -> Dimensions:
    """The result of one of `RESHAPES`. The file states it, unless its shapes are dynamic."""
    if not operands.output.is_loose:
        return operands.output.dimensions
    if operands.kind == "EXPAND_DIMS":
        axis = operands.axis(operands.integer(1, "axis"), (*dimensions, 1))
        return (*dimensions[:axis], 1, *dimensions[axis:])
    if operands.kind == "SQUEEZE":
        axes = [operands.axis(each, dimensions) for each in operands.vector("SqueezeDims")]
        return tuple(
            n for axis, n in enumerate(dimensions) if (axis not in axes if axes else n > 1)
        )
    given = operands.integers(1, "shape") if operands.optional(1) else operands.vector("NewShape")
    with operands.suiting(dimensions):
        return np.broadcast_to(0, dimensions).reshape(given).shape
