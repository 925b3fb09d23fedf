"""Networks written in Python, from numpy weights. See docs/reference/python-networks.md."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import functions
from .floats import moves
from .floats.arithmetic import Binary, Map, with_constant
from .floats.planes import Plane
from .floats.reductions import Pool, Reduce, Softmax
from .floats.steps import Identity, Network, Operation, Output, Sketch, Step
from .floats.weighted import Conv, Dense, Reals
from .int8.layers import Slide
from .layouts import image_shape
from .problems import Problem
from .quantizer.fusion import fused

Pair = int | tuple[int, int]
Border = Literal["drop", "fill"]
_MAX_PLANE_KERNEL = 17
_MAX_PLANE_SOURCES = 64
_SQUASHES: dict[str, Callable[..., Any]] = {"tanh": np.tanh, "logistic": functions.logistic}


def network_input(height: int, width: int, channels: int = 1) -> Activation:
    """Starts a network, whose input is float32 of 1 x height x width x channels."""
    sketch = Sketch("input", (1, height, width, channels))
    return Activation(sketch, sketch.input)


@dataclass(frozen=True, eq=False)
class Activation:
    """A tensor of a network in the making. Each method adds a layer, and returns its result."""

    _sketch: Sketch
    _step: Step

    __array_ufunc__ = None  # so that `array * activation` comes to __rmul__

    @property
    def shape(self) -> tuple[int, ...]:
        return self._step.dimensions

    def conv(
        self,
        weights: ArrayLike,
        bias: ArrayLike = 0,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        border: Border = "fill",
    ) -> Activation:
        """`weights` is outputs x rows x columns x inputs per group: 1 for a depthwise layer."""
        filters, offsets = _filters(weights, bias, "outputs x rows x columns x inputs")
        slides = self._slides(filters.shape[1:3], stride, dilation, border)
        return self._then("conv", Conv(filters, offsets, None, *slides))

    def dense(self, weights: ArrayLike, bias: ArrayLike = 0) -> Activation:
        """`weights` is outputs x inputs. The inputs are all the values, channels last."""
        flat = self.reshape(1, -1)
        return flat._then("dense", Dense(*_filters(weights, bias, "outputs x inputs"), None))

    def max_pool(
        self, size: Pair, stride: Pair | None = None, border: Border = "drop"
    ) -> Activation:
        return self._pool("max", size, stride, border)

    def average_pool(
        self, size: Pair, stride: Pair | None = None, border: Border = "drop"
    ) -> Activation:
        return self._pool("mean", size, stride, border)

    def mean(self) -> Activation:
        """Averages over the rows and columns."""
        return self._then("mean", Reduce("mean", (1, 2))).reshape(1, -1)

    def upsample(self, factor: Pair) -> Activation:
        sides = zip(image_shape(self.shape)[:2], _pair(factor), strict=True)
        rows, columns = (np.arange(size * times) // times for size, times in sides)
        return self._then("upsample", moves.resizing(self.shape, rows, columns))

    def reshape(self, *shape: int) -> Activation:
        return self._then("reshape", moves.Reshape(shape))

    def concatenate(self, *others: Activation) -> Activation:
        """Joins the tensors along their channels."""
        return self._then("concatenate", moves.Concatenate(len(self.shape) - 1), others)

    def channels(self, *indices: int) -> Activation:
        """Keeps only these channels. A tensor of one channel is a plane."""
        if not indices or not all(0 <= index < self.shape[-1] for index in indices):
            raise Problem(f"A tensor of {self.shape} lacks the channels {indices}", "Count from 0.")
        return self._then(
            "channels", moves.Take([*map(np.arange, self.shape[:-1]), np.array(indices)])
        )

    def relu(self, limit: float = np.inf) -> Activation:
        return self._then("relu", Identity(), bounds=(0, limit))

    def tanh(self) -> Activation:
        return self.map(np.tanh)

    def logistic(self) -> Activation:
        return self.map(functions.logistic)

    def map(self, function: Callable[[NDArray[np.float32]], Any]) -> Activation:
        """Applies any numpy function to each value alone. On the board it is a lookup table."""
        return self._then(getattr(function, "__name__", "map"), Map(function))

    def softmax(self) -> Activation:
        return self._then("softmax", Softmax())

    def __add__(self, other: Activation | ArrayLike) -> Activation:
        return self._combine("add", other)

    def __sub__(self, other: Activation | ArrayLike) -> Activation:
        return self._combine("sub", other)

    def __rsub__(self, other: ArrayLike) -> Activation:
        return self * -1 + other

    def __mul__(self, other: Activation | ArrayLike) -> Activation:
        return self._combine("mul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def _combine(self, kind: str, other: Activation | ArrayLike) -> Activation:
        if isinstance(other, Activation):
            return self._then(kind, Binary(kind), [other])
        constant = np.asarray(other, np.float64)
        step = with_constant(self._sketch, self._name(kind), kind, self._step, constant)
        return Activation(self._sketch, step)

    def _pool(self, kind: str, size: Pair, stride: Pair | None, border: Border) -> Activation:
        slides = self._slides(_pair(size), size if stride is None else stride, 1, border)
        return self._then(f"{kind}_pool", Pool(kind, *slides).simplest(self.shape))

    def _slides(self, taps: Sequence[int], stride: Pair, gap: Pair, border: Border) -> list[Slide]:
        slides = list(map(Slide, taps, _pair(stride), _pair(gap)))
        padded = map(Slide.padded_same, slides, image_shape(self.shape))
        return list(padded) if _fills(border) else slides

    def _name(self, kind: str) -> str:
        return f"{kind}_{len(self._sketch.steps)}"

    def _then(
        self, kind: str, operation: Operation, others: Sequence[Activation] = (), **fields: Any
    ) -> Activation:
        steps = _steps_of([self, *others])
        return Activation(
            self._sketch, self._sketch.add(self._name(kind), operation, *steps, **fields)
        )


def feature_plane(
    sources: Sequence[Activation],
    kernels: ArrayLike,
    bias: float = 0,
    *,
    squash: Literal["tanh", "logistic"] = "tanh",
    border: Border = "drop",
) -> Activation:
    """squash(bias + the sum of each source plane's correlation with its kernel).

    `kernels` is sources x rows x columns. Sources of different sizes are cropped to the
    smallest, about their centres.
    """
    weights, offset = _filters(np.asarray(kernels)[None], bias, "1 x sources x rows x columns")
    if len(sources) != weights.shape[1] or any(each.shape[3:] != (1,) for each in sources):
        raise Problem(
            f"{weights.shape[1]} kernels do not suit sources of {[each.shape for each in sources]}",
            "Give one kernel for each source, and split a tensor into planes with channels().",
        )
    if max(weights.shape[2:]) > _MAX_PLANE_KERNEL or len(sources) > _MAX_PLANE_SOURCES:
        raise Problem(
            f"A plane has over {_MAX_PLANE_SOURCES} sources, or a kernel over "
            f"{_MAX_PLANE_KERNEL}x{_MAX_PLANE_KERNEL}",
            "Use conv() for it.",
        )
    if squash not in _SQUASHES:
        raise Problem(f"A plane's squash is {squash!r}", "Use 'tanh' or 'logistic'.")
    plane = Plane(weights, offset, None, _fills(border))
    return sources[0]._then("plane", plane, sources[1:]).map(_SQUASHES[squash])


def evaluate_network(
    outputs: Activation | Sequence[Activation], tensor: ArrayLike
) -> list[NDArray[np.float32]]:
    """Computes the outputs for one input in float, without quantising."""
    network = network_of(outputs)
    values = network.evaluate(np.reshape(tensor, network.input.dimensions))
    return [values[output.step] for output in network.outputs]


def network_of(outputs: Activation | Sequence[Activation]) -> Network:
    """The finished network that computes these outputs."""
    outputs = [outputs] if isinstance(outputs, Activation) else outputs
    steps = _steps_of(outputs)
    return fused(outputs[0]._sketch, (Output(f"output{at}", step) for at, step in enumerate(steps)))


def _steps_of(activations: Sequence[Activation]) -> list[Step]:
    if len({each._sketch for each in activations}) != 1:
        raise Problem("The tensors are not of one network", "Start from one network_input().")
    return [each._step for each in activations]


def _filters(weights: ArrayLike, bias: ArrayLike, axes: str) -> tuple[Reals, Reals]:
    filters, offsets = np.array(weights, np.float64), np.array(bias, np.float64).ravel()
    if (
        filters.ndim != len(axes.split(" x "))
        or not filters.size
        or offsets.size not in (1, len(filters))
    ):
        raise Problem(
            f"Weights of {filters.shape} with a bias of {offsets.shape} do not make a layer",
            f"Give weights of {axes}, and a bias for each output.",
        )
    return filters, np.broadcast_to(offsets, len(filters))


def _pair(value: Pair) -> tuple[int, int]:
    rows, columns = np.broadcast_to(value, 2).tolist()
    if min(rows, columns) < 1:
        raise Problem(f"A size, stride or dilation is {value}", "Make it at least 1.")
    return rows, columns


def _fills(border: Border) -> bool:
    if border not in ("drop", "fill"):
        raise Problem(f"A border is {border!r}", "Use 'drop' or 'fill'.")
    return border == "fill"
