"""A network of real values, channels last. Float and ONNX models become one on their way in."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...ir.inputs import InputPlace
from ...ir.ops.elementwise import quantize
from ...ir.tensors import STORED_OFFSET, Shape, Tensor
from ..int8.activations import real_function
from ..int8.builder import Constant, GraphBuilder, Quantization, Value
from ..int8.layers import Result
from ..int8.values import levels_of
from ..layouts import Dimensions, check_size
from ..limits import MAX_TENSOR_VALUES, MAX_UNROLLED
from ..problems import Problem

Floats = NDArray[np.float32]
Range = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)
HEADROOM = 1.25  # how much further than in any sample an unbounded output may go
_MAX_VALUES_IN_ALL = 4 * MAX_TENSOR_VALUES


class Operation(ABC):
    """One operation: its meaning in floats, and the int8 nodes that stand for it."""

    clamps: ClassVar[bool] = False  # its node can also clip the result to a step's bounds
    feeds_back: ClassVar[bool] = (
        False  # it keeps a value that its last source gives in the next run
    )

    @property
    def is_per_value(self) -> bool:
        """Whether each result depends only on the values at the same place, by one function."""
        return False

    @property
    def is_steep(self) -> bool:
        """Whether its possible results span so much, as exp()'s do, that samples must narrow it."""
        return False

    @property
    def only_selects(self) -> bool:
        """Whether its values are some of its source's, or zeros."""
        return False

    def keeps_scale(self, is_stated: bool) -> bool:
        """Whether its node keeps the source's scale. `is_stated` says the model gives one."""
        return self.only_selects

    @abstractmethod
    def evaluate(self, *values: Floats) -> Any: ...

    @abstractmethod
    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value: ...

    def reach(self, sources: Sequence[Value]) -> Any:
        """Values that span every possible result, or None if only samples can tell."""
        return np.concatenate([levels_of(source.quantization) for source in sources])


@dataclass(frozen=True)
class Input(Operation):
    dtype: str = "float32"
    channels_first: bool = False
    is_scaled: bool = False  # an integer input whose values mean more than those integers
    places: tuple[InputPlace, ...] = ()  # if it is a frame that holds several inputs

    def evaluate(self, *values: Floats) -> Any:
        raise TypeError("an input is given, not computed")

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        raise TypeError("an input is given, not computed")

    def reach(self, sources: Sequence[Value]) -> Any:
        return None


class PerValue(Operation):
    """A function of each value alone, which a table can hold."""

    clamps = True

    @property
    def is_per_value(self) -> bool:
        return True

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        def function(reals: NDArray[np.floating]) -> Any:
            return self.evaluate(reals.astype(np.float32))

        return real_function(builder, sources[0], function, result)

    def reach(self, sources: Sequence[Value]) -> Any:
        with np.errstate(all="ignore"):
            return np.asarray(
                self.evaluate(*(levels_of(each.quantization) for each in sources)), np.float32
            )


@dataclass(frozen=True)
class Identity(PerValue):
    """Changes nothing itself. It serves a step that only clips, or only quantises."""

    def evaluate(self, *values: Floats) -> Any:
        return values[0]


@dataclass(eq=False)
class Step:
    """One tensor. Its `quantization` is None until the model or the samples settle it."""

    name: str
    operation: Operation
    sources: tuple[Step, ...] = field(repr=False)
    dimensions: Dimensions
    bounds: Range = UNBOUNDED
    quantization: Quantization | None = None

    def evaluate(self, *values: Floats) -> Floats:
        return self.bounded(self.unbounded(*values))

    def unbounded(self, *values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self.operation.evaluate(*values), np.float32)

    def bounded(self, values: Floats) -> Floats:
        return values if self.bounds == UNBOUNDED else values.clip(*self.bounds)


class Output(NamedTuple):
    name: str
    step: Step
    dtype: str = "float32"


@dataclass(frozen=True)
class Network:
    """Steps in execution order. The first is the input."""

    steps: tuple[Step, ...]
    outputs: tuple[Output, ...]
    kind: str = "float"  # or hybrid, which has int8 weights

    @property
    def input(self) -> Step:
        return self.steps[0]

    @property
    def given(self) -> Input:
        assert isinstance(self.input.operation, Input)
        return self.input.operation

    @property
    def _input_coding(self) -> tuple[float, int]:
        """The scale and zero point of the caller's values."""
        if self.given.dtype == "float32" or self.input.quantization is None:
            return 1.0, 0
        scale, zero_point = self.input.quantization
        return scale, zero_point + STORED_OFFSET * (self.given.dtype == "uint8")

    def tensor_of(self, reals: NDArray[np.floating]) -> NDArray[Any]:
        """The input tensor that stands for these values."""
        if self.given.dtype != "float32":
            (scale, zero), limits = self._input_coding, np.iinfo(self.given.dtype)
            reals = np.rint(reals / scale + zero).clip(limits.min, limits.max)
        return reals.astype(self.given.dtype)

    def reals_of(self, tensor: NDArray[Any]) -> Floats:
        scale, zero = self._input_coding
        return ((tensor.astype(np.float32) - zero) * scale).astype(np.float32)

    def evaluate(self, tensor: NDArray[Any]) -> dict[Step, Floats]:
        """Every step's real values for one input tensor."""
        values = {self.input: self.reals_of(tensor)}
        for step in self.steps[1:]:
            values[step] = step.evaluate(*(values[source] for source in step.sources))
        return values

    def readers(self) -> dict[Step, list[Step | None]]:
        """None stands for the caller, who reads the outputs."""
        readers: dict[Step, list[Step | None]] = {step: [] for step in self.steps}
        for step in self.steps:
            for source in step.sources:
                readers[source].append(step)
            if step.operation.feeds_back:
                readers[step].append(step.sources[-1])
        for output in self.outputs:
            readers[output.step].append(None)
        return readers


def network_of(steps: Sequence[Step], outputs: Iterable[Output]) -> Network:
    """Leaves out the steps that no output needs."""
    outputs = tuple(outputs)
    live: set[Step] = set()
    wanted = {output.step for output in outputs}
    while wanted:
        live |= wanted
        for step in reversed(steps):
            if step in live:
                live.update(step.sources)
        wanted = {s for s in steps if s.operation.feeds_back and s.sources[-1] in live} - live
    return Network(tuple(step for step in steps if step in live), outputs)


class Sketch:
    """Collects a network's steps, and finds each one's dimensions."""

    def __init__(
        self,
        name: str,
        dimensions: Dimensions,
        dtype: str = "float32",
        channels_first: bool = False,
    ) -> None:
        if dtype not in ("float32", "int8", "uint8"):
            raise Problem(f"The input is {dtype}", "Export it as float32, int8 or uint8.")
        check_size(dimensions)
        self.input = Step(name, Input(dtype, channels_first), (), dimensions)
        if dtype != "float32":
            self.input.quantization = Quantization(1.0, -STORED_OFFSET * (dtype == "uint8"))
        self.steps = [self.input]
        self._values = 0
        self._moves: dict[tuple[Operation, Step], Step] = {}

    def add(self, name: str, operation: Operation, *sources: Step, **fields: Any) -> Step:
        step = Step(name, operation, sources, (), **fields)
        try:
            zeros = (np.zeros(source.dimensions, np.float32) for source in sources)
            step.dimensions = step.evaluate(*zeros).shape
        except ValueError:
            shapes = " and ".join(str(list(source.dimensions)) for source in sources)
            kind = type(operation).__name__
            raise Problem(
                f"{kind} does not suit its input of {shapes}",
                "Check the size of the model's input, and of the layer's weights.",
            ) from None
        check_size(step.dimensions)
        self.steps.append(step)
        self._values += math.prod(step.dimensions)
        if len(self.steps) > MAX_UNROLLED or self._values > _MAX_VALUES_IN_ALL:
            raise Problem("The model is far larger than any board", "Use a smaller model.")
        return step

    def move(self, operation: Operation, source: Step) -> Step:
        """A reshape or transpose. Readers that need the same one share it."""
        if (operation, source) not in self._moves:
            name = f"{source.name}/{type(operation).__name__.lower()}"
            self._moves[operation, source] = self.add(name, operation, source)
        return self._moves[operation, source]


def constant_of(reals: NDArray[Any], quantization: Quantization) -> Constant:
    levels = quantize(reals.astype(np.float32), Tensor(Shape(1, 1, 1), *quantization))
    return Constant(levels, quantization)
