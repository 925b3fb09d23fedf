"""Options that describe the frames, and how they become the model's input."""

from __future__ import annotations

from dataclasses import dataclass

from .declaration import option


@dataclass(frozen=True, kw_only=True)
class CameraOptions:
    camera: str | None = option(
        "The frames that will arrive, such as gray:96x96. By default, the model's own input."
    )
