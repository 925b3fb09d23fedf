"""Reads sound as 16-bit samples of one channel at 16 kHz."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels.sound import SAMPLE_RATE

from ..errors import RowcastError

Sound = NDArray[np.int16]

SOUND_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")
RAW_SUFFIXES = (".raw", ".pcm")
MOST_SECONDS = 3600
_RATES = range(4000, 768_001)
_BLOCK_VALUES = 1 << 20
_FULL_SCALE = 32768
_LOUDEST = 16  # Float files may pass full scale a little, but not by this factor.


def read_sound(path: Path) -> Sound:
    """A .raw or .pcm file holds the samples themselves, and an .npy file an array of them."""
    try:
        if path.suffix.lower() == ".npy":
            return sound_of(np.load(path, mmap_mode="r"))
        if path.suffix.lower() in RAW_SUFFIXES:
            _check_length(path.stat().st_size / (2 * SAMPLE_RATE))
            return sound_of(path.read_bytes())
        return np.concatenate([np.zeros(0, np.int16), *map(sound_of, _blocks_in(path))])
    except RowcastError as error:
        raise RowcastError(f"{path}: {error}") from None
    except (OSError, ValueError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "error_string", error)
        raise RowcastError(
            f"Cannot read {path} as sound: {str(cause).rstrip('.')}. Give a WAV, FLAC, Ogg or MP3 "
            "file."
        ) from None


def sound_of(given: Any) -> Sound:
    """Takes a buffer of little-endian samples, or an array of int16, or of floats from -1 to 1."""
    if not isinstance(given, np.ndarray):
        data = memoryview(given).tobytes()
        if len(data) % 2:
            raise RowcastError(f"{len(data):,} bytes are not 16-bit samples. Check their format.")
        given = np.frombuffer(data, "<i2")
    is_float = given.dtype.kind == "f"
    if given.size != max(given.shape, default=0) or not (is_float or given.dtype.name == "int16"):
        raise RowcastError(
            f"the array is {given.dtype.name} of shape {given.shape}, but this network takes "
            "sound. Give one channel at 16 kHz, as int16 or as floats from -1 to 1."
        )
    _check_length(given.size / SAMPLE_RATE)
    if is_float and not np.abs(given).max(initial=0) <= _LOUDEST:
        raise RowcastError("its samples are not numbers from -1 to 1. Scale them, or save int16.")
    if is_float:
        given = np.rint(given.astype(np.float32) * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    return np.array(given, np.int16).ravel()


def _check_length(seconds: float) -> None:
    if seconds > MOST_SECONDS:
        raise RowcastError(
            f"it lasts {seconds / 60:,.1f} minutes, and the limit is {MOST_SECONDS // 60}. "
            "Cut it into shorter clips."
        )


def _blocks_in(path: Path) -> Iterator[NDArray[np.float32]]:
    """The mean of the channels that are not silent throughout, resampled."""
    # These are slow to import, and most commands do not need them.
    import soundfile
    import soxr

    with path.open("rb") as stream, ExitStack() as opened:
        file = opened.enter_context(soundfile.SoundFile(stream))
        if file.subtype == "MPEG_LAYER_I":  # Bare samples that start with -1 look like this.
            raise RowcastError(
                "it has no header. If it holds 16-bit samples at 16 kHz, name it .raw."
            )
        rate = file.samplerate
        if rate not in _RATES:
            raise RowcastError(f"its rate of {rate:,} Hz is not one for speech. Save it at 16 kHz.")
        if not file.frames:
            # A recorder that streams may never go back to write the length.
            _check_length(path.stat().st_size / (4 * rate * file.channels))
            endless = path.read_bytes().replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1)
            file = opened.enter_context(soundfile.SoundFile(BytesIO(endless)))
        _check_length(file.frames / rate)
        frames, shares = _BLOCK_VALUES // file.channels, _shares_of_channels(file)
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        while True:
            block = file.read(frames, "float32", True) @ shares
            is_last = not block.size
            yield block if rate == SAMPLE_RATE else resampler.resample_chunk(block, is_last)
            if is_last:
                return


def _shares_of_channels(file: Any) -> NDArray[np.float32]:
    """One microphone on a stereo input leaves a channel of zeros, which would halve its level."""
    is_heard = np.full(file.channels, file.channels == 1)
    while not is_heard.all() and (block := file.read(_BLOCK_VALUES // file.channels)).size:
        is_heard |= block.any(axis=0)
    if file.channels > 1:
        file.seek(0)
    return (is_heard / max(1, int(is_heard.sum()))).astype(np.float32)
