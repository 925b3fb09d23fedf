"""TFLite Micro's audio front end, as two ops. One measures bands, and one makes features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rowcast.kernels import sound
from rowcast.kernels.sound import BANDS, POINTS, ROW_SAMPLES, WEIGHT_BITS, WINDOW_SAMPLES

from ..layer import Layer, Target, padded
from ..op import Op
from ..spans import Span
from ..state import State, StateBytes, StatefulOp
from ..tensors import Arrays, Int8Array, Int64Array, Tensor, Tensors, from_stored, to_stored
from . import sound_tables as tables

FEATURE_UNIT = 25.6  # a float model takes each feature divided by this
FEATURE_COUNT = 1024  # every feature is less
_LEAST_CYCLES = 52_000  # for a slice, which gains little from a core's quick requantising
_STRENGTH_SHIFT = 3  # makes up for the FFT's divisions, before the logarithm


@dataclass(frozen=True)
class MelBands(Op):
    """Reads 16-bit samples. Each result row has a 32-bit word for each band of one slice."""

    step_samples: int
    is_signal_ops: bool  # which edition of the front end it follows
    label = "mel bands"
    reads_anywhere = True  # It reads a slice in one go.

    def row_spans(self, sources: Tensors, result: Tensor) -> tuple[Span, ...]:
        return (Span(sound.WINDOW_ROWS, self.step_samples // ROW_SAMPLES),)

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        bands = self.bands_of(np.frombuffer(to_stored(values[0]), "<i2"))
        return from_stored(bands.astype("<i4").tobytes()).reshape(result.shape)

    def bands_of(self, samples: NDArray[np.int16]) -> Int64Array:
        """Slices x bands: the square root of the energy in each."""
        slices = sliding_window_view(samples, WINDOW_SAMPLES)[:: self.step_samples]
        windowed = slices * tables.window(self.is_signal_ops) >> WEIGHT_BITS
        shift = 15 - np.frexp(self._loudest(windowed))[1].astype(np.int64)[:, None]
        padding = [(0, 0), (0, 2 * POINTS - WINDOW_SAMPLES)]
        energies = _energies(np.pad(_int16(windowed << shift), padding))
        edges, falling, whole = tables.filter_bank(self.is_signal_ops)
        energies = energies[:, edges[0] - 1 : edges[-1] - 1]
        falls, rises = (
            np.add.reduceat(energies * weights, edges[:-1] - edges[0], axis=1)
            for weights in (falling, whole - falling)
        )
        sums = rises[:, :-1] + falls[:, 1:]
        roots = np.sqrt(sums).astype(np.int64)
        roots += (sums - roots * roots > roots) & (roots != 0xFFFF)
        return np.asarray(roots >> shift)

    def _loudest(self, windowed: Int64Array) -> Int64Array:
        """The size of -32768 overflows. The library ignores it, and the ops start again there."""
        sizes = _int16(np.abs(windowed))
        loudest: Int64Array = sizes.max(axis=1)
        for index in np.flatnonzero((sizes.min(axis=1) < 0) & self.is_signal_ops):
            found = 0
            for sample, size in zip(windowed[index].tolist(), sizes[index].tolist(), strict=True):
                found = sample if sample > found else size if -sample > found else found
            loudest[index] = found or 0x7FFF  # With nothing found, the ops shift nothing.
        return loudest

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        cosines, sines = tables.turn(np.outer(np.arange(POINTS // 4), [1, 2, 3]) / POINTS)
        bank = tables.filter_bank(self.is_signal_ops)
        parts = (
            np.stack([sines, cosines], axis=-1).astype("<i2"),
            tables.window(self.is_signal_ops)[: WINDOW_SAMPLES // 2 - 1 : -1].astype("<u2"),
            (-tables.turn(np.arange(POINTS // 2 + 1) / (2 * POINTS))[1]).astype("<u2"),
            tables.reversed_digits(3).astype("u1"),
            np.diff(bank.edges, append=bank.edges[-1]).astype("u1"),
            ((1 << sound.INVERSE_BITS) / np.sqrt(np.arange(1, 65))).clip(max=255).astype("u1"),
            bank.falling.astype("<u2"),
        )
        return Layer(
            "mel_bands",
            {
                sound.IS_SIGNAL_OPS: int(self.is_signal_ops),
                sound.UNROLLS_STAGES: int(target.spends_weights),
            },
            padded(b"".join(part.tobytes() for part in parts)),
            scratch_bytes=sound.SPECTRUM_BYTES + sound.GROUP_BYTES,
            cycles=result.shape.height * int(max(_LEAST_CYCLES, 2800 * target.cycles_per_value)),
        )


@dataclass(frozen=True, eq=False)
class BandLevels(StatefulOp):
    """Takes the noise from each band, evens out its gain, and takes the logarithm.

    That gives a feature `f`, and the result is `levels[f]`.
    """

    levels: Int8Array
    label = "band levels"

    def state(self, sources: Tensors, result: Tensor) -> State:
        return State(bytes(4 * BANDS))

    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        bands = np.frombuffer(to_stored(values[0]), "<i4").reshape(-1, BANDS).astype(np.int64)
        return self.levels[features_of(bands, state.view("<i4"))].reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        reached = self.levels[tables.logarithm(np.arange(sound.STRENGTH_LIMIT) << _STRENGTH_SHIFT)]
        # Weak bands skip many levels, so there are fewer changes than levels.
        changes = np.flatnonzero(np.diff(reached, prepend=reached[0] ^ 1))
        steps = np.pad(changes, (0, sound.STEPS - len(changes)), "edge")
        curves = (tables.gain_curves() + 32768).astype("<u2")
        weights = steps.astype("<u2").tobytes() + to_stored(reached[steps]) + curves.tobytes()
        cycles = int(6 * result.shape.size * target.cycles_per_value)
        return Layer("band_levels", weights=padded(weights), cycles=cycles)


def features_of(bands: Int64Array, noise: NDArray[np.int32]) -> Int64Array:
    """The front end's output for those slices. It updates each band's `noise` in place."""
    smoothing = np.resize([sound.EVEN_SMOOTHING, sound.ODD_SMOOTHING], BANDS)
    scaled, noises = bands << sound.NOISE_BITS, np.empty_like(bands)
    for index, row in enumerate(scaled):
        noises[index] = noise[:] = noise + ((row - noise) * smoothing >> sound.SHARE_BITS)
    least = bands * sound.LEAST_SHARE >> sound.SHARE_BITS
    signal = np.maximum(scaled - noises >> sound.NOISE_BITS, least)
    top_bit = np.frexp(noises.clip(min=1))[1].astype(np.int64) - 1
    part = (noises << 10 >> top_bit) & 1023
    constant, slope, bend = np.moveaxis(tables.gain_curves()[top_bit], -1, 0)
    gain = constant + _rounded(((bend * part >> 5) + (slope << 5)) * part)
    ratio = signal * gain >> 6
    strength = np.where(ratio < 1 << 13, ratio * ratio >> 20, (ratio >> 6) - 64)
    return tables.logarithm(strength << _STRENGTH_SHIFT)


def _int16(values: Int64Array) -> Int64Array:
    return values.astype(np.int16).astype(np.int64)


def _rounded(products: Int64Array) -> Int64Array:
    return products + (1 << 14) >> 15


def _turned(points: Int64Array, shares: NDArray[np.floating]) -> Int64Array:
    """`points` has the real parts and the imaginary ones along its first axis."""
    (real, imaginary), (cosine, sine) = points, tables.turn(shares)
    turned = [real * cosine - imaginary * sine, real * sine + imaginary * cosine]
    return _int16(_rounded(np.stack(turned)))


def _energies(samples: Int64Array) -> Int64Array:
    """The energy of each bin from 1 to 255, by a 16-bit FFT that rounds after every product."""
    # The axes are part, slice, bin and run. A run is every so many points, and each stage joins 4.
    points = np.stack([samples[:, None, ::2], samples[:, None, 1::2]])
    while points.shape[3] > 1:
        shares = np.arange(points.shape[2])[:, None] / (4 * points.shape[2])
        first, *others = np.split(_rounded(points * 8191), 4, axis=3)
        second, third, fourth = (_turned(each, n * shares) for n, each in enumerate(others, 1))
        far, across = second + fourth, np.stack([second[1] - fourth[1], fourth[0] - second[0]])
        even, odd = first + third, first - third
        points = _int16(np.concatenate([even + far, odd + across, even - far, odd - across], 2))
    half = POINTS // 2
    low, high = points[:, :, 1 : half + 1, 0], points[:, :, : half - 1 : -1, 0]
    low, high = _rounded(low * 16383), _rounded(np.stack([high[0], _int16(-high[1])]) * 16383)
    even, odd = low + high, _turned(low - high, np.arange(1, half + 1) / (2 * POINTS) + 0.25)
    mirrored = np.stack([even[0] - odd[0], odd[1] - even[1]])
    bins = np.concatenate([(even + odd)[:, :, :-1], mirrored[:, :, ::-1]], axis=2) >> 1
    return np.asarray(np.square(bins).sum(axis=0))
