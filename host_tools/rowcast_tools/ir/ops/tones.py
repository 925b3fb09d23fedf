"""Ops that map a picture's values: thermal readings, automatic contrast, and normalisation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rowcast.kernels import tones

from ..layer import Layer, Target
from ..op import Op, PixelOp
from ..state import State, StateBytes, StatefulOp
from ..tensors import Arrays, Int8Array, Int64Array, Tensor, Tensors, to_stored
from .pixels import levels, stored


@dataclass(frozen=True)
class ScaleWords(Op):
    """Little-endian 16-bit readings from `low` to `high` become 0 to 255. Others saturate."""

    low: int
    high: int
    signed: bool
    label = "thermal"

    @property
    def _gain(self) -> int:
        return round((255 << tones.GAIN_BITS) / (self.high - self.low))

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        words = np.frombuffer(to_stored(values[0]), "<i2" if self.signed else "<u2")
        above = words.astype(np.int64).clip(self.low, self.high) - self.low
        return levels((above * self._gain >> tones.GAIN_BITS - 1) + 1 >> 1).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        flip = 0x8000 * self.signed
        parameters = {
            tones.READING_FLIP: flip,
            tones.READING_LOW: self.low + flip,
            tones.READING_SPAN: self.high - self.low,
        }
        cycles = int(6 * result.shape.size * target.cycles_per_mac)
        return Layer("scale_readings", parameters, self._gain.to_bytes(4, "little"), cycles=cycles)


def _sort_keys(floats: np.ndarray) -> Int64Array:
    """Integers, made from the floats' bits, that sort in the same order as the floats."""
    bits = floats.astype("<f4").view("<i4").astype(np.int64)
    return np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


@dataclass(frozen=True)
class ScaleFloats(Op):
    """Float32 readings from `low` to `high` become 0 to 255. NaN saturates, by its sign bit."""

    low: float
    high: float
    label = "thermal"

    @property
    def _thresholds(self) -> Int64Array:
        return _sort_keys(self.low + (np.arange(256) - 0.5) * (self.high - self.low) / 255)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        keys = _sort_keys(np.frombuffer(to_stored(values[0]), "<f4"))
        return levels(np.searchsorted(self._thresholds[1:], keys, "right")).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        cycles = int(3 * result.shape.size * target.cycles_per_value)
        weights = self._thresholds.astype("<i4").tobytes()
        return Layer("quantize_floats", weights=weights, cycles=cycles)


@dataclass(frozen=True, eq=False)
class ColourLookup(PixelOp):
    """Value `v` of channel `c`, of three, becomes `tables[c, v + 128]`."""

    tables: Int8Array
    label = "lookup"

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        return self.tables[np.arange(3), stored(values[0])]

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        cycles = int(3 * result.shape.size * target.cycles_per_mac)
        return Layer("look_up_colours", {}, to_stored(self.tables), in_place=True, cycles=cycles)


@dataclass(frozen=True)
class AutoContrast(StatefulOp):
    """Stretches the picture at (`left`, `top`), but not its border, by the last frame's levels."""

    left: int
    top: int
    width: int
    height: int
    label = "contrast"

    def state(self, sources: Tensors, result: Tensor) -> State:
        return State(bytes(4 * tones.STATE_WORDS), is_hint=True)

    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        pixels, words = stored(values[0]), state.view("<i4")
        inside = pixels[self.top :, self.left :][: self.height, : self.width]
        ordered = np.sort(inside, axis=None)
        gain = int(words[tones.STATE_EXTRA_GAIN]) + (1 << 16)
        inside[:] = (((inside - int(words[tones.STATE_BLACK])) * gain >> 15) + 1 >> 1).clip(0, 255)
        ignored = len(ordered) // tones.IGNORED_ONE_IN
        black, span = int(ordered[ignored]), int(ordered[-1 - ignored] - ordered[ignored])
        if span < tones.LEAST_SPAN:
            black = min(max(0, black - (tones.LEAST_SPAN - span) // 2), 255 - tones.LEAST_SPAN)
        words[tones.STATE_BLACK] = black
        words[tones.STATE_EXTRA_GAIN] = (255 << 16) // max(span, tones.LEAST_SPAN) - (1 << 16)
        return levels(pixels)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        channels = result.shape.channels
        parameters = {
            tones.STRETCH_TOP: self.top,
            tones.STRETCH_ROWS: self.height,
            tones.STRETCH_SKIPPED: self.left * channels,
            tones.STRETCH_BYTES: self.width * channels,
        }
        return Layer(
            "follow_contrast",
            parameters,
            scratch_bytes=tones.COUNT_BYTES,
            keeps_scratch="frame",
            in_place=True,
            cycles=int(8 * result.shape.size * target.cycles_per_mac),
        )
