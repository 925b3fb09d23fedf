"""The features of sound files, as samples to calibrate a float model with."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels.sound import BANDS, SAMPLE_RATE

from ..ir.ops.sound import FEATURE_UNIT
from .files import read_sound
from .front_ends import FrontEnd

_SECONDS_IN_ALL = 600  # bounds the time that the features take
_LEAST_SECONDS = 3


def windows_in(path: Path, front_end: FrontEnd, slices: int, files: int) -> NDArray[np.float32]:
    """Windows x slices x bands, one window after another. It is one of that many files."""
    sound = read_sound(path)[: SAMPLE_RATE * max(_LEAST_SECONDS, _SECONDS_IN_ALL // files)]
    sound = np.pad(sound, (0, max(0, front_end.samples_for(slices) - len(sound))))
    features = front_end.features_of(sound)
    whole = features[: len(features) // slices * slices].reshape(-1, slices, BANDS)
    return np.asarray(whole / FEATURE_UNIT, np.float32)
