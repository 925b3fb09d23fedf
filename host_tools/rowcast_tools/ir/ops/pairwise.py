"""Arithmetic on two operands. The second may be a constant, and have a size of 1 on any axis."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rowcast import layout
from rowcast.kernels import pairwise as fields

from ...errors import RowcastError
from ..layer import Layer, Target
from ..op import PixelOp
from ..scaling import Clamp, Scaling, output_parameters, rounded_shift
from ..spans import Span, Window
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Int64Array, Tensor, Tensors, to_stored
from .elementwise import EVERY_VALUE

_STORED = np.arange(256)
_MAX_PRODUCT_FACTOR = 4096
_REQUANTIZE = "Quantise the model again with representative samples."


class Operands(NamedTuple):
    """How the two operands and the result are quantised."""

    first: Tensor
    second: Tensor
    result: Tensor


class Kernel(NamedTuple):
    name: str
    weights: bytes = b""
    parameters: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, eq=False)
class Pairwise(PixelOp):
    """If there is a `constant`, it is the second operand, and the node has only one source."""

    clamp: Clamp = field(default_factory=Clamp)
    constant: tuple[Int8Array, Tensor] | None = None

    @abstractmethod
    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        """The result's int8 values, from those of the operands."""

    @abstractmethod
    def kernel(self, tensors: Operands) -> Kernel: ...

    def swapped(self) -> Pairwise | None:
        """The op that gives the same result from the operands in the other order."""
        return self

    def apply(self, first: Int8Array, second: Int8Array, tensors: Operands) -> Int8Array:
        wide = first.astype(np.int64), second.astype(np.int64)
        return self.clamp.apply(self.unclamped(*wide, tensors))

    def operands(self, sources: Tensors, result: Tensor) -> Operands:
        return Operands(sources[0], self.constant[1] if self.constant else sources[1], result)

    def windows(self, sources: Tensors, result: Tensor) -> tuple[Window, ...] | None:
        varies_by_place = self.constant is not None and self.constant[1].shape[:2] != (1, 1)
        return None if varies_by_place else super().windows(sources, result)

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return tuple(Span(stride=int(each.shape.height == result.shape.height)) for each in sources)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        second = self.constant[0] if self.constant else values[1]
        return self.apply(values[0], second, self.operands(sources, result))

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        tensors = self.operands(sources, result)
        name, weights, own_parameters = self.kernel(tensors)
        height, width, channels = second = tensors.second.shape
        repeats = second.row_bytes != result.shape.row_bytes
        parameters = {
            **output_parameters(result, self.clamp),
            fields.PAIR_REPEATS: int(repeats),
            fields.PAIR_PIXEL_STEP: channels * (width > 1),
            fields.PAIR_CHANNEL_STEP: int(channels > 1 or not repeats),
            fields.PAIR_CONSTANT: int(self.constant is not None),
            fields.PAIR_CONSTANT_WIDTH: width * (height > 1 and self.constant is not None),
            fields.PAIR_CONSTANT_CHANNELS: channels,
            **dict(own_parameters),
        }
        return Layer(
            name,
            parameters,
            weights + (to_stored(self.constant[0]) if self.constant else b""),
            # A row that serves every result row must not be overwritten.
            in_place=bool(self.constant) or repeats or second == result.shape,
            cycles=int(result.shape.size * target.cycles_per_value),
        )


@dataclass(frozen=True, eq=False)
class Add(Pairwise):
    """`signs` make it a subtraction, for which TFLite Micro divides the scales in float32."""

    signs: tuple[int, int] = (1, 1)

    @property
    def label(self) -> str:
        return "add" if self.signs == (1, 1) else "subtract"

    def swapped(self) -> Pairwise:
        return replace(self, signs=(self.signs[1], self.signs[0]))

    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        return _sum(first, second, tensors, self.signs)

    def kernel(self, tensors: Operands) -> Kernel:
        return _add_kernel(tensors, self.signs)


def _add_scalings(tensors: Operands, signs: tuple[int, int]) -> list[Scaling]:
    first, second, result = np.array(
        [each.scale for each in tensors], np.float64 if signs == (1, 1) else np.float32
    )
    common = 2 * max(first, second)
    last = common / ((1 << layout.ADD_INPUT_SHIFT) * result)
    return [Scaling.of(factor) for factor in (first / common, second / common, last)]


def _sum(
    first: Int64Array, second: Int64Array, tensors: Operands, signs: tuple[int, int]
) -> Int64Array:
    *inner, last = _add_scalings(tensors, signs)
    terms = [
        sign * scaling.apply((values - tensor.zero_point) << layout.ADD_INPUT_SHIFT)
        for sign, scaling, values, tensor in zip(
            signs, inner, (first, second), tensors[:2], strict=True
        )
    ]
    return last.apply(terms[0] + terms[1]) + tensors.result.zero_point


@lru_cache(maxsize=1024)
def _add_kernel(tensors: Operands, signs: tuple[int, int]) -> Kernel:
    scalings = _add_scalings(tensors, signs)
    if scalings[-1].exponent > 0:
        raise RowcastError(
            f"its result's scale is over 500,000 times finer than its sources'. {_REQUANTIZE}"
        )
    biases = [-(source.zero_point + STORED_OFFSET) for source in tensors[:2]]
    records = b"".join(map(_record, scalings, [*biases, 0]))
    ratios = [source.scale / tensors.result.scale for source in tensors[:2]]
    shift = 30 - int(256 * (sum(ratios) + 2)).bit_length()
    first, second = (s * round(ratio * 2**shift) for s, ratio in zip(signs, ratios, strict=True))
    every = _STORED - STORED_OFFSET
    exact = _sum(every[:, None], every, tensors, signs)
    estimate = _estimate([first, second], _STORED[:, None] * first + _STORED * second, exact, shift)
    negated = (signs[0] < 0) | (signs[1] < 0) << 1
    return Kernel("add", records + estimate, ((fields.ADD_NEGATED, negated),))


def _estimate(factors: list[int], linear: Int64Array, exact: Int64Array, shift: int) -> bytes:
    """Packs a kernel's quick estimate, `(linear + offset) >> shift`, and a safety margin.

    If the bits shifted out are below the margin, the kernel computes the result the slow way.
    `linear` and `exact` cover every pair of bytes, so the margin is proved rather than assumed.
    """
    wanted = (exact + STORED_OFFSET).clip(0, 255)
    # With the least offset that never underestimates, only small fractions can be wrong.
    shortfalls = ((wanted << shift) - linear)[wanted > 0]
    offset = int(shortfalls.max() if shortfalls.size else -linear.max())
    excess = (linear + offset - ((wanted + 1) << shift))[wanted < 255]
    return np.array([*factors, offset, shift, int(excess.max(initial=-1)) + 1], "<i4").tobytes()


def _record(scaling: Scaling, bias: int = 0) -> bytes:
    """Kernels cannot shift by 31. That would leave 0, so a multiplier of 0 does the same."""
    return (Scaling.of(0.0) if scaling.exponent < -30 else scaling).records(bias).tobytes()


class Multiply(Pairwise):
    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        products = (first - tensors.first.zero_point) * (second - tensors.second.zero_point)
        return Scaling.of(_product_factor(tensors)).apply(products) + tensors.result.zero_point

    def kernel(self, tensors: Operands) -> Kernel:
        return _multiply_kernel(tensors)


def _product_factor(tensors: Operands) -> float:
    return tensors.first.scale * tensors.second.scale / tensors.result.scale


@lru_cache(maxsize=1024)
def _multiply_kernel(tensors: Operands) -> Kernel:
    ratio = _product_factor(tensors)
    if ratio >= _MAX_PRODUCT_FACTOR:
        raise RowcastError(
            f"its result's scale is over {_MAX_PRODUCT_FACTOR:,} times finer than its "
            f"product's. {_REQUANTIZE}"
        )
    zeros = [source.zero_point + STORED_OFFSET for source in tensors[:2]]
    products = (_STORED[:, None] - zeros[0]) * (_STORED - zeros[1])
    shift = 30 - int(np.abs(products).max() * ratio + 512).bit_length()
    factor, scaling = round(ratio * 2**shift), Scaling.of(ratio)
    exact = scaling.apply(products) + tensors.result.zero_point
    return Kernel(
        "multiply",
        _record(scaling) + _estimate([factor], products * factor, exact, shift),
        ((fields.MULTIPLY_FIRST_ZERO, zeros[0]), (fields.MULTIPLY_SECOND_ZERO, zeros[1])),
    )


class Prelu(Multiply):
    """The second operand is the slope below zero."""

    def swapped(self) -> None:
        return None

    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        centred = first - tensors.first.zero_point
        kept = Scaling.of(tensors.first.scale / tensors.result.scale).apply(centred)
        leaked = super().unclamped(first, second, tensors)
        return np.where(centred < 0, leaked, kept + tensors.result.zero_point)

    def kernel(self, tensors: Operands) -> Kernel:
        _, weights, parameters = super().kernel(tensors)
        table = self.apply(EVERY_VALUE, EVERY_VALUE, tensors)
        return Kernel("prelu", weights + to_stored(table), parameters)


class Divide(Pairwise):
    """The kernel multiplies by a table of reciprocals. Dividing by zero saturates."""

    def swapped(self) -> None:
        return None

    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        products = (first - tensors.first.zero_point) * _reciprocals(tensors)[second + 128]
        return rounded_shift(products, fields.RECIPROCAL_BITS) + tensors.result.zero_point

    def kernel(self, tensors: Operands) -> Kernel:
        zero = (fields.MULTIPLY_FIRST_ZERO, tensors.first.zero_point + STORED_OFFSET)
        return Kernel("divide", _reciprocals(tensors).astype("<i4").tobytes(), (zero,))


def _reciprocals(tensors: Operands) -> Int64Array:
    """They stop at 256, since a larger factor saturates every value but zero anyway."""
    divisors = (_STORED - STORED_OFFSET - tensors.second.zero_point) * tensors.second.scale
    with np.errstate(divide="ignore"):
        factors = tensors.first.scale / tensors.result.scale / divisors
    return np.asarray(np.rint(factors.clip(-256, 256) * 2**fields.RECIPROCAL_BITS), np.int64)


class SquaredDifference(Pairwise):
    """Two tables bring the operands to one scale."""

    label = "squared difference"

    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        tables, scaling = _difference_terms(tensors)
        squares = np.square(tables[0][first + 128] - tables[1][second + 128])
        return scaling.apply(squares) + tensors.result.zero_point

    def kernel(self, tensors: Operands) -> Kernel:
        tables, scaling = _difference_terms(tensors)
        if scaling.exponent > 0:
            raise RowcastError(f"its result's scale is too fine for its sources'. {_REQUANTIZE}")
        entries = (np.array(tables) + (1 << 15)).astype("<u2")
        return Kernel("squared_difference", _record(scaling) + entries.tobytes())


def _difference_terms(tensors: Operands) -> tuple[list[Int64Array], Scaling]:
    common = 2 * max(tensors.first.scale, tensors.second.scale)
    tables = [
        Scaling.of(each.scale / common).apply((_STORED - STORED_OFFSET - each.zero_point) << 7)
        for each in tensors[:2]
    ]
    return tables, Scaling.of(min(common**2 / (2**14 * tensors.result.scale), 2))


class Maximum(Pairwise):
    """Both operands are quantised as the result is. It has no clamp."""

    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        return np.maximum(first, second)

    def kernel(self, tensors: Operands) -> Kernel:
        return Kernel("maximum")


class Minimum(Pairwise):
    """Both operands are quantised as the result is. It has no clamp."""

    def unclamped(self, first: Int64Array, second: Int64Array, tensors: Operands) -> Int64Array:
        return np.minimum(first, second)

    def kernel(self, tensors: Operands) -> Kernel:
        return Kernel("minimum")
