"""Cuts a clip of sound into a frame for each step, and tells what the network heard in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rowcast.listening import fires, trigger_for

from ...bundle.container import BundleFile
from ...errors import RowcastError
from ...ir.report import Listening, Report
from ...sounds.files import read_sound, sound_of
from ...sounds.front_ends import SAMPLES_PER_MS
from .results import Hearing, Moment, Result, result_of

_BYTES_PER_MS = 2 * SAMPLES_PER_MS


def takes_sound(report: Report) -> bool:
    return "listening" in report["frames"]


def frames_of_clip(report: Report, clip: object) -> list[bytes]:
    """The frames that a board's listener would make of it. Sound after the last is left out."""
    is_file = isinstance(clip, (str, Path))
    try:
        sound = read_sound(Path(str(clip))) if is_file else sound_of(clip)
    except TypeError:
        raise RowcastError("This network takes sound. Give a WAV file, or samples.") from None
    data, size = sound.astype("<i2").tobytes(), report["frame_bytes"]
    if len(data) < size:
        raise RowcastError(
            f"{clip if is_file else 'The clip'} lasts {len(data) // _BYTES_PER_MS} ms, and one "
            f"step takes {size // _BYTES_PER_MS}. Give a longer clip."
        )
    listening = Listening(*report["frames"]["listening"])
    hop = _BYTES_PER_MS * listening.hop_ms
    # As in training, silence makes a short clip as long as the model's window.
    data = data.ljust(size + _BYTES_PER_MS * listening.wait_ms, b"\0")
    # The first sample has no weight, and without it no frame can look like a JPEG.
    return [bytes(2) + data[at + 2 : at + size] for at in range(0, len(data) - size + 1, hop)]


def result_of_clip(
    bundle: BundleFile, raw: Sequence[Sequence[bytes]], cutoff: float | None = None
) -> Result:
    """Its class is the surest word that fired. With none, it is that of the clip's last step."""
    listening = Listening(*bundle.report["frames"]["listening"])
    listening = listening if cutoff is None else listening._replace(cutoff=cutoff)
    steps = [result_of(bundle, each) for each in raw]
    outputs = [np.stack(each) for each in zip(*(step.outputs for step in steps), strict=True)]
    scores = [np.stack(each) for each in zip(*(step.scores for step in steps), strict=True)]
    by_step = scores[0].reshape(len(steps), -1)

    def moment(step: int, number: int) -> Moment:
        ms = bundle.report["frame_bytes"] // _BYTES_PER_MS + step * listening.hop_ms
        label = bundle.labels[number] if number < len(bundle.labels) else number
        return Moment(seconds=ms / 1000, label=label, score=float(by_step[step, number]))

    def peak_of(numbers: Sequence[int]) -> tuple[int, int]:
        first = listening.wait_ms // listening.hop_ms  # Earlier windows start with made-up silence.
        step, place = divmod(int(by_step[first:, numbers].argmax()), len(numbers))
        return first + step, numbers[place]

    trigger, words = trigger_for(*listening), list(listening.words)
    numbers = (fires(step.stored[0], trigger) for step in steps)
    fired = [(step, number) for step, number in enumerate(numbers) if number >= 0]
    peak = moment(*peak_of(words)) if words else None
    chosen = steps[-1]
    if fired or (words and by_step.shape[1] == 1):
        step, number = peak_of([number for _, number in fired] or words)
        best = moment(step, number)
        chosen = replace(steps[step], label=best["label"], score=best["score"], class_number=number)
    hearing = Hearing(steps=len(steps), fired=[moment(*each) for each in fired], peak=peak)
    return replace(chosen, outputs=outputs, scores=scores, hearing=hearing)
