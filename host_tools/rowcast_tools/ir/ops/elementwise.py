"""The frame itself, and the ops that copy or convert one value at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rowcast import layout

from ..layer import Layer, Target
from ..op import Op, PixelOp
from ..scaling import Clamp
from ..spans import Span
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Shape, Tensor, Tensors, to_stored

EVERY_VALUE = np.arange(-128, 128, dtype=np.int8)


def _copy(source: Tensor, result: Tensor, target: Target, flip: int = 0) -> Layer:
    parameters = {layout.COPY_FLIP: flip, layout.COPY_SOURCE_BYTES: source.shape.row_bytes}
    cycles = int(2 * result.shape.size * target.cycles_per_mac)
    same_rows = source.shape.row_bytes == result.shape.row_bytes
    return Layer("copy", parameters, in_place=same_rows, cycles=cycles)


@dataclass(frozen=True)
class Frame(Op):
    """The caller's bytes. As on the board, byte `b` stands for the int8 value `b - 128`.

    It has no sources. `evaluate` is given the bytes flat, and only the op knows how they make rows.
    """

    finishes_frame = True  # a stream must be left where the next frame starts

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        return values[0].reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return Layer("")


@dataclass(frozen=True, eq=False)
class Lookup(PixelOp):
    """Each value `v` becomes `table[v + 128]`. A 2-D table has a row for each channel."""

    table: Int8Array

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        entries = values[0].astype(np.intp) + 128
        if self.table.ndim == 2:
            entries += 256 * np.arange(len(self.table))
        return self.table.ravel()[entries].reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        table = to_stored(self.table)
        if self.table.ndim == 1 and all(
            entry ^ index == table[0] for index, entry in enumerate(table)
        ):
            return _copy(sources[0], result, target, flip=table[0])
        cycles = int(3 * result.shape.size * target.cycles_per_mac)
        kernel = "look_up" if self.table.ndim == 1 else "look_up_channels"
        return Layer(kernel, weights=table, in_place=True, cycles=cycles)


@dataclass(frozen=True, eq=False)
class Literal(Op):
    """Constant values. Every computed node needs a source, but this one reads none of its rows."""

    values: Int8Array

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(stride=0, padding=1),)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        return self.values

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        cycles = int(result.shape.size * target.cycles_per_mac)
        return Layer("literal", weights=to_stored(self.values), cycles=cycles)


@dataclass(frozen=True)
class Reshape(Op):
    """The same values in the same order, under another shape."""

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        read, written = sources[0].shape.row_bytes, result.shape.row_bytes
        common = math.gcd(read, written)
        taps = -(-(read - common + written) // read)
        return (Span(taps, stride=written // common, divisor=read // common),)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        return values[0].reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        return _copy(sources[0], result, target)


@dataclass(frozen=True)
class QuantizeFloats(PixelOp):
    """Reads a frame of little-endian float32, four source bytes per value. NaN saturates."""

    label = "quantize"

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        floats = np.frombuffer(to_stored(values[0]), "<f4")
        return quantize(floats, result).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        if target.spends_code and 2**-100 < result.scale < 2**100:
            cycles = int(14 * result.shape.size * target.cycles_per_mac)
            parameters = {layout.OUT_ZERO: result.zero_point + STORED_OFFSET}
            return Layer("quantize_by_guess", parameters, _guesses(result.scale), cycles=cycles)
        return _searching("quantize_floats", result, target)


def _searching(kernel: str, result: Tensor, target: Target) -> Layer:
    cycles = int(30 * result.shape.size * target.cycles_per_mac)
    return Layer(kernel, weights=_thresholds(result, EVERY_VALUE).tobytes(), cycles=cycles)


def _guesses(scale: float) -> bytes:
    """The weights of `quantize_by_guess`. Its limits are a quarter of a step, and 255 steps."""
    limits = np.array([scale / 4, scale * 255], np.float32).view(np.int32)
    fraction, exponent = math.frexp(1 / scale)
    # A float is its 15 leading bits times 2**(its exponent field - 141).
    head = [*limits, round(fraction * 2**12), 141 + 12 - exponent]
    steps = np.arange(1, 257)
    thresholds = _thresholds(Tensor(Shape(1, 1, 1), scale, -128), (steps - 128).clip(max=127))
    return np.array([*head, *thresholds], "<i4").tobytes()


def _thresholds(result: Tensor, levels: NDArray[np.integer]) -> NDArray[np.int32]:
    """For each of 256 int8 values, the least float that rounds to it or higher.

    Viper has no floats. But a float's bits sort like an integer, so the kernel searches this table.
    """
    low, high = np.full(256, -0x7F800000), np.full(256, 0x7F800000)
    for _ in range(32):
        middle = (low + high) >> 1
        bits = np.where(middle < 0, -middle | 0x80000000, middle).astype(np.uint32)
        reached = quantize(bits.view(np.float32), result) >= levels
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return high.astype("<i4")


@dataclass(frozen=True, eq=False)
class Planes(Op):
    """Applies `convert` to a frame that is sent channel by channel, and makes pixels of it."""

    convert: Lookup | QuantizeFloats

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(result.shape.channels, dilation=result.shape.height),)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        height, width, channels = result.shape
        planes = self.convert.evaluate(values, sources, result).reshape(channels, height, width)
        return np.ascontiguousarray(planes.transpose(1, 2, 0))

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        if isinstance(self.convert, QuantizeFloats):
            return _searching("quantize_planes", result, target)
        cycles = int(3 * result.shape.size * target.cycles_per_mac)
        return Layer("look_up_planes", weights=to_stored(self.convert.table), cycles=cycles)


def quantize(floats: NDArray[np.float32], tensor: Tensor) -> Int8Array:
    """Divide in float32 and round halves away from zero, as TFLite's QUANTIZE does."""
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.fmin(np.abs(floats / np.float32(tensor.scale)), 512).astype(np.float64)
    rounded = np.copysign(np.floor(steps + 0.5), floats).astype(np.int64)
    return Clamp().apply(rounded + tensor.zero_point)
