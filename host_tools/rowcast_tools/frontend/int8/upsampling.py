"""Layers that enlarge a channels-last image: resizing and transposed convolution."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...ir.ops.resize import ONE_PIXEL, ResizeBilinear
from ...ir.tensors import Shape
from ..layouts import check_size, image_shape
from ..limits import MAX_UPSAMPLING_STRIDE
from ..problems import Problem
from . import layers, movement
from .builder import GraphBuilder, Value
from .layers import Filters, Result, Slide


def resize_bilinear(
    builder: GraphBuilder, source: Value, rows: ArrayLike, columns: ArrayLike, name: str
) -> Value:
    """`rows` and `columns` are real source positions. Those outside it take the edge's value."""
    seen = image_shape(source.dimensions)
    down, across = (
        np.rint(np.clip(positions, 0, size - 1) * ONE_PIXEL).astype(np.int64)
        for positions, size in ((rows, seen.height), (columns, seen.width))
    )
    shape = Shape(len(down), len(across), seen.channels)
    check_size(shape)
    sources = [builder.held_as(source, seen)]
    return builder.add(name, ResizeBilinear(down, across), sources, shape, source.quantization)


class Spread(NamedTuple):
    """Along one axis, tap `t` of input `i` adds to output `i * stride + t - padding`."""

    stride: int
    padding: int
    outputs: int


class _Phases(NamedTuple):
    """Neighbouring phases that read the same inputs. Output `i` has the phase `i % stride`."""

    slide: Slide
    taps: list[list[int]]  # for each phase, the weights' taps in the order of the inputs


def transposed_convolution(
    builder: GraphBuilder,
    source: Value,
    filters: Filters,
    rows: Spread,
    columns: Spread,
    result: Result,
) -> Value:
    """The weights are outputs x rows x columns x inputs.

    Each phase of the output is an ordinary convolution with its own share of the taps. So the
    fast kernels do the work, and none of it is on zeros between the inputs.
    """
    if max(rows.stride, columns.stride) > MAX_UPSAMPLING_STRIDE:
        raise Problem(
            f"A transposed convolution's stride is over {MAX_UPSAMPLING_STRIDE}",
            "Upsample in several steps.",
        )
    (height, width, channels), (weights, bias, factors) = image_shape(source.dimensions), filters
    if weights.shape[3] != channels:
        raise Problem(f"Weights of {list(weights.shape)} do not suit {channels} input channels")
    check_size((rows.outputs, columns.outputs, len(weights)))
    across = _phases(columns, weights.shape[2], width, merge=True)
    down = _phases(rows, weights.shape[1], height, merge=len(across) == 1)
    # The tap past the last is zero, for a phase that no weight reaches.
    weights = np.pad(weights, [(0, 0), (0, 1), (0, 1), (0, 0)])
    parts = []
    for vertical in down:
        for horizontal in across:
            blocks = [weights[:, ys][:, :, xs] for ys in vertical.taps for xs in horizontal.taps]
            part = Filters(
                np.concatenate(blocks), np.tile(bias, len(blocks)), np.tile(factors, len(blocks))
            )
            named = result._replace(name=f"{result.name}/phase")
            parts.append(
                layers.convolution(builder, source, part, vertical.slide, horizontal.slide, named)
            )
    joined = movement.concatenate(
        builder, parts, 3, Result(f"{result.name}/phases", result.quantization)
    )
    _, tall, wide, _ = joined.dimensions
    phased = replace(joined, dimensions=(tall, wide, rows.stride, columns.stride, len(bias)))
    positions = phased.positions().swapaxes(1, 2).reshape(1, tall * rows.stride, -1, len(bias))
    positions = positions[:, : rows.outputs, : columns.outputs]
    return builder.gather(result.name, phased, positions, "interleave")


def _phases(spread: Spread, taps: int, inputs: int, merge: bool) -> list[_Phases]:
    stride, padding, outputs = spread
    phases = []
    for phase in range(stride):
        last_input, first_tap = divmod(phase + padding, stride)
        own = list(range(first_tap, taps, stride))[::-1] or [taps]
        before = len(own) - 1 - last_input
        after = -(-outputs // stride) + last_input - inputs
        phases.append((Slide(len(own), before=before, after=after), own))
    if not merge:
        return [_Phases(slide, [own]) for slide, own in phases]
    runs = groupby(phases, key=lambda phase: phase[0])
    return [_Phases(slide, [own for _, own in run]) for slide, run in runs]
