"""Options that put the audio front end before the model."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .declaration import option

FAMILIES = ("microwakeword", "micro-speech")


@dataclass(frozen=True, kw_only=True)
class MicrophoneOptions:
    microphone: str | None = option(
        "Take 16 kHz sound, and make the features that this family of models was trained on.",
        choices=FAMILIES,
    )
    hop_ms: int | str | None = option(
        "How often a model that sees a whole word at once runs. By default, on every new slice."
    )
    wake_manifest: str | Path | None = option(
        "A microWakeWord model's JSON file, for its name, its cutoff and the step of its features."
    )
