"""What each family of speech models expects of its features, and of whatever reads its scores."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rowcast.kernels.sound import BANDS, SAMPLE_RATE, WINDOW_SAMPLES

from ..errors import RowcastError
from ..ir.ops.sound import MelBands, features_of
from ..ir.tensors import Int64Array
from ..options.microphone import MicrophoneOptions
from .files import Sound

SAMPLES_PER_MS = SAMPLE_RATE // 1000
FEATURE_RANGE = (0.0, 26.0)  # as a float model sees them
_HIGHEST_FEATURE = 27.5  # Loud sound passes that range a little.
MOST_STREAMED_SLICES = 8  # No word is as short, so a model with no more does not slide.
_MOST_MANIFEST_BYTES = 1 << 20
_SLICES_AT_ONCE = 2000  # bounds the memory that the FFT takes


class Layout(NamedTuple):
    slices: int
    is_by_bands: bool  # each band's slices lie together, and not each slice's bands


class FrontEnd(NamedTuple):
    """`slice_ms` is the time from one slice of features to the next."""

    name: str
    slice_ms: int
    is_signal_ops: bool
    cutoff: float
    mean_ms: int  # if it is 0, `mean_steps` says how many scores are averaged
    mean_steps: int = 0
    word: str = ""

    @property
    def bands(self) -> MelBands:
        return MelBands(self.slice_ms * SAMPLES_PER_MS, self.is_signal_ops)

    def samples_for(self, slices: int) -> int:
        return (slices - 1) * self.bands.step_samples + WINDOW_SAMPLES

    def features_of(self, sound: Sound) -> Int64Array:
        """Slices x bands, from a fresh start. Divided by FEATURE_UNIT, they suit a float model."""
        noise, stride = np.zeros(BANDS, np.int32), _SLICES_AT_ONCE * self.bands.step_samples
        starts = range(0, len(sound) - WINDOW_SAMPLES + 1, stride)
        parts = (sound[start : start + self.samples_for(_SLICES_AT_ONCE)] for start in starts)
        found = [features_of(self.bands.bands_of(part), noise) for part in parts]
        return np.concatenate([np.zeros((0, BANDS), np.int64), *found])

    def layout_of(self, sides: Sequence[int]) -> Layout:
        """How a model's input of that shape holds its features."""
        long = [side for side in sides if side > 1]
        if (len(long) == 2 and BANDS in long) or (len(long) == 1 and not long[0] % BANDS):
            return Layout(math.prod(long) // BANDS, len(long) == 2 and long[1] != BANDS)
        raise self.refusal(f"its input is {'x'.join(map(str, long or [1]))}")

    def check_span(self, what: str, low: float, high: float) -> None:
        if low < -1 or high > _HIGHEST_FEATURE:
            raise self.refusal(f"{what} {low:.3g} to {high:.3g}")

    def refusal(self, finding: str) -> RowcastError:
        low, high = FEATURE_RANGE
        return RowcastError(
            f"The model needs other features, such as MFCCs: {finding}. --microphone {self.name} "
            f"makes slices of {BANDS} log-mel bands, from {low:g} to {high:g}. Use a model trained "
            "on those, or leave --microphone out and pass the model's own features."
        )

    def new_slices(self, slices: int, has_state: bool, hop_ms: int | str | None) -> int:
        """How many of the model's slices are new at each step."""
        if hop_ms is None:
            return slices if has_state or slices <= MOST_STREAMED_SLICES else 1
        whole = slices * self.slice_ms
        hop = int(hop_ms) if re.fullmatch(r"[0-9]{1,9}", str(hop_ms)) else 0
        if has_state and hop != whole:
            raise RowcastError(
                f"The model keeps its own history, and must run every {whole} ms. "
                "Leave --hop-ms out."
            )
        if not 0 < hop <= whole or hop % self.slice_ms:
            raise RowcastError(
                f"--hop-ms cannot be {hop_ms}. Give a multiple of {self.slice_ms}, up to {whole}."
            )
        return hop // self.slice_ms


_FRONT_ENDS = (
    FrontEnd("microwakeword", 10, False, cutoff=0.97, mean_ms=0, mean_steps=5),
    FrontEnd("micro-speech", 20, True, cutoff=0.8, mean_ms=200),
)


def front_end_of(options: MicrophoneOptions) -> FrontEnd | None:
    front_end = next((each for each in _FRONT_ENDS if each.name == options.microphone), None)
    if options.hop_ms is not None and not front_end:
        raise RowcastError("--hop-ms belongs to --microphone. Add that, or leave it out.")
    if options.wake_manifest is None:
        return front_end
    if front_end is not _FRONT_ENDS[0]:
        raise RowcastError("--wake-manifest needs --microphone microwakeword. Add that.")
    return _with_manifest(front_end, Path(options.wake_manifest))


def _with_manifest(front_end: FrontEnd, path: Path) -> FrontEnd:
    try:
        with path.open("rb") as file:
            manifest = json.loads(file.read(_MOST_MANIFEST_BYTES))
        settings, is_first_version = manifest["micro"], manifest["version"] == 1
        steps = settings[
            "sliding_window_average_size" if is_first_version else "sliding_window_size"
        ]
        front_end = front_end._replace(
            slice_ms=20 if is_first_version else int(settings["feature_step_size"]),
            cutoff=float(settings["probability_cutoff"]),
            mean_steps=int(steps),
            word=" ".join(manifest["wake_word"].split()),
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise RowcastError(
            f"Cannot read {path} as a microWakeWord manifest: {getattr(error, 'strerror', cause)}. "
            "Give the JSON file that came with the model."
        ) from None
    is_sound = 0 <= front_end.cutoff <= 1 and 0 < front_end.mean_steps <= 1000
    if not is_sound or front_end.slice_ms not in (10, 20):
        raise RowcastError(
            f"{path} must give a probability_cutoff from 0 to 1, a sliding_window_size from 1 to "
            "1000, and a feature_step_size of 10 or 20. Correct it."
        )
    return front_end
