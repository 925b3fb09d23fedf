"""Lays several inputs out in one frame of bytes, and takes each out of it again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ir.inputs import InputPlace
from ...ir.op import Op
from ...ir.ops.elementwise import EVERY_VALUE, Lookup, QuantizeFloats
from ...ir.ops.features import QuantizeFeatures
from ...ir.tensors import STORED_OFFSET
from ..int8.builder import GraphBuilder, Quantization, Value
from ..int8.layers import Result
from ..layouts import Dimensions, check_size, natural_shape
from ..limits import MAX_INPUTS
from ..problems import Problem
from .steps import Floats, Input, Operation, Sketch, Step

FRAME_NAME = "inputs"
BYTES = Quantization(1.0, -STORED_OFFSET)
FIXED_SHAPES_ONLY = Problem(
    "A model with several inputs cannot have open sizes, or take --input-shape",
    "Export it with every size fixed.",
)


def laid_out(inputs: Sequence[InputPlace]) -> tuple[tuple[InputPlace, ...], Dimensions]:
    """The inputs' places, and the frame's dimensions.

    The frame has the rows of its largest input, which then streams as it would alone.
    """
    if not 0 < len(inputs) <= MAX_INPUTS:
        raise Problem(f"The model has {len(inputs)} inputs", f"Export it with 1 to {MAX_INPUTS}.")
    for each in inputs:
        check_size(each.shape)
        if each.dtype not in ("float32", "int8", "uint8"):
            raise Problem(f"An input is {each.dtype}", "Export it as float32, int8 or uint8.")
    largest = max(inputs, key=lambda each: each.size)
    row_bytes = largest.size // natural_shape(largest.shape).height
    places, rows = [], 0
    for each in inputs:
        places.append(each._replace(start=rows * row_bytes))
        rows += -(-each.size // row_bytes)
    check_size(dimensions := (1, rows, row_bytes, 1))
    return tuple(places), dimensions


@dataclass(frozen=True, eq=False)
class TakeInput(Operation):
    """Its source holds the frame's bytes. A `coding` is each feature's gain and shift."""

    place: InputPlace
    coding: tuple[NDArray[Any], NDArray[Any]] | None = None

    @property
    def is_steep(self) -> bool:
        return True  # Only samples can tell its range.

    def evaluate(self, *values: Floats) -> Any:
        gain, shift = self.coding or (1, 0)
        return (self.place.reals_in(values[0].astype(np.uint8).ravel()) - shift) / gain

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        place, shape = self.place, natural_shape(self.place.shape)
        positions = place.start + np.arange(place.size).reshape(1, shape.height, shape.width, -1)
        held = shape._replace(channels=positions.shape[-1])
        taken = builder.gather(f"{result.name}/bytes", sources[0], positions, "slice", held)
        source = builder.held_as(taken, held)
        value = builder.add(
            result.name, self._op(result.quantization), [source], shape, result.quantization
        )
        return replace(value, dimensions=place.shape)

    def _op(self, stored: Quantization) -> Op:
        if self.coding:
            ends = (np.array([[-128], [127]]) - stored.zero_point) * stored.scale
            return QuantizeFeatures(*(ends * self.coding[0] + self.coding[1]))
        if self.place.dtype == "float32":
            return QuantizeFloats()
        signed = np.arange(256, dtype=np.uint8).view(np.int8)
        return Lookup(signed if self.place.dtype == "int8" else EVERY_VALUE)


def builder_of(inputs: Sequence[InputPlace]) -> tuple[GraphBuilder, Value]:
    """A builder that starts from the frame, and the value that holds the frame's bytes."""
    places, dimensions = laid_out(inputs)
    builder = GraphBuilder(FRAME_NAME, dimensions, "uint8", BYTES, places=places)
    return builder, builder.convert_frame(FRAME_NAME, Lookup(EVERY_VALUE), builder.frame, BYTES)


def sketch_of(inputs: Sequence[InputPlace]) -> tuple[Sketch, list[Step]]:
    """A sketch that starts from the frame, and the step of each input."""
    places, dimensions = laid_out(inputs)
    sketch = Sketch(FRAME_NAME, dimensions, "uint8")
    sketch.input.operation = Input("uint8", places=places)
    steps = [sketch.add(each.name, TakeInput(each), sketch.input) for each in places]
    for step, place in zip(steps, places, strict=True):
        if place.dtype != "float32":
            step.quantization = Quantization(place.scale, place.zero_point)
    return sketch, steps
