"""ONNX tensors as views of steps, so that values move only when a layer needs them to."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ir.tensors import STORED_OFFSET
from ..floats.moves import Rearrange, Reshape, Take
from ..floats.steps import Sketch, Step
from ..layouts import Dimensions, collapsed

Places = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class View:
    """`places` has the ONNX tensor's shape, and says where in `step` each of its values is.

    Reshaping or transposing the tensor only does the same to `places`.
    """

    step: Step
    places: Places
    dtype: str = "float32"

    @classmethod
    def of(cls, step: Step, order: Dimensions | None = None, dtype: str = "float32") -> View:
        """`order` lists the ONNX axes as the step holds them."""
        places = np.arange(math.prod(step.dimensions), dtype=np.int32).reshape(step.dimensions)
        return cls(step, places if order is None else places.transpose(np.argsort(order)), dtype)

    @property
    def shape(self) -> Dimensions:
        return self.places.shape

    def moved(self, places: Places) -> View:
        return replace(self, places=places)

    def with_rank(self, rank: int) -> View:
        return self.moved(self.places.reshape((1,) * (rank - len(self.shape)) + self.shape))

    @property
    def order(self) -> Dimensions:
        """The order of axes that is closest to how the values lie in memory."""
        rank = len(self.shape)
        for order in (channels_last(rank), tuple(range(rank))):
            places = self.places.transpose(order)
            if places.shape == self.step.dimensions and _is_in_order(places):
                return order
        corner = self.places[tuple(slice(2) for _ in self.shape)]
        long = [axis for axis in range(rank) if self.shape[axis] > 1]
        long.sort(key=lambda axis: -abs(int(np.diff(corner, axis=axis).flat[0])))
        for order in (channels_last(rank), tuple(range(rank)))[rank < 4 :]:
            if [axis for axis in order if axis in long] == long:
                return order
        return (*(axis for axis in range(rank) if axis not in long), *long)

    @property
    def quantized(self) -> Step:
        """The step whose integers an int8 or uint8 view holds."""
        step = self.step
        while step.quantization is None:
            step = step.sources[0]
        return step

    def real(self, value: float) -> float:
        """The real value that one of the view's integers stands for."""
        quantization = None if self.dtype == "float32" else self.quantized.quantization
        if quantization is None:
            return value
        zero_point = quantization.zero_point + STORED_OFFSET * (self.dtype == "uint8")
        return (value - zero_point) * quantization.scale

    def laid_like_step(self, constant: NDArray[Any]) -> NDArray[np.float64]:
        """Rearranges a constant that broadcasts over the view, to broadcast over its step."""
        if constant.size == 1:
            return constant.astype(np.float64).reshape(())
        laid = np.empty(self.places.size)
        laid[self.places] = constant
        return collapsed(laid.reshape(self.step.dimensions))


def channels_last(rank: int) -> Dimensions:
    return (0, *range(2, rank), 1) if rank > 2 else tuple(range(rank))


def held(sketch: Sketch, view: View, order: Dimensions | None = None) -> Step:
    """A step that holds the view's values with its axes in that order."""
    places = view.places if order is None else view.places.transpose(order)
    operation = Reshape(places.shape) if _is_in_order(places) else Rearrange.of(places)
    return sketch.move(operation, view.step)


def held_for_weights(sketch: Sketch, view: View) -> tuple[Step, NDArray[np.intp]]:
    """Like `held`, but leaves the last axis in memory's order, and returns that for the weights."""
    order = np.argsort(view.places[(0,) * (len(view.shape) - 1)])
    return held(sketch, view.moved(view.places[..., order])), order


def part(sketch: Sketch, name: str, view: View, take: Take) -> View:
    """Picks values from the view. `take` lists its indices by the view's axes."""
    pairs = zip(take.indices, view.shape, strict=True)
    if all(np.array_equal(indices, np.arange(size)) for indices, size in pairs):
        return view
    order = view.order
    take = replace(take, indices=[take.indices[axis] for axis in order])
    return View.of(sketch.add(name, take, held(sketch, view, order)), order, view.dtype)


def _is_in_order(places: Places) -> bool:
    return bool((np.diff(places.ravel()) == 1).all())
